"""The report on estimates: each statistic with its confidence interval, overall and by slice."""

from math import floor, isfinite, log10

from coreset.report.document import Document, Facts, Grid, Page, Section, printable

WHOLE_DATASET = "(whole)"  # The name of the overall estimate in a table of slices.
_MAX_SHOWN_SLICES = 40  # The terminal shows this many slices of each estimate.
_MAX_STATED_ESTIMATES = 3  # The headline gives this many of the estimates in words.
_MAX_NAME_LENGTH = 32


def estimates_document(facts: Facts) -> Document:
    """Build the report from a list of `estimates`, each an `Estimate.to_dict()`, and the `sample`'s name if known."""
    estimates = [_without_unbounded_sizes(estimate) for estimate in facts["estimates"]]
    notes = list(dict.fromkeys(note for estimate in estimates for note in estimate["notes"]))
    if any(estimate["worth"] is not None for estimate in estimates):
        notes.append("The effective size is the size of a simple random sample that would be as precise as this one.")
    slice_count = max(len(estimate["slices"]) for estimate in estimates)
    omitted = f"Only the {_MAX_SHOWN_SLICES} largest of {slice_count:,} slices are shown. --json has them all."
    headline = " ".join(map(_state_estimate, estimates[:_MAX_STATED_ESTIMATES]))
    summary = [
        Section("Sample", [facts["sample"]] if "sample" in facts else []),
        Section("", grid=_build_grid(estimates, _MAX_SHOWN_SLICES)),  # With no heading, it gets the full width.
        Section("", [*notes, omitted] if slice_count > _MAX_SHOWN_SLICES else notes),
    ]

    def build_pages() -> list[Page]:
        section = Section("Estimates", notes, _build_grid(estimates, slice_count))
        return [Page(estimates[0]["name"], headline, [section])]

    return Document(facts, headline, summary, build_pages)


def _without_unbounded_sizes(estimate: Facts) -> Facts:
    """Leave out the effective size where there is no interval, since it would suggest that the precision is known."""
    slices = {name: _without_unbounded_sizes(each) for name, each in estimate.get("slices", {}).items()}
    return estimate | {"worth": estimate["worth"] if _has_bound(estimate) else None, "slices": slices}


def _state_estimate(estimate: Facts) -> str:
    """Say in one sentence what was estimated, with its value and its confidence interval."""
    # The name of a quantile or a metric already says which statistic it is.
    is_named = estimate["kind"] in ("quantile", "metric")
    subject = f"The {estimate['name']}" if is_named else f'The {estimate["kind"]} of "{estimate["name"]}"'
    if not isfinite(estimate["value"]):
        return f"{subject} cannot be estimated from this sample."
    value, interval = format_estimate(estimate)
    if not _has_bound(estimate):
        return f"{subject} is estimated at {value}, but this sample cannot bound the error."
    return f"{subject} is estimated at {value} ({100 * estimate['level']:g}% confidence interval: {interval})."


def _has_bound(estimate: Facts) -> bool:
    return isfinite(estimate["low"]) or isfinite(estimate["high"])


def _build_grid(estimates: list[Facts], max_slices: int) -> Grid:
    named = []
    for estimate in estimates:
        named.append((printable(estimate["name"], _MAX_NAME_LENGTH), estimate))
        for value, slice_estimate in list(estimate["slices"].items())[:max_slices]:
            named.append((f"  {printable(value or '(empty)', _MAX_NAME_LENGTH - 2)}", slice_estimate))
    counts = {"rows": "rows", "worth": "effective size"}
    if any(estimate["more_rows"] is not None for _, estimate in named):
        counts["more_rows"] = "more rows"
    rows = [
        (name, *format_estimate(estimate), *("" if estimate[key] is None else f"{estimate[key]:,}" for key in counts))
        for name, estimate in named
    ]
    header = ("", "estimate", _name_interval(estimates[0]), *counts.values())
    return Grid(rows, header, right_aligned=range(1, len(header)))


def describe_estimate(estimate: Facts) -> str:
    """Return the value and its interval, such as "4.2%, 95% interval 3.1% to 5.6%"."""
    value, interval = format_estimate(estimate)
    return f"{value}, {_name_interval(estimate)} {interval}"


def format_estimate(estimate: Facts) -> tuple[str, str]:
    """Return the value and the interval, rounded to the digits that the interval's width justifies."""
    margins = [abs(estimate[end] - estimate["value"]) for end in ("low", "high") if isfinite(estimate[end])]
    margin = sum(margins) / len(margins) if margins else 0.0
    is_rate = estimate["kind"] == "rate"
    value, low, high = (_format_number(estimate[key], margin, is_rate) for key in ("value", "low", "high"))
    if len(margins) == 1:
        return value, f"{low} or more" if isfinite(estimate["low"]) else f"{high} or less"
    return value, f"{low} to {high}" if margins else "unbounded"


def _format_number(number: float, margin: float, as_percent: bool) -> str:
    if not isfinite(number):
        return "unknown"
    scale, unit = (100, "%") if as_percent else (1, "")
    if not margin > 0:
        return f"{number * scale:,.{6 if abs(number) < 1e4 else 12}g}{unit}"
    decimals = max(0, 1 - floor(log10(margin * scale)))  # Enough for two significant digits of the margin of error.
    return f"{number * scale:,.{decimals}f}{unit}"


def _name_interval(estimate: Facts) -> str:
    return f"{100 * estimate['level']:g}% interval"
