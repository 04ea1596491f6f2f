"""How long reading a CSV file into typed columns takes, as a ratio to `pyarrow.csv.read_csv` on the clean file.

python -m benchmarks.reading [--rows 1000000] [--repeats 5]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from coreset.io.value_formats import infer_format, parse_numbers
from coreset.sources import open_table

SAMPLE_ROWS = 8_000
BATCH_ROWS = 65_536


def write_files(folder: Path, rows: int) -> dict[str, Path]:
    """One table of ten columns, as a clean file and with semicolons and decimal commas."""
    random = np.random.default_rng(0)
    columns = {f"measure_{at}": random.normal(size=rows).round(6) for at in range(6)}
    columns |= {f"count_{at}": random.integers(0, 10_000, rows) for at in range(2)}
    columns |= {f"kind_{at}": random.choice(["north", "south", "east", "west"], rows) for at in range(2)}
    files = {"clean": folder / "clean.csv", "semicolons, decimal commas": folder / "european.csv"}
    clean, european = files.values()
    csv.write_csv(pa.table(columns), clean, csv.WriteOptions(quoting_style="none"))
    european.write_bytes(clean.read_bytes().translate(bytes.maketrans(b",.", b";,")))
    return files


def read_typed(path: Path) -> None:
    table = open_table(path)
    rows = np.random.default_rng(0).choice(table.row_count, min(SAMPLE_ROWS, table.row_count), replace=False)
    sample = table.take(np.sort(rows))
    spellings = {name: infer_format(sample[name], name, table.decimal, table.dates) for name in sample.column_names}
    for batch in table.batches(BATCH_ROWS):
        for name, spelling in spellings.items():
            if spelling.value_type != "text":
                parse_numbers(batch[name], spelling)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = write_files(Path(folder), options.rows)
        jobs = {"pyarrow.csv.read_csv": partial(csv.read_csv, files["clean"])}
        jobs |= {name: partial(read_typed, path) for name, path in files.items()}
        best = dict.fromkeys(jobs, float("inf"))
        for _ in range(options.repeats):  # in turn, so that a busy spell slows them all
            for name, job in jobs.items():
                start = time.perf_counter()
                job()
                best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        print(f"{name:28} {seconds:6.2f} s {seconds / best['pyarrow.csv.read_csv']:6.2f}x")


if __name__ == "__main__":
    main()
