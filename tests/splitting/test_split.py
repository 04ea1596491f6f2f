"""The sizes and options that `split` takes, and its command."""

import numpy as np
import pytest

import coreset
from tests.helpers import mixed_table
from tests.refusals import refused

TABLE = mixed_table(4_000)


def test_every_row_is_in_one_part_of_the_size_asked_for():
    parts = coreset.split(TABLE, test=0.2, validation=300, label="kind")
    assert [len(parts.train), len(parts.validation), len(parts.test)] == [2_900, 300, 800]
    assert sorted([*parts.train, *parts.validation, *parts.test]) == list(range(4_000))
    assert np.abs(parts.rows("test")["kind"].value_counts() - TABLE["kind"].value_counts() / 5).max() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "100%"}, "too few"),
        ({"test": 0.6, "validation": 0.5}, "too few"),
        ({"validation": 0.9}, "too few for the default test set of 20% and --validation 0.9"),
        ({"near": 0.9}, "--near has no effect, because .* has no texts"),
        ({"folds": 1}, "--folds"),
        ({"folds": 5, "group": "kind"}, "groups"),
    ],
)
def test_impossible_parts_are_refused(options, message):
    with refused(message):
        coreset.split(TABLE, **options)


def test_the_command_writes_every_row_once(cli, tmp_path):
    TABLE.to_csv("shop.csv", index=False)
    status, out, _ = cli("split", "shop.csv", "--test", "20%", "--label", "kind")
    header, *rows = (tmp_path / "shop.csv").read_text().splitlines()
    train, test = ((tmp_path / f"shop.{name}.csv").read_text().splitlines() for name in ("train", "test"))
    assert (status, train[0], test[0], len(test)) == (0, header, header, 801)
    assert sorted(train[1:] + test[1:]) == sorted(rows)
    assert "shop.test.csv" in out
    assert " ".join(out.split()).startswith("Split the 4,000 rows of shop.csv into train (3,200) and test (800). The")
    assert "--force" in cli("split", "shop.csv")[2]
    assert cli("split", "shop.csv", "-o", "parts")[0] == 0
    assert len(list((tmp_path / "parts").iterdir())) == 2


def test_labels_in_place_of_the_size_are_named_as_such():
    with refused(r"not a Series\. Give labels as") as refusal:
        coreset.split(TABLE, TABLE["kind"])
    assert "common" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"), [({"group": ["kind", "colour"]}, "takes one column"), ({"test_size": 0.2}, "Use test")]
)
def test_habits_from_other_libraries_are_refused_with_the_fix(options, message):
    with refused(message):
        coreset.split(TABLE, **options)
