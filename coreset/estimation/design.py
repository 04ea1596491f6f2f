"""How a sample was drawn, and the two columns that carry that through any spreadsheet."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.errors import CoresetError
from coreset.estimation.answers import cells_of
from coreset.io.table import Table
from coreset.io.value_formats import infer_answer_format, parse_answers

WEIGHT, CELL = "coreset_weight", "coreset_cell"
# Words, which no spreadsheet rounds or takes for a date. With the count, a lost or repeated row shows.
_CELL = re.compile(r"(\d{1,15}) of (\d{1,15}) at chance (1|0\.\d+)(?: without (\d{1,15}) excluded)?")


@dataclass(frozen=True)
class SampleDesign:
    """The arrays have an entry for each row of the sample."""

    weights: Float64Array  # how many of the parent's rows it stands for
    probabilities: Float64Array
    strata: IntArray  # from 1; rows with near numbers come from like cells
    excluded: int = 0  # the parent's rows that had no chance

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def is_drawn(self) -> BoolArray:
        """The others were kept, or sure to be chosen."""
        return self.probabilities < 1

    def columns(self) -> dict[str, NDArray[Any]]:
        ending = f" without {self.excluded} excluded" if self.excluded else ""
        chances = (np.format_float_positional(chance, 4, fractional=False, trim="-") for chance in self.probabilities)
        cells = zip(self.strata.tolist(), chances, strict=True)
        words = [f"{cell} of {len(self)} at chance {chance}{ending}" for cell, chance in cells]
        return {WEIGHT: np.array(self.weights), CELL: np.array(words)}


def read_design(table: Table) -> SampleDesign:
    if not {WEIGHT, CELL} <= set(table.schema.names):
        raise CoresetError(
            f'{table.name} lacks the columns "{WEIGHT}" and "{CELL}", so its rows\' chances are unknown. '
            "Draw it with: coreset select DATA --for evaluation --write-design"
        )
    written = cells_of(table, WEIGHT)
    weights = parse_answers(written, infer_answer_format(written, WEIGHT, table.decimal))
    found = [_CELL.fullmatch(str(cell).strip()) for cell in cells_of(table, CELL).to_pylist()]
    for name, is_read in ((CELL, list(map(bool, found))), (WEIGHT, np.isfinite(weights) & (weights >= 0))):
        if not np.all(is_read):
            raise CoresetError(
                f'Row {np.argmin(is_read):,} of {table.name} has lost its "{name}". '
                "Restore that cell, or delete the row if it was not drawn."
            )
    cells, sizes, chances, excluded = np.array([match.groups("0") for match in found if match], float).T
    _check_whole(table.name, cells, sizes)
    return SampleDesign(weights, chances, cells.astype(np.int64), int(excluded[0]))


def _check_whole(name: str, cells: Float64Array, sizes: Float64Array) -> None:
    if len(np.unique(cells)) < len(cells) or np.ptp(sizes) or len(cells) > sizes[0]:
        raise CoresetError(f"{name} repeats a row, or mixes several samples. Give one sample, with each row once.")
    if len(cells) < sizes[0]:
        raise CoresetError(
            f"{name} has {len(cells):,} of the {sizes[0]:,.0f} rows that were drawn. "
            "Put the others back, labelled or not. For a part of the sample, use --by."
        )
