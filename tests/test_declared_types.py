"""`--as` is obeyed by every option that reads a column."""

import numpy as np
import pandas as pd
import pytest

import coreset

ROWS = 120
DAYS = pd.date_range("2023-01-01", periods=ROWS)
SECONDS = (DAYS - pd.Timestamp(0)).total_seconds().astype(int)


def table(**columns):
    return pd.DataFrame({"weight": np.random.default_rng(0).random(ROWS), **columns})


@pytest.mark.parametrize("times", [SECONDS, SECONDS * 1000, SECONDS // 86_400 + 25_569], ids=["s", "ms", "spreadsheet"])
def test_numbers_that_are_declared_dates_take_a_gap_in_days(times):
    split = coreset.split(table(at=times), time="at", gap="7d", kinds={"at": "date"})
    assert ROWS - len(split.train) - len(split.test) == 7


def test_compact_dates_that_are_declared_numbers_take_a_plain_gap():
    data = table(at=DAYS.strftime("%Y%m%d").astype(int))
    split = coreset.split(data, time="at", gap=2, kinds={"at": "number"})
    assert ROWS - len(split.train) - len(split.test) == 2


def test_a_named_index_can_be_the_time():
    split = coreset.split(table().set_index(DAYS.rename("day")[::-1]), time="day")
    assert split.test.max() < split.train.min()


def test_a_declared_category_gives_strata_though_its_values_are_ambiguous_dates():
    data = table(batch=["01/02/2024", "02/01/2024", "03/04/2024"] * 40)
    chosen = coreset.select(data, 30, stratify=["batch"], kinds={"batch": "category"}, encoder="pca")
    assert set(chosen.rows.batch.value_counts()) == {10}


def test_declared_numbers_give_weights_though_one_looks_like_a_sentinel():
    data = table(count=[1, 2, 3, 4, 5, 9999] * 20)
    assert len(coreset.select(data, 10, weights="count", kinds={"count": "number"}, encoder="pca").indices) == 10


@pytest.mark.parametrize("kind", ["number", "category", "text", "date"])
@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_partition_column_has_its_declared_type(tmp_path, kind, extension):
    for day in (20240101, 20240102, 20240103):
        (folder := tmp_path / f"day={day}").mkdir()
        getattr(table(), f"to_{extension}")(folder / f"part.{extension}", index=False)
    assert coreset.inspect(tmp_path, kinds={"day": kind}).columns[-1].kind == kind
