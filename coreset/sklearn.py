"""The same jobs in the shapes that scikit-learn and imbalanced-learn expect."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags

from coreset.sampling.select import select
from coreset.sources import open_table
from coreset.splitting.split import split


class CoresetSampler(BaseEstimator):
    """A step of an imbalanced-learn pipeline that trains on a coreset. `options` holds more keywords of `select`."""

    def __init__(
        self,
        size: int | float | str = 1000,
        *,
        purpose: str = "likeness",
        min_per_class: int | None = None,
        balance: bool = False,
        trials: int = 200,
        seed: int = 0,
        encoder: str = "autoencoder",
        cache: bool = True,
        options: dict[str, Any] | None = None,
    ):
        self.size, self.min_per_class, self.balance, self.trials = size, min_per_class, balance, trials
        self.purpose = purpose
        self.seed, self.encoder, self.cache, self.options = seed, encoder, cache, options

    def fit(self, X: Any, y: Any = None) -> "CoresetSampler":
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """A fold with fewer rows than `size` is kept whole."""
        options, table = self.get_params(deep=False), open_table(X)
        shape: Any = getattr(X, "shape", ())
        self.n_features_in_ = shape[1] if len(shape) > 1 else len(table.schema)
        options |= options.pop("options") or {}
        if isinstance(self.size, Integral):
            options["size"] = min(int(self.size), table.row_count)
        selection = select(table, label=_by_position(y), **options)
        self.sample_indices_, self.sample_weights_ = selection.indices, selection.weights
        return selection.rows, None if y is None else _rows_of(y, selection.indices)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class CoresetKFold(BaseCrossValidator):
    """Folds with the same columns and classes in each. Each of the `groups` stays in one, as do copies of a text.

    `options` holds more keywords of `split`, such as `unique`, or `time` for rolling folds.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, seed: int = 0, options: dict[str, Any] | None = None):
        self.n_splits, self.seed, self.options = n_splits, seed, options

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Any, Any]]:
        label = None if y is None or np.ndim(y) > 1 else y
        given = {"label": _by_position(label), "group": _by_position(groups), "seed": self.seed, "cache": False}
        yield from split(X, folds=self.n_splits, **given | (self.options or {})).pairs()


def _rows_of(labels: Any, rows: Any) -> Any:
    """In the caller's own container."""
    if isinstance(labels, list | tuple):
        return [labels[row] for row in rows]
    if hasattr(labels, "iloc"):
        return labels.iloc[rows]
    return labels[rows] if hasattr(labels, "shape") else np.asarray(labels)[rows]


def _by_position(values: Any) -> Any:
    """scikit-learn pays no heed to a pandas index."""
    return None if values is None else np.asarray(values)
