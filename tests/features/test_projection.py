import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import coreset
from benchmarks.quality import Energy
from coreset.features.projection import fit_projection

SEEDS = range(3)


def distances(projection, rows):
    return pdist(projection(rows).T) / projection.scale


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("width", [200, 5000])
def test_rows_of_low_rank_keep_their_distances_in_few_components(width, seed):
    rng = np.random.default_rng(seed)
    rows = (rng.standard_normal((400, 8)) @ rng.standard_normal((8, width)) + 100).astype(np.float32)
    projection = fit_projection(rows, 3.0)
    assert projection.count == 9
    assert np.allclose(distances(projection, rows), pdist(rows), rtol=0.01)
    assert projection(rows).var(1).sum() == pytest.approx(3.0, rel=0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_sparse_rows_give_what_their_dense_copy_gives(seed):
    rng = np.random.default_rng(seed)
    rows = sparse.random_array((150, 900), density=0.05, dtype=np.float32, rng=rng, format="csr")
    projection = fit_projection(rows, 1.0)
    assert np.allclose(projection(rows), projection(rows.toarray()), atol=1e-3)
    exact = np.linalg.svd(rows.toarray() - rows.mean(0), compute_uv=False)[:20] ** 2 / 150
    assert np.allclose(projection(rows)[:20].var(1) / projection.scale**2, exact, rtol=0.01)


def test_a_sparse_matrix_too_large_to_make_dense_is_selected_from():
    rows = sparse.random_array((1000, 10**8), density=2e-7, rng=np.random.default_rng(0), format="csr")
    assert coreset.select(rows, 50, encoder="pca").rows.shape == (50, 10**8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("width", "min_count"), [(384, 330), (1200, 400)])
def test_wide_isotropic_rows_keep_their_components(width, min_count, seed):
    rows = np.random.default_rng(seed).standard_normal((1500, width), np.float32)
    assert fit_projection(rows, 1.0).count > min_count


@pytest.mark.parametrize("seed", SEEDS)
def test_wide_isotropic_rows_keep_their_gain_over_random(seed):
    rows = np.random.default_rng(seed).standard_normal((4000, 384), np.float32)
    assert Energy(rows)(coreset.select(rows, 400, encoder="pca", seed=seed).indices) < 0.65
