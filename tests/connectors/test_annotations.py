import json

import pytest

from coreset.sources import open_table


def test_files_of_the_same_stem_travel_and_captions_are_no_classes(make_dataset, write_subset, read):
    files_of_a = {"cat/a.png": None, "cat/a.txt": "1 cat on 2 mats", "cat/a.png.json": "{}"}
    data = make_dataset(
        files_of_a | {"cat/ab.png": None, "cat/ab.txt": "asleep", "dog/b.png": None, "dog/a.txt": "of no image"}
    )
    assert read(data)["label"] == ["cat", "cat", "dog"]
    assert write_subset(data, "a") == set(files_of_a)
    assert open_table(data).notes == ["Passed over 1 other file: a.txt."]


def test_masks_travel_and_are_no_rows(make_dataset, write_subset, read):
    data = make_dataset(dict.fromkeys(["images/a.jpg", "images/b.jpg", "masks/a.png", "masks/b.png"]))
    assert read(data) == {"path": [str(data / "images/a.jpg"), str(data / "images/b.jpg")]}
    assert write_subset(data, "b") == {"images/b.jpg", "masks/b.png"}


def test_a_folder_that_merely_lies_beside_the_images_is_not_copied_from(make_dataset, write_subset):
    assert write_subset(make_dataset({"images/a.png": None, "letters/a.txt": "private"}) / "images", "a") == {"a.png"}


def test_voc_and_labelme_files_give_classes(make_dataset, read, open_error):
    voc = "<annotation><object><name>person</name><part><name>hand</name></part></object></annotation>"
    data = make_dataset({"JPEGImages/a.jpg": None, "JPEGImages/b.jpg": None, "Annotations/a.xml": voc})
    assert read(data)["label"] == [["person"], []]
    assert "a.xml is not valid XML" in open_error(make_dataset({"Annotations/a.xml": voc[:40]}))
    shapes = json.dumps({"shapes": [{"label": "owl", "points": []}]})
    assert read(make_dataset({"a.png": None, "a.json": shapes}, "drawn"))["label"] == [["owl"]]
    assert "a.json is not valid LabelMe" in open_error(make_dataset({"a.json": shapes[:-3]}, "drawn"))


@pytest.mark.parametrize(
    ("folders", "labels", "splits"),
    [
        ("train/cat train/dog val/cat", "cat dog cat", "train train val"),
        ("cat/test cat/train dog/train", "cat cat dog", "test train train"),
        ("seg_pred/x seg_test/x seg_train/y", "x x y", "seg_pred seg_test seg_train"),
        ("Testing Training", "", "Testing Training"),
        ("train/cat train/dog", "cat dog", ""),
        ("bus car train", "bus car train", ""),
        ("bus/test bus/train train/train", "bus bus train", "test train train"),
        ("bullet_train cab dam ear test_tube", "bullet_train cab dam ear test_tube", ""),
    ],
)
def test_splits_are_told_from_classes(make_dataset, read, folders, labels, splits):
    columns = read(make_dataset(dict.fromkeys(f"{folder}/a.png" for folder in folders.split())))
    assert (columns.get("label", []), columns.get("part", [])) == (labels.split(), splits.split())
