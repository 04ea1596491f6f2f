"""Files of an image's own stem: beside it, or in a folder such as labels that mirrors the one named images."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from coreset.connectors.annotations.documents import Classes, Sidecars, entries, read_bytes, read_text
from coreset.connectors.annotations.parts import IMAGES_FOLDER
from coreset.errors import CoresetError
from coreset.io.files import InputFile

_MIRROR = re.compile(r"label|annot|anns?$|mask|caption|segment|xmls?$|jsons?$", re.IGNORECASE)


def find_sidecars(images: Sequence[Path], image_suffixes: Collection[str]) -> Sidecars:
    """An image beside another of its stem is a row of its own. In a mirror it is a sidecar: a mask."""
    by_folder = defaultdict(list)
    for image in images:
        by_folder[image.parent].append(image)
    sidecars: Sidecars = {}
    for folder, members in by_folder.items():
        beside = [file for file in entries(folder) if file.suffix.lower() not in image_suffixes]
        mirrored = [file for mirror in _mirrors(folder) for file in entries(mirror)]
        sidecars |= _pair(members, beside + mirrored)
    return sidecars


def _mirrors(folder: Path) -> Iterator[Path]:
    """For a/images/b, such folders as a/labels/b."""
    if top := next((above for above in (folder, *folder.parents) if IMAGES_FOLDER.fullmatch(above.name)), None):
        yield from (other / folder.relative_to(top) for other in entries(top.parent) if _MIRROR.match(other.name))


def _pair(images: Sequence[Path], files: Sequence[Path]) -> Sidecars:
    """Both a.txt and a.jpg.json belong to a.jpg."""
    by_stem = defaultdict(list)
    for file in filter(Path.is_file, files):
        by_stem[file.stem].append(file)
    return {image: found for image in images if (found := by_stem[image.stem] + by_stem[image.name])}


def marked_classes(sidecars: Sidecars) -> Classes:
    """The classes in Pascal VOC's XML files and in LabelMe's JSON files, or nothing if no image has any."""
    readers = {".xml": _voc_classes, ".json": _labelme_classes}
    classes: Classes = defaultdict(list)
    for image, files in sidecars.items():
        for file in files:
            if reader := readers.get(file.suffix.lower()):
                classes[image] += reader(file)
    return dict(classes) if any(classes.values()) else {}


def _voc_classes(file: Path) -> list[str]:
    content = read_bytes(InputFile(file))
    if b"<annotation" not in content:
        return []
    try:
        names = ElementTree.fromstring(content).findall("object/name")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise CoresetError(f"{file} is not valid XML: {error}. Mend or remove it.") from error
    return [name.text.strip() for name in names if name.text]


def _labelme_classes(file: Path) -> list[str]:
    text = read_text(file)
    if '"shapes"' not in text or '"points"' not in text:
        return []
    try:
        return [str(shape["label"]) for shape in json.loads(text)["shapes"]]
    except (ValueError, KeyError, TypeError) as error:
        raise CoresetError(
            f"{file} is not valid LabelMe JSON with a label for each shape. Mend or remove it."
        ) from error
