"""The metric that each type of label is scored by."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC

import coreset
from coreset.evaluation.evaluator import ACCURACY, R2, Evaluator
from tests.helpers import mixed_table
from tests.sampling.helpers import independent_rng

QUICK = {"encoder": "pca", "cache": False, "training": False, "repeats": 2}


@pytest.mark.parametrize("seed", range(3))
def test_a_numeric_label_is_scored_by_the_variance_explained(seed):
    rng = independent_rng(seed)
    points = rng.normal(size=(4_000, 3))
    labels = points.sum(1) + rng.normal(size=4_000)
    result = coreset.evaluate(points, labels, [200], estimator=LinearRegression(), seed=seed, **QUICK)
    assert (result.metric, result.coresets[200].score) == ("R²", pytest.approx(3 / 4, abs=0.04))


def test_an_imbalanced_label_is_not_scored_by_accuracy():
    table = mixed_table()
    options = {"sizes": [100], "estimator": LogisticRegression(), **QUICK}
    assert coreset.evaluate(table, "kind", **options).metric == "balanced accuracy"
    is_rare = table["kind"] == "rare"
    assert coreset.evaluate(table.drop(columns="kind"), is_rare, **options).metric == "average precision"


@pytest.mark.parametrize("cuts", [[1], [-0.5, 1.5]])
def test_log_loss_auc_and_bias_are_those_of_scikit_learn(cuts):
    points = independent_rng(0).normal(size=(600, 2))
    labels = np.digitize(points.sum(1), cuts)
    features, train, test = points[:, :1], np.arange(200), np.arange(200, 600)
    models = {"linear": LogisticRegression(), "svm": SVC()}
    measured = Evaluator(models, features.__getitem__, labels, test, ACCURACY).fit_and_score(train).metrics

    probabilities = LogisticRegression().fit(features[train], labels[train]).predict_proba(features[test])
    is_class = np.eye(len(cuts) + 1)[labels[test]]
    assert measured["log_loss"][0] == pytest.approx(metrics.log_loss(labels[test], probabilities))
    assert measured["auc"][0] == pytest.approx(metrics.roc_auc_score(is_class, probabilities))
    assert measured["bias"][0] == pytest.approx(probabilities[:, -1].mean() / is_class[:, -1].mean() - 1)
    assert np.isnan(measured["log_loss"][1])
    assert measured["auc"][1] > 0.5


def test_the_bias_for_a_number_is_in_standard_deviations():
    labels = np.repeat([7.0, 3.0], 10)
    evaluator = Evaluator({"linear": LinearRegression()}, np.ones((20, 1)).__getitem__, labels, np.arange(10, 20), R2)
    measured = evaluator.fit_and_score(np.arange(10)).metrics
    assert (measured["rmse"][0], measured["bias"][0]) == pytest.approx((4, 2))
