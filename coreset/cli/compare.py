"""The `coreset compare` command."""

from typing import Annotated, Any

import typer

import coreset
from coreset.cli.files import check_outputs, print_report
from coreset.cli.flags import AsJson, Force, Report, add_flags
from coreset.errors import CoresetError, Option
from coreset.options import (
    ColumnOptions,
    DriftOptions,
    DuplicateOptions,
    HistoryOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
)

_EXIT_DRIFT = 1
_EXIT_TOO_FEW_ROWS = 3


@add_flags(
    DriftOptions,
    HistoryOptions,
    ColumnOptions,
    DuplicateOptions,
    ModelOptions,
    ScoringOptions,
    ReadOptions,
    ResourceOptions,
    exclude=["features"],  # Here it is given once for each dataset, so it is declared below.
)
def compare(
    reference: Annotated[
        str,
        typer.Argument(
            metavar="REFERENCE", help="The reference data: a file, a quoted glob, a folder, or a fitted model."
        ),
    ],
    current: Annotated[
        list[str], typer.Argument(metavar="CURRENT", help="The current data. If you name several, each is compared.")
    ],
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="Exit with status 1 on drift, or 3 if there are too few rows.")
    ] = False,
    fail_above: Annotated[
        float | None, typer.Option(metavar="X", help="Exit with 1 if the divergence exceeds X.")
    ] = None,
    as_json: AsJson = False,
    report: Report = None,
    force: Force = False,
    features: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.npy",
            help="Your own embeddings. Give it once for each dataset.",
            rich_help_panel=ColumnOptions.title,
        ),
    ] = None,
    **options: Any,
) -> None:
    """Test the current data for drift from the reference data, and show what changed."""
    from coreset.io.atomic import register_inputs
    from coreset.report.terminal import showing_progress

    if fail_above is not None and not fail_above >= 0:  # Written so, it also refuses NaN.
        raise CoresetError(Option("fail_above"), f" must be 0 or more, not {fail_above}.")
    if [reference, *current].count("-") > 1:
        raise CoresetError("Standard input can be read only once. Name a file for the other dataset.")
    register_inputs([reference, *current, *(features or ())])
    check_outputs([report], force, as_json)
    with showing_progress():
        result = coreset.compare(reference, *current, features=features or None, **options)
        if report:
            result.report(report, force=force)
    print_report(result.to_document(report=str(report) if report else None), as_json, report)
    comparisons = result if isinstance(result, list) else [result]
    raise typer.Exit(_exit_status(comparisons, fail_on_drift, fail_above))


def _exit_status(comparisons: "list[coreset.Comparison]", fail_on_drift: bool, fail_above: float | None) -> int:
    """Return the status that a gate asked for, or 0 if neither flag was given."""
    if not fail_on_drift and fail_above is None:
        return 0
    if fail_on_drift and any(comparison.drift for comparison in comparisons):
        return _EXIT_DRIFT
    # A few rows diverge far by chance, so their divergence is no sign of drift.
    judged = [comparison for comparison in comparisons if comparison.enough_rows]
    if fail_above is not None and any(comparison.divergence > fail_above for comparison in judged):
        return _EXIT_DRIFT
    return _EXIT_TOO_FEW_ROWS if len(judged) < len(comparisons) else 0
