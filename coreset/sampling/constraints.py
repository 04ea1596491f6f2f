"""Constraints on single rows: those that must be in the subset, must stay out, or represent their duplicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows, rows_in_range
from coreset.errors import CoresetError, Option

if TYPE_CHECKING:
    from coreset.estimation.design import SampleDesign
    from coreset.io.table import Table


class RowStatus(NamedTuple):
    """What the constraints say of each row of a partition."""

    weight: Float64Array  # How much the row counts in the distribution that is to be matched.
    is_free: BoolArray  # Whether the sampler may choose it.
    is_kept: BoolArray


class DensityRatio(NamedTuple):
    """How much denser a target is than the dataset, in each of some regions. It is a factor for each row's weight."""

    ratios: Float64Array
    regions: NDArray[np.uint8]  # The region of each row.


@dataclass(frozen=True)
class Exclusion:
    """Rows that stay out of the subset for one reason."""

    reason: str  # It is "excluded", "copy" for a duplicate of an excluded row, or "like" for a benchmark's item.
    source: str  # The name of the table that gave the reason.
    rows: IntArray
    source_rows: IntArray | None = None  # For each row, the row of that table that it matched.
    similarity: Float64Array | None = None


@dataclass(frozen=True)
class EarlierSample:
    """Kept rows that came from a probability sample."""

    table: "Table"  # The sample as it was given.
    rows: IntArray  # Those of its rows that the dataset has, as sorted row numbers.
    sources: IntArray  # The position in `table` of each of those.
    design: "SampleDesign | None" = None  # A selection's design. That of a file is in its columns.


@dataclass(frozen=True)
class RowConstraints:
    """Sets of rows, each as sorted row numbers."""

    kept: IntArray = field(default_factory=no_rows)
    excluded: IntArray = field(default_factory=no_rows)  # They are never chosen, but the subset still represents them.
    ignored: IntArray = field(default_factory=no_rows)  # They are treated as if the dataset did not have them.
    exclusions: tuple[Exclusion, ...] = ()  # Why the excluded rows are excluded.
    departed: int = 0  # This many rows were to be kept, but their keys are no longer in the dataset.
    duplicate_clusters: IntArray | None = None  # With `--unique`, each row's cluster, until representatives are chosen.
    representatives: IntArray | None = None  # With `--unique`, the one row of each cluster that may be chosen.
    cluster_weights: Float64Array | None = None  # For each representative, the weight of its whole cluster.
    cluster_sizes: IntArray | None = None  # For each representative, the number of rows in its cluster.
    earlier_samples: tuple[EarlierSample, ...] = ()
    density_ratio: DensityRatio | None = None  # From `--target`.

    def by_partition(self, starts: range) -> Iterator["RowConstraints"]:
        """Yield the constraints of each partition, with the rows numbered from its start."""
        for start in starts:
            span = start, start + starts.step
            kept, excluded, ignored = (rows_in_range(rows, *span) for rows in (self.kept, self.excluded, self.ignored))
            local = RowConstraints(kept, excluded, ignored)
            if self.representatives is not None and self.cluster_weights is not None:
                first, last = np.searchsorted(self.representatives, span)
                representatives = self.representatives[first:last] - start
                local = replace(
                    local, representatives=representatives, cluster_weights=self.cluster_weights[first:last]
                )
            if ratio := self.density_ratio:
                local = replace(local, density_ratio=DensityRatio(ratio.ratios, ratio.regions[slice(*span)]))
            yield local

    def status(self, row_count: int, weights: Float64Array | None) -> RowStatus:
        """Expand the sets into an array over all rows, which have these weights, or 1 each."""
        weight = np.ones(row_count) if weights is None else weights.copy()
        is_free = weight > 0
        is_free[self.excluded] = False
        if self.representatives is not None:
            weight[:] = 0
            weight[self.representatives] = self.cluster_weights
        weight[self.ignored] = 0
        is_kept = np.zeros(row_count, bool)
        is_kept[self.kept] = True
        return RowStatus(weight, is_free & (weight > 0) & ~is_kept, is_kept)

    def with_representatives(
        self, weights: Float64Array | None, rng: np.random.Generator | None = None
    ) -> "RowConstraints":
        """Let one row of each duplicate cluster stand for it all: a kept row if there is one, or else a free row.

        That is the first, or with `rng` a random one in proportion to the weights.
        """
        assert self.duplicate_clusters is not None
        clusters, row_count = self.duplicate_clusters, len(self.duplicate_clusters)
        weight, is_free, is_kept = self.status(row_count, weights)
        kept_counts = np.bincount(clusters[is_kept])
        repeats = int(kept_counts[kept_counts > 1].sum())
        if repeats:
            raise CoresetError(
                Option("keep_rows"),
                f" has {repeats:,} rows that are duplicates of one another. Remove those, or leave out ",
                Option("unique", True),
                ".",
            )
        preference = np.select([is_kept, is_free], [0, 1], 2)
        best = np.full(clusters.max() + 1, 3 * row_count)
        order = np.arange(row_count) if rng is None else np.argsort(rng.exponential(size=row_count) / (weight + 1e-200))
        np.minimum.at(best, clusters[order], preference[order] * row_count + np.arange(row_count))
        representatives = np.sort(order[best % row_count])
        cluster_weights = np.bincount(clusters, weight)[clusters[representatives]]
        return replace(
            self,
            duplicate_clusters=None,
            representatives=representatives,
            cluster_weights=cluster_weights,
            cluster_sizes=np.bincount(clusters)[clusters[representatives]],
        )


def exclusion_columns(exclusions: Sequence[Exclusion]) -> dict[str, NDArray[Any]]:
    """Tabulate the excluded rows in order, each with the first reason that it has. An unknown value is None."""
    tables = [_tabulate(exclusion) for exclusion in exclusions or [Exclusion("", "", no_rows())]]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    firsts = np.unique(columns["row"], return_index=True)[1]
    return {name: values[firsts] for name, values in columns.items()}


def _tabulate(exclusion: Exclusion) -> dict[str, NDArray[Any]]:
    count = len(exclusion.rows)
    return {
        "row": exclusion.rows,
        "reason": np.full(count, exclusion.reason, object),
        "source": np.full(count, exclusion.source, object),
        "source_row": np.full(count, None) if exclusion.source_rows is None else exclusion.source_rows,
        "similarity": np.full(count, None) if exclusion.similarity is None else exclusion.similarity.round(3),
    }


def exclusion_facts(exclusions: Sequence[Exclusion]) -> list[dict[str, Any]]:
    """Count the rows for each reason. A row with several reasons counts only for its first."""
    facts, seen = [], no_rows()
    for exclusion in exclusions:
        new_rows = np.setdiff1d(exclusion.rows, seen)
        seen = np.union1d(seen, new_rows)
        if len(new_rows) or exclusion.reason != "copy":
            facts.append({"reason": exclusion.reason, "source": exclusion.source, "rows": len(new_rows)})
    return facts
