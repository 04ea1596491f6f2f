"""Render a document's summary in the terminal, and show progress and notices while a command runs."""

import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from rich.bar import Bar as RichBar
from rich.console import Console, Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from coreset.report.document import Bar, Document, Grid, Section, printable
from coreset.runtime.progress import log, progress_callback

if TYPE_CHECKING:
    from rich.progress import Progress

_MAX_WIDTH = 80  # In characters, however wide the terminal is.


def print_summary(document: Document, stderr: bool = False) -> None:
    console = _make_console(stderr)
    # A character that the terminal's encoding lacks must not make the command fail.
    console.file.write(_render(document, console).encode(console.encoding, "replace").decode(console.encoding))


def render_text(document: Document) -> str:
    """Return the summary without styles, whatever the terminal is."""
    return _render(document, Console(width=_MAX_WIDTH, color_system=None, markup=False, force_jupyter=False)).rstrip()


def _render(document: Document, console: Console) -> str:
    """Return the headline, each section beside its heading, the sections that need the full width, and the footer."""
    sections = [section for section in document.summary if section.has_content]
    table = RichTable.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for section in sections:
        if section.heading:
            table.add_row(section.heading, _render_content(section))

    with console.capture() as captured:
        console.print(Text(printable(document.headline), style="bold"), table, sep="\n")
        for section in sections:
            if not section.heading:
                console.print(_render_content(section))
        if document.footer:
            console.print(Text(printable(document.footer), style="bold"))
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())  # rich pads each line with spaces.


def _make_console(stderr: bool = False) -> Console:
    """Return a console that reads no markup in the user's text."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _MAX_WIDTH)
    return console


def _render_content(section: Section) -> RenderableType:
    blocks: list[RenderableType] = [Text(printable(paragraph)) for paragraph in section.paragraphs]
    if section.grid and section.grid.rows:
        blocks.append(_render_grid(section.grid))
    return Group(*blocks)


def _render_grid(grid: Grid) -> RenderableType:
    table = RichTable.grid(padding=(0, 2))
    rows = [grid.header, *grid.rows] if grid.header else grid.rows
    for row in rows:
        table.add_row(*(_render_bar(cell) if isinstance(cell, Bar) else Text(printable(cell)) for cell in row))
    for index in grid.right_aligned:
        table.columns[index].justify = "right"
    return table


def _render_bar(bar: Bar) -> RenderableType:
    if 0 < bar.maximum < math.inf:
        share = min(1.0, bar.value / bar.maximum)
    else:
        # Without a scale, a bar is either full or empty.
        share = 1.0 if bar.value > bar.maximum or bar.value == math.inf else 0.0
    if _make_console().encoding.startswith("utf"):
        return RichBar(size=1, begin=0, end=share, width=bar.width)
    return Text("#" * round(share * bar.width))


@contextmanager
def showing_progress() -> Iterator[None]:
    """Print the package's notices on standard error, with a progress bar if that is a terminal."""
    handler = _NoticeHandler()
    previous_level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if sys.stderr.isatty():
            with _make_progress() as progress, progress_callback(_ProgressBar(progress).update):
                yield
        else:
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(previous_level)


class _NoticeHandler(logging.Handler):
    """Prints to the current `sys.stderr`, which rich replaces to keep notices above its progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def _make_progress() -> "Progress":
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(24), TextColumn("{task.fields[pace]}")
    return Progress(*columns, console=_make_console(stderr=True), transient=True, redirect_stdout=False)


class _ProgressBar:
    """One bar, which starts afresh with each stage of the work."""

    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._start_stage("Reading", total=0)

    def _start_stage(self, stage: str, total: int) -> None:
        self._task = self._progress.add_task(stage, total=total or None, pace="")
        self._start_time = monotonic()

    def update(self, stage: str, done: int, total: int) -> None:
        """Show the share done and the time left, since stages count different things. Each starts with none done."""
        if not done:
            self._progress.remove_task(self._task)
            self._start_stage(stage, total)
            return
        rate = done / max(monotonic() - self._start_time, 1e-6)
        pace = f"{done / total:.0%}, {(total - done) / rate:,.0f} s left" if total else ""
        self._progress.update(self._task, description=stage, completed=done, total=total, pace=pace)
