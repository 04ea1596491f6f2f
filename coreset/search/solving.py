"""Every shard's descent, side by side."""

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.parallel import side_by_side
from coreset.search.distance import Cloud
from coreset.search.layout import Layout
from coreset.search.shares import Floats
from coreset.search.swaps import COOLING, Offers, descend, survey

_TASKS = 4  # fewer shards than this would leave cores idle


def solve_shards(cloud: Cloud, mass: Floats, layout: Layout, jobs: int) -> tuple[Offers, NDArray[np.float32], float]:
    """Improves `layout.chosen` in place. Also gives each candidate's isolation, and the usual distance between rows."""
    slot_bounds = np.searchsorted(layout.firsts, layout.bounds)
    count = len(layout.candidates)
    offers = Offers(np.empty(count, np.float32), np.empty(count, np.int32), np.empty(count, np.float32))
    nearest, hands = np.empty(count, np.float32), max(1, _TASKS // (len(layout.bounds) - 1))

    def solve(shard: int) -> float:
        own, slots = slice(*layout.bounds[shard : shard + 2]), slice(*slot_bounds[shard : shard + 2])
        places = np.concatenate([layout.candidates[own], layout.others[slice(*layout.other_bounds[shard : shard + 2])]])
        local, chosen = cloud.take(places).lanes(), layout.chosen[slots] - own.start
        field, nearest[own] = survey(local, _adding_up(mass[places], len(chosen)), own.stop - own.start, hands, jobs)
        slack = np.multiply(COOLING, np.minimum(nearest[own], np.abs(field).mean() / len(chosen)).mean())
        found = descend(local, field, chosen, layout.firsts[slots] - own.start, layout.stops[slots] - own.start, slack)
        layout.chosen[slots] = chosen + own.start
        offers.cost[own], offers.slot[own], offers.link[own] = found.cost, found.slot + slots.start, found.link
        return float(np.abs(field).mean())

    sizes = np.diff(slot_bounds)
    largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    reach = sum(side_by_side(solve, largest_first, jobs)) / len(layout.chosen)
    return offers, nearest, reach or 1.0


def _adding_up(mass: Floats, total: int) -> Floats:
    """The energy is a distance only between two things of equal mass."""
    positive = np.maximum(mass, 0) if mass.max() > 0 else np.ones(len(mass))
    return mass + positive * ((total - mass.sum()) / positive.sum())
