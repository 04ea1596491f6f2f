"""Another data set as the reference: which of the parent's rows are like it, and its own rows to match."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parent import Parent
from coreset.dataset.parts import Encoding, Part
from coreset.dataset.roles import Roles
from coreset.divergence.divergence import normalize
from coreset.errors import CoresetError
from coreset.features.alignment import align, match_names, with_format_of
from coreset.features.cell_values import fold_case
from coreset.features.space import EncodedRows
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.io.table import Table
from coreset.model.reference import FrequencyVectors, Reference
from coreset.optimize.distance import PointCloud, cross_distances
from coreset.optimize.pool import CandidatePool, Metric
from coreset.sampling.planning import Plan

_MOST_TARGET_ROWS, _MOST_TARGET_CELLS = 65_536, 12_000_000
_ANCHORS = 256
_EVERYWHERE = 0.02  # the share of candidates drawn without regard to the target


@dataclass(frozen=True)
class Tilt:
    """How much denser the target is than the parent, in the cells around some of the parent's rows."""

    metric: Metric
    anchors: PointCloud
    ratios: Float64Array
    shares: Float64Array  # each cell's part of the parent, once it is tilted

    def __call__(self, points: EncodedRows) -> Float64Array:
        return self.ratios[self.cells(points)]

    def cells(self, points: EncodedRows | CandidatePool) -> IntArray:
        return _nearest(self.anchors, self.metric, points)


@dataclass(frozen=True)
class Target:
    """The target's rows, or a uniform sample of a large one."""

    part: Part
    tilt: Tilt
    has_classes: bool
    cased: bool

    def class_rows(self, names: list[str]) -> Float64Array | None:
        """Its rows in each of the parent's classes, if it has the label."""
        if not self.has_classes:
            return None
        rows = np.bincount(self._classes(names), minlength=len(names) + 1)[:-1]
        if not rows.any():
            raise CoresetError(
                "--target has none of the data's classes. Remove its label column, or leave out --label."
            )
        return rows.astype(float)

    def counts(self, reference: Reference, plan: Plan | None = None) -> FrequencyVectors:
        """Its frequency vectors, with the class shares of the plan if one is given."""
        return reference.count(self.part.points.bins, self.part.latent, self._mass(plan) if plan else None)

    def pool(self, plan: Plan, candidates: CandidatePool, are_all: bool) -> CandidatePool:
        """The target's rows as reference, in no stratum. Of several rounds, each takes its share of every cell."""
        points, mass = self.part.points, self._mass(plan)
        if not are_all:
            taken = np.bincount(self.tilt.cells(candidates), candidates.mass, len(self.tilt.shares))
            mass *= (taken / np.maximum(self.tilt.shares, 1e-300))[self.tilt.cells(points)] + 1e-9
            mass *= candidates.mass.sum() / mass.sum()
        nowhere, nothing, never = np.full(len(mass), -1), np.zeros(len(mass)), np.zeros(len(mass), bool)
        places = points.coordinates, points.levels, points.bins, self.part.latent
        keys = np.zeros((len(candidates.keys), len(mass)), np.uint16)
        return CandidatePool(nowhere, *places, keys, nowhere, mass, nothing, nothing, never, never)

    def _mass(self, plan: Plan) -> Float64Array:
        """Each class weighs as much as it is owed."""
        names, mass = plan.census.class_names, np.ones(len(self.part))
        if (rows := self.class_rows(names)) is not None:
            mass = np.append(plan.quotas.class_shares / np.maximum(rows, 1), 0)[self._classes(names)]
        return mass * (plan.demand.size / (mass.sum() or 1))

    def _classes(self, names: list[str]) -> IntArray:
        """Each row's class among the parent's, or one past the last for a class that the parent lacks."""
        known = {fold_case(name, self.cased): place for place, name in enumerate(names)}
        numbers = np.array([known.get(fold_case(name, self.cased), len(names)) for name in self.part.levels[0]])
        return numbers[self.part.keys[0, self.part.stratum]]


def shared_with(parent: Parent, target: Table) -> Parent:
    """Columns that the target lacks are not matched."""
    names = tuple(match_names(parent.wishes.names, target.schema.names))
    if not names:
        raise CoresetError(f"--target {target.name} has none of the matched columns of {parent.table.name}.")
    label = parent.label if parent.label in names else None
    return replace(parent, wishes=replace(parent.wishes, names=names, label=label))


def read_target(table: Table, parent: EncodedParent) -> Target:
    encoding, reference = parent.encoding, parent.reference
    aligned = align(reference.space, table)
    if lacking := [column.name for column in reference.space.matched if column.name not in aligned.sources]:
        raise CoresetError(f'Column "{lacking[0]}" of {table.name} does not hold what the data\'s does. Try --ignore.')
    pairs = match_names([key.column.name for key in encoding.roles.keys[:1]], table.schema.names)
    names = list(dict.fromkeys([*aligned.sources.values(), *pairs.values()]))
    sample, keys = TableSample(table, names, _MOST_TARGET_ROWS, _MOST_TARGET_CELLS), []
    for key, name in zip(encoding.roles.keys, pairs.values(), strict=False):
        keys.append(replace(key, column=replace(with_format_of(key.column, sample, name) or key.column, name=name)))
    respelt = replace(reference, space=aligned.space)
    part = Encoding(table, respelt, aligned.sources, encoding.means, Roles(tuple(keys)))(sample.cells, 0)
    return Target(part, _tilt(part.points, parent), bool(keys), any(key.column.case_sensitive for key in keys))


def _tilt(target: EncodedRows, parent: EncodedParent) -> Tilt:
    """Half of the anchors are the parent's rows nearest to the target's, so the cells are fine where it is dense."""
    encoding, metric = parent.encoding, parent.metric
    ours = metric.shared_cloud(encoding.points(TableSample(encoding.table, encoding.columns).cells))
    theirs = metric.shared_cloud(target)
    some = theirs.take(stratified_rows(len(theirs), _ANCHORS // 2))
    nearest = np.hstack(list(cross_distances(some, ours))).argmin(1)
    anchors = ours.take(np.union1d(nearest, stratified_rows(len(ours), _ANCHORS // 2)))
    ours_in = sum(parent.passes.run("Counting", partial(_rows_in_cells, anchors, metric)), np.zeros(len(anchors)))
    theirs_in = np.bincount(_nearest(anchors, metric, target), minlength=len(anchors))
    ratios = normalize(theirs_in) / np.maximum(normalize(ours_in), 1e-300) * (ours_in > 0) + _EVERYWHERE
    return Tilt(metric, anchors, ratios, normalize(ratios * ours_in))


def _rows_in_cells(anchors: PointCloud, metric: Metric, part: Part, _: None) -> IntArray:
    return np.bincount(_nearest(anchors, metric, part.points), minlength=len(anchors))


def _nearest(anchors: PointCloud, metric: Metric, points: EncodedRows | CandidatePool) -> IntArray:
    return np.concatenate([apart.argmin(0) for apart in cross_distances(anchors, metric.shared_cloud(points))])
