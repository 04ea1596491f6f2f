"""Shares, totals and weighted means that people work out from a subset, which must be the parent's."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import coreset
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused


def weighted_mean(values, selection):
    return np.average(np.asarray(values)[selection.indices], weights=selection.weights)


def notes_of(selection):
    return " ".join(selection.to_dict()["notes"])


@pytest.mark.parametrize("option", ["label", "stratify"])
@pytest.mark.parametrize("size", [31, 90])
def test_a_large_class_keeps_its_share_beside_many_rare_ones(option, size):
    town = np.where(np.arange(3_000) < 2_700, "capital", np.char.add("village ", (np.arange(3_000) % 30).astype(str)))
    selection = pick(mixed_table(3_000).assign(town=town), size, **{option: "town"})
    assert (selection.indices < 2_700).sum() == pytest.approx(0.9 * size, abs=1)
    assert (selection.weights == 1).all()


def test_the_weights_undo_a_floor():
    town = np.where(np.arange(3_000) < 2_700, "capital", np.char.add("village ", (np.arange(3_000) % 30).astype(str)))
    selection = pick(mixed_table(3_000), 60, label=town, min_per_class=1)
    assert len(set(town[selection.indices])) == 31
    assert weighted_mean(town == "capital", selection) == pytest.approx(0.9)


@pytest.mark.parametrize("options", [{"refine": False}, {"purpose": "evaluation"}, {"balance": True}])
def test_tied_classes_go_by_the_seed_and_not_by_their_order(options):
    classes, table = np.char.add("c", (np.arange(600) // 10).astype(str)), mixed_table(600)
    chosen = [pick(table, 90, label=classes, seed=seed, trials=1, **options).indices for seed in range(12)]
    assert np.mean(chosen) == pytest.approx(299.5, abs=8)


@pytest.mark.parametrize("size", [300, 2_000])
def test_thousands_of_classes_still_beat_random_rows(size):
    random = np.random.default_rng(0)
    classes = np.repeat(np.arange(1_500), random.integers(1, 7, 1_500))
    points = random.normal(size=(1_500, 3))[classes] + random.normal(0, 0.3, (len(classes), 3))
    points[:, 0] += 3 / np.bincount(classes)[classes]
    assert energy_ratio(points, pick(points, size, label=np.char.add("c", classes.astype(str))).indices) < 0.5


def test_each_stratum_is_matched_as_if_it_were_alone():
    table = mixed_table(6_000).assign(month=np.arange(6_000) % 6)
    rows, points = pick(table, 600, stratify="month").indices, points_of(mixed_table(6_000))
    together = [energy_ratio(points[month::6], rows[rows % 6 == month] // 6) for month in range(6)]
    alone = [energy_ratio(points[month::6], pick(table[month::6], 100).indices) for month in range(6)]
    assert np.mean(together) < 1.15 * np.mean(alone)


@pytest.mark.parametrize("tags", [12, 40])
def test_many_columns_to_stratify_on_each_keep_their_share(tags):
    flags = pd.DataFrame(np.random.default_rng(0).random((4_000, tags)) < np.geomspace(0.02, 0.4, tags)).add_prefix("t")
    table = pd.concat([mixed_table(4_000), flags], axis=1)
    options = {"stratify": list(flags), "ignore": list(flags)}
    for rows in (pick(table, 400, **options).indices, coreset.split(table, 400, **options).test):
        assert (flags.iloc[rows].sum() - flags.sum() / 10).abs().max() < 2.5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_keeps_its_total(sign):
    table = mixed_table(10_000).assign(claim=sign * np.random.default_rng(1).lognormal(0, 1.8, 10_000))
    means = [pick(table, 200, seed=seed).rows["claim"].mean() for seed in range(6)]
    assert np.mean(means) == pytest.approx(table["claim"].mean(), rel=0.02)


def test_the_default_encoder_gives_a_refined_subset_that_is_as_close():
    table = mixed_table(3_000)
    selection = coreset.select(table, 300)
    assert selection.refined
    assert selection.divergence.coreset < selection.divergence.best_trial / 5
    assert energy_ratio(points_of(table), selection.indices) < 0.15


@pytest.mark.parametrize("purpose", ["likeness", "evaluation"])
@pytest.mark.parametrize("kept", [60, 250])
def test_kept_rows_do_not_sway_a_weighted_mean_even_of_what_no_column_shows(purpose, kept):
    errors = []
    for seed in range(8):
        is_wrong = np.random.default_rng(seed + 1).random(3_000) < 0.13
        selection = pick(mixed_table(3_000), 500, seed=seed, purpose=purpose, keep_rows=np.flatnonzero(is_wrong)[:kept])
        errors.append(weighted_mean(is_wrong, selection) - is_wrong.mean())
    assert np.mean(errors) == pytest.approx(0, abs=0.015)


@pytest.mark.parametrize("marked", ["keep_rows", "exclude_rows"])
def test_weights_mend_a_region_that_is_crowded_or_thinned_out(marked):
    table = mixed_table(4_000)
    tall = np.flatnonzero(table["height"] > 1.5)
    selection = pick(table, 500, **{marked: tall[:300] if marked == "keep_rows" else tall[20:]})
    assert weighted_mean(table["height"], selection) == pytest.approx(table["height"].mean(), abs=0.02)


def test_the_summary_says_when_no_weights_can_stand_for_excluded_rows():
    table = mixed_table(4_000)
    options = {"exclude_rows": (table["height"] > 1).to_numpy()}
    assert "even weighted means are off" in notes_of(pick(table, 400, **options))
    assert "unbiased" not in notes_of(pick(table, 400, purpose="evaluation", **options))


@pytest.mark.parametrize("purpose", ["likeness", "evaluation"])
@pytest.mark.parametrize("cells", [10**6, 2_000])
def test_a_row_that_is_owed_several_places_carries_them_as_weight(purpose, cells, small_partitions):
    small_partitions(cells)
    values = np.sort(np.random.default_rng(0).normal(size=5_000))
    selection = pick(values[:, None], 600, weights=np.exp(2 * values), purpose=purpose)
    assert weighted_mean(values, selection) == pytest.approx(np.average(values, weights=np.exp(2 * values)), abs=0.02)


def test_a_row_of_no_weight_is_not_chosen_in_the_place_of_its_excluded_twin():
    with refused("more than the 2 rows"):
        pick(np.array([[1.5], [1.5], [2.5], [3.5]]), 3, weights=[0, 5, 1, 1], unique=True, exclude_rows=[1])


def test_large_groups_keep_their_share():
    sizes = np.random.default_rng(0).choice([1, 2, 3, 25, 40], 600, p=[0.5, 0.25, 0.15, 0.05, 0.05])
    group = np.repeat(np.arange(600), sizes)
    chosen = [pick(mixed_table(len(group)), 300, group=group, seed=seed).indices for seed in range(6)]
    assert [len(rows) for rows in chosen] == [300] * 6
    assert np.mean(sizes[group][chosen] > 3) == pytest.approx(np.mean(sizes[group] > 3), abs=0.05)
    assert "asked for" not in notes_of(pick(mixed_table(len(group)), 300, group=group))


def test_a_target_is_matched_across_rounds(small_partitions, monkeypatch):
    small_partitions(15_000)
    monkeypatch.setattr("coreset.sampling.refinement._ROWS_PER_ROUND", (6_000, 6_000))
    random = np.random.default_rng(0)
    parent, target = random.normal(size=(20_000, 3)), random.normal(0.3, 0.8, (5_000, 3))
    rows = pick(parent, 1_500, target=target).rows
    assert ks_2samp(rows, target).statistic.max() < 0.012


def test_levels_that_a_model_does_not_name_are_still_told_apart():
    address = np.char.add(np.char.add("a", (np.arange(3_000) % 150).astype(str)), "@example.org")
    rows = pick(mixed_table(3_000)[["height"]].assign(sender=address), 300).indices
    assert np.bincount(rows % 150, minlength=150).std() < 0.4


def test_several_lists_of_rows_are_combined(cli):
    table = mixed_table(300)
    for name, rows in (("all", table), ("first", table[:100]), ("second", table[100:200])):
        rows.to_csv(f"{name}.csv", index=False)
    flags = "--exclude-rows", "first.csv", "--exclude-rows", "second.csv"
    assert cli("select", "all.csv", "--size", 90, "--encoder", "pca", "--indices", "rows.txt", *flags)[0] == 0
    assert np.loadtxt("rows.txt").min() >= 200
    assert pick(table, 200, keep_rows=["first.csv", "second.csv"]).indices.tolist() == list(range(200))
    assert pick(table, 3, keep_rows=[[7], [8, 9]]).indices.tolist() == [7, 8, 9]


def test_the_original_recipe_names_itself_as_the_cause_of_having_no_classes():
    with refused("--preset original"):
        coreset.select(mixed_table(50), 10, label="kind", balance=True, preset="original", epochs=1)


def test_the_same_bytes_of_another_type_do_not_share_a_cached_model():
    values = np.random.default_rng(0).normal(size=300)
    assert not any(pick(pd.DataFrame({"x": own}), 30, cache=True).cached for own in (values, values.view(np.int64)))


def test_joblibs_preference_for_processes_changes_nothing():
    from joblib import parallel_config

    with parallel_config(prefer="processes"):
        inside = pick(mixed_table(300), 30).indices
    assert inside.tolist() == pick(mixed_table(300), 30).indices.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_the_kept_top_of_a_tail_does_not_stand_for_the_rest_of_it(seed):
    random = np.random.default_rng(0)
    claims = np.where(random.random(8_000) < 0.02, random.lognormal(8, 1, 8_000), 0)
    selection = pick(mixed_table(8_000).assign(claim=claims), 600, seed=seed, keep_rows=np.argsort(claims)[-60:])
    assert weighted_mean(claims, selection) == pytest.approx(claims.mean(), rel=0.15)


@pytest.mark.parametrize("mistake", [np.inf, 1e300])
@pytest.mark.parametrize("count", [3, 6])
def test_a_few_mistakes_do_not_sway_the_total_of_the_rest(mistake, count):
    random = np.random.default_rng(0)
    claims = np.where(random.random(8_000) < 0.01, random.lognormal(8, 1, 8_000), 0)
    table = mixed_table(8_000).assign(claim=np.where(np.arange(8_000) < count, mistake, claims))
    claims[:count] = 0
    means = [claims[pick(table, 600, seed=seed).indices].mean() for seed in range(4)]
    assert np.mean(means) == pytest.approx(claims.mean(), rel=0.1)
