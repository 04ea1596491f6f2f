"""The design of a probability sample, and the two columns that carry it through any spreadsheet."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.errors import CoresetError, Option
from coreset.estimation.variables import read_cells
from coreset.io.table import Table
from coreset.io.value_formats import infer_answer_format, parse_answers

WEIGHT_COLUMN = "coreset_weight"  # It holds each row's sampling weight.
STRATUM_COLUMN = "coreset_cell"  # It holds the rest of the design, in a phrase such as "7 of 200 at chance 0.1".

# No spreadsheet rounds a phrase or takes it for a date. It includes the sample's size, so a lost row is noticed.
_STRATUM_PHRASE = re.compile(
    r"(\d{1,15}) of (\d{1,15}) at chance (1|0\.\d+)(?: in cluster (\d{1,15}))?(?: without (\d{1,15}) excluded)?"
)


@dataclass(frozen=True)
class SampleDesign:
    """How a sample was drawn, with one unit from each of many small strata. Each array has an entry for each row."""

    weights: Float64Array  # How many of the dataset's rows the row represents.
    probabilities: Float64Array  # The row's inclusion probability.
    # The row's sampling unit, numbered from 1 so that near numbers are similar. Rows that share a number are a cluster:
    # they were drawn together, with one inclusion probability.
    units: IntArray
    excluded: int = 0  # How many of the dataset's rows could not be drawn.

    def __len__(self) -> int:
        return len(self.units)

    @property
    def is_random(self) -> BoolArray:
        """The rows that were drawn at random. The others were kept, or taken with certainty."""
        return self.probabilities < 1

    def columns(self) -> dict[str, NDArray[np.generic]]:
        """Return the columns that are written beside the sample's rows, and that `read_design` reads."""
        ending = f" without {self.excluded} excluded" if self.excluded else ""
        phrases = []
        numbers = np.argsort(np.argsort(self.units, kind="stable")) + 1
        has_clusters = len(np.unique(self.units)) < len(self)
        for number, unit, probability in zip(numbers.tolist(), self.units.tolist(), self.probabilities, strict=True):
            cluster = f" in cluster {unit}" if has_clusters else ""
            rounded = np.format_float_positional(probability, 4, fractional=False, trim="-")
            phrases.append(f"{number} of {len(self)} at chance {rounded}{cluster}{ending}")
        return {WEIGHT_COLUMN: np.array(self.weights), STRATUM_COLUMN: np.array(phrases)}


def read_design(table: Table) -> SampleDesign:
    """Read the design from a written sample, whose rows may have been reordered but must all be there."""
    if not {WEIGHT_COLUMN, STRATUM_COLUMN} <= set(table.schema.names):
        raise CoresetError(
            f'{table.name} lacks the columns "{WEIGHT_COLUMN}" and "{STRATUM_COLUMN}", so its rows\' chances are '
            "unknown. Draw it with: coreset select DATA --for evaluation --write-design"
        )
    weight_cells = read_cells(table, WEIGHT_COLUMN)
    weights = parse_answers(weight_cells, infer_answer_format(weight_cells, WEIGHT_COLUMN, table.decimal))
    matches = [_STRATUM_PHRASE.fullmatch(str(cell).strip()) for cell in read_cells(table, STRATUM_COLUMN).to_pylist()]
    _check_cells(table.name, STRATUM_COLUMN, np.array([match is not None for match in matches], bool))
    _check_cells(table.name, WEIGHT_COLUMN, np.isfinite(weights) & (weights >= 0))
    fields = np.array([match.groups("0") for match in matches if match], np.float64).T
    numbers, sizes, probabilities, clusters, excluded = fields
    _check_complete(table.name, numbers, sizes)
    units = np.array(np.where(clusters > 0, clusters, numbers), np.int64)
    return SampleDesign(weights, probabilities, units, int(excluded[0]))


def _check_cells(name: str, column: str, is_valid: BoolArray) -> None:
    if not is_valid.all():
        raise CoresetError(
            f'Row {np.argmin(is_valid):,} of {name} has lost its "{column}". '
            "Restore that cell, or delete the row if it was not drawn."
        )


def _check_complete(name: str, strata: Float64Array, sizes: Float64Array) -> None:
    """Refuse a table that does not hold each row of one sample exactly once."""
    if len(np.unique(strata)) < len(strata) or np.ptp(sizes) or len(strata) > sizes[0]:
        raise CoresetError(f"{name} repeats a row, or mixes several samples. Give one sample, with each row once.")
    if len(strata) < sizes[0]:
        raise CoresetError(
            f"{name} has {len(strata):,} of the {sizes[0]:,.0f} rows that were drawn. "
            "Put the others back, labelled or not. For a part of the sample, use ",
            Option("by"),
            ".",
        )
