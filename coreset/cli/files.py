"""A command's input and output: open its data, check the files that it will write, and print its report.

Here and in the commands, heavy modules are imported inside the functions, so that `--help` does not wait for them.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coreset.model.training_process import expect_training
from coreset.option_spec import trains_autoencoder
from coreset.options import ROW_SOURCES, ReadOptions
from coreset.report.document import Document
from coreset.runtime.storage import Cache, current_inputs

if TYPE_CHECKING:
    from coreset.io.table import Table

Keywords = dict[str, Any]  # The values of a command's flags, under the names that the Python API gives them.

_FILE_OPTIONS = ("target", "features", "model")  # Each of these options names one file.


@dataclass(frozen=True)
class _Location:
    """A path or URL. In a list, a string could be taken for a row of text, and a `Path` would garble a URL."""

    text: str

    def __fspath__(self) -> str:
        return self.text


def open_data(data: Sequence[str], options: Keywords, is_one_of_several: bool = False) -> tuple["Table", Keywords]:
    """Open the data with the reading options, and return it with the options that remain for the API.

    The API could open it too, but this lets a command check its outputs before the work starts.
    """
    from coreset.io.atomic import register_inputs
    from coreset.runtime.compute import limited
    from coreset.sources import SharedReadOptions, open_table

    # The API registers these files too, but only once the work has started.
    register_inputs(options[keyword] for keyword in _FILE_OPTIONS if options.get(keyword))
    register_inputs(name for keyword in ROW_SOURCES for name in options.get(keyword) or ())
    remaining = dict(options)
    given = {field.name: remaining.pop(field.name) for field in fields(ReadOptions)}
    reading = SharedReadOptions(**given) if is_one_of_several else ReadOptions(**given)
    source = data[0] if len(data) == 1 else [_Location(name) for name in data]
    with limited(options.get("jobs"), options.get("memory")):
        return open_table(source, reading), remaining


def prepare_to_train(data: Sequence[str], options: Keywords) -> None:
    """Start the training process now if the cache cannot have the model, so that torch loads while we read the data.

    Call this before any heavy import. A cached model is newer than its data, so the files' dates often show a miss.
    """
    if not trains_autoencoder(options):
        return
    # Under a limit, torch and the data take turns in memory. A pretrained model imports torch in this process anyway.
    if options.get("memory") or options.get("embed") not in (None, "pixels"):
        return
    entries = Cache(options["cache_dir"]).entries() if options["cache"] else []
    modification_times = [Path(name).stat().st_mtime for name in filter(os.path.isfile, data)]
    if not entries or any(time > entries[0].used for time in modification_times):
        expect_training()


def check_outputs(
    files: Sequence[Path | str | None], force: bool, as_json: bool, row_outputs: Sequence[Path | str] = ()
) -> None:
    """Refuse, before the work starts, a file that could not be written, or two outputs that would go to one place.

    A None is skipped. The `row_outputs` may be folders of images, and so are checked against their table instead.
    """
    from coreset.io.atomic import check_distinct, check_writable

    paths = [path for path in files if path is not None]
    for path in paths:
        check_writable(path, force, current_inputs())
    check_distinct([*row_outputs, *paths, *(["-"] if as_json else [])])


def print_report(document: Document, as_json: bool, *outputs: Path | str | None) -> None:
    """Print the facts as JSON, or else the summary. That goes to standard error if an output takes standard output."""
    if as_json:
        from coreset.report.json import render_json

        print(render_json(document.facts))
    else:
        from coreset.io.atomic import is_standard_output
        from coreset.report.terminal import print_summary

        print_summary(document, stderr=any(map(is_standard_output, outputs)))
