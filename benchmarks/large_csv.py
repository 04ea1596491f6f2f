"""How long choosing 1,000 rows of a large CSV file takes, as a ratio to `pyarrow.csv.read_csv` on that file.

    python -m benchmarks.large_csv [--rows 3000000] [--repeats 3] [--file FILE.csv]

The file has the ten columns of numbers that `benchmarks.scale` generates. Each time is the best of the repeats.
"""

import argparse
import compileall
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from pyarrow import csv

import coreset
from benchmarks.data import print_table
from benchmarks.scale import write
from benchmarks.timing import coreset_command, timed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--file", type=Path, help="a file to use in place of the generated one")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(coreset.__file__).parent, quiet=1)
    coreset.select(coreset.example(50_000), cache=False)  # This loads the libraries, and compiles the kernels.
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.file or Path(folder, "data.csv")
        if not arguments.file:
            write(arguments.rows, path)
        run = partial(subprocess.run, check=True, capture_output=True)
        command = coreset_command("select", path, "--output", Path(folder, "subset.csv"), "--force")
        jobs = {
            "pyarrow.csv.read_csv": lambda: csv.read_csv(path),
            "Python, nothing cached": lambda: coreset.select(path, cache=False),
            "command, nothing cached": lambda: run([*command, "--no-cache"]),
            "command, cached": lambda: run([*command, "--cache-dir", Path(folder, "cache")]),
        }
        best = dict.fromkeys(jobs, float("inf"))
        for _ in range(arguments.repeats):  # They take turns, so that a busy spell slows them all.
            for name, job in jobs.items():
                best[name] = min(best[name], timed(job)[1])
    yardstick = best["pyarrow.csv.read_csv"]
    print_table([{"run": name, "seconds": seconds, "ratio": seconds / yardstick} for name, seconds in best.items()])


if __name__ == "__main__":
    main()
