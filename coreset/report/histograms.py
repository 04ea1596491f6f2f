"""Two histograms of one axis, as people read them: in a few labelled bars, and in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence.divergence import normalize
from coreset.features.categorical import CategoricalAxis
from coreset.features.numeric import NumericAxis
from coreset.features.space import Axis
from coreset.features.type_inference import Column

_BARS, _NAMED_NEW = 12, 3
_TAIL = 0.01  # the share at each end that the even bars need not span
_MISSING = "(missing)"
_LEAST_CHANGE = 1e-9  # of a share; less is rounding


@dataclass(frozen=True)
class HistogramPair:
    """The parent's counts on an axis, and another data set's."""

    axis: Axis
    column: Column
    ours: Float64Array
    theirs: Float64Array
    words: Mapping[int, list[str]] = field(default_factory=dict)  # the other's own names for unnamed bins

    @property
    def both(self) -> Float64Array:
        return normalize(np.array([self.ours, self.theirs])[:, : self.axis.bin_count])

    def bars(self) -> dict[str, Any]:
        axis = self.axis
        labels, pair = self._ranges(axis) if isinstance(axis, NumericAxis) else self._levels(axis)
        part = getattr(axis, "part", "")
        return {"title": f"{axis.name}: {part}" if part else axis.name, "labels": labels, "pair": pair}

    def _ranges(self, axis: NumericAxis) -> tuple[list[str], Float64Array]:
        both, cuts = self.both, _even_cuts(axis.edges, self.both.mean(0)[:-1])
        labels = [f"≤ {self._spelt(edge)}" for edge in axis.edges[cuts]]
        labels += [f"> {self._spelt(axis.edges[cuts[-1]])}" if len(cuts) else "any value", _MISSING]
        pair = np.add.reduceat(both, [0, *(cuts + 1), axis.bin_count - 1], axis=1)
        return (labels, pair) if both[:, -1].any() else (labels[:-1], pair[:, :-1])

    def _levels(self, axis: CategoricalAxis) -> tuple[list[str], Float64Array]:
        both, names = self.both, self._names(axis)
        notable = sorted(names, key=lambda place: -both[:, place].max() - 4 * np.ptp(both[:, place]))
        shown = sorted(notable[: _BARS - 1], key=lambda place: tuple(-both[:, place]))
        labels, rest = [names[place] for place in shown], np.delete(both, shown, axis=1).sum(1)
        return ([*labels, "(other)"], np.c_[both[:, shown], rest]) if rest.any() else (labels, both[:, shown])

    def _names(self, axis: CategoricalAxis) -> dict[int, str]:
        """The parent's levels, and those of the other's that share a bin with nothing."""
        new = {place: words[0] for place, words in self.words.items() if not self.ours[place] and len(words) == 1}
        return {place: name or _MISSING for place, name in (dict(enumerate(axis.levels)) | new).items()}

    def change(self, means: tuple[float, float]) -> str:
        """Which way the other differs."""
        axis, (ours, theirs) = self.axis, self.both
        if np.allclose(ours, theirs, rtol=0, atol=1e-12):
            return "none"
        if isinstance(axis, CategoricalAxis):
            return self._change_of_levels(axis)
        if axis.part:
            return _change_of_content(axis, self.column, ours, theirs)
        missing = describe_share_change("missing values", ours[-1], theirs[-1])
        if not (ours[:-1].any() and theirs[:-1].any()):
            return missing
        excess, more_missing = np.cumsum(normalize(theirs[:-1]) - normalize(ours[:-1])), abs(theirs[-1] - ours[-1])
        found = {missing: more_missing, self._change_of_values(excess, means): np.abs(excess).max()}
        return "; ".join(text for text, size in found.items() if size >= max(found.values()) / 2)

    def _change_of_values(self, excess: Float64Array, means: tuple[float, float]) -> str:
        """`excess` is the other's cumulative share less the parent's. Its taking both signs is a change of spread."""
        if not np.isfinite(means).all():
            return "infinite values"
        before, after = (self._spelt(mean) for mean in means)
        mean = f"mean {'rose' if means[1] > means[0] else 'fell'} from {before} to {after}"
        mean = f"mean stayed at {before}" if before == after else mean
        if min(excess.max(), -excess.min()) <= np.abs(excess).max() / 2:
            return mean
        return f"{'more' if excess.argmax() < excess.argmin() else 'less'} spread out; {mean}"

    def _change_of_levels(self, axis: CategoricalAxis) -> str:
        """Bins with no name count as one, since which of them a rare value falls in means nothing."""
        is_new = (self.both[0] == 0) & (self.both[1] > 0)
        known = np.where(is_new, 0, self.both)
        ours, theirs = np.c_[known[:, : len(axis.levels)], known[:, len(axis.levels) :].sum(1)]
        names, growth = [*map(quote_level, axis.levels), "rare values"], theirs - ours
        found = {self._new_levels(is_new): self.both[1][is_new].sum()}
        for place in (int(growth.argmax()), int(growth.argmin())):
            found[describe_share_change(names[place], ours[place], theirs[place])] = abs(growth[place])
        least = max(_LEAST_CHANGE, max(found.values()) / 3)
        return "; ".join([text for text, size in found.items() if size >= least][:2]) or "other rare values"

    def _new_levels(self, is_new: Any) -> str:
        theirs = self.both[1]
        places = [place for place in np.argsort(-theirs, kind="stable").tolist() if is_new[place]]
        return describe_new_levels(
            theirs[is_new].sum(), [word for place in places for word in self.words.get(place, [])]
        )

    def _spelt(self, value: float) -> str:
        return format_value(value, self.column)


def format_value(value: float, column: Column) -> str:
    if column.format.value_type == "date" and abs(value) < 6e10:
        moment = datetime(1970, 1, 1) + timedelta(seconds=float(value))
        return f"{moment:%H:%M}" if column.format.date_order == "time" else moment.date().isoformat()
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e13 else f"{value:.4g}"


def quote_level(word: str) -> str:
    return f'"{word[:40]}"' if word else "missing values"


def describe_new_levels(share: float, words: list[str]) -> str:
    """`words` are the commonest first."""
    if words == [""]:
        return describe_share_change("missing values", 0, share)
    named = ", ".join(f'"{word[:40]}"' if word else _MISSING for word in words[:_NAMED_NEW])
    more = ", ..." if len(words) > _NAMED_NEW else ""
    return f"new categories in {format_percent(share)} of rows" + (f": {named}{more}" if words else "")


def _even_cuts(edges: Float64Array, pooled: Float64Array) -> Any:
    """Places among the edges, about evenly spaced over the bulk of the rows, with no empty bar between them."""
    below = normalize(pooled).cumsum()[:-1]
    inner = np.flatnonzero((below > 0) & (below < 1 - 1e-12))
    alike = np.split(inner, np.flatnonzero(np.diff(below[inner])) + 1) if len(inner) else []
    places = np.array([own[len(own) // 2] for own in alike], int)
    if len(places) < _BARS:
        return places
    low, high = edges[places[np.minimum(np.searchsorted(below[places], [_TAIL, 1 - _TAIL]), len(places) - 1)]]
    return np.unique(places[np.abs(edges[places] - np.linspace(low, high, _BARS - 1)[:, None]).argmin(1)])


def _change_of_content(axis: NumericAxis, column: Column, ours: Float64Array, theirs: Float64Array) -> str:
    if axis.part.startswith("component"):
        return "another mix of topics or wording" if column.kind == "text" else f"content moved along {axis.part}"
    return f"{'more' if np.cumsum(ours - theirs).sum() > 0 else 'less'} {axis.part}"


def describe_share_change(name: str, before: float, after: float) -> str:
    return f"{name} {'grew' if after > before else 'shrank'} from {format_percent(before)} to {format_percent(after)}"


def format_percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 0.01 else f"{100 * share:.2g}%"
