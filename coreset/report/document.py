"""The one model of a report: sections of text, tables, bars, charts and pictures, beside the facts for JSON.

A document holds only plain values. The renderers do the drawing, so building one imports no library. Every string in
it may come from the user's data, and is shown as text and never read as markup.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from PIL.Image import Image

Facts = dict[str, Any]  # A result as JSON values, which is what its `to_dict()` returns.
Tone = Literal["good", "fair", "bad"]

THUMBNAIL_SIZE = 96  # The longer side of a picture on a page, in pixels.
_MAX_LISTED = 6  # A list in a sentence names this many items, and counts the rest.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Bar:
    """A table cell that shows a value as a horizontal bar. Only the terminal draws it."""

    value: float
    maximum: float  # The value that fills the whole width.
    width: int = 20  # In characters.


@dataclass(frozen=True)
class Grid:
    """A table of formatted cells."""

    rows: Sequence[Sequence[str | Bar]]
    header: Sequence[str] = ()
    right_aligned: Sequence[int] = ()  # The indices of the columns that hold numbers.


@dataclass(frozen=True)
class OverlayChart:
    """Histograms over the same bins: the reference as wide bars, and the others as narrow bars in front."""

    title: str
    labels: Sequence[str]
    reference_shares: "ArrayLike"
    other_shares: "ArrayLike"
    legend: Sequence[str]
    caption: str = ""
    baseline_shares: "ArrayLike | None" = None  # A third histogram for contrast, such as a random sample's.


@dataclass(frozen=True)
class HistogramChart:
    """A histogram of many values, with one more value marked by a vertical line. Infinite values are left out."""

    title: str
    values: "ArrayLike"
    marked_value: float
    legend: Sequence[str]  # What the values are, which also labels the y axis, and what the marked value is.
    x_label: str
    caption: str = ""


@dataclass(frozen=True)
class ScatterChart:
    """Two sets of points, each of shape (2, rows), with the reference behind the other."""

    title: str
    reference_points: "ArrayLike"
    other_points: "ArrayLike"
    legend: Sequence[str]
    caption: str = ""


@dataclass(frozen=True)
class Line:
    """One series of a line chart."""

    name: str
    x: "ArrayLike"
    y: "ArrayLike"
    error: "ArrayLike | None" = None  # A band reaches this far above and below the line.


@dataclass(frozen=True)
class LineChart:
    """Several lines. A line of one point is drawn as a level across the chart, unless no line has more points."""

    title: str
    lines: Sequence[Line]
    x_label: str
    y_label: str
    log_x: bool = False
    caption: str = ""

    @property
    def legend(self) -> list[str]:
        return [line.name for line in self.lines]


@dataclass(frozen=True)
class Band:
    """A value and its normal range in each of some periods. The starts and the ends are NumPy's dates and times."""

    starts: "ArrayLike"
    ends: "ArrayLike"
    values: "ArrayLike"
    low: "ArrayLike"
    high: "ArrayLike"


@dataclass(frozen=True)
class BandChart:
    """A figure over time, in a reference and in another dataset, of whose values some are marked."""

    title: str
    reference: Band
    other: Band
    is_marked: "ArrayLike"
    legend: Sequence[str]  # The names of the reference, the other dataset, the range and the marks.
    is_share: bool = False
    caption: str = ""


Chart = OverlayChart | HistogramChart | ScatterChart | LineChart | BandChart


@dataclass(frozen=True)
class Picture:
    """A thumbnail in RGB, from `make_picture`."""

    name: str
    image: "Image"


@dataclass(frozen=True)
class Section:
    """A heading and its content, shown in the order of these fields. A section without content is left out.

    The terminal prints the content beside the heading, or across the full width if the heading is empty. It shows no
    charts or pictures.
    """

    heading: str
    paragraphs: Sequence[str] = ()
    grid: Grid | None = None
    charts: Sequence[Chart] = ()
    pictures: Sequence[Picture] = ()

    @property
    def has_content(self) -> bool:
        has_rows = self.grid is not None and len(self.grid.rows) > 0
        return bool(self.paragraphs or has_rows or self.charts or self.pictures)


@dataclass(frozen=True)
class Page:
    """One article of an HTML report."""

    title: str
    headline: str  # The main finding, in a sentence or two.
    sections: Sequence[Section]
    tone: Tone = "good"  # The colour of the headline.


@dataclass(frozen=True)
class Document:
    """Everything that a command can say about its result.

    JSON is made of `facts`. The terminal prints `headline`, `summary` and `footer`. HTML shows the pages, which are
    built only on demand because their charts and pictures may need another look at the data.
    """

    facts: Facts
    headline: str
    summary: Sequence[Section]
    build_pages: Callable[[], Sequence[Page]] = tuple
    footer: str = ""


def make_picture(name: str, image: "Image") -> Picture:
    """Shrink an RGB image to a thumbnail at once, so that a page's many images take little memory."""
    thumbnail = image.copy()
    thumbnail.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    return Picture(name, thumbnail)


def printable(value: object, max_length: int | None = None) -> str:
    """Return the value as text with its control characters escaped, shortened to `max_length` if that is given."""
    text = _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], str(value))
    if max_length is None or len(text) <= max_length:
        return text
    return text[: max_length - 3] + "..."


def abbreviate_list(items: Sequence[str]) -> str:
    """Join the first few items with commas, and say how many more there are."""
    text = ", ".join(items[:_MAX_LISTED])
    if len(items) > _MAX_LISTED:
        text += f" and {len(items) - _MAX_LISTED:,} more"
    return text


def records_page(title: str, headline: str, records: Sequence[Mapping[str, object]], notes: Sequence[str]) -> Page:
    """Return the page of a result that is one small table, with a row for each record and a column for each key."""
    first = records[0]
    numeric_columns = [index for index, value in enumerate(first.values()) if not isinstance(value, str)]
    rows = [[_format_cell(value) for value in record.values()] for record in records]
    return Page(title, headline, [Section("Figures", notes, Grid(rows, list(first), numeric_columns))])


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)
