"""The report on a selection.

Most of it is the same whatever the rows are for. Each purpose adds its own `PurposeReport`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coreset.arrays import Float32Array, Float64Array
from coreset.report.columns import describe_columns
from coreset.report.document import (
    Bar,
    Chart,
    Document,
    Facts,
    Grid,
    HistogramChart,
    Page,
    Picture,
    ScatterChart,
    Section,
    abbreviate_list,
    printable,
)
from coreset.sampling.lesson import UNLIKE, set_aside_lines
from coreset.sampling.removed import removal_lines

if TYPE_CHECKING:
    from coreset.report.histograms import HistogramPair

MAX_CHARTED_COLUMNS = 4  # The page has a chart for this many of the columns that are matched least well.
_MAX_SUMMARY_COLUMNS = 3  # The terminal lists this many of them.
_MAX_CLASSES = 1_000  # The page's table of classes has this many rows.
_LEGEND = ("parent", "coreset")
_OUTPUT_KEYS = ("output", "indices", "report", "removed_file", "doubtful_file")  # Facts that name a written file.


@dataclass(frozen=True)
class PurposeReport:
    """The part of the report that depends on what the rows are for."""

    headline: str  # The main finding, at the top of the page.
    summary: Sequence[Section]  # The terminal shows these after the columns and the label.
    page_sections: Sequence[Section] = ()  # The page shows these before the table of classes.
    shows_trials: bool = False  # Whether the page compares the subset's divergence with the random trials'.
    shows_histograms: bool = True  # Whether the page compares the subset's histograms with the full dataset's.


@dataclass(frozen=True)
class SelectionFigures:
    """What the page draws beyond the facts. Each pair has the full dataset first, and then the subset."""

    trial_scores: Float64Array
    latent_shares: Sequence[Float64Array]  # A pair of frequency vectors, each of shape (axes, bins).
    column_histograms: "Sequence[HistogramPair]"  # One for each of the first few of the facts' `worst_columns`.
    projections: Sequence[Float32Array]  # A pair of samples on two principal components, each of shape (2, rows).
    pictures: Sequence[Picture]


def selection_document(facts: Facts, purpose: PurposeReport, load_figures: Callable[[], SelectionFigures]) -> Document:
    """Build the report from `Selection.to_dict()`. `load_figures` is called only if the page is needed."""
    headline = f"Chose {facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}."
    if facts["kept"]:
        headline += f" {facts['kept']:,} were kept, and {facts['size'] - facts['kept']:,} are new."
    written = [str(facts[key]) for key in _OUTPUT_KEYS if facts.get(key) not in (None, "-")]
    summary = [
        Section("Columns", describe_columns(facts["columns"])),
        Section("Label", _describe_label(facts["label"], facts["classes"])),
        Section("Kept out", removal_lines(facts["removed"])),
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


def _build_page(facts: Facts, purpose: PurposeReport, figures: SelectionFigures) -> Page:
    columns = [f"Columns {line}." for line in describe_columns(facts["columns"])]
    sections = [Section("The choice", [*columns, *facts["notes"]], charts=_overview_charts(facts, purpose, figures))]
    if figures.pictures:
        count = f"{len(figures.pictures):,} of the {facts['size']:,}."
        sections.append(Section("The chosen images", [count], pictures=figures.pictures))
    if purpose.shows_histograms:
        sections += _histogram_sections(facts, figures)
    sections += purpose.page_sections
    sections.append(Section("Classes", grid=_class_grid(facts["classes"])))
    return Page(f"{facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}", purpose.headline, sections)


def _overview_charts(facts: Facts, purpose: PurposeReport, figures: SelectionFigures) -> list[Chart]:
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


def _histogram_sections(facts: Facts, figures: SelectionFigures) -> list[Section]:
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


def purpose_report(facts: Facts) -> PurposeReport:
    """Return the report of the method that chose the rows."""
    if facts["teacher"]:
        return training_report(facts)
    if facts["lots"]:
        return probability_sample_report(facts)
    return likeness_report(facts)


def likeness_report(facts: Facts) -> PurposeReport:
    """Report how close the subset is to the full dataset, beside random subsets."""
    divergence = facts["divergence"]
    names = {"median_trial": "median trial", "best_trial": f"best of {facts['trials']:,}", "coreset": "coreset"}
    largest = max(divergence.values())
    divergence_rows = [(name, f"{divergence[key]:.6f}", Bar(divergence[key], largest)) for key, name in names.items()]
    column_rows = [
        (printable(column["name"], 30), f"gap {column['gap']:.4f}", f"random {column['random']:.4f}")
        for column in facts["worst_columns"][:_MAX_SUMMARY_COLUMNS]
    ]
    summary = [
        Section("Divergence", grid=Grid(divergence_rows, right_aligned=[1])),
        Section("Worst", grid=Grid(column_rows)),
    ]
    if facts["within"]:
        headline = _describe_tolerance(facts["within"])
        summary.insert(0, Section("Within", [headline]))
    else:
        headline = (
            f"The coreset's divergence is {divergence['coreset']:.2g}. Of {facts['trials']:,} random subsets, "
            f"the median scored {divergence['median_trial']:.2g} and the best {divergence['best_trial']:.2g}."
        )
    return PurposeReport(headline, summary, shows_trials=True)


def _describe_tolerance(within: Facts) -> str:
    return (
        f"Every column is within {100 * within['tolerance']:g}% of the parent, and the farthest is "
        f'"{printable(within["column"], 30)}" at {100 * within["gap"]:.3g}%. '
        f"That would take about {within['random_rows']:,} random rows."
    )


def probability_sample_report(facts: Facts) -> PurposeReport:
    """Report the inclusion probabilities and strata. Such a sample promises those, and not a low divergence."""
    probabilities = _describe_probabilities(facts["lots"])
    if facts["certainty"]:
        strata = f"along {abbreviate_list([printable(name, 24) for name in facts['certainty']])}"
    else:
        strata = "along the matched columns. If a model's confidence or scores predict the answer, give --certainty."
    if facts.get("write_design"):
        next_step = "Add a column of answers, then: coreset estimate FILE COLUMN"
    else:
        next_step = "For an interval, add --write-design and see coreset estimate."
    summary = [Section("Chances", [probabilities]), Section("Cells", [strata]), Section("Next", [next_step])]
    return PurposeReport(f"A sample to estimate from. {probabilities}", summary)


def _describe_probabilities(design: Facts) -> str:
    if not design["drawn"]:
        return "Every row was sure to be chosen."
    lowest = _format_probability(design["least_chance"])
    highest = _format_probability(design["most_chance"])
    if lowest == highest:
        return f"Each drawn row had a chance of {lowest}."
    return f"Each drawn row had a chance from {lowest} to {highest}."


def _format_probability(probability: float) -> str:
    return f"1 in {1 / probability:,.1f}".removesuffix(".0")


def training_report(facts: Facts) -> PurposeReport:
    """Report the suspected label errors. These rows differ on purpose, so a divergence would read as a failure."""
    set_aside = Section("Set aside", set_aside_lines(facts["teacher"]))
    return PurposeReport(UNLIKE, [Section("Training", [UNLIKE]), set_aside], [set_aside], shows_histograms=False)
