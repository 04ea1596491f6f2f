"""From the census and the constraints to a quota for each partition."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float64Array, IntArray, factorize
from coreset.dataset.census import Census
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Part
from coreset.errors import CoresetError
from coreset.optimize.allocation import allocate_proportionally
from coreset.optimize.pool import CandidatePool
from coreset.sampling.quotas import QuotaRequest, Quotas, allocate_quotas, round_at_random
from coreset.sampling.trial_sampler import TrialSampler, make_trial_sampler

Seed = tuple[int, ...]


@dataclass(frozen=True)
class PartitionQuota:
    """One partition's part of the subset. A cell is a stratum's rows in this partition."""

    seed: Seed
    marks: Marks
    keys: NDArray[np.uint16]  # for each of the partition's own strata: its level of each key,
    cell: IntArray  # and its cell
    stratum: IntArray  # for each cell: its stratum in the refinement or the draw,
    share: Float64Array  # what it is owed beyond the pinned rows,
    rows: IntArray  # and that in whole rows

    def random(self, step: int) -> np.random.Generator:
        return np.random.default_rng((*self.seed, step))

    def draws(self, part: Part) -> tuple[IntArray, Float64Array]:
        """Each row's cell, and its chance now that the quotas are whole."""
        weight, free, _ = part.standing(self.marks)
        cell = self.cell[part.stratum]
        return cell, _chances(weight * free, cell, self.rows)

    def lottery(self, part: Part) -> TrialSampler:
        return make_trial_sampler(*self.draws(part), self.random(0))

    def pool(self, part: Part) -> CandidatePool:
        """With no row drawn. A row's weight is its own over its chance, so a pinned row stands for itself alone."""
        weight, free, pinned = part.standing(self.marks)
        cell = self.cell[part.stratum]
        mass = chance = _chances(weight * free, cell, self.share)
        if len(self.marks.pinned) or len(self.marks.excluded):
            mass = _chances(weight, cell, self.share + np.bincount(cell, pinned))
        return CandidatePool(
            rows=np.arange(part.start, part.start + len(part)),
            coordinates=part.points.coordinates,
            levels=part.points.levels,
            bins=part.points.bins,
            latent=part.latent,
            keys=self.keys.take(part.stratum, 1),
            stratum=self.stratum[cell],
            mass=mass,
            probability=chance,
            weight=np.divide(weight, chance, out=weight, where=chance > 0),
            kept=pinned,
            selected=np.zeros(len(part), bool),
        )


def _chances(weight: Float64Array, cell: IntArray, totals: Float64Array) -> Float64Array:
    """Each cell's total among its rows by their weights. No row can take more than one place."""
    chance = weight * (totals / np.maximum(np.bincount(cell, weight), 1e-300))[cell]
    return (
        chance
        if chance.max() <= 1
        else allocate_proportionally(weight, cell, totals, maximum=(weight > 0).astype(float))
    )


@dataclass(frozen=True)
class Plan:
    demand: QuotaRequest
    seed: Seed
    census: Census
    quotas: Quotas
    partitions: list[PartitionQuota]

    @property
    def is_reweighted(self) -> bool:
        """Whether the rows to match count otherwise than once each."""
        census, marks = self.census, self.census.marks
        return (
            self.quotas.bent
            or census.weighted is not census.counts
            or census.leans
            or marks.copies is not None
            or marks.removed.size > 0
        )

    @property
    def leaves_rows_no_chance(self) -> bool:
        """Whether pinned rows fill a stratum's quota while it has others."""
        return bool((self.quotas.shares < 1e-6)[self.quotas.strata.free > 0].any())


def make_plan(census: Census, demand: QuotaRequest, seed: Seed) -> Plan:
    if not census.strata.weight.any():
        raise CoresetError("--weights are all 0, which leaves nothing to match.")
    random = np.random.default_rng(seed)
    quotas = allocate_quotas(census.strata, demand, random)
    count, strata = len(census.starts), len(quotas.rows)
    cells, cell = factorize(np.repeat(np.arange(count), np.diff(census.bounds)) * strata + quotas.joins[census.stratum])
    stratum, bounds = cells % strata, np.searchsorted(cells // strata, np.arange(count + 1))
    shares, rows = _share_among_cells(census, quotas, cell, stratum, demand.by_lot, random)
    keys = census.strata.keys.astype(np.uint16)
    chosen_in = _strata_to_choose_in(quotas, demand, census.marks)[stratum]
    partitions = []
    for number, marks in enumerate(census.marks.across(census.starts)):
        entries, local = slice(*census.bounds[number : number + 2]), slice(*bounds[number : number + 2])
        members = keys[:, census.stratum[entries]], cell[entries] - local.start
        partitions.append(
            PartitionQuota((*seed, number), marks, *members, chosen_in[local], shares[local], rows[local])
        )
    return Plan(demand, seed, census, quotas, partitions)


def _strata_to_choose_in(quotas: Quotas, demand: QuotaRequest, marks: Marks) -> IntArray:
    if demand.by_lot:
        return quotas.turns
    if marks.tilt:  # a target has no keys to hold shares by
        return np.arange(len(quotas.rows))
    return quotas.loosened


def _share_among_cells(
    census: Census, quotas: Quotas, cell: IntArray, stratum: IntArray, by_lot: bool, random: np.random.Generator
) -> tuple[Float64Array, IntArray]:
    """What each cell is owed, and that in whole rows."""
    weight, free_weight, free, pinned = (np.bincount(cell, sums) for sums in census.entries)
    rows_a_weight = (quotas.shares + quotas.strata.pinned) / np.maximum(quotas.strata.weight, 1e-300)
    claims = free_weight if by_lot else np.maximum(weight * rows_a_weight[stratum] - pinned, 0)
    rows = round_at_random(allocate_proportionally(claims, stratum, quotas.rows, maximum=free), stratum, random)
    return allocate_proportionally(claims, stratum, quotas.shares, maximum=free), rows
