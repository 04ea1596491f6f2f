"""Render a document's pages as self-contained HTML, with its charts and pictures inline."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO

from jinja2 import Environment, PackageLoader

from coreset import __version__
from coreset.report.document import Chart, Page, Picture, printable


def render_html(pages: Sequence[Page]) -> str:
    """Return a whole HTML file, with the pages one after another."""
    return _render_template("document.html", pages)


def render_fragment(pages: Sequence[Page]) -> str:
    """Return the pages without the head and body around them, for a notebook to embed."""
    return _render_template("page.html", pages)


def _render_template(name: str, pages: Sequence[Page]) -> str:
    templates = Environment(loader=PackageLoader("coreset.report"), autoescape=True, trim_blocks=True)
    templates.filters.update(printable=printable, svg=_draw_chart, jpeg=_encode_picture)
    return templates.get_template(name).render(pages=pages, version=__version__)


def _draw_chart(chart: Chart) -> str:
    # A page without charts should not wait for matplotlib to load.
    from coreset.report.charts import render_svg

    return render_svg(chart)


def _encode_picture(picture: Picture) -> str:
    """Return the picture as a JPEG in base64."""
    content = BytesIO()
    picture.image.save(content, "JPEG", quality=80)
    return b64encode(content.getvalue()).decode()
