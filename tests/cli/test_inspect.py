import json
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet


def test_inspect_says_how_a_file_is_read(cli):
    rows = [f"{row};{row % 7},5;{'' if row % 4 else 'ja'};{13 + row % 9}.01.2024" for row in range(1, 101)]
    rows[3] = "4;zwölf;ja;13.01.2024"
    Path("in.csv").write_text("\n".join(["Umsatz 2024", "", "nr;preis;neu;tag", *rows]), encoding="cp1252")
    facts = json.loads(cli("inspect", "in.csv", "--json")[1])
    assert facts["rows"] == 100
    assert [(column["name"], column["kind"], column["missing"]) for column in facts["columns"]] == [
        ("nr", "ignored", 0),
        ("preis", "number", 0.01),
        ("neu", "category", 0.75),
        ("tag", "date", 0),
    ]
    out = cli("inspect", "in.csv")[1]
    assert all(word in out for word in ("semicolon", "zwölf", "75.0%", "1,5"))


def test_a_date_after_the_year_9999_is_shown(cli):
    days = pa.array([2_932_897 + 400 * row for row in range(40)], pa.int32()).cast(pa.date32())
    columns = {"day": days, "time": days.cast(pa.timestamp("ms"))}
    parquet.write_table(pa.table(columns), "in.parquet")
    status, out, _ = cli("inspect", "in.parquet", "--json")
    assert status == 0
    assert all("10000-01-01" in column["examples"][0] for column in json.loads(out)["columns"])
    assert cli("select", "in.parquet", "--size", 5, "--encoder", "pca", "-o", "out.csv")[0] == 0
