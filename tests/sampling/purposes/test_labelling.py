"""Batches for labelling: where their labels come from, what they teach, and what is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from coreset.sklearn import CoresetSampler
from tests.helpers import mixed_table, pick
from tests.refusals import refused


def ask(data, size, **options):
    return pick(data, size, purpose="labelling", **options)


def partly(labels, count):
    """Keep only the first labels."""
    return pd.Series(labels).where(np.arange(len(labels)) < count)


def plane(rows=1_000, columns=2, seed=0):
    """The class is the sign of the first column."""
    points = np.random.default_rng(seed).uniform(-1, 1, (rows, columns))
    return points, np.where(points[:, 0] > 0, "right", "left")


@pytest.mark.parametrize("seed", range(3))
def test_the_first_batch_reaches_every_cluster(seed):
    rng = np.random.default_rng(seed)
    cluster = rng.integers(20, size=1_000)
    points = rng.normal(size=(20, 32))[cluster] + rng.normal(0, 0.3, (1_000, 32))
    assert len(set(cluster[ask(points, 22, seed=seed).indices])) == 20  # Random rows would reach about 14.


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("columns", [2, 60])
def test_a_later_batch_lies_along_the_boundary_despite_irrelevant_columns(columns, seed):
    points, side = plane(columns=columns, seed=seed)
    batch = points[ask(points, 30, label=partly(side, 150), seed=seed).new_indices]
    assert np.abs(batch[:, 0]).mean() < 0.2  # It is 0.5 for random rows.
    assert np.ptp(batch[:, 1]) > 1.4


@pytest.mark.parametrize("seed", range(2))
def test_a_batch_spreads_over_all_the_boundaries(seed):
    points, _ = plane(600, seed=seed)
    stripe = np.digitize(points[:, 0], [-0.5, 0, 0.5])
    batch = points[ask(points, 24, label=partly(stripe % 2, 150), seed=seed).new_indices]
    assert (np.abs(batch[:, :1] - [-0.5, 0, 0.5]) < 0.12).sum(0).min() >= 4  # Random rows give each about 3.


@pytest.mark.parametrize("seed", range(2))
def test_an_oblique_boundary_is_found_although_a_forest_learns_it_poorly(seed):
    points, _ = plane(600, columns=16, seed=seed)
    score = points.sum(1)
    rows = ask(points, 20, label=partly(score > 0, 200), seed=seed).new_indices
    assert np.abs(score[rows]).mean() < 0.25 * np.abs(score).mean()


@pytest.mark.parametrize(
    "student",
    [
        LogisticRegression(),
        LinearSVC(),
        make_pipeline(make_column_transformer(("passthrough", ["x"])), LogisticRegression()),
    ],
)
def test_a_student_takes_the_place_of_our_model(student):
    points, side = plane()
    table = pd.DataFrame(points, columns=["x", "y"]).assign(side=partly(side, 60))
    assert ask(table, 20, label="side", student=student).rows["x"].abs().mean() < 0.2


@pytest.mark.parametrize("form", ["matrix", "vector", "columns", "file"])
def test_given_probabilities_take_the_place_of_our_model(form, tmp_path):
    points, _ = plane()
    upper = 1 / (1 + np.exp(-8 * points[:, 1]))
    table, matrix = pd.DataFrame(points, columns=["x", "y"]), np.column_stack([upper, 1 - upper])
    np.save(tmp_path / "p.npy", matrix)
    given = {"matrix": matrix, "vector": upper, "columns": "up,down", "file": str(tmp_path / "p.npy")}[form]
    if form == "columns":
        table = table.assign(up=upper, down=1 - upper)
    assert ask(table, 20, probabilities=given).rows["y"].abs().mean() < 0.1


def test_after_a_batch_of_one_class_the_next_goes_elsewhere():
    points, side = plane()
    labels = pd.Series(side).where((points[:, 0] < 0) & (np.arange(1_000) < 100))
    selection = ask(points, 20, label=labels)
    assert np.mean(side[selection.indices] == "right") > 0.6
    assert not selection.to_dict()["labelling"]["has_model"]


@pytest.mark.parametrize("student", [None, LinearRegression()])
def test_a_number_is_asked_for_where_the_labels_do_not_reach(student):
    points, _ = plane()
    values = 10 * points[:, 0] + np.sin(5 * points[:, 1])
    labels = pd.Series(values).where((points[:, 0] < 0) & (np.arange(1_000) < 200))
    selection = ask(points, 20, label=labels, student=student)
    assert selection.to_dict()["labelling"]["classes"] is None
    assert np.mean(points[selection.indices, 0] > 0) > 0.6


def test_many_numbered_classes_are_not_taken_for_a_number():
    points, _ = plane()
    labels = partly(np.random.default_rng(0).integers(70, size=1_000), 100)
    assert len(ask(points, 5, label=labels).to_dict()["labelling"]["classes"]) == labels.nunique()
    assert ask(points, 5, label=labels, kinds={"label": "number"}).to_dict()["labelling"]["classes"] is None


@settings(max_examples=8, phases=[Phase.generate], deadline=None, derandomize=True)
@given(st.data())
def test_a_batch_has_its_size_and_no_labelled_kept_or_excluded_row(data):
    rows = data.draw(st.sampled_from([12, 60, 700]))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    table = (
        mixed_table(rows).iloc[rng.integers(data.draw(st.sampled_from([5, rows])), size=rows)].reset_index(drop=True)
    )
    is_labelled, is_kept = rng.random((2, rows)) < [[data.draw(st.sampled_from([0, 0.1, 0.5]))], [0.1]]
    is_excluded = (rng.random(rows) < 0.1) & ~is_kept
    is_free = ~(is_labelled | is_kept | is_excluded)
    size = data.draw(st.sampled_from([1, int(is_free.sum()) // 2 + 1, int(is_free.sum())]))
    table["kind"] = table["kind"].where(is_labelled)
    selection = ask(table, size, label="kind", keep_rows=is_kept, exclude_rows=is_excluded, find_copies=False)
    assert len(set(selection.new_indices)) == size
    assert is_free[selection.new_indices].all()
    assert selection.to_dict()["labelling"]["labelled"] == (is_labelled & ~is_excluded).sum()


@pytest.mark.parametrize("column", ["absent", "mostly filled"])
def test_batches_that_were_filled_in_give_the_same_rows_as_a_filled_column(column, cli):
    table = mixed_table(400).drop_duplicates(["height", "income"]).reset_index(drop=True)
    truth = table.pop("kind")
    known = partly(truth, 300 if column == "mostly filled" else 0)
    (table if column == "absent" else table.assign(kind=known)).to_csv("pool.csv", index=False)
    command = ["select", "pool.csv", "--size", "25", "--for", "labelling", "--label", "kind", "--encoder", "pca"]
    for number in range(2):
        status, out, error = cli(*command, "-o", f"{number}.csv", "--indices", f"{number}.txt", "--json")
        assert status == 0, error
        batch, rows = pd.read_csv(f"{number}.csv"), np.loadtxt(f"{number}.txt", int)
        assert len(batch) == 25
        assert batch["kind"].isna().all()
        facts = json.loads(out)["labelling"]
        assert {entry["name"]: entry["rows"] for entry in facts["classes"]} == known.value_counts().to_dict()
        assert np.array_equal(rows, ask(table, 25, label=known).indices)
        # A person sorts the rows, adds a column of remarks, and skips a row.
        filled = batch.assign(kind=truth[rows].to_numpy(), remark="sure")
        filled.loc[0, "kind"] = None
        filled.sample(frac=1, random_state=0).to_csv(f"{number}.csv", index=False)
        known = known.astype(object).mask(known.index.isin(rows[1:]), truth)
        command += ["--labels", f"{number}.csv"]
    assert "The last batch of 24 labels changed" in cli(*command, "--report", "page.html")[1]


def test_a_later_file_corrects_an_earlier_one_and_a_key_finds_its_rows():
    table = mixed_table(200).drop(columns="kind").assign(id=lambda frame: [f"r{row}" for row in frame.index])
    first = pd.DataFrame({"id": ["r5", "r1", "r9"], "grade": ["1", "2", "2"]})
    second = pd.DataFrame({"id": ["r9"], "grade": [1.0]})
    facts = ask(table, 5, label="grade", labels=[first, second], key="id").to_dict()["labelling"]
    assert facts["classes"] == [{"name": "1", "rows": 2}, {"name": "2", "rows": 1}]


def test_a_large_pool_is_sampled_and_the_resources_do_not_change_the_rows(monkeypatch):
    monkeypatch.setattr("coreset.sampling.purposes.labelling._MAX_CANDIDATES", 300)
    points, side = plane(2_000)
    first, second = (ask(points, 10, label=partly(side, 50), jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(first.indices, second.indices)
    assert first.to_dict()["labelling"]["sampled"]
    monkeypatch.setattr("coreset.runtime.compute.spare_bytes", lambda _: 10**8)
    with refused("Raise --memory"):
        ask(points, 10)


def test_the_sampler_gives_the_rows_to_label():
    points, side = plane()
    sampler = CoresetSampler(10, purpose="labelling", encoder="pca", cache=False).fit(points, partly(side, 50))
    assert len(sampler.sample_indices_) == 10
    assert sampler.sample_indices_.min() >= 50


TABLE = mixed_table(100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "kind"}, "Every row of .* has a label"),
        ({"label": partly(TABLE["kind"], 95)}, "--size 10 is more than the 5 rows"),
        ({"label": "answer", "labels": TABLE[:5]}, 'no column "answer"'),
        ({"label": "answer", "labels": TABLE[:5].assign(answer=None)}, "Fill some in"),
        ({"label": "answer", "labels": TABLE[:5].assign(answer="a", height=9.9)}, "not find 5 labelled rows.*--key"),
        ({"labels": TABLE["kind"].to_numpy()}, "--labels needs the earlier batches"),
        ({"probabilities": "height"}, "from 0 to 1"),
        ({"probabilities": np.ones(7)}, "each of the 100 rows of the data, not 7"),
        ({"probabilities": np.ones(100), "student": LinearSVC()}, "Leave out one"),
        ({"label": partly(TABLE["kind"], 50), "student": LinearRegression()}, "must be a classifier"),
        ({"group": "colour"}, "--group does not combine with --for labelling"),
        ({"balance": True}, "--balance does not combine with --for labelling"),
        ({"purpose": "likeness", "labels": TABLE[:5]}, "Add --for labelling"),
    ],
)
def test_what_labelling_cannot_do_is_refused_by_its_cause(options, message):
    with refused(message):
        pick(TABLE, 10, **{"purpose": "labelling", **options})
