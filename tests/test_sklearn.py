import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from scipy.sparse import coo_array
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.utils.estimator_checks import check_estimator

from coreset import CoresetKFold, CoresetSampler
from tests.helpers import mixed_table, pick

TABLE = mixed_table(1_200)
X, Y = TABLE[["height", "income", "visits"]], TABLE["kind"]


def test_the_sampler_gives_the_rows_that_select_does():
    sampler = clone(CoresetSampler(90, balance=True, trials=20, encoder="pca", options={"bins": 5}))
    rows, labels = sampler.fit_resample(X, Y)
    expected = pick(X, 90, label=Y, balance=True, bins=5).indices
    assert rows.index.tolist() == labels.index.tolist() == sampler.sample_indices_.tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_grid_search_tunes_the_size_in_a_pipeline(seed):
    table = mixed_table(600, seed)
    pipeline = make_pipeline(CoresetSampler(encoder="pca", trials=20, seed=seed), LogisticRegression())
    folds = CoresetKFold(3, seed=seed)
    search = GridSearchCV(pipeline, {"coresetsampler__size": [3, 5_000]}, cv=folds, error_score="raise")
    search.fit(table[X.columns].to_numpy(), table["kind"].to_numpy())
    assert search.best_params_ == {"coresetsampler__size": 5_000}


def test_the_cross_validator_tests_each_row_once_and_keeps_groups_whole():
    groups = np.arange(1_200) // 6
    results = cross_validate(LogisticRegression(), X, Y, groups=groups, cv=CoresetKFold(4), return_indices=True)
    indices = results["indices"]
    assert sorted(np.concatenate(indices["test"])) == list(range(1_200))
    assert not any(
        set(groups[train]) & set(groups[test]) for train, test in zip(indices["train"], indices["test"], strict=True)
    )


def test_the_sampler_passes_scikit_learn_s_checks():
    exceptions = {
        "check_fit1d": "one column, such as a list of texts, is valid data",
        "check_complex_data": "refused, in other words than scikit-learn's",
        "check_estimators_empty_data_messages": "refused, in other words than scikit-learn's",
    }
    sampler = CoresetSampler(10, encoder="pca", trials=2, cache=False)
    results = check_estimator(sampler, expected_failed_checks=exceptions, on_skip=None)
    assert {result["check_name"] for result in results if result["status"] == "xfail"} == set(exceptions)


@pytest.mark.parametrize(
    ("seed", "container"), list(enumerate([np.asarray, pd.DataFrame, coo_array, np.ndarray.tolist]))
)
def test_every_label_of_a_multi_label_target_is_spread_over_the_folds(seed, container):
    flags = (np.random.default_rng(seed).random((1_200, 8)) < np.geomspace(0.4, 0.01, 8)).astype(int)
    counts = [flags[test].sum(axis=0) for _, test in CoresetKFold(4, seed=seed).split(X, container(flags))]
    assert np.ptp(counts, axis=0).max() <= 5  # Random folds differ by about 20 in the commonest label.


@pytest.mark.parametrize("outputs", [1, 2])
def test_every_output_of_a_target_is_stratified(outputs):
    target = np.random.default_rng(outputs).choice(3, (1_200, outputs), p=[0.6, 0.3, 0.1])
    counts = [np.eye(3)[target[test]].sum(axis=0) for _, test in CoresetKFold(4).split(X, target)]
    assert np.ptp(counts, axis=0).max() <= 4


def test_the_sampler_takes_a_multi_label_target():
    flags = np.random.default_rng(0).random((1_200, 3)) < [0.5, 0.2, 0.05]
    sampler = CoresetSampler(100, encoder="pca", trials=20)
    _, chosen = sampler.fit_resample(X, coo_array(flags))
    np.testing.assert_array_equal(chosen.toarray(), flags[sampler.sample_indices_])
    np.testing.assert_allclose(chosen.toarray().mean(axis=0), flags.mean(axis=0), atol=0.025)
