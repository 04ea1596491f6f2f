"""Structs as dotted column names."""

from collections.abc import Collection, Iterator

import pyarrow as pa

from coreset.io.bridge import whole


def leaves(field: pa.Field, prefix: str = "") -> Iterator[pa.Field]:
    """The columns that a field is flattened to."""
    if not pa.types.is_struct(field.type):
        yield field.with_name(prefix + field.name).with_nullable(True) if prefix else field
        return
    for child in field.type:
        yield from leaves(child, f"{prefix}{field.name}.")


def flatten(piece: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, piece.schema.types)):
        piece = piece.flatten()
    return piece


def without(piece: pa.Table, drop: Collection[str]) -> pa.Table:
    """The table less these columns, which may be fields of its structs."""
    if not drop:
        return piece
    kept = _prune(zip(piece.schema, piece.columns, strict=True), drop, "")
    # The metadata of pandas and its like lists the columns, so it no longer holds.
    metadata = {key: value for key, value in (piece.schema.metadata or {}).items() if key != b"huggingface"}
    return pa.Table.from_arrays(list(kept.values()), schema=pa.schema(list(kept), metadata or None))


def _prune(
    columns: Iterator[tuple[pa.Field, pa.Array]], drop: Collection[str], prefix: str
) -> dict[pa.Field, pa.Array]:
    kept = {}
    for field, column in columns:
        path = prefix + field.name
        if path in drop:
            continue
        if pa.types.is_struct(field.type) and any(name.startswith(f"{path}.") for name in drop):
            parent = whole(column)
            children = _prune(((child, parent.field(at)) for at, child in enumerate(field.type)), drop, f"{path}.")
            if not children:
                continue
            column = pa.StructArray.from_arrays(children.values(), fields=list(children), mask=parent.is_null())
        kept[field.with_type(column.type)] = column
    return kept
