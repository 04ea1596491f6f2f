import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreset.features.numeric import fit_numeric_axis

SEEDS = range(3)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("max_bins", [2, 7, 8, 64, 1_022])
def test_bins_and_scores_agree_with_numpy(max_bins, seed):
    values = np.random.default_rng(seed).normal(5, 2, 5_000)
    axis, inputs = fit_numeric_axis("x", values, max_bins), np.r_[values, np.nan, np.inf, -np.inf]
    scores, bins = np.empty(len(inputs), np.float32), np.empty(len(inputs), np.uint16)
    assert axis.transform(inputs, scores, bins) == 1
    assert (bins[:-3] == np.searchsorted(axis.edges, values)).all()
    assert bins[-3:].tolist() == [axis.bin_count - 1, axis.bin_count - 2, 0]
    assert np.allclose(scores[:-3], (values - values.mean()) / values.std(), atol=1e-5)
    assert np.isfinite(scores).all()
    assert np.ptp(np.bincount(bins[:-3])) <= 1


def test_no_edge_is_one_of_the_values():
    values = np.random.default_rng(0).random(500)
    assert not np.isin(fit_numeric_axis("x", values, 50).edges, values).any()


@given(st.lists(st.floats(), min_size=1), st.integers(2, 40))
def test_any_values_get_finite_scores_and_the_bins_of_a_binary_search(values, max_bins):
    values = np.array(values)
    with np.errstate(all="ignore"):
        axis = fit_numeric_axis("x", values, max_bins)
    scores, bins = np.empty(len(values), np.float32), np.empty(len(values), np.uint16)
    assert axis.transform(values, scores, bins) == np.isnan(values).sum()
    assert (bins == np.where(np.isnan(values), axis.missing_bin, np.searchsorted(axis.edges, values))).all()
    assert np.isfinite(scores).all()
