"""Whether two sets of counts could be samples of one source.

Counts have shape (axes, bins), and each axis gets a p-value. Several tests are joined by Bonferroni's rule, so the
p-values err on the high side, and more so when one sample was drawn from the rows of the other.
"""

from dataclasses import replace

import numpy as np
from scipy.special import betainc, chdtrc, kl_div

from coreset.arrays import Float64Array
from coreset.divergence.divergence import DivergenceScorer, chi_square, normalize

_AXES_AT_ONCE = 1_024
_ORDERED_GROUPS, _UNORDERED_GROUPS = 10, 256
_LEAST_EXPECTED = 5  # rows of the smaller sample in a group, for the chi-square distribution to hold
_DRAWS, _MOST_IN_URN = 101, 10**9


def p_values(parent: Float64Array, other: Float64Array, ordered: bool) -> Float64Array:
    """One test sees a change in a single bin or tail, one many small changes, and one a shift of ordered bins."""
    tests = (single_share, all_shares, mean_rank) if ordered else (single_share, all_shares)
    runs = [slice(start, start + _AXES_AT_ONCE) for start in range(0, len(parent) or 1, _AXES_AT_ONCE)]
    least = [np.min([test(parent[run], other[run], ordered) for test in tests], axis=0) for run in runs]
    return np.minimum(1, len(tests) * np.concatenate(least))


def single_share(parent: Float64Array, other: Float64Array, ordered: bool) -> Float64Array:
    """The bin whose share differs most surely, or with `ordered` also the run of bins up to some edge."""
    sizes, tries = (_totals(parent), _totals(other)), np.maximum((parent + other > 0).sum(-1), 1)
    statistic = _share_statistic(parent, other, *sizes).max(-1)
    if ordered:
        statistic = np.maximum(statistic, _share_statistic(parent.cumsum(-1), other.cumsum(-1), *sizes).max(-1))
    return np.minimum(1, chdtrc(1, statistic) * tries * (1 + ordered))


def share_p_value(ours: float, theirs: float, our_total: float, their_total: float) -> float:
    """For `ours` rows of one total against `theirs` of another."""
    return float(chdtrc(1, _share_statistic(*np.array([ours, theirs, our_total, their_total]))))


def excess_p_value(more: float, fewer: float, more_total: float, fewer_total: float) -> float:
    """The chance that so many of the two counts' rows fall on the first side: a binomial tail, exact for rare rows."""
    return float(betainc(more, fewer + 1, more_total / (more_total + fewer_total))) if more else 1.0


def _share_statistic(
    ours: Float64Array, theirs: Float64Array, our_total: Float64Array, their_total: Float64Array
) -> Float64Array:
    """The G statistic of a two-by-two table with Yates's correction, which stays near Fisher's exact test."""
    inside, total = ours + theirs, np.maximum(our_total + their_total, 1e-300)
    excess = theirs - inside * their_total / total
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    statistic = np.zeros(np.shape(excess))
    for rows, row_sign in ((inside, 1), (np.maximum(total - inside, 0), -1)):
        for size, sign in ((their_total, row_sign), (our_total, -row_sign)):
            expected = rows * size / total
            statistic += 2 * kl_div(np.maximum(expected + sign * excess, 0), expected)
    return np.maximum(statistic, 0)


def all_shares(parent: Float64Array, other: Float64Array, ordered: bool) -> Float64Array:
    """The test of homogeneity on groups of bins, by the smaller of Pearson's statistic and G."""
    pair = _grouped(parent, other, ordered)
    pooled = pair.sum(0)
    expected = normalize(pooled) * _totals(pair)
    is_kept = expected.min(0) >= _LEAST_EXPECTED
    pearson = ((pair - expected) ** 2 / np.maximum(expected, 1e-300)).sum((0, 2), where=is_kept)
    statistic = np.minimum(pearson, 2 * kl_div(pair, expected).sum((0, 2), where=is_kept))
    freedom = np.minimum(is_kept.sum(-1), (pooled > 0).sum(-1) - 1)
    return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), 1)


def _grouped(parent: Float64Array, other: Float64Array, ordered: bool) -> Float64Array:
    """(2, axes, groups): thin bins joined to their neighbours, or with no order to those about as thin."""
    if not ordered:
        order = np.argsort(-(parent + other), axis=-1, kind="stable")
        parent, other = np.take_along_axis(parent, order, -1), np.take_along_axis(other, order, -1)
    most = _ORDERED_GROUPS if ordered else _UNORDERED_GROUPS
    groups = np.clip(np.minimum(_totals(parent), _totals(other)) // (2 * _LEAST_EXPECTED), 1, most)
    places = np.minimum(_ranks(parent + other) * groups, groups - 1).astype(int) + most * np.arange(len(other))[:, None]
    sums = [np.bincount(places.ravel(), own.ravel(), most * len(other)) for own in (parent, other)]
    return np.array(sums, float).reshape(2, len(other), most)


def mean_rank(parent: Float64Array, other: Float64Array, ordered: bool = True) -> Float64Array:
    """The Wilcoxon rank-sum test with ties. Its normal approximation fails where one bin holds most of the rows."""
    pooled = parent + other
    ranks, sizes = _ranks(pooled) - 0.5, (parent.sum(-1), other.sum(-1))
    variance = (normalize(pooled) * ranks**2).sum(-1) * sizes[0] * sizes[1] / np.maximum(sum(sizes) - 1, 1)
    is_valid = (normalize(pooled).max(-1) <= 0.5) & (variance > 0)
    return np.where(is_valid, chdtrc(1, (other * ranks).sum(-1) ** 2 / np.where(is_valid, variance, 1)), 1)


def _ranks(counts: Float64Array) -> Float64Array:
    """The middle of each bin, as a share of the rows."""
    own = normalize(counts)
    return own.cumsum(-1) - own / 2


def _totals(counts: Float64Array) -> Float64Array:
    return counts.sum(-1, keepdims=True)


def plausible_parents(whole: Float64Array, trained: Float64Array, other: Float64Array) -> list[Float64Array]:
    """The parent's counts on learnt axes, as another sample of its source might show them.

    A model treats the rows that it was trained on differently. The other sample may hold none of them, as many as
    the parent does, or some, so each case is offered: the last with the mixture that lies nearest to `other`.
    """
    fresh = whole - trained
    start, end, point = (normalize(own).cumsum(-1) for own in (fresh, trained, other))
    part = _totals((point - start) * (end - start)) / np.maximum(_totals((end - start) ** 2), 1e-300)
    odds = np.clip(part, 0, None) / np.maximum(1 - part, 1e-9)
    return [fresh, whole, fresh + np.minimum(1, odds * _totals(fresh) / np.maximum(_totals(trained), 1)) * trained]


def chance_scores(scorer: DivergenceScorer, trained: Float64Array, size: int) -> dict[str, float | None]:
    """The median score of `size` random rows: `separate` ones from the parent's source, and a `subset` of its own."""
    random, parent = np.random.default_rng(0), scorer.reference.astype(np.int64)
    total = int(parent[0].sum())
    ours = random.multinomial(total, normalize(parent), (_DRAWS, len(parent)))
    theirs = random.multinomial(size, _source_shares(scorer.reference, trained), (_DRAWS, len(parent)))
    separate = float(np.median(replace(scorer, reference=ours)(theirs)))
    if size > total:
        return {"separate": separate, "subset": None}
    if total < _MOST_IN_URN:
        theirs = np.stack([random.multivariate_hypergeometric(axis, size, _DRAWS) for axis in parent], axis=1)
    return {"separate": separate, "subset": float(np.median(scorer(theirs)))}


def _source_shares(whole: Float64Array, trained: Float64Array) -> Float64Array:
    """New rows' shares: the parent's, moved toward its untrained rows' as far as those differ by more than chance."""
    usual, fresh, rows = normalize(whole), normalize(whole - trained), (whole - trained)[0].sum()
    if not rows:
        return usual
    chance = ((whole > 0).sum() - len(whole)) * (1 / rows - 1 / whole[0].sum())
    real = max(0, 1 - chance / max(chi_square(usual, fresh).sum(), 1e-300))
    return normalize(usual + (fresh - usual) * real**0.5)
