"""Compile the kernels that a search needs last into numba's cache, by running each on a few blank rows.

A command's first run starts this module as a program, and meanwhile compiles the other kernels, which take as long.
"""

import numpy as np

from coreset.optimize.distance import PointCloud, scan_pairs
from coreset.optimize.swaps import DistanceTerms, Slots, SwapDescent
from coreset.runtime.process import PROCESS

_ROW_COUNT = 4


def precompile() -> None:
    cloud, masses = PointCloud.blank(_ROW_COUNT), np.ones(_ROW_COUNT)
    terms = DistanceTerms.squared_euclidean(np.zeros((_ROW_COUNT, 1), np.float32))
    slots = Slots(selected=np.array([0]), starts=np.array([0]), stops=np.array([_ROW_COUNT]))
    SwapDescent(terms, masses, slots).sweep(thresholds=np.zeros(1))
    scan_pairs(cloud, masses, _ROW_COUNT)


if __name__ == "__main__":
    with PROCESS.own():
        PROCESS.finish_start_up(allow_second_process=False)
        precompile()
