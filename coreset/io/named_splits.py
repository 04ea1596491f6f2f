"""The splits and configurations of a folder of tables, by the rules of Hugging Face `datasets`.

The first of these that applies names each file's split: the `configs` in the dataset card, the shards' names as in
data/train-00000-of-00002.parquet, a keyword in a folder's name, and a keyword in the file's name.

We depart from `datasets` where it would silently lose or repeat rows. One keyword alone names no split, since a
train is also a vehicle. A folder named key=value is data. And folders that each hold their own splits are taken for
configurations, and never joined.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, takewhile
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError
from coreset.io.paths import absolute_path

DATASET_CARD = "README.md"

# The words that name a split in the name of a file or folder, and the split that each one means.
SPLIT_BY_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}

FilesBySplit = dict[str, list[Path]]

_SHARD_NAME = re.compile(r"(?P<split>\w+(?:\.\w+)*)-\d{5}-of-\d{5}.*")
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?)\n---", re.DOTALL)
_MAX_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Configuration:
    """One version of a dataset, such as one of its languages."""

    folder: Path
    files: Sequence[Path]
    declared_splits: FilesBySplit | None = None  # Without these, the names of the files tell their splits.


def default_configuration(root: Path, files: Sequence[Path]) -> Configuration | None:
    """Return the configuration that the folder's dataset card makes the default, or None if it declares none.

    Only those whose files have been downloaded count. If several remain and none is the default, they are refused.
    """
    card = root / DATASET_CARD
    try:
        entries = {str(entry["config_name"]): entry for entry in _read_config_entries(card)}
        declared = {name: _resolve_entry(entry, root, files) for name, entry in entries.items()}
    except (KeyError, TypeError, AttributeError) as error:
        raise CoresetError(f'The "configs" in {card} do not follow the Hugging Face format. Fix them.') from error
    present = {name: configuration for name, configuration in declared.items() if configuration.files}
    defaults = [name for name in present if len(present) == 1 or name == "default" or entries[name].get("default")]
    if len(defaults) == 1:
        return present[defaults[0]]
    if present:
        raise _several_error(root, "configurations", list(present))
    return None


def _read_config_entries(card: Path) -> list[dict[str, Any]]:
    front_matter = _FRONT_MATTER.match(card.read_text("utf-8-sig", "replace")) if card.is_file() else None
    if not front_matter or not re.search(r"^configs:", front_matter[1], re.MULTILINE):
        return []
    import yaml

    try:
        entries = yaml.safe_load(front_matter[1])["configs"] or []
    except yaml.YAMLError as error:
        raise CoresetError(f"The header of {card} is not valid YAML. Fix it, or give the files to read.") from error
    return [entry for entry in entries if not isinstance(entry, str)]  # Old cards list only the names.


def _resolve_entry(entry: Mapping[str, Any], root: Path, files: Sequence[Path]) -> Configuration:
    """`data_files` is a pattern or a list of patterns for the training split, or a list with an item for each split."""
    folder = root / (entry.get("data_dir") or "")
    data_files = entry.get("data_files")
    if data_files is None:
        return Configuration(folder, [file for file in files if folder in file.parents])
    if isinstance(data_files, list) and any(isinstance(item, dict) for item in data_files):
        data_files = {item["split"]: item["path"] for item in data_files}
    patterns_by_split = data_files if isinstance(data_files, dict) else {"train": data_files}
    listed = set(files)
    splits = {}
    for split, patterns in patterns_by_split.items():
        matches = [
            folder / name
            for pattern in (patterns if isinstance(patterns, list) else [patterns])
            for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        ]
        splits[str(split)] = [file for file in dict.fromkeys(matches) if file in listed]
    return Configuration(folder, [file for files in splits.values() for file in files], splits)


def find_splits(configuration: Configuration, files: Sequence[Path]) -> tuple[str, FilesBySplit]:
    """Return the name of the split to read, which is the training split or the only one, and the files of each."""
    root = configuration.folder
    if configuration.declared_splits is None:
        splits = _splits_by_names(root, files)
    else:
        usable = set(files)
        splits = {name: [*filter(usable.__contains__, paths)] for name, paths in configuration.declared_splits.items()}
        splits = {name: paths for name, paths in splits.items() if paths}
    if not splits:
        return "train", {"train": list(files)}
    if len(splits) > 1 and "train" not in splits:
        raise _several_error(root, "splits", list(splits))
    name = "train" if "train" in splits else next(iter(splits))
    if configuration.declared_splits is None:
        _check_one_configuration(root, splits[name])
    return name, splits


def _splits_by_names(root: Path, files: Sequence[Path]) -> FilesBySplit:
    paths = [file.relative_to(root) for file in files]
    if (root / "dataset_dict.json").is_file():  # `DatasetDict.save_to_disk` makes a folder for each split.
        return _group(files, [path.parts[0] for path in paths])

    shard_splits = [match["split"] if (match := _SHARD_NAME.fullmatch(path.name)) else "" for path in paths]
    shards = _group(files, shard_splits)
    in_data_folder = [absolute_path(file.parent).name == "data" for file in files]
    data_shards = _group([*compress(files, in_data_folder)], [*compress(shard_splits, in_data_folder)])
    shards = data_shards or shards
    if len(data_shards) > 1 or any(map(_keyword_split, shards)):
        return shards if "train" in shards or len(shards) == 1 else _by_keyword_if_distinct(shards)

    by_folder = [_keyword_split(*path.parts[:-1]) for path in paths]
    by_any_name = [_keyword_split(*path.parts) for path in paths]
    for names in (by_folder, by_any_name):
        if len(splits := _group(files, names)) > 1:
            return splits
    return {}


def _by_keyword_if_distinct(shards: FilesBySplit) -> FilesBySplit:
    """Shards such as shop.train-00000-of-00001 are the training split, unless others have that keyword too."""
    renamed = {_keyword_split(name) or name: files for name, files in shards.items()}
    return renamed if len(renamed) == len(shards) else shards


def _group(files: Sequence[Path], splits: Sequence[str]) -> FilesBySplit:
    """Group the files by their splits. A file whose split is "" has none."""
    groups = defaultdict(list)
    for file, split in zip(files, splits, strict=True):
        if split:
            groups[split].append(file)
    return dict(groups)


def _keyword_split(*names: str) -> str:
    """Return the split that these names mention last, or "" if they mention none."""
    words = [word for name in names if "=" not in name for word in re.split(r"[-._ \d]+", name.lower())]
    return next((SPLIT_BY_WORD[word] for word in reversed(words) if word in SPLIT_BY_WORD), "")


def _check_one_configuration(root: Path, files: Sequence[Path]) -> None:
    """Refuse a split that several folders each have. Those named key=value, or by a number or date, are partitions."""
    configurations = set()
    for folder in {file.parent.relative_to(root) for file in files}:
        above_split = takewhile(lambda name: not _keyword_split(name), folder.parts)
        configurations.add("/".join(name for name in above_split if "=" not in name and not name[0].isdigit()) or ".")
    if len(configurations) > 1:
        raise _several_error(root, "configurations", list(configurations))


def _several_error(root: Path, noun: str, names: list[str]) -> CoresetError:
    shown = ", ".join(sorted(names)[:_MAX_NAMES_SHOWN]) + (", ..." if len(names) > _MAX_NAMES_SHOWN else "")
    return CoresetError(f"{root} holds the {noun} {shown}. Give the folder of one, or a glob of the files to read.")
