"""Subsets that match another table's distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.helpers import energy, mixed_table, pick, points_of
from tests.refusals import refused
from tests.sampling.helpers import independent_rng, notes_of

TABLE = mixed_table(4_000)


@pytest.mark.parametrize("seed", range(3))
def test_rows_look_like_a_shifted_target_that_has_no_label(seed):
    table = mixed_table(5_000, seed)
    is_target = (np.arange(5_000) >= 4_000) & (table["height"] > 0.5)
    points = points_of(table.drop(columns="kind"))
    rows = pick(table[:4_000], 150, label="kind", target=table[is_target].drop(columns="kind"), seed=seed).indices
    assert energy(points[rows], points[is_target]) < 0.03 * energy(points[:150], points[is_target])


@pytest.mark.parametrize("seed", range(3))
def test_a_target_is_matched_across_rounds(small_partitions, monkeypatch, seed):
    small_partitions(15_000)
    monkeypatch.setattr("coreset.sampling.encoded._ROUND_ROW_BOUNDS", (6_000, 6_000))
    rng = independent_rng(seed)
    dataset, target = rng.normal(size=(20_000, 3)), rng.normal(0.3, 0.8, (5_000, 3))
    rows = pick(dataset, 1_500, target=target, seed=seed).rows
    assert ks_2samp(rows, target, method="asymp").statistic.max() < 0.012


def test_a_targets_class_shares_hold():
    target = TABLE.groupby("kind").head(60).assign(kind=lambda rows: rows["kind"].str.upper())[:-30]
    chosen = pick(TABLE, 300, label="kind", target=target).rows["kind"].str.upper().value_counts()
    assert chosen.to_dict() == (target["kind"].value_counts() * 2).to_dict()


def test_a_target_beyond_the_datasets_range_is_reported():
    table = TABLE.assign(height=np.random.default_rng(0).random(4_000))
    target = table[:500].assign(height=lambda rows: rows["height"] + 5)
    assert "have no similar row in the subset" in notes_of(pick(table, 200, target=target))


def test_a_target_with_other_columns_is_refused():
    with refused("none of the matched columns"):
        pick(TABLE, 100, target=pd.DataFrame({"other": [1, 2]}))
