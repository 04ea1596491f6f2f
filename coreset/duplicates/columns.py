"""Decide which columns of a table are compared to find duplicates.

Rows are compared on a *basis*: their images, their texts, their embeddings, or else the equality of whole rows. Labels,
ids and other plain columns therefore count only in a table that has no image, text or embedding.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import Float64Array
from coreset.features.columns import Column, ColumnSpec
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.features.text import SPACELESS_SCRIPTS, check_roles, extract_texts, is_chat
from coreset.features.type_inference import infer_columns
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
_MAX_CATEGORY_LEVELS = 20  # More distinct sentences than this are texts, however often each one occurs.
_MIN_EMBEDDING_WIDTH = 16  # A shorter vector holds measurements.
_SAMPLE_CELLS = 250_000  # This is less than a model is fitted on, because the texts are copied several times.
_MEASURED_TEXTS = 1_024  # A column's mean word count is estimated from this many texts.
_MEASURED_CHARACTERS = 200  # Words are counted only at the start of a long text.
# In scripts without spaces, two characters count as a word.
_WORD = rf"[{SPACELESS_SCRIPTS}]{{1,2}}|[^\s{SPACELESS_SCRIPTS}]+"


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

    @property
    def table(self) -> Table:
        return self.sample.table

    @property
    def basis(self) -> str:
        """The most reliable basis that the table allows."""
        return next(iter(self.names_by_basis))


def infer_content(table: Table, column_spec: ColumnSpec, roles: tuple[str, ...] = ()) -> TableContent:
    """Find the table's image, text and embedding columns in a sample of its rows."""
    sample = TableSample(table, column_spec.names, max_cells=_SAMPLE_CELLS)
    tracked = [column for column in infer_columns(sample, column_spec) if column.is_tracked]
    matched = [column for column in tracked if column.kind != "ignored"]
    check_roles(roles, (sample.cells[column.name] for column in matched))

    features = [column for column in matched if column.name != column_spec.label]
    candidates = {
        IMAGES: [column.name for column in features if column.kind == "image"],
        TEXTS: [column.name for column in features if _is_prose(column, features, sample, column_spec)],
        EMBEDDINGS: [column.name for column in features if _is_embedding(column, sample)],
    }
    names_by_basis = {basis: names for basis, names in candidates.items() if names}
    names_by_basis[ROWS] = [column.name for column in matched]
    return TableContent(sample, matched, tracked, names_by_basis)


def _is_prose(column: Column, features: list[Column], sample: TableSample, column_spec: ColumnSpec) -> bool:
    """Tell whether a column's texts are long enough to identify their rows.

    Different records share names and titles, so the more plain columns there are beside a text, the longer it must be.
    """
    cells = sample.cells[column.name]
    if column.kind == "text":
        is_declared_text = column_spec.kinds.get(column.name) == "text"
        if len(features) == 1 or is_declared_text or is_chat(cells.type):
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
    return column.kind == "vector" and vector_width(sample.cells[column.name]) >= _MIN_EMBEDDING_WIDTH


def vector_width(vectors: ArrowArray) -> int:
    """Return the length of the vectors, or 0 for a sparse matrix, whose rows are counts or flags."""
    if pa.types.is_map(vectors.type):
        return 0
    return int(pc.max(pc.list_value_length(vectors)).as_py())


def mean_word_count(cells: ArrowArray) -> float:
    """Return the mean word count of the distinct texts, so that empty cells and placeholders hardly affect it."""
    texts = extract_texts(cells).unique()
    measured = texts.take(from_numpy(stratified_rows(len(texts), _MEASURED_TEXTS)))
    return float(count_words(measured).mean())


def count_words(texts: pa.LargeStringArray) -> Float64Array:
    """Count the words at the start of each text."""
    starts = pc.utf8_slice_codeunits(texts, 0, _MEASURED_CHARACTERS)
    return to_floats(pc.count_substring_regex(starts, _WORD))
