"""The promises about groups, equal rows, and kept and excluded rows, in every file format and at any batch size."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coreset
from tests.helpers import pick

ROWS = 600  # The smallest partitions have 256 rows.
NUMBERS = np.arange(100)
# Each of these has a hundred different values, which a guess about their type would confuse or lose.
AWKWARD_VALUES = {
    "a few letters": [f"C{number}" if number % 25 == 0 else str(536_000 + number) for number in NUMBERS],
    "alike as numbers": [
        form.format(number) for number in range(1, 21) for form in ("{}", "0{}", "{}e0", "1.{}1", "1.{}10")
    ],
    "letter case": [f"{letters}{number}" for number in range(25) for letters in ("ab", "aB", "Ab", "AB")],
    "markers": ["NA", "null", "-9999", "None", *map(str, NUMBERS[4:])],
    "huge": 2**60 + NUMBERS,
    "one huge": np.append(NUMBERS[1:], 2**60),
    "infinite": np.append(NUMBERS[3:] / 4, [np.inf, -np.inf, 1e300]),
    "fine fractions": 1 + NUMBERS * 2.0**-52,
    "milliseconds": pd.Timestamp("2024-03-01") + pd.to_timedelta(250 * NUMBERS, "ms"),
    "nanoseconds": pd.Timestamp("2024-03-01") + pd.to_timedelta(NUMBERS, "ns"),
}
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path, index=False, row_group_size=100),
    "feather": lambda table, path: table.reset_index(drop=True).to_feather(path),
}
SEEDS = st.integers(0, 2**32)
FORMATS = st.sampled_from(list(WRITERS))
for_each_kind = pytest.mark.parametrize("kind", AWKWARD_VALUES)
few_examples = settings(max_examples=2)


def awkward_table(kind, seed):
    """Every pair of a value and a shade, in a random order, so that only the two together tell rows apart."""
    order = np.random.default_rng(seed).permutation(ROWS)
    values = pd.Series(AWKWARD_VALUES[kind])[order % 100].reset_index(drop=True)
    return pd.DataFrame({"value": values, "shade": np.array(list("uvwxyz"))[order // 100]})


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(table, file_format):
        path = tmp_path_factory.mktemp("identity") / f"table.{file_format}"
        WRITERS[file_format](table, path)
        return path

    return save


@contextmanager
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coreset.dataset.partitions.PARTITION_CELLS", 1)
        patch.setattr("coreset.io.table.BATCH_BYTES", 2_000)
        patch.setattr("coreset.dataset.hashing._SLICE_BYTES", 500)
        yield


@for_each_kind
@few_examples
@given(SEEDS, FORMATS)
def test_no_group_is_in_two_parts(save, kind, seed, file_format):
    table = awkward_table(kind, seed).assign(weight=np.random.default_rng(seed).normal(size=ROWS).round(2))
    parts = coreset.split(table, 0.3, group="value", cache=False)
    with small_batches():
        from_file = coreset.split(save(table, file_format), 0.3, group="value", cache=False)
    assert not set(table["value"][parts.train]) & set(table["value"][parts.test])
    assert len(parts.test) == 180
    assert from_file.test.tolist() == parts.test.tolist()


@for_each_kind
@few_examples
@given(SEEDS, FORMATS)
def test_the_groups_that_are_chosen_do_not_depend_on_the_format(save, kind, seed, file_format):
    table = awkward_table(kind, seed)
    chosen = pick(table, 60, group="value", trials=2).indices
    assert table["value"][chosen].value_counts().tolist() == [6] * 10
    assert pick(save(table, file_format), 60, group="value", trials=2).indices.tolist() == chosen.tolist()


@for_each_kind
@few_examples
@given(SEEDS, FORMATS)
def test_equal_rows_are_counted_and_kept_together(save, kind, seed, file_format):
    table = awkward_table(kind, seed).sample(ROWS, replace=True, random_state=seed % 1_000, ignore_index=True)
    with small_batches():
        parts = coreset.split(save(table, file_format), unique=True, columns=["value", "shade"], cache=False)
    assert table.iloc[parts.train].merge(table.iloc[parts.test]).empty
    assert parts.to_dict()["copies"]["rows"] == table.duplicated().sum()


@for_each_kind
@few_examples
@given(SEEDS, FORMATS, FORMATS, st.booleans())
def test_kept_rows_are_in_and_excluded_rows_are_out(save, kind, seed, file_format, subset_format, has_key):
    table = awkward_table(kind, seed)
    kept, excluded = np.split(np.random.default_rng(seed).permutation(ROWS)[:80], [20])
    given = {"keep_rows": table.iloc[kept], "exclude_rows": table.iloc[excluded]}
    files = {option: save(rows, subset_format) for option, rows in given.items()}
    with small_batches():
        selection = pick(save(table, file_format), 50, key=["value", "shade"] if has_key else (), trials=2, **files)
    assert set(selection.indices) - set(selection.new_indices) == set(kept)
    assert set(selection.removed["row"]) == set(excluded)
    assert not set(selection.indices) & set(excluded)


@pytest.mark.parametrize("kind", [kind for kind in AWKWARD_VALUES if kind not in ("markers", "fine fractions")])
def test_a_row_that_has_left_the_data_is_not_taken_for_its_neighbour(save, kind):
    table = awkward_table(kind, 0)
    left = table["value"].isin(AWKWARD_VALUES[kind][1:50:10])
    selection = pick(save(table[~left], "parquet"), 50, keep_rows=save(table[left], "csv"), key="value,shade")
    assert selection.to_dict()["kept"] == 0


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize("kind", ["huge", "nanoseconds", "milliseconds", "fine fractions"])
def test_a_split_by_time_tells_close_instants_apart(save, kind, file_format):
    table = awkward_table(kind, 0)
    parts = coreset.split(save(table, file_format), 0.25, time="value", cache=False)
    assert parts.test.tolist() == np.flatnonzero(table["value"] >= AWKWARD_VALUES[kind][75]).tolist()


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize("step", [1, 10**6])
@pytest.mark.parametrize("option", ["label", "stratify"])
def test_long_ids_are_classes_and_strata(save, option, step, file_format):
    table = awkward_table("huge", 0).assign(value=lambda rows: 2**60 + (rows["value"] - 2**60) * step)
    chosen = pick(save(table, file_format), 100, **{option: "value"}).indices
    assert table["value"][chosen].nunique() == 100


@pytest.mark.parametrize("kind", ["huge", "a few letters", "fine fractions", "nanoseconds"])
def test_an_estimate_has_a_slice_for_each_id(kind):
    table = awkward_table(kind, 0)
    sample = pick(table, 300, purpose="evaluation")
    by = table["value"][sample.indices]
    assert len(sample.estimate(sample.indices % 2, by=by).to_dict()["slices"]) == by.nunique()


@pytest.mark.parametrize("kind", ["huge", "infinite", "fine fractions", "milliseconds"])
def test_compare_counts_only_the_rows_that_both_tables_have(save, kind):
    table = awkward_table(kind, 0)
    options = {"columns": ["value", "shade"], "encoder": "pca", "cache": False}
    facts = coreset.compare(save(table[:400], "parquet"), save(table[350:], "csv"), **options).to_dict()
    assert facts["copies"]["rows"] == 50
