"""An evaluation's page."""

from typing import Any

from coreset.evaluation.summary import HEADER, method_of, score_rows
from coreset.report.charts import Line, line_chart
from coreset.report.page import Grid, Page, Section


def evaluation_page(facts: dict[str, Any]) -> Page:
    coresets = [{"size": own["size"], **own["coreset"]} for own in facts["sizes"]]
    curves = [
        _line("coreset", coresets),
        _line("random", facts["random_curve"]),
        _line("all rows", [facts["everything"]]),
    ]
    caption = "Bands reach one standard deviation between subsets."
    chart = line_chart("Score by size", curves, "training rows", facts["metric"], log_x=True, caption=caption)
    scores = Section(
        "Scores", [method_of(facts), *facts["notes"]], Grid(HEADER, score_rows(facts), range(len(HEADER))), [chart]
    )
    tone = "good" if any(own["outcome"] == "better" for own in facts["sizes"]) else "fair"
    return Page(f"Predicting {facts['label']} in {facts['data']}", facts["verdict"], [scores], tone)


def _line(name: str, points: list[dict[str, Any]]) -> Line:
    return Line(name, *([point[key] for point in points] for key in ("size", "score", "spread")))
