"""The promises that are made of public data sets. These skip unless CORESET_DATA names their folder."""

import numpy as np
import pytest
from scipy.stats import ttest_ind

import coreset
from benchmarks import data
from benchmarks.labelled import Labelled
from benchmarks.mnist_text import write_text
from benchmarks.quality import Energy
from tests.helpers import pick

TRAINING_TABLES = ["letter", "magic", "adult_train", "california_housing"]


@pytest.mark.slow
def test_the_methods_own_file(real_data, tmp_path):
    with np.load(real_data / "mnist_train.npz") as arrays:
        pixels, digits = arrays["x"][:10_000], arrays["y"][:10_000]
    write_text(pixels, digits, tmp_path / "mnist.txt")
    energy = Energy(pixels.astype(np.float32) / 255)
    for label in (-1, None):
        selection = coreset.select(tmp_path / "mnist.txt", 1_000, label=label)
        assert selection.divergence.coreset <= selection.divergence.best_trial / 50
        assert energy(selection.indices) <= 0.42


def test_a_thousand_rows_train_as_well_as_fifteen_hundred_random_ones_on_one_seed(real_data):
    labelled = Labelled(real_data, "magic")
    random_scores = [labelled.score(labelled.random(1_500, seed)) for seed in range(8)]
    assert labelled.score(labelled.coreset(1_000, 0, purpose="training")) >= np.mean(random_scores)


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINING_TABLES)
def test_a_thousand_rows_train_as_well_as_fifteen_hundred_random_ones(real_data, name):
    labelled = Labelled(real_data, name)
    selected_scores = [labelled.score(labelled.coreset(1_000, seed, purpose="training")) for seed in range(8)]
    random_scores = [labelled.score(labelled.random(1_500, seed)) for seed in range(24)]
    assert ttest_ind(selected_scores, random_scores, equal_var=False, alternative="greater").pvalue < 0.05


@pytest.mark.parametrize("name", [name for name in data.LABELS if name not in ("generated", "mnist")])
def test_refinement_never_falls_back_at_a_hundred_rows(real_data, name):
    selection = coreset.select(real_data / f"{name}.csv.gz", 100, label=data.LABELS[name])
    assert selection.refined
    assert selection.divergence.coreset < selection.divergence.best_trial


def test_every_public_test_file_is_given_back_whole(real_data):
    paths = [
        path for path in (real_data / "formats").glob("*/*") if path.suffix != ".json" and path.name != "expected.tsv"
    ]
    assert len(paths) > 30
    for path in paths:
        rows = coreset.inspect(path).rows
        assert pick(path, "100%").indices.tolist() == list(range(rows)), path
        assert rows < 100 or len(pick(path, 20).rows) == 20
