"""`select` as an imbalanced-learn sampler, and `split` as a scikit-learn cross-validator.

`X` is anything that `select` reads, and comes back in the same type.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags

from coreset.arrays import IntArray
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
        self.size = size
        self.purpose = purpose
        self.min_per_class = min_per_class
        self.balance = balance
        self.trials = trials
        self.seed = seed
        self.encoder = encoder
        self.cache = cache
        self.options = options

    def fit(self, X: Any, y: ArrayLike | None = None) -> "CoresetSampler":
        """Choose the rows, and keep them as `sample_indices_` and `sample_weights_`."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the chosen rows of `X` and of `y`. Data with fewer rows than `size`, such as a small fold, is kept."""
        table = open_table(X)
        shape: tuple[int, ...] = getattr(X, "shape", ())
        self.n_features_in_ = shape[1] if len(shape) > 1 else len(table.schema)

        keywords = self.get_params(deep=False)
        further_keywords = keywords.pop("options")
        keywords.update(further_keywords or {})
        if isinstance(self.size, Integral):
            keywords["size"] = min(int(self.size), table.row_count)
        selection = select(table, label=_drop_index(y), **keywords)

        self.sample_indices_ = selection.indices
        self.sample_weights_ = selection.weights
        chosen_labels = None if y is None else _take_labels(y, selection.indices)
        return selection.rows, chosen_labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags


class CoresetKFold(BaseCrossValidator):
    """Folds with the same distribution of columns and classes. A group, or a text and its duplicates, stays in one.

    `options` holds more keywords of `split`, such as `unique`, or `time` for rolling folds.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, seed: int = 0, options: dict[str, Any] | None = None):
        self.n_splits = n_splits
        self.seed = seed
        self.options = options

    def get_n_splits(self, X: Any = None, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the indices to train on and to test on for each fold. A `y` of several columns is not used."""
        label = None if y is None or np.ndim(y) > 1 else y
        keywords: dict[str, Any] = {
            "label": _drop_index(label),
            "group": _drop_index(groups),
            "seed": self.seed,
            "cache": False,
        }
        keywords.update(self.options or {})
        yield from split(X, folds=self.n_splits, **keywords).pairs()


def _take_labels(labels: Any, indices: IntArray) -> Any:
    """Return some of the labels, in the caller's own container."""
    if isinstance(labels, list | tuple):
        return [labels[index] for index in indices]
    if hasattr(labels, "iloc"):
        return labels.iloc[indices]
    if hasattr(labels, "shape"):
        return labels[indices]
    return np.asarray(labels)[indices]


def _drop_index(values: ArrayLike | None) -> np.ndarray | None:
    """Return a plain array, since scikit-learn matches rows by position and ignores a pandas index."""
    return None if values is None else np.asarray(values)
