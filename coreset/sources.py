"""Opening any input as a `Table`.

`open_table` decides what an input is, in three steps: a name or a Python object; then local or remote, and one file or
several; then the format of each file, by its first bytes. Each reader and connector is imported only when it is needed.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import IO, AnyStr, Literal, TypeGuard

from coreset.errors import CoresetError, Option, pluralize
from coreset.io.atomic import files_behind, register_inputs
from coreset.io.files import BLOCK_BYTES, MAX_CACHED_BYTES, InputFile, incomplete_download_error
from coreset.io.paths import (
    AND_THE_REST,
    BUCKET_SCHEMES,
    DATA_SUFFIXES,
    DELTA_LOG,
    IMAGE_SUFFIXES,
    POSTGRES_SCHEMES,
    STANDARD_STREAM,
    STORE_SCHEMES,
    WEB_SCHEMES,
    absolute_path,
    as_local,
    as_url,
    display_name,
    extension_of,
    is_glob,
    scheme_of,
)
from coreset.io.table import Table
from coreset.options import ReadOptions
from coreset.runtime.storage import (
    TemporaryCopy,
    copy_blocks,
    current_inputs,
    recording_inputs,
    restore_names,
    restoring_names,
)

Location = Path | str  # A `Path` is local, and a string is a URL.

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}  # Any of these marks a zip as a workbook.
_SPARSE_MEMBERS = {"format.npy", "shape.npy", "data.npy"}  # Together these mark a zip as a SciPy sparse matrix.
_BINARY_SUFFIXES = (".parquet", ".feather", ".arrow", ".npy", ".npz", ".xlsx")
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".ddb")
# The formats that are recognised only in order to refuse them, with the bytes that their files start with.
_UNSUPPORTED_SIGNATURES = {
    "a pickle": (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    "a PDF": (b"%PDF-",),
    "an HDF5 file": (b"\x89HDF",),
    "an image": (b"\x89PNG", b"\xff\xd8\xff"),
}
_FORMAT_OPTIONS = ("encoding", "separator", "quote", "header", "header_lines", "skip", "footer", "sheet")


class SharedReadOptions(ReadOptions):
    """Options that were given for several inputs at once, so that an input need not have a use for each."""


def open_table(data: object, reading: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    """Open a path, "-", a glob, a folder, a URL, a list of those, or a Python object. An empty table is refused."""
    with recording_inputs():
        table = data if isinstance(data, Table) else _open_new_table(data, reading)
        if table.inputs is not current_inputs():
            register_inputs([*table.inputs, *table.paths, *files_behind(data)])
            table.inputs = current_inputs()
    return table


def _open_new_table(data: object, reading: ReadOptions) -> Table:
    if reading.statement_count > 1:
        raise CoresetError(reading.database_option, f" is given {reading.statement_count} times. Give it once.")
    locations = _as_locations(data)
    table = _open_locations(locations, reading) if locations else _open_object(data, reading)
    if reading.statement_count and not table.from_database:
        raise CoresetError(reading.database_option, f" is for a database, and {table.name} is not one. Leave it out.")
    for keyword in () if isinstance(reading, SharedReadOptions) else _FORMAT_OPTIONS:
        if (value := getattr(reading, keyword)) is not None and keyword not in table.read_options:
            option = Option(keyword, value if isinstance(value, bool) else None)
            raise CoresetError(option, f" has no effect on {table.name} ({table.format}). Leave it out.")
    if not table.row_count:
        raise CoresetError(f"{table.name} has no rows.")
    if not len(table.schema):
        raise CoresetError(f"{table.name} has no columns.")
    table.decimal = reading.decimal or table.decimal
    table.dates = reading.dates or table.dates
    return table


def open_each_split(data: object) -> list[Table]:
    """Open the data. If it is a folder of splits, return a table for each split, with the training split first."""
    table = open_table(data)
    return [table, *(open_table([*map(Path, files)]) for files in table.other_splits)]


def with_vectors(table: Table, name: str, vectors: object) -> Table:
    """Append one vector for each row, from a file, an array, a tensor or a sparse matrix."""
    from coreset.io.derived import with_matrix

    register_inputs(files_behind(vectors))
    return with_matrix(table, name, open_table(vectors) if isinstance(vectors, str | Path) else vectors)


@contextmanager
def local_file(name: Path | str) -> Iterator[Path]:
    """Provide a local path for a file that is not a table, such as a model. A URL is downloaded."""
    url = as_url(as_local(name))
    copies, paths = _download([url]) if url else ([], [Path(as_local(name))])
    with restoring_names(copies):
        yield paths[0]


def read_options_for_each(inputs: Sequence[object], reading: ReadOptions) -> list[ReadOptions]:
    """Return the options for each of several inputs. A table or query is given once for all databases, or once each."""
    if len(inputs) > 1:
        reading = SharedReadOptions(**{field.name: getattr(reading, field.name) for field in fields(reading)})
    if not reading.statement_count:
        return [reading] * len(inputs)
    database_positions = [position for position, data in enumerate(inputs) if is_database(data)]
    if not database_positions or reading.statement_count not in (1, len(database_positions)):
        times = pluralize(reading.statement_count, "time")
        databases = pluralize(len(database_positions), "database")
        raise CoresetError(reading.database_option, f" is given {times} for {databases}. Give it once for each.")
    options = [replace(reading, table=(), query=())] * len(inputs)
    for number, position in enumerate(database_positions):
        statement = slice(number, number + 1) if reading.statement_count > 1 else slice(1)
        options[position] = replace(reading, table=reading.table[statement], query=reading.query[statement])
    return options


def is_database(data: object) -> bool:
    """Recognise a database by a local file's first bytes, or else by its name, without downloading it."""
    if not isinstance(data, str | Path):
        return False
    if scheme_of(as_url(data) or "") in POSTGRES_SCHEMES or extension_of(display_name(data)) in _DATABASE_SUFFIXES:
        return True
    path = Path(as_local(data))
    return os.path.isfile(path) and database_engine(next(InputFile(path).blocks(), b"")) is not None  # noqa: PTH113


def _as_locations(data: object) -> list[Location]:
    """Return the paths or URLs that the input names, or nothing if it is a Python object that holds rows.

    A list of strings is a column of text, unless every one of them names a data file, a folder or a glob of files.
    """
    if isinstance(data, str | os.PathLike):
        if not os.fspath(data):
            raise CoresetError("The path of the data is an empty string. Give a file, a folder or a URL.")
        return [_as_location(data)]
    if isinstance(data, list | tuple) and all(map(_names_data, data)):
        return [_as_location(item) for item in data]
    return []


def _as_location(given: str | os.PathLike[str]) -> Location:
    name = as_local(os.fspath(given))
    if url := as_url(name):
        return url
    # A shell does not expand ~ in a quoted pattern, and Python has no shell.
    return Path(name if os.path.lexists(name) else os.path.expanduser(name))  # noqa: PTH111


def _names_data(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    extension = extension_of(display_name(item))
    if item == STANDARD_STREAM or extension in DATA_SUFFIXES:
        return True
    return extension not in IMAGE_SUFFIXES and (os.path.exists(item) or _matches_files(item))  # noqa: PTH110


def _matches_files(item: str) -> bool:
    # A text that starts with a comment, such as /**/, must not set off a search of the whole disk.
    if "*" not in item or item.startswith("/*") or not item.isprintable():
        return False
    from coreset.io.listing import expand_glob

    return bool(expand_glob(Path(_as_location(item))))


def _open_object(data: object, reading: ReadOptions) -> Table:
    if _is_open_file(data):
        return _open_file_object(data, reading)
    from coreset.io.memory import open_in_memory

    if table := open_in_memory(data):
        return table
    from coreset.io.streams import open_stream

    return open_stream(data)


def _is_open_file(data: object) -> TypeGuard[IO]:
    return hasattr(data, "read") and callable(getattr(data, "readline", None))


def _open_file_object(file: IO[AnyStr], reading: ReadOptions) -> Table:
    """Read an open file from its current position to its end, through a temporary copy."""
    file_name = getattr(file, "name", None)
    name = display_name(file_name) if isinstance(file_name, str | Path) and file_name else "the open file"
    copy = copy_blocks(_read_to_end(file, name), name, file_name=name)
    table = _open_copies([copy], [copy.path], reading)
    table.paths = [Path(name).absolute()] if os.path.isfile(name) else ()  # noqa: PTH113
    return table


def _read_to_end(file: IO[AnyStr], name: str) -> Iterator[bytes]:
    try:
        while block := file.read(BLOCK_BYTES):
            yield block.encode() if isinstance(block, str) else block
    except UnicodeError as error:
        raise CoresetError(f'{name} is not text in the encoding that it was opened with. Open it with "rb".') from error
    except (OSError, EOFError, ValueError) as error:
        raise CoresetError(f"Cannot read {name} to its end: {str(error).rstrip('.')}.") from error
    # A truncated response from `urlopen` raises nothing, but its `length` counts the bytes that never came.
    if getattr(file, "length", None):
        raise incomplete_download_error(name)


def _open_locations(locations: Sequence[Location], reading: ReadOptions) -> Table:
    if len(locations) == 1:
        location = locations[0]
        if isinstance(location, str) and scheme_of(location) in POSTGRES_SCHEMES:
            from coreset.connectors.postgres import open_postgres

            return open_postgres(location, reading)
        if _is_delta_table(location):
            from coreset.connectors.delta import open_delta

            return open_delta(location)
    paths = [location for location in locations if isinstance(location, Path)]
    if len(paths) == len(locations):
        return open_paths(paths, reading)
    copies, paths = _download(locations)
    return _open_copies(copies, paths, reading)


def _is_delta_table(location: Location) -> bool:
    if isinstance(location, Path):
        return os.path.isdir(location / DELTA_LOG)  # noqa: PTH112
    if scheme_of(location) not in BUCKET_SCHEMES:
        return False
    from coreset.connectors.cloud import has_delta_log

    return has_delta_log(location)


def _download(locations: Sequence[Location]) -> tuple[list[TemporaryCopy], list[Path]]:
    """Return temporary copies of remote files, and a local path for each URL. The paths last as long as the copies."""
    urls = list(dict.fromkeys(location for location in locations if isinstance(location, str)))
    for url in urls:
        if scheme_of(url) not in (*WEB_SCHEMES, *STORE_SCHEMES):
            known = "a path, a single postgresql:// URL, or files at http(s)://, s3://, gs://, az:// or hf://"
            raise CoresetError(f"Cannot read {display_name(url)}: such a URL is not supported here. Give {known}.")
    if len(set(map(_origin, locations))) > 1:
        raise CoresetError("The files of one dataset must be all local, all on the web or all in one bucket.")
    first_name = display_name(urls[0])
    if extension_of(first_name) in IMAGE_SUFFIXES:
        raise CoresetError(f"{first_name} is a remote image. Copy the images to a local folder, and give that folder.")

    if scheme_of(urls[0]) in WEB_SCHEMES:
        from coreset.connectors.web import download_file

        copies = [download_file(url) for url in urls]
        return copies, [copy.path for copy in copies]
    from coreset.connectors.cloud import download_objects

    copy, paths = download_objects(urls)
    return [copy], paths


def _origin(location: Location) -> str:
    """Return "local", "web", or the URL of the bucket."""
    if isinstance(location, Path):
        return "local"
    return "web" if scheme_of(location) in WEB_SCHEMES else "/".join(location.split("/")[:3])


def _open_copies(copies: Sequence[TemporaryCopy], paths: Sequence[Path], reading: ReadOptions) -> Table:
    """Open paths in temporary copies, but call the data by its original names in every message."""
    with restoring_names(copies):
        table = open_paths(paths, reading)
    table.name = restore_names(table.name, copies)
    table.notes = [restore_names(note, copies) for note in table.notes]
    table.spooled = True
    return table


def open_paths(paths: Sequence[Path], reading: ReadOptions) -> Table:
    """Open local files, folders or globs as one table."""
    first = paths[0]
    is_one_folder = len(paths) == 1 and os.path.isdir(first)  # noqa: PTH112
    if len(paths) == 1 and not is_one_folder and not is_glob(first):
        return _open_annotation_file(first) or _open_file(InputFile(first), reading)
    from coreset.io.listing import list_files

    files, notes, other_splits = list_files(paths)
    root = first if is_one_folder else Path(os.path.commonpath([absolute_path(file.parent) for file in files]))
    table: Table
    if all(extension_of(file) in IMAGE_SUFFIXES for file in files):
        from coreset.connectors.image_datasets import open_images

        table = open_images(root, files)
        if notes:  # Some of the files that seemed to be skipped have turned out to be annotations.
            notes = list_files(paths, annotation_files=set(table.paths)).notes
    else:
        name = str(first) if len(paths) == 1 else f"{first}{AND_THE_REST}"
        table = _open_files(name, files, absolute_path(root), reading)
    table.other_splits = other_splits
    table.notes = [*notes, *table.notes]
    return table


def _open_annotation_file(path: Path) -> Table | None:
    """Open the images that a COCO file or a VOC image set lists, refuse YOLO's settings, or else return None."""
    extension = path.suffix.lower()
    if extension == ".json" and path.is_file():
        start = next(InputFile(path).raw_blocks(), b"")
        may_describe_images = b'"images"' in start or b'"annotations"' in start
    else:
        may_describe_images = extension in (".yaml", ".yml") or "imagesets" in str(path).lower()
    if not may_describe_images:
        return None
    from coreset.connectors.image_datasets import open_listed_images

    return open_listed_images(path)


def _open_files(name: str, files: Sequence[Path], root: Path, reading: ReadOptions) -> Table:
    """Open the files of one table. Those without rows are skipped, unless there are no others."""
    sources = [InputFile(file, MAX_CACHED_BYTES // len(files)) for file in files]
    non_empty = [source for source in sources if source.signature]
    tables = [_open_file(source, reading) for source in non_empty or sources]
    may_be_partitioned = "=" in str(files[0].parent)
    if len(tables) == 1 and not may_be_partitioned:
        table = tables[0]
    else:
        from coreset.io.multi_file import MultiFileTable

        with_rows = [table for table in tables if table.row_count]
        table = MultiFileTable(name, with_rows or tables, root)
    notes = [f"Skipped {source.name}, which is empty." for source in sources if not source.signature]
    table.notes = [*notes, *table.notes]
    return table


def _open_file(source: InputFile, reading: ReadOptions) -> Table:
    """Open one file. Its content tells the format, and its extension only tells text formats apart."""
    members = source.members() if source.compression == ".zip" else None
    if source.signature.startswith(_XLS_SIGNATURE) or _WORKBOOK_MEMBERS.intersection(members or ()):
        from coreset.io.excel import WorkbookTable

        return WorkbookTable(source, reading)
    if members is not None and (table := _open_zip(source, members)):
        return table
    start = next(source.blocks(), b"")
    if not start:
        raise CoresetError(f"{source.name} is empty.")
    if table := _open_binary(source, start, reading):
        return table
    _check_may_be_text(source, start)
    return _open_text(source, reading)


def _open_zip(source: InputFile, members: list[str]) -> Table | None:
    """Open a .npz file. Return None for a zip of one other file, which is then read like any compressed file."""
    if _SPARSE_MEMBERS.issubset(members):
        from coreset.io.sparse import open_sparse_file

        return open_sparse_file(source)
    if members and all(name.endswith(".npy") for name in members):
        from coreset.io.numpy import NumpyFile

        return NumpyFile(source)
    if len(members) != 1:
        raise CoresetError(f"{source.name} holds {len(members):,} files. Unzip it, and give the files to read.")
    return None


def _open_binary(source: InputFile, start: bytes, reading: ReadOptions) -> Table | None:
    """Open a file whose decompressed content starts like one of the binary formats, or else return None."""
    # A text file could also start with PAR1, but would hold no zero byte.
    if start.startswith(b"PAR1") and (b"\0" in start or extension_of(source.inner_name) == ".parquet"):
        from coreset.io.arrow import ParquetTable

        return ParquetTable(source)
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        from coreset.io.arrow import FeatherTable

        return FeatherTable(source)
    if start.startswith(b"\x93NUMPY"):
        from coreset.io.numpy import NumpyFile

        return NumpyFile(source)
    if engine := database_engine(start):
        from coreset.connectors.sql import open_duckdb, open_sqlite

        return open_sqlite(source, reading) if engine == "sqlite" else open_duckdb(source, reading)
    return None


def database_engine(start: bytes) -> Literal["sqlite", "duckdb"] | None:
    if start.startswith(b"SQLite format 3\0"):
        return "sqlite"
    if start[8:12] == b"DUCK" and b"\0" in start[12:20]:
        return "duckdb"
    return None


def _check_may_be_text(source: InputFile, start: bytes) -> None:
    """Refuse a file of a format that we do not read, or one whose extension claims a binary format that it is not."""
    for file_format, signatures in _UNSUPPORTED_SIGNATURES.items():
        if start.startswith(signatures):
            advice = "Give the folder of images." if file_format == "an image" else "Export the rows to CSV or Parquet."
            raise CoresetError(f"{source.name} is {file_format}, which cannot be read as a table. {advice}")
    extension = extension_of(source.inner_name)
    if extension in _BINARY_SUFFIXES:
        raise CoresetError(f"{source.name} is damaged, or is not a {extension} file. If it is text, rename it to .csv.")


def _open_text(source: InputFile, reading: ReadOptions) -> Table:
    """Open JSON or ARFF, or else delimited or plain text."""
    from coreset.io.text_files import TextFile

    text = TextFile(source, reading.encoding)
    start = next(text.blocks(), b"").lstrip()
    has_json_name = extension_of(source.inner_name) in (".json", ".jsonl", ".ndjson")
    if has_json_name or re.match(rb"\[\s*\{", start) or (re.match(rb'\{\s*"', start) and not reading.separator):
        from coreset.io.json import open_json

        return open_json(text, reading.sheet)
    if re.search(rb"@(?i:relation)", start):
        from coreset.io.arff import open_arff

        if table := open_arff(text, reading):
            return table
    from coreset.io.csv import open_delimited_text

    return open_delimited_text(text, reading)
