import numpy as np
import pytest
import torch

import coreset
from coreset.dataset.dataset import open_dataset
from coreset.model import training
from coreset.model.fitting import load_or_fit
from coreset.options import ColumnOptions, ModelOptions, Options, ResourceOptions
from tests.helpers import mixed_table


def learnt(data, label=None, **options):
    parent = open_dataset(data, Options(columns=ColumnOptions(label)))
    reference = load_or_fit(parent, Options(model=ModelOptions(**options), resources=ResourceOptions(cache=False)))
    batch = next(parent.table.batches(len(data)))
    return reference, reference.space.encode(batch, parent.table, None)


def digits(rows=60):
    pixels = np.random.default_rng(0).integers(0, 256, (rows, 12))
    pixels[:, 0], pixels[:, 1], pixels[0, 2] = 0, pixels[:, 1] // 10, 255
    return np.column_stack([pixels, np.arange(rows) % 10])


def test_the_autoencoder_learns_a_curve_that_principal_components_cannot():
    turn = np.random.default_rng(0).uniform(0, 5, 3_000)
    curve = np.column_stack([np.cos(turn), np.sin(turn), turn])
    errors = [
        reference.encoder.reconstruction_errors(points).mean()
        for reference, points in (learnt(curve, latent_dim=1, encoder=encoder) for encoder in ("autoencoder", "pca"))
    ]
    assert errors[0] < errors[1] / 4


def test_every_latent_bin_is_used():
    reference, points = learnt(mixed_table())
    assert all(len(np.unique(axis)) >= 9 for axis in reference.latent_bins(points))


def test_the_original_recipe_scales_by_255_and_9_and_keeps_constant_columns():
    data = digits()
    reference, points = learnt(data, label=-1, preset="original")
    assert np.allclose(reference.encoder.inputs(points), data / ([255] * 12 + [9]))
    widths = [weights.shape for weights, _ in [*reference.encoder.encoder_layers, *reference.encoder.decoder_layers]]
    assert widths == [(13, 400), (400, 30), (30, 4), (4, 30), (30, 400), (400, 13)]


def test_the_original_recipe_trains_as_torch_modules_do(monkeypatch):
    data, starts, batches = digits(), [], []
    fresh, draw = training._initialize_layer, training._shuffled_batches
    monkeypatch.setattr(
        training, "_initialize_layer", lambda *given: starts.append(fresh(*given)) or [p.copy() for p in starts[-1]]
    )
    monkeypatch.setattr(
        training, "_shuffled_batches", lambda *given: (batches.append(own) or own for own in draw(*given))
    )
    reference, points = learnt(data, label=-1, preset="original")
    assert [len(batch) for batch in batches] == [10] * 30

    layers, rows = [], torch.tensor(data / ([255] * 12 + [9]), dtype=torch.float32)
    for depth, (weights, biases) in enumerate(starts):
        layers += [torch.nn.Linear(*weights.shape), torch.nn.Sigmoid() if depth in (2, 5) else torch.nn.Tanh()]
        layers[-2].weight.data, layers[-2].bias.data = torch.tensor(weights.T), torch.tensor(biases)
    network = torch.nn.Sequential(*layers)
    optimiser = torch.optim.Adam(network.parameters(), 0.001)
    for batch in batches:
        optimiser.zero_grad()
        torch.nn.MSELoss()(network(rows[batch]), rows[batch]).backward()
        optimiser.step()
    errors = ((network(rows) - rows) ** 2).mean(1).detach().numpy()
    assert reference.encoder.reconstruction_errors(points) == pytest.approx(errors, rel=1e-2)
    assert np.mean((network[:6](rows) * 10).int().numpy() == reference.latent_bins(points).T) > 0.98


def test_the_original_recipe_writes_its_best_trial():
    selection = coreset.select(digits(200), 50, label=-1, preset="original", epochs=1, cache=False)
    assert not selection.refined
    assert selection.divergence.coreset == selection.trial_scores.min()
