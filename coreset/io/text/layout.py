"""Where the table lies among the lines of a file or the rows of a sheet: titles, header, comments and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from coreset.errors import pluralize
from coreset.io.text.header import (
    DATA,
    NAMES,
    UNSURE,
    Row,
    continues_header,
    holds_values,
    is_markup,
    judge,
    lists_sentences,
    names_every_value,
)
from coreset.io.values.spelling import looks_like_value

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
