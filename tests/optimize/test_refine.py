"""Ways in which a plain swap search goes wrong. Each test shows that a remedy holds."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import energy_ratio, pick

SEEDS = range(3)


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, columns))


@pytest.mark.parametrize("seed", SEEDS)
def test_many_small_strata_do_not_pile_into_a_few_shards(seed):
    points = normal(6_000, 2, seed)
    rows = pick(points, 1_500, label=np.arange(6_000) % 1_500, kinds={0: "number"}, seed=seed).indices
    assert energy_ratio(points, rows) < 0.4


@pytest.mark.parametrize("seed", SEEDS)
def test_rare_levels_keep_their_share_between_them(seed):
    table = pd.DataFrame(normal(10_000, 3, seed)).assign(town=["big", "small"] * 5_000)
    table.loc[:1_199, "town"] = [f"hamlet {row % 100}" for row in range(1_200)]
    assert (pick(table, 250, seed=seed).indices < 1_200).sum() == pytest.approx(30, abs=3)


@pytest.mark.parametrize("seed", SEEDS)
def test_outlying_rows_keep_their_share(seed):
    points = normal(20_000, 8, seed)
    points[:200] *= 8
    rows = pick(points, 1_000, seed=seed).indices
    assert (rows < 200).sum() == pytest.approx(10, abs=1)
    assert points[rows].var() / points.var() > 0.88


@pytest.mark.parametrize("outlier", [1e9, 1e300, np.inf])
@pytest.mark.parametrize("seed", SEEDS)
def test_an_outlier_a_tiny_scale_and_a_huge_offset_spoil_nothing(outlier, seed):
    points = normal(5_000, 4, seed)
    awkward = points * [1, 1e-6, 1, 1] + [0, 0, 1.7e9, 0]
    awkward[0, 0] = outlier
    assert energy_ratio(points, pick(awkward, 250, seed=seed).indices) < 0.15


def test_a_class_of_one_in_a_thousand_gets_a_row_when_that_is_asked_for():
    classes = np.where(np.arange(10_000) < 10, "rare", "common")
    assert (pick(normal(10_000, 3), 50, label=classes, min_per_class=1).indices < 10).sum() == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_keeping_nearly_everything_still_gains(seed):
    points = normal(4_000, 4, seed)
    assert energy_ratio(points, pick(points, "99%", seed=seed).indices) < 0.35


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_on_a_labelled_coreset_are_not_flattered(seed):
    from sklearn.neighbors import KNeighborsClassifier

    rng = np.random.default_rng(seed)
    centres, classes = rng.normal(0, 0.9, (10, 12)), rng.integers(0, 10, 8_000)
    points = centres[classes] + rng.standard_normal((8_000, 12)) * rng.uniform(0.4, 1.6, (8_000, 1))
    is_right = KNeighborsClassifier(3).fit(points[:3_000], classes[:3_000]).predict(points[3_000:]) == classes[3_000:]
    scores = [is_right[pick(points[3_000:], 400, label=classes[3_000:], seed=run).indices].mean() for run in range(16)]
    assert np.mean(scores) == pytest.approx(is_right.mean(), abs=0.008)


@pytest.mark.parametrize("seed", SEEDS)
def test_columns_of_rare_spikes_cost_the_others_little(seed):
    """In standard scores such a column is nearly constant, so the two plain columns could be matched closely."""
    plain = normal(8_000, 2, seed)
    rng = np.random.default_rng([seed, 1])
    spikes = rng.poisson(1, (8_000, 3)) + (rng.random((8_000, 3)) < 0.002) * rng.normal(0, 2_000, (8_000, 3))
    points = np.column_stack([plain, spikes / spikes.std(0)])
    assert energy_ratio(points, pick(points, 1_600, seed=seed).indices) < 0.06
