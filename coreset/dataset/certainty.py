"""A model's confidence in each row, and how much more often the doubtful rows are drawn for it.

An answer that is right with probability p varies by the root of p(1 - p), and chances in that proportion give the
narrowest interval (Neyman, 1934). Part of every chance is equal, as a model may be sure and wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array
from coreset.errors import CoresetError
from coreset.features.table_sample import TableSample
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, infer_answer_format, is_missing, parse_answers

_EQUAL_PART = 0.3


@dataclass(frozen=True)
class Certainty:
    spellings: dict[str, ValueFormat]  # of one column, or of several models' scores, which are averaged
    usual_doubt: float = 0.0

    @classmethod
    def of(cls, table: Table, names: Sequence[str]) -> "Certainty":
        sample = TableSample(table, names)
        found = cls({name: infer_answer_format(sample.cells[name], name, table.decimal) for name in names})
        return replace(found, usual_doubt=float(_doubt(found.values_in(sample.cells)).mean()))

    def values_in(self, batch: pa.Table) -> Float64Array:
        """A few models that all agree do not make an answer sure, so their scores gain half a right and a wrong one."""
        scores = [self._checked(batch, name) for name in self.spellings]
        return scores[0] if len(scores) == 1 else (np.sum(scores, axis=0) + 0.5) / (len(scores) + 1)

    def lean(self, values: Float64Array) -> Float64Array:
        """The factor in each row's chance. It is about 1 on average, and never 0."""
        if not self.usual_doubt:
            return np.ones(len(values))
        return _EQUAL_PART + (1 - _EQUAL_PART) * _doubt(values) / self.usual_doubt

    def _checked(self, batch: pa.Table, name: str) -> Float64Array:
        values = parse_answers(batch[name], self.spellings[name])
        if len(wrong := np.flatnonzero(~((values >= 0) & (values <= 1 + 1e-6)))):
            cell = batch[name][int(wrong[0])].as_py()
            found = "an empty cell" if cell is None or is_missing(str(cell)) else f'"{cell}"'
            raise CoresetError(
                f'--certainty takes a probability from 0 to 1 in every row, and "{name}" has {found}. '
                "Rescale the column, and put 0.5 where nothing is known."
            )
        return np.minimum(values, 1)


def _doubt(values: Float64Array) -> Float64Array:
    return np.sqrt(values * (1 - values))
