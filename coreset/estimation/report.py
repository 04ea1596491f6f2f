"""The report on estimates: each mean, rate or total with its confidence interval, overall and by slice."""

from math import floor, inf, isfinite, log10

from coreset.report.document import Document, Facts, Grid, Page, Section, printable, records_page

WHOLE_DATASET = "(whole)"  # The name of the overall estimate in a table of slices.
_MAX_SHOWN_SLICES = 40  # The terminal shows this many slices of each estimate.


def estimates_document(facts: Facts) -> Document:
    """Build the report on a `sample` of `size` rows, from a list of `estimates` that are each `Estimate.to_dict()`."""
    estimates = facts["estimates"]
    notes = [note for estimate in estimates for note in estimate["notes"]]
    rows = []
    for estimate in estimates:
        rows.append(_summary_row(printable(estimate["name"], 24), estimate))
        slices = list(estimate["slices"].items())
        for level, slice_estimate in slices[:_MAX_SHOWN_SLICES]:
            rows.append(_summary_row(f"  {printable(level or '(empty)', 22)}", slice_estimate))
        if len(slices) > _MAX_SHOWN_SLICES:
            notes.append(f"These are the {_MAX_SHOWN_SLICES} largest of {len(slices):,} slices. --json has them all.")
    notes.append(f"Worth is the size of a random sample that would do as well as these {facts['size']:,} rows.")

    header = ("", "", _name_interval(estimates[0]), "rows", "worth")
    heading = "Total" if estimates[0]["kind"] == "total" else "Mean"
    distinct_notes = list(dict.fromkeys(notes))
    summary = [Section(heading, grid=Grid(rows, header, right_aligned=[1, 2, 3, 4])), Section("Note", distinct_notes)]
    headline = f"Estimated for the parent of {facts['sample']}."
    return Document(facts, headline, summary)


def describe_estimate(estimate: Facts) -> str:
    """Return the value and its interval, such as "4.2%, 95% interval 3.1% to 5.6%"."""
    value, interval = format_estimate(estimate)
    return f"{value}, {_name_interval(estimate)} {interval}"


def format_estimate(estimate: Facts) -> tuple[str, str]:
    """Return the value and the interval, to as many digits as the interval's width makes worth reading."""
    width = estimate["high"] - estimate["low"]
    is_rate = estimate["kind"] == "rate"
    value, low, high = (_format_number(estimate[key], width, is_rate) for key in ("value", "low", "high"))
    interval = f"{low} to {high}" if isfinite(width) else "unknown"
    return value, interval


def _format_number(number: float, interval_width: float, as_percent: bool) -> str:
    if not isfinite(number):
        return "unknown"
    scale, unit = (100, "%") if as_percent else (1, "")
    margin = interval_width * scale / 2
    if not 0 < margin < inf:
        return f"{number * scale:,.6g}{unit}"
    decimals = max(0, 1 - floor(log10(margin)))  # Enough for two significant digits of the margin of error.
    return f"{number * scale:,.{decimals}f}{unit}"


def _name_interval(estimate: Facts) -> str:
    return f"{100 * estimate['level']:g}% interval"


def _summary_row(name: str, estimate: Facts) -> tuple[str, ...]:
    effective_size = "" if estimate["worth"] is None else f"{estimate['worth']:,}"
    return name, *format_estimate(estimate), f"{estimate['rows']:,}", effective_size


def estimate_page(estimate: Facts) -> Page:
    """Return a notebook's view of one estimate, with a row for the whole dataset and one for each slice."""
    records = []
    for name, slice_estimate in [(WHOLE_DATASET, estimate), *estimate["slices"].items()]:
        value, interval = format_estimate(slice_estimate)
        records.append({"slice": name, "value": value, "interval": interval, "rows": slice_estimate["rows"]})
    return records_page(estimate["name"], f"{describe_estimate(estimate)}.", records, estimate["notes"])
