"""Subsets of whole groups."""

import numpy as np
import pytest

from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused
from tests.sampling.helpers import independent_rng, notes_of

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
        assert "asked for" not in notes_of(selection)
        is_in_large_group = sizes[group] > 3
        errors.append(is_in_large_group[selection.indices].mean() - is_in_large_group.mean())
    assert np.mean(errors) == pytest.approx(0, abs=0.05)


def test_a_size_that_whole_groups_cannot_meet_is_reported():
    selection = pick(TABLE, 230, group=np.arange(4_000) // 100)
    assert len(selection) == 200
    assert "200 rows where 230" in selection.to_dict()["notes"][0]


def test_groups_too_large_to_be_chosen_are_reported():
    group = np.where(np.arange(4_000) < 1_200, 0, np.arange(4_000) // 5)
    assert "can stand for 30% of the data" in notes_of(pick(TABLE, 200, group=group))


def test_a_kept_group_larger_than_the_size_is_refused():
    with refused("more than --size 100"):
        pick(TABLE, 100, group="colour", keep_rows=[0])
