"""`coreset fit`"""

from typing import Annotated, Any

import typer

import coreset
from coreset.cli.common import check_files, inputs_of, open_data, prepare_to_train, tell
from coreset.cli.flags import AsJson, Data, Force, with_options
from coreset.options import ColumnOptions, ModelOptions, ReadOptions, ResourceOptions


@with_options(ColumnOptions, ModelOptions, ReadOptions, ResourceOptions)
def fit(
    data: Data,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="NAME.coreset.safetensors unless told.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Save a model that stands in for the data in 'compare'. It holds none of the rows."""
    prepare_to_train(data, options)
    from coreset.drift.summary import show_model
    from coreset.io.atomic import check_writable
    from coreset.io.write import default_output
    from coreset.model.store import SUFFIX
    from coreset.report.progress import showing_progress

    with showing_progress():
        table = open_data(data, options)
        output = output or default_output(table).name.removesuffix(table.suffix) + SUFFIX
        check_files([output], force, inputs_of(table, options), as_json)
        check_writable(output, force)  # a folder is no place for a model
        model = coreset.fit(table, **options)
        model.save(output, force=force)
    tell({**model.to_dict(), "output": output}, as_json, show_model)
