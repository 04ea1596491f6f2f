"""The error of SHAP values with a background of 100 rows from `select`, `shap.sample` and `shap.kmeans`.

    python -m benchmarks.shap_background --data FOLDER [--seeds 5]

Gradient boosting is trained on 10,000 rows of each table, and 30 of them are explained. The truth is the exact
interventional SHAP values with all 10,000 as the background. The error is the root mean square over the values and the
seeds, in per cent of the true values' own root mean square.
`shap.kmeans` has a fixed seed, so each seed shuffles its rows.
"""

import numpy as np
import pandas as pd
import shap
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import coreset
from benchmarks import data

SETS = ["california_housing", "magic", "adult_train"]
ROWS, EXPLAINED, BACKGROUND = 10_000, 30, 100


def load_features(folder, name):
    """Return the features as numbers, with a code for each category, and the label."""
    table = data.load(folder, name).dropna().sample(ROWS, random_state=0)
    label = table.pop(data.LABELS[name])
    codes = {column: pd.factorize(table[column])[0] for column in table.select_dtypes(exclude="number")}
    return table.assign(**codes).astype(float), label


def shap_values(model, background, rows):
    masker = shap.maskers.Independent(background, max_samples=len(background))
    return shap.TreeExplainer(model, masker).shap_values(rows, check_additivity=False)


def kmeans_values(model, background, rows):
    """SHAP values are a mean over the background, so the centres' weights can be applied afterwards."""
    summary = shap.kmeans(background, BACKGROUND)
    return np.average([shap_values(model, centre[None], rows) for centre in summary.data], 0, summary.weights)


def errors(features, label, seeds):
    points = features.to_numpy()
    if label.nunique() > 2:
        model = HistGradientBoostingRegressor(max_iter=50, random_state=0).fit(points, label)
    else:
        model = HistGradientBoostingClassifier(max_iter=50, random_state=0).fit(points, pd.factorize(label)[0])
    rows = points[:EXPLAINED]
    truth = shap_values(model, points, rows)
    methods = {
        "coreset": lambda seed: shap_values(
            model, points[coreset.select(features, BACKGROUND, seed=seed).indices], rows
        ),
        "shap.sample": lambda seed: shap_values(model, shap.sample(points, BACKGROUND, random_state=seed), rows),
        "shap.kmeans": lambda seed: kmeans_values(model, np.random.default_rng(seed).permutation(points), rows),
    }
    return {
        name: float(100 * np.sqrt(np.mean([(method(seed) - truth) ** 2 for seed in range(seeds)]) / np.mean(truth**2)))
        for name, method in methods.items()
    }


if __name__ == "__main__":
    parser = data.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    names = [name for name in data.names_in(arguments.data, SETS) if name != "generated"]
    if not names:
        parser.error("--data must name the folder of public datasets.")
    data.print_table(
        [{"data": name, **errors(*load_features(arguments.data, name), arguments.seeds)} for name in names]
    )
