import numpy as np
import pytest
import torch

import coreset
from tests.helpers import pick
from tests.refusals import refused

FEATURES = np.random.default_rng(0).normal(size=(200, 4))
LABELS = np.arange(200) % 2


class Recordings(torch.utils.data.Dataset):
    """Labelled items that may differ in length. It notes which of them are loaded."""

    def __init__(self, is_ragged=True):
        self.is_ragged = is_ragged
        self.loaded = []

    def __len__(self):
        return 200

    def __getitem__(self, row):
        self.loaded.append(row)
        return torch.full((2 + row % 5 * self.is_ragged,), row), LABELS[row]


def test_no_item_is_loaded_if_features_and_labels_are_given():
    dataset = Recordings()
    selection = pick(dataset, 20, features=FEATURES, label=LABELS)
    assert len(coreset.split(dataset, features=FEATURES, label=LABELS).test) == 40
    assert not dataset.loaded
    expected = pick(np.zeros(200), 20, features=FEATURES, label=LABELS, ignore="0")
    assert [int(x[0]) for x, _ in selection.rows] == expected.indices.tolist()


def test_only_the_chosen_items_are_loaded_for_writing(tmp_path):
    dataset = Recordings(is_ragged=False)
    selection = pick(dataset, 20, features=FEATURES, label=LABELS)
    selection.write(tmp_path / "subset.npz")
    assert np.load(tmp_path / "subset.npz")["x"][:, 0].tolist() == dataset.loaded == selection.indices.tolist()


@pytest.mark.parametrize("label", [None, "y"])
def test_with_features_the_label_is_taken_from_items_of_any_length(label):
    selection = pick(Recordings(), 20, features=FEATURES, label=label, balance=True)
    assert LABELS[selection.indices].sum() == 10


def test_without_features_items_of_unequal_length_are_refused():
    with refused("Item 1 .* differs in shape"):
        pick(Recordings(), 20)
