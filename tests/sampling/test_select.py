import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scipy import sparse

import coreset
from coreset.options import COMBINES, MEASURES
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused

TABLE = mixed_table()


@pytest.mark.parametrize("seed", range(60))
def test_the_coreset_has_its_size_and_is_never_above_the_best_trial(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([1, 2, 3, 5, 12, 60, 400]))
    size = int(random.choice([1, min(2, rows), rows, max(1, rows - 1), random.integers(1, rows + 1)]))
    options = {"measure": MEASURES[seed % 5], "combine": random.choice(COMBINES), "smoothing": random.choice([0, 1])}
    selection = pick(mixed_table(rows, seed), size, label=random.choice([None, "kind", "income"]), **options)
    assert len(selection) == size
    assert selection.indices.tolist() == sorted(set(selection.indices) & set(range(rows)))
    assert selection.divergence.coreset <= selection.divergence.best_trial == selection.trial_scores.min()


@pytest.mark.parametrize("measure", MEASURES)
def test_refinement_beats_many_trials_on_every_measure(measure):
    selection = pick(TABLE, 100, measure=measure, trials=5_000)
    assert selection.refined
    assert selection.divergence.coreset <= selection.divergence.best_trial


def test_a_measure_that_refinement_does_not_serve_is_met_by_further_swaps():
    def dislikes_the_first_bin(p, q):
        return q[0]

    selection = pick(TABLE, 100, measure=dislikes_the_first_bin, latent_dim=1)
    assert selection.refined
    assert selection.divergence.coreset <= selection.divergence.best_trial < selection.divergence.median_trial


def test_the_coreset_is_far_closer_than_random_rows_and_the_best_trial_is_not():
    points = points_of(TABLE)
    assert energy_ratio(points, pick(TABLE, 200).indices) < 0.15
    assert np.mean([energy_ratio(points, pick(TABLE, 200, refine=False, seed=seed).indices) for seed in range(5)]) > 0.5


def test_a_random_trial_scores_what_theory_says():
    scores = pick(np.random.default_rng(0).normal(size=(10_000, 4)), 1_000, trials=400).trial_scores
    assert scores.mean() == pytest.approx(9 / 2 * (1 / 1_000 - 1 / 10_000), rel=0.08)


def test_more_trials_only_add_to_the_earlier_ones():
    few, many = (pick(TABLE, 100, trials=trials).trial_scores for trials in (10, 50))
    assert (few == many[:10]).all()


def test_the_rows_depend_on_the_seed_and_not_on_jobs_or_the_cache():
    table = mixed_table(9_000)
    runs = [coreset.select(table, 1_500, label="kind", **own) for own in ({"jobs": 1}, {"jobs": 3}, {"cache": False})]
    assert [run.cached for run in runs] == [False, True, False]
    assert len({(run.indices.tobytes(), run.divergence) for run in runs}) == 1
    assert (coreset.select(table, 1_500, label="kind", seed=1).indices != runs[0].indices).any()


@pytest.mark.parametrize(
    ("size", "count"), [("5%", 100), (0.05, 100), ("0,05", 100), ("1,000", 1_000), (1.0, 2_000), (1, 1), (1e3, 1_000)]
)
def test_a_size_is_a_count_or_a_share(size, count):
    assert len(pick(TABLE, size)) == count


def test_classes_keep_their_shares():
    chosen = pick(TABLE, 333, label="KIND").rows["kind"].value_counts()
    assert (np.abs(chosen - TABLE["kind"].value_counts() * 333 / 2_000) < 1).all()


def test_rows_come_back_in_the_callers_own_type():
    frame = TABLE.set_axis(np.arange(2_000)[::-1] * 2)
    rows = pick(frame, 50).indices
    pd.testing.assert_frame_equal(pick(frame, 50).rows, frame.iloc[rows])
    assert pick(pl.from_pandas(TABLE), 50).rows.equals(pl.from_pandas(TABLE)[rows])
    assert pick(pa.table(TABLE), 50).rows.equals(pa.table(TABLE).take(rows))
    array = points_of(TABLE)
    rows = pick(array, 50).indices
    assert (pick(array, 50).rows == array[rows]).all()
    assert torch.equal(pick(torch.tensor(array), 50).rows, torch.tensor(array[rows]))
    selection = pick(sparse.csr_array(array), 50)
    assert (selection.rows.toarray() == array[selection.indices]).all()


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_named_index_is_written(tmp_path, extension):
    selection = pick(TABLE.set_index(["kind", "visits"]), 30)
    selection.write(path := tmp_path / f"out.{extension}")
    found = pd.read_csv(path) if extension == "csv" else pd.read_parquet(path)
    assert found.to_dict("list") == selection.rows.reset_index().to_dict("list")


def test_columns_are_named_by_commas_unless_a_name_has_them():
    table = TABLE.rename(columns={"height": "tall, really"})
    assert list(pick(table, 9, drop=["tall, really", "income, visits"]).rows) == ["colour", "kind"]


def test_a_column_of_several_levels_is_a_label():
    table = pd.concat({"a": TABLE}, axis=1)
    assert len(pick(table, 30, label=("a", "kind")).to_dict()["classes"]) == 3


def test_a_torch_dataset_gives_a_subset_with_its_classes():
    dataset = torch.utils.data.TensorDataset(torch.tensor(points_of(TABLE)), torch.arange(2_000) % 4)
    subset = pick(dataset, 40).rows
    assert isinstance(subset, torch.utils.data.Subset)
    assert np.bincount([label for _, label in subset]).tolist() == [10] * 4


def test_columns_that_are_left_out_change_nothing():
    noisy = TABLE.assign(noise=np.random.default_rng(1).random(2_000), row=range(2_000), same=1)
    expected = pick(TABLE, 80).indices
    assert (pick(noisy, 80, ignore="noise").indices == expected).all()
    assert (pick(noisy, 80, columns=TABLE.columns).indices == expected).all()
    assert list(pick(noisy, 80, drop=["noise", "same"]).rows) == [*TABLE, "row"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 2_001}, "more than the 2,000 rows"),
        ({"size": 0}, "is no rows"),
        ({"size": "150%"}, "a share up to 100%"),
        ({"size": -3}, "takes a count"),
        ({"label": "Kidn"}, 'Did you mean "kind"'),
        ({"label": [1, 2]}, "2,000"),
        ({"seed": None}, "whole number"),
        ({"random_state": 1}, "Use seed"),
        ({"trials": 0}, "--trials must be"),
        ({"seed": 1.5}, "whole number"),
        ({"stratifi": "kind"}, 'Did you mean "stratify"'),
        ({"measure": "js"}, "--measure takes kl"),
        ({"ignore": list(TABLE)}, "nothing to match on"),
        ({"memory": "lots"}, "such as 2GB"),
        ({"memory": "1MB"}, "too little"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, message):
    with refused(message):
        pick(TABLE, **{"size": 10, **options})


def test_importing_is_light_and_running_changes_no_global_state():
    script = """
import sys, coreset
assert not {"numpy", "torch", "pyarrow", "numba"} & set(sys.modules)
import logging, numpy, threadpoolctl
data = numpy.random.default_rng(0).random((500, 3))
coreset.select(data, 10, encoder="pca")
assert "torch" not in sys.modules
import torch
def state():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    random = numpy.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()
    return pools, random, torch.get_num_threads(), logging.root.handlers[:], torch.is_grad_enabled()
torch.set_grad_enabled(False)
before = state()
coreset.select(data, 10, steps=5)
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
