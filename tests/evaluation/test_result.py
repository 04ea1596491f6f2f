"""What an `Evaluation` derives from its scores."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import coreset
from coreset.evaluation.result import effective_sample_size
from tests.helpers import mixed_table
from tests.sampling.helpers import assert_frozen


def test_the_effective_sample_size_is_read_off_the_learning_curve_in_log_size():
    assert effective_sample_size(0.75, np.array([100, 400, 1_600]), np.array([0.6, 0.7, 0.8])) == pytest.approx(800)


def test_an_evaluation_is_frozen():
    options = {"estimator": LogisticRegression(), "repeats": 2, "training": False, "encoder": "pca"}
    assert_frozen(coreset.evaluate(mixed_table(200), "kind", [30], **options))
