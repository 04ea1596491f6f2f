"""`select` as an imbalanced-learn sampler, and `split` as a scikit-learn cross-validator.

`X` is anything that `select` reads, and comes back in the same type.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags

from coreset.arrays import IntArray
from coreset.io.memory import is_indicator_matrix, to_dense
from coreset.options import ConstraintOptions
from coreset.sampling.select import select
from coreset.sources import open_table
from coreset.splitting.split import split


class CoresetSampler(BaseEstimator):
    """A step of an imbalanced-learn pipeline that reduces the training data to a coreset.

    The parameters are those of `coreset.select`. Pass any of its other keywords in the dictionary `options`.
    """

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
        """Return the chosen rows of `X` and of `y`, or all of them if there are fewer than `size`."""
        table = open_table(X)
        shape: tuple[int, ...] = getattr(X, "shape", ())
        self.n_features_in_ = shape[1] if len(shape) > 1 else len(table.schema)

        keywords = self.get_params(deep=False)
        further_keywords = keywords.pop("options")
        keywords.update(further_keywords or {})
        if isinstance(self.size, Integral):
            keywords["size"] = min(int(self.size), table.row_count)
        selection = select(table, **_with_target(keywords, y))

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
    """A cross-validator whose folds all have the same distribution of columns and classes.

    Each group stays in one fold, and so do the near-duplicates of a text or an image. Pass other keywords of
    `coreset.split` in the dictionary `options`, such as `unique`, or `time` for rolling folds.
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
        """Yield the indices to train on and to test on for each fold.

        Each label of a multi-label `y`, and each column of a multi-output one, has the same shares in every fold.
        """
        keywords: dict[str, Any] = {"group": _drop_index(groups), "seed": self.seed, "cache": False}
        keywords.update(self.options or {})
        if "label" not in keywords:
            keywords = _with_target(keywords, y)
        yield from split(X, folds=self.n_splits, **keywords).pairs()


def _with_target(keywords: dict[str, Any], y: Any) -> dict[str, Any]:
    """Add `y` as the label. Of several outputs, the first is the label and the others are stratified on."""
    target = _drop_index(y)
    is_multi_output = isinstance(target, np.ndarray) and target.ndim == 2 and not is_indicator_matrix(target)
    if not is_multi_output:
        return keywords | {"label": target}
    label, *other_outputs = target.T
    if keywords.get("time") is not None:  # The dates settle each row's fold, so no shares can be kept.
        other_outputs = []
    given = ConstraintOptions(keywords.get("stratify", ())).stratify
    return keywords | {"label": label, "stratify": [*given, *other_outputs]}


def _take_labels(labels: Any, indices: IntArray) -> Any:
    """Return some of the labels, in the caller's own container."""
    if isinstance(labels, list | tuple):
        return [labels[index] for index in indices]
    if hasattr(labels, "iloc"):
        return labels.iloc[indices]
    if issparse(labels):
        return labels.tocsr()[indices]
    if hasattr(labels, "shape"):
        return labels[indices]
    return np.asarray(labels)[indices]


def _drop_index(values: Any) -> Any:
    """Return a plain array, since scikit-learn matches rows by position and ignores a pandas index."""
    if values is None:
        return None
    try:
        return to_dense(values)
    except ValueError:  # These are lists of tags, of unequal lengths.
        return values
