"""Which of a table's columns say that two rows are copies."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.features.table_sample import TableSample, stratified_rows
from coreset.features.text import SPACELESS, check_roles, is_chat, texts_of
from coreset.features.type_inference import Column, ColumnSpec, infer_columns
from coreset.io.interop import ArrowArray, from_numpy, to_floats
from coreset.io.table import Table
from coreset.options import NEAR
from coreset.runtime.context import EmbeddingRuntime

IMAGES, TEXTS, EMBEDDINGS, ROWS = "images", "texts", "embeddings", "rows"

_LEAST_WORDS, _ENOUGH_WORDS = 4, 10
_MOST_LEVELS = 20  # more different sentences than this are no categories, however often each occurs
_LEAST_WIDTH = 16  # a shorter vector holds measurements
_WORD = rf"[{SPACELESS}]{{1,2}}|[^\s{SPACELESS}]+"  # scripts without spaces have one for two characters
_SAMPLE_CELLS = 250_000  # fewer than a model learns from, since the texts are copied several times
_PROBED_TEXTS, _PROBED_CHARACTERS = 1_024, 200


@dataclass(frozen=True)
class DuplicateCriteria:
    """What makes a copy."""

    column_spec: ColumnSpec
    means: EmbeddingRuntime
    near: float = NEAR  # the least similarity, above 0 and up to 1
    roles: tuple[str, ...] = ()  # of chats


@dataclass(frozen=True)
class Content:
    """What a table holds, as far as a sample shows."""

    sample: TableSample
    matched: list[Column]
    watched: list[Column]  # with those that are constant in the sample, and may not be in the table
    names_by_basis: dict[str, list[str]]

    @property
    def basis(self) -> str:
        return next(iter(self.names_by_basis))


def find_content(table: Table, wishes: ColumnSpec, roles: tuple[str, ...] = ()) -> Content:
    """Labels, ids and other plain columns count only where there is no image, text or embedding."""
    sample = TableSample(table, wishes.names, max_cells=_SAMPLE_CELLS)
    watched = [column for column in infer_columns(sample, wishes) if column.is_tracked]
    matched = [column for column in watched if column.kind != "ignored"]
    check_roles(roles, (sample.cells[column.name] for column in matched))
    unlabelled = [column for column in matched if column.name != wishes.label]
    names = {
        IMAGES: [column.name for column in unlabelled if column.kind == "image"],
        TEXTS: [column.name for column in unlabelled if _is_prose(column, unlabelled, sample, wishes)],
        EMBEDDINGS: [column.name for column in unlabelled if _is_embedding(column, sample)],
    }
    names = {way: found for way, found in names.items() if found}
    return Content(sample, matched, watched, names | {ROWS: [column.name for column in matched]})


def _is_prose(column: Column, columns: list[Column], sample: TableSample, wishes: ColumnSpec) -> bool:
    """Different records share names and titles. The more plain columns beside a text, the longer it must be."""
    cells = sample.cells[column.name]
    if column.kind == "text":
        if len(columns) == 1 or wishes.kinds.get(column.name) == "text" or is_chat(cells.type):
            return True
    elif column.kind != "category" or column.name in wishes.kinds or len(texts_of(cells).unique()) <= _MOST_LEVELS:
        return False
    plain = sum(other.kind in ("number", "date", "category") for other in columns if other is not column)
    return usual_words(cells) >= min(_LEAST_WORDS + plain, _ENOUGH_WORDS)


def _is_embedding(column: Column, sample: TableSample) -> bool:
    return column.kind == "vector" and width_of(sample.cells[column.name]) >= _LEAST_WIDTH


def width_of(vectors: ArrowArray) -> int:
    """0 for a sparse matrix, whose rows are counts or flags."""
    return 0 if pa.types.is_map(vectors.type) else pc.max(pc.list_value_length(vectors)).as_py()


def usual_words(cells: ArrowArray) -> float:
    """The mean over different texts, so that empty cells and placeholders have no say."""
    texts = texts_of(cells).unique()
    return float(word_counts(texts.take(from_numpy(stratified_rows(len(texts), _PROBED_TEXTS)))).mean())


def word_counts(texts: pa.LargeStringArray) -> NDArray[np.float64]:
    """Only the start of a long text is counted."""
    return to_floats(pc.count_substring_regex(pc.utf8_slice_codeunits(texts, 0, _PROBED_CHARACTERS), _WORD))
