"""Top up a probability sample: find the earlier sample among the kept rows, pool the rounds, and carry its answers.

Kept rows usually represent only themselves, which would waste what the earlier round shows of the other rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.resaved import is_missing_cell
from coreset.errors import CoresetError, Option
from coreset.estimation.design import DESIGN_COLUMNS, SampleDesign, read_design
from coreset.features.columns import match_names
from coreset.io.table import Table
from coreset.sampling.constraints import EarlierSample

_WEIGHT_TOLERANCE = 0.01  # A spreadsheet may have rounded the weights by this share.


class NotPooledError(Exception):
    """The earlier sample cannot be pooled with the new round. The message is the reason, as a clause."""


def pool_rounds(
    samples: Sequence[EarlierSample], rows: IntArray, design: SampleDesign, oversampling: Float64Array
) -> SampleDesign:
    """Return the design of all the `rows`, given that of the new round, in which the earlier rows are merely kept."""
    earlier_rows, earlier = _join(samples)
    earlier_positions = np.searchsorted(rows, earlier_rows)
    _check_same_population(earlier, design, design.weights[earlier_positions])
    new_positions = np.setdiff1d(np.arange(len(rows)), earlier_positions)
    new = design.take(new_positions)
    importance = design.weights * design.probabilities * oversampling
    share = _share_of_new_round(earlier, new, importance[earlier_positions], importance[new_positions])
    return earlier.followed_by(new, share).take(np.argsort(np.concatenate([earlier_positions, new_positions])))


def _join(samples: Sequence[EarlierSample]) -> tuple[IntArray, SampleDesign]:
    """Return the dataset's rows that the earlier rounds hold, and their design in the same order."""
    # A file or a selection that has all the rounds so far makes those of the rounds before it redundant.
    latest: list[EarlierSample] = []
    for sample in sorted(samples, key=lambda sample: -len(sample.rows)):
        if not any(np.isin(sample.rows, other.rows).all() for other in latest):
            latest.append(sample)
    if any(len(sample.rows) < sample.table.row_count for sample in latest):
        raise NotPooledError("some of its rows have left the dataset")
    rows = np.concatenate([sample.rows[np.argsort(sample.sources)] for sample in latest])
    if len(np.unique(rows)) < len(rows):
        raise NotPooledError("several separate samples were given")
    if len(latest) == 1 and latest[0].design is not None:
        return rows, latest[0].design
    try:
        return rows, read_design([sample.table for sample in latest])
    except CoresetError as error:
        raise NotPooledError("it is not one whole sample with its two design columns intact") from error


def _check_same_population(earlier: SampleDesign, new: SampleDesign, weights_now: Float64Array) -> None:
    """The rounds must estimate the same thing: the same rows, each with the same weight."""
    if earlier.dataset_size:
        is_same_size = earlier.dataset_size == new.dataset_size
    else:  # A file of version 0.2.0 does not give the size, but its probabilities estimate it.
        expansions = earlier.expansions[earlier.is_random]
        standard_error = np.sqrt(len(expansions) * expansions.var()) if len(expansions) else 0
        error = abs(earlier.expansions.sum() + earlier.excluded - new.dataset_size)
        is_same_size = error <= 4 * standard_error + _WEIGHT_TOLERANCE * new.dataset_size
    if not is_same_size or earlier.excluded != new.excluded:
        raise NotPooledError("the dataset or its excluded rows have changed since it was drawn")
    if not np.allclose(earlier.weights / earlier.expansions, weights_now, rtol=_WEIGHT_TOLERANCE, atol=0):
        raise NotPooledError(f"it was drawn with a different {Option('weights')} or {Option('unique')}")


def _share_of_new_round(
    earlier: SampleDesign, new: SampleDesign, earlier_importance: Float64Array, new_importance: Float64Array
) -> float:
    """Weigh the two estimates by the inverse of their anticipated variances (Isaki and Fuller, 1982).

    The answers are taken to vary as much as the new round assumes, which is each row's importance. They play no part
    themselves, since that would bias the blend. Rounds of one design count by their sizes, while an earlier round that
    ignored the amounts of an audit counts for little.
    """
    if not earlier.is_random.any() or not new.is_random.any():
        return 1.0
    # The new round represents the rows that it was drawn from. The earlier one was also drawn from its own rows.
    importance = np.concatenate([new_importance, earlier_importance[earlier.is_random]])
    counts = np.concatenate([new.expansions, np.ones(earlier.is_random.sum())])

    def anticipated_variance(design: SampleDesign, own_importance: Float64Array, is_in_frame: NDArray[Any]) -> float:
        # A round's probabilities for the rows that it did not draw are found by regression on their importance.
        known, probabilities = own_importance[design.is_random], 1 / design.expansions[design.is_random]
        centred = known - known.mean()
        slope = centred @ probabilities / (centred @ centred) if np.ptp(known) > 1e-6 * known.max() else 0
        fitted = np.clip(probabilities.mean() + slope * (importance - known.mean()), probabilities.min(), 1)
        return float((counts * importance**2 * (1 / fitted - 1)) @ is_in_frame)

    earlier_variance = anticipated_variance(earlier, earlier_importance, np.ones(len(counts)))
    new_variance = anticipated_variance(new, new_importance, np.append(new.is_random, np.zeros(len(counts) - len(new))))
    return earlier_variance / (earlier_variance + new_variance) if earlier_variance else 1.0


def carry_answers(samples: Sequence[EarlierSample], table: Table, rows: IntArray) -> dict[str, NDArray[Any]]:
    """Return the columns that were added to the earlier rounds' files, or filled in there, for all the `rows`."""
    carried: dict[str, NDArray[Any]] = {}
    for sample in samples:
        if sample.design is not None:  # A selection holds no answers.
            continue
        positions, answers = (
            np.searchsorted(rows, sample.rows),
            _typed_rows(sample.table, np.arange(sample.table.row_count)),
        )
        shared = match_names(answers.column_names, table.schema.names)
        own_cells = table.take(sample.rows, list(shared.values()))
        for name in answers.column_names:
            if name in DESIGN_COLUMNS or pa.types.is_nested(answers[name].type):
                continue
            is_answer = ~is_missing_cell(answers[name])[sample.sources]
            if name in shared:
                is_answer &= is_missing_cell(own_cells[shared[name]])
                if not is_answer.any():
                    continue
            column = shared.get(name, name)
            if column not in carried:
                carried[column] = _plain_values(
                    _typed_rows(table, rows)[column] if name in shared else pa.nulls(len(rows))
                )
            carried[column][positions[is_answer]] = _plain_values(answers[name])[sample.sources[is_answer]]
    return carried


def _typed_rows(table: Table, rows: IntArray) -> pa.Table:
    """Read rows with numbers as numbers, so that they can be written with another decimal mark."""
    return pa.concat_tables(table.export_chunks(rows, (), {}, typed=True), promote_options="default")


def _plain_values(cells: pa.Array | pa.ChunkedArray) -> NDArray[np.object_]:
    """Return values that every format can hold: numbers, booleans, text and None."""
    values = cells.to_pylist()
    return np.array([value if isinstance(value, int | float | str | None) else str(value) for value in values], object)
