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
from typing import NamedTuple

from coreset.errors import CoresetError, pluralize
from coreset.io.atomic import lasting_name, register_inputs
from coreset.io.files import InputFile
from coreset.io.named_splits import DATASET_CARD, Configuration, default_configuration, find_splits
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

_HUGGING_FACE_STATE = "state.json"  # `Dataset.save_to_disk` lists its data files in this file.
LISTING_FILES = (_HUGGING_FACE_STATE, DATASET_CARD)  # The listing depends on the content of these.
# `datasets` never takes these for data.
_SETTINGS_FILES = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_MIN_PAIRED_FILES = 3  # Fewer tables with an image each are taken to be data with plots of it.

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


class Listing(NamedTuple):
    files: list[Path]  # These are to be read, in this order.
    notes: list[str]  # These say what was skipped.
    other_splits: Sequence[Sequence[Path | str]] = ()  # Each holds the files of one split that is not read.


def list_files(given: Sequence[Path], annotation_files: Collection[Path] = ()) -> Listing:
    """Choose the files to read. The `annotation_files` of images are read elsewhere, so no note calls them skipped."""
    named = [match for path in given for match in _resolve_glob(path)]
    listed = [file for path in named for file in (_walk(path, set()) if path.is_dir() else [path])]

    earlier_outputs = {file for file in listed if _is_earlier_output(file, named)}
    if len(listed) == 1 or len(earlier_outputs) == len(listed):  # With nothing else to read, they are the data.
        earlier_outputs = set()
    earlier_outputs |= _earlier_parts([file for file in listed if file not in earlier_outputs])
    candidates = [file for file in listed if file not in earlier_outputs]

    is_one_folder = len(given) == 1 and given[0].is_dir()
    configuration = default_configuration(given[0], candidates) if is_one_folder else None
    main_files = _files_of_main_format(configuration.files) if configuration else []
    if not main_files or extension_of(main_files[0]) in IMAGE_SUFFIXES:  # The splits of images are found later.
        configuration, main_files = None, _files_of_main_format(candidates)
    wanted = {*named, *main_files}
    files = list(dict.fromkeys(file for file in candidates if file in wanted))
    if not files:
        raise CoresetError(f"{given[0]} holds no data files or images.")
    others = [file for file in candidates if file not in wanted and absolute_path(file) not in annotation_files]
    notes = _note_skipped(sorted(earlier_outputs), "earlier output") + _note_skipped(others, "other file")
    if extension_of(files[0]) in IMAGE_SUFFIXES:
        return Listing(files, notes)

    _check_no_transaction_log(files)
    _check_not_annotations(files, others)
    if not configuration:
        _check_no_partition_is_skipped(files, others)
    files, temporary_notes = _skip_temporary_files(files, given)
    if not is_one_folder:
        return Listing(files, notes + temporary_notes)
    return _choose_split(configuration or Configuration(given[0], files), files, notes + temporary_notes)


def may_be_parquet(file: Path) -> bool:
    """Hive, Trino and Athena give their files no extension, and Spark sometimes one such as .c000."""
    return bool(re.fullmatch(r"|\.(parq|snappy|c?\d[\w-]*)", file.suffix))


def _format_extension(file: Path) -> str:
    """Return the extension that tells the file's format, which for Parquet may be missing from its name."""
    suffix = file.suffix.lower()
    if suffix in IMAGE_SUFFIXES or suffix == ".txt":  # A dataset of images may have millions of these.
        return suffix
    if may_be_parquet(file) and file.is_file() and InputFile(file).signature.startswith(b"PAR1"):
        return ".parquet"
    return "" if file.name in _SETTINGS_FILES else extension_of(file)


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
        state = json.loads((folder / _HUGGING_FACE_STATE).read_bytes())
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
    earlier = _earlier_part_folders(files)
    for (_, stem, suffix), parts in parts_by_split.items():
        if len(parts) > 1 and suffix:
            sources = [file for file in files if _may_be_source(file, stem, extension_of(parts[0]))]
            # A small file beside a published split, such as a list of its classes, cannot have held the split's rows.
            if sources and 2 * sum(map(_size, sources)) >= max(map(_size, parts)):
                earlier.update(parts)
    return earlier


def _earlier_part_folders(files: Sequence[Path]) -> set[Path]:
    """Return the files in folders of images such as pets.train and pets.test, if images in pets are listed too."""
    leaves = {file.parent for file in files if file.suffix.lower() in IMAGE_SUFFIXES}
    folders = {folder for leaf in leaves for folder in (leaf, *leaf.parents)}
    parts_by_split = defaultdict(list)
    for folder in folders:
        if (match := PART_NAME.fullmatch(folder.name)) and not match["suffix"]:
            parts_by_split[folder.parent, match["stem"]].append(folder)
    earlier: set[Path] = set()
    for (_, stem), parts in parts_by_split.items():
        other_leaves = [leaf for leaf in leaves if not any(map(leaf.is_relative_to, parts))]
        if len(parts) > 1 and any(stem in leaf.parts for leaf in other_leaves):
            earlier.update(file for file in files if any(map(file.is_relative_to, parts)))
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
    extensions = [_format_extension(file) for file in files]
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
    return [f"Skipped {pluralize(len(files), noun)}: {names}{ellipsis}."]


def _check_no_transaction_log(files: Sequence[Path]) -> None:
    """Refuse files that lie, at any depth, in a table whose log says which of its files are current."""
    folders = {absolute_path(folder) for folder in {file.parent for file in files}}
    ancestors = {ancestor for folder in folders for ancestor in folder.parents}
    for folder in sorted(folders | ancestors):
        for table_format, log_glob in _LOG_GLOB_BY_FORMAT.items():
            if any(folder.glob(log_glob)):
                advice = (
                    "Give that folder itself." if table_format == "Delta" else "Export its current rows to Parquet."
                )
                raise CoresetError(
                    f"{folder} is a table in the {table_format} format, whose files hold deleted rows too. {advice}"
                )


def _check_not_annotations(files: Sequence[Path], skipped: Sequence[Path]) -> None:
    """Refuse tables that each have an image of the same name, since either may be the data and the other about it."""
    image_by_stem = {file.stem: file for file in skipped if file.suffix.lower() in IMAGE_SUFFIXES}
    stems = {file.stem for file in files}
    if len(stems) >= _MIN_PAIRED_FILES and stems <= image_by_stem.keys():
        table, image = files[0], image_by_stem[files[0].stem]
        root = Path(os.path.commonpath([absolute_path(file) for file in (*files, *image_by_stem.values())]))
        raise CoresetError(
            f"Each table in {root} has an image of the same name, as {table.name} has {image.name}. "
            f'Give "{root}/**/*{image.suffix}" to read the images, or "{root}/**/*{table.suffix}" for the tables.'
        )


def _check_no_partition_is_skipped(files: Sequence[Path], skipped: Sequence[Path]) -> None:
    """Refuse a key=value folder whose files are all in another format than the rest, since its rows would be lost."""
    read_folders = {file.parent for file in files}
    keys = {folder.name.partition("=")[0] for folder in read_folders if "=" in folder.name}
    for file in skipped:
        key, is_partition, _ = file.parent.name.partition("=")
        if is_partition and key in keys and file.parent not in read_folders and _size(file) and file.name[0] != "_":
            raise CoresetError(
                f"{file} is not in the format of {files[0]}, so its partition would be left out. "
                "Convert it, or give the files to read as a glob."
            )


def _skip_temporary_files(files: list[Path], given: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """Leave out other programs' temporary files, unless they were named or there is nothing else."""
    roots = {root for root in map(_glob_root, given) if root.is_dir()}
    temporary = {file for file in files for root in roots.intersection(file.parents) if _is_temporary(file, root)}
    if len(temporary) == len(files):
        return files, []
    temporary.difference_update(given)
    return [file for file in files if file not in temporary], _note_skipped(sorted(temporary), "temporary file")


def _is_temporary(file: Path, root: Path) -> bool:
    """Spark, Hive and Arrow ignore names that start with an underscore, and Hugging Face names its caches by a hash."""
    *folder_names, name = file.relative_to(root).parts
    is_in_temporary_folder = any(folder.startswith("_") and "=" not in folder for folder in folder_names)
    return is_in_temporary_folder or bool(re.fullmatch(r"_.*\.parquet|cache-[0-9a-f]{16}.*\.arrow", name))


def _choose_split(configuration: Configuration, files: list[Path], notes: list[str]) -> Listing:
    """If the folder holds the splits of a dataset, leave out all but the training split."""
    root = configuration.folder
    name, splits = find_splits(configuration, files)
    chosen = splits.pop(name)
    if skipped := set(files).difference(chosen):
        register_inputs(skipped)
        note = (
            f'Read the split "{name}", and skipped {pluralize(len(skipped), "file")} outside it, such as '
            f"{min(skipped).relative_to(root)}. The glob {root / '**' / f'*{chosen[0].suffix}'} reads them all."
        )
        notes = [*notes, note]
    return Listing(chosen, notes, [[*map(lasting_name, split)] for split in splits.values()])
