"""The `coreset split` command."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

import coreset
from coreset.cli.files import open_data, print_report
from coreset.cli.flags import AsJson, Data, Force, Link, add_flags
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    SearchOptions,
    SplitOptions,
)


@add_flags(
    SplitOptions,
    ColumnOptions,
    DuplicateOptions,
    ReadOptions,
    ResourceOptions,
    include={
        SearchOptions: ["seed", "effort"],
        ConstraintOptions: ["group", "stratify", "unique"],
        ModelOptions: ["device"],
    },
)
def split(
    data: Data,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FOLDER", help="The folder for NAME.train.EXT and the other parts."),
    ] = Path(),
    force: Force = False,
    as_json: AsJson = False,
    link: Link = False,
    **options: Any,
) -> None:
    """Split a dataset into train and test sets, or into folds, that have the same distribution."""
    from coreset.report.terminal import showing_progress
    from coreset.splitting.outputs import plan_outputs
    from coreset.splitting.report import split_document
    from coreset.splitting.split import part_names

    with showing_progress():
        table, options = open_data(data, options)
        split_options = SplitOptions(**{field.name: options[field.name] for field in fields(SplitOptions)})
        plan_outputs(table, part_names(table, split_options), output, force)
        result = coreset.split(table, **options)
        facts = result.to_dict()  # This may count duplicates, and a failure there must leave no files.
        paths = result.write(output, force=force, link=link)
    facts["output"] = {name: str(path) for name, path in paths.items()}
    print_report(split_document(facts), as_json)
