"""Decide how to read a text file that is not JSON, from its first lines and the user's options.

`plan_reading` makes every guess once: the dialect, whether the lines are a table or prose, where the header lies and
what the columns are called. The result is a `ReadPlan`, which `coreset.io.csv` carries out. Besides CSV and its
relatives, this covers columns that are aligned by spaces, and Weka's ARFF, which is CSV below a list of declarations.
"""

import codecs
import re
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from coreset.errors import CoresetError, Option
from coreset.io.layout import (
    Layout,
    Row,
    RowType,
    classify_row,
    describe_layout,
    find_layout,
    find_repeatable_rows,
    holds_values,
    is_sentence,
    most_common_width,
)
from coreset.io.paths import split_suffix
from coreset.io.records import Dialect, Records, line_ending, strip_line_ending
from coreset.io.table import MAX_RECORD_BYTES, check_width
from coreset.io.text_files import TextFile
from coreset.io.totals import has_total_label
from coreset.io.value_formats import infer_conventions, looks_like_value
from coreset.options import ReadOptions

_PREVIEW_BYTES = 256 << 10  # The guesses are made from about this much of the file.
_MIN_PREVIEW_LINES = 12  # More is read if the lines are so long that there are no more than these.
_MAX_PREVIEW_LINES = 5000  # This leaves room for long runs of comments above the table.
_MAX_PREVIEW_ROWS = 200  # Blank lines and comments do not count as rows.
_MAX_PREVIEW_CELLS = 60_000  # The preview of a wide table ends here, once it has the minimum number of rows.
_MIN_PREVIEW_ROWS = 8
_DIALECT_SAMPLE_LINES = 40  # Detecting the dialect is slow, so it gets a smaller sample.
_DIALECT_SAMPLE_BYTES = 32_000

_SEPARATORS = "\t;|,"  # These are the separators that can be detected.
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
_ARFF_COMMENTS = rb"(?:\s*+%[^\r\n]*+)*+"
_ARFF_DECLARATIONS = re.compile(
    _ARFF_COMMENTS + rb"\s*@relation\b.*?[\r\n][ \t]*@data\b" + _ARFF_COMMENTS + rb"\s*", re.IGNORECASE | re.DOTALL
)
_ARFF_ATTRIBUTE = re.compile(r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.IGNORECASE | re.MULTILINE)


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
    skipped_lines: dict[bytes, str]  # Lines that are skipped wherever they stand, each with what the notes call it.
    notes: list[str]  # What the user is told about these guesses.
    has_row_names: bool = False  # Whether each row starts with a cell for which the header has none, as R writes it.
    is_arff: bool = False


@dataclass(frozen=True)
class PlainTextPlan:
    """The decision that a file is not a table, so that each line below its titles is one row of text."""

    titles: bytes


class _Preview:
    """The first rows of a file, as one dialect splits them."""

    def __init__(self, data: bytes, dialect: Dialect, codec: str) -> None:
        self.dialect = dialect
        self.codec = codec
        self.records = Records(data, dialect)
        self.rows: list[Row] = []
        self.filled_rows: list[Row] = []  # These are the rows that are neither blank nor comments.
        cell_count = 0
        for index in range(len(self.records)):
            row = self.records.cells(index, codec)
            self.rows.append(row)
            cell_count += len(row)
            is_comment = row[0] == "#" or row[0].startswith(("# ", "##"))
            if any(row) and not is_comment:
                self.filled_rows.append(row)
            if len(self.filled_rows) >= (_MAX_PREVIEW_ROWS if cell_count < _MAX_PREVIEW_CELLS else _MIN_PREVIEW_ROWS):
                break
        self.width = most_common_width(self.rows)
        self.full_width_rows = [row for row in self.filled_rows if len(row) == self.width]

    def join_records(self, start: int, stop: int) -> bytes:
        return b"".join(self.records[index] for index in range(start, stop))


def plan_reading(text: TextFile, options: ReadOptions) -> ReadPlan | PlainTextPlan:
    """Decide how to read a text file. Each option that the user gave takes the place of a guess."""
    skipped, lines = _read_first_lines(text, options.skip or 0)
    if options.separator is None and _is_libsvm(lines):
        raise CoresetError(
            f"{text.name} is a libsvm file, whose features are not read. Save it with scipy.sparse.save_npz, or pass ",
            Option("separator", "none"),
            " to take its lines as text.",
        )
    if declarations := _ARFF_DECLARATIONS.match(lines):
        return _plan_arff(text, skipped + declarations[0], lines[declarations.end() :])
    if declared := _EXCEL_SEPARATOR_LINE.match(lines):
        skipped += declared[0]
        lines = lines[declared.end() :]
        options = replace(options, separator=options.separator or declared[1].decode())

    extension = split_suffix(text.source.inner_name)[1].lower()
    may_be_prose = extension in (".txt", ".text") and not options.header
    preview = _Preview(lines, _detect_dialect(lines, text.codec, options, extension), text.codec)
    if options.separator is None and not _is_delimited(preview, may_be_prose):
        quote = b'"' if options.quote is None else preview.dialect.quote
        preview = _Preview(lines, Dialect(b" ", quote), text.codec)
        if not _is_aligned(preview):
            preview = _Preview(lines, Dialect(b"", quote), text.codec)
    if not any(map(any, preview.rows)):
        if options.skip:
            raise CoresetError(f"{text.name} has no rows after ", Option("skip"), ".")
        raise CoresetError(f"{text.name} has no rows.")
    if may_be_prose and not preview.dialect.separator:
        return PlainTextPlan(skipped)
    return _plan_table(text.name, skipped, preview, options)


def _read_first_lines(text: TextFile, skip: int) -> tuple[bytes, bytes]:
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
    rows = preview.filled_rows
    if not rows:
        return True
    if may_be_prose or _starts_with_one_name(preview):
        return _splits_evenly(preview) and not _is_prose(preview) and not _is_one_value_per_line(preview)
    if preview.dialect.separator == b"," and len(rows[0]) > 1:
        return True  # A single column would have its commas quoted.
    is_mostly_split = 2 * sum(len(row) > 1 for row in rows) > len(rows)
    return is_mostly_split and (_splits_evenly(preview) or not _is_prose(preview))


def _is_aligned(preview: _Preview) -> bool:
    """Test whether spaces split the lines into columns. Sentences have spaces too, so it takes columns of values."""
    if not _splits_evenly(preview) or _starts_with_one_name(preview) or _is_one_value_per_line(preview):
        return False
    is_value_column = _mark_value_columns(preview)
    value_columns, columns = sum(is_value_column), len(is_value_column)
    has_header = value_columns > 0 and not any(map(looks_like_value, preview.full_width_rows[0]))
    return has_header or 2 * value_columns >= columns or (value_columns >= 2 and 3 * value_columns >= columns)


def _starts_with_one_name(preview: _Preview) -> bool:
    """Test whether the first line could name a single column. One cell above a blank line is a title instead."""
    first = preview.filled_rows[0]
    following = preview.rows.index(first) + 1
    precedes_blank = following < len(preview.rows) and not preview.records[following].strip()
    return len(first) == 1 and not precedes_blank


def _splits_evenly(preview: _Preview) -> bool:
    """Test whether, after a few titles, about nine lines in ten have the same number of cells, and more than one."""
    if preview.width == 1 or not preview.full_width_rows:
        return False
    title_count = preview.filled_rows.index(preview.full_width_rows[0])
    row_count = len(preview.filled_rows) - title_count
    misfit_count = row_count - len(preview.full_width_rows)
    return row_count > max(1, len(preview.filled_rows) // 3) and misfit_count <= (row_count + 6) // 10


def _is_prose(preview: _Preview) -> bool:
    """Test whether the separator is only punctuation. It never is if it splits off a column of values."""
    if any(_mark_value_columns(preview)):
        return False
    data, separator = preview.records.data, preview.dialect.separator
    if separator in b",;" and data.count(separator) == data.count(separator + b" "):
        return True  # A space follows every one, as in a sentence.
    first, *below = preview.full_width_rows
    has_header = not any(map(is_sentence, first)) and classify_row(first, below) != RowType.DATA
    is_mostly_full_width = 2 * len(preview.full_width_rows) > len(preview.filled_rows)
    return _starts_with_one_name(preview) and not (has_header and is_mostly_full_width)


def _is_one_value_per_line(preview: _Preview) -> bool:
    """Test whether the separator splits single values: a date and its time, an amount and its currency, or 1,5."""
    rows = preview.full_width_rows
    if preview.dialect.is_space_separated:
        if all(cell.isdecimal() for cell in rows[-1]):
            return False  # "12 345" is more likely two numbers than one.
        rows = rows[1:]  # The first may be a name of several words.
    elif not _starts_with_one_name(preview):
        return False
    separator = preview.dialect.separator.decode()
    return all(looks_like_value(separator.join(row)) for row in rows)


def _mark_value_columns(preview: _Preview) -> list[bool]:
    columns = zip(*preview.full_width_rows[-20:], strict=True)
    return [holds_values(cells) for cells in islice(columns, 100)]


# The header and the names of the columns


def _plan_table(name: str, skipped: bytes, preview: _Preview, options: ReadOptions) -> ReadPlan:
    """Plan the reading of a table whose dialect is known. `skipped` holds the lines above the preview."""
    check_width(name, max(map(len, preview.rows)))
    layout = find_layout(preview.rows, options.header, skip_titles=options.skip is None)
    first_rows = [row for row in preview.rows[layout.first_data_row :] if len(row) == layout.width and any(row)]
    names, has_row_names = _find_names(preview, layout, first_rows)
    decimal, date_order = infer_conventions(first_rows, "." if preview.dialect.separator == b"," else None)
    return ReadPlan(
        dialect=preview.dialect,
        layout=layout,
        titles=skipped + preview.join_records(0, layout.top_row),
        header=preview.join_records(layout.top_row, layout.first_data_row),
        names=names,
        first_rows=first_rows,
        decimal=decimal,
        date_order=date_order,
        skipped_lines=_find_skipped_lines(preview, layout, len(names)),
        notes=describe_layout(preview.rows, layout),
        has_row_names=has_row_names,
    )


def _plan_arff(text: TextFile, declarations: bytes, lines: bytes) -> ReadPlan:
    """Plan the reading of an ARFF file, whose rows are CSV without a header and whose declarations name the columns."""
    if not lines or lines.startswith(b"{"):
        raise CoresetError(f"{text.name} is an ARFF file with sparse rows, or none. Export the rows to CSV.")
    names = ["".join(groups) for groups in _ARFF_ATTRIBUTE.findall(text.decode(declarations))]
    options = ReadOptions(separator=",", header=False, skip=0)
    preview = _Preview(lines, _detect_dialect(lines, text.codec, options, ""), text.codec)
    plan = _plan_table(text.name, declarations, preview, options)
    return replace(plan, names=names, notes=[], is_arff=True)


def _find_names(preview: _Preview, layout: Layout, first_rows: list[Row]) -> tuple[list[str], bool]:
    """Return a name for each cell of a row, and whether the rows start with a row name that the header leaves out.

    The header, or else the rows, may end in a needless separator. If their widths differ for another reason, the names
    are returned as they are, and the scan of the file refuses the first row that does not fit them.
    """
    width = layout.width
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
