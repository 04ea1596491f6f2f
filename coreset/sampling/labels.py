"""The label as something to learn: what kind it is, its values, and the rows that have none."""

from dataclasses import replace

import numpy as np

from coreset.arrays import Float64Array
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.marks import Marks
from coreset.errors import CoresetError
from coreset.features.cell_values import MISSING, distinct_keys
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import Column, infer_column
from coreset.io.interop import ArrowArray
from coreset.io.value_formats import parse_numbers
from coreset.runtime.compute import check_memory
from coreset.runtime.progress import report_progress

_BYTES_AN_UNLABELLED_ROW = 32


def label_of(encoded: EncodedParent) -> Column:
    """As the model reads it, or else as a sample shows it."""
    parent, space = encoded.parent, encoded.reference.space
    name = str(parent.label)
    if space.label == name and name in space.by_name and space.by_name[name].kind != "ignored":
        return space.by_name[name]
    return infer_column(TableSample(parent.table, [name]), name, replace(parent.wishes, forced=frozenset([name])))


def has_classes(label: Column) -> bool:
    return label.kind not in ("number", "date")


def label_values(cells: ArrowArray, label: Column) -> Float64Array:
    """The numbers, or the classes numbered as first seen. A row with no label has NaN."""
    if has_classes(label):
        which, names = distinct_keys(cells, label.format, label.case_sensitive)
        return np.array([np.nan if name == MISSING else number for number, name in enumerate(names)])[which]
    numbers = parse_numbers(cells, label.format)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def without_unlabelled(marks: Marks, encoded: EncodedParent, size: int) -> Marks:
    """Nothing can be learnt from a row with no label, so it is as if the parent lacked it, unless it must be kept."""
    table, label = encoded.parent.table, label_of(encoded)
    found = []
    for start, batch in zip(encoded.passes.starts, table.batches(encoded.passes.rows, 0, [label.name]), strict=True):
        found.append(start + np.flatnonzero(np.isnan(label_values(batch[label.name], label))))
        check_memory(_BYTES_AN_UNLABELLED_ROW * sum(map(len, found)), encoded.resources.memory, "--for training")
        report_progress("Reading the label", start + len(batch), table.row_count)
    unlabelled = np.setdiff1d(np.concatenate(found), marks.pinned, assume_unique=True)
    if size > (usable := table.row_count - len(unlabelled)):
        raise CoresetError(
            f'--for training takes only rows with a label, and {usable:,} have a value of "{label.name}". '
            f"That is fewer than --size {size:,}."
        )
    return replace(marks, removed=np.union1d(marks.removed, unlabelled), unlabelled=len(unlabelled))
