"""Divide a pool into shards: compact regions that are small enough for the swap loop, each with its own quotas.

A stratum's quota is split among the shards that it reaches. The candidates of one stratum in one shard are called a
substratum, and a row is only ever swapped for another of its substratum. A shard has one slot for each row that it
contributes to the subset.
"""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import BoolArray, Float64Array, IntArray, factorize, run_starts, shuffled_argsort, stable_argsort
from coreset.optimize import tuning
from coreset.optimize.allocation import allocate_proportionally, systematic_round
from coreset.optimize.clustering import bisect_clusters
from coreset.optimize.distance import PointCloud
from coreset.optimize.pool import OUTLIER_THRESHOLD, CandidatePool
from coreset.optimize.swaps import Slots

_SMALL_SHARD_SIZE = 150


@dataclass(frozen=True)
class Shard:
    """One region of a pool. The swap loop changes its `slots` in place."""

    indices: IntArray  # Its rows in the pool: the candidates by stratum, then the other rows of the reference.
    mass: Float64Array  # The reference mass of those rows, minus the kept rows. It adds up to the number of slots.
    candidate_mass: Float64Array  # The same reference, as the candidates alone represent it.
    slots: Slots
    matched_size: int  # The number of its slots, or the quota of its first stratum if that is larger.

    @property
    def candidates(self) -> IntArray:
        """The candidates' indices in the pool."""
        return self.indices[: len(self.candidate_mass)]

    @property
    def pair_count(self) -> int:
        """The number of pairs of a candidate and a row, to which the work on this shard is proportional."""
        return len(self.candidate_mass) * len(self.indices)

    @property
    def selected(self) -> IntArray:
        """The indices in the pool of the rows that the slots now hold."""
        return self.indices[self.slots.selected]

    @property
    def selected_mass(self) -> Float64Array:
        """For each of its rows, 1 if a slot now holds it, and otherwise 0."""
        mass = np.zeros(len(self.indices))
        mass[self.slots.selected] = 1
        return mass


@dataclass(frozen=True)
class _Substrata:
    """The rows that may be selected, divided by stratum and shard."""

    indices: IntArray  # The rows in the pool, by substratum and in random order within each.
    labels: IntArray  # The substratum of each of those rows.
    quotas: IntArray  # How many rows each substratum contributes to the subset.


def build_shards(
    pool: CandidatePool,
    cloud: PointCloud,
    outlyingness: Float64Array,
    budget: tuning.SearchBudget,
    rng: np.random.Generator,
    jobs: int,
) -> list[Shard]:
    """Divide the pool into shards, whose slots start with the pool's selected rows as far as the quotas allow."""
    shard_labels = _label_shards(pool, cloud, outlyingness > OUTLIER_THRESHOLD, budget.shard_size, rng, jobs)
    substrata = _allocate_substrata(pool, shard_labels, rng)
    candidate_mass = _draw_candidates(pool, substrata, outlyingness, budget.candidates_per_slot, rng)

    is_offered = ((candidate_mass > 0) | pool.selected)[substrata.indices]
    is_offered &= substrata.quotas[substrata.labels] > 0
    reference_only = len(substrata.quotas)  # This label sorts the other rows after all the candidates.
    substratum = np.full(len(pool), reference_only)
    substratum[substrata.indices[is_offered]] = substrata.labels[is_offered]
    is_candidate = substratum < reference_only

    stratum_quotas = np.bincount(pool.stratum[pool.selected])
    shards = []
    for indices in _split_by_shard(pool, shard_labels, substratum, is_candidate, rng):
        candidates = indices[is_candidate[indices]]
        if not len(candidates):
            continue
        slots = _initial_slots(substratum[candidates], substrata.quotas)
        size = len(slots.selected)
        shard = Shard(
            indices=indices,
            mass=_adjust_total(pool.mass[indices] - pool.kept[indices], size),
            candidate_mass=_adjust_total(candidate_mass[candidates], size),
            slots=slots,
            matched_size=max(size, stratum_quotas[pool.stratum[candidates[0]]]),
        )
        shards.append(shard)
    # Large shards start early, so that threads end together. Small ones come before them, as they can make up for
    # little of what the others leave.
    return sorted(shards, key=lambda shard: (len(shard.selected) > _SMALL_SHARD_SIZE, -shard.pair_count))


def _label_shards(
    pool: CandidatePool, cloud: PointCloud, is_outlier: BoolArray, max_size: float, rng: np.random.Generator, jobs: int
) -> IntArray:
    """Return each row's shard. A large stratum has shards of its own, and small strata share one without being cut."""
    if (pool.stratum < 0).any():  # A target's rows are in no stratum, and must lie with the candidates near them.
        return bisect_clusters(cloud, pool.probability, max_size, rng, jobs)
    quotas = np.bincount(pool.stratum, pool.selected)
    is_large = quotas >= tuning.MIN_SEPARATE_STRATUM
    running_small_quota = np.cumsum(np.where(is_large, 0, quotas))
    shared_shard = ((running_small_quota - 1) // max_size).clip(0).astype(np.int64)
    labels = shared_shard[pool.stratum]

    order = stable_argsort(pool.stratum)
    bounds = np.searchsorted(pool.stratum[order], np.arange(len(quotas) + 1))
    next_label = int(labels.max()) + 1
    for stratum in np.flatnonzero(is_large):
        rows = order[bounds[stratum] : bounds[stratum + 1]]
        clusters = _cluster_stratum(cloud.take(rows), pool.probability[rows], is_outlier[rows], max_size, rng, jobs)
        labels[rows] = next_label + clusters
        next_label += int(clusters.max()) + 1
    return labels


def _cluster_stratum(
    cloud: PointCloud,
    probability: Float64Array,
    is_outlier: BoolArray,
    max_size: float,
    rng: np.random.Generator,
    jobs: int,
) -> IntArray:
    """Cut one stratum into shards, keeping its outliers together.

    If they were spread out, each shard would be due a fraction of an outlier, and would round that by itself.
    """
    quota = probability.sum()
    if quota <= max_size or not 1 <= probability[is_outlier].sum() <= quota / 2:
        return bisect_clusters(cloud, probability, max_size, rng, jobs)
    labels = np.empty(len(probability), np.int64)
    next_label = 0
    for rows in (np.flatnonzero(is_outlier), np.flatnonzero(~is_outlier)):
        labels[rows] = next_label + bisect_clusters(cloud.take(rows), probability[rows], max_size, rng, jobs)
        next_label = labels[rows].max() + 1
    return labels


def _allocate_substrata(pool: CandidatePool, shard_labels: IntArray, rng: np.random.Generator) -> _Substrata:
    """Split each stratum's quota among the shards by inclusion probability, with less where kept rows already are."""
    indices = np.flatnonzero(pool.probability)
    _, labels = factorize(pool.stratum[indices] * (shard_labels.max() + 1) + shard_labels[indices])
    order = shuffled_argsort(labels, rng)
    indices, labels = indices[order], labels[order]
    first_rows = indices[run_starts(labels)]
    strata, shards = pool.stratum[first_rows], shard_labels[first_rows]

    uncovered_mass = np.maximum(np.bincount(shard_labels, pool.mass - pool.kept), 0)
    uncovered_share = uncovered_mass / np.maximum(np.bincount(shard_labels, pool.probability), 1e-9)
    weights = np.bincount(labels, pool.probability[indices]) * uncovered_share[shards]
    stratum_quotas = np.bincount(pool.stratum[pool.selected], minlength=pool.stratum.max() + 1)
    shares = allocate_proportionally(weights, strata, stratum_quotas, maximum=np.bincount(labels))
    return _Substrata(indices, labels, systematic_round(shares, strata, rng))


def _draw_candidates(
    pool: CandidatePool,
    substrata: _Substrata,
    outlyingness: Float64Array,
    candidates_per_slot: int,
    rng: np.random.Generator,
) -> Float64Array:
    """Draw a few candidates for each slot, and return the mass that each row then represents, or 0 if it is not drawn.

    Outlying rows are drawn more often, so that the search has a choice in the tails.
    """
    indices, labels = substrata.indices, substrata.labels
    counts = np.minimum(np.bincount(labels), substrata.quotas * candidates_per_slot)
    probability = pool.probability[indices]
    draw_probability = allocate_proportionally(probability * outlyingness[indices], labels, counts, maximum=1)
    is_drawn = systematic_round(draw_probability, labels, rng)
    mass = np.zeros(len(pool))
    mass[indices] = is_drawn * probability / np.maximum(draw_probability, 1e-300)
    return mass


def _split_by_shard(
    pool: CandidatePool, shard_labels: IntArray, substratum: IntArray, is_candidate: BoolArray, rng: np.random.Generator
) -> list[IntArray]:
    """Return each shard's rows by substratum. In each, the selected rows come first, and the rest is random."""
    indices = np.flatnonzero(is_candidate | (pool.mass != pool.kept))
    indices = indices[shuffled_argsort(2 * substratum[indices] + ~pool.selected[indices], rng)]
    indices = indices[stable_argsort(shard_labels[indices])]
    return np.split(indices, run_starts(shard_labels[indices])[1:])


def _initial_slots(substratum: IntArray, quotas: IntArray) -> Slots:
    """Fill the slots of each substratum with its first candidates. `substratum` is sorted, with a label for each."""
    starts = run_starts(substratum)
    stops = np.append(starts[1:], len(substratum))
    slot_counts = quotas[substratum[starts]]
    first_slots = np.cumsum(slot_counts) - slot_counts
    selected = np.arange(slot_counts.sum()) + np.repeat(starts - first_slots, slot_counts)
    return Slots(selected, np.repeat(starts, slot_counts), np.repeat(stops, slot_counts))


def _adjust_total(mass: Float64Array, total: int) -> Float64Array:
    """Scale the positive masses so that all add up to `total`. Energy is a distance only between equal masses."""
    positive = np.maximum(mass, 0) if mass.max() > 0 else np.ones(len(mass))
    return mass + positive * ((total - mass.sum()) / positive.sum())
