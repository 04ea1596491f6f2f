"""Pascal VOC's ImageSets: files such as ImageSets/Main/train.txt, in which each line starts with an image's id."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from coreset.connectors.annotations import Manifest, parse_path, read_text

IMAGE_SETS_FOLDER = "imagesets"  # Its name is compared in lower case.

_SPLIT_BY_STEM = {"train": "train", "val": "val", "test": "test", "trainval": "train"}


def voc_root(file: Path) -> Path | None:
    """Return the folder of the dataset in which this file is an image set, or None if it is not one."""
    if file.suffix != ".txt":
        return None
    return next((folder.parent for folder in file.parents[:2] if folder.name.lower() == IMAGE_SETS_FOLDER), None)


def read_image_sets(files: Sequence[Path], images: Sequence[Path]) -> list["ImageSet"]:
    """Read the image sets among the files. Tasks divide the images differently, so only one names the splits."""
    files_by_root = defaultdict(list)
    for file in files:
        if root := voc_root(file):
            files_by_root[root].append(file)
    image_sets = []
    for root, root_files in files_by_root.items():
        images_by_name = defaultdict(list)
        for image in images:
            if root in image.parents:
                images_by_name[image.stem].append(image)
                images_by_name[image.name].append(image)
        # trainval.txt comes last, so that it gives a split only to images that train.txt and val.txt lack.
        root_files.sort(key=lambda file: (file.parent.name != "Main", file.stem == "trainval"))
        main_task = root_files[0].parent
        if images_by_name:
            image_sets += [ImageSet(file, images_by_name, file.parent == main_task) for file in root_files]
    return image_sets


class ImageSet(Manifest):
    """A list of images. Whatever follows an id, such as the flag for a class, stays on its line."""

    is_always_written = True  # A loader opens it by its name.

    def __init__(self, path: Path, images_by_name: Mapping[str, Sequence[Path]], names_splits: bool) -> None:
        self.path = path
        self._split = _SPLIT_BY_STEM.get(path.stem) if names_splits else None
        lines = filter(str.strip, read_text(path).splitlines())
        self._lines = [(line, _images_on(line, images_by_name)) for line in lines]
        self.images = list(dict.fromkeys(image for _, images in self._lines for image in images))

    def images_by_name(self) -> dict[str, Sequence[Path]]:
        return {self._split: self.images} if self._split else {}

    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        return "".join(f"{line}\n" for line, images in self._lines if any(image in chosen for image in images)).encode()


def _images_on(line: str, images_by_name: Mapping[str, Sequence[Path]]) -> Sequence[Path]:
    """An id may hold spaces, and may start with the folders that tell images of one name apart."""
    for text in (line, line.rsplit(maxsplit=1)[0], line.split()[0]):
        image_id = parse_path(text)
        if images := images_by_name.get(image_id.name):
            folder = image_id.parent.as_posix()
            return [image for image in images if image.parent.as_posix().endswith(f"/{folder}")] or images
    return ()
