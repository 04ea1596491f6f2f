"""An evaluation's summary for the terminal."""

from typing import Any

from coreset.evaluation.verdict import SAME
from coreset.report.terminal import grid, lines, show

Rows = list[tuple[str, ...]]  # the first is the header

_KEYS = {"likeness": "coreset", "training": "training"}  # each purpose's, in the facts of a size


def show_evaluation(facts: dict[str, Any]) -> None:
    scores, worths = score_rows(facts), worth_rows(facts)
    sections = [
        ("Method", lines([method_of(facts)])),
        ("Scores", grid(scores, right=range(len(scores[0])))),
        ("Worth", grid(worths, right=range(len(worths[0])))),
        ("Verdict", lines([facts["verdict"]])),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines([facts["report"]] if facts.get("report") else [])),
    ]
    show(f"Predicting {facts['label']} in {facts['data']}.", sections)


def method_of(facts: dict[str, Any]) -> str:
    models, held_out = ", ".join(facts["models"]), facts["held_out"]
    return (
        f"The mean {facts['metric']} of {models}, on {held_out:,} rows held out at random, ± its standard deviation "
        "between subsets. Worth is how many random rows score as well as a coreset."
    )


def purposes_in(facts: dict[str, Any]) -> dict[str, str]:
    """Those that were tried, each with its key."""
    return {purpose: key for purpose, key in _KEYS.items() if facts["sizes"][0][key]}


def score_rows(facts: dict[str, Any]) -> Rows:
    kinds, everything = purposes_in(facts) | {"random": "random"}, facts["everything"]
    rows = [(f"{tried['size']:,}", *(_score(tried[key]) for key in kinds.values())) for tried in facts["sizes"]]
    blanks = [""] * (len(kinds) - 1)
    return [("rows", *kinds), *rows, (f"all {everything['size']:,}", *blanks, f"{everything['score']:.3f}")]


def worth_rows(facts: dict[str, Any]) -> Rows:
    purposes, everything = purposes_in(facts), facts["everything"]
    rows = [
        (f"{tried['size']:,}", *(_worth(tried[key]) for key in purposes.values()), _seconds(tried["coreset"]))
        for tried in facts["sizes"]
    ]
    blanks = [""] * len(purposes)
    return [("rows", *purposes, "time to train"), *rows, (f"all {everything['size']:,}", *blanks, _seconds(everything))]


def _score(runs: dict[str, Any]) -> str:
    return f"{runs['score']:.3f} ± {runs['spread']:.3f}"


def _worth(runs: dict[str, Any]) -> str:
    return SAME if runs["outcome"] == SAME else f"{runs['worth']:,}"


def _seconds(runs: dict[str, Any]) -> str:
    return f"{runs['seconds']:.2f} s"
