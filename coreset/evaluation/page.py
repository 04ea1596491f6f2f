"""An evaluation's page."""

from typing import Any

from coreset.evaluation.summary import Rows, method_of, purposes_in, score_rows, worth_rows
from coreset.evaluation.verdict import BETTER
from coreset.report.charts import Line, line_chart
from coreset.report.page import Chart, Grid, Page, Section


def evaluation_page(facts: dict[str, Any]) -> Page:
    sections = [
        Section("Scores", [method_of(facts), *facts["notes"]], _grid(score_rows(facts)), [_curves(facts)]),
        Section("Worth", grid=_grid(worth_rows(facts))),
        Section("Each model", grid=_grid(_model_rows(facts))),
    ]
    outcomes = [tried[key]["outcome"] for tried in facts["sizes"] for key in purposes_in(facts).values()]
    tone = "good" if BETTER in outcomes else "fair"
    return Page(f"Predicting {facts['label']} in {facts['data']}", facts["verdict"], sections, tone)


def _curves(facts: dict[str, Any]) -> Chart:
    curves = [
        _line(purpose, [{"size": tried["size"], **tried[key]} for tried in facts["sizes"]])
        for purpose, key in purposes_in(facts).items()
    ]
    curves += [_line("random", facts["random_curve"]), _line("all rows", [facts["everything"]])]
    caption = "Bands reach one standard deviation between subsets."
    return line_chart("Score by size", curves, "training rows", facts["metric"], log_x=True, caption=caption)


def _line(name: str, points: list[dict[str, Any]]) -> Line:
    return Line(name, *([point[key] for point in points] for key in ("size", "score", "spread")))


def _model_rows(facts: dict[str, Any]) -> Rows:
    kinds = purposes_in(facts) | {"random": "random"}
    rows = [
        (model, f"{tried['size']:,}", *(f"{tried[key]['per_model'][model]:.3f}" for key in kinds.values()))
        for model in facts["models"]
        for tried in facts["sizes"]
    ]
    return [("model", "rows", *kinds), *rows]


def _grid(rows: Rows) -> Grid:
    return Grid(rows[0], rows[1:], range(len(rows[0])))
