"""YOLO's format: a label file for each image, a data.yaml of settings, and lists of images such as train.txt.

A label file has one line for each object: the number of its class, and then a box, a polygon or key points. The names
of the classes are in data.yaml, or in a file such as classes.txt.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from coreset.connectors.annotations import (
    Annotations,
    ClassesByImage,
    CopiesByRole,
    DatasetCopy,
    Manifest,
    SidecarsByImage,
    list_folder,
    parse_path,
    read_bytes,
    read_text,
    split_named_by,
    splits_in_path,
)
from coreset.connectors.darknet import DarknetSettings, ImageList, is_darknet_settings, path_endings
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.paths import absolute_path

ClassNames = Mapping[int, str]  # This gives the name of each class by its number.

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# Some tools write the number of the class as a float, such as 1.0 or 1.000000e+00.
_OBJECT_LINE = re.compile(rf"\s*(?P<class_number>\d{{1,9}})(?:\.0*(?:e\+00)?)?(?:\s+{_NUMBER}){{4,}}\s*")
_MAX_PROBED_FILES = 100  # This many text files are read to tell labels from captions.

_SPLIT_KEYS = ("train", "val", "validation", "test")  # These keys of data.yaml say where each split's images are.
_FULL_DATASET_KEYS = ("path", "download")  # These would lead a loader from the subset back to the full dataset.


def read_yolo(
    images: Sequence[Path], sidecars: SidecarsByImage, nearby_files: Sequence[Path]
) -> tuple[Annotations, ClassesByImage]:
    """Return the sidecars with any YOLO manifests, and each image's classes. Other datasets get no classes."""
    label_files = _find_label_files(sidecars)
    settings = [YoloSettings(file, images) for file in nearby_files if label_files and is_yolo_settings(file)]
    class_name_files = [file for file in nearby_files if _holds_class_names(file)] if sidecars else []
    darknet = [DarknetSettings(file, images) for file in nearby_files if label_files and is_darknet_settings(file)]
    class_name_files += [manifest.names_file for manifest in darknet if manifest.names_file]
    if not settings and not darknet and not _look_like_labels(label_files.values()):
        return Annotations(sidecars, class_name_files=class_name_files), {}

    list_files = [file for file in nearby_files if file.suffix == ".txt" and split_named_by(file.stem)]
    image_lists = {file: ImageList(file, set(images)) for file in list_files}
    all_settings: list[DarknetSettings | YoloSettings] = [*darknet, *settings]
    for manifest in all_settings:
        image_lists |= manifest.image_lists
    manifests = [*all_settings, *(image_list for image_list in image_lists.values() if image_list.images)]

    if settings:
        names_by_file = {manifest.path: manifest.class_names for manifest in settings}
    else:
        names_by_file = {file: _read_class_names(file) for file in class_name_files}
    classes = {image: _read_classes(file, names_by_file) for image, file in label_files.items()}
    return Annotations(sidecars, manifests, class_name_files), classes


def _find_label_files(sidecars: SidecarsByImage) -> dict[Path, Path]:
    """Return each image's .txt file. One in a folder named labels is preferred, since another may be a caption."""
    label_files = {}
    for image, files in sidecars.items():
        text_files = [file for file in files if file.suffix.lower() == ".txt"]
        in_labels_folder = [file for file in text_files if "labels" in file.parts and "labels" not in image.parts]
        if text_files:
            label_files[image] = (in_labels_folder or text_files)[0]
    return label_files


def _look_like_labels(files: Collection[Path]) -> bool:
    """Return whether at least half of the files that are not empty start with the line of an object."""
    texts = (read_text(file).strip() for file in files)
    first_lines = [text.splitlines()[0] for text in islice(filter(None, texts), _MAX_PROBED_FILES)]
    object_count = sum(_OBJECT_LINE.fullmatch(line) is not None for line in first_lines)
    return bool(first_lines) and 2 * object_count >= len(first_lines)


def _holds_class_names(file: Path) -> bool:
    return file.name.lower() in ("classes.txt", "labelmap.txt", "_darknet.labels") or file.suffix == ".names"


def _read_class_names(file: Path) -> ClassNames:
    return dict(enumerate(line.strip() for line in read_text(file).rstrip().splitlines()))


def _read_classes(label_file: Path, names_by_file: Mapping[Path, ClassNames]) -> list[str]:
    """Return the classes in a label file, by the names in the nearest file above it, or else by their numbers."""
    numbers = _read_class_numbers(label_file)
    if not names_by_file:
        return [str(number) for number in numbers]
    files_above = [file for file in names_by_file if file.parent in label_file.parents]
    names_file = max(files_above or names_by_file, key=lambda file: len(file.parts))
    names = names_by_file[names_file]
    for number in numbers:
        if number not in names:
            raise CoresetError(
                f"{label_file} has class {number}, which {names_file} does not name. Fix one of the two files."
            )
    return [names[number] for number in numbers]


def _read_class_numbers(label_file: Path) -> list[int]:
    numbers = []
    for line_number, line in enumerate(read_text(label_file).splitlines(), 1):
        if match := _OBJECT_LINE.fullmatch(line):
            numbers.append(int(match["class_number"]))
        elif line.strip():
            raise CoresetError(
                f"Line {line_number:,} of {label_file} is not a YOLO label, "
                "which has a class number and 4 or more coordinates. Fix or remove it."
            )
    return numbers


def is_yolo_settings(file: Path) -> bool:
    """Recognise a data.yaml by its keys, without parsing it."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        return False
    keys = set(re.findall(r"""(?:^|[{,] *)["']?(\w+)["']? *:""", read_text(file), re.MULTILINE))
    return "names" in keys or {"nc", "train"} <= keys


class YoloSettings(Manifest):
    """A data.yaml. It names the classes, and locates each split in folders or in lists of images."""

    def __init__(self, path: Path, images: Sequence[Path]) -> None:
        self.path = path
        self.images = images
        self._settings = _load_yaml(path)
        self.class_names = _class_names_in(self._settings, path)
        self._locations_by_split = {
            split: self._locate_split(split) for split in _SPLIT_KEYS if self._settings.get(split)
        }
        locations = {location for locations in self._locations_by_split.values() for location in locations}
        self.image_lists = {file: ImageList(file, set(images)) for file in sorted(locations) if file.is_file()}
        self._images_by_location = {location: self._images_at(location) for location in locations}

    def _locate_split(self, split: str) -> list[Path]:
        value = self._settings[split]
        entries = value if isinstance(value, list) else [value]
        return [self._locate_entry(split, parse_path(str(entry))) for entry in entries]

    def _locate_entry(self, split: str, entry: Path) -> Path:
        """Return the location as it is declared if that exists, and otherwise try its endings in this file's folder.

        Only held-out images may lie outside this folder. A training folder outside it would be used in place of the
        subset.
        """
        folder = self.path.parent
        declared = absolute_path(folder / parse_path(str(self._settings.get("path") or "")) / entry)
        if declared.exists() and (declared.is_relative_to(folder) or split != "train"):
            return declared
        for candidate in path_endings(folder, entry):
            # Without its split's name, an ending such as "images" could be the folder of another split.
            has_lost_split = splits_in_path(entry) and not splits_in_path(candidate.relative_to(folder))
            if not has_lost_split and candidate.exists():
                return candidate
        return declared

    def _images_at(self, location: Path) -> Sequence[Path]:
        if location in self.image_lists:
            return self.image_lists[location].images
        return [image for image in self.images if image.is_relative_to(location)]

    def images_by_name(self) -> dict[str, Sequence[Path]]:
        return {
            split: [image for location in locations for image in self._images_by_location[location]]
            for split, locations in self._locations_by_split.items()
        }

    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        return self._render({split: self._locations_in_subset(split, chosen) for split in self._locations_by_split})

    def render_part(self, part: DatasetCopy, parts: CopiesByRole, drop: Sequence[str]) -> bytes:
        """Point to the other parts. If one is missing, use the dataset's held-out images, or else the test part."""
        locations = {
            split: [str(path) for path in paths]
            for split, paths in self._locations_by_split.items()
            if split != "train" and all(map(self._holds_only_other_images, paths))
        }
        validation_key = "validation" if "validation" in self._settings and "val" not in self._settings else "val"
        for role, copies in parts.items():
            paths = [copy.path_of(location) for copy in copies for location in self._locations_of(copy.images)]
            relative_paths = [Path(os.path.relpath(path, part.path_of(self.path.parent))).as_posix() for path in paths]
            locations[validation_key if role == "val" else role] = relative_paths
        if validation_key not in locations and "test" in locations:  # YOLO does not train without a validation set.
            locations[validation_key] = locations["test"]
        return self._render(locations)

    def is_unedited_subset(self, file: Path, chosen: Collection[Path]) -> bool:
        """The file of a split's part counts as unedited too, wherever it locates the other parts."""
        if super().is_unedited_subset(file, chosen):
            return True
        written = _load_yaml(file)
        entries = {split: written[split] for split in _SPLIT_KEYS if written.get(split)}
        locations = {split: entry if isinstance(entry, list) else [entry] for split, entry in entries.items()}
        return file.read_bytes() == self._render(locations)

    def _render(self, locations_by_split: Mapping[str, list[str]]) -> bytes:
        import yaml

        settings = {key: value for key, value in self._settings.items() if key not in _FULL_DATASET_KEYS}
        for split in _SPLIT_KEYS:
            if locations := locations_by_split.get(split):
                is_list = len(locations) > 1 or isinstance(settings.get(split), list)
                settings[split] = list(locations) if is_list else locations[0]
            elif settings.get(split):
                del settings[split]
        if settings == self._settings:  # The original bytes keep the file's comments and layout.
            return read_bytes(InputFile(self.path))
        return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode()

    def _holds_only_other_images(self, location: Path) -> bool:
        is_filled = bool(read_text(location).strip() if location.is_file() else list_folder(location))
        return is_filled and not self._images_by_location[location]

    def _locations_of(self, images: Collection[Path]) -> list[Path]:
        """Return the first declared locations that hold these images, or if there are none their folders."""
        remaining = set(images)
        found = []
        for location in (location for locations in self._locations_by_split.values() for location in locations):
            if not remaining.isdisjoint(self._images_by_location[location]):
                found.append(location)
                remaining.difference_update(self._images_by_location[location])
        return found or sorted({image.parent for image in images})

    def _locations_in_subset(self, split: str, chosen: Collection[Path]) -> list[str]:
        """Return the relative locations that hold chosen images. If there are none, point to the full dataset's."""
        locations = self._locations_by_split[split]
        in_use = [path for path in locations if any(image in chosen for image in self._images_by_location[path])]
        if not in_use:
            return [str(path) for path in locations]
        return [Path(os.path.relpath(path, self.path.parent)).as_posix() for path in in_use]


def _load_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        content = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"Line {mark.line + 1:,} of {path}" if mark else path
        raise CoresetError(f"{where} is not valid YAML. Fix or remove it.") from error
    return content if isinstance(content, dict) else {}


def _class_names_in(settings: Mapping[str, object], path: Path) -> ClassNames:
    names = settings.get("names")
    class_count = settings.get("nc")
    if names is None and isinstance(class_count, int):
        return {number: str(number) for number in range(class_count)}
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    if isinstance(names, dict) and all(str(number).isdecimal() for number in names):
        return {int(number): str(name) for number, name in names.items()}
    raise CoresetError(f'"names" in {path} must list the classes, or map their numbers to them.')
