"""Darknet's obj.data, which CVAT also exports, and the lists of images that it and YOLO's data.yaml refer to."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from coreset.connectors.annotations import Manifest, parse_path, read_text

_SETTING = re.compile(r"^(?P<start>[ \t]*(?P<key>\w+)[ \t]*=[ \t]*)(?P<value>[^\r\n]*)", re.MULTILINE)
_CONVENTIONAL_FOLDER = "data"  # Darknet's paths start from the folder above the dataset, and call the dataset this.


def path_endings(folder: Path, path: Path) -> Iterator[Path]:
    """For a/b/c, yield folder/a/b/c, folder/b/c and folder/c. Paths often come from the machine that made the data."""
    names = [name for name in path.parts if name not in (path.anchor, "..")]
    return (folder.joinpath(*names[start:]) for start in range(max(1, len(names))))


def _path_in_subset(written: str, file: Path, folder: Path) -> str:
    """Keep a path that follows Darknet's convention. Any other may lead to the full dataset, and is made relative."""
    relative = Path(os.path.relpath(file, folder))
    is_conventional = parse_path(written) in (relative, _CONVENTIONAL_FOLDER / relative)
    return written.strip() if is_conventional else f"./{relative.as_posix()}"


class ImageList(Manifest):
    """A file such as train.txt, with the path of an image on each line."""

    def __init__(self, path: Path, known_images: Collection[Path], for_darknet: bool = False) -> None:
        self.path = path
        self._lines: list[tuple[str, Path]] = []  # Each holds a line as it is to be written, and its image.
        for line in filter(str.strip, read_text(path).splitlines()):
            candidates = path_endings(path.parent, parse_path(line))
            if image := next((candidate for candidate in candidates if candidate in known_images), None):
                # Ultralytics takes a path from the list's folder only if it starts with ./
                self._lines.append((_path_in_subset(line if for_darknet else "", image, path.parent), image))
        self.images = [image for _, image in self._lines]

    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        return "".join(f"{line}\n" for line, image in self._lines if image in chosen).encode()


def is_darknet_settings(file: Path) -> bool:
    """Recognise an obj.data by its keys. Its extension is also that of many tables."""
    if file.suffix != ".data" or file.stat().st_size > 1 << 16:
        return False
    return {"classes", "names"} <= {setting["key"] for setting in _SETTING.finditer(read_text(file))}


class DarknetSettings(Manifest):
    """An obj.data. It has a line of key = value for the file of the classes' names, and for each split's list."""

    def __init__(self, path: Path, images: Sequence[Path]) -> None:
        self.path = path
        self.images = images
        self._text = read_text(path)
        self._file_by_key = {}
        for setting in _SETTING.finditer(self._text):
            candidates = path_endings(path.parent, parse_path(setting["value"]))
            if file := next(filter(os.path.isfile, candidates), None):
                self._file_by_key[setting["key"]] = file
        self.names_file = self._file_by_key.get("names")
        known_images = set(images)
        self._list_by_split = {
            key: ImageList(file, known_images, for_darknet=True)
            for key, file in self._file_by_key.items()
            if key != "names" and file.suffix in (".txt", ".list")
        }
        self.image_lists = {image_list.path: image_list for image_list in self._list_by_split.values()}

    def images_by_name(self) -> dict[str, Sequence[Path]]:
        return {split: image_list.images for split, image_list in self._list_by_split.items()}

    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        def rewrite(setting: re.Match[str]) -> str:
            file, image_list = self._file_by_key.get(setting["key"]), self._list_by_split.get(setting["key"])
            if file is None:
                return setting[0]
            is_written = any(image in chosen for image in image_list.images) if image_list else file == self.names_file
            value = _path_in_subset(setting["value"], file, self.path.parent) if is_written else str(file)
            return setting["start"] + value

        return _SETTING.sub(rewrite, self._text).encode()
