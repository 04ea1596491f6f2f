"""One self-contained HTML page of paragraphs, tables, charts and pictures. Every string in it is shown as text."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader

from coreset.report.terminal import printable
from coreset.version import __version__

THUMBNAIL = 96  # pixels


@dataclass(frozen=True)
class Chart:
    """Made by the functions in `charts`."""

    title: str
    svg: str
    caption: str = ""


@dataclass(frozen=True)
class Grid:
    """A table. Those in the `right` columns are figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()


@dataclass(frozen=True)
class Picture:
    name: str
    jpeg: str  # base64


@dataclass(frozen=True)
class Section:
    """Shown in the order of its fields. One with nothing but a heading is left out."""

    heading: str
    paragraphs: Sequence[str] = ()
    grid: Grid | None = None
    charts: Sequence[Chart] = ()
    pictures: Sequence[Picture] = ()

    def __bool__(self) -> bool:
        return bool(self.paragraphs or (self.grid and self.grid.rows) or self.charts or self.pictures)


@dataclass(frozen=True)
class Page:
    title: str
    headline: str  # the finding, in a sentence or two
    sections: Sequence[Section]
    tone: str = "good"  # the headline's colour: "good", "fair" or "bad"


def picture(name: str, image: Any) -> Picture:
    """The thumbnail of a PIL image in RGB."""
    small, content = image.copy(), BytesIO()
    small.thumbnail((THUMBNAIL, THUMBNAIL))
    small.save(content, "JPEG", quality=80)
    return Picture(name, b64encode(content.getvalue()).decode())


def render(pages: Sequence[Page], whole: bool = True) -> str:
    """A document of the pages one after another, or without `whole` a fragment for a notebook."""
    templates = Environment(loader=PackageLoader("coreset.report"), autoescape=True, trim_blocks=True)
    templates.filters["plain"] = printable
    return templates.get_template("document.html" if whole else "page.html").render(pages=pages, version=__version__)
