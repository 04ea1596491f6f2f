"""`coreset compare`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import coreset
from coreset.cli.common import check_files, tell
from coreset.cli.flags import AsJson, Force, Report, with_options
from coreset.errors import CoresetError
from coreset.options import (
    ColumnOptions,
    DriftOptions,
    DuplicateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
)

DRIFT, TOO_FEW_ROWS = 1, 3


@with_options(
    DriftOptions,
    ColumnOptions,
    DuplicateOptions,
    ModelOptions,
    ScoringOptions,
    ReadOptions,
    ResourceOptions,
    without=("features",),
)
def compare(
    p: Annotated[str, typer.Argument(help="A file, a quoted glob, a folder, or a model from 'coreset fit'.")],
    q: Annotated[list[str], typer.Argument(help="The data sets to hold against P, one for each argument.")],
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="Exit with 1 on drift, and with 3 on too few rows to tell.")
    ] = False,
    fail_above: Annotated[float | None, typer.Option(metavar="X", help="Exit with 1 on a divergence above X.")] = None,
    as_json: AsJson = False,
    report: Report = None,
    force: Force = False,
    features: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.npy", help="Ready-made embeddings, once for each data set.", rich_help_panel="ColumnOptions"
        ),
    ] = None,
    **options: Any,
) -> None:
    """Say how far Q differs from P, whether it matters, and where."""
    from coreset.drift.summary import show_comparison
    from coreset.report.progress import showing_progress

    if fail_above is not None and not fail_above >= 0:
        raise CoresetError(f"--fail-above must be 0 or more, not {fail_above}.")
    if [p, *q].count("-") > 1:
        raise CoresetError("Standard input can be read only once. Name a file for the other data set.")
    check_files([report], force, [Path(name) for name in (p, *q, *(features or ()))], as_json)
    with showing_progress():
        result = coreset.compare(p, *q, features=features or None, **options)
        if report:
            result.report(report, force=force)
    if str(report) != "-":
        tell({**result.to_dict(), "report": report and str(report)}, as_json, show_comparison)
    each = result if isinstance(result, list) else [result]
    raise typer.Exit(_exit_status(each, fail_on_drift, fail_above))


def _exit_status(comparisons: "list[coreset.Comparison]", fail_on_drift: bool, fail_above: float | None) -> int:
    """A few rows diverge far by chance, so their divergence is no sign of drift."""
    if fail_on_drift and any(found.drift for found in comparisons):
        return DRIFT
    if fail_above is not None and any(found.enough_rows and found.divergence > fail_above for found in comparisons):
        return DRIFT
    is_gate = fail_on_drift or fail_above is not None
    return TOO_FEW_ROWS if is_gate and not all(found.enough_rows for found in comparisons) else 0
