from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from coreset.optimize import k_center
from coreset.optimize.k_center import FarthestFirstTraversal, Points, make_block


@given(
    seed=st.integers(0, 1_000),
    dimensions=st.integers(0, 9),
    categories=st.integers(0, 3),
    block_rows=st.integers(20, 200),
    candidates=st.sampled_from([1, 8, 500]),
    offset=st.sampled_from([0, 10_000]),  # Far from the origin, a matrix product alone would lose every digit.
)
def test_every_centre_is_the_farthest_free_row(seed, dimensions, categories, block_rows, candidates, offset):
    rng = np.random.default_rng(seed)
    coordinates = (rng.normal(size=(150, dimensions)) + offset).astype(np.float32)
    levels = rng.integers(3, size=(150, categories), dtype=np.uint32)
    is_free = rng.random(150) < 0.9
    starts = range(0, 150, block_rows)
    blocks = [
        make_block(Points(coordinates[rows], levels[rows]), np.ones(150)[rows], is_free[rows])
        for rows in (slice(start, start + block_rows) for start in starts)
    ]
    with patch.object(k_center, "_MAX_CANDIDATES", candidates), patch.object(k_center, "_TILE_CENTRES", 7):
        traversal = FarthestFirstTraversal([lambda block=block: block for block in blocks], starts, jobs=1)
        traversal.add(np.array([3, 149]))
        while len(traversal.centres) < 30:
            traversal.add_farthest(30 - len(traversal.centres))

    centres = traversal.centres
    points = np.hstack([coordinates, np.eye(3)[levels].reshape(150, 3 * categories)])
    distances = cdist(points, points[centres])
    assert len(set(centres)) == 30
    assert is_free[centres[2:]].all()
    for step in range(2, 30):
        nearest = distances[:, :step].min(1)
        assert nearest[centres[step]] == pytest.approx(nearest[is_free].max(), rel=1e-5)
    assert traversal.radius() == pytest.approx(distances.min(1)[is_free].max(), rel=1e-5)
    assigned = np.concatenate([block.nearest for block in blocks])
    assert distances[np.arange(150), assigned] == pytest.approx(distances.min(1), rel=1e-5)
    assert traversal.cluster_weights().min() >= 1
