"""What an `Evaluation` derives from its scores."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import coreset
from coreset.evaluation.result import Runs, effective_sample_size
from tests.helpers import mixed_table
from tests.sampling.helpers import assert_frozen


def test_the_effective_sample_size_is_read_off_the_learning_curve_in_log_size():
    assert effective_sample_size(0.75, np.array([100, 400, 1_600]), np.array([0.6, 0.7, 0.8])) == pytest.approx(800)


def test_an_evaluation_is_frozen():
    options = {"estimator": LogisticRegression(), "repeats": 2, "training": False, "encoder": "pca"}
    assert_frozen(coreset.evaluate(mixed_table(200), "kind", [30], **options))


def test_a_gain_on_average_does_not_hide_a_model_that_loses():
    options = {"estimator": LogisticRegression(), "repeats": 2, "training": False, "encoder": "pca"}
    evaluation = replace(
        coreset.evaluate(mixed_table(200), "kind", [30], **options),
        models=["trees", "linear"],
        coresets={30: Runs(np.array([[0.9, 0.6], [0.91, 0.61]]), 0)},
        randoms={30: Runs(np.array([[0.7, 0.7], [0.71, 0.71]]), 0)},
    )
    assert "trains better" in evaluation.verdict
    assert evaluation.verdict.endswith("worse than on random rows: linear at 30 rows.")
