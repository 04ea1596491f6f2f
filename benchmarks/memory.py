"""Peak memory beside `--memory`, for inputs and options whose size multiplies it.

    python -m benchmarks.memory [CASE ...] [--memory 650MB] [--folder FOLDER]

Each case runs the whole command with nothing cached. If it is refused, it runs again with the amount that the refusal
names. The peak is that of the process and its children together. `--folder` keeps the made-up inputs for later runs.
"""

import argparse
import gzip
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import xlsxwriter
from PIL import Image
from pyarrow import csv, parquet

from benchmarks.data import print_table
from benchmarks.timing import coreset_command, measure_or_fail
from coreset.runtime.compute import parse_bytes


def numbers(rows, columns=8):
    values = np.random.default_rng(0).standard_normal((columns, rows)).round(3)
    return pa.table({f"x{index}": column for index, column in enumerate(values)})


def texts(rows, length):
    """Made-up words, whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(map(chr, rng.integers(97, 123, rng.integers(2, 9)))) for _ in range(50_000)], object)
    return [" ".join(words[rng.zipf(1.2, length) % len(words)]) for _ in range(rows)]


def write_json_array(path):
    records = json.dumps([row | {"note": "none " * 40} for row in numbers(50_000).to_pylist()])[1:-1]
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write("[" + ",".join([records] * 10) + "]")


def write_coco(path):
    (path.parent / "images").mkdir()
    rng = np.random.default_rng(0)
    for index in range(500):
        Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).save(path.parent / f"images/{index}.png")
    images = [{"id": index, "file_name": f"{index}.png"} for index in range(500)]
    outline = json.dumps([rng.uniform(0, 600, 100).round(2).tolist()])
    annotations = ",".join(
        f'{{"id": {index}, "image_id": {index % 500}, "category_id": {index % 3}, "segmentation": {outline}}}'
        for index in range(200_000)
    )
    rest = json.dumps({"images": images, "categories": [{"id": index, "name": f"c{index}"} for index in range(3)]})
    path.write_text(f'{rest[:-1]}, "annotations": [{annotations}]}}')


def write_workbook(path):
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet, table = workbook.add_worksheet(), numbers(100_000, 20)
        for index, row in enumerate([table.column_names, *np.array(table.columns).T.tolist()]):
            sheet.write_row(index, 0, row)


def write_record_batch(path):
    table = numbers(6_000_000)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def write_photographs(path):
    path.mkdir()
    for index in range(8):
        Image.new("RGBA", (6_000, 6_000), (30 * index, 90, 0, 200)).save(path / f"{index}.png", compress_level=1)


INPUTS = {
    "small.parquet": lambda path: parquet.write_table(numbers(20_000), path),
    "one_group.parquet": lambda path: parquet.write_table(numbers(3_000_000), path, row_group_size=10**7),
    "one_batch.arrow": write_record_batch,
    "wide.csv": lambda path: csv.write_csv(numbers(2_000, 5_000), path),
    "texts.parquet": lambda path: parquet.write_table(pa.table({"text": texts(10_000, 2_000)}), path),
    "books.csv": lambda path: csv.write_csv(pa.table({"text": texts(800, 30_000)}), path),
    "one_cell.csv": lambda path: csv.write_csv(pa.table({"text": texts(150, 10) + texts(1, 6_000_000)}), path),
    "array.json.gz": write_json_array,
    "coco/instances.json": write_coco,
    "sheet.xlsx": write_workbook,
    "photographs": write_photographs,
}
CASES = {
    "plain": "select small.parquet",
    "trials": "select small.parquet --size 100 --trials 1000000",
    "bins": "select small.parquet --bins 256 --latent-dim 256",
    "layers": "select small.parquet --layers 4000,2000 --steps 3",
    "size": "select one_group.parquet --size 50%",
    "row-group": "select one_group.parquet",
    "record-batch": "select one_batch.arrow",
    "wide": "select wide.csv --size 100",
    "texts": "select texts.parquet",
    "books": "select books.csv --size 100",
    "one-cell": "select one_cell.csv --size 10",
    "json": "select array.json.gz",
    "coco": "select coco/instances.json --size 50 --embed pixels",
    "excel": "select sheet.xlsx",
    "photographs": "select photographs --size 2 --embed pixels",
    "split-texts": "split texts.parquet",
    "fit-texts": "fit texts.parquet",
    "compare-texts": "compare texts.parquet texts.parquet",
}


def run_case(name, memory, folder):
    arguments = CASES[name].split()
    path = folder / arguments[1]
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        INPUTS[arguments[1]](path)
    refusal_seconds = []
    while True:
        command = coreset_command(*arguments, "--no-cache", "--force", "--memory", memory)
        seconds, peak, error = measure_or_fail(command, folder)
        row = {"case": name, "--memory": memory, "peak MB": peak, "peak / limit": 1e6 * peak / parse_bytes(memory)}
        print(row, seconds, error, file=sys.stderr)
        if not error:
            return row | {"seconds": seconds, "refusals": len(refusal_seconds), "their seconds": sum(refusal_seconds)}
        if not (amount := re.search(r"Give it (\d+MB)", error)):
            raise SystemExit(error)
        refusal_seconds.append(seconds)
        memory = amount[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--memory", default="650MB")
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table([run_case(name, given.memory, given.folder or Path(scratch)) for name in given.cases])
