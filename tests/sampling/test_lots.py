"""Samples by lot: their chances, and what their summaries promise."""

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import mixed_table, pick
from tests.refusals import refused

TABLE = mixed_table(600).assign(confidence=np.random.default_rng(1).beta(1, 0.2, 600).round(2))


def by_lot(size, table=TABLE, **options):
    return pick(table, size, purpose="evaluation", trials=1, **options)


def written_weights(selection, folder):
    selection.write(folder / "check.csv", write_design=True, force=True)
    return pd.read_csv(folder / "check.csv")["coreset_weight"].to_numpy()


@pytest.mark.parametrize(
    ("options", "is_promised"),
    [
        ({}, True),
        ({"label": "kind", "stratify": "colour", "keep_rows": np.arange(40)}, True),
        ({"label": "kind", "weights": np.random.default_rng(2).lognormal(0, 1, 600).clip(0.5)}, False),
        ({"label": "kind", "weights": np.tile([2, 3], 300)}, True),
        ({"label": "kind", "certainty": "confidence"}, False),
        ({"label": "kind", "balance": True}, False),
    ],
)
def test_every_row_counts_for_its_share_on_average_and_exactly_so_where_that_is_promised(
    options, is_promised, small_partitions
):
    """Then any total is unbiased. So is a weighted mean, if the weights' sum is fixed."""
    small_partitions(2_000)
    model, counts, sums = coreset.fit(TABLE, encoder="pca", cache=False), np.zeros((49, 600)), set()
    for seed, counted in enumerate(counts):
        selection = by_lot(250, seed=seed, model=model, **options)
        counted[selection.indices] = selection.weights / 250
        sums.add(round(selection.estimate(np.full(250, 2), total=True).value, 6))
    owed = options.get("weights", np.ones(600))
    errors = (counts.mean(0) - owed / owed.sum()) / (counts.std(0) + 0.05 * owed / owed.sum()) * 7
    assert np.mean(errors**2) < 1.3
    assert ("unbiased" in " ".join(selection.to_dict()["notes"])) == is_promised
    assert len(sums) == 1 or not is_promised


@pytest.mark.parametrize("options", [{"unique": True}, {"exclude_rows": [0]}, {"target": TABLE[:100]}])
def test_no_promise_is_made_for_rows_without_a_chance_of_their_own(options):
    assert "unbiased" not in " ".join(by_lot(100, **options).to_dict()["notes"])


def test_doubtful_rows_get_higher_chances_and_sure_ones_keep_some(tmp_path):
    selection = by_lot(60, certainty=TABLE["confidence"].to_numpy())
    doubt = np.sqrt(TABLE["confidence"] * (1 - TABLE["confidence"])).to_numpy()
    chances = 0.1 * (0.3 + 0.7 * doubt / doubt.mean())
    assert written_weights(selection, tmp_path) == pytest.approx(1 / chances[selection.indices])
    assert (doubt[selection.indices] == 0).any()


def test_cells_follow_the_mean_of_known_scores():
    random = np.random.default_rng(0)
    table = mixed_table(2_000).assign(a=random.random(2_000) < 0.7, b=random.random(2_000) < 0.7)
    both = (table["a"] & table["b"]).to_numpy()
    for seed in range(5):
        selection = by_lot(100, table, certainty="a,b", seed=seed)
        assert selection.estimate(both[selection.indices]).value == pytest.approx(both.mean(), abs=0.025)
        assert selection.weights.max() < 1.5 * selection.weights.min()  # two models that agree are not sure


def test_a_model_that_is_sure_of_every_row_gives_equal_chances():
    assert set(by_lot(50, certainty=[1] * 600).weights) == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"certainty": "income"}, 'from 0 to 1 in every row, and "income" has'),
        ({"certainty": "colour"}, "from 0 to 1"),
        ({"certainty": TABLE["confidence"].shift()}, "an empty cell"),
        ({"certainty": "confidence", "purpose": "likeness"}, "Add --for evaluation"),
        ({"purpose": "likeness"}, "Select them with --for evaluation"),
        ({"target": TABLE[:100]}, "--target"),
        ({"keep_rows": np.arange(50)}, "Raise --size"),
    ],
)
def test_a_subset_without_known_chances_gives_no_estimate(options, message):
    with refused(message):
        pick(TABLE, 50, **{"purpose": "evaluation", **options}).estimate(np.zeros(50))


def test_a_design_is_not_written_without_its_kept_rows(tmp_path):
    with refused("--only-new"):
        by_lot(50, keep_rows=[0]).write(tmp_path / "new.csv", only_new=True, write_design=True)
    assert not list(tmp_path.iterdir())
