import json
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import coreset
from coreset.evaluation.result import effective_sample_size
from tests.helpers import mixed_table
from tests.refusals import refused

QUICK = {"encoder": "pca", "cache": False, "training": False}


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr("coreset.teacher_student.students._ROUNDS", 4)


def test_rows_for_training_are_found_to_beat_both_others_where_labels_are_noisy():
    random = np.random.default_rng(0)
    points = random.normal(size=(4_000, 2))
    labels = (points[:, 0] > 0) != (random.random(4_000) < 0.15)
    result = coreset.evaluate(
        points, labels, [100], estimator=KNeighborsClassifier(1), repeats=2, **QUICK | {"training": True}
    )
    assert result.trainings[100].score == pytest.approx(0.85, abs=0.04)  # the best that any model can do
    assert result.trainings[100].score > result.coresets[100].score + 0.04
    assert result.training_worth[100] == pytest.approx(3_000)  # 1-NN learns the noise of any random rows
    assert "--for training trains better" in result.verdict


def test_a_coreset_is_found_to_help_where_coverage_matters():
    points = np.random.default_rng(0).random((4_000, 2))
    squares = (points * 6).astype(int).sum(1) % 2
    result = coreset.evaluate(points, squares, [150], estimator=KNeighborsClassifier(1), **QUICK)
    assert result.worth[150] > 200
    assert "trains better" in result.verdict


def test_it_says_plainly_when_a_coreset_does_not_help():
    random = np.random.default_rng(0)
    result = coreset.evaluate(
        random.random((4_000, 3)), random.integers(0, 2, 4_000), [200], estimator=KNeighborsClassifier(1), **QUICK
    )
    assert "does not help" in result.verdict
    assert result.randoms[3_000].score == pytest.approx(0.5, abs=0.05)  # neither the label nor a test row has leaked


def test_a_numeric_target_is_scored_by_the_variance_explained():
    random = np.random.default_rng(0)
    points = random.normal(size=(4_000, 3))
    result = coreset.evaluate(
        points, points.sum(1) + random.normal(size=4_000), [200], estimator=LinearRegression(), **QUICK
    )
    assert (result.metric, result.coresets[200].score) == ("R²", pytest.approx(3 / 4, abs=0.04))


def test_a_skewed_label_is_not_scored_by_accuracy():
    table = mixed_table()
    options = {"sizes": [100], "estimator": LogisticRegression(), "repeats": 2, **QUICK}
    assert coreset.evaluate(table, "kind", **options).metric == "balanced accuracy"
    assert (
        coreset.evaluate(table.drop(columns="kind"), table["kind"] == "rare", **options).metric == "average precision"
    )


def test_a_pipeline_gets_the_datas_own_columns():
    table = mixed_table().assign(is_red=lambda own: own["colour"] == "red")
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), LogisticRegression())
    assert coreset.evaluate(table, "is_red", [100], estimator=pipeline, repeats=2, **QUICK).coresets[100].score == 1


def test_worth_is_read_off_the_curve_in_log_size():
    assert effective_sample_size(0.75, np.array([100, 400, 1_600]), np.array([0.6, 0.7, 0.8])) == pytest.approx(800)


def test_a_missing_or_useless_label_is_refused():
    with refused("Give --label"):
        coreset.evaluate(mixed_table())
    with refused("two values"):
        coreset.evaluate(pd.DataFrame({"x": np.arange(99) / 7, "y": "same"}), "y")


def test_the_command_prints_scores_and_writes_a_page(cli, tmp_path):
    mixed_table(800).to_csv("shop.csv", index=False)
    arguments = "evaluate", "shop.csv", "--label", "kind", "--sizes", "50,10%", "--repeats", 2, "--encoder", "pca"
    facts = json.loads(cli(*arguments, "--json", "--report", "page.html")[1])
    assert [own["size"] for own in facts["sizes"]] == [50, 60]
    assert facts["verdict"] in (tmp_path / "page.html").read_text()
    assert "boosting" in facts["models"]
    assert f"{facts['sizes'][0]['training']['score']:.3f} ± " in (tmp_path / "page.html").read_text()
    assert f"{facts['sizes'][0]['coreset']['score']:.3f}" in cli(*arguments, "--no-training")[1]


def test_the_callers_warning_filters_are_left_as_they_were():
    coreset.evaluate(mixed_table(300), "kind", [30], repeats=2, **QUICK)  # imports add filters of their own
    before = list(warnings.filters)
    coreset.evaluate(mixed_table(300), "kind", [30], repeats=3, jobs=4, **QUICK)
    assert warnings.filters == before
