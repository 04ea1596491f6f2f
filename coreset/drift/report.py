"""The reports on a comparison of current data with a reference, on several comparisons, and on a fitted model."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence import normalize
from coreset.drift.findings import (
    ALIKE,
    BROKEN,
    CONTINUES,
    CURRENT_PREFIX,
    DETECTABLE,
    DRIFT,
    DRIFTING,
    LARGE,
    LOST,
    PASS,
    RETYPED,
    TOO_FEW_ROWS,
    USUAL,
)
from coreset.drift.period_report import list_alarms, period_grid, period_records
from coreset.duplicates.columns import ROWS
from coreset.errors import pluralize
from coreset.features.columns import Column
from coreset.features.numeric import NumericAxis
from coreset.report.columns import describe_columns
from coreset.report.document import (
    BandChart,
    Bar,
    Document,
    Facts,
    Grid,
    OverlayChart,
    Page,
    Section,
    Tone,
    abbreviate_list,
    printable,
)
from coreset.report.histograms import HistogramPair, describe_share_change, format_percent, latent_charts, quote_level

_MAX_SUMMARY_COLUMNS = 5  # The terminal lists this many of the columns that differ most.
_MAX_SUMMARY_AXES = 8  # The terminal lists this many of the most divergent latent axes.
_MAX_SUMMARY_PHRASES = 3  # The terminal lists this many phrases that grew, and as many that shrank.
_MAX_EXAMPLE_LENGTH = 66  # A phrase's example fits on one line of the terminal.
_MAX_NAME_LENGTH = 26  # A dataset's name in the table of several comparisons.
_MIN_COLUMN_CHARTS = 4  # The page charts this many columns even if none differs.
_MAX_COLUMN_CHARTS = 12
_MAX_PAGE_COLUMNS = 1_000  # The page's table of all columns has this many rows.
_MAX_PAGE_ALARMS = 20
_OUTCOME_WORDS = {DRIFT: "Drift", TOO_FEW_ROWS: "Too few rows", PASS: "Passed"}
_LEGEND = ("reference", "current")
_STATUS_WORDS = {
    LARGE: "large change",
    BROKEN: "failed check",
    DETECTABLE: "small change",
    USUAL: "usual change",
    ALIKE: "no significant change",
}
_OUTCOME_PHRASES = {DRIFT: "drifted", TOO_FEW_ROWS: "had too few rows to tell", PASS: "passed"}
_BASELINE_NAMES = {"separate": "a new sample with no drift", "subset": "a subset of the reference"}
_DIVERGENCE_OF_SAMPLES = "Beside what chance alone gives a random sample of the same size:"
_DIVERGENCE_WITH_HISTORY = "Real periods diverge more than random rows do, so the verdict does not use these values."


@dataclass(frozen=True)
class ComparisonFigures:
    """What the page draws beyond the facts. Each pair of counts has the reference's first."""

    column_histograms: Callable[[str], HistogramPair | None]  # Gives a column's worst axis, or None if it has no axis.
    error_axis: NumericAxis  # The bins of the encoder's reconstruction error.
    error_counts: tuple[Float64Array, Float64Array]
    cluster_counts: tuple[Float64Array, Float64Array]
    timelines: list[BandChart]  # There are none without a history.


def comparison_document(facts: Facts, load_figures: Callable[[], ComparisonFigures]) -> Document:
    """Build the report from `Comparison.to_dict()`. `load_figures` is called only if the page is needed."""
    summary = [
        Section("Reference", [_describe_dataset(facts["p"])]),
        Section("Current", [_describe_dataset(facts["q"])]),
        Section("Alarms", list_alarms(facts)),
        Section("Columns", grid=None if facts["periods"] else _worst_column_grid(facts)),
        Section("Phrases", _describe_phrases(facts["phrases"])),
        Section("Duplicates", _describe_duplicates(facts)),
        Section("Whole rows", grid=None if facts["periods"] else _axis_grid(facts)),
        Section(
            "Divergence",
            [_DIVERGENCE_WITH_HISTORY if facts["periods"] else _DIVERGENCE_OF_SAMPLES],
            _divergence_grid(facts),
        ),
        Section("Note", _collect_notes(facts)),
        Section("", grid=period_grid(facts)),
    ]
    return Document(facts, facts["verdict"], summary, lambda: [_build_page(facts, load_figures())], _footer(facts))


def _footer(facts: Facts) -> str:
    return f"Wrote {facts['report']}" if facts.get("report") else ""


def _describe_dataset(dataset: Facts) -> str:
    return f"{dataset['name']}, {pluralize(dataset['rows'], 'row')}"


def _divergence_with_baselines(facts: Facts) -> dict[str, float]:
    """Return the current data's divergence, and what as many random rows would score, under their names."""
    divergences = {"the current data": facts["divergence"]}
    for key, name in _BASELINE_NAMES.items():
        if facts["random"][key] is not None:
            divergences[name] = facts["random"][key]
    return divergences


def _divergence_grid(facts: Facts) -> Grid:
    divergences = _divergence_with_baselines(facts)
    largest = max(divergences.values())
    return Grid([(name, f"{value:.6f}", Bar(value, largest)) for name, value in divergences.items()], right_aligned=[1])


def _axis_grid(facts: Facts) -> Grid:
    """Tabulate the distance on the most divergent latent axes, in their own order, and on the other learnt axes."""
    divergences = facts["per_axis"]
    most_divergent = sorted(range(len(divergences)), key=lambda axis: -divergences[axis])[:_MAX_SUMMARY_AXES]
    findings = [facts["learnt"][axis] for axis in sorted(most_divergent)] + _non_latent_findings(facts)
    rows = []
    for finding in findings:
        words = _describe_status(finding)
        if finding["status"] != ALIKE and finding["drivers"]:
            words += ": " + ", ".join(printable(name, 20) for name in finding["drivers"])
        rows.append((finding["name"], f"{finding['gap']:.3f}", words))
    return Grid(rows)


def _non_latent_findings(facts: Facts) -> list[Facts]:
    """Return the findings on the reconstruction error, on the clusters, and on any summaries of a wide table."""
    return facts["learnt"][len(facts["per_axis"]) :]


def _describe_status(finding: Facts) -> str:
    status: str = finding["status"]
    return _STATUS_WORDS.get(status, status)


def _worst_column_grid(facts: Facts) -> Grid:
    columns = [column for column in facts["columns"] if column["status"] != CONTINUES]
    rows = []
    for column in columns[:_MAX_SUMMARY_COLUMNS]:
        words = _describe_status(column) + ("" if column["status"] == ALIKE else f": {column['change']}")
        rows.append((printable(column["name"], 18), f"{column['gap']:.3f}", words))
    unlisted_count = sum(column["status"] != ALIKE for column in columns[_MAX_SUMMARY_COLUMNS:])
    if unlisted_count:
        rows.append(("", "", f"and {unlisted_count:,} more that differ"))
    return Grid(rows, ("column", "distance", "finding"), right_aligned=[1])


def _describe_phrases(phrases: list[Facts]) -> list[str]:
    """Return two lines for each of the phrases that grew and shrank most: the change, and an example."""
    grown = [phrase for phrase in phrases if _has_grown(phrase)]
    shrunk = [phrase for phrase in phrases if not _has_grown(phrase)]
    lines = []
    for phrase in grown[:_MAX_SUMMARY_PHRASES] + shrunk[:_MAX_SUMMARY_PHRASES]:
        change = describe_share_change(quote_level(phrase["phrase"]), phrase["p_share"], phrase["q_share"])
        lines.append(f"{printable(phrase['column'], 18)}: {change}")
        lines.append(printable(f"  {_cite_example(phrase)}", _MAX_EXAMPLE_LENGTH))
    return lines


def _has_grown(phrase: Facts) -> bool:
    return phrase["q_share"] > phrase["p_share"]


def _cite_example(phrase: Facts) -> str:
    """Quote a row that has the phrase, from the dataset in which it is commoner."""
    example = phrase["examples"][0]
    return f"{'current' if _has_grown(phrase) else 'reference'} row {example['row']}: {example['text']}"


def _describe_duplicates(facts: Facts) -> list[str]:
    duplicates = facts["copies"]
    if not duplicates:
        return []
    match = "a duplicate" if duplicates["by"] == ROWS else "a duplicate or near-duplicate"
    return [f"{duplicates['rows']:,} of the {facts['q']['rows']:,} current rows have {match} in the reference."]


def _collect_notes(facts: Facts) -> list[str]:
    """Name the columns that were not compared in the usual way, and add the comparison's own notes."""
    columns = facts["columns"]
    sequential = [column["name"] for column in columns if column["status"] == CONTINUES and not facts["periods"]]
    unread = [column["name"] for column in columns if column["p_value"] is None and column["kind"] != "ignored"]
    ignored = [f"{column['name']} ({column['reason']})" for column in facts["not_compared"]]
    names_by_remark = {
        "Dates and counters are expected to advance, so these had only data-quality checks": sequential,
        "These could not be read, and count as missing values in the tests of whole rows": unread,
        "Only in the current data": facts["extra_columns"],
        "Not compared": ignored,
    }
    notes = [f"{remark}: {abbreviate_list(names)}." for remark, names in names_by_remark.items() if names]
    return notes + facts["notes"]


def _build_page(facts: Facts, figures: ComparisonFigures) -> Page:
    datasets = f"The reference is {_describe_dataset(facts['p'])}. The current data is {_describe_dataset(facts['q'])}."
    sections = [
        Section("Data", [datasets, *_describe_duplicates(facts), *_collect_notes(facts)]),
        Section("Alarms", list_alarms(facts, _MAX_PAGE_ALARMS)),
        Section("Over time", charts=figures.timelines),
        Section("Periods", grid=period_grid(facts)),
        Section("The columns that differ most", charts=_column_charts(facts["columns"], figures)),
        Section("Phrases that grew and shrank", grid=_phrase_grid(facts["phrases"])),
        _all_column_section(facts),
        _whole_row_section(facts, figures),
        _latent_section(facts),
    ]
    p_name, q_name = facts["p"]["name"], facts["q"]["name"]
    title = "Current data compared with the reference" if q_name == p_name else f"{q_name} compared with {p_name}"
    return Page(title, facts["verdict"], sections, _tone(facts))


def _tone(facts: Facts) -> Tone:
    if not facts["passed"]:
        return "bad"
    return "fair" if facts.get("detectable") and not facts["periods"] else "good"


def _phrase_grid(phrases: list[Facts]) -> Grid:
    rows = []
    for phrase in phrases:
        shares = format_percent(phrase["p_share"]), format_percent(phrase["q_share"])
        rows.append((phrase["column"], phrase["phrase"], *shares, _cite_example(phrase)))
    return Grid(rows, ("Column", "Phrase", "Reference", "Current", "Example"), right_aligned=[2, 3])


def _column_charts(columns: list[Facts], figures: ComparisonFigures) -> list[OverlayChart]:
    """Chart the worst columns, of those whose histograms can be compared."""
    comparable = []
    for column in columns:
        if column["status"] in (LOST, RETYPED, CONTINUES):
            continue
        if histograms := figures.column_histograms(column["name"]):
            comparable.append((column, histograms))
    differing_count = sum(column["status"] != ALIKE for column, _ in comparable)
    chart_count = np.clip(differing_count, _MIN_COLUMN_CHARTS, _MAX_COLUMN_CHARTS)
    return [histograms.to_chart(_LEGEND, _caption(column)) for column, histograms in comparable[:chart_count]]


def _caption(finding: Facts) -> str:
    """Describe the finding on a column, which has a `change`, or on a learnt axis, which has `drivers`."""
    text = f"Distance {finding['gap']:.3f}, {_describe_status(finding)}"
    if finding["status"] != ALIKE and finding.get("change"):
        text += f": {finding['change']}"
    elif finding["status"] != ALIKE and finding.get("drivers"):
        text += f": driven by {', '.join(finding['drivers'])}"
    return f"{text}."


def _latent_section(facts: Facts) -> Section:
    divergences = "; ".join(f"{value:.3g} for {name}" for name, value in _divergence_with_baselines(facts).items())
    text = (
        "The encoder compresses each row to a few numbers, its latent axes. "
        f"The divergence of their histograms ({facts['measure']}, {facts['combine']} over the axes) is {divergences}."
    )
    shares = facts["p"]["frequencies"], facts["q"]["frequencies"]
    captions = [_caption(finding) for finding in facts["learnt"]]
    return Section("Latent axes", [text], charts=latent_charts(shares, facts["per_axis"], _LEGEND, captions))


def _whole_row_section(facts: Facts, figures: ComparisonFigures) -> Section:
    error_finding, cluster_finding, *other_findings = _non_latent_findings(facts)
    paragraphs = [
        "These tests can find changes that no single column shows. Rows unlike any in the reference have a high "
        "reconstruction error, and a type of row that appears or disappears changes the shares of the clusters.",
        *(f"{finding['name'].capitalize()}. {_caption(finding)}" for finding in other_findings),
    ]
    errors = HistogramPair(figures.error_axis, Column("reconstruction error", "number"), *figures.error_counts)
    charts = [
        errors.to_chart(_LEGEND, _caption(error_finding), title="Reconstruction error"),
        _cluster_chart(figures.cluster_counts, _caption(cluster_finding)),
    ]
    return Section("Whole rows", paragraphs, charts=charts)


def _cluster_chart(counts: tuple[Float64Array, Float64Array], caption: str) -> OverlayChart:
    """Chart the clusters that hold any rows, ordered by their share of the reference and then of the current data."""
    p_shares, q_shares = normalize(np.array(counts))
    order = np.lexsort((-q_shares, -p_shares))[: np.count_nonzero(p_shares + q_shares)]
    labels = [""] * len(order)
    return OverlayChart("Clusters, the largest first", labels, p_shares[order], q_shares[order], _LEGEND, caption)


def _all_column_section(facts: Facts) -> Section:
    columns = facts["columns"]
    rule = (
        f'A difference is "detectable" if its p-value is below {facts["alpha"]:g}, and "large" if its distance also '
        f'reaches the tolerance, {facts["tolerance"]:g} unless the column has its own. "Broken" means that a '
        "data-quality check failed, for example because of new missing values, outliers or categories."
    )
    if facts["periods"]:
        rule = (
            'The status comes from the history. A column is "broken" or "large" if one of its statistics left its '
            'normal range, and "usual" if it differs from the whole reference no more than a normal period does.'
        )
    paragraphs = [
        f"A distance runs from 0 to 1. It is Kolmogorov-Smirnov for numbers, and total variation for categories. {rule}"
    ]
    if len(columns) > _MAX_PAGE_COLUMNS:
        paragraphs.append(f"The other {len(columns) - _MAX_PAGE_COLUMNS:,} columns are in the JSON output.")
    rows = []
    for column in columns[:_MAX_PAGE_COLUMNS]:
        # The direction of a change that is not significant would only mislead.
        change = "" if column["status"] == ALIKE else str(column["change"])
        rows.append((column["name"], f"{column['gap']:.3f}", column["status"], _format_p_value(column), change))
    return Section("All columns", paragraphs, Grid(rows, ("Column", "Distance", "Status", "p-value", "Change"), [1, 3]))


def _format_p_value(column: Facts) -> str:
    p_value = column["p_value"]
    if p_value is None:
        return ""
    return "< 1e-10" if p_value < 1e-10 else f"{p_value:.2g}"


def overview_document(
    facts: Facts, documents: Sequence[Document], load_timelines: Callable[[], list[BandChart]]
) -> Document:
    """Build the report on several comparisons, from `Comparisons.to_dict()` and each one's own report."""
    comparisons = facts["comparisons"]
    reference = comparisons[0]["p"]
    duplicates = []
    notes = []
    for comparison in comparisons:
        name = comparison["q"]["name"]
        if comparison["copies"] and comparison["copies"]["rows"]:
            duplicates += [f"{name}: {line}" for line in _describe_duplicates(comparison)]
        for note in comparison["notes"]:
            notes.append(f"{name}: {note.removeprefix(CURRENT_PREFIX)}" if note.startswith(CURRENT_PREFIX) else note)
    headline = _count_outcomes(comparisons)
    grid = _overview_grid(facts)
    summary = [
        Section("Reference", [_describe_dataset(reference)]),
        Section("Duplicates", duplicates),
        Section("Note", list(dict.fromkeys(notes))),
        Section("", grid=grid),
    ]

    def build_pages() -> list[Page]:
        title = f"{len(comparisons):,} datasets compared with {reference['name']}"
        sections = [Section("Over time", charts=load_timelines()), Section("Datasets", grid=grid)]
        # The charts over time say all that there is to say of a period that passed.
        shown = [document for document in documents if not (document.facts["periods"] and document.facts["passed"])]
        pages = [page for document in shown for page in document.build_pages()]
        return [Page(title, headline, sections, _tone(facts)), *pages]

    return Document(facts, headline, summary, build_pages, _footer(facts))


def _count_outcomes(comparisons: list[Facts]) -> str:
    counts = Counter(comparison["outcome"] for comparison in comparisons)
    outcomes = [f"{counts[outcome]:,} {phrase}" for outcome, phrase in _OUTCOME_PHRASES.items() if counts[outcome]]
    worst = next(word for outcome, word in _OUTCOME_WORDS.items() if counts[outcome])
    rules = dict.fromkeys(
        "with the reference's history" if each["periods"] else "as random samples" for each in comparisons
    )
    text = f"{worst}: of {len(comparisons):,} datasets, {', '.join(outcomes)}. They were compared {' or '.join(rules)}."
    not_judged = list(dict.fromkeys(name for comparison in comparisons for name in comparison["not_judged"]))
    if not_judged:
        text += f" Not judged: {abbreviate_list(not_judged)}."
    return text


def overview_records(facts: Facts) -> list[Facts]:
    """Return a table's row for each of several comparisons, or for each period of one that has several."""
    records = []
    for comparison in facts["comparisons"]:
        record = {
            "name": comparison["q"]["name"],
            "rows": comparison["q"]["rows"],
            "outcome": comparison["outcome"],
            "divergence": comparison["divergence"],
            "p_value": comparison["p_value"],
            "verdict": comparison["verdict"],
            "drifting": [column["name"] for column in comparison["columns"] if column["status"] in DRIFTING],
        }
        periods = period_records(comparison["periods"])
        if len(periods) > 1:
            records += [record | period for period in periods]
        else:
            records.append(record | {key: period[key] for period in periods for key in ("period", "alarms")})
    return records


def _overview_grid(facts: Facts) -> Grid:
    records = overview_records(facts)
    has_periods = any("period" in record for record in records)
    rows = []
    for record in records:
        where = ""
        if record.get("alarms"):
            where = record["alarms"][0]
        elif record["outcome"] == DRIFT:
            where = abbreviate_list([printable(name, 18) for name in record["drifting"]]) or "the rows as a whole"
        detail = record.get("period", "") if has_periods else f"{record['divergence']:.6f}"
        rows.append((_shorten_path(record["name"]), f"{record['rows']:,}", record["outcome"], detail, where))
    return Grid(rows, ("Dataset", "Rows", "Outcome", "Period" if has_periods else "Divergence", "What changed"), [1, 3])


def _shorten_path(name: str) -> str:
    """Keep the end of a long path, since that is where the files of one series differ."""
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return "..." + name[3 - _MAX_NAME_LENGTH :]


def _describe_history(history: Facts | None) -> str:
    if history is None:
        return "None. New data will be compared with this dataset as a random sample."
    counts = ", ".join(pluralize(count, period) for period, count in history["periods"].items())
    return f"{counts}, by {quote_level(history['time'])}. New data will be checked against how these varied."


def model_document(facts: Facts) -> Document:
    """Build the report from `FittedModel.to_dict()`, with the model's file as `output`."""
    summary = [
        Section("Columns", describe_columns(facts["columns"])),
        Section("History", [_describe_history(facts["history"])]),
        Section("Encoder", [f"{facts['encoder']}, with {facts['latent_dim']} latent axes of {facts['bins']} bins"]),
        Section("Note", facts["notes"]),
        Section("Next", [f"coreset compare {shlex.quote(facts['output'])} NEW_DATA"]),
    ]
    headline = f"Wrote {facts['output']}, a model of the {pluralize(facts['rows'], 'row')} of {facts['data']}."
    return Document(facts, headline, summary)
