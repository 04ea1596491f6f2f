"""Every part has the same classes and column histograms, whether rows or whole groups are assigned."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp

import coreset
from tests.helpers import mixed_table
from tests.sampling.helpers import independent_rng, notes_of, sorted_table

TABLE = mixed_table(4_000)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{"test": 0.2}, {"test": 0.7}, {"folds": 4}])
def test_column_distances_are_far_below_a_random_splits(options, seed):
    table, rng = mixed_table(4_000, seed), independent_rng(seed)
    numbers = table[["height", "income", "visits"]].to_numpy()

    def mean_distance(rows):
        return ks_2samp(numbers[rows], numbers, method="asymp").statistic.mean()

    parts = coreset.split(table, seed=seed, **options)
    tests = parts.folds or [parts.test]
    random_distance = np.mean([mean_distance(rng.choice(4_000, len(tests[0]), replace=False)) for _ in range(8)])
    for rows in tests:
        assert mean_distance(rows) < 0.3 * random_distance


def test_a_split_does_not_make_a_score_optimistic():
    """Each row has a near-duplicate, which a test set that matched whole rows would leave in the training set."""

    def accuracy(points, classes, test):
        train = np.setdiff1d(np.arange(len(points)), test)
        nearest = train[cdist(points[test], points[train]).argmin(1)]
        return (classes[nearest] == classes[test]).mean()

    balanced_scores, random_scores = [], []
    for seed in range(100):
        rng = independent_rng(seed)
        points = np.repeat(rng.normal(size=(750, 8)), 2, 0) + rng.normal(0, 0.1, (1_500, 8))
        classes = np.repeat(rng.integers(0, 5, 750), 2)
        balanced_scores.append(
            accuracy(points, classes, coreset.split(points, 0.2, label=classes, seed=seed, cache=False).test)
        )
        random_scores.append(accuracy(points, classes, rng.choice(1_500, 300, replace=False)))
    assert np.mean(balanced_scores) == pytest.approx(np.mean(random_scores), abs=0.025)


def test_folds_are_stratified_across_the_partitions_of_a_sorted_file(small_partitions):
    small_partitions(5_000)
    table = sorted_table(12_000)
    folds = coreset.split(table, folds=3, label="kind").folds
    assert (np.sort(np.concatenate(folds)) == np.arange(12_000)).all()
    class_counts = pd.DataFrame([table["kind"][fold].value_counts() for fold in folds]).to_numpy()
    assert np.ptp(class_counts, 0).max() <= 1


def test_a_class_of_one_row_stays_in_training():
    assert 0 in coreset.split(TABLE, label=np.arange(4_000) == 0).train


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("group", [None, np.arange(4_000) // 20])
def test_a_rare_class_is_in_every_part_if_it_can_be(seed, group):
    is_rare = np.arange(4_000) < (3 if group is None else 60)
    parts = coreset.split(TABLE, 0.1, validation=0.1, label=is_rare, group=group, seed=seed)
    assert [is_rare[parts[name]].any() for name in parts.names] == [True] * 3
    assert [len(parts.test), len(parts.validation)] == [400, 400]


def test_many_rare_classes_do_not_crowd_a_small_part():
    classes = np.where(np.arange(4_000) < 3_600, 0, 1 + np.arange(4_000) % 40)
    assert (coreset.split(TABLE, 50, label=classes).test < 3_600).sum() == 45


@pytest.mark.parametrize("seed", range(3))
def test_no_group_is_in_two_parts(seed):
    group = independent_rng(seed).integers(0, 300, 4_000)
    parts = coreset.split(TABLE, test="10%", folds=3, group=group, label="kind", seed=seed)
    assert sum(len(set(group[rows])) for rows in [parts.test, *parts.folds]) == 300
    assert [len(rows) for rows in [parts.test, *parts.folds]] == [400, 1_200, 1_200, 1_200]


@pytest.mark.parametrize(
    ("sizes", "folds"), [([5, 9, 40, 700], [5, 9, 40, 700]), ([450] + [30] * 12, [120, 120, 120, 450])]
)
@pytest.mark.parametrize("seed", range(3))
def test_folds_of_uneven_groups_are_as_even_as_they_can_be(sizes, folds, seed):
    group = np.repeat(np.arange(len(sizes)), sizes)
    assert sorted(map(len, coreset.split(TABLE[: len(group)], folds=4, group=group, seed=seed).folds)) == folds


def test_a_test_part_takes_its_share_of_large_groups():
    errors = []
    for seed in range(4):
        sizes = independent_rng(seed).choice([1, 2, 30], 500, p=[0.6, 0.3, 0.1])
        group = np.repeat(np.arange(500), sizes)
        test = coreset.split(mixed_table(len(group), seed), group=group, seed=seed).test
        is_in_large_group = sizes[group] == 30
        errors.append(is_in_large_group[test].mean() - is_in_large_group.mean())
    assert np.mean(errors) == pytest.approx(0, abs=0.05)


def test_groups_that_miss_the_size_are_reported():
    notes = coreset.split(TABLE, 0.2, group=np.arange(4_000) // 1_400).to_dict()["notes"]
    assert "The parts differ from the requested sizes" in notes[0]


@pytest.mark.parametrize("seed", range(8))
def test_the_only_group_of_a_class_is_trained_on(seed):
    groups = np.arange(4_000) // 20
    labels = np.where(groups < 5, groups, 5 + groups % 2).astype(str)
    assert set(labels[coreset.split(TABLE, 0.4, label=labels, group=groups, seed=seed).train]) == set(labels)


def test_classes_that_whole_groups_keep_out_of_training_are_named():
    groups = np.arange(4_000) % 10
    labels = np.char.add("k", groups.astype(str))
    parts = coreset.split(TABLE, label=labels, group=groups)
    note = notes_of(parts)
    assert "lacks 2 of the classes" in note
    assert all(f'"{label}"' in note for label in set(labels[parts.test]))


def test_the_summary_says_why_the_group_is_not_matched():
    table = pd.DataFrame({"shop": np.arange(100) // 5, "age": np.arange(100) % 7})
    assert "Ignored shop (used as the group)." in coreset.split(table, group="shop").to_text()
