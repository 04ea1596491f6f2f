import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from coreset.runtime.compute import one_thread, torch_device
from tests.refusals import refused

PRESENT = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}


@pytest.mark.parametrize("name", PRESENT)
def test_a_device_is_used_or_refused_but_never_swapped_for_another(name):
    if PRESENT[name]:
        assert torch_device(name).type == name
    else:
        with refused(f"no {name} device.*--device cpu"):
            torch_device(name)


def test_the_caller_s_threads_are_put_back():
    before = torch.get_num_threads()
    with one_thread():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == before


def test_callers_that_overlap_leave_new_threads_the_count_that_was_set(request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(3)
    early, late = one_thread(), one_thread()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second, ThreadPoolExecutor(1) as newcomer:
        first.submit(early.__enter__).result()
        second.submit(late.__enter__).result()
        first.submit(early.__exit__, None, None, None).result()
        assert second.submit(torch.get_num_threads).result() == 1
        second.submit(late.__exit__, None, None, None).result()
        assert [pool.submit(torch.get_num_threads).result() for pool in (first, second, newcomer)] == [3, 3, 3]


def test_the_run_that_compiles_the_kernels_chooses_the_same_rows_as_later_ones(tmp_path):
    program = (
        "import coreset; table = coreset.example(2_400); "
        "print([coreset.select(table, 100, encoder='pca', seed=seed).indices.tolist() for seed in range(12)])"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("*.nbc"))
    assert first == second
