"""Whether a row holds names or data, judged by the rows below it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from coreset.errors import pluralize
from coreset.io.value_formats import is_missing, looks_like_value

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


"""Where the table lies among the lines of a file or the rows of a sheet: titles, header, comments and notes."""


TAIL_ROWS = 60  # how many of the last rows are looked at for notes and totals

_TITLE_ROWS = 30  # how far below a first full row a better header is looked for
_HEADER_ROWS = 5


@dataclass(frozen=True)
class Layout:
    header: int | None  # the row that holds the names
    first: int  # where the data starts
    width: int
    numbered: bool  # the first column holds numbers

    @property
    def top(self) -> int:
        return self.first if self.header is None else self.header


def find_layout(rows: Sequence[Row], header: bool | None, titles: bool = True) -> Layout:
    """The layout of a table from its first rows, of which one at least is not blank."""
    width = usual_width(rows)
    top = _top_row(rows, width, header) if titles else next(at for at, row in enumerate(rows) if any(row))
    below = _below(rows, top, width)
    numbered = holds_values([row[0] for row in below if not row[0].startswith("#")])
    if header:
        return Layout(top, top + 1, width, numbered)
    if header is None and (len(rows[top]) != width or judge(rows[top], below) != DATA):
        return Layout(top, _end_of_header(rows, top, width), width, numbered)
    return Layout(None, top, width, numbered)


def usual_width(rows: Sequence[Row]) -> int:
    filled = [row for row in rows if any(row)]
    widths = Counter(len(row) for row in [row for row in filled if not row[0].startswith("#")] or filled)
    several = {width: count for width, count in widths.items() if width > 1 and count > 1}
    return max(several or widths, key=lambda width: (widths[width], width), default=1)


def is_comment(row: Row, layout: Layout) -> bool:
    """A line that starts with # is data if it has the table's cells, unless the # alone spoils a number."""
    if not row[0].startswith("#"):
        return False
    if len(row) != layout.width:
        return True
    is_remark = not row[0].removeprefix("#")[:1].isalnum() and not any(map(looks_like_value, row))
    return layout.numbered and (is_remark or looks_like_value(row[0].lstrip("# ")))


def header_copies(rows: Sequence[Row], layout: Layout) -> range:
    """The rows above the data that are not data if they come again, as they do in files joined end to end."""
    if layout.header is None:
        return range(0)
    names = rows[layout.header]
    lists_words = layout.width == 1 and not layout.numbered and not lists_sentences(rows[layout.first :])
    could_be_data = lists_words or all(map(looks_like_value, filter(None, names)))
    return range(0 if could_be_data else layout.first)


def start_of_notes(rows: Sequence[Row], width: int) -> int:
    """Where the notes below the data start among its last rows, or their count if there are none."""
    start = len(rows)
    for at, row in reversed(list(enumerate(rows))) if width > 1 else ():
        if not any(row) or (row[0].startswith("#") and len(row) != width):
            continue
        is_short = not any(row[1:])
        says_so = bool(re.match(r"(sources?|notes?)\b.*\s", row[0], re.IGNORECASE))
        is_misfit = len(row) != width and (says_so or not any(map(looks_like_value, row)))
        if looks_like_value(row[0]) or not (is_short or is_misfit):
            break
        if says_so or (at and not any(rows[at - 1])):
            start = at
    return start


def describe_layout(rows: Sequence[Row], layout: Layout) -> list[str]:
    notes = []
    if titles := [row for row in rows[: layout.top] if any(row)]:
        notes.append(f"Passed over {pluralize(len(titles), 'line')} above the table, from {excerpt(titles[0])}.")
    if layout.header is None:
        return [*notes, "The first row is data, not names, so the columns are numbered from 0 (--header overrides)."]
    more = rows[layout.header + 1 : layout.first]
    return notes + [f"Took {excerpt(row)} for part of the header (--header makes it a row)." for row in more]


def excerpt(row: Row) -> str:
    words = " ".join(" ".join(row).split())
    return f'"{words}"' if len(words) <= 40 else f'"{words[:37]}..."'


def _below(rows: Sequence[Row], at: int, width: int) -> list[Row]:
    return [row for row in rows[at + 1 :] if len(row) == width and any(row) and not row[0].startswith("# ")]


def _filled_cells(row: Row) -> int:
    return sum(map(bool, row))


def _end_of_header(rows: Sequence[Row], top: int, width: int) -> int:
    end = top + 1
    for at, row in enumerate(rows[top + 1 : top + _HEADER_ROWS], top + 1):
        if len(row) != width or any(map(looks_like_value, row)):
            break
        below = _below(rows, at, width)
        fills_gaps = at > top + 1 and any(row) and not any(map(all, zip(row, rows[top], strict=False)))
        if at == end and (fills_gaps or continues_header(row, below)):
            end += 1
        elif is_markup(row) and not any(map(is_markup, below)):  # it closes the header, with any words above it
            return at + 1
    return end


def _top_row(rows: Sequence[Row], width: int, header: bool | None) -> int:
    """The header, or else the first row of data."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    plain = [at for at in filled if not rows[at][0].startswith("#")] or filled
    fullest = min(width, max(_filled_cells(rows[at]) for at in plain))
    top = next(at for at in plain if 2 * _filled_cells(rows[at]) > fullest)
    for at in plain[:_TITLE_ROWS]:
        if at > top and _is_header_under_particulars(rows, top, at, width):
            return at
    verdict = DATA if header is False else judge(rows[top], _below(rows, top, width))
    for at in reversed([at for at in filled if at < top]):
        if verdict == NAMES or _is_title(rows, at, width, over_words=verdict == UNSURE):
            break
        top = at
    return top


def _is_header_under_particulars(rows: Sequence[Row], top: int, at: int, width: int) -> bool:
    """Whether the lines from `top` to `at` are such as "Exported,2024-01-31", which may be as full as a table's."""
    row, is_apart = rows[at], not any(rows[at - 1])
    if len(row) != width or row == rows[top]:
        return False
    is_wider = _filled_cells(row) > max(map(_filled_cells, rows[top:at]))
    if not (is_apart or is_wider or len(rows[top]) != width):
        return False
    below = _below(rows, at, width)
    if not names_every_value(row, below):
        is_first_full = at > top + 1 and all(other[-1] for other in below)
        return is_wider and (is_apart or is_first_full) and judge(row, below) == UNSURE
    between = _below(rows[:at], top, width)
    return is_wider or len(between) < 2 or not names_every_value(rows[top], between)  # or it has a stray word


def _is_title(rows: Sequence[Row], at: int, width: int, over_words: bool) -> bool:
    """Whether a line over a row that is not surely the header is no part of the table."""
    row, following = rows[at], rows[at + 1]
    if row[0].startswith("#"):
        is_long = any(len(cell.lstrip("# ").split()) > 2 for cell in row)
        is_remark = row[0].startswith(("# ", "##")) and (over_words or not all(row) or is_long)
        is_commented_out = looks_like_value(row[0][1:]) and not following[0].startswith("#")
        return len(row) != width or is_remark or is_commented_out
    is_lone = not any(row[1:]) and not looks_like_value(row[0])
    if len(row) != width:
        return is_lone or not any(following)
    return is_lone and (over_words or not any(following))
