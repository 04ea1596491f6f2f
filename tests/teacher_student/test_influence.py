import numpy as np
import pytest
from scipy.spatial.distance import cdist

from coreset.teacher_student.influence import estimate_gains, pick_greedily


@pytest.mark.parametrize("seed", range(5))
def test_each_pick_is_the_one_that_leaves_two_students_the_least_squared_residuals(seed):
    rng = np.random.default_rng(seed)
    candidates, probes, selected = (rng.standard_normal((rows, 2), np.float32) for rows in (30, 80, 10))
    of_candidates, of_probes = (rng.standard_normal((rows, 4), np.float32) for rows in (30, 80))
    weights = cdist(candidates, probes) ** -6
    influence = weights / (weights + (cdist(selected, probes) ** -6).sum(axis=0))
    moves = influence[:, :, None] * of_candidates[:, None, :]

    expected = []
    for _ in range(6):
        left = ((of_probes - moves[expected].sum(axis=0) - moves) ** 2).sum(axis=(1, 2))
        left[expected] = np.inf
        expected.append(left.argmin())
    residuals = [(of_candidates[:, :2], of_probes[:, :2]), (of_candidates[:, 2:], of_probes[:, 2:])]
    terms = [(1, gains) for gains in estimate_gains(candidates, probes, selected, residuals)]
    assert list(pick_greedily(terms, np.zeros(30, int), np.array([6]))) == expected
