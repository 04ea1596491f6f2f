"""Find the table among the lines of a text file or the rows of a sheet.

Reports and exports surround their data with titles, metadata, rows of units, comments and footnotes, and some have no
header. The rules here tell these apart by looking at the first and last rows only. They rest on one distinction: a
"value" is a cell that looks like a number, a date or a boolean, and a header is a row of words above values.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from coreset.errors import pluralize
from coreset.io.value_formats import is_missing, looks_like_value

Row = Sequence[str]  # A row's cells, as trimmed text.

TAIL_ROWS = 60  # This many of the last rows are searched for footnotes and totals.

_MAX_METADATA_ROWS = 30  # A header is looked for this far down, below rows that are as full as the table's.
_MAX_HEADER_ROWS = 5  # A header may go on with units, or with further levels of names.
_SAMPLE_ROWS = 30  # A row is compared with this many rows below it.
_SAMPLE_COLUMNS = 32  # A wide table is judged by this many columns at each end.
_MARKUP = re.compile(r':?[-=]{3,}:?|\{".*\}')
_YEAR_OR_DATE = re.compile(r"(1[89]|2[01])\d\d([-/]\d\d?){0,2}")
_FOOTNOTE_LABEL = re.compile(r"(sources?|notes?)\b.*\s", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Where a table starts among the first rows of a file, and how wide it is."""

    header_row: int | None  # None if the table has no header.
    first_data_row: int
    width: int
    starts_with_values: bool  # Whether the first column holds values. If so, a "#" there is likely to mark a comment.

    @property
    def top_row(self) -> int:
        return self.first_data_row if self.header_row is None else self.header_row


class RowType(Enum):
    """What a row seems to be, judged by the rows below it."""

    HEADER = auto()  # It has words above values.
    DATA = auto()  # It is like the rows below it.
    UNSURE = auto()  # It has words above other words.


def find_layout(rows: Sequence[Row], has_header: bool | None, skip_titles: bool) -> Layout:
    """Find a table's layout from its first rows, which are not all blank. If `has_header` is None, it is guessed."""
    width = most_common_width(rows)
    first_filled = next(index for index, row in enumerate(rows) if any(row))
    top = _find_top_row(rows, width, has_header) if skip_titles else first_filled
    below = _rows_below(rows, top, width)
    starts_with_values = holds_values([row[0] for row in below if not row[0].startswith("#")])
    if has_header:
        return Layout(top, top + 1, width, starts_with_values)
    if has_header is None and (len(rows[top]) != width or classify_row(rows[top], below) != RowType.DATA):
        return Layout(top, _find_end_of_header(rows, top, width), width, starts_with_values)
    return Layout(None, top, width, starts_with_values)


def most_common_width(rows: Sequence[Row]) -> int:
    """Return the usual number of cells in a row. Titles have one cell, so any greater width that recurs comes first."""
    filled = [row for row in rows if any(row)]
    uncommented = [row for row in filled if not row[0].startswith("#")]
    counts = Counter(map(len, uncommented or filled))
    recurring = [width for width, count in counts.items() if width > 1 and count > 1]
    return max(recurring or counts, key=lambda width: (counts[width], width), default=1)


def describe_layout(rows: Sequence[Row], layout: Layout) -> list[str]:
    """Return notes for the user on the rows above the data that were skipped, and on a missing header."""
    notes = []
    if titles := [row for row in rows[: layout.top_row] if any(row)]:
        notes.append(f"Passed over {pluralize(len(titles), 'line')} above the table, from {quote_row(titles[0])}.")
    if layout.header_row is None:
        notes.append("The first row is data, not names, so the columns are numbered from 0 (--header overrides).")
    else:
        for row in rows[layout.header_row + 1 : layout.first_data_row]:
            notes.append(f"Took {quote_row(row)} for part of the header (--header makes it a row).")
    return notes


def describe_footnotes(footnotes: Sequence[Row]) -> list[str]:
    return [f"Passed over a note below the data: {quote_row(footnotes[0])}."] if footnotes else []


def quote_row(row: Row) -> str:
    """Return the start of a row in quotes, for a message."""
    text = " ".join(" ".join(row).split())
    return f'"{text}"' if len(text) <= 40 else f'"{text[:37]}..."'


# Where the table starts


def _find_top_row(rows: Sequence[Row], width: int, has_header: bool | None) -> int:
    """Return the index of the header, or of the first row of data if there is no header."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    uncommented = [index for index in filled if not rows[index][0].startswith("#")] or filled

    # Start at the first row that is more than half full, and move down if that row begins a block of metadata.
    max_filled = min(width, max(_count_filled(rows[index]) for index in uncommented))
    top = next(index for index in uncommented if 2 * _count_filled(rows[index]) > max_filled)
    for index in uncommented[:_MAX_METADATA_ROWS]:
        if index > top and _is_header_below_metadata(rows, top, index, width):
            return index

    row_type = RowType.DATA if has_header is False else classify_row(rows[top], _rows_below(rows, top, width))
    if row_type == RowType.HEADER:
        return top
    # The emptier rows above may still belong to the table, so move up as far as the first title.
    for index in reversed([index for index in filled if index < top]):
        if _is_title(rows, index, width, is_above_words=row_type == RowType.UNSURE):
            break
        top = index
    return top


def _is_header_below_metadata(rows: Sequence[Row], top: int, index: int, width: int) -> bool:
    """Test whether the row at `index` is a header, and those from `top` to it are such as "Exported,2024-01-31"."""
    row = rows[index]
    if len(row) != width or row == rows[top]:
        return False
    follows_blank = not any(rows[index - 1])
    is_fuller = _count_filled(row) > max(map(_count_filled, rows[top:index]))
    if not (follows_blank or is_fuller or len(rows[top]) != width):
        return False
    below = _rows_below(rows, index, width)
    if not _names_every_value_column(row, below):
        starts_full_rows = index > top + 1 and all(other[-1] for other in below)
        return is_fuller and (follows_blank or starts_full_rows) and classify_row(row, below) == RowType.UNSURE
    # If the top row names the values between the two, then this is a row of data with a word in place of a value.
    between = _rows_below(rows[:index], top, width)
    return is_fuller or len(between) < 2 or not _names_every_value_column(rows[top], between)


def _is_title(rows: Sequence[Row], index: int, width: int, is_above_words: bool) -> bool:
    """Test whether a row, which lies above one that is not surely the header, is no part of the table."""
    row, following = rows[index], rows[index + 1]
    if row[0].startswith("#"):
        has_phrase = any(len(cell.lstrip("# ").split()) > 2 for cell in row)
        is_remark = row[0].startswith(("# ", "##")) and (is_above_words or not all(row) or has_phrase)
        is_commented_out = looks_like_value(row[0][1:]) and not following[0].startswith("#")
        return len(row) != width or is_remark or is_commented_out
    is_one_phrase = not any(row[1:]) and not looks_like_value(row[0])
    precedes_blank = not any(following)
    if len(row) != width:
        return is_one_phrase or precedes_blank
    return is_one_phrase and (is_above_words or precedes_blank)


def _find_end_of_header(rows: Sequence[Row], top: int, width: int) -> int:
    """Return the index of the first row of data, below a header that may span several rows."""
    end = top + 1
    for index, row in enumerate(rows[top + 1 : top + _MAX_HEADER_ROWS], top + 1):
        if len(row) != width or any(map(looks_like_value, row)):
            break
        below = _rows_below(rows, index, width)
        # Below several levels of column names, pandas gives the index's name a row of its own.
        overlaps_names = any(cell and name for cell, name in zip(row, rows[top], strict=False))
        fills_unnamed = index > top + 1 and any(row) and not overlaps_names
        if index == end and (fills_unnamed or _continues_header(row, below)):
            end += 1
        elif _is_markup(row) and not any(map(_is_markup, below)):
            return index + 1  # Markup closes the header, so any rows of words above it belong to the header too.
    return end


def _continues_header(row: Row, below: Sequence[Row]) -> bool:
    """Test whether a row holds units or more names. One odd cell may be a slip in a row of data, so it takes two."""
    if len(below) < 3 or not _names_every_value_column(row, below):
        return False
    return sum(_is_unlike_column(cell, column) for cell, column in _pair_with_columns(row, below)) >= 2


def _is_unlike_column(cell: str, column: Sequence[str]) -> bool:
    """Test whether a cell is missing above a full column, or is a word above values or above a few categories."""
    if is_missing(cell):
        return not any(map(is_missing, column[2:]))  # The next two rows may belong to the header too.
    return holds_values(column) or 4 * len(set(column)) <= len(column)


def _is_markup(row: Row) -> bool:
    """Test whether each of several cells is a line of dashes, or a JSON object such as surveys put below the names."""
    cells = [cell for cell in row if cell]
    return len(cells) > 1 and all(map(_MARKUP.fullmatch, cells))


def _rows_below(rows: Sequence[Row], index: int, width: int) -> list[Row]:
    """Return the rows below an index that could be data."""
    return [row for row in rows[index + 1 :] if len(row) == width and any(row) and not row[0].startswith("# ")]


def _count_filled(row: Row) -> int:
    return sum(map(bool, row))


# Whether a row is a header or data


def classify_row(row: Row, below: Sequence[Row]) -> RowType:
    """Judge a row by its cells above columns of values: they are words in a header, and values in a row of data."""
    cells = _cells_above_values(row, below) if below else [cell for cell in row if looks_like_value(cell)]
    if not cells:
        is_like_below = _recurs_below(row, below) or _resembles_below(row, below)
        return RowType.DATA if is_like_below else RowType.UNSURE
    values = [cell for cell in cells if looks_like_value(cell)]
    word_count = len(cells) - len(values)
    if word_count > len(values) or (word_count == len(values) and not _recurs_below(row, below)):
        return RowType.HEADER
    if _are_axis_labels(values, row, below) or _numbers_the_columns(row, below):
        return RowType.HEADER
    return RowType.DATA


def holds_values(column: Sequence[str]) -> bool:
    """Test whether most of a column's first cells, other than missing ones, are values."""
    present = [cell for cell in column[:_SAMPLE_ROWS] if not is_missing(cell)]
    return 2 * sum(map(looks_like_value, present)) > len(present)


def is_sentence(cell: str) -> bool:
    return len(cell.split()) > 3 or (" " in cell and cell.endswith((".", "?", "!")))


def _are_mostly_sentences(rows: Sequence[Row]) -> bool:
    return 2 * sum(len(row) == 1 and is_sentence(row[0]) for row in rows) > len(rows)


def _pair_with_columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Return the cells at both ends of a row, each with the column below it."""
    if not below:
        return []
    positions = range(min(len(row), len(below[0])))
    sampled = sorted({*positions[:_SAMPLE_COLUMNS], *positions[-_SAMPLE_COLUMNS:]})
    return [(row[position], [other[position] for other in below]) for position in sampled]


def _cells_above_values(row: Row, below: Sequence[Row]) -> list[str]:
    return [cell for cell, column in _pair_with_columns(row, below) if not is_missing(cell) and holds_values(column)]


def _names_every_value_column(row: Row, below: Sequence[Row]) -> bool:
    cells = _cells_above_values(row, below)
    return bool(cells) and not any(map(looks_like_value, cells)) and not _recurs_below(row, below)


def _recurs_below(row: Row, below: Sequence[Row]) -> bool:
    """Test whether one of a row's cells comes again in its column, as a category does and a name does not."""
    if len(set(map(tuple, below))) > 3:
        # Among varied rows, an equal row is more likely a repeated header than a duplicate.
        below = [other for other in below if other != row]
    pairs = _pair_with_columns(row, below[:_SAMPLE_ROWS])
    return any(not is_missing(cell) and cell in column for cell, column in pairs)


def _resembles_below(row: Row, below: Sequence[Row]) -> bool:
    """Test whether a cell differs only in its digits from most of its column, or is one sentence among others."""
    for cell, column in _pair_with_columns(row, below[:_SAMPLE_ROWS]):
        if re.search(r"\d", cell):
            patterns = [_mask_digits(other) for other in column]
            if 2 * patterns.count(_mask_digits(cell)) > len(column):
                return True
    return _are_mostly_sentences([row]) and _are_mostly_sentences(below)


def _mask_digits(cell: str) -> str:
    return re.sub(r"[-+]?\d+", "0", cell)


def _numbers_the_columns(row: Row, below: Sequence[Row]) -> bool:
    """Test whether a row is 0, 1, 2 and so on, as pandas names unnamed columns, above rows that look different."""
    positions = [position for position, cell in enumerate(row) if cell.isdecimal()]
    if len(positions) < max(2, len(row) - 2):
        return False
    counts_from_one = row[positions[0]] == "1" and len(positions) < len(row)
    if any(row[position] != str(number) for number, position in enumerate(positions, int(counts_from_one))):
        return False
    if not row[0]:
        return True  # This is the unnamed column of a pandas index.
    cells_below = (other[position] for other in below[:_SAMPLE_ROWS] for position in positions if position < len(other))
    return all("." in cell or is_missing(cell) for cell in cells_below)


def _are_axis_labels(values: Sequence[str], row: Row, below: Sequence[Row]) -> bool:
    """Test whether a row's values name the columns: they are years, or many steps in order, and those below are not."""
    if not below or not _is_strictly_monotonic(values):
        return False
    positions = [row.index(value) for value in values]
    values_below = [[other[position] for position in positions] for other in below[:_SAMPLE_ROWS]]
    if _are_years(values):
        return 2 * sum(map(_are_years, values_below)) < len(values_below)
    return len(values) >= 10 and not any(map(_is_strictly_monotonic, values_below))


def _are_years(cells: Sequence[str]) -> bool:
    return any(cells) and all(_YEAR_OR_DATE.fullmatch(cell) for cell in cells if cell)


def _is_strictly_monotonic(cells: Sequence[str]) -> bool:
    """Test whether the cells only rise or only fall, as numbers if they all are numbers and otherwise as text."""
    try:
        rises = [after > before for before, after in pairwise(map(float, cells))]
    except ValueError:
        rises = [after > before for before, after in pairwise(cells)]
    return len(set(cells)) == len(cells) and len(set(rises)) == 1


# Rows among and below the data that are not data


def is_comment(row: Row, layout: Layout) -> bool:
    """Test whether a row is a comment. A "#" also starts colours, tags and "#N/A", so it is not enough by itself."""
    if not row[0].startswith("#"):
        return False
    if len(row) != layout.width:
        return True
    if not layout.starts_with_values:
        return False
    is_remark = not row[0][1:2].isalnum() and not any(map(looks_like_value, row))
    is_commented_out = looks_like_value(row[0].lstrip("# "))
    return is_remark or is_commented_out


def find_repeatable_rows(rows: Sequence[Row], layout: Layout) -> range:
    """Return the indices of the rows above the data that are skipped if they come again, as in concatenated files.

    There are none if the header could also be a row of data: in a list of words, or if its names are values.
    """
    if layout.header_row is None:
        return range(0)
    is_one_text_column = layout.width == 1 and not layout.starts_with_values
    is_word_list = is_one_text_column and not _are_mostly_sentences(rows[layout.first_data_row :])
    names_are_values = all(looks_like_value(name) for name in rows[layout.header_row] if name)
    return range(0) if is_word_list or names_are_values else range(layout.first_data_row)


def find_start_of_footnotes(tail: Sequence[Row], width: int) -> int:
    """Return the index at which footnotes start among a table's last rows, or the number of rows if there are none.

    Footnotes are rows of text that do not fit the table, and that start with "Source" or "Note" or after a blank row.
    """
    start = len(tail)
    if width <= 1:
        return start
    for index in reversed(range(len(tail))):
        row = tail[index]
        if not any(row) or (row[0].startswith("#") and len(row) != width):
            continue
        is_labelled = bool(_FOOTNOTE_LABEL.match(row[0]))
        is_one_cell = not any(row[1:])
        is_misfit = len(row) != width and (is_labelled or not any(map(looks_like_value, row)))
        if looks_like_value(row[0]) or not (is_one_cell or is_misfit):
            break
        follows_blank = index > 0 and not any(tail[index - 1])
        if is_labelled or follows_blank:
            start = index
    return start
