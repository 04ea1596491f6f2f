"""Subsets for training: what they teach, the label errors that they set aside, and what is refused."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC

import coreset
from coreset.report.terminal import render_text
from tests.helpers import mixed_table, pick
from tests.refusals import refused


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr("coreset.teacher_student.students._ROUNDS", 3)


def ring(rows=1_500, wrong=0, seed=0):
    """Return points inside and outside a circle, of which the first `wrong` have the wrong label."""
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)).round(4), columns=["x", "y"])
    is_outside = (table["x"] ** 2 + table["y"] ** 2 > 1.4) != (np.arange(rows) < wrong)
    return table.assign(side=np.where(is_outside, "out", "in"))


def select_for_training(data, size, label, **options):
    """Use one cheap student, unless another is given."""
    return pick(data, size, label=label, purpose="training", **{"student": KNeighborsClassifier(1), **options})


@pytest.mark.parametrize("seed", range(3))
def test_the_rows_train_better_than_twice_as_many_random_ones_and_label_errors_are_set_aside(seed):
    table, unseen = ring(wrong=75, seed=seed), ring(3_000, seed=1_000 + seed)

    def accuracy(rows):
        return SVC(C=10).fit(rows[["x", "y"]], rows["side"]).score(unseen[["x", "y"]], unseen["side"])

    selection = select_for_training(table, 100, "side", student=None, seed=seed)
    random_accuracy = np.mean([accuracy(table.sample(200, random_state=repeat)) for repeat in range(5)])
    assert accuracy(selection.rows) > random_accuracy
    assert (selection.doubtful[:50] < 75).mean() > 0.9  # A teacher that saw the label would suspect none.
    assert selection.to_dict()["teacher"]["set_aside"] == len(selection.doubtful)


@pytest.mark.parametrize("seed", range(3))
def test_an_outlying_label_is_set_aside_and_unlabelled_rows_are_never_chosen(seed):
    table = mixed_table(600, seed).drop(columns="kind").assign(price=lambda rows: 3 * rows["height"] + rows["visits"])
    table.loc[7, "price"] += 50
    table.loc[300:, "price"] = np.nan
    selection = select_for_training(table, 60, "price", student=LinearRegression(), keep_rows=[599], seed=seed)
    assert selection.doubtful[0] == 7
    assert selection.label_errors["suggested_label"][0] == pytest.approx(table["price"][7] - 50, abs=5)
    assert selection.indices[selection.indices >= 300].tolist() == [599]
    assert len(selection) == 60
    assert selection.to_dict()["teacher"]["unlabelled"] == 299


def test_a_sample_of_many_partitions_meets_every_constraint_at_any_number_of_jobs(small_partitions, monkeypatch):
    small_partitions(2_000)
    monkeypatch.setattr("coreset.sampling.supervised.MAX_SAMPLE_ROWS", 100)
    table = mixed_table(3_000)
    table.loc[::10, "kind"] = None
    options = {"balance": True, "keep_rows": [1, 2, 2_999], "exclude_rows": np.arange(1_000, 2_000)}
    selection = select_for_training(table, 90, "kind", jobs=1, **options)
    assert selection.rows["kind"].value_counts().tolist() == [30, 30, 30]
    assert {1, 2, 2_999} <= set(selection.indices)
    assert not np.isin(options["exclude_rows"], [*selection.indices, *selection.doubtful]).any()
    assert (selection.weights == 1).all()
    assert selection.to_dict()["teacher"]["sampled"]
    assert selection.to_dict()["teacher"]["judged"] < 500
    assert np.array_equal(select_for_training(table, 90, "kind", jobs=3, **options).indices, selection.indices)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_one_row_is_not_lost_in_the_sample(monkeypatch, seed):
    monkeypatch.setattr("coreset.sampling.supervised.MAX_SAMPLE_ROWS", 200)
    table = ring(5_000, seed=seed)
    table.loc[4_321, "side"] = "lone"
    assert 4_321 in select_for_training(table, 40, "side", seed=seed).indices


def test_strata_keep_their_shares_and_duplicates_come_once():
    table = pd.concat([mixed_table(300)] * 2, ignore_index=True)
    rows = select_for_training(table, 100, "kind", stratify="colour", unique=True).rows
    assert (rows["colour"].value_counts() - table["colour"].value_counts() / 6).abs().max() <= 1
    assert not rows.duplicated().any()


def test_the_labels_of_excluded_rows_change_nothing():
    table, excluded = ring(600), np.arange(400, 600)
    shuffled = table.copy()
    shuffled.loc[excluded, "side"] = table["side"].to_numpy()[excluded[::-1]]
    first, second = (
        select_for_training(rows, 50, "side", exclude_rows=excluded, refine=False) for rows in (table, shuffled)
    )
    assert np.array_equal(first.indices, second.indices)


def test_a_pipeline_as_student_sees_the_datas_own_columns_and_never_the_label(tmp_path):
    seen = set()

    def record_columns(rows):
        seen.update(rows.columns)
        return rows

    mixed_table(300).to_csv(tmp_path / "shop.csv", index=False)
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["colour"]), remainder="passthrough")
    student = make_pipeline(FunctionTransformer(record_columns), encode, LogisticRegression())
    assert len(select_for_training(tmp_path / "shop.csv", 50, "kind", student=student, ignore="visits")) == 50
    assert seen == {"height", "income", "colour"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("modality", ["text", "vectors"])
def test_label_errors_are_found_in_text_and_in_embeddings(modality, seed):
    rng = np.random.default_rng(seed)
    topic = rng.integers(2, size=300)
    words = np.array([["card", "bank", "loan", "cash", "fee"], ["rain", "wind", "snow", "storm", "fog"]])
    if modality == "text":
        data = pd.DataFrame({"text": [" ".join(rng.choice(words[number], 8)) for number in topic]})
    else:
        data = rng.normal(topic[:, None], size=(300, 64))
    labels = np.where(np.arange(300) < 5, 1 - topic, topic)
    assert sorted(select_for_training(data, 40, labels, seed=seed).doubtful[:5]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", ["errors.csv", "errors.jsonl", "errors.parquet"])
def test_label_errors_are_counted_by_class_and_written_in_order_with_the_right_label(tmp_path, name):
    table, truth = ring(400, wrong=20)[::-1].reset_index(drop=True), ring(400)["side"].to_numpy()[::-1]
    (tmp_path / "ring.csv").write_text(table.to_csv(sep=";", index=False).rstrip())
    selection = select_for_training(tmp_path / "ring.csv", 40, "side")
    selection.write_doubtful(tmp_path / name)
    readers = {".csv": partial(pd.read_csv, sep=";"), ".jsonl": partial(pd.read_json, lines=True)}
    written = readers.get((tmp_path / name).suffix, pd.read_parquet)(tmp_path / name)

    pd.testing.assert_frame_equal(written[table.columns], table.iloc[selection.doubtful].reset_index(drop=True))
    assert written["label_error_score"].is_monotonic_decreasing
    assert written["suggested_label"][:10].tolist() == truth[selection.doubtful[:10]].tolist()
    assert "write_doubtful" in selection.to_text()
    assert "write_doubtful" not in render_text(selection.to_document(doubtful_file=name))
    by_class = selection.to_dict()["teacher"]["set_aside_by_class"]
    assert {counts["name"]: counts["set_aside"] for counts in by_class} == written["side"].value_counts().to_dict()
    assert {counts["name"]: counts["judged"] for counts in by_class} == table["side"].value_counts().to_dict()


def test_a_matrix_of_label_errors_has_only_the_rows(tmp_path):
    table = ring(400, wrong=20)
    points = table[["x", "y"]].to_numpy()
    selection = select_for_training(points, 40, table["side"])
    selection.write_doubtful(tmp_path / "errors.npy")
    assert np.array_equal(np.load(tmp_path / "errors.npy"), points[np.sort(selection.doubtful)])


def test_no_label_errors_give_a_file_with_only_the_header(tmp_path):
    pd.DataFrame({"x": np.r_[np.arange(50), np.arange(50) + 500] / 7, "y": ["a"] * 50 + ["b"] * 50}).to_csv(
        tmp_path / "clean.csv", index=False
    )
    select_for_training(tmp_path / "clean.csv", 20, "y").write_doubtful(tmp_path / "errors.csv")
    assert (tmp_path / "errors.csv").read_text().split() == ["x,y,label_error_score,suggested_label"]


def test_with_no_label_the_rows_are_the_first_batch_for_labelling_and_a_note_says_so():
    selection = pick(ring(), 50, purpose="training")
    assert np.array_equal(selection.indices, pick(ring(), 50, purpose="labelling").indices)
    stratified = pick(ring(), 50, purpose="training", stratify="side")
    assert np.array_equal(stratified.indices, pick(ring(), 50, stratify="side").indices)
    assert "`label`" in selection.to_dict()["notes"][0]
    with refused("both --for training and --label"):
        selection.doubtful  # noqa: B018


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": np.arange(200) // 2}, "--group does not combine"),
        ({"weights": np.ones(200)}, "--weights"),
        ({"target": ring(50)}, "--target"),
        ({"preset": "original", "encoder": "autoencoder"}, "--preset does not combine"),
        ({"label": [["a"], ["a", "b"]] * 100}, "tags"),
        ({"label": ["same"] * 200}, "two or more values"),
        ({"label": ["a", "b"] * 10 + [None] * 180}, "20 have a value"),
        ({"columns": ["side"]}, "no column to predict"),
        ({"student": "forest"}, "scikit-learn estimator"),
        ({"student": SVC(), "purpose": "likeness"}, "Add --for training"),
    ],
)
def test_what_training_cannot_do_is_refused_by_its_cause(options, cause):
    with refused(cause):
        pick(ring(200), 50, **{"label": "side", "purpose": "training", **options})


def test_a_sample_that_would_not_fit_is_refused_before_it_is_drawn(monkeypatch):
    monkeypatch.setattr("coreset.runtime.compute.spare_bytes", lambda _: 10**8)
    with refused("Raise --memory"):
        select_for_training(ring(200), 50, "side")


@pytest.mark.parametrize("seed", range(3))
def test_the_command_writes_the_suspected_label_errors_and_shows_no_divergence(cli, tmp_path, seed):
    table = ring(400, wrong=10, seed=seed)
    table.to_csv("ring.csv", index=False)
    command = "select", "ring.csv", "--size", 40, "--label", "side", "--encoder", "pca", "--seed", seed, "--force"
    status, out, _ = cli(*command, "--for", "training", "--write-doubtful", "doubtful.csv", "--report", "page.html")
    doubtful = pd.read_csv("doubtful.csv")
    assert status == 0
    assert f"{len(doubtful)} suspected label errors in 400 rows" in out
    assert len(doubtful.merge(table[:10])) >= 8
    for text in (" ".join(out.split()), (tmp_path / "page.html").read_text()):
        assert "do not represent the full dataset" in text
        assert "divergence" not in text.lower()
    assert "Add --for training" in cli(*command, "--write-doubtful", "doubtful.csv")[2]
    assert "have no weights" in cli(*command, "--for", "training", "--write-weights", "weight")[2]
    assert json.loads(cli(*command, "--json")[1])["teacher"] is None


@pytest.mark.parametrize("seed", range(3))
def test_the_scikit_learn_sampler_takes_a_purpose(seed):
    table = ring(400, wrong=40, seed=seed)
    sampler = coreset.CoresetSampler(100, purpose="training", encoder="pca", seed=seed, options={"student": SVC()})
    sampler.fit_resample(table[["x", "y"]], table["side"])
    assert (sampler.sample_indices_ < 40).sum() <= 3
    assert coreset.CoresetSampler().purpose == "likeness"
