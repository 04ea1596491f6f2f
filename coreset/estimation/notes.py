"""What an estimate must say of the rows that it does not speak for."""

from math import isfinite

import numpy as np

from coreset.arrays import Float64Array
from coreset.errors import pluralize
from coreset.estimation.answers import Answers
from coreset.estimation.design import SampleDesign
from coreset.estimation.intervals import LEAST_ROWS
from coreset.estimation.result import Estimate
from coreset.options import EstimateOptions

_LONG_TAIL = 0.2  # the skewness of the mean itself: 3.5 for 300 values


def notes_on(answers: Answers, found: list[Estimate], design: SampleDesign, asked: EstimateOptions) -> list[str]:
    notes = []
    if design.excluded:
        notes.append(f"This is of the data without its {pluralize(design.excluded, 'excluded row')}, not of the whole.")
    if answers.empty:
        notes.append(_on_empty_rows(answers, asked))
    if not all(isfinite(part.high) for part in found):
        notes.append(f"Under {LEAST_ROWS} drawn rows of a number, or rows that are all equal, give no interval.")
    if not answers.span and _has_long_tail(answers.values[design.is_drawn]):
        notes.append(
            f'"{answers.name}" has a long tail. If the parent has rare values far beyond the sample\'s, the interval '
            "falls short. Put the rows that may hold them in --keep-rows."
        )
    return notes


def _on_empty_rows(answers: Answers, asked: EstimateOptions) -> str:
    fact = f'"{answers.name}" has no value in {pluralize(answers.empty, "row")}'
    if asked.skip_empty:
        return f"{fact}. This is only of the rows that have one."
    return (
        f"{fact}, so the interval allows for any answer there. "
        "Fill them in, or give --skip-empty if the question does not apply to them."
    )


def _has_long_tail(values: Float64Array) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < LEAST_ROWS or not np.ptp(values):
        return False
    centred = (values - values.mean()) / np.ptp(values)
    return bool(abs((centred**3).sum()) > _LONG_TAIL * (centred**2).sum() ** 1.5)
