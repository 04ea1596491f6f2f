"""Dates are read back from each format that Python's own `strftime` writes, and impossible ones are not dates."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreset.io.dates import parse_dates
from coreset.options import DAY_FIRST, MONTH_FIRST

DAY_FIRST_FORMATS = ["%d/%m/%Y", "%d.%m.%y", "%d-%m-%Y"]
MONTH_FIRST_FORMATS = ["%m/%d/%Y", "%m-%d-%y"]
UNAMBIGUOUS_FORMATS = ["%Y/%m/%d", "%Y %b %d", "%d %B %Y", "%d-%b-%y", "%d%b%Y", "%a, %B %d, %Y"]

# These are the years that two digits can stand for.
moments = st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31), timezones=st.just(UTC))


@pytest.mark.parametrize(
    ("date_order", "formats"),
    [(DAY_FIRST, DAY_FIRST_FORMATS + UNAMBIGUOUS_FORMATS), (MONTH_FIRST, MONTH_FIRST_FORMATS + UNAMBIGUOUS_FORMATS)],
)
@given(moment=moments, time_format=st.sampled_from(["%H:%M:%S", "%I:%M:%S %p"]))
def test_one_column_may_mix_every_format(date_order, formats, moment, time_format):
    cells = pa.array([moment.strftime(f"{date_format} {time_format}") for date_format in formats])
    assert set(parse_dates(cells, date_order)) == {moment.replace(microsecond=0).timestamp()}


@pytest.mark.parametrize("cell", ["2024-03", "2024 Mar", "03/2024", "March 2024", "Mar-24"])
def test_a_month_is_its_first_day(cell):
    assert parse_dates(pa.array([cell]), DAY_FIRST)[0] == datetime(2024, 3, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("cell", ["31/02/2024", "29/02/2023", "31 April 2024", "00/01/2024", "1/13/2024", "1/2/024"])
def test_an_impossible_date_is_not_parsed(cell):
    assert np.isnan(parse_dates(pa.array([cell]), DAY_FIRST)[0])


@pytest.mark.parametrize("cell", ["2024-Q3", "2024Q3", "Q3 2024", "3Q2024", "2024-H2", "2024M07", "2024-W27"])
def test_a_period_is_its_first_day(cell):
    assert parse_dates(pa.array([cell]), DAY_FIRST)[0] == datetime(2024, 7, 1, tzinfo=UTC).timestamp()
