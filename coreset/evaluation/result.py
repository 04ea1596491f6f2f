"""What `evaluate` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from coreset.arrays import Float64Array
from coreset.dataset.parent import Parent
from coreset.evaluation.exam import Exam, rows_worth
from coreset.evaluation.report import evaluation_document
from coreset.evaluation.verdict import BETTER, SAME, WORSE, verdict_of
from coreset.report import Reportable, make_data_frame
from coreset.report.document import Document

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Runs:
    """Models trained on several subsets of one kind and size."""

    scores: Float64Array  # (subsets, models)
    seconds: float  # to train them all on one subset

    @classmethod
    def of(cls, marks: list[tuple[Float64Array, float]]) -> "Runs":
        return cls(np.array([scores for scores, _ in marks]), float(np.mean([seconds for _, seconds in marks])))

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def spread(self) -> float:
        """The standard deviation from one subset to the next."""
        return float(self.scores.mean(1).std(ddof=1)) if len(self.scores) > 1 else 0.0

    def beside(self, other: "Runs") -> str:
        """Student's t-test of the two kinds of subset, at 5% on each side."""
        repeats = len(self.scores)
        noise = stdtrit(2 * repeats - 2, 0.95) * np.hypot(self.spread, other.spread) / repeats**0.5
        if abs(self.score - other.score) > noise:
            return BETTER if self.score > other.score else WORSE
        return SAME


class Evaluation(Reportable):
    """The runs by size: `coresets` for likeness, `trainings` for training, and `randoms`, which end with every row."""

    def __init__(
        self,
        parent: Parent,
        exam: Exam,
        coresets: dict[int, Runs],
        trainings: dict[int, Runs],
        randoms: dict[int, Runs],
    ):
        self._table, self._inputs, self._held_out = parent.table, parent.table.paths, len(exam.test)
        self.label, self.metric, self.models = str(parent.label), exam.metric, list(exam.models)
        self.coresets, self.trainings, self.randoms = coresets, trainings, randoms

    def __repr__(self) -> str:
        return f"Evaluation({self.verdict})"

    @property
    def worth(self) -> dict[int, float]:
        """For each size, how many random rows score as well as the coreset for likeness."""
        return {size: self._worth_of(runs) for size, runs in self.coresets.items()}

    @property
    def training_worth(self) -> dict[int, float]:
        """The same for the coreset for training."""
        return {size: self._worth_of(runs) for size, runs in self.trainings.items()}

    @property
    def verdict(self) -> str:
        kinds = {"likeness": self.coresets, "training": self.trainings}
        outcomes = {
            purpose: {size: runs.beside(self.randoms[size]) for size, runs in kind.items()}
            for purpose, kind in kinds.items()
            if kind
        }
        return verdict_of(outcomes)

    def to_dict(self) -> dict[str, Any]:
        everything = max(self.randoms)
        used, notes = everything + self._held_out, list(self._table.notes)
        if used < self._table.row_count:
            notes.append(f"{used:,} rows were used: those with a label, in a uniform sample if there were many.")
        return {
            "data": self._table.name,
            "rows": self._table.row_count,
            "held_out": self._held_out,
            "label": self.label,
            "metric": self.metric,
            "models": self.models,
            "sizes": [self._size_facts(size) for size in self.coresets],
            "everything": {"size": everything, **self._facts(self.randoms[everything])},
            "random_curve": [{"size": size, **self._facts(runs)} for size, runs in self.randoms.items()],
            "verdict": self.verdict,
            "notes": notes,
        }

    def to_frame(self) -> "DataFrame":
        """A row for each kind and size of subset, with its mean score, its spread and each model's score."""
        kinds = {"likeness": self.coresets, "training": self.trainings, "random": self.randoms}
        return make_data_frame(
            {"subset": kind, "size": size, "score": runs.score, "spread": runs.spread, **self._facts(runs)["per_model"]}
            for kind, sizes in kinds.items()
            for size, runs in sizes.items()
        )

    def _size_facts(self, size: int) -> dict[str, Any]:
        """The `worth` and `outcome` at the top are those of the coreset for likeness."""
        likeness = self._coreset_facts(self.coresets[size], size)
        return {
            "size": size,
            "coreset": likeness,
            "training": self._coreset_facts(self.trainings[size], size) if self.trainings else None,
            "random": self._facts(self.randoms[size]),
            "worth": likeness["worth"],
            "outcome": likeness["outcome"],
        }

    def _coreset_facts(self, runs: Runs, size: int) -> dict[str, Any]:
        return {**self._facts(runs), "worth": round(self._worth_of(runs)), "outcome": runs.beside(self.randoms[size])}

    def _facts(self, runs: Runs) -> dict[str, Any]:
        per_model = dict(zip(self.models, runs.scores.mean(0).tolist(), strict=True))
        return {"score": runs.score, "spread": runs.spread, "seconds": runs.seconds, "per_model": per_model}

    def _worth_of(self, runs: Runs) -> float:
        curve = np.array([random.score for random in self.randoms.values()])
        return rows_worth(runs.score, np.array(list(self.randoms)), curve)

    def to_document(self, **outputs: object) -> Document:
        return evaluation_document(self.to_dict() | outputs)
