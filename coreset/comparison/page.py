"""A comparison's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coreset.comparison.summary import data_line, notes_of, scale_of
from coreset.report.charts import latent_overlays, overlay
from coreset.report.page import Grid, Page, Section

_NAMES = ("P", "Q")
_MOST_LISTED = 1_000


def comparison_page(
    facts: dict[str, Any], columns: Sequence[dict[str, Any]], error: dict[str, Any], clusters: Any
) -> Page:
    """`columns` and `error` have the labels and the pair of frequency vectors of a chart each, `clusters` a pair."""
    charts = [overlay(own["title"], own["labels"], own["pair"], _NAMES, _caption(own)) for own in columns]
    sections = [
        Section(
            "Data", [". ".join(f"{side.upper()} is {data_line(facts[side])}" for side in "pq") + ".", *notes_of(facts)]
        ),
        Section("The columns that differ most", charts=charts),
        _latent_section(facts),
        _rows_section(facts["learnt"][len(facts["per_axis"]) :], error, clusters),
        _column_section(facts),
    ]
    tone = "bad" if facts["drift"] else "fair" if facts["detectable"] else "good"
    names = facts["q"]["name"], facts["p"]["name"]
    return Page(" against ".join(names if len(set(names)) > 1 else "QP"), facts["verdict"], sections, tone)


def _caption(finding: dict[str, Any]) -> str:
    if finding["status"] == "alike":
        return f"Gap {finding['gap']:.3f}, within chance."
    drivers = f"driven by {', '.join(finding['drivers'])}" if finding.get("drivers") else ""
    cause = finding.get("change", drivers)
    return f"Gap {finding['gap']:.3f}, {finding['status']}{': ' if cause else ''}{cause}."


def _latent_section(facts: dict[str, Any]) -> Section:
    scale = "; ".join(f"{value:.3g} for {name}" for name, value in scale_of(facts).items())
    text = f"The divergence ({facts['measure']}, {facts['combine']} over the axes) is {scale}."
    captions = [_caption(own) for own in facts["learnt"]]
    pair = facts["p"]["frequencies"], facts["q"]["frequencies"]
    return Section("Latent axes", [text], charts=latent_overlays(pair, facts["per_axis"], _NAMES, captions))


def _rows_section(findings: Sequence[dict[str, Any]], error: dict[str, Any], clusters: Any) -> Section:
    text = (
        "Rows unlike any that the encoder learnt from are rebuilt badly, even where their latent values look usual. "
        "A kind of row that comes or goes changes the shares of the clusters."
    )
    further = [f"{own['name'].capitalize()}. {_caption(own)}" for own in findings[2:]]
    order = np.lexsort(-clusters[::-1])[: np.count_nonzero(clusters.sum(0))]
    charts = [
        overlay("Reconstruction error", error["labels"], error["pair"], _NAMES, _caption(findings[0])),
        overlay("Clusters, the largest first", [""] * len(order), clusters[:, order], _NAMES, _caption(findings[1])),
    ]
    return Section("Whole rows", [text, *further], charts=charts)


def _column_section(facts: dict[str, Any]) -> Section:
    columns = facts["columns"]
    text = (
        "A gap runs from 0 to 1: Kolmogorov-Smirnov for numbers, total variation for categories. It is detectable "
        f"below p = {facts['alpha']:g}, and large if it also reaches {facts['tolerance']:g}."
    )
    rows = [
        (own["name"], f"{own['gap']:.3f}", own["status"], _p_value(own["p_value"]), _change(own))
        for own in columns[:_MOST_LISTED]
    ]
    more = [f"{len(columns) - len(rows):,} more are in --json."] if len(columns) > len(rows) else []
    return Section("All columns", [text, *more], Grid(("Column", "Gap", "Status", "p", "Change"), rows, right=(1, 3)))


def _change(column: dict[str, Any]) -> str:
    """A direction that chance explains would only mislead."""
    return "" if column["status"] == "alike" else str(column["change"])


def _p_value(value: float | None) -> str:
    return "" if value is None else "< 1e-10" if value < 1e-10 else f"{value:.2g}"
