"""Measure what each of the search's tuning constants earns, by running with its own value and with another.

    python -m benchmarks.ablations --data FOLDER [NAME ...]

The energy and the column distances are geometric means over six tables, two sizes (1,000 rows and 20%) and two seeds.
"""

import time
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

import coreset
from benchmarks import data
from benchmarks.quality import Energy, SlicedEnergy, column_distance, in_batches, to_points
from benchmarks.scores import row_scores, score_bias
from coreset.optimize import tuning

TABLES = ["adult_train", "bank_marketing", "california_housing", "letter", "magic", "online_shoppers"]
QUICK = {"encoder": "pca", "cache": False}


@cache
def table_and_energy(folder, name):
    table = data.load(folder, name)
    return table, Energy(to_points(table))


def likeness(folder, sizes=(1_000, 0.2)):
    """Return the quality and the time of the default selection on the public tables."""
    runs = []
    for name in data.names_in(folder, TABLES):
        table, energy = table_and_energy(folder, name)
        for size, seed in product(sizes, range(2)):
            start = time.process_time()
            selection = coreset.select(table, size, seed=seed, **QUICK)
            seconds, rows = time.process_time() - start, selection.indices
            runs.append((energy(rows), column_distance(table, rows), selection.divergence.coreset, seconds))
    geometric_means = np.exp(np.log(runs).mean(0))
    return dict(zip(("energy", "columns", "divergence", "processor seconds"), geometric_means, strict=True))


def small_subset(folder):
    return likeness(folder, [100])


def divergence_by_class(folder):
    table = data.load(folder, "letter")
    runs = [coreset.select(table, 1_000, label=data.LABELS["letter"], seed=seed, **QUICK) for seed in range(4)]
    return {"divergence on letter, by class": np.mean([run.divergence.coreset for run in runs])}


def few_dimensions(folder):
    table = data.load(folder, "skin")
    points, rows = to_points(table), coreset.select(table, 1_000, **QUICK).indices
    return {"energy on skin": SlicedEnergy(in_batches(points))([points[rows]])}


def large_dataset(_):
    table = coreset.example(1_000_000)
    start = time.process_time()
    for seed in range(3):
        coreset.select(table, 100, seed=seed, **QUICK)
    return {"processor seconds": (time.process_time() - start) / 3}


def skewed_total(_):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"claim": rng.lognormal(0, 2, 20_000), "age": rng.uniform(18, 90, 20_000)})
    means = [coreset.select(table, 200, seed=seed, **QUICK).rows["claim"].mean() for seed in range(12)]
    return {"error of a skewed total, %": 100 * (np.mean(means) / table["claim"].mean() - 1)}


def means_by_stratum(_):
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


# For each constant, the other value to try and the function that measures what the constant serves.
ABLATIONS = {
    "POOL_FACTOR": (6, likeness),
    "SMALL_SIZE": (0, small_subset),
    "ROWS_PER_CLUSTER": (10**6, few_dimensions),
    "PRESAMPLE_FACTOR": (10**9, large_dataset),
    "CANDIDATES_PER_SLOT": (2, likeness),
    "MAX_SHARD_SIZE": (200, likeness),
    "MIN_SEPARATE_STRATUM": (10**9, means_by_stratum),
    "SWEEPS": (3, likeness),
    "INITIAL_THRESHOLD": (0, likeness),
    "WAVE_DIVISOR": (1, likeness),
    "EARLY_SHARE": (0.65, likeness),
    "COLUMN_WEIGHT": (1e-6, likeness),
    "LATENT_WEIGHT": (0.02, likeness),
    "REBALANCING_LATENT_FACTOR": (1, divergence_by_class),
    "FULL_TAIL_SIZE": (0, skewed_total),
    "ISOLATION_WEIGHT": (0, bias),
    "DISAGREEMENT_WEIGHT": (0, labelled_bias),
}

if __name__ == "__main__":
    parser = data.parser(__doc__)
    parser.add_argument("names", nargs="*", default=list(ABLATIONS))
    arguments = parser.parse_args()
    baselines = {}
    coreset.select(coreset.example(), 100, **QUICK)  # Load the kernels before anything is timed.
    for name in arguments.names:
        value, measure = ABLATIONS[name]
        if measure not in baselines:
            baselines[measure] = measure(arguments.data)
        with patch.object(tuning, name, value):
            changed = measure(arguments.data)
        data.print_table([{name: str(getattr(tuning, name)), **baselines[measure]}, {name: str(value), **changed}])
