"""Tables to test on, and measures that share no code with the product."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import coreset


def pick(data, size, **options):
    """`select`, without the seconds that training takes."""
    encoder = {} if "model" in options else {"encoder": "pca"}
    return coreset.select(data, size, **{"cache": False, "trials": 20, **encoder, **options})


def mixed_table(rows=2_000, seed=0):
    random = np.random.default_rng(seed)
    kind = random.choice(3, rows, p=[0.6, 0.3, 0.1])
    return pd.DataFrame(
        {
            "height": random.normal(kind, 1).round(3),
            "income": random.lognormal(kind / 2, 0.6).round(2),
            "visits": random.poisson(2 + kind),
            "colour": random.choice(["red", "green", "blue", "grey"], rows, p=[0.4, 0.3, 0.2, 0.1]),
            "kind": np.array(["common", "middling", "rare"])[kind],
        }
    )


def points_of(table):
    numbers = table.select_dtypes("number")
    others = table.drop(columns=numbers.columns)
    standard = ((numbers - numbers.mean()) / numbers.std()).to_numpy()
    return np.column_stack([standard, *(pd.get_dummies(others[name]).to_numpy(float) for name in others)])


def energy(subset, reference, weights=None):
    """The energy distance, by its definition."""
    weights = np.ones(len(reference)) if weights is None else np.asarray(weights, float)
    weights = weights / weights.sum()
    within = weights @ cdist(reference, reference) @ weights
    return 2 * (cdist(subset, reference) @ weights).mean() - cdist(subset, subset).mean() - within


def energy_ratio(points, rows):
    """To that of a random subset of the same size, which is the mean distance times 1/m - 1/n."""
    parts = np.array_split(points, len(points) // 1_000 + 1)
    spread = sum(cdist(part, points).sum() for part in parts) / len(points) ** 2
    subset = points[rows]
    distance = 2 * cdist(subset, points).mean() - cdist(subset, subset).mean() - spread
    return distance / (spread * (1 / len(rows) - 1 / len(points)))
