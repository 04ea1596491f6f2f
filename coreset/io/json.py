"""One Arrow type for the values that a JSON field takes. Where they have none in common, it is text."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.arrow import ArrowTable, Flattening
from coreset.io.convert import as_json, write_json_array
from coreset.io.nested import leaf_fields
from coreset.io.records import Positions, Records, line_end
from coreset.io.table import MAX_NESTING, ColumnNames, ExtraColumns, check_width
from coreset.io.text_files import MOST_CELLS, IndexedTable, TextFile

_SCALARS = {
    frozenset(): pa.null(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}
# An object's keys are data, such as ids, if they make many columns and a row fills few of them.
_MAP_COLUMNS, _MAP_FILL = 100, 0.05
_TABLE_COLUMNS, _TABLE_FILL = 1000, 0.01  # likewise for a row's own keys, which cannot be kept as text


class Shape:
    """What the values of one field have been so far."""

    def __init__(self) -> None:
        self.kinds: set[type] = set()
        self.count = self.nulls = 0
        self.fields: dict[str, Shape] = defaultdict(Shape)
        self.items: Shape | None = None

    def add(self, value: Any, name: str, depth: int = 0) -> None:
        if depth > MAX_NESTING:
            raise CoresetError(f"{name} is nested deeper than the limit of {MAX_NESTING} levels.")
        self.count += 1
        if value is None:
            self.nulls += 1
            return
        if isinstance(value, dict):
            for key, inner in value.items():
                self.fields[key].add(inner, name, depth + 1)
        elif isinstance(value, list):
            self.items = self.items or Shape()
            for item in value:
                self.items.add(item, name, depth + 1)
        self.kinds.add(str if isinstance(value, int) and not -(2**63) <= value < 2**63 else type(value))

    def schema(self, name: str) -> pa.Schema:
        """The columns, if this is the shape of whole rows."""
        if _is_sparse(self._column_counts(), self.count, _TABLE_COLUMNS, _TABLE_FILL):
            fault = f"{name} has {len(self.fields):,} different keys and a row has few of them, so they name no columns"
            raise CoresetError(f'{fault}. Put them under one key, as in {{"items": {{...}}}}.')
        return pa.schema([(key, field.arrow_type()) for key, field in self.fields.items()])

    def arrow_type(self) -> pa.DataType:
        if self._is_struct():
            return pa.struct([(key, field.arrow_type()) for key, field in self.fields.items()])
        if self.kinds == {list} and self.items:
            return pa.list_(self.items.arrow_type())
        return _SCALARS.get(frozenset(self.kinds), pa.string())

    def maps(self, prefix: str = "") -> Iterator[str]:
        """The fields that are kept as text because their keys are data."""
        for key, field in self.fields.items():
            if field._is_struct():
                yield from field.maps(f"{prefix}{key}.")
            elif field.kinds == {dict} and field.fields:
                yield prefix + key

    def _is_struct(self) -> bool:
        return bool(self._struct_counts())

    def _struct_counts(self) -> list[int]:
        """How many values each of the columns below this field has. There are none if it is one column itself."""
        counts = self._column_counts() if self.kinds == {dict} else []
        return [] if _is_sparse(counts, self.count - self.nulls, _MAP_COLUMNS, _MAP_FILL) else counts

    def _column_counts(self) -> list[int]:
        return [count for field in self.fields.values() for count in field._struct_counts() or [field.count]]


def _is_sparse(counts: list[int], objects: int, most_columns: int, least_fill: float) -> bool:
    return len(counts) > most_columns and sum(counts) < least_fill * len(counts) * objects


def conform(value: Any, kind: pa.DataType) -> Any:
    """The value as one of this type, which is wide enough for it."""
    if value is None:
        return None
    if pa.types.is_string(kind):
        return (value if isinstance(value, str) else as_json(value)).encode(errors="replace")
    if isinstance(value, dict):
        return {field.name: conform(value.get(field.name), field.type) for field in kind}
    if isinstance(value, list):
        return [conform(item, kind.value_type) for item in value]
    return float(value) if pa.types.is_floating(kind) else value


"""JSON Lines, and a JSON file that is one array of objects."""


_FIRST_ROWS = 1000  # they give the schema that Arrow holds the others to
_SAFE_BRACKETS = 1000  # Arrow's parser recurses without limit, so a line with more is left to Python's


class JsonLinesTable(IndexedTable):
    format = "JSON Lines"
    suffix = ".jsonl"

    def __init__(self, text: TextFile) -> None:
        super().__init__(text)
        self.shape, self.schema = Shape(), pa.schema([])
        self.scan()
        self.flattening = Flattening(self.shape.schema(self.name), self.name)
        self.schema, self.notes = self.flattening.schema, _describe_maps(self.shape)
        self.row_bytes += 8 * len(self.schema)
        del self.shape  # it may hold every key of a map, and a table pickles small

    def survey(self, records: Records, offset: int, last: bool) -> Positions:
        """A field may first appear, or change its type, in the last line. So the first pass parses them all."""
        rows = self.rows_among(records)
        first, rest = np.split(rows, [0 if self.shape.count else _FIRST_ROWS])
        self._learn(records, first, offset)
        if len(rest) and _read_quickly(records.data[: records.size], len(rows), self.shape.schema(self.name)) is None:
            self._learn(records, rest, offset)
        return rows

    def _learn(self, records: Records, rows: Positions, offset: int) -> None:
        for at in rows.tolist():
            self.shape.add(self._load(records, at, offset), self.name)
        check_width(self.name, len(self.shape.fields))

    def _load(self, records: Records, index: int, offset: int) -> dict[str, Any]:
        start = offset + int(records.starts[index])
        try:
            value = json.loads(self.text.decode(records[index], start), strict=False)
        except (json.JSONDecodeError, RecursionError) as error:
            raise CoresetError(f"{self.text.place(start)} {_fault(error)}.") from error
        if not isinstance(value, dict):
            raise CoresetError(f"{self.text.place(start)} is not a JSON object, as every line must be.")
        return value

    def _nested(self, data: bytes) -> pa.Table:
        lines, stored = data.splitlines(), self.flattening.stored_schema
        piece = _read_quickly(data, len(lines), stored) if self.text.codec == "utf-8" else None
        return _from_objects(list(map(self._object, lines)), stored) if piece is None else piece

    def _object(self, line: bytes) -> dict[str, Any]:
        return json.loads(self.text.decode(line), strict=False)

    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        return self.flattening.apply(self._nested(data), columns)

    @property
    def stored_schema(self) -> pa.Schema:
        return self.flattening.stored_schema

    def take_stored(self, rows: IntArray) -> Iterator[pa.Table]:
        return self.parse_rows(rows, self._nested)

    def edit(self, lines: list[bytes], drop: Sequence[str], extra: ExtraColumns) -> list[bytes]:
        objects = _edited(list(map(self._object, lines)), drop, extra)
        pairs = zip(objects, lines, strict=True)
        return [as_json(value).encode(self.text.codec, "backslashreplace") + line_end(line) for value, line in pairs]


class JsonArrayTable(ArrowTable):
    """An array has no lines to stream by, so it is read whole."""

    format = "JSON"

    def __init__(self, text: TextFile) -> None:
        self.name, self.paths, self.suffix = text.name, text.source.paths, f".json{text.source.compression}"
        try:
            self.objects = json.loads(text.decode(b"".join(text.blocks()), 0), strict=False)
        except (json.JSONDecodeError, RecursionError) as error:
            raise CoresetError(f"Line {getattr(error, 'lineno', 1):,} of {self.name} {_fault(error)}.") from error
        if not isinstance(self.objects, list) or not all(isinstance(value, dict) for value in self.objects):
            raise CoresetError(f"{self.name} is neither an array of JSON objects nor one object a line.")
        shape = Shape()
        for value in self.objects:
            shape.add(value, self.name)
        super().__init__(_from_objects(self.objects, shape.schema(self.name)))
        self.notes = _describe_maps(shape)

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        objects = _edited([self.objects[row] for row in rows], drop, extra)
        write_json_array((as_json(value).encode(errors="backslashreplace") for value in objects), file)


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.removesuffix(' at').lower()} at character {error.colno:,}"
    return f"is nested deeper than the limit of {MAX_NESTING} levels"


def _describe_maps(shape: Shape) -> list[str]:
    return [f'Read "{name}" as one column of text, since its keys differ from row to row.' for name in shape.maps()]


def _read_quickly(data: bytes, row_count: int, schema: pa.Schema) -> pa.Table | None:
    """Arrow's reading, or None for what does not fit the schema, or would swell under it."""
    if row_count * sum(1 for field in schema for _ in leaf_fields(field)) > max(MOST_CELLS, len(data)):
        return None
    long_lines = (line for line in data.splitlines() if len(line) > _SAFE_BRACKETS)
    if any(line.count(b"[") + line.count(b"{") > _SAFE_BRACKETS for line in long_lines):
        return None
    try:
        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        parsing = arrow_json.ParseOptions(schema, unexpected_field_behavior="error")
        piece = arrow_json.read_json(pa.BufferReader(data), reading, parsing)
        piece.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    return piece if len(piece) == row_count else None


def _from_objects(objects: list[Any], schema: pa.Schema) -> pa.Table:
    columns = [pa.array([conform(row.get(field.name), field.type) for row in objects], field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _edited(objects: list[dict[str, Any]], drop: Sequence[str], extra: ExtraColumns) -> list[dict[str, Any]]:
    added = {name: values.tolist() for name, values in extra.items()}
    return [_less(value, drop, "") | {name: added[name][at] for name in added} for at, value in enumerate(objects)]


def _less(value: Any, drop: Sequence[str], prefix: str) -> Any:
    if not isinstance(value, dict) or not drop:
        return value
    return {key: _less(inner, drop, f"{prefix}{key}.") for key, inner in value.items() if prefix + key not in drop}
