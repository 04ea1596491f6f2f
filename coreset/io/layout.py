"""Find the table among the lines of a text file or the rows of a sheet.

The table's *body* is the longest run of rows with one width and steady cell types. It shows what a row of data looks
like, and every other line is judged against it. The header is the nearest line of names above the data, with any units
below it. If a line could be either the header or a row of data, the file is refused.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

from coreset.errors import CoresetError, Option, quote_row
from coreset.io.value_formats import cell_type, is_missing, looks_like_value
from coreset.options import ReadOptions

Row = Sequence[str]  # A row's cells, as trimmed text.

COMMENT_MARK = re.compile(r"#|[%!;*]+(?= |$)|[%!;*]{2}|/[/*]|--(?= )")

_MAX_HEADER_ROWS = 5  # A header may go on with units, or with further levels of names.
_MAX_METADATA_ROWS = 30  # Metadata that has the body's cell types is looked for this far down.
_MAX_WORD_METADATA = 12  # Beside a table of words, more rows of words than this are data too.
_SAMPLE_COLUMNS = 16  # A wide table is judged by this many columns at each end.
_VALUE_TYPES = ("number", "date", "boolean")


class RowType(Enum):
    """What a row seems to be, judged by the body."""

    NAMES = auto()  # It has words above values.
    DATA = auto()  # It is like the rows of the body.
    UNSURE = auto()  # It has words above other words.


class _BodyColumn:
    """What the cells of one column of the body have in common."""

    def __init__(self, cells: Iterable[str], types: Iterable[str]) -> None:
        self.counts = Counter(cells)
        self.types = Counter(types)
        self.has_missing = bool(self.types.pop("missing", 0))
        value_type = max(_VALUE_TYPES, key=self.types.__getitem__)
        self.value_type = value_type if 2 * self.types[value_type] > self.types.total() else None

    @cached_property
    def patterns(self) -> Counter[str]:
        return Counter(map(_mask_digits, self.counts.elements()))

    @cached_property
    def sentence_share(self) -> float:
        return sum(count for cell, count in self.counts.items() if is_sentence(cell)) / self.counts.total()

    def is_like(self, cell: str, own_count: int) -> bool:
        """Test whether a word recurs in the column, or differs only in its digits from most of the column's cells.

        `own_count` is how often the word's own row is among the column's rows.
        """
        pattern = _mask_digits(cell)
        shares_pattern = "0" in pattern and 2 * self.patterns[pattern] > self.counts.total() + own_count
        return self.counts[cell] > own_count or shares_pattern

    def is_named_by(self, cell: str) -> bool:
        """Test whether a word is a common name for a column, in a column whose values are not such words."""
        return _is_common_name(cell) and sum(map(_is_common_name, self.counts.elements())) <= 2

    def is_rare(self, cell: str, trait: Callable[[str], object]) -> bool:
        alike = sum(trait(other) == trait(cell) for other in self.counts.elements())
        return alike <= 2 and self.counts.total() > 12  # The two may be this line and one above it.

    def stands_out(self, cell: str) -> bool:
        """Test whether a cell is nearly alone in its letter case, in its sort of characters, or in not recurring."""
        traits = str.islower, str.isalpha, lambda text: " " in text, lambda text: self.counts[text] > 1
        return not self.is_like(cell, 1) and any(self.is_rare(cell, trait) for trait in traits)

    def is_unlike(self, cell: str, own_count: int) -> bool:
        """Test whether a cell is a word above values, or a new word above categories, codes or sentences."""
        if is_missing(cell) or self.is_like(cell, own_count):
            return False
        if self.value_type:
            return cell_type(cell) != self.value_type
        size = self.counts.total()
        is_category = 4 * (len(self.counts) - own_count - ("" in self.counts)) <= size
        is_code = sum(count for pattern, count in self.patterns.items() if "0" in pattern) > 0.75 * size
        lacks_digits = "0" not in _mask_digits(cell)
        return is_category or (is_code and lacks_digits) or (self.sentence_share > 0.9 and len(cell.split()) < 3)


class Body:
    """The longest run of rows with one width and steady cell types, and the rows that follow it without a break."""

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.width = width
        positions = sorted({*range(width)[:_SAMPLE_COLUMNS], *range(width)[-_SAMPLE_COLUMNS:]})
        fitting = [index for index, row in enumerate(rows) if len(row) == width and any(row)]
        fitting = [index for index in fitting if not _is_remark(rows[index])] or fitting
        types = {index: [cell_type(rows[index][position]) for position in positions] for index in fitting}
        run = _find_longest_run(rows, types)
        self.start = run[0] if run else 0
        sampled = _extend_run(rows, run, types)
        self._rows = Counter(tuple(rows[index]) for index in sampled)
        self._sample = [rows[index] for index in sampled[-_MAX_METADATA_ROWS:]]
        self.columns = {
            position: _BodyColumn((rows[index][position] for index in sampled), (types[i][place] for i in sampled))
            for place, position in enumerate(positions if sampled else [])
        }
        filled = {position: len(sampled) - column.counts[""] for position, column in self.columns.items()}
        dense = [position for position, count in filled.items() if 2 * count >= len(sampled)]
        self._used = dense if len(dense) > 1 else [position for position, count in filled.items() if count] or [0]

    @property
    def starts_with_values(self) -> bool:
        return bool(self.columns and self.columns[0].value_type)

    def discard_cells(self) -> None:
        """Forget the sampled cells once the table has been found. The width and the columns' types remain."""
        self._rows, self._sample = Counter(), []
        self.columns = {at: _BodyColumn((), column.types.elements()) for at, column in self.columns.items()}

    def starts_with(self, pattern: re.Pattern[str]) -> bool:
        """Test whether a pattern matches several cells of the first column, and so is usual there."""
        cells = self.columns[0].counts.elements() if self.columns and not self.starts_with_values else ()
        return sum(bool(pattern.match(cell)) for cell in cells) > 2

    def is_full(self, row: Row) -> bool:
        """Test whether a row fills half the columns that the body does, and the last of them, as a header must."""
        last = self._used[-1]
        if len(row) <= last or any(row[self.width :]) or not row[last]:
            return False
        return 2 * sum(bool(row[position]) for position in self._used) >= len(self._used)

    def classify(self, row: Row) -> RowType:
        """Judge a row by its cells above columns of values: they are words in a header, and values in a row of data."""
        pairs, own_count = self.pair(row), self._count_equal_rows(row)
        values = [cell for cell, column in pairs if cell_type(cell) == column.value_type]
        if values and self._are_column_labels(row):
            return RowType.NAMES
        words = [(cell, column) for cell, column in pairs if cell_type(cell) != column.value_type]
        for_data = len(values) + sum(column.is_like(cell, own_count) for cell, column in words)
        for_names = sum(bool(column.value_type) and column.is_unlike(cell, own_count) for cell, column in words)
        if self.width == 1 and is_sentence(row[0]) and self.columns[0].sentence_share > 0.5:
            return RowType.DATA
        if for_data == for_names:
            return RowType.UNSURE
        return RowType.DATA if for_data > for_names else RowType.NAMES

    def count_odd_cells(self, row: Row) -> int:
        """Count the cells that are unlike their columns. A row of data may have one by mistake, but rarely two."""
        own_count = self._count_equal_rows(row)
        return sum(column.is_unlike(cell, own_count) for cell, column in self.pair(row))

    def is_odd_pair(self, row: Row) -> bool:
        """Test whether both cells of a row are unlike their columns, if only by letter case or as common names."""
        is_odd = [
            column.is_unlike(cell, 1) or column.is_rare(cell, str.islower) or column.is_named_by(cell)
            for cell, column in self.pair(row)
        ]
        return self.width == sum(is_odd) == 2

    def count_odd_missing(self, row: Row) -> int:
        """Count the cells that are missing above a column in which no other is."""
        return sum(
            is_missing(row[at]) and not column.has_missing for at, column in self.columns.items() if at < len(row)
        )

    def is_typical(self, row: Row) -> bool:
        """Test whether a row is surely data, and not metadata that happens to have a number in the right place."""
        if len(row) != self.width or self.count_odd_cells(row) or self.classify(row) == RowType.NAMES:
            return False
        pairs = [(cell, column) for cell, column in self.pair(row) if column.value_type]
        return self.width > 2 or all(column.patterns[_mask_digits(cell)] for cell, column in pairs)

    def has_unparsed_words(self) -> bool:
        return any(column.value_type and column.types["word"] for column in self.columns.values())

    def is_annotation(self, row: Row) -> bool:
        """Test whether a row has a unit, a dash or nothing above each column of values, or only markup."""
        if _are_markup(row):
            return self.width > 1 and self._rows[tuple(row)] <= 1
        if len(row) != self.width:
            return 2 * sum(map(_is_unit, row)) > len(row)
        cells = [cell for cell, column in self.pair(row) if column.value_type and cell != "1"]
        return bool(cells) and all(map(_is_unit, cells)) and self.classify(row) != RowType.DATA

    def pair(self, row: Row) -> list[tuple[str, _BodyColumn]]:
        """Return the cells that are not missing, each with its column."""
        return [(row[at], column) for at, column in self.columns.items() if at < len(row) and not is_missing(row[at])]

    def _count_equal_rows(self, row: Row) -> int:
        """Count the body's rows that equal this one. Among varied rows, those are probably repeated headers."""
        count = self._rows[tuple(row)]
        return count if len(self._rows) > 4 else min(1, count)

    def _are_column_labels(self, row: Row) -> bool:
        """Test whether a row's numbers name the columns: they are years or steps in order, and those below are not."""
        positions = [at for at, column in self.columns.items() if at < len(row) and column.value_type == "number"]
        positions = [position for position in positions if cell_type(row[position]) == "number"]
        others = [[other[position] for position in positions] for other in self._sample if other is not row]
        if not others or not _are_strictly_monotonic(labels := [row[position] for position in positions]):
            return False
        if _are_years(labels):
            return 2 * sum(map(_are_years, others)) < len(others)
        counts_from = ["0"] if len(positions) == len(row) else ["0", "1"]
        if labels[0] in counts_from and labels == [str(int(labels[0]) + at - positions[0]) for at in positions]:
            # pandas numbers unnamed columns, and leaves the name of its index empty.
            is_long = row[0] == "0" and len(labels) >= 5 and not any(map(_are_strictly_monotonic, others))
            return is_long or not row[0] or all("." in cell or is_missing(cell) for other in others for cell in other)
        return len(labels) >= 10 and not any(map(_are_strictly_monotonic, others))


def _find_longest_run(rows: Sequence[Row], types: dict[int, list[str]]) -> list[int]:
    """Return the indices of the longest run of rows with no blank one and no change of type. Values count for more."""
    best, run, run_types = ((0, 0), list[int]()), list[int](), list[str]()
    for index, row_types in types.items():
        if not run or not any(rows[index - 1]):
            run, run_types = [], row_types
        elif row_types != run_types:
            pairs = list(zip(row_types, run_types, strict=True))
            if any(new != old and "missing" not in (new, old) for new, old in pairs):
                run, run_types = [], row_types
            else:
                run_types = [old if new == "missing" else new for new, old in pairs]
        run.append(index)
        value_count = sum(run_type in _VALUE_TYPES for run_type in run_types)
        score = len(run) * (5 if value_count else 2), value_count  # Of two lone rows, the data has more values.
        if score > best[0]:
            best = score, run
    return best[1]


def _extend_run(rows: Sequence[Row], run: list[int], types: dict[int, list[str]]) -> list[int]:
    """Extend a run down to its last value before a blank line. If it is only a part of the data, return every row."""
    if not run:
        return []
    stop = next((index for index in range(run[-1], len(rows)) if not any(rows[index])), len(rows))
    with_values = [index for index in types if run[0] <= index < stop and set(types[index]).intersection(_VALUE_TYPES)]
    last = max([run[-1], *with_values])
    extended = [index for index in types if run[0] <= index <= last]
    is_too_short = 4 * len(extended) < len(types) or (len(extended) == 1 and len(types) > 2)
    is_part = is_too_short or (not with_values and len(types) - len(extended) > _MAX_WORD_METADATA)
    return list(types) if is_part else extended


@dataclass(frozen=True)
class Layout:
    """Where a table starts among the first rows of a file, and what its rows look like."""

    header_row: int | None  # None if the table has no header.
    first_data_row: int
    body: Body
    is_given: bool = False  # Whether the user said where the header is, or that there is none.

    @property
    def top_row(self) -> int:
        return self.first_data_row if self.header_row is None else self.header_row


def find_layout(
    name: str, rows: Sequence[Row], body: Body, options: ReadOptions, phrases: Container[int], skipped: int
) -> Layout:
    """Find a table's layout from its first rows, which are not all blank. Each option takes the place of a guess.

    `phrases` are the indices of the rows whose separators could be the punctuation of a title. `skipped` lines lie
    above the rows.
    """
    lines = _FirstLines(name, rows, body, phrases, skipped)
    top = lines.find_top() if options.skip is None else lines.filled[0]
    header_lines = options.header if options.header_lines is None else options.header_lines
    if header_lines is not None:
        return Layout(top if header_lines else None, min(len(rows), top + header_lines), body, is_given=True)
    if len(rows[top]) != body.width or body.classify(rows[top]) != RowType.DATA:
        return Layout(top, lines.find_end_of_header(top), body)
    return Layout(None, top, body)


@dataclass(frozen=True)
class _FirstLines:
    """The search for the header among the lines at the start of a file."""

    name: str
    rows: Sequence[Row]
    body: Body
    phrases: Container[int]
    skipped: int

    @cached_property
    def filled(self) -> list[int]:
        return [index for index, row in enumerate(self.rows) if any(row)]

    def find_top(self) -> int:
        """Return the index of the header, or of the first row of data if there is no header."""
        searched = self.filled[: sum(index < self.body.start for index in self.filled) + _MAX_METADATA_ROWS]
        full = [index for index in searched if self.body.is_full(self.rows[index]) and not self._is_title(index)]
        top, alternative = (full or self.filled)[0], None
        for index in full[1:]:
            verdict = self._is_header_below_metadata(top, index)
            if verdict:
                top, alternative = index, None
            elif verdict is None or ([top, index] == self.filled[:2] and self._may_be_title_and_names(top, index)):
                alternative = index
        if alternative:
            raise self._two_headers_error(top, alternative)
        row_type = self.body.classify(self.rows[top])
        if row_type == RowType.NAMES or (row_type == RowType.UNSURE and self.body.count_odd_cells(self.rows[top])):
            return top
        # This line is not certainly the header, so the emptier lines above it may belong to the table.
        for index in reversed([index for index in self.filled if index < top]):
            if self._is_title(index):
                break
            if row_type == RowType.UNSURE and len(self.rows[index]) == self.body.width:
                raise self._two_headers_error(index, top)
            top = index
            if self.body.classify(self.rows[top]) == RowType.NAMES:
                break
        return top

    def _is_header_below_metadata(self, top: int, index: int) -> bool | None:
        """Test whether a line is the header, and those from `top` to it are metadata. None means that it may be."""
        body, row = self.body, self.rows[index]
        row_type = body.classify(row)
        if row_type == RowType.DATA or _are_markup(row) or row in self.rows[top:index]:
            return False
        first, *between = [self.rows[other] for other in self.filled if top <= other < index]
        between = [other for other in between if not COMMENT_MARK.match(other[0]) or body.is_typical(other)]
        has_data_begun = 2 * sum(map(body.is_typical, between)) > len(between)
        has_names = row_type == RowType.NAMES
        odd_cells = 2 if row_type == RowType.UNSURE and body.is_odd_pair(row) else body.count_odd_cells(row)
        is_below_prose = top in self.phrases and index not in self.phrases and any(" " in cell for cell in first)
        may_be_names = (odd_cells > 0 or is_below_prose) and not any(map(looks_like_value, row))
        if has_data_begun or not (has_names or may_be_names):
            return False

        follows_break = not any(self.rows[index - 1]) or (len(between) > 1 and self._is_title(index - 1))
        is_set_apart = follows_break and any(map(any, self.rows[index + 1 : index + 2]))
        is_marked = bool(COMMENT_MARK.match(first[0])) or first[0].endswith(":")
        is_fuller = _count_filled(row) > max(map(_count_filled, (first, *between)))
        has_values_between = any(looks_like_value(cell) for other in between for cell in other)
        may_continue_header = body.classify(first) != RowType.DATA and not (has_values_between or is_set_apart)
        if may_continue_header and (body.is_annotation(row) or _are_questions(row)):
            return False
        if not has_names and (body.width == 1 or not self._may_be_metadata(top)):
            return False
        if is_set_apart or is_marked or (is_fuller and has_names and all(row)):
            return True
        if not self._may_be_metadata(top):
            return has_names and odd_cells > 1 and not may_continue_header
        is_above_units = any(any(below) and body.is_annotation(below) for below in self.rows[index + 1 : index + 2])
        if is_above_units or (has_names and odd_cells > 1):
            return True
        if has_names:
            return None if odd_cells and not body.has_unparsed_words() else False
        return None if odd_cells > 1 or between or any(map(looks_like_value, first)) else False

    def _may_be_title_and_names(self, top: int, index: int) -> bool:
        """Test for a title above the names of one or two columns of words, where no change of type marks the header."""
        body, first, row = self.body, self.rows[top], self.rows[index]
        are_unsure = body.width <= 2 and body.classify(first) == body.classify(row) == RowType.UNSURE
        if not are_unsure or all(map(_is_common_name, first)) or any(map(looks_like_value, row)):
            return False
        if index > top + 1 and all(map(any, self.rows[index : self.filled[-1]])):  # The only blank line parts them.
            return True
        is_prose = _is_heading(first[0]) if body.width == 1 else top in self.phrases and index not in self.phrases
        is_odd = any(column.stands_out(cell) or column.is_named_by(cell) for cell, column in body.pair(row))
        return (is_prose or is_odd) and (body.width == 1 or any(" " in cell for cell in first))

    def _may_be_metadata(self, index: int) -> bool:
        """Test whether a line could be a key and its value, or a title with punctuation, however well it fits."""
        row = self.rows[index]
        return index in self.phrases or not any(row[2:]) or self.body.classify(row) == RowType.DATA

    def _is_title(self, index: int) -> bool:
        """Test whether a line is a title or a comment, which can be neither the header nor a row."""
        row, width = self.rows[index], self.body.width
        following, fits = self.rows[min(index + 1, len(self.rows) - 1)], len(row) == width
        if mark := COMMENT_MARK.match(row[0]):
            # Programs also put a mark before the names, as in "# x,y", and colours start with one.
            text = [row[0][mark.end() :].strip(), *row[1:]]
            is_prose = not text[0] or any(re.search(r"[^\W\d] [^\W\d]", cell) for cell in text)
            is_marked = mark[0] != "#" or row[0][1:2] in " #"
            is_remark = is_marked and (not all(row) or (is_prose and (index in self.phrases or width == 1)))
            is_commented_out = looks_like_value(text[0]) and not following[0].startswith(mark[0])
            is_above_words = is_marked and text[0] != "" and self.body.classify(row) == RowType.UNSURE
            return not fits or is_remark or is_commented_out or is_above_words
        is_one_cell = not any(row[1:]) and not looks_like_value(row[0])
        if fits and is_one_cell and self.body.classify(row) != RowType.DATA:
            return width > 2 or (width == 2 and (" " in row[0] or not any(following)))
        if index in self.phrases and row[-1].endswith((".", ":")) and not fits:
            return True
        return not fits and not self.body.is_full(row) and (is_one_cell or not any(following))

    def find_end_of_header(self, top: int) -> int:
        """Return the index of the first row of data, below a header that may span several rows."""
        body, end = self.body, top + 1
        for index, row in enumerate(self.rows[top + 1 : top + 1 + _MAX_HEADER_ROWS], top + 1):
            if index == end and any(row) and self._continues_header(top, index):
                end += 1
            elif any(map(looks_like_value, row)) or not any(row):
                return end
            elif _are_markup(row) and _count_filled(row) > 1 and body.is_annotation(row) and len(row[-1]) > 2:
                return index + 1  # Markup closes the header, so any rows of words above it belong to the header too.
        return end if end <= top + _MAX_HEADER_ROWS else top + 1  # So many rows of words are data.

    def _continues_header(self, top: int, index: int) -> bool:
        """Test whether a row holds units or more names."""
        body, row = self.body, self.rows[index]
        if body.is_annotation(row):
            return True
        if len(row) != body.width:
            return index in self.phrases and body.starts_with_values and not any(map(looks_like_value, row))
        # Below several levels of column names, pandas gives the index's name a row of its own.
        if index > top + 1 and not any(cell and name for cell, name in zip(row, self.rows[top], strict=False)):
            return not any(map(looks_like_value, row))
        if body.classify(row) != RowType.NAMES or (row[0] and any(map(looks_like_value, row))):
            return False
        return body.count_odd_cells(row) + body.count_odd_missing(row) >= 2 or _are_questions(row) or not row[0]

    def _two_headers_error(self, upper: int, lower: int) -> CoresetError:
        return CoresetError(
            f"The header of {self.name} may be {quote_row(self.rows[upper])} or {quote_row(self.rows[lower])}. Pass ",
            Option("skip", self.skipped + upper),
            " for the first or ",
            Option("skip", self.skipped + lower),
            " for the second.",
        )


def _is_remark(row: Row) -> bool:
    """Test whether a row is a phrase that is padded with empty cells, or has a comment mark and a space."""
    is_padded = len(row) > 1 and not any(row[1:]) and not looks_like_value(row[0])
    mark = COMMENT_MARK.match(row[0])
    return is_padded or bool(mark and row[0][mark.end() : mark.end() + 1] in (" ", "#"))


def _count_filled(row: Row) -> int:
    return sum(map(bool, row))


# What names, titles and units look like

_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,8}[%‰°µμ²³$€£/^].{0,8}|[kMGcdhmnu]?(?:g|m|s|l|L|Wh?|Hz|V|A|Pa|J|N|B|bar|mol)[23]?"
    r"|[KCFth]|USD|EUR|GBP"
    r"|(?i:deg\w*|pp[mbt]|percent|pct|rpm|mph|lbs?|oz|ft|mi|ha|sec|min|hrs?|yrs?|utc"
    r"|[ymdhs]{2,4}(?:[-/:. ][ymdhs]{2,4})+"
    r"|(?:second|minute|hour|day|year|met(?:er|re)|gram|thousand|million)s)"
)
_COMMON_NAME = (
    r"(?i)(?:\w+_|(?:first|last|full|user) ?)?(?:name|id|text|label|class|category|type|status|title|description|tag"
    r"|comment|question|answer|word|sentence|city|town|country|state|region|address|e-?mail|url|path|product)s?"
)
_MARKUP = re.compile(r':?[-=_]{2,}:?|-|\{".*\}')


def is_sentence(cell: str) -> bool:
    return len(cell.split()) > 3 or (" " in cell and cell.endswith((".", "?", "!")))


def _is_heading(cell: str) -> bool:
    """Test whether a cell ends in a colon or a year, or has five words that are no question."""
    return bool(re.search(r"(:| (19|20)\d\d)$", cell)) or (len(cell.split()) > 4 and not cell.endswith("?"))


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))


def _is_common_name(cell: str) -> bool:
    """Test whether a word often names a column. Above a column of arbitrary words, nothing else marks the header."""
    return bool(re.fullmatch(_COMMON_NAME, cell))


def is_quoted_header(names: Sequence[str], is_text: Sequence[bool], is_text_below: Sequence[bool]) -> bool:
    """Test whether a row is all stored as text, and has a whole number such as "0" above a cell that is not."""
    pairs = zip(names, is_text_below, strict=False)
    return all(is_text) and any(re.fullmatch(r"0|[1-9]\d*", name) and not is_below for name, is_below in pairs)


def _are_years(cells: Sequence[str]) -> bool:
    return any(cells) and all(re.fullmatch(r"(1[89]|2[01])\d\d", cell) for cell in cells if cell)


def _are_questions(cells: Sequence[str]) -> bool:
    return 2 * sum(cell.endswith("?") and " " in cell for cell in cells) >= len(cells)


def _are_strictly_monotonic(cells: Sequence[str]) -> bool:
    """Test whether the cells are numbers that only rise or only fall."""
    try:
        rises = {after > before for before, after in pairwise(float(cell.replace(",", ".")) for cell in cells)}
    except ValueError:
        return False
    return len(set(cells)) == len(cells) and len(rises) == 1


def _are_markup(cells: Sequence[str]) -> bool:
    """Test whether each cell is empty, dashes, or a JSON object such as surveys put below the names."""
    return all(_MARKUP.fullmatch(cell) for cell in cells if cell)


def _mask_digits(cell: str) -> str:
    return re.sub(r"[-+]?\d+", "0", cell)
