"""The `coreset select` command."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import coreset
from coreset.cli.files import (
    ROW_FILE_OPTIONS,
    Keywords,
    check_outputs,
    open_data,
    prepare_to_train,
    print_report,
)
from coreset.cli.flags import AsJson, Force, Link, Report, add_flags
from coreset.errors import CoresetError, Option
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

if TYPE_CHECKING:
    from coreset.io.table import Table

_EXAMPLE_PATH = Path("example.csv")
# These options name the columns or rows of the user's own data. Without DATA they show that a script has lost its
# argument, and it must not get made-up rows.
_OPTIONS_THAT_NEED_DATA = (
    *("label", "columns", "ignore", "drop", "kinds", "features"),
    *("stratify", "group", "weights", "target", "certainty", "proportional_to", "probabilities", "key"),
    *ROW_FILE_OPTIONS,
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
        bool | None,
        _output(
            "--for evaluation adds the two columns that 'estimate' needs.", None, "--write-design/--no-write-design"
        ),
    ] = None,
    write_removed: Annotated[str | None, _output("Also write the rows that were kept out, and why.", "FILE")] = None,
    write_doubtful: Annotated[str | None, _output("Also write the rows that --for training set aside.", "FILE")] = None,
    link: Link = False,
    **options: Any,
) -> None:
    """Choose the rows that stand for the whole data set, and write them."""
    prepare_to_train(data or (), options)
    from coreset.io.write import Output, check_output, default_output
    from coreset.report.terminal import showing_progress
    from coreset.sampling.purposes import check_own_option
    from coreset.sampling.selection import writes_design

    if write_design is not None:
        check_own_option(options["purpose"], Option("write_design", write_design))
    for keyword in ROW_FILE_OPTIONS:
        options[keyword] = [Path(name) for name in options[keyword] or ()]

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
        if write_doubtful:
            _check_has_teacher(table, options)
        check_output(table, Output(output, replace_output))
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


def _check_has_teacher(table: "Table", options: Keywords) -> None:
    """Refuse to write suspected label errors unless a teacher model will look for them."""
    from coreset.sampling.purposes import load_purpose
    from coreset.sampling.selection import NO_SUSPECTED_ERRORS

    has_teacher = "write_doubtful" in load_purpose(options["purpose"]).own_options
    if not has_teacher or not (options["label"] or table.label):
        raise CoresetError(*NO_SUSPECTED_ERRORS)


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
