"""A weighted mean over the subset estimates the mean over the dataset."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import energy, mixed_table, pick, points_of
from tests.sampling.helpers import as_classes, independent_rng, notes_of, weighted_mean

TABLE = mixed_table(4_000)


def test_weights_restore_the_shares_of_balanced_classes():
    selection = pick(TABLE, 300, label="kind", balance=True)
    assert selection.rows["kind"].value_counts().tolist() == [100] * 3
    restored = pd.Series(selection.weights).groupby(selection.rows["kind"].to_numpy()).sum() / 300
    assert restored.to_dict() == pytest.approx(TABLE["kind"].value_counts(normalize=True).to_dict())
    assert (pick(TABLE, 300, label="kind").weights == 1).all()


def test_weights_undo_a_minimum_per_class():
    town = np.where(np.arange(3_000) < 2_700, "capital", as_classes(np.arange(3_000) % 30))
    selection = pick(mixed_table(3_000), 60, label=town, min_per_class=1)
    assert len(set(town[selection.indices])) == 31
    assert weighted_mean(town == "capital", selection) == pytest.approx(0.9)


@pytest.mark.parametrize("seed", range(3))
def test_weighted_rows_are_matched_as_if_repeated(seed):
    table, rng = mixed_table(2_000, seed), independent_rng(seed)
    points, weights = points_of(table), np.where(table["height"] > 1, 8, 1)
    rows = pick(table, 100, weights=weights, seed=seed).indices
    random_subsets = [rng.choice(2_000, 100, replace=False, p=weights / weights.sum()) for _ in range(3)]
    random_energy = np.mean([energy(points[subset], points, weights) for subset in random_subsets])
    assert energy(points[rows], points, weights) < 0.25 * random_energy


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("purpose", ["likeness", "evaluation"])
@pytest.mark.parametrize("cells", [10**6, 2_000])
def test_a_row_whose_quota_is_above_one_carries_it_as_weight(purpose, cells, small_partitions, seed):
    small_partitions(cells)
    values = np.sort(independent_rng(seed).normal(size=5_000))
    weights = np.exp(2 * values)
    selection = pick(values[:, None], 600, weights=weights, purpose=purpose, seed=seed)
    assert weighted_mean(values, selection) == pytest.approx(np.average(values, weights=weights), abs=0.02)


@pytest.mark.parametrize("purpose", ["likeness", "evaluation"])
@pytest.mark.parametrize("kept_count", [60, 250])
def test_kept_rows_do_not_bias_the_weighted_mean_of_an_unobserved_variable(purpose, kept_count):
    errors = []
    for seed in range(8):
        is_wrong = independent_rng(seed).random(3_000) < 0.13
        kept = np.flatnonzero(is_wrong)[:kept_count]
        selection = pick(mixed_table(3_000, seed), 500, seed=seed, purpose=purpose, keep_rows=kept)
        errors.append(weighted_mean(is_wrong, selection) - is_wrong.mean())
    assert np.mean(errors) == pytest.approx(0, abs=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_raking_corrects_a_region_that_kept_rows_crowd(seed):
    table = mixed_table(4_000, seed)
    selection = pick(table, 500, seed=seed, keep_rows=np.flatnonzero(table["height"] > 1.5)[:300])
    assert weighted_mean(table["height"], selection) == pytest.approx(table["height"].mean(), abs=0.02)


def test_raking_corrects_a_region_that_exclusions_thin_out():
    """Only 20 tall rows remain, and their own sampling error enters each estimate, so the errors are averaged."""
    errors = []
    for seed in range(8):
        table = mixed_table(4_000, seed)
        selection = pick(table, 500, seed=seed, exclude_rows=np.flatnonzero(table["height"] > 1.5)[20:])
        errors.append(weighted_mean(table["height"], selection) - table["height"].mean())
    assert np.mean(errors) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_the_kept_top_of_a_tail_does_not_stand_for_the_rest_of_it(seed):
    rng = independent_rng(seed)
    claims = np.where(rng.random(8_000) < 0.02, rng.lognormal(8, 1, 8_000), 0)
    selection = pick(mixed_table(8_000, seed).assign(claim=claims), 600, seed=seed, keep_rows=np.argsort(claims)[-60:])
    assert weighted_mean(claims, selection) == pytest.approx(claims.mean(), rel=0.15)


def test_a_note_says_when_no_weights_can_stand_for_excluded_rows():
    is_tall = (TABLE["height"] > 1).to_numpy()
    assert "even weighted means may be biased" in notes_of(pick(TABLE, 400, exclude_rows=is_tall))
    assert "unbiased" not in notes_of(pick(TABLE, 400, purpose="evaluation", exclude_rows=is_tall))
