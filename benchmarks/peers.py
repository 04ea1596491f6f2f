"""Quality, time and peak memory beside random rows, twinning, goodpoints and apricot, each in a process of its own.

    python -m benchmarks.peers --data FOLDER [--sets letter magic] [--size 1000]

Each way is asked for as many rows as twinning returns, which is near --size.
Times run from a DataFrame to row numbers, after a small run that loads the libraries, and are the least of
three if they are short. Memory is the process's peak.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import coreset
from benchmarks import data, rivals
from benchmarks.quality import SlicedEnergy, column_distance, in_batches, to_points
from benchmarks.timing import measure, timed

SETS = ["adult_train", "bank_marketing", "california_housing", "letter", "magic", "online_shoppers", "skin"]


def _ours(table, size, **options):
    return coreset.select(table, size, **options).indices


def _rival(choose, table, size):
    return choose(to_points(table), size)


WAYS = {
    "twinning": partial(_rival, rivals.twinning_rows),
    "goodpoints": partial(_rival, rivals.goodpoints_rows),
    "apricot": partial(_rival, rivals.facility_rows),
    "random": lambda table, size: rivals.random_rows(table, size),
    "coreset": partial(_ours, cache=False),
    "coreset, cached": _ours,
    "coreset, pca": partial(_ours, encoder="pca", cache=False),
}


def run_one(arguments):
    table, choose = data.load(arguments.data, arguments.sets[0]), WAYS[arguments.way]
    choose(table if "cached" in arguments.way else table[:: len(table) // 1_100], 100)
    runs = [timed(lambda: choose(table, arguments.size))]
    runs += [timed(lambda: choose(table, arguments.size)) for _ in range(2 * (runs[0][1] < 3))]
    rows, seconds = min(runs, key=lambda run: run[1])
    arguments.into.write_text(json.dumps({"rows": rows.tolist(), "seconds": seconds}))


def race(arguments, name):
    """Energy, columns, seconds and megabytes for each way."""
    table, found = data.load(arguments.data, name), {}
    points = to_points(table)
    size = rivals.twinning_size(len(table), arguments.size)
    energy = SlicedEnergy(in_batches(points))
    for way in WAYS:
        with tempfile.TemporaryDirectory() as scratch:
            options = ["--sets", name, "--size", size, "--way", way, "--into", Path(scratch, "rows.json")]
            options += ["--data", arguments.data] if arguments.data else []
            _, peak = measure([sys.executable, "-m", "benchmarks.peers", *options], env={"CORESET_CACHE_DIR": scratch})
            result = json.loads(Path(scratch, "rows.json").read_text())
        found[way] = energy([points[result["rows"]]]), column_distance(table, result["rows"]), result["seconds"], peak
    return found


def show(title, found):
    rows = [
        {
            title: way,
            "energy": energy,
            "columns": columns,
            "seconds": seconds,
            "times as fast as twinning": found["twinning"][2] / seconds,
            "peak MB": peak,
        }
        for way, (energy, columns, seconds, peak) in found.items()
    ]
    data.print_table(rows, digits=2)


if __name__ == "__main__":
    parser = data.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS, choices=data.LABELS)
    parser.add_argument("--size", type=int, default=1_000)
    parser.add_argument("--way", choices=WAYS, help="run this one alone,")
    parser.add_argument("--into", type=Path, help="and write its rows and time here")
    arguments = parser.parse_args()
    if arguments.way:
        run_one(arguments)
    else:
        races = []
        for name in data.names_in(arguments.data, arguments.sets):
            races.append(race(arguments, name))
            show(name, races[-1])
        show("geometric mean", {way: np.exp(np.log([own[way] for own in races]).mean(0)).tolist() for way in WAYS})
