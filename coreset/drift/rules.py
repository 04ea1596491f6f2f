"""What the user allows, by the parent's own names for its columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from coreset.errors import CoresetError
from coreset.features.type_inference import find_columns
from coreset.model.fitted import FittedModel
from coreset.options import DriftOptions
from coreset.sources import open_table


@dataclass(frozen=True)
class Rules:
    alpha: float
    tolerance: float
    column_tolerances: Mapping[str, float]
    ignored: frozenset[str]

    def tolerance_of(self, name: str) -> float:
        return self.column_tolerances.get(name, self.tolerance)


def rules_for(parent: FittedModel, judging: DriftOptions, ignore: Sequence[str | int] = ()) -> Rules:
    tolerances = judging.tolerances()
    by_column = {
        name: tolerance
        for given, tolerance in tolerances.items()
        if given is not None
        for name in _find(parent, [given])
    }
    ignored = frozenset(_find(parent, ignore))
    if ignored.issuperset(parent.space.names):
        raise CoresetError(f"--ignore leaves no column of {parent} to compare.")
    return Rules(judging.alpha, tolerances[None], by_column, ignored)


def _find(parent: FittedModel, given: Sequence[str | int]) -> Iterable[str]:
    """The parent's rows may be gone, so a table of its names alone stands in for it."""
    if not given:
        return ()
    header = open_table(pa.table(dict.fromkeys(parent.space.by_name, pa.nulls(1))))
    header.name = parent.name
    return find_columns(header, given)
