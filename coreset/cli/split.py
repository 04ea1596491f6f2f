"""`coreset split`"""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

import coreset
from coreset.cli.common import open_data, tell
from coreset.cli.flags import AsJson, Data, Force, Link, with_options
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


@with_options(
    SplitOptions,
    ColumnOptions,
    DuplicateOptions,
    ReadOptions,
    ResourceOptions,
    some={SearchOptions: ["seed"], ConstraintOptions: ["group", "stratify", "unique"], ModelOptions: ["device"]},
)
def split(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where NAME.train.EXT and the others go.")
    ] = Path(),
    force: Force = False,
    as_json: AsJson = False,
    link: Link = False,
    **options: Any,
) -> None:
    """Part a data set into train and test, or into folds, with the same columns and classes in each."""
    from coreset.report.progress import showing_progress
    from coreset.splitting.result import check_parts
    from coreset.splitting.split import part_names
    from coreset.splitting.summary import show_split

    with showing_progress():
        table = open_data(data, options)
        wishes = SplitOptions(**{item.name: options[item.name] for item in fields(SplitOptions)})
        check_parts(table, part_names(table, wishes), output, force)
        result = coreset.split(table, **options)
        facts = result.to_dict()
        paths = result.write(output, force=force, link=link)
    tell({**facts, "output": {name: str(path) for name, path in paths.items()}}, as_json, show_split)
