"""Splits by time."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.duplicates.making import sentences
from tests.helpers import mixed_table
from tests.refusals import refused

DAY = np.random.default_rng(0).permutation(1_000) // 10
DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(DAY, "D")
TABLE = mixed_table(1_000).assign(when=DATES.strftime("%d/%m/%Y"))


def days(rows):
    """Return the first day, the last day and the number of rows."""
    return int(DAY[rows].min()), int(DAY[rows].max()), len(rows)


@pytest.mark.parametrize("time", ["when", DAY, DATES.to_numpy()])
def test_later_parts_begin_at_the_instant_nearest_to_their_size(time):
    split = coreset.split(TABLE, 203, validation=0.1, time=time)
    assert [days(split[name]) for name in split.names] == [(0, 69, 700), (70, 79, 100), (80, 99, 200)]


@pytest.mark.parametrize(("time", "gap"), [("when", "7d"), ("when", "1 week"), ("when", timedelta(7)), (DAY, 7)])
def test_a_gap_is_taken_from_the_earlier_part(time, gap):
    split = coreset.split(TABLE, time=time, gap=gap)
    assert [days(split.train), days(split.test)] == [(0, 72, 730), (80, 99, 200)]
    assert split.to_dict()["notes"] == ["`gap` leaves 70 rows out of every part."]


def test_folds_roll():
    expected = [((0, last - 2, 10 * last - 10), (last + 1, last + 25, 250)) for last in (24, 49, 74)]
    validator = coreset.CoresetKFold(3, options={"time": "when", "gap": "48h"})
    assert [(days(train), days(test)) for train, test in validator.split(TABLE)] == expected


def test_the_command_writes_both_parts_of_each_fold(cli, tmp_path):
    TABLE.to_csv("shop.csv", index=False)
    assert '--time "when"' in " ".join(cli("split", "shop.csv")[1].split())
    status, out, _ = cli("split", "shop.csv", "--time", "when", "--folds", 3, "--test", "20%", "-o", "parts")
    rows = {path.name[5:-4]: len(pd.read_csv(path)) for path in (tmp_path / "parts").iterdir()}
    trains = {"fold1.train": 200, "fold2.train": 400, "fold3.train": 600, "train": 800}
    assert (status, rows) == (0, trains | {name.replace("train", "test"): 200 for name in trains})
    assert "2024-03-21" in out


def test_a_group_that_began_in_training_is_not_tested_on():
    visit = (DAY + 1) // 3
    split = coreset.split(TABLE, 210, time="when", group=visit)
    assert [days(split.train), days(split.test)] == [(0, 78, 790), (80, 99, 200)]
    assert "test leaves out 10 rows" in split.to_dict()["notes"][0]


def test_a_later_duplicate_of_a_text_is_not_tested_on():
    texts = sentences(190)
    split = coreset.split(pd.DataFrame({"text": texts + texts[:10]}), time=np.arange(200))
    assert split.test.tolist() == list(range(160, 190))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "colour"}, "dates or numbers"),
        ({"time": np.where(DAY == 3, np.nan, DAY)}, "none in 10 rows"),
        ({"time": DAY // 50, "folds": 2}, "2 distinct times"),
        ({"time": "when", "gap": 7}, "such as 7d"),
        ({"time": "when", "gap": "1m"}, "such as 7d"),
        ({"time": DAY, "gap": "7d"}, "plain number"),
        ({"time": "when", "gap": "90d"}, "leaves train no rows"),
        ({"time": "when", "group": "colour"}, "groups that began in an earlier part.*leave out --group"),
        ({"time": "when", "seed": 1}, "--seed does not combine with --time"),
        ({"time": "when", "stratify": "colour"}, "--stratify"),
        ({"gap": "7d"}, "--time"),
    ],
)
def test_what_time_cannot_do_is_refused_by_its_cause(options, message):
    with refused(message):
        coreset.split(TABLE, **options)


def test_a_gap_also_separates_the_last_fold_from_the_test_rows():
    split = coreset.split(TABLE, 200, folds=3, time=DAY, gap=5)
    assert (days(split["fold3.test"])[1], days(split.test)[0]) == (74, 80)
