"""A size from a tolerance."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.helpers import mixed_table, pick
from tests.refusals import refused

TABLE = mixed_table(4_000)


def largest_gap(table, rows):
    subset = table.iloc[rows]
    numbers = table.select_dtypes("number").columns
    gaps = [ks_2samp(subset[name].fillna(np.inf), table[name].fillna(np.inf), method="asymp")[0] for name in numbers]
    for name in table.columns.difference(numbers):
        ours, theirs = (part[name].value_counts(normalize=True) for part in (subset, table))
        gaps.append(ours.sub(theirs, fill_value=0).abs().sum() / 2)
    return max(gaps)


@pytest.mark.parametrize("cells", [10**6, 8_000])
@pytest.mark.parametrize("options", [{}, {"label": "kind", "keep_rows": np.arange(20)}, {"refine": False}])
def test_the_tolerance_is_met_and_the_reported_gap_is_exact(options, cells, small_partitions):
    small_partitions(cells)
    table = TABLE.assign(income=TABLE["income"].where(TABLE["visits"] > 0))
    selection = pick(table, None, within="2%", **options)
    assert selection.within.gap == pytest.approx(largest_gap(table, selection.indices))
    assert selection.within.gap <= 0.02


def test_half_the_size_would_not_do_and_random_rows_take_as_many_as_is_said():
    selection = pick(TABLE, None, within=0.02)
    assert largest_gap(TABLE, pick(TABLE, len(selection) // 2).indices) > 0.02
    samples = (np.random.default_rng(seed).permutation(4_000)[: selection.within.random_rows] for seed in range(30))
    assert np.median([largest_gap(TABLE, rows) for rows in samples]) == pytest.approx(0.02, rel=0.2)


def test_levels_that_share_a_bin_are_still_told_apart():
    table = TABLE.assign(town=np.char.add("t", np.random.default_rng(0).integers(0, 600, 4_000).astype(str)))
    assert largest_gap(table, pick(table, None, within="10%").indices) <= 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": "0.001%"}, "No size below the parent's 4,000 rows"),
        ({"within": "2%", "exclude_rows": (TABLE["colour"] == "grey").to_numpy()}, 'in "colour"'),
        ({"within": 1}, "such as 1% or 0.01"),
        ({"within": "1%", "size": 100}, "--size"),
        ({"within": "1%", "label": "kind", "balance": True}, "--balance"),
        ({"within": "1%", "purpose": "evaluation"}, "--for evaluation"),
    ],
)
def test_a_tolerance_that_cannot_be_met_or_clashes_is_refused(options, message):
    with refused(message):
        pick(TABLE, **{"size": None, **options})


def test_the_summary_gives_the_gap_and_the_random_rows(cli):
    TABLE.to_csv("data.csv", index=False)
    status, out, _ = cli("select", "data.csv", "--within", "3%", "--encoder", "pca")
    assert status == 0
    assert "Every column is within 3%" in out
    assert "random rows" in out


def test_the_random_rows_for_very_many_levels_are_not_understated():
    table = mixed_table(20_000).assign(town=np.char.add("t", (np.arange(20_000) % 600).astype(str)))
    rows = pick(table, None, within="10%").within.random_rows
    samples = (np.random.default_rng(seed).permutation(20_000)[:rows] for seed in range(5))
    assert np.median([largest_gap(table, sample) for sample in samples]) == pytest.approx(0.1, rel=0.2)
