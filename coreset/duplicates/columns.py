"""Decide which columns of a table are compared to find duplicates.

Rows are compared on a *basis*: their images, their texts or their embeddings. A *plain* table has none of these, and
its rows are duplicates only if they are equal.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import Float64Array
from coreset.duplicates.images import holds_image_references
from coreset.features.chat import check_roles, holds_chats, is_string, read_turns
from coreset.features.columns import Column, ColumnSpec
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.features.text import SPACELESS_SCRIPTS, extract_texts, has_text, nested_values
from coreset.features.type_inference import infer_columns
from coreset.features.vector import vector_width
from coreset.io.interop import ArrowArray, from_numpy, to_floats
from coreset.io.table import Table
from coreset.options import DEFAULT_SIMILARITY
from coreset.runtime.context import EmbeddingRuntime

IMAGES = "images"
TEXTS = "texts"
EMBEDDINGS = "embeddings"
ROWS = "rows"

_MIN_PROSE_WORDS = 4  # A text needs this many words to identify its row, and one more for each plain column.
_SUFFICIENT_PROSE_WORDS = 10  # This many words are enough, however many plain columns there are.
_MIN_PHRASE_WORDS = 3  # Even texts this short may leak, if at least the following share of them are distinct.
_MIN_PHRASE_DISTINCT_SHARE = 0.2
_MIN_TITLE_WORDS = 6
_MAX_TAGS = 100  # Lists that are drawn from no more distinct items than this hold tags.
_MAX_CATEGORY_LEVELS = 20  # More distinct sentences than this are texts, however often each one occurs.
_MIN_EMBEDDING_WIDTH = 16  # A shorter vector holds measurements.
_MIN_NUMBERED_COLUMNS = 32  # So many columns of fractions, named like emb_0 and emb_1, hold an embedding.
_SAMPLE_CELLS = 250_000  # This is less than a model is fitted on, because the texts are copied several times.
_MEASURED_TEXTS = 1_024  # A column's mean word count is estimated from this many texts.
_MEASURED_CHARACTERS = 200  # Words are counted only at the start of a long text.
# In scripts without spaces, two characters count as a word.
_WORD = rf"[{SPACELESS_SCRIPTS}]{{1,2}}|[^\s{SPACELESS_SCRIPTS}]+"
_CONTEXT_NAME = re.compile(
    r"(^|\.)(system([_ ]?(prompt|message|instruction)s?)?|tools|functions|tool_?(config|choice))($|\.)", re.IGNORECASE
)


@dataclass(frozen=True)
class DuplicateCriteria:
    """What makes two rows duplicates."""

    column_spec: ColumnSpec
    runtime: EmbeddingRuntime
    min_similarity: float = DEFAULT_SIMILARITY  # It is above 0 and at most 1.
    roles: tuple[str, ...] = ()  # In chats, only these roles' turns are compared. If empty, the roles are inferred.


@dataclass(frozen=True)
class TableContent:
    """What a table holds that can be compared, as far as a sample shows."""

    sample: TableSample
    matched: list[Column]  # These are the columns that are not ignored.
    tracked: list[Column]  # These also include columns that are constant in the sample, but may vary in the table.
    names_by_basis: dict[str, list[str]]  # Each basis that the table allows has its columns, the most reliable first.
    short_texts: list[str]  # Separate records may share these texts, but a model could memorise them.
    attachments: list[str]  # These refer to images that are not embedded: in lists, in chats or by URL.
    numbered_columns: list[Column]  # Together, these hold one embedding.
    searched_names: list[str]  # A benchmark's item may be in any of these.

    @property
    def table(self) -> Table:
        return self.sample.table

    @property
    def basis(self) -> str:
        """The most reliable basis that the table allows."""
        return next(iter(self.names_by_basis))

    @property
    def image_names(self) -> list[str]:
        return [*self.names_by_basis.get(IMAGES, []), *self.attachments]

    @property
    def linked_basis(self) -> str:
        """The most reliable basis on which rows can leak, or else ROWS."""
        if self.basis != ROWS:
            return self.basis
        others = {TEXTS: self.short_texts, IMAGES: self.attachments, EMBEDDINGS: self.numbered_columns}
        return next((basis for basis, columns in others.items() if columns), ROWS)

    @property
    def linked_names(self) -> list[str]:
        """The columns that link two rows if any one of them matches."""
        names = {name for basis, names in self.names_by_basis.items() if basis != ROWS for name in names}
        names.update(self.short_texts, self.attachments, (column.name for column in self.numbered_columns))
        return [name for name in self.table.schema.names if name in names]


def infer_content(table: Table, column_spec: ColumnSpec, roles: tuple[str, ...] = ()) -> TableContent:
    """Find the table's image, text and embedding columns in a sample of its rows."""
    sample = TableSample(table, column_spec.names, max_cells=_SAMPLE_CELLS)
    tracked = [column for column in infer_columns(sample, column_spec) if column.is_tracked]
    matched = [column for column in tracked if column.kind != "ignored"]
    check_roles(roles, (sample.cells[column.name] for column in matched))

    features = [column for column in matched if column.name != column_spec.label]
    images = [column.name for column in features if column.kind == "image"]
    image_lists = [column.name for column in features if _is_image_list(column, sample)]
    text_like = [column for column in features if column.name not in image_lists and not _is_tag_list(column, sample)]
    prose = [column.name for column in text_like if _is_prose(column, features, sample, column_spec)]
    short_texts = [
        column.name for column in text_like if column.name not in prose and _is_short_text(column, sample, column_spec)
    ]
    searched_names = [
        column.name for column in text_like if column.kind == "text" or column.name in prose + short_texts
    ]
    if not all(map(is_context, prose)):
        prose, short_texts = ([name for name in names if not is_context(name)] for names in (prose, short_texts))

    attachments = image_lists + [name for name in prose if _has_attachments(sample.cells[name])]
    if prose:  # In a plain table, the URL of a product's picture says no more than its title does.
        others = [name for name in column_spec.names if name not in (*images, *searched_names, *image_lists)]
        attachments += [name for name in others if _holds_image_urls(sample.cells[name])]

    embeddings = [column.name for column in features if _is_embedding(column, sample)]
    candidates = {IMAGES: images, TEXTS: prose, EMBEDDINGS: embeddings}
    names_by_basis = {basis: names for basis, names in candidates.items() if names}
    names_by_basis[ROWS] = [column.name for column in matched]
    numbered = find_numbered_columns(features)
    if not any(np.any(sample.numbers(column.name, column.format) % 1 > 0) for column in numbered):
        numbered = []  # Integers are counts, flags or a survey's answers.
    return TableContent(sample, matched, tracked, names_by_basis, short_texts, attachments, numbered, searched_names)


def is_context(name: str) -> bool:
    """Tell whether a column is named like a system prompt or a list of tools, which does not identify a chat."""
    return bool(_CONTEXT_NAME.search(name))


def find_numbered_columns(columns: Iterable[Column]) -> list[Column]:
    """Return the longest series of numeric columns whose names differ only in a number, if it is long enough."""
    series = defaultdict(list)
    for column in columns:
        if column.kind == "number" and re.search(r"\d", column.name):
            series[re.sub(r"\d+", "", column.name)].append(column)
    longest = max(series.values(), key=len, default=[])
    return longest if len(longest) >= _MIN_NUMBERED_COLUMNS else []


def _is_image_list(column: Column, sample: TableSample) -> bool:
    cells = sample.cells[column.name]
    return column.kind == "text" and pa.types.is_nested(cells.type) and holds_image_references(cells)


def _holds_image_urls(cells: ArrowArray) -> bool:
    return is_string(cells.type) and "://" in str(cells.drop_null()[:1].to_pylist()) and holds_image_references(cells)


def _has_attachments(cells: ArrowArray) -> bool:
    return holds_chats(cells) and bool(read_turns(cells).attachments)


def _is_tag_list(column: Column, sample: TableSample) -> bool:
    """Tell whether a column holds lists of a few short values, such as the classes of an image's objects."""
    cells = sample.cells[column.name]
    if column.kind != "text" or not pa.types.is_nested(cells.type) or holds_chats(cells):
        return False
    strings = [values for _, values, _ in nested_values("", cells) if is_string(values.type)]
    return bool(strings) and all(
        len(values.unique()) <= min(_MAX_TAGS, len(values) / 4) and mean_word_count(values) < _MIN_PROSE_WORDS
        for values in strings
    )


def _is_short_text(column: Column, sample: TableSample, column_spec: ColumnSpec) -> bool:
    """Tell whether a column holds varied phrases. Names and titles, whose words have capitals, need to be longer."""
    cells = sample.cells[column.name]
    if column.kind not in ("text", "category") or column.name in column_spec.kinds or pa.types.is_nested(cells.type):
        return False
    texts = extract_texts(cells)
    distinct = texts.unique()
    distinct_share = len(distinct) / max(1, has_text(texts).sum())
    if distinct_share < _MIN_PHRASE_DISTINCT_SHARE or (
        column.kind == "category" and len(distinct) <= _MAX_CATEGORY_LEVELS
    ):
        return False
    capitals, words = (to_floats(pc.count_substring_regex(distinct, start)).sum() for start in (r"\s\p{Lu}", r"\s\pL"))
    if capitals > words / 2:
        return bool(distinct_share > 0.5) and mean_word_count(texts) >= _MIN_TITLE_WORDS
    return mean_word_count(texts) >= _MIN_PHRASE_WORDS


def _is_prose(column: Column, features: list[Column], sample: TableSample, column_spec: ColumnSpec) -> bool:
    """Tell whether a column's texts are long enough to identify their rows.

    Different records share names and titles, so the more plain columns there are beside a text, the longer it must be.
    """
    cells = sample.cells[column.name]
    if column.kind == "text":
        is_declared_text = column_spec.kinds.get(column.name) == "text"
        if len(features) == 1 or is_declared_text or holds_chats(cells):
            return True
    elif column.kind == "category":
        is_declared_category = column.name in column_spec.kinds
        if is_declared_category or len(extract_texts(cells).unique()) <= _MAX_CATEGORY_LEVELS:
            return False
    else:
        return False
    plain_count = sum(other.kind in ("number", "date", "category") for other in features if other is not column)
    return mean_word_count(cells) >= min(_MIN_PROSE_WORDS + plain_count, _SUFFICIENT_PROSE_WORDS)


def _is_embedding(column: Column, sample: TableSample) -> bool:
    """Tell whether a column holds long, dense vectors. The rows of a sparse matrix are counts or flags."""
    cells = sample.cells[column.name]
    return column.kind == "vector" and not pa.types.is_map(cells.type) and vector_width(cells) >= _MIN_EMBEDDING_WIDTH


def mean_word_count(cells: ArrowArray) -> float:
    """Return the mean word count of the distinct texts, so that empty cells and placeholders hardly affect it."""
    texts = extract_texts(cells).unique()
    measured = texts.take(from_numpy(stratified_rows(len(texts), _MEASURED_TEXTS)))
    return float(count_words(measured).mean()) if len(texts) else 0.0


def count_words(texts: pa.LargeStringArray) -> Float64Array:
    """Count the words at the start of each text."""
    starts = pc.utf8_slice_codeunits(texts, 0, _MEASURED_CHARACTERS)
    return to_floats(pc.count_substring_regex(starts, _WORD))
