"""A comparison's summary, and a fitted model's, for the terminal."""

from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any

from coreset.drift.sides import DRIFTING
from coreset.drift.verdict import DRIFT, PASS, TOO_FEW_ROWS
from coreset.duplicates.columns import ROWS
from coreset.report.columns import describe_columns
from coreset.report.histograms import describe_share_change, quote_level
from coreset.report.terminal import abbreviate_list, bar, grid, lines, printable, show

_WORST, _MOST_AXES, _LONGEST_NAME = 5, 8, 26
_PHRASES, _EXAMPLE_WIDTH = 3, 68
_OUTCOMES = {DRIFT: "drifted", TOO_FEW_ROWS: "had too few rows to tell", PASS: "passed"}
_RANDOM = {"separate": "random new rows", "subset": "random rows of P"}
OVERVIEW_HEADER = ("Q", "Rows", "Outcome", "Divergence", "Where")


def show_comparison(facts: dict[str, Any]) -> None:
    if "comparisons" in facts:
        _show_several(facts)
    else:
        _show_one(facts)
    if facts.get("report"):
        show(f"Wrote {facts['report']}", [])


def _show_one(facts: dict[str, Any]) -> None:
    sections = [
        ("Data", lines(f"{side.upper()}: {data_line(facts[side])}" for side in "pq")),
        ("Divergence", grid(_scale_rows(facts), right=[1])),
        ("Axes", grid(_axis_rows(facts), right=[1])),
        ("Columns", grid(_column_rows(facts))),
        ("Phrases", lines(_phrase_lines(facts["phrases"]))),
        ("Copies", lines(copy_lines(facts))),
        ("Note", lines(notes_of(facts))),
    ]
    show(facts["verdict"], sections)


def _show_several(facts: dict[str, Any]) -> None:
    each = facts["comparisons"]
    notes = dict.fromkeys(_with_name(note, one["q"]["name"]) for one in each for note in one["notes"])
    copies = [f"{one['q']['name']}: {line}" for one in each for line in copy_lines(one) if one["copies"]["rows"]]
    sections = [("Data", lines([f"P: {data_line(each[0]['p'])}"])), ("Copies", lines(copies)), ("Note", lines(notes))]
    show(overview_title(facts), sections, below=grid([OVERVIEW_HEADER, *overview_rows(facts)], right=[1, 3]))


def _with_name(note: str, name: str) -> str:
    return name + note.removeprefix("Q") if note.startswith("Q:") else note


def overview_title(facts: dict[str, Any]) -> str:
    each = facts["comparisons"]
    outcomes = Counter(one["outcome"] for one in each)
    counts = ", ".join(f"{outcomes[outcome]:,} {words}" for outcome, words in _OUTCOMES.items() if outcomes[outcome])
    not_judged = list(dict.fromkeys(name for one in each for name in one["not_judged"]))
    return f"Of {len(each):,} data sets, {counts}." + (
        f" Not judged: {abbreviate_list(not_judged)}." if not_judged else ""
    )


def overview_of(facts: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each of several comparisons."""
    return [
        {
            "name": one["q"]["name"],
            "rows": one["q"]["rows"],
            **{key: one[key] for key in ("outcome", "divergence", "p_value", "verdict")},
            "drifting": [column["name"] for column in one["columns"] if column["status"] in DRIFTING],
        }
        for one in facts["comparisons"]
    ]


def overview_rows(facts: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        (_tail(row["name"]), f"{row['rows']:,}", row["outcome"], f"{row['divergence']:.6f}", _where(row))
        for row in overview_of(facts)
    ]


def _tail(name: str) -> str:
    """Files of one series differ at the end of their paths."""
    return name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :]


def _where(row: dict[str, Any]) -> str:
    if row["outcome"] != DRIFT:
        return ""
    return abbreviate_list([printable(name, 18) for name in row["drifting"]]) or "the rows as a whole"


def data_line(side: dict[str, Any]) -> str:
    return f"{side['name']}, {side['rows']:,} {'row' if side['rows'] == 1 else 'rows'}"


def scale_of(facts: dict[str, Any]) -> dict[str, float]:
    """Q's divergence, and what as many random rows would score."""
    random = {name: facts["random"][key] for key, name in _RANDOM.items() if facts["random"][key] is not None}
    return {"Q": facts["divergence"], **random}


def notes_of(facts: dict[str, Any]) -> list[str]:
    named = {
        "Moved on, as dates and counters do, so checked only for breakage": [
            column["name"] for column in facts["columns"] if column["status"] == "continues"
        ],
        "Read as missing for the latent axes": [
            column["name"] for column in facts["columns"] if column["p_value"] is None and column["kind"] != "ignored"
        ],
        "Only in Q": facts["extra_columns"],
        "Not compared": [f"{column['name']} ({column['reason']})" for column in facts["not_compared"]],
    }
    return [*(f"{text}: {abbreviate_list(names)}." for text, names in named.items() if names), *facts["notes"]]


def copy_lines(facts: dict[str, Any]) -> list[str]:
    if not (copies := facts["copies"]):
        return []
    twin = "an equal row" if copies["by"] == ROWS else "an exact or near copy"
    return [f"{copies['rows']:,} of Q's {facts['q']['rows']:,} rows have {twin} in P."]


def example_of(phrase: dict[str, Any]) -> str:
    example = phrase["examples"][0]
    return f"{'Q' if _grew(phrase) else 'P'} row {example['row']}: {example['text']}"


def _grew(phrase: dict[str, Any]) -> bool:
    return bool(phrase["q_share"] > phrase["p_share"])


def _phrase_lines(phrases: list[dict[str, Any]]) -> Iterator[str]:
    grown, shrunk = [*filter(_grew, phrases)], [*filterfalse(_grew, phrases)]
    for phrase in grown[:_PHRASES] + shrunk[:_PHRASES]:
        change = describe_share_change(quote_level(phrase["phrase"]), phrase["p_share"], phrase["q_share"])
        yield f"{printable(phrase['column'], 18)}: {change}"
        yield printable(f"  {example_of(phrase)}", _EXAMPLE_WIDTH)


def _scale_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    scale = scale_of(facts)
    return [(name, f"{value:.6f}", bar(value, max(scale.values()))) for name, value in scale.items()]


def _axis_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    """The most divergent latent axes, in their own order, then the other learnt axes."""
    values, rows = facts["per_axis"], list[tuple[Any, ...]]()
    for axis in sorted(sorted(range(len(values)), key=lambda axis: -values[axis])[:_MOST_AXES]):
        learnt = facts["learnt"][axis]
        drivers = ", ".join(printable(name, 20) for name in learnt["drivers"])
        finding = "" if learnt["status"] == "alike" else learnt["status"] + (f": {drivers}" if drivers else "")
        rows.append((f"latent {axis + 1}", f"{values[axis]:.6f}", bar(values[axis], max(values), 8), finding))
    for name, learnt in zip(("error", "clusters", "wide"), facts["learnt"][len(values) :], strict=False):
        rows.append((name, f"gap {learnt['gap']:.2f}", "", "" if learnt["status"] == "alike" else learnt["status"]))
    return rows


def _column_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    columns = [column for column in facts["columns"] if column["status"] != "continues"]
    most = max([facts["tolerance"], *(column["gap"] for column in columns)])
    rows = [
        (
            printable(column["name"], 18),
            f"{column['gap']:.3f}",
            bar(column["gap"], most, 8),
            "within chance" if column["status"] == "alike" else f"{column['status']}: {column['change']}",
        )
        for column in columns[:_WORST]
    ]
    differing = sum(column["status"] != "alike" for column in columns[_WORST:])
    return [*rows, *([("", "", "", f"and {differing:,} more that differ")] if differing else [])]


def show_model(facts: dict[str, Any]) -> None:
    sections = [
        ("Columns", lines(describe_columns(facts["columns"]))),
        ("Encoder", lines([f"{facts['encoder']}, {facts['latent_dim']} latent axes of {facts['bins']} bins"])),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines([facts["output"]])),
    ]
    show(f"Fitted the {facts['rows']:,} rows of {facts['data']}.", sections, stderr=facts["output"] == "-")
