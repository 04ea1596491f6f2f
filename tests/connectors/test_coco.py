import json

import pytest
from pycocotools.coco import COCO

import coreset
from coreset.connectors.coco import CocoFile
from coreset.sources import open_table
from tests.refusals import refused

CATEGORIES = [{"id": 7, "name": "cat"}, {"id": 9, "name": "dog"}, {"id": 11, "name": "unseen"}]


def coco(count, name_pattern="{}.png"):
    """Image n has n % 3 objects: a cat, and then a dog."""
    images = [{"id": 100 + row, "file_name": name_pattern.format(row), "width": 4, "height": 4} for row in range(count)]
    annotations = [
        {"id": 10 * row + index, "image_id": 100 + row, "category_id": 7 + 2 * index, "bbox": [0, 0.1, 2, row]}
        for row in range(count)
        for index in range(row % 3)
    ]
    return {"info": {"year": 2020}, "images": images, "annotations": annotations, "categories": CATEGORIES}


def images(folder, count):
    return dict.fromkeys(f"{folder}{row}.png" for row in range(count))


def official_layout():
    captions = {"images": coco(3)["images"], "annotations": [{"id": 1, "image_id": 100, "caption": "a wall"}]}
    files = {"annotations/captions_val2017.json": json.dumps(captions)}
    for split, count in (("train2017", 6), ("val2017", 3)):
        files |= images(f"{split}/", count) | {f"annotations/instances_{split}.json": json.dumps(coco(count))}
    return files


def check_complete(file, original, folder):
    """Check that each image in the folder has all its annotations, and that no other has any. Return their ids."""
    subset, full = COCO(file), COCO(original)
    ids = subset.getImgIds()
    assert sorted(image["file_name"] for image in subset.loadImgs(ids)) == sorted(f.name for f in folder.glob("*.png"))
    assert subset.anns == {number: full.anns[number] for number in full.getAnnIds(ids)}
    assert (subset.cats, subset.dataset["info"]) == (full.cats, full.dataset["info"])
    return ids


@pytest.mark.parametrize("link", [False, True])
def test_pycocotools_opens_a_subset_and_every_part_of_a_split(make_dataset, tmp_path, link):
    name = "annotations/instances.json"
    data = make_dataset(images("images/", 30) | {name: json.dumps(coco(30))})
    for size in (6, 9):
        chosen = coreset.select(data, size, embed="pixels", encoder="pca", trials=5)
        chosen.write(tmp_path / "out", link=link, force=True)
    ids = check_complete(tmp_path / "out" / name, data / name, tmp_path / "out/images")
    assert sorted((number - 100) % 3 for number in ids) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    parts = coreset.split(data, 6, embed="pixels").write(tmp_path / "parts", link=link)
    ids = [number for part in parts.values() for number in check_complete(part / name, data / name, part / "images")]
    assert sorted(ids) == list(range(100, 130))


def test_splits_that_number_their_images_alike_keep_their_own_annotations(make_dataset, write_subset, read, tmp_path):
    data = make_dataset(official_layout())
    assert read(data)["label"] == [[], ["cat"], ["cat", "dog"]] * 3
    assert write_subset(data, "5") == {"train2017/5.png", "annotations/instances_train2017.json"}
    written = write_subset(data, "2", "4", force=True)
    for part in ("train2017", "val2017"):
        name = f"annotations/instances_{part}.json"
        check_complete(tmp_path / "out" / name, data / name, tmp_path / "out" / part)
    assert "annotations/captions_val2017.json" in written
    assert COCO(tmp_path / "out/annotations/captions_val2017.json").anns == {}


@pytest.mark.parametrize("named", ["train2017", "annotations/instances_train2017.json"])
def test_one_split_is_named_by_its_folder_or_its_file(make_dataset, write_subset, named):
    assert write_subset(make_dataset(official_layout()) / named, "1") == {
        "train2017/1.png",
        "annotations/instances_train2017.json",
    }


def test_the_file_of_a_split_that_was_not_downloaded_is_skipped(make_dataset, write_subset):
    files = {name: content for name, content in official_layout().items() if not name.startswith("train2017")}
    assert "annotations/instances_train2017.json" not in write_subset(make_dataset(files), "1")


@pytest.mark.parametrize(
    ("folder", "file", "name_pattern"),
    [
        ("", "_annotations.coco.json", "{}.png"),
        ("data/", "labels.json", "{}.png"),
        ("images/", "result.json", "images\\{}.png"),
        ("images/", "result.json", "/gone/upload/{}.png"),
        ("images/default/", "annotations/instances_default.json", "{}.png"),
    ],
)
def test_the_images_are_found_however_a_tool_writes_their_paths(make_dataset, read, folder, file, name_pattern):
    data = make_dataset(images(folder, 3) | {file: json.dumps(coco(3, name_pattern), indent=1)})
    assert read(data)["label"] == [[], ["cat"], ["cat", "dog"]]


def test_files_that_share_a_folder_of_images_are_splits(make_dataset, read):
    train, val = coco(2), coco(1, "v{}.png")
    data = make_dataset(
        images("images/", 3) | {"images/v0.png": None, "train.json": json.dumps(train), "val.json": json.dumps(val)}
    )
    assert read(data)["part"] == ["train", "train", "val"]
    assert "Skipped 1 image that the annotations do not list, such as 2.png." in open_table(data).notes
    with refused("is already split into"):
        coreset.split(data, embed="pixels")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps(coco(3))[:200], "is not valid JSON"),
        (json.dumps(coco(5)), "3.png and 1 more, which are missing"),
        (json.dumps(coco(3, "x{}.png")), "lists are missing"),
        (json.dumps(coco(3) | {"images": coco(1)["images"]}), "has the image_id 101"),
        (json.dumps(coco(3) | {"images": coco(3)["images"] * 2}), "the same id"),
        (json.dumps(coco(3) | {"categories": CATEGORIES[:1]}), "has the category_id 9"),
        (json.dumps(coco(3) | {"annotations": [{"id": 1}]}), 'lacks "image_id"'),
        (json.dumps(coco(3) | {"annotations": [3]}), "does not follow the COCO format"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_file_is_named(make_dataset, open_error, content, words):
    line = open_error(make_dataset(images("", 3) | {"coco.json": content}))
    assert words in line
    assert "coco.json" in line


def test_two_folders_that_fit_alike_are_not_chosen_between(make_dataset, open_error):
    assert "may be those in" in open_error(
        make_dataset(images("a1/", 3) | images("a2/", 3) | {"coco.json": json.dumps(coco(3))})
    )


def test_a_split_that_fails_at_its_second_part_leaves_nothing(make_dataset, tmp_path, monkeypatch):
    parts = coreset.split(make_dataset(images("", 9) | {"coco.json": json.dumps(coco(9))}), 3, embed="pixels")

    def fill_the_disk(self, chosen, drop):
        if len(chosen) == 3:
            raise OSError("No space left on device")
        return b"{}"

    monkeypatch.setattr(CocoFile, "render_subset", fill_the_disk)
    with refused("No space left"):
        parts.write(tmp_path / "parts")
    assert not (tmp_path / "parts").exists()


@pytest.mark.parametrize("named", ["", "val2017", "annotations/panoptic_val2017.json"])
@pytest.mark.parametrize("mask_name", ["{}.png", "ids{}.png"])
def test_panoptic_masks_travel_and_give_the_classes(make_dataset, write_subset, read, tmp_path, named, mask_name):
    name, masks = "annotations/panoptic_val2017.json", "annotations/panoptic_val2017/"
    annotations = [
        {
            "id": row,
            "image_id": 100 + row,
            "file_name": mask_name.format(row),
            "segments_info": [{"category_id": category}],
        }
        for row, category in enumerate([7, 9, 7])
    ]
    files = dict.fromkeys(masks + annotation["file_name"] for annotation in annotations) | images("val2017/", 3)
    data = make_dataset(files | {name: json.dumps(coco(3) | {"annotations": annotations})})
    assert read(data / named)["label"] == [["cat"], ["dog"], ["cat"]]
    assert write_subset(data / named, "1") == {name, "val2017/1.png", masks + mask_name.format(1)}
    assert json.loads((tmp_path / "out" / name).read_text())["annotations"] == [annotations[1]]


def test_a_file_for_one_split_does_not_hide_the_labels_of_the_others(make_dataset, read):
    files = images("images/train/", 2) | images("images/val/", 2) | {"annotations/val.json": json.dumps(coco(2))}
    files |= {f"labels/train/{row}.txt": f"{row} 0.5 0.5 0.2 0.2" for row in range(2)} | {"classes.txt": "cat\ndog"}
    assert read(make_dataset(files))["label"] == [["cat"], ["dog"], [], ["cat"]]
