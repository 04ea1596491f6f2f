import numpy as np
import pytest

from coreset.optimize.clustering import bisect_clusters
from tests.optimize.clouds import make_cloud

SEEDS = range(3)


@pytest.mark.parametrize("repeats", [1, 400])
@pytest.mark.parametrize("seed", SEEDS)
def test_clusters_respect_the_limit_even_among_equal_rows(repeats, seed):
    cloud = make_cloud(2_000, seed)[0].take(np.arange(2_000) // repeats)
    sizes = np.bincount(bisect_clusters(cloud, np.ones(2_000), 100, np.random.default_rng(seed)))
    assert sizes.max() <= 100
    assert sizes.min() >= 30


def test_many_clusters_are_numbered_without_gaps_on_any_number_of_cores():
    cloud = make_cloud(8_000, 0)[0]
    alone, shared = (bisect_clusters(cloud, np.ones(8_000), 4, np.random.default_rng(0), jobs) for jobs in (1, 3))
    assert alone.tolist() == shared.tolist()
    assert set(np.bincount(alone).tolist()) <= {1, 2, 3, 4}


@pytest.mark.parametrize("seed", SEEDS)
def test_bisection_parts_where_clusters_do(seed):
    cloud = make_cloud(1_000, seed)[0]
    is_far = np.arange(1_000) % 20 < 9
    cloud.coordinates[2] += 30 * is_far
    labels = bisect_clusters(cloud, np.ones(1_000), 600, np.random.default_rng(seed))
    assert (labels == labels[0]).tolist() == is_far.tolist()
