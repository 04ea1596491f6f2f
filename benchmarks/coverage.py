"""`--for coverage` beside the plain loop of greedy k-center in NumPy: the covering radius, and the CPU time.

    python -m benchmarks.coverage

Both run on one thread. Our time is that of the whole call, with nothing cached but the compiled kernels. Both radii are
measured here, on the standardised columns.
"""

from time import process_time

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min
from threadpoolctl import threadpool_limits

import coreset
from benchmarks.data import print_table


def greedy_k_center(points, size):
    """The loop in its fastest plain form, with one product of a matrix and a vector for each row that it picks."""
    norms = np.einsum("ij,ij->i", points, points)
    distances, rows = np.full(len(points), np.inf, np.float32), []
    for _ in range(size):
        rows.append(distances.argmax())
        np.minimum(distances, points @ (-2 * points[rows[-1]]) + norms + norms[rows[-1]], out=distances)
    return rows


def radius(points, rows):
    return pairwise_distances_argmin_min(points, points[rows])[1].max()


def cases():
    rng = np.random.default_rng(0)
    yield "normal", rng.normal(size=(500_000, 64)), 5_000
    yield "normal", rng.normal(size=(50_000, 64)), 200
    yield "normal", rng.normal(size=(200_000, 2)), 2_000
    yield "log-normal", rng.lognormal(size=(100_000, 8)), 1_000
    clusters = rng.normal(size=(50_000, 64)) + 3 * rng.normal(size=(150, 64))[rng.integers(150, size=50_000)]
    yield "150 clusters", clusters, 1_000
    yield "150 clusters", clusters, 160


def main():
    results = []
    coreset.select(np.random.default_rng(0).normal(size=(500, 64)), 200, purpose="coverage", cache=False)
    for name, values, size in cases():
        points = ((values - values.mean(0)) / values.std(0)).astype(np.float32)
        with threadpool_limits(1):
            start = process_time()
            selection = coreset.select(points, size, purpose="coverage", cache=False, jobs=1)
            middle = process_time()
            exact = greedy_k_center(points, size)
            ours, loop = middle - start, process_time() - middle
        results.append(
            {
                "data": f"{name}, {len(points):,} × {points.shape[1]}",
                "size": size,
                "rows for edge cases": selection.to_dict()["coverage"]["edge_case_rows"],
                "radius, ratio": radius(points, selection.indices) / radius(points, exact),
                "ours, s": ours,
                "the loop, s": loop,
                "times as fast": loop / ours,
            }
        )
    print_table(results)


if __name__ == "__main__":
    main()
