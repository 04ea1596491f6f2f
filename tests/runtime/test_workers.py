import os
from functools import partial

import psutil
import pytest

from coreset.runtime.compute import limited
from coreset.runtime.workers import Workers


def test_results_come_in_the_order_of_the_tasks():
    counts = []
    assert Workers(jobs=3).run([partial(pow, 2, power) for power in range(5)], counts.append) == [1, 2, 4, 8, 16]
    assert counts == [1, 2, 3, 4, 5]


def test_a_process_serves_the_next_workers_too_and_ends_on_an_interrupt():
    with Workers(jobs=2, processes=1) as workers:
        worker = workers.call(os.getpid)
    assert worker != os.getpid()
    with pytest.raises(KeyboardInterrupt), Workers(jobs=2, processes=1) as workers:
        assert workers.call(os.getpid) == worker
        raise KeyboardInterrupt
    assert not psutil.pid_exists(worker)


def test_calls_run_here_once_the_process_has_died():
    with Workers(jobs=2, processes=1) as workers:
        psutil.Process(workers.call(os.getpid)).kill()
        assert [workers.call(os.getpid), workers.call(os.getpid)] == [os.getpid()] * 2
    assert Workers(jobs=2, processes=1).call(os.getpid) != os.getpid()


def test_no_process_outlives_a_call_with_a_memory_limit():
    with limited(None, "50GB"), Workers(jobs=2, processes=1) as workers:
        worker = workers.call(os.getpid)
    assert not psutil.pid_exists(worker)
