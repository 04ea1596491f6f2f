"""Read and copy JSON Lines, and JSON files that are one document with a table in it.

JSON has no schema, so one is inferred from all the rows. A field whose values have no type in common becomes text, and
nested objects are flattened into columns such as "user.age".
"""

import codecs
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO

import pyarrow as pa
from pyarrow import json as arrow_json

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option, quote_row
from coreset.io.arrow import ArrowTable, Flattening
from coreset.io.convert import as_json, write_json_array
from coreset.io.files import InputFile
from coreset.io.json_layouts import JsonObject, find_rows
from coreset.io.json_stream import SpilledArray, encode_document, load_document
from coreset.io.nested import leaf_fields
from coreset.io.paths import extension_of
from coreset.io.records import Records, line_ending
from coreset.io.table import MAX_NESTING, BytesLike, ColumnNames, ExtraColumns, Table, check_width
from coreset.io.text_files import MAX_PARSED_CELLS, IndexedTable, TextFile

_INFERENCE_ROWS = 1000  # These first rows give a schema, against which Arrow checks the rest much faster than we could.
_MAX_ARROW_BRACKETS = 1000  # Arrow's parser recurses without limit, so a line with more brackets is left to Python's.
# An object is a map, whose keys are data such as ids, if they would make many columns of which each row fills few.
_MAX_STRUCT_COLUMNS = 100
_MIN_STRUCT_DENSITY = 0.05
# A map is kept as text, but a row that is itself a map can only be refused. So the limits for rows are more lenient.
_MAX_SPARSE_TABLE_COLUMNS = 1000
_MIN_TABLE_DENSITY = 0.01
_SCALAR_TYPES = {
    frozenset(): pa.null(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


def open_json(text: TextFile, key: str | None) -> Table:
    """Open JSON Lines, or one document. A single line is a document, unless the file is named as JSON Lines."""
    blocks = text.blocks()
    start = next(blocks, b"").lstrip()
    if re.match(rb"\[|\{[^\r\n]*+(?<=[{\[,:])[\r\n]|\{\s*[\r\n]", start):
        return JsonDocumentTable(text, key)
    if extension_of(text.source.inner_name) in (".jsonl", ".ndjson"):
        return JsonLinesTable(text)
    last_byte = b""
    for block in chain([start], blocks):
        if re.search(rb"[\r\n]\s*+\S", last_byte + block):
            return JsonLinesTable(text)
        last_byte = block[-1:]
    return JsonDocumentTable(text, key)


class JsonLinesTable(IndexedTable):
    """A file with one JSON object on each line."""

    format = "JSON Lines"
    suffix = ".jsonl"
    read_options = ("encoding",)

    def __init__(self, text: TextFile) -> None:
        super().__init__(text)
        self._inference = _TypeInference()
        self.schema = pa.schema([])
        self.build_index()
        self._flattening = Flattening(self._inference.to_schema(self.name), self.name)
        self.schema = self._flattening.schema
        self.notes = _describe_maps(self._inference)
        self.row_bytes += 8 * len(self.schema)
        del self._inference  # It may hold every key of a map, and a table is pickled for each worker.

    def scan_block(self, records: Records, offset: int, is_last: bool) -> IntArray:
        """Parse every row, since a field may first appear, or change its type, in the very last line."""
        rows = self.find_rows(records)
        unchecked = rows
        if not self._inference.count:
            self._infer_types(records, rows[:_INFERENCE_ROWS], offset)
            unchecked = rows[_INFERENCE_ROWS:]
        if len(unchecked):
            schema = self._inference.to_schema(self.name)
            if _parse_with_arrow(records.data[: records.size], len(rows), schema) is None:
                self._infer_types(records, unchecked, offset)
        return rows

    def _infer_types(self, records: Records, rows: IntArray, offset: int) -> None:
        for index in rows.tolist():
            row = self._load_checked(records[index], offset + int(records.starts[index]))
            self._inference.update(row, self.name)
        check_width(self.name, len(self._inference.fields))

    def _load_checked(self, line: bytes, offset: int) -> JsonObject:
        """Load a line that has not been read before, and raise an error that names it if it is not an object."""
        try:
            row = json.loads(self.text.decode(line, offset), strict=False)
        except (json.JSONDecodeError, RecursionError) as error:
            raise CoresetError(f"{self.text.locate(offset)} {_describe_error(error)}.") from error
        if not isinstance(row, dict):
            raise CoresetError(
                f"{self.text.locate(offset)} is not a JSON object. In JSON Lines, every line must be one."
            )
        return row

    def load_lines(self, lines: list[bytes]) -> list[JsonObject]:
        return [json.loads(self.text.decode(line), strict=False) for line in lines]

    def _parse_nested(self, data: bytes) -> pa.Table:
        lines = data.splitlines()
        chunk = _parse_with_arrow(data, len(lines), self.stored_schema) if self.text.codec == "utf-8" else None
        return _to_arrow(self.load_lines(lines), self.stored_schema) if chunk is None else chunk

    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        return self._flattening.apply(self._parse_nested(data), columns)

    @property
    def stored_schema(self) -> pa.Schema:
        return self._flattening.stored_schema

    def take_stored(self, rows: IntArray) -> Iterator[pa.Table]:
        return self.parse_rows(rows, self._parse_nested)

    def edit_lines(self, lines: list[bytes], drop: Sequence[str], extra: ExtraColumns) -> list[bytes]:
        objects = _edit_objects(self.load_lines(lines), drop, extra)
        return [
            as_json(row).encode(self.text.codec, "backslashreplace") + line_ending(line)
            for row, line in zip(objects, lines, strict=True)
        ]


class JsonDocumentTable(Table):
    """A file that is one JSON document. A long array of records is read from a temporary JSON Lines file."""

    format = "JSON"

    def __init__(self, text: TextFile, key: str | None) -> None:
        self.name = text.name
        self.paths = text.source.paths
        self.suffix = f".json{text.source.compression}"
        self._document = _load_document(text)
        self._rows, other_keys = find_rows(self._document, self.name, key)
        objects = self._rows.objects
        self.spooled = isinstance(objects, SpilledArray)
        if isinstance(objects, SpilledArray):
            self._table: Table = JsonLinesTable(TextFile(InputFile(objects.copy.path), "utf-8"))
        else:
            self._table = _table_of_objects(objects, self.name)
        self.schema, self.notes = self._table.schema, self._table.notes
        self.row_count, self.row_bytes = self._table.row_count, self._table.row_bytes
        self.buffer_bytes = self._table.buffer_bytes
        self.read_plan = {"encoding": text.encoding}
        if self._rows.layout != "records":
            self.format = f'JSON, layout "{self._rows.layout}"'
        if self._rows.path:
            self.read_plan = {**self.read_plan, "sheet": self._rows.key}
            others = f" and skipped {quote_row([', '.join(other_keys)])}. Choose another with {Option('sheet')}"
            self.notes = [f'Read the table under "{self._rows.key}"{others if other_keys else ""}.', *self.notes]
        self.read_options = list(self.read_plan)

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        return self._table.read_chunks(size, start, columns)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        return self._table.take_chunks(rows, columns)

    def measure_cell_bytes(self, columns: Sequence[str]) -> list[int]:
        return self._table.measure_cell_bytes(columns)

    @property
    def stored_schema(self) -> pa.Schema:
        return self._table.stored_schema

    def take_stored(self, rows: IntArray) -> Iterator[pa.Table]:
        return self._table.take_stored(rows)

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        return self._table.fingerprint_parts()

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        chosen: Iterator[JsonObject]
        if isinstance(self._table, JsonLinesTable):
            chosen = chain.from_iterable(map(self._table.load_lines, self._table.read_lines(rows)))
        else:
            chosen = map(list(self._rows.objects).__getitem__, rows)
        objects = _edit_objects(chosen, drop, extra)
        if not self._rows.path and self._rows.layout == "records":
            write_json_array((as_json(row).encode(errors="backslashreplace") for row in objects), file)
            return
        pieces = encode_document(self._rows.rebuild(self._document, rows, objects), as_json)
        for piece in chain(pieces, "\n"):
            file.write(piece.encode(errors="backslashreplace"))


def _table_of_objects(objects: list[JsonObject], name: str) -> Table:
    inference = _TypeInference()
    for row in objects:
        inference.update(row, name)
    check_width(name, len(inference.fields))
    table = ArrowTable(_to_arrow(objects, inference.to_schema(name)), name)
    table.notes = _describe_maps(inference)
    return table


class _TypeInference:
    """The types that one field's values have had so far, with those of its own fields and of its list items."""

    def __init__(self) -> None:
        self.types: set[type] = set()
        self.count = 0
        self.null_count = 0
        self.fields: dict[str, _TypeInference] = defaultdict(_TypeInference)
        self.items: _TypeInference | None = None

    def update(self, value: object, file_name: str, depth: int = 0) -> None:
        if depth > MAX_NESTING:
            raise CoresetError(f"{file_name} is nested deeper than the limit of {MAX_NESTING} levels.")
        self.count += 1
        if value is None:
            self.null_count += 1
            return
        if isinstance(value, dict):
            for key, inner in value.items():
                self.fields[key].update(inner, file_name, depth + 1)
        elif isinstance(value, list):
            self.items = self.items or _TypeInference()
            for item in value:
                self.items.update(item, file_name, depth + 1)
        overflows_int64 = isinstance(value, int) and not -(2**63) <= value < 2**63
        self.types.add(str if overflows_int64 else type(value))

    def to_schema(self, file_name: str) -> pa.Schema:
        """Return the table's schema, if the values were whole rows."""
        if _is_sparse(self._count_per_column(), self.count, _MAX_SPARSE_TABLE_COLUMNS, _MIN_TABLE_DENSITY):
            raise CoresetError(
                f"{file_name} has {len(self.fields):,} different keys and each row has few of them, so they cannot be "
                'columns. Nest them under one key, as in {"items": {...}}.'
            )
        return pa.schema([(key, field.to_arrow_type()) for key, field in self.fields.items()])

    def to_arrow_type(self) -> pa.DataType:
        if self._is_struct():
            return pa.struct([(key, field.to_arrow_type()) for key, field in self.fields.items()])
        if self.types == {list} and self.items:
            return pa.list_(self.items.to_arrow_type())
        return _SCALAR_TYPES.get(frozenset(self.types), pa.string())

    def find_maps(self, prefix: str = "") -> Iterator[str]:
        """Yield the dotted names of the objects that are kept as text, because their keys are data."""
        for key, field in self.fields.items():
            if field._is_struct():
                yield from field.find_maps(f"{prefix}{key}.")
            elif field.types == {dict} and field.fields:
                yield prefix + key

    def _is_struct(self) -> bool:
        return bool(self._count_per_struct_column())

    def _count_per_struct_column(self) -> list[int]:
        """Count the values in each column that this field is flattened into. There are none unless it is a struct."""
        if self.types != {dict}:
            return []
        counts = self._count_per_column()
        is_map = _is_sparse(counts, self.count - self.null_count, _MAX_STRUCT_COLUMNS, _MIN_STRUCT_DENSITY)
        return [] if is_map else counts

    def _count_per_column(self) -> list[int]:
        """Count the values in each column that this object's fields would be flattened into."""
        counts = []
        for field in self.fields.values():
            counts += field._count_per_struct_column() or [field.count]
        return counts


def _is_sparse(value_counts: list[int], object_count: int, max_columns: int, min_density: float) -> bool:
    column_count = len(value_counts)
    return column_count > max_columns and sum(value_counts) < min_density * column_count * object_count


def _describe_maps(inference: _TypeInference) -> list[str]:
    names = inference.find_maps()
    return [f'Read "{name}" as one column of text, since its keys differ from row to row.' for name in names]


def _describe_error(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.removesuffix(' at').lower()} at character {error.colno:,}"
    return f"is nested deeper than the limit of {MAX_NESTING} levels"


def _load_document(text: TextFile) -> object:
    try:
        return load_document(lambda: _decode_blocks(text), text.name)
    except (json.JSONDecodeError, RecursionError) as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else 1
        raise CoresetError(f"Line {line:,} of {text.name} {_describe_error(error)}.") from error


def _decode_blocks(text: TextFile) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(text.codec)()
    offset = 0
    for block in chain(text.blocks(), [b""]):
        offset += len(block)
        try:
            yield decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            text.decode(error.object, offset - len(error.object))  # This raises an error that names the line.
            raise


def _parse_with_arrow(data: bytes, row_count: int, schema: pa.Schema) -> pa.Table | None:
    """Parse lines with Arrow's fast parser. Return None if they do not fit the schema, or are unsafe to parse so."""
    column_count = sum(1 for field in schema for _ in leaf_fields(field))
    if row_count * column_count > max(MAX_PARSED_CELLS, len(data)):
        return None  # The rows omit so many cells that they would take far more memory than their text.
    long_lines = (line for line in data.splitlines() if len(line) > _MAX_ARROW_BRACKETS)
    if any(line.count(b"[") + line.count(b"{") > _MAX_ARROW_BRACKETS for line in long_lines):
        return None
    try:
        read_options = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        parse_options = arrow_json.ParseOptions(schema, unexpected_field_behavior="error")
        chunk = arrow_json.read_json(pa.BufferReader(data), read_options, parse_options)
        chunk.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    return chunk if len(chunk) == row_count else None


def _to_arrow(objects: list[JsonObject], schema: pa.Schema) -> pa.Table:
    columns = [pa.array([_coerce(row.get(field.name), field.type) for row in objects], field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _coerce(value: object, arrow_type: pa.DataType) -> object:
    """Convert a value to the type that was inferred for its field."""
    if value is None:
        return None
    if pa.types.is_string(arrow_type):
        text = value if isinstance(value, str) else as_json(value)
        return text.encode(errors="replace")  # JSON allows lone surrogates, and UTF-8 does not.
    if isinstance(value, dict):
        return {field.name: _coerce(value.get(field.name), field.type) for field in arrow_type}
    if isinstance(value, list):
        return [_coerce(item, arrow_type.value_type) for item in value]
    if isinstance(value, int) and pa.types.is_floating(arrow_type):
        return float(value)
    return value


def _edit_objects(objects: Iterable[JsonObject], drop: Sequence[str], extra: ExtraColumns) -> Iterator[JsonObject]:
    """Yield the objects with some columns dropped and others added."""
    for index, row in enumerate(objects):
        kept = _drop_fields(row, drop) if drop else row
        yield kept | {name: values.item(index) for name, values in extra.items()}


def _drop_fields(json_object: JsonObject, drop: Sequence[str], prefix: str = "") -> JsonObject:
    """Return an object without the fields that have these dotted names."""
    return {
        key: _drop_fields(value, drop, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in json_object.items()
        if prefix + key not in drop
    }
