"""How the columns of weights, groups and confidence are read."""

import numpy as np
import pytest

import coreset
from tests.helpers import mixed_table, pick
from tests.refusals import refused

TABLE = mixed_table(400)


def test_negative_weights_are_refused():
    with refused("0 or more"):
        pick(TABLE, 100, weights="height")


@pytest.mark.parametrize(
    ("certainty", "message"),
    [
        ("income", 'from 0 to 1 in every row, but "income" has'),
        ("colour", "from 0 to 1"),
        ((TABLE["visits"] / 100).shift(), "an empty cell"),
    ],
)
def test_a_confidence_that_is_not_a_probability_is_refused(certainty, message):
    with refused(message):
        pick(TABLE, 50, purpose="evaluation", certainty=certainty)


def test_a_group_whose_name_looks_like_a_missing_value_stays_whole():
    group = np.array(["null", "n/a", "?", *"abcdefg"])[np.arange(400) % 10]
    assert sum(len(set(group[rows])) for rows in coreset.split(TABLE, folds=3, group=group).folds) == 10
