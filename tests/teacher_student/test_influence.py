import numpy as np
import pytest
from scipy.spatial.distance import cdist

from coreset.teacher_student.influence import Gaps, most_helpful


@pytest.mark.parametrize("seed", range(5))
def test_each_pick_is_the_one_that_leaves_the_least_squared_shortfall(seed):
    random = np.random.default_rng(seed)
    candidates, probes = (Gaps(*random.standard_normal((2, rows, 2), np.float32)) for rows in (30, 80))
    chosen = random.standard_normal((10, 2), np.float32)
    weights = cdist(candidates.points, probes.points) ** -6
    pulls = weights / (weights + (cdist(chosen, probes.points) ** -6).sum(axis=0))
    moves = pulls[:, :, None] * candidates.shortfall[:, None, :]

    expected = []
    for _ in range(6):
        left = ((probes.shortfall - moves[expected].sum(axis=0) - moves) ** 2).sum(axis=(1, 2))
        left[expected] = np.inf
        expected.append(left.argmin())
    assert list(most_helpful(candidates, probes, chosen, np.zeros(30, int), np.array([6]))) == expected
