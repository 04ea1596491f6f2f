"""Finding the size from a tolerance."""

import re

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.helpers import mixed_table, pick
from tests.refusals import refused
from tests.sampling.helpers import as_classes, independent_rng

TABLE = mixed_table(4_000)


def largest_distance(table, rows):
    """Return the largest Kolmogorov-Smirnov or total variation distance of any column."""
    subset, numbers = table.iloc[rows], table.select_dtypes("number").columns
    distances = [
        ks_2samp(subset[name].fillna(np.inf), table[name].fillna(np.inf), method="asymp").statistic for name in numbers
    ]
    for name in table.columns.difference(numbers):
        subset_shares, table_shares = (part[name].value_counts(normalize=True) for part in (subset, table))
        distances.append(subset_shares.sub(table_shares, fill_value=0).abs().sum() / 2)
    return max(distances)


def median_random_distance(table, size, repeats, rng):
    return np.median([largest_distance(table, rng.permutation(len(table))[:size]) for _ in range(repeats)])


@pytest.mark.parametrize("cells", [10**6, 8_000])
@pytest.mark.parametrize("options", [{}, {"label": "kind", "keep_rows": np.arange(20)}, {"refine": False}])
def test_the_tolerance_is_met_and_the_reported_distance_is_exact(options, cells, small_partitions):
    small_partitions(cells)
    table = TABLE.assign(income=TABLE["income"].where(TABLE["visits"] > 0))
    selection = pick(table, None, within="2%", **options)
    assert selection.within.gap == pytest.approx(largest_distance(table, selection.indices))
    assert selection.within.gap <= 0.02


@pytest.mark.parametrize("seed", range(3))
def test_half_the_size_would_not_do_and_a_random_sample_needs_the_reported_size(seed):
    table = mixed_table(4_000, seed)
    selection = pick(table, None, within=0.02, seed=seed)
    assert largest_distance(table, pick(table, len(selection) // 2, seed=seed).indices) > 0.02
    distance = median_random_distance(table, selection.within.random_rows, 30, independent_rng(seed))
    assert distance == pytest.approx(0.02, rel=0.2)


def test_levels_that_share_a_bin_are_still_told_apart():
    table = TABLE.assign(town=as_classes(np.random.default_rng(0).integers(0, 600, 4_000)))
    assert largest_distance(table, pick(table, None, within="10%").indices) <= 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": "0.001%"}, "No subset of fewer than all 4,000 rows"),
        ({"within": "2%", "exclude_rows": (TABLE["colour"] == "grey").to_numpy()}, 'in "colour"'),
        ({"within": 1}, "such as 1% or 0.01"),
        ({"within": "1%", "size": 100}, "--size"),
        ({"within": "1%", "label": "kind", "balance": True}, "--balance"),
        ({"within": "1%", "purpose": "evaluation"}, "--for evaluation"),
    ],
)
def test_a_tolerance_that_cannot_be_met_or_conflicts_is_refused(options, message):
    with refused(message):
        pick(TABLE, **{"size": None, **options})


def test_the_summary_gives_the_distance_and_the_random_rows(cli):
    TABLE.to_csv("data.csv", index=False)
    status, out, _ = cli("select", "data.csv", "--within", "3%", "--encoder", "pca")
    assert status == 0
    assert re.search(r"Every column is within 3% .* about [\d,]+ random rows", " ".join(out.split()))


@pytest.mark.parametrize("seed", range(3))
def test_the_size_of_a_random_sample_is_not_understated_for_very_many_levels(seed):
    table = mixed_table(20_000, seed).assign(town=as_classes(np.arange(20_000) % 600))
    size = pick(table, None, within="10%", seed=seed).within.random_rows
    assert median_random_distance(table, size, 5, independent_rng(seed)) == pytest.approx(0.1, rel=0.2)
