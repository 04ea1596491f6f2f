"""The `coreset fit` command."""

from typing import Annotated, Any

import typer

import coreset
from coreset.cli.files import check_outputs, open_data, prepare_to_train, print_report
from coreset.cli.flags import AsJson, Data, Force, add_flags
from coreset.options import ColumnOptions, HistoryOptions, ModelOptions, ReadOptions, ResourceOptions


@add_flags(HistoryOptions, ColumnOptions, ModelOptions, ReadOptions, ResourceOptions)
def fit(
    data: Data,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="NAME.coreset.safetensors by default.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Save a model of a dataset, to use as the reference in 'compare'. It holds no rows."""
    prepare_to_train(data, options)
    from coreset.drift.report import model_document
    from coreset.io.write import default_output
    from coreset.model.store import SUFFIX
    from coreset.report.terminal import showing_progress

    with showing_progress():
        table, options = open_data(data, options)
        output = output or default_output(table).name.removesuffix(table.suffix) + SUFFIX
        check_outputs([output], force, as_json)
        model = coreset.fit(table, **options)
        model.save(output, force=force)
    print_report(model_document(model.to_dict() | {"output": output}), as_json, output)
