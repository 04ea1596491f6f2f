import numpy as np
import pytest
from scipy import stats

from coreset.divergence import DivergenceScorer, debiased_total_variation
from coreset.drift.significance import (
    excess_p_value,
    histogram_p_values,
    homogeneity_p_values,
    plausible_references,
    random_divergences,
    rank_sum_p_values,
    two_proportion_p_value,
)
from coreset.options import ScoringOptions

SEEDS = range(3)
SOURCES = {
    "even": np.full(200, 1 / 200),
    "long tail": 1 / np.arange(1, 101) ** 2 / (1 / np.arange(1, 101) ** 2).sum(),
    "nearly constant": np.array([0.998, 0.001, 0.001]),
}


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("size", [5, 50, 2_000])
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("seed", SEEDS)
def test_samples_of_one_source_raise_no_more_alarms_than_the_level(source, size, ordered, seed):
    rng = np.random.default_rng(seed)
    result = histogram_p_values(
        *(rng.multinomial(rows, SOURCES[source], 2_000).astype(float) for rows in (3_000, size)), ordered
    )
    assert (result < 0.05).mean() <= 0.05
    assert (result < 0.002).mean() <= 0.003


def test_the_rank_sum_test_is_scipys_mann_whitney_test():
    reference, current = np.array([30, 50, 40, 20]), np.array([5, 20, 25, 20])
    expected = stats.mannwhitneyu(
        *(np.repeat(range(4), counts) for counts in (reference, current)), use_continuity=False
    )
    assert rank_sum_p_values(reference[None] * 1.0, current[None] * 1.0) == pytest.approx(expected.pvalue)


def test_the_homogeneity_test_is_the_more_cautious_of_scipys_two_tests_of_homogeneity():
    table = np.array([[300.0, 500, 400, 200], [50, 120, 90, 70]])
    expected = max(stats.chi2_contingency(table, lambda_=name).pvalue for name in ("pearson", "log-likelihood"))
    assert homogeneity_p_values(table[:1], table[1:], ordered=False) == pytest.approx(expected)


@pytest.mark.parametrize(("reference", "current"), [(0, 3), (40, 5), (500, 15), (2_000, 4)])
def test_a_proportion_is_tested_about_as_fisher_would(reference, current):
    exact = stats.fisher_exact([[reference, 10_000 - reference], [current, 50 - current]]).pvalue
    assert exact / 2 <= two_proportion_p_value(reference, current, 10_000, 50) <= 10 * exact


@pytest.mark.parametrize(("more", "fewer"), [(0, 5), (4, 0), (8, 30)])
def test_an_excess_has_the_binomial_tail(more, fewer):
    expected = stats.binomtest(more, more + fewer, 200 / 10_200, alternative="greater").pvalue
    assert excess_p_value(more, fewer, 200, 10_000) == pytest.approx(expected)


def test_the_plausible_references_include_any_mixture_of_training_and_unseen_rows():
    unseen, training = np.array([[10.0, 30, 60]]), np.array([[200.0, 80, 20]])
    current = 7 * (unseen + 0.25 * training)
    assert np.allclose(
        plausible_references(unseen + training, training, current), [unseen, unseen + training, current / 7]
    )


def test_random_rows_score_what_theory_says():
    reference = np.full((4, 10), 1_000.0)
    result = random_divergences(DivergenceScorer(reference, ScoringOptions()), reference / 2, 2_000)
    assert result["separate"] == pytest.approx(4.5 * (1 / 2_000 + 1 / 10_000), rel=0.1)
    assert result["subset"] == pytest.approx(4.5 * (1 / 2_000 - 1 / 10_000), rel=0.1)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_chance_distance_of_many_levels_is_discounted(seed):
    reference, current = (
        np.random.default_rng(rows + seed).multinomial(rows, SOURCES["even"]) * 1.0 for rows in (10_000, 1_000)
    )
    assert np.abs(reference / 10_000 - current / 1_000).sum() / 2 > 0.15
    assert debiased_total_variation(reference, current) < 0.1
