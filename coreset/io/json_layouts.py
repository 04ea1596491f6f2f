"""Find the table in a JSON document, and put chosen rows back in the same layout.

A document is an array of records, or an object that holds a table at some depth: records under a key, a list for each
column, or one of the layouts that pandas calls "split", "columns" and "index". An object is never one row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import UnionType
from typing import Any, Literal

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option, did_you_mean
from coreset.io.json_stream import SpilledArray, load_spilled
from coreset.io.table import MAX_NESTING
from coreset.io.value_formats import cell_type

JsonObject = dict[str, Any]

_ROW_KEYS = ("data", "rows", "values")  # In the "split" layout, one of these keys holds the rows.
_MIN_LENGTH_RATIO = 5  # One table is preferred to another, and rows are told from columns, at this ratio of lengths.


@dataclass(frozen=True)
class JsonRows:
    """The rows of a table in a JSON document, and how the document stores them."""

    layout: Literal["records", "lists", "split", "columns", "index"]
    objects: list[JsonObject] | SpilledArray
    path: tuple[str, ...] = ()  # These keys lead from the document to the table.
    labels: list[str] = field(default_factory=list)  # The rows' keys, in the layouts "columns" and "index".

    @property
    def key(self) -> str:
        return ".".join(self.path)

    def rebuild(self, document: Any, rows: IntArray, edited_rows: Iterator[JsonObject], depth: int = 0) -> object:
        """Return the document with only these rows, which are given by their numbers and as edited objects."""
        if depth < len(self.path):
            key = self.path[depth]
            return document | {key: self.rebuild(document[key], rows, edited_rows, depth + 1)}
        if self.layout == "records":
            return edited_rows
        objects = list(edited_rows)
        names = list(dict.fromkeys(name for row in objects for name in row))
        if self.layout == "lists":
            return {name: [row[name] for row in objects] for name in names}
        if self.layout == "split":
            index = {"index": [document["index"][row] for row in rows]} if "index" in document else {}
            return document | index | {"columns": names, _find_row_key(document): [[*row.values()] for row in objects]}
        by_label = {self.labels[row]: edited for row, edited in zip(rows, objects, strict=True)}
        return by_label if self.layout == "index" else _transpose(by_label)


def find_rows(document: object, name: str, key: str | None) -> tuple[JsonRows, list[str]]:
    """Return a document's table, and the keys of the others that it holds. `key` chooses one."""
    tables = list(_find_tables(document, ()))
    if not tables:
        if isinstance(document, dict):
            raise CoresetError(
                f"{name} is one JSON object, with no array of records or other table in it. "
                "If it is a single row, rename the file to end in .jsonl."
            )
        raise CoresetError(f"{name} holds no table. Save an array of JSON objects, or one object on each line.")
    chosen = _choose_table(tables, name, key)
    if chosen.layout == "index":  # A row of this layout may hold a long array.
        chosen = replace(chosen, objects=[load_spilled(row) for row in chosen.objects])
        chosen = _orient(chosen, name)
    return chosen, [table.key for table in tables if table.path != chosen.path]


def _find_tables(value: Any, path: tuple[str, ...]) -> Iterator[JsonRows]:
    """Yield the tables in a value, without looking inside any of them. An object of objects is taken to be by row."""
    if _is_list_of(value, dict) or (value == [] and not path):
        yield JsonRows("records", value, path)
    if not isinstance(value, dict) or not value or len(path) > MAX_NESTING:
        return
    members = list(value.values())
    if row_key := _find_row_key(value):
        names = [str(column) for column in value["columns"]]
        yield JsonRows("split", [dict(zip(names, row, strict=True)) for row in value[row_key]], path)
    elif _are_columns(members):
        yield JsonRows("lists", [dict(zip(value, row, strict=True)) for row in zip(*members, strict=True)], path)
    elif _are_alike_objects(members):
        yield JsonRows("index", members, path, list(value))
    else:
        for key, member in value.items():
            yield from _find_tables(member, (*path, key))


def _is_list_of(value: object, item_type: type | UnionType) -> bool:
    if isinstance(value, SpilledArray):
        return item_type is dict and value.has_only_objects
    return isinstance(value, list) and bool(value) and all(isinstance(item, item_type) for item in value)


def _find_row_key(value: JsonObject) -> str:
    """Return the key of the rows if an object has the "split" layout, and otherwise an empty string."""
    columns = value.get("columns")
    if not isinstance(columns, list) or len(set(map(str, columns))) < len(columns):
        return ""
    for key in _ROW_KEYS:
        if _is_list_of(value.get(key), list) and all(len(row) == len(columns) for row in value[key]):
            index = value.get("index", value[key])
            return key if isinstance(index, list) and len(index) == len(value[key]) else ""
    return ""


def _are_columns(members: list[Any]) -> bool:
    """Test whether an object's members are lists of one length. Lists of records are tables of their own."""
    if not _is_list_of(members, list | SpilledArray) or set(map(len, members)) != {max(2, len(members[0]))}:
        return False
    return not all(_is_list_of(member, dict) or _is_list_of(member, list) for member in members)


def _are_alike_objects(members: list[Any]) -> bool:
    """Test whether an object's members are objects that mostly have the same keys, and are not just wrappers."""
    if not _is_list_of(members, dict):
        return False
    cells = [cell for member in members for cell in member.values()]
    has_scalars = not all(isinstance(cell, list | dict | SpilledArray) for cell in cells)
    if len(members) == 1:
        return len(cells) > 1 and all(map(str.isdecimal, members[0]))
    return has_scalars and 2 * len(cells) > len(members) * len({key for member in members for key in member})


def _choose_table(tables: list[JsonRows], name: str, key: str | None) -> JsonRows:
    """Return the table under a key, or else the one under "data" or by far the longest, if no other is like it."""
    by_key = {table.key: table for table in tables}
    if key is not None and tables[0].path:
        if key not in by_key:
            raise CoresetError(f'{name} has no table under "{key}". {did_you_mean(key, by_key)}')
        return by_key[key]
    chosen = by_key.get("data") or max(tables, key=lambda table: len(table.objects))
    for other in tables:
        is_long = chosen.key != "data" and _MIN_LENGTH_RATIO * len(other.objects) > len(chosen.objects)
        if other is not chosen and (is_long or next(iter(other.objects)).keys() == next(iter(chosen.objects)).keys()):
            raise CoresetError(
                f'{name} is one JSON object with several tables, such as "{chosen.key}" and "{other.key}". Pass ',
                Option("sheet", chosen.key),
                " or another key.",
            )
    return chosen


def _orient(table: JsonRows, name: str) -> JsonRows:
    """Find whether an object of objects has a member for each row, as `table` assumes, or for each column.

    The values of a column have one type. If that does not decide, rows have numbers or dates as keys, or are far more
    numerous than columns.
    """
    by_row = dict(zip(table.labels, table.objects, strict=True))
    by_column = _transpose(by_row)
    evidence = (
        _have_one_type(by_column) - _have_one_type(by_row),
        _are_row_labels(by_row) - _are_row_labels(by_column),
        (len(by_row) >= _MIN_LENGTH_RATIO * len(by_column)) - (len(by_column) >= _MIN_LENGTH_RATIO * len(by_row)),
    )
    if not any(evidence):
        raise CoresetError(
            f"{name} is one JSON object, whose keys may be its rows or its columns. Save it as an array of records."
        )
    if next(filter(None, evidence)) > 0:
        return table
    return replace(table, layout="columns", objects=list(by_column.values()), labels=list(by_column))


def _transpose(objects: dict[str, JsonObject]) -> dict[str, JsonObject]:
    transposed: dict[str, JsonObject] = {}
    for outer, members in objects.items():
        for inner, value in members.items():
            transposed.setdefault(inner, {})[outer] = value
    return transposed


def _have_one_type(objects: dict[str, JsonObject]) -> bool:
    types = ({type(value) for value in members.values()} - {type(None)} for members in objects.values())
    return all(len(found) <= 1 or found == {int, float} for found in types)


def _are_row_labels(objects: dict[str, JsonObject]) -> bool:
    return all(cell_type(key) in ("number", "date") for key in objects)
