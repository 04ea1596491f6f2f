"""No GPU is needed: torch is told that it has one, and a stand-in for the network fails as a GPU would."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pytest
import torch

import coreset
from coreset.features import pretrained_networks
from coreset.features.embeddings import embed_cells
from coreset.features.pretrained_files import PretrainedModel
from coreset.features.pretrained_networks import EmbeddedBatch
from coreset.runtime.context import EmbeddingRuntime
from coreset.sources import open_table
from tests.refusals import refused

FAULTS = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.\nMore advice."),
    RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice."),
    torch.cuda.DeferredCudaCallError("CUDA call failed lazily at initialization"),
    NotImplementedError("The operator 'aten::x' is not currently implemented for the MPS device."),
]


@pytest.fixture
def embed(monkeypatch, tmp_path):
    """Embed numbers as themselves. The GPU does one and then raises the fault, unless its batches are small enough."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)

    def run(numbers, runtime, fault, working_divisor=np.inf):
        class Network:
            def __init__(self, model, device):
                self.device = device

            def embed(self, cells, table, jobs, divisor):
                for index, cell in enumerate(cells):
                    if index and self.device.type == "cuda" and divisor < working_divisor:
                        raise fault
                    devices.append(self.device.type)
                    yield EmbeddedBatch(np.array([index]), np.array([[int(cell), 0]], np.float16))

        devices = []
        monkeypatch.setattr(pretrained_networks, "_load_network", lru_cache(Network))
        model, table = PretrainedModel("tiny", "text", tmp_path, ""), open_table(pa.table({"a": [1]}))
        assert embed_cells(model, list(map(str, numbers)), table, runtime).ravel().tolist() == list(numbers)
        return devices

    return run


@pytest.mark.parametrize("fault", FAULTS)
def test_a_gpu_that_fails_is_left_for_the_cpu_with_one_note(embed, fault, caplog):
    runtime = EmbeddingRuntime()
    devices = embed(range(9), runtime, fault)
    assert (devices[0], devices[-1], len(devices)) == ("cuda", "cpu", 9)
    assert set(embed(range(9, 12), runtime, fault)) == {"cpu"}
    [note] = caplog.messages
    assert "runs on the CPU" in note
    assert "\n" not in note


@pytest.mark.parametrize("fault", FAULTS)
def test_a_named_gpu_that_fails_is_an_error(embed, fault):
    with refused(f"cuda device cannot run tiny: {str(fault)[:20]}.*--device cpu"):
        embed(range(9), EmbeddingRuntime("cuda"), fault)


def test_a_small_gpu_gets_smaller_batches(embed, caplog):
    assert set(embed(range(9), EmbeddingRuntime(), FAULTS[0], working_divisor=8)) == {"cuda"}
    assert not caplog.messages


@pytest.mark.skipif(torch.cuda.is_available(), reason="The GPU must be one that fails.")
def test_the_autoencoder_uses_a_gpu_only_if_it_is_named(monkeypatch):
    table, options = coreset.example(300), {"steps": 5, "cache": False}
    on_cpu = coreset.select(table, 20, device="cpu", **options).indices
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert np.array_equal(coreset.select(table, 20, **options).indices, on_cpu)
    with refused("cuda device cannot run the autoencoder.*--device cpu"):
        coreset.select(table, 20, device="cuda", **options)
