"""Whether a subset flatters a model: its score on the subset less its score on the dataset, in points.

    python -m benchmarks.scores --data FOLDER

The models are trained on other rows. The score is accuracy or R², as the mean of three kinds of model.
"""

import warnings

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import coreset
from benchmarks import data
from benchmarks.labelled import Labelled

SIZES = {"mnist": 1_000, "letter": 1_000, "bank_marketing": 1_000, "california_housing": 1_000, "banking77_train": 200}


def row_scores(folder, name):
    """The dataset, and each of its rows' score."""
    labelled = Labelled(folder, name, most=20_000, held_out=5_000)
    evaluator, truth = labelled.evaluator, labelled.truth
    if labelled.has_classes:
        linear, trees, neighbours = LogisticRegression(max_iter=200), ExtraTreesClassifier, KNeighborsClassifier
    else:
        linear, trees, neighbours = Ridge(), ExtraTreesRegressor, KNeighborsRegressor
    with warnings.catch_warnings(action="ignore"):
        models = [linear, trees(50, max_features="sqrt", random_state=0), neighbours(3)]
        models = [model.fit(evaluator.inputs(evaluator.test), evaluator.labels[evaluator.test]) for model in models]
    guesses = np.array([model.predict(labelled.points) for model in models])
    scores = guesses == truth if labelled.has_classes else 1 - (guesses - truth) ** 2 / truth.var()
    return labelled.table, scores.mean(0)


def score_bias(table, scores, size, seeds, **options):
    """The mean and its standard error."""
    subsets = (coreset.select(table, size, seed=seed, **options).indices for seed in range(seeds))
    gaps = [100 * (scores[rows].mean() - scores.mean()) for rows in subsets]
    return float(np.mean(gaps)), float(np.std(gaps, ddof=1) / seeds**0.5)


if __name__ == "__main__":
    folder, rows = data.parser(__doc__).parse_args().data, []
    for name in data.names_in(folder, SIZES):
        table, scores = row_scores(folder, name)
        size, label = SIZES.get(name, 1_000), data.LABELS[name]
        ways = {"with the label": {"label": label}, "without": {}, "for evaluation": {"purpose": "evaluation"}}
        found = {
            way: "{:+.2f} ± {:.2f}".format(*score_bias(table, scores, size, 30, **how)) for way, how in ways.items()
        }
        rows.append({"data": name, "rows": size, **found})
    data.print_table(rows)
