"""Time, peak memory and energy of the whole default command as the dataset grows, beside twinning.

    python -m benchmarks.scale [--rows 100000 1000000 5000000 50000000] [--format parquet] [--memory 1GB]

The dataset is generated: ten columns from a mixture of eight correlated clusters, sorted by none.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.data import print_table
from benchmarks.quality import SlicedEnergy
from benchmarks.timing import best_of, coreset_command

_RUN = 500_000
_TWINNING = """
import sys, numpy, pandas, twinning
table = pandas.read_parquet(sys.argv[1]) if sys.argv[1].endswith("parquet") else pandas.read_csv(sys.argv[1])
rows = twinning.twin(numpy.ascontiguousarray(table.to_numpy(float)), int(sys.argv[2]), u1=0)
numpy.savetxt(sys.argv[3], numpy.sort(rows), "%d")
"""


def generate(rows):
    """The dataset's rows, a run at a time. Every column has about unit variance."""
    shape = np.random.default_rng(0)
    centres, mixing = shape.normal(size=(8, 10)), shape.normal(size=(10, 10)) / 4
    scale = np.sqrt(centres.var(0) + (mixing**2).sum(0))
    for start in range(0, rows, _RUN):
        random, count = np.random.default_rng((1, start)), min(_RUN, rows - start)
        yield ((centres[random.integers(0, 8, count)] + random.standard_normal((count, 10)) @ mixing) / scale).round(3)


def write(rows, path):
    schema = pa.schema([(f"x{place}", pa.float64()) for place in range(10)])
    with (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, schema) as writer:
        for points in generate(rows):
            writer.write_table(pa.table(list(points.T), schema=schema))


def chosen_points(rows, path):
    chosen = csv.read_csv(path, csv.ReadOptions(column_names=["row"]))["row"].to_numpy()
    for start, points in zip(range(0, rows, _RUN), generate(rows), strict=True):
        yield points[chosen[slice(*np.searchsorted(chosen, (start, start + _RUN)))] - start]


def race(rows, arguments, folder):
    dataset, indices = folder / f"dataset.{arguments.format}", folder / "rows.txt"
    write(rows, dataset)
    energy = SlicedEnergy(generate(rows), directions=24, bins=4_096)
    for size in arguments.sizes:
        options = "--size", size, "--no-cache", "--memory", arguments.memory, "--indices", indices, "--force"
        seconds, peak = best_of(coreset_command("select", dataset, *options), folder)
        row = {"rows": rows, "file MB": dataset.stat().st_size / 1e6, "size": size, "seconds": seconds, "peak MB": peak}
        row |= {"energy": energy(chosen_points(rows, indices)), "twinning seconds": "", "its MB": "", "its energy": ""}
        if rows <= arguments.twinning:
            step = round(100 / float(size[:-1])) if size.endswith("%") else rows // int(size)
            row["twinning seconds"], row["its MB"] = best_of([sys.executable, "-c", _TWINNING, dataset, step, indices])
            row["its energy"] = energy(chosen_points(rows, indices))
        print(row, file=sys.stderr)
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000, 5_000_000, 50_000_000])
    parser.add_argument("--sizes", nargs="+", default=["1000", "20%"])
    parser.add_argument("--format", choices=("parquet", "csv"), default="parquet")
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--twinning", type=int, default=1_000_000, help="the most rows that twinning is given")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table([row for rows in arguments.rows for row in race(rows, arguments, Path(scratch))])
