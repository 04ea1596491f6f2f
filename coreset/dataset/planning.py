"""From the census and the constraints to a brief for each partition."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coreset.dataset.census import Census, standing_of
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Part
from coreset.dataset.passes import Passes
from coreset.dataset.targeting import Likeness, Target
from coreset.errors import CoresetError
from coreset.search.pool import Pool
from coreset.search.quotas import Demand, Quotas, allot, round_at_random
from coreset.search.shares import Floats, Ints, share_out
from coreset.search.trials import Lottery, make_lottery

Seed = tuple[int, ...]


@dataclass(frozen=True)
class Brief:
    """One partition's share of the work. The arrays have an entry for each of its strata."""

    seed: Seed
    marks: Marks
    likeness: Likeness | None
    stratum: Ints  # its number in the whole parent
    quota: Ints  # the rows to draw, beyond the pinned ones
    mass: Floats  # the subset rows that one unit of weight stands for
    kept: list[tuple[Pool, Lottery]] | None  # a lone partition is staged only once

    def random(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng((*self.seed, purpose))

    def stage(self, part: Part) -> tuple[Pool, Lottery]:
        """The partition's rows, none drawn yet, and the lottery that draws the trials from them."""
        if self.kept:
            return self.kept[0]
        weight, appeal, pinned = standing_of(part, self.marks, self.likeness)
        chance = appeal * (self.quota / np.maximum(np.bincount(part.stratum, appeal), 1e-300))[part.stratum]
        if chance.max() > 1:
            chance = share_out(appeal, part.stratum, self.quota, most=(appeal > 0).astype(float))
        rows, points, stratum = np.arange(part.start, part.start + len(part)), part.points, self.stratum[part.stratum]
        mass, undrawn = weight * self.mass[part.stratum], np.zeros(len(part), bool)
        pool = Pool(rows, points.coordinates, points.bins, part.latent, stratum, mass, chance, pinned, undrawn)
        staged = pool, make_lottery(stratum, chance, self.random(0))
        if self.kept is not None:
            self.kept.append(staged)
        return staged


@dataclass(frozen=True)
class Plan:
    size: int
    briefs: list[Brief]
    quotas: Quotas
    classes: Ints  # each stratum's
    target: Pool | None


def make_plan(
    passes: Passes[Part], census: Census, demand: Demand, marks: Marks, target: Target | None, seed: Seed
) -> Plan:
    random, strata = np.random.default_rng(seed), census.strata
    if not strata.weight.any():
        raise CoresetError("--weights are all 0, which leaves nothing to match.")
    class_shares = target.class_rows(census.class_names) if target else None
    quotas = allot(strata, replace(demand, class_shares=class_shares), random)
    claims, most = census.claims(quotas.mass)
    shares = share_out(claims, census.stratum, quotas.rows - strata.pinned, most=most)
    owed, likeness = round_at_random(shares, census.stratum, random), target.likeness if target else None
    briefs = []
    for number, own in enumerate(marks.across(passes.starts)):
        entries = slice(*census.bounds[number : number + 2])
        stratum, kept = census.stratum[entries], list[Any]() if len(passes.starts) == 1 else None
        briefs.append(Brief((*seed, number), own, likeness, stratum, owed[entries], quotas.mass[stratum], kept))
    pool = target.pool(census.class_names, np.bincount(strata.classes, quotas.rows)) if target else None
    return Plan(demand.size, briefs, quotas, strata.classes, pool)
