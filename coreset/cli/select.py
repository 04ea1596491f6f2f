"""`coreset select`"""

from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any

import typer

import coreset
from coreset.cli.common import check_files, inputs_of, open_data, prepare_to_train, tell
from coreset.cli.flags import AsJson, Force, Link, Report, with_options
from coreset.errors import CoresetError
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
    SearchOptions,
)

_EXAMPLE = Path("example.csv")
_NEED_DATA = (
    "label",
    "columns",
    "ignore",
    "drop",
    "kinds",
    "features",
    "stratify",
    "group",
    "weights",
    "keep_rows",
    "exclude_rows",
    "exclude_like",
    "target",
    "certainty",
)


def _output(text: str, takes: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=text, metavar=takes, rich_help_panel="Output")


@with_options(
    ColumnOptions,
    SearchOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    ScoringOptions,
    ReadOptions,
    ResourceOptions,
)
def select(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATA",
            help="A file, several, a glob, a folder, or - for standard input. With none, a made-up example.",
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="N", help="A count, or a share such as 5%. 1000 unless told.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="NAME.coreset.EXT unless told. Another extension converts."
        ),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    report: Report = None,
    indices: Annotated[str | None, _output("Also write the rows' numbers, from 0.", "FILE")] = None,
    only_new: Annotated[bool, _output("Leave the rows of --keep-rows out of the files.", None, "--only-new")] = False,
    write_weights: Annotated[str | None, _output("Add a column of weights that restore the shares.", "NAME")] = None,
    write_design: Annotated[
        bool, _output("Add the two columns that 'estimate' needs.", None, "--write-design")
    ] = False,
    write_removed: Annotated[str | None, _output("Also write the rows that were kept out, and why.", "FILE")] = None,
    write_doubtful: Annotated[str | None, _output("Also write the rows that --for training set aside.", "FILE")] = None,
    link: Link = False,
    **options: Any,
) -> None:
    """Choose the rows that stand for the whole data set, and write them."""
    prepare_to_train(data or (), options)
    from coreset.io.write import Output, check_output, default_output
    from coreset.report.progress import showing_progress
    from coreset.sampling.lesson import NO_TEACHER
    from coreset.sampling.summary import show_selection

    if write_design and options["purpose"] != "evaluation":
        raise CoresetError("--write-design needs rows that are drawn by lot. Add --for evaluation.")
    with showing_progress():
        for name in ("keep_rows", "exclude_rows", "exclude_like"):
            options[name] = [Path(path) for path in options[name] or ()]
        replaces = force
        if not data:
            replaces = _write_example(options, force, needs_data=bool(output or indices)) or force
        table = open_data(data or [str(_EXAMPLE)], options)
        output = output or str(default_output(table))
        check_output(table, Output(output, replaces, link=link))
        check_files(
            [output, indices, report, write_removed, write_doubtful], replaces, inputs_of(table, options), as_json
        )
        check_files([indices, report], force, ())
        if write_removed:
            check_output(table, Output(write_removed, force))
        if write_doubtful:
            if options["purpose"] != "training" or not (options["label"] or table.label):
                raise CoresetError(NO_TEACHER)
            check_output(table, Output(write_doubtful, force, link=link))
        selection = coreset.select(table, size, **options)
        selection.write(
            output, force=replaces, only_new=only_new, write_weights=write_weights, write_design=write_design, link=link
        )
        if indices:
            selection.write_indices(indices, force=force, only_new=only_new)
        if write_removed:
            selection.write_removed(write_removed, force=force)
        if write_doubtful:
            selection.write_doubtful(write_doubtful, force=force, link=link)
        if report:
            selection.report(report, force=force)
    facts = {**selection.to_dict(), "output": output, "indices": indices, "report": report and str(report)}
    facts["write_design"] = write_design or bool(facts["certainty"])
    facts["removed_file"] = write_removed
    facts["doubtful_file"] = write_doubtful
    tell(facts, as_json, partial(show_selection, stderr="-" in (output, indices, write_removed, write_doubtful)))


def _write_example(options: dict[str, Any], force: bool, needs_data: bool) -> bool:
    """Whether the example was there already, in which case so may its coreset be."""
    from pyarrow import csv

    from coreset.examples import LABEL, example
    from coreset.io.atomic import atomic_file, check_writable
    from coreset.runtime.progress import log

    if needs_data or any(options[name] for name in _NEED_DATA):
        raise CoresetError("DATA is missing. Name the file to choose from: coreset select DATA")
    content = BytesIO()
    csv.write_csv(example(), content, csv.WriteOptions(quoting_style="none"))
    is_there = _EXAMPLE.is_file() and _EXAMPLE.read_bytes() == content.getvalue()
    if not is_there:
        check_writable(_EXAMPLE, force)
        with atomic_file(_EXAMPLE) as file:
            file.write(content.getvalue())
    log.info("No DATA was given, so this runs on %s, a made-up table.", _EXAMPLE)
    options["label"] = LABEL
    return is_there
