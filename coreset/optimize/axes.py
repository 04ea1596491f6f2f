"""Histograms to match. Each axis adds a term to the distance between rows, so one swap loop serves them all.

On an ordered axis the term is the gap between the two bins' levels, which makes the energy Cramér's distance. On
another it is a constant unless the bins are one, which makes the energy the squared error of the counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from coreset.arrays import BinArray, Float32Array, Float64Array, IntArray
from coreset.divergence.divergence import count_bins
from coreset.optimize.distance import UNROLLED, Codes, Shorts, padded
from coreset.optimize.pool import CandidatePool, Metric, pooled_codes

_TRAIT_BINS = 256
_MOST_UNITS = 2**16 - 1
_MEAN_RANK_GAP = 1 / 3  # between two random rows, so that a category counts as a number does


class AxisTerms(NamedTuple):
    """The axes' terms as the swap loop wants them: in whole units, since short integers add twice as fast."""

    levels: Shorts  # (ordered axes, rows)
    codes: Codes  # (unordered axes, rows)
    weights: Shorts  # what a mismatch of each code adds
    unit: np.float32

    @classmethod
    def blank(cls, rows: int) -> "AxisTerms":
        nothing = np.empty((0, rows), np.uint16)
        return cls(padded(nothing), padded(nothing.astype(np.uint8)), nothing[:, 0], np.float32(0))


@dataclass(frozen=True)
class Axes:
    """Axes of one width."""

    bins: BinArray  # (axes, rows)
    wanted: Float64Array  # (axes, width): the counts to reach
    caps: Float64Array  # (axes,): the largest term
    levels: Float64Array | None = None  # (axes, width), as shares of the cap, if the bins are ordered
    is_local: bool = False  # whether the caps are in units of the distance between a shard's neighbours

    def count(self, places: IntArray, mass: Float64Array | None = None) -> Float64Array:
        return count_bins(self.bins.take(places, 1), self.wanted.shape[1], mass)

    def times(self, factor: float) -> "Axes":
        return replace(self, caps=factor * self.caps)

    def within(self, places: IntArray, spacing: float) -> "Axes":
        """For some rows, whose neighbours lie so far apart."""
        return replace(self.times(spacing) if self.is_local else self, bins=self.bins.take(places, 1))


def ordered_axes(bins: BinArray, wanted: Float64Array, weight: Float64Array | float) -> Axes:
    """Steps follow the root of the counts, so that no heavy value takes all the weight."""
    steps = np.sqrt(np.maximum(wanted, 0))
    steps /= np.maximum(steps.sum(1, keepdims=True), 1e-300)
    return Axes(bins, wanted, np.full(len(bins), weight, float), np.cumsum(steps, 1) - steps / 2)


def unordered_axes(bins: BinArray, wanted: Float64Array, weight: Float64Array | float) -> Axes:
    return Axes(bins, wanted, np.full(len(bins), weight, float))


def column_axes(pool: CandidatePool, metric: Metric, wanted: Float64Array, weight: float) -> list[Axes]:
    """The numbers and the categories, which share `weight`."""
    weights = weight * metric.axis_shares
    ordered, unordered = metric.ordered_axes, metric.unordered_axes
    return [
        ordered_axes(pool.bins[ordered], wanted[ordered], weights[ordered]),
        _category_axes(pool.bins[unordered], wanted[unordered], _MEAN_RANK_GAP * weights[unordered]),
    ]


def key_axes(pool: CandidatePool, weight: float) -> Axes:
    """The columns that are stratified on beside the class. Quotas cannot hold their shares where strata are tiny."""
    keys = pool.keys[1:] if (pool.stratum >= 0).all() else pool.keys[:0]
    wanted = count_bins(keys, int(keys.max(initial=0)) + 1, pool.probability + pool.kept)
    return _category_axes(keys, wanted, weight / max(1, len(keys)) ** 0.5)


def latent_axes(pool: CandidatePool, wanted: Float64Array, weight: float) -> Axes:
    """They share `weight`, in units of what a swap costs."""
    return replace(unordered_axes(pool.latent, wanted, weight / len(wanted)), is_local=True)


def _category_axes(bins: BinArray, wanted: Float64Array, weight: Float64Array | float) -> Axes:
    codes, owed = np.empty(bins.shape, np.uint16), np.empty((len(bins), 256))
    for place, counts in enumerate(wanted):
        code = pooled_codes(counts)
        codes[place], owed[place] = code.take(bins[place]), np.bincount(code, counts, 256)
    return unordered_axes(codes, owed, weight)


def trait_axis(values: Float32Array, stands_for: Float64Array, weight: float) -> Axes:
    """For something known only of the candidates, which are a fair sample and so stand in for the reference.

    The levels follow the values as well as their ranks, since the few hardest rows make much of a model's loss.
    """
    places = np.arange(1, _TRAIT_BINS + 1) * len(values) // (_TRAIT_BINS + 1)
    quantiles = np.sort(values)[places]
    bins = np.searchsorted(quantiles[:-1], values).astype(np.uint16)[None]
    axes = ordered_axes(bins, count_bins(bins, _TRAIT_BINS, stands_for), weight)
    levels = axes.levels + (quantiles - quantiles[0]) / (4 * values.std() or 1)
    return replace(axes, caps=weight * levels[:, -1], levels=levels / levels[:, -1:])


def terms_of(families: Sequence[Axes]) -> tuple[AxisTerms, Float64Array]:
    """For families of both kinds. Also gives each row's sum of terms to the wanted rows, less a constant."""
    caps = np.concatenate([axes.caps for axes in families])
    unit = caps.sum() / max(_MOST_UNITS - len(caps), 1) or 1.0
    field = np.zeros(families[0].bins.shape[1])
    levels, codes, weights = [], [], []
    for axes in families:
        if axes.levels is None:
            codes.append(axes.bins.astype(np.uint8))
            weights.append(np.rint(axes.caps / unit).astype(np.uint16))
            field += _at_bins(axes.bins, axes.wanted * weights[-1][:, None] * -unit).sum(0)
        else:
            bin_levels = np.rint(axes.levels * (axes.caps[:, None] / unit))
            levels.append(_at_bins(axes.bins, bin_levels).astype(np.uint16))
            field += _at_bins(axes.bins, _gaps_to(axes.wanted, unit * bin_levels)).sum(0)
    all_weights = np.concatenate([*weights, np.zeros(UNROLLED, np.uint16)])
    return AxisTerms(padded(np.vstack(levels)), padded(np.vstack(codes)), all_weights, np.float32(unit)), field


def _gaps_to(wanted: Float64Array, levels: Float64Array) -> Float64Array:
    """For each bin, the sum of its gaps to the wanted rows, less a constant."""
    below = np.cumsum(wanted, 1)
    slopes = 2 * below[:, :-1] - below[:, -1:]
    return np.column_stack([np.zeros(len(below)), np.cumsum(slopes * np.diff(levels), 1)])


def _at_bins(bins: BinArray, values: Float64Array) -> Float64Array:
    """Each row's value on each axis, from each bin's."""
    return values.take(bins + values.shape[1] * np.arange(len(bins))[:, None])
