"""What the names of folders and files mean: a part such as train, a place for images, or a class."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from coreset.connectors.annotations.documents import Document

IMAGES_FOLDER = re.compile(r"images?|imgs?|jpegimages", re.IGNORECASE)

_ROLES = {"train": "train(ing)?", "val": "val(id(ation)?)?|dev", "test": "test(ing)?|eval(uation)?"}


def role_of(name: str) -> str | None:
    """The part that a name such as valid or instances_train2017 speaks of."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((role for word in words for role, pattern in _ROLES.items() if re.fullmatch(pattern, word)), None)


def roles_in(path: Path) -> set[str]:
    return {role for name in path.parts if (role := role_of(name))}


def is_structural(name: str) -> bool:
    """Whether a folder of this name is a piece of a data set, such as images or train2017, and not a whole one."""
    is_part = any(re.fullmatch(rf"({pattern})[-_]?\d*", name.lower()) for pattern in _ROLES.values())
    return is_part or bool(IMAGES_FOLDER.fullmatch(name))


def read_folders(inner: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Each image's part and class by the folders that it lies in. Either is "" where they do not tell."""
    folders = [path.parts[:-1] for path in inner]
    depths = range(max(map(len, folders)))
    levels = [[names[depth] if depth < len(names) else "" for names in folders] for depth in depths]
    parts = [level for level in levels if _are_parts(set(level) - {""})]
    classes = [level for level in levels if level not in parts and not _is_container(set(level) - {""})]
    nothing = [""] * len(inner)
    return next(iter(parts), nothing), next(iter(classes), nothing)


def _are_parts(names: Collection[str]) -> bool:
    """One name is not enough: train is also a vehicle, and test_tube a class of ImageNet."""
    roles = [role for name in names if (role := role_of(name))]
    return len(set(roles)) > 1 and 2 * len(roles) >= len(names)


def _is_container(names: Collection[str]) -> bool:
    return len(names) == 1 and all(map(is_structural, names))


def listed_parts(images: Sequence[Path], documents: Sequence[Document]) -> list[str]:
    """Each image's part by the files that list it, such as train.json and val.json, or "" if none does."""
    parts: dict[Path, str] = {}
    for document in documents:
        for name, members in document.groups().items():
            if role := role_of(name):
                parts = dict.fromkeys(members, role) | parts
    found = [parts.get(image, "") for image in images]
    return found if len(set(found) - {""}) > 1 else [""] * len(images)
