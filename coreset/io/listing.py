"""Which files a folder, a glob or a list of paths stands for."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from coreset.connectors.annotations.documents import absolute
from coreset.connectors.image_folder import IMAGE_SUFFIXES
from coreset.errors import CoresetError, pluralize
from coreset.io.paths import split_suffix
from coreset.io.stores import check_loose, held_out, is_scratch, saved_files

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
    data = list(dict.fromkeys(file for file in files if file in wanted))
    if not data:
        raise CoresetError(f"{given[0]} holds no data files or images.")
    notes = [
        _passed_over(sorted(earlier), "earlier output"),
        _passed_over([f for f in files if f not in wanted and absolute(f) not in annotations], "other file"),
    ]
    if extension(data[0]) not in IMAGE_SUFFIXES:
        data, more_notes = _of_the_table(data, given)
        notes += more_notes
    return data, [note for note in notes if note]


def _of_the_table(files: list[Path], given: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """The files less those that the programs which wrote them would not read with the rest, and notes on those."""
    check_loose(files)
    roots = {root for root in map(_fixed_part, given) if root.is_dir()}
    scratch = {file for file in files for root in roots.intersection(file.parents) if is_scratch(file, root)}
    scratch = set() if len(scratch) == len(files) else scratch.difference(given)
    files = [file for file in files if file not in scratch]
    unseen = set(held_out(files, given[0])) if len(given) == 1 and given[0].is_dir() else set()
    notes = [_passed_over(sorted(scratch), "scratch file")]
    if unseen:
        others = f"{pluralize(len(unseen), 'file')} of other splits, such as {min(unseen).relative_to(given[0])}"
        notes.append(f"Read the training split, and passed over {others}. {given[0] / '*'} reads them all.")
    return [file for file in files if file not in unseen], notes


def _fixed_part(path: Path) -> Path:
    """The folder that a pattern starts from. A folder that exists is taken as it is spelt, brackets and all."""
    return next(part for part in (path, *path.parents) if not is_glob(part))


def expand(pattern: Path) -> list[Path]:
    folder = _fixed_part(pattern)
    names = glob.glob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / name for name in sorted(names)]


def _matches(path: Path) -> list[Path]:
    if found := expand(path) if is_glob(path) else [path]:
        return found
    raise CoresetError(f"No file matches {path}.")


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    """The files in order, less hidden ones and the bookkeeping of Spark and its like."""
    if folder.resolve() in above:
        return
    if saved := saved_files(folder):
        yield from saved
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
    return f"Passed over {pluralize(len(files), kind)}: {names}." if files else ""
