"""Another table's counts weighed against the parent's: a gap and a p-value for every axis."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.comparison.options import Judging
from coreset.divergence.gaps import beyond_chance, gap
from coreset.divergence.measures import Floats, shares
from coreset.divergence.significance import p_values, plausible_parents, share_p_value
from coreset.features.kinds import Column, is_clock
from coreset.features.numbers import Numbers
from coreset.model.profile import Profile, Survey
from coreset.model.reference import Reference

_COLUMNS, _LATENT, _ERROR, _CLUSTERS = 0.4, 0.2, 0.2, 0.2  # each family's part of the allowance for false alarms
_SURELY_FULLER = 0.001
_MOST_SPANS, _MOST_OF_EPOCH = 3, 0.25  # farther off lie mistakes: a date reset to 1970, or milliseconds for seconds
_EVEN_SPREAD = 0.15


@dataclass(frozen=True)
class Evidence:
    """An entry for each axis of a survey."""

    parent: Floats  # the counts that the other's were held against
    gaps: Floats
    sizes: Floats  # the gaps as they are held against the tolerance
    p_values: Floats  # each allows for all the others, so the least is that of the whole
    continuing: list[str]  # the dates and counters that run on from the parent's

    def detectable(self, judging: Judging) -> NDArray[np.bool_]:
        return self.p_values < judging.alpha

    def large(self, judging: Judging) -> NDArray[np.bool_]:
        return self.detectable(judging) & (self.sizes >= judging.tolerance - 1e-12)


def weigh(reference: Reference, other: Survey, unread: Collection[str] = ()) -> Evidence:
    """`unread` names the parent's columns that the other table does not supply."""
    space, profile = reference.space.with_edges(reference.profiled.edges), reference.profiled
    categories, learnt = space.category_axes, reference.learnt_axes
    ours, theirs = profile.survey.counts.copy(), other.counts.copy()
    continuing = [
        place
        for place, axis in enumerate(space.numbers)
        if _continues(space.by_name[axis.name], axis, place, profile, other)
    ]
    for place in continuing:
        for counts in (ours, theirs):
            _keep_only_presence(counts[place], space.numbers[place])
    parents, is_ordered = plausible_parents(ours[learnt], profile.trained, theirs[learnt]), np.ones(len(ours), bool)
    is_ordered[categories] = is_ordered[-1] = False
    found, gaps, sizes = _test(ours, theirs, is_ordered)
    # A learnt axis differs only as far as it does from every plausible parent.
    each = np.array([_test(own, theirs[learnt], is_ordered[learnt]) for own in parents])
    nearest = np.where(np.any(parents, -1), each[:, 1], np.inf).argmin(0), np.arange(len(parents[0]))
    found[learnt], gaps[learnt], sizes[learnt] = each[:, 0].max(0), each[:, 1][nearest], each[:, 2][nearest]
    ours[learnt], weights = np.array(parents)[nearest], _weights(reference, unread, continuing)
    adjusted = np.divide(found, weights, out=np.ones(len(ours)), where=weights > 0)
    return Evidence(ours, gaps, sizes, np.minimum(adjusted, 1), [space.numbers[place].name for place in continuing])


def _test(ours: Floats, theirs: Floats, is_ordered: NDArray[np.bool_]) -> Floats:
    """(3, axes): the p-values, the gaps and their sizes."""
    found = np.empty((3, len(ours)))
    for ordered, own in ((True, is_ordered), (False, ~is_ordered)):
        pair = ours[own], theirs[own]
        found[:2, own] = p_values(*pair, ordered), gap(*pair, ordered)
        found[2, own] = found[1, own] if ordered else beyond_chance(*pair)
    return found


def _weights(reference: Reference, unread: Collection[str], continuing: list[int]) -> Floats:
    """Columns count alike, however many axes each has. The summaries of a wide run count as latent axes."""
    space, latent = reference.space, reference.latent_axes
    names = [*(axis.name for axis in space.axes), *[""] * (latent.stop - latent.start)]
    axes = Counter(name for name in names if name not in unread)
    column_share = _COLUMNS / max(1, len(axes) - 1)
    weights = np.r_[[(column_share if name else _LATENT) / axes.get(name, np.inf) for name in names], _ERROR, _CLUSTERS]
    if any(place < len(space.direct) and place in reference.encoder.inputs.coordinates for place in continuing):
        weights[latent.start :] = 0  # the encoder had nothing to learn from but dates
    return weights / (weights.sum() or 1)


def _continues(column: Column, axis: Numbers, place: int, profile: Profile, other: Survey) -> bool:
    """Whether the other's values run on past one end of the parent's, as a later or an earlier period's would."""
    is_date = column.spelling.kind == "date" and column.spelling.order != "time"
    is_time = is_date or ((column.advancing or column.reason == "constant") and is_clock(axis.centre, axis.centre))
    if not (is_time or column.advancing) or not len(axis.edges):
        return False
    ours, theirs = (own.counts[place, : axis.width - 1] for own in (profile.survey, other))
    is_earlier, is_later = _is_fuller(ours, theirs, 0), _is_fuller(ours, theirs, -1)
    if is_earlier == is_later:
        return False
    is_mostly_beyond = shares(theirs)[-1 if is_later else 0] > 0.5
    if not is_time:
        return bool(is_mostly_beyond) and _is_evenly_spread(axis.edges, ours)
    mean = profile.survey.means[place]
    reach = max(_MOST_SPANS * (axis.edges[-1] - axis.edges[0]), _MOST_OF_EPOCH * abs(mean))
    return bool((is_later or is_mostly_beyond) and abs(other.means[place] - mean) < reach)


def _is_fuller(ours: Floats, theirs: Floats, end: int) -> bool:
    is_more = shares(theirs)[end] > shares(ours)[end]
    return bool(is_more) and share_p_value(ours[end], theirs[end], ours.sum(), theirs.sum()) < _SURELY_FULLER


def _is_evenly_spread(edges: Floats, counts: Floats) -> bool:
    """This tells a counter from a measurement by which the file happens to be sorted."""
    even = (edges - edges[0]) / (edges[-1] - edges[0] or 1)
    return bool(np.abs(shares(counts).cumsum()[:-1] - even).max() < _EVEN_SPREAD)


def _keep_only_presence(counts: Floats, axis: Numbers) -> None:
    """A date that moves on may still go missing."""
    counts[0], counts[1 : axis.width - 1] = counts[: axis.width - 1].sum(), 0
