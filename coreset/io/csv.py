"""A table of delimited text: its rows found, parsed and copied."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from coreset.errors import CoresetError, pluralize
from coreset.io.layout import (
    TAIL_ROWS,
    Row,
    describe_layout,
    excerpt,
    find_layout,
    header_copies,
    is_comment,
    start_of_notes,
)
from coreset.io.paths import split_suffix
from coreset.io.read_plan import Head, find_dialect, first_lines, is_aligned, is_table
from coreset.io.records import Dialect, Positions, Records, line_end, needs_tidying
from coreset.io.table import ColumnNames, ExtraColumns, check_width, unique_names
from coreset.io.text_files import IndexedTable, LineTable, TextFile
from coreset.io.totals import find_totals, says_total
from coreset.io.value_formats import find_conventions
from coreset.options import ReadOptions

_FORMATS = {b",": "comma-separated", b";": "semicolon-separated", b"\t": "tab-separated", b"|": "pipe-separated"}
_FORMATS |= {b" ": "space-separated", b"": "one-column"}
_TAIL_CELLS = 60_000
_UNUSED = b"\x1f"  # the parser wants a separator even for one column


class CsvTable(IndexedTable):
    untyped = True
    header_shift = 0  # how many of the first cells have no place in the header

    def __init__(self, text: TextFile, reading: ReadOptions, skipped: bytes, head: Head) -> None:
        self.suffix = ".tsv" if head.dialect.separator == b"\t" else ".csv"  # unless the file has its own
        super().__init__(text)
        check_width(self.name, max(map(len, head.rows)))
        self.dialect = head.dialect
        self.format = f"{_FORMATS.get(self.dialect.separator, 'delimited')} text, {text.encoding}"
        self.layout = layout = find_layout(head.rows, reading.header, titles=reading.skip is None)
        self.titles = skipped + head.records.data[: head.records.starts[layout.top]]
        self.above = self.titles + b"".join(head.records.lines(np.arange(layout.top, layout.first)))
        body = [row for row in head.rows[layout.first :] if len(row) == layout.width and any(row)]
        names = self._given_names(head, body)
        self.width, self.names = len(names), unique_names(names)  # of every cell, those left out of the schema too
        self.schema = pa.schema([(name, pa.string()) for name in self.names])
        self.decimal, self.dates = find_conventions(body, "." if self.dialect.separator == b"," else None)
        self._find_rows(head, body)
        self._leave_out_spacers([at for at, name in enumerate(names) if not name and not any(row[at] for row in body)])

    def _find_rows(self, head: Head, body: list[Row]) -> None:
        """Index the rows, and note all that is not one."""
        self.strays = self._strays_in(head)
        self.scan()
        self.notes = describe_layout(head.rows, self.layout)
        self.notes += [f"Passed over {pluralize(count, kind)}." for kind, count in self.passed_over.items() if count]
        self.notes += [f"Passed over a note below the data: {excerpt(row)}." for row in self.footnotes[:1]]
        totals, notes = find_totals(self, body, self.tail)
        self.notes += notes
        if len(totals):
            self.strays |= {line.rstrip(b"\r\n"): "total row" for line in self.lines_at(totals)}
            self.scan()

    def _strays_in(self, head: Head) -> dict[bytes, str]:
        """Lines that are no rows wherever they stand, each with what it is."""
        strays = dict.fromkeys(self._header_lines(head), "repeated header line")
        for row in head.rows[self.layout.first :][:1]:
            if not row[0] and says_total(row[self.width :]):  # its label is a cell too many
                strays[head.records[self.layout.first].rstrip(b"\r\n")] = "total row"
        return strays

    def _header_lines(self, head: Head) -> list[bytes]:
        """As a second file would have them, which may start with a byte-order mark or quote its names otherwise."""
        if not (copies := header_copies(head.rows, self.layout)):
            return []
        lines = [head.records[at].rstrip(b"\r\n") for at in copies if any(head.rows[at])]
        names = [name.encode(self.text.codec, "replace") for name in head.rows[self.layout.top]]
        lines += [self._joint.join(quote + name + quote for name in names) for quote in (b"", self.dialect.quote)]
        return [mark + line for line in lines for mark in (b"", codecs.BOM_UTF8)]

    def _given_names(self, head: Head, body: list[Row]) -> list[str]:
        """A name for every cell of a row. Only the header, or only the rows, may end in a separator."""
        width = self.layout.width
        if self.layout.header is None:
            return [""] * width
        header = head.rows[self.layout.header]
        names = [header[0].removeprefix("# "), *header[1:]]
        if not body or not any(names[width:]):
            if len(names) >= width or not any(any(row[len(names) :]) for row in body):
                return (names + [""] * width)[:width]
            if len(names) + 1 == width and self.dialect.separator in b" \t":  # R gives its row names no heading
                self.header_shift = 1
                return ["", *names]
        return names

    def _leave_out_spacers(self, suspects: list[int]) -> None:
        """Columns with neither a name nor a value are none."""
        empty = [self.names[at] for at in suspects]
        for batch in self.batches(self.batch_size, 0, empty) if empty else ():
            empty = [name for name in empty if not pc.any(pc.match_substring_regex(batch[name], r"\S")).as_py()]
        self.schema = pa.schema([field for field in self.schema if field.name not in empty])

    @property
    def line_format(self) -> tuple[Any, ...]:
        return *super().line_format, *self.names

    def _comments(self, records: Records) -> list[int]:
        marked = records.starting_with(b"#")
        if len(marked) and not self.layout.numbered:  # a column of colours or tags has one in every row
            marked = marked[records.cell_counts()[marked] != self.width]
        return [at for at in marked.tolist() if is_comment(records.words(at, self.text.codec), self.layout)]

    def _non_rows(self, records: Records) -> dict[int, str]:
        """The records that are no rows, each with what it is."""
        found = {at: self.strays[records[at].rstrip(b"\r\n")] for at in records.among(self.strays.keys())}
        found |= dict.fromkeys(self._comments(records), "comment line")
        return found | dict.fromkeys(records.blank().tolist(), "empty row")

    def rows_among(self, records: Records) -> Positions:
        return np.delete(np.arange(len(records)), list(self._non_rows(records)))

    def scan(self) -> None:
        self.passed_over = Counter[str]()
        self.tail: list[Row] = []  # the last rows of data
        self.footnotes: list[Row] = []
        super().scan()

    def survey(self, records: Records, offset: int, last: bool) -> Positions:
        if (quote := records.stray_quote()) is not None:
            way_out = f"Close it, or pass --quote none if {self.dialect.quote.decode()} is an ordinary character here."
            raise CoresetError(f"{self.text.place(offset + quote)} opens a quote that never closes. {way_out}")
        non_rows = self._non_rows(records)
        self.passed_over.update(non_rows.values())
        rows = np.delete(np.arange(len(records)), list(non_rows))
        if last and len(rows):
            rows = self._above_footnotes(records, rows)
        if len(rows) < len(records) or not records.all_have(self.width):
            self._check_cells(records, rows, offset)
        return rows

    def _above_footnotes(self, records: Records, rows: Positions) -> Positions:
        places = range(rows[-1] + 1)[-min(TAIL_ROWS, 3 + _TAIL_CELLS // self.width) :]
        tail: list[Row] = [records.words(at, self.text.codec) for at in places]
        start = start_of_notes(tail, self.width)
        self.footnotes = tail[start:]
        rows = rows[rows < places[0] + start]
        self.tail = [tail[at - places[0]] for at in rows[rows >= places[0]]]
        return rows

    def _check_cells(self, records: Records, rows: Positions, offset: int) -> None:
        counts = records.cell_counts()
        for at in islice(rows[counts[rows] != self.width], 1):
            fault = f"has {pluralize(counts[at], 'cell')} where the table has {self.width:,}"
            way_out = "Mend the line, or set --separator, --quote or --skip."
            raise CoresetError(f"{self.text.place(offset + int(records.starts[at]))} {fault}. {way_out}")

    def explain(self, records: Records, offset: int) -> None:
        super().explain(records, offset)
        self._check_cells(records, self.rows_among(records), offset)

    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        dialect = self.dialect
        if needs_tidying(data, dialect):
            data = Records(data, dialect).tidy()
        if self.text.codec != "utf-8":
            data = data.decode(self.text.codec).encode()
        spelling = csv.ParseOptions(
            delimiter=(dialect.separator or _UNUSED).decode(),
            quote_char=dialect.quote.decode() or False,
            escape_char=dialect.escape.decode() or False,
            newlines_in_values=True,
        )
        wanted = self.schema.names if columns is None else list(columns)
        reading = csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=self.names)
        cells = csv.ConvertOptions(check_utf8=not data.isascii(), column_types=self.schema, include_columns=wanted)
        return csv.read_csv(pa.BufferReader(data), reading, spelling, cells)

    def heading(self, drop: Sequence[str], added: Sequence[str]) -> bytes:
        if not drop and not added:
            return self.above
        header = Records(self.above[len(self.titles) :], self.dialect)
        lines = [self.titles]
        for at in range(len(header)):
            shift = 0 if at else self.header_shift
            cells = ([b""] * shift + header.cells(at) + [b""] * self.width)[: self.width]
            names = [b"" if at else self._spell(name) for name in added]
            kept = [cells[place] for place in self._kept(drop) if place >= shift]
            lines.append(self._joint.join(kept + names) + line_end(header[at]))
        return b"".join(lines)

    def edit(self, lines: list[bytes], drop: Sequence[str], extra: ExtraColumns) -> list[bytes]:
        records, kept = Records(b"".join(lines), self.dialect), self._kept(drop)
        added = [[self._spell(value) for value in values.tolist()] for values in extra.values()]
        edited = []
        for at, line in enumerate(lines):
            cells = records.cells(at) if drop else [line.rstrip(b"\r\n")]
            cells = [cells[place] for place in kept] if drop else cells
            joined = self._joint.join(cells + [values[at] for values in added])
            edited.append((joined or b'""') + line_end(line))
        return edited

    @property
    def _joint(self) -> bytes:
        return self.dialect.separator or (b";" if self.decimal == "," else b",")

    def _kept(self, drop: Sequence[str]) -> list[int]:
        return [place for place, name in enumerate(self.names) if name not in drop]

    def _spell(self, value: object) -> bytes:
        """A new cell, written as the file writes its own."""
        word = str(value).replace(".", self.decimal or ".") if isinstance(value, float) else str(value)
        cell, quote = word.encode(self.text.codec, "replace"), self.dialect.quote or b'"'
        needs_quotes = any(mark in cell for mark in (self._joint, quote, b"\n", b"\r"))
        return quote + cell.replace(quote, quote * 2) + quote if needs_quotes else cell


"""Weka's ARFF: comma-separated rows under declarations that name the columns."""


_REMARKS = rb"(?:\s*+%[^\r\n]*+)*+"
DECLARATIONS = re.compile(_REMARKS + rb"\s*@relation\b.*?[\r\n][ \t]*@data\b" + _REMARKS + rb"\s*", re.I | re.DOTALL)
_ATTRIBUTE = re.compile(r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.I | re.MULTILINE)


class ArffTable(CsvTable):
    def __init__(self, text: TextFile, declarations: bytes, lines: bytes) -> None:
        if not lines or lines.startswith(b"{"):
            raise CoresetError(f"{text.name} is an ARFF file with sparse rows, or none. Export the rows to CSV.")
        self.attributes = ["".join(name) for name in _ATTRIBUTE.findall(text.decode(declarations))]
        reading = ReadOptions(separator=",", header=False, skip=0)
        super().__init__(text, reading, declarations, Head(lines, find_dialect(lines, reading, ""), text.codec))
        self.format, self.notes = f"ARFF, {text.encoding}", self.notes[1:]  # the first says that it has no header

    def _given_names(self, head: Head, body: list[Row]) -> list[str]:
        return self.attributes

    def _comments(self, records: Records) -> list[int]:
        return records.starting_with(b"%").tolist()

    def heading(self, drop: Sequence[str], added: Sequence[str]) -> bytes:
        if drop or added:
            raise CoresetError(f"The columns of {self.name} cannot be changed in ARFF. Write a .csv file with -o.")
        return self.above


"""Which kind of table a text file holds, if it is not JSON."""


_EXCEL_SEPARATOR = re.compile(rb'"?sep=([\t -~])"?[\r\n]+')
_LIBSVM = re.compile(rb"[-+]?[\d.]+(?: +(?:qid|\d+):[-+.\de]+)+ *(?:#.*)?")


def open_delimited_text(text: TextFile, reading: ReadOptions) -> IndexedTable:
    """A table if the text splits into one, and otherwise its lines."""
    skipped, lines = first_lines(text, reading.skip or 0)
    if reading.separator is None and _is_libsvm(lines.splitlines()[:20]):
        way_out = "Save it with scipy.sparse.save_npz, or pass --separator none to take its lines as text."
        raise CoresetError(f"{text.name} is a libsvm file, whose features are not read. {way_out}")
    if declarations := DECLARATIONS.match(lines):
        return ArffTable(text, skipped + declarations[0], lines[declarations.end() :])
    if declared := _EXCEL_SEPARATOR.match(lines):
        skipped, lines = skipped + declared[0], lines[declared.end() :]
        reading = replace(reading, separator=reading.separator or declared[1].decode())
    extension = split_suffix(text.source.inner_name)[1].lower()
    may_be_prose = extension in (".txt", ".text") and not reading.header
    head = Head(lines, find_dialect(lines, reading, extension), text.codec)
    if reading.separator is None and not is_table(head, may_be_prose):
        head = _unseparated(lines, b'"' if reading.quote is None else head.dialect.quote, text.codec)
    if not any(map(any, head.rows)):
        raise CoresetError(f"{text.name} has no rows{' after --skip' if reading.skip else ''}.")
    if may_be_prose and not head.dialect.separator:
        return LineTable(text, skipped)
    return CsvTable(text, reading, skipped, head)


def _is_libsvm(lines: list[bytes]) -> bool:
    """Whether each line is a label and numbered values. One such value alone could be a time of day."""
    return all(map(_LIBSVM.fullmatch, lines)) and any(line.count(b":") > 1 for line in lines)


def _unseparated(lines: bytes, quote: bytes, codec: str) -> Head:
    """Lines without a separator are columns aligned by spaces, or one column."""
    spaced = Head(lines, Dialect(b" ", quote), codec)
    return spaced if is_aligned(spaced) else Head(lines, Dialect(b"", quote), codec)
