"""Kept rows, and one row for each duplicate cluster."""

import numpy as np
import pytest

from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused


@pytest.mark.parametrize("seed", range(3))
def test_an_extended_coreset_is_nearly_as_good_as_one_chosen_at_once(seed):
    table = mixed_table(4_000, seed)
    points = points_of(table)
    extended = pick(table, 400, keep_rows=pick(table, 200, seed=seed), seed=seed)
    at_once = pick(table, 400, seed=seed)
    assert len(extended.new_indices) == 200
    assert energy_ratio(points, extended.indices) < 1.25 * energy_ratio(points, at_once.indices)


@pytest.mark.parametrize("seed", range(3))
def test_unique_rows_still_respect_how_common_each_is(seed):
    values = np.random.default_rng(seed).random((2_000, 2)) + np.repeat([[0], [5]], 1_000, 0)
    repeated = np.repeat(values, np.repeat([9, 1], 1_000), 0)
    rows = pick(repeated, 100, unique=True, seed=seed).rows
    assert len(np.unique(rows, axis=0)) == 100
    assert (rows[:, 0] < 2).sum() == pytest.approx(90, abs=1)


def test_a_row_of_no_weight_is_not_chosen_in_place_of_its_excluded_duplicate():
    with refused("more than the 2 rows"):
        pick(np.array([[1.5], [1.5], [2.5], [3.5]]), 3, weights=[0, 5, 1, 1], unique=True, exclude_rows=[1])
