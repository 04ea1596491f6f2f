"""Decide how to read a text file that is not JSON, from its first lines and the user's options.

`plan_reading` makes every guess once: the dialect, whether the lines are a table or prose, where the header lies and
what the columns are called. The result is a `ReadPlan`, which `coreset.io.csv` carries out. Besides CSV and its
relatives, this covers columns that are aligned by spaces.
"""

import codecs
import re
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, islice

import numpy as np

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option
from coreset.io.extra_rows import describe_layout, find_repeatable_rows, has_total_label
from coreset.io.layout import COMMENT_MARK, Body, Layout, Row, RowType, find_layout, is_quoted_header, is_sentence
from coreset.io.paths import split_suffix
from coreset.io.records import Dialect, Records, line_ending, strip_line_ending
from coreset.io.table import MAX_RECORD_BYTES, check_width
from coreset.io.text_files import TextFile
from coreset.io.value_formats import cell_type, infer_conventions, looks_like_value
from coreset.options import ReadOptions

_PREVIEW_BYTES = 256 << 10  # The guesses are made from about this much of the file.
_MIN_PREVIEW_LINES = 12  # More is read if the lines are so long that there are no more than these.
_MAX_PREVIEW_LINES = 5000  # This leaves room for long runs of comments above the table.
_MAX_PREVIEW_ROWS = 200  # Only the lines that have the table's width, and more than a key and a value, count as rows.
_MAX_PREVIEW_CELLS = 60_000  # The preview of a wide table ends here, once it has the minimum number of rows.
_MIN_PREVIEW_ROWS = 8
_MIN_RUN_BELOW_PROSE = 20  # A run of this many lines is a table, however many others lie above it.
_DIALECT_SAMPLE_LINES = 40  # Detecting the dialect is slow, so it gets a smaller sample.
_DIALECT_SAMPLE_BYTES = 32_000

_SEPARATORS = "\t;|,"  # These are the separators that can be detected.
_COMMENT_BYTES = b"#%!;*/-"  # Every comment mark starts with one of these.
# This finds a cell that starts with a single quote, or a double quote after a backslash.
_UNUSUAL_QUOTING = re.compile(rf"(?:^|[{_SEPARATORS}]) *'|\\\"", re.MULTILINE)
_CHARACTER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "spaces": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "none": "",
}
_EXCEL_SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[\r\n]+')
_LIBSVM_LINE = re.compile(rb"[-+]?[\d.]+(?: +(?:qid|\d+):[-+.\de]+)+ *(?:#.*)?")


@dataclass(frozen=True)
class ReadPlan:
    """How to read a delimited text file."""

    dialect: Dialect
    layout: Layout
    titles: bytes  # The lines above the header.
    header: bytes  # The header's lines, if there are any.
    names: list[str]  # A name for each cell of a row, as the file gives it. Names may be empty or repeated.
    first_rows: list[Row]  # The first rows of data.
    decimal: str | None  # The decimal mark, if the first rows show it.
    date_order: str | None  # Whether dates start with the day or the month, if the first rows show it.
    skipped_lines: dict[bytes, str]  # Lines that are skipped wherever they occur, each with its name in the notes.
    notes: list[str]  # What the user is told about these guesses.
    comment_marks: bytes  # A line that starts with one of these bytes may be a comment.
    footer: int | None  # The number of lines below the table, if the user gave it.
    has_row_names: bool = False  # Whether each row starts with a cell for which the header has none, as R writes it.


@dataclass(frozen=True)
class PlainTextPlan:
    """The decision that a file is not a table, so that each line below its titles is one row of text."""

    titles: bytes


class _Preview:
    """The first lines of a file, as one dialect splits them. Only their widths are found until more is asked for."""

    def __init__(self, data: bytes, dialect: Dialect, codec: str) -> None:
        self.dialect = dialect
        self.codec = codec
        self.records = Records(data, dialect)
        lines = np.delete(np.arange(len(self.records)), self.records.find_blank())
        marked = self.records.find_starting_with(_COMMENT_BYTES.replace(dialect.separator, b"")).tolist()
        uncommented = np.setdiff1d(
            lines, [at for at in marked if COMMENT_MARK.match(self.records[at][:9].decode("latin-1"))]
        )
        self.lines = uncommented if 10 * len(uncommented) > len(lines) or len(uncommented) > 2 else lines
        widths = self.records.count_cells()[self.lines]

        # Titles have one cell, so any greater width that recurs comes first.
        counts = np.bincount(widths, minlength=2)
        is_candidate = (counts > 1) & (np.arange(len(counts)) > 1)
        scores = counts * is_candidate if is_candidate.any() else counts
        self.width = max(1, len(scores) - 1 - int(scores[::-1].argmax())) if len(widths) else 1
        self.fitting = np.flatnonzero(widths == self.width)  # These are positions within `lines`.

    @cached_property
    def longest_run(self) -> IntArray:
        """The longest run of lines that have the table's width, as positions within `lines`."""
        return max(np.split(self.fitting, np.flatnonzero(np.diff(self.fitting) > 1) + 1), key=len)

    @property
    def first_table_line(self) -> int:
        return int(self.lines[self.longest_run[0]])

    @property
    def splits_evenly(self) -> bool:
        """Whether the lines have the same number of cells, above 1: either a long run of them, or nine in ten."""
        if self.width == 1 or len(self.fitting) < 2:
            return False
        run = self.longest_run
        is_last = len(run) > max(_MIN_RUN_BELOW_PROSE, len(self.lines) - run[-1])
        if is_last or len(run) > max(_MIN_PREVIEW_ROWS, len(self.lines) // 3):
            return True
        span = len(self.lines) - int(self.fitting[0])
        return span > max(1, len(self.lines) // 3) and span - len(self.fitting) <= (span + 6) // 10

    @cached_property
    def rows(self) -> list[Row]:
        rows: list[Row] = []
        wanted = max(_MIN_PREVIEW_ROWS, min(_MAX_PREVIEW_ROWS, _MAX_PREVIEW_CELLS // self.width))
        for index in range(len(self.records)):
            rows.append(row := self.records.cells(index, self.codec))
            wanted -= len(row) == self.width and (any(row[2:]) or self.width < 3) and not row[0].startswith("# ")
            if not wanted:
                break
        return rows

    @cached_property
    def table_rows(self) -> list[Row]:
        """The first rows that have the table's width."""
        indices = self.lines[self.fitting]
        return [self.rows[index] for index in indices[indices < len(self.rows)]]

    @cached_property
    def body(self) -> Body:
        return Body(self.rows, self.width)

    @property
    def value_columns(self) -> list[int]:
        return [position for position, column in self.body.columns.items() if column.value_type]

    @property
    def starts_with_quoted_header(self) -> bool:
        lines = map(self.records.raw_cells, range(len(self.records))[:2])
        is_quoted = [[cell.startswith(b'"') for cell in line] for line in lines]
        return is_quoted_header(self.rows[0], is_quoted[0], is_quoted[-1])

    def find_phrases(self) -> Container[int]:
        """Return the lines in which each separator could be punctuation, unless the rows are written like that too."""
        separator = self.dialect.separator
        if self.dialect.is_space_separated:
            return range(len(self.rows))
        lines = (self.records[index] for index in range(len(self.rows)))
        phrases = {
            index for index, line in enumerate(lines) if 0 < line.count(separator) == line.count(separator + b" ")
        }
        return phrases if separator and 2 * len(phrases) < len(self.rows) + _MIN_PREVIEW_ROWS else ()

    def join_records(self, start: int, stop: int) -> bytes:
        return b"".join(self.records[index] for index in range(start, stop))


def plan_reading(text: TextFile, skipped: bytes, lines: bytes, options: ReadOptions) -> ReadPlan | PlainTextPlan:
    """Decide how to read a text file from its `lines` below those `skipped`. An option overrides its guess."""
    if options.separator is None and _is_libsvm(lines):
        raise CoresetError(
            f"{text.name} is a libsvm file, which is not supported. Convert it with scipy.sparse.save_npz, or pass ",
            Option("separator", "none"),
            " to read its lines as text.",
        )
    if declared := _EXCEL_SEPARATOR_LINE.match(lines):
        skipped += declared[0]
        lines = lines[declared.end() :]
        options = replace(options, separator=options.separator or declared[1].decode())

    extension = split_suffix(text.source.inner_name)[1].lower()
    may_be_prose = extension in (".txt", ".text") and not options.header
    preview = _Preview(lines, _detect_dialect(lines, text.codec, options, extension), text.codec)
    if options.separator is None and not _is_delimited(preview, may_be_prose):
        quote = b'"' if options.quote is None else preview.dialect.quote
        aligned = _Preview(lines, Dialect(b" ", quote), text.codec)
        has_bare_comma = preview.dialect.separator == b"," and len(preview.records.raw_cells(preview.lines[0])) > 1
        if _is_aligned(aligned):
            preview = aligned
        elif may_be_prose or not has_bare_comma:  # A single column would have its commas quoted.
            preview = _Preview(lines, Dialect(b"", quote), text.codec)
    if not any(map(any, preview.rows)):
        if options.skip:
            raise CoresetError(f"{text.name} has no rows left after ", Option("skip", options.skip), ".")
        raise CoresetError(f"{text.name} has no rows.")
    if may_be_prose and not preview.dialect.separator:
        return PlainTextPlan(skipped)
    return _plan_table(text.name, skipped, preview, options)


def read_first_lines(text: TextFile, skip: int) -> tuple[bytes, bytes]:
    """Return the first `skip` lines, and enough whole lines after them to make the guesses from."""
    data = b""
    lines: list[bytes] = []
    for block in text.blocks():
        data += block
        lines = (data if skip else data[:_PREVIEW_BYTES]).splitlines(keepends=True)
        if len(lines) <= _MIN_PREVIEW_LINES:
            lines = data.splitlines(keepends=True)
        if len(lines) > skip + _MIN_PREVIEW_LINES:
            break
        if len(lines[-1]) > MAX_RECORD_BYTES:
            raise CoresetError(f"{text.name} has a line longer than the limit of {MAX_RECORD_BYTES >> 20} MB.")
    preview = lines[skip : skip + _MAX_PREVIEW_LINES]
    if len(preview) > _MIN_PREVIEW_LINES and not line_ending(preview[-1]):
        preview.pop()  # The last line may have been cut short.
    return b"".join(lines[:skip]), b"".join(preview)


def _is_libsvm(data: bytes) -> bool:
    """Test whether each line is a label and `index:value` pairs. One such pair alone could be a time of day."""
    lines = data.splitlines()[:20]
    return all(map(_LIBSVM_LINE.fullmatch, lines)) and any(line.count(b":") > 1 for line in lines)


# The dialect


def _detect_dialect(data: bytes, codec: str, options: ReadOptions, extension: str) -> Dialect:
    """Return the dialect that CleverCSV finds in the first lines, with any character that the user gave in its place.

    CleverCSV chooses the dialect in which the rows are most alike and the most cells have a known type (van den Burg,
    Nazábal and Sutton, 2019).
    """
    sample = _sample_for_dialect(data, codec)
    if options.separator is not None:
        separators = [_parse_character("separator", options.separator)]
    elif extension in (".tsv", ".tab") and "\t" in sample:
        separators = ["\t"]
    else:
        separators = [separator for separator in _SEPARATORS if separator in sample] or [","]
        if tables := _find_best_tables(data, codec):
            separators = [table.dialect.separator.decode() for table in tables]
            sample = _sample_for_dialect(data[tables[0].records.starts[tables[0].first_table_line] :], codec)

    # Quoting is standard unless the sample suggests otherwise, since a file's first quote may lie far below the sample.
    separator, quote, escape = separators[0], '"', ""
    has_unusual_quoting = bool(_UNUSUAL_QUOTING.search(sample))
    may_be_unquoted_tsv = "\t" in separators and '"' in sample
    if len(separators) > 1 or has_unusual_quoting or may_be_unquoted_tsv:
        from clevercsv import Detector  # The import takes 0.3 seconds, and most files leave nothing to choose.

        if detected := Detector().detect(sample, delimiters=separators):
            separator = detected.delimiter or separator
            if has_unusual_quoting and detected.quotechar in ('"', "'"):
                quote = detected.quotechar
                escape = "\\" if detected.escapechar == "\\" else ""  # It also proposes the "/" that ends a URL.
            elif may_be_unquoted_tsv and separator == "\t" and not detected.quotechar:
                quote = ""
    if options.quote is not None:
        quote, escape = _parse_character("quote", options.quote), ""
    return Dialect(separator.encode(), quote.encode(), escape.encode())


def _find_best_tables(data: bytes, codec: str) -> list[_Preview]:
    """Return the lines as split by each of the plausible separators, or nothing if none splits them evenly.

    CleverCSV favours many columns, so it would split "A,NR,Y15;0.5;7.1" at the commas. Of the separators that split
    most lines evenly, the best also split the header, and leave the most text in columns of values.
    """
    dialects = [Dialect(separator.encode(), b'"') for separator in _SEPARATORS if separator.encode() in data]
    tables = [table for dialect in dialects if (table := _Preview(data, dialect, codec)).splits_evenly]
    most_lines = max((len(table.fitting) for table in tables), default=0)
    tables = [table for table in tables if 4 * len(table.fitting) >= 3 * most_lines]
    if len(tables) < 2:
        return tables
    scores = [(-table.first_table_line, _count_value_characters(table)) for table in tables]
    return [table for table, score in zip(tables, scores, strict=True) if score == max(scores)]


def _count_value_characters(preview: _Preview) -> int:
    return sum(len(row[position]) for row in preview.table_rows for position in preview.value_columns)


def _sample_for_dialect(data: bytes, codec: str) -> str:
    """Return the first lines that are not blank, from below any opening comments."""
    filled_lines = (line for line in data.splitlines() if line.strip())
    lines = dropwhile(lambda line: line.startswith((b"# ", b"##")), filled_lines)
    sample = b"\n".join(islice(lines, _DIALECT_SAMPLE_LINES))[:_DIALECT_SAMPLE_BYTES]
    return sample.replace(b"\0", b"").decode(codec, "replace")


def _parse_character(keyword: str, value: str) -> str:
    """Return the character that an option names, or an empty string for "none"."""
    character = _CHARACTER_NAMES.get(value.lower(), value)
    if len(character.encode()) > 1 or character in ("\r", "\n"):
        raise CoresetError(Option(keyword), f' takes one ASCII character or "none", not "{value}".')
    return character


# Whether the lines are a table


def _is_delimited(preview: _Preview, may_be_prose: bool) -> bool:
    """Test whether the dialect's separator lies between cells, and not inside the cells of a single column."""
    if not len(preview.lines):
        return True
    if may_be_prose or _starts_with_one_name(preview):
        return preview.splits_evenly and not _is_prose(preview) and not _is_one_value_per_line(preview)
    is_split = preview.records.count_cells()[preview.lines] > 1
    return preview.splits_evenly or (2 * is_split.sum() > len(is_split) and not _is_prose(preview))


def _is_aligned(preview: _Preview) -> bool:
    """Test whether spaces split the lines into columns. Sentences have spaces too, so it takes columns of values."""
    if not preview.splits_evenly or _is_one_value_per_line(preview) or not preview.value_columns:
        return False
    first_rows = preview.rows[: preview.body.start + 1]
    if any(len(row) == preview.width and preview.body.classify(row) == RowType.NAMES for row in first_rows):
        return True
    value_count, column_count = len(preview.value_columns), len(preview.body.columns)
    is_mostly_values = 2 * value_count >= column_count or (value_count >= 2 and 3 * value_count >= column_count)
    return is_mostly_values and not _starts_with_one_name(preview)


def _starts_with_one_name(preview: _Preview) -> bool:
    """Test whether the first line could name a single column. One cell above a blank line is a title instead."""
    first = int(preview.lines[0])
    precedes_blank = first + 1 < len(preview.records) and not preview.records[first + 1].strip()
    return len(preview.records.raw_cells(first)) == 1 and not precedes_blank


def _is_prose(preview: _Preview) -> bool:
    """Test whether the separator is only punctuation. It never is if it splits off a column of values."""
    if preview.value_columns or not preview.table_rows:
        return False
    separator = preview.dialect.separator
    data = b"".join(preview.records.take(preview.lines[preview.fitting]))
    if separator in b",;" and data.count(separator) == data.count(separator + b" "):
        return True  # A space follows every one, as in a sentence.
    first = preview.records.cells(preview.first_table_line, preview.codec)
    has_header = not any(map(is_sentence, first)) and preview.body.classify(first) != RowType.DATA
    return _starts_with_one_name(preview) and not (has_header and 2 * len(preview.fitting) > len(preview.lines))


def _is_one_value_per_line(preview: _Preview) -> bool:
    """Test whether the separator splits single values: a date and its time, an amount and its currency, or 1,5."""
    rows = preview.table_rows
    if preview.dialect.is_space_separated:
        are_numbers = not rows or all(cell_type(cell) == "number" for cell in rows[-1])
        if are_numbers and (not rows or "".join(rows[-1]).isdecimal() or cell_type(" ".join(rows[-1])) != "number"):
            return False  # "12 345" is more likely two numbers than one, and "1.5 1990" is no date.
        rows = rows[1:]  # The first may be a name of several words.
    elif not _starts_with_one_name(preview):
        return False
    separator = preview.dialect.separator.decode()
    return all(looks_like_value(separator.join(row)) for row in rows)


# The header and the names of the columns


def _plan_table(name: str, skipped: bytes, preview: _Preview, options: ReadOptions) -> ReadPlan:
    """Plan the reading of a table whose dialect is known. `skipped` holds the lines above the preview."""
    check_width(name, max(map(len, preview.rows)))
    layout = find_layout(name, preview.rows, preview.body, options, preview.find_phrases(), len(skipped.splitlines()))
    if layout == Layout(None, 0, preview.body) and preview.starts_with_quoted_header:
        layout = Layout(0, 1, preview.body)
    titles = skipped + preview.join_records(0, layout.top_row)
    marks = (COMMENT_MARK.match(line) for line in titles.decode(preview.codec, "replace").splitlines())
    first_rows = [row for row in preview.rows[layout.first_data_row :] if len(row) == preview.width and any(row)]
    names, has_row_names = _find_names(preview, layout, first_rows)
    decimal, date_order = infer_conventions(first_rows, "." if preview.dialect.separator == b"," else None)
    return ReadPlan(
        dialect=preview.dialect,
        layout=layout,
        titles=titles,
        header=preview.join_records(layout.top_row, layout.first_data_row),
        names=names,
        first_rows=first_rows,
        decimal=decimal,
        date_order=date_order,
        skipped_lines=_find_skipped_lines(preview, layout, len(names)),
        notes=describe_layout(preview.rows, layout),
        comment_marks=b"#" + bytes({ord(mark[0][0]) for mark in marks if mark} - {*b"-#", *preview.dialect.separator}),
        footer=options.footer,
        has_row_names=has_row_names,
    )


def _find_names(preview: _Preview, layout: Layout, first_rows: list[Row]) -> tuple[list[str], bool]:
    """Return a name for each cell of a row, and whether the rows start with a row name that the header leaves out.

    The header, or else the rows, may end in a needless separator. If their widths differ for another reason, the names
    are returned as they are, and the scan of the file refuses the first row that does not fit them.
    """
    width = preview.width
    if layout.header_row is None:
        return [""] * width, False
    header = preview.rows[layout.header_row]
    names = [header[0].removeprefix("# "), *header[1:]]
    if first_rows and any(names[width:]):
        return names, False
    if not any(any(row[len(names) :]) for row in first_rows):
        return (names + [""] * width)[:width], False
    if len(names) + 1 == width and preview.dialect.separator in b" \t":
        return ["", *names], True
    return names, False


def _find_skipped_lines(preview: _Preview, layout: Layout, width: int) -> dict[bytes, str]:
    """Return the lines that the first rows show not to be data, each with what the notes call it."""
    skipped = dict.fromkeys(_list_repeatable_lines(preview, layout), "repeated header line")
    if layout.first_data_row < len(preview.rows):
        # Some reports begin with a total whose label is an extra cell, so that it could not even be parsed as a row.
        first = preview.rows[layout.first_data_row]
        if not first[0] and has_total_label(first[width:]):
            skipped[strip_line_ending(preview.records[layout.first_data_row])] = "total row"
    return skipped


def _list_repeatable_lines(preview: _Preview, layout: Layout) -> list[bytes]:
    """Return the titles and the header as they would come again if another file had been appended to this one.

    That file may have started with a byte order mark, and may have quoted its names differently.
    """
    repeatable = find_repeatable_rows(preview.rows, layout)
    if not repeatable:
        return []
    lines = [strip_line_ending(preview.records[index]) for index in repeatable if any(preview.rows[index])]
    names = [name.encode(preview.codec, "replace") for name in preview.rows[layout.top_row]]
    for quote in (b"", preview.dialect.quote):
        lines.append(preview.dialect.separator.join(quote + name + quote for name in names))
    return [mark + line for line in lines for mark in (b"", codecs.BOM_UTF8)]
