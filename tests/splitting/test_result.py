"""What a `Split` gives back."""

import coreset
from tests.helpers import mixed_table
from tests.sampling.helpers import assert_frozen

TABLE = mixed_table()


def test_a_split_unpacks_into_its_parts_rows():
    train, validation, test = parts = coreset.split(TABLE, 300, validation=200)
    assert [rows.index.tolist() for rows in (train, validation, test)] == [
        positions.tolist() for positions in (parts.train, parts.validation, parts.test)
    ]


def test_a_split_is_frozen():
    assert_frozen(coreset.split(TABLE))
