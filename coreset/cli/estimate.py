"""`coreset estimate`"""

from typing import Annotated, Any

import typer

import coreset
from coreset.cli.common import open_data, tell
from coreset.cli.flags import AsJson, with_options
from coreset.options import EstimateOptions, ReadOptions


@with_options(EstimateOptions, ReadOptions)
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
    from coreset.estimation.summary import show_estimates

    table = open_data([sample], options)
    estimates = [coreset.estimate(table, column, **options) for column in columns]
    facts = {"sample": table.name, "size": table.row_count, "estimates": [found.to_dict() for found in estimates]}
    tell(facts, as_json, lambda _: show_estimates(table.name, table.row_count, estimates))
