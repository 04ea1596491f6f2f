import numpy as np
import pytest

from coreset.features.numeric import fit_numeric_axis


@pytest.mark.parametrize("bins", [2, 7, 8, 64, 1_022])
def test_bins_and_scores_agree_with_numpy(bins):
    values = np.random.default_rng(0).normal(5, 2, 5_000)
    axis, some = fit_numeric_axis("x", values, bins), np.r_[values, np.nan, np.inf, -np.inf]
    scores, places = np.empty(len(some), np.float32), np.empty(len(some), np.uint16)
    assert axis.transform(some, scores, places) == 1
    assert (places[:-3] == np.searchsorted(axis.edges, values)).all()
    assert places[-3:].tolist() == [axis.bin_count - 1, axis.bin_count - 2, 0]
    assert np.allclose(scores[:-3], (values - values.mean()) / values.std(), atol=1e-5)
    assert np.isfinite(scores).all()
    assert np.ptp(np.bincount(places[:-3])) <= 1


def test_no_edge_is_one_of_the_values():
    values = np.random.default_rng(0).random(500)
    assert not np.isin(fit_numeric_axis("x", values, 50).edges, values).any()
