"""How many random rows a coreset is worth for training, beside other ways to choose.

    python -m benchmarks.training --data FOLDER [--parts worth ranking split jobs] [--sizes 1000] [--seeds 3]

worth    each model's score (boosting, linear, extra trees, 3-NN), read off the curve of stratified random rows
ranking  the rank correlation of a small grid's scores, trained on the subset, with those trained on every row
split    a model's score on `split`'s test part less its score on a random one, in points
jobs     the time to choose 1,000 rows for training with one job and with two
"""

import time
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import gmean, spearmanr
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.neighbors import KNeighborsClassifier

import coreset
from benchmarks import data, rivals
from benchmarks.labelled import Labelled
from benchmarks.quality import column_distance
from coreset.evaluation.evaluator import Evaluator

_RIVALS = {"twinning": rivals.twinning_rows, "k-means": rivals.kmeans_rows, "facility": rivals.facility_rows}
_PURPOSES = ("training", "likeness")
_MODELS = ("boosting", "linear", "extra trees", "3-NN")


@cache
def _labelled(folder, name):
    return Labelled(folder, name, most=20_000, boosting=True)


@cache
def _coresets(labelled, size, purpose, seeds):
    return [labelled.coreset(size, seed, purpose=purpose) for seed in range(seeds)]


def worth(given):
    for size in given.sizes:
        found = {name: _labelled(given.data, name) for name in data.names_in(given.data, given.sets)}
        rows = {name: _worths(labelled, size, given) for name, labelled in found.items() if size < len(labelled.table)}
        _print_with_mean(f"worth of {size:,} rows", rows, gmean)


def _worths(labelled, size, given):
    """Each model's for training, then the geometric mean over the models for each way to choose."""
    ways = {purpose: _coresets(labelled, size, purpose, given.seeds) for purpose in _PURPOSES}
    if given.rivals:
        ways |= {name: [choose(labelled.points_with_label(), size)] for name, choose in _RIVALS.items()}
    found = {way: labelled.worth(subsets) for way, subsets in ways.items()}
    by_model = {model: found["training"].get(model, np.nan) for model in _MODELS}
    return by_model | {way: float(gmean(list(worths.values()))) for way, worths in found.items()}


def ranking(given, size=1_000):
    names = data.names_in(given.data, given.sets)
    rows = {name: _correlations(_labelled(given.data, name), size, given.seeds) for name in names}
    _print_with_mean("rank correlation", rows, np.mean)


def _correlations(labelled, size, seeds):
    trees = ExtraTreesClassifier if labelled.has_classes else ExtraTreesRegressor
    grid = {
        (leaf, share): trees(15, min_samples_leaf=leaf, max_features=share, random_state=0)
        for leaf in (1, 4, 16)
        for share in (0.05, 0.15, 0.4)
    }
    evaluator = replace(labelled.evaluator, models=grid)
    full = evaluator.fit_and_score(np.arange(len(labelled.table)))[0]
    ways = {purpose: _coresets(labelled, size, purpose, seeds) for purpose in _PURPOSES}
    ways["random"] = [labelled.random(size, seed) for seed in range(seeds)]
    return {
        way: float(np.mean([spearmanr(evaluator.fit_and_score(rows)[0], full)[0] for rows in subsets]))
        for way, subsets in ways.items()
    }


def jobs(given, size=1_000):
    rows = []
    for name in data.names_in(given.data, given.sets):
        options = {"label": data.LABELS[name], "purpose": "training", "cache": False}
        table, seconds, chosen = data.load(given.data, name), {}, []
        coreset.select(table.sample(1_000, random_state=0), 31, **options)  # This loads the libraries and the kernels.
        for run, count in {"one job": 1, "two jobs": 2, "two jobs again": 2}.items():
            start = time.perf_counter()
            chosen.append(coreset.select(table, size, jobs=count, **options).indices)
            seconds[run] = time.perf_counter() - start
        # The second run with two jobs finds the first one's worker process still alive.
        speed_ups = {f"speed-up, {run}": seconds["one job"] / seconds[run] for run in list(seconds)[1:]}
        are_same = all(np.array_equal(indices, chosen[0]) for indices in chosen)
        rows.append({"jobs": name, "one job, s": seconds["one job"], **speed_ups, "same rows": are_same})
    data.print_table(rows, digits=2)


def _print_with_mean(title, rows, mean):
    means = {key: float(mean(column.dropna())) for key, column in pd.DataFrame(rows.values()).items()}
    data.print_table([{title: name, **row} for name, row in (rows | {"mean": means}).items()])


def split(folder, seeds=30):
    rows = []
    for name in data.names_in(folder, ["letter", "magic"]):
        labelled, gaps = Labelled(folder, name, held_out=1), []
        every, models = (
            np.arange(len(labelled.table)),
            {"3-NN": KNeighborsClassifier(3), "extra trees": ExtraTreesClassifier(30)},
        )
        ours = [coreset.split(labelled.table, 0.2, label=labelled.label, seed=seed).test for seed in range(seeds)]
        for tests in (ours, [rivals.random_rows(every, len(ours[0]), seed) for seed in range(seeds)]):
            evaluators = [
                Evaluator(models, labelled.points.__getitem__, labelled.truth, test, "accuracy") for test in tests
            ]
            gaps.append(
                100
                * np.mean(
                    [evaluator.fit_and_score(np.setdiff1d(every, evaluator.test))[0] for evaluator in evaluators], 0
                )
            )
        columns = float(np.mean([column_distance(labelled.table, test) for test in ours[:5]]))
        rows.append(
            {
                "split less random": name,
                **dict(zip(models, (gaps[0] - gaps[1]).tolist(), strict=True)),
                "column gaps": columns,
            }
        )
    data.print_table(rows, digits=2)


if __name__ == "__main__":
    parser = data.parser(__doc__)
    parts = {"worth": worth, "ranking": ranking, "split": split, "jobs": jobs}
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000])
    parser.add_argument("--sets", nargs="+", choices=data.LABELS, default=list(data.LABELS), help="of all but split")
    parser.add_argument("--seeds", type=int, default=3, help="of worth and ranking")
    parser.add_argument("--no-rivals", dest="rivals", action="store_false", help="they take most of the time")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.data if part == "split" else arguments)
