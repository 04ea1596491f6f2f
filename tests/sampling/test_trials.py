import numpy as np
import pytest

from coreset.sampling.trials import make_trial_sampler


def test_counts_are_those_of_the_rows_drawn_for_any_number_of_jobs(monkeypatch):
    monkeypatch.setattr("coreset.sampling.trials._MIN_DRAWS_PER_TASK", 1)
    random = np.random.default_rng(0)
    latent = random.integers(0, 5, (2, 300), np.uint16)
    lottery = make_trial_sampler(np.arange(300) % 3, np.full(300, 0.1), random)
    expected = [[np.bincount(axis[lottery.draw(trial)], minlength=5) for axis in latent] for trial in range(7)]
    for jobs in (1, 3):
        assert (lottery.count(latent, 5, 7, jobs) == expected).all()


def test_rows_are_drawn_as_their_chances_say_and_never_twice():
    chance = np.repeat([0, 0.1, 0.5, 1, 0.25], 20)
    stratum, taken = (np.arange(100) >= 80).astype(int), np.zeros(100)
    for seed in range(1_000):
        rows = make_trial_sampler(stratum, chance, np.random.default_rng(seed)).draw(seed)
        assert np.bincount(stratum[np.unique(rows)]).tolist() == [32, 5]
        taken[rows] += 1
    assert taken / 1_000 == pytest.approx(chance, abs=0.06)
