"""Whether a row holds names or data, judged by the rows below it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from coreset.io.values.spelling import is_missing, looks_like_value

Row = Sequence[str]  # trimmed cells

NAMES, UNSURE, DATA = 1, 0, -1

_SAMPLE_ROWS = 30
_COLUMNS_AT_EACH_END = 32
_MARKUP = re.compile(r':?[-=]{3,}:?|\{".*\}')
_YEAR = re.compile(r"(1[89]|2[01])\d\d([-/]\d\d?){0,2}")


def judge(row: Row, below: Sequence[Row]) -> int:
    """NAMES for words over values, DATA for a row like those below it, and UNSURE for words over other words."""
    cells = _over_values(row, below) if below else [cell for cell in row if looks_like_value(cell)]
    values = [cell for cell in cells if looks_like_value(cell)]
    if not cells:
        return DATA if _recurs(row, below) or _looks_alike(row, below) else UNSURE
    if 2 * len(values) < len(cells) or (2 * len(values) == len(cells) and not _recurs(row, below)):
        return NAMES
    return NAMES if _is_scale(values, row, below) or _counts_columns(row, below) else DATA


def names_every_value(row: Row, below: Sequence[Row]) -> bool:
    cells = _over_values(row, below)
    return bool(cells) and not any(map(looks_like_value, cells)) and not _recurs(row, below)


def continues_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether this is units or more names. One odd cell may be a slip in a row of data, so it takes two."""
    if len(below) < 3 or not names_every_value(row, below):
        return False
    return sum(_is_odd(cell, cells) for cell, cells in _columns(row, below)) >= 2


def is_markup(row: Row) -> bool:
    """Whether each of several cells is a rule of dashes, or a JSON object such as a survey puts under its names."""
    cells = list(filter(None, row))
    return len(cells) > 1 and all(map(_MARKUP.fullmatch, cells))


def lists_sentences(rows: Sequence[Row]) -> bool:
    return 2 * sum(len(row) == 1 and is_sentence(row[0]) for row in rows) > len(rows)


def holds_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[:_SAMPLE_ROWS] if not is_missing(cell)]
    return 2 * sum(map(looks_like_value, present)) > len(present)


def is_sentence(cell: str) -> bool:
    return len(cell.split()) > 3 or (" " in cell and cell.endswith((".", "?", "!")))


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Cells from both ends of a row, each with the cells below it."""
    every = range(min(len(row), len(below[0])) if below else 0)
    places = sorted({*every[:_COLUMNS_AT_EACH_END], *every[-_COLUMNS_AT_EACH_END:]})
    return [(row[place], [other[place] for other in below]) for place in places]


def _over_values(row: Row, below: Sequence[Row]) -> list[str]:
    """The row's cells that stand over columns of numbers or dates."""
    return [cell for cell, cells in _columns(row, below) if not is_missing(cell) and holds_values(cells)]


def _is_odd(cell: str, cells: Sequence[str]) -> bool:
    """Whether this is a gap over a full column, or a word over values or over a few other words."""
    if is_missing(cell):
        return not any(map(is_missing, cells[2:]))  # the next rows may belong to the header too
    return holds_values(cells) or 4 * len(set(cells)) <= len(cells)


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether a cell comes again in its column, other than in a copy of a header."""
    others = [other for other in below if other != row] if len(set(map(tuple, below))) > 3 else below
    return any(not is_missing(cell) and cell in cells for cell, cells in _columns(row, others[:_SAMPLE_ROWS]))


def _looks_alike(row: Row, below: Sequence[Row]) -> bool:
    """Whether a cell differs only in its digits from most of those below, or is one sentence in a list of them."""
    for cell, cells in _columns(row, below[:_SAMPLE_ROWS]):
        if re.search(r"\d", cell) and 2 * list(map(_shape, cells)).count(_shape(cell)) > len(cells):
            return True
    return lists_sentences([row]) and lists_sentences(below)


def _shape(cell: str) -> str:
    return re.sub(r"[-+]?\d+", "0", cell)


def _counts_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row counts its own columns, as pandas writes them, and the rows below do not look alike."""
    places = [place for place, cell in enumerate(row) if cell.isdecimal()]
    if len(places) < max(2, len(row) - 2):
        return False
    first = int(row[places[0]] == "1" and len(places) < len(row))
    counts = all(row[place] == str(count) for count, place in enumerate(places, first))
    under = (other[place] for other in below[:_SAMPLE_ROWS] for place in places if place < len(other))
    return counts and (not row[0] or all("." in cell or is_missing(cell) for cell in under))


def _is_scale(values: Sequence[str], row: Row, below: Sequence[Row]) -> bool:
    """Whether these are years, or many steps in order, over rows that are not."""
    if not below or not _in_order(values):
        return False
    places = [row.index(value) for value in values]
    under = [[other[place] for place in places] for other in below[:_SAMPLE_ROWS]]
    if _are_years(values):
        return 2 * sum(map(_are_years, under)) < len(under)
    return len(values) >= 10 and not any(map(_in_order, under))


def _are_years(cells: Sequence[str]) -> bool:
    return any(cells) and all(_YEAR.fullmatch(cell) for cell in cells if cell)


def _in_order(cells: Sequence[str]) -> bool:
    try:
        steps = [after > before for before, after in pairwise(map(float, cells))]
    except ValueError:
        steps = [after > before for before, after in pairwise(cells)]
    return len(set(cells)) == len(cells) and len(set(steps)) == 1
