"""Subsets of whole groups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import coreset
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused
from tests.sampling.helpers import as_classes, independent_rng, notes_of

TABLE = mixed_table(4_000)


def patients(seed):
    """Return a table with groups of 1 to 12 rows that resemble one another."""
    rng = independent_rng(seed)
    patient = rng.permutation(np.repeat(np.arange(600), rng.integers(1, 13, 600)))
    table = mixed_table(600, seed).iloc[patient].reset_index(drop=True)
    return table.assign(height=table["height"] + rng.normal(0, 0.3, len(table)), patient=patient)


@pytest.mark.parametrize(("cells", "seed"), [(10**6, 0), (10**6, 1), (5_000, 2), (5_000, 3)])
def test_whole_groups_meet_the_size_the_class_shares_and_the_distribution(cells, small_partitions, seed):
    small_partitions(cells)
    table = patients(seed)
    kept, excluded = (table.index[table["patient"] == patient][:1] for patient in (5, 6))
    selection = pick(table, 500, group="patient", label="kind", keep_rows=kept, exclude_rows=excluded, seed=seed)
    chosen = set(selection.rows["patient"])
    assert selection.indices.tolist() == table.index[table["patient"].isin(chosen)].tolist()
    assert (len(selection), 5 in chosen, 6 in chosen) == (500, True, False)
    assert np.abs(selection.rows["kind"].value_counts() - table["kind"].value_counts() * 500 / len(table)).max() < 2
    points = points_of(table.drop(columns="patient"))
    random_subsets = [np.flatnonzero(table["patient"] % 8 == remainder) for remainder in range(4)]
    random_energy = np.mean([energy_ratio(points, rows) for rows in random_subsets])
    assert energy_ratio(points, selection.indices) < 0.3 * random_energy


def test_large_groups_keep_their_share():
    errors = []
    for seed in range(6):
        sizes = independent_rng(seed).choice([1, 2, 3, 25, 40], 600, p=[0.5, 0.25, 0.15, 0.05, 0.05])
        group = np.repeat(np.arange(600), sizes)
        selection = pick(mixed_table(len(group), seed), 300, group=group, seed=seed)
        assert len(selection) == 300
        assert "instead of" not in notes_of(selection)
        is_in_large_group = sizes[group] > 3
        errors.append(is_in_large_group[selection.indices].mean() - is_in_large_group.mean())
    assert np.mean(errors) == pytest.approx(0, abs=0.05)


def test_a_size_that_whole_groups_cannot_meet_is_reported():
    selection = pick(TABLE, 230, group=np.arange(4_000) // 100)
    assert len(selection) == 200
    assert "200 rows instead of 230" in selection.to_dict()["notes"][0]


def test_groups_too_large_to_be_chosen_are_reported():
    group = np.where(np.arange(4_000) < 1_200, 0, np.arange(4_000) // 5)
    assert "30% of the rows to represent have no similar row" in notes_of(pick(TABLE, 200, group=group))


def test_a_kept_group_larger_than_the_size_is_refused():
    with refused("more than --size 100"):
        pick(TABLE, 100, group="colour", keep_rows=[0])


def days(hours, seed=0):
    """Return a table with a group for each day, whose rows resemble one another."""
    rng, day = independent_rng(seed), np.repeat(np.arange(len(hours)), hours)
    return pd.DataFrame({"day": day, "load": rng.normal(size=len(hours))[day] + rng.normal(size=len(day))})


def test_a_tiny_group_is_not_used_to_fill_the_size():
    table = days([1] + [9] * 30 + [10] * 70)
    chosen = [0 in pick(table, 99, group="day", trials=2, refine=False, seed=seed).indices for seed in range(12)]
    tested = [0 in coreset.split(table, 99, group="day", seed=seed).test for seed in range(12)]
    assert max(sum(chosen), sum(tested)) <= 3


def test_a_size_below_every_group_gives_the_smallest_one():
    assert pick(days([5, 3, 4]), 1, group="day").indices.tolist() == [5, 6, 7]


@settings(max_examples=15)
@given(
    st.lists(st.integers(1, 9), min_size=3, max_size=30),
    st.booleans(),
    st.sampled_from(["likeness", "evaluation"]),
    st.data(),
)
def test_a_count_of_groups_gives_so_many_whole_groups(hours, is_constrained, purpose, data):
    table = days(hours).assign(kind=lambda rows: as_classes(rows["day"] % 4))
    count = data.draw(st.integers(2, len(hours) - 1))
    constraints = {"keep_rows": [0], "exclude_rows": [len(table) - 1]} if is_constrained else {}
    assume(purpose == "likeness" or max(hours) < 4 * np.mean(hours[1:-1]))  # No group is taken with certainty.
    selection = pick(table, None, group="day", group_count=count, stratify="kind", purpose=purpose, **constraints)
    chosen = set(selection.rows["day"])
    assert len(chosen) == count == selection.to_dict()["groups"]["chosen"]
    assert selection.indices.tolist() == table.index[table["day"].isin(chosen)].tolist()
    assert not is_constrained or (0 in chosen and len(hours) - 1 not in chosen)


@pytest.mark.parametrize("seed", range(3))
def test_twelve_days_come_from_twelve_months_and_look_like_the_year(seed):
    table = days([12] * 365, seed)
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(table["day"], "D")
    table = table.assign(month=dates.dt.month, weekend=dates.dt.day_of_week > 4)
    options = {"group": "day", "group_count": 12, "stratify": ["month", "weekend"], "columns": "load"}
    rows = pick(table, None, seed=seed, **options).rows
    assert (rows["month"].nunique(), rows["weekend"].sum() // 12 in (3, 4)) == (12, True)
    assert rows["load"].mean() == pytest.approx(table["load"].mean(), abs=0.1)  # The standard error is 0.3.


@pytest.mark.parametrize("seed", range(2))
def test_whole_groups_keep_the_shares_of_every_stratified_column(seed):
    table = patients(seed)
    table["ward"] = as_classes(independent_rng(seed + 9).integers(8, size=600)[table["patient"]])
    options = {"group": "patient", "stratify": ["kind", "ward"], "ignore": ["kind", "ward"], "seed": seed}
    for rows in (pick(table, 600, **options).indices, coreset.split(table, 600, **options).test):
        for column in (table["kind"], table["ward"]):
            assert (column[rows].value_counts() - column.value_counts() * 600 / len(table)).abs().max() < 4


def test_rows_with_no_group_are_not_counted_as_groups(cli, tmp_path):
    table = days([4] * 50 + [300]).replace({"day": {50: None}})
    table.to_csv(tmp_path / "days.csv", index=False)
    arguments = "select", "days.csv", "--group", "day", "--encoder", "pca", "--force"
    summary = " ".join(cli(*arguments, "--group-count", "5")[1].split())
    assert "5 of the 50 groups of day" in summary
    assert "300 rows with no group" in summary
    assert pd.read_csv(tmp_path / "days.coreset.csv")["day"].count() == 20
    assert "of the 300 rows with no group" in " ".join(cli(*arguments, "--size", "50")[1].split())


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (None, {"group_count": 2}, "no effect on its own. Add --group"),
        (100, {"group": "colour", "group_count": 2}, "--size does not combine with --group-count"),
        (None, {"group": "colour", "group_count": 5}, 'more than the 4 groups of "colour"'),
        (None, {"group": "colour", "group_count": 2, "keep_rows": range(50)}, "rows of 4 groups"),
    ],
)
def test_a_count_of_groups_that_cannot_be_met_is_refused(size, options, message):
    with refused(message):
        pick(TABLE, size, **options)


@pytest.mark.parametrize("options", [{"size": 600}, {"size": None, "group_count": 40, "stratify": "kind"}])
def test_a_cluster_sample_is_unbiased_and_its_intervals_allow_for_the_clusters(options):
    rng = independent_rng(0)
    hours = rng.integers(1, 25, 300)
    table = days(hours).assign(kind=lambda rows: as_classes(rows["day"] % 3))
    answers = (rng.normal(size=300) + hours / 10)[table["day"]]  # They depend on the group alone, and on its size.
    model, estimates = coreset.fit(table, encoder="pca", cache=False, ignore="day"), []
    for seed in range(60):
        sample = coreset.select(table, group="day", purpose="evaluation", model=model, trials=1, seed=seed, **options)
        estimates.append(sample.estimate(answers[sample.indices]))
    values = np.array([estimate.value for estimate in estimates])
    assert values.mean() == pytest.approx(answers.mean(), abs=3 * values.std() / 60**0.5)
    assert sum(estimate.low <= answers.mean() <= estimate.high for estimate in estimates) >= 53
    assert np.mean([estimate.high - estimate.low for estimate in estimates]) < 5.5 * values.std()


def test_a_cluster_sample_is_topped_up_and_estimated_from_its_file(tmp_path):
    table, options = days([2, 5, 9] * 60), {"group": "day", "purpose": "evaluation", "exclude_rows": [0]}
    pick(table, None, group_count=20, **options).write(tmp_path / "first.csv")
    both = pick(table, None, group_count=30, keep_rows=tmp_path / "first.csv", **options)
    both.write(tmp_path / "both.csv")
    assert (both.rows["day"].nunique(), both.to_dict()["lots"]["rounds"]) == (30, 2)
    assert "without its 2 excluded rows" in notes_of(both)
    from_file, in_memory = coreset.estimate(tmp_path / "both.csv", "load"), both.estimate(both.rows["load"])
    assert (from_file.low, from_file.high) == pytest.approx((in_memory.low, in_memory.high), abs=1e-3)


def test_a_group_that_holds_much_of_the_data_is_in_every_cluster_sample():
    table = days([200] + [4] * 200)
    assert all(pick(table, 300, group="day", purpose="evaluation", seed=seed).indices[0] == 0 for seed in range(5))
    with refused("--size 150 is filled by the largest groups"):
        pick(table, 150, group="day", purpose="evaluation")


@pytest.mark.parametrize("options", [{"size": 400}, {"size": None, "group_count": 40}])
def test_a_cluster_sample_takes_the_groups_of_freak_values_so_that_its_intervals_hold(options):
    table = days([10] * 400).assign(price=independent_rng(0).normal(10, 2, 4_000))
    table.loc[[15, 2_500], "price"] = 20_000, -3_000
    model, covered = coreset.fit(table, encoder="pca", cache=False, ignore="day"), 0
    for seed in range(10):
        sample = coreset.select(table, group="day", purpose="evaluation", model=model, trials=1, seed=seed, **options)
        estimate = sample.estimate(sample.rows["price"])
        covered += estimate.low <= table["price"].mean() <= estimate.high < estimate.low + 1
        assert sample.to_dict()["lots"]["certain"] == 20
    assert covered >= 8
