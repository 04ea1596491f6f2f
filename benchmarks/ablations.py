"""What each of the search's tuning constants earns: the measure that it serves, with its own value and another.

    python -m benchmarks.ablations --data FOLDER [NAME ...]

Energy and columns are geometric means over six tables, at 1,000 rows and at a fifth, and two seeds.
"""

import time
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd

import coreset
from benchmarks import data
from benchmarks.quality import Energy, SlicedEnergy, column_gap, in_batches, to_points
from benchmarks.scores import row_scores, score_bias
from coreset.optimize import tuning

TABLES = ["adult_train", "bank_marketing", "california_housing", "letter", "magic", "online_shoppers"]
QUICK = {"encoder": "pca", "cache": False}


@cache
def table_and_energy(folder, name):
    table = data.load(folder, name)
    return table, Energy(to_points(table))


def likeness(folder, sizes=(1_000, 0.2)):
    found = []
    for name in data.names_in(folder, TABLES):
        table, energy = table_and_energy(folder, name)
        for size, seed in ((size, seed) for size in sizes for seed in range(2)):
            start = time.process_time()
            selection = coreset.select(table, size, seed=seed, **QUICK)
            seconds, rows = time.process_time() - start, selection.indices
            found.append((energy(rows), column_gap(table, rows), selection.divergence.coreset, seconds))
    return dict(
        zip(("energy", "columns", "divergence", "processor seconds"), np.exp(np.log(found).mean(0)), strict=True)
    )


def small(folder):
    return likeness(folder, [100])


def labelled(folder):
    table = data.load(folder, "letter")
    runs = [coreset.select(table, 1_000, label=data.LABELS["letter"], seed=seed, **QUICK) for seed in range(4)]
    return {"divergence on letter, by class": np.mean([run.divergence.coreset for run in runs])}


def few_dimensions(folder):
    table = data.load(folder, "skin")
    points, rows = to_points(table), coreset.select(table, 1_000, **QUICK).indices
    return {"energy on skin": SlicedEnergy(in_batches(points))([points[rows]])}


def large(_):
    table = coreset.example(1_000_000)
    start = time.process_time()
    for seed in range(3):
        coreset.select(table, 100, seed=seed, **QUICK)
    return {"processor seconds": (time.process_time() - start) / 3}


def totals(_):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"claim": random.lognormal(0, 2, 20_000), "age": random.uniform(18, 90, 20_000)})
    means = [coreset.select(table, 200, seed=seed, **QUICK).rows["claim"].mean() for seed in range(12)]
    return {"error of a skewed total, %": 100 * (np.mean(means) / table["claim"].mean() - 1)}


def strata(_):
    table = coreset.example(24_000).to_pandas().assign(month=np.arange(24_000) % 12)
    rows = coreset.select(table, 1_200, stratify="month", **QUICK).rows
    errors = rows.groupby("month")["spend"].mean() / table.groupby("month")["spend"].mean() - 1
    return {"error of monthly means, %": 100 * float(np.sqrt((errors**2).mean()))}


def bias(folder, has_label=False):
    table, scores = row_scores(folder, "california_housing")
    label = data.LABELS["california_housing"] if has_label else None
    return {"score bias on housing": score_bias(table, scores, 1_000, 30, label=label, **QUICK)[0]}


def labelled_bias(folder):
    return bias(folder, has_label=True)


ABLATIONS = {
    "POOL_FACTOR": (6, likeness),
    "effort": (lambda size: 1, small),
    "ROWS_PER_CLUSTER": (10**6, few_dimensions),
    "PRESAMPLE_FACTOR": (10**9, large),
    "CANDIDATES_PER_SLOT": (2, likeness),
    "MAX_SHARD_SIZE": (200, likeness),
    "MIN_SEPARATE_STRATUM": (10**9, strata),
    "SWEEPS": (3, likeness),
    "INITIAL_THRESHOLD": (0, likeness),
    "MAX_WAVES": (1, likeness),
    "COLUMN_WEIGHT": (1e-6, likeness),
    "LATENT_WEIGHT": (0.02, likeness),
    "REBALANCING_LATENT_FACTOR": (1, labelled),
    "FULL_TAIL_SIZE": (0, totals),
    "ISOLATION_WEIGHT": (0, bias),
    "DISAGREEMENT_WEIGHT": (0, labelled_bias),
}

if __name__ == "__main__":
    parser = data.parser(__doc__)
    parser.add_argument("names", nargs="*", default=list(ABLATIONS))
    arguments, usual = parser.parse_args(), {}
    coreset.select(coreset.example(), 100, **QUICK)  # loads the kernels
    for name in arguments.names:
        value, measure = ABLATIONS[name]
        if measure not in usual:
            usual[measure] = measure(arguments.data)
        with patch.object(tuning, name, value):
            changed = measure(arguments.data)
        data.print_table([{name: str(getattr(tuning, name)), **usual[measure]}, {name: str(value), **changed}])
