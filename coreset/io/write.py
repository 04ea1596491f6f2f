"""Writing the chosen rows: in the parent's own format as it spells them, or converted by the file's extension."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.connectors.image_folder import ImageFolder
from coreset.errors import CoresetError
from coreset.io.atomic import atomic_file, check_writable, is_stream, remote
from coreset.io.convert import BINARY_WRITERS, JSON_WRITERS, TEXT_WRITERS, Writer, write_workbook
from coreset.io.files import packed
from coreset.io.listing import AND_THE_REST, is_glob
from coreset.io.paths import as_local, split_suffix
from coreset.io.table import ExtraColumns, Table

_WRITERS: dict[str, Writer] = TEXT_WRITERS | JSON_WRITERS | BINARY_WRITERS | {".xlsx": write_workbook}
_ALIASES = {".ndjson": ".jsonl"}


@dataclass(frozen=True)
class Output:
    path: Path | str  # "-" is standard output
    force: bool = False
    drop: Sequence[str] = ()  # columns to leave out, as the table's schema names them
    link: bool = False  # link to images instead of copying them

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", remote(self.path) or as_local(self.path))


def default_output(table: Table, tag: str = "coreset") -> Path:
    """NAME.coreset.EXT in the current folder."""
    table = table.original
    if table.stem:
        return Path(re.sub(r"[^\w.-]+", "_", table.stem).lstrip(".-") + f".{tag}{table.suffix}")
    named = Path(re.sub(r"[-_. ]*[*?\[].*", "", table.name) if is_glob(Path(table.name)) else table.name)
    stem = named.resolve().name if named.is_dir() else split_suffix(named.name.removesuffix(AND_THE_REST))[0]
    return Path(f"{stem if table.paths and stem else 'data'}.{tag}{table.suffix}")


def check_output(table: Table, output: Output) -> None:
    """Refuse, before any work is done, an output that could not be written."""
    if _as_folder(table, output) and remote(output.path):
        raise CoresetError(f"Images go only to a local folder, which {output.path} is not. Write them to one.")
    if images := _as_folder(table, output):
        images.check_target(Path(output.path), output.force)
        return
    check_writable(output.path, output.force, table.paths)
    _format(table.original, output)
    if set(table.original.schema.names) <= set(output.drop):
        raise CoresetError("--drop leaves no column to write.")


def write_rows(table: Table, rows: IntArray, output: Output, extra: ExtraColumns = MappingProxyType({})) -> None:
    """Write the rows at these sorted positions, with `extra` columns appended, whole or not at all."""
    check_output(table, output)
    table, rows = table.original, np.asarray(rows, np.int64)
    extra = {name: np.asarray(values) for name, values in extra.items()}
    if taken := [name for name in extra if name in table.schema.names and name not in output.drop]:
        raise CoresetError(f'{table.name} already has a column "{taken[0]}". Choose another name, or --drop it.')
    if images := _as_folder(table, output):
        images.write_folder(rows, Path(output.path), output.link, extra, output.drop)
    else:
        _write_file(table, rows, output, extra)


def _as_folder(table: Table, output: Output) -> ImageFolder | None:
    """The table, if it is images that go to a folder and not to a list."""
    is_list = is_stream(output.path) or split_suffix(str(output.path).lower())[1] in _WRITERS
    return table.original if isinstance(table.original, ImageFolder) and not is_list else None


def _write_file(table: Table, rows: IntArray, output: Output, extra: ExtraColumns) -> None:
    extension, compression = _format(table, output)
    drop = table.schema.names[1:] if isinstance(table, ImageFolder) and extension == ".txt" else output.drop
    member = split_suffix(str(output.path))[0] + extension
    with atomic_file(output.path, table.paths) as file, packed(file, compression, member) as stream:
        if _is_own(table, extension):
            table.copy_to(rows, stream, drop, extra)
            return
        try:
            _WRITERS[extension](table.export_chunks(rows, drop, extra, extension not in TEXT_WRITERS), stream)
        except (pa.ArrowException, OverflowError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise CoresetError(f"Cannot write {table.name} as {extension}: {cause}. Try another format.") from error


def _own_format(table: Table) -> tuple[str, str]:
    _, extension, compression = split_suffix(f"name{table.suffix}".lower())
    return extension, compression


def _is_own(table: Table, extension: str) -> bool:
    own = _own_format(table)[0]
    return table.can_copy() and _ALIASES.get(extension, extension) == _ALIASES.get(own, own)


def _format(table: Table, output: Output) -> tuple[str, str]:
    """The extension and the compression to write."""
    _, extension, compression = split_suffix(str(output.path).lower())
    if not extension and (compression or is_stream(output.path)):
        extension = _own_format(table)[0] or (".txt" if isinstance(table, ImageFolder) else ".csv")
    if extension not in _WRITERS and not _is_own(table, extension):
        known = ".csv, .tsv, .txt, .jsonl, .json, .parquet, .arrow, .xlsx, .npy or .npz"
        raise CoresetError(f"Cannot tell a format from the name {output.path}. End it in {known}.")
    return extension, compression
