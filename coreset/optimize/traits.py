"""What makes a row hard for a model.

Energy alone favours rows in the midst of their neighbours, which models find easy. Matching the histograms of these
traits keeps the hard rows' share, so that a model's score on the coreset is close to its score on the parent.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array, IntArray, run_starts, shuffled_argsort
from coreset.optimize.clustering import cut
from coreset.optimize.distance import PointCloud
from coreset.optimize.pool import CandidatePool, Metric
from coreset.optimize.survey import Survey, survey
from coreset.runtime.compute import thread_map

_PIECE_ROWS = 4_096  # among which a row's neighbours are sought
_MOST_DIMENSIONS = 64  # the rest hardly change who they are


def isolation(found: Survey) -> Float32Array:
    """How far each candidate's neighbours are."""
    return found.apart.mean(0)


def disagreement(
    pool: CandidatePool, cloud: PointCloud, metric: Metric, random: np.random.Generator, jobs: int
) -> Float32Array:
    """How far each row's label is from those of its neighbours, which are found without the label."""
    coordinates, gaps = cloud.coordinates.copy(), cloud.gaps.copy()
    if metric.label_category is not None:
        labels = pool.levels[metric.label_category]
        gaps[metric.label_category] = 0
    else:
        labels = cloud.coordinates[metric.label_coordinate]
        coordinates[metric.label_coordinate] = 0
    blind = PointCloud(coordinates, cloud.codes, gaps).leading(_MOST_DIMENSIONS)
    piece = cut(blind, np.ones(len(pool)), _PIECE_ROWS, random)
    order = shuffled_argsort(piece, random)
    pieces = np.split(order, run_starts(piece[order])[1:])
    found = np.empty(len(pool), np.float32)
    found[order] = np.concatenate(list(thread_map(partial(_disagreement_in, blind, labels), pieces, jobs, len(pieces))))
    return found


def _disagreement_in(cloud: PointCloud, labels: Float32Array | NDArray[np.uint16], places: IntArray) -> Float32Array:
    """The nearer a neighbour, the more it counts."""
    neighbours = survey(cloud.take(places), np.zeros(len(places)), len(places)).neighbours
    weights = 1 / np.arange(1, neighbours.shape[1] + 1, dtype=np.float32)
    theirs, ours = labels[places][neighbours], labels[places, None]
    return np.abs((theirs - ours if labels.dtype == np.float32 else theirs != ours) @ weights) / weights.sum()
