"""Plan where the parts of a split are written, and which files of an earlier split are removed.

A *stale* part is one that the new split does not replace, such as a validation set when the new split has none. It must
not stay, since its rows are now in the training set. A file's name is not enough evidence to delete it, so it is
removed only if its rows show that it is such a part. Otherwise the split is refused.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option
from coreset.io.atomic import (
    as_bucket_url,
    check_not_input,
    check_parent_folder,
    is_missing_folder,
    output_exists,
    path_in,
)
from coreset.io.listing import PART_NAME
from coreset.io.paths import as_local
from coreset.io.table import FolderTable, Table
from coreset.io.write import Output, check_output, default_output, names_folder
from coreset.runtime.storage import recording_inputs
from coreset.sources import open_table

PathsByPart = dict[str, Path | str]


def plan_outputs(
    table: Table, names: Sequence[str], folder: Path | str, force: bool
) -> tuple[PathsByPart, list[Path | str]]:
    """Return each part's path, and the stale parts to remove. Refuse if either cannot be done."""
    if not names_folder(Output(folder)) and not Path(as_local(folder)).is_dir():
        raise CoresetError(f"A split writes a file for each part, so it cannot write to {folder}. Name a folder.")
    paths = {name: path_in(folder, default_output(table, name)) for name in names}
    if is_missing_folder(folder):
        check_parent_folder(Path(as_local(folder)))
        return paths, []
    for path in paths.values():
        check_output(table, Output(path, force))
    earlier = _find_earlier_parts(table, folder)
    stale_names = [name for name in earlier if name not in names]
    if isinstance(table.original, FolderTable):
        for name in stale_names:  # A folder is removed only if it could be replaced.
            check_output(table, Output(earlier[name], force=True))
    elif stale_names:
        stale_names = _prove_stale(table.original, earlier, stale_names)
    stale = [earlier[name] for name in stale_names]
    for path in stale:
        check_not_input(path, table.inputs)
    if stale and not force:
        raise CoresetError(
            f"{stale[0]} is left over from an earlier split. Add ", Option("force", True), " to remove it."
        )
    return paths, stale


def assign_roles(name: str, names: Sequence[str]) -> dict[str, list[str]]:
    """Return the training, validation and test parts that a config file, such as YOLO's, lists in this part's folder.

    A fold's own folder names that fold for validation.
    """
    folds = [other for other in names if re.fullmatch(r"fold\d+", other)]
    fold, _, side = name.partition(".")
    if side:
        roles = {"train": [f"{fold}.train"], "val": [f"{fold}.test"]}
    elif name in folds:
        roles = {"train": [other for other in folds if other != name], "val": [name]}
    else:
        roles = {"train": folds or ["train"], "val": ["validation"]}
    return {role: parts for role, parts in (roles | {"test": ["test"]}).items() if parts[0] in names}


def _find_earlier_parts(table: Table, folder: Path | str) -> PathsByPart:
    """Return what the folder holds under a name that some split of this table would write."""

    def existing(names: Collection[str]) -> PathsByPart:
        paths = {name: path_in(folder, default_output(table, name)) for name in names}
        return {name: path for name, path in paths.items() if output_exists(path)}

    if not as_bucket_url(folder):
        matches = (PART_NAME.fullmatch(path.name) for path in Path(as_local(folder)).iterdir())
        return existing(sorted({match["part"] for match in matches if match}))
    # Writing to a bucket needs no right to list it, so each name is tried.
    parts = existing(["train", "validation", "test"])
    for number in count(1):
        folds = existing([f"fold{number}", f"fold{number}.train", f"fold{number}.test"])
        if not folds:
            break
        parts |= folds
    return parts


def _prove_stale(table: Table, earlier: PathsByPart, names: Sequence[str]) -> list[str]:
    """Return those of the named files that are parts of one earlier split of this table.

    Such a part holds only unedited rows of the table that no other part has. A file that shares no row with the table
    cannot leak, and stays, unless the other parts come from other data too. Any other file is refused.
    """
    columns, hashes = _hash_parts(table, earlier)
    table_hashes = _hash_rows(table, columns)
    has_table_rows = {name: bool(np.isin(rows, table_hashes).any()) for name, rows in hashes.items()}
    is_same_data = all(has_table_rows.get(name) for name in earlier if name not in names)
    stale = [name for name in names if has_table_rows.get(name, True) or not is_same_data]

    # The folds of a split by time, such as fold1.train, overlap the other parts. No others share a row.
    disjoint = {name: rows for name, rows in hashes.items() if "." not in name}
    unclaimed = _multiset_difference(table_hashes, [rows for name, rows in disjoint.items() if name not in stale])
    for name in stale:
        available = unclaimed if name in disjoint else table_hashes
        if name not in hashes or len(earlier) == 1 or len(_multiset_difference(hashes[name], [available])):
            raise CoresetError(
                f"{earlier[name]} could be mistaken for a part of this split. It is not safe to remove, because it "
                "is not an unedited part of an earlier split. Move it, or write to another folder."
            )
        if name in disjoint:
            unclaimed = _multiset_difference(unclaimed, [hashes[name]])
    return stale


def _hash_parts(table: Table, paths: PathsByPart) -> tuple[list[str], dict[str, IntArray]]:
    """Return the parts' columns, and each part's row hashes. Unreadable files and those of other data are skipped."""
    columns: list[str] = []
    hashes = {}
    for name, path in paths.items():
        with recording_inputs(separately=True), suppress(CoresetError):
            part = open_table(path)
            if set(part.schema.names) <= set(table.schema.names):
                columns = columns or part.schema.names
            if part.schema.names == columns:
                hashes[name] = _hash_rows(part, columns)
    return columns, hashes


def _hash_rows(table: Table, columns: Sequence[str]) -> IntArray:
    """Hash the exact text of each row, so that any edit changes the hash."""
    hashes = [
        np.fromiter(map(hash, zip(*map(_as_text, batch.columns), strict=True)), np.int64)
        for batch in table.batches(table.batch_size, columns=columns)
    ]
    return np.concatenate(hashes)


def _as_text(cells: pa.ChunkedArray) -> list[str]:
    try:
        return [text or "" for text in cells.cast(pa.large_string()).to_pylist()]
    except pa.ArrowException:  # Lists and binary cells have no text of their own.
        return list(map(repr, cells.to_pylist()))


def _multiset_difference(hashes: IntArray, others: Sequence[IntArray]) -> IntArray:
    """Return what is left of the hashes once one has been taken away for each of the others."""
    distinct, counts = np.unique(hashes, return_counts=True)
    for other in map(np.sort, others):
        counts -= np.searchsorted(other, distinct, "right") - np.searchsorted(other, distinct, "left")
    return np.repeat(distinct, np.maximum(counts, 0))
