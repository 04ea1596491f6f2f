"""Totals shared out in proportion, within bounds, and rounded without bias."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float64Array, IntArray, run_starts

_ONE = 1 << 36  # fractions are added as integers, so that no rounding error can change a total


def allocate_proportionally(
    wanted: Float64Array, group: IntArray, totals: NDArray[Any], least: Any = 0.0, most: Any = np.inf
) -> Float64Array:
    """Each group's total among its members, in proportion to `wanted` as far as the bounds allow.

    Variable fixing (Bitran and Hax, 1981): whichever bound is broken by more in all must hold in the answer.
    """
    free = np.where(most > least, np.maximum(wanted, 1e-12 * (wanted.max(initial=0) or 1)), 0)
    fixed, left = np.where(free > 0, 0.0, least), totals.astype(float)
    while True:
        unfixed = np.maximum(left - np.bincount(group, fixed, len(left)), 0) if fixed.any() else left
        shares = free * (unfixed / np.maximum(np.bincount(group, free, len(left)), 1e-200))[group] + fixed
        excess = shares - np.clip(shares, least, most)
        if not excess.any():
            return shares
        is_bound = excess * np.bincount(group, excess, len(left))[group] >= 0
        is_bound &= excess != 0
        fixed, free = np.where(is_bound, np.clip(shares, least, most), fixed), np.where(is_bound, 0, free)


def systematic_round(shares: Float64Array, group: IntArray, random: np.random.Generator) -> IntArray:
    """Round each share up with a chance equal to its fraction, so that any run of neighbours is off by less than 1.

    Members of a group are adjacent. A group whose shares add up to a whole number keeps it. Each group starts at
    its own random offset, or many small ones would all round up at the same place (Madow's systematic sampling).
    """
    whole = shares.astype(np.int64)
    fractions = ((shares - whole) * _ONE).astype(np.int64)
    starts = run_starts(group)
    sums = np.add.reduceat(fractions, starts) if len(starts) else starts
    short = (_ONE // 2 - sums) % _ONE - _ONE // 2
    short[np.abs(short) > _ONE >> 12] = 0
    offsets = random.integers(np.maximum(short, 0), _ONE + np.minimum(short, 0))
    running = np.cumsum(fractions)
    running += np.repeat(offsets - (running - fractions)[starts], np.diff(starts, append=len(group)))
    return whole + (running >> 36) - ((running - fractions) >> 36)
