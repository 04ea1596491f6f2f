"""What a model holds for comparisons."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Survey:
    """A table as a comparison sees it. Surveys add across batches."""

    counts: NDArray[np.float64]  # on the space's axes, the latent axes, the reconstruction error, the clusters
    totals: NDArray[np.float64]  # (2, the space's numbers): the sum of the finite values, and how many there are

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(self.counts + other.counts, self.totals + other.totals)

    @property
    def rows(self) -> int:
        return int(self.counts[-1].sum())

    @property
    def means(self) -> NDArray[np.float64]:
        return np.where(self.totals[1] > 0, self.totals[0] / np.maximum(self.totals[1], 1), np.nan)


@dataclass(frozen=True)
class Sketch:
    """What a sample shows of a column beyond its histogram."""

    name: str
    rows: int  # of the sample
    counts: NDArray[np.float64]  # of numbers: those far below and far above the rest; of words: hashed buckets
    terms: NDArray[np.int32] | None = None  # of texts: how many have a term in each hashed bucket,
    novelty: NDArray[np.int64] | None = None  # and how many have few, some or many words that no other has


@dataclass(frozen=True)
class Profile:
    """What stands in for the parent in a comparison."""

    edges: list[NDArray[np.float64]]  # for each of the space's numbers; finer than the search needs
    centres: NDArray[np.float32]  # of the clusters, among the encoder's inputs
    survey: Survey  # of every row
    trained: NDArray[np.float64]  # the counts on the learnt axes of the rows that training saw
    influence: NDArray[np.float32]  # (latent axes, the space's axes): how far each settles the other, from 0 to 1
    sketches: list[Sketch] | None = None  # files of the first release have none
