"""Opening an image dataset: finding the annotations in or around its folder, and making columns of them.

The annotations may be in the formats of COCO, YOLO, Pascal VOC, LabelMe or Hugging Face, or only the names of folders.
"""

import os
from collections import ChainMap, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from coreset.connectors.annotations import (
    Annotations,
    ClassesByImage,
    Manifest,
    SidecarsByImage,
    all_sidecars,
    check_files_exist,
    classes_from_sidecars,
    find_class_folders,
    find_folder_levels,
    folder_names_at,
    is_layout_folder,
    list_folder,
    splits_from_manifests,
)
from coreset.connectors.coco import CocoFile, is_coco_file
from coreset.connectors.image_folder import SPLIT_COLUMN, ImageFolder
from coreset.connectors.image_metadata import MetadataFile, align_metadata, find_label_column, is_metadata_file
from coreset.connectors.sidecars import find_sidecars, is_image, is_named_as_mask
from coreset.connectors.voc import IMAGE_SETS_FOLDER, read_image_sets, voc_root
from coreset.connectors.yolo import is_yolo_settings, read_yolo
from coreset.errors import CoresetError, pluralize
from coreset.io.interop import from_numpy, from_strings
from coreset.io.paths import absolute_path
from coreset.io.table import unique_names

SomeManifest = TypeVar("SomeManifest", bound=Manifest)


def open_images(folder: Path, files: Sequence[Path]) -> ImageFolder:
    """Open these image files below a folder. Masks, and images that the annotations leave out, are not rows."""
    root = absolute_path(folder)
    all_images = [absolute_path(file) for file in files]
    sidecars = find_sidecars(all_images)
    nearby_files = _possible_manifests(root, all_images, sidecars)

    all_coco_files = [CocoFile(file) for file in nearby_files if is_coco_file(file)]
    coco_files = _relevant_manifests(all_coco_files, all_images, root)
    metadata_files = [MetadataFile(file) for file in nearby_files if is_metadata_file(file, root)]
    metadata_files = _relevant_manifests(metadata_files, all_images, root)
    manifests = [*coco_files, *metadata_files]
    sidecars = _add_named_sidecars(sidecars, [*coco_files, *metadata_files])

    masks = {*filter(is_image, all_sidecars(sidecars)), *(mask for file in all_coco_files for mask in file.masks)}
    images = _choose_rows(all_images, masks, set(sidecars) - masks, manifests)
    sidecars = {image: sidecars[image] for image in images if image in sidecars}
    annotations, yolo_classes = read_yolo(images, sidecars, nearby_files)
    image_sets = read_image_sets(nearby_files, images)
    annotations = replace(annotations, manifests=[*manifests, *annotations.manifests, *image_sets])
    classes = _merge_classes([_coco_classes(coco_files), yolo_classes, classes_from_sidecars(sidecars)])

    table = _build_table(folder, images, annotations, classes)
    if used_masks := sorted(masks.intersection(table.paths)):
        count = pluralize(len(used_masks), "mask")
        table.notes = [*table.notes, f"Found {count}, such as {used_masks[0].name}. Each is written with its image."]
    if skipped := sorted(set(all_images) - set(table.paths)):
        count = pluralize(len(skipped), "image")
        table.notes = [*table.notes, f"Skipped {count} that the annotations do not list, such as {skipped[0].name}."]
    return table


def open_listed_images(file: Path) -> ImageFolder | None:
    """Open the images that a COCO file or a VOC image set lists. YOLO's settings are refused, and others give None."""
    if is_yolo_settings(file):
        raise CoresetError(f"{file} holds YOLO's settings. Give the dataset's folder, or that of one split.")
    if file.is_file() and (root := voc_root(absolute_path(file))):
        return _open_image_set(file, root)
    if not is_coco_file(file):
        return None
    coco_file = CocoFile(absolute_path(file))
    if not coco_file.images:
        raise _no_images_error(coco_file.path)
    check_files_exist(coco_file.path, coco_file.images)
    images = sorted(set(coco_file.images))
    folder = Path(os.path.commonpath([image.parent for image in images]))
    sidecars = _add_named_sidecars(find_sidecars(images), [coco_file])
    table = _build_table(folder, images, Annotations(sidecars, [coco_file]), _coco_classes([coco_file]))
    table.name = str(file)
    return table


def _open_image_set(file: Path, root: Path) -> ImageFolder | None:
    folders = [folder for folder in list_folder(root) if is_layout_folder(folder.name)]
    images = [image for folder in folders for image in sorted(folder.rglob("*")) if is_image(image)]
    listed = [image for image_set in read_image_sets([absolute_path(file)], images) for image in image_set.images]
    if not listed:
        return None
    table = open_images(root, sorted(listed))
    table.name = str(file)
    return table


def _possible_manifests(folder: Path, images: Sequence[Path], sidecars: SidecarsByImage) -> list[Path]:
    """Return the files that may describe many images. They may lie above a folder such as images/train."""
    dataset_root = folder
    while is_layout_folder(dataset_root.name):
        dataset_root = dataset_root.parent
    known_files = {*images, *all_sidecars(sidecars)}
    searched_folders = {
        ancestor
        for parent in {file.parent for file in known_files}
        for ancestor in (parent, *parent.parents)
        if ancestor.is_relative_to(dataset_root)
    }
    entries = [entry for path in sorted(searched_folders) for entry in list_folder(path) if entry not in known_files]
    annotation_folders = [
        entry for entry in entries if entry.name.lower() in ("annotations", "labels") and entry not in searched_folders
    ]
    for annotation_folder in annotation_folders:
        entries += list_folder(annotation_folder)
    for image_sets_folder in [entry for entry in entries if entry.name.lower() == IMAGE_SETS_FOLDER]:
        entries += [file for task in list_folder(image_sets_folder) for file in (task, *list_folder(task))]
    return [entry for entry in entries if entry.is_file()]


def _relevant_manifests(manifests: list[SomeManifest], images: Sequence[Path], folder: Path) -> list[SomeManifest]:
    """Return the manifests that describe some of these images, and not only other splits of the dataset.

    If there are none, a manifest within the folder whose images are all missing is refused.
    """
    known_images = set(images)
    relevant = [manifest for manifest in manifests if not known_images.isdisjoint(manifest.images)]
    for manifest in relevant:
        check_files_exist(manifest.path, [image for image in manifest.images if image not in known_images])
    if not relevant:
        for manifest in manifests:
            if manifest.path.is_relative_to(folder) and not any(map(os.path.isfile, manifest.images)):
                raise _no_images_error(manifest.path)
    return relevant


def _no_images_error(manifest_path: Path) -> CoresetError:
    return CoresetError(f"All the images that {manifest_path} lists are missing. Fix each file_name, or move the file.")


def _add_named_sidecars(sidecars: SidecarsByImage, manifests: Sequence[CocoFile | MetadataFile]) -> SidecarsByImage:
    """Return the sidecars together with the files that the manifests name beside each image."""
    combined = dict(sidecars)
    for manifest in manifests:
        check_files_exist(manifest.path, all_sidecars(manifest.sidecars))
        for image, files in manifest.sidecars.items():
            if files:
                combined[image] = combined.get(image, []) + files
    return combined


def _choose_rows(
    images: Sequence[Path], masks: set[Path], owners: set[Path], manifests: Sequence[Manifest]
) -> list[Path]:
    """Return the images that a data loader would see. The `owners` have sidecars, and are not masks.

    In a folder that the manifests mention, those are the images that they list. Elsewhere they are all but the masks,
    including any whose own image is missing.
    """
    listed = {image for manifest in manifests for image in manifest.images}
    listed_folders, mask_folders, owner_folders = ({file.parent for file in files} for files in (listed, masks, owners))

    def is_row(image: Path) -> bool:
        if image.parent in listed_folders:
            return image in listed
        if image.parent in mask_folders:
            return image.parent in owner_folders and image not in masks and not is_named_as_mask(image)
        return True

    return list(filter(is_row, images))


def _merge_classes(sources: Sequence[ClassesByImage]) -> ClassesByImage:
    """Merge the classes, preferring the source that covers the most images, since each may name them differently."""
    return dict(ChainMap(*sorted(sources, key=len, reverse=True)))


def _coco_classes(coco_files: Sequence[CocoFile]) -> ClassesByImage:
    """Combine the classes from all the files. The result is empty if no image has any, as with captions."""
    classes: ClassesByImage = defaultdict(list)
    for coco_file in coco_files:
        for image, names in coco_file.classes.items():
            classes[image] += names
    return dict(classes) if any(classes.values()) else {}


def _build_table(
    folder: Path, images: Sequence[Path], annotations: Annotations, classes: ClassesByImage
) -> ImageFolder:
    """Make the columns. The label is the classes of an image's objects, or else the metadata's, or else its folder."""
    root = absolute_path(folder)
    relative_paths = [image.relative_to(root) for image in images]
    split_depth, class_depth = find_folder_levels(relative_paths)
    splits, folder_classes = folder_names_at(split_depth, relative_paths), folder_names_at(class_depth, relative_paths)
    if not any(splits):
        splits = splits_from_manifests(images, annotations.manifests)

    metadata_files = [manifest for manifest in annotations.manifests if isinstance(manifest, MetadataFile)]
    columns, metadata_classes = align_metadata(metadata_files, images) if metadata_files else ({}, {})
    classes = classes or metadata_classes

    label = find_label_column(columns)
    unused_label_name = unique_names([*columns, "label"])[-1]
    if classes:
        label = label or unused_label_name
        columns[label] = _class_lists(classes, images)
    elif any(folder_classes) and not label:
        label = unused_label_name
        columns[label] = from_strings(folder_classes)
    if class_depth is not None and not classes:
        annotations = replace(annotations, class_folders=find_class_folders(root, relative_paths, class_depth))
    if any(splits):
        columns[SPLIT_COLUMN] = from_strings(splits)
    return ImageFolder(folder, images, columns, label, annotations)


def _class_lists(classes: ClassesByImage, images: Sequence[Path]) -> pa.Array:
    """Return a column that holds the sorted list of each image's distinct classes."""
    lists = [sorted(set(classes.get(image, ()))) for image in images]
    offsets = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), from_strings([name for names in lists for name in names]))
