import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import coreset
from coreset import CoresetError
from coreset.dataset.partitions import Partitions
from coreset.sklearn import CoresetSampler
from tests.sampling.helpers import notes_of


def cover(data, size, **options):
    return coreset.select(data, size, purpose="coverage", cache=False, **options)


def awkward_table(rows, seed=0):
    """Return a table whose last row alone has a level, a missing value, and another value of two constants."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": rng.lognormal(0, 3, rows),
            "score": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows)),
            "count": rng.poisson(2, rows).astype(float),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "city": [f"c{number}" for number in rng.zipf(1.8, rows).clip(max=25)],
            "plan": rng.choice(["basic", "plus", None], rows),
            "version": 1.0,
            "state": "open",
        }
    )
    table.loc[rows - 1, ["count", "city", "version", "state"]] = np.nan, "last", 2.0, "closed"
    return table


def edge_cases(table):
    cases = {(name, "missing") for name in table if table[name].isna().any()}
    for name, column in table.items():
        is_ordered = column.dtype.kind in "fiM"
        cases |= {(name, value) for value in (column.dropna().agg(["min", "max"]) if is_ordered else column.dropna())}
    return cases


def size_that_would_do(table, **options):
    with pytest.raises(CoresetError, match="to cover every category") as error:
        cover(table, 5, **options)
    return int(re.search(r"size=(\d+)", str(error.value))[1])


def greedy_radius(points, size):
    distances = np.linalg.norm(points - points[0], axis=1)
    for _ in range(size - 1):
        distances = np.minimum(distances, np.linalg.norm(points - points[distances.argmax()], axis=1))
    return distances.max()


@settings(max_examples=8)
@given(seed=st.integers(0, 1_000), rows=st.integers(100, 500), cells=st.sampled_from([1, 10**6]))
def test_the_size_that_a_refusal_names_holds_every_edge_case_and_no_smaller_one_is_taken(seed, rows, cells):
    table = awkward_table(rows, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coreset.dataset.partitions.PARTITION_CELLS", cells)
        size = size_that_would_do(table)
        assert edge_cases(cover(table, size, seed=seed).rows) == edge_cases(table)
        with pytest.raises(CoresetError, match=f"size={size} or more"):
            cover(table, size - 1)


def test_edge_cases_that_the_models_sample_lacks_are_found(small_partitions, monkeypatch):
    small_partitions(20_000)
    monkeypatch.setattr("coreset.model.fitting._PCA_ROWS", 200)
    monkeypatch.setattr("coreset.sampling.edge_cases._MAX_CANDIDATE_CELLS", 1)
    table = awkward_table(8_000)
    selection = cover(table, 60)
    assert {"name": "state", "kind": "ignored", "reason": "constant"} in selection.to_dict()["columns"]
    assert edge_cases(selection.rows) == edge_cases(table)


def test_each_kind_of_cell_with_no_number_and_an_empty_text_or_id_is_an_edge_case(write):
    lines = [f"u{row},{row % 97 / 7},word {row} of the long story" for row in range(400)]
    odd = {10: "u10,,a b c", 20: "u20,oops,a b d", 30: "u30,inf,a b e", 40: "u40,3,", 50: ",3,a b f"}
    path = write("\n".join(["id,x,note", *(odd.get(row, line) for row, line in enumerate(lines))]))
    assert set(odd) <= set(cover(path, 7).indices)


def test_outliers_that_are_no_columns_extreme_are_chosen():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(20_000, 3))
    outliers = rng.choice(len(points), 20, replace=False)
    points[outliers] = np.geomspace(100, 1e9, 20)[:, None]  # Compressed tails would make these all alike.
    assert set(outliers) <= set(cover(points, 50).indices)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("width", "size"), [(2, 600), (8, 300), (64, 300)])
def test_the_radius_is_that_of_greedy_k_center_and_the_weights_count_the_nearest_rows(seed, width, size):
    points = np.random.default_rng(seed).normal(size=(3_000, width))
    points = (points - points.mean(0)) / points.std(0)
    selection = cover(points, size)
    distances = cdist(points, points[selection.indices])
    assert distances.min(1).max() <= 1.05 * greedy_radius(points, size)
    assert selection.radius == pytest.approx(distances.min(1).max(), rel=0.01)
    assert selection.weights.sum() == len(points)
    assert np.abs(selection.weights - np.bincount(distances.argmin(1))).sum() <= 0.01 * len(points)


def test_a_small_size_does_without_the_extremes_of_a_wide_table_and_says_so():
    points = np.random.default_rng(0).normal(size=(500, 60))
    size = int(re.search(r"size=(\d+) would include them", notes_of(cover(points, 10)))[1])
    rows = cover(points, size).rows
    assert np.array_equal([rows.min(0), rows.max(0)], [points.min(0), points.max(0)])


def test_kept_rows_count_toward_the_edge_cases_and_a_larger_size_continues_a_smaller_one():
    table = awkward_table(600)
    first = cover(table, 40)
    second = cover(table, 70, keep_rows=first)
    assert second.to_dict()["coverage"]["edge_case_rows"] == 0
    assert list(second.indices) == list(cover(table, 70).indices)


def test_excluded_rows_are_counted_in_the_weights_but_never_chosen(small_partitions):
    small_partitions(1)
    table = awkward_table(600)
    excluded = cover(table, 40).indices
    selection = cover(table, 40, exclude_rows=excluded)
    assert not set(selection.indices) & set(excluded)
    assert edge_cases(selection.rows) == edge_cases(table.drop(excluded))
    assert selection.weights.sum() == len(table)
    assert '"amount"' in notes_of(selection)


def test_duplicates_are_chosen_last_and_weights_add_up():
    table = pd.DataFrame({"a": list("xyz") * 100, "b": list("pq") * 150, "times": 2})
    selection = cover(table, 8, weights="times")
    assert len(selection.rows.drop_duplicates()) == 6
    assert (len(selection), selection.radius, selection.weights.sum()) == (8, 0, 600)
    assert list(cover(table, 6, unique=True).weights) == [50] * 6
    assert len(cover(table[["times"]], 300)) == 300


def test_the_rows_do_not_depend_on_memory_or_jobs(small_partitions, monkeypatch):
    small_partitions(4_000)
    table = awkward_table(3_000)
    in_memory = cover(table, 200, jobs=1)
    monkeypatch.setattr(Partitions, "spare_bytes", 0)
    on_disk = cover(table, 200, jobs=3, memory="64GB")
    assert on_disk.to_frame().equals(in_memory.to_frame())
    assert on_disk.radius == in_memory.radius


def test_embeddings_are_covered_in_all_their_dimensions():
    vectors = np.random.default_rng(0).normal(size=(4_000, 12)) * ([1] * 2 + [0.001] * 10)
    vectors[:10, 2:] = 4 * np.eye(10)  # Principal components would leave these rows one coordinate to differ in.
    assert set(range(10)) <= set(cover(pd.DataFrame({"id": range(4_000)}), 40, features=vectors).indices)


@pytest.mark.parametrize(
    "option",
    [
        {"group": "city"},
        {"stratify": "plan"},
        {"balance": True},
        {"min_per_class": 2},
        {"target": "other.csv"},
        {"within": "1%"},
        {"certainty": "score"},
        {"student": object()},
        {"preset": "original"},
        {"epochs": 3},
    ],
    ids=lambda option: next(iter(option)),
)
def test_options_that_mean_nothing_for_coverage_are_refused(option):
    with pytest.raises(CoresetError, match="does not combine") as error:
        cover(awkward_table(100), 50, **option)
    assert {part.keyword for part in error.value.options} >= {*option, "purpose"}


def test_the_command_reports_the_radius_and_writes_the_weights(cli):
    awkward_table(400).to_csv("data.csv", index=False)
    command = "select", "data.csv", "--for", "coverage", "--size", 50, "--label", "plan", "--force"
    status, output, _ = cli(*command, "--write-weights", "rows", "--report", "page.html", "--json")
    radius = json.loads(output)["coverage"]["radius"]
    assert status == 0
    assert pd.read_csv("data.coreset.csv")["rows"].sum() == 400
    assert f"within {radius:.3g} standard deviations of" in Path("page.html").read_text(encoding="utf-8")
    assert f"within {radius:.3g} standard deviations of" in "".join(cli(*command)[1:])


def test_the_sampler_takes_every_class():
    points = np.random.default_rng(0).normal(size=(500, 3))
    classes = np.where(np.arange(500) < 497, 0, np.arange(500))
    sampler = CoresetSampler(20, purpose="coverage")
    assert set(sampler.fit_resample(points, classes)[1]) == set(classes)
    assert sampler.sample_weights_.sum() == 500
