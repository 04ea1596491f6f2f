import numpy as np
import pytest
from scipy.optimize import brentq

from coreset.arrays import shuffled_argsort, stable_argsort
from coreset.optimize.allocation import allocate_proportionally, systematic_round


@pytest.mark.parametrize("seed", range(30))
def test_bounded_shares_are_those_of_one_clipped_factor(seed):
    random = np.random.default_rng(seed)
    wanted, least = random.lognormal(0, 2, 12), random.integers(0, 4, 12)
    most = least + random.integers(0, 9, 12)
    total = random.integers(least.sum(), most.sum() + 1)
    factor = brentq(lambda own: np.clip(own * wanted, least, most).sum() - total, 0, 1e9, xtol=1e-14)
    found = allocate_proportionally(wanted, np.zeros(12, int), np.array([total]), least, most)
    assert found == pytest.approx(np.clip(factor * wanted, least, most), abs=1e-6)


def test_rounding_keeps_each_total_and_is_right_on_average():
    random = np.random.default_rng(0)
    shares, group = np.array([0.1, 0.2, 0.7, 1 / 3, 1 / 3, 4 / 3, 0.25]), np.array([0, 0, 0, 1, 1, 1, 2])
    draws = np.array([systematic_round(shares, group, random) for _ in range(4_000)])
    assert (draws[:, :3].sum(1) == 1).all()
    assert (draws[:, 3:6].sum(1) == 2).all()
    assert draws.mean(0) == pytest.approx(shares, abs=0.025)


@pytest.mark.parametrize("most", [50, 10**5, 10**12])
def test_the_order_is_stable_for_keys_of_any_length(most):
    keys = np.random.default_rng(0).integers(0, most, 3_000).repeat(2)
    assert stable_argsort(keys).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


def test_equal_keys_come_in_any_order_alike():
    keys, random = np.array([1, 0, 1, 1]), np.random.default_rng(0)
    orders = np.array([shuffled_argsort(keys, random) for _ in range(3_000)])
    assert (orders[:, 0] == 1).all()
    assert np.bincount(orders[:, 1]) / 3_000 == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.03)
