import io
import json
from pathlib import Path

import datasets
import pandas as pd
import pytest

import coreset
from coreset.io.write import Output, check_output
from coreset.sources import open_table
from tests.refusals import refused


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def metadata_files(count, extension):
    """The metadata lists the images backwards."""
    rows = [
        {"file_name": f"pictures/{row}.png", "text": f'a "pet", number {row}', "label": ["cat", "cat", "dog"][row % 3]}
        for row in reversed(range(count))
    ]
    stored = io.BytesIO()
    pd.DataFrame(rows).to_parquet(stored)
    contents = {"jsonl": lines(*rows), "csv": pd.DataFrame(rows).to_csv(index=False), "parquet": stored.getvalue()}
    return dict.fromkeys(row["file_name"] for row in rows) | {f"metadata.{extension}": contents[extension]}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """For each split, what Hugging Face's loader gives for each image's name."""
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def load(folder):
        splits = datasets.load_dataset("imagefolder", data_dir=str(folder), cache_dir=str(tmp_path / "hub"))
        return {name: {Path(row.pop("image").filename).name: row for row in rows} for name, rows in splits.items()}

    return load


@pytest.mark.parametrize(("extension", "link"), [("jsonl", False), ("csv", True), ("parquet", False)])
def test_hugging_face_opens_a_subset_and_every_part_of_a_split(make_dataset, load, tmp_path, extension, link):
    data = make_dataset(metadata_files(18, extension))
    full = load(data)["train"]
    for size in (3, 6):
        chosen = coreset.select(data, size, embed="pixels", encoder="pca", trials=5)
        chosen.write(tmp_path / "out", link=link, force=True)
    names = [Path(path).name for path in chosen.rows["path"].to_pylist()]
    assert load(tmp_path / "out") == {"train": {name: full[name] for name in names}}
    assert sorted(full[name]["label"] for name in names) == ["cat"] * 4 + ["dog"] * 2
    parts = coreset.split(data, 6, embed="pixels").write(tmp_path / "parts", link=link)
    train, test = (load(parts[name])["train"] for name in ("train", "test"))
    assert (len(train), len(test), train | test) == (12, 6, full)


def test_each_split_keeps_its_own_metadata_and_objects_give_the_classes(
    make_dataset, write_subset, read, load, tmp_path
):
    files = {}
    for part, categories in (("train", [3, 3, 5]), ("test", [5])):
        rows = [{"file_name": f"{name}.png", "objects": {"bbox": [[0, 1]], "category": categories}} for name in "ab"]
        files |= {f"{part}/a.png": None, f"{part}/b.png": None, f"{part}/metadata.jsonl": lines(*rows)}
    data = make_dataset(files)
    assert read(data)[open_table(data).label] == [[5], [5], [3, 3, 5], [3, 3, 5]]
    write_subset(data, "b")
    assert load(tmp_path / "out") == {part: {"b.png": rows["b.png"]} for part, rows in load(data).items()}


def test_further_files_and_further_rows_about_an_image_travel_with_it(make_dataset, write_subset, read, tmp_path):
    text = "file_name,mask_file_name,label\na.png,m/1.png,cat\nb.png,m/2.png,cat\na.png,m/3.png,dog\n"
    data = make_dataset(dict.fromkeys(["a.png", "b.png", "m/1.png", "m/2.png", "m/3.png"]) | {"metadata.csv": text})
    assert read(data)["label"] == [["cat", "dog"], ["cat"]]
    assert write_subset(data, "a") == {"a.png", "m/1.png", "m/3.png", "metadata.csv"}
    assert (tmp_path / "out/metadata.csv").read_text() == text.replace("b.png,m/2.png,cat\n", "")


def test_a_label_that_is_a_transcription_gives_no_classes(make_dataset):
    rows = [{"file_name": f"{row}.png", "label": f"word{row}"} for row in range(30)]
    assert (
        open_table(
            make_dataset(dict.fromkeys(row["file_name"] for row in rows) | {"metadata.jsonl": lines(*rows)})
        ).label
        is None
    )


def test_a_split_with_no_metadata_keeps_its_images(make_dataset, read):
    data = make_dataset({"train/a.png": None, "train/metadata.csv": "file_name,size\na.png,3\n", "test/b.png": None})
    assert (read(data)["size"], open_table(data).label) == ([None, "3"], None)


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_a_dropped_column_is_not_written_and_force_still_knows_the_output(
    make_dataset, write_subset, tmp_path, extension
):
    data = make_dataset(metadata_files(3, extension))
    write_subset(data, "1", drop=["text"])
    assert open_table(tmp_path / "out" / f"metadata.{extension}").schema.names == ["file_name", "label"]
    assert "pictures/2.png" in write_subset(data, "2", force=True)


def test_the_metadata_is_an_input_and_part_of_the_fingerprint(make_dataset):
    data = make_dataset({"a.png": None, "b.png": None, "metadata.csv": "file_name,label\na.png,cat\n"})
    before = open_table(data).fingerprint()
    with refused("is the input"):
        check_output(open_table(data), Output(data / "metadata.csv", force=True))
    assert open_table(make_dataset({"metadata.csv": "file_name,label\na.png,dog\n"})).fingerprint() != before


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lines({"name": "a.png"}), 'no column "file_name"'),
        (lines({"file_name": "a.png"}, {"file_name": "gone.png"}), "gone.png, which is missing"),
        (lines({"file_name": "a.png"}, {"text": "a cat"}), "Row 2 of"),
        (lines({"file_name": "../a.png"}), "has a file_name outside its folder"),
        (lines({"file_name": "a"}), "lists are missing"),
        (lines({"file_name": "a.png"}) + '{"file_name": "b', "is not valid JSON"),
        ("", "is empty"),
    ],
)
def test_a_broken_file_is_named(make_dataset, open_error, content, words):
    line = open_error(make_dataset({"a.png": None, "b.png": None, "metadata.jsonl": content}))
    assert words in line
    assert "metadata.jsonl" in line
