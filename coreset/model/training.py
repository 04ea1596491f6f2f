"""Train the autoencoder. Only its weights leave this file, as NumPy arrays, and it imports nothing of the search."""

from collections.abc import Iterator
from itertools import chain, count, islice, pairwise
from math import ceil
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from coreset.arrays import Float32Array
from coreset.options import ModelOptions
from coreset.runtime.compute import one_thread, torch_device
from coreset.runtime.progress import report_progress

Layer = tuple[Float32Array, Float32Array]

_STEPS, _BATCH, _HIDDEN, _PEAK_RATE = 100, 128, 64, 0.03
_MEMORIES, _ORIGINAL_MEMORIES = (0.8, 0.9), (0.9, 0.999)  # Adam's betas; so short a run needs short memories
_ORIGINAL_LAYERS, _ORIGINAL_EPOCHS, _ORIGINAL_BATCH, _ORIGINAL_RATE = (400, 30), 5, 10, 0.001


def train(inputs: Float32Array, options: ModelOptions) -> tuple[list[Layer], list[Layer]]:
    """The encoding and the decoding layers. torch's own random state is never touched."""
    random, device = np.random.default_rng(0), torch_device(options.device)
    widths = [inputs.shape[1], *_hidden_widths(options), options.latent_dim]
    shapes = [*pairwise(widths), *pairwise(widths[::-1])]
    batch = options.batch_size or (_ORIGINAL_BATCH if options.original else _BATCH)
    epochs = options.epochs or (_ORIGINAL_EPOCHS if options.original and not options.steps else 0)
    steps = epochs * ceil(len(inputs) / batch) or options.steps or _STEPS
    centre = np.zeros(inputs.shape[1], np.float32) if options.original else inputs.mean(0)
    with one_thread(), torch.inference_mode(False), torch.enable_grad():
        starts = [_fresh(*shape, random) for shape in shapes]
        layers = [[torch.from_numpy(part).to(device).requires_grad_() for part in start] for start in starts]
        rows = torch.from_numpy(np.subtract(inputs, centre, order="C")).to(device)
        _descend(layers, rows, islice(_batches(len(inputs), batch, random), steps), steps, options.original)
    trained = [(weights.detach().cpu().numpy(), biases.detach().cpu().numpy()) for weights, biases in layers]
    _uncentre(trained, centre)
    return trained[: len(widths) - 1], trained[len(widths) - 1 :]


def _uncentre(layers: list[Layer], centre: Float32Array) -> None:
    """Centred rows train far sooner. The outer biases take the centre in, so that the layers read plain rows."""
    (first_weights, first_biases), (_, last_biases) = layers[0], layers[-1]
    first_biases -= centre @ first_weights
    last_biases += centre


def _hidden_widths(options: ModelOptions) -> tuple[int, ...]:
    return tuple(options.layers) or (_ORIGINAL_LAYERS if options.original else (_HIDDEN,))


def _descend(layers: list[Any], rows: Any, batches: Iterator[Any], steps: int, original: bool) -> None:
    """Adam, through its function: the first optimiser object would import the compiler, a second's work."""
    parameters, half = list(chain.from_iterable(layers)), len(layers) // 2
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    counters = [torch.zeros((), device=rows.device) for _ in parameters]
    widest = max(len(biases) for _, biases in layers[:half])
    peak_rate = _PEAK_RATE * min(1, _HIDDEN / widest)  # a step in a wider layer moves its outputs further
    beta1, beta2 = _ORIGINAL_MEMORIES if original else _MEMORIES
    for step, chosen in enumerate(batches):
        report_progress("Training", step, steps)
        batch = rows[torch.from_numpy(chosen).to(rows.device)]
        rebuilt = _through(layers[half:], _through(layers[:half], batch, original), original)
        gradients = list(torch.autograd.grad(torch.nn.functional.mse_loss(rebuilt, batch), parameters))
        rate = _ORIGINAL_RATE if original else peak_rate * _rate_share(step / steps)
        with torch.no_grad():
            adam(
                parameters, gradients, means, squares, [], counters, fused=True, amsgrad=False,
                beta1=beta1, beta2=beta2, lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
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


def _rate_share(done: float) -> float:
    """It rises over the first twentieth of the steps, holds, and falls over the last two fifths."""
    return min(0.04 + done / 0.05, 1, (1 - done) / 0.4)
