"""What `inspect` returns in Python."""

import json

import coreset


def test_an_inspection_has_fields_a_frame_a_short_repr_and_a_notebook_view():
    inspection = coreset.inspect(coreset.example(300).rename_columns({"age": "<b>age"}))
    assert (inspection.columns[0].reason, inspection.columns[0]["reason"]) == ("id", "id")
    assert list(inspection.to_frame()["kind"]) == [column.get("kind") for column in inspection.columns]
    assert json.loads(json.dumps(inspection.columns)) == inspection.to_dict()["columns"]
    assert len(repr(inspection)) < 150
    assert "&lt;b&gt;age" in inspection._repr_html_()
