"""Quotas: share out totals in proportion and within bounds, and round the shares without bias."""

import numpy as np

from coreset.arrays import Float64Array, IntArray, run_starts, sum_by_group

# Fractions are added in fixed point, so that no rounding error can change a total.
_FRACTION_BITS = 36
_ONE = 1 << _FRACTION_BITS
_WHOLE_TOLERANCE = _ONE >> 12  # A group's total that is this near to a whole number is meant to be whole.


def allocate_proportionally(
    weights: Float64Array,
    group: IntArray,
    totals: Float64Array | IntArray,
    minimum: Float64Array | IntArray | float = 0.0,
    maximum: Float64Array | IntArray | float = np.inf,
) -> Float64Array:
    """Share each group's total among its members, in proportion to their weights as far as their bounds allow.

    `totals` has an entry for each group, and the other arrays have one for each member. The method is variable fixing
    (Bitran and Hax, 1981): of a group's two kinds of bound, the one that is broken by more in all must bind in the
    answer. So the members that break it are fixed at their bounds, and the rest is shared again.
    """
    group_count = len(totals)
    min_weight = 1e-12 * (weights.max(initial=0) or 1)  # Members of no weight take what the others have no room for.
    free_weights = np.where(maximum > minimum, np.maximum(weights, min_weight), 0)
    fixed_shares = np.where(free_weights > 0, 0.0, minimum)
    while True:
        remaining = totals.astype(float)
        if fixed_shares.any():
            remaining = np.maximum(remaining - sum_by_group(fixed_shares, group, group_count), 0)
        share_per_weight = remaining / np.maximum(sum_by_group(free_weights, group, group_count), 1e-200)
        shares = free_weights * share_per_weight[group] + fixed_shares
        clipped = np.clip(shares, minimum, maximum)
        excess = shares - clipped
        if not excess.any():
            return shares
        group_excess = sum_by_group(excess, group, group_count)[group]
        is_binding = (excess != 0) & (excess * group_excess >= 0)
        fixed_shares = np.where(is_binding, clipped, fixed_shares)
        free_weights = np.where(is_binding, 0, free_weights)


def systematic_round(shares: Float64Array, group: IntArray, rng: np.random.Generator) -> IntArray:
    """Round each share up with a probability equal to its fraction, by systematic sampling (Madow, 1949).

    The members of a group must be adjacent. Any run of them is off by less than 1 in all, and a group whose shares
    add up to a whole number keeps that total. Each group starts at a random offset of its own, or many small groups
    would all round up at the same position.
    """
    floors = shares.astype(np.int64)
    fractions = ((shares - floors) * _ONE).astype(np.int64)
    starts = run_starts(group)
    fraction_sums = np.add.reduceat(fractions, starts) if len(starts) else starts

    # Where a total is meant to be whole, leave out the few offsets at which its rounding error would show.
    shortfall = (_ONE // 2 - fraction_sums) % _ONE - _ONE // 2
    shortfall[np.abs(shortfall) > _WHOLE_TOLERANCE] = 0
    offsets = rng.integers(np.maximum(shortfall, 0), _ONE + np.minimum(shortfall, 0))

    # A share is rounded up where its group's running sum passes a whole number.
    running = np.cumsum(fractions)
    before_group = (running - fractions)[starts]
    running += np.repeat(offsets - before_group, np.diff(starts, append=len(group)))
    return floors + (running >> _FRACTION_BITS) - ((running - fractions) >> _FRACTION_BITS)
