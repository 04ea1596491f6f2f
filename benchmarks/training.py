"""How many random rows a coreset is worth for training, beside other ways to choose, and whether it flatters scores.

    python -m benchmarks.training --data FOLDER [--parts worth ranking bias split] [--sizes 200 1000 5000]

worth    each subset's mean score (linear model, extra trees, 3-NN), read off the curve of stratified random rows
ranking  the rank correlation of a small grid's scores, trained on the subset, with those trained on every row
bias     a model trained on other rows: its score on a coreset less its score on the parent, in points
split    a model's score on `split`'s test part less its score on a random one, in points
"""

import numpy as np
from scipy.stats import spearmanr
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.neighbors import KNeighborsClassifier

import coreset
from benchmarks import data, rivals
from benchmarks.exams import Labelled
from benchmarks.quality import column_gap
from coreset.evaluation.exam import Exam, quick_models

_RIVALS = {"twinning": rivals.twinning_rows, "k-means": rivals.kmeans_rows, "facility": rivals.facility_rows}
_SEEDS = 6


def worth(folder, sizes, rivalled):
    for size in sizes:
        rows = []
        for name in data.names_in(folder, data.LABELS):
            labelled = Labelled(folder, name, most=20_000)
            if size <= 0.7 * len(labelled.table):
                rows.append({f"{size:,} rows": name, **_worth_of(labelled, size, _RIVALS if rivalled else {})})
        medians = {key: float(np.median([row[key] for row in rows])) if "x" in key else "" for key in list(rows[0])[1:]}
        data.print_table([*rows, {f"{size:,} rows": "median", **medians}])


def _worth_of(labelled, size, ways):
    ours, theirs = (
        [labelled.score(labelled.coreset(size, seed)) for seed in range(_SEEDS)],
        labelled.random_scores(size),
    )
    noise = np.sqrt(np.var(ours, ddof=1) / len(ours) + np.var(theirs, ddof=1) / len(theirs))
    points = labelled.points_with_label()
    others = {f"{name} x": labelled.worth(labelled.score(choose(points, size)), size) for name, choose in ways.items()}
    gain = f"{np.mean(ours) - theirs.mean():+.3f} ± {noise:.3f}"
    return {"random": float(theirs.mean()), "gain": gain, "coreset x": labelled.worth(np.mean(ours), size), **others}


def ranking(folder, size=1_000):
    rows = []
    for name in data.names_in(folder, data.LABELS):
        labelled = Labelled(folder, name, most=10_000, held_out=2_000)
        trees = ExtraTreesClassifier if labelled.has_classes else ExtraTreesRegressor
        grid = {
            (leaf, share): trees(15, min_samples_leaf=leaf, max_features=share, random_state=0)
            for leaf in (1, 4, 16)
            for share in (0.05, 0.15, 0.4)
        }
        exam = Exam(grid, labelled.exam.inputs, labelled.exam.truth, labelled.exam.test, labelled.exam.metric)
        full = exam.sit(np.arange(len(labelled.table)))[0]
        ways = {"coreset": labelled.coreset, "random": labelled.random}
        found = {
            way: [spearmanr(exam.sit(choose(size, seed))[0], full)[0] for seed in range(_SEEDS)]
            for way, choose in ways.items()
        }
        rows.append({"rank correlation": name, **{way: float(np.mean(own)) for way, own in found.items()}})
    data.print_table(
        [*rows, {"rank correlation": "mean", **{way: float(np.mean([row[way] for row in rows])) for way in ways}}]
    )


def bias(folder, seeds=20):
    rows = []
    for name in data.names_in(folder, ["mnist", "letter", "bank_marketing", "california_housing"]):
        labelled = Labelled(folder, name, most=20_000, held_out=5_000)
        exam = labelled.exam
        trained = [
            model.fit(exam.inputs(exam.test), exam.truth[exam.test])
            for model in quick_models(labelled.has_classes).values()
        ]
        guesses = np.array([model.predict(labelled.points) for model in trained])
        scores = (
            guesses == labelled.truth
            if labelled.has_classes
            else 1 - (guesses - labelled.truth) ** 2 / labelled.truth.var()
        )
        ways = {
            "1,000": {"size": 1_000, "label": labelled.label},
            "1,000, no label": {"size": 1_000},
            "1,000 for evaluation": {"size": 1_000, "label": labelled.label, "purpose": "evaluation"},
            "200 for evaluation": {"size": 200, "label": labelled.label, "purpose": "evaluation"},
        }
        row = {"bias in points": name}
        for way, options in ways.items():
            count = seeds * (3 if "purpose" in options else 1)
            subsets = (coreset.select(labelled.table, seed=seed, **options).indices for seed in range(count))
            gaps = 100 * np.array([scores[:, own].mean(1) - scores.mean(1) for own in subsets])
            noise, worst = gaps.mean(1).std(ddof=1) / count**0.5, max(gaps.mean(0), key=abs)
            row[way] = f"{gaps.mean():+.2f} ± {noise:.2f} (worst model {worst:+.2f})"
        rows.append(row)
    data.print_table(rows)


def split(folder, seeds=30):
    rows = []
    for name in data.names_in(folder, ["letter", "magic"]):
        labelled, gaps = Labelled(folder, name, held_out=1), []
        every, models = (
            np.arange(len(labelled.table)),
            {"3-NN": KNeighborsClassifier(3), "extra trees": ExtraTreesClassifier(30)},
        )
        ours = [coreset.split(labelled.table, 0.2, label=labelled.label, seed=seed).test for seed in range(seeds)]
        for tests in (ours, [rivals.random_rows(every, len(ours[0]), seed) for seed in range(seeds)]):
            exams = [Exam(models, labelled.points.__getitem__, labelled.truth, test, "accuracy") for test in tests]
            gaps.append(100 * np.mean([exam.sit(np.setdiff1d(every, exam.test))[0] for exam in exams], 0))
        columns = float(np.mean([column_gap(labelled.table, test) for test in ours[:5]]))
        rows.append(
            {
                "split less random": name,
                **dict(zip(models, (gaps[0] - gaps[1]).tolist(), strict=True)),
                "column gaps": columns,
            }
        )
    data.print_table(rows, digits=2)


if __name__ == "__main__":
    parser = data.parser(__doc__)
    parts = {"worth": worth, "ranking": ranking, "bias": bias, "split": split}
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 1_000, 5_000])
    parser.add_argument("--no-rivals", dest="rivals", action="store_false", help="they take most of the time")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.data, *[arguments.sizes, arguments.rivals] * (part == "worth"))
