import pytest
import torch

from coreset import CoresetError
from coreset.runtime.device import one_thread, torch_device

PRESENT = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}


@pytest.mark.parametrize("name", PRESENT)
def test_a_device_is_used_or_refused_but_never_swapped_for_another(name):
    if PRESENT[name]:
        assert torch_device(name).type == name
    else:
        with pytest.raises(CoresetError, match=f"no {name} device.*--device cpu"):
            torch_device(name)


def test_the_caller_s_threads_are_put_back():
    before = torch.get_num_threads()
    with one_thread():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == before
