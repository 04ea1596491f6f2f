"""The error of the columns' means, and so of their totals, as a share of a random sample's.

    python -m benchmarks.means --data FOLDER [--size 5000]

Errors are root mean squares over ten seeds. A random sample's is the textbook one, for drawing without replacement.
"""

import numpy as np

import coreset
from benchmarks import data

SETS = ["adult_train", "bank_marketing", "california_housing", "skin"]


def error_shares(table, size, seeds=10):
    numbers = table.select_dtypes("number")
    subsets = (coreset.select(table, size, seed=seed).indices for seed in range(seeds))
    errors = np.array([numbers.iloc[rows].mean() - numbers.mean() for rows in subsets])
    return np.sqrt((errors**2).mean(0)) / (numbers.std() * np.sqrt(1 / size - 1 / len(table)))


if __name__ == "__main__":
    parser = data.parser(__doc__)
    parser.add_argument("--size", type=int, default=5_000)
    arguments, rows = parser.parse_args(), []
    for name in data.names_in(arguments.data, SETS):
        shares = error_shares(data.load(arguments.data, name), arguments.size)
        rows.append({"data": name, "median": shares.median(), "worst": shares.max(), "worst column": shares.idxmax()})
    data.print_table(rows, digits=2)
