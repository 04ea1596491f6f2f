"""`--within 1%`, checked by pandas and SciPy: the size, the largest gap, the random rows that it takes, and the cost.

python -m benchmarks.within --data FOLDER
"""

import time

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import coreset
from benchmarks.data import LABELS, load, names_in, parser, print_table

TOLERANCE, RANDOM_SAMPLES = 0.01, 9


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
    """Free text has no such gap. Missing numbers come last."""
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
    """The cost is against one run at the size that was found. Both have their model from the cache."""
    timed(table, size=100)
    found, seconds = timed(table, within=TOLERANCE)
    checked = comparable(table)
    needed = random_rows(checked)
    return {
        "size": len(found),
        "largest gap, %": 100 * largest_gap(checked, found.indices),
        "random rows": needed,
        "as reported": found.within.random_rows,
        "size / random": len(found) / needed,
        "cost in runs": seconds / timed(table, size=len(found))[1],
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("tables", nargs="*", default=[name for name in LABELS if name != "generated"])
    given = arguments.parse_args()
    print_table([{"table": name, **measure(load(given.data, name))} for name in names_in(given.data, given.tables)])


if __name__ == "__main__":
    main()
