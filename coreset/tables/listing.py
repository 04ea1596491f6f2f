"""Which files a folder, a glob or a list of paths stands for."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from coreset.errors import CoresetError
from coreset.tables.annotations.documents import absolute
from coreset.tables.formats.images import IMAGE_SUFFIXES
from coreset.tables.storage import split_suffix
from coreset.tables.table import counted

# A folder's data are its files of the first of these families that it has. The rest, a README say, are strays.
_FAMILIES = (
    {".parquet", ".pq"},
    {".arrow", ".feather", ".ipc"},
    {".jsonl", ".ndjson"},
    {".csv", ".tsv"},
    {".npy", ".npz"},
    {".xlsx", ".xlsm", ".xls", ".ods"},
    {".json"},
    {".txt", ".dat", ".data", ".tab"},
)
DATA_SUFFIXES = frozenset().union(*_FAMILIES)

AND_THE_REST = " and the rest"  # ends the name of a table of several paths


def extension(path: Path | str) -> str:
    return split_suffix(str(path))[1].lower()


def is_glob(path: Path) -> bool:
    return bool(re.search(r"[*?\[]", str(path))) and not os.path.lexists(path)


def list_files(given: Sequence[Path], annotations: Collection[Path] = ()) -> tuple[list[Path], list[str]]:
    """The files to read, in order, and notes on those that are passed over."""
    named = [found for path in given for found in _matches(path)]
    listed = [file for path in named for file in (_walk(path, set()) if path.is_dir() else [path])]
    # An earlier output is read only if nothing else is named, or from a folder that is itself named.
    earlier = {file for file in listed if _is_output(file, named)} if listed[1:] else set()
    earlier = set() if len(earlier) == len(listed) else earlier
    files = [file for file in listed if file not in earlier]
    wanted = set(named) | set(_family(files))
    notes = [
        _passed_over(sorted(earlier), "earlier output"),
        _passed_over([f for f in files if f not in wanted and absolute(f) not in annotations], "other file"),
    ]
    if not wanted.intersection(files):
        raise CoresetError(f"{given[0]} holds no data files or images.")
    return list(dict.fromkeys(file for file in files if file in wanted)), [note for note in notes if note]


def _matches(path: Path) -> list[Path]:
    if not is_glob(path):
        return [path]
    if found := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        return list(map(Path, found))
    raise CoresetError(f"No file matches {path}.")


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    """The files in order, less hidden ones and the bookkeeping of Spark and its like."""
    if folder.resolve() in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise CoresetError(f"Cannot read {folder}: {error.strerror}.") from error
    for entry in entries:
        if not re.match(r"\.|__MACOSX$|_(SUCCESS|temporary|delta_log|(common_)?metadata)$", entry.name):
            yield from _walk(Path(entry), above | {folder.resolve()}) if entry.is_dir() else [Path(entry)]


def _is_output(file: Path, named: Sequence[Path]) -> bool:
    if ".coreset" not in str(file):
        return False
    root = next((path for path in named if path in file.parents), file.parent)
    return any(re.search(r"\.coreset(\.|$)", part) for part in file.relative_to(root).parts)


def _family(files: Sequence[Path]) -> list[Path]:
    kinds = [extension(file) for file in files]
    family = next((family for family in _FAMILIES if not family.isdisjoint(kinds)), set())
    images = [file for file, kind in zip(files, kinds, strict=True) if kind in IMAGE_SUFFIXES]
    tables = [file for file, kind in zip(files, kinds, strict=True) if kind in family]
    has_captions = ".txt" in family or ".json" in family
    return images if len(images) > len(tables) or (images and has_captions) else tables


def _passed_over(files: Sequence[Path], kind: str) -> str:
    names = ", ".join(file.name for file in files[:3]) + (", ..." if files[3:] else "")
    return f"Passed over {counted(len(files), kind)}: {names}." if files else ""
