"""Whether `compare` catches damage to a few rows, and lets undamaged samples pass.

    python -m benchmarks.gate --data FOLDER [alarms] [damage]

P is 10,000 random rows of a table, and each Q is drawn from its other rows. Every option has its default.
"""

import numpy as np

import coreset
from benchmarks import data

SETS = ("adult_train", "bank_marketing", "credit_default")
DATASET_ROWS = 10_000
DRAWS = {200: 300, 1_000: 100, 5_000: 50, 20_000: 20}  # undamaged samples of each size
DAMAGED_SHARE, DAMAGED_DRAWS = 0.04, 2  # draws for each column
random = np.random.default_rng(0)


class Bench:
    """A table gains a column of 25 equally common carriers, so that each table has a level of 4% to lose."""

    def __init__(self, folder, name):
        table = data.load(folder, name).sample(frac=1, random_state=0, ignore_index=True)
        table["carrier"] = random.choice([f"carrier {letter}" for letter in "abcdefghijklmnopqrstuvwxy"], len(table))
        dataset, self.pool = table[:DATASET_ROWS], table[DATASET_ROWS:]
        self.model = coreset.fit(dataset)
        self.numbers = list(table.select_dtypes("number"))
        self.complete = [column for column in table if not (table[column].isna() | table[column].eq("?")).any()]
        self.words = [column for column in table if column not in self.numbers]

    def draw(self, size):
        return self.pool.sample(size, random_state=random)

    def drifts(self, other):
        return coreset.compare(self.model, other).drift


def overwrite(table, column, values):
    """In 4% of the rows, among those that it changes: a zero is the same in any unit."""
    cells = table[column]
    changeable = np.flatnonzero(cells.ne(values) & cells.notna())
    rows = random.permutation(changeable)[: round(DAMAGED_SHARE * len(table))]
    return table.assign(**{column: cells.mask(np.isin(np.arange(len(table)), rows), values)})


def damaged(bench, size):
    """Each kind of damage, with the column that it hit and the table."""
    for column in bench.numbers:
        table = bench.draw(size)
        yield "times 1,000", column, overwrite(table, column, table[column] * 1_000)
        yield "set to -999", column, overwrite(table, column, -999)
    for column in bench.complete:
        yield "missing", column, overwrite(bench.draw(size), column, np.nan)
    for column in bench.words:
        yield "new level", column, overwrite(bench.draw(size), column, "other feed")
    for level in bench.pool["carrier"].unique()[:5]:
        table = bench.draw(size)
        yield "lost level", "carrier", table[table["carrier"] != level]


def alarms(benches):
    rows = []
    for name, bench in benches.items():
        found = {size: sum(bench.drifts(bench.draw(size)) for _ in range(draws)) for size, draws in DRAWS.items()}
        rows.append({"called drift": name, **{f"{size:,} rows": f"{found[size]} of {DRAWS[size]}" for size in DRAWS}})
    data.print_table(rows)


def damage(benches):
    rows, missed = [], set()
    for size in (200, 1_000, 5_000):
        for name, bench in benches.items():
            caught = {}
            for kind, column, table in (case for _ in range(DAMAGED_DRAWS) for case in damaged(bench, size)):
                caught.setdefault(kind, []).append(bench.drifts(table))
                missed |= set() if caught[kind][-1] else {f"{name}, {size:,} rows: {column} {kind}"}
            counts = {kind: f"{sum(hits)} of {len(hits)}" for kind, hits in caught.items()}
            rows.append({"caught": name, "rows": size, **counts})
    data.print_table(rows)
    print("Missed:", *sorted(missed), sep="\n")


if __name__ == "__main__":
    parts, parser = {part.__name__: part for part in (alarms, damage)}, data.parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all unless told")
    parser.add_argument("--sets", nargs="+", default=SETS, help="the data sets to run on")
    arguments = parser.parse_args()
    benches = {name: Bench(arguments.data, name) for name in data.names_in(arguments.data, arguments.sets)}
    for part in arguments.parts or parts:
        parts[part](benches)
