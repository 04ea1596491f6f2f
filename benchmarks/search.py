"""Measure what `--effort` buys, and what more jobs buy.

    python -m benchmarks.search --data FOLDER [--parts effort embeddings jobs]

Times are those of the Python call. The embeddings and the million rows are generated.
"""

import time

import numpy as np
import pyarrow as pa

import coreset
from benchmarks import data, scale
from benchmarks.ablations import QUICK, TABLES
from benchmarks.quality import Energy, SlicedEnergy, column_distance, in_batches, to_points
from benchmarks.timing import timed

EFFORTS = (1, 8)


def processor_timed(job, *arguments, **options):
    start = time.process_time()
    result = job(*arguments, **options, jobs=1)
    return result, time.process_time() - start


def effort(folder):
    """Yield geometric means over the public tables, for 1,000 rows and for 20%."""
    runs = {}
    for name in data.names_in(folder, TABLES):
        table = data.load(folder, name)
        points = to_points(table)
        energy = SlicedEnergy(in_batches(points))
        for size in (1_000, "20%"):
            for factor in EFFORTS:
                selection, seconds = processor_timed(coreset.select, table, size, effort=factor, **QUICK)
                figures = energy([points[selection.indices]]), column_distance(table, selection.indices), seconds
                runs.setdefault((size, factor), []).append(figures)
    for (size, factor), figures in runs.items():
        means = dict(zip(("energy", "columns", "processor seconds"), np.exp(np.log(figures).mean(0)), strict=True))
        yield {"size": size, "effort": factor, **means}


def embeddings(_):
    """Take 1,000 of 20,000 unit vectors of 384 numbers, from 200 topics and with a decaying spectrum."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(200, 384))[rng.integers(200, size=20_000)] + rng.normal(size=(20_000, 384))
    vectors /= np.arange(1, 385) ** 0.5
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    energy = Energy(vectors)
    for factor in EFFORTS:
        selection, seconds = processor_timed(coreset.select, vectors, 1_000, effort=factor, **QUICK)
        yield {"effort": factor, "energy": energy(selection.indices), "processor seconds": seconds}


def jobs(_):
    """Take 20% of a million rows with the default encoder. Each time is the median of five alternating runs."""
    table = pa.table({f"x{index}": values for index, values in enumerate(np.vstack(list(scale.generate(10**6))).T)})
    coreset.select(table[:5_000], 100, cache=False)  # Import torch before anything is timed.
    runs = {1: [], 2: []}
    for count in list(runs) * 5:
        _, seconds = timed(lambda count=count: coreset.select(table, "20%", jobs=count, cache=False))
        runs[count].append(seconds)
    for count, times in runs.items():
        yield {"jobs": count, "seconds": np.median(times), "speed-up": np.median(runs[1]) / np.median(times)}


PARTS = {"effort": effort, "embeddings": embeddings, "jobs": jobs}

if __name__ == "__main__":
    parser = data.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    coreset.select(coreset.example(), 100, **QUICK)  # Load the kernels before anything is timed.
    for part in arguments.parts:
        data.print_table(list(PARTS[part](arguments.data)))
