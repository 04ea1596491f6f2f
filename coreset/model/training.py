"""Train the autoencoder with torch, and return its weights as NumPy arrays.

A subprocess may import this module by itself, so it imports little of the package.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.optim.adam import adam

from coreset.arrays import Float32Array, IntArray
from coreset.options import ModelOptions
from coreset.runtime.compute import gpu_error, one_thread, torch_device
from coreset.runtime.progress import report_progress

if TYPE_CHECKING:
    from coreset.model.encoder import Layer

_TorchLayer = list[torch.Tensor]  # The weights and the biases.

_STEPS = 100
_BATCH_SIZE = 128
_HIDDEN_WIDTH = 64
_PEAK_LEARNING_RATE = 0.03
_ADAM_BETAS = (0.8, 0.9)  # So short a run needs averages that forget quickly.

# These are the settings of the "original" preset.
_ORIGINAL_HIDDEN_WIDTHS = (400, 30)
_ORIGINAL_EPOCHS = 5
_ORIGINAL_BATCH_SIZE = 10
_ORIGINAL_LEARNING_RATE = 0.001
_ORIGINAL_ADAM_BETAS = (0.9, 0.999)


def train(inputs: Float32Array, options: ModelOptions) -> "tuple[list[Layer], list[Layer]]":
    """Train on inputs of shape (rows, inputs), and return the encoder's layers and the decoder's.

    The result is deterministic, and torch's global random state is neither used nor changed.
    """
    device = torch_device("cpu" if options.device == "auto" else options.device)  # A GPU is slower for so small a job.
    try:
        return _train_on(device, inputs, options)
    except Exception as error:  # Some of torch's errors for a GPU have no base class but this one.
        if device.type == "cpu":
            raise
        raise gpu_error(device, "the autoencoder", error) from error


def _train_on(device: torch.device, inputs: Float32Array, options: ModelOptions) -> "tuple[list[Layer], list[Layer]]":
    rng = np.random.default_rng(0)
    hidden_widths = options.layers or (_ORIGINAL_HIDDEN_WIDTHS if options.original else (_HIDDEN_WIDTH,))
    widths = [inputs.shape[1], *hidden_widths, options.latent_dim]
    shapes = [*pairwise(widths), *pairwise(reversed(widths))]
    batch_size = options.batch_size or (_ORIGINAL_BATCH_SIZE if options.original else _BATCH_SIZE)
    step_count = _count_steps(options, steps_per_epoch=ceil(len(inputs) / batch_size))
    # Centred inputs train far sooner.
    centre = np.zeros(inputs.shape[1], np.float32) if options.original else inputs.mean(0)

    with one_thread(), torch.inference_mode(False), torch.enable_grad():  # The caller may have turned gradients off.
        initial = [_initialize_layer(*shape, rng) for shape in shapes]
        layers = [[torch.from_numpy(array).to(device).requires_grad_() for array in layer] for layer in initial]
        rows = torch.from_numpy(np.subtract(inputs, centre, order="C")).to(device)
        batches = islice(_shuffled_batches(len(inputs), batch_size, rng), step_count)
        _optimize(layers, rows, batches, step_count, options.original)

    trained = [(weights.detach().cpu().numpy(), biases.detach().cpu().numpy()) for weights, biases in layers]
    _fold_centre_into_biases(trained, centre)
    encoder_depth = len(widths) - 1
    return trained[:encoder_depth], trained[encoder_depth:]


def _count_steps(options: ModelOptions, steps_per_epoch: int) -> int:
    if options.epochs:
        return options.epochs * steps_per_epoch
    if options.steps:
        return options.steps
    return _ORIGINAL_EPOCHS * steps_per_epoch if options.original else _STEPS


def _initialize_layer(input_count: int, output_count: int, rng: np.random.Generator) -> "Layer":
    """Return uniform weights after Glorot and Bengio (2010), and biases of zero."""
    limit = (6 / (input_count + output_count)) ** 0.5
    weights = rng.uniform(-limit, limit, (input_count, output_count))
    return weights.astype(np.float32), np.zeros(output_count, np.float32)


def _shuffled_batches(row_count: int, batch_size: int, rng: np.random.Generator) -> Iterator[IntArray]:
    """Yield batches of row numbers without end, shuffling the rows for each epoch."""
    while True:
        order = rng.permutation(row_count)
        for start in range(0, row_count, batch_size):
            yield order[start : start + batch_size]


def _optimize(
    layers: list[_TorchLayer], rows: torch.Tensor, batches: Iterable[IntArray], step_count: int, is_original: bool
) -> None:
    """Minimise the mean squared reconstruction error, changing the layers in place.

    It calls Adam as a function, because the first optimiser object imports torch's compiler, which takes a second.
    """
    encoder_layers, decoder_layers = layers[: len(layers) // 2], layers[len(layers) // 2 :]
    parameters = list(chain.from_iterable(layers))
    first_moments = [torch.zeros_like(parameter) for parameter in parameters]
    second_moments = [torch.zeros_like(parameter) for parameter in parameters]
    step_counters = [torch.zeros((), device=rows.device) for _ in parameters]
    beta1, beta2 = _ORIGINAL_ADAM_BETAS if is_original else _ADAM_BETAS
    widest = max(len(biases) for _, biases in encoder_layers)
    peak_rate = _PEAK_LEARNING_RATE * min(1, _HIDDEN_WIDTH / widest)  # A step moves a wider layer's outputs further.
    for step, indices in enumerate(batches):
        report_progress("Training", step, step_count)
        batch = rows[torch.from_numpy(indices).to(rows.device)]
        reconstruction = _forward(decoder_layers, _forward(encoder_layers, batch, is_original), is_original)
        loss = torch.nn.functional.mse_loss(reconstruction, batch)
        gradients = list(torch.autograd.grad(loss, parameters))
        rate = _ORIGINAL_LEARNING_RATE if is_original else peak_rate * _rate_schedule(step / step_count)
        with torch.no_grad():
            adam(
                parameters, gradients, first_moments, second_moments, [], step_counters, fused=True, amsgrad=False,
                beta1=beta1, beta2=beta2, lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
            )  # fmt: skip


def _forward(layers: list[_TorchLayer], values: torch.Tensor, uses_sigmoid: bool) -> torch.Tensor:
    """Apply the layers. `Encoder` must do the same in NumPy."""
    for depth, (weights, biases) in enumerate(layers, 1):
        values = torch.addmm(biases, values, weights)
        if depth < len(layers):
            values = values.tanh() if uses_sigmoid else values.relu()
    return values.sigmoid() if uses_sigmoid else values


def _rate_schedule(progress: float) -> float:
    """Return the share of the peak learning rate. It rises in the first 5% of the steps, and falls in the last 40%."""
    warmup = 0.04 + progress / 0.05
    decay = (1 - progress) / 0.4
    return min(warmup, 1, decay)


def _fold_centre_into_biases(layers: "list[Layer]", centre: Float32Array) -> None:
    """Change the outer biases in place, so that layers trained on centred rows read and write uncentred ones."""
    first_weights, first_biases = layers[0]
    _, last_biases = layers[-1]
    first_biases -= centre @ first_weights
    last_biases += centre
