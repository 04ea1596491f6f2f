"""How long the whole command takes on 50,000 rows of CSV, as a ratio to `python -c "import torch"`.

    python -m benchmarks.start_up [--repeats 5] [--first-runs 1]

Each time is the best of the repeats. The package is first compiled to bytecode, as pip does when it installs it.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import coreset
from benchmarks.data import print_table
from benchmarks.sweep import Case, make_input
from benchmarks.timing import coreset_command, timed


def seconds_of(command, folder, **variables):
    run = partial(subprocess.run, command, cwd=folder, env=os.environ | variables, capture_output=True, check=True)
    return timed(run)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--first-runs", type=int, default=1, help="how often to run with no compiled kernels")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(coreset.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        select = coreset_command("select", make_input(Case(), 50_000, Path(folder)), "--force")
        commands = {
            "import torch": [sys.executable, "-c", "import torch"],
            "--help": coreset_command("--help"),
            "nothing cached": [*select, "--no-cache"],
            "cached": [*select, "--cache-dir", "cache"],
            "--encoder pca": [*select, "--no-cache", "--encoder", "pca"],
        }
        seconds_of(commands["cached"], folder)
        times = {name: [] for name in commands}
        for _ in range(arguments.repeats):  # They take turns, so that a busy spell slows them all.
            for name, command in commands.items():
                times[name].append(seconds_of(command, folder))
        for number in range(arguments.first_runs):
            seconds = seconds_of(commands["nothing cached"], folder, NUMBA_CACHE_DIR=f"{folder}/kernels-{number}")
            times.setdefault("first run, which compiles", []).append(seconds)
    best = {name: min(seconds) for name, seconds in times.items()}
    print_table([{"run": name, "seconds": best[name], "ratio": best[name] / best["import torch"]} for name in best])


if __name__ == "__main__":
    main()
