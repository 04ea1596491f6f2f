import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from coreset.optimize.allocation import allocate_proportionally, systematic_round

SEEDS = range(3)

any_seed = st.integers(0, 2**32)
positive_weights = st.floats(1e-3, 1e3)
grouped_shares = st.lists(st.lists(st.floats(0, 50), min_size=1, max_size=12), min_size=1, max_size=5)


@st.composite
def allocations(draw, weights=positive_weights):
    """Generate arguments for `allocate_proportionally` whose totals fit their bounds. The groups are interleaved."""
    member = st.tuples(weights, st.integers(0, 3), st.integers(0, 5), st.integers(0, 20))
    members = draw(st.lists(member, min_size=1, max_size=20))
    weight, group, minimum, leeway = map(np.array, zip(*members, strict=True))
    maximum = minimum + leeway
    ranges = zip(np.bincount(group, minimum), np.bincount(group, maximum), strict=True)
    totals = np.array([draw(st.integers(int(low), int(high))) for low, high in ranges])
    return weight, group, totals, minimum, maximum


def clipped_shares(weights, total, minimum, maximum):
    """Solve one group by root finding: the shares are the weights times one factor, clipped to the bounds."""
    factor = brentq(lambda x: np.clip(x * weights, minimum, maximum).sum() - total, 0, 1e9, xtol=1e-14, maxiter=500)
    return np.clip(factor * weights, minimum, maximum)


@pytest.mark.parametrize("seed", range(30))
def test_bounded_shares_are_those_of_one_clipped_factor(seed):
    rng = np.random.default_rng(seed)
    weights, minimum = rng.lognormal(0, 2, 12), rng.integers(0, 4, 12)
    maximum = minimum + rng.integers(0, 9, 12)
    total = rng.integers(minimum.sum(), maximum.sum() + 1)
    shares = allocate_proportionally(weights, np.zeros(12, int), np.array([total]), minimum, maximum)
    assert shares == pytest.approx(clipped_shares(weights, total, minimum, maximum), abs=1e-6)


@given(allocations())
def test_each_group_is_allocated_as_if_it_were_alone(allocation):
    weights, group, totals, minimum, maximum = allocation
    shares = allocate_proportionally(*allocation)
    for label in np.unique(group):
        members = group == label
        expected = clipped_shares(weights[members], totals[label], minimum[members], maximum[members])
        assert shares[members] == pytest.approx(expected, abs=1e-6)


@given(allocations(weights=st.just(0.0) | st.floats(1e-9, 1e12)), any_seed)
def test_rounded_quotas_meet_their_totals_and_bounds_whatever_the_weights(allocation, seed):
    _, group, totals, minimum, maximum = allocation
    shares = allocate_proportionally(*allocation)
    assert np.bincount(group, shares) == pytest.approx(totals)
    order = np.argsort(group)
    quotas = systematic_round(shares[order], group[order], np.random.default_rng(seed))
    assert np.bincount(group[order], quotas).tolist() == totals.tolist()
    assert ((minimum[order] <= quotas) & (quotas <= maximum[order])).all()


@given(grouped_shares, any_seed)
def test_each_share_goes_to_a_neighbouring_integer_and_no_run_is_off_by_more_than_one(groups, seed):
    shares = np.concatenate(groups)
    group = np.repeat(np.arange(len(groups)), [len(members) for members in groups])
    rounded = systematic_round(shares, group, np.random.default_rng(seed))
    assert ((rounded == np.floor(shares)) | (rounded == np.ceil(shares))).all()
    for label in range(len(groups)):
        running_error = np.cumsum([0, *(rounded - shares)[group == label]])
        assert np.ptp(running_error) < 1 + 1e-9


@pytest.mark.parametrize("seed", SEEDS)
def test_rounding_keeps_each_total_and_is_right_on_average(seed):
    shares = np.array([0.1, 0.2, 0.7, 1 / 3, 1 / 3, 4 / 3, 0.25])
    group = np.array([0, 0, 0, 1, 1, 1, 2])
    rng = np.random.default_rng(seed)
    draws = np.array([systematic_round(shares, group, rng) for _ in range(4_000)])
    assert (draws[:, :3].sum(1) == 1).all()
    assert (draws[:, 3:6].sum(1) == 2).all()
    assert draws.mean(0) == pytest.approx(shares, abs=0.025)
