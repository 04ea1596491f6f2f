"""How options name the columns that have a role."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import mixed_table, pick
from tests.refusals import refused
from tests.sampling.helpers import as_classes

TABLE = mixed_table()


def test_columns_are_separated_by_commas_unless_a_name_has_them():
    table = TABLE.rename(columns={"height": "tall, really"})
    assert list(pick(table, 9, drop=["tall, really", "income, visits"]).rows) == ["colour", "kind"]
    together, apart = (pick(table, 30, stratify=names).indices for names in ("colour,kind", ["colour", "kind"]))
    assert together.tolist() == apart.tolist()


def test_a_column_of_a_multi_index_can_be_the_label():
    table = pd.concat({"a": TABLE}, axis=1)
    assert len(pick(table, 30, label=("a", "kind")).to_dict()["classes"]) == 3


def test_columns_that_are_left_out_change_nothing():
    noisy = TABLE.assign(noise=np.random.default_rng(1).random(2_000), row=range(2_000), same=1)
    expected = pick(TABLE, 80).indices
    assert (pick(noisy, 80, ignore="noise").indices == expected).all()
    assert (pick(noisy, 80, columns=TABLE.columns).indices == expected).all()
    assert list(pick(noisy, 80, drop=["noise", "same"]).rows) == [*TABLE, "row"]


def test_strata_may_be_given_as_an_array():
    town = np.random.default_rng(0).permutation(2_000) % 40
    assert np.bincount(town[pick(TABLE, 80, stratify=as_classes(town)).indices]).tolist() == [2] * 40


@pytest.mark.parametrize("role", ["label", "weights", "group"])
def test_a_series_in_another_order_is_refused(role):
    with refused("another order"):
        pick(TABLE.sample(frac=1, random_state=0), 50, **{role: TABLE["visits"]})
