"""A command's input and output: open its data, check the files that it will write, and print its report.

Here and in the commands, heavy modules are imported inside the functions, so that `--help` does not wait for them.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coreset.errors import CoresetError
from coreset.io.paths import as_local
from coreset.model.training_process import expect_training
from coreset.options import ReadOptions
from coreset.report.document import Document
from coreset.runtime.storage import Cache

if TYPE_CHECKING:
    from coreset.io.table import Table

Keywords = dict[str, Any]  # The values of a command's flags, under the names that the Python API gives them.

ROW_FILE_OPTIONS = ("keep_rows", "exclude_rows", "exclude_like")  # Each of these options names several files.
_FILE_OPTIONS = ("target", "features", "model")  # Each of these options names one file.


@dataclass(frozen=True)
class _Location:
    """A path or URL. In a list, a string could be taken for a row of text, and a `Path` would garble a URL."""

    text: str

    def __fspath__(self) -> str:
        return self.text


def open_data(data: Sequence[str], options: Keywords) -> tuple["Table", Keywords]:
    """Open the data with the reading options, and return it with the options that remain for the API.

    The API could open it too, but this lets a command check its outputs before the work starts.
    """
    from coreset.sources import open_table

    remaining = dict(options)
    reading = ReadOptions(**{field.name: remaining.pop(field.name) for field in fields(ReadOptions)})
    source = data[0] if len(data) == 1 else [_Location(name) for name in data]
    return open_table(source, reading), remaining


def prepare_to_train(data: Sequence[str], options: Keywords) -> None:
    """Start the training process now if the cache cannot have the model, so that torch loads while we read the data.

    Call this before any heavy import. A cached model is newer than its data, so the files' dates often show a miss.
    """
    if options["encoder"] == "pca" or options.get("model"):
        return
    entries = Cache(options["cache_dir"]).entries() if options["cache"] else []
    modification_times = [Path(name).stat().st_mtime for name in filter(os.path.isfile, data)]
    if not entries or any(time > entries[0].used for time in modification_times):
        expect_training()


def list_inputs(table: "Table", options: Keywords) -> list[Path]:
    """Return every file that the command reads."""
    names = [options.get(keyword) for keyword in _FILE_OPTIONS]
    for keyword in ROW_FILE_OPTIONS:
        names += options.get(keyword, ())
    return [*table.paths, *(Path(name) for name in names if name)]


def check_outputs(
    outputs: Sequence[Path | str | None], force: bool, inputs: Sequence[Path], as_json: bool = False
) -> None:
    """Refuse an output that could not be written, or two that would go to one place. A None is skipped."""
    from coreset.io.atomic import check_writable

    paths = [path for path in outputs if path is not None]
    for path in paths:
        if not Path(path).is_dir():
            check_writable(path, force, inputs)
    if as_json:
        paths.append("-")
    destinations = ["standard output" if str(path) == "-" else Path(as_local(path)).resolve() for path in paths]
    for destination, count in Counter(destinations).items():
        if count > 1:
            raise CoresetError(f"Two outputs would go to {destination}. Give each its own file.")


def print_report(document: Document, as_json: bool, stderr: bool = False) -> None:
    """Print the facts as JSON, or else the summary. That goes to standard error if standard output carries data."""
    if as_json:
        from coreset.report.json import render_json

        print(render_json(document.facts))
    else:
        from coreset.report.terminal import print_summary

        print_summary(document, stderr)
