"""The `coreset evaluate` command."""

from typing import Any

import coreset
from coreset.cli.files import check_outputs, open_data, print_report
from coreset.cli.flags import AsJson, Data, Force, Report, add_flags
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    EvaluateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    SearchOptions,
)


@add_flags(
    EvaluateOptions,
    ColumnOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    exclude=["preset", "scheduler"],
    include={ConstraintOptions: ["group"], SearchOptions: ["seed"]},
)
def evaluate(data: Data, force: Force = False, as_json: AsJson = False, report: Report = None, **options: Any) -> None:
    """Compare models that are trained on coresets, on random rows and on the full dataset."""
    from coreset.report.terminal import showing_progress

    with showing_progress():
        table, options = open_data(data, options)
        check_outputs([report], force, as_json)
        evaluation = coreset.evaluate(table, **options)
        if report:
            evaluation.report(report, force=force)
    print_report(evaluation.to_document(report=str(report) if report else None), as_json, report)
