"""Other ways to choose `size` rows from a matrix of points. Each imports its library when it is first used."""

import numpy as np


def random_rows(points, size, seed=0):
    return np.random.default_rng(seed).choice(len(points), size, replace=False)


def stratified_rows(classes, size, seed=0):
    random = np.random.default_rng(seed)
    order = np.lexsort((random.random(len(classes)), classes))
    return order[((np.arange(size) + random.random()) * len(classes) / size).astype(int)]


def twinning_rows(points, size, seed=0):
    """Twinning keeps one row in a whole number, so it gives `twinning_size` rows."""
    from twinning import twin

    varying = np.ascontiguousarray(points[:, points.std(0) > 0], float)
    return twin(varying, max(2, round(len(points) / size)), u1=seed).astype(int)


def twinning_size(total, size):
    return -(-total // max(2, round(total / size)))


def kmeans_rows(points, size, seed=0):
    """The row nearest to each centre."""
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.metrics import pairwise_distances_argmin

    means = MiniBatchKMeans(size, init="random", n_init=1, max_iter=10, batch_size=4096, random_state=seed).fit(points)
    return _topped_up(pairwise_distances_argmin(means.cluster_centers_, points), len(points), size, seed)


def facility_rows(points, size, seed=0, most=10_000):
    """apricot's facility location. It holds a matrix of all pairs, so it sees at most `most` random rows."""
    from apricot import FacilityLocationSelection

    seen = random_rows(points, min(most, len(points)), seed)
    return seen[
        FacilityLocationSelection(size, metric="euclidean", optimizer="lazy").fit(points[seen].astype(float)).ranking
    ]


def goodpoints_rows(points, size, seed=0):
    """Kernel thinning with Compress, which halves a power of four. The nearest size above is cut down at random."""
    from goodpoints.compress import compress_kt

    points = np.ascontiguousarray(points, float)
    root = 2 ** (int(np.log2(len(points))) // 2)
    oversampling = max(0, int(np.ceil(np.log2(size / root))))
    width = np.array([2 * points.var(0).sum()])
    rows = compress_kt(points, b"gaussian", k_params=width, g=oversampling, num_bins=1, seed=seed)
    return _topped_up(np.random.default_rng(seed).permutation(rows)[:size], len(points), size, seed)


def _topped_up(rows, total, size, seed):
    rows = np.unique(rows)
    rest = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(total), rows))
    return np.concatenate([rows, rest[: size - len(rows)]])
