"""What `inspect` returns in Python."""

import json

import pyarrow as pa

import coreset


def test_an_inspection_has_fields_a_frame_a_short_repr_and_a_notebook_view():
    inspection = coreset.inspect(coreset.example(300).rename_columns({"age": "<b>age"}))
    assert (inspection.columns[0].reason, inspection.columns[0]["reason"]) == ("id", "id")
    assert list(inspection.to_frame()["kind"]) == [column.get("kind") for column in inspection.columns]
    assert json.loads(json.dumps(inspection.columns)) == inspection.to_dict()["columns"]
    assert len(repr(inspection)) < 150
    assert "&lt;b&gt;age" in inspection._repr_html_()


def test_dates_after_the_year_9999_can_be_categories_beside_ordinary_ones():
    days = pa.array([3_000_000, 0, 3_000_000] * 5, pa.int32()).cast(pa.date32())
    [column] = coreset.inspect(pa.table({"day": days}), kinds={"day": "category"}).columns
    assert column.examples == ["10183-09-21", "1970-01-01"]
