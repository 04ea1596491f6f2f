"""Cut rows into compact pieces, by splitting again and again where two clusters part."""

from typing import Any

import numpy as np

from coreset.runtime.kernel import kernel
from coreset.search.distance import Cloud
from coreset.search.shares import Floats, Ints

_MOST_DIMENSIONS = 32
_PROBE = 256
_LEAST_SIDE = 0.38


def cut(cloud: Cloud, weight: Floats, most: float, random: np.random.Generator) -> Ints:
    """Each row's piece, of at most `most` weight unless it is one row. Pieces with near numbers lie near each other."""
    coordinates, count = cloud.coordinates, len(weight)
    if len(coordinates) > _MOST_DIMENSIONS:
        spreads = coordinates[:, :: count // _PROBE + 1].var(1)
        coordinates = coordinates[np.argsort(-spreads, kind="stable")[:_MOST_DIMENSIONS]]
    piece, levels = np.empty(count, np.int64), np.empty((len(cloud.codes), 256), np.float32)
    _cut(
        coordinates,
        cloud.codes,
        cloud.gaps,
        levels,
        weight,
        float(most),
        random.random(4096) - 0.5,
        np.arange(count, dtype=np.uint32),
        piece,
    )
    return piece


@kernel
def _cut(
    coordinates: Any, codes: Any, gaps: Any, levels: Any, weight: Any, most: float, noise: Any, order: Any, piece: Any
) -> None:
    keys, weights, spare = (
        np.empty(len(order), np.float64),
        np.empty(len(order), np.float64),
        np.empty(len(order), np.uint32),
    )
    stops, direction = np.empty(4096, np.int64), np.empty(len(coordinates), np.float64)
    start, depth, pieces, stops[0] = 0, 0, 0, len(order)
    while depth >= 0:
        rows, total = order[start : stops[depth]], 0.0
        for i in range(len(rows)):
            weights[i] = weight[rows[i]]
            total += weights[i]
        left = 0
        if total > most and len(rows) > 1 and depth + 1 < len(stops):
            size = min(len(rows), 8 + len(rows) // 16, _PROBE)
            for i in range(size):
                spare[i] = rows[i * len(rows) // size]
            middle = _aim(coordinates, codes, gaps, spare[:size], noise, direction, levels, keys)
            _project(coordinates, codes, rows, direction, levels, keys)
            left = _split(rows, keys, weights, total, middle, noise, spare)
        if 0 < left < len(rows):
            depth += 1
            stops[depth] = start + left
        else:
            for row in rows:
                piece[row] = pieces
            start, depth, pieces = stops[depth], depth - 1, pieces + 1


@kernel
def _aim(
    coordinates: Any, codes: Any, gaps: Any, rows: Any, noise: Any, direction: Any, levels: Any, keys: Any
) -> float:
    """Power iteration toward the principal direction, then 2-means. Returns the key between the two clusters."""
    middle = 0.0
    for i in range(len(rows)):
        keys[i] = noise[i]
    for step in range(6):
        mean, size = 0.0, 1e-30
        for i in range(len(rows)):
            keys[i] = keys[i] if step < 4 else np.float64(keys[i] > middle)
            mean += keys[i] / len(rows)
        for i in range(len(rows)):
            keys[i] -= mean
            size += abs(keys[i])
        for k in range(len(coordinates)):
            pull = 0.0
            for i in range(len(rows)):
                pull += keys[i] * coordinates[k, rows[i]]
            direction[k] = pull / size
        for k in range(len(codes)):
            for level in range(256):
                levels[k, level] = 0
            for i in range(len(rows)):
                levels[k, codes[k, rows[i]]] += keys[i] * (gaps[k] / 2 / size)
        _project(coordinates, codes, rows, direction, levels, keys)
        middle = _between_clusters(keys[: len(rows)])
    return middle


@kernel
def _between_clusters(keys: Any) -> float:
    total = 0.0
    for key in keys:
        total += key
    middle = total / len(keys)
    for _ in range(3):
        above, count = 0.0, 0
        for i in range(len(keys)):
            above += keys[i] if keys[i] > middle else 0.0
            count += keys[i] > middle
        if 0 < count < len(keys):
            middle = (above / count + (total - above) / (len(keys) - count)) / 2
    return middle


@kernel
def _project(coordinates: Any, codes: Any, rows: Any, direction: Any, levels: Any, keys: Any) -> None:
    for i in range(len(rows)):
        key, row = 0.0, rows[i]
        for k in range(len(coordinates)):
            key += direction[k] * coordinates[k, row]
        for k in range(len(codes)):
            key += levels[k, codes[k, row]]
        keys[i] = key


@kernel
def _split(rows: Any, keys: Any, weights: Any, total: float, middle: float, noise: Any, spare: Any) -> int:
    """Put the rows below `middle` first, having moved it until neither side is too light. Returns their number."""
    reach = 1e-9
    for i in range(len(rows)):
        keys[i] += 1e-7 * noise[i & 4095] - middle  # so that equal rows can be parted too
        reach += abs(keys[i]) * weights[i] * (4 / total)
    low, high, bar = -reach, reach, 0.0
    for _ in range(48):
        below = 0.0
        for i in range(len(rows)):
            below += weights[i] * (keys[i] < bar)
        if below < _LEAST_SIDE * total and below < total / 2 - 0.5:
            low, bar = bar, bar + (high - bar) / 4
        elif below > (1 - _LEAST_SIDE) * total and below > total / 2 + 0.5:
            high, bar = bar, bar - (bar - low) / 4
        else:
            break
        bar = bar if high - low > reach / 2 else (low + high) / 2
    left = right = 0
    for i in range(len(rows)):
        rows[left] = spare[right] = rows[i]
        left += keys[i] < bar
        right += not keys[i] < bar
    for i in range(right):
        rows[left + i] = spare[i]
    return left
