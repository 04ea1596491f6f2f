"""A comparison's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coreset.divergence.divergence import normalize
from coreset.drift.sides import ALIKE, CONTINUES, LOST, RETYPED, Sides
from coreset.drift.summary import (
    OVERVIEW_HEADER,
    copy_lines,
    data_line,
    example_of,
    notes_of,
    overview_rows,
    overview_title,
    scale_of,
)
from coreset.features.type_inference import Column
from coreset.report.charts import latent_overlays, overlay
from coreset.report.histograms import HistogramPair, format_percent
from coreset.report.page import Chart, Grid, Page, Section

_NAMES = ("P", "Q")
_MOST_LISTED = 1_000
_LEAST_CHARTS, _MOST_CHARTS = 4, 12
_ERROR = Column("reconstruction error", "number")


def overview_page(facts: dict[str, Any]) -> Page:
    table = Section("Data sets", grid=Grid(OVERVIEW_HEADER, overview_rows(facts), right=(1, 3)))
    title = f"{len(facts['comparisons']):,} data sets against {facts['comparisons'][0]['p']['name']}"
    return Page(title, overview_title(facts), [table], _tone(facts))


def comparison_page(facts: dict[str, Any], sides: Sides) -> Page:
    data = ". ".join(f"{side.upper()} is {data_line(facts[side])}" for side in "pq") + "."
    sections = [
        Section("Data", [data, *copy_lines(facts), *notes_of(facts)]),
        _phrase_section(facts["phrases"]),
        Section("The columns that differ most", charts=_column_charts(facts["columns"], sides)),
        _latent_section(facts),
        _rows_section(facts["learnt"][len(facts["per_axis"]) :], sides),
        _column_section(facts),
    ]
    names = facts["q"]["name"], facts["p"]["name"]
    return Page(" against ".join(names if len(set(names)) > 1 else "QP"), facts["verdict"], sections, _tone(facts))


def _tone(facts: dict[str, Any]) -> str:
    if not facts["passed"]:
        return "bad"
    return "fair" if facts.get("detectable") else "good"


def _phrase_section(phrases: Sequence[dict[str, Any]]) -> Section:
    rows = [
        (
            phrase["column"],
            phrase["phrase"],
            format_percent(phrase["p_share"]),
            format_percent(phrase["q_share"]),
            example_of(phrase),
        )
        for phrase in phrases
    ]
    return Section("Phrases that grew and shrank", grid=Grid(("Column", "Phrase", "P", "Q", "Example"), rows, (2, 3)))


def _column_charts(columns: Sequence[dict[str, Any]], sides: Sides) -> list[Chart]:
    counted = [column for column in columns if column["name"] in sides.places]
    shown = [column for column in counted if column["status"] not in (LOST, RETYPED, CONTINUES)]
    count = np.clip(sum(column["status"] != ALIKE for column in shown), _LEAST_CHARTS, _MOST_CHARTS)
    charts = []
    for column in shown[:count]:
        bars = sides.pair_at(sides.worst_place(column["name"])).bars()
        charts.append(overlay(bars["title"], bars["labels"], bars["pair"], _NAMES, _caption(column)))
    return charts


def _caption(finding: dict[str, Any]) -> str:
    if finding["status"] == "alike":
        return f"Gap {finding['gap']:.3f}, within chance."
    drivers = f"driven by {', '.join(finding['drivers'])}" if finding.get("drivers") else ""
    cause = finding.get("change", drivers)
    return f"Gap {finding['gap']:.3f}, {finding['status']}{': ' if cause else ''}{cause}."


def _latent_section(facts: dict[str, Any]) -> Section:
    scale = "; ".join(f"{value:.3g} for {name}" for name, value in scale_of(facts).items())
    text = f"The divergence ({facts['measure']}, {facts['combine']} over the axes) is {scale}."
    captions = [_caption(axis) for axis in facts["learnt"]]
    pair = facts["p"]["frequencies"], facts["q"]["frequencies"]
    return Section("Latent axes", [text], charts=latent_overlays(pair, facts["per_axis"], _NAMES, captions))


def _rows_section(findings: Sequence[dict[str, Any]], sides: Sides) -> Section:
    text = (
        "Rows unlike any that the encoder learnt from are rebuilt badly, even where their latent values look usual. "
        "A kind of row that comes or goes changes the shares of the clusters."
    )
    further = [f"{axis['name'].capitalize()}. {_caption(axis)}" for axis in findings[2:]]
    ours, theirs = sides.evidence.parent, sides.other.survey.counts
    error = HistogramPair(sides.parent.reference.error, _ERROR, ours[-2], theirs[-2]).bars()
    clusters = normalize(np.array([ours[-1], theirs[-1]]))
    order = np.lexsort(-clusters[::-1])[: np.count_nonzero(clusters.sum(0))]
    charts = [
        overlay("Reconstruction error", error["labels"], error["pair"], _NAMES, _caption(findings[0])),
        overlay(
            "Clusters, the largest first", [""] * len(order), list(clusters[:, order]), _NAMES, _caption(findings[1])
        ),
    ]
    return Section("Whole rows", [text, *further], charts=charts)


def _column_section(facts: dict[str, Any]) -> Section:
    columns = facts["columns"]
    text = (
        "A gap runs from 0 to 1: Kolmogorov-Smirnov for numbers, total variation for categories. It is detectable "
        f"below p = {facts['alpha']:g}, and large if it also reaches {facts['tolerance']:g}, or the column's own "
        "tolerance. A column is broken if a sort of value that one side all but lacks is common on the other."
    )
    rows = [
        (column["name"], f"{column['gap']:.3f}", column["status"], _p_value(column["p_value"]), _change(column))
        for column in columns[:_MOST_LISTED]
    ]
    more = [f"{len(columns) - len(rows):,} more are in --json."] if len(columns) > len(rows) else []
    return Section("All columns", [text, *more], Grid(("Column", "Gap", "Status", "p", "Change"), rows, right=(1, 3)))


def _change(column: dict[str, Any]) -> str:
    """A direction that chance explains would only mislead."""
    return "" if column["status"] == "alike" else str(column["change"])


def _p_value(value: float | None) -> str:
    return "" if value is None else "< 1e-10" if value < 1e-10 else f"{value:.2g}"
