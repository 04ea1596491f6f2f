"""The `coreset select` command."""

from io import BytesIO
from pathlib import Path
from typing import Annotated, Any

import typer

import coreset
from coreset.cli.files import Keywords, check_outputs, open_data, prepare_to_train, print_report
from coreset.cli.flags import AsJson, Force, Link, Report, add_flags
from coreset.errors import CoresetError
from coreset.option_spec import check_requirements
from coreset.options import (
    ROW_SOURCES,
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
    SearchOptions,
)

_EXAMPLE_PATH = Path("example.csv")
# These options name the columns or rows of the user's own data. Without DATA they show that a script has lost its
# argument, and it must not get made-up rows.
_OPTIONS_THAT_NEED_DATA = (
    *("label", "columns", "ignore", "drop", "kinds", "features"),
    *("stratify", "group", "weights", "target", "certainty", "proportional_to", "probabilities", "key"),
    *ROW_SOURCES,
)


def _output(help: str, metavar: str | None = None, *flags: str) -> Any:
    """Declare a flag that the help shows under "Output"."""
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="Output")


@add_flags(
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
            help="Files, a glob, a folder, a URL, or - for standard input. Without it, a made-up example is used.",
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="N", help="How many rows: a count, or a share such as 5%. 1000 by default.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="NAME.coreset.EXT by default. The extension sets the format."
        ),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    report: Report = None,
    indices: Annotated[str | None, _output("Also write the chosen row numbers, counted from 0.", "FILE")] = None,
    only_new: Annotated[bool, _output("Do not write the rows of --keep-rows.", None, "--only-new")] = False,
    write_weights: Annotated[str | None, _output("Add a column of sample weights with this name.", "NAME")] = None,
    write_design: Annotated[
        bool | None,
        _output(
            "For evaluation: whether to add the two columns that 'estimate' needs, as is the default.",
            None,
            "--write-design/--no-write-design",
        ),
    ] = None,
    write_removed: Annotated[str | None, _output("Also write the excluded rows, each with the reason.", "FILE")] = None,
    write_doubtful: Annotated[
        str | None, _output("For training: also write the suspected label errors.", "FILE")
    ] = None,
    link: Link = False,
    **options: Any,
) -> None:
    """Choose a small subset of rows that represents a dataset, and write it."""
    prepare_to_train(data or (), options)
    from coreset.io.write import Output, check_output, default_output
    from coreset.report.terminal import showing_progress
    from coreset.sampling.select import parse_select_options
    from coreset.sampling.selection import NO_SUSPECTED_ERRORS, writes_design

    for keyword in ROW_SOURCES:
        options[keyword] = tuple(map(Path, options[keyword] or ()))
    # The API would refuse these options too, but only after the data is opened, or even after all the work.
    _, given = parse_select_options(options, size)
    check_requirements(
        given,
        only_new=only_new or None,
        write_design=write_design,
        write_removed=write_removed,
        write_doubtful=write_doubtful,
    )

    with showing_progress():
        replace_output = force
        if not data:
            if output or indices or any(options[keyword] for keyword in _OPTIONS_THAT_NEED_DATA):
                raise CoresetError("DATA is missing. Name the file to choose from: coreset select DATA")
            data = [str(_EXAMPLE_PATH)]
            # A second run on the example may replace the subset that the first one wrote.
            replace_output |= _prepare_example(options, force)
        table, options = open_data(data, options)

        # Every output is checked before the work starts.
        output = output or str(default_output(table))
        if write_doubtful and not (options["label"] or table.label):
            raise CoresetError(*NO_SUSPECTED_ERRORS)
        check_output(table, Output(output, replace_output, link=link))
        other_rows = [path for path in (write_removed, write_doubtful) if path]
        for path in other_rows:
            check_output(table, Output(path, force))
        check_outputs([indices, report], force, as_json, row_outputs=[output, *other_rows])

        selection = coreset.select(table, size, **options)

        with coreset.transaction():
            selection.write(
                output,
                force=replace_output,
                only_new=only_new,
                write_weights=write_weights,
                write_design=write_design,
                link=link,
            )
            if indices:
                selection.write_indices(indices, force=force, only_new=only_new)
            if write_removed:
                selection.write_removed(write_removed, force=force)
            if write_doubtful:
                selection.write_doubtful(write_doubtful, force=force, link=link)
            if report:
                selection.report(report, force=force)

    if write_design is None:
        write_design = writes_design(selection, Output(output))
    document = selection.to_document(
        output=output,
        indices=indices,
        report=str(report) if report else None,
        write_design=write_design,
        removed_file=write_removed,
        doubtful_file=write_doubtful,
    )
    print_report(document, as_json, output, indices, report, *other_rows)


def _prepare_example(options: Keywords, force: bool) -> bool:
    """Write the made-up table and set its label in the options. Return whether the file was there already."""
    from pyarrow import csv

    from coreset.examples import LABEL, example
    from coreset.io.atomic import atomic_file, check_writable
    from coreset.runtime.progress import log

    buffer = BytesIO()
    csv.write_csv(example(), buffer, csv.WriteOptions(quoting_style="none"))
    content = buffer.getvalue()
    was_there = _EXAMPLE_PATH.is_file() and _EXAMPLE_PATH.read_bytes() == content
    if not was_there:
        check_writable(_EXAMPLE_PATH, force)
        with atomic_file(_EXAMPLE_PATH) as file:
            file.write(content)
    log.info("No DATA was given, so this runs on %s, a made-up table.", _EXAMPLE_PATH)
    options["label"] = LABEL
    return was_there
