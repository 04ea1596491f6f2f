"""Time and peak memory, each measured in a process of its own."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import psutil

_POLLS_A_SEARCH = 10  # searching for children at every poll would take a tenth of a core from what is timed


def measure(command, cwd=None, env=None):
    """Seconds, and the peak resident megabytes of the process and its children together."""
    seconds, peak, error = measure_or_fail(command, cwd, env)
    if error:
        raise SystemExit(f"{' '.join(map(str, command))} failed: {error}")
    return seconds, peak


def measure_or_fail(command, cwd=None, env=None):
    """Like `measure`, and also what the command printed if it failed."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        for poll in count():
            with suppress(psutil.Error):
                if poll % _POLLS_A_SEARCH == 0:
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(own.memory_info().rss for own in family if own.is_running()))
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.02)
                break
        error = f"{process.stderr.read().decode()} (status {status})" if status else ""
    return time.perf_counter() - start, peak / 1e6, error


def best_of(command, folder=None):
    """The least time and the highest peak of three runs, or of one that takes long."""
    runs = [measure(command, folder)]
    runs += [measure(command, folder) for _ in range(2 * (runs[0][0] < 20))]
    return min(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def coreset_command(*arguments):
    return [sys.executable, "-m", "coreset", *arguments]


def timed(job):
    start = time.perf_counter()
    result = job()
    return result, time.perf_counter() - start
