"""`--within 1%`, checked by SciPy: the size, the largest distance, the random rows that it takes, and the cost.

python -m benchmarks.within --data FOLDER
"""

import time

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import coreset
from benchmarks.data import LABELS, load, names_in, parser, print_table

TOLERANCE, SEEDS, RANDOM_SAMPLES = 0.01, 3, 9


def largest_gap(table, rows):
    """Kolmogorov-Smirnov for numbers, and total variation for categories, which come as their codes."""
    gaps = []
    for _, cells in table.items():
        if isinstance(cells.dtype, pd.CategoricalDtype):
            shares = cells.iloc[rows].value_counts(normalize=True) - cells.value_counts(normalize=True)
            gaps.append(shares.abs().sum() / 2)
        else:
            gaps.append(ks_2samp(cells.iloc[rows], cells, method="asymp").statistic)
    return max(gaps)


def comparable(table):
    """Free text has no such distance. Missing numbers come last."""
    table = table.drop(columns="text", errors="ignore")
    numbers = table.select_dtypes("number").astype(float).fillna(np.inf)
    return numbers.join(table.drop(columns=numbers.columns).fillna("").astype("category"))


def random_rows(table):
    """The size at which the median random sample meets the tolerance, by bisection."""
    orders = [np.random.default_rng(seed).permutation(len(table)) for seed in range(RANDOM_SAMPLES)]
    low, high = 100, len(table)
    while high > 1.04 * low:
        size = round((low * high) ** 0.5)
        if np.median([largest_gap(table, order[:size]) for order in orders]) <= TOLERANCE:
            high = size
        else:
            low = size
    return high


def timed(table, **options):
    start = time.process_time()
    return coreset.select(table, encoder="pca", **options), time.process_time() - start


def measure(table):
    """Over several seeds. The cost is against runs at the sizes that were found, and all have their model cached."""
    timed(table, size=100)
    found, seconds = zip(*(timed(table, within=TOLERANCE, seed=seed) for seed in range(SEEDS)), strict=True)
    sizes, checked = sorted(map(len, found)), comparable(table)
    needed = random_rows(checked)
    return {
        "size": f"{sizes[0]:,} to {sizes[-1]:,}",
        "largest gap, %": 100 * max(largest_gap(checked, selection.indices) for selection in found),
        "random rows": needed,
        "as reported": found[0].within.random_rows,
        "largest size / random": sizes[-1] / needed,
        "cost in runs": sum(seconds) / sum(timed(table, size=size)[1] for size in sizes),
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("tables", nargs="*", default=[name for name in LABELS if name != "generated"])
    given = arguments.parse_args()
    print_table([{"table": name, **measure(load(given.data, name))} for name in names_in(given.data, given.tables)])


if __name__ == "__main__":
    main()
