import numpy as np
import pytest
from scipy import stats

from coreset.divergence import DivergenceScorer, count_bins
from coreset.options import MEASURES, ScoringOptions

RNG = np.random.default_rng(0)
P, Q = RNG.integers(1, 60, (2, 4, 10))


def by_scipy(measure, p, q):
    if measure == "ks":
        return stats.ks_2samp(np.repeat(range(10), p), np.repeat(range(10), q), method="asymp").statistic
    p, q = p / p.sum(), q / q.sum()
    return {
        "kl": stats.entropy(p, q),
        "symmetric-kl": stats.entropy(p, q) + stats.entropy(q, p),
        "chi-square": stats.chisquare(q, p).statistic,
        "squared-error": np.linalg.norm(p - q) ** 2,
    }[measure]


@pytest.mark.parametrize("measure", MEASURES)
def test_each_measure_agrees_with_scipy(measure):
    expected = [by_scipy(measure, p, q) for p, q in zip(P, Q, strict=True)]
    assert DivergenceScorer(P, ScoringOptions(measure, smoothing=0)).per_axis(Q) == pytest.approx(expected)


@pytest.mark.parametrize("measure", MEASURES)
def test_smoothed_values_are_finite_and_zero_only_for_equal_vectors(measure):
    p, q = np.array([[5, 0, 5, 0]]), np.array([[0, 3, 3, 0]])
    assert 0 < DivergenceScorer(p, ScoringOptions(measure))(q) < np.inf
    assert DivergenceScorer(p, ScoringOptions(measure))(p * 4) == 0


def test_unsmoothed_kl_is_infinite_when_a_bin_is_left_empty():
    assert DivergenceScorer(np.array([[1, 1]]), ScoringOptions(smoothing=0))(np.array([[2, 0]])) == np.inf


def test_axes_are_combined_as_asked():
    values = np.array([stats.entropy(p, q) for p, q in zip(P, Q, strict=True)])
    for combine, expected in (("mean", values.mean()), ("mean-square", (values**2).mean()), ("max", values.max())):
        assert DivergenceScorer(P, ScoringOptions(combine=combine, smoothing=0))(Q) == pytest.approx(expected)


def test_a_callable_is_a_measure():
    scores = DivergenceScorer(P, ScoringOptions(stats.entropy, smoothing=0))(np.array([Q, P]))
    assert scores == pytest.approx([stats.entropy(P, Q, axis=1).mean(), 0])


def test_counts_agree_with_numpy():
    bins, weights = RNG.integers(0, 7, (3, 50), np.uint16), RNG.random(50)
    assert np.allclose(count_bins(bins, 9, weights), [np.bincount(axis, weights, 9) for axis in bins])
