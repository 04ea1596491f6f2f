"""COCO's JSON: a list of images, and a list of annotations that point to them by id."""

import json
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from coreset.connectors.annotations.documents import Classes, Document, absolute, entries, read_bytes, slashed
from coreset.connectors.annotations.parts import is_structural, role_of, roles_in
from coreset.errors import CoresetError
from coreset.io.files import InputFile

_FIRST_KEY = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"')
_LIST = re.compile(rb'"(?:images|annotations)"\s*:\s*\[')
_NEXT_OBJECT = re.compile(rb"\}\s*\n\{")  # as in JSON Lines
_PROBED_NAMES = 64
_OF_ANOTHER_PART, _UNRELATED, _OF_ITS_PART, _NAMESAKE, _ITS_OWN = range(5)  # how akin a folder is to a file


def is_coco(file: Path) -> bool:
    """By its words, so that one that is cut off is known for what it was."""
    if file.suffix.lower() != ".json" or not file.is_file():
        return False
    source = InputFile(file)
    start = next(source.raw_blocks(), b"")
    if not _FIRST_KEY.match(start) or _NEXT_OBJECT.search(start) or not _LIST.search(start):
        return False
    content = read_bytes(source)
    return b'"file_name"' in content or (b'"image_id"' in content and b'"category_id"' in content)


class CocoFile(Document):
    """It may take gigabytes once parsed, so it is read again to be written, and not held."""

    def __init__(self, path: Path) -> None:
        self.path, self.source = path, InputFile(path)
        content = self._load()
        try:
            names = [slashed(str(image["file_name"])) for image in content["images"]]
            classes = self._classes_by_id(content)
        except KeyError as error:
            raise CoresetError(f'{path} lacks "{error.args[0]}" where COCO needs it. Mend or remove it.') from error
        except (TypeError, AttributeError) as error:
            raise CoresetError(f"{path} is not laid out as COCO's annotations are. Mend or remove it.") from error
        self.images = _locate(names, path)  # none, if they are nowhere near
        self.classes: Classes = {}
        for image, found in zip(self.images, classes, strict=False):
            self.classes.setdefault(image, []).extend(found)

    def _load(self) -> dict[str, Any]:
        try:
            return json.loads(read_bytes(self.source))
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at').lower()} at character {error.colno:,} of line {error.lineno:,}"
            raise CoresetError(f"{self.path} is not valid JSON: {cause}. Mend or remove it.") from error
        except (ValueError, RecursionError) as error:
            raise CoresetError(f"{self.path} does not read as JSON in UTF-8. Mend or remove it.") from error

    def _classes_by_id(self, content: dict[str, Any]) -> list[list[str]]:
        """For each image in turn. Captions have no category."""
        names = {category["id"]: str(category["name"]) for category in content.get("categories") or ()}
        classes: dict[Any, list[str]] = {image["id"]: [] for image in content["images"]}
        if len(classes) < len(content["images"]):
            raise CoresetError(f"{self.path} gives two images the same id, so their annotations cannot be told apart.")
        for annotation in content.get("annotations") or ():
            found = self._look_up(classes, annotation, "image_id")
            if "category_id" in annotation:
                found.append(self._look_up(names, annotation, "category_id"))
        return list(classes.values())

    def _look_up(self, known: dict[Any, Any], annotation: dict[str, Any], key: str) -> Any:
        if annotation[key] not in known:
            raise CoresetError(
                f"An annotation in {self.path} has the {key} {annotation[key]!r}, which the file does not list. "
                "Mend or remove it."
            )
        return known[annotation[key]]

    def cut(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        content = self._load()
        content["images"] = [
            entry for entry, image in zip(content["images"], self.images, strict=True) if image in chosen
        ]
        ids = {entry["id"] for entry in content["images"]}
        for key, value in content.items():
            if key != "images" and isinstance(value, list):
                content[key] = [entry for entry in value if not _is_of_another_image(entry, ids)]
        return json.dumps(content).encode()


def _is_of_another_image(entry: Any, ids: Collection[Any]) -> bool:
    return isinstance(entry, dict) and "image_id" in entry and entry["image_id"] not in ids


def _locate(names: list[Path], file: Path) -> list[Path]:
    """COCO does not say which folder its names start from, and some tools write those of another machine."""
    folders = _folders_near(file)
    relative = [Path(*name.parts[bool(name.anchor) :]) for name in names]
    for spelt in (relative, [Path(name.name) for name in names]):
        if folder := _best_folder(spelt[:: len(names) // _PROBED_NAMES + 1], folders, file):
            return [absolute(folder / name) for name in spelt]
    return []


def _folders_near(file: Path) -> list[Path]:
    """The file's own folder, the one above a folder of annotations, and two levels below them."""
    tops = [file.parent]
    if re.match("ann|label", file.parent.name, re.IGNORECASE):
        tops.append(file.parent.parent)
    children = [child for top in tops for child in entries(top) if child.is_dir()]
    inner = [inner for child in children if is_structural(child.name) for inner in entries(child) if inner.is_dir()]
    return list(dict.fromkeys([*tops, *children, *inner]))


def _best_folder(names: list[Path], folders: list[Path], file: Path) -> Path | None:
    """Parts often number their images alike, so the folder's name counts before how many of them it holds."""
    ranks = {}
    for folder in folders:
        kinship = _kinship(folder, file)
        held = sum(os.path.isfile(folder / name) for name in names)  # noqa: PTH113, which takes any name
        if held and (kinship != _OF_ANOTHER_PART or held == len(names)):
            ranks[folder] = kinship, held
    best = [folder for folder, rank in ranks.items() if rank == max(ranks.values())]
    if len({(folder / names[0]).resolve() for folder in best}) > 1:
        raise CoresetError(f"The images of {file} may be those in {best[0]} or in {best[1]}. Move it in with its own.")
    return next(iter(best), None)


def _kinship(folder: Path, file: Path) -> int:
    if folder == file.parent:
        return _ITS_OWN
    if folder.name.lower() in file.stem.lower():
        return _NAMESAKE
    role, roles = role_of(file.stem), roles_in(Path(os.path.relpath(folder, file.parent)))
    if not role or not roles:
        return _UNRELATED
    return _OF_ITS_PART if role in roles else _OF_ANOTHER_PART
