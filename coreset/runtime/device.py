"""Where torch runs."""

from dataclasses import dataclass
from typing import Any

from coreset.errors import CoresetError
from coreset.options import Model, Resources
from coreset.runtime.cache import Cache


def torch_device(name: str) -> Any:
    """Imports torch. 'auto' is the first of CUDA, Apple's GPU and the processor that is there."""
    import torch

    present = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available, "cpu": lambda: True}
    if name == "auto":
        return torch.device(next(device for device, is_there in present.items() if is_there()))
    if not present[name]():
        raise CoresetError(f"torch finds no {name} device on this machine. Use --device cpu.")
    return torch.device(name)


@dataclass(frozen=True)
class Means:
    """What pretrained models run on, and where their embeddings are kept."""

    device: str = "auto"
    cache: Cache | None = None


def means_of(model: Model, resources: Resources) -> Means:
    return Means(model.device, Cache(resources.cache_dir) if resources.cache else None)
