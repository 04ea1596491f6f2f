"""A model's metrics: precision, recall, F1, AUC, and any function in scikit-learn's form that takes `sample_weight`.

A metric is linearised numerically, by how it changes as rows gain a little weight (the infinitesimal jackknife). Its
variance and interval are then found as those of a mean are.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from math import inf, isfinite, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.errors import CoresetError, Option, did_you_mean, first_line
from coreset.estimation.design import SampleDesign
from coreset.estimation.intervals import (
    MIN_UNITS,
    UNBOUNDED,
    Linearization,
    Range,
    SamplingUnits,
    Shape,
    effective_size,
    skewness_of_total,
)
from coreset.estimation.statistics import (
    NO_ESTIMATE,
    RATE_BOUNDS,
    RATE_DIFFERENCE_BOUNDS,
    IntervalAt,
    Quantile,
    Statistic,
    fixed_interval,
)
from coreset.estimation.variables import Variable, unify_case
from coreset.features.categorical import MISSING

Labels = NDArray[Any]  # Numbers, or the names of classes, for each row. Predictions may have a column for each class.
MetricFunction = Callable[..., Any]

_MAX_EVALUATIONS = 400  # A metric is computed about this many times, however large the sample is.
_STEP = 1e-3  # The share by which weights are raised to find a derivative.
_UNSEEN_ROWS = 3  # This many extreme rows are added, to see how far the metric could move.
_METRIC = Option("metric")


def _f_score(recall_share: float, is_binary: bool, truth: IntArray, predicted: IntArray, sample_weight: Any) -> float:
    """Return precision if `recall_share` is 0, recall if it is 1, and F1 if it is a half.

    It is that of class 1, or else the mean over the classes that occur.
    """
    class_count = max(truth.max(), predicted.max(), 1) + 1
    correct, actual, claimed = (
        np.bincount(classes, weights, class_count)
        for classes, weights in [
            (truth, sample_weight * (truth == predicted)),
            (truth, sample_weight),
            (predicted, sample_weight),
        ]
    )
    denominators = recall_share * actual + (1 - recall_share) * claimed
    if is_binary:
        return float(correct[1] / denominators[1]) if denominators[1] else nan
    return float((correct / np.maximum(denominators, 1e-300))[actual + claimed > 0].mean())


def _auc(truth: IntArray, ranks: IntArray, sample_weight: Float64Array) -> float:
    """Return the probability that a positive row outranks a negative one, with half for a tie."""
    positives, negatives = (np.bincount(ranks, sample_weight * (truth == label)) for label in (1, 0))
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else nan


_RECALL_SHARES = {"precision": 0.0, "recall": 1.0, "f1": 0.5}
_OWN_METRICS = (*_RECALL_SHARES, "auc")
_RANKING_METRICS = ("auc", "roc_auc_score", "average_precision_score")  # Even whole numbers are scores for these.


@dataclass(frozen=True)
class ModelMetric(Statistic):
    """A metric of one model's predictions, or the difference between those of two models."""

    function: MetricFunction
    truth: Labels
    predictions: Sequence[Labels]
    is_empty: BoolArray
    has_classes: bool  # Whether the truth is classes, and not a quantity.
    has_scores: bool  # Whether the predictions are scores or quantities, and not classes.
    bounds: Range = UNBOUNDED  # The range of one model's metric.
    definition: str = ""

    @property
    def kind(self) -> str:
        return "metric"

    @property
    def is_missing(self) -> BoolArray:
        return self.is_empty

    @property
    def is_share(self) -> bool:
        return self.bounds[1] == 1

    def notes(self) -> list[str]:
        return [self.definition] if self.definition else []

    def score(self, truth: Labels, predictions: Sequence[Labels], weights: Float64Array) -> float:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A slice may lack a class, which scikit-learn would warn of many times.
            first, *others = (float(self.function(truth, model, sample_weight=weights)) for model in predictions)
        return first - sum(others)

    def estimate(self, domain: BoolArray) -> IntervalAt:
        rows = np.flatnonzero(domain)
        score = partial(self.score, self.truth[rows], [model[rows] for model in self.predictions])
        try:
            value = score(self.design.weights[rows])
        except ValueError:  # Some metrics are undefined for a slice that lacks a class.
            return NO_ESTIMATE
        if not isfinite(value):
            return NO_ESTIMATE
        if not len(self.units):
            return fixed_interval(value, value, value)
        unit_count = self.units.count(domain)
        if unit_count < MIN_UNITS and not self.has_classes:
            return fixed_interval(value, *UNBOUNDED)

        groups, units = self._groups
        influence, curvature = np.zeros((2, len(domain)))
        influence[rows], curvature[rows] = _differentiate(
            score, value, self.design.weights[rows], groups[rows], has_curvature=not self.has_scores
        )
        influence -= curvature * self.design.weights / 2  # As in the jackknife, it is that of deleting the whole row.
        terms = units.totals(influence)
        variance = units.variance(terms)
        at_limits = self._unseen_errors(rows, value) if self.has_classes else UNBOUNDED
        observed = float(terms.min()), float(terms.max())
        linearization = Linearization(
            value=value,
            shape=self._shape,
            variance=variance,
            slope=units.slope(terms),
            unit_count=unit_count,
            step=max(-at_limits[0], at_limits[1]) if not self.has_scores or not variance else 0.0,
            unseen=observed if self.has_scores and variance else at_limits,
            unseen_if_skewed=at_limits,
            skewness=skewness_of_total(terms, terms[units.totals(domain) > 0]),
            bias=float((units.weights**2 * units.corrections[units.unit]) @ curvature[units.rows]) / 2,
            bounds=self._bounds_of_estimate,
            effective_size=effective_size(influence, variance, self.design) if units is self.units else None,
        )
        return partial(linearization.interval, self.level)

    @property
    def _shape(self) -> Shape:
        if self.bounds != RATE_BOUNDS:
            return "number"
        return "proportion" if len(self.predictions) == 1 else "difference of proportions"

    @property
    def _bounds_of_estimate(self) -> Range:
        if len(self.predictions) == 1:
            return self.bounds
        return RATE_DIFFERENCE_BOUNDS if self.bounds == RATE_BOUNDS else UNBOUNDED

    @cached_property
    def _groups(self) -> tuple[IntArray, SamplingUnits]:
        """Number the groups of rows that gain weight together, and return the units that their terms are summed in.

        Equal rows have equal influence. If there are too many distinct rows, runs of units are the groups instead.
        """
        columns = [column for labels in (self.truth, *self.predictions) for column in labels.reshape(len(labels), -1).T]
        codes = [np.unique(column, return_inverse=True)[1] for column in columns]
        groups = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
        if groups.max() < _MAX_EVALUATIONS:
            return groups, self.units
        units = SamplingUnits.of(self.design, _MAX_EVALUATIONS)
        groups = np.full(len(self.design), -1)
        groups[units.rows] = units.unit
        return groups, units

    def _unseen_errors(self, rows: IntArray, value: float) -> Range:
        """Return how far the metric would move each way for one more row of the worst and of the best kind.

        Each of two true classes is paired with each of two extreme predictions of each model. The row weighs as much
        as those with that prediction do, which matters if one predicted class was oversampled.
        """
        units, first_model = self.units, self.predictions[0]
        unsampled = units.weights * units.corrections[units.unit]
        shifts = [0.0]
        examples = [self._examples(model, self.has_scores) for model in self.predictions]
        for truth_row, *model_rows in product(self._examples(self.truth, False), *examples):
            is_alike = (first_model[units.rows] == first_model[model_rows[0]]).reshape(len(units.rows), -1).all(axis=1)
            weight = unsampled[is_alike].mean() if is_alike.any() else unsampled.mean()
            predictions = [model[np.append(rows, row)] for model, row in zip(self.predictions, model_rows, strict=True)]
            weights = np.append(self.design.weights[rows], _UNSEEN_ROWS * weight)
            shifts.append(
                (self.score(self.truth[np.append(rows, truth_row)], predictions, weights) - value) / _UNSEEN_ROWS
            )
        return float(np.nanmin(shifts)), float(np.nanmax(shifts))

    def _examples(self, labels: Labels, are_scores: bool) -> list[int]:
        """Return the rows with the lowest and the highest score, or a row of each of the two commonest classes."""
        rows = np.flatnonzero(~self.is_empty)
        values = labels.reshape(len(labels), -1)[rows, 0]
        if are_scores:
            return rows[[values.argmin(), values.argmax()]].tolist()
        _, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        return rows[firsts[np.argsort(-counts, kind="stable")[:2]]].tolist()


def _differentiate(
    score: Callable[[Float64Array], float], value: float, weights: Float64Array, groups: IntArray, has_curvature: bool
) -> Float64Array:
    """Return the score's first and second derivative by each row's weight. The rows of a group get their average."""
    derivatives = np.zeros((2, len(weights)))
    for group in np.unique(groups[groups >= 0]):
        step = _STEP * weights * (groups == group)
        rise = score(weights + step) - value
        if abs(rise) > 1e-14 * abs(value):  # Anything less is rounding error.
            fall = value - score(weights - step) if has_curvature else rise
            derivatives[:, step > 0] = [[(rise + fall) / 2 / step.sum()], [(rise - fall) / step.sum() ** 2]]
    return derivatives


def build_metric(
    metric: str | MetricFunction,
    truth: Variable,
    models: Sequence[Sequence[Variable]],
    design: SampleDesign,
    level: float,
) -> Statistic:
    """Prepare a metric of one model, or the difference between two. A model has one column, or one for each class."""
    own_name = metric.lower() if isinstance(metric, str) and metric.lower() in _OWN_METRICS else None
    function = _auc if own_name else _find_function(metric)
    name = own_name or _name_function(function)
    if truth.wanted is not None and name not in _RANKING_METRICS:
        models = [[_with_class(variable, truth.wanted) for variable in model] for model in models]
    labels, predictions = _read_labels(truth, models)
    is_empty = np.any([_find_empty(values) for values in (labels, *predictions)], axis=0)
    if is_empty.all():
        raise CoresetError(f'No row has both a value in "{truth.name}" and a prediction. Fill them in.')
    statistic = ModelMetric(
        name=f"{name} of {' - '.join(model[0].name for model in models)}",
        design=design,
        level=level,
        function=function,
        truth=labels,
        predictions=predictions,
        is_empty=is_empty,
        has_classes=_are_classes(labels[~is_empty]) and (bool(own_name) or not _is_for_regression(function)),
        has_scores=not all(_are_classes(model[~is_empty]) for model in predictions) or _is_for_regression(function),
    )
    if own_name:
        return _with_own_metric(statistic, own_name, truth.name)
    _check_function(statistic, name)
    if name == "median_absolute_error":  # It moves in steps, so it has no derivative.
        return Quantile(statistic.name, design, level, 0.5, [np.abs(labels - model) for model in predictions])
    return replace(statistic, bounds=_bounds_by_convention(function))


def _find_function(metric: str | MetricFunction) -> MetricFunction:
    """Return the function itself, or the one of `sklearn.metrics` with this name. The ending "_score" is optional."""
    if callable(metric):
        return metric
    from sklearn import metrics

    names = [name for name in metrics.__all__ if name.islower()]
    for name in (f"{metric}_score".lower(), str(metric).lower()):
        if name in names:
            return getattr(metrics, name)
    hint = did_you_mean(str(metric), [*_OWN_METRICS, *names])
    raise CoresetError(_METRIC, f' takes {", ".join(_OWN_METRICS)} or a metric of scikit-learn, not "{metric}". {hint}')


def _unwrap(function: MetricFunction) -> MetricFunction:
    return _unwrap(function.func) if isinstance(function, partial) else function


def _name_function(function: MetricFunction) -> str:
    return getattr(_unwrap(function), "__name__", "metric").replace("<lambda>", "metric")


def _is_for_regression(function: MetricFunction) -> bool:
    return getattr(_unwrap(function), "__module__", "") == "sklearn.metrics._regression"


def _bounds_by_convention(function: MetricFunction) -> Range:
    """scikit-learn's errors and losses are never negative. Its scores are at most 1, unless they are counts or sums."""
    name, module = _name_function(function), getattr(_unwrap(function), "__module__", None) or ""
    if not module.startswith("sklearn."):
        return UNBOUNDED
    if name.endswith(("_error", "_loss", "_deviance")):
        return 0, inf
    is_normalized = getattr(function, "keywords", {}).get("normalize", True) and name != "dcg_score"
    return (-inf, 1) if is_normalized else UNBOUNDED


def _check_function(statistic: ModelMetric, name: str) -> None:
    """Refuse a function that does not give one number for the whole sample."""
    rows = np.flatnonzero(~statistic.is_empty)
    try:
        statistic.score(
            statistic.truth[rows], [model[rows] for model in statistic.predictions], statistic.design.weights[rows]
        )
    except (TypeError, ValueError) as error:
        rule = " must return one number, given the true values, the predictions and sample_weight"
        raise CoresetError(_METRIC, f"{rule}, but {name} failed: {first_line(error)}.") from error


def _with_class(predicted: Variable, wanted: str) -> Variable:
    """Compare predicted classes with the truth's `COLUMN=VALUE`. Scores, and yes and no, stay as they are."""
    numbers = predicted.parsed[~np.isnan(predicted.parsed)]
    if predicted.wanted is not None or not _are_classes(numbers):
        return predicted
    is_binary = predicted.first_non_number is None and np.isin(numbers, (0, 1)).all()
    is_named = wanted.casefold() in {word.casefold() for word in predicted.words}
    return replace(predicted, wanted=wanted) if is_named or not is_binary else predicted


def _read_labels(truth: Variable, models: Sequence[Sequence[Variable]]) -> tuple[Labels, list[Labels]]:
    """Read the truth and each model's predictions as numbers, or as names of classes that are spelled alike in all."""
    variables = [truth, *(variable for model in models for variable in model)]
    # Among columns of numbers, a word is a mistake that `numbers` refuses, and not a class.
    has_numbers = any(variable.first_non_number is None for variable in variables)
    are_text = [
        variable.first_non_number is not None and not (has_numbers and np.isfinite(variable.parsed).any())
        for variable in variables
    ]
    texts = [variable.words for variable, is_text in zip(variables, are_text, strict=True) if is_text]
    unified = iter(np.split(unify_case(np.concatenate(texts)), len(texts)) if texts else ())
    columns = iter(
        next(unified) if is_text else variable.numbers() for variable, is_text in zip(variables, are_text, strict=True)
    )
    labels = next(columns)
    return labels, [np.column_stack([next(columns) for _ in model]) if model[1:] else next(columns) for model in models]


def _find_empty(labels: Labels) -> BoolArray:
    is_empty = labels == MISSING if labels.dtype == object else np.isnan(labels)
    return np.asarray(is_empty.reshape(len(labels), -1).any(axis=1))


def _are_classes(labels: Labels) -> bool:
    return labels.ndim == 1 and (labels.dtype == object or bool((labels == labels.round()).all()))


def _with_own_metric(statistic: ModelMetric, name: str, column: str) -> ModelMetric:
    """Number the classes for `_f_score` or `_auc`, with 1 for the positive one of two. Scores become ranks."""
    option, has_value = Option("metric", name), ~statistic.is_empty
    if not statistic.has_classes or any(model.ndim > 1 for model in statistic.predictions):
        raise CoresetError(option, f' needs classes in "{column}", and one column of predictions.')
    if name != "auc" and statistic.has_scores:
        raise CoresetError(
            option, " needs predicted classes, and not scores. For those, use ", Option("metric", "auc"), "."
        )
    class_columns = [statistic.truth] if name == "auc" else [statistic.truth, *statistic.predictions]
    if len({labels.dtype for labels in class_columns}) > 1:
        raise CoresetError(f'"{column}" and the predictions mix numbers and words. Write the classes alike in both.')
    classes = np.unique(np.concatenate([labels[has_value] for labels in class_columns]))
    is_binary = set(classes) <= {0, 1} or set(classes) <= {-1, 1}
    if not is_binary and (name == "auc" or len(classes) <= 2):
        example = f"{classes[-1]:g}" if isinstance(classes[-1], float) else classes[-1]
        raise CoresetError(
            option, f' needs to know the positive class. Use yes and no, or name it as in "{column}={example}".'
        )

    def encode(labels: Labels) -> IntArray:
        return (labels == 1).astype(np.int64) if is_binary else np.searchsorted(classes, labels) * has_value

    statistic = replace(statistic, truth=encode(statistic.truth), bounds=RATE_BOUNDS)
    if name == "auc":
        if any(model.dtype == object for model in statistic.predictions):
            raise CoresetError(option, " needs a score in ", Option("predicted"), ", such as a probability.")
        ranks = [np.unique(scores, return_inverse=True)[1] for scores in statistic.predictions]
        return replace(statistic, predictions=ranks, has_scores=True)
    macro_average = f"The {name} is the macro average over the {len(classes):,} classes in the sample."
    return replace(
        statistic,
        function=partial(_f_score, _RECALL_SHARES[name], is_binary),
        predictions=list(map(encode, statistic.predictions)),
        definition="" if is_binary else macro_average,
    )
