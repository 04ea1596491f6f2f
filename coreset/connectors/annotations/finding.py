"""A folder of images, opened with whatever annotations lie in it or around it."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from coreset.connectors.annotations import yolo
from coreset.connectors.annotations.coco import CocoFile, is_coco
from coreset.connectors.annotations.documents import Annotations, Classes, Sidecars, absolute, check_present, entries
from coreset.connectors.annotations.metadata import Metadata, is_metadata, label_column, metadata_columns
from coreset.connectors.annotations.parts import is_structural, listed_parts, read_folders, role_of
from coreset.connectors.annotations.sidecars import find_sidecars, marked_classes
from coreset.connectors.annotations.yolo_settings import ImageList, Settings, is_settings
from coreset.connectors.image_folder import IMAGE_SUFFIXES, PART, ImageFolder
from coreset.errors import CoresetError, pluralize
from coreset.io.interop import from_numpy, from_strings
from coreset.io.table import unique_names

File = TypeVar("File", CocoFile, Metadata)


def open_images(folder: Path, files: Sequence[Path]) -> ImageFolder:
    """The image files under a folder. Those that are masks, or that the annotations leave out, are no rows."""
    named = absolute(folder)
    images = list(map(absolute, files))
    sidecars = find_sidecars(images, IMAGE_SUFFIXES)
    nearby = _files_near(named, images, sidecars)
    coco = _describing([CocoFile(file) for file in nearby if is_coco(file)], images, named)
    metadata = _describing([Metadata(file) for file in nearby if is_metadata(file, named)], images, named)
    sidecars = _with_named_files(sidecars, metadata)
    rows = _rows(images, sidecars, [image for file in (*coco, *metadata) for image in file.images])
    annotations, classes = _read_yolo(rows, {image: sidecars[image] for image in rows if image in sidecars}, nearby)
    annotations = replace(annotations, documents=[*coco, *metadata, *annotations.documents])
    table = _table(folder, rows, annotations, _coco_classes(coco) or classes or marked_classes(annotations.sidecars))
    if strays := sorted(set(images) - set(table.paths)):
        note = (
            f"Passed over {pluralize(len(strays), 'image')} that the annotations leave out, such as {strays[0].name}."
        )
        table.notes = [*table.notes, note]
    return table


def open_listed(file: Path) -> ImageFolder | None:
    """The images that a COCO file lists, or None for any other file."""
    if is_settings(file):
        raise CoresetError(f"{file} holds YOLO's settings. Name the data set's folder, or one part's.")
    if not is_coco(file):
        return None
    coco = CocoFile(absolute(file))
    if not coco.images:
        raise _nowhere(coco.path)
    check_present(coco.path, coco.images)
    images = sorted(set(coco.images))
    folder = Path(os.path.commonpath([image.parent for image in images]))
    table = _table(folder, images, Annotations(find_sidecars(images, IMAGE_SUFFIXES), [coco]), _coco_classes([coco]))
    table.name = str(file)
    return table


def _files_near(folder: Path, images: Sequence[Path], sidecars: Sidecars) -> list[Path]:
    """The files that may describe many images. If only a piece of a data set is named, they may lie above it."""
    top = folder
    while is_structural(top.name):
        top = top.parent
    taken = {*images, *(file for files in sidecars.values() for file in files)}
    parents = {file.parent for file in taken}
    folders = {above for parent in parents for above in (parent, *parent.parents) if above.is_relative_to(top)}
    found = [entry for above in sorted(folders) for entry in entries(above) if entry not in taken]
    beside = [entry for entry in found if entry.name.lower() in ("annotations", "labels") and entry not in folders]
    return [file for file in (*found, *(file for other in beside for file in entries(other))) if file.is_file()]


def _describing(files: list[File], images: Sequence[Path], folder: Path) -> list[File]:
    """Those that are about these images, and not only about other parts of the data set."""
    known = set(images)
    about = [file for file in files if not known.isdisjoint(file.images)]
    for file in about:
        check_present(file.path, [image for image in file.images if image not in known])
    lost = [file for file in files if file.path.is_relative_to(folder) and not any(map(os.path.isfile, file.images))]
    if lost and not about:
        raise _nowhere(lost[0].path)
    return about


def _nowhere(file: Path) -> CoresetError:
    return CoresetError(f"None of the images that {file} names is there. Mend each file_name, or move the file.")


def _with_named_files(sidecars: Sidecars, metadata: Sequence[Metadata]) -> Sidecars:
    sidecars = dict(sidecars)
    for file in metadata:
        check_present(file.path, [other for others in file.sidecars.values() for other in others])
        sidecars |= {image: sidecars.get(image, []) + others for image, others in file.sidecars.items() if others}
    return sidecars


def _rows(images: Sequence[Path], sidecars: Sidecars, listed: Sequence[Path]) -> list[Path]:
    """A loader sees only what is listed. A folder that no file speaks of, such as an unlabelled part, stays whole."""
    masks = {file for files in sidecars.values() for file in files if file.suffix.lower() in IMAGE_SUFFIXES}
    wanted = set(listed) or set(sidecars) - masks
    spoken_of = {file.parent for file in (*listed, *masks)}
    return [image for image in images if image in wanted or image.parent not in spoken_of]


def _read_yolo(images: Sequence[Path], sidecars: Sidecars, nearby: Sequence[Path]) -> tuple[Annotations, Classes]:
    labels = yolo.label_files(sidecars)
    settings = [Settings(file, images) for file in nearby if labels and is_settings(file)]
    legends = list(filter(yolo.is_legend, nearby)) if sidecars else []
    if not settings and not yolo.look_like_labels(list(labels.values())):
        return Annotations(sidecars, legends=legends), {}
    lists = {file: ImageList(file, set(images)) for file in nearby if file.suffix == ".txt" and role_of(file.stem)}
    lists |= {path: listed for file in settings for path, listed in file.lists.items()}
    names = {file.path: file.names for file in settings} or {file: yolo.read_legend(file) for file in legends}
    documents = [*settings, *(listed for listed in lists.values() if listed.images)]
    return Annotations(sidecars, documents, legends), yolo.read_classes(labels, names)


def _coco_classes(files: Sequence[CocoFile]) -> Classes:
    classes: Classes = defaultdict(list)
    for file in files:
        for image, names in file.classes.items():
            classes[image] += names
    return classes if any(classes.values()) else {}


def _table(folder: Path, images: Sequence[Path], annotations: Annotations, classes: Classes) -> ImageFolder:
    """The label is the classes that are marked in each image, or else the metadata's, or else the folder's name."""
    parts, folder_classes = read_folders([image.relative_to(absolute(folder)) for image in images])
    parts = parts if any(parts) else listed_parts(images, annotations.documents)
    columns: dict[str, pa.Array] = {}
    if metadata := [file for file in annotations.documents if isinstance(file, Metadata)]:
        cells, gathered = metadata_columns(metadata, images)
        columns, classes = dict(zip(cells.column_names, cells.columns, strict=True)), classes or gathered
    label = label_column(columns)
    if classes:
        label = label or unique_names([*columns, "label"])[-1]
        columns[label] = _lists(classes, images)
    elif any(folder_classes) and not label:
        label = unique_names([*columns, "label"])[-1]
        columns[label] = from_strings(folder_classes)
    if any(parts):
        columns[PART] = from_strings(parts)
    return ImageFolder(folder, images, columns, label, annotations)


def _lists(classes: Classes, images: Sequence[Path]) -> pa.Array:
    distinct = [sorted(set(classes.get(image, ()))) for image in images]
    offsets = np.cumsum([0, *map(len, distinct)], dtype=np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), from_strings([name for names in distinct for name in names]))
