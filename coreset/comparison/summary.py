"""A comparison's summary, and a fitted model's, for the terminal."""

from typing import Any

from coreset.report.terminal import bar, column_lines, grid, lines, listing, plain, show

_WORST, _MOST_AXES = 5, 8
_RANDOM = {"separate": "random new rows", "subset": "random rows of P"}


def show_comparison(facts: dict[str, Any]) -> None:
    for own in facts.get("comparisons", [facts]):
        sections = [
            ("Data", lines(f"{side.upper()}: {data_line(own[side])}" for side in "pq")),
            ("Divergence", grid(_scale_rows(own), right=[1])),
            ("Axes", grid(_axis_rows(own), right=[1])),
            ("Columns", grid(_column_rows(own))),
            ("Note", lines(notes_of(own))),
        ]
        show(own["verdict"], sections)
    if facts.get("report"):
        show(f"Wrote {facts['report']}", [])


def data_line(side: dict[str, Any]) -> str:
    return f"{side['name']}, {side['rows']:,} {'row' if side['rows'] == 1 else 'rows'}"


def scale_of(facts: dict[str, Any]) -> dict[str, float]:
    """Q's divergence, and what as many random rows would score."""
    random = {name: facts["random"][key] for key, name in _RANDOM.items() if facts["random"][key] is not None}
    return {"Q": facts["divergence"], **random}


def notes_of(facts: dict[str, Any]) -> list[str]:
    named = {
        "Beyond P's range, as dates and counters go, so not judged": [
            own["name"] for own in facts["columns"] if own["status"] == "continues"
        ],
        "Read as missing for the latent axes": [
            own["name"] for own in facts["columns"] if own["p_value"] is None and own["kind"] != "ignored"
        ],
        "Only in Q": facts["extra_columns"],
        "Not compared": [f"{own['name']} ({own['reason']})" for own in facts["not_compared"]],
    }
    return [*(f"{text}: {listing(names)}." for text, names in named.items() if names), *facts["notes"]]


def _scale_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    scale = scale_of(facts)
    return [(name, f"{value:.6f}", bar(value, max(scale.values()))) for name, value in scale.items()]


def _axis_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    """The most divergent latent axes, in their own order, then the other learnt axes."""
    values, rows = facts["per_axis"], list[tuple[Any, ...]]()
    for axis in sorted(sorted(range(len(values)), key=lambda axis: -values[axis])[:_MOST_AXES]):
        own = facts["learnt"][axis]
        drivers = ", ".join(plain(name, 20) for name in own["drivers"])
        finding = "" if own["status"] == "alike" else own["status"] + (f": {drivers}" if drivers else "")
        rows.append((f"latent {axis + 1}", f"{values[axis]:.6f}", bar(values[axis], max(values), 8), finding))
    for name, own in zip(("error", "clusters", "wide"), facts["learnt"][len(values) :], strict=False):
        rows.append((name, f"gap {own['gap']:.2f}", "", "" if own["status"] == "alike" else own["status"]))
    return rows


def _column_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    columns = [own for own in facts["columns"] if own["status"] != "continues"]
    most = max([facts["tolerance"], *(own["gap"] for own in columns)])
    rows = [
        (
            plain(own["name"], 18),
            f"{own['gap']:.3f}",
            bar(own["gap"], most, 8),
            "within chance" if own["status"] == "alike" else f"{own['status']}: {own['change']}",
        )
        for own in columns[:_WORST]
    ]
    differing = sum(own["status"] != "alike" for own in columns[_WORST:])
    return [*rows, *([("", "", "", f"and {differing:,} more that differ")] if differing else [])]


def show_model(facts: dict[str, Any]) -> None:
    sections = [
        ("Columns", lines(column_lines(facts["columns"]))),
        ("Encoder", lines([f"{facts['encoder']}, {facts['latent_dim']} latent axes of {facts['bins']} bins"])),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines([facts["output"]])),
    ]
    show(f"Fitted the {facts['rows']:,} rows of {facts['data']}.", sections, stderr=facts["output"] == "-")
