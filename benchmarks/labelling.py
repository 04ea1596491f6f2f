"""Labels that are asked for in five rounds of 100, beside scikit-activeml's methods; and the time for a million rows.

python -m benchmarks.labelling --data FOLDER [--pools letter magic] [--methods coreset margin] [--seeds 3]
python -m benchmarks.labelling --speed

The score is the held-out accuracy, in per cent, of the better of logistic regression and extra trees. A pool whose name
ends in "+noise" has 40 more columns of noise.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

import coreset
from benchmarks.data import LABELS, load, names_in, parser, print_table

POOLS = ("letter", "magic", "magic+noise", "online_shoppers", "bank_marketing")
BATCH, ROUNDS, POOL_ROWS, TEST_ROWS, NOISE_COLUMNS = 100, 5, 5_000, 5_000, 40
# For each of scikit-activeml's methods: its class, its settings, and whether it takes a classifier.
PEERS = {
    "margin": ("UncertaintySampling", {"method": "margin_sampling"}, True),
    "BADGE": ("Badge", {}, True),
    "CLUE": ("Clue", {"cluster_algo_dict": {"n_init": 1}}, True),
    "FALCUN": ("Falcun", {}, True),
    "TypiClust": ("TypiClust", {"cluster_algo_dict": {"n_init": 1}}, False),
}


def ask(method, points, known, seed):
    """Return the next batch. `known` is NaN for the rows that have no label."""
    if method == "random":
        return np.random.default_rng(seed).permutation(np.flatnonzero(np.isnan(known)))[:BATCH]
    if method == "coreset":
        return coreset.select(points, BATCH, label=known, purpose="labelling", seed=seed, cache=False).new_indices
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier

    name, settings, takes_classifier = PEERS[method]
    strategy = getattr(pool, name)(random_state=seed, **settings)
    if not takes_classifier:
        return strategy.query(points, known, batch_size=BATCH)
    if np.isnan(known).all():
        return ask("random", points, known, seed)
    classifier = SklearnClassifier(ExtraTreesClassifier(100, random_state=seed), random_state=seed)
    return strategy.query(points, known, classifier, batch_size=BATCH)


def load_pool(folder, name):
    """Return shuffled z-scores and one-hot columns with a total variance of 25, and the numbers of the classes."""
    source = name.removesuffix("+noise")
    table = load(folder, source).sample(POOL_ROWS + TEST_ROWS, random_state=0)
    classes = pd.factorize(table.pop(LABELS[source]))[0]
    numbers = table.select_dtypes("number")
    table[numbers.columns] = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    points = pd.get_dummies(table).to_numpy(float)
    if source != name:
        points = np.hstack([points, np.random.default_rng(0).normal(size=(len(points), NOISE_COLUMNS))])
    return (points - points.mean(0)) * 5 / np.sqrt(points.var(0).sum()), classes


def accuracy(method, points, classes, seed):
    known = np.full(POOL_ROWS, np.nan)
    for _ in range(ROUNDS):
        batch = ask(method, points[:POOL_ROWS], known, seed)
        known[batch] = classes[batch]
    rows = np.flatnonzero(~np.isnan(known))
    models = LogisticRegression(C=3, max_iter=200), ExtraTreesClassifier(100, random_state=0)
    fitted = [model.fit(points[rows], classes[rows]) for model in models]
    return 100 * max(model.score(points[POOL_ROWS:], classes[POOL_ROWS:]) for model in fitted)


def print_speed():
    """Processor seconds for 100 of a million rows, with nothing cached and the imports done."""
    table = coreset.example(1_000_000).to_pandas()
    answers = table.pop("outcome")
    runs = {
        "default select": {},
        "first batch": {"purpose": "labelling"},
        "after 500 labels": {"purpose": "labelling", "label": answers.where(table.index < 500)},
    }
    coreset.select(table[:2_000], BATCH, cache=False)
    coreset.select(table[:2_000], BATCH, cache=False, purpose="labelling")
    seconds = {}
    for name, options in runs.items():
        start = time.process_time()
        coreset.select(table, BATCH, cache=False, **options)
        seconds[name] = time.process_time() - start
    print_table(
        [{"run": name, "seconds": own, "ratio": own / seconds["default select"]} for name, own in seconds.items()]
    )


def main():
    command = parser(__doc__)
    command.add_argument("--pools", nargs="+", default=POOLS)
    command.add_argument("--methods", nargs="+", default=["random", "coreset", *PEERS])
    command.add_argument("--seeds", type=int, default=3)
    command.add_argument("--speed", action="store_true")
    arguments = command.parse_args()
    warnings.simplefilter("ignore")
    if arguments.speed:
        print_speed()
        return
    names = arguments.pools if arguments.data else names_in(None, ())
    pools = {name: load_pool(arguments.data, name) for name in names}
    rows = []
    for method in arguments.methods:
        rows.append({"method": method})
        for name, (points, classes) in pools.items():
            rows[-1][name] = np.mean([accuracy(method, points, classes, seed) for seed in range(arguments.seeds)])
    print_table(rows)


if __name__ == "__main__":
    main()
