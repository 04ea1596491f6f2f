"""YOLO's data.yaml, and the lists such as train.txt that it may point to."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from coreset.connectors.annotations.documents import Document, absolute, read_bytes, read_text, slashed
from coreset.connectors.annotations.parts import roles_in
from coreset.connectors.annotations.yolo import Names
from coreset.errors import CoresetError
from coreset.io.files import InputFile

_PARTS = ("train", "val", "validation", "test")
_OF_THE_PARENT = ("path", "download")  # either would lead a loader from the subset back to all the images


def is_settings(file: Path) -> bool:
    if file.suffix.lower() not in (".yaml", ".yml"):
        return False
    keys = set(re.findall(r"""(?:^|[{,] *)["']?(\w+)["']? *:""", read_text(file), re.MULTILINE))
    return "names" in keys or {"nc", "train"} <= keys


class ImageList(Document):
    """The path of an image on each line."""

    def __init__(self, path: Path, images: Collection[Path]) -> None:
        self.path = path
        lines = filter(str.strip, read_text(path).splitlines())
        found = (next((file for file in _tails(path.parent, slashed(line)) if file in images), None) for line in lines)
        self.images = [image for image in found if image]

    def cut(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        inner = (image.relative_to(self.path.parent) for image in self.images if image in chosen)
        return "".join(f"./{path.as_posix()}\n" for path in inner).encode()


class Settings(Document):
    """The classes' names, and where each part's images are."""

    def __init__(self, path: Path, images: Sequence[Path]) -> None:
        self.path, self.images, self.values = path, images, _load(path)
        self.names = _names(self.values, path)
        self.places = {part: self._find(part) for part in _PARTS if self.values.get(part)}
        places = {place for places in self.places.values() for place in places}
        self.lists = {place: ImageList(place, set(images)) for place in sorted(places) if place.is_file()}
        self.members = {place: self._images_at(place) for place in places}

    def _find(self, part: str) -> list[Path]:
        given = self.values[part]
        return [self._locate(part, slashed(str(entry))) for entry in (given if isinstance(given, list) else [given])]

    def _locate(self, part: str, entry: Path) -> Path:
        """Paths are often those of the machine that the data came from, so their ends are tried in this folder.

        Only the held-out images may really lie elsewhere: a `train` outside would stand in for the subset.
        """
        folder = self.path.parent
        declared = absolute(folder / slashed(str(self.values.get("path") or "")) / entry)
        if declared.exists() and (declared.is_relative_to(folder) or part != "train"):
            return declared
        tails = (tail for tail in _tails(folder, entry) if roles_in(tail.relative_to(folder)) or not roles_in(entry))
        return next(filter(Path.exists, tails), declared)

    def _images_at(self, place: Path) -> Sequence[Path]:
        if place in self.lists:
            return self.lists[place].images
        return [image for image in self.images if image.is_relative_to(place)]

    def groups(self) -> dict[str, Sequence[Path]]:
        return {
            part: [image for place in places for image in self.members[place]] for part, places in self.places.items()
        }

    def cut(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        import yaml

        values = {key: value for key, value in self.values.items() if key not in _OF_THE_PARENT}
        for part in self.places:
            spelt = self._point_to(part, chosen)
            values[part] = spelt if isinstance(values[part], list) else spelt[0]
        if values == self.values:
            return read_bytes(InputFile(self.path))
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True).encode()

    def _point_to(self, part: str, chosen: Collection[Path]) -> list[str]:
        """The subset's own folders, or the parent's for a part that the subset has nothing of."""
        filled = [place for place in self.places[part] if any(image in chosen for image in self.members[place])]
        inner = [Path(os.path.relpath(place, self.path.parent)).as_posix() for place in filled]
        return inner or list(map(str, self.places[part]))


def _tails(folder: Path, path: Path) -> Iterator[Path]:
    """For a/b/c: folder/a/b/c, folder/b/c and folder/c."""
    names = [name for name in path.parts if name not in (path.anchor, "..")]
    return (folder.joinpath(*names[start:]) for start in range(max(1, len(names))))


def _load(path: Path) -> dict[str, Any]:
    import yaml

    try:
        values = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"Line {mark.line + 1:,} of {path}" if mark else path
        raise CoresetError(f"{place} is not valid YAML. Mend or remove it.") from error
    return values if isinstance(values, dict) else {}


def _names(values: dict[str, Any], path: Path) -> Names:
    names = values.get("names")
    if names is None and isinstance(values.get("nc"), int):
        return {number: str(number) for number in range(values["nc"])}
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    if isinstance(names, dict) and all(str(number).isdecimal() for number in names):
        return {int(number): str(name) for number, name in names.items()}
    raise CoresetError(f'"names" in {path} must list the classes, or map their numbers to them.')
