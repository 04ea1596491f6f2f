"""Inputs and measures that the tests of sampling and splitting share."""

from dataclasses import FrozenInstanceError, fields

import numpy as np
import pytest

from tests.helpers import mixed_table


def independent_rng(seed):
    """Return a generator that shares its stream neither with `mixed_table` nor with a run of the same seed."""
    return np.random.default_rng([seed, 1_000])


def sorted_table(rows, seed=0):
    """Return a table that is sorted by class, and whose last five rows are a class of their own."""
    table = mixed_table(rows, seed).sort_values("kind", ignore_index=True)
    table.loc[rows - 5 :, "kind"] = "last"
    return table


def as_classes(numbers):
    """Return the numbers as text, which is read as categories however many there are."""
    return np.char.add("c", np.asarray(numbers).astype(str))


def weighted_mean(values, selection):
    return np.average(np.asarray(values)[selection.indices], weights=selection.weights)


def notes_of(result):
    return " ".join(result.to_dict()["notes"])


def assert_frozen(result):
    """Check that no field can be set or deleted, and that no attribute can be added."""
    for name in [*(field.name for field in fields(result)), "new_attribute"]:
        with pytest.raises(FrozenInstanceError):
            setattr(result, name, None)
        with pytest.raises(FrozenInstanceError):
            delattr(result, name)
