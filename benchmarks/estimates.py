"""How often 95% confidence intervals cover the truth, and the effective size of samples beside their peers.

python -m benchmarks.estimates --data FOLDER [--seeds 400] [--only worth|coverage|rare|audit|top-up]
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.stats import gamma, gmean
from sklearn import metrics

import coreset
from benchmarks.audits import TABLES, audit_of, invoices, overstate
from benchmarks.data import names_in, parser, print_table
from coreset.estimation.estimate import estimate_values
from coreset.model.fitting import load_or_fit
from coreset.options import parse_options
from coreset.runtime.context import running
from coreset.sampling.problem import build_problem
from coreset.sampling.purposes.evaluation import PURPOSE
from coreset.sampling.select import OPTIONS, _resolve_constraints

SIZE, AUDIT_SIZE, KEPT, MIN_SLICE_ROWS = 300, 200, 40, 30
ERROR_PATTERNS = 20


def draws(pool, size, seeds, **keywords):
    """Yield the rows and the design that `select` gives for each seed, without repeating what no seed affects."""
    options = parse_options(
        {"purpose": "evaluation", "encoder": "pca", "cache": False, "trials": 1, **keywords}, *OPTIONS
    )
    with running(options.resources):
        dataset = PURPOSE.open(pool, options)
        constraints, model, problem = _resolve_constraints(dataset, options), load_or_fit(dataset, options), None
        for seed in range(seeds):
            if problem is None or options.constraints.unique:
                options = replace(options, search=replace(options.search, seed=seed))
                problem = build_problem(dataset, model, size, constraints, options, PURPOSE.constrain)
            sample = PURPOSE.select(replace(problem, seed=(seed,)))
            yield sample.chosen.rows, sample.design


def settings_of(audit):
    """The kept rows are the least confident, and a third of the model's mistakes are excluded."""
    kept = np.argsort(audit.pool["confidence"].to_numpy(), kind="stable")[:KEPT]
    excluded = np.setdiff1d(np.flatnonzero(audit.wrong)[::3], kept)
    return {
        "equal probabilities": {},
        "`--certainty`": {"certainty": "confidence"},
        "classes, kept, excluded": {"label": "predicted", "keep_rows": kept, "exclude_rows": excluded},
    }


def questions_of(audit):
    """For each question: the values, the options of `estimate`, and a function that gives the truth for some rows."""
    truth, predicted, other = audit.truth, audit.pool["predicted"].to_numpy(), audit.other_predicted
    average = "binary" if truth.max() == 1 else "macro"

    def mean(values, **options):
        return (
            values,
            options,
            lambda rows: values[rows].mean() - options.get("minus", np.zeros(len(values)))[rows].mean(),
        )

    def metric(name, function, *models, labels=truth):
        options = {"metric": name, **dict(zip(("predicted", "minus"), models, strict=False))}
        return (
            labels,
            options,
            lambda rows: np.subtract.reduce([function(labels[rows], model[rows]) for model in models]),
        )

    def quantile(share, *columns):
        options = {"quantile": share, **dict(zip(["minus"], columns[1:], strict=False))}
        find = partial(np.quantile, q=share, method="inverted_cdf")
        return columns[0], options, lambda rows: np.subtract.reduce([find(values[rows]) for values in columns])

    f1, precision, recall = (
        partial(function, average=average, zero_division=0)
        for function in (metrics.f1_score, metrics.precision_score, metrics.recall_score)
    )
    is_positive = truth >= (truth.max() + 1) // 2
    return {
        "rate": mean(audit.wrong),
        "difference": mean(audit.wrong * 1.0, minus=audit.other_wrong),
        "count": (audit.wrong, {"total": True}, lambda rows: audit.wrong[rows].sum()),
        "symmetric column": mean(audit.symmetric),
        "log loss": mean(audit.loss),
        "skewed column": mean(audit.amount),
        "precision": metric("precision", precision, predicted),
        "recall": metric("recall", recall, predicted),
        "F1": metric("f1", f1, predicted),
        "F1 difference": metric("f1", f1, predicted, other),
        "AUC": metric("auc", metrics.roc_auc_score, audit.score, labels=is_positive),
        "AUC difference": metric("auc", metrics.roc_auc_score, audit.score, audit.other_score, labels=is_positive),
        "balanced accuracy": metric(
            "balanced_accuracy", metrics.balanced_accuracy_score, audit.score > 0.5, labels=is_positive
        ),
        "median": quantile(0.5, audit.other_loss),
        "95% quantile": quantile(0.95, audit.loss),
        "quantile difference": quantile(0.9, audit.loss, audit.other_loss),
    }


_SLICED = ("rate", "difference", "symmetric column", "log loss", "skewed column")


def coverage(audit, samples, excluded=(), only=None):
    """Summarise each question. For slices, that is the worst of those that mostly get 30 rows, when they do."""
    is_covered = ~np.isin(np.arange(len(audit.pool)), excluded)
    summaries = {}
    for name, (values, options, find_truth) in questions_of(audit).items():
        if only and name not in only:
            continue
        by = {"by": audit.slices} if name in _SLICED else {}
        found = defaultdict(list)
        for rows, design in samples:
            taken = {key: value[rows] if np.ndim(value) else value for key, value in (options | by).items()}
            result = estimate_values(design, values[rows], **taken)
            found[None].append(result)
            for level, sliced in result.slices.items():
                if sliced.rows >= MIN_SLICE_ROWS:
                    found[level].append(sliced)
        summaries[name] = describe(*summarize(found.pop(None), find_truth(is_covered)))
        of_slices = [
            summarize(results, find_truth(is_covered & (audit.slices == level)))
            for level, results in found.items()
            if len(results) > len(samples) / 2
        ]
        if of_slices:
            summaries[f"{name}, worst slice"] = describe(min(of_slices)[0], max(opened for _, opened in of_slices))
    return summaries


def summarize(results, truth):
    """The percentages of the intervals that cover the truth, and of those with an open end."""
    low, high = np.array([(result.low, result.high) for result in results]).T
    return 100 * np.mean((low <= truth) & (truth <= high)), 100 * np.mean(np.isinf(high - low))


def describe(covered, opened):
    return f"{covered:.1f}" + (f" ({opened:.2g} open)".replace("1e+02", "100") if opened else "")


def print_coverage(audits, seeds):
    for setting in settings_of(next(iter(audits.values()))):
        columns = {}
        for name, audit in audits.items():
            options = settings_of(audit)[setting]
            samples = list(draws(audit.pool, SIZE, seeds, **options))
            columns[name] = coverage(audit, samples, options.get("exclude_rows", ()))
        print_table(pd.DataFrame(columns).rename_axis(setting).reset_index().to_dict("records"))


def print_rare(audits, seeds):
    """Rare mistakes, which are made up so that they fall among the real ones, and duplicates that disagree."""
    rows = []
    for name, audit in audits.items():
        mistakes = np.random.default_rng(0).permutation(np.flatnonzero(audit.wrong))
        for setting, options in list(settings_of(audit).items())[:2]:
            samples, row = list(draws(audit.pool, SIZE, seeds, **options)), {"table": name, "setting": setting}
            for rate in (0.0003, 0.0006, 0.001, 0.002, 0.005):
                wrong = np.isin(np.arange(len(audit.pool)), mistakes[: round(rate * len(audit.pool))])
                results = [estimate_values(design, wrong[chosen]) for chosen, design in samples]
                row[f"{rate:.2%}"] = describe(*summarize(results, wrong.mean()))
            coarse = audit.pool[["predicted"]].assign(confidence=audit.pool["confidence"].round(3), part=audit.slices)
            samples = draws(coarse, SIZE, seeds, unique=True, **options)
            results = [estimate_values(design, audit.wrong[chosen]) for chosen, design in samples]
            rows.append(row | {"`--unique`": describe(*summarize(results, audit.wrong.mean()))})
    print_table(rows)


def ppi_intervals(audit, seeds):
    """Random rows, corrected by the model's confidence in the others (PPI++)."""
    from ppi_py import ppi_mean_ci

    doubt, wrong = 1 - audit.pool["confidence"].to_numpy(), audit.wrong.astype(float)
    for seed in range(seeds):
        rows, others = np.split(np.random.default_rng(seed).permutation(len(wrong)), [SIZE])
        yield np.ravel(ppi_mean_ci(wrong[rows], doubt[rows], doubt[others], alpha=0.05))


def our_intervals(audit, seeds, **options):
    for rows, design in draws(audit.pool, SIZE, seeds, **options):
        found = estimate_values(design, audit.wrong[rows])
        yield found.low, found.high


def random_rows_for(values, variance_of_mean, dataset_size=None):
    """The size of a simple random sample whose mean has this variance."""
    return 1 / (variance_of_mean / values.var() + 1 / (dataset_size or len(values)))


def worth(audit, intervals):
    """The random rows whose textbook interval is as narrow, over 300, and the coverage in per cent."""
    low, high = np.array(list(intervals)).T
    rate = audit.wrong.mean()
    size = random_rows_for(audit.wrong, ((high - low).mean() / 3.92) ** 2)
    return size / SIZE, 100 * np.mean((low <= rate) & (rate <= high))


def print_worth(audits, seeds):
    ways = {
        "ppi-python on random rows": ppi_intervals,
        "`--for evaluation`": our_intervals,
        "with `--certainty`": partial(our_intervals, certainty="confidence"),
    }
    rows = []
    for way, intervals in ways.items():
        found = {name: worth(audit, intervals(audit, seeds)) for name, audit in audits.items()}
        cells = {name: f"{times:.2f} ({covered:.1f}%)" for name, (times, covered) in found.items()}
        rows.append({"way": way, **cells, "geometric mean": gmean([times for times, _ in found.values()])})
    print_table(rows)


def monetary_unit_sample(amounts, seed):
    """Draw every k-th pound of the shuffled ledger, and return the rows with their weights.

    Credits are drawn by their magnitude, and zeros never. An invoice of k or more counts once, for itself.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(amounts))
    interval = np.abs(amounts).sum() / AUDIT_SIZE
    hits = np.searchsorted(np.abs(amounts[order]).cumsum(), (np.arange(AUDIT_SIZE) + rng.random()) * interval)
    rows = order[np.unique(hits)]
    return rows, np.maximum(interval / np.abs(amounts[rows]), 1)


def stringer_interval(amounts, errors, rows, weights):
    """The auditors' textbook interval: Stringer's 97.5% bound on each side, net of the errors on the other."""
    taintings = (errors[rows] / np.abs(amounts[rows]))[weights > 1]

    def bound(shares):
        factors = gamma.ppf(0.975, np.arange(1, (shares > 0).sum() + 2))
        return factors[0] + np.diff(factors) @ np.sort(shares[shares > 0])[::-1] + shares[shares < 0].sum()

    interval, known = np.abs(amounts).sum() / AUDIT_SIZE, errors[rows][weights == 1].sum()
    return known - interval * bound(-taintings), known + interval * bound(taintings)


def print_audit(folder, seeds):
    """A random sample's error depends much on which invoices are wrong, so several patterns of errors are made up."""
    ledger = invoices(folder)
    amounts = ledger["amount"].to_numpy()

    def our_interval(errors, rows, weights, design):
        result = estimate_values(design, errors[rows], total=True)
        return result.low, result.high

    def ours(**options):
        return our_interval, [
            (rows, design.weights, design) for rows, design in draws(ledger, AUDIT_SIZE, seeds, **options)
        ]

    ways = {
        "monetary-unit sampling": (
            partial(stringer_interval, amounts),
            [monetary_unit_sample(amounts, seed) for seed in range(seeds)],
        ),
        "`--for evaluation`": ours(),
        "with `--proportional-to`": ours(proportional_to="amount"),
    }
    table = []
    for share in (0.1, 0.01):
        patterns = np.array([overstate(amounts, share, seed) for seed in range(ERROR_PATTERNS)])
        totals = patterns.sum(axis=1)
        for way, (find_interval, samples) in ways.items():
            variances = np.mean([(patterns[:, rows] @ weights - totals) ** 2 for rows, weights, *_ in samples], axis=0)
            multiples = np.array(list(map(random_rows_for, patterns, variances / len(amounts) ** 2))) / AUDIT_SIZE
            in_turn = np.arange(seeds) % ERROR_PATTERNS
            low, high = np.array(
                [find_interval(patterns[pattern], *sample) for pattern, sample in zip(in_turn, samples, strict=True)]
            ).T
            truth = totals[in_turn]
            table.append(
                {
                    "invoices wrong": f"{share:.0%}",
                    "way": way,
                    "effective size / 200": random_rows_for(
                        patterns.ravel(), variances.mean() / len(amounts) ** 2, len(amounts)
                    )
                    / AUDIT_SIZE,
                    "by pattern": f"{multiples.min():.1f} to {multiples.max():.1f}, median {np.median(multiples):.1f}",
                    "coverage": describe(
                        100 * np.mean((low <= truth) & (truth <= high)), 100 * np.isinf(high - low).mean()
                    ),
                    "median width, % of the ledger": 100 * float(np.median(high - low)) / amounts.sum(),
                }
            )
    print_table(table)


def top_up(pool, values, seeds, total=False, **options):
    """Compare 200 rows and then 100 more with 300 at once."""
    model = coreset.fit(pool, encoder="pca", cache=False)
    select = partial(coreset.select, pool, purpose="evaluation", model=model, trials=1, **options)
    samples = (select(300, keep_rows=select(200, seed=seed), seed=seed) for seed in range(seeds))
    topped_up = [sample.estimate(values[sample.indices], total=total) for sample in samples]
    fresh = [estimate_values(design, values[rows], total=total) for rows, design in draws(pool, 300, seeds, **options)]
    widths = [np.mean([result.high - result.low for result in results]) for results in (topped_up, fresh)]
    return f"{widths[0] / widths[1]:.2f} ({summarize(topped_up, values.sum() if total else values.mean())[0]:.1f}%)"


def print_top_up(audits, folder, seeds):
    rows = [
        {"setting": setting}
        | {name: top_up(audit.pool, audit.wrong, seeds, **options) for name, audit in audits.items()}
        for setting, options in {"equal probabilities": {}, "`--certainty`": {"certainty": "confidence"}}.items()
    ]
    print_table(rows)
    ledger = invoices(folder)
    errors = overstate(ledger["amount"].to_numpy(), 0.1, 0)
    print("The audit:", top_up(ledger, errors, seeds, total=True, proportional_to="amount"))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=400)
    arguments.add_argument("--only", choices=("worth", "coverage", "rare", "audit", "top-up"))
    given = arguments.parse_args()
    audits = cache(lambda: {name: audit_of(given.data, name) for name in names_in(given.data, TABLES)})
    parts = {
        "worth": lambda: print_worth(audits(), given.seeds),
        "coverage": lambda: print_coverage(audits(), given.seeds),
        "rare": lambda: print_rare(audits(), given.seeds),
        "audit": lambda: print_audit(given.data, given.seeds),
        "top-up": lambda: print_top_up(audits(), given.data, given.seeds),
    }
    for name, part in parts.items():
        if given.only in (None, name):
            part()


if __name__ == "__main__":
    main()
