"""What every kind of annotation comes down to. All paths here are absolute, with links left as they are."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coreset.errors import CoresetError
from coreset.io.files import InputFile

Classes = dict[Path, list[str]]  # for each image, the class of everything that is marked in it
Sidecars = dict[Path, list[Path]]  # for each image, the files that are about it alone


class Document(ABC):
    """A file that describes many images, and is written cut down to the chosen ones."""

    path: Path
    images: Sequence[Path]  # those that it describes

    @abstractmethod
    def cut(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        """The file as it is for these images alone, less these columns of the table."""

    def is_cut(self, file: Path, chosen: Collection[Path]) -> bool:
        """Whether a file is what `cut` gave for these images, with no edit since."""
        return file.read_bytes() == self.cut(chosen, ())

    def groups(self) -> dict[str, Sequence[Path]]:
        """Its images under the names that it gives them, which may be those of parts such as train."""
        return {self.path.stem: self.images}


@dataclass(frozen=True)
class Annotations:
    sidecars: Sidecars = field(default_factory=dict)
    documents: Sequence[Document] = ()
    legends: Sequence[Path] = ()  # files that name the classes, and are copied whole

    @property
    def files(self) -> list[Path]:
        sidecars = (file for files in self.sidecars.values() for file in files)
        return list(dict.fromkeys([*sidecars, *(document.path for document in self.documents), *self.legends]))


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100, as resolve() would follow links out of the data set


def slashed(name: str) -> Path:
    """A path as an annotation spells it, which may be as Windows does."""
    return Path(name.strip().replace("\\", "/"))


def entries(folder: Path) -> list[Path]:
    """What a folder holds, less what is hidden and earlier outputs. One that cannot be listed holds nothing."""
    names = os.listdir(folder) if folder.is_dir() and os.access(folder, os.R_OK) else []
    return [folder / name for name in sorted(names) if not name.startswith(".") and ".coreset" not in name]


def read_bytes(source: InputFile) -> bytes:
    return b"".join(source.raw_blocks())


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CoresetError(f"Cannot read {path}: {error.strerror}.") from error
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def check_present(document: Path, files: Sequence[Path]) -> None:
    if missing := [file for file in files if not os.path.isfile(file)]:  # noqa: PTH113, which takes any name
        others = f" and {len(missing) - 1:,} more that are" if missing[1:] else ", which is"
        raise CoresetError(
            f"{document} names {missing[0]}{others} not there. Add what is missing, or remove its entry."
        )
