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
_LEGEND = ("full dataset", "coreset")
_EXCLUSION_REASONS = {
    "excluded": "given by",
    "copy": "as duplicates of the excluded rows of",
    "like": "similar to an item of",
}
_OUTPUT_KEYS = ("output", "indices", "report", "removed_file", "doubtful_file")  # Facts that name a written file.


@dataclass(frozen=True)
class PurposeReport:
    """The part of the report that depends on what the rows are for."""

    headline: str  # The answer to the user's question, with which the summary and the page start.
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
        headline += f" Of those, {facts['kept']:,} were kept and {facts['size'] - facts['kept']:,} are new."
    if facts["departed"]:
        headline += f" Dropped {pluralize(facts['departed'], 'kept row')} that the dataset no longer has."
    written = [str(facts[key]) for key in _OUTPUT_KEYS if facts.get(key) not in (None, "-")]
    summary = [
        Section("Result", [purpose.headline]),
        Section("Columns", describe_columns(facts["columns"])),
        Section("Label", _describe_label(facts["label"], facts["classes"])),
        Section("Groups", [_describe_groups(facts["groups"])] if facts["groups"] else []),
        Section("Excluded", [_describe_exclusion(entry) for entry in facts["removed"]]),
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
    return [f"{label['name']}, read as {len(classes):,} classes. Rows chosen from each:", counts]


def _describe_groups(groups: Facts) -> str:
    text = f"{groups['chosen']:,} of the {pluralize(groups['total'], 'group')} of {printable(groups['column'], 30)}"
    if groups["chosen_ungrouped_rows"]:
        text += f", and {groups['chosen_ungrouped_rows']:,} of the {groups['ungrouped_rows']:,} rows with no group"
    return text


def _describe_exclusion(entry: Facts) -> str:
    return f"{pluralize(entry['rows'], 'row')} {_EXCLUSION_REASONS[entry['reason']]} {entry['source']}"


def _build_page(facts: Facts, purpose: PurposeReport, figures: "SelectionFigures") -> Page:
    """Put what the user knows, such as their columns and classes, before the model's latent axes."""
    sections = [_column_section(facts, figures)] if purpose.shows_histograms else []
    if figures.pictures:
        count = f"These are {len(figures.pictures):,} of the {facts['size']:,}."
        sections.append(Section("The chosen images", [count], pictures=figures.pictures))
    sections += purpose.page_sections
    sections.append(Section("Classes", grid=_class_grid(facts["classes"])))
    groups = [f"Chose {_describe_groups(facts['groups'])}."] if facts["groups"] else []
    details = [*groups, *describe_columns(facts["columns"]), *facts["notes"]]
    sections.append(Section("How the rows were chosen", details, charts=_overview_charts(facts, purpose, figures)))
    if purpose.shows_histograms:
        sections.append(_latent_section(facts, figures))
    return Page(f"{facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}", purpose.headline, sections)


def _column_section(facts: Facts, figures: "SelectionFigures") -> Section:
    text = (
        f"These are the columns that the coreset matches least well, each beside a typical random sample of "
        f"{pluralize(facts['size'], 'row')}. The distance from the full dataset is Kolmogorov-Smirnov for numbers, "
        "and total variation for categories."
    )
    charts = [
        histograms.to_chart(
            (*_LEGEND, "random"), f"Distance: {column['gap']:.2%} for the coreset, {column['random']:.2%} at random."
        )
        for column, histograms in figures.columns
    ]
    return Section("Columns", [text] if charts else [], charts=charts)


def _overview_charts(facts: Facts, purpose: PurposeReport, figures: "SelectionFigures") -> list[Chart]:
    dataset_points, subset_points = figures.projections
    caption = (
        f"{dataset_points.shape[1]:,} rows of the full dataset and {subset_points.shape[1]:,} of the coreset, "
        "on the first two principal components."
    )
    charts: list[Chart] = [ScatterChart("A map of the rows", dataset_points, subset_points, _LEGEND, caption)]
    if purpose.shows_trials:
        divergence, legend = facts["divergence"]["coreset"], ("random trials", "coreset")
        title, caption = "The coreset beside the random trials", "Each trial is a random subset. Lower is better."
        charts.append(HistogramChart(title, figures.trial_scores, divergence, legend, "divergence", caption))
    return charts


def _latent_section(facts: Facts, figures: "SelectionFigures") -> Section:
    from coreset.report.histograms import latent_charts

    text = "The encoder reduces each row to a few numbers, its latent axes. Each title gives that axis's divergence."
    return Section("Latent axes", [text], charts=latent_charts(figures.latent_shares, facts["per_axis"], _LEGEND))


def _class_grid(classes: list[Facts]) -> Grid:
    rows = [
        (entry["name"] or "(empty)", f"{entry['rows']:,}", f"{entry['chosen']:,}") for entry in classes[:_MAX_CLASSES]
    ]
    if len(classes) > _MAX_CLASSES:
        rows.append((f"and {len(classes) - _MAX_CLASSES:,} more", "", ""))
    return Grid(rows, ("Class", "Full dataset", "Coreset"), right_aligned=[1, 2])
