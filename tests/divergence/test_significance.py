import numpy as np
import pytest
from scipy import stats

from coreset.divergence.divergence import DivergenceScorer, debiased_total_variation
from coreset.divergence.significance import (
    all_shares,
    chance_scores,
    excess_p_value,
    mean_rank,
    p_values,
    plausible_parents,
    share_p_value,
)
from coreset.options import ScoringOptions

SOURCES = {
    "even": np.full(200, 1 / 200),
    "long tail": 1 / np.arange(1, 101) ** 2 / (1 / np.arange(1, 101) ** 2).sum(),
    "nearly constant": np.array([0.998, 0.001, 0.001]),
}


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("size", [5, 50, 2_000])
@pytest.mark.parametrize("source", SOURCES)
def test_samples_of_one_source_raise_no_more_alarms_than_the_level(source, size, ordered):
    random = np.random.default_rng(0)
    found = p_values(*(random.multinomial(own, SOURCES[source], 2_000).astype(float) for own in (3_000, size)), ordered)
    assert (found < 0.05).mean() <= 0.05
    assert (found < 0.002).mean() <= 0.003


def test_mean_rank_is_scipys_mann_whitney_test():
    ours, theirs = np.array([30, 50, 40, 20]), np.array([5, 20, 25, 20])
    expected = stats.mannwhitneyu(*(np.repeat(range(4), own) for own in (ours, theirs)), use_continuity=False)
    assert mean_rank(ours[None] * 1.0, theirs[None] * 1.0) == pytest.approx(expected.pvalue)


def test_all_shares_is_the_more_cautious_of_scipys_two_tests_of_homogeneity():
    table = np.array([[300.0, 500, 400, 200], [50, 120, 90, 70]])
    expected = max(stats.chi2_contingency(table, lambda_=kind).pvalue for kind in ("pearson", "log-likelihood"))
    assert all_shares(table[:1], table[1:], ordered=False) == pytest.approx(expected)


@pytest.mark.parametrize(("ours", "theirs"), [(0, 3), (40, 5), (500, 15), (2_000, 4)])
def test_a_share_is_tested_about_as_fisher_would(ours, theirs):
    exact = stats.fisher_exact([[ours, 10_000 - ours], [theirs, 50 - theirs]]).pvalue
    assert exact / 2 <= share_p_value(ours, theirs, 10_000, 50) <= 10 * exact


@pytest.mark.parametrize(("more", "fewer"), [(0, 5), (4, 0), (8, 30)])
def test_an_excess_has_the_binomial_tail(more, fewer):
    expected = stats.binomtest(more, more + fewer, 200 / 10_200, alternative="greater").pvalue
    assert excess_p_value(more, fewer, 200, 10_000) == pytest.approx(expected)


def test_the_plausible_parents_include_any_mixture_of_trained_and_fresh_rows():
    fresh, trained = np.array([[10.0, 30, 60]]), np.array([[200.0, 80, 20]])
    other = 7 * (fresh + 0.25 * trained)
    assert np.allclose(plausible_parents(fresh + trained, trained, other), [fresh, fresh + trained, other / 7])


def test_random_rows_score_what_theory_says():
    parent = np.full((4, 10), 1_000.0)
    found = chance_scores(DivergenceScorer(parent, ScoringOptions()), parent / 2, 2_000)
    assert found["separate"] == pytest.approx(4.5 * (1 / 2_000 + 1 / 10_000), rel=0.1)
    assert found["subset"] == pytest.approx(4.5 * (1 / 2_000 - 1 / 10_000), rel=0.1)


def test_the_chance_gap_of_many_levels_is_discounted():
    ours, theirs = (np.random.default_rng(own).multinomial(own, SOURCES["even"]) * 1.0 for own in (10_000, 1_000))
    assert np.abs(ours / 10_000 - theirs / 1_000).sum() / 2 > 0.15
    assert debiased_total_variation(ours, theirs) < 0.1
