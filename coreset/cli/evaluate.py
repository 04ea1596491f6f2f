"""`coreset evaluate`"""

from typing import Any

import coreset
from coreset.cli.common import check_files, inputs_of, open_data, tell
from coreset.cli.flags import AsJson, Data, Force, Report, with_options
from coreset.options import ColumnOptions, EvaluateOptions, ModelOptions, ReadOptions, ResourceOptions, SearchOptions


@with_options(
    EvaluateOptions,
    ColumnOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    without=("preset", "scheduler"),
    some={SearchOptions: ["seed"]},
)
def evaluate(data: Data, force: Force = False, as_json: AsJson = False, report: Report = None, **options: Any) -> None:
    """Train quick models on coresets of both purposes, on random rows and on everything, and compare them."""
    from coreset.evaluation.summary import show_evaluation
    from coreset.report.progress import showing_progress

    with showing_progress():
        table = open_data(data, options)
        check_files([report], force, inputs_of(table, options), as_json)
        result = coreset.evaluate(table, **options)
        if report:
            result.report(report, force=force)
    tell({**result.to_dict(), "report": report and str(report)}, as_json, show_evaluation)
