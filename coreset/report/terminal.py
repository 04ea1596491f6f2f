"""The parts of summaries for the terminal. Users' text is never read as markup or as control codes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich.bar import Bar
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

WIDTH = 80
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LISTED = 6

Section = tuple[str, RenderableType | None]


def console(stderr: bool = False) -> Console:
    found = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    found.width = min(found.width, WIDTH)
    return found


def printable(value: object, most: int | None = None) -> str:
    text = _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(value))
    return text if most is None or len(text) <= most else text[: most - 3] + "..."


def lines(texts: Iterable[str]) -> RenderableType | None:
    found = [Text(printable(text)) for text in texts]
    return Group(*found) if found else None


def abbreviate_list(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more


def grid(rows: Iterable[Sequence[Any]], right: Sequence[int] = ()) -> RenderableType | None:
    """Aligned cells. Those in the `right` columns are figures."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    for place in right if table.row_count else ():
        table.columns[place].justify = "right"
    return table if table.row_count else None


def bar(value: float, most: float, width: int = 20) -> RenderableType:
    share = min(1.0, value / most) if 0 < most < float("inf") else float(value > most or value == float("inf"))
    return Bar(1, 0, share, width=width) if console().encoding.startswith("utf") else Text("#" * round(share * width))


def show(title: str, sections: Iterable[Section], stderr: bool = False, below: RenderableType | None = None) -> None:
    """A headline, each section that has content beside its name, then whatever needs the full width."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, content in sections:
        if content is not None:
            table.add_row(name, content)
    out = console(stderr)
    with out.capture() as captured:
        out.print(Text(printable(title), style="bold"), table, sep="\n")
        if below is not None:
            out.print(below)
    text = "".join(line.rstrip() + "\n" for line in captured.get().splitlines())
    out.file.write(text.encode(out.encoding, "replace").decode(out.encoding))
