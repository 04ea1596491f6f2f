from pathlib import Path

import numpy as np
import pytest

from coreset.io.table import IMAGE_PATHS_KEY
from coreset.io.write import Output, check_output, default_output, write_rows
from coreset.sources import open_table
from tests.refusals import refused


@pytest.fixture
def pets(write, tmp_path):
    for name in ("dog/b.JPG", "cat/old/a.png", "cat/c.png", "cat/notes.txt", ".hidden.png"):
        write(name, f"pets/{name}")
    return open_table(tmp_path / "pets")


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_subfolders_of_images_are_labels(pets, read, tmp_path):
    paths = [str(tmp_path / "pets" / name) for name in ("cat/c.png", "cat/old/a.png", "dog/b.JPG")]
    assert read(pets) == {"path": paths, "label": ["cat", "cat", "dog"]}
    assert (pets.label, default_output(pets)) == ("label", Path("pets.coreset"))
    assert IMAGE_PATHS_KEY in pets.schema.field("path").metadata
    assert pets.notes == ["Skipped 1 other file: notes.txt."]
    write_rows(pets, np.array([2]), Output(tmp_path / "list.txt"))
    assert (tmp_path / "list.txt").read_text().splitlines() == paths[2:]


@pytest.mark.parametrize("link", [False, True])
def test_images_keep_their_layout_and_force_replaces_only_an_earlier_output(pets, tmp_path, link):
    folder = tmp_path / "out"
    write_rows(pets, np.array([0]), Output(folder, link=link), {"weight": np.array([3.0])})
    write_rows(pets, np.array([1, 2]), Output(folder, force=True, link=link))
    assert files_in(folder) == {name: name for name in ("cat/old/a.png", "dog/b.JPG")}
    assert (folder / "dog/b.JPG").is_symlink() == link
    (folder / "dog" / "mine.png").write_text("precious")
    with refused(r"other files, such as mine\.png"):
        write_rows(pets, np.array([0]), Output(folder, force=True))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "pets"]


@pytest.mark.parametrize("target", [".", "pets", "pets/cat", "pets/new"])
def test_the_folder_of_images_is_never_written_to(pets, tmp_path, target):
    with refused("overlaps the input"):
        check_output(pets, Output(tmp_path / target, force=True))


def test_parts_beside_the_images_that_they_came_from_are_not_read(make_dataset):
    names = ["pets/cat/a.png", "pets/cat/b.png", "pets.train/cat/a.png", "pets.test/cat/b.png"]
    assert open_table(make_dataset(dict.fromkeys(names))).row_count == 2
    assert open_table(make_dataset(dict.fromkeys(names[2:]), "parts")).splits == ["pets.test", "pets.train"]
