"""`Evaluation`: what `evaluate` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from coreset.arrays import Float64Array, IntArray
from coreset.evaluation.evaluator import SubsetScores
from coreset.evaluation.report import BETTER, SAME, WORSE, describe_verdict, evaluation_document
from coreset.io.table import Table
from coreset.report import Reportable, make_data_frame
from coreset.report.document import Document, Facts

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Runs:
    """The scores of models that were trained on several subsets of one method and size."""

    scores: Float64Array  # The shape is (subsets, models).
    seconds: float  # The mean time to train all the models on one subset.
    # In the same shape as `scores`: `log_loss`, `auc` and `bias` for classes, or `rmse` and `bias` for a number.
    metrics: dict[str, Float64Array] = field(default_factory=dict)

    @classmethod
    def from_results(cls, results: list[SubsetScores]) -> "Runs":
        scores, seconds, metrics = zip(*results, strict=True)
        by_name = {name: np.array([values[name] for values in metrics]) for name in metrics[0]}
        return cls(np.array(scores), float(np.mean(seconds)), by_name)

    def of_model(self, index: int) -> "Runs":
        """Return the main scores of one model."""
        return Runs(self.scores[:, [index]], self.seconds)

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def spread(self) -> float:
        """The standard deviation of the mean score from one subset to the next."""
        return float(self.scores.mean(1).std(ddof=1)) if len(self.scores) > 1 else 0.0

    def compare_with(self, other: "Runs") -> str:
        """Return the outcome of Student's t-test between two methods, at 5% on each side."""
        repeats = len(self.scores)
        margin = stdtrit(2 * repeats - 2, 0.95) * np.hypot(self.spread, other.spread) / repeats**0.5
        if abs(self.score - other.score) > margin:
            return BETTER if self.score > other.score else WORSE
        return SAME


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Reportable):
    """The scores of models that were trained on coresets and on random subsets.

    Attributes:
        label: The column that was predicted.
        metric: The name of the score.
        models: The names of the models.
        coresets: By size, the runs on coresets for likeness.
        trainings: By size, the runs on coresets for training.
        randoms: By size, the runs on random subsets. The largest is all the training rows.
    """

    label: str
    metric: str
    models: list[str]
    coresets: dict[int, Runs]
    trainings: dict[int, Runs]
    randoms: dict[int, Runs]
    _table: Table
    _test_size: int
    _inputs: Sequence[Path | str]

    def __repr__(self) -> str:
        return f"Evaluation({self.verdict})"

    @property
    def worth(self) -> dict[int, float]:
        """For each size, the effective sample size of the coreset for likeness: how many random rows score as well."""
        return {size: self._effective_size(runs) for size, runs in self.coresets.items()}

    @property
    def training_worth(self) -> dict[int, float]:
        """For each size, the effective sample size of the coreset for training."""
        return {size: self._effective_size(runs) for size, runs in self.trainings.items()}

    @property
    def verdict(self) -> str:
        """Whether a coreset helps, the sizes at which each purpose beats random rows, and any model that does worse."""
        purposes = {"likeness": self.coresets, "training": self.trainings} if len(self.models) > 1 else {}
        losses = {purpose: self._losing_sizes(by_size) for purpose, by_size in purposes.items()}
        return describe_verdict(self.label, [self._size_facts(size) for size in self.coresets], losses)

    def to_dict(self) -> Facts:
        """Return the facts that `--json` prints."""
        training_size = max(self.randoms)
        used, notes = training_size + self._test_size, list(self._table.notes)
        if used < self._table.row_count:
            notes.append(f"{used:,} rows were used. Rows without a label are skipped, and a large dataset is sampled.")
        return {
            "data": self._table.name,
            "rows": self._table.row_count,
            "held_out": self._test_size,
            "label": self.label,
            "metric": self.metric,
            "models": self.models,
            "sizes": [self._size_facts(size) for size in self.coresets],
            "everything": {"size": training_size, **self._run_facts(self.randoms[training_size])},
            "random_curve": [{"size": size, **self._run_facts(runs)} for size, runs in self.randoms.items()],
            "verdict": self.verdict,
            "notes": notes,
        }

    def to_frame(self) -> "DataFrame":
        """Return a row for each method and size, with its mean score, its spread and each model's scores."""
        methods = {"likeness": self.coresets, "training": self.trainings, "random": self.randoms}
        return make_data_frame(
            {"subset": method, "size": size, "score": runs.score, "spread": runs.spread, **self._model_scores(runs)}
            | {
                f"{model} {name}": value
                for model, metrics in self._model_metrics(runs).items()
                for name, value in metrics.items()
            }
            for method, by_size in methods.items()
            for size, runs in by_size.items()
        )

    def to_document(self, **outputs: object) -> Document:
        return evaluation_document(self.to_dict() | outputs)

    def _size_facts(self, size: int) -> dict[str, Any]:
        """The `worth` and `outcome` at the top level are those of the coreset for likeness."""
        likeness = self._coreset_facts(self.coresets[size], size)
        return {
            "size": size,
            "coreset": likeness,
            "training": self._coreset_facts(self.trainings[size], size) if self.trainings else None,
            "random": self._run_facts(self.randoms[size]),
            "worth": likeness["worth"],
            "outcome": likeness["outcome"],
        }

    def _coreset_facts(self, runs: Runs, size: int) -> dict[str, Any]:
        outcome = runs.compare_with(self.randoms[size])
        return {**self._run_facts(runs), "worth": round(self._effective_size(runs)), "outcome": outcome}

    def _run_facts(self, runs: Runs) -> dict[str, Any]:
        return {
            "score": runs.score,
            "spread": runs.spread,
            "seconds": runs.seconds,
            "per_model": self._model_scores(runs),
            "metrics": self._model_metrics(runs),
        }

    def _model_metrics(self, runs: Runs) -> dict[str, dict[str, float | None]]:
        """Return each model's mean of each further metric, or None where that is not defined."""
        means = {name: values.mean(0) for name, values in runs.metrics.items()}
        return {
            model: {name: None if np.isnan(values[index]) else float(values[index]) for name, values in means.items()}
            for index, model in enumerate(self.models)
        }

    def _losing_sizes(self, coresets: dict[int, Runs]) -> dict[str, list[int]]:
        """Return the models that score worse than on random rows, each with the sizes at which it does."""
        losses: dict[str, list[int]] = {}
        for (index, model), (size, runs) in product(enumerate(self.models), coresets.items()):
            if runs.of_model(index).compare_with(self.randoms[size].of_model(index)) == WORSE:
                losses.setdefault(model, []).append(size)
        return losses

    def _model_scores(self, runs: Runs) -> dict[str, float]:
        return dict(zip(self.models, runs.scores.mean(0).tolist(), strict=True))

    def _effective_size(self, runs: Runs) -> float:
        curve = np.array([random_runs.score for random_runs in self.randoms.values()])
        return effective_sample_size(runs.score, np.array(list(self.randoms)), curve)


def effective_sample_size(score: float, sizes: IntArray, scores: Float64Array) -> float:
    """Read off a learning curve the size at which random rows reach this score. It is clipped to the curve's ends."""
    monotonic = (np.maximum.accumulate(scores) + np.minimum.accumulate(scores[::-1])[::-1]) / 2
    return float(np.exp(np.interp(score, monotonic, np.log(sizes))))
