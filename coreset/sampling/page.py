"""A selection's page."""

from collections.abc import Iterable, Sequence
from typing import Any

from coreset.report.charts import latent_overlays, marked_histogram, overlay, scatter
from coreset.report.columns import describe_columns
from coreset.report.page import Grid, Page, Section, picture
from coreset.sampling.lesson import UNLIKE, set_aside_lines
from coreset.sampling.summary import chance_sentence, within_sentence

_NAMES = ("parent", "coreset")
_MOST_CLASSES = 1_000


def selection_page(
    facts: dict[str, Any],
    trial_scores: Any,
    latent: Sequence[Any],
    columns: Sequence[dict[str, Any]],
    places: Sequence[Any],
    images: Iterable[tuple[str, Any]],
) -> Page:
    """`latent` and `places` are pairs, the parent's first. `columns` has the bars of each of the worst columns."""
    divergence, pictures = facts["divergence"], [picture(*own) for own in images]
    shown = f"{places[0].shape[1]:,} of the parent's rows and {places[1].shape[1]:,} of the coreset's"
    overview = [
        marked_histogram(
            "The trials' scores", trial_scores, divergence["coreset"], ("trials", "coreset"), "divergence"
        ),
        scatter("A map of the rows", places, _NAMES, f"{shown}, on the first two principal components."),
    ]
    read = [f"Columns {line}." for line in describe_columns(facts["columns"])]
    of_images = [f"{len(pictures):,} of the {facts['size']:,}."] * bool(pictures)
    figures = [
        Section("Latent axes", charts=latent_overlays(latent, facts["per_axis"], _NAMES)),
        Section("The columns matched least well", charts=[_column_chart(own) for own in columns]),
    ]
    if facts["teacher"]:  # a divergence would read as a failure
        overview = overview[1:]
        figures = [Section("Set aside", set_aside_lines(facts["teacher"]))]
    sections = [
        Section("The choice", [*read, *facts["notes"]], charts=overview[1:] if facts["lots"] else overview),
        Section("The chosen images", of_images, pictures=pictures),
        *figures,
        Section("Classes", grid=_class_grid(facts["classes"])),
    ]
    return Page(f"{facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}", _headline(facts), sections)


def _headline(facts: dict[str, Any]) -> str:
    if facts["teacher"]:
        return UNLIKE
    if facts["lots"]:
        return f"A sample to estimate from. {chance_sentence(facts['lots'])}"
    if facts["within"]:
        return within_sentence(facts["within"])
    divergence = facts["divergence"]
    return (
        f"The coreset's divergence is {divergence['coreset']:.2g}. Of {facts['trials']:,} random subsets, the median "
        f"scored {divergence['median_trial']:.2g} and the best {divergence['best_trial']:.2g}."
    )


def _column_chart(column: dict[str, Any]) -> Any:
    caption = f"Gap {column['gap']:.4f}, where random rows have {column['random']:.4f}."
    return overlay(column["title"], column["labels"], column["pair"], _NAMES, caption)


def _class_grid(classes: list[dict[str, Any]]) -> Grid:
    rows = [(own["name"] or "(empty)", f"{own['rows']:,}", f"{own['chosen']:,}") for own in classes[:_MOST_CLASSES]]
    more = [(f"and {len(classes) - len(rows):,} more", "", "")] * (len(classes) > len(rows))
    return Grid(("Class", "Parent", "Coreset"), [*rows, *more], right=(1, 2))
