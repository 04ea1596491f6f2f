"""Probability samples: their inclusion probabilities, and what their notes promise."""

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused
from tests.sampling.helpers import independent_rng, notes_of

TABLE = mixed_table(600).assign(confidence=np.random.default_rng(1).beta(1, 0.2, 600).round(2))


def probability_sample(size, table=TABLE, **options):
    return pick(table, size, purpose="evaluation", trials=1, **options)


def written_weights(selection, folder):
    selection.write(folder / "check.csv", write_design=True, force=True)
    return pd.read_csv(folder / "check.csv")["coreset_weight"].to_numpy()


def test_every_row_has_the_same_inclusion_probability(small_partitions):
    small_partitions(1_500)
    table, times_drawn = mixed_table(600), np.zeros(600)
    table.loc[:2, "kind"] = "tiny"
    table.loc[3:8, "income"] = 500
    model = coreset.fit(table, label="kind", encoder="pca", cache=False)
    for seed in range(150):
        times_drawn[probability_sample(60, table, label="kind", model=model, seed=seed).indices] += 1
    assert times_drawn.var() == pytest.approx(150 * 0.1 * 0.9, rel=0.2)
    assert times_drawn[:3].sum() == pytest.approx(45, abs=18)
    assert times_drawn[3:9].sum() == pytest.approx(90, abs=22)


def test_the_sample_is_closer_to_the_dataset_than_a_simple_random_one():
    ratios = []
    for seed in range(3):
        table = mixed_table(4_000, seed)
        ratios.append(energy_ratio(points_of(table), probability_sample(200, table, seed=seed).indices))
    assert np.mean(ratios) < 0.5


# A row that is never drawn has no standard error, so designs with small inclusion probabilities get more draws.
@pytest.mark.parametrize(
    ("options", "is_promised", "draw_count"),
    [
        ({}, True, 49),
        ({"label": "kind", "stratify": "colour", "keep_rows": np.arange(40)}, True, 49),
        ({"label": "kind", "weights": np.random.default_rng(2).lognormal(0, 1, 600).clip(0.5)}, False, 100),
        ({"label": "kind", "weights": np.tile([2, 3], 300)}, True, 49),
        ({"label": "kind", "certainty": "confidence"}, False, 100),
        ({"label": "kind", "balance": True}, False, 49),
    ],
)
def test_each_rows_expected_weight_is_its_share_and_the_sum_is_fixed_where_no_bias_is_promised(
    options, is_promised, draw_count, small_partitions
):
    """The first makes any total unbiased. The second does the same for a weighted mean, which is then no ratio."""
    small_partitions(2_000)
    model = coreset.fit(TABLE, encoder="pca", cache=False)
    draws, totals = [], set()
    for seed in range(draw_count):
        selection = probability_sample(250, seed=seed, model=model, **options)
        draws.append(np.bincount(selection.indices, selection.weights / 250, minlength=600))
        totals.add(round(selection.estimate(np.full(250, 2), total=True).value, 6))
    weights = options.get("weights", np.ones(600))
    shares = weights / weights.sum()
    standard_errors = (np.std(draws, 0) + 0.05 * shares) / draw_count**0.5
    z_scores = (np.mean(draws, 0) - shares) / standard_errors
    assert np.mean(z_scores**2) < 1.3
    assert ("unbiased" in notes_of(selection)) == is_promised
    if is_promised:
        assert len(totals) == 1


@pytest.mark.parametrize("options", [{"unique": True}, {"exclude_rows": [0]}, {"target": TABLE[:100]}])
def test_no_promise_is_made_for_rows_without_an_inclusion_probability_of_their_own(options):
    assert "unbiased" not in notes_of(probability_sample(100, **options))


def test_uncertain_rows_are_oversampled_and_certain_ones_can_still_be_drawn(tmp_path):
    confidence = TABLE["confidence"].to_numpy()
    selection = probability_sample(60, certainty=confidence)
    deviation = np.sqrt(confidence * (1 - confidence))
    probability = 0.1 * (0.3 + 0.7 * deviation / deviation.mean())
    assert written_weights(selection, tmp_path) == pytest.approx(1 / probability[selection.indices])
    assert (deviation[selection.indices] == 0).any()


@pytest.mark.parametrize("seed", range(5))
def test_strata_follow_the_mean_of_known_scores(seed):
    rng = independent_rng(seed)
    table = mixed_table(2_000, seed).assign(a=rng.random(2_000) < 0.7, b=rng.random(2_000) < 0.7)
    both = (table["a"] & table["b"]).to_numpy()
    selection = probability_sample(100, table, certainty="a,b", seed=seed)
    assert selection.estimate(both[selection.indices]).value == pytest.approx(both.mean(), abs=0.025)
    assert selection.weights.max() < 1.5 * selection.weights.min()  # Two models that agree do not make a row certain.


def test_a_model_that_is_certain_of_every_row_gives_equal_probabilities():
    assert set(probability_sample(50, certainty=[1] * 600).weights) == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"purpose": "likeness"}, "Select it with --for evaluation"),
        ({"target": TABLE[:100]}, "--target"),
        ({"keep_rows": np.arange(50)}, "Raise --size"),
    ],
)
def test_a_subset_without_known_inclusion_probabilities_gives_no_estimate(options, message):
    with refused(message):
        pick(TABLE, 50, **{"purpose": "evaluation", **options}).estimate(np.zeros(50))


def test_a_design_is_not_written_without_its_kept_rows(tmp_path):
    with refused("--only-new"):
        probability_sample(50, keep_rows=[0]).write(tmp_path / "new.csv", only_new=True, write_design=True)
    assert not list(tmp_path.iterdir())
