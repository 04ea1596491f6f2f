"""Labels bought in rounds: extra trees' accuracy on held-out rows after 1,000 labels, by the way of choosing them.

python -m benchmarks.rounds --data FOLDER
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

import coreset
from benchmarks.data import LABELS, load, names_in, parser, print_table

TABLES = ("letter", "magic", "online_shoppers")
STEP, LABELLED, SEEDS = 200, 1_000, 5


def at_random(pool, rows, margin, seed):
    others = np.setdiff1d(np.arange(len(pool)), rows)
    return np.append(rows, np.random.default_rng(seed).choice(others, STEP, replace=False))


def least_margin(pool, rows, margin, seed):
    if margin is None:
        return at_random(pool, rows, margin, seed)
    others = np.setdiff1d(np.arange(len(pool)), rows)
    return np.append(rows, others[np.argsort(margin[others], kind="stable")[:STEP]])


def weighted_coreset(pool, rows, margin, seed):
    feedback = {} if margin is None else {"keep_rows": rows, "weights": np.exp(-5 * margin)}
    return coreset.select(pool, len(rows) + STEP, encoder="pca", seed=seed, **feedback).indices


def accuracy(table, label, choose, seed):
    table = table.sample(frac=1, random_state=seed)
    classes, columns = table[label].to_numpy(), table.drop(columns=label)
    points, cut = pd.get_dummies(columns).to_numpy(float), len(table) * 3 // 4
    rows, margin = np.empty(0, int), None
    while len(rows) < LABELLED:
        rows = choose(columns[:cut], rows, margin, seed)
        model = ExtraTreesClassifier(60, random_state=seed).fit(points[rows], classes[rows])
        ranked = np.sort(model.predict_proba(points[:cut]))
        margin = ranked[:, -1] - ranked[:, -2]
    return 100 * model.score(points[cut:], classes[cut:])


def main():
    folder = parser(__doc__).parse_args().data
    tables = {name: load(folder, name).fillna(0) for name in names_in(folder, TABLES)}
    rows = []
    for way, choose in {"random": at_random, "least margin": least_margin, "the recipe": weighted_coreset}.items():
        rows.append({"way": way})
        for name, table in tables.items():
            rows[-1][name] = np.mean([accuracy(table, LABELS[name], choose, seed) for seed in range(SEEDS)])
    print_table(rows)


if __name__ == "__main__":
    main()
