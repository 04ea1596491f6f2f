"""Rows that can be read only once, kept in a temporary file so that every pass sees the same ones."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from coreset.errors import CoresetError
from coreset.io.bridge import cast_to
from coreset.io.formats.columnar import GroupedFile
from coreset.io.scratch import copy_of
from coreset.io.storage import Source
from coreset.io.table import Columns, gathered, unique_names

GROUP_BYTES = 4 << 20


class Spool(GroupedFile):
    """Each group is an Arrow stream of its own, since the types of all the rows are known only at the end."""

    spooled = True

    def __init__(self, pieces: Iterable[pa.Table], name: str, format: str, paths: Sequence[Path] = ()) -> None:
        """`paths` are the files that the pieces come from."""
        self.format = format
        self.offsets, self.sizes, self.byte_count = [0], list[int](), 0
        self.types: dict[str, pa.Field] = {}
        scratch = copy_of(self._packed(pieces), name)
        if not self.sizes:
            raise CoresetError(f"{name} has no rows.")
        super().__init__(Source(scratch.path))
        self.paths = paths

    def _packed(self, pieces: Iterable[pa.Table]) -> Iterator[bytes]:
        for group in _groups(pieces):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, group.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
                writer.write_table(group)
            self._count(group, sink.tell())
            yield sink.getvalue()

    def _count(self, group: pa.Table, packed_bytes: int) -> None:
        self.offsets.append(self.offsets[-1] + packed_bytes)
        self.sizes.append(len(group))
        self.byte_count += group.nbytes
        self.metadata = group.schema.metadata
        for field in group.schema:
            self.types[field.name] = _wider(self.types.get(field.name, field), field)

    def survey(self) -> tuple[pa.Schema, list[int], int]:
        return pa.schema(self.types.values(), self.metadata), self.sizes, self.byte_count

    def read_groups(self, groups: list[int], size: int, roots: Columns) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.types[name] for name in roots or self.types])
        with self.open() as file:
            for group in groups:
                file.seek(self.offsets[group])
                piece = pa.ipc.open_stream(file).read_all()
                yield from cast_to(_with_columns(piece, schema.names), schema, self.name).to_batches()


def _groups(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The rows in runs of about one size, within which the types are alike."""
    for schema, alike in groupby(filter(len, pieces), lambda piece: piece.schema):
        names = unique_names(schema.names)
        for group in gathered((part for piece in alike for part in _cut(piece)), GROUP_BYTES):
            yield group if names == schema.names else group.rename_columns(names)


def _cut(piece: pa.Table) -> Iterator[pa.Table]:
    rows = max(1, len(piece) * GROUP_BYTES // max(1, piece.nbytes))
    return (piece.slice(start, rows) for start in range(0, len(piece), rows))


def _wider(known: pa.Field, field: pa.Field) -> pa.Field:
    """A column that holds the values of both. Where they have no type in common, it is text."""
    try:
        return pa.unify_schemas([pa.schema([known]), pa.schema([field])], promote_options="permissive").field(0)
    except pa.ArrowException:
        return pa.field(known.name, pa.string())


def _with_columns(piece: pa.Table, names: list[str]) -> pa.Table:
    known = set(piece.column_names)
    return pa.Table.from_arrays([piece[name] if name in known else pa.nulls(len(piece)) for name in names], names)
