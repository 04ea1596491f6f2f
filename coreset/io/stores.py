"""Folders that other programs keep, in which not every file holds rows of the table."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from coreset.errors import CoresetError

DELTA_LOG = "_delta_log"
SAVED_STATE = "state.json"

# These keep deleted rows in their folders, and only a log says which files count. Each has a pattern that marks it.
_LOGGED = {
    "Delta": DELTA_LOG,
    "Iceberg": "metadata/[v0-9]*.metadata.json*",
    "Hudi": ".hoodie",
    "Paimon": "snapshot/snapshot-[0-9]*",
}
LOG_FOLDERS = [pattern.partition("/")[0] for pattern in _LOGGED.values()]
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test", "eval": "test"}
_SPLITS |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")


def check_loose(files: Sequence[Path]) -> None:
    """Refuse files that lie, at any depth, in a table that a log governs."""
    holders = {Path(os.path.abspath(folder)) for folder in {file.parent for file in files}}  # noqa: PTH100
    for folder in sorted(holders.union(*(holder.parents for holder in holders))):
        if kind := next((kind for kind, pattern in _LOGGED.items() if any(folder.glob(pattern))), None):
            way_out = "Name that folder alone." if kind == "Delta" else "Export its current rows to Parquet."
            fault = f"{folder} is a table in the {kind} format, whose files hold deleted rows too"
            raise CoresetError(f"{fault}. {way_out}")


def saved_files(folder: Path) -> list[Path] | None:
    """The files of a data set that Hugging Face saved in this folder, if it did. Others there are caches."""
    try:
        state = json.loads((folder / SAVED_STATE).read_bytes())
        return [folder / Path(entry["filename"]).name for entry in state["_data_files"]]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def is_scratch(file: Path, root: Path) -> bool:
    """Spark, Hive and Arrow start with _ what is no part of the table, and Hugging Face leaves caches beside it."""
    *folders, name = file.relative_to(root).parts
    is_in_scratch = any(folder.startswith("_") and "=" not in folder for folder in folders)
    return is_in_scratch or bool(re.fullmatch(r"_.*\.parquet|cache-[0-9a-f]{16}.*\.arrow", name))


def held_out(files: Sequence[Path], root: Path) -> list[Path]:
    """Where a folder keeps one data set's splits, the files of all but the training split."""
    if (root / "dataset_dict.json").is_file():
        splits = {file: file.relative_to(root).parts[0] for file in files}
    else:
        splits = {file: _split_of(file.relative_to(root)) for file in files}
    names = sorted(set(splits.values()))
    if "train" in names:
        return [file for file, split in splits.items() if split not in ("train", "")]
    if len(names) > 1 and "" not in names:
        raise CoresetError(f"{root} holds the splits {', '.join(names)}. Name the files or the folder of one.")
    return []


def _split_of(path: Path) -> str:
    """The split that the last such word in a path names. A folder such as split=test is a column instead."""
    words = re.split(r"[-._ /\d]+", path.as_posix().lower())
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), "")
