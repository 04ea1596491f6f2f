"""The one door to every kind of data."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from coreset.connectors.annotations.finding import open_images, open_listed
from coreset.connectors.fetching import copy_open_file, fetch
from coreset.connectors.image_folder import IMAGE_SUFFIXES
from coreset.connectors.managed import _is_database, database_opener, open_managed
from coreset.errors import CoresetError, pluralize
from coreset.io.arrow import FeatherTable, ParquetTable
from coreset.io.derived import JoinedTable
from coreset.io.excel import WorkbookTable
from coreset.io.files import HELD_BYTES, InputFile
from coreset.io.interop import is_instance_of
from coreset.io.listing import AND_THE_REST, DATA_SUFFIXES, expand, extension, is_glob, list_files
from coreset.io.memory import open_memory, to_numpy
from coreset.io.multi_file import SeveralFiles
from coreset.io.numpy import ArrayTable, NumpyFile
from coreset.io.paths import as_local, as_url, display_name
from coreset.io.sparse import SPARSE_MEMBERS, SparseTable, open_sparse
from coreset.io.streams import open_stream
from coreset.io.table import Table
from coreset.io.text_files import TextFile
from coreset.options import ReadOptions
from coreset.runtime.temporary import Scratch, renamed, renaming

_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_FOREIGN = {b"\x80\x02": "pickle", b"\x80\x03": "pickle", b"\x80\x04": "pickle", b"\x80\x05": "pickle", b"%PDF-": "PDF"}
_FOREIGN |= {b"\x89HDF": "HDF5 file", b"\x89PNG": "image", b"\xff\xd8\xff": "image"}


def open_table(data: Any, reading: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    """A table of a path, "-", a glob, a folder, a URL, a list of them, or an object. It has rows and columns."""
    if isinstance(data, Table):
        return data
    if reading.statement_count > 1:
        raise CoresetError(f"{reading.database_flag} is given {reading.statement_count} times. Give it once.")
    names = _as_names(data)
    table = _open_names(names, reading) if names else _open_object(data, reading)
    if reading.statement_count and not table.from_database:
        raise CoresetError(f"{reading.database_flag} is for a database, which {table.name} is not. Leave it out.")
    if not table.row_count or not len(table.schema):
        raise CoresetError(f"{table.name} has no {'columns' if table.row_count else 'rows'}.")
    table.decimal, table.dates = reading.decimal or table.decimal, reading.dates or table.dates
    return table


def _as_names(data: Any) -> list[Path | str]:
    """A list of strings is text, unless every one of them is a data file's name, a folder's or a pattern of them."""
    if isinstance(data, str | os.PathLike):
        if not os.fspath(data):
            raise CoresetError("The name of the data is empty.")
        return [_as_name(data)]
    return list(map(_as_name, data)) if isinstance(data, list | tuple) and all(map(_is_path, data)) else []


def _as_name(given: str | os.PathLike[str]) -> Path | str:
    """A URL, or else a path. A shell leaves ~ as it is in a quoted pattern, and Python has no shell."""
    name = as_local(os.fspath(given))
    return as_url(name) or Path(name if os.path.lexists(name) else os.path.expanduser(name))  # noqa: PTH111


def _is_path(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    kind = extension(display_name(item))
    if item == "-" or kind in DATA_SUFFIXES:
        return True
    return kind not in IMAGE_SUFFIXES and (os.path.exists(item) or _matches_files(item))  # noqa: PTH110


def _matches_files(item: str) -> bool:
    """Text that opens with a comment, /**/ say, must not set off a search of the whole disk."""
    if "*" not in item or item.startswith("/*") or not item.isprintable():
        return False
    return bool(expand(Path(_as_name(item))))


def _open_names(names: Sequence[Path | str], reading: ReadOptions) -> Table:
    paths = [name for name in names if isinstance(name, Path)]
    if len(names) == 1 and (table := open_managed(names[0], reading)):
        return table
    if len(paths) == len(names):
        return _open_paths(paths, reading)
    return _open_copies(*fetch(names), reading)


def _open_object(data: Any, reading: ReadOptions) -> Table:
    if not (hasattr(data, "read") and callable(getattr(data, "readline", None))):
        return open_memory(data) or open_stream(data)
    copy = copy_open_file(data)
    table = _open_copies([copy], [copy.path], reading)
    table.paths = [Path(copy.name).absolute()] if os.path.isfile(copy.name) else ()  # noqa: PTH113
    return table


def _open_copies(copies: Sequence[Scratch], paths: Sequence[Path], reading: ReadOptions) -> Table:
    with renaming(copies):
        table = _open_paths(paths, reading)
    table.name, table.spooled = renamed(table.name, copies), True
    table.notes = [renamed(note, copies) for note in table.notes]
    return table


def _open_paths(paths: Sequence[Path], reading: ReadOptions) -> Table:
    is_folder = os.path.isdir(paths[0])  # noqa: PTH112
    if len(paths) == 1 and not is_folder and not is_glob(paths[0]):
        return open_listed(paths[0]) or _open_file(InputFile(paths[0]), reading)
    files, notes = list_files(paths)
    is_one_folder = len(paths) == 1 and is_folder
    root = Path(os.path.commonpath([os.path.abspath(file.parent) for file in files]))  # noqa: PTH100
    table: Table
    if all(extension(file) in IMAGE_SUFFIXES for file in files):
        table = open_images(paths[0] if is_one_folder else root, files)
        notes = list_files(paths, set(table.paths))[1] if notes else []
    else:
        sources = [InputFile(file, HELD_BYTES // len(files)) for file in files]
        notes += [f"Passed over {source.name}, which is empty." for source in sources if not source.signature]
        parts = [_open_file(source, reading) for source in [own for own in sources if own.signature] or sources]
        name = str(paths[0]) + (AND_THE_REST if paths[1:] else "")
        root = Path(os.path.abspath(paths[0])) if is_one_folder else root  # noqa: PTH100
        is_alone = len(parts) == 1 and "=" not in str(files[0].parent)
        table = parts[0] if is_alone else SeveralFiles(name, [part for part in parts if part.row_count] or parts, root)
    table.notes = [*notes, *table.notes]
    return table


def _open_file(source: InputFile, reading: ReadOptions) -> Table:
    """The content tells the format. The extension only tells kinds of text apart."""
    if source.signature.startswith(_OLD_WORKBOOK):
        return WorkbookTable(source, reading)
    if source.compression == ".zip" and (table := _open_archive(source, reading)):
        return table
    start = next(source.blocks(), b"")
    if not start:
        raise CoresetError(f"{source.name} is empty.")
    if start.startswith(b"PAR1") and (b"\0" in start or extension(source.inner_name) == ".parquet"):
        return ParquetTable(source)
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return FeatherTable(source)
    if start.startswith(b"\x93NUMPY"):
        return NumpyFile(source)
    if open_database := database_opener(start):
        return open_database(source, reading)
    _refuse_foreign(source, start)
    return _open_text(TextFile(source, reading.encoding), reading)


def _open_archive(source: InputFile, reading: ReadOptions) -> Table | None:
    """A format that is itself a zip archive, or None for a zip of one file."""
    members = source.members()
    if _WORKBOOK_MEMBERS.intersection(members):
        return WorkbookTable(source, reading)
    if SPARSE_MEMBERS.issubset(members):
        return open_sparse(source)
    if members and all(name.endswith(".npy") for name in members):
        return NumpyFile(source)
    if len(members) != 1:
        raise CoresetError(f"{source.name} holds {len(members):,} files. Unpack it, and name the ones to read.")
    return None


def _refuse_foreign(source: InputFile, start: bytes) -> None:
    if kind := next((kind for mark, kind in _FOREIGN.items() if start.startswith(mark)), None):
        way_out = "Name its folder." if kind == "image" else "Export the rows to CSV or Parquet."
        raise CoresetError(f"{source.name} is a kind of file that is not read: {kind}. {way_out}")
    if (claimed := extension(source.inner_name)) in (".parquet", ".feather", ".arrow", ".npy", ".npz", ".xlsx"):
        raise CoresetError(f"{source.name} is damaged, or is no {claimed} file. If it is text, rename it to .csv.")


def _open_text(text: TextFile, reading: ReadOptions) -> Table:
    from coreset.io.csv import open_delimited_text
    from coreset.io.json import JsonArrayTable, JsonLinesTable

    start, kind = next(text.blocks(), b"").lstrip(), extension(text.source.inner_name)
    claims_json = kind in (".json", ".jsonl", ".ndjson")
    if re.match(rb"\[\s*\{", start) or (claims_json and re.match(rb"\[|\{\s*[\r\n]", start)):
        return JsonArrayTable(text)
    if claims_json or (re.match(rb'\{\s*"', start) and not reading.separator):
        return JsonLinesTable(text)
    return open_delimited_text(text, reading)


def with_vectors(table: Table, name: str, source: Any) -> Table:
    """Append a vector for each row, from a .npy file, an array, a tensor or a sparse matrix."""
    vectors = open_table(source) if isinstance(source, str | Path) else source
    if is_instance_of(vectors, "scipy.sparse", "sparray", "spmatrix"):
        vectors = SparseTable(vectors)
    elif isinstance(vectors, NumpyFile):
        vectors = NumpyFile(vectors.source, whole_rows=True)
    elif not isinstance(vectors, Table):
        vectors = ArrayTable({"": to_numpy(vectors)}, whole_rows=True)
    kind = vectors.schema.types[0]
    holds_numbers = pa.types.is_fixed_size_list(kind) and pa.types.is_primitive(kind.value_type)
    if len(vectors.schema) != 1 or not (holds_numbers or pa.types.is_map(kind)):
        raise CoresetError(f"--features takes one matrix of numbers, which {vectors.name} is not.")
    return JoinedTable(table, name, vectors)


@contextmanager
def local_file(name: Path | str) -> Iterator[Path]:
    """A file that is no table, by its path or its URL."""
    url = as_url(as_local(name))
    copies, paths = fetch([url]) if url else ([], [Path(as_local(name))])
    with renaming(copies):
        yield paths[0]


def read_options_for_each(data_sets: Sequence[Any], reading: ReadOptions) -> list[ReadOptions]:
    """How to read each of several. --table or --query is given once for all the databases, or once for each."""
    if not reading.statement_count:
        return [reading] * len(data_sets)
    places = [place for place, data in enumerate(data_sets) if _is_database(data)]
    if not places or reading.statement_count not in (1, len(places)):
        given = f"{reading.database_flag} is given {pluralize(reading.statement_count, 'time')}"
        raise CoresetError(f"{given} for {pluralize(len(places), 'database')}. Give it once for each.")
    readings = [replace(reading, table=(), query=())] * len(data_sets)
    for turn, place in enumerate(places):
        one = slice(turn, turn + 1) if reading.statement_count > 1 else slice(1)
        readings[place] = replace(reading, table=reading.table[one], query=reading.query[one])
    return readings
