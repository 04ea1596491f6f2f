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
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.named_splits import SPLIT_BY_WORD

ClassesByImage = dict[Path, list[str]]  # Each image has the class of every object that is marked in it.
SidecarsByImage = dict[Path, list[Path]]
Content = bytes | Iterator[bytes]  # A file that may be large comes in pieces.

# Image datasets by convention call their validation split "val".
_SPLIT_BY_WORD = {word: "val" if split == "validation" else split for word, split in SPLIT_BY_WORD.items()}

IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "jpegimages", "input"})
# These words of a folder's name, as in JPEGImages or leftImg8bit, tell nothing about what its images show.
_LAYOUT_WORDS = {*IMAGE_WORDS, *_SPLIT_BY_WORD, "jpeg", "jpg", "png", "rgb", "left", "bit", "dir", "original"}


@dataclass(frozen=True)
class DatasetCopy:
    """Some of a dataset's images, in an output folder that mirrors the dataset's root."""

    images: Collection[Path]
    root: Path
    folder: Path

    def path_of(self, original: Path) -> Path:
        return self.folder / os.path.relpath(original, self.root)


CopiesByRole = Mapping[str, Sequence[DatasetCopy]]  # These are a split's parts to "train", "val" and "test" on.


class Manifest(ABC):
    """A file that describes many images."""

    path: Path
    images: Sequence[Path]  # It describes these images.
    is_always_written = False  # By default, it is left out of an output that has none of its images.

    @abstractmethod
    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> Content:
        """Return the file's content for these images alone, without these columns of the table."""

    def render_part(self, part: DatasetCopy, parts: CopiesByRole, drop: Sequence[str]) -> Content:
        """Return the file's content for one part of a split. It may refer to the other parts."""
        return self.render_subset(part.images, drop)

    def is_unedited_subset(self, file: Path, chosen: Collection[Path]) -> bool:
        """Return whether a file still holds what `render_subset` wrote for these images."""
        with file.open("rb") as written:
            pieces = as_pieces(self.render_subset(chosen, ()))
            return all(written.read(len(piece)) == piece for piece in pieces) and not written.read(1)

    def images_by_name(self) -> dict[str, Sequence[Path]]:
        """Return the images under the names that the manifest gives them, which may name splits such as train."""
        return {self.path.stem: self.images}


@dataclass(frozen=True)
class Annotations:
    """All the files that travel with a dataset's images."""

    sidecars: SidecarsByImage = field(default_factory=dict)
    manifests: Sequence[Manifest] = ()
    class_name_files: Sequence[Path] = ()  # These are copied whole.
    class_folders: Sequence[Path] = ()  # These are created even if none of their images is chosen.

    @property
    def files(self) -> list[Path]:
        manifest_files = [manifest.path for manifest in self.manifests]
        return list(dict.fromkeys([*all_sidecars(self.sidecars), *manifest_files, *self.class_name_files]))


def as_pieces(content: Content) -> Iterable[bytes]:
    return [content] if isinstance(content, bytes) else content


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
        others = f" and {len(missing) - 1:,} more, which are" if len(missing) > 1 else ", which is"
        raise CoresetError(f"{manifest_path} lists {missing[0]}{others} missing. Add the file, or remove its entry.")


def words_in(name: str) -> list[str]:
    """Return the words of a name in lower case, without its numbers: "jpeg" and "images" for JPEGImages2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def distinctive_words(name: str) -> set[str]:
    """Return the words of a folder's name that say more than that it holds images, or which split they are."""
    return set(words_in(name)) - _LAYOUT_WORDS


def split_named_by(name: str) -> str | None:
    """Return the split, "train", "val" or "test", that a name such as valid or instances_train2017 mentions first."""
    key, is_partition, _ = name.partition("=")
    words = [] if is_partition and key != "split" else words_in(name)  # mode=night_train is a value, not a split.
    return next((_SPLIT_BY_WORD[word] for word in words if word in _SPLIT_BY_WORD), None)


def splits_in_path(path: Path) -> set[str]:
    return {split for name in path.parts if (split := split_named_by(name))}


def is_layout_folder(name: str) -> bool:
    """Return whether a folder of this name, such as images or train2017, lies within a dataset's standard layout."""
    has_role = bool(split_named_by(name)) or not IMAGE_WORDS.isdisjoint(words_in(name))
    return has_role and not distinctive_words(name)


def find_folder_levels(relative_paths: Sequence[Path]) -> tuple[int | None, int | None]:
    """Return the depths of the topmost folders that name the images' splits and their classes, if any do."""
    folders = {path.parent.parts for path in relative_paths}
    split_depths = []
    class_depths = []
    for depth in range(max(map(len, folders))):
        names = {folder[depth] for folder in folders if depth < len(folder)}
        is_only_layout = len(names) == 1 and all(map(is_layout_folder, names))
        if _are_split_names(names):
            split_depths.append(depth)
        elif not is_only_layout:
            class_depths.append(depth)
    return min(split_depths, default=None), min(class_depths, default=None)


def folder_names_at(depth: int | None, relative_paths: Sequence[Path]) -> list[str]:
    """Return the name of the folder at this depth in each path, or "" where there is none."""
    return [path.parts[depth] if depth is not None and depth < len(path.parts) - 1 else "" for path in relative_paths]


def find_class_folders(root: Path, relative_paths: Sequence[Path], depth: int) -> list[Path]:
    """Return the class folders that an output needs, even if empty, since ImageFolder numbers the classes by them.

    A split that lacks some classes of the fullest one gets those too.
    """
    parents = {root.joinpath(*path.parts[:depth]) for path in relative_paths if depth < len(path.parts) - 1}
    classes_by_parent = {
        parent: {entry.name for entry in list_folder(parent) if entry.is_dir()} for parent in sorted(parents)
    }
    fullest = max(classes_by_parent.values(), key=len)
    if len(fullest) >= len(relative_paths):  # These are folders of single samples, not classes.
        return []
    return [
        parent / name
        for parent, names in classes_by_parent.items()
        for name in sorted(fullest if names <= fullest else names)
    ]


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
        raise CoresetError(f"{file} is not valid XML: {error}. Fix or remove it.") from error
    return [name.text.strip() for name in names if name.text]


def _read_labelme_classes(file: Path) -> list[str]:
    text = read_text(file)
    if '"shapes"' not in text or '"points"' not in text:
        return []
    try:
        return [str(shape["label"]) for shape in json.loads(text)["shapes"]]
    except (ValueError, KeyError, TypeError) as error:
        raise CoresetError(
            f"{file} is not valid LabelMe JSON with a label for each shape. Fix or remove it."
        ) from error
