"""Measures of a subset that share no code with the product. Each is a ratio to a random subset's: 1 is no better."""

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances

_MOST_LEVELS = 100


def to_points(table):
    """The textbook encoding: z-scores, a flag for missing numbers, one-hot categories. Pixels keep one scale."""
    if table.shape[1] > 500:
        return table.to_numpy(np.float32) / 255
    parts = []
    for name in table:
        column = table[name]
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            values = column.fillna(column.median()).to_numpy(float)
            parts += [(values - values.mean()) / (values.std() or 1), *([column.isna()] if column.isna().any() else [])]
        elif column.nunique() <= _MOST_LEVELS:
            parts.append(pd.get_dummies(column.astype(str)))
    return np.column_stack(parts).astype(np.float32)


def mean_distances(queries, points):
    """Each query's mean distance to the points."""
    totals = np.zeros(len(queries))
    for start in range(0, len(points), 4096):
        for first in range(0, len(queries), 1024):
            some = euclidean_distances(queries[first : first + 1024], points[start : start + 4096])
            totals[first : first + 1024] += some.sum(1, dtype=float)
    return totals / len(points)


class Energy:
    """The exact energy distance to a dataset of up to some 50,000 rows."""

    def __init__(self, points):
        self.points = points
        self.field = mean_distances(points, points)

    def __call__(self, rows):
        """A random subset's is the mean distance times 1/m - 1/n."""
        subset, spread = self.points[rows], self.field.mean()
        distance = 2 * self.field[rows].mean() - mean_distances(subset, subset).mean() - spread
        return distance / (spread * (1 / len(rows) - 1 / len(self.points)))


class SlicedEnergy:
    """The same over random directions, on which it is Cramér's distance. The dataset may be of any size."""

    def __init__(self, batches, directions=96, bins=8_192):
        self.counts, self.total = np.zeros((directions, bins)), 0
        for points in batches:
            if not self.total:
                self.directions = (
                    np.random.default_rng(7).standard_normal((points.shape[1], directions)).astype(np.float32)
                )
                self.directions /= np.linalg.norm(self.directions, axis=0)
                self.reach = 2 * np.abs(points @ self.directions).max(0)
            self.counts += self._count(points)
            self.total += len(points)

    def _count(self, points):
        bins = self.counts.shape[1]
        places = np.clip((points @ (self.directions / self.reach) + 1).T * (bins / 2), 0, bins - 1).astype(np.int32)
        return np.array([np.bincount(own, minlength=bins) for own in places])

    def __call__(self, batches):
        counts = sum(self._count(points) for points in batches)
        size, below = counts[0].sum(), np.cumsum(self.counts, 1) / self.total
        gaps = self.reach @ ((np.cumsum(counts, 1) / size - below) ** 2).sum(1)
        return gaps / (self.reach @ (below * (1 - below)).sum(1) * (1 / size - 1 / self.total))


def in_batches(points, size=100_000):
    return (points[start : start + size] for start in range(0, len(points), size))


def column_distance(table, rows):
    """The mean Kolmogorov-Smirnov distance of the columns."""
    ranks = [pd.factorize(table[name], sort=True, use_na_sentinel=False)[0] for name in table]

    def gap(some):
        excess = np.bincount(some, minlength=len(table)) / len(some) - 1 / len(table)
        return np.mean([np.abs(np.cumsum(np.bincount(rank, excess))).max() for rank in ranks])

    draws = (np.random.default_rng(seed).choice(len(table), len(rows), replace=False) for seed in range(12))
    return float(gap(rows) / np.mean([gap(draw) for draw in draws]))
