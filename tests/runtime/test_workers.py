import os
from functools import partial

import psutil

from coreset.runtime.workers import Workers


def test_results_come_in_the_order_of_the_tasks():
    counts = []
    assert Workers(jobs=3).run([partial(pow, 2, power) for power in range(5)], counts.append) == [1, 2, 4, 8, 16]
    assert counts == [1, 2, 3, 4, 5]


def test_a_call_runs_in_a_process_that_ends_with_the_workers():
    with Workers(jobs=2, processes=1) as workers:
        worker = workers.call(os.getpid)
    assert worker != os.getpid()
    assert not psutil.pid_exists(worker)


def test_calls_run_here_once_the_process_has_died():
    with Workers(jobs=2, processes=1) as workers:
        psutil.Process(workers.call(os.getpid)).kill()
        assert [workers.call(os.getpid), workers.call(os.getpid)] == [os.getpid()] * 2
