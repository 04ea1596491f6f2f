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
    return next(own for own in comparison.columns if own["name"] == name)


@pytest.mark.parametrize("measure", MEASURES)
def test_a_data_set_is_at_exactly_zero_from_itself(p, model, measure):
    found = coreset.compare(model, p, measure=measure)
    assert (found.divergence, found.p_value, found.drift) == (0, 1, False)
    assert {own["gap"] for own in found.columns} == {0}


def test_without_smoothing_the_values_are_scipys_entropy(model, q):
    found = coreset.compare(model, q, smoothing=0, combine="mean-square")
    expected = stats.entropy(found.p_frequencies, found.q_frequencies, axis=1)
    assert found.per_axis == pytest.approx(expected, rel=1e-12)
    assert found.divergence == pytest.approx((expected**2).mean())


def test_the_original_recipe_is_unsmoothed_also_from_a_saved_model(p, q, tmp_path):
    coreset.fit(p[:300], preset="original", steps=20).save(tmp_path / "model")
    found = coreset.compare(tmp_path / "model", q)
    assert found.per_axis == pytest.approx(stats.entropy(found.p_frequencies, found.q_frequencies, axis=1))


def test_a_function_may_be_the_measure(model, q):
    found = coreset.compare(model, q, measure=lambda ours, theirs: abs(ours - theirs).max(), smoothing=0)
    assert found.per_axis == pytest.approx(abs(found.p_frequencies - found.q_frequencies).max(1))


def test_an_empty_bin_is_finite_by_default_and_a_flagged_null_without_smoothing(model, q):
    assert np.isfinite(coreset.compare(model, q[:1]).divergence)
    facts = json.loads(render_json(coreset.compare(model, q[:1], smoothing=0).to_dict()))
    assert (facts["divergence"], facts["infinite"]) == (None, True)


def test_row_order_column_order_and_letter_case_do_not_matter(model, q):
    other = q.assign(region=q.region.str.upper()).rename(columns=str.title).iloc[::-1, ::-1]
    plain, found = coreset.compare(model, q), coreset.compare(model, other)
    assert (found.divergence, found.p_value, found.columns) == (plain.divergence, plain.p_value, plain.columns)


def test_gaps_are_those_of_scipy_and_of_the_shares(p, q, model):
    moved = q.assign(spend=q.spend * 1.4, visits=q.visits + 1)
    found = coreset.compare(model, moved)
    for name in ("spend", "visits"):
        assert column(found, name)["gap"] == pytest.approx(stats.ks_2samp(p[name], moved[name]).statistic, abs=0.004)
    shares = [own.region.value_counts(normalize=True) for own in (p, q)]
    assert column(found, "region")["gap"] == pytest.approx((shares[0] - shares[1]).abs().sum() / 2)
    assert column(found, "spend")["change"] == f"mean rose from {p.spend.mean():.4g} to {moved.spend.mean():.4g}"


def test_other_rows_of_the_source_seldom_raise_an_alarm(model):
    pool = coreset.example(20_000, 2)
    found = [coreset.compare(model, pool.slice(start, 200)) for start in range(0, 20_000, 200)]
    assert np.mean([own.p_value < 0.05 for own in found]) <= 0.075
    assert not any(own.drift for own in found)


def test_nor_do_subsets_of_the_parent_or_its_coreset(p, model):
    subsets = [p.sample(frac=share, random_state=0) for share in (0.1, 0.5)]
    found = coreset.compare(model, *subsets, coreset.select(p, 200, model=model).rows)
    assert len(found) == 3
    assert all(own.p_value > 0.05 for own in found)


def test_rows_that_training_saw_and_rows_that_it_did_not_both_pass():
    rows = np.random.default_rng(0).normal(size=(2_400, 150))  # so wide that the components fit the noise
    found = coreset.compare(rows[:400], rows[400:], rows[:200], rows[:800], **QUICK)
    assert found[0].divergence > 10 * 4.5 * (1 / 400 + 1 / 2_000)
    assert all(own.p_value > 0.05 for own in found)
    assert found[0].random["separate"] == pytest.approx(found[0].divergence, rel=0.5)


@pytest.mark.parametrize("name", ["age", "income", "visits", "rating"])
def test_a_column_moved_by_a_quarter_of_its_deviation_is_found_and_ranked_first(p, q, model, name):
    found = coreset.compare(model, q.assign(**{name: q[name] + p[name].std() / 4}))
    assert found.p_value < 0.01
    assert found.columns[0]["name"] == name


def test_whole_numbers_that_move_by_less_than_a_half_are_seen():
    stars = np.random.default_rng(0).integers(1, 6, (3_000, 2))
    assert coreset.compare(stars[:2_000], stars[2_000:] + np.array([0, 0.3]), **QUICK).columns[0]["status"] == "large"


def test_shuffled_columns_are_found_though_no_column_changes():
    random = np.random.default_rng(0)
    rows = random.normal(size=(4_000, 3)) @ random.normal(size=(3, 8)) + random.normal(0, 0.2, (4_000, 8))
    found = coreset.compare(rows[:3_000], random.permuted(rows[3_000:], axis=0), **QUICK)
    assert found.drift
    assert {own["status"] for own in found.columns} == {"alike"}
    assert "rows as a whole" in found.verdict


def test_a_dropped_class_is_found_without_its_label():
    random = np.random.default_rng(0)
    classes = random.integers(0, 10, 7_100)
    rows = random.normal(size=(10, 30))[classes] + random.normal(size=(7_100, 30))
    assert coreset.compare(rows[:6_000], rows[6_000:][classes[6_000:] != 3], **QUICK).p_value < 0.001


def test_a_detectable_gap_is_drift_only_above_the_tolerance():
    random = np.random.default_rng(0)
    ours, theirs = random.normal(size=(40_000, 2)), random.normal((0.1, 0), size=(40_000, 2))
    small, strict = (coreset.compare(ours, theirs, tolerance=own, **QUICK) for own in (0.1, 0.02))
    assert small.columns[0]["gap"] == pytest.approx(2 * stats.norm.cdf(0.05) - 1, abs=0.008)
    assert (small.drift, strict.drift) == (False, True)
    assert small.verdict.startswith("Detectable but small")


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("region", lambda own: own.replace("north", "nord"), 'new categories in 34.6% of rows: "nord"'),
        ("region", lambda own: own.replace("south", "east"), '"east" grew from'),
        ("region", lambda own: None, "missing values grew from 0% to 100%"),
        ("age", lambda own: None, "missing values grew from 0% to 100%"),
        ("age", lambda own: 2 * own - 38, "more spread out"),
        ("spend", lambda own: own / 2, "mean fell"),
        ("spend", lambda own: np.inf, "infinite values"),
        ("spend", lambda own: 1e308, "infinite values"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_worst_column_comes_with_its_direction(model, q, name, change, words):
    found = coreset.compare(model, q.assign(**{name: change(q[name])}))
    assert (found.drift, found.columns[0]["name"]) == (True, name)
    assert words in found.columns[0]["change"]


def test_a_latent_axis_names_the_columns_that_drive_it():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(4_000, 4)), columns=list("abcd")).assign(b=lambda own: own.a + own.b / 9)
    found = coreset.compare(table[:3_000], table[3_000:] + np.array([1, 1, 0, 0]), latent_dim=1, **QUICK).learnt[0]
    assert (found["status"], sorted(found["drivers"])) == ("large", ["a", "b"])


def test_lost_and_retyped_columns_are_drift_and_a_further_one_is_only_reported(model, q):
    lost, retyped, extra = coreset.compare(model, q.drop(columns="plan"), q.assign(age=q.region), q.assign(more=1))
    assert [(own.drift, own.columns[0]["status"]) for own in (lost, retyped)] == [(True, "lost"), (True, "retyped")]
    assert (extra.drift, extra.to_dict()["extra_columns"]) == (False, ["more"])


@pytest.mark.parametrize(("before", "after"), [(1, 2), ("a", "b"), (None, 3.5), (np.nan, "word")])
def test_a_change_in_a_constant_or_empty_column_is_drift(p, q, before, after):
    found = coreset.compare(p[:500].assign(still=before), q.assign(still=after), **QUICK)
    assert (found.drift, found.columns[0]["name"]) == (True, "still")


def nights(first, count):
    table = customers(200 * count, first + 10).drop(columns="joined")
    row = 200 * first + np.arange(len(table))
    stamp = pd.Timestamp("2024-01-01") + pd.to_timedelta(row * 432, "s")
    return table.assign(row=row, stamp=stamp, day=stamp.strftime("%Y-%m-%d"), clock=17e8 + 432.5 * row, batch=row // 5)


@pytest.mark.parametrize("known", [1, 20])
def test_a_steady_table_with_advancing_dates_and_counters_passes_thirty_nights(known):
    model = coreset.fit(nights(0, known), **QUICK)
    found = coreset.compare(model, *(nights(night, 1) for night in range(known, known + 30)))
    assert not found.drift
    continuing = {own["name"] for own in found[-1].columns if own["status"] == "continues"}
    assert continuing == {"stamp", "day", "clock", "batch"}
    assert coreset.compare(model, nights(60, 1).drop(columns="age")).drift


def test_dates_have_no_part_in_the_latent_values(model, q):
    found = coreset.compare(model, q, q.assign(joined="2026-01-01"), q.assign(joined="2018-01-01"))
    assert len({own.divergence for own in found}) == 1
    assert not found.drift


@pytest.mark.parametrize("dates", [["1970-01-01"], ["9999-12-31"], ["2026-01-01", None], ["2021-06-01"]])
def test_dates_that_do_more_than_continue_are_drift(model, q, dates):
    found = coreset.compare(model, q.assign(joined=dates * (len(q) // len(dates))))
    assert (found.drift, found.columns[0]["name"]) == (True, "joined")


def test_a_measurement_is_not_excused_because_the_parent_is_sorted_by_it(p, q):
    assert coreset.compare(p.sort_values("spend"), q.assign(spend=q.spend * 1_000), **QUICK).drift


def test_many_partitions_give_the_answer_of_one(p, q, model, small_partitions):
    whole = coreset.compare(model, q)
    small_partitions(3_000)
    parted = coreset.compare(p, q, **QUICK)
    assert (parted.divergence, parted.p_value, parted.columns) == (whole.divergence, whole.p_value, whole.columns)


def test_too_little_memory_is_refused(model, q):
    with refused("--memory 1MB is too little"):
        coreset.compare(model, q, memory="1MB")


def test_text_on_another_subject_is_drift():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghijklmnop"), 6)) for _ in range(120)]
    ours, same, other = ([" ".join(random.choice(words[at : at + 80], 7)) for _ in range(400)] for at in (0, 0, 40))
    assert [own.drift for own in coreset.compare(ours, same, other, **QUICK)] == [False, True]


def test_darker_images_are_drift(tmp_path):
    random = np.random.default_rng(0)
    for name, brightest in (("p", 256), ("same", 256), ("dark", 128)):
        (tmp_path / name).mkdir()
        for place in range(120 if name == "p" else 40):
            Image.fromarray(random.integers(0, brightest, (8, 8), np.uint8)).save(tmp_path / name / f"{place}.png")
    found = coreset.compare(*(tmp_path / name for name in ("p", "same", "dark")), embed="pixels", **QUICK)
    assert [own.drift for own in found] == [False, True]


def test_vectors_that_move_or_change_their_length_are_drift():
    random = np.random.default_rng(0)
    kinds = ((0, 12), (0, 12), (1, 12), (0, 9))
    tables = [pa.table({"v": list(random.normal(mean, size=(500, width)))}) for mean, width in kinds]
    assert [own.columns[0]["status"] for own in coreset.compare(*tables, **QUICK)] == ["alike", "large", "retyped"]


def test_features_and_labels_are_given_for_each_data_set():
    random = np.random.default_rng(0)
    rows, features = random.normal(size=(2, 500, 3)), [random.normal(mean, size=(500, 8)) for mean in (0, 1)]
    found = coreset.compare(*rows, features=features, label=[np.arange(500) % 3, np.arange(500) % 2], **QUICK)
    assert {own["name"] for own in found.columns if own["status"] == "large"} == {"features", "label"}
    with refused("--features needs an array for each data set"):
        coreset.compare(*rows, features=features[0])


def test_a_model_refuses_options_that_it_was_not_fitted_with(p, q):
    model = coreset.fit(p[:500], ignore="age", **QUICK)
    assert not coreset.compare(model, q.drop(columns="age"), ignore="age").drift
    with refused("--latent-dim shapes a model"):
        coreset.compare(model, q, latent_dim=8)


def test_what_cannot_be_compared_is_refused(model, q):
    with refused("has none of the columns"):
        coreset.compare(model, np.eye(3))
    with refused("Name it first"):
        coreset.compare(q, model)


def test_the_adult_test_file_differs_in_its_label_alone(real_data):
    found = coreset.compare(real_data / "adult_train.csv.gz", real_data / "adult_test.csv.gz")
    assert found.columns[0]["name"] == "target"
    assert [own["name"] for own in found.columns if own["status"] == "large"] == ["target"]
