"""The report on an evaluation: how models score when trained on coresets, on random subsets and on all the rows."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from coreset.errors import Option
from coreset.report.document import Document, Facts, Grid, Line, LineChart, Page, Section

# Each entry of the facts' `sizes` has the results of a purpose's coresets under this key.
_PURPOSE_KEYS = {"likeness": "coreset", "training": "training"}
_METRIC_NAMES = {"log_loss": "log loss", "auc": "AUC", "rmse": "RMSE", "bias": "bias"}
_CLASS_BIAS = "A bias of +0.1 means that the model predicts a rate 10% too high for the rarest class."
_NUMBER_BIAS = "Bias is the mean prediction less the true mean, in standard deviations of the label."

# How coresets of one size compare with random subsets.
BETTER = "better"
SAME = "no clear gain"
WORSE = "worse"
_OUTCOME_WORDS = {BETTER: "better", SAME: "about as well", WORSE: "worse"}


def evaluation_document(facts: Facts) -> Document:
    """Build the report from `Evaluation.to_dict()`. If a page was written, `report` has its path."""
    answer = _describe_answer(facts["label"], facts["sizes"])
    summary = [
        Section("Details", [facts["verdict"].removeprefix(answer).strip()]),
        Section("Scores", [_describe_method(facts)], _score_grid(facts)),
        _effective_size_section(facts, "Gain"),
        _model_section(facts),
        Section("Note", facts["notes"]),
        Section("Wrote", [facts["report"]] if facts.get("report") else []),
    ]
    return Document(facts, answer, summary, partial(_build_pages, facts))


def _build_pages(facts: Facts) -> list[Page]:
    sections = [
        Section("Scores", [_describe_method(facts), *facts["notes"]], _score_grid(facts), [_learning_curves(facts)]),
        _effective_size_section(facts, "Effective sample size"),
        _model_section(facts),
    ]
    title = f"Predicting {facts['label']} in {facts['data']}"
    return [Page(title, facts["verdict"], sections, tone="good" if _best_coreset(facts["sizes"]) else "fair")]


def _describe_method(facts: Facts) -> str:
    return (
        f"The mean {facts['metric']} of {', '.join(facts['models'])} on {facts['held_out']:,} held-out rows of "
        f"{facts['data']}, ± its standard deviation between subsets:"
    )


def _purpose_keys(sizes: list[Facts]) -> dict[str, str]:
    """Return the key of each purpose that was tried."""
    return {purpose: key for purpose, key in _PURPOSE_KEYS.items() if sizes[0][key]}


def _subset_keys(facts: Facts) -> dict[str, str]:
    """Return the key of each type of subset that was tried: the coresets, then the random subsets."""
    return _purpose_keys(facts["sizes"]) | {"random": "random"}


def _score_grid(facts: Facts) -> Grid:
    """Tabulate the mean score, with a row for each size and a column for each type of subset."""
    keys = _subset_keys(facts)
    rows = []
    for results in facts["sizes"]:
        scores = [f"{results[key]['score']:.3f} ± {results[key]['spread']:.3f}" for key in keys.values()]
        rows.append([f"{results['size']:,}", *scores])
    all_rows = facts["everything"]
    blanks = [""] * (len(keys) - 1)
    rows.append([f"all {all_rows['size']:,}", *blanks, f"{all_rows['score']:.3f}"])
    return _right_aligned_grid(rows, ["rows", *keys])


def _effective_size_section(facts: Facts, heading: str) -> Section:
    """Tabulate how many random rows score as well as each coreset, and how long training takes at each size."""
    keys = _purpose_keys(facts["sizes"])
    rows = []
    for results in facts["sizes"]:
        effective_sizes = [_format_effective_size(results[key]) for key in keys.values()]
        rows.append([f"{results['size']:,}", *effective_sizes, f"{results['coreset']['seconds']:.2f} s"])
    all_rows = facts["everything"]
    blanks = [""] * len(keys)
    rows.append([f"all {all_rows['size']:,}", *blanks, f"{all_rows['seconds']:.2f} s"])
    explanation = "The effective sample size, which is how many random rows score as well as each coreset:"
    return Section(heading, [explanation], _right_aligned_grid(rows, ["rows", *keys, "time to train"]))


def _format_effective_size(result: Facts) -> str:
    return SAME if result["outcome"] == SAME else f"{result['worth']:,}"


def _model_section(facts: Facts) -> Section:
    """Tabulate each model's own scores, with a row for each size and type of subset."""
    metric_keys = list(facts["everything"]["metrics"][facts["models"][0]])
    rows = []
    for model, results, (subset, key) in product(facts["models"], facts["sizes"], _subset_keys(facts).items()):
        metrics = results[key]["metrics"][model]
        cells = [_format_metric(name, metrics[name]) for name in metric_keys]
        rows.append([model, f"{results['size']:,}", subset, f"{results[key]['per_model'][model]:.3f}", *cells])
    header = ["model", "rows", "subset", "score", *(_METRIC_NAMES[name] for name in metric_keys)]
    explanation = _NUMBER_BIAS if "rmse" in metric_keys else _CLASS_BIAS
    return Section("Each model", [explanation], Grid(rows, header, right_aligned=[1, *range(3, len(header))]))


def _format_metric(name: str, value: float | None) -> str:
    if value is None:
        return ""
    return format(value, {"bias": "+.3f", "rmse": ",.5g"}.get(name, ".3f"))


def _right_aligned_grid(rows: Sequence[Sequence[str]], header: Sequence[str]) -> Grid:
    return Grid(rows, header, right_aligned=range(len(header)))


def _learning_curves(facts: Facts) -> LineChart:
    lines = []
    for purpose, key in _purpose_keys(facts["sizes"]).items():
        points = [{"size": results["size"], **results[key]} for results in facts["sizes"]]
        lines.append(_learning_curve(purpose, points))
    lines.append(_learning_curve("random", facts["random_curve"]))
    lines.append(_learning_curve("all rows", [facts["everything"]]))
    caption = "The bands show one standard deviation between subsets."
    return LineChart("Score by size", lines, "training rows", facts["metric"], log_x=True, caption=caption)


def _learning_curve(name: str, points: list[Facts]) -> Line:
    return Line(
        name,
        x=[point["size"] for point in points],
        y=[point["score"] for point in points],
        error=[point["spread"] for point in points],
    )


def describe_verdict(label: str, sizes: list[Facts], losses: dict[str, dict[str, list[int]]]) -> str:
    """Say whether a coreset helps, how each purpose did at each size, and which models lose under each purpose."""
    sentences = [_describe_answer(label, sizes)]
    for purpose, key in _purpose_keys(sizes).items():
        clauses = []
        for outcome, words in _OUTCOME_WORDS.items():
            if matching := [results["size"] for results in sizes if results[key]["outcome"] == outcome]:
                clauses.append(f"{words} at {_list_sizes(matching)}")
        sentences.append(f"Compared with random rows, {Option('purpose', purpose)} trains {', and '.join(clauses)}.")
        if models := [f"{model} at {_list_sizes(at)}" for model, at in losses.get(purpose, {}).items()]:
            sentences.append(f"With that purpose, some models score worse than on random rows: {'; '.join(models)}.")
    return " ".join(sentences)


def _describe_answer(label: str, sizes: list[Facts]) -> str:
    best = _best_coreset(sizes)
    if best is None:
        return f'A coreset does not help to predict "{label}": it trains no better than random rows.'
    purpose, size, effective_size = best
    return (
        f'A coreset helps to predict "{label}". In the best case, {size:,} rows chosen with '
        f"{Option('purpose', purpose)} score as well as {effective_size:,} random rows."
    )


def _best_coreset(sizes: list[Facts]) -> tuple[str, int, int] | None:
    """Return the purpose, size and effective sample size of the coreset with the largest gain, if any has one."""
    winners = [
        (purpose, results["size"], results[key]["worth"])
        for results, (purpose, key) in product(sizes, _purpose_keys(sizes).items())
        if results[key]["outcome"] == BETTER
    ]
    return max(winners, key=lambda winner: winner[2] / winner[1], default=None)


def _list_sizes(sizes: list[int]) -> str:
    *others, last = (f"{size:,}" for size in sizes)
    return f"{', '.join(others)} and {last} rows" if others else f"{last} rows"
