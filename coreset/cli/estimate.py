"""The `coreset estimate` command."""

import os
from itertools import takewhile
from typing import Annotated, Any

import typer

import coreset
from coreset.cli.files import open_data, print_report
from coreset.cli.flags import AsJson, add_flags
from coreset.options import EstimateOptions, ReadOptions


@add_flags(EstimateOptions, ReadOptions)
def estimate(
    sample: Annotated[
        str,
        typer.Argument(
            metavar="SAMPLE",
            help="A sample from 'select --for evaluation', with your measurements. Later rounds may follow.",
        ),
    ],
    columns: Annotated[
        list[str],
        typer.Argument(
            metavar="COLUMN",
            help="A column of numbers, or of yes and no. COLUMN=VALUE estimates that value's share.",
        ),
    ],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Estimate the full dataset's means, totals, quantiles or metrics from a sample, with confidence intervals."""
    from coreset.estimation.report import estimates_document

    later_rounds = list(takewhile(_names_file, columns[:-1]))
    opened = [open_data([name], options, bool(later_rounds)) for name in (sample, *later_rounds)]
    tables, options = [table for table, _ in opened], opened[0][1]
    estimates = [coreset.estimate(tables, column, **options).to_dict() for column in columns[len(later_rounds) :]]
    facts = {
        "sample": " and ".join(table.name for table in tables),
        "size": sum(table.row_count for table in tables),
        "estimates": estimates,
    }
    print_report(estimates_document(facts), as_json)


def _names_file(argument: str) -> bool:
    """Tell a later round's file from a column. `Path.is_file` could fail on a long name."""
    return "://" in argument or os.path.isfile(argument)  # noqa: PTH113
