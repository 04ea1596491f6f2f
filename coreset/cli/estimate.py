"""The `coreset estimate` command."""

from typing import Annotated, Any

import typer

import coreset
from coreset.cli.files import open_data, print_report
from coreset.cli.flags import AsJson, add_flags
from coreset.options import EstimateOptions, ReadOptions


@add_flags(EstimateOptions, ReadOptions)
def estimate(
    sample: Annotated[
        str, typer.Argument(metavar="SAMPLE", help="Rows from 'select --for evaluation --write-design', labelled.")
    ],
    columns: Annotated[
        list[str],
        typer.Argument(metavar="COLUMN", help="Numbers, or yes and no. COLUMN=VALUE is the rate of one value."),
    ],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Say what a labelled sample shows of its parent: each mean or rate, with an interval."""
    from coreset.estimation.report import estimates_document

    table, options = open_data([sample], options)
    estimates = [coreset.estimate(table, column, **options).to_dict() for column in columns]
    facts = {"sample": table.name, "size": table.row_count, "estimates": estimates}
    print_report(estimates_document(facts), as_json)
