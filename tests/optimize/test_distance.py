import numpy as np
import pytest
from scipy.spatial.distance import cdist

from coreset.optimize.distance import cross_distances, nearest_anchors, scan_pairs
from tests.optimize.clouds import make_cloud


@pytest.mark.parametrize(("dimensions", "categories"), [(0, 2), (1, 0), (4, 4), (9, 5)])
def test_distances_are_those_of_one_hot_columns(dimensions, categories):
    cloud, points = make_cloud(5_000, 0, dimensions, categories)
    result = np.hstack(list(cross_distances(cloud.take(np.arange(3)), cloud)))
    assert np.allclose(result, cdist(points[:3], points), atol=1e-5)


@pytest.mark.parametrize("count", [1, 64, 256])
def test_each_row_finds_its_nearest_anchor(count):
    cloud, points = make_cloud(5_000, 0)
    nearest, distances = nearest_anchors(cloud.take(np.arange(count)), cloud), cdist(points, points[:count])
    assert np.allclose(distances[np.arange(5_000), nearest], distances.min(1), rtol=1e-4)


@pytest.mark.parametrize(
    ("rows", "candidates"), [(2, 2), (64, 64), (65, 3), (1_500, 1_100), (2_100, 70), (2_300, 2_200)]
)
def test_the_potential_and_the_nearest_row_are_exact(rows, candidates):
    (cloud, points), mass = make_cloud(rows, 1), np.random.default_rng(0).normal(size=rows)
    result, distances = scan_pairs(cloud, mass, candidates, jobs=2), cdist(points[:candidates], points)
    assert np.allclose(result.potential, distances @ mass, atol=3e-3)
    assert np.allclose(result.neighbour_distances.min(0), np.sort(distances)[:, 1], rtol=1e-3)
    assert np.allclose(
        np.sort(result.neighbour_distances.T), np.take_along_axis(distances, result.neighbours, 1), rtol=1e-3
    )
