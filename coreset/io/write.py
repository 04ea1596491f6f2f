"""Writing the chosen rows of a table.

The output's extension sets its format. In the table's own format, the rows are copied exactly as the source has them.
For any other format they go through `coreset.io.convert`. Images are written as a folder.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType

import numpy as np

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option
from coreset.io.atomic import as_bucket_url, atomic_file, check_writable, is_stream
from coreset.io.files import compressing
from coreset.io.paths import AND_THE_REST, as_local, extension_of, is_glob, split_suffix
from coreset.io.table import ExtraColumns, FolderTable, PartsByRole, Table

_EXTENSION_ALIASES = {".ndjson": ".jsonl"}
# These formats hold named columns of any type.
_TABULAR_EXTENSIONS = ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".arrow", ".feather", ".xlsx"


@dataclass(frozen=True)
class Output:
    """Where and how the rows are to be written."""

    path: Path | str  # This is a local path, the URL of an object in a bucket, or "-" for standard output.
    force: bool = False  # An existing output may be replaced.
    drop: Sequence[str] = ()  # These columns, named as in the table's schema, are left out.
    link: bool = False  # Images are linked to, instead of copied.
    parts: PartsByRole = field(default_factory=dict)  # A folder of images that is a part of a split refers to these.

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", as_bucket_url(self.path) or as_local(self.path))


def default_output(table: Table, tag: str = "coreset") -> Path:
    """Return a path in the current folder that is named after the input, such as sales.coreset.csv."""
    table = table.original
    return Path(f"{_output_stem(table)}.{tag}{table.suffix}")


def _output_stem(table: Table) -> str:
    if table.stem:
        return re.sub(r"[^\w.-]+", "_", table.stem).lstrip(".-")
    path = Path(table.name)
    if is_glob(path):  # Only the text before the first wildcard is used.
        path = Path(re.sub(r"[-_. ]*[*?\[].*", "", table.name))
    stem = path.resolve().name if path.is_dir() else split_suffix(path.name.removesuffix(AND_THE_REST))[0]
    return stem if table.paths and stem else "data"


def check_output(table: Table, output: Output) -> None:
    """Refuse an output that could not be written, so that a command can fail before it does any work."""
    original = table.original
    if output.link and not isinstance(original, FolderTable):
        raise CoresetError(Option("link", True), f" is for a folder of images, and {table.name} is not one.")
    if isinstance(original, FolderTable) and names_folder(output):
        if as_bucket_url(output.path):
            raise CoresetError(f"Cannot write images to {output.path}, which is remote. Give a local folder.")
        original.check_output_folder(Path(output.path), output.force)
        return
    check_writable(output.path, output.force, table.inputs)
    _choose_format(original, output)
    if set(original.schema.names).issubset(output.drop):
        raise CoresetError(Option("drop"), " leaves no column to write.")


def is_tabular(table: Table, output: Output) -> bool:
    """Return whether the output is one file that can hold more named columns, of any type."""
    return not _is_folder_output(table, output) and _choose_format(table.original, output)[0] in _TABULAR_EXTENSIONS


def holds_extra_columns(table: Table, output: Output) -> bool:
    """Return whether the output can hold added columns. A folder of images lists them in a file of its own."""
    return _is_folder_output(table, output) or is_tabular(table, output)


def _is_folder_output(table: Table, output: Output) -> bool:
    return isinstance(table.original, FolderTable) and names_folder(output)


def write_rows(table: Table, rows: IntArray, output: Output, extra: ExtraColumns = MappingProxyType({})) -> None:
    """Write the rows with these sorted numbers, with the `extra` columns appended, whole or not at all."""
    check_output(table, output)
    table = table.original
    rows = np.asarray(rows, np.int64)
    extra = {name: np.asarray(values) for name, values in extra.items()}
    _check_new_columns(table, extra, output)
    if isinstance(table, FolderTable) and names_folder(output):
        table.write_folder(rows, Path(output.path), output.link, extra, output.drop, output.parts)
    else:
        _write_file(table, rows, output, extra)


def write_ranked_rows(table: Table, rows: IntArray, output: Output, extra: ExtraColumns) -> None:
    """Write a few distinct rows in the given order, with the `extra` columns appended.

    A folder has no order. A format that is not tabular, such as a matrix, gets just the rows in the table's order.
    """
    check_output(table, output)
    if _is_folder_output(table, output):
        order = np.argsort(rows)
        write_rows(table, rows[order], output, {name: values[order] for name, values in extra.items()})
    elif is_tabular(table, output):
        _check_new_columns(table.original, extra, output)
        _write_file(table.original, rows, output, extra, is_sorted=False)
    else:
        write_rows(table, np.sort(rows), output)


def _check_new_columns(table: Table, extra: ExtraColumns, output: Output) -> None:
    for name in extra:
        if name in table.schema.names and name not in output.drop:
            raise CoresetError(
                f'{table.name} already has a column "{name}". Choose another name, or leave it out with ',
                Option("drop"),
                ".",
            )


def _write_file(table: Table, rows: IntArray, output: Output, extra: ExtraColumns, is_sorted: bool = True) -> None:
    from coreset.io.text_files import IndexedTable

    extension, compression = _choose_format(table, output)
    is_list_of_paths = isinstance(table, FolderTable) and extension == ".txt"
    drop = table.schema.names[1:] if is_list_of_paths else output.drop
    member_name = split_suffix(str(output.path))[0] + extension
    with atomic_file(output.path, table.inputs) as file, compressing(file, compression, member_name) as stream:
        if _can_copy_as(table, extension) and is_sorted:
            table.copy_to(rows, stream, drop, extra)
        elif _can_copy_as(table, extension) and isinstance(table, IndexedTable):
            table.copy_in_order(rows, stream, drop, extra)
        else:
            from coreset.io.convert import convert_rows

            convert_rows(table, rows, stream, extension, drop, extra)


def _choose_format(table: Table, output: Output) -> tuple[str, str]:
    """Return the extension and the compression to write. A stream gets the table's own format."""
    _, extension, compression = split_suffix(str(output.path).lower())
    if not extension and (compression or is_stream(output.path)):
        extension = _native_extension(table) or (".txt" if isinstance(table, FolderTable) else ".csv")
    if not _can_copy_as(table, extension) and not _can_convert_to(extension):
        known = ".csv, .tsv, .txt, .jsonl, .json, .parquet, .arrow, .xlsx, .npy or .npz"
        raise CoresetError(f"Cannot tell a format from the name {output.path}. Give it the extension {known}.")
    return extension, compression


def names_folder(output: Output) -> bool:
    """Return whether an output's name is that of a folder, and not that of a stream or of a file in a known format."""
    return not is_stream(output.path) and not _can_convert_to(extension_of(output.path))


def _native_extension(table: Table) -> str:
    return extension_of(f"name{table.suffix}")


def _can_copy_as(table: Table, extension: str) -> bool:
    native = _native_extension(table)
    return table.can_copy() and _EXTENSION_ALIASES.get(extension, extension) == _EXTENSION_ALIASES.get(native, native)


def _can_convert_to(extension: str) -> bool:
    from coreset.io.convert import WRITERS

    return extension in WRITERS
