"""A subset of whole groups: the trials, then the winner refined on each group's sum of features."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coreset.dataset.census import Census
from coreset.dataset.choosing import BALANCE, REFINE, Chosen, Outcome, collect
from coreset.dataset.parts import Encoding, Part, metric_of
from coreset.dataset.passes import Passes
from coreset.dataset.planning import Brief, Plan
from coreset.divergence.measures import Scorer, shares
from coreset.errors import CoresetError
from coreset.features.sample import Sample, spread_rows
from coreset.model.reference import Reference
from coreset.options import Scoring
from coreset.runtime.memory import check_room
from coreset.runtime.parallel import in_threads, job_count
from coreset.search.distance import Cloud, Metric, cross_distances
from coreset.search.groups import Groups, improve_groups
from coreset.search.pool import Mask
from coreset.search.shares import Floats, Ints

Hashes = NDArray[np.uint64]

_ANCHORS, _MOVABLE_CHOSEN, _MOVABLE = 512, 1_024, 3_072
_COARSE_BINS, _MOST_AXES = 16, 64
_COLUMN_WEIGHT, _LATENT_WEIGHT = 1.0, 0.2


def choose_groups(
    passes: Passes[Part], plan: Plan, census: Census, encoding: Encoding, scoring: Scoring, trials: int, way: str
) -> Outcome:
    reference, seed = encoding.reference, plan.briefs[0].seed
    hashes, groups, latent = _list_groups(passes, plan, reference)
    scorer = Scorer(census.counts.latent, scoring)

    def draw(trial: int) -> Mask:
        return groups.draw(plan.size, np.random.default_rng((*seed, 3, trial)))

    drawn = in_threads(lambda trial: latent[draw(trial)].sum(0), range(trials), job_count(passes.resources.jobs))
    scores = scorer(np.array(list(drawn)))
    chosen = winner = draw(int(np.argmin(scores)))
    if way in (REFINE, BALANCE):
        features = _Features.of(encoding, census, plan, geometric=way == REFINE)
        chosen = _refine(passes, plan, features, hashes, groups, winner)
        misses = [abs(groups.sizes[own].sum() - plan.size) for own in (winner, chosen)]
        if way == REFINE and misses[0] <= misses[1] and scorer(latent[chosen].sum(0)) > scores.min():
            chosen, way = winner, ""
    found = collect(passes.run("Collecting", partial(_rows_in, reference, hashes[chosen]), plan.briefs))
    return Outcome(found, census.counts, scorer, scores, way == REFINE)


def _list_groups(passes: Passes[Part], plan: Plan, reference: Reference) -> tuple[Hashes, Groups, NDArray[np.float32]]:
    """Every group's hash in the order first seen, its standing and its latent counts."""
    found = []
    for own in passes.run("Listing groups", partial(_groups_in, reference.bin_count, plan.classes), plan.briefs):
        found.append(own)
        check_room(3 * sum(array.nbytes for own in found for array in own), passes.resources.memory, "--group")
    hashes, classes, sums = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
    first, which = _first_seen(hashes)
    sums = _sum_by(which, len(first)) @ sums
    sizes, pinned, excluded = sums[:, 0].astype(np.int64), sums[:, 1] > 0, sums[:, 2] > 0
    _check(plan.size, sizes, pinned, excluded)
    latent = sums[:, 3:].reshape(len(first), -1, reference.bin_count)
    return hashes[first], Groups(sizes, classes[first], pinned, ~pinned & ~excluded), latent


def _check(size: int, sizes: Ints, pinned: Mask, excluded: Mask) -> None:
    if (pinned & excluded).any():
        raise CoresetError(f"{(pinned & excluded).sum():,} groups have rows in both --keep-rows and --exclude-rows.")
    if sizes[pinned].sum() > size:
        raise CoresetError(f"The groups in --keep-rows have {sizes[pinned].sum():,} rows, more than --size {size:,}.")
    if excluded.all():
        raise CoresetError(f"All {len(sizes):,} groups of --group are excluded or taken, so none is left to choose.")


def _groups_in(bin_count: int, classes: Ints, part: Part, brief: Brief) -> tuple[Hashes, Ints, NDArray[np.float32]]:
    assert part.groups is not None
    first, which = _first_seen(part.groups)
    marked = [
        np.bincount(own, minlength=len(first))
        for own in (which, which[brief.marks.pinned], which[brief.marks.excluded])
    ]
    latent = [_counts_by(which, len(first), own, bin_count) for own in part.latent]
    return (
        part.groups[first],
        classes[brief.stratum[part.stratum[first]]],
        np.column_stack([*marked, *latent]).astype(np.float32),
    )


@dataclass(frozen=True)
class _Features:
    """A row's features, such that the squared length of a difference of sums is about the energy distance.

    The distances to some anchor rows are whitened (Nyström's method). Coarse histograms of the columns follow.
    """

    reference: Reference
    metric: Metric
    anchors: Cloud | None
    whitening: Floats
    axes: list[int]
    coarse: Ints  # (axes, width)
    classes: Ints  # each stratum's

    @classmethod
    def of(cls, encoding: Encoding, census: Census, plan: Plan, geometric: bool) -> "_Features":
        metric = metric_of(encoding.reference.space, encoding.reference.bin_count)
        axes = metric.searched_axes[:: len(metric.searched_axes) // _MOST_AXES + 1]
        parent = shares(census.counts.columns[axes])
        coarse = np.minimum((np.cumsum(parent, 1) - parent / 2) * _COARSE_BINS, _COARSE_BINS - 1).astype(np.int64)
        coarse[np.isin(axes, range(len(census.counts.columns))[metric.category_axes])] = (
            np.arange(metric.width) % _COARSE_BINS
        )
        if not geometric:
            return cls(encoding.reference, metric, None, np.empty((0, 0)), axes, coarse, plan.classes)
        sample = Sample(encoding.table, encoding.columns)
        points = encoding.points(sample.take(spread_rows(len(sample.rows), _ANCHORS)))
        anchors = metric.cloud(points.coordinates, points.bins)
        apart = next(cross_distances(anchors, anchors)).astype(float)
        values, vectors = np.linalg.eigh(apart.mean(0) + apart.mean(1)[:, None] - apart - apart.mean())
        kept = values > 1e-5 * values[-1] + 1e-12
        return cls(
            encoding.reference,
            metric,
            anchors,
            vectors[:, kept] / np.sqrt(values[kept] * apart.mean()),
            axes,
            coarse,
            plan.classes,
        )

    def sums(self, hashes: Hashes, targets: Ints, count: int, part: Part, brief: Brief) -> Floats:
        """Features, then rows in each class, added up by each row's group's target. `hashes` is sorted."""
        assert part.groups is not None
        which, found = targets[np.searchsorted(hashes, part.groups)], []
        ordered = ~np.isin(self.axes, range(len(part.points.bins))[self.metric.category_axes])
        for table, bins, is_ordered in zip(self.coarse, part.points.bins[self.axes], ordered, strict=True):
            counts = _counts_by(which, count, table[bins], _COARSE_BINS)
            found.append(
                (np.cumsum(counts, 1) / _COARSE_BINS**0.5 if is_ordered else counts / 2)
                * (_COLUMN_WEIGHT / len(self.axes)) ** 0.5
            )
        if self.anchors is not None:
            found += [
                _counts_by(which, count, own, self.reference.bin_count) * (_LATENT_WEIGHT / len(part.latent)) ** 0.5
                for own in part.latent
            ]
            total, done = np.zeros((count, len(self.whitening))), 0
            for apart in cross_distances(self.anchors, self.metric.cloud(part.points.coordinates, part.points.bins)):
                total += _sum_by(which[done : done + apart.shape[1]], count) @ apart.T
                done += apart.shape[1]
            found.append(total @ self.whitening)
        classes = self.classes[brief.stratum[part.stratum]]
        return np.column_stack([*found, _counts_by(which, count, classes, int(self.classes.max()) + 1)])


def _refine(
    passes: Passes[Part], plan: Plan, features: _Features, hashes: Hashes, groups: Groups, winner: Mask
) -> Mask:
    """Only some thousands of groups may move. The others are added up as two, those in and those out."""
    free = np.random.default_rng((*plan.briefs[0].seed, 4)).permutation(np.flatnonzero(groups.free))
    inside = free[winner[free]][:_MOVABLE_CHOSEN]
    movable = np.concatenate([inside, free[~winner[free]][: _MOVABLE - len(inside)]])
    targets, order = len(movable) + winner.astype(np.int64), np.argsort(hashes)
    targets[movable] = np.arange(len(movable))
    task = partial(features.sums, hashes[order], targets[order], len(movable) + 2)
    sums = sum(passes.run("Refining", task, plan.briefs), np.zeros(1))
    sums, class_rows = np.hsplit(sums, [sums.shape[1] - int(plan.classes.max()) - 1])
    sums -= class_rows.sum(1, keepdims=True) * sums.sum(0) / class_rows.sum()
    start = np.append(winner[movable], [False, True])
    class_excess = start @ class_rows - np.bincount(plan.classes, plan.quotas.rows)
    chosen = winner.copy()
    chosen[movable] = improve_groups(sums[:-2], class_rows[:-2], start[:-2], start @ sums, class_excess)
    return chosen


def _rows_in(reference: Reference, hashes: Hashes, part: Part, brief: Brief) -> Chosen:
    assert part.groups is not None
    places = np.flatnonzero(np.isin(part.groups, hashes))
    counts = reference.count(part.points.bins.take(places, 1), part.latent.take(places, 1))
    return Chosen(places + part.start, brief.stratum[part.stratum[places]], counts)


def _first_seen(hashes: Hashes) -> tuple[Ints, Ints]:
    """Where each distinct hash first occurs, in that order, and which of them each is."""
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[which]


def _sum_by(which: Ints, count: int) -> csr_array:
    return csr_array((np.ones(len(which), np.float32), (which, np.arange(len(which)))), (count, len(which)))


def _counts_by(which: Ints, count: int, bins: NDArray[np.integer], width: int) -> Ints:
    return np.bincount(which * width + bins, minlength=count * width).reshape(count, width)
