"""How often 95% intervals hold the truth, and what 300 checked rows are worth beside ppi-python's random ones.

python -m benchmarks.estimates --data FOLDER [--seeds 1000] [--only coverage|worth]
"""

from collections import defaultdict

import numpy as np
from scipy.stats import gmean

import coreset
from benchmarks.audits import TABLES, audit_of
from benchmarks.data import names_in, parser, print_table

SIZE, KEPT, LEAST_SLICE = 300, 40, 30


def settings_of(audit):
    """The kept rows are the most doubtful, and a third of the model's mistakes are excluded."""
    kept = np.argsort(audit.pool["confidence"].to_numpy(), kind="stable")[:KEPT]
    excluded = np.setdiff1d(np.flatnonzero(audit.wrong)[::3], kept)
    return {
        "equal chances": {},
        "`--certainty`": {"certainty": "confidence"},
        "classes, kept, excluded": {"label": "predicted", "keep_rows": kept, "exclude_rows": excluded},
    }


def draws(audit, seeds, **options):
    model = coreset.fit(audit.pool, encoder="pca", cache=False)
    for seed in range(seeds):
        yield coreset.select(audit.pool, SIZE, purpose="evaluation", model=model, trials=1, seed=seed, **options)


def coverage(audit, seeds, options):
    """For each question, in per cent. A slice's is the least of those that mostly get 30 rows, when they do."""
    is_covered = np.ones(len(audit.pool), bool)
    is_covered[options.get("exclude_rows", [])] = False
    numbers = {"rate": audit.wrong, "log loss": audit.loss, "skewed column": audit.amount}
    numbers["difference"] = audit.wrong.astype(float) - audit.other_wrong
    truths = {name: values[is_covered].mean() for name, values in numbers.items()}
    for name, values in numbers.items():
        truths |= {(name, part): values[is_covered & (audit.slices == part)].mean() for part in set(audit.slices)}
    truths["total"] = audit.wrong[is_covered].sum()
    hits = defaultdict(list)
    for sample in draws(audit, seeds, **options):
        for question, found in estimates_from(sample, audit):
            hits[question].append(found.low <= truths[question] <= found.high)
    shares = {question: 100 * np.mean(held) for question, held in hits.items() if len(held) > seeds / 2}
    least = {name: min(share for key, share in shares.items() if key[0] == name) for name in numbers}
    return {name: shares[name] for name in (*numbers, "total")} | {f"slice: {name}": least[name] for name in numbers}


def estimates_from(sample, audit):
    rows = sample.indices
    by = audit.slices[rows]
    yield "total", sample.estimate(audit.wrong[rows], total=True)
    for name, found in {
        "rate": sample.estimate(audit.wrong[rows], by=by),
        "log loss": sample.estimate(audit.loss[rows], by=by),
        "skewed column": sample.estimate(audit.amount[rows], by=by),
        "difference": sample.estimate(audit.wrong[rows], minus=audit.other_wrong[rows], by=by),
    }.items():
        yield name, found
        yield from (((name, part), sliced) for part, sliced in found.slices.items() if sliced.rows >= LEAST_SLICE)


def ppi_intervals(audit, seeds):
    """Random rows, corrected by the model's confidence in the others (PPI++)."""
    from ppi_py import ppi_mean_ci

    doubt, wrong = 1 - audit.pool["confidence"].to_numpy(), audit.wrong.astype(float)
    for seed in range(seeds):
        rows, others = np.split(np.random.default_rng(seed).permutation(len(wrong)), [SIZE])
        yield np.ravel(ppi_mean_ci(wrong[rows], doubt[rows], doubt[others], alpha=0.05))


def our_intervals(audit, seeds, **options):
    for sample in draws(audit, seeds, **options):
        found = sample.estimate(audit.wrong[sample.indices])
        yield found.low, found.high


def worth(audit, intervals):
    """The random rows whose textbook interval is as narrow, over 300, and the coverage in per cent."""
    low, high = np.array(list(intervals)).T
    rate, total = audit.wrong.mean(), len(audit.wrong)
    unbounded = rate * (1 - rate) * (2 * 1.96 / (high - low).mean()) ** 2
    return unbounded / (1 + unbounded / total) / SIZE, 100 * np.mean((low <= rate) & (rate <= high))


def print_worth(audits, seeds):
    ways = {
        "ppi-python on random rows": ppi_intervals,
        "`--for evaluation`": our_intervals,
        "with `--certainty`": lambda audit, seeds: our_intervals(audit, seeds, certainty="confidence"),
    }
    rows = []
    for way, intervals in ways.items():
        found = {name: worth(audit, intervals(audit, seeds)) for name, audit in audits.items()}
        cells = {name: f"{times:.2f} ({covered:.1f}%)" for name, (times, covered) in found.items()}
        rows.append({"way": way, **cells, "geometric mean": gmean([times for times, _ in found.values()])})
    print_table(rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=1_000)
    arguments.add_argument("--only", choices=("coverage", "worth"))
    given = arguments.parse_args()
    audits = {name: audit_of(given.data, name) for name in names_in(given.data, TABLES)}
    if given.only != "coverage":
        print_worth(audits, given.seeds)
    if given.only != "worth":
        print_table(
            [
                {"table": name, "setting": setting, **coverage(audit, given.seeds, options)}
                for name, audit in audits.items()
                for setting, options in settings_of(audit).items()
            ]
        )


if __name__ == "__main__":
    main()
