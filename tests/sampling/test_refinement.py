"""Refinement across many partitions, in several rounds, and with more effort."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

import coreset
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused
from tests.sampling.helpers import sorted_table


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [150, 1_200])
def test_many_partitions_of_a_sorted_file_are_nearly_as_good_as_one(small_partitions, size, seed):
    table = sorted_table(6_000, seed)
    points, options = points_of(table), {"label": "kind", "min_per_class": 1, "seed": seed}
    from_one = pick(table, size, **options)
    small_partitions(2_000)
    from_many = pick(table, size, **options)
    assert energy_ratio(points, from_many.indices) <= 1.15 * energy_ratio(points, from_one.indices)
    assert "last" in set(from_many.rows["kind"])
    class_counts = {facts["name"]: facts["rows"] for facts in from_many.to_dict()["classes"]}
    assert class_counts == table["kind"].value_counts().to_dict()


@pytest.mark.parametrize(
    ("size", "rows_per_round", "seed"), [(200, 1_000, 0), (600, 3_000, 1), (3_000, 1_000, 2), (11_000, 1_000, 3)]
)
def test_a_subset_too_large_for_one_round_is_still_well_matched(
    small_partitions, monkeypatch, size, rows_per_round, seed
):
    small_partitions(5_000)
    monkeypatch.setattr("coreset.sampling.encoded._ROUND_ROW_BOUNDS", (rows_per_round, rows_per_round))
    monkeypatch.setattr("coreset.optimize.tuning.SMALL_SIZE", 0)
    table = sorted_table(12_000, seed)
    rows = pick(table, size, seed=seed).indices
    assert len(set(rows)) == size
    assert energy_ratio(points_of(table), rows) < 0.25


@pytest.mark.parametrize("seed", range(3))
def test_an_oversampled_rare_class_matches_that_class_as_a_whole(small_partitions, seed):
    small_partitions(35_000)
    rng = np.random.default_rng(seed)
    points, is_positive = rng.normal(size=(140_000, 3)), rng.random(140_000) < 0.003
    rows = pick(points, 1_000, label=is_positive, min_per_class=200, seed=seed).indices
    assert is_positive[rows].sum() == 200
    is_chosen_positive = np.isin(np.flatnonzero(is_positive), rows)
    assert energy_ratio(points[is_positive], np.flatnonzero(is_chosen_positive)) < 0.3


def test_rounds_and_waves_give_the_same_rows_for_any_number_of_jobs(small_partitions, monkeypatch):
    small_partitions(2_000)
    monkeypatch.setattr("coreset.sampling.encoded._ROUND_ROW_BOUNDS", (2_000, 2_000))
    monkeypatch.setattr("coreset.optimize.tuning.MAX_SHARD_SIZE", 20)
    table = mixed_table(6_000)
    serial, *parallel = (pick(table, 1_500, effort=2, jobs=jobs).indices.tolist() for jobs in (1, 2, 16))
    assert parallel == [serial, serial]


@pytest.mark.parametrize("seed", range(3))
def test_more_effort_lowers_the_energy(seed):
    points = np.random.default_rng(seed).normal(size=(4_000, 6))
    usual, better = (energy_ratio(points, pick(points, 800, effort=effort, seed=seed).indices) for effort in (1, 4))
    assert better < 0.98 * usual


def test_more_effort_balances_a_split_better():
    ratios = []
    for seed in range(3):
        points = np.random.default_rng(seed).normal(size=(3_000, 20))
        parts = (coreset.split(points, "10%", effort=effort, seed=seed, cache=False).test for effort in (1, 8))
        usual, better = (ks_2samp(points[rows], points, method="asymp").statistic.mean() for rows in parts)
        ratios.append(better / usual)
    assert np.mean(ratios) < 0.95


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (coreset.select, {"refine": False}),
        (coreset.select, {"preset": "original"}),
        (coreset.select, {"purpose": "evaluation"}),
        (coreset.select, {"group": "kind"}),
        (coreset.split, {"group": "kind"}),
        (coreset.split, {"time": "height"}),
    ],
)
def test_effort_is_refused_where_no_single_rows_are_swapped(command, options):
    with refused("^--effort "):
        command(mixed_table(200), 20, effort=2, cache=False, **options)
