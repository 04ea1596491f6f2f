"""The report on a selection.

Most of it is the same whatever the rows are for. Each purpose adds its own `PurposeReport`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coreset.errors import pluralize
from coreset.report.columns import describe_columns
from coreset.report.document import (
    Chart,
    Document,
    Facts,
    Grid,
    HistogramChart,
    Page,
    ScatterChart,
    Section,
    abbreviate_list,
    printable,
)

if TYPE_CHECKING:
    from coreset.sampling.figures import SelectionFigures

_MAX_CLASSES = 1_000  # The page's table of classes has this many rows.
_LEGEND = ("parent", "coreset")
_EXCLUSION_REASONS = {"excluded": "named by", "copy": "copying an excluded row of", "like": "like a row of"}
_OUTPUT_KEYS = ("output", "indices", "report", "removed_file", "doubtful_file")  # Facts that name a written file.


@dataclass(frozen=True)
class PurposeReport:
    """The part of the report that depends on what the rows are for."""

    headline: str  # The main finding, at the top of the page.
    summary: Sequence[Section]  # The terminal shows these after the columns and the label.
    page_sections: Sequence[Section] = ()  # The page shows these before the table of classes.
    shows_trials: bool = False  # Whether the page compares the subset's divergence with the random trials'.
    shows_histograms: bool = True  # Whether the page compares the subset's histograms with the full dataset's.


def selection_document(
    facts: Facts, purpose: PurposeReport, load_figures: "Callable[[], SelectionFigures]"
) -> Document:
    """Build the report from `Selection.to_dict()`. `load_figures` is called only if the page is needed."""
    headline = f"Chose {facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}."
    if facts["kept"]:
        headline += f" {facts['kept']:,} were kept, and {facts['size'] - facts['kept']:,} are new."
    if facts["departed"]:
        headline += f" Dropped {pluralize(facts['departed'], 'kept row')} that the data no longer has."
    written = [str(facts[key]) for key in _OUTPUT_KEYS if facts.get(key) not in (None, "-")]
    summary = [
        Section("Columns", describe_columns(facts["columns"])),
        Section("Label", _describe_label(facts["label"], facts["classes"])),
        Section("Groups", [_describe_groups(facts["groups"])] if facts["groups"] else []),
        Section("Kept out", [_describe_exclusion(entry) for entry in facts["removed"]]),
        *purpose.summary,
        Section("Note", facts["notes"]),
        Section("Wrote", written),
    ]
    return Document(facts, headline, summary, lambda: [_build_page(facts, purpose, load_figures())])


def _describe_label(label: Facts | None, classes: list[Facts]) -> list[str]:
    """Say how the label was read, and how many rows of each class were chosen."""
    if label and label["as"] == "number":
        return [f"{label['name']}, read as a number to predict"]
    if not classes:
        return [label["name"]] if label else []
    counts = abbreviate_list(
        [f"{printable(entry['name'] or '(empty)', 20)} {entry['chosen']:,} of {entry['rows']:,}" for entry in classes]
    )
    if not label:
        return [counts]
    return [f"{label['name']}, read as {len(classes):,} classes", counts]


def _describe_groups(groups: Facts) -> str:
    text = f"{groups['chosen']:,} of the {pluralize(groups['total'], 'group')} of {printable(groups['column'], 30)}"
    if groups["chosen_ungrouped_rows"]:
        text += f", and {groups['chosen_ungrouped_rows']:,} of the {groups['ungrouped_rows']:,} rows with no group"
    return text


def _describe_exclusion(entry: Facts) -> str:
    return f"{pluralize(entry['rows'], 'row')} {_EXCLUSION_REASONS[entry['reason']]} {entry['source']}"


def _build_page(facts: Facts, purpose: PurposeReport, figures: "SelectionFigures") -> Page:
    columns = [f"Columns {line}." for line in describe_columns(facts["columns"])]
    if facts["groups"]:
        columns.insert(0, f"Chose {_describe_groups(facts['groups'])}.")
    sections = [Section("The choice", [*columns, *facts["notes"]], charts=_overview_charts(facts, purpose, figures))]
    if figures.pictures:
        count = f"{len(figures.pictures):,} of the {facts['size']:,}."
        sections.append(Section("The chosen images", [count], pictures=figures.pictures))
    if purpose.shows_histograms:
        sections += _histogram_sections(facts, figures)
    sections += purpose.page_sections
    sections.append(Section("Classes", grid=_class_grid(facts["classes"])))
    return Page(f"{facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}", purpose.headline, sections)


def _overview_charts(facts: Facts, purpose: PurposeReport, figures: "SelectionFigures") -> list[Chart]:
    charts: list[Chart] = []
    if purpose.shows_trials:
        divergence = facts["divergence"]["coreset"]
        legend = ("trials", "coreset")
        charts.append(HistogramChart("The trials' scores", figures.trial_scores, divergence, legend, "divergence"))
    dataset_points, subset_points = figures.projections
    caption = (
        f"{dataset_points.shape[1]:,} of the parent's rows and {subset_points.shape[1]:,} of the coreset's, "
        "on the first two principal components."
    )
    charts.append(ScatterChart("A map of the rows", dataset_points, subset_points, _LEGEND, caption))
    return charts


def _histogram_sections(facts: Facts, figures: "SelectionFigures") -> list[Section]:
    from coreset.report.histograms import latent_charts

    column_charts = [
        histograms.to_chart(_LEGEND, f"Gap {column['gap']:.4f}, where random rows have {column['random']:.4f}.")
        for histograms, column in zip(figures.column_histograms, facts["worst_columns"], strict=False)
    ]
    return [
        Section("Latent axes", charts=latent_charts(figures.latent_shares, facts["per_axis"], _LEGEND)),
        Section("The columns matched least well", charts=column_charts),
    ]


def _class_grid(classes: list[Facts]) -> Grid:
    rows = [
        (entry["name"] or "(empty)", f"{entry['rows']:,}", f"{entry['chosen']:,}") for entry in classes[:_MAX_CLASSES]
    ]
    if len(classes) > _MAX_CLASSES:
        rows.append((f"and {len(classes) - _MAX_CLASSES:,} more", "", ""))
    return Grid(rows, ("Class", "Parent", "Coreset"), right_aligned=[1, 2])
