"""Inferring the format of a column, and parsing numbers, dates and booleans by it."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from coreset.io.value_formats import ValueFormat, infer_format, parse_numbers, unparsed_values
from tests.refusals import refused

NAN, INF = np.nan, np.inf


def values(cells, **conventions):
    cells = pa.array(cells) if isinstance(cells, list) else cells
    value_format = infer_format(cells, "x", **conventions)
    assert value_format.value_type != "text"
    return parse_numbers(cells, value_format)


def seconds(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "+2.5", "-.5", "1e300", "inf", "-Infinity"], [1, 2.5, -0.5, 1e300, INF, -INF]),
        (["1", "", "NA", "?", None, "#DIV/0!", "*****"], [1, *[NAN] * 6]),
        (["1,5", "1.234,5", "2"], [1.5, 1234.5, 2]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["12%", "$3.50", "-€4", "(5)", "6-", "−7", "1'000", "１２"], [12, 3.5, -4, -5, -6, -7, 1000, 12]),
        (["TRUE", "false", " True", ""], [1, 0, 1, NAN]),
        (["2024-03-01", "2024-03-01 10:00"], [seconds(2024, 3, 1), seconds(2024, 3, 1, 10)]),
        (["2024-03-01T10:00:00+05:30", ""], [seconds(2024, 3, 1, 4, 30), NAN]),
        (["01/02/2024", "13/02/2024"], [seconds(2024, 2, 1), seconds(2024, 2, 13)]),
        (["1/2/24 1:05 PM", "2/13/24 12:00 AM"], [seconds(2024, 1, 2, 13, 5), seconds(2024, 2, 13)]),
        (["01.02.2024"], [seconds(2024, 2, 1)]),
        (["March 3rd, 2024", "Tue, 5 Mar 2024 08:00:00 GMT"], [seconds(2024, 3, 3), seconds(2024, 3, 5, 8)]),
        (["2024-03", "Apr 2024"], [seconds(2024, 3, 1), seconds(2024, 4, 1)]),
        (["01JAN2024", "13feb24:10:30:00"], [seconds(2024, 1, 1), seconds(2024, 2, 13, 10, 30)]),
        (["Jan-24", "Dec-99"], [seconds(2024, 1, 1), seconds(1999, 12, 1)]),
        (["20240229", "19991231", ""], [seconds(2024, 2, 29), seconds(1999, 12, 31), NAN]),
        (["20240229", "20230229"], [20240229, 20230229]),
        (
            ["2 days 08:05:05", "-1 days +23:00:00", "1 day, 0:00:00.5", "0:01:00", ""],
            [201905, -3600, 86400.5, 60, NAN],
        ),
        (["18.00.00", "6:30", "00:00:01.5"], [64800, 23400, 1.5]),
    ],
)
def test_values_are_parsed_as_people_write_them(cells, expected):
    np.testing.assert_array_equal(values(cells), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "ZA", "BW", ""],
        ["007", "120", "450"],
        ["12345678901234567891", "12345678901234567892"],
        ["1.2.10", "1.3.11", "2.1.12"],
        ["10.0.0.1", "192.168.1.1"],
        ["1", "2", "3+", "3+", "1", "3+"],
        ["", "NA"],
        ["May", "June"],
        [f"{row}{seat}" for row in range(1, 40) for seat in "ABCDEF"],
        ["4 GB", "8 GB", "1 TB"] * 20,
        ["30 days", "60 days"],
        [],
    ],
)
def test_codes_and_categories_stay_text(cells):
    assert infer_format(pa.array(cells, pa.string()), "x").value_type == "text"


@pytest.mark.parametrize(
    ("cells", "option", "setting", "first"),
    [
        (["1,234", "5,678"], "--decimal", {"decimal": ","}, 1.234),
        (["1.234", "567"], "--decimal", {"decimal": ","}, 1234),
        (["01/02/2024", "03/04/2024"], "--dates", {"date_order": "month-first"}, seconds(2024, 1, 2)),
    ],
)
def test_an_ambiguous_column_names_its_value_and_the_option(cells, option, setting, first):
    with refused(f'"{cells[0]}" in column "x".*{option}'):
        values(cells)
    assert values(cells, **setting)[0] == first


def test_an_unparsed_word_is_reported_and_leaves_a_column_of_numbers():
    cells = pa.chunked_array([[str(number) for number in range(99)], ["NA", "see note"]])
    value_format = infer_format(cells, "x")
    assert value_format == ValueFormat("number")
    assert unparsed_values(cells, value_format).to_pylist() == ["see note"]
    np.testing.assert_array_equal(parse_numbers(cells[97:], value_format), [97, 98, NAN, NAN])


AMOUNTS = (np.random.default_rng(0).lognormal(3, 1, 100)).round(2)


@pytest.mark.parametrize(
    ("forms", "factors"),
    [
        (["{} b", "{}", "{} (p)", "<{}"], [1, 1, 1, 1]),
        (["{} Dr", "{} Cr"], [1, -1]),
        (["{}kg"], [1]),
        (["{} kg", "{} kg", "{} g"], [1, 1, 1e-3]),
        (["{}", "{}K", "{}M", "$ {} bn"], [1, 1e3, 1e6, 1e9]),
        (["{}"] * 16 + [".a", ".b", ".c", ".d"], [1] * 16 + [NAN] * 4),
    ],
)
def test_numbers_are_read_among_flags_units_and_lettered_missing_codes(forms, factors):
    cells = [form.format(amount) for form, amount in zip(np.resize(forms, 100), AMOUNTS, strict=True)]
    np.testing.assert_allclose(values(cells), AMOUNTS * np.resize(factors, 100))


@pytest.mark.parametrize("cell_type", [float, str])
@pytest.mark.parametrize(
    ("end", "is_missing"), [(-9999, True), (-99.9, True), (99999, True), (999, False), (-500, False)]
)
def test_a_run_of_nines_far_from_the_rest_is_missing_and_reported(end, is_missing, cell_type):
    cells = pa.array(np.r_[AMOUNTS, [end] * 5].astype(cell_type).tolist())
    np.testing.assert_array_equal(values(cells), np.r_[AMOUNTS, [NAN if is_missing else end] * 5])
    assert len(unparsed_values(cells, infer_format(cells, "x"))) == 5 * is_missing


def test_six_digits_are_a_month_only_under_such_a_name():
    cells = pa.array([202412, 202501])
    assert infer_format(cells, "price").value_type == "number"
    assert list(parse_numbers(cells, infer_format(cells, "YearMonth"))) == [seconds(2024, 12, 1), seconds(2025, 1, 1)]


def test_compact_dates_are_those_of_the_calendar():
    days = [date(1900, 1, 1) + timedelta(int(step)) for step in np.random.default_rng(0).integers(70_000, size=500)]
    parsed = values([int(f"{day:%Y%m%d}") for day in days])
    np.testing.assert_array_equal(parsed, [seconds(day.year, day.month, day.day) for day in days])


def test_a_mostly_empty_column_is_judged_by_the_cells_it_has():
    assert np.nansum(values([""] * 3001 + ["2.5"] + [""] * 3000)) == 2.5


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([7, 2**60 + 1, None]), 2.0**60),
        (pa.array([np.float16(7), np.float16(1.5), None], pa.float16()), 1.5),
        (pa.array([Decimal(7), Decimal("1.25"), None]), 1.25),
        (pa.array([False, True, None]), 1),
        (pa.array([date.min, date(1970, 1, 3), None]), 172800),
        (pa.array([date.min, date(1970, 1, 3), None], pa.date64()), 172800),
        (pa.array([0, 1_500_000_000, None], pa.timestamp("ns", "Asia/Tokyo")), 1.5),
        (pa.array([time(), time(1), None], pa.time32("s")), 3600),
        (pa.array([timedelta(), timedelta(minutes=2), None]), 120),
        (pa.array(["7", "2.5", None], pa.string_view()), 2.5),
        (pa.array(["7", "2.5", None]).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string())), 2.5),
        (pa.array([7, 9, None]).dictionary_encode(), 9),
    ],
)
def test_typed_columns_are_read_as_numbers(column, expected):
    np.testing.assert_array_equal(values(column[1:]), [expected, NAN])


def test_a_column_of_nulls_has_no_numbers():
    assert np.isnan(parse_numbers(pa.nulls(2), infer_format(pa.nulls(2), "x"))).all()


@pytest.mark.parametrize(
    ("forms", "factors"),
    [
        (["{}m", "{}k"], [1e6, 1e3]),
        (["{}m", "{}b"], [1e6, 1e9]),
        (["${}m"], [1e6]),
        (["{} Cr", "{} L"], [1e7, 1e5]),
        (["{} crore", "{} Million"], [1e7, 1e6]),
        (["{} m", "{} m", "{} km"], [1, 1, 1e3]),
    ],
)
def test_a_suffix_means_what_the_others_in_its_column_show(forms, factors):
    cells = [form.format(amount) for form, amount in zip(np.resize(forms, 100), AMOUNTS, strict=True)]
    np.testing.assert_allclose(values(cells), AMOUNTS * np.resize(factors, 100))


@pytest.mark.parametrize("forms", [["{} Cr"], ["{} kg", "{} lb"], ["{}k", "{}x"], ["{} h", "{} min"]])
def test_suffixes_that_cannot_be_told_or_converted_are_not_read(forms):
    cells = [form.format(amount) for form, amount in zip(np.resize(forms, 100), AMOUNTS, strict=True)]
    assert infer_format(pa.array(cells), "x").value_type == "text"


@pytest.mark.parametrize("marker", [":", "x", "[c]"])
def test_a_short_column_stays_numbers_beside_its_marker_of_missing_values(marker):
    np.testing.assert_array_equal(values([marker] * 6 + [*map(str, AMOUNTS[:15])]), [NAN] * 6 + [*AMOUNTS[:15]])


@pytest.mark.parametrize("first_year", [1925, 1960, 1995])
@pytest.mark.parametrize("step", [1, -1, 7])
def test_two_digit_years_keep_their_order_across_a_century(first_year, step):
    months = [datetime(first_year + index // 12, index % 12 + 1, 1, tzinfo=UTC) for index in range(600)]
    months = [months[index * step % 600] for index in range(1, 600)]
    np.testing.assert_array_equal(
        values([f"{month:%b-%y}" for month in months]), [month.timestamp() for month in months]
    )


def test_two_digit_years_that_span_more_than_a_century_are_refused():
    with refused("more than a century"):
        values([f"Jan-{year % 100:02}" for year in range(1900, 2020)])
