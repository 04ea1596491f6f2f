"""Random trials: how they are drawn, counted and scored."""

import numpy as np
import pytest

import coreset
from coreset.examples import LABEL
from coreset.sampling.trials import make_trial_sampler
from tests.helpers import mixed_table, pick


def test_counts_are_those_of_the_rows_drawn_for_any_number_of_jobs(monkeypatch):
    monkeypatch.setattr("coreset.sampling.trials._MIN_DRAWS_PER_TASK", 1)
    rng = np.random.default_rng(0)
    latent = rng.integers(0, 5, (2, 300), np.uint16)
    sampler = make_trial_sampler(np.arange(300) % 3, np.full(300, 0.1), rng)
    expected = [[np.bincount(axis[sampler.draw(trial)], minlength=5) for axis in latent] for trial in range(7)]
    for jobs in (1, 3):
        assert (sampler.count(latent, 5, range(7), jobs) == expected).all()


def test_rows_are_drawn_with_their_inclusion_probabilities_and_never_twice():
    probability = np.repeat([0, 0.1, 0.5, 1, 0.25], 20)
    stratum, times_drawn = (np.arange(100) >= 80).astype(int), np.zeros(100)
    for seed in range(1_000):
        rows = make_trial_sampler(stratum, probability, np.random.default_rng(seed)).draw(seed)
        assert np.bincount(stratum[np.unique(rows)]).tolist() == [32, 5]
        times_drawn[rows] += 1
    assert times_drawn / 1_000 == pytest.approx(probability, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_trial_scores_what_theory_says(seed):
    points = np.random.default_rng(seed).normal(size=(10_000, 4))
    scores = pick(points, 1_000, trials=400, refine=False, seed=seed).trial_scores
    assert scores.mean() == pytest.approx(9 / 2 * (1 / 1_000 - 1 / 10_000), rel=0.08)


def test_more_trials_only_add_to_the_earlier_ones():
    few, many = (pick(mixed_table(), 100, trials=trials).trial_scores for trials in (10, 50))
    assert (few == many[:10]).all()


@pytest.mark.parametrize("options", [{}, {"balance": True}])
def test_the_scores_do_not_depend_on_how_many_trials_a_pass_counts(monkeypatch, options):
    table, options = coreset.example(400), {"label": LABEL, "encoder": "pca", "refine": False, "trials": 23, **options}
    at_once = coreset.select(table, 40, **options).trial_scores
    monkeypatch.setattr("coreset.sampling.trials._MAX_CELLS_PER_PASS", 300)
    monkeypatch.setattr("coreset.sampling.trials._SCORED_CELLS", 100)
    assert np.array_equal(coreset.select(table, 40, **options).trial_scores, at_once)
