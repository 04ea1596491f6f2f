import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp

from coreset.optimize.set_cover import find_small_cover


@settings(max_examples=20)
@given(seed=st.integers(0, 1_000), rows=st.integers(1, 80), columns=st.integers(1, 5))
def test_the_cover_is_complete_and_within_a_row_of_the_smallest(seed, rows, columns):
    levels = np.random.default_rng(seed).geometric(0.3, (rows, columns)).clip(max=9) - 1
    levels[0, 0] = 1
    items = np.where(levels, levels + 10 * np.arange(columns), 0).astype(np.int32)
    wanted = np.unique(items[items > 0])
    holds = (items[None] == wanted[:, None, None]).any(2)
    smallest = milp(np.ones(rows), integrality=1, constraints=LinearConstraint(holds, lb=1)).fun

    cover = find_small_cover(items)
    assert holds[:, cover].any(1).all()
    assert len(cover) <= round(smallest) + 1
