"""The reports on a comparison of Q with a reference P, on several comparisons, and on a fitted model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence import normalize
from coreset.drift.findings import ALIKE, CONTINUES, DRIFT, DRIFTING, LOST, PASS, RETYPED, TOO_FEW_ROWS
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
_MAX_EXAMPLE_LENGTH = 68  # A phrase's example fits on one line of the terminal.
_MAX_NAME_LENGTH = 26  # A dataset's name in the table of several comparisons.
_MIN_COLUMN_CHARTS = 4  # The page charts this many columns even if none differs.
_MAX_COLUMN_CHARTS = 12
_MAX_PAGE_COLUMNS = 1_000  # The page's table of all columns has this many rows.
_MAX_PAGE_ALARMS = 20
_OUTCOME_WORDS = {DRIFT: "Drift", TOO_FEW_ROWS: "Too few rows", PASS: "Passed"}
_LEGEND = ("P", "Q")
_OUTCOME_PHRASES = {DRIFT: "drifted", TOO_FEW_ROWS: "had too few rows to tell", PASS: "passed"}
_BASELINE_NAMES = {"separate": "random new rows", "subset": "random rows of P"}


@dataclass(frozen=True)
class ComparisonFigures:
    """What the page draws beyond the facts. Each pair of counts has P's first, and then Q's."""

    column_histograms: Callable[[str], HistogramPair | None]  # Gives a column's worst axis, or None if it has no axis.
    error_axis: NumericAxis  # The bins of the encoder's reconstruction error.
    error_counts: tuple[Float64Array, Float64Array]
    cluster_counts: tuple[Float64Array, Float64Array]
    timelines: list[BandChart]  # There are none without a history.


def comparison_document(facts: Facts, load_figures: Callable[[], ComparisonFigures]) -> Document:
    """Build the report from `Comparison.to_dict()`. `load_figures` is called only if the page is needed."""
    summary = [
        Section("Data", [f"P: {_describe_dataset(facts['p'])}", f"Q: {_describe_dataset(facts['q'])}"]),
        Section("Alarms", list_alarms(facts)),
        Section("Divergence", grid=_divergence_grid(facts)),
        *([] if facts["periods"] else _sample_sections(facts)),
        Section("Phrases", _describe_phrases(facts["phrases"])),
        Section("Copies", _describe_duplicates(facts)),
        Section("Note", _collect_notes(facts)),
        Section("", grid=period_grid(facts)),
    ]
    return Document(facts, facts["verdict"], summary, lambda: [_build_page(facts, load_figures())], _footer(facts))


def _sample_sections(facts: Facts) -> list[Section]:
    return [Section("Axes", grid=_axis_grid(facts)), Section("Columns", grid=_worst_column_grid(facts))]


def _footer(facts: Facts) -> str:
    return f"Wrote {facts['report']}" if facts.get("report") else ""


def _describe_dataset(dataset: Facts) -> str:
    return f"{dataset['name']}, {pluralize(dataset['rows'], 'row')}"


def _divergence_with_baselines(facts: Facts) -> dict[str, float]:
    """Return Q's divergence, and what as many random rows would score, under their names."""
    divergences = {"Q": facts["divergence"]}
    for key, name in _BASELINE_NAMES.items():
        if facts["random"][key] is not None:
            divergences[name] = facts["random"][key]
    return divergences


def _divergence_grid(facts: Facts) -> Grid:
    divergences = _divergence_with_baselines(facts)
    largest = max(divergences.values())
    return Grid([(name, f"{value:.6f}", Bar(value, largest)) for name, value in divergences.items()], right_aligned=[1])


def _axis_grid(facts: Facts) -> Grid:
    """Tabulate the most divergent latent axes, in their own order, and then the other learnt axes."""
    divergences = facts["per_axis"]
    most_divergent = sorted(range(len(divergences)), key=lambda axis: -divergences[axis])[:_MAX_SUMMARY_AXES]
    rows: list[Sequence[str | Bar]] = []
    for axis in sorted(most_divergent):
        finding = facts["learnt"][axis]
        status = _status_unless_alike(finding)
        if status and finding["drivers"]:
            status += ": " + ", ".join(printable(name, 20) for name in finding["drivers"])
        bar = Bar(divergences[axis], max(divergences), width=8)
        rows.append((f"latent {axis + 1}", f"{divergences[axis]:.6f}", bar, status))
    for name, finding in zip(("error", "clusters", "wide"), _non_latent_findings(facts), strict=False):
        rows.append((name, f"gap {finding['gap']:.2f}", "", _status_unless_alike(finding)))
    return Grid(rows, right_aligned=[1])


def _non_latent_findings(facts: Facts) -> list[Facts]:
    """Return the findings on the reconstruction error, on the clusters, and on any summaries of a wide table."""
    return facts["learnt"][len(facts["per_axis"]) :]


def _status_unless_alike(finding: Facts) -> str:
    return "" if finding["status"] == ALIKE else finding["status"]


def _worst_column_grid(facts: Facts) -> Grid:
    columns = [column for column in facts["columns"] if column["status"] != CONTINUES]
    largest = max([facts["tolerance"], *(column["gap"] for column in columns)])
    rows: list[Sequence[str | Bar]] = []
    for column in columns[:_MAX_SUMMARY_COLUMNS]:
        finding = "within chance" if column["status"] == ALIKE else f"{column['status']}: {column['change']}"
        bar = Bar(column["gap"], largest, width=8)
        rows.append((printable(column["name"], 18), f"{column['gap']:.3f}", bar, finding))
    unlisted_count = sum(column["status"] != ALIKE for column in columns[_MAX_SUMMARY_COLUMNS:])
    if unlisted_count:
        rows.append(("", "", "", f"and {unlisted_count:,} more that differ"))
    return Grid(rows)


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
    return f"{'Q' if _has_grown(phrase) else 'P'} row {example['row']}: {example['text']}"


def _describe_duplicates(facts: Facts) -> list[str]:
    duplicates = facts["copies"]
    if not duplicates:
        return []
    match = "an equal row" if duplicates["by"] == ROWS else "an exact or near copy"
    return [f"{duplicates['rows']:,} of Q's {facts['q']['rows']:,} rows have {match} in P."]


def _collect_notes(facts: Facts) -> list[str]:
    """Name the columns that were not compared in the usual way, and add the comparison's own notes."""
    columns = facts["columns"]
    sequential = [column["name"] for column in columns if column["status"] == CONTINUES and not facts["periods"]]
    unread = [column["name"] for column in columns if column["p_value"] is None and column["kind"] != "ignored"]
    ignored = [f"{column['name']} ({column['reason']})" for column in facts["not_compared"]]
    names_by_remark = {
        "Moved on, as dates and counters do, so checked only for breakage": sequential,
        "Read as missing for the latent axes": unread,
        "Only in Q": facts["extra_columns"],
        "Not compared": ignored,
    }
    notes = [f"{remark}: {abbreviate_list(names)}." for remark, names in names_by_remark.items() if names]
    return notes + facts["notes"]


def _build_page(facts: Facts, figures: ComparisonFigures) -> Page:
    datasets = f"P is {_describe_dataset(facts['p'])}. Q is {_describe_dataset(facts['q'])}."
    sections = [
        Section("Data", [datasets, *_describe_duplicates(facts), *_collect_notes(facts)]),
        Section("Alarms", list_alarms(facts, _MAX_PAGE_ALARMS)),
        Section("Over time", charts=figures.timelines),
        Section("Periods", grid=period_grid(facts)),
        Section("Phrases that grew and shrank", grid=_phrase_grid(facts["phrases"])),
        Section("The columns that differ most", charts=_column_charts(facts["columns"], figures)),
        _latent_section(facts),
        _whole_row_section(facts, figures),
        _all_column_section(facts),
    ]
    p_name = facts["p"]["name"]
    q_name = facts["q"]["name"]
    title = "Q against P" if q_name == p_name else f"{q_name} against {p_name}"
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
    return Grid(rows, ("Column", "Phrase", "P", "Q", "Example"), right_aligned=[2, 3])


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
    distance = f"Gap {finding['gap']:.3f}"
    if finding["status"] == ALIKE:
        return f"{distance}, within chance."
    if finding.get("change"):
        return f"{distance}, {finding['status']}: {finding['change']}."
    if finding.get("drivers"):
        return f"{distance}, {finding['status']}: driven by {', '.join(finding['drivers'])}."
    return f"{distance}, {finding['status']}."


def _latent_section(facts: Facts) -> Section:
    divergences = "; ".join(f"{value:.3g} for {name}" for name, value in _divergence_with_baselines(facts).items())
    text = f"The divergence ({facts['measure']}, {facts['combine']} over the axes) is {divergences}."
    shares = facts["p"]["frequencies"], facts["q"]["frequencies"]
    captions = [_caption(finding) for finding in facts["learnt"]]
    return Section("Latent axes", [text], charts=latent_charts(shares, facts["per_axis"], _LEGEND, captions))


def _whole_row_section(facts: Facts, figures: ComparisonFigures) -> Section:
    error_finding, cluster_finding, *other_findings = _non_latent_findings(facts)
    paragraphs = [
        "Rows unlike any that the encoder learnt from are rebuilt badly, even where their latent values look usual. "
        "A kind of row that comes or goes changes the shares of the clusters.",
        *(f"{finding['name'].capitalize()}. {_caption(finding)}" for finding in other_findings),
    ]
    errors = HistogramPair(figures.error_axis, Column("reconstruction error", "number"), *figures.error_counts)
    charts = [
        errors.to_chart(_LEGEND, _caption(error_finding), title="Reconstruction error"),
        _cluster_chart(figures.cluster_counts, _caption(cluster_finding)),
    ]
    return Section("Whole rows", paragraphs, charts=charts)


def _cluster_chart(counts: tuple[Float64Array, Float64Array], caption: str) -> OverlayChart:
    """Chart the clusters that hold any rows, ordered by their share of P and then of Q."""
    p_shares, q_shares = normalize(np.array(counts))
    order = np.lexsort((-q_shares, -p_shares))[: np.count_nonzero(p_shares + q_shares)]
    labels = [""] * len(order)
    return OverlayChart("Clusters, the largest first", labels, p_shares[order], q_shares[order], _LEGEND, caption)


def _all_column_section(facts: Facts) -> Section:
    columns = facts["columns"]
    paragraphs = [
        "A gap runs from 0 to 1: Kolmogorov-Smirnov for numbers, total variation for categories. It is detectable "
        f"below p = {facts['alpha']:g}, and large if it also reaches {facts['tolerance']:g}, or the column's own "
        "tolerance. A column is broken if a sort of value that one side all but lacks is common on the other."
    ]
    if facts["periods"]:
        paragraphs = [
            "A gap is the distance of Q from the whole of P, from 0 to 1. The status comes from P's history: a column "
            "is broken or large if one of its figures left its normal range, and usual if it differs within those."
        ]
    if len(columns) > _MAX_PAGE_COLUMNS:
        paragraphs.append(f"{len(columns) - _MAX_PAGE_COLUMNS:,} more are in --json.")
    rows = []
    for column in columns[:_MAX_PAGE_COLUMNS]:
        # The direction of a change that chance explains would only mislead.
        change = "" if column["status"] == ALIKE else str(column["change"])
        rows.append((column["name"], f"{column['gap']:.3f}", column["status"], _format_p_value(column), change))
    return Section("All columns", paragraphs, Grid(rows, ("Column", "Gap", "Status", "p", "Change"), [1, 3]))


def _format_p_value(column: Facts) -> str:
    p_value = column["p_value"]
    if p_value is None:
        return ""
    return "< 1e-10" if p_value < 1e-10 else f"{p_value:.2g}"


def overview_document(
    facts: Facts, documents: Sequence[Document], load_timelines: Callable[[], list[BandChart]]
) -> Document:
    """Build the report on several comparisons with one P, from `Comparisons.to_dict()` and each one's own report."""
    comparisons = facts["comparisons"]
    reference = comparisons[0]["p"]
    duplicates = []
    notes = []
    for comparison in comparisons:
        name = comparison["q"]["name"]
        if comparison["copies"] and comparison["copies"]["rows"]:
            duplicates += [f"{name}: {line}" for line in _describe_duplicates(comparison)]
        notes += [name + note.removeprefix("Q") if note.startswith("Q:") else note for note in comparison["notes"]]
    headline = _count_outcomes(comparisons)
    grid = _overview_grid(facts)
    summary = [
        Section("Data", [f"P: {_describe_dataset(reference)}"]),
        Section("Copies", duplicates),
        Section("Note", list(dict.fromkeys(notes))),
        Section("", grid=grid),
    ]

    def build_pages() -> list[Page]:
        title = f"{len(comparisons):,} data sets against {reference['name']}"
        sections = [Section("Over time", charts=load_timelines()), Section("Data sets", grid=grid)]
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
        "by how P's periods varied" if each["periods"] else "as random samples" for each in comparisons
    )
    text = f"{worst}: of {len(comparisons):,} data sets, {', '.join(outcomes)}. Judged {', or '.join(rules)}."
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
    return Grid(rows, ("Q", "Rows", "Outcome", "Period" if has_periods else "Divergence", "Where"), [1, 3])


def _shorten_path(name: str) -> str:
    """Keep the end of a long path, since that is where the files of one series differ."""
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return "..." + name[3 - _MAX_NAME_LENGTH :]


def _describe_history(history: Facts | None) -> list[str]:
    if history is None:
        return []
    counts = ", ".join(pluralize(count, period) for period, count in history["periods"].items())
    return [f"{counts}, by {quote_level(history['time'])}"]


def model_document(facts: Facts) -> Document:
    """Build the report from `FittedModel.to_dict()`, with the model's file as `output`."""
    summary = [
        Section("Columns", describe_columns(facts["columns"])),
        Section("Encoder", [f"{facts['encoder']}, {facts['latent_dim']} latent axes of {facts['bins']} bins"]),
        Section("History", _describe_history(facts["history"])),
        Section("Note", facts["notes"]),
        Section("Wrote", [facts["output"]]),
    ]
    return Document(facts, f"Fitted the {facts['rows']:,} rows of {facts['data']}.", summary)
