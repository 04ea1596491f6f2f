"""Two-sample tests on histograms: could the reference's counts and the current counts be samples of one source?

Counts have shape (axes, bins), and each axis gets a p-value. Several tests are combined by the Bonferroni correction,
so the p-values are conservative, and more so when one sample was drawn from the rows of the other.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc, kl_div

from coreset.arrays import BoolArray, Float64Array
from coreset.divergence import DivergenceScorer, chi_square, debiased_total_variation, histogram_distance, normalize

_AXES_PER_CHUNK = 1_024  # Testing this many axes at a time bounds the memory.
_MAX_ORDERED_GROUPS = 10  # The test of homogeneity merges ordered bins into this many groups.
_MAX_UNORDERED_GROUPS = 256
_MIN_EXPECTED_COUNT = 5  # The chi-square distribution needs this many rows of the smaller sample in each group.
_SIMULATIONS = 101
_MAX_HYPERGEOMETRIC_ROWS = 10**9  # NumPy cannot draw without replacement from more rows.
_TINY = 1e-300  # This keeps a denominator above 0.


class AxisStatistics(NamedTuple):
    """The results of the tests, with an entry for each axis."""

    p_values: Float64Array
    distances: Float64Array  # Kolmogorov-Smirnov for ordered bins, and total variation for the others.
    effect_sizes: Float64Array  # These are the distances, less the part of a total variation that is sampling noise.


def compare_histograms(reference: Float64Array, current: Float64Array, is_ordered: BoolArray) -> AxisStatistics:
    """Test each axis and measure its distance. `is_ordered` marks the axes whose bins have an order."""
    results = AxisStatistics(*np.empty((3, len(reference))))
    for ordered, axes in ((True, is_ordered), (False, ~is_ordered)):
        pair = reference[axes], current[axes]
        results.p_values[axes] = histogram_p_values(*pair, ordered)
        results.distances[axes] = histogram_distance(*pair, ordered)
        results.effect_sizes[axes] = results.distances[axes] if ordered else debiased_total_variation(*pair)
    return results


def compare_learnt_histograms(
    reference: Float64Array, training: Float64Array, current: Float64Array, is_ordered: BoolArray
) -> tuple[AxisStatistics, Float64Array]:
    """Test axes that a model learnt from the `training` part of the reference.

    Such an axis differs only as far as it differs from every one of the `plausible_references`. The counts of the
    nearest of those are returned beside the results.
    """
    candidates = np.array(plausible_references(reference, training, current))
    results = [compare_histograms(candidate, current, is_ordered) for candidate in candidates]
    p_values, distances, effect_sizes = np.stack(results, axis=1)  # Each has the shape (candidates, axes).
    has_rows = candidates.any(axis=-1)
    nearest = np.where(has_rows, distances, np.inf).argmin(axis=0), np.arange(len(current))
    return AxisStatistics(p_values.max(axis=0), distances[nearest], effect_sizes[nearest]), candidates[nearest]


def plausible_references(reference: Float64Array, training: Float64Array, current: Float64Array) -> list[Float64Array]:
    """Return the reference's counts on learnt axes, as another sample of the same source might show them.

    A model treats its training rows differently from unseen ones. The current data may hold none of those rows, the
    same share as the reference does, or some other share. There is a candidate for each case. The last is the mixture
    that is nearest to the current data, by least squares on the cumulative distributions.
    """
    unseen = reference - training
    unseen_cdf, training_cdf, current_cdf = (normalize(counts).cumsum(-1) for counts in (unseen, training, current))
    direction = training_cdf - unseen_cdf
    training_share = _totals((current_cdf - unseen_cdf) * direction) / np.maximum(_totals(direction**2), _TINY)
    odds = np.clip(training_share, 0, None) / np.maximum(1 - training_share, 1e-9)
    training_weight = np.minimum(1, odds * _totals(unseen) / np.maximum(_totals(training), 1))
    return [unseen, reference, unseen + training_weight * training]


def histogram_p_values(reference: Float64Array, current: Float64Array, ordered: bool) -> Float64Array:
    """Combine tests that see a change in one bin or tail, many small changes, and a shift of ordered bins."""
    chunks = []
    for start in range(0, max(1, len(reference)), _AXES_PER_CHUNK):
        pair = reference[start : start + _AXES_PER_CHUNK], current[start : start + _AXES_PER_CHUNK]
        p_values = [single_bin_p_values(*pair, ordered), homogeneity_p_values(*pair, ordered)]
        if ordered:
            p_values.append(rank_sum_p_values(*pair))
        chunks.append(len(p_values) * np.min(p_values, axis=0))
    return np.minimum(1, np.concatenate(chunks))


def single_bin_p_values(reference: Float64Array, current: Float64Array, ordered: bool) -> Float64Array:
    """Test the bin whose share differs most significantly. With ordered bins, each tail is a candidate too."""
    totals = _totals(reference), _totals(current)
    statistic = _g_statistic(reference, current, *totals).max(-1)
    test_count = np.maximum((reference + current > 0).sum(-1), 1)
    if ordered:
        statistic = np.maximum(statistic, _g_statistic(reference.cumsum(-1), current.cumsum(-1), *totals).max(-1))
        test_count *= 2
    return np.minimum(1, chdtrc(1, statistic) * test_count)


def two_proportion_p_value(count: float, other_count: float, total: float, other_total: float) -> float:
    """Test whether `count` of `total` rows and `other_count` of `other_total` rows are the same proportion."""
    return float(chdtrc(1, _g_statistic(*np.array([count, other_count, total, other_total]))))


def excess_p_value(count: float, other_count: float, total: float, other_total: float) -> float:
    """Test whether the first proportion is the larger, by a binomial tail, which is exact for rare rows."""
    if not count:
        return 1.0
    return float(betainc(count, other_count + 1, total / (total + other_total)))


def _g_statistic(
    reference: Float64Array, current: Float64Array, reference_total: Float64Array, current_total: Float64Array
) -> Float64Array:
    """Return the G statistic of a two-by-two table with Yates's correction, which stays near Fisher's exact test."""
    inside = reference + current
    total = np.maximum(reference_total + current_total, _TINY)
    outside = np.maximum(total - inside, 0)
    excess = current - inside * current_total / total
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)

    statistic = np.zeros(np.shape(excess))
    for row_total, column_total, sign in (
        (inside, current_total, 1),
        (inside, reference_total, -1),
        (outside, current_total, -1),
        (outside, reference_total, 1),
    ):
        expected = row_total * column_total / total
        observed = np.maximum(expected + sign * excess, 0)
        statistic += 2 * kl_div(observed, expected)
    return np.maximum(statistic, 0)


def homogeneity_p_values(reference: Float64Array, current: Float64Array, ordered: bool) -> Float64Array:
    """Run the chi-square test of homogeneity on groups of bins, with the smaller of Pearson's statistic and G."""
    observed = _group_bins(reference, current, ordered)
    pooled = observed.sum(0)
    expected = normalize(pooled) * _totals(observed)
    is_used = expected.min(0) >= _MIN_EXPECTED_COUNT
    pearson = ((observed - expected) ** 2 / np.maximum(expected, _TINY)).sum((0, 2), where=is_used)
    g_statistic = 2 * kl_div(observed, expected).sum((0, 2), where=is_used)
    statistic = np.maximum(np.minimum(pearson, g_statistic), 0)
    degrees_of_freedom = np.minimum(is_used.sum(-1), (pooled > 0).sum(-1) - 1)
    return np.where(degrees_of_freedom > 0, chdtrc(np.maximum(degrees_of_freedom, 1), statistic), 1)


def _group_bins(reference: Float64Array, current: Float64Array, ordered: bool) -> Float64Array:
    """Merge sparse bins with their neighbours, or if there is no order, with those that are about as sparse.

    The result has the shape (2, axes, groups), with the reference first.
    """
    if not ordered:
        order = np.argsort(-(reference + current), axis=-1, kind="stable")
        reference = np.take_along_axis(reference, order, -1)
        current = np.take_along_axis(current, order, -1)
    axis_count = len(current)
    max_groups = _MAX_ORDERED_GROUPS if ordered else _MAX_UNORDERED_GROUPS
    smaller_total = np.minimum(_totals(reference), _totals(current))
    group_counts = np.clip(smaller_total // (2 * _MIN_EXPECTED_COUNT), 1, max_groups)
    groups = np.minimum(_midranks(reference + current) * group_counts, group_counts - 1).astype(int)
    flat_groups = (groups + max_groups * np.arange(axis_count)[:, None]).ravel()
    sums = [np.bincount(flat_groups, counts.ravel(), max_groups * axis_count) for counts in (reference, current)]
    return np.array(sums, float).reshape(2, axis_count, max_groups)


def rank_sum_p_values(reference: Float64Array, current: Float64Array) -> Float64Array:
    """Run the Wilcoxon rank-sum test with ties.

    Its normal approximation fails where one bin holds most of the rows, so such an axis gets a p-value of 1.
    """
    pooled = reference + current
    pooled_shares = normalize(pooled)
    ranks = _midranks(pooled) - 0.5
    reference_size, current_size = reference.sum(-1), current.sum(-1)
    rank_variance = (pooled_shares * ranks**2).sum(-1)
    variance = rank_variance * reference_size * current_size / np.maximum(reference_size + current_size - 1, 1)
    is_valid = (pooled_shares.max(-1) <= 0.5) & (variance > 0)
    statistic = (current * ranks).sum(-1) ** 2 / np.where(is_valid, variance, 1)
    return np.where(is_valid, chdtrc(1, statistic), 1)


def _midranks(counts: Float64Array) -> Float64Array:
    """Return the middle of each bin, as a share of the rows."""
    shares = normalize(counts)
    return shares.cumsum(-1) - shares / 2


def _totals(counts: Float64Array) -> Float64Array:
    return counts.sum(-1, keepdims=True)


def random_divergences(scorer: DivergenceScorer, training: Float64Array, size: int) -> dict[str, float | None]:
    """Simulate the median divergence of `size` random rows from the scorer's reference.

    "separate" is for new rows from the same source. "subset" is for rows of the reference itself, and is None if it
    has too few. `training` counts the part of the reference that the encoder was trained on.
    """
    rng = np.random.default_rng(0)
    reference = scorer.reference.astype(np.int64)
    total = int(reference[0].sum())
    shape = _SIMULATIONS, len(reference)
    resampled_references = rng.multinomial(total, normalize(reference), shape)
    samples = rng.multinomial(size, _source_shares(scorer.reference, training), shape)
    separate = float(np.median(DivergenceScorer(resampled_references, scorer.scoring)(samples)))
    if size > total:
        return {"separate": separate, "subset": None}
    if total < _MAX_HYPERGEOMETRIC_ROWS:
        samples = np.stack([rng.multivariate_hypergeometric(axis, size, _SIMULATIONS) for axis in reference], axis=1)
    return {"separate": separate, "subset": float(np.median(scorer(samples)))}


def _source_shares(reference: Float64Array, training: Float64Array) -> Float64Array:
    """Estimate the share of new rows in each bin.

    The reference's shares are moved toward those of its unseen rows, as far as the two differ by more than noise.
    """
    shares = normalize(reference)
    unseen = reference - training
    unseen_size = unseen[0].sum()
    if not unseen_size:
        return shares
    unseen_shares = normalize(unseen)
    degrees_of_freedom = (reference > 0).sum() - len(reference)
    expected_chi_square = degrees_of_freedom * (1 / unseen_size - 1 / reference[0].sum())
    signal_share = max(0, 1 - expected_chi_square / max(chi_square(shares, unseen_shares).sum(), _TINY))
    return normalize(shares + (unseen_shares - shares) * signal_share**0.5)
