import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from scipy import stats

import coreset
from coreset.options import MEASURES
from coreset.report.json import render_json
from tests.refusals import refused

SEEDS = range(3)
QUICK = {"encoder": "pca", "cache": False}


def customers(rows, seed):
    return coreset.example(rows, seed).to_pandas()


@pytest.fixture(scope="module")
def p():
    return customers(6_000, 0)


@pytest.fixture(scope="module")
def q():
    return customers(1_000, 1)


@pytest.fixture(scope="module")
def model(p):
    return coreset.fit(p, **QUICK)


def column(comparison, name):
    return next(finding for finding in comparison.columns if finding["name"] == name)


@pytest.mark.parametrize("measure", MEASURES)
def test_a_dataset_is_at_exactly_zero_from_itself(p, model, measure):
    result = coreset.compare(model, p, measure=measure)
    assert (result.divergence, result.p_value, result.drift) == (0, 1, False)
    assert {finding["gap"] for finding in result.columns} == {0}


def test_without_smoothing_the_values_are_scipys_entropy(model, q):
    result = coreset.compare(model, q, smoothing=0, combine="mean-square")
    expected = stats.entropy(result.p_frequencies, result.q_frequencies, axis=1)
    assert result.per_axis == pytest.approx(expected, rel=1e-12)
    assert result.divergence == pytest.approx((expected**2).mean())


def test_the_original_recipe_is_unsmoothed_also_from_a_saved_model(p, q, tmp_path):
    coreset.fit(p[:300], preset="original", steps=20).save(tmp_path / "model")
    result = coreset.compare(tmp_path / "model", q)
    assert result.per_axis == pytest.approx(stats.entropy(result.p_frequencies, result.q_frequencies, axis=1))


def test_a_function_may_be_the_measure(model, q):
    result = coreset.compare(model, q, measure=lambda reference, current: abs(reference - current).max(), smoothing=0)
    assert result.per_axis == pytest.approx(abs(result.p_frequencies - result.q_frequencies).max(1))


def test_an_empty_bin_is_finite_by_default_and_a_flagged_null_without_smoothing(model, q):
    assert np.isfinite(coreset.compare(model, q[:1]).divergence)
    facts = json.loads(render_json(coreset.compare(model, q[:1], smoothing=0).to_dict()))
    assert (facts["divergence"], facts["infinite"]) == (None, True)


def test_row_order_column_order_and_letter_case_do_not_matter(model, q):
    other = q.assign(region=q.region.str.upper()).rename(columns=str.title).iloc[::-1, ::-1]
    plain, result = coreset.compare(model, q), coreset.compare(model, other)
    assert (result.divergence, result.p_value, result.columns) == (plain.divergence, plain.p_value, plain.columns)


def test_distances_are_those_of_scipy_and_of_the_shares(p, q, model):
    moved = q.assign(spend=q.spend * 1.4, visits=q.visits + 1)
    result = coreset.compare(model, moved)
    for name in ("spend", "visits"):
        assert column(result, name)["gap"] == pytest.approx(stats.ks_2samp(p[name], moved[name]).statistic, abs=0.004)
    shares = [table.region.value_counts(normalize=True) for table in (p, q)]
    assert column(result, "region")["gap"] == pytest.approx((shares[0] - shares[1]).abs().sum() / 2)
    assert column(result, "spend")["change"] == f"mean rose from {p.spend.mean():.4g} to {moved.spend.mean():.4g}"


def test_other_rows_of_the_source_seldom_raise_an_alarm(model):
    pools = [coreset.example(8_000, 2 + seed) for seed in SEEDS]
    results = coreset.compare(model, *(pool.slice(start, 200) for pool in pools for start in range(0, 8_000, 200)))
    assert np.mean([comparison.p_value < 0.05 for comparison in results]) <= 0.075
    assert not results.drift


@pytest.mark.parametrize("seed", SEEDS)
def test_nor_do_subsets_of_the_reference_or_its_coreset(p, model, seed):
    subsets = [p.sample(frac=share, random_state=seed) for share in (0.1, 0.5)]
    result = coreset.compare(model, *subsets, coreset.select(p, 200, model=model, seed=seed).rows)
    assert len(result) == 3
    assert all(comparison.p_value > 0.05 for comparison in result)


def test_rows_that_training_saw_and_rows_that_it_did_not_both_pass():
    unseen_results = []
    for seed in SEEDS:
        # The rows are so wide that the components fit the noise.
        rows = np.random.default_rng(seed).normal(size=(2_400, 150))
        unseen, *partly_seen = coreset.compare(rows[:400], rows[400:], rows[:200], rows[:800], **QUICK)
        assert all(comparison.p_value > 0.05 for comparison in partly_seen)
        assert unseen.passed
        assert all(axis.p_value > 0.05 for axis in unseen.learnt)
        unseen_results.append(unseen)
    # One of the 150 columns may have a small p-value by chance, so these are judged over all seeds.
    assert np.median([unseen.p_value for unseen in unseen_results]) > 0.05
    divergence = np.mean([unseen.divergence for unseen in unseen_results])
    assert divergence > 10 * 4.5 * (1 / 400 + 1 / 2_000)
    assert np.mean([unseen.random["separate"] for unseen in unseen_results]) == pytest.approx(divergence, rel=0.5)


@pytest.mark.parametrize("name", ["age", "income", "visits", "rating"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_column_moved_by_a_quarter_of_its_deviation_is_found_and_ranked_first(p, model, name, seed):
    q = customers(1_000, 1 + seed)
    result = coreset.compare(model, q.assign(**{name: q[name] + p[name].std() / 4}))
    assert result.p_value < 0.01
    assert result.columns[0]["name"] == name


@pytest.mark.parametrize("seed", SEEDS)
def test_whole_numbers_that_move_by_less_than_a_half_are_seen(seed):
    stars = np.random.default_rng(seed).integers(1, 6, (3_000, 2))
    assert coreset.compare(stars[:2_000], stars[2_000:] + np.array([0, 0.3]), **QUICK).columns[0]["status"] == "large"


@pytest.mark.parametrize("seed", SEEDS)
def test_shuffled_columns_are_found_though_no_column_changes(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(4_000, 3)) @ rng.normal(size=(3, 8)) + rng.normal(0, 0.2, (4_000, 8))
    result = coreset.compare(rows[:3_000], rng.permuted(rows[3_000:], axis=0), **QUICK)
    assert result.drift
    assert {finding["status"] for finding in result.columns} == {"alike"}
    assert "rows as a whole" in result.verdict


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dropped_class_is_found_without_its_label(seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(0, 10, 7_100)
    rows = rng.normal(size=(10, 30))[classes] + rng.normal(size=(7_100, 30))
    assert coreset.compare(rows[:6_000], rows[6_000:][classes[6_000:] != 3], **QUICK).p_value < 0.001


@pytest.mark.parametrize("seed", SEEDS)
def test_a_significant_distance_is_drift_only_above_the_tolerance(seed):
    rng = np.random.default_rng(seed)
    reference, current = rng.normal(size=(40_000, 2)), rng.normal((0.1, 0), size=(40_000, 2))
    small, strict = (coreset.compare(reference, current, tolerance=limit, **QUICK) for limit in (0.1, 0.02))
    assert small.columns[0]["gap"] == pytest.approx(2 * stats.norm.cdf(0.05) - 1, abs=0.008)
    assert (small.drift, strict.drift) == (False, True)
    assert small.verdict.startswith("Passed: the datasets differ slightly")


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("region", lambda cells: cells.replace("north", "nord"), 'new categories in 34.6% of rows: "nord"'),
        ("region", lambda cells: cells.replace("south", "east"), '"east" grew from'),
        ("region", lambda cells: None, "missing values grew from 0% to 100%"),
        ("age", lambda cells: None, "missing values grew from 0% to 100%"),
        ("age", lambda cells: 2 * cells - 38, "more spread out"),
        ("spend", lambda cells: cells / 2, "mean fell"),
        ("spend", lambda cells: np.inf, "infinite values"),
        ("spend", lambda cells: 1e308, "infinite values"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_worst_column_comes_with_its_direction(model, q, name, change, words):
    result = coreset.compare(model, q.assign(**{name: change(q[name])}))
    assert (result.drift, result.columns[0]["name"]) == (True, name)
    assert words in result.columns[0]["change"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_latent_axis_names_the_columns_that_drive_it(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(4_000, 4)), columns=list("abcd")).assign(
        b=lambda frame: frame.a + frame.b / 9
    )
    result = coreset.compare(table[:3_000], table[3_000:] + np.array([1, 1, 0, 0]), latent_dim=1, **QUICK).learnt[0]
    assert (result["status"], sorted(result["drivers"])) == ("large", ["a", "b"])


def test_lost_and_retyped_columns_are_drift_and_a_further_one_is_only_reported(model, q):
    lost, retyped, extra = coreset.compare(model, q.drop(columns="plan"), q.assign(age=q.region), q.assign(more=1))
    assert [(comparison.drift, comparison.columns[0]["status"]) for comparison in (lost, retyped)] == [
        (True, "lost"),
        (True, "retyped"),
    ]
    assert (extra.drift, extra.to_dict()["extra_columns"]) == (False, ["more"])


@pytest.mark.parametrize(("before", "after"), [(1, 2), ("a", "b"), (None, 3.5), (np.nan, "word")])
def test_a_change_in_a_constant_or_empty_column_is_drift(p, q, before, after):
    result = coreset.compare(p[:500].assign(still=before), q.assign(still=after), **QUICK)
    assert (result.drift, result.columns[0]["name"]) == (True, "still")


def nights(first, count, seed):
    table = customers(200 * count, first + 10 + 100 * seed).drop(columns="joined")
    row = 200 * first + np.arange(len(table))
    stamp = pd.Timestamp("2024-01-01") + pd.to_timedelta(row * 432, "s")
    return table.assign(row=row, stamp=stamp, day=stamp.strftime("%Y-%m-%d"), clock=17e8 + 432.5 * row, batch=row // 5)


@pytest.mark.parametrize("known", [1, 20])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_steady_table_with_advancing_dates_and_counters_passes_thirty_nights(known, seed):
    model = coreset.fit(nights(0, known, seed), **QUICK)
    result = coreset.compare(model, *(nights(night, 1, seed) for night in range(known, known + 30)))
    assert not result.drift
    continuing = {finding["name"] for finding in result[-1].columns if finding["status"] == "continues"}
    assert continuing == {"stamp", "day", "clock", "batch"}
    assert coreset.compare(model, nights(60, 1, seed).drop(columns="age")).drift


def test_dates_have_no_part_in_the_latent_values(model, q):
    result = coreset.compare(model, q, q.assign(joined="2026-01-01"), q.assign(joined="2018-01-01"))
    assert len({comparison.divergence for comparison in result}) == 1
    assert not result.drift


@pytest.mark.parametrize("dates", [["1970-01-01"], ["9999-12-31"], ["2026-01-01", None], ["2021-06-01"]])
def test_dates_that_do_more_than_continue_are_drift(model, q, dates):
    result = coreset.compare(model, q.assign(joined=dates * (len(q) // len(dates))))
    assert (result.drift, result.columns[0]["name"]) == (True, "joined")


def test_a_measurement_is_not_excused_because_the_reference_is_sorted_by_it(p, q):
    assert coreset.compare(p.sort_values("spend"), q.assign(spend=q.spend * 1_000), **QUICK).drift


def test_many_partitions_give_the_answer_of_one(p, q, model, small_partitions):
    whole = coreset.compare(model, q)
    small_partitions(3_000)
    parted = coreset.compare(p, q, **QUICK)
    assert (parted.divergence, parted.p_value, parted.columns) == (whole.divergence, whole.p_value, whole.columns)


def test_too_little_memory_is_refused(model, q):
    with refused("--memory 1MB is too little"):
        coreset.compare(model, q, memory="1MB")


@pytest.mark.parametrize("seed", SEEDS)
def test_text_on_another_subject_is_drift(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(120)]
    reference, same, other = ([" ".join(rng.choice(words[at : at + 80], 7)) for _ in range(400)] for at in (0, 0, 40))
    assert [comparison.drift for comparison in coreset.compare(reference, same, other, **QUICK)] == [False, True]


@pytest.mark.parametrize("seed", SEEDS)
def test_darker_images_are_drift(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for name, brightest in (("p", 256), ("same", 256), ("dark", 128)):
        (tmp_path / name).mkdir()
        for index in range(120 if name == "p" else 40):
            Image.fromarray(rng.integers(0, brightest, (8, 8), np.uint8)).save(tmp_path / name / f"{index}.png")
    result = coreset.compare(*(tmp_path / name for name in ("p", "same", "dark")), embed="pixels", **QUICK)
    assert [comparison.drift for comparison in result] == [False, True]


@pytest.mark.parametrize("seed", SEEDS)
def test_vectors_that_move_or_change_their_length_are_drift(seed):
    rng = np.random.default_rng(seed)
    shapes = ((0, 12), (0, 12), (1, 12), (0, 9))
    tables = [pa.table({"v": list(rng.normal(mean, size=(500, width)))}) for mean, width in shapes]
    results = coreset.compare(*tables, **QUICK)
    assert [comparison.columns[0]["status"] for comparison in results] == ["alike", "large", "retyped"]


@pytest.mark.parametrize("seed", SEEDS)
def test_features_and_labels_are_given_for_each_dataset(seed):
    rng = np.random.default_rng(seed)
    rows, features = rng.normal(size=(2, 500, 3)), [rng.normal(mean, size=(500, 8)) for mean in (0, 1)]
    result = coreset.compare(*rows, features=features, label=[np.arange(500) % 3, np.arange(500) % 2], **QUICK)
    assert {finding["name"] for finding in result.columns if finding["status"] == "large"} == {"features", "label"}
    with refused("--features needs an array for each dataset"):
        coreset.compare(*rows, features=features[0])


def test_a_model_refuses_options_that_it_was_not_fitted_with(p, q):
    model = coreset.fit(p[:500], ignore="age", **QUICK)
    assert not coreset.compare(model, q.drop(columns="age"), ignore="age").drift
    with refused("--latent-dim cannot change a model that is already fitted"):
        coreset.compare(model, q, latent_dim=8)
    with refused("--near needs the reference's rows"):
        coreset.compare(model, q, near=0.6)


def test_what_cannot_be_compared_is_refused(model, q):
    with refused("has none of the reference's columns"):
        coreset.compare(model, np.eye(3))
    with refused("Name it first"):
        coreset.compare(q, model)


def test_the_adult_test_file_differs_in_its_label_alone(real_data):
    result = coreset.compare(real_data / "adult_train.csv.gz", real_data / "adult_test.csv.gz")
    assert result.columns[0]["name"] == "target"
    assert [finding["name"] for finding in result.columns if finding["status"] == "large"] == ["target"]


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("as_text", [False, True])
def test_true_and_false_are_the_same_as_one_and_zero(swapped, as_text):
    rng = np.random.default_rng(0)
    flags = pd.DataFrame({name: rng.random(200) < 0.3 for name in ("paid", "label", "gaps")}).assign(active=True)
    flags = flags.astype("boolean").assign(gaps=lambda table: table.gaps.mask(table.index % 9 == 0))
    pair = [flags, flags.astype("Int64")]
    reference, current = (table.astype("string") if as_text else table for table in pair[:: -1 if swapped else 1])
    model = coreset.fit(reference, label="label", **QUICK)
    assert [finding.gap for finding in coreset.compare(model, current).columns] == [0] * 4
    changed = coreset.compare(model, current.assign(paid=current.active))
    assert column(changed, "paid").gap == pytest.approx(1 - flags.paid.mean())


def test_other_numbers_are_not_taken_for_booleans():
    counts = pd.DataFrame({"visits": np.arange(200) % 5, "age": np.arange(200) % 7})
    flags = counts.assign(visits=counts.visits > 0)
    assert column(coreset.compare(counts, flags, **QUICK), "visits").status == "retyped"
    assert column(coreset.compare(flags, counts, **QUICK), "visits").gap == pytest.approx(0.6)


def test_an_empty_column_is_the_same_whatever_its_type():
    table = pd.DataFrame({"age": np.arange(200) % 7, "remark": None})
    assert coreset.compare(table, table.assign(remark=np.nan), **QUICK).passed


def test_the_distance_of_a_small_table_is_within_one_bin_of_the_exact_one():
    rng = np.random.default_rng(0)
    reference, current = (pd.DataFrame(rng.normal(mean, size=(150, 8))).add_prefix("x") for mean in (0, 0.4))
    for finding in coreset.compare(reference, current, **QUICK).columns:
        assert (
            -1e-9 <= stats.ks_2samp(reference[finding.name], current[finding.name]).statistic - finding.gap <= 10 / 150
        )


@pytest.mark.parametrize("as_text", [False, True])
def test_iso_dates_do_not_decide_whether_the_current_dates_start_with_the_day(as_text):
    days = pd.Series(pd.date_range("2024-03-01", periods=4).repeat(50))
    reference = pd.DataFrame({"day": days.astype(str) if as_text else days, "age": np.arange(200) % 7})
    current = reference.assign(day=days.dt.strftime("%m/%d/%Y"))
    with refused("may start with the day or the month"):
        coreset.compare(reference, current, **QUICK)
    assert coreset.compare(reference, current, dates="month-first", **QUICK).divergence == 0
