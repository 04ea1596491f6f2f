"""`evaluate` finds a coreset's benefit where there is one, and says so where there is none."""

import json
import warnings
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import coreset
from coreset.dataset.dataset import open_dataset
from coreset.evaluation.holdout import hold_out
from coreset.options import ColumnOptions, ConstraintOptions, Options
from coreset.teacher_student import students
from tests.helpers import mixed_table
from tests.refusals import refused
from tests.sampling.helpers import independent_rng

QUICK = {"encoder": "pca", "cache": False, "training": False}


@pytest.fixture(autouse=True)
def one_teacher(monkeypatch, brief_training):
    """Let all of a test's coresets for training share one teacher, since they are chosen from the same rows."""
    assessments, assess = [], students.assess_labels

    def assess_once(*arguments):
        assessments[:] = assessments or [assess(*arguments)]
        return assessments[0]

    monkeypatch.setattr(students, "assess_labels", assess_once)


def evaluate_nearest_neighbour(points, labels, size, **options):
    return coreset.evaluate(points, labels, [size], estimator=KNeighborsClassifier(1), **QUICK | options)


@pytest.mark.parametrize("seed", range(3))
def test_rows_for_training_are_found_to_beat_both_others_where_labels_are_noisy(seed):
    rng = independent_rng(seed)
    points = rng.normal(size=(4_000, 2))
    labels = (points[:, 0] > 0) != (rng.random(4_000) < 0.15)
    result = evaluate_nearest_neighbour(points, labels, 100, repeats=4, training=True, seed=seed)
    # No model can do better than 0.85 on average. A linear one shows what that is on the same test rows.
    linear = coreset.evaluate(points, labels, [100], estimator=LogisticRegression(), repeats=2, seed=seed, **QUICK)
    assert result.trainings[100].score == pytest.approx(linear.randoms[3_000].score, abs=0.04)
    assert result.trainings[100].score > result.coresets[100].score + 0.04
    assert result.training_worth[100] == pytest.approx(3_000)  # 1-NN learns the noise of any number of random rows.
    assert 'purpose="training" trains better' in result.verdict


@pytest.mark.parametrize("seed", range(3))
def test_a_coreset_is_found_to_help_where_coverage_matters(seed):
    points = independent_rng(seed).random((4_000, 2))
    checkerboard = (points * 6).astype(int).sum(1) % 2
    result = evaluate_nearest_neighbour(points, checkerboard, 150, seed=seed)
    assert result.worth[150] > 200
    assert "trains better" in result.verdict
    assert f"score as well as {round(result.worth[150]):,} random rows" in result.to_document().headline


def test_it_says_plainly_when_a_coreset_does_not_help():
    """The verdict comes from a test at the 5% level, so it is wrong for one seed in twenty."""
    false_positives = 0
    for seed in range(5):
        rng = independent_rng(seed)
        result = evaluate_nearest_neighbour(rng.random((4_000, 3)), rng.integers(0, 2, 4_000), 200, seed=seed)
        false_positives += "does not help" not in result.verdict
        assert result.randoms[3_000].score == pytest.approx(0.5, abs=0.05)  # No label or test row has leaked.
    assert false_positives <= 1


def test_a_pipeline_gets_the_datas_own_columns():
    table = mixed_table().assign(is_red=lambda rows: rows["colour"] == "red")
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), LogisticRegression())
    assert coreset.evaluate(table, "is_red", [100], estimator=pipeline, repeats=2, **QUICK).coresets[100].score == 1


def test_a_missing_or_useless_label_is_refused():
    with refused("Name one with --label"):
        coreset.evaluate(mixed_table())
    with refused("two values"):
        coreset.evaluate(pd.DataFrame({"x": np.arange(99) / 7, "y": "same"}), "y")


@pytest.mark.parametrize(
    ("label", "estimator"), [("kind", Ridge()), ("height", LogisticRegression()), ("kind", "forest"), ("height", Ridge)]
)
def test_an_estimator_that_cannot_learn_the_label_is_refused(label, estimator):
    with refused(f'must be a scikit-learn model for the .* in "{label}"'):
        coreset.evaluate(mixed_table(100), label, estimator=estimator)


def test_the_command_prints_scores_and_writes_a_page(cli, tmp_path):
    mixed_table(400).to_csv("shop.csv", index=False)
    arguments = "evaluate", "shop.csv", "--label", "kind", "--sizes", "15,10%", "--repeats", 2, "--encoder", "pca"
    facts = json.loads(cli(*arguments, "--json", "--report", "page.html")[1])
    page = unescape((tmp_path / "page.html").read_text())
    assert [entry["size"] for entry in facts["sizes"]] == [15, 30]
    assert facts["verdict"] in page
    assert "boosting" in facts["models"]
    assert f"{facts['sizes'][0]['training']['score']:.3f} ± " in page
    summary, likeness = cli(*arguments, "--no-training")[1], facts["sizes"][0]["coreset"]
    assert summary.startswith("A coreset")
    assert f"{likeness['score']:.3f}" in summary
    assert f"{likeness['metrics']['linear']['log_loss']:.3f}" in summary


def test_the_callers_warning_filters_are_left_as_they_were():
    coreset.evaluate(mixed_table(300), "kind", [30], repeats=2, **QUICK)  # Imports add filters of their own.
    before = list(warnings.filters)
    coreset.evaluate(mixed_table(300), "kind", [30], repeats=3, jobs=4, **QUICK)
    assert warnings.filters == before


def test_holding_out_whole_groups_gives_no_credit_for_recognising_them(cli):
    rng = independent_rng(0)
    patient = np.repeat(np.arange(160), 4)
    visits = pd.DataFrame(rng.normal(size=(160, 3))[patient]).add_prefix("x").assign(y=patient % 2)  # y is only noise.
    assert evaluate_nearest_neighbour(visits, "y", 20, repeats=2).randoms[480].score > 0.95
    visits.assign(patient=patient).to_csv("visits.csv", index=False)
    arguments = "--label", "y", "--group", "patient", "--sizes", 4, "--repeats", 2, "--encoder", "pca", "--no-training"
    assert json.loads(cli("evaluate", "visits.csv", *arguments, "--json")[1])["everything"]["score"] < 0.7


@pytest.mark.parametrize("group", [None, np.arange(400) // 2])
def test_a_rare_class_is_always_among_the_held_out_rows(group):
    table = pd.DataFrame({"x": np.arange(400) % 7, "fraud": np.arange(400) < 8})
    options = Options(columns=ColumnOptions(label="fraud"), constraints=ConstraintOptions(group=group))
    dataset = open_dataset(table, options)
    for seed in range(20):
        test = hold_out(dataset, independent_rng(seed)).test
        assert (len(test), table.fraud[test].sum()) == (100, 2)


@pytest.mark.parametrize(
    ("label", "group", "message"),
    [
        (np.arange(100) == 0, None, "cannot be scored"),
        ([f"class {row}" for row in range(100)], None, "cannot be scored"),
        ("kind", "kind", "cannot be scored|to train on"),
        ("kind", np.zeros(100), "leaves 0 rows to train on"),
    ],
)
def test_a_holdout_that_cannot_be_scored_is_refused(label, group, message):
    with refused(message):
        coreset.evaluate(mixed_table(100), label, group=group, **QUICK)
