"""Learning curves: gradient boosting on rows chosen for training, beside random, stratified and uncertainty sampling.

    python -m benchmarks.learning --data FOLDER [--sets magic letter] [--seeds 1] [--chart docs/images/learning.png]

Uncertainty sampling starts from 125 random rows and grows by a fifth at a time. It adds the rows where extra trees'
two likeliest classes are closest or, for a number, where the trees disagree most. The chart is of the first set.
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.metrics import log_loss

from benchmarks import data
from benchmarks.labelled import Labelled
from benchmarks.rivals import random_rows

SIZES = (250, 500, 1_000, 2_000, 4_000, 8_000)
_RANDOM_SEEDS = 3
_LEAST_PROBABILITY = 1e-4
_COLOURS = {"--for training": "#d9480f", "uncertainty": "#1c7ed6", "stratified": "#52606d", "random": "#9fb0c3"}


def by_uncertainty(labelled, seed):
    """Rows in the order in which they were taken, so that each size's subset is a first stretch."""
    rows = random_rows(labelled.points, SIZES[0] // 2, seed)
    while len(rows) < SIZES[-1]:
        doubt = _doubt(labelled, rows, seed)
        doubt[rows] = -np.inf
        rows = np.concatenate([rows, np.argsort(-doubt, kind="stable")[: len(rows) // 5]])
    return rows


def _doubt(labelled, rows, seed):
    kind = ExtraTreesClassifier if labelled.has_classes else ExtraTreesRegressor
    trees = kind(30, max_features="sqrt", random_state=seed).fit(labelled.points[rows], labelled.truth[rows])
    if not labelled.has_classes:
        return np.std([tree.predict(labelled.points) for tree in trees.estimators_], 0)
    likeliest = np.sort(trees.predict_proba(labelled.points))
    return likeliest[:, -2] - likeliest[:, -1]


def marks(labelled, rows):
    """Accuracy and log loss for classes, and R² for a number."""
    evaluator = labelled.evaluator
    model = clone(evaluator.models["boosting"]).fit(labelled.points[rows], labelled.truth[rows])
    points, truth = evaluator.inputs(evaluator.test), evaluator.labels[evaluator.test]
    if not labelled.has_classes:
        return {"R²": model.score(points, truth)}
    probabilities = np.full((len(truth), evaluator.labels.max() + 1), _LEAST_PROBABILITY)
    probabilities[:, model.classes_] += model.predict_proba(points)
    probabilities /= probabilities.sum(1, keepdims=True)
    loss = log_loss(truth, probabilities, labels=range(probabilities.shape[1]))
    return {"accuracy": np.mean(probabilities.argmax(1) == truth), "log loss": loss}


def curves(labelled, seeds):
    """By measure, then by way to choose: the mean at each size."""
    orders = [by_uncertainty(labelled, seed) for seed in range(seeds)]
    ways = {
        "--for training": lambda size: [labelled.coreset(size, seed, purpose="training") for seed in range(seeds)],
        "uncertainty": lambda size: [order[:size] for order in orders],
        "stratified": lambda size: [labelled.random(size, seed) for seed in range(_RANDOM_SEEDS)],
        "random": lambda size: [random_rows(labelled.points, size, seed) for seed in range(_RANDOM_SEEDS)],
    }
    found = {}
    for way, subsets in ways.items():
        for size in SIZES:
            runs = [marks(labelled, rows) for rows in subsets(size)]
            for measure in runs[0]:
                found.setdefault(measure, {}).setdefault(way, []).append(float(np.mean([run[measure] for run in runs])))
    return found


def draw(title, measure, ways, path):
    figure = Figure(figsize=(5.2, 3.1), layout="constrained")
    axes = figure.subplots()
    for way, scores in ways.items():
        axes.plot(SIZES, scores, marker="o", markersize=4, label=way, color=_COLOURS[way])
    axes.set(xscale="log", xlabel="training rows", ylabel=f"held-out {measure}", title=title)
    axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = data.parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=data.LABELS, default=["california_housing", "magic", "letter"])
    parser.add_argument("--seeds", type=int, default=1, help="of the coresets and of uncertainty sampling")
    parser.add_argument("--chart", help="a PNG file to draw")
    given = parser.parse_args()
    for place, name in enumerate(data.names_in(given.data, given.sets)):
        found = curves(Labelled(given.data, name, boosting=True), given.seeds)
        headings = [f"{size:,}" for size in SIZES]
        for measure, ways in found.items():
            rows = [{f"{name}, {measure}": way} | dict(zip(headings, ways[way], strict=True)) for way in ways]
            data.print_table(rows)
        if given.chart and place == 0:
            draw(f"Gradient boosting on {name.replace('_', ' ')}", *next(iter(found.items())), given.chart)


if __name__ == "__main__":
    main()
