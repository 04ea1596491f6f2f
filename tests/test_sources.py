import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from coreset.io.write import Output, check_output
from coreset.options import ReadOptions
from coreset.sources import open_table, read_options_for_each
from tests.refusals import refused


def test_a_missing_file_is_named(tmp_path):
    with refused(r"Cannot read .*nothing\.csv: No such file"):
        open_table(tmp_path / "nothing.csv")


def test_reading_a_file_imports_no_heavy_library_and_no_connector(tmp_path):
    script = """if True:
        import sys, numpy
        from coreset.io.value_formats import infer_format, parse_numbers
        from coreset.io.write import Output, write_rows
        from coreset.sources import open_table
        for path in sys.argv[1:]:
            table = open_table(path)
            cells = table.take(numpy.arange(9))["half"]
            parse_numbers(cells, infer_format(cells, "half"))
            write_rows(table, numpy.arange(9), Output(path + table.suffix))
        heavy = {"pandas", "scipy", "torch", "duckdb", "deltalake", "sqlite3"}
        assert not {*heavy, "coreset.connectors"} & set(sys.modules)"""
    frame = pd.DataFrame({"n": np.arange(300), "half": np.arange(300) / 2})
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.to_parquet(tmp_path / "data.parquet")
    np.savez_compressed(tmp_path / "data.npz", **frame)
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)


def test_an_open_file_is_read_from_where_it_stands_and_never_written_to(write, read):
    path = write("skipped\ncafé;n\ncrème;1\n".encode("cp1252"))
    with path.open(encoding="cp1252") as file:
        file.readline()
        table = open_table(file)
    assert (table.name, read(table)) == (str(path), {"café": ["crème"], "n": ["1"]})
    with refused("is the input"):
        check_output(table, Output(path, force=True))


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("a.csv", "a,b\n1,2\n", {"sheet": "2"}),
        ("a.jsonl", '{"a": 1}\n', {"skip": 1}),
        ("a.json", '[{"a": 1}]', {"sheet": "data"}),
        ("a.txt", "One line of prose\nAnd then another\n", {"footer": 1}),
    ],
)
def test_a_reading_option_that_has_no_effect_is_refused_unless_it_may_be_for_another_input(
    write, name, content, option
):
    path, reading = write(content, name), ReadOptions(**option)
    with refused(f"--{next(iter(option))} has no effect on .*{name}"):
        open_table(path, reading)
    assert open_table(path, read_options_for_each([path, "other"], reading)[0]).row_count
