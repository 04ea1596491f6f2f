"""Progress and notices on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from coreset.report.terminal import console, printable
from coreset.runtime.progress import Listener, log, progress_callback


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Notices always, and a bar only on a terminal."""
    out, notices, level = console(stderr=True), _Notices(), log.level
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(24), TextColumn("{task.fields[pace]}")
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    try:
        if not sys.stderr.isatty():
            yield
            return
        with (
            Progress(*columns, console=out, transient=True, redirect_stdout=False) as progress,
            progress_callback(_drawing(progress)),
        ):
            yield
    finally:
        log.removeHandler(notices)
        log.setLevel(level)


def _drawing(progress: Progress) -> Listener:
    task, began = progress.add_task("Reading", total=None, pace=""), monotonic()

    def draw(stage: str, done: int, total: int) -> None:
        nonlocal task, began
        if not done:
            progress.remove_task(task)
            task, began = progress.add_task(stage, total=total or None, pace=""), monotonic()
            return
        rate = done / max(monotonic() - began, 1e-6)
        unit = "steps" if stage == "Training" else "rows"
        progress.update(
            task,
            description=stage,
            completed=done,
            total=total,
            pace=f"{rate:,.0f} {unit}/s, {(total - done) / rate:,.0f} s left",
        )

    return draw
