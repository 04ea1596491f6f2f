"""Another table's counts weighed against the parent's: a gap and a p-value for every axis."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float64Array
from coreset.divergence.divergence import debiased_total_variation, histogram_distance
from coreset.divergence.significance import p_values, plausible_parents
from coreset.model.fitted import FittedModel
from coreset.model.profile import Survey

_COLUMNS, _LATENT, _ERROR, _CLUSTERS = 0.4, 0.2, 0.2, 0.2  # each family's part of the allowance for false alarms


@dataclass(frozen=True)
class Evidence:
    """An entry for each axis of a survey."""

    parent: Float64Array  # the counts that the other's were held against
    gaps: Float64Array
    sizes: Float64Array  # the gaps as they are held against the tolerance
    p_values: Float64Array  # each allows for all the others, so the least is that of the whole


def weigh(reference: FittedModel, other: Survey, unread: Collection[str] = ()) -> Evidence:
    """`unread` names the parent's columns that the other table does not supply."""
    learnt = reference.learnt_axes
    ours = reference.profiled.survey.counts.copy()
    is_ordered = np.ones(len(ours), bool)
    is_ordered[reference.space.category_axes] = is_ordered[-1] = False
    results = _test(ours, other.counts, is_ordered)
    parents = plausible_parents(ours[learnt], reference.profiled.trained, other.counts[learnt])
    results[:, learnt], ours[learnt] = _test_against_each(np.array(parents), other.counts[learnt], is_ordered[learnt])
    unadjusted, gaps, sizes = results
    weights = _weights(reference, unread)
    adjusted = np.divide(unadjusted, weights, out=np.ones(len(ours)), where=weights > 0)
    return Evidence(ours, gaps, sizes, np.minimum(adjusted, 1))


def _test_against_each(
    parents: Float64Array, theirs: Float64Array, is_ordered: NDArray[np.bool_]
) -> tuple[Float64Array, Float64Array]:
    """A learnt axis differs only as far as it does from every plausible parent. Also gives the nearest one's counts."""
    unadjusted, gaps, sizes = np.stack([_test(parent, theirs, is_ordered) for parent in parents], axis=1)
    nearest = np.where(parents.any(-1), gaps, np.inf).argmin(0), np.arange(len(theirs))
    return np.array([unadjusted.max(0), gaps[nearest], sizes[nearest]]), parents[nearest]


def _test(ours: Float64Array, theirs: Float64Array, is_ordered: NDArray[np.bool_]) -> Float64Array:
    """(3, axes): the p-values, the gaps and their sizes."""
    found = np.empty((3, len(ours)))
    for ordered, axes in ((True, is_ordered), (False, ~is_ordered)):
        pair = ours[axes], theirs[axes]
        found[:2, axes] = p_values(*pair, ordered), histogram_distance(*pair, ordered)
        found[2, axes] = found[1, axes] if ordered else debiased_total_variation(*pair)
    return found


def _weights(reference: FittedModel, unread: Collection[str]) -> Float64Array:
    """Columns count alike, however many axes each has. The summaries of a wide run count as latent axes."""
    space, latent = reference.space, reference.latent_axes
    names = [*(axis.name for axis in space.axes), *[""] * (latent.stop - latent.start)]
    axes = Counter(name for name in names if name not in unread)
    column_share = _COLUMNS / max(1, len(axes) - 1)
    weights = np.r_[[(column_share if name else _LATENT) / axes.get(name, np.inf) for name in names], _ERROR, _CLUSTERS]
    return weights / weights.sum()
