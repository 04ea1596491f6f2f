"""How many rows each class and each stratum gets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coreset
from coreset.sampling.quotas import QuotaRequest, Strata, allocate_quotas
from tests.helpers import mixed_table, pick
from tests.refusals import refused
from tests.sampling.helpers import as_classes, independent_rng, notes_of, weighted_mean

TABLE = mixed_table(4_000)


@st.composite
def strata_of_rows(draw):
    """Draw up to three columns of levels, and each stratum's free, kept and excluded rows and their weight."""
    combination = st.tuples(*[st.integers(0, 4)] * draw(st.integers(1, 3)))
    combinations = np.array(draw(st.lists(combination, min_size=1, max_size=25, unique=True)))
    levels = np.array([np.unique(column, return_inverse=True)[1] for column in combinations.T])

    def for_each_stratum(values):
        return np.array(draw(st.lists(values, min_size=len(combinations), max_size=len(combinations))), float)

    free = for_each_stratum(st.integers(0, 3) | st.integers(0, 200))
    free[0] += 1
    kept, excluded = (for_each_stratum(st.just(0) | st.integers(0, 5)) for _ in range(2))
    row_weight = for_each_stratum(st.just(1) | st.floats(0.01, 100))
    return Strata(levels, row_weight * (free + kept + excluded), row_weight * free, free, kept)


def level_minimums(strata, column, min_per_class):
    """A level has its kept rows, and at least `min_per_class` rows if it has that many."""
    kept, capacity = np.bincount(column, strata.kept), np.bincount(column, strata.capacity)
    return np.maximum(kept, np.minimum(capacity, min_per_class or 0))


@st.composite
def feasible_requests(draw):
    strata = draw(strata_of_rows())
    min_per_class = draw(st.none() | st.integers(1, 8))
    further_minimums = (min_per_class or 0) * (strata.levels[1:].max(1) + 1).sum()  # So many rows are always enough.
    largest = int(strata.capacity.sum())
    smallest = int(np.clip(level_minimums(strata, strata.classes, min_per_class).sum() + further_minimums, 1, largest))
    size = draw(st.integers(smallest, min(largest, smallest + 20)) | st.integers(smallest, largest))
    request = QuotaRequest(size, min_per_class, draw(st.booleans()), is_probability_sample=draw(st.booleans()))
    return strata, request


@settings(max_examples=200)
@given(feasible_requests(), st.integers(0, 2**32))
def test_rounded_quotas_meet_the_size_and_the_bounds_and_are_within_a_row_of_the_expected_ones(problem, seed):
    strata, request = problem
    quotas = allocate_quotas(strata, request, np.random.default_rng(seed))
    assert quotas.rounded.sum() == request.size - strata.kept.sum()
    assert quotas.expected.sum() == pytest.approx(quotas.rounded.sum(), abs=1e-6)
    assert (quotas.rounded >= 0).all()
    assert (quotas.rounded <= np.bincount(quotas.pooled_index, strata.free)).all()
    if not request.min_per_class or len(strata.levels) == 1:  # Restoring a further column's minimum moves rows.
        assert (np.abs(quotas.rounded - quotas.expected) < 1).all()

    # Classes with a quota of under one row are pooled, so a class's rows are those of the strata that it went into.
    rows = quotas.rounded + np.bincount(quotas.pooled_index, strata.kept)
    for column in strata.levels:
        for level, minimum in enumerate(level_minimums(strata, column, request.min_per_class)):
            assert rows[np.unique(quotas.pooled_index[column == level])].sum() >= minimum


@pytest.mark.parametrize("purpose", ["likeness", "evaluation"])
@pytest.mark.parametrize(("size", "seed"), [(120, 0), (120, 1), (200, 2), (400, 3)])
def test_a_minimum_holds_for_each_stratified_column_and_the_weights_undo_it(purpose, size, seed):
    rng, shares = independent_rng(seed), np.geomspace(1, 0.03, 12)
    table = TABLE.assign(
        month=as_classes(rng.integers(9, size=4_000)), shop=as_classes(rng.choice(12, 4_000, p=shares / shares.sum()))
    )
    selection = pick(table, size, stratify=["month", "shop", "colour"], min_per_class=10, purpose=purpose, seed=seed)
    assert len(selection) == size
    for column in ("month", "shop", "colour"):
        assert selection.rows[column].value_counts().reindex(table[column].unique()).min(skipna=False) >= 10
    assert weighted_mean(table["shop"] == "c0", selection) == pytest.approx((table["shop"] == "c0").mean(), abs=0.04)


def test_minimums_of_several_columns_that_cannot_hold_together_are_refused():
    first = np.minimum(np.arange(4_000) // 100, 5)  # The rare values of the two columns are in different rows.
    with refused("every column of --stratify needs more than 80 rows"):
        pick(TABLE, 80, stratify=[as_classes(first), as_classes(first[::-1])], min_per_class=10)


def test_each_of_two_stratified_columns_has_means_nearly_as_accurate_as_if_it_were_alone():
    rng = independent_rng(0)
    table = pd.DataFrame(rng.normal(size=(12_000, 4))).add_prefix("x")
    table = table.assign(
        month=rng.integers(8, size=12_000), shop=rng.integers(9, size=12_000), delay=rng.lognormal(size=12_000)
    )

    def error(column, stratify):
        subsets = [pick(table, 600, stratify=stratify, seed=seed).rows for seed in range(3)]
        means = table.groupby(column)["delay"].mean()
        return np.mean([(rows.groupby(column)["delay"].mean() - means) ** 2 for rows in subsets]) ** 0.5

    for column in ("month", "shop"):
        assert error(column, ["month", "shop"]) < 1.5 * error(column, column)


def test_classes_keep_their_shares():
    chosen = pick(TABLE, 333, label="KIND").rows["kind"].value_counts()
    assert (np.abs(chosen - TABLE["kind"].value_counts() * 333 / 4_000) < 1).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("option", ["label", "stratify"])
@pytest.mark.parametrize("size", [31, 90])
def test_a_large_class_keeps_its_share_beside_many_rare_ones(option, size, seed):
    town = np.where(np.arange(3_000) < 2_700, "capital", as_classes(np.arange(3_000) % 30))
    selection = pick(mixed_table(3_000, seed).assign(town=town), size, seed=seed, **{option: "town"})
    assert (selection.indices < 2_700).sum() == pytest.approx(0.9 * size, abs=1)
    assert (selection.weights == 1).all()


@pytest.mark.parametrize("seed", range(3))
def test_each_stratified_column_keeps_its_shares(seed):
    table = mixed_table(4_000, seed).assign(town=independent_rng(seed).choice(list("abcdefghijkl"), 4_000))
    options = {"stratify": ["colour", "town", "height"], "ignore": ["town", "height"], "refine": False}
    chosen = pick(table, 150, seed=seed, **options).indices
    for column in (table["colour"], table["town"], pd.qcut(table["height"], 10)):
        assert np.abs(column[chosen].value_counts() - column.value_counts() * 150 / 4_000).max() < 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tag_count", [12, 40])
def test_many_stratified_columns_each_keep_their_share(tag_count, seed):
    has_tag = independent_rng(seed).random((4_000, tag_count)) < np.geomspace(0.02, 0.4, tag_count)
    tags = pd.DataFrame(has_tag).add_prefix("t")
    table = pd.concat([mixed_table(4_000, seed), tags], axis=1)
    options = {"stratify": list(tags), "ignore": list(tags), "seed": seed}
    for rows in (pick(table, 400, **options).indices, coreset.split(table, 400, **options).test):
        assert (tags.iloc[rows].sum() - tags.sum() / 10).abs().max() < 2.5


@pytest.mark.parametrize("options", [{"refine": False}, {"purpose": "evaluation"}, {"balance": True}])
def test_ties_between_classes_are_broken_by_the_seed_and_not_by_their_order(options):
    classes = as_classes(np.arange(600) // 10)
    chosen = [
        pick(mixed_table(600, seed), 90, label=classes, seed=seed, trials=1, **options).indices for seed in range(12)
    ]
    assert np.mean(chosen) == pytest.approx(299.5, abs=8)


def test_balance_gives_no_class_two_rows_while_another_has_none():
    classes = np.random.default_rng(0).zipf(1.3, 4_000) % 300
    chosen = pick(TABLE, 200, label=classes.astype(str), balance=True).indices
    assert np.bincount(classes[chosen]).max() == 1


def test_minimums_that_add_up_to_more_than_the_size_are_refused_with_their_sum():
    with refused("needs 120 rows for the 3 classes, and --size is 100"):
        pick(TABLE, 100, label="kind", min_per_class=40)


def test_a_minimum_that_was_given_is_not_suggested():
    assert "min_per_class" not in notes_of(pick(TABLE, 30, label="kind", min_per_class=5))
