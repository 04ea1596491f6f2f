"""Read and copy delimited text: CSV, TSV and columns aligned by spaces.

`coreset.io.read_plan` decides how a file is to be read, and `CsvTable` does it. Arrow parses the rows, and leaves every
cell as a string, since types are inferred later from a sample of the whole table.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option, pluralize
from coreset.io.extra_rows import (
    ROWS_BELOW_BREAK,
    TAIL_ROWS,
    check_one_table,
    describe_legend,
    find_legend,
    find_totals,
    is_comment,
)
from coreset.io.interop import combine_chunks
from coreset.io.layout import Row
from coreset.io.numbers import match_regex
from coreset.io.read_plan import PlainTextPlan, ReadPlan, plan_reading, read_first_lines
from coreset.io.records import Records, line_ending, may_have_padding, strip_line_ending
from coreset.io.table import ColumnNames, ExtraColumns, unique_names
from coreset.io.text_files import IndexedTable, PlainTextTable, TextFile
from coreset.options import ReadOptions

_FORMAT_NAMES = {
    b",": "comma-separated",
    b";": "semicolon-separated",
    b"\t": "tab-separated",
    b"|": "pipe-separated",
    b" ": "space-separated",
    b"": "one-column",
}
_MAX_TAIL_CELLS = 60_000  # Fewer of a wide table's last rows are searched for totals.
_UNUSED_SEPARATOR = b"\x1f"  # Arrow's parser needs a separator even for a file of one column.


def open_delimited_text(text: TextFile, options: ReadOptions) -> IndexedTable:
    """Open a text file as the table that it holds, or as a column of its lines if it is prose."""
    skipped, lines = read_first_lines(text, options.skip or 0)
    plan = plan_reading(text, skipped, lines, options)
    if isinstance(plan, PlainTextPlan):
        return PlainTextTable(text, plan.titles)
    return CsvTable(text, plan)


class CsvTable(IndexedTable):
    """A table of delimited text. Blank lines, comments, repeated headers, totals and a legend are skipped."""

    untyped = True
    read_options: Sequence[str] = ("encoding", "separator", "quote", "header", "header_lines", "skip", "footer")
    _last_rows: list[Row]  # The last rows of data, among which totals are looked for.

    def __init__(self, text: TextFile, plan: ReadPlan) -> None:
        self.suffix = ".tsv" if plan.dialect.separator == b"\t" else ".csv"  # The file's own extension comes first.
        super().__init__(text)
        self._plan = replace(plan, first_rows=[])
        self.dialect = plan.dialect
        self.format = f"{_FORMAT_NAMES.get(plan.dialect.separator, 'delimited')} text, {text.encoding}"
        self.preamble = plan.titles + plan.header
        self.decimal = plan.decimal
        self.dates = plan.date_order
        self._names = unique_names(plan.names)  # Unlike the schema, these include any empty columns.
        self._width = len(self._names)
        self.schema = pa.schema([(name, pa.string()) for name in self._names])
        self._skipped_lines = dict(plan.skipped_lines)

        self.build_index()
        if not plan.layout.is_given:
            self._check_one_table(plan.first_rows[: self.row_count])
        self.notes = plan.notes + self._describe_skipped()
        totals, notes = find_totals(self, plan.first_rows, self._last_rows)
        self.notes += notes
        if len(totals):
            self._skip_totals(totals)
        self._drop_empty_columns(plan.first_rows)
        self.read_plan = self._describe_plan()
        # A table is pickled for each worker, so it must stay small.
        self._last_rows = []
        plan.layout.body.discard_cells()

    @property
    def line_format(self) -> tuple[Hashable, ...]:
        return *super().line_format, *self._names

    def _describe_plan(self) -> dict[str, str | int]:
        characters = {b"\t": "tab", b" ": "space", b"": "none"}
        plan: dict[str, str | int] = {"encoding": self.text.encoding}
        plan["separator"] = characters.get(self.dialect.separator) or self.dialect.separator.decode()
        if not self.dialect.escape:  # No option names the escape character, and naming the quote would turn it off.
            plan["quote"] = self.dialect.quote.decode() or "none"
        plan["skip"] = len(self._plan.titles.splitlines())
        plan["header_lines"] = self._plan.layout.first_data_row - self._plan.layout.top_row
        plan["footer"] = sum(map(any, self._legend))
        return plan

    def _describe_skipped(self) -> list[str]:
        notes = [f"Skipped {pluralize(count, noun)}." for noun, count in self._skipped_counts.items()]
        return notes + describe_legend(self._legend)

    def _check_one_table(self, first_rows: list[Row]) -> None:
        """Refuse a second table that starts among the first rows, or below a blank line or a comment anywhere."""
        body = self._plan.layout.body
        header = Records(self._plan.header, self.dialect)
        header_rows = [header.cells(index, self.text.codec) for index in range(len(header))]
        check_one_table(self.name, first_rows, header_rows, body)
        value_columns = [self._names[position] for position, column in body.columns.items() if column.value_type]
        if not value_columns or self._width == 1 or not len(starts := self.find_rows_below_breaks()):
            return
        # A file may have thousands of blank lines, so Arrow first rules out those with only numbers below them.
        groups = np.minimum(starts[:, None] + np.arange(ROWS_BELOW_BREAK), self.row_count - 1)
        rows = np.unique(groups)
        columns = self.take(rows, value_columns).columns
        has_word = np.any([match_regex(combine_chunks(column), r"\pL") for column in columns], axis=0)
        if not has_word.any():
            return
        rows = np.unique(groups[np.isin(groups, rows[has_word]).any(axis=1)])
        lines = Records(b"".join(line for block in self.read_lines(rows) for line in block), self.dialect)
        suspects: list[Row] = []
        for index, is_below_break in enumerate(np.isin(rows, starts).tolist()):
            suspects += [[""]] * is_below_break + [lines.cells(index, self.text.codec)]
        check_one_table(self.name, suspects, header_rows, body)

    def _skip_totals(self, rows: IntArray) -> None:
        lines = [strip_line_ending(line) for block in self.read_lines(rows) for line in block]
        self._skipped_lines |= dict.fromkeys(lines, "total row")
        self.build_index()

    def _drop_empty_columns(self, first_rows: list[Row]) -> None:
        """Drop the columns that have neither a name nor a value, such as a separator at the end of each line makes."""
        empty = [
            self._names[position]
            for position, name in enumerate(self._plan.names)
            if not name and not any(row[position] for row in first_rows)
        ]
        if not empty:
            return
        for batch in self.batches(self.batch_size, 0, empty):
            empty = [name for name in empty if not pc.any(pc.match_substring_regex(batch[name], r"\S")).as_py()]
        self.schema = pa.schema([field for field in self.schema if field.name not in empty])

    # Finding the rows

    def build_index(self) -> None:
        self._skipped_counts = Counter[str]()
        self._last_rows = []
        self._legend: list[Row] = []
        super().build_index()

    def find_rows(self, records: Records) -> IntArray:
        return np.delete(np.arange(len(records)), list(self._find_skipped(records)))

    def has_only_sound_rows(self, records: Records) -> bool:
        is_well_formed = records.find_unclosed_quote() is None and records.all_have_width(self._width)
        return is_well_formed and not self._find_skipped(records)

    def scan_block(self, records: Records, offset: int, is_last: bool) -> IntArray:
        self._check_quotes(records, offset)
        skipped = self._find_skipped(records)
        rows = np.delete(np.arange(len(records)), list(skipped))
        stop = len(records)
        if is_last and len(rows):
            stop = self._find_end_of_data(records, skipped, int(rows[-1]))
            rows = rows[rows < stop]
            tail = rows[-min(TAIL_ROWS, 3 + _MAX_TAIL_CELLS // self._width) :]
            self._last_rows = [records.cells(index, self.text.codec) for index in tail.tolist()]
        self._skipped_counts.update(noun for index, noun in skipped.items() if index < stop or not self._legend)
        if len(rows) < len(records) or not records.all_have_width(self._width):
            self._check_widths(records, rows, offset)
        return rows

    def raise_if_malformed(self, records: Records, offset: int) -> None:
        super().raise_if_malformed(records, offset)
        self._check_widths(records, self.find_rows(records), offset)

    def _find_skipped(self, records: Records) -> dict[int, str]:
        """Return the indices of the records that are not rows, each with what the notes call it."""
        skipped = {
            index: self._skipped_lines[strip_line_ending(records[index])]
            for index in records.find_equal(self._skipped_lines.keys())
        }
        skipped |= dict.fromkeys(self._find_comments(records), "comment line")
        skipped |= dict.fromkeys(records.find_blank().tolist(), "empty row")
        return skipped

    def _find_comments(self, records: Records) -> list[int]:
        body = self._plan.layout.body
        candidates = records.find_starting_with(self._plan.comment_marks)
        if len(candidates) and not body.starts_with_values:
            # In a column of colours or hashtags every row is a candidate, and counting cells rules them out quickly.
            is_spaced = np.array([records[index][1:2] == b" " for index in candidates.tolist()])
            candidates = candidates[is_spaced | (records.count_cells()[candidates] != self._width)]
        return [index for index in candidates.tolist() if is_comment(records.cells(index, self.text.codec), body)]

    def _find_end_of_data(self, records: Records, skipped: dict[int, str], last_row: int) -> int:
        """Return the index of the last block's record at which the legend starts, and keep the legend for the notes."""
        # Lines that are skipped anyway, such as comments, count as blank ones.
        rows_from_end = (
            [""] if at in skipped else records.cells(at, self.text.codec) for at in range(last_row, -1, -1)
        )
        self._legend = find_legend(rows_from_end, self._plan.layout.body, self._plan.footer)
        if self._plan.footer and sum(map(any, self._legend)) < self._plan.footer:
            raise CoresetError(
                Option("footer", self._plan.footer), f" is too many lines to skip at the end of {self.name}."
            )
        return last_row + 1 - len(self._legend)

    def _check_quotes(self, records: Records, offset: int) -> None:
        quote_offset = records.find_unclosed_quote()
        if quote_offset is not None:
            raise CoresetError(
                f"{self.text.locate(offset + quote_offset)} opens a quote that never closes. Close it, or pass ",
                Option("quote", "none"),
                f" if {self.dialect.quote.decode()} is an ordinary character here.",
            )

    def _check_widths(self, records: Records, rows: IntArray, offset: int) -> None:
        cell_counts = records.count_cells()
        misfits = rows[cell_counts[rows] != self._width]
        if len(misfits):
            line = self.text.locate(offset + int(records.starts[misfits[0]]))
            fault = f"{line} has {pluralize(cell_counts[misfits[0]], 'cell')} where the table has {self._width:,}."
            raise CoresetError(
                f"{fault} Fix the line, or move any second table to its own file. If the layout was misread, set ",
                Option("separator"),
                ", ",
                Option("quote"),
                ", ",
                Option("skip"),
                " or ",
                Option("footer"),
                ".",
            )

    # Parsing

    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        if may_have_padding(data, self.dialect):
            data = Records(data, self.dialect).remove_padding()
        if self.text.codec != "utf-8":
            data = data.decode(self.text.codec).encode()
        read_options = arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=self._names)
        parse_options = arrow_csv.ParseOptions(
            delimiter=(self.dialect.separator or _UNUSED_SEPARATOR).decode(),
            quote_char=self.dialect.quote.decode() or False,
            escape_char=self.dialect.escape.decode() or False,
            newlines_in_values=True,
        )
        convert_options = arrow_csv.ConvertOptions(
            check_utf8=not data.isascii(),
            column_types=self.schema,
            include_columns=self.schema.names if columns is None else list(columns),
        )
        return arrow_csv.read_csv(pa.BufferReader(data), read_options, parse_options, convert_options)

    # Copying with columns dropped or added

    def format_preamble(self, drop: Sequence[str], added: Sequence[str]) -> bytes:
        if not drop and not added:
            return self.preamble
        header = Records(self._plan.header, self.dialect)
        kept = self._kept_positions(drop)
        lines = [self._plan.titles]
        for index in range(len(header)):
            # Only the header's first line holds names, and only that line lacks a cell above R's row names.
            is_first = index == 0
            shift = int(is_first and self._plan.has_row_names)
            cells = header.raw_cells(index) + [b""] * self._width
            kept_cells = [cells[position - shift] for position in kept if position >= shift]
            added_cells = [self._format_cell(name) if is_first else b"" for name in added]
            lines.append(self._output_separator.join(kept_cells + added_cells) + line_ending(header[index]))
        return b"".join(lines)

    def edit_lines(self, lines: list[bytes], drop: Sequence[str], extra: ExtraColumns) -> list[bytes]:
        records = Records(b"".join(lines), self.dialect)
        kept = self._kept_positions(drop)
        added_columns = [[self._format_cell(value) for value in values.tolist()] for values in extra.values()]
        edited = []
        for index, line in enumerate(lines):
            if drop:
                cells = records.raw_cells(index)
                parts = [cells[position] for position in kept]
            else:
                parts = [strip_line_ending(line)]
            parts += [column[index] for column in added_columns]
            content = self._output_separator.join(parts) or b'""'  # An empty line would not be read as a row.
            edited.append(content + line_ending(line))
        return edited

    @property
    def _output_separator(self) -> bytes:
        """The file's separator. A file of one column has none, and gets one when a column is added."""
        if self.dialect.separator:
            return self.dialect.separator
        return b";" if self.decimal == "," else b","

    def _kept_positions(self, drop: Sequence[str]) -> list[int]:
        return [position for position, name in enumerate(self._names) if name not in drop]

    def _format_cell(self, value: object) -> bytes:
        """Write a new cell with the file's encoding, decimal mark and quotes."""
        text = "" if value is None else str(value)
        if isinstance(value, float):
            text = text.replace(".", self.decimal or ".")
        cell = text.encode(self.text.codec, "replace")
        quote = self.dialect.quote or b'"'
        needs_quotes = any(special in cell for special in (self._output_separator, quote, b"\n", b"\r"))
        return quote + cell.replace(quote, quote * 2) + quote if needs_quotes else cell
