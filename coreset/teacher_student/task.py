"""What is to be learnt, in the form that the teacher and the students share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float32Array, IntArray

MOST_CLASSES = 200  # a prediction has a column for each
_FEWEST_IN_CLASS = 5


@dataclass(frozen=True)
class Task:
    """A prediction is a matrix of (rows, outputs): each class's probability, or one column for a number."""

    points: Float32Array  # (rows, columns), without the label
    labels: NDArray[Any]  # as given
    has_classes: bool
    answers: NDArray[Any]  # what models train on: classes numbered from 0, or standardised numbers
    is_rare: BoolArray  # rows of classes too small or too many to learn, which share one answer
    outputs: int
    origin: float = 0  # a number's label is about origin + unit * answer
    unit: float = 1

    @classmethod
    def of(cls, points: Float32Array, labels: NDArray[Any], has_classes: bool) -> "Task":
        if not has_classes:
            return cls._of_numbers(points, labels)
        classes, counts = np.unique(labels, return_inverse=True, return_counts=True)[1:]
        cutoff = np.sort(counts)[-MOST_CLASSES - 1] if len(counts) > MOST_CLASSES else 0
        is_rare = (counts[classes] <= cutoff) | (counts[classes] < _FEWEST_IN_CLASS)
        answers = np.unique(np.where(is_rare, -1, classes), return_inverse=True)[1]
        return cls(points, labels, True, answers, is_rare, outputs=int(answers.max()) + 1)

    @classmethod
    def _of_numbers(cls, points: Float32Array, labels: NDArray[Any]) -> "Task":
        numbers = _tamed(labels.astype(np.float64))
        origin = float(numbers.mean())
        unit = float(numbers.std()) or 1
        answers = ((numbers - origin) / unit).astype(np.float32)
        return cls(points, labels, False, answers, np.zeros(len(labels), bool), outputs=1, origin=origin, unit=unit)

    def as_predictions(self, answers: NDArray[Any]) -> Float32Array:
        """The predictions of a model that is sure of these answers."""
        if self.has_classes:
            return np.eye(self.outputs, dtype=np.float32)[answers]
        return answers.astype(np.float32).reshape(-1, 1)

    def loss(self, predictions: Float32Array, rows: IntArray) -> Float32Array:
        """For each row, the probability given to other classes, or the distance to its number."""
        if self.has_classes:
            return 1 - predictions[np.arange(len(rows)), self.answers[rows]]
        return np.abs(predictions[:, 0] - self.answers[rows])


def _tamed(numbers: NDArray[Any]) -> NDArray[Any]:
    """Wild values are drawn in, or a few typing slips would be all that squared error sees."""
    low, high = np.quantile(numbers, [0.02, 0.98], method="nearest")
    reach = 3 * (high - low)
    return numbers.clip(low - reach, high + reach) if reach else numbers
