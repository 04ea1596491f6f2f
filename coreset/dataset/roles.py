"""Columns that steer the choice instead of being matched: classes, strata, weights, groups and certainty."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import Float64Array, splitmix64
from coreset.dataset.certainty import Certainty
from coreset.dataset.parent import Parent
from coreset.errors import CoresetError
from coreset.features.cell_values import MISSING, distinct_keys, hash_cells
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import Column, infer_column
from coreset.io.value_formats import ValueFormat, parse_numbers

_QUANTILES = 10


@dataclass(frozen=True)
class Key:
    """A column whose values, or whose quantiles, part the rows into strata."""

    column: Column
    edges: tuple[float, ...] | None = None

    def levels(self, batch: pa.Table) -> tuple[NDArray[np.integer], list[str]]:
        """Which level each row has, and their names."""
        cells = batch[self.column.name]
        if self.edges is None:
            return distinct_keys(cells, self.column.format, self.column.case_sensitive)
        values = parse_numbers(cells, self.column.format)
        names = [f"({low:.10g}, {high:.10g}]" for low, high in pairwise([-np.inf, *self.edges, np.inf])]
        return np.where(np.isnan(values), len(names), np.searchsorted(self.edges, values)), [*names, MISSING]


@dataclass(frozen=True)
class Roles:
    keys: tuple[Key, ...] = ()  # the first one's levels are the classes
    weights: Column | None = None
    group: Column | None = None
    certainty: Certainty | None = None

    @property
    def names(self) -> list[str]:
        names = [column.name for column in (*(key.column for key in self.keys), self.weights, self.group) if column]
        return [*names, *self.certainty.spellings] if self.certainty else names

    def certainty_in(self, batch: pa.Table) -> tuple[Float64Array | None, Float64Array | None]:
        """Each row's certainty, and the factor in its chance."""
        if self.certainty is None:
            return None, None
        values = self.certainty.values_in(batch)
        return values, self.certainty.lean(values)

    def weights_in(self, batch: pa.Table, start: int) -> NDArray[np.float64] | None:
        if self.weights is None:
            return None
        weights = parse_numbers(batch[self.weights.name], self.weights.format)
        if len(wrong := np.flatnonzero(~((weights >= 0) & (weights < 1e100)))):
            cell = batch[self.weights.name][int(wrong[0])].as_py()
            found = "empty" if cell in (None, "") else f'"{cell}"'
            raise CoresetError(f"--weights takes numbers of 0 or more, and row {start + wrong[0]:,}'s is {found}.")
        return weights

    def groups_in(self, batch: pa.Table, start: int) -> NDArray[np.uint64] | None:
        """A row with an empty cell is a group of its own. A word such as "null" may be a name, so it is one group."""
        if self.group is None:
            return None
        hashes = hash_cells(batch[self.group.name], self.group.format, self.group.case_sensitive, literally=True)
        return np.where(hashes == 0, splitmix64(~np.arange(start, start + len(batch), dtype=np.uint64)), hashes)


def find_roles(parent: Parent, space: FeatureSpace) -> Roles:
    roles = _strata_weights_and_group(parent, space)
    return replace(roles, certainty=Certainty.of(parent.table, parent.certainty)) if parent.certainty else roles


def _strata_weights_and_group(parent: Parent, space: FeatureSpace) -> Roles:
    """A label gives classes unless it is a number to predict."""
    known = space.by_name.get(parent.label or "") if space.label == parent.label else None
    known = known if known and known.kind != "ignored" else None
    unknown = [
        name for name in (None if known else parent.label, *parent.stratify, parent.weights, parent.group) if name
    ]
    if not unknown:
        return Roles((Key(known),) if known and known.kind == "category" else ())
    sample = TableSample(parent.table, list(dict.fromkeys(unknown)))
    wishes = replace(parent.wishes, label=parent.label, forced=frozenset(unknown))
    found = {name: infer_column(sample, name, wishes) for name in unknown}
    if nested := [name for name in unknown if pa.types.is_nested(sample.cells[name].type)]:
        raise CoresetError(f'Column "{nested[0]}" holds lists, so it cannot give strata, weights or groups.')
    label = known or found.get(parent.label or "")
    keys = [Key(label)] if label and label.kind not in ("number", "date") else []
    keys += [_key(sample, found[name]) for name in parent.stratify if not keys or name != parent.label]
    weights = found.get(parent.weights or "")
    if weights and weights.format.value_type == "text":
        weights = replace(weights, format=ValueFormat("number"))
    return Roles(tuple(keys), weights, found.get(parent.group or ""))


def _key(sample: TableSample, column: Column) -> Key:
    if column.kind not in ("number", "date"):
        return Key(column)
    values = sample.numbers(column.name, column.format)
    values = values[np.isfinite(values)]
    if len(np.unique(values)) <= 2 * _QUANTILES:
        return Key(column)
    return Key(
        column, tuple(np.unique(np.quantile(values, np.arange(1, _QUANTILES) / _QUANTILES, method="lower")).tolist())
    )
