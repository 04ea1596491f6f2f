import json

import pytest
from pycocotools.coco import COCO

import coreset
from coreset.connectors.annotations.coco import CocoFile
from coreset.sources import open_table
from tests.refusals import refused

CATEGORIES = [{"id": 7, "name": "cat"}, {"id": 9, "name": "dog"}, {"id": 11, "name": "unseen"}]


def coco(count, spelling="{}.png"):
    """Image n has n % 3 objects: a cat, and then a dog."""
    images = [{"id": 100 + row, "file_name": spelling.format(row), "width": 4, "height": 4} for row in range(count)]
    annotations = [
        {"id": 10 * row + place, "image_id": 100 + row, "category_id": 7 + 2 * place, "bbox": [0, 0.1, 2, row]}
        for row in range(count)
        for place in range(row % 3)
    ]
    return {"info": {"year": 2020}, "images": images, "annotations": annotations, "categories": CATEGORIES}


def images(folder, count):
    return dict.fromkeys(f"{folder}{row}.png" for row in range(count))


def official():
    captions = {"images": coco(3)["images"], "annotations": [{"id": 1, "image_id": 100, "caption": "a wall"}]}
    files = {"annotations/captions_val2017.json": json.dumps(captions)}
    for part, count in (("train2017", 6), ("val2017", 3)):
        files |= images(f"{part}/", count) | {f"annotations/instances_{part}.json": json.dumps(coco(count))}
    return files


def check_whole(file, parent, folder):
    """Every image that lies in the folder has all its annotations, and no other has any. Gives their ids."""
    subset, whole = COCO(file), COCO(parent)
    ids = subset.getImgIds()
    assert sorted(image["file_name"] for image in subset.loadImgs(ids)) == sorted(f.name for f in folder.glob("*.png"))
    assert subset.anns == {number: whole.anns[number] for number in whole.getAnnIds(ids)}
    assert (subset.cats, subset.dataset["info"]) == (whole.cats, whole.dataset["info"])
    return ids


@pytest.mark.parametrize("link", [False, True])
def test_pycocotools_opens_a_subset_and_every_part_of_a_split(make, tmp_path, link):
    name = "annotations/instances.json"
    data = make(images("images/", 30) | {name: json.dumps(coco(30))})
    for size in (6, 9):
        chosen = coreset.select(data, size, embed="pixels", encoder="pca", trials=5)
        chosen.write(tmp_path / "out", link=link, force=True)
    ids = check_whole(tmp_path / "out" / name, data / name, tmp_path / "out/images")
    assert sorted((number - 100) % 3 for number in ids) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    parts = coreset.split(data, 6, embed="pixels").write(tmp_path / "parts", link=link)
    ids = [number for part in parts.values() for number in check_whole(part / name, data / name, part / "images")]
    assert sorted(ids) == list(range(100, 130))


def test_parts_that_number_their_images_alike_keep_their_own_annotations(make, cut, read, tmp_path):
    data = make(official())
    assert read(data)["label"] == [[], ["cat"], ["cat", "dog"]] * 3
    assert cut(data, "5") == {"train2017/5.png", "annotations/instances_train2017.json"}
    written = cut(data, "2", "4", force=True)
    for part in ("train2017", "val2017"):
        name = f"annotations/instances_{part}.json"
        check_whole(tmp_path / "out" / name, data / name, tmp_path / "out" / part)
    assert "annotations/captions_val2017.json" in written
    assert COCO(tmp_path / "out/annotations/captions_val2017.json").anns == {}


@pytest.mark.parametrize("named", ["train2017", "annotations/instances_train2017.json"])
def test_one_part_is_named_by_its_folder_or_its_file(make, cut, named):
    assert cut(make(official()) / named, "1") == {"train2017/1.png", "annotations/instances_train2017.json"}


def test_the_file_of_a_part_that_was_not_downloaded_is_passed_over(make, cut):
    files = {name: content for name, content in official().items() if not name.startswith("train2017")}
    assert "annotations/instances_train2017.json" not in cut(make(files), "1")


@pytest.mark.parametrize(
    ("folder", "file", "spelling"),
    [
        ("", "_annotations.coco.json", "{}.png"),
        ("data/", "labels.json", "{}.png"),
        ("images/", "result.json", "images\\{}.png"),
        ("images/", "result.json", "/gone/upload/{}.png"),
        ("images/default/", "annotations/instances_default.json", "{}.png"),
    ],
)
def test_the_images_are_found_however_a_tool_spells_them(make, read, folder, file, spelling):
    data = make(images(folder, 3) | {file: json.dumps(coco(3, spelling), indent=1)})
    assert read(data)["label"] == [[], ["cat"], ["cat", "dog"]]


def test_files_that_share_a_folder_of_images_are_parts(make, read):
    train, val = coco(2), coco(1, "v{}.png")
    data = make(
        images("images/", 3) | {"images/v0.png": None, "train.json": json.dumps(train), "val.json": json.dumps(val)}
    )
    assert read(data)["part"] == ["train", "train", "val"]
    assert "Passed over 1 image that the annotations leave out, such as 2.png." in open_table(data).notes
    with refused("already has the parts"):
        coreset.split(data, embed="pixels")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps(coco(3))[:200], "is not valid JSON"),
        (json.dumps(coco(5)), "3.png and 1 more that are not there"),
        (json.dumps(coco(3, "x{}.png")), "None of the images"),
        (json.dumps(coco(3) | {"images": coco(1)["images"]}), "has the image_id 101"),
        (json.dumps(coco(3) | {"images": coco(3)["images"] * 2}), "the same id"),
        (json.dumps(coco(3) | {"categories": CATEGORIES[:1]}), "has the category_id 9"),
        (json.dumps(coco(3) | {"annotations": [{"id": 1}]}), 'lacks "image_id"'),
        (json.dumps(coco(3) | {"annotations": [3]}), "is not laid out"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_file_is_named(make, refusal, content, words):
    line = refusal(make(images("", 3) | {"coco.json": content}))
    assert words in line
    assert "coco.json" in line


def test_two_folders_that_fit_alike_are_not_chosen_between(make, refusal):
    assert "may be those in" in refusal(make(images("a1/", 3) | images("a2/", 3) | {"coco.json": json.dumps(coco(3))}))


def test_a_split_that_fails_at_its_second_part_leaves_nothing(make, tmp_path, monkeypatch):
    parts = coreset.split(make(images("", 9) | {"coco.json": json.dumps(coco(9))}), 3, embed="pixels")

    def fill_the_disk(self, chosen, drop):
        if len(chosen) == 3:
            raise OSError("No space left on device")
        return b"{}"

    monkeypatch.setattr(CocoFile, "cut", fill_the_disk)
    with refused("No space left"):
        parts.write(tmp_path / "parts")
    assert list((tmp_path / "parts").iterdir()) == []
