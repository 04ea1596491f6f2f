"""Pools of rows that a model has scored, for the benchmarks of estimates. The truth is known for every row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.data import LABELS, load

TABLES = ("adult_train", "letter", "magic", "online_shoppers")
# For each table: its most skewed column of numbers, and a column to slice by.
_ASKED = {
    "adult_train": ("capital_gain", "relationship"),
    "letter": ("x2bar", "y-box"),
    "magic": ("fWidth", "fAlpha"),
    "online_shoppers": ("PageValues", "Month"),
    "generated": ("spend", "region"),
}


@dataclass(frozen=True)
class Audit:
    pool: pd.DataFrame  # what is known before any row is checked: the columns, "predicted" and "confidence"
    wrong: np.ndarray  # whether boosting is wrong,
    other_wrong: np.ndarray  # and whether a linear model is
    loss: np.ndarray  # boosting's log loss
    amount: np.ndarray  # a skewed column, which the pool lacks
    slices: np.ndarray


def audit_of(folder, name):
    """The models train on half of the table, and the other half is the pool."""
    table = load(folder, name).sample(frac=1, random_state=0).reset_index(drop=True)
    classes = pd.factorize(table.pop(LABELS[name]))[0]
    points = pd.get_dummies(table).astype(float).fillna(0).to_numpy()
    half = len(table) // 2
    boosting = HistGradientBoostingClassifier(max_iter=60, random_state=0).fit(points[:half], classes[:half])
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)).fit(points[:half], classes[:half])
    chances, truth = boosting.predict_proba(points[half:]), classes[half:]
    pool = table[half:].reset_index(drop=True).assign(predicted=chances.argmax(1), confidence=chances.max(1))
    amount, by = (pool[column] for column in _ASKED[name])
    return Audit(
        pool=pool.drop(columns=amount.name),
        wrong=chances.argmax(1) != truth,
        other_wrong=linear.predict(points[half:]) != truth,
        loss=-np.log(chances[np.arange(len(truth)), truth]),
        amount=amount.to_numpy(float),
        slices=(pd.qcut(by, 6) if by.nunique() > 20 else by).astype(str).to_numpy(),
    )
