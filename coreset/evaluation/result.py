"""What `evaluate` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from coreset.evaluation.exam import rows_worth
from coreset.report.reportable import Reportable
from coreset.search.shares import Floats
from coreset.tables.table import Table

if TYPE_CHECKING:
    from coreset.report.page import Page

BETTER, SAME, WORSE = "better", "no clear gain", "worse"


@dataclass(frozen=True)
class Runs:
    """Models trained on several subsets of one kind and size."""

    scores: Floats  # (subsets, models)
    seconds: float  # to train them all on one subset

    @classmethod
    def of(cls, marks: list[tuple[Floats, float]]) -> "Runs":
        return cls(np.array([scores for scores, _ in marks]), float(np.mean([seconds for _, seconds in marks])))

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def spread(self) -> float:
        """The standard deviation from one subset to the next."""
        return float(self.scores.mean(1).std(ddof=1)) if len(self.scores) > 1 else 0.0


class Evaluation(Reportable):
    """`coresets` and `randoms` hold the runs by size. The largest of `randoms` is every training row."""

    def __init__(
        self,
        table: Table,
        label: str,
        metric: str,
        models: list[str],
        held_out: int,
        coresets: dict[int, Runs],
        randoms: dict[int, Runs],
    ):
        self._table, self._inputs, self._held_out = table, table.paths, held_out
        self.label, self.metric, self.models, self.coresets, self.randoms = label, metric, models, coresets, randoms

    def __repr__(self) -> str:
        return f"Evaluation({self.verdict})"

    @property
    def worth(self) -> dict[int, float]:
        """For each size, how many random rows score as well as the coreset."""
        sizes, scores = np.array(list(self.randoms)), np.array([runs.score for runs in self.randoms.values()])
        return {size: rows_worth(runs.score, sizes, scores) for size, runs in self.coresets.items()}

    @property
    def verdict(self) -> str:
        found = {
            kind: [f"{size:,}" for size in self.coresets if self._outcome(size) == kind]
            for kind in (BETTER, SAME, WORSE)
        }
        worse = f" At {', '.join(found[WORSE])} rows it is worse." if found[WORSE] else ""
        if not found[BETTER]:
            return f"On this data a coreset does not help: it trains no better than random rows, beyond noise.{worse}"
        same = f" At {', '.join(found[SAME])} rows the gain is within noise." if found[SAME] else ""
        return f"A coreset trains better than random rows at {', '.join(found[BETTER])} rows.{same}{worse}"

    def to_dict(self) -> dict[str, Any]:
        everything, worth = max(self.randoms), self.worth
        sizes = [
            {
                "size": size,
                "coreset": self._facts(runs),
                "random": self._facts(self.randoms[size]),
                "worth": round(worth[size]),
                "outcome": self._outcome(size),
            }
            for size, runs in self.coresets.items()
        ]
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
            "sizes": sizes,
            "everything": {"size": everything, **self._facts(self.randoms[everything])},
            "random_curve": [{"size": size, **self._facts(runs)} for size, runs in self.randoms.items()],
            "verdict": self.verdict,
            "notes": notes,
        }

    def _facts(self, runs: Runs) -> dict[str, Any]:
        per_model = dict(zip(self.models, runs.scores.mean(0).tolist(), strict=True))
        return {"score": runs.score, "spread": runs.spread, "seconds": runs.seconds, "per_model": per_model}

    def _outcome(self, size: int) -> str:
        """Student's t-test of the two kinds of subset, at 5% on each side."""
        ours, theirs = self.coresets[size], self.randoms[size]
        repeats, gain = len(ours.scores), ours.score - theirs.score
        noise = stdtrit(2 * repeats - 2, 0.95) * np.hypot(ours.spread, theirs.spread) / repeats**0.5
        return BETTER if gain > noise else WORSE if gain < -noise else SAME

    def _pages(self) -> "list[Page]":
        from coreset.evaluation.page import evaluation_page

        return [evaluation_page(self.to_dict())]
