"""The error of the columns' means, and so of their totals, as a share of a random sample's.

    python -m benchmarks.means --data FOLDER [--size 5000] [--parts whole groups]

whole   the mean of each numeric column over the whole table
groups  its mean within each value of one category, without and with `stratify` on that category

Errors are root mean squares over ten seeds. A random sample's is the textbook one, for drawing without replacement.
"""

import numpy as np

import coreset
from benchmarks import data

SETS = ["adult_train", "bank_marketing", "california_housing", "skin"]
GROUP_COLUMNS = {
    "adult_train": "occupation",
    "bank_marketing": "job",
    "california_housing": "ocean_proximity",
    "generated": "region",
}
SEEDS = 10
MIN_GROUP_ROWS = 32  # Smaller strata are not matched by themselves.


def error_shares(table, size):
    numbers = table.select_dtypes("number")
    subsets = (coreset.select(table, size, seed=seed).indices for seed in range(SEEDS))
    errors = np.array([numbers.iloc[rows].mean() - numbers.mean() for rows in subsets])
    return np.sqrt((errors**2).mean(0)) / (numbers.std() * np.sqrt(1 / size - 1 / len(table)))


def group_error_share(table, column, size, **options):
    """Return the median over the numeric columns and the groups."""
    names = list(table.select_dtypes("number"))
    groups = table.groupby(column)[names]
    expected_rows = groups.size() * size / len(table)
    subsets = (table.iloc[coreset.select(table, size, seed=seed, **options).indices] for seed in range(SEEDS))
    squares = sum((subset.groupby(column)[names].mean() - groups.mean()) ** 2 for subset in subsets) / SEEDS
    random_errors = groups.std().mul(np.sqrt(1 / expected_rows - 1 / groups.size()), axis=0)
    return float(np.nanmedian((np.sqrt(squares) / random_errors)[expected_rows >= MIN_GROUP_ROWS]))


def whole_table(folder, size):
    for name in data.names_in(folder, SETS):
        shares = error_shares(data.load(folder, name), size)
        yield {"data": name, "median": shares.median(), "worst": shares.max(), "worst column": shares.idxmax()}


def by_group(folder, size):
    for name in data.names_in(folder, [name for name in SETS if name in GROUP_COLUMNS]):
        table, column = data.load(folder, name), GROUP_COLUMNS[name]
        yield {
            "data": name,
            "by": column,
            "default": group_error_share(table, column, size),
            "stratified": group_error_share(table, column, size, stratify=column),
        }


if __name__ == "__main__":
    parts = {"whole": whole_table, "groups": by_group}
    parser = data.parser(__doc__)
    parser.add_argument("--size", type=int, default=5_000)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        data.print_table(list(parts[part](arguments.data, arguments.size)), digits=2)
