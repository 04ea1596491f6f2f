"""The report on an evaluation: how models score when trained on coresets, on random subsets and on all the rows."""

from collections.abc import Sequence
from functools import partial
from itertools import product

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


def evaluation_document(facts: Facts) -> Document:
    """Build the report from `Evaluation.to_dict()`. If a page was written, `report` has its path."""
    summary = [
        Section("Method", [_describe_method(facts)]),
        Section("Scores", grid=_score_grid(facts)),
        Section("Worth", grid=_effective_size_grid(facts)),
        _model_section(facts),
        Section("Verdict", [facts["verdict"]]),
        Section("Note", facts["notes"]),
        Section("Wrote", [facts["report"]] if facts.get("report") else []),
    ]
    return Document(facts, f"{_title(facts)}.", summary, partial(_build_pages, facts))


def _build_pages(facts: Facts) -> list[Page]:
    sections = [
        Section("Scores", [_describe_method(facts), *facts["notes"]], _score_grid(facts), [_learning_curves(facts)]),
        Section("Worth", grid=_effective_size_grid(facts)),
        _model_section(facts),
    ]
    outcomes = [results[key]["outcome"] for results in facts["sizes"] for key in _purpose_keys(facts).values()]
    return [Page(_title(facts), facts["verdict"], sections, tone="good" if BETTER in outcomes else "fair")]


def _title(facts: Facts) -> str:
    return f"Predicting {facts['label']} in {facts['data']}"


def _describe_method(facts: Facts) -> str:
    return (
        f"The mean {facts['metric']} of {', '.join(facts['models'])}, on {facts['held_out']:,} rows held out at "
        "random, ± its standard deviation between subsets. Worth is how many random rows score as well as a coreset."
    )


def _purpose_keys(facts: Facts) -> dict[str, str]:
    """Return the key of each purpose that was tried."""
    return {purpose: key for purpose, key in _PURPOSE_KEYS.items() if facts["sizes"][0][key]}


def _subset_keys(facts: Facts) -> dict[str, str]:
    """Return the key of each type of subset that was tried: the coresets, then the random subsets."""
    return _purpose_keys(facts) | {"random": "random"}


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


def _effective_size_grid(facts: Facts) -> Grid:
    """Tabulate how many random rows score as well as each coreset, and how long training takes at each size."""
    keys = _purpose_keys(facts)
    rows = []
    for results in facts["sizes"]:
        effective_sizes = [_format_effective_size(results[key]) for key in keys.values()]
        rows.append([f"{results['size']:,}", *effective_sizes, f"{results['coreset']['seconds']:.2f} s"])
    all_rows = facts["everything"]
    blanks = [""] * len(keys)
    rows.append([f"all {all_rows['size']:,}", *blanks, f"{all_rows['seconds']:.2f} s"])
    return _right_aligned_grid(rows, ["rows", *keys, "time to train"])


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
    for purpose, key in _purpose_keys(facts).items():
        points = [{"size": results["size"], **results[key]} for results in facts["sizes"]]
        lines.append(_learning_curve(purpose, points))
    lines.append(_learning_curve("random", facts["random_curve"]))
    lines.append(_learning_curve("all rows", [facts["everything"]]))
    caption = "Bands reach one standard deviation between subsets."
    return LineChart("Score by size", lines, "training rows", facts["metric"], log_x=True, caption=caption)


def _learning_curve(name: str, points: list[Facts]) -> Line:
    return Line(
        name,
        x=[point["size"] for point in points],
        y=[point["score"] for point in points],
        error=[point["spread"] for point in points],
    )


def describe_outcomes(purpose: str, outcomes: dict[int, str]) -> str:
    """Say in one sentence how a purpose did at each size."""
    better = _list_sizes(outcomes, BETTER)
    same = _list_sizes(outcomes, SAME)
    worse = _list_sizes(outcomes, WORSE)
    if better:
        clauses = [f"A coreset --for {purpose} trains better than random rows at {better} rows"]
    else:
        clauses = [f"A coreset --for {purpose} trains no better than random rows, beyond noise"]
    if better and same:
        clauses.append(f"at {same} the gain is within noise")
    if worse:
        clauses.append(f"at {worse} it is worse")
    return "; ".join(clauses) + "."


def describe_losses(purpose: str, losses: dict[str, list[int]]) -> str:
    """Name the models that score worse than on random rows, and the sizes at which they do."""
    models = [f"{model} at {', '.join(f'{size:,}' for size in sizes)} rows" for model, sizes in losses.items()]
    return f"With --for {purpose}, these models score worse than on random rows: {'; '.join(models)}."


def _list_sizes(outcomes: dict[int, str], wanted: str) -> str:
    return ", ".join(f"{size:,}" for size, outcome in outcomes.items() if outcome == wanted)
