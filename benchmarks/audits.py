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
    truth: np.ndarray  # each row's class, as a number
    other_predicted: np.ndarray  # the linear model's class,
    other_loss: np.ndarray  # and its log loss
    score: np.ndarray  # boosting's probability of the upper half of the classes,
    other_score: np.ndarray  # and the linear model's
    symmetric: np.ndarray  # the least skewed column of numbers, plus as much noise, so that the pool lacks it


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
    other_chances = linear.predict_proba(points[half:])
    numbers = pool.select_dtypes("number").drop(columns=["predicted", "confidence"])
    symmetric = numbers[numbers.skew().abs().idxmin()].to_numpy(float)
    return Audit(
        pool=pool.drop(columns=amount.name),
        wrong=chances.argmax(1) != truth,
        other_wrong=linear.predict(points[half:]) != truth,
        loss=-np.log(chances[np.arange(len(truth)), truth]),
        amount=amount.to_numpy(float),
        slices=(pd.qcut(by, 6) if by.nunique() > 20 else by).astype(str).to_numpy(),
        truth=truth,
        other_predicted=other_chances.argmax(1),
        other_loss=-np.log(other_chances[np.arange(len(truth)), truth]),
        score=chances[:, chances.shape[1] // 2 :].sum(1),
        other_score=other_chances[:, chances.shape[1] // 2 :].sum(1),
        symmetric=symmetric + np.random.default_rng(0).normal(0, symmetric.std(), len(truth)),
    )


def invoices(folder):
    """A row for each invoice of the online retailer, with its credit notes and invoices of 0, or else made-up ones."""
    if not folder or not (folder / "online_retail.parquet").exists():
        return pd.DataFrame({"amount": np.random.default_rng(0).lognormal(5, 2, 20_000)})
    lines = pd.read_parquet(folder / "online_retail.parquet")
    by_invoice = lines.assign(amount=lines["Quantity"] * lines["UnitPrice"]).groupby("InvoiceNo")
    ledger = by_invoice.agg(amount=("amount", "sum"), lines=("amount", "size"), country=("Country", "first"))
    return ledger.reset_index(drop=True)


def overstate(amounts, share, seed):
    """Make up errors: this share of the amounts are wrong, each by a uniform share of itself."""
    rng = np.random.default_rng(seed)
    return amounts * (rng.random(len(amounts)) < share) * rng.random(len(amounts))
