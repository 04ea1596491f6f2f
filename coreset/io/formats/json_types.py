"""One Arrow type for the values that a JSON field takes. Where they have none in common, it is text."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from coreset.errors import CoresetError
from coreset.io.table import MAX_NESTING
from coreset.io.writing.converting import as_json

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
