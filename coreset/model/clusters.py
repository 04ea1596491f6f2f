"""Clusters of like rows. Their shares show a kind of row that comes or goes, which no single axis may."""

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array
from coreset.features.space import EncodedRows
from coreset.features.table_sample import stratified_rows
from coreset.model.encoder import EncoderInputs

_MOST_CLUSTERS = 48
_USUAL_ROWS, _LEAST_ROWS = 30, 10  # the centre of fewer rows would give them away
_ROUNDS, _ROWS_AT_ONCE = 10, 2_048


def fit_centres(rows: Float32Array) -> Float32Array:
    """(clusters, inputs), by Lloyd's k-means. There is always one, and it is all zeros if the rows are too few."""
    centres = rows[stratified_rows(len(rows), min(_MOST_CLUSTERS, len(rows) // _USUAL_ROWS + 1))]
    for _ in range(_ROUNDS):
        members = _nearest(rows, centres) == np.arange(len(centres))[:, None]
        members = members[members.sum(1) >= _LEAST_ROWS].astype(np.float32)
        if not len(members):
            return np.zeros((1, rows.shape[1]), np.float32)
        centres = members @ rows / members.sum(1, keepdims=True)
    return centres


def cluster_bins(points: EncodedRows, inputs: EncoderInputs, centres: Float32Array) -> NDArray[np.uint16]:
    runs = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, points.bins.shape[1], _ROWS_AT_ONCE))
    return np.concatenate([_nearest(inputs(points, rows), centres) for rows in runs])


def _nearest(rows: Float32Array, centres: Float32Array) -> NDArray[np.uint16]:
    """Each centre has a slight handicap of its own, so that rounding never has to break a tie."""
    handicaps = (centres**2).sum(1) / 2 + np.arange(len(centres), dtype=np.float32) / 10_000
    return np.asarray((rows @ centres.T - handicaps).argmax(1), np.uint16)
