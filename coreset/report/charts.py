"""Draw a document's charts with matplotlib, as SVG to put inside a page.

Their text stays text: it is neither drawn as outlines nor read as mathematics. Each `_draw_*` function returns a
legend handle for each name in its chart's legend.
"""

import re
import warnings
from collections.abc import Sequence
from io import StringIO

import numpy as np
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullLocator
from numpy.typing import NDArray

from coreset.report.document import (
    Band,
    BandChart,
    Chart,
    HistogramChart,
    Line,
    LineChart,
    OverlayChart,
    ScatterChart,
    printable,
)

_LegendHandle = Artist | BarContainer

_REFERENCE_COLOUR = "#9fb0c3"
_OTHER_COLOUR = "#d9480f"
_BASELINE_COLOUR = "#243b53"
_BAND_COLOUR = "#dcebf7"
_LINE_COLOURS = [_OTHER_COLOUR, "#52606d", "#1c7ed6", "#2f855a", "#9c36b5", "#b7791f", "#0c8599"]
_SMALL_SIZE = (3.2, 2.1)  # The width and height in inches of an overlay, of which a page has many.
_LARGE_SIZE = (4.8, 3.1)  # The width and height in inches of any other chart.
_WIDE_SIZE = (4.8, 2.3)  # The width and height in inches of a chart over time.
_MAX_LINEAR_RATIO = 30  # Positive values over time that differ by more than this factor get a logarithmic axis.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "coreset",  # A fixed salt gives equal charts equal bytes.
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#7b8794",
    "axes.prop_cycle": cycler(color=_LINE_COLOURS),
    "legend.frameon": False,
}
_NOT_FOR_INLINE_SVG = re.compile(
    r"<style.*?</style>"  # The style sheet would reach the whole page.
    r'|(?<=<g) id="[^"]*"'  # The groups' ids would repeat from chart to chart.
    r'| xmlns(:xlink)?="[^"]*"(?=[^<]*>)'  # HTML needs no namespaces.
)


def render_svg(chart: Chart) -> str:
    """Return the chart as an `<svg>` element."""
    width, height = {OverlayChart: _SMALL_SIZE, BandChart: _WIDE_SIZE}.get(type(chart), _LARGE_SIZE)
    content = StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # Missing glyphs do not matter, since the browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        handles = _draw(figure.add_subplot(), chart)
        names = [printable(name, 30) for name in chart.legend]
        column_count = 4 if len(names) > 4 or isinstance(chart, BandChart | OverlayChart) else 2
        figure.legend(
            handles,  # type: ignore[arg-type]  # matplotlib's types omit BarContainer, which it documents here.
            names,
            loc="outside upper right",
            ncols=column_count,
            handlelength=1.2,
            handletextpad=0.4,
            columnspacing=1,
            borderpad=0,
        )
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(content, format="svg", dpi=160, metadata=no_metadata)
    svg_file = content.getvalue()
    element = svg_file[svg_file.index("<svg") :]
    element = element.replace("<svg ", f'<svg style="max-width: {1.15 * width:.1f}in" ', 1)
    return _NOT_FOR_INLINE_SVG.sub("", element)


def _draw(axes: Axes, chart: Chart) -> Sequence[_LegendHandle]:
    match chart:
        case OverlayChart():
            return _draw_overlay(axes, chart)
        case HistogramChart():
            return _draw_histogram(axes, chart)
        case ScatterChart():
            return _draw_scatter(axes, chart)
        case LineChart():
            return _draw_lines(axes, chart)
        case BandChart():
            return _draw_bands(axes, chart)


def _draw_overlay(axes: Axes, chart: OverlayChart) -> Sequence[_LegendHandle]:
    positions = np.arange(len(chart.labels))
    labels = [printable(label, 14) for label in chart.labels]
    if len("".join(labels)) > 24:
        axes.set_xticks(positions, labels, fontsize=8, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(positions, labels, fontsize=8)
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    reference = axes.bar(positions, chart.reference_shares, width=0.86, color=_REFERENCE_COLOUR)
    if chart.baseline_shares is None:
        return [reference, axes.bar(positions, chart.other_shares, width=0.4, color=_OTHER_COLOUR)]
    return [
        reference,
        axes.bar(positions - 0.16, chart.other_shares, width=0.28, color=_OTHER_COLOUR),
        axes.bar(positions + 0.16, chart.baseline_shares, width=0.28, color=_BASELINE_COLOUR),
    ]


def _draw_histogram(axes: Axes, chart: HistogramChart) -> Sequence[_LegendHandle]:
    values = np.asarray(chart.values)
    values = values[np.isfinite(values)]
    low = values.min(initial=0)
    high = values.max(initial=0)
    if np.isfinite(chart.marked_value):
        high = max(high, chart.marked_value)
    axes.set(xlabel=chart.x_label, ylabel=chart.legend[0])
    axes.locator_params("x", nbins=5)
    _, _, bars = axes.hist(values, bins=40, range=(low, high or 1), color=_REFERENCE_COLOUR)
    assert isinstance(bars, BarContainer)
    return [bars, axes.axvline(chart.marked_value, color=_OTHER_COLOUR, linewidth=2)]


def _draw_scatter(axes: Axes, chart: ScatterChart) -> Sequence[_LegendHandle]:
    """Draw the points as one raster image, so that the page stays small."""
    axes.set(xticks=[], yticks=[])
    handles = []
    for points, colour, size in (chart.reference_points, _REFERENCE_COLOUR, 9), (chart.other_points, _OTHER_COLOUR, 5):
        x, y = np.asarray(points)
        handles.append(axes.scatter(x, y, size, colour, linewidths=0, rasterized=True))
    return handles


def _draw_bands(axes: Axes, chart: BandChart) -> Sequence[_LegendHandle]:
    reference_line, _, _ = _draw_band(axes, chart.reference, "#7b8794")
    other_line, band, times = _draw_band(axes, chart.other, "#1c5d99")
    is_marked = np.asarray(chart.is_marked)
    values = np.asarray(chart.other.values)
    marks = axes.scatter(times[is_marked], values[is_marked], 28, _OTHER_COLOUR, zorder=3)

    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    known = np.append(chart.reference.values, values)
    known = known[np.isfinite(known)]
    if chart.is_share:
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    elif len(known) and known.max() > _MAX_LINEAR_RATIO * known.min() > 0:
        axes.set_yscale("log")
        axes.yaxis.set(major_formatter=lambda value, _: f"{value:,.10g}", minor_locator=NullLocator())
    return [reference_line, other_line, band, marks]


def _draw_band(axes: Axes, band: Band, colour: str) -> tuple[Artist, Artist, NDArray[np.datetime64]]:
    """Return the line, the range, and the middle of each period."""
    starts, ends = np.asarray(band.starts), np.asarray(band.ends)
    edges = np.column_stack([starts, ends]).ravel()
    area = axes.fill_between(edges, np.repeat(band.low, 2), np.repeat(band.high, 2), color=_BAND_COLOUR, linewidth=1)
    times = starts + (ends - starts) / 2
    (line,) = axes.plot(times, band.values, ".-", color=colour, linewidth=0.8, markersize=3)
    return line, area, times


def _draw_lines(axes: Axes, chart: LineChart) -> Sequence[_LegendHandle]:
    all_x = np.unique(np.concatenate([np.ravel(line.x) for line in chart.lines]))
    handles = [_draw_line(axes, line, all_x) for line in chart.lines]
    scale = "log" if chart.log_x else "linear"
    axes.set(xlabel=printable(chart.x_label), ylabel=printable(chart.y_label), xscale=scale)
    if chart.log_x:
        axes.set_xticks(all_x, [f"{x:,.10g}" for x in all_x], rotation=45 if len(all_x) > 6 else 0)
        axes.xaxis.set_minor_locator(NullLocator())
    return handles


def _draw_line(axes: Axes, line: Line, all_x: NDArray[np.number]) -> Artist:
    is_level = np.size(line.x) == 1 and len(all_x) > 1
    x = all_x if is_level else np.ravel(line.x)
    y = np.broadcast_to(np.ravel(line.y), x.shape)
    (handle,) = axes.plot(x, y, "--" if is_level else "o-", markersize=3.5)
    if line.error is not None:
        error = np.ravel(line.error)
        axes.fill_between(x, y - error, y + error, color=handle.get_color(), alpha=0.18, linewidth=0)
    return handle
