"""Choose a batch of rows to label, given each row's priority.

With no model yet, the batch matches the pool's distribution by kernel herding (Chen, Welling and Smola, 2010). With
one, it covers the uncertain rows by greedy facility location, as in uncertainty herding (Bae et al., 2024), but
with the proximity of a forest in place of a Gaussian kernel.
"""

from collections.abc import Iterator

import numpy as np

from coreset.active_learning.uncertainty import Assessment, ForestProximity
from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray

_MAX_SHARD_QUOTA = 256  # A larger batch is chosen in shards of similar rows, so that the time stays linear in its size.
_MAX_CANDIDATES = 2_500  # A shard chooses among this many candidates.
_MAX_REFERENCE_ROWS = 6_000  # It measures how well the candidates cover this many rows.
_BLOCK_ROWS = 500  # Similarities are computed for this many rows at a time.
_HERDING_BANDWIDTH = 0.4  # The squared bandwidth of the herding kernel, as a share of the total variance.
_HERDING_SWEEPS = 2


def choose_batch(
    points: Float32Array, is_free: BoolArray, size: int, assessment: Assessment | None, rng: np.random.Generator
) -> IntArray:
    """Return the positions of `size` free rows. The other rows are labelled or pending, and cover their neighbours.

    `points` has the shape (rows, columns).
    """
    priority = assessment.priority if assessment else np.ones(len(points))
    batch = []
    for shard, quota in _shards(points, np.arange(len(points)), is_free, priority, size):
        free, covering = shard[is_free[shard]], points[shard[~is_free[shard]]]
        drawn, mass = _draw_by_priority(priority[free], rng)
        reference = points[free[drawn]]
        if assessment and assessment.proximity:
            picks = _cover(*_forest_similarities(assessment.proximity, reference, covering), mass, quota)
        elif assessment or len(covering):
            picks = _cover(*_gaussian_similarities(reference, covering, quota), mass, quota)
        else:
            picks = _herd(reference, quota)
        batch.append(free[drawn[picks]])
    return np.concatenate(batch)


def _shards(
    points: Float32Array, rows: IntArray, is_free: BoolArray, priority: Float64Array, quota: int
) -> Iterator[tuple[IntArray, int]]:
    """Halve the rows' total priority along their widest column until each part has a small quota."""
    if quota <= _MAX_SHARD_QUOTA:
        yield rows, quota
        return
    rows = rows[np.argsort(points[rows, points[rows].var(0).argmax()], kind="stable")]
    free = np.flatnonzero(is_free[rows])
    totals, half = np.cumsum(priority[rows[free]]), quota // 2
    cut = free[np.clip(np.searchsorted(totals, totals[-1] / 2), half, len(free) - (quota - half))]
    yield from _shards(points, rows[:cut], is_free, priority, half)
    yield from _shards(points, rows[cut:], is_free, priority, quota - half)


def _draw_by_priority(priority: Float64Array, rng: np.random.Generator) -> tuple[IntArray, Float32Array]:
    """Draw rows without replacement in proportion to their priority, and return them in the order of the draws.

    Each gets a mass, which is its priority over its inclusion probability (Cohen and Kaplan, 2007).
    """
    keys = rng.exponential(size=len(priority)) / priority
    order = np.argsort(keys, kind="stable")
    drawn, mass = order[:_MAX_REFERENCE_ROWS], priority[order[:_MAX_REFERENCE_ROWS]]
    if len(order) > len(drawn):
        mass = mass / -np.expm1(-mass * keys[order[len(drawn)]])
    # The floor keeps products out of the subnormal range, where they are very slow.
    return drawn, np.maximum(mass / mass.max(), 1e-9).astype(np.float32)


def _squared_distances(first: Float32Array, second: Float32Array) -> Float32Array:
    centre = second.mean(0)  # Far from the origin, the differences would be lost to rounding.
    first, second = first - centre, second - centre
    distances = (-2 * first) @ second.T
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    distances += np.einsum("ij,ij->i", second, second)
    return np.asarray(np.maximum(distances, 0, out=distances))


def _to_similarities(distances: Float32Array, squared_bandwidth: float) -> Float32Array:
    """Turn squared distances into the values of a Gaussian kernel, in place."""
    distances *= np.float32(-1 / squared_bandwidth)
    return np.exp(np.maximum(distances, -40, out=distances), out=distances)


def _herd(reference: Float32Array, size: int) -> IntArray:
    """Return the rows that minimise the maximum mean discrepancy from all the rows: greedily, and then by swaps."""
    candidates = reference[:_MAX_CANDIDATES]
    squared_bandwidth = _HERDING_BANDWIDTH * float(reference.var(0).sum()) or 1
    similarities = _to_similarities(_squared_distances(candidates, reference), squared_bandwidth)
    density, similarities = similarities.mean(1), similarities[:, : len(candidates)]
    picks: list[int] = []
    crowding = np.zeros(len(candidates))
    # An equal row would bring the same label again, so it is a last resort.
    is_repeat = np.ones(len(candidates), bool)
    is_repeat[np.unique(candidates, axis=0, return_index=True)[1]] = False
    for _ in range((1 + _HERDING_SWEEPS) * size):
        if len(picks) == size:  # The oldest pick is removed, and may be picked again.
            crowding -= similarities[picks.pop(0)]
        gains = density - crowding / (len(picks) + 1) - 2 * is_repeat
        gains[picks] = -np.inf
        picks.append(int(gains.argmax()))
        crowding += similarities[picks[-1]]
    return np.array(picks)


def _forest_similarities(
    proximity: ForestProximity, reference: Float32Array, covering: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return the proximity of each reference row to each candidate, and to its nearest covering row."""
    features = proximity.features(reference)
    by_leaf = features.T.tocsr()
    similarities = np.empty((min(len(reference), _MAX_CANDIDATES), len(reference)), np.float32)
    for start in range(0, len(similarities), _BLOCK_ROWS):
        block = similarities[start : start + _BLOCK_ROWS]
        (features[start : start + len(block)] @ by_leaf).toarray(out=block)
    covered = np.zeros(len(reference), np.float32)
    for start in range(0, len(covering), _BLOCK_ROWS):
        block = (proximity.features(covering[start : start + _BLOCK_ROWS]) @ by_leaf).toarray()
        np.maximum(covered, block.max(0), out=covered)
    return similarities, covered


def _gaussian_similarities(
    reference: Float32Array, covering: Float32Array, size: int
) -> tuple[Float32Array, Float32Array]:
    """Return the Gaussian similarity of each reference row to each candidate, and to its nearest covering row."""
    nearest = np.full(len(reference), np.inf, np.float32)
    for start in range(0, len(covering), _BLOCK_ROWS):
        np.minimum(nearest, _squared_distances(covering[start : start + _BLOCK_ROWS], reference).min(0), out=nearest)
    distances = _squared_distances(reference[:_MAX_CANDIDATES], reference)
    # The bandwidth is the median distance to the nearest label once a batch is added, so it shrinks every round.
    expected = np.minimum(nearest, distances[:size].min(0))
    expected = expected[expected > 1e-5 * float(reference.var(0).sum())]
    squared_bandwidth = float(np.median(expected)) if len(expected) else float(reference.var(0).sum()) or 1
    return _to_similarities(distances, squared_bandwidth), _to_similarities(nearest, squared_bandwidth)


def _cover(similarities: Float32Array, covered: Float32Array, mass: Float32Array, size: int) -> IntArray:
    """Return the candidates that most raise the weighted similarity of all the rows to their nearest labelled one.

    `similarities` has the shape (candidates, rows), and `covered` is each row's greatest similarity so far. The gains
    only shrink, so a gain is computed again only while it seems the best (Minoux, 1978).
    """
    gains = similarities @ mass  # These are upper bounds.
    picks: list[int] = []
    while len(picks) < size:
        best = int(gains.argmax())
        gains[best] = np.maximum(similarities[best] - covered, 0) @ mass
        if gains.argmax() == best:
            picks.append(best)
            covered, gains[best] = np.maximum(covered, similarities[best]), -1
    return np.array(picks)
