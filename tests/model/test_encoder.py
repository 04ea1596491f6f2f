import numpy as np
import pytest
import torch

import coreset
from coreset.dataset.dataset import open_dataset
from coreset.model import training
from coreset.model.fitting import load_or_fit
from coreset.options import ColumnOptions, ModelOptions, Options, ResourceOptions
from tests.helpers import mixed_table

SEEDS = range(3)


def fit_and_encode(data, label=None, **options):
    """Return a model that is fitted on the data, and the data's rows as it encodes them."""
    dataset = open_dataset(data, Options(columns=ColumnOptions(label)))
    model = load_or_fit(dataset, Options(model=ModelOptions(**options), resources=ResourceOptions(cache=False)))
    batch = next(dataset.table.batches(len(data)))
    return model, model.space.encode(batch, dataset.table, None)


def digits(rows=60, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (rows, 12))
    pixels[:, 0], pixels[:, 1], pixels[0, 2] = 0, pixels[:, 1] // 10, 255
    return np.column_stack([pixels, np.arange(rows) % 10])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_autoencoder_learns_a_curve_that_principal_components_cannot(seed):
    angle = np.random.default_rng(seed).uniform(0, 5, 3_000)
    curve = np.column_stack([np.cos(angle), np.sin(angle), angle])
    errors = [
        model.encoder.reconstruction_errors(encoded).mean()
        for model, encoded in (
            fit_and_encode(curve, latent_dim=1, encoder=encoder) for encoder in ("autoencoder", "pca")
        )
    ]
    assert errors[0] < errors[1] / 4


@pytest.mark.parametrize("seed", SEEDS)
def test_every_latent_bin_is_used(seed):
    model, encoded = fit_and_encode(mixed_table(seed=seed))
    assert all(len(np.unique(axis)) >= 9 for axis in model.latent_bins(encoded))


def test_the_original_preset_scales_by_255_and_9_and_keeps_constant_columns():
    data = digits()
    model, encoded = fit_and_encode(data, label=-1, preset="original")
    assert np.allclose(model.encoder.inputs(encoded), data / ([255] * 12 + [9]))
    widths = [weights.shape for weights, _ in [*model.encoder.encoder_layers, *model.encoder.decoder_layers]]
    assert widths == [(13, 400), (400, 30), (30, 4), (4, 30), (30, 400), (400, 13)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_original_preset_trains_as_torch_modules_do(monkeypatch, seed):
    data, initial_layers, batches = digits(seed=seed), [], []
    initialize_layer, shuffled_batches = training._initialize_layer, training._shuffled_batches

    def record_layer(*arguments):
        initial_layers.append(initialize_layer(*arguments))
        return [array.copy() for array in initial_layers[-1]]

    def record_batches(*arguments):
        for batch in shuffled_batches(*arguments):
            batches.append(batch)
            yield batch

    monkeypatch.setattr(training, "_initialize_layer", record_layer)
    monkeypatch.setattr(training, "_shuffled_batches", record_batches)
    model, encoded = fit_and_encode(data, label=-1, preset="original")
    assert [len(batch) for batch in batches] == [10] * 30

    layers, rows = [], torch.tensor(data / ([255] * 12 + [9]), dtype=torch.float32)
    for depth, (weights, biases) in enumerate(initial_layers):
        layers += [torch.nn.Linear(*weights.shape), torch.nn.Sigmoid() if depth in (2, 5) else torch.nn.Tanh()]
        layers[-2].weight.data, layers[-2].bias.data = torch.tensor(weights.T), torch.tensor(biases)
    network = torch.nn.Sequential(*layers)
    optimiser = torch.optim.Adam(network.parameters(), 0.001)
    for batch in batches:
        optimiser.zero_grad()
        torch.nn.MSELoss()(network(rows[batch]), rows[batch]).backward()
        optimiser.step()
    errors = ((network(rows) - rows) ** 2).mean(1).detach().numpy()
    assert model.encoder.reconstruction_errors(encoded) == pytest.approx(errors, rel=1e-2)
    assert np.mean((network[:6](rows) * 10).int().numpy() == model.latent_bins(encoded).T) > 0.98


def test_the_original_preset_writes_its_best_trial():
    selection = coreset.select(digits(200), 50, label=-1, preset="original", epochs=1, cache=False)
    assert not selection.refined
    assert selection.divergence.coreset == selection.trial_scores.min()
