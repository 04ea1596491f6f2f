import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from coreset.io.table import IMAGE_PATHS_KEY
from coreset.io.write import Output, check_output, default_output, write_rows
from coreset.sources import open_table
from tests.refusals import refused


def test_a_folder_a_glob_and_a_list_are_one_table_less_earlier_outputs(write, read, tmp_path):
    parts = [write("n,s\n1,a\n2,b", "sales/a.csv"), write("n,s\n", "sales/b.csv"), write("n,s\n3,c\n", "sales/c.csv")]
    write("n,s\n9,z\n", "sales/a.coreset.csv")
    write("About", "sales/README.txt")
    for data in (tmp_path / "sales", str(tmp_path / "sales" / "*.csv"), parts, list(map(str, parts))):
        assert read(data) == {"n": ["1", "2", "3"], "s": ["a", "b", "c"]}
    table = open_table(tmp_path / "sales")
    assert "a.coreset.csv" in table.notes[0]
    assert next(table.batches(2, 1))["n"].to_pylist() == ["2", "3"]
    assert default_output(table) == default_output(open_table(tmp_path / "sales/*.csv")) == Path("sales.coreset.csv")
    write_rows(table, np.array([1, 2]), Output(tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_text() == "n,s\n2,b\n3,c\n"


@pytest.mark.parametrize(
    "patterns", [["*.csv", "*.tsv"], ["a*.csv", "*.?sv"], ["~/copy [1]/*.?sv"], ["../copy [1]/*"], ["?.csv", "c.tsv"]]
)
def test_patterns_that_no_shell_expanded_name_each_file_once(write, cli, tmp_path, monkeypatch, patterns):
    for name in ("a.csv", "b.csv", "c.tsv"):
        write("n\n1\n2\n", f"copy [1]/{name}")
    monkeypatch.chdir(tmp_path / "copy [1]")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert open_table(patterns).row_count == json.loads(cli("inspect", *patterns, "--json")[1])["rows"] == 6


def test_files_that_are_spelt_differently_are_written_by_column_name(write, tmp_path):
    table = open_table([write("n,s\n1,a\n", "a.csv"), write("s;n\nb;2\n", "b.csv")])
    write_rows(table, np.arange(2), Output(tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_text() == "n,s\n1,a\n2,b\n"


def test_files_whose_columns_disagree_are_named(write):
    with refused(r'a\.csv has a column "s" and .*b\.csv does not'):
        open_table([write("n,s\n1,a\n", "a.csv"), write("n,t\n2,b\n", "b.csv")])


def test_hive_partitions_become_columns(tmp_path, read):
    columns = {"x": [0.5, 1.5, 2.5], "year": [2023, 2024, 2024], "place": ["a/b", "a/b", None]}
    parquet.write_to_dataset(pa.table(columns), tmp_path / "data", ["year", "place"])
    table = open_table(tmp_path / "data")
    write_rows(table, np.arange(3), Output(tmp_path / "out.parquet"))
    for found in (pa.table(read(table)), parquet.read_table(tmp_path / "out.parquet")):
        assert found.sort_by("x").to_pydict() == columns


@pytest.fixture
def pets(write, tmp_path):
    for name in ("dog/b.JPG", "cat/old/a.png", "cat/c.png", "cat/notes.txt", ".hidden.png"):
        write(name, f"pets/{name}")
    return open_table(tmp_path / "pets")


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_subfolders_of_images_are_labels(pets, read, tmp_path):
    paths = [str(tmp_path / "pets" / name) for name in ("cat/c.png", "cat/old/a.png", "dog/b.JPG")]
    assert read(pets) == {"path": paths, "label": ["cat", "cat", "dog"]}
    assert (pets.label, default_output(pets)) == ("label", Path("pets.coreset"))
    assert IMAGE_PATHS_KEY in pets.schema.field("path").metadata
    assert pets.notes == ["Passed over 1 other file: notes.txt."]
    write_rows(pets, np.array([2]), Output(tmp_path / "list.txt"))
    assert (tmp_path / "list.txt").read_text().splitlines() == paths[2:]


@pytest.mark.parametrize("link", [False, True])
def test_images_keep_their_layout_and_force_replaces_only_an_earlier_output(pets, tmp_path, link):
    folder = tmp_path / "out"
    write_rows(pets, np.array([0]), Output(folder, link=link), {"weight": np.array([3.0])})
    write_rows(pets, np.array([1, 2]), Output(folder, force=True, link=link))
    assert files_in(folder) == {name: name for name in ("cat/old/a.png", "dog/b.JPG")}
    assert (folder / "dog/b.JPG").is_symlink() == link
    (folder / "dog" / "mine.png").write_text("precious")
    with refused(r"other files, such as mine\.png"):
        write_rows(pets, np.array([0]), Output(folder, force=True))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "pets"]


@pytest.mark.parametrize("target", [".", "pets", "pets/cat", "pets/new"])
def test_the_folder_of_images_is_never_written_to(pets, tmp_path, target):
    with refused("overlaps the input"):
        check_output(pets, Output(tmp_path / target, force=True))
