from pathlib import Path

import numpy as np
import pytest
import yaml

import coreset
from coreset.sources import open_table
from tests.refusals import refused

BOX = " 0.5 0.5 0.2 0.2\n"
SETTINGS = "train: images/train\nval: images/val\nnames: [cat, dog, owl]  # in this order\n"
PIXELS = ("--embed", "pixels")


def yolo_files(settings=SETTINGS):
    return {
        "data.yaml": settings,
        **dict.fromkeys(["images/train/a.png", "images/train/b.png", "images/train/none.png", "images/val/c.png"]),
        "labels/train/a.txt": f"1{BOX}0{BOX}1{BOX}",
        "labels/train/b.txt": "",
        "labels/val/c.txt": "\ufeff2.0 .1 .1 .2 .1 .2 2e-1\r\n\r\n",
    }


def settings_in(folder):
    return yaml.safe_load((folder / "data.yaml").read_text())


def test_the_label_is_the_distinct_classes_in_each_image(make_dataset, read):
    table = open_table(make_dataset(yolo_files()))
    assert read(table)["label"] == [["cat", "dog"], [], [], ["owl"]]
    assert read(table)["part"] == ["train", "train", "train", "val"]
    assert table.label == "label"
    assert not any("Skipped" in note for note in table.notes)


@pytest.mark.parametrize("link", [False, True])
def test_only_the_chosen_images_labels_are_written(make_dataset, write_subset, tmp_path, link):
    data = make_dataset(yolo_files())
    write_subset(data, "b", link=link)
    written = write_subset(data, "a", "none", "c", link=link, force=True)
    assert written == set(yolo_files()) - {"images/train/b.png", "labels/train/b.txt"}
    assert all((tmp_path / "out" / name).read_bytes() == (data / name).read_bytes() for name in written)
    assert (tmp_path / "out/labels/train/a.txt").is_symlink() == link


@pytest.mark.parametrize("name", ["labels/train/a.txt", "data.yaml"])
def test_force_spares_an_output_whose_annotations_were_edited(make_dataset, write_subset, tmp_path, name):
    data = make_dataset(yolo_files())
    write_subset(data, "a")
    (tmp_path / "out" / name).write_text("corrected")
    with refused(f"other files, such as {Path(name).name}"):
        write_subset(data, "b", force=True)


@pytest.mark.parametrize(
    "locations",
    [
        "path: {data}\ntrain: images/train\nval: images/val\ndownload: get.sh",
        "path: ../datasets/gone\ntrain: images/train\nval: images/val",
        "train: ../images/train\nval: ../images/val",
        "train: {data}/images/train/\nval: C:\\work\\images\\val",
        "train: {data}.old/images/train\nval: ./images/val",
    ],
)
def test_the_written_settings_lead_to_the_subset_and_not_to_the_full_dataset(
    make_dataset, write_subset, tmp_path, locations
):
    make_dataset(yolo_files(), "data.old")
    data = make_dataset(
        yolo_files(locations.format(data=tmp_path / "data") + "\nnames: {0: cat, 1: dog, 2: owl}\nkpt_shape: [2, 3]")
    )
    write_subset(data, "a", "c")
    names = {0: "cat", 1: "dog", 2: "owl"}
    expected = {"train": "images/train", "val": "images/val", "names": names, "kpt_shape": [2, 3]}
    assert settings_in(tmp_path / "out") == expected


def test_one_named_split_finds_its_labels_and_keeps_the_full_datasets_val(make_dataset, write_subset, read, tmp_path):
    data = make_dataset(yolo_files())
    assert list(read(data / "images/train")) == ["path", "label"]
    assert write_subset(data / "images/train", "a") == {"data.yaml", "images/train/a.png", "labels/train/a.txt"}
    assert settings_in(tmp_path / "out")["val"] == str(data / "images/val")


def test_splits_may_each_hold_their_images_and_labels(make_dataset, write_subset, read):
    files = {"data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 2"}
    for part, number in (("train", 0), ("valid", 1)):
        files |= {f"{part}/images/a.rf.1.png": None, f"{part}/labels/a.rf.1.txt": f"{number}{BOX}"}
    assert read(make_dataset(files))["label"] == [["0"], ["1"]]
    assert write_subset(make_dataset(files) / "valid", "a.rf.1") == {
        "data.yaml",
        "valid/images/a.rf.1.png",
        "valid/labels/a.rf.1.txt",
    }


def test_lists_of_images_give_the_splits_and_are_cut_down(make_dataset, write_subset, read, tmp_path):
    files = {"data.yaml": "train: some.txt\nval: [others.txt]\nnames: [cat]", "others.txt": "./images/c.png\n"}
    files |= {"some.txt": "/gone/images/a.png\nimages/b.png\n", "labels/a.txt": f"0{BOX}"}
    data = make_dataset(files | dict.fromkeys(["images/a.png", "images/b.png", "images/c.png"]))
    assert read(data)["part"] == ["train", "train", "val"]
    assert write_subset(data, "a", "c") == set(files) | {"images/a.png", "images/c.png"}
    assert (tmp_path / "out/some.txt").read_text() == "./images/a.png\n"


@pytest.mark.parametrize(("images", "labels"), [("", ""), ("images/", "labels/")])
def test_classes_txt_names_the_classes(make_dataset, write_subset, read, images, labels):
    files = {f"{images}a.png": None, f"{labels}a.txt": f"1{BOX}", f"{labels}classes.txt": "cat\r\nbarn owl\r\n"}
    assert read(make_dataset(files))["label"] == [["barn owl"]]
    assert write_subset(make_dataset(files), "a") == set(files)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("labels/train/b.txt", f"0{BOX}0 0.5 0.5\n", "Line 2 of"),
        ("labels/train/b.txt", f"cat{BOX}", "b.txt is not a YOLO label"),
        ("labels/train/b.txt", f"0.5{BOX}", "b.txt is not a YOLO label"),
        ("labels/train/b.txt", b"\xff\x00\x80", "b.txt is not a YOLO label"),
        ("labels/train/b.txt", f"3{BOX}", "has class 3, which"),
        ("data.yaml", "names: [cat\ntrain: images", "data.yaml is not valid YAML"),
        ("data.yaml", "names: 3", '"names" in'),
    ],
)
def test_a_broken_file_is_named(make_dataset, open_error, name, content, words):
    assert words in open_error(make_dataset(yolo_files() | {name: content}))


def test_naming_the_settings_is_answered_with_what_to_name(make_dataset, open_error):
    assert "Give the dataset's folder" in open_error(make_dataset(yolo_files()) / "data.yaml")


def test_a_written_list_of_images_names_the_rows_to_keep(make_dataset, cli, tmp_path):
    select = ("select", make_dataset(yolo_files()), "--encoder", "pca", *PIXELS, "--size", 2)
    assert cli(*select, "-o", "first.csv")[0] == 0
    assert cli(*select, "--keep-rows", "first.csv", "-o", "again.txt")[0] == 0
    paths = [line.partition(",")[0] for line in (tmp_path / "first.csv").read_text().splitlines()[1:]]
    assert (tmp_path / "again.txt").read_text().splitlines() == paths


def test_split_refuses_to_mix_parts_and_splits_one(make_dataset, cli, tmp_path):
    data = make_dataset(yolo_files())
    status, _, error = cli("split", data, *PIXELS)
    assert (status, "is already split into train, val" in error) == (2, True)
    assert cli("split", data / "images/train", "--test", 1, "-o", "parts", *PIXELS)[0] == 0
    assert sorted(file.name for file in (tmp_path / "parts").rglob("*.txt")) == ["a.txt", "b.txt"]


@pytest.mark.parametrize("seed", range(3))
def test_select_keeps_the_shares_of_the_annotated_classes_and_of_the_splits(make_dataset, cli, tmp_path, seed):
    rng = np.random.default_rng(seed)
    files = {"data.yaml": SETTINGS}
    has_class = np.column_stack([rng.permutation(200) < count for count in (120, 50, 10)])
    for row, flags in enumerate(has_class):
        part = "val" if row < 40 else "train"
        files[f"images/{part}/{row}.png"] = None
        files[f"labels/{part}/{row}.txt"] = "".join(f"{number}{BOX}" for number in np.flatnonzero(flags))
    assert cli("select", make_dataset(files), "--size", 40, "--seed", seed, "--encoder", "pca", *PIXELS)[0] == 0
    labels = sorted((tmp_path / "data.coreset/labels").rglob("*.txt"))
    assert [file.stem for file in labels] == [file.stem for file in sorted(tmp_path.glob("data.coreset/images/*/*"))]
    assert has_class[[int(file.stem) for file in labels]].sum(axis=0) == pytest.approx([24, 10, 2], abs=1)
    assert sum(file.parent.name == "val" for file in labels) == pytest.approx(8, abs=1)
    assert cli("compare", "data", "data.coreset", "--encoder", "pca", *PIXELS)[0] == 0


def stems_at(folder, key):
    """The images that Ultralytics would load for a key of the folder's data.yaml."""
    entry = settings_in(folder).get(key, [])
    locations = [folder / location for location in (entry if isinstance(entry, list) else [entry])]
    return sorted(image.stem for location in locations for image in location.rglob("*.png"))


@pytest.mark.parametrize("has_val", [False, True])
def test_the_settings_of_a_split_lead_to_its_own_parts(make_dataset, tmp_path, has_val):
    files = {"data.yaml": SETTINGS} | ({"images/val/old.png": None} if has_val else {})
    for row in range(12):
        files |= {f"images/train/{row:02}.png": None, f"labels/train/{row:02}.txt": f"{row % 2}{BOX}"}
    data = make_dataset(files) / "images/train"
    for options in ({"validation": 2}, {"folds": 3}, {}):
        split = coreset.split(data, 3, embed="pixels", **options)
        paths = split.write(tmp_path / "parts", force=True)
        assert set((tmp_path / "parts").iterdir()) == set(paths.values())
        train, val = next(split.pairs(), (split.train, split.validation))
        train, val, test = ([f"{row:02}" for row in rows] for rows in (train, val, split.test))
        found = [stems_at(paths[split.names[0]], key) for key in ("train", "val", "test")]
        assert found == [train, val or (["old"] if has_val else test), test]


@pytest.mark.parametrize(("given", "written"), [("data/", "data/"), ("/home/me/bugs/", "./")])
def test_darknets_settings_and_lists_lead_to_the_subset(make_dataset, write_subset, read, tmp_path, given, written):
    def settings(start):
        return f"classes = 2\ntrain = {start}one.txt\nvalid = {start}two.txt\nnames = {start}obj.names\nbackup = b/\n"

    files = {"obj.data": settings(given), "obj.names": "ant\nbee\n", "two.txt": f"{given}obj/c.png\n"}
    files["one.txt"] = f"{given}obj/a.png\n{given}obj/b.png\n"
    for stem in "abc":
        files |= {f"obj/{stem}.png": None, f"obj/{stem}.txt": f"1{BOX}"}
    data = make_dataset(files)
    assert read(data)["part"] == ["train", "train", "val"]
    assert write_subset(data, "b", "c") == set(files) - {"obj/a.png", "obj/a.txt"}
    assert (tmp_path / "out/obj.data").read_text() == settings(written)
    assert (tmp_path / "out/one.txt").read_text() == f"{written}obj/b.png\n"
    write_subset(data, "a", force=True)
    assert f"valid = {data / 'two.txt'}" in (tmp_path / "out/obj.data").read_text()
