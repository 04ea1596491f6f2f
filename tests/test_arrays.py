import numpy as np
import pytest

from coreset.arrays import shuffled_argsort, stable_argsort


@pytest.mark.parametrize("max_key", [50, 10**5, 10**12])
def test_the_order_is_stable_for_keys_of_any_length(max_key):
    keys = np.random.default_rng(0).integers(0, max_key, 3_000).repeat(2)
    assert stable_argsort(keys).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("seed", range(3))
def test_equal_keys_come_in_any_order_alike(seed):
    keys = np.array([1, 0, 1, 1])
    rng = np.random.default_rng(seed)
    orders = np.array([shuffled_argsort(keys, rng) for _ in range(3_000)])
    assert (orders[:, 0] == 1).all()
    assert np.bincount(orders[:, 1]) / 3_000 == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.03)
