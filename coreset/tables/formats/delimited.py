"""Delimited text."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from coreset.errors import CoresetError
from coreset.tables.reading import MAX_RECORD_BYTES, Reading, check_width
from coreset.tables.storage import split_suffix
from coreset.tables.table import Columns, Extra, counted, unique_names
from coreset.tables.text.dialect import find_dialect, head_rows, is_prose
from coreset.tables.text.indexed import IndexedTable, LineTable
from coreset.tables.text.layout import Row, count_notes, describe_titles, excerpt, find_layout, is_comment
from coreset.tables.text.records import Positions, Records, line_end, needs_tidying, unquote
from coreset.tables.text.source import Text
from coreset.tables.text.totals import TOTALS_NOTE, ends_in_totals
from coreset.tables.values.spelling import find_conventions

_HEAD_BYTES = 256 << 10
_HEAD_LINES = 12
_FORMATS = {b",": "comma-separated", b";": "semicolon-separated", b"\t": "tab-separated", b"|": "pipe-separated"}
_FORMATS |= {b" ": "space-separated", b"": "one-column"}
_UNUSED = b"\x1f"  # the parser wants a separator even for one column


def open_text(text: Text, reading: Reading) -> IndexedTable:
    """A table if the text splits into one, and otherwise its lines."""
    skipped, head = _head(text, reading.skip or 0)
    dialect = find_dialect(head, reading)
    records, rows = head_rows(head, dialect, text.codec)
    if not any(map(any, rows)):
        raise CoresetError(f"{text.name} has no rows{' after --skip' if skipped else ''}.")
    may_be_prose = split_suffix(text.source.inner_name)[1].lower() in (".txt", ".text") and not reading.header
    if may_be_prose and not (reading.separator and dialect.separator) and is_prose(records, rows):
        return LineTable(text, skipped)
    return DelimitedTable(text, reading, skipped, records, rows)


def _head(text: Text, skip: int) -> tuple[bytes, bytes]:
    """The lines to skip, and a few whole lines after them."""
    data, lines = b"", []
    for block in text.blocks():
        data += block
        lines = data[: None if skip else _HEAD_BYTES].splitlines(keepends=True)
        lines = lines if len(lines) > _HEAD_LINES or skip else data.splitlines(keepends=True)
        if len(lines) > skip + _HEAD_LINES:
            break
        if len(lines[-1]) > MAX_RECORD_BYTES:
            raise CoresetError(f"{text.name} has a line longer than the limit of {MAX_RECORD_BYTES >> 20} MB.")
    head = lines[skip : skip + 5000]
    is_cut = len(head) > _HEAD_LINES and not line_end(head[-1])
    return b"".join(lines[:skip]), b"".join(head[:-1] if is_cut else head)


class DelimitedTable(IndexedTable):
    untyped = True

    def __init__(self, text: Text, reading: Reading, skipped: bytes, head: Records, rows: list[Row]) -> None:
        self.suffix = ".tsv" if head.dialect.separator == b"\t" else ".csv"  # unless the file has its own
        super().__init__(text)
        check_width(self.name, max(map(len, rows)))
        self.dialect = head.dialect
        self.format = f"{_FORMATS.get(self.dialect.separator, 'delimited')} text, {text.encoding}"
        self.layout = layout = find_layout(rows, reading.header, titles=reading.skip is None)
        self.notes = describe_titles(rows, layout)
        top = layout.first if layout.header is None else layout.header
        self.titles = skipped + head.data[: head.starts[top]]
        self.above = self.titles + b"".join(head[at] for at in range(top, layout.first))
        body = [row for row in rows[layout.first :] if len(row) == layout.width]
        names = [""] * layout.width if layout.header is None else self._names(rows[top], body)
        self.width, self.names = len(names), unique_names(names)  # of every cell, those left out of the schema too
        self.schema = pa.schema([(name, pa.string()) for name in self.names])
        self.decimal, self.dates = find_conventions(body, "." if self.dialect.separator == b"," else None)
        self.passed_over = {"empty row": 0, "comment line": 0}
        self.scan()
        self.notes += [f"Passed over {counted(count, kind)}." for kind, count in self.passed_over.items() if count]
        if self.blocks and ends_in_totals(self, self.last_row):
            self.forget_last_row()
            self.notes.append(TOTALS_NOTE)
        self._leave_out_spacers([at for at, name in enumerate(names) if not name and not any(row[at] for row in body)])

    def _names(self, header: Row, body: list[Row]) -> list[str]:
        """A name for every cell of a row. Only the header, or only the rows, may end in a separator."""
        names, width = [header[0].removeprefix("# "), *header[1:]], self.layout.width
        self.header_shift = 0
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
        for batch in self.batches(self.pass_rows, 0, empty) if empty else ():
            empty = [name for name in empty if not pc.any(pc.match_substring_regex(batch[name], r"\S")).as_py()]
        self.schema = pa.schema([field for field in self.schema if field.name not in empty])

    @property
    def spelling(self) -> tuple[Any, ...]:
        return *super().spelling, *self.names

    def _row(self, records: Records, index: int) -> Row:
        return [unquote(cell, self.dialect).decode(self.text.codec, "replace") for cell in records.cells(index)]

    def _comments(self, records: Records) -> list[int]:
        marked = records.starting_with(b"#")
        if len(marked) and not self.layout.numbered:  # a column of colours or tags has one in every row
            marked = marked[records.cell_counts()[marked] != self.width]
        return [at for at in marked.tolist() if is_comment(self._row(records, at), self.width, self.layout.numbered)]

    def rows_among(self, records: Records) -> Positions:
        return np.delete(np.arange(len(records)), [*records.blank(), *self._comments(records)])

    def survey(self, records: Records, offset: int, last: bool) -> Positions:
        if (quote := records.stray_quote()) is not None:
            way_out = 'Close it, or pass --quote none if " is an ordinary character here.'
            raise CoresetError(f"{self.text.place(offset + quote)} opens a quote that never closes. {way_out}")
        rows = self.rows_among(records)
        if len(rows) < len(records):
            comments = len(self._comments(records))
            self.passed_over["comment line"] += comments
            self.passed_over["empty row"] += len(records) - len(rows) - comments
        if last and (end := count_notes(lambda at: self._row(records, at), len(records), self.width)) < len(records):
            self.notes = [*self.notes, f"Passed over a note below the data: {excerpt(self._row(records, end))}."]
            rows = rows[rows < end]
        if len(rows) < len(records) or not records.all_have(self.width):
            self._check_cells(records, rows, offset)
        if len(rows):
            self.last_row = self._row(Records(records[rows[-1]], self.dialect), 0)
        return rows

    def _check_cells(self, records: Records, rows: Positions, offset: int) -> None:
        counts = records.cell_counts()
        for at in islice(rows[counts[rows] != self.width], 1):
            fault = f"has {counted(counts[at], 'cell')} where the table has {self.width:,}"
            way_out = "Mend the line, or set --separator or --skip."
            raise CoresetError(f"{self.text.place(offset + int(records.starts[at]))} {fault}. {way_out}")

    def explain(self, records: Records, offset: int) -> None:
        super().explain(records, offset)
        self._check_cells(records, self.rows_among(records), offset)

    def parse(self, data: bytes, columns: Columns) -> pa.Table:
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

    def edit(self, lines: list[bytes], drop: Sequence[str], extra: Extra) -> list[bytes]:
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
