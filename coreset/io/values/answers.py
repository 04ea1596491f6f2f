"""Columns of answers as people fill them in: numbers, or yes and no, perhaps mixed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.io.bridge import Cells, by_word, whole
from coreset.io.values.spelling import ValueFormat, infer_format, parse_numbers
from coreset.io.values.types import as_strings, typed_kind

_WORDS = dict.fromkeys(("true", "yes", "y"), 1.0) | dict.fromkeys(("false", "no", "n"), 0.0)


def infer_answer_format(cells: Cells, name: str, decimal: str | None) -> ValueFormat:
    """Every number counts as it is written: none is taken for a code, or for a mark of a missing value."""
    if typed_kind(cells.type) in ("text", "date") and not pa.types.is_null(cells.type):
        raise CoresetError(f'"{name}" holds {cells.type} values. Name a column of numbers, or of yes and no.')
    spelling = infer_format(cells, name, decimal)
    return replace(spelling, sentinel=None) if spelling.kind == "number" else ValueFormat("number", decimal or ".")


def parse_answers(cells: Cells, spelling: ValueFormat) -> NDArray[np.float64]:
    """Yes is 1 and no is 0. An empty cell, or any other word, is NaN."""
    values = parse_numbers(cells, spelling)
    is_unread = np.isnan(values)
    if not is_unread.any() or typed_kind(cells.type):
        return values
    words = by_word(as_strings(whole(cells)), lambda word: _WORDS.get(word.strip().casefold(), np.nan))
    return np.where(is_unread, words, values)
