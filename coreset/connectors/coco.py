"""COCO's JSON format: a list of images, and a list of annotations that refer to them by id."""

import codecs
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import TypeVar

from coreset.connectors.annotations import (
    ClassesByImage,
    Manifest,
    SidecarsByImage,
    is_layout_folder,
    list_folder,
    parse_path,
    split_named_by,
    splits_in_path,
)
from coreset.connectors.sidecars import is_mirror_name
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.json_layouts import JsonObject
from coreset.io.json_stream import SpilledArray, encode_document, load_document
from coreset.io.paths import absolute_path

Value = TypeVar("Value")

_OBJECT_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"')
_COCO_LIST = re.compile(rb'"(?:images|annotations)"\s*:\s*\[')
_JSON_LINES_BOUNDARY = re.compile(rb"\}\s*\n\{")
_MAX_PROBED_IMAGES = 64  # To find the images' folder, at most this many of them are looked for in each candidate.


def is_coco_file(file: Path) -> bool:
    """Recognise a COCO file by its keys, without parsing it, so that a truncated one is still reported as COCO."""
    if file.suffix.lower() != ".json" or not file.is_file():
        return False
    source = InputFile(file)
    start = next(source.raw_blocks(), b"")
    if not _OBJECT_START.match(start) or _JSON_LINES_BOUNDARY.search(start) or not _COCO_LIST.search(start):
        return False
    found: set[bytes] = set()
    previous = b""
    for block in source.raw_blocks():
        text = previous[-16:] + block
        found.update(key for key in (b'"file_name"', b'"image_id"', b'"category_id"') if key in text)
        if b'"file_name"' in found or len(found) == 2:
            return True
        previous = block
    return False


class CocoFile(Manifest):
    """A COCO file. Once parsed it may take gigabytes, so its long lists are kept in temporary files.

    `images` is empty if the images cannot be found near the file. The masks of a panoptic file are `sidecars`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._source = InputFile(path)
        content = self._content = self._load()
        try:
            names = [parse_path(str(image["file_name"])) for image in content["images"]]
            classes_per_entry, mask_names = self._read_annotations(content)
        except KeyError as error:
            raise CoresetError(f'{path} lacks "{error.args[0]}", which COCO requires. Fix or remove it.') from error
        except (TypeError, AttributeError) as error:
            raise CoresetError(f"{path} does not follow the COCO format. Fix or remove it.") from error
        folders = _candidate_folders(path)
        mask_folders = [folder for folder in folders if mask_names and _may_hold_masks(folder, path)]
        self.images = _locate_images(names, [folder for folder in folders if folder not in mask_folders], path)
        self.masks = _locate_images(list(mask_names.values()), mask_folders, path)
        if self.images and mask_names and not self.masks:
            raise CoresetError(f"All the masks that {path} lists are missing. Put them in {path.with_suffix('')}.")
        self.sidecars: SidecarsByImage = {}
        if self.images:
            self.sidecars = {self.images[entry]: [mask] for entry, mask in zip(mask_names, self.masks, strict=True)}
        self.classes: ClassesByImage = {}
        for image, classes in zip(self.images, classes_per_entry, strict=False):
            self.classes.setdefault(image, []).extend(classes)

    def _load(self) -> JsonObject:
        try:
            return load_document(lambda: codecs.iterdecode(self._source.raw_blocks(), "utf-8-sig"), str(self.path))
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at').lower()} at character {error.colno:,} of line {error.lineno:,}"
            raise CoresetError(f"{self.path} is not valid JSON: {cause}. Fix or remove it.") from error
        except CoresetError:
            raise
        except (ValueError, RecursionError) as error:
            raise CoresetError(f"{self.path} is not valid JSON in UTF-8. Fix or remove it.") from error

    def _read_annotations(self, content: JsonObject) -> tuple[list[list[str]], dict[int, Path]]:
        """Return the classes of each entry in the list of images, and any panoptic masks by those positions."""
        name_by_id = {category["id"]: str(category["name"]) for category in content.get("categories") or ()}
        position_by_id = {image["id"]: position for position, image in enumerate(content["images"])}
        if len(position_by_id) < len(content["images"]):
            raise CoresetError(f"{self.path} gives two images the same id. Give each image an id of its own.")
        classes: list[list[str]] = [[] for _ in position_by_id]
        mask_names = {}
        for annotation in content.get("annotations") or ():
            position = self._follow_id(annotation, "image_id", position_by_id)
            for segment in annotation.get("segments_info", [annotation]):  # A panoptic annotation has many.
                if "category_id" in segment:  # A caption has no category.
                    classes[position].append(self._follow_id(segment, "category_id", name_by_id))
            if "segments_info" in annotation and "file_name" in annotation:
                mask_names[position] = parse_path(str(annotation["file_name"]))
        return classes, mask_names

    def _follow_id(self, annotation: JsonObject, key: str, values_by_id: Mapping[object, Value]) -> Value:
        if annotation[key] not in values_by_id:
            raise CoresetError(
                f"An annotation in {self.path} has the {key} {annotation[key]!r}, which the file does not list. "
                "Fix or remove it."
            )
        return values_by_id[annotation[key]]

    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> Iterator[bytes]:
        self._source.check_unchanged()
        content = dict(self._content)
        entries = zip(content["images"], self.images, strict=True)
        content["images"] = [entry for entry, image in entries if image in chosen]
        chosen_ids = {entry["id"] for entry in content["images"]}
        for key, value in content.items():
            if key != "images" and isinstance(value, list | SpilledArray):
                content[key] = (entry for entry in value if not _refers_to_other_image(entry, chosen_ids))
        return map(str.encode, encode_document(content, json.dumps))


def _may_hold_masks(folder: Path, coco_path: Path) -> bool:
    """By convention, the masks of panoptic_val.json are in the folder panoptic_val."""
    is_conventional = folder == coco_path.with_suffix("") and not is_layout_folder(folder.name)
    is_among_annotations = folder.parent == coco_path.parent and is_mirror_name(folder.parent.name)
    return folder != coco_path.parent and (is_conventional or is_among_annotations or is_mirror_name(folder.name))


def _refers_to_other_image(entry: object, chosen_ids: Collection[object]) -> bool:
    return isinstance(entry, dict) and "image_id" in entry and entry["image_id"] not in chosen_ids


def _locate_images(names: list[Path], folders: list[Path], coco_path: Path) -> list[Path]:
    """Return the path of each named image, or nothing if none of these folders holds them.

    COCO does not say which folder its names are relative to, and some tools write another machine's absolute paths.
    So the whole names are tried first, and then their last parts alone.
    """
    whole_names = [name.relative_to(name.anchor) for name in names]
    base_names = [Path(name.name) for name in names]
    step = len(names) // _MAX_PROBED_IMAGES + 1
    for relative_names in (whole_names, base_names):
        if folder := _best_folder(relative_names[::step], folders, coco_path):
            return [absolute_path(folder / name) for name in relative_names]
    return []


def _candidate_folders(coco_path: Path) -> list[Path]:
    """Return the file's folder, its parent if that is a folder of annotations, and up to two levels below them."""
    roots = [coco_path.parent]
    if re.match("ann|label", coco_path.parent.name, re.IGNORECASE):
        roots.append(coco_path.parent.parent)
    children = [child for root in roots for child in _subfolders(root)]
    grandchildren = [folder for child in children if is_layout_folder(child.name) for folder in _subfolders(child)]
    return list(dict.fromkeys([*roots, *children, *grandchildren]))


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in list_folder(folder) if entry.is_dir()]


class _Affinity(IntEnum):
    """How strongly the name and position of a folder suggest that it holds the images of a COCO file."""

    OTHER_SPLIT = 0
    UNRELATED = 1
    SAME_SPLIT = 2
    NAMED_IN_FILE_NAME = 3
    HOLDS_THE_FILE = 4


def _affinity(folder: Path, coco_path: Path) -> _Affinity:
    if folder == coco_path.parent:
        return _Affinity.HOLDS_THE_FILE
    if folder.name.lower() in coco_path.stem.lower():
        return _Affinity.NAMED_IN_FILE_NAME
    file_split = split_named_by(coco_path.stem)
    folder_splits = splits_in_path(Path(os.path.relpath(folder, coco_path.parent)))
    if not file_split or not folder_splits:
        return _Affinity.UNRELATED
    return _Affinity.SAME_SPLIT if file_split in folder_splits else _Affinity.OTHER_SPLIT


def _best_folder(names: list[Path], folders: list[Path], coco_path: Path) -> Path | None:
    """Choose the folder that holds these images, and refuse a tie.

    Splits often number their images alike, so affinity counts before the number of names that a folder holds.
    """
    scores = {}
    for folder in folders:
        affinity = _affinity(folder, coco_path)
        # Unlike Path.is_file, this raises nothing for a name that is too long.
        present = sum(os.path.isfile(folder / name) for name in names)  # noqa: PTH113
        if present and (affinity != _Affinity.OTHER_SPLIT or present == len(names)):
            scores[folder] = (affinity, present)
    if not scores:
        return None
    best_score = max(scores.values())
    best = [folder for folder, score in scores.items() if score == best_score]
    if len({(folder / names[0]).resolve() for folder in best}) > 1:
        raise CoresetError(
            f"The images of {coco_path} may be those in {best[0]} or in {best[1]}. Move it into the right folder."
        )
    return best[0]
