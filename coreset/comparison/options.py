"""The options that only `compare` has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coreset.errors import CoresetError
from coreset.options import Options, option

DEFAULT_TOLERANCE = 0.1


@dataclass(frozen=True)
class Judging(Options):
    """When a difference matters."""

    tolerance: Any = option(
        (), f"The least gap that is large, {DEFAULT_TOLERANCE} unless told. Repeatable.", "[COLUMN=]X", many=True
    )
    alpha: float = option(0.001, "The p-value below which a gap is detectable.", "X", least=0.0, most=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tolerances()  # so that a wrong one costs no training

    def tolerances(self) -> dict[str | int | None, float]:
        """By column, and under None for all the others."""
        given = self.tolerance
        pairs = given.items() if isinstance(given, Mapping) else map(_column_and_value, given)
        return {None: DEFAULT_TOLERANCE} | {column: _checked(value) for column, value in pairs}


def _column_and_value(given: object) -> tuple[str | None, str]:
    column, _, value = str(given).rpartition("=")
    return column or None, value


def _checked(value: Any) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise CoresetError(f'--tolerance takes a number from 0 to 1, or COLUMN=NUMBER, not "{value}".')
