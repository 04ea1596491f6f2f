from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from coreset.io.write import Output, default_output, write_rows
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


def test_files_of_different_dialects_are_written_by_column_name(write, tmp_path):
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
    for result in (pa.table(read(table)), parquet.read_table(tmp_path / "out.parquet")):
        assert result.sort_by("x").to_pydict() == columns
