"""The metric that each type of label is scored by."""

import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import coreset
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
