"""How `compare` answers as Q grows more random, and how often it raises a false alarm.

    python -m benchmarks.noise --data FOLDER [alarms] [power] [curves] [scale]

P is 10,000 random rows of a data set, and each Q is drawn from a pool of others. A pool is spoilt and encoded once,
so the draws from it overlap, and only their gaps are tested: benchmarks/gate.py measures the whole verdict.
`curves` also writes benchmarks/results/noise.html.
"""

from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy.special import kolmogorov
from scipy.stats import spearmanr
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics import pairwise_distances

import coreset
from benchmarks import data
from benchmarks.timing import coreset_command, measure
from coreset.divergence import DivergenceScorer
from coreset.drift.compare import parse_tolerances, resolve_thresholds
from coreset.drift.findings import AxisTests, judge_columns, judge_learnt_axes
from coreset.drift.profiling import HistogramCounter
from coreset.features.alignment import align
from coreset.model.profile import Histograms
from coreset.options import DriftOptions, ScoringOptions
from coreset.report.document import Line, LineChart, Page, Section
from coreset.report.html import render_html
from coreset.runtime.context import EmbeddingRuntime
from coreset.sources import open_table

SETS = ("mnist", "adult_train", "letter", "california_housing")
REFERENCE_ROWS, POOL_ROWS, CURVE_POOL_ROWS, SIZE = 10_000, 20_000, 4_000, 1_000
LEVELS = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
AXES = (1, 2, 4, 8, 16)
FOUND = 0.01
random = np.random.default_rng(0)


class Bench:
    """P and its model, and the pool. Without `labelled`, neither has the label column."""

    def __init__(self, folder, name, labelled=True, **options):
        table, label = data.load(folder, name, REFERENCE_ROWS + POOL_ROWS), data.LABELS[name]
        table = table.sample(frac=1, random_state=0, ignore_index=True)[: REFERENCE_ROWS + POOL_ROWS]
        self.classes = table[label][REFERENCE_ROWS:].to_numpy()
        table = table if labelled else table.drop(columns=label)
        self.reference, self.pool = table[:REFERENCE_ROWS], table[REFERENCE_ROWS:]
        self.numbers = [own for own in table.select_dtypes("number") if own != label]
        self.label, self.is_pixels = label if labelled else None, name == "mnist"
        self.model = coreset.fit(self.reference, label=self.label, **options)

    def tests(self, pool, size, draws):
        """Encode the pool once, and then test each draw from it as `compare` would."""
        table, profile = open_table(pool), self.model.profile
        alignment = align(self.model.space, table)
        model = self.model.aligned_to(alignment)
        counter = HistogramCounter(model, profile.edges, profile.cluster_centres, table, EmbeddingRuntime())
        bins, totals, _ = counter.bin_batch(next(table.batches(len(pool))))
        thresholds = resolve_thresholds(self.model, DriftOptions.alpha, parse_tolerances(DriftOptions()))
        for rows in draws_from(len(pool), size, draws):
            yield AxisTests(
                self.model, Histograms(counter.count(bins.take(rows, 1)), totals), alignment, thresholds, {}
            )

    def scores(self, pool, size, draws):
        """Return each draw's p-value and divergence."""
        latent = self.model.latent_axes, slice(self.model.bin_count)
        scorer = DivergenceScorer(self.model.profile.histograms.counts[latent], ScoringOptions())
        results = self.tests(pool, size, draws)
        return np.array([(tests.p_values.min(), scorer(tests.current.counts[latent])) for tests in results]).T

    def ranks_first(self, name, draws):
        """For each draw, whether a move of 0.25 standard deviations is found, with its column first."""
        pool = self.pool[:CURVE_POOL_ROWS] if self.is_pixels else self.pool
        for tests in self.tests(pool.assign(**{name: pool[name] + self.reference[name].std() / 4}), SIZE, draws):
            columns = judge_columns(tests, checks={}, continuing=())
            p_value = min(finding.p_value for finding in [*columns, *judge_learnt_axes(tests, columns)])
            yield p_value < FOUND and columns[0].name == name


def draws_from(total, size, draws):
    return (random.choice(total, size, replace=False) for _ in range(draws))


def gaussian(bench, pool, level):
    """Of `level` standard deviations: each column's own, or that of all pixels, which are then rounded and clipped."""
    values = pool[bench.numbers].to_numpy(float)
    spread = values.std() if bench.is_pixels else np.nanstd(values, axis=0)
    values = values + level * spread * random.standard_normal(values.shape)
    return with_numbers(bench, pool, values.round().clip(0, 255) if bench.is_pixels else values)


def replaced(bench, pool, level):
    """That share of the cells becomes any grey, or any of the column's distinct values."""
    if bench.is_pixels:
        values = pool[bench.numbers].to_numpy()
        noise = random.integers(0, 256, values.shape)
        return with_numbers(bench, pool, np.where(random.random(values.shape) < level, noise, values))
    noise = {name: random.choice(bench.reference[name].dropna().unique(), len(pool)) for name in pool}
    return pd.DataFrame({name: np.where(random.random(len(pool)) < level, noise[name], pool[name]) for name in pool})


def shuffled(bench, pool, level):
    """In each column on its own, that share of the cells change places."""

    def shuffle(values):
        places = np.flatnonzero(random.random(len(values)) < level)
        values[places] = values[random.permutation(places)]
        return values

    return pd.DataFrame({name: shuffle(pool[name].to_numpy(copy=True)) for name in pool})


def dropped(bench, pool, level, lost=None):
    """That share of one class's rows is left out: the second commonest's, unless told."""
    classes = bench.classes[: len(pool)]
    lost = pd.Series(classes).value_counts().index[1] if lost is None else lost
    return pool[(classes != lost) | (random.random(len(pool)) >= level)]


def with_numbers(bench, pool, values):
    return pd.concat([pd.DataFrame(values, pool.index, bench.numbers), pool.drop(columns=bench.numbers)], axis=1)


KINDS = {"Gaussian noise": gaussian, "replaced cells": replaced, "shuffled columns": shuffled, "dropped class": dropped}


class Peers:
    """Column-wise Kolmogorov-Smirnov tests under Bonferroni's rule, and MMD with a Gaussian kernel. Both see all of P.

    The kernel has the median width and 1,024 random Fourier features. Its null law is the usual sum of chi-squares.
    """

    def __init__(self, bench):
        self.bench, self.noise = bench, 1 / SIZE + 1 / REFERENCE_ROWS
        self.levels = {
            name: bench.reference[name].dropna().unique() for name in bench.reference if name not in bench.numbers
        }
        self.sorted, points = np.sort(self.codes(bench.reference), axis=1), self.points(bench.reference)
        width = np.median(pairwise_distances(points[:SIZE]))
        self.features = RBFSampler(gamma=0.5 / width**2, n_components=1_024, random_state=0).fit(points)
        features = self.features.transform(points)
        self.centre = features.mean(0)
        self.null = random.chisquare(1, (5_000, 1_024)) @ np.linalg.eigvalsh(np.cov(features.T)) * self.noise

    def codes(self, table):
        levels = [pd.Index(own).get_indexer(table[name]) for name, own in self.levels.items()]
        return np.vstack([np.nan_to_num(table[self.bench.numbers].to_numpy(float).T, nan=np.inf), *levels])

    def points(self, table):
        numbers, known = table[self.bench.numbers].astype(float), self.bench.reference[self.bench.numbers]
        scores = numbers / 255 if self.bench.is_pixels else ((numbers - known.mean()) / known.std()).fillna(0)
        hot = [table[name].to_numpy()[:, None] == np.asarray(own) for name, own in self.levels.items()]
        return np.hstack([scores, *hot]).astype(np.float32)

    def rates(self, pool, draws):
        pairs, features = (
            list(zip(self.sorted, self.codes(pool), strict=True)),
            self.features.transform(self.points(pool)),
        )
        low, high = (np.array([np.searchsorted(*pair, side) for pair in pairs], np.int32) for side in ("left", "right"))
        steps, found = np.arange(SIZE + 1) / SIZE, []
        for rows in draws_from(len(pool), SIZE, draws):
            below, upto = (np.sort(own.take(rows, 1)) / REFERENCE_ROWS for own in (low, high))
            gap = max((below - steps[:-1]).max(), (steps[1:] - upto).max())
            mmd = ((features[rows].mean(0) - self.centre) ** 2).sum()
            found.append((kolmogorov(gap / self.noise**0.5) * len(pairs), (self.null >= mmd).mean()))
        return (np.array(found) < FOUND).mean(0)


def alarms(folder, names):
    rows = []
    for name in names:
        bench = Bench(folder, name)
        cases = {f"{size:,} other rows": (bench.pool, size, 1_000) for size in (50, 2_000)}
        cases |= {f"{share}% of P": (bench.reference, REFERENCE_ROWS * share // 100, 100) for share in (10, 50)}
        rates = {case: percent(bench.scores(*own)[0] < 0.05) for case, own in cases.items()}
        chosen = coreset.select(bench.reference, SIZE, label=bench.label).rows
        rows.append({"p < 0.05": name, **rates, "p of the coreset": coreset.compare(bench.model, chosen).p_value})
    data.print_table(rows)


def power(folder, names):
    rows = []
    for name in names:
        bench = Bench(folder, name)
        varying = [own for own in bench.numbers if bench.reference[own].std()]
        moved = varying[:: len(varying) // 10] if bench.is_pixels else varying
        hits = [list(bench.ranks_first(own, 10 if bench.is_pixels else 40)) for own in moved]
        worst = f"{percent(hits)}; worst column {percent(min(hits, key=sum))}"
        found = {"one column moved, and ranked first": worst}
        spoilt = {"every column shuffled": shuffled(bench, bench.pool, 1)}
        spoilt |= {"5% of pixels replaced": replaced(bench, bench.pool, 0.05)} if bench.is_pixels else {}
        found |= {case: percent(bench.scores(pool, SIZE, 200)[0] < FOUND) for case, pool in spoilt.items()}
        for own, case in ((bench, "with"), (Bench(folder, name, False), "without")) if bench.is_pixels else ():
            hits = [
                own.scores(dropped(own, own.pool[:REFERENCE_ROWS], 1, lost), SIZE, 20)[0] < FOUND for lost in range(10)
            ]
            found[f"a digit dropped, {case} the label"] = f"{percent(hits)}; worst digit {percent(min(hits, key=sum))}"
        rows += [{"data": name, "change": case, f"p < {FOUND}": rate} for case, rate in found.items()]
    data.print_table(rows)


def curves(folder, names, draws=20):
    rows, sections = [], []
    for name in names[:3]:
        benches = {f"L = {count}": Bench(folder, name, False, latent_dim=count) for count in AXES}
        first = benches["L = 1"]
        peers, charts = Peers(first), []
        for kind, spoil in KINDS.items():
            scores, of_peers = {key: [] for key in benches}, []
            for level in LEVELS:
                pool = spoil(first, first.pool[:CURVE_POOL_ROWS], level)
                of_peers.append(peers.rates(pool, draws))
                for key, bench in benches.items():
                    scores[key].append(bench.scores(pool, SIZE, draws))
            means = {key: np.array(own)[:, 1].mean(1) for key, own in scores.items()}
            rates = {key: (np.array(own)[:, 0] < FOUND).mean(1) for key, own in scores.items()}
            rates |= dict(zip(("KS", "MMD"), np.transpose(of_peers), strict=True))
            charts += [chart(kind, means, "divergence"), chart(kind, rates, f"share with p < {FOUND}")]
            rises = " ".join(f"{spearmanr(LEVELS, own)[0]:.2f}" for own in means.values())
            least = {key: least_found(own) for key, own in rates.items()}
            rows.append({"data": name, "noise": kind, **least, "rank correlation, by axes": rises})
        sections.append(Section(name, charts=charts))
    print("The least noise from which on 95% of the draws have p < 0.01:\n")
    data.print_table(rows)
    page = Page("Growing noise in Q", f"{SIZE:,} rows against {REFERENCE_ROWS:,}, {draws} draws a point.", sections)
    data.result_path("noise.html").write_text(render_html([page]), "utf-8")


def scale(folder, names):
    """Whole commands on generated Parquet files of 10 columns."""
    commands = [
        "fit 100000.parquet -o small.model --memory 800MB",
        "fit 10000000.parquet -o large.model --memory 800MB",
        "compare small.model 1000.parquet",
        "compare large.model 1000.parquet",
        "compare small.model 10000000.parquet --memory 500MB",
    ]
    with TemporaryDirectory() as scratch:
        for size in (1_000, 100_000, 10_000_000):
            table = pa.table({f"c{place}": random.standard_normal(size, np.float32) for place in range(10)})
            parquet.write_table(table, f"{scratch}/{size}.parquet", 100_000, use_dictionary=False)
        found = {own: measure(coreset_command(*own.split(), "--no-cache"), scratch) for own in commands}
    data.print_table([{"coreset": own, "seconds": seconds, "peak MB": peak} for own, (seconds, peak) in found.items()])


def chart(title, values, y_name):
    return LineChart(title, [Line(key, LEVELS, own) for key, own in values.items()], "noise", y_name)


def least_found(rates):
    missed = np.flatnonzero(rates < 0.95).max(initial=-1)
    return f"{LEVELS[missed + 1]:.0%}" if missed + 1 < len(LEVELS) else "never"


def percent(hits):
    return f"{np.mean(hits):.1%}"


if __name__ == "__main__":
    parts, parser = {part.__name__: part for part in (alarms, power, curves, scale)}, data.parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all unless told")
    parser.add_argument("--sets", nargs="+", default=SETS, help="the data sets to run on")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments.data, data.names_in(arguments.data, arguments.sets))
