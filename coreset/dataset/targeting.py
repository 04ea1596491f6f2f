"""Another data set as the reference: which of the parent's rows are like it, and its own rows to match."""

from dataclasses import dataclass, replace

import numpy as np

from coreset.dataset.parent import Parent
from coreset.dataset.parts import Encoding, Part, metric_of
from coreset.dataset.roles import Roles
from coreset.errors import CoresetError
from coreset.features.alignment import align, match_names, respell
from coreset.features.keys import fold
from coreset.features.sample import Sample, spread_rows
from coreset.features.space import Points
from coreset.search.distance import Cloud, Metric, cross_distances
from coreset.search.pool import Pool
from coreset.search.shares import Floats, Ints
from coreset.tables.table import Table

_MOST_TARGET_ROWS, _MOST_TARGET_CELLS = 65_536, 12_000_000
_ANCHORS = 256
_EVERYWHERE = 0.02  # the share of candidates drawn without regard to the target


@dataclass(frozen=True)
class Likeness:
    """How much denser the target is than the parent, in the cells around some of the parent's rows."""

    metric: Metric
    anchors: Cloud
    ratios: Floats

    def __call__(self, points: Points) -> Floats:
        return self.ratios[_nearest(self.anchors, self.metric.cloud(points.coordinates, points.bins))]


@dataclass(frozen=True)
class Target:
    """The target's rows, or a uniform sample of a large one."""

    part: Part
    likeness: Likeness
    has_classes: bool
    cased: bool

    def class_rows(self, names: list[str]) -> Floats | None:
        """Its rows in each of the parent's classes, if it has the label."""
        if not self.has_classes:
            return None
        rows = np.bincount(self._classes(names), minlength=len(names) + 1)[:-1]
        if not rows.any():
            raise CoresetError(
                "--target has none of the data's classes. Remove its label column, or leave out --label."
            )
        return rows.astype(float)

    def pool(self, names: list[str], quotas: Floats) -> Pool:
        """As reference only. Each class weighs as much as its quota."""
        count, points, rows = len(self.part), self.part.points, self.class_rows(names)
        mass = np.ones(count) if rows is None else np.append(quotas / np.maximum(rows, 1), 0)[self._classes(names)]
        mass *= quotas.sum() / (mass.sum() or 1)
        nowhere, never = np.zeros(count, np.int64), np.zeros(count, bool)
        return Pool(
            nowhere - 1, points.coordinates, points.bins, self.part.latent, nowhere, mass, 0.0 * mass, never, never
        )

    def _classes(self, names: list[str]) -> Ints:
        """Each row's class among the parent's, or one past the last for a class that the parent lacks."""
        known = {fold(name, self.cased): place for place, name in enumerate(names)}
        own = np.array([known.get(fold(name, self.cased), len(names)) for name in self.part.levels[0]])
        return own[self.part.keys[0, self.part.stratum]]


def shared_with(parent: Parent, target: Table) -> Parent:
    """Columns that the target lacks are not matched."""
    names = tuple(match_names(parent.wishes.names, target.schema.names))
    if not names:
        raise CoresetError(f"--target {target.name} has none of the matched columns of {parent.table.name}.")
    return replace(
        parent, wishes=replace(parent.wishes, names=names, label=parent.label if parent.label in names else None)
    )


def read_target(table: Table, encoding: Encoding) -> Target:
    reference = encoding.reference
    aligned = align(reference.space, table)
    if lacking := [column.name for column in reference.space.matched if column.name not in aligned.sources]:
        raise CoresetError(f'Column "{lacking[0]}" of {table.name} does not hold what the data\'s does. Try --ignore.')
    pairs = match_names([key.column.name for key in encoding.roles.keys[:1]], table.schema.names)
    names = list(dict.fromkeys([*aligned.sources.values(), *pairs.values()]))
    sample, keys = Sample(table, names, _MOST_TARGET_ROWS, _MOST_TARGET_CELLS), []
    for key, name in zip(encoding.roles.keys, pairs.values(), strict=False):
        keys.append(replace(key, column=replace(respell(key.column, sample, name) or key.column, name=name)))
    own = Encoding(table, replace(reference, space=aligned.space), aligned.sources, encoding.means, Roles(tuple(keys)))
    part = own(sample.cells, 0)
    return Target(part, _likeness(part.points, encoding), bool(keys), any(key.column.cased for key in keys))


def _likeness(target: Points, encoding: Encoding) -> Likeness:
    """Half of the anchors are the parent's rows nearest to the target's, so the cells are fine where it is dense."""
    metric = metric_of(encoding.reference.space, encoding.reference.bin_count)
    points = encoding.points(Sample(encoding.table, encoding.columns).cells)
    ours, theirs = (metric.cloud(own.coordinates, own.bins) for own in (points, target))
    counts = points.bins.shape[1], target.bins.shape[1]
    some = theirs.take(spread_rows(counts[1], _ANCHORS // 2))
    nearest = np.hstack(list(cross_distances(some, ours))).argmin(1)
    anchors = ours.take(np.union1d(nearest, spread_rows(counts[0], _ANCHORS // 2)))
    ours_in, theirs_in = (np.bincount(_nearest(anchors, own), minlength=len(anchors)) for own in (ours, theirs))
    return Likeness(metric, anchors, theirs_in / np.maximum(ours_in, 1) * counts[0] / counts[1] + _EVERYWHERE)


def _nearest(anchors: Cloud, cloud: Cloud) -> Ints:
    return np.concatenate([apart.argmin(0) for apart in cross_distances(anchors, cloud)])
