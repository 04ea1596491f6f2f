"""An evaluation's summary for the terminal."""

from typing import Any

from coreset.report.terminal import grid, lines, show

HEADER = ("rows", "coreset", "random", "worth", "training")


def show_evaluation(facts: dict[str, Any]) -> None:
    sections = [
        ("Method", lines([method_of(facts)])),
        ("Scores", grid([HEADER, *score_rows(facts)], right=range(len(HEADER)))),
        ("Verdict", lines([facts["verdict"]])),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines([facts["report"]] if facts.get("report") else [])),
    ]
    show(f"Predicting {facts['label']} in {facts['data']}.", sections)


def method_of(facts: dict[str, Any]) -> str:
    models, held_out = ", ".join(facts["models"]), facts["held_out"]
    return (
        f"The mean {facts['metric']} of {models}, on {held_out:,} rows held out at random. "
        "Worth is how many random rows score as well as the coreset."
    )


def score_rows(facts: dict[str, Any]) -> list[tuple[str, ...]]:
    everything = facts["everything"]
    rows = [
        (
            f"{own['size']:,}",
            _score(own["coreset"]),
            _score(own["random"]),
            "no clear gain" if own["outcome"] == "no clear gain" else f"{own['worth']:,}",
            f"{own['coreset']['seconds']:.2f} s",
        )
        for own in facts["sizes"]
    ]
    return [
        *rows,
        (f"all {everything['size']:,}", "", f"{everything['score']:.3f}", "", f"{everything['seconds']:.2f} s"),
    ]


def _score(runs: dict[str, Any]) -> str:
    return f"{runs['score']:.3f} ± {runs['spread']:.3f}"
