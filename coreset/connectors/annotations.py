"""What the annotation formats of image datasets have in common.

An image's annotations travel with it to the output. A *sidecar* is a file about one image, such as a YOLO label, a
Pascal VOC file or a mask, and is copied whole. A *manifest* describes many images, as a COCO file does, and is cut down
to the chosen ones. This module also reads the names of folders, which may mean a split or a class.

All paths are absolute, with symbolic links left unresolved.
"""

import json
import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.listing import SPLIT_BY_WORD
from coreset.io.paths import IMAGE_SUFFIXES

ClassesByImage = dict[Path, list[str]]  # Each image has the class of every object that is marked in it.
SidecarsByImage = dict[Path, list[Path]]

# Image datasets use one more word for the test split, and by convention call their validation split "val".
_SPLIT_BY_WORD = {word: "val" if split == "validation" else split for word, split in SPLIT_BY_WORD.items()}
_SPLIT_BY_WORD["evaluation"] = "test"

_IMAGES_FOLDER = re.compile(r"images?|imgs?|jpegimages", re.IGNORECASE)
_SIDECARS_FOLDER = re.compile(r"label|annot|anns?$|mask|caption|segment|xmls?$|jsons?$", re.IGNORECASE)


class Manifest(ABC):
    """A file that describes many images."""

    path: Path
    images: Sequence[Path]  # It describes these images.

    @abstractmethod
    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        """Return the file's content for these images alone, without these columns of the table."""

    def is_unedited_subset(self, file: Path, chosen: Collection[Path]) -> bool:
        """Return whether a file still holds what `render_subset` wrote for these images."""
        return file.read_bytes() == self.render_subset(chosen, ())

    def images_by_name(self) -> dict[str, Sequence[Path]]:
        """Return the images under the names that the manifest gives them, which may name splits such as train."""
        return {self.path.stem: self.images}


@dataclass(frozen=True)
class Annotations:
    """All the files that travel with a dataset's images."""

    sidecars: SidecarsByImage = field(default_factory=dict)
    manifests: Sequence[Manifest] = ()
    class_name_files: Sequence[Path] = ()  # These are copied whole.

    @property
    def files(self) -> list[Path]:
        manifest_files = [manifest.path for manifest in self.manifests]
        return list(dict.fromkeys([*all_sidecars(self.sidecars), *manifest_files, *self.class_name_files]))


def all_sidecars(sidecars: SidecarsByImage) -> list[Path]:
    return [file for files in sidecars.values() for file in files]


def parse_path(text: str) -> Path:
    """Parse a path from an annotation, which may have been written on Windows."""
    return Path(text.strip().replace("\\", "/"))


def list_folder(folder: Path) -> list[Path]:
    """Return a folder's entries, without hidden ones and earlier outputs. One that cannot be listed has none."""
    names = os.listdir(folder) if folder.is_dir() and os.access(folder, os.R_OK) else []
    return [folder / name for name in sorted(names) if not name.startswith(".") and ".coreset" not in name]


def read_bytes(source: InputFile) -> bytes:
    return b"".join(source.raw_blocks())


def read_text(path: Path) -> str:
    """Read a small file in UTF-8 or UTF-16, replacing any bytes that are not valid."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CoresetError(f"Cannot read {path}: {error.strerror}.") from error
    is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")


def check_files_exist(manifest_path: Path, files: Sequence[Path]) -> None:
    """Refuse a manifest that names files which are not there."""
    # Unlike Path.is_file, this raises nothing for a name that is too long.
    missing = [file for file in files if not os.path.isfile(file)]  # noqa: PTH113
    if missing:
        others = f" and {len(missing) - 1:,} more that are" if len(missing) > 1 else ", which is"
        raise CoresetError(
            f"{manifest_path} names {missing[0]}{others} not there. Add what is missing, or remove its entry."
        )


def split_named_by(name: str) -> str | None:
    """Return the split, "train", "val" or "test", that a name such as valid or instances_train2017 mentions first."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((_SPLIT_BY_WORD[word] for word in words if word in _SPLIT_BY_WORD), None)


def splits_in_path(path: Path) -> set[str]:
    return {split for name in path.parts if (split := split_named_by(name))}


def is_layout_folder(name: str) -> bool:
    """Return whether a folder of this name, such as images or train2017, lies within a dataset's standard layout."""
    match = re.fullmatch(r"([a-z]+)[-_]?\d*", name.lower())
    is_split = match is not None and match[1] in _SPLIT_BY_WORD
    return is_split or bool(_IMAGES_FOLDER.fullmatch(name))


def splits_and_classes_from_folders(relative_paths: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Return each image's split and its class, by the folders that it lies in. Either is "" where they do not tell.

    Each comes from the topmost level of folders that can hold it.
    """
    folder_names = [path.parts[:-1] for path in relative_paths]
    split_levels = []
    class_levels = []
    for depth in range(max(map(len, folder_names))):
        level = [names[depth] if depth < len(names) else "" for names in folder_names]
        distinct_names = set(level) - {""}
        is_only_layout = len(distinct_names) == 1 and all(map(is_layout_folder, distinct_names))
        if _are_split_names(distinct_names):
            split_levels.append(level)
        elif not is_only_layout:
            class_levels.append(level)
    unknown = [""] * len(relative_paths)
    return split_levels[0] if split_levels else unknown, class_levels[0] if class_levels else unknown


def _are_split_names(names: Collection[str]) -> bool:
    """One such name is not enough, because train is also a vehicle, and test_tube is a class of ImageNet."""
    splits = [split for name in names if (split := split_named_by(name))]
    return len(set(splits)) > 1 and 2 * len(splits) >= len(names)


def splits_from_manifests(images: Sequence[Path], manifests: Sequence[Manifest]) -> list[str]:
    """Return each image's split by the first manifest that lists it, such as train.json or val.json, or else "".

    If the manifests name only one split, no image has any.
    """
    split_by_image: dict[Path, str] = {}
    for manifest in manifests:
        for name, listed in manifest.images_by_name().items():
            if split := split_named_by(name):
                for image in listed:
                    split_by_image.setdefault(image, split)
    splits = [split_by_image.get(image, "") for image in images]
    return splits if len(set(splits) - {""}) > 1 else [""] * len(images)


def find_sidecars(images: Sequence[Path]) -> SidecarsByImage:
    """Find the files that share an image's stem, either beside it or in a parallel folder such as labels.

    Another image beside it is a row of its own. An image in a parallel folder is a mask, and so a sidecar.
    """
    images_by_folder = defaultdict(list)
    for image in images:
        images_by_folder[image.parent].append(image)
    sidecars: SidecarsByImage = {}
    for folder, folder_images in images_by_folder.items():
        beside = [file for file in list_folder(folder) if file.suffix.lower() not in IMAGE_SUFFIXES]
        parallel = [file for parallel_folder in _parallel_folders(folder) for file in list_folder(parallel_folder)]
        sidecars |= _match_by_stem(folder_images, beside + parallel)
    return sidecars


def _parallel_folders(folder: Path) -> Iterator[Path]:
    """For the folder a/images/b, yield folders such as a/labels/b and a/masks/b."""
    images_folder = next((path for path in (folder, *folder.parents) if _IMAGES_FOLDER.fullmatch(path.name)), None)
    if images_folder is None:
        return
    for sibling in list_folder(images_folder.parent):
        if _SIDECARS_FOLDER.match(sibling.name):
            yield sibling / folder.relative_to(images_folder)


def _match_by_stem(images: Sequence[Path], files: Sequence[Path]) -> SidecarsByImage:
    """Both a.txt and a.jpg.json belong to a.jpg."""
    files_by_stem = defaultdict(list)
    for file in filter(Path.is_file, files):
        files_by_stem[file.stem].append(file)
    sidecars = {image: files_by_stem[image.stem] + files_by_stem[image.name] for image in images}
    return {image: matches for image, matches in sidecars.items() if matches}


def classes_from_sidecars(sidecars: SidecarsByImage) -> ClassesByImage:
    """Read the classes in Pascal VOC's XML files and LabelMe's JSON files. The result is empty if no image has any."""
    readers = {".xml": _read_voc_classes, ".json": _read_labelme_classes}
    classes: ClassesByImage = defaultdict(list)
    for image, files in sidecars.items():
        for file in files:
            if read_classes := readers.get(file.suffix.lower()):
                classes[image] += read_classes(file)
    return dict(classes) if any(classes.values()) else {}


def _read_voc_classes(file: Path) -> list[str]:
    content = read_bytes(InputFile(file))
    if b"<annotation" not in content:
        return []
    try:
        names = ElementTree.fromstring(content).findall("object/name")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise CoresetError(f"{file} is not valid XML: {error}. Mend or remove it.") from error
    return [name.text.strip() for name in names if name.text]


def _read_labelme_classes(file: Path) -> list[str]:
    text = read_text(file)
    if '"shapes"' not in text or '"points"' not in text:
        return []
    try:
        return [str(shape["label"]) for shape in json.loads(text)["shapes"]]
    except (ValueError, KeyError, TypeError) as error:
        raise CoresetError(
            f"{file} is not valid LabelMe JSON with a label for each shape. Mend or remove it."
        ) from error
