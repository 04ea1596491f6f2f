"""Train the autoencoder. Only its weights leave this file, as NumPy arrays, and it imports nothing of the search."""

from collections.abc import Iterator
from itertools import chain, count, islice, pairwise
from math import ceil, cos, pi
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim.adam import adam

from coreset.options import Model
from coreset.runtime.device import one_thread, torch_device
from coreset.runtime.progress import advance

Matrix = NDArray[np.float32]
Layer = tuple[Matrix, Matrix]

_STEPS, _BATCH, _PEAK_RATE = 300, 256, 0.006
_ORIGINAL_LAYERS, _ORIGINAL_EPOCHS, _ORIGINAL_BATCH, _ORIGINAL_RATE = (400, 30), 5, 10, 0.001


def train(inputs: Matrix, options: Model) -> tuple[list[Layer], list[Layer]]:
    """The encoding and the decoding layers. torch's own random state is never touched."""
    random, device = np.random.default_rng(0), torch_device(options.device)
    widths = [inputs.shape[1], *_hidden_widths(inputs.shape[1], options), options.latent_dim]
    shapes = [*pairwise(widths), *pairwise(widths[::-1])]
    batch = options.batch_size or (_ORIGINAL_BATCH if options.original else _BATCH)
    epochs = options.epochs or (_ORIGINAL_EPOCHS if options.original and not options.steps else 0)
    steps = epochs * ceil(len(inputs) / batch) or options.steps or _STEPS
    with one_thread(), torch.inference_mode(False), torch.enable_grad():
        starts = [_fresh(*shape, random) for shape in shapes]
        layers = [[torch.from_numpy(part).to(device).requires_grad_() for part in start] for start in starts]
        rows = torch.from_numpy(np.ascontiguousarray(inputs)).to(device)
        _descend(layers, rows, islice(_batches(len(inputs), batch, random), steps), steps, options.original)
    trained = [(weights.detach().cpu().numpy(), biases.detach().cpu().numpy()) for weights, biases in layers]
    return trained[: len(widths) - 1], trained[len(widths) - 1 :]


def _hidden_widths(inputs: int, options: Model) -> tuple[int, ...]:
    return tuple(options.layers) or (_ORIGINAL_LAYERS if options.original else (min(256, max(64, 4 * inputs)),))


def _descend(layers: list[Any], rows: Any, batches: Iterator[Any], steps: int, original: bool) -> None:
    """Adam, through its function: the first optimiser object would import the compiler, a second's work."""
    parameters, half = list(chain.from_iterable(layers)), len(layers) // 2
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    counters = [torch.zeros((), device=rows.device) for _ in parameters]
    for step, chosen in enumerate(batches):
        advance("Training", step, steps)
        batch = rows[torch.from_numpy(chosen).to(rows.device)]
        rebuilt = _through(layers[half:], _through(layers[:half], batch, original), original)
        gradients = list(torch.autograd.grad(torch.nn.functional.mse_loss(rebuilt, batch), parameters))
        rate = _ORIGINAL_RATE if original else _one_cycle(step / steps)
        with torch.no_grad():
            adam(
                parameters, gradients, means, squares, [], counters, fused=True, amsgrad=False,
                beta1=0.9, beta2=0.999, lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
            )  # fmt: skip


def _through(layers: list[Any], values: Any, original: bool) -> Any:
    for depth, (weights, biases) in enumerate(layers, 1):
        values = torch.addmm(biases, values, weights)
        if depth < len(layers):
            values = values.tanh() if original else values.relu()
    return values.sigmoid() if original else values


def _fresh(inputs: int, outputs: int, random: np.random.Generator) -> Layer:
    """Glorot's uniform weights, and zero biases."""
    reach = (6 / (inputs + outputs)) ** 0.5
    return random.uniform(-reach, reach, (inputs, outputs)).astype(np.float32), np.zeros(outputs, np.float32)


def _batches(rows: int, size: int, random: np.random.Generator) -> Iterator[Any]:
    for _ in count():
        order = random.permutation(rows)
        yield from (order[start : start + size] for start in range(0, rows, size))


def _one_cycle(done: float) -> float:
    return _PEAK_RATE * (0.04 + 0.96 * done / 0.2 if done < 0.2 else (1 + cos(pi * (done - 0.2) / 0.8)) / 2)
