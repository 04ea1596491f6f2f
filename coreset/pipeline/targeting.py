"""Another data set as the reference: which of the parent's rows are like it, and its own rows to match."""

from dataclasses import dataclass, replace

import numpy as np

from coreset.errors import CoresetError
from coreset.features.alignment import align, match_names, respell
from coreset.features.keys import fold
from coreset.features.sample import Sample, spread_rows
from coreset.features.space import Points
from coreset.pipeline.parent import Parent
from coreset.pipeline.parts import Encoding, Part, metric_of
from coreset.pipeline.roles import Roles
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

    def classes_among(self, names: list[str]) -> Ints:
        """Each row's class among the parent's, or one past the last for a class that the parent lacks."""
        known = {fold(name, self.cased): place for place, name in enumerate(names)}
        own = np.array([known.get(fold(name, self.cased), len(names)) for name in self.part.levels[0]])
        return own[self.part.keys[0, self.part.stratum]]

    def pool(self, mass: Floats) -> Pool:
        """As reference only."""
        count, points = len(mass), self.part.points
        nowhere, never = np.zeros(count, np.int64), np.zeros(count, bool)
        return Pool(
            nowhere - 1, points.coordinates, points.bins, self.part.latent, nowhere, mass, np.zeros(count), never, never
        )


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
    names = match_names(encoding.roles.names[: len(encoding.roles.keys[:1])], table.schema.names)
    sample = Sample(
        table, list(dict.fromkeys([*aligned.sources.values(), *names.values()])), _MOST_TARGET_ROWS, _MOST_TARGET_CELLS
    )
    keys = tuple(
        replace(
            key,
            column=replace(
                respell(key.column, sample, names[key.column.name]) or key.column, name=names[key.column.name]
            ),
        )
        for key in encoding.roles.keys[: len(names)]
    )
    part = Encoding(table, replace(reference, space=aligned.space), aligned.sources, encoding.means, Roles(keys))(
        sample.cells, 0
    )
    return Target(part, _likeness(part.points, encoding), bool(keys), bool(keys) and keys[0].column.cased)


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
