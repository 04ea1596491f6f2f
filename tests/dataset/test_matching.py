import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from coreset.dataset.matching import find_equal_rows
from coreset.options import ResourceOptions
from coreset.sources import open_table
from tests.helpers import mixed_table, pick
from tests.refusals import refused

TABLE = mixed_table(400)
ORDERS = TABLE.assign(order=[f"A{number}" for number in range(400)])
POINTS = np.random.default_rng(0).normal(size=(400, 5)) * (np.random.default_rng(1).random((400, 5)) < 0.95)


def kept_rows(selection):
    return np.setdiff1d(selection.indices, selection.new_indices).tolist()


def to_file(suffix):
    def save(rows):
        table = TABLE.iloc[rows]
        table.to_csv("data.csv", index=False) if suffix == "csv" else table.to_parquet("data.parquet", index=False)
        return f"data.{suffix}"

    return save


CONTAINERS = {
    "frame": lambda rows: TABLE.iloc[rows].reset_index(drop=True),
    "records": lambda rows: TABLE.iloc[rows].to_dict("records"),
    "array": lambda rows: POINTS[rows],
    "sparse": lambda rows: sparse.csr_array(POINTS[rows]),
    "csv": to_file("csv"),
    "parquet": to_file("parquet"),
}


@pytest.mark.parametrize(
    ("before", "after"), [*zip(CONTAINERS, CONTAINERS, strict=True), ("csv", "frame"), ("frame", "csv")]
)
def test_a_selection_means_the_same_rows_after_the_data_is_reordered_and_grows(before, after, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = pick(CONTAINERS[before](np.arange(300)), 40)
    order = np.random.default_rng(0).permutation(400)
    data = CONTAINERS[after](order)
    assert sorted(order[kept_rows(pick(data, 60, keep_rows=first))]) == first.indices.tolist()
    assert sorted(order[pick(data, 60, exclude_rows=first).removed["row"]]) == first.indices.tolist()


@pytest.mark.parametrize("snapshot_bytes", [0, 10**6])
def test_a_selection_survives_a_shuffle_in_place(snapshot_bytes, monkeypatch):
    monkeypatch.setattr("coreset.sampling.selection._MAX_SNAPSHOT_BYTES", snapshot_bytes)
    points = POINTS.copy()
    first = pick(points, 40)
    np.random.default_rng(0).shuffle(points)
    assert sorted(pick(points, 40, keep_rows=first).rows.tolist()) == sorted(POINTS[first.indices].tolist())


def test_a_selection_keeps_its_own_rows_among_equal_ones():
    table = pd.concat([TABLE[:100]] * 4, ignore_index=True)
    first = pick(table, 50)
    assert kept_rows(pick(table, 80, keep_rows=first)) == first.indices.tolist()
    assert set(pick(table.sort_values("income"), 50, keep_rows=first).rows.index) == set(first.rows.index)


def test_every_row_that_fits_an_excluded_one_on_its_few_columns_stays_out():
    table = TABLE.assign(invoice=np.arange(400) // 4)
    assert pick(table, 50, exclude_rows=pd.DataFrame({"invoice": [3]})).removed["row"].tolist() == [12, 13, 14, 15]


def test_a_selection_is_found_after_its_labels_were_filled_in_or_a_score_was_computed_afresh():
    first = pick(TABLE.assign(answer=None, score=0.5), 40)
    labelled = TABLE.assign(answer=np.where(TABLE.index.isin(first.indices), "yes", None), score=0.5)
    assert sorted(399 - row for row in kept_rows(pick(labelled[::-1], 60, keep_rows=first))) == first.indices.tolist()
    assert kept_rows(pick(labelled.assign(score=POINTS[:, 0]), 60, keep_rows=first)) == first.indices.tolist()


def test_a_selection_of_other_data_is_refused():
    with refused("40 rows of the earlier selection could not be found.*the selection's indices"):
        pick(POINTS + 1, 60, keep_rows=pick(POINTS, 40))


@pytest.mark.parametrize(
    ("cells", "resave"),
    [
        (POINTS[:, 0] + np.arange(400), lambda cells: cells.astype(np.float32)),
        (1 + np.arange(400) / 3e9, lambda cells: cells.map("{:.15g}".format)),
        (1e3 + np.arange(400) / 7, lambda cells: cells.map("{:,.6f}".format)),
        ([f"{number:05}" for number in range(400)], lambda cells: cells.astype(float)),
        (2**60 + np.arange(400) * 1_234_567, lambda cells: cells // 10_000 * 10_000),
        (2**60 + np.arange(400) * 1_234_567, lambda cells: cells.astype(float)),
        (pd.date_range("2024-03-13", periods=400, freq="61s"), lambda cells: cells.dt.strftime("%m/%d/%Y %H:%M")),
        (pd.date_range("2024-03-13", periods=400, freq="1000123us"), lambda cells: cells.dt.round("ms")),
    ],
)
def test_rows_are_found_after_a_spreadsheet_has_lost_something(cells, resave, tmp_path):
    table = pd.DataFrame({"cell": cells, "flag": TABLE["visits"] > 2, "note": ["NA", "x"] * 200})
    subset = table[5::10].assign(cell=lambda rows: resave(rows["cell"]), note=lambda rows: rows["note"] + " ")
    subset.assign(flag=subset["flag"].astype(str).str.upper()).to_csv(tmp_path / "done.csv", index=False)
    assert kept_rows(pick(table, 50, keep_rows=tmp_path / "done.csv")) == list(range(5, 400, 10))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("order", "pattern"), [("month-first", "%m/%d/%Y"), ("day-first", "%d/%m/%Y")])
def test_dates_that_could_be_in_either_order_do_not_exclude_other_days(as_text, order, pattern, tmp_path):
    days = pd.Series(pd.date_range("2024-01-01", periods=366))
    table = pd.DataFrame({"day": days.astype(str) if as_text else days, "value": POINTS[:366, 0]})
    days[1:12].dt.strftime(pattern).to_frame("day").to_csv(path := tmp_path / "done.csv", index=False)
    with refused("may start with the day or the month. Pass --dates"):
        pick(table, 355, exclude_rows=path)
    assert pick(table, 355, exclude_rows=path, dates=order).indices.tolist() == [0, *range(12, 366)]


@pytest.mark.parametrize("pattern", ["%m/%d/%Y", "%d/%m/%Y"])
def test_either_table_may_show_the_order_of_day_and_month(pattern):
    days = pd.Series(pd.date_range("2024-01-01", periods=366))
    year = open_table(days.dt.strftime(pattern).to_frame("day"))
    start = open_table(days[:12].dt.strftime(pattern.replace("%Y", "%y")).to_frame("day"))
    for table, sought in [(year, start), (start, year)]:
        equal = find_equal_rows(table, sought, {"day": "day"}, ResourceOptions())
        assert equal.first_matches.tolist() == np.flatnonzero(equal.is_found).tolist() == list(range(12))


def as_excel_displays(number):
    if not 1e-4 <= abs(number) < 1e11:
        return f"{number:.5E}"
    return f"{number:.9f}" if abs(number) < 1 else f"{number:.10g}"


@pytest.mark.parametrize("display", [as_excel_displays, "{:.8g}".format, "{:.10f}".format, "{:.6f}".format])
def test_rows_are_found_after_their_numbers_were_rounded(display, tmp_path):
    table = pd.DataFrame(POINTS * [1e-5, 1e-2, 1, 1e2, 1e4], columns=list("abcde"))
    if display is as_excel_displays:
        table["id"] = 2**60 + np.arange(400)
    subset = table[5::10].map(display).assign(flag=["WAHR", "FALSCH"] * 20)
    subset.to_csv(path := tmp_path / "done.csv", index=False)
    assert kept_rows(pick(table.assign(flag=np.arange(400) % 20 < 10), 50, keep_rows=path)) == list(range(5, 400, 10))


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "data",
    [
        (POINTS[:, :1] * 1e6).astype(int) + np.arange(400)[:, None],
        (POINTS[:, :2] * 1e6).astype(int),
        pd.DataFrame({"digest": [number.tobytes() for number in POINTS[:, 0] + np.arange(400)], "x": POINTS[:, 1]}),
    ],
    ids=["one column", "two columns", "bytes"],
)
def test_the_rows_that_we_wrote_are_found(data, extension, tmp_path):
    first = pick(data, 20)
    first.write(path := tmp_path / f"first.{extension}")
    assert kept_rows(pick(data, 30, keep_rows=path)) == first.indices.tolist()


@pytest.mark.parametrize("option", ["keep_rows", "exclude_rows"])
@pytest.mark.parametrize("key", [(), "id"])
def test_a_row_that_fits_several_after_losing_digits_is_refused(option, key):
    table = TABLE[["colour"]].assign(id=2**60 + np.arange(400))
    with refused("Row 0 .* matches several rows"):
        pick(table, 50, key=key, **{option: table[:5].astype({"id": float})})


def test_a_key_keeps_corrected_rows_and_replaces_those_that_have_left(cli):
    ORDERS[:300].to_csv("orders.csv", index=False)
    command = "select", "orders.csv", "--size", 60, "--encoder", "pca", "--key", "order"
    cli(*command[:-2], "-o", "monday.csv")
    ORDERS[100:].assign(income=lambda rows: rows["income"] * 1.1, visits=1)[::-1].to_csv("orders.csv", index=False)
    status, out, _ = cli(*command, "--keep-rows", "monday.csv", "-o", "tuesday.csv", "--json")
    monday, tuesday = (set(pd.read_csv(f"{day}.csv")["order"]) for day in ("monday", "tuesday"))
    staying, facts = monday & set(ORDERS["order"][100:]), json.loads(out)
    assert (status, len(tuesday), staying <= tuesday) == (0, 60, True)
    assert (facts["kept"], facts["departed"]) == (len(staying), 60 - len(staying))
    assert f"Dropped {60 - len(staying)}" in cli(*command, "--keep-rows", "monday.csv")[1]


def test_a_key_finds_the_rows_of_a_selection_or_of_a_series():
    first = pick(ORDERS, 40)
    changed = ORDERS.assign(height=0.0, income=ORDERS["income"] + 1)[::-1]
    for given in (first, first.rows["order"]):
        assert set(pick(changed, 40, keep_rows=given, key="order").rows["order"]) == set(first.rows["order"])


def test_every_row_with_an_excluded_key_stays_out_and_an_absent_key_is_no_error(caplog):
    table = TABLE.assign(customer=np.arange(400) // 4)
    selection = pick(table, 50, exclude_rows=pd.DataFrame({"customer": [3, 3, 500, 501, 502]}), key="customer")
    assert selection.removed["row"].tolist() == [12, 13, 14, 15]
    assert re.search(r"\b3 rows of .* could not be found", caplog.text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "ordre", "keep_rows": ORDERS[:5]}, 'Did you mean "order"'),
        ({"key": "order", "keep_rows": TABLE[:5]}, 'no column "order", which --key needs'),
        ({"key": "colour", "keep_rows": ORDERS[:5]}, "--key must identify each row"),
        ({"key": "order", "keep_rows": ORDERS[:2].assign(order=["A1", None])}, "Row 1 .* no value for --key"),
        ({"key": "order", "exclude_rows": [5, 6]}, 'row numbers or values of "order"'),
    ],
)
def test_a_key_that_cannot_identify_rows_is_refused(options, message):
    with refused(message):
        pick(ORDERS, 50, **options)


def test_a_large_selection_whose_file_has_changed_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("coreset.sampling.selection._MAX_SNAPSHOT_BYTES", 0)
    TABLE[:300].to_csv(path := tmp_path / "data.csv", index=False)
    first = pick(path, 40)
    assert kept_rows(pick(path, 60, keep_rows=first)) == first.indices.tolist()
    TABLE[::-1].to_csv(path, index=False)
    with refused("too many to keep in memory"):
        pick(path, 60, keep_rows=first)
