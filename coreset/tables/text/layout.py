"""Where the table lies among the lines of a file or the rows of a sheet: titles, header, comments and notes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from coreset.tables.values.spelling import is_missing, looks_like_value

Row = Sequence[str]  # trimmed cells

_TITLE_ROWS = 30  # how far below a first full row a better header is looked for
_SAMPLE_ROWS = 30
_SAMPLE_COLUMNS = 64


@dataclass(frozen=True)
class Layout:
    header: int | None  # the row that holds the names
    first: int  # where the data starts
    width: int
    numbered: bool  # the first column holds numbers


def find_layout(rows: Sequence[Row], header: bool | None, titles: bool = True) -> Layout:
    """The layout of a table from its first rows, of which one at least is not blank."""
    width = usual_width(rows)
    top = _top_row(rows, width, header) if titles else next(at for at, row in enumerate(rows) if any(row))
    below = _below(rows, top, width)
    numbered = holds_values([row[0] for row in below if not row[0].startswith("#")])
    if header is None:
        header = len(rows[top]) != width or _header_evidence(rows[top], below) >= 0
        if header and _has_second_header(rows, top, width):
            return Layout(top, top + 2, width, numbered)
    return Layout(top, top + 1, width, numbered) if header else Layout(None, top, width, numbered)


def usual_width(rows: Sequence[Row]) -> int:
    filled = [row for row in rows if any(row)]
    widths = Counter(len(row) for row in [row for row in filled if not row[0].startswith("#")] or filled)
    several = {width: count for width, count in widths.items() if width > 1 and count > 1}
    return max(several or widths, key=lambda width: (widths[width], width))


def is_comment(row: Row, width: int, numbered: bool) -> bool:
    """A line that starts with # is data if it has the table's cells, unless the # alone spoils a number."""
    if not row[0].startswith("#"):
        return False
    if len(row) != width:
        return True
    rest = row[0].lstrip("# ")
    is_prose = not row[0].removeprefix("#")[:1].isalnum() and not any(map(looks_like_value, row))
    return numbered and (looks_like_value(rest) or is_prose)


def count_notes(row_at: Callable[[int], Row], count: int, width: int) -> int:
    """Where the notes below the data start, or `count` if there are none."""
    start = count
    for at in range(count - 1, max(-1, count - _TITLE_ROWS * 10), -1) if width > 1 else ():
        row = row_at(at)
        if not any(row) or (row[0].startswith("#") and len(row) != width):
            continue
        cites = re.match(r"sources?\b", row[0], re.IGNORECASE) and (len(row) != width or ":" in row[0])
        if (any(row[1:]) and not cites) or looks_like_value(row[0]):
            break
        if cites or (at and not any(row_at(at - 1))):
            start = at
    return start


def describe_titles(rows: Sequence[Row], layout: Layout) -> list[str]:
    top = layout.first if layout.header is None else layout.header
    notes = []
    if titles := [row for row in rows[:top] if any(row)]:
        count = f"{len(titles)} lines" if titles[1:] else "1 line"
        notes.append(f"Passed over {count} above the table, from {excerpt(titles[0])}.")
    if layout.header is None:
        notes.append("The first row is data, not names, so the columns are numbered from 0 (--header overrides).")
    elif layout.first > top + 1:
        notes.append(f"Took {excerpt(rows[top + 1])} for a second row of the header.")
    return notes


def excerpt(row: Row) -> str:
    words = " ".join(" ".join(row).split())
    return f'"{words}"' if len(words) <= 40 else f'"{words[:37]}..."'


def _top_row(rows: Sequence[Row], width: int, header: bool | None) -> int:
    """The header, or else the first row of data."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    plain = [at for at in filled if not rows[at][0].startswith("#")] or filled
    used = max(sum(map(bool, rows[at])) for at in plain[:100])
    top = next(at for at in plain if 2 * sum(map(bool, rows[at])) > min(used, width))
    for at in plain[:_TITLE_ROWS]:  # lines such as "Exported,2024-01-31" may be as full as the table's own
        is_apart = at > top and len(rows[at]) == width and (not any(rows[at - 1]) or len(rows[top]) != width)
        if is_apart and rows[at] != rows[top] and _names_every_value(rows[at], _below(rows, at, width)):
            between = _below(rows[:at], top, width)
            if len(between) < 2 or not _names_every_value(rows[top], between):  # or it is a row with a stray word
                return at
    evidence = _header_evidence(rows[top], _below(rows, top, width)) if header is not False else -1
    for at in reversed([at for at in filled if at < top]):
        if evidence > 0 or _is_title(rows, at, width, evidence == 0):
            break
        top = at
    return top


def _is_title(rows: Sequence[Row], at: int, width: int, above_words: bool) -> bool:
    """Whether a line over a row that is not surely the header is no part of the table."""
    row = rows[at]
    if row[0].startswith("#"):
        is_prose = row[0].startswith(("# ", "##")) and (above_words or not all(row) or _is_sentence(row))
        return is_prose or len(row) != width or (looks_like_value(row[0][1:]) and not rows[at + 1][0].startswith("#"))
    is_lone = not any(row[1:]) and not looks_like_value(row[0])
    is_apart = not any(rows[at + 1])
    return (is_lone or is_apart) if len(row) != width else (is_lone and (above_words or is_apart))


def _is_sentence(row: Row) -> bool:
    return any(len(cell.lstrip("# ").split()) > 2 for cell in row)


def _below(rows: Sequence[Row], at: int, width: int) -> list[Row]:
    later = rows[at + 1 : at + 1 + 4 * _SAMPLE_ROWS]
    return [row for row in later if len(row) == width and any(row) and not row[0].startswith("# ")][:_SAMPLE_ROWS]


def holds_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(looks_like_value, present)) > len(present)


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Cells of a row, from both of its ends, each with the cells below it."""
    width = min(len(row), len(below[0])) if below else 0
    places = sorted({*range(width)[: _SAMPLE_COLUMNS // 2], *range(width)[-_SAMPLE_COLUMNS // 2 :]})
    return [(row[place], [other[place] for other in below]) for place in places]


def _over_values(row: Row, below: Sequence[Row]) -> list[str]:
    """The row's cells that stand over columns of numbers or dates."""
    return [cell for cell, cells in _columns(row, below) if not is_missing(cell) and holds_values(cells)]


def _names_every_value(row: Row, below: Sequence[Row]) -> bool:
    cells = _over_values(row, below)
    return bool(cells) and not any(map(looks_like_value, cells)) and not _recurs(row, below)


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    others = [other for other in below if other != row] if len(set(map(tuple, below))) > 3 else below
    return any(cell and cell in cells for cell, cells in _columns(row, others))


def _header_evidence(row: Row, below: Sequence[Row]) -> int:
    """1 if the row surely holds names, -1 if it surely holds data, and 0 for words over words."""
    cells = _over_values(row, below) if below else [cell for cell in row if looks_like_value(cell)]
    values = [cell for cell in cells if looks_like_value(cell)]
    if not cells:
        return -1 if _recurs(row, below) else 0
    if 2 * len(values) < len(cells) or _is_scale(values, row, below):
        return 1
    if 2 * len(values) == len(cells) and not _recurs(row, below):
        return 1
    return 1 if _is_index_header(row, below) else -1


def _is_index_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row counts its own columns, as pandas writes them, and the rows below do not look alike."""
    names = [cell for cell in row if cell.isdecimal()]
    first = int(names[:1] == ["1"] and len(names) < len(row))
    counts = names == [str(first + place) for place in range(len(names))] and len(names) >= max(2, len(row) - 2)
    return counts and (not row[0] or all(_has_fractions(row, other) for other in below))


def _has_fractions(names: Row, row: Row) -> bool:
    return all("." in cell or is_missing(cell) for name, cell in zip(names, row, strict=True) if name.isdecimal())


def _is_scale(values: Sequence[str], row: Row, below: Sequence[Row]) -> bool:
    """Whether these are years, or many steps in order, over rows that are not."""

    def are_years(cells: Sequence[str]) -> bool:
        return all(re.fullmatch(r"(1[89]|2[01])\d\d([-/]\d\d?){0,2}", cell) for cell in cells)

    def in_order(cells: Sequence[str]) -> bool:
        try:
            steps = [after > before for before, after in pairwise(map(float, cells))]
        except ValueError:
            steps = [after > before for before, after in pairwise(cells)]
        return len(set(cells)) == len(cells) and len(set(steps)) == 1

    places = [row.index(value) for value in values]
    under = [[other[place] for place in places] for other in below]
    if are_years(values) and in_order(values) and below:
        return 2 * sum(are_years([cell for cell in cells if cell]) and any(cells) for cells in under) < len(below)
    return len(values) >= 10 and in_order(values) and bool(below) and not any(map(in_order, under))


def _has_second_header(rows: Sequence[Row], top: int, width: int) -> bool:
    """Whether units or more names follow the header: words over every one of several columns of numbers."""
    below = _below(rows, top + 1, width)
    if len(below) < 3 or len(rows[top + 1]) != width or rows[top + 1][0].startswith("#"):
        return False
    over = [cell for cell, cells in _columns(rows[top + 1], below) if cell and holds_values(cells)]
    return len(over) > 1 and _names_every_value(rows[top + 1], below)
