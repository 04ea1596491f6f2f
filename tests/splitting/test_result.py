"""What a `Split` gives back."""

import coreset
from tests.helpers import mixed_table
from tests.refusals import refused
from tests.sampling.helpers import assert_frozen

TABLE = mixed_table()


def test_a_split_unpacks_into_its_parts_rows():
    train, validation, test = parts = coreset.split(TABLE, 300, validation=200)
    assert [rows.index.tolist() for rows in (train, validation, test)] == [
        positions.tolist() for positions in (parts.train, parts.validation, parts.test)
    ]


def test_a_split_is_frozen():
    assert_frozen(coreset.split(TABLE))


def test_a_split_is_not_written_to_a_new_folder_with_the_name_of_a_file(tmp_path):
    parts = coreset.split(TABLE)
    for name in ("parts.csv", "parts.jsonl.gz", "parts.parquet"):
        with refused("Name a folder"):
            parts.write(tmp_path / name)
    assert not list(tmp_path.iterdir())
    (tmp_path / "parts.csv").mkdir()
    assert all(parts.write(tmp_path / name)["test"].is_file() for name in ("parts.csv", "v1.2"))
