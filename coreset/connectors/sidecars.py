"""Finding the files that belong to one image each: its labels, its caption and its masks.

They lie beside the image, or in a *mirror*: a folder that is laid out like that of the images, as labels/train is like
images/train. A label or a caption has the image's stem. A mask's name may add to that stem, or replace the words that
all the images' names share, as 21_mask.png does for 21_sat.jpg.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

from coreset.connectors.annotations import (
    IMAGE_WORDS,
    SidecarsByImage,
    distinctive_words,
    list_folder,
    split_named_by,
    words_in,
)
from coreset.errors import CoresetError
from coreset.io.paths import IMAGE_SUFFIXES

Words = tuple[str, ...]
ListFolder = Callable[[Path], list[Path]]

_MIRROR_NAME = re.compile(
    r"label(?!l?ed)|annot|mask(?!ed)|caption|segment|panoptic|trimap|pixelmap|ground ?truth"
    r"|\b(ann|gt|gtfine|gtcoarse|seg|xml|json)s?\b"
)
# A folder of images that has a mirror may go by these words too.
_IMAGE_FOLDER_WORDS = {*IMAGE_WORDS, "photos", "pictures", "frames", "tiles", "patches", "scans", "rgb"}
_MASK_WORDS = {"mask", "masks", "segmentation"}
# These mark a mask only in a lossless format, since a JPEG named bottle_label is a photograph.
_WEAK_MASK_WORDS = {"seg", "gt", "label", "labels", "annotation", "trimap"}
_LOSSY_SUFFIXES = (".jpg", ".jpeg")


def find_sidecars(images: Sequence[Path]) -> SidecarsByImage:
    """Return the sidecars of those images that have any. Some of the given images may prove to be others' masks."""
    listing = cache(list_folder)
    wanted = set(images)
    folders = dict.fromkeys(image.parent for image in images)
    sidecars: SidecarsByImage = defaultdict(list)
    for folder in folders:
        folder_images = [file for file in listing(folder) if is_image(file)]
        beside = [file for file in listing(folder) if not is_image(file)]
        index = _ImageIndex(folder_images)
        pairs = [*index.match_by_stem(beside), *index.match_masks_beside()]
        for mirror in _mirrors(folder, listing):
            in_mirror = index.match_in_mirror(listing(mirror))
            if not in_mirror and mirror in folders and "mask" in mirror.name.lower():
                raise CoresetError(
                    f"No mask in {mirror} is named after an image in {folder}. "
                    "Start each mask's name with its image's, or give only the folder of images."
                )
            pairs += in_mirror
        for image, file in pairs:
            if image in wanted:
                sidecars[image].append(file)
    return dict(sidecars)


def is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def is_mirror_name(name: str) -> bool:
    """Return whether a folder of this name, such as labels or train_masks, holds annotations."""
    return bool(_MIRROR_NAME.search(" ".join(words_in(name))))


def is_named_as_mask(image: Path) -> bool:
    return _mask_word_position(image) is not None


def _mask_word_position(image: Path) -> int | None:
    mask_words = _MASK_WORDS if image.suffix.lower() in _LOSSY_SUFFIXES else _MASK_WORDS | _WEAK_MASK_WORDS
    return next((position for position, word in enumerate(_stem_words(image)) if word in mask_words), None)


def _stem_words(file: Path) -> Words:
    """Split a stem into runs of letters and runs of digits. Words such as "img" tell no image from another."""
    return tuple(word for word in re.findall(r"[^\W\d_]+|\d+", file.stem.lower()) if word not in IMAGE_WORDS)


def _mirrors(folder: Path, listing: ListFolder) -> Iterator[Path]:
    """For the folder a/images/b, yield folders such as a/labels/b, a/masks/b and a/annotations/trimaps/b."""
    for mirrored in (folder, *folder.parents):
        has_role = split_named_by(mirrored.name) or not _IMAGE_FOLDER_WORDS.isdisjoint(words_in(mirrored.name))
        if not has_role or is_mirror_name(mirrored.name):
            continue
        below = folder.relative_to(mirrored)
        for sibling in _annotation_folders(mirrored.parent, listing):
            for candidate in (sibling, *_annotation_folders(sibling, listing)):
                name = " ".join(candidate.relative_to(mirrored.parent).parts)
                if _is_mirror_of(name, mirrored.name, has_subfolders=bool(below.parts)):
                    yield candidate / below


def _annotation_folders(parent: Path, listing: ListFolder) -> list[Path]:
    return [entry for entry in listing(parent) if not entry.suffix[1:].isalpha() and is_mirror_name(entry.name)]


def _is_mirror_of(name: str, images_name: str, has_subfolders: bool) -> bool:
    """Return whether annotations in a folder of this name are about those images, and not about another split's."""
    if not distinctive_words(images_name) - _IMAGE_FOLDER_WORDS <= set(words_in(name)):
        return False
    images_split, split = split_named_by(images_name), split_named_by(name)
    if not images_split or split:
        return images_split in (None, split)
    # Splits often number their images alike, so a folder that names no split needs some other tie to these.
    is_among_classes = images_name.lower() == "train" and words_in(name)[-1] == "mask"  # Both are objects too.
    is_training_images = images_split == "train" and not is_among_classes
    return name.lower().startswith(images_name.lower()) or is_training_images or has_subfolders


class _ImageIndex:
    """The images of one folder, by the names under which their sidecars may know them."""

    def __init__(self, images: Sequence[Path]) -> None:
        self._images = images
        self._by_name = defaultdict(list)
        for image in images:
            self._by_name[image.stem].append(image)
            self._by_name[image.name].append(image)

    def match_by_stem(self, files: Sequence[Path]) -> list[tuple[Path, Path]]:
        """Pair images with files. Both a.txt and a.jpg.json belong to a.jpg."""
        return [(image, file) for file in files for image in self._by_name.get(file.stem, ()) if file.is_file()]

    def match_in_mirror(self, files: Sequence[Path]) -> list[tuple[Path, Path]]:
        """A mask with no image's stem belongs to the image that shares the longest run of its words."""
        pairs = self.match_by_stem(files)
        masks = [file for file in files if is_image(file) and file.stem not in self._by_name]
        if masks:
            by_words = _index_by_words(self._images, trim_start=True, trim_end=True)
            for mask in masks:
                owners = next((by_words[run] for run in _runs(_stem_words(mask)) if run in by_words), ())
                pairs += [(image, mask) for image in owners]
        if not pairs and len(self._images) == 1:  # A folder for each sample may hold a mask for each of its objects.
            return [(self._images[0], mask) for mask in masks]
        return pairs

    def match_masks_beside(self) -> list[tuple[Path, Path]]:
        """An image among the others is a mask if its name says so, and the rest of that name is another image's."""
        positions = {image: _mask_word_position(image) for image in self._images}
        masks = {image: position for image, position in positions.items() if position is not None}
        if not masks:
            return []
        others = [image for image in self._images if image not in masks]
        whole, trimmed = _index_by_words(others), _index_by_words(others, trim_end=True)
        pairs = []
        for mask, position in masks.items():
            words = _stem_words(mask)
            by_words = whole if mask.suffix.lower() in _LOSSY_SUFFIXES else trimmed
            owners = by_words.get(words[:position] + words[position + 1 :]) or by_words.get(words[:position], [])
            pairs += [(image, mask) for image in owners]
        return pairs


def _index_by_words(
    images: Sequence[Path], trim_start: bool = False, trim_end: bool = False
) -> dict[Words, list[Path]]:
    """Index images by their stems' words, and if asked also without those that all of them start or end with."""
    names = [_stem_words(image) for image in images]
    start = _count_shared_start(names) if trim_start else 0
    end = _count_shared_start([words[::-1] for words in names]) if trim_end else 0
    index = defaultdict(list)
    for image, words in zip(images, names, strict=True):
        for key in {words, words[: len(words) - end], words[start : len(words) - end]} - {()}:
            index[key].append(image)
    return dict(index)


def _count_shared_start(names: Sequence[Words]) -> int:
    """Count the words that all the names start with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))


def _runs(words: Words) -> Iterator[Words]:
    """Yield every run of consecutive words: the longest first, and of those the earliest."""
    for length in range(len(words), 0, -1):
        for start in range(len(words) - length + 1):
            yield words[start : start + length]
