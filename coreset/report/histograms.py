"""Present two histograms of one axis to a reader: as a chart of a few labelled bars, and as a change in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import ArrayLike

from coreset.arrays import Float64Array, IntArray
from coreset.divergence import normalize
from coreset.features.categorical import CategoricalAxis
from coreset.features.columns import Column
from coreset.features.numeric import NumericAxis
from coreset.features.space import Axis
from coreset.report.document import OverlayChart

_MAX_BARS = 12  # The bins of a column's chart are merged into this many bars.
_MAX_LATENT_CHARTS = 32  # Of more latent axes, only the most divergent get a chart.
_MAX_NEW_LEVELS_NAMED = 3
_TAIL_SHARE = 0.01  # The evenly spaced bars need not span this share of the rows at each end.
_MAX_REST_SHARE = 0.5
_MIN_SHARE_CHANGE = 1e-9  # A smaller change is rounding error.
_MISSING_LABEL = "(missing)"


@dataclass(frozen=True)
class HistogramPair:
    """The counts of a reference and of another dataset in the bins of one axis.

    The last bin of a numeric axis holds the missing values. A categorical axis has a bin for each of the reference's
    categories, and then unnamed bins that the rare and unseen values share.
    """

    axis: Axis
    column: Column
    reference_counts: Float64Array
    other_counts: Float64Array
    other_levels: Mapping[int, list[str]] = field(default_factory=dict)  # The other's values in each unnamed bin.
    baseline_counts: Float64Array | None = None  # The chart shows these too, for contrast.

    @property
    def shares(self) -> Float64Array:
        """The share of rows in each bin, of shape (2, bins), with the reference first."""
        counts = np.array([self.reference_counts, self.other_counts])
        return normalize(counts[:, : self.axis.bin_count])

    def to_chart(self, legend: Sequence[str], caption: str = "", title: str | None = None) -> OverlayChart:
        """Merge the bins into a few labelled bars. By default the title is the axis's name."""
        axis = self.axis
        if isinstance(axis, NumericAxis):
            labels, shares = self._merge_ranges(axis)
            name = f"{axis.name}: {axis.part}" if axis.part else axis.name
        else:
            labels, shares = self._merge_levels(axis)
            name = axis.name
        return OverlayChart(title or name, labels, shares[0], shares[1], legend, caption, *shares[2:])

    @property
    def _charted_shares(self) -> Float64Array:
        if self.baseline_counts is None:
            return self.shares
        return np.vstack([self.shares, normalize(self.baseline_counts[: self.axis.bin_count])])

    def _merge_ranges(self, axis: NumericAxis) -> tuple[list[str], Float64Array]:
        """Return labels and shares for ranges of about equal width, and for the missing values if there are any."""
        shares = self._charted_shares
        cuts = _choose_even_cuts(axis.edges, pooled_shares=shares.mean(0)[:-1])
        edges = [format_value(edge, self.column) for edge in axis.edges[cuts]]
        labels = [f"≤ {edge}" for edge in edges]
        labels.append(f"> {edges[-1]}" if edges else "any value")
        missing_bin = axis.bin_count - 1
        merged = np.add.reduceat(shares, [0, *(cuts + 1), missing_bin], axis=1)
        if shares[:, missing_bin].any():
            return [*labels, _MISSING_LABEL], merged
        return labels, merged[:, :-1]

    def _merge_levels(self, axis: CategoricalAxis) -> tuple[list[str], Float64Array]:
        """Return labels and shares for the commonest or most changed categories, and for all the rest together."""
        shares = self._charted_shares
        names = self._name_bins(axis)
        if not axis.levels:
            names = self._name_shared_bins() | names
        notability = shares.max(0) + 4 * np.ptp(shares, axis=0)
        shown = sorted(names, key=lambda index: -notability[index])[: _MAX_BARS - 1]
        shown.sort(key=lambda index: tuple(-shares[:, index]))
        labels = [names[index] for index in shown]
        rest = np.delete(shares, shown, axis=1).sum(1)
        # Among very many categories, a bar for the rest would leave the others too low to see.
        if rest.any() and rest.min() <= _MAX_REST_SHARE:
            return [*labels, "(other)"], np.column_stack([shares[:, shown], rest])
        return labels, shares[:, shown]

    def _name_bins(self, axis: CategoricalAxis) -> dict[int, str]:
        """Name the bins of the reference's categories, and those that hold just one new category."""
        names = dict(enumerate(axis.levels))
        for index, levels in self.other_levels.items():
            if len(levels) == 1 and not self.reference_counts[index]:
                names[index] = levels[0]
        return {index: name or _MISSING_LABEL for index, name in names.items()}

    def _name_shared_bins(self) -> dict[int, str]:
        """Name each bin that rare categories share after the commonest one in it, if that is known."""
        names = {index: f"group {index + 1}" for index in np.flatnonzero(self.shares.any(0)).tolist()}
        return names | {index: f"{levels[0][:9] or _MISSING_LABEL} etc." for index, levels in self.other_levels.items()}

    def describe_change(self, means: tuple[float, float]) -> str:
        """Say how the other dataset differs from the reference. `means` are their means, if the axis has numbers."""
        reference, other = self.shares
        if np.allclose(reference, other, rtol=0, atol=1e-12):
            return "none"
        if isinstance(self.axis, CategoricalAxis):
            return self._describe_level_change(self.axis)
        if self.axis.part:
            return self._describe_content_change(self.axis.part)
        return self._describe_numeric_change(means)

    def _describe_numeric_change(self, means: tuple[float, float]) -> str:
        """Describe the change in missing values, or in the present ones, or in both if they are of a similar size."""
        reference, other = self.shares
        missing_change = describe_share_change("missing values", reference[-1], other[-1])
        if not (reference[:-1].any() and other[:-1].any()):
            return missing_change
        cdf_difference = np.cumsum(normalize(other[:-1]) - normalize(reference[:-1]))
        sizes = {
            missing_change: abs(other[-1] - reference[-1]),
            self._describe_mean_and_spread(cdf_difference, means): np.abs(cdf_difference).max(),
        }
        min_size = max(sizes.values()) / 2
        return "; ".join(change for change, size in sizes.items() if size >= min_size)

    def _describe_mean_and_spread(self, cdf_difference: Float64Array, means: tuple[float, float]) -> str:
        """`cdf_difference` is the other's CDF less the reference's. If it takes both signs, the spread has changed."""
        if not np.isfinite(means).all():
            return "infinite values"
        before, after = (format_value(mean, self.column) for mean in means)
        if before == after:
            mean_change = f"mean stayed at {before}"
        else:
            mean_change = f"mean {'rose' if means[1] > means[0] else 'fell'} from {before} to {after}"
        smaller_swing = min(cdf_difference.max(), -cdf_difference.min())
        if smaller_swing <= np.abs(cdf_difference).max() / 2:
            return mean_change
        is_wider = cdf_difference.argmax() < cdf_difference.argmin()
        return f"{'more' if is_wider else 'less'} spread out; {mean_change}"

    def _describe_level_change(self, axis: CategoricalAxis) -> str:
        """Describe up to two large changes: new categories, the one that grew most, and the one that shrank most."""
        shares = self.shares
        is_new = (shares[0] == 0) & (shares[1] > 0)
        new_share = shares[1][is_new].sum()
        commonest_first = np.argsort(-shares[1], kind="stable").tolist()
        new_levels = [level for index in commonest_first if is_new[index] for level in self.other_levels.get(index, [])]
        sizes = {describe_new_levels(new_share, new_levels): new_share}

        # The unnamed bins count as one, since which of them a rare value falls in means nothing.
        known = np.where(is_new, 0, shares)
        level_count = len(axis.levels)
        reference, other = np.column_stack([known[:, :level_count], known[:, level_count:].sum(1)])
        names = [*map(quote_level, axis.levels), "rare values"]
        growth = other - reference
        for index in (int(growth.argmax()), int(growth.argmin())):
            sizes[describe_share_change(names[index], reference[index], other[index])] = abs(growth[index])

        min_size = max(_MIN_SHARE_CHANGE, max(sizes.values()) / 3)
        changes = [change for change, size in sizes.items() if size >= min_size]
        return "; ".join(changes[:2]) or "other rare values"

    def _describe_content_change(self, part: str) -> str:
        """Describe a change in a derived part of a column, such as a text's length or a principal component."""
        if not part.startswith("component"):
            reference, other = self.shares
            has_grown = np.cumsum(reference - other).sum() > 0
            return f"{'more' if has_grown else 'less'} {part}"
        if self.column.kind == "text":
            return "different topics or wording"
        return f"content moved along {part}"


def _choose_even_cuts(edges: Float64Array, pooled_shares: Float64Array) -> IntArray:
    """Return the indices of a few edges, about evenly spaced over the bulk of the rows, that leave no bar empty."""
    share_below = normalize(pooled_shares).cumsum()[:-1]
    inner = np.flatnonzero((share_below > 0) & (share_below < 1 - 1e-12))
    if len(inner) == 0:
        return inner
    # Edges with only empty bins between them cut the rows alike, so the middle one stands for them all.
    runs = np.split(inner, np.flatnonzero(np.diff(share_below[inner])) + 1)
    candidates = np.array([run[len(run) // 2] for run in runs], int)
    if len(candidates) < _MAX_BARS:
        return candidates
    bulk_ends = np.searchsorted(share_below[candidates], [_TAIL_SHARE, 1 - _TAIL_SHARE])
    low, high = edges[candidates[np.minimum(bulk_ends, len(candidates) - 1)]]
    even_edges = np.linspace(low, high, _MAX_BARS - 1)
    nearest = np.abs(edges[candidates] - even_edges[:, None]).argmin(1)
    return np.unique(candidates[nearest])


def latent_charts(
    shares: Sequence[ArrayLike], divergences: Sequence[float], legend: Sequence[str], captions: Sequence[str] = ()
) -> list[OverlayChart]:
    """Return a chart for each latent axis, titled with its divergence.

    `shares` holds the reference's frequency vectors and then the other dataset's, each of shape (axes, bins).
    """
    reference, other = np.asarray(shares)
    bin_count = reference.shape[1]
    label_step = bin_count // 11 + 1
    labels = [str(index + 1) if index % label_step == 0 else "" for index in range(bin_count)]
    most_divergent = np.argsort(-np.asarray(divergences), kind="stable")[:_MAX_LATENT_CHARTS]
    charts = []
    for axis in sorted(most_divergent):
        title = f"Axis {axis + 1}: {divergences[axis]:.3g}"
        caption = captions[axis] if captions else ""
        charts.append(OverlayChart(title, labels, reference[axis], other[axis], legend, caption))
    return charts


def describe_share_change(name: str, before: float, after: float) -> str:
    """Say that the share of something grew or shrank, and from what to what."""
    return f"{name} {'grew' if after > before else 'shrank'} from {format_percent(before)} to {format_percent(after)}"


def describe_new_levels(share: float, levels: list[str]) -> str:
    """Say what share of the rows has categories that the reference lacks. `levels` has the commonest first."""
    if levels == [""]:
        return describe_share_change("missing values", 0, share)
    text = f"new categories in {format_percent(share)} of rows"
    if not levels:
        return text
    names = [quote_level(level) if level else _MISSING_LABEL for level in levels[:_MAX_NEW_LEVELS_NAMED]]
    if len(levels) > _MAX_NEW_LEVELS_NAMED:
        names.append("...")
    return f"{text}: {', '.join(names)}"


def quote_level(level: str) -> str:
    """Return a category as a sentence names it. The empty string stands for missing values."""
    return f'"{level[:40]}"' if level else "missing values"


def format_value(value: float, column: Column) -> str:
    """Format a value of a column as a number, or as a date or time if it counts seconds since 1970."""
    is_in_calendar = abs(value) < 6e10
    if column.format.value_type == "date" and is_in_calendar:
        moment = datetime(1970, 1, 1) + timedelta(seconds=float(value))
        return f"{moment:%H:%M}" if column.format.date_order == "time" else moment.date().isoformat()
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e13 else f"{value:.4g}"


def format_percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 0.01 else f"{100 * share:.2g}%"
