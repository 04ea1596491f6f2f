import json
import os
from pathlib import Path

import pytest

import coreset
from coreset.sources import open_table


def test_files_of_the_same_stem_travel_and_captions_are_no_classes(make_dataset, write_subset, read):
    files_of_a = {"cat/a.png": None, "cat/a.txt": "1 cat on 2 mats", "cat/a.png.json": "{}"}
    data = make_dataset(
        files_of_a | {"cat/ab.png": None, "cat/ab.txt": "asleep", "dog/b.png": None, "dog/a.txt": "of no image"}
    )
    assert read(data)["label"] == ["cat", "cat", "dog"]
    assert write_subset(data, "a") == set(files_of_a)
    assert open_table(data).notes == ["Skipped 1 other file: a.txt."]


def test_masks_travel_and_are_no_rows(make_dataset, write_subset, read):
    data = make_dataset(dict.fromkeys(["images/a.jpg", "images/b.jpg", "masks/a.png", "masks/b.png"]))
    assert read(data) == {"path": [str(data / "images/a.jpg"), str(data / "images/b.jpg")]}
    assert write_subset(data, "b") == {"images/b.jpg", "masks/b.png"}


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("images/tile{}.jpg", "masks/tile{}_mask.png"),
        ("images/train/img_{}.jpg", "masks/train/mask_{}.png"),
        ("train_images/{}.png", "train_masks/{}.png"),
        ("val/{}.png", "valannot/{}.png"),
        ("train/{}.jpg", "masks/{}.png"),
        ("tiles/{}.tif", "masks/{}-gt.tif"),
        ("images/{}_training.tif", "gt/{}_manual1.gif"),
        ("images/cat_{}.jpg", "annotations/trimaps/cat_{}.png"),
        (
            "leftImg8bit/val/ulm/{}_leftImg8bit.png",
            "gtFine/val/ulm/{0}_gtFine_labelIds.png gtFine/val/ulm/{0}_gtFine_color.png",
        ),
        ("test/crack/{}.png", "ground_truth/crack/{}_mask.png"),
        ("benign/scan ({}).png", "benign/scan_({0})_mask.png benign/scan_({0})_mask_1.png"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("{0}/images/{0}.png", "{0}/masks/abc.png {0}/masks/def.png"),
    ],
)
def test_a_mask_is_never_a_row_and_travels_with_its_own_image(make_dataset, write_subset, image, masks):
    files = {number: [image.format(number), *masks.format(number).split()] for number in (1, 2, 11)}
    data = make_dataset(dict.fromkeys(name for names in files.values() for name in names))
    assert set(open_table(data).images) == {data / names[0] for names in files.values()}
    assert write_subset(data, Path(files[1][0]).stem) == set(files[1])


@pytest.mark.parametrize(
    "names",
    [
        "with_mask/1.png without_mask/1.png",
        "face/1.png face_mask/1.png",
        "train/1.png mask/1.png",
        "mask_1.png nomask_1.png mask_2.png nomask_2.png",
        "bottle.jpg bottle_label.jpg",
    ],
)
def test_photographs_of_masks_and_labels_are_rows(make_dataset, names):
    assert open_table(make_dataset(dict.fromkeys(names.split()))).row_count == len(names.split())


def test_masks_that_cannot_be_paired_are_refused(make_dataset, open_error):
    assert "No mask in" in open_error(make_dataset(dict.fromkeys(["images/a.jpg", "images/b.jpg", "masks/x.png"])))


def test_every_split_has_every_class_folder(make_dataset, write_subset, tmp_path):
    names = ["train/ant/a.png", "train/bee/b.png", "train/fly/c.png", "val/ant/d.png", "val/fly/e.png", "test/x/f.png"]
    write_subset(make_dataset(dict.fromkeys(names)), "b", "e")
    classes = {split.name: sorted(os.listdir(split)) for split in (tmp_path / "out").iterdir()}
    assert classes == {"train": ["ant", "bee", "fly"], "val": ["ant", "bee", "fly"], "test": ["x"]}


def test_vocs_image_sets_give_the_splits_and_are_cut_down(make_dataset, write_subset, read, tmp_path):
    sets = {"Main/train": "a\nb\n", "Main/val": "c\n", "Main/trainval": "a\nb\nc\n", "Main/cat_train": "a  1\nb -1\n"}
    files = {f"ImageSets/{name}.txt": text for name, text in (sets | {"Segmentation/val": "a\n"}).items()}
    data = make_dataset(files | dict.fromkeys(f"JPEGImages/{stem}.jpg" for stem in "abc"))
    assert read(data)["part"] == ["train", "train", "val"]
    assert write_subset(data, "b", "c") == {*files, "JPEGImages/b.jpg", "JPEGImages/c.jpg"}
    assert [(tmp_path / "out" / name).read_text() for name in files] == ["b\n", "c\n", "b\nc\n", "b -1\n", ""]
    parts = coreset.split(data / "ImageSets/Main/train.txt", 1, embed="pixels").write(tmp_path / "parts")
    assert sorted((part / "ImageSets/Main/train.txt").read_text() for part in parts.values()) == ["a\n", "b\n"]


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
