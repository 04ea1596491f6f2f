"""Random point clouds to test the optimiser on."""

import numpy as np

from coreset.optimize.distance import PointCloud


def make_cloud(rows, seed, dimensions=5, categories=3):
    """Return a cloud, and the same rows with one-hot columns written out."""
    rng = np.random.default_rng(seed)
    coordinates = rng.standard_normal((dimensions, rows), np.float32)
    codes, costs = rng.integers(0, 3, (categories, rows), np.uint8), np.float32([2, 8, 2, 2, 4][:categories])
    one_hot = [np.eye(3)[levels] * np.sqrt(cost / 2) for levels, cost in zip(codes, costs, strict=True)]
    return PointCloud(coordinates, codes, costs), np.column_stack([coordinates.T, *one_hot])
