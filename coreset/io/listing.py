"""Which files hold the rows, when the input is a folder, a glob or a list of paths.

Folders also hold files that are not rows of the table: a README, our own earlier outputs, the temporary files of Spark,
the caches and held-out splits of Hugging Face. Those are skipped with a note. Files of a table that has a transaction
log are refused, since they may hold deleted rows.
"""

import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from coreset.errors import CoresetError, pluralize
from coreset.io.atomic import register_inputs
from coreset.io.paths import (
    DATA_SUFFIXES,
    DELTA_LOG,
    IMAGE_SUFFIXES,
    SUFFIXES_BY_FORMAT,
    absolute_path,
    extension_of,
    is_glob,
    split_suffix,
)

HUGGING_FACE_STATE = "state.json"  # `Dataset.save_to_disk` lists its data files in this file.

# The words that name a split in the name of a file or folder, and the split that each one means.
SPLIT_BY_WORD = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
    "eval": "test",
}

# `split` gives its parts such names as shop.train.csv and shop.fold2.test.csv.gz.
PART_NAME = re.compile(
    r"(?P<stem>.+?)\.(?P<part>train|validation|test|fold\d+(?:\.train|\.test)?)"
    r"(?P<suffix>(?:\.(?!train$|validation$|test$)\w+)?(?:\.(?:gz|bz2|zst|xz|zip))?)"
)

# The table formats that have a transaction log, each with a glob that matches its log within the table's folder.
_LOG_GLOB_BY_FORMAT = {
    "Delta": DELTA_LOG,
    "Iceberg": "metadata/[v0-9]*.metadata.json*",
    "Hudi": ".hoodie",
    "Paimon": "snapshot/snapshot-[0-9]*",
}
LOG_FOLDERS = [pattern.partition("/")[0] for pattern in _LOG_GLOB_BY_FORMAT.values()]

# Hidden files, and the bookkeeping of macOS, Spark and Delta, are left out without a note.
_IGNORED_NAME = re.compile(r"\.|__MACOSX$|_(SUCCESS|temporary|delta_log|(common_)?metadata)$")


def list_files(given: Sequence[Path], annotation_files: Collection[Path] = ()) -> tuple[list[Path], list[str]]:
    """Return the files to read, in order, and notes about those that were skipped.

    The `annotation_files` of images are read in another way, so no note calls them skipped.
    """
    named = [match for path in given for match in _resolve_glob(path)]
    listed = [file for path in named for file in (_walk(path, set()) if path.is_dir() else [path])]

    earlier_outputs = {file for file in listed if _is_earlier_output(file, named)}
    if len(listed) == 1 or len(earlier_outputs) == len(listed):  # With nothing else to read, they are the data.
        earlier_outputs = set()
    earlier_outputs |= _earlier_parts([file for file in listed if file not in earlier_outputs])
    candidates = [file for file in listed if file not in earlier_outputs]

    wanted = {*named, *_files_of_main_format(candidates)}
    files = list(dict.fromkeys(file for file in candidates if file in wanted))
    if not files:
        raise CoresetError(f"{given[0]} holds no data files or images.")
    others = [file for file in candidates if file not in wanted and absolute_path(file) not in annotation_files]
    notes = _note_skipped(sorted(earlier_outputs), "earlier output") + _note_skipped(others, "other file")
    if extension_of(files[0]) in IMAGE_SUFFIXES:
        return files, notes

    _check_no_transaction_log(files)
    files, temporary_notes = _skip_temporary_files(files, given)
    files, split_notes = _skip_held_out_splits(files, given)
    return files, notes + temporary_notes + split_notes


def expand_glob(pattern: Path) -> list[Path]:
    """Return the paths that match a pattern, in sorted order."""
    folder = _glob_root(pattern)
    names = glob.glob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / name for name in sorted(names)]


def _glob_root(pattern: Path) -> Path:
    """Return the folder that a pattern starts from. The name of a folder that exists is literal, even with brackets."""
    return next(path for path in (pattern, *pattern.parents) if not is_glob(path))


def _resolve_glob(path: Path) -> list[Path]:
    if not is_glob(path):
        return [path]
    if matches := expand_glob(path):
        return matches
    raise CoresetError(f"No file matches {path}.")


def _walk(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    """Yield the files below a folder, in sorted order. `ancestors` stops a link from leading round in a circle."""
    if folder.resolve() in ancestors:
        return
    if saved_files := _hugging_face_files(folder):
        yield from saved_files
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise CoresetError(f"Cannot read {folder}: {error.strerror}.") from error
    for entry in entries:
        if _IGNORED_NAME.match(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(Path(entry), ancestors | {folder.resolve()})
        else:
            yield Path(entry)


def _hugging_face_files(folder: Path) -> list[Path]:
    """Return the files of the dataset that Hugging Face saved in this folder, if any. Other files there are caches."""
    try:
        state = json.loads((folder / HUGGING_FACE_STATE).read_bytes())
        return [folder / Path(entry["filename"]).name for entry in state["_data_files"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def _is_earlier_output(file: Path, named: Sequence[Path]) -> bool:
    """Return whether the file or a folder above it has .coreset in its name. A folder that was named does not count."""
    if ".coreset" not in str(file):
        return False
    root = next((path for path in named if path in file.parents), file.parent)
    return any(re.search(r"\.coreset(\.|$)", name) for name in file.relative_to(root).parts)


def _earlier_parts(files: Sequence[Path]) -> set[Path]:
    """Return the parts that `split` wrote, such as shop.train.csv and shop.test.csv, if their source is listed too."""
    parts_by_split = defaultdict(list)
    for file in files:
        if match := PART_NAME.fullmatch(file.name):
            parts_by_split[file.parent, match["stem"], match["suffix"]].append(file)
    earlier = set()
    for (_, stem, suffix), parts in parts_by_split.items():
        if len(parts) > 1 and suffix:
            sources = [file for file in files if _may_be_source(file, stem, extension_of(parts[0]))]
            # A small file beside a published split, such as a list of its classes, cannot have held the split's rows.
            if sources and 2 * sum(map(_size, sources)) >= max(map(_size, parts)):
                earlier.update(parts)
    return earlier


def _may_be_source(file: Path, stem: str, extension: str) -> bool:
    """Return whether parts with this stem and extension may have been named after the file, its folder or its glob."""
    file_stem, file_extension, _ = split_suffix(file.name)
    if file_stem == stem:
        return file_extension.lower() in DATA_SUFFIXES
    is_same_format = any({extension, file_extension.lower()} <= suffixes for suffixes in SUFFIXES_BY_FORMAT)
    if not is_same_format and (file_extension or extension != ".parquet"):
        return False
    if file_stem.startswith(f"{stem}.") or PART_NAME.fullmatch(file.name):  # This is one more part, as a.dev.csv is.
        return False
    return file_stem.startswith(stem) or stem in ("data", *absolute_path(file).parent.parts)


def _size(file: Path) -> int:
    return file.stat().st_size if file.is_file() else 0


def _files_of_main_format(files: Sequence[Path]) -> list[Path]:
    """Return either the images, or the files of the most preferred tabular format that is present."""
    extensions = [extension_of(file) for file in files]
    table_suffixes = next((suffixes for suffixes in SUFFIXES_BY_FORMAT if not suffixes.isdisjoint(extensions)), set())
    images = [file for file, extension in zip(files, extensions, strict=True) if extension in IMAGE_SUFFIXES]
    tables = [file for file, extension in zip(files, extensions, strict=True) if extension in table_suffixes]
    tables_may_be_annotations = ".txt" in table_suffixes or ".json" in table_suffixes
    if len(images) > len(tables) or (images and tables_may_be_annotations):
        return images
    return tables


def _note_skipped(files: Sequence[Path], noun: str) -> list[str]:
    """Return one note that names the first few of these files, or no note if there are none."""
    if not files:
        return []
    names = ", ".join(file.name for file in files[:3])
    ellipsis = ", ..." if len(files) > 3 else ""
    return [f"Passed over {pluralize(len(files), noun)}: {names}{ellipsis}."]


def _check_no_transaction_log(files: Sequence[Path]) -> None:
    """Refuse files that lie, at any depth, in a table whose log says which of its files are current."""
    folders = {absolute_path(folder) for folder in {file.parent for file in files}}
    ancestors = {ancestor for folder in folders for ancestor in folder.parents}
    for folder in sorted(folders | ancestors):
        for table_format, log_glob in _LOG_GLOB_BY_FORMAT.items():
            if any(folder.glob(log_glob)):
                advice = "Name that folder alone." if table_format == "Delta" else "Export its current rows to Parquet."
                raise CoresetError(
                    f"{folder} is a table in the {table_format} format, whose files hold deleted rows too. {advice}"
                )


def _skip_temporary_files(files: list[Path], given: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """Leave out other programs' temporary files, unless they were named or there is nothing else."""
    roots = {root for root in map(_glob_root, given) if root.is_dir()}
    temporary = {file for file in files for root in roots.intersection(file.parents) if _is_temporary(file, root)}
    if len(temporary) == len(files):
        return files, []
    temporary.difference_update(given)
    return [file for file in files if file not in temporary], _note_skipped(sorted(temporary), "scratch file")


def _is_temporary(file: Path, root: Path) -> bool:
    """Spark, Hive and Arrow ignore names that start with an underscore, and Hugging Face names its caches by a hash."""
    *folder_names, name = file.relative_to(root).parts
    is_in_temporary_folder = any(folder.startswith("_") and "=" not in folder for folder in folder_names)
    return is_in_temporary_folder or bool(re.fullmatch(r"_.*\.parquet|cache-[0-9a-f]{16}.*\.arrow", name))


def _skip_held_out_splits(files: list[Path], given: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """If one folder was named and it holds the splits of a dataset, leave out all but the training split."""
    root = given[0]
    if len(given) > 1 or not root.is_dir():
        return files, []
    held_out = _held_out_files(files, root)
    if not held_out:
        return files, []
    register_inputs(held_out)
    note = (
        f"Read the training split, and passed over {pluralize(len(held_out), 'file')} of other splits, "
        f"such as {min(held_out).relative_to(root)}. {root / '*'} reads them all."
    )
    return [file for file in files if file not in held_out], [note]


def _held_out_files(files: Sequence[Path], root: Path) -> set[Path]:
    """Return the files of splits other than training. Several splits of which none is for training are refused."""
    if (root / "dataset_dict.json").is_file():
        split_by_file = {file: file.relative_to(root).parts[0] for file in files}
    else:
        split_by_file = {file: _split_named_by(file.relative_to(root)) for file in files}
    splits = sorted(set(split_by_file.values()))
    if "train" in splits:
        return {file for file, split in split_by_file.items() if split not in ("train", "")}
    if len(splits) > 1 and "" not in splits:
        raise CoresetError(f"{root} holds the splits {', '.join(splits)}. Name the files or the folder of one.")
    return set()


def _split_named_by(path: Path) -> str:
    """Return the split that a path names last, or "" if it names none. A folder such as split=test names none."""
    words = re.split(r"[-._ /\d]+", path.as_posix().lower())
    return next((SPLIT_BY_WORD[word] for word in reversed(words) if word in SPLIT_BY_WORD), "")
