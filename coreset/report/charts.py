"""Charts as inline SVG. Their text stays text: it is neither drawn as outlines nor read as mathematics."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import StringIO
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike, NDArray

from coreset.report.page import Chart
from coreset.report.terminal import printable

PARENT, OTHER = "#9fb0c3", "#d9480f"
_SMALL, _LARGE = (3.2, 2.1), (4.8, 3.1)  # inches
_COLOURS = [OTHER, "#52606d", "#1c7ed6", "#2f855a", "#9c36b5", "#b7791f", "#0c8599"]
_MOST_AXES = 32
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "coreset",  # equal charts have equal bytes
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#7b8794",
    "axes.prop_cycle": cycler(color=_COLOURS),
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike
    error: ArrayLike | None = None  # the band reaches this far above and below


def line_chart(
    title: str, lines: Sequence[Line], x_name: str, y_name: str, *, log_x: bool = False, caption: str = ""
) -> Chart:
    """A line of one point is a level across the whole chart, unless no line has more."""
    xs = np.unique(np.concatenate([np.ravel(line.x) for line in lines]))

    def draw(axes: Any) -> list[Any]:
        marks = [_draw_line(axes, line, xs) for line in lines]
        axes.set(xlabel=printable(x_name), ylabel=printable(y_name), xscale="log" if log_x else "linear")
        if log_x:
            axes.set_xticks(xs, [f"{x:,.10g}" for x in xs], rotation=45 * (len(xs) > 6))
            axes.xaxis.set_minor_locator(NullLocator())
        return marks

    return Chart(title, _svg(draw, [line.name for line in lines], _LARGE), caption)


def _draw_line(axes: Any, line: Line, xs: NDArray[Any]) -> Any:
    is_level = np.size(line.x) == 1 < len(xs)
    x = xs if is_level else np.ravel(line.x)
    y = np.broadcast_to(np.ravel(line.y), x.shape)
    (mark,) = axes.plot(x, y, "--" if is_level else "o-", markersize=3.5)
    if line.error is not None:
        error = np.ravel(line.error)
        axes.fill_between(x, y - error, y + error, color=mark.get_color(), alpha=0.18, linewidth=0)
    return mark


def overlay(title: str, labels: Sequence[str], pair: Sequence[Any], names: Sequence[str], caption: str = "") -> Chart:
    """Two frequency vectors: the parent's as wide bars, and the other's as narrow ones in front."""

    def draw(axes: Any) -> list[Any]:
        places, shown = np.arange(len(labels)), [printable(label, 14) for label in labels]
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len("".join(shown)) > 24 else {}
        axes.set_xticks(places, shown, fontsize=8, **slant)
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        return [axes.bar(places, pair[0], 0.86, color=PARENT), axes.bar(places, pair[1], 0.4, color=OTHER)]

    return Chart(title, _svg(draw, names, _SMALL), caption)


def latent_overlays(
    pair: Sequence[Any], values: Any, names: Sequence[str], captions: Sequence[str] = ()
) -> list[Chart]:
    """A chart for each latent axis with its divergence, or for the most divergent of very many."""
    ours, theirs = np.asarray(pair)
    bins = ours.shape[1]
    labels = [f"{place + 1}" if place % (bins // 11 + 1) == 0 else "" for place in range(bins)]
    return [
        overlay(
            f"Axis {axis + 1}: {values[axis]:.3g}",
            labels,
            (ours[axis], theirs[axis]),
            names,
            "".join(captions[axis : axis + 1]),
        )
        for axis in np.sort(np.argsort(-np.asarray(values), kind="stable")[:_MOST_AXES])
    ]


def marked_histogram(title: str, values: NDArray[Any], mark: float, names: Sequence[str], x_name: str) -> Chart:
    """Many values, and one more as an upright line. Infinite ones are left out."""

    def draw(axes: Any) -> list[Any]:
        finite = values[np.isfinite(values)]
        span = min(0, finite.min(initial=0)), max(finite.max(initial=0), mark if np.isfinite(mark) else 0) or 1
        axes.set(xlabel=x_name, ylabel=names[0])
        axes.locator_params("x", nbins=5)
        return [axes.hist(finite, 40, range=span, color=PARENT)[2], axes.axvline(mark, color=OTHER, linewidth=2)]

    return Chart(title, _svg(draw, names, _LARGE))


def scatter(title: str, pair: Sequence[NDArray[Any]], names: Sequence[str], caption: str = "") -> Chart:
    """Two sets of points, each of shape (2, rows), the second in front. They are one image, so the page stays small."""

    def draw(axes: Any) -> list[Any]:
        axes.set(xticks=[], yticks=[])
        looks = zip(pair, (PARENT, OTHER), (9, 5), strict=True)
        return [axes.scatter(*own, size, colour, linewidths=0, rasterized=True) for own, colour, size in looks]

    return Chart(title, _svg(draw, names, _LARGE), caption)


def _svg(draw: Callable[[Any], list[Any]], names: Sequence[str], size: tuple[float, float]) -> str:
    """`draw` returns a mark for each name in the legend."""
    text = StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser has the fonts
        figure = Figure(size, layout="constrained")
        marks, shown = draw(figure.add_subplot()), [printable(name, 30) for name in names]
        figure.legend(
            marks, shown, loc="outside upper right", ncols=2 + 2 * (len(names) > 4), handlelength=1.2, borderpad=0
        )
        figure.savefig(text, format="svg", dpi=160, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = text.getvalue().replace("<svg ", f'<svg style="max-width: {1.15 * size[0]:.1f}in" ', 1)
    # Its style sheet would reach the whole document, and the groups' ids would repeat from chart to chart.
    return re.sub(
        r'<style.*?</style>|(?<=<g) id="[^"]*"| xmlns(:xlink)?="[^"]*"(?=[^<]*>)', "", svg[svg.index("<svg") :]
    )
