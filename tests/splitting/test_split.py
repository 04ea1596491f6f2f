import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.neighbors import KNeighborsClassifier

import coreset
from tests.helpers import mixed_table
from tests.refusals import refused

TABLE = mixed_table(4_000)


def test_every_row_is_in_one_part_of_the_size_asked_for():
    parts = coreset.split(TABLE, test=0.2, validation=300, label="kind")
    assert [len(parts.train), len(parts.validation), len(parts.test)] == [2_900, 300, 800]
    assert sorted([*parts.train, *parts.validation, *parts.test]) == list(range(4_000))
    assert np.abs(parts.rows("test")["kind"].value_counts() - TABLE["kind"].value_counts() / 5).max() < 1


@pytest.mark.parametrize("options", [{"test": 0.2}, {"test": 0.7}, {"folds": 4}])
def test_column_gaps_are_far_below_a_random_splits(options):
    def gap(rows):
        return np.mean(
            [
                ks_2samp(TABLE[name][rows], TABLE[name], method="asymp").statistic
                for name in ("height", "income", "visits")
            ]
        )

    parts = coreset.split(TABLE, **options)
    for rows in parts.folds or [parts.test]:
        draws = [np.random.default_rng(seed).choice(4_000, len(rows), replace=False) for seed in range(8)]
        assert gap(rows) < 0.3 * np.mean([gap(own) for own in draws])


def test_a_split_does_not_flatter_a_model():
    random = np.random.default_rng(0)
    points, classes = np.repeat(random.normal(size=(750, 8)), 2, 0), np.repeat(random.integers(0, 5, 750), 2)
    points += random.normal(0, 0.1, points.shape)  # each row has a twin, which a matched test set would leave behind

    def accuracy(test):
        train = np.setdiff1d(np.arange(1_500), test)
        return KNeighborsClassifier(1).fit(points[train], classes[train]).score(points[test], classes[test])

    ours = np.mean([accuracy(coreset.split(points, 0.2, label=classes, seed=seed).test) for seed in range(100)])
    assert ours == pytest.approx(
        np.mean([accuracy(random.choice(1_500, 300, replace=False)) for _ in range(100)]), abs=0.025
    )


def test_no_group_is_in_two_parts():
    group = np.random.default_rng(0).integers(0, 300, 4_000)
    parts = coreset.split(TABLE, test="10%", folds=3, group=group, label="kind")
    assert sum(len(set(group[rows])) for rows in [parts.test, *parts.folds]) == 300
    assert [len(rows) for rows in [parts.test, *parts.folds]] == [400, 1_200, 1_200, 1_200]


def test_a_class_of_one_row_stays_in_training():
    assert 0 in coreset.split(TABLE, label=np.arange(4_000) == 0).train


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "100%"}, "too few"),
        ({"test": 0.6, "validation": 0.5}, "too few"),
        ({"folds": 1}, "--folds"),
        ({"folds": 5, "group": "kind"}, "groups"),
    ],
)
def test_impossible_parts_are_refused(options, message):
    with refused(message):
        coreset.split(TABLE, **options)


def test_the_command_writes_every_row_once(cli, tmp_path):
    TABLE.to_csv("shop.csv", index=False)
    status, out, _ = cli("split", "shop.csv", "--test", "20%", "--label", "kind")
    header, *rows = (tmp_path / "shop.csv").read_text().splitlines()
    train, test = ((tmp_path / f"shop.{name}.csv").read_text().splitlines() for name in ("train", "test"))
    assert (status, train[0], test[0], len(test)) == (0, header, header, 801)
    assert sorted(train[1:] + test[1:]) == sorted(rows)
    assert "shop.test.csv" in out
    assert "--force" in cli("split", "shop.csv")[2]
    assert cli("split", "shop.csv", "-o", "parts")[0] == 0
    assert len(list((tmp_path / "parts").iterdir())) == 2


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


@pytest.mark.parametrize(
    ("sizes", "folds"), [([5, 9, 40, 700], [5, 9, 40, 700]), ([450] + [30] * 12, [120, 120, 120, 450])]
)
@pytest.mark.parametrize("seed", range(3))
def test_folds_of_uneven_groups_are_as_even_as_they_can_be(sizes, folds, seed):
    group = np.repeat(np.arange(len(sizes)), sizes)
    assert sorted(map(len, coreset.split(TABLE[: len(group)], folds=4, group=group, seed=seed).folds)) == folds


def test_a_test_part_takes_its_share_of_large_groups():
    sizes = np.random.default_rng(0).choice([1, 2, 30], 500, p=[0.6, 0.3, 0.1])
    group = np.repeat(np.arange(500), sizes)
    tests = [coreset.split(TABLE[: len(group)], group=group, seed=seed).test for seed in range(4)]
    assert np.mean(sizes[group][np.concatenate(tests)] == 30) == pytest.approx(np.mean(sizes[group] == 30), abs=0.05)


def test_a_group_whose_name_looks_like_nothing_stays_whole():
    group = np.array(["null", "n/a", "?", *"abcdefg"])[np.arange(400) % 10]
    assert sum(len(set(group[rows])) for rows in coreset.split(TABLE[:400], folds=3, group=group).folds) == 10


def test_a_split_unpacks_into_its_parts_rows():
    train, validation, test = parts = coreset.split(TABLE, 300, validation=200)
    assert [rows.index.tolist() for rows in (train, validation, test)] == [
        positions.tolist() for positions in (parts.train, parts.validation, parts.test)
    ]


def test_labels_in_the_place_of_the_size_are_named_as_such():
    with refused(r"not a Series\. Give labels as") as refusal:
        coreset.split(TABLE, TABLE["kind"])
    assert "common" not in str(refusal.value)


def test_groups_that_miss_the_size_are_owned_up_to():
    notes = coreset.split(TABLE, 0.2, group=np.arange(4_000) // 1_400).to_dict()["notes"]
    assert "The sizes are not those asked for" in notes[0]


@pytest.mark.parametrize("seed", range(8))
def test_the_only_group_of_a_class_is_trained_on(seed):
    groups = np.arange(4_000) // 20
    labels = np.where(groups < 5, groups, 5 + groups % 2).astype(str)
    assert set(labels[coreset.split(TABLE, 0.4, label=labels, group=groups, seed=seed).train]) == set(labels)


@pytest.mark.parametrize(
    ("options", "message"), [({"group": ["kind", "colour"]}, "takes one column"), ({"test_size": 0.2}, "Use test")]
)
def test_habits_from_other_libraries_get_the_way_out(options, message):
    with refused(message):
        coreset.split(TABLE, **options)


def test_classes_that_whole_groups_keep_out_of_training_are_named():
    groups = np.arange(4_000) % 10
    labels = np.char.add("k", groups.astype(str))
    parts = coreset.split(TABLE, label=labels, group=groups)
    note = " ".join(parts.to_dict()["notes"])
    assert "without 2 of the classes" in note
    assert all(f'"{label}"' in note for label in set(labels[parts.test]))
