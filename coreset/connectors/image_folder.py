"""A folder of images with their annotations. The images are listed and copied here, never decoded."""

import filecmp
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.connectors.annotations.documents import Annotations, absolute
from coreset.errors import CoresetError
from coreset.io.arrow import ArrowTable
from coreset.io.atomic import atomic_file, check_parent_folder, narrowest_mode, scratch_beside, writing_errors
from coreset.io.convert import write_delimited
from coreset.io.files import InputFile
from coreset.io.interop import ArrowArray, from_numpy, from_strings
from coreset.io.table import IMAGE_PATHS_KEY, ExtraColumns

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"})

PART = "part"  # the column that says which of train, val and their like an image is in

_LISTING = "coreset.csv"  # holds a folder's extra columns, such as weights


class ImageFolder(ArrowTable):
    format = "folder of images"
    suffix = ""

    def __init__(
        self,
        folder: Path,
        images: Sequence[Path],
        columns: Mapping[str, ArrowArray],
        label: str | None,
        annotations: Annotations,
    ) -> None:
        self.name, self.folder, self.label = str(folder), absolute(folder), label
        self.images, self.annotations = images, annotations
        self.paths = [*images, *annotations.files]
        # An output has the layout of this folder, which is above the named one if annotations are.
        self.root = Path(os.path.commonpath({self.folder, *(file.parent for file in annotations.files)}))
        names = [str(path) for path in images]
        if odd := [name for name in names if name.encode(errors="replace").decode() != name]:
            raise CoresetError(f"The name of {odd[0]!a} is not UTF-8. Rename the file.")
        data = pa.table(
            [from_strings(names)], pa.schema([pa.field("path", pa.string(), metadata={IMAGE_PATHS_KEY: "1"})])
        )
        for name, cells in columns.items():
            data = data.append_column(name, cells)
        super().__init__(data)
        self.splits = sorted(set(columns[PART].to_pylist()) - {""}) if PART in columns else []
        if self.splits:
            self.notes = [
                f"It has the parts {', '.join(self.splits)}. They are no classes, and an image stays in its own."
            ]

    def fingerprint_parts(self) -> Iterator[Any]:
        for path in self.images:
            source = InputFile(path)
            yield repr((str(path.relative_to(self.folder)), source.stamp[0])).encode()
            yield from source.raw_blocks()
        if self.schema.names[1:]:
            yield from ArrowTable(self.data.drop_columns("path")).fingerprint_parts()

    def check_target(self, target: Path, force: bool) -> None:
        """Refuse a folder that overlaps the input, or that holds anything but an earlier output."""
        with writing_errors(target):
            real = target.resolve()
            is_inside = real.is_relative_to(self.folder.resolve()) and ".coreset" not in real.suffixes
            holds_input = target.exists() and any(path.resolve().is_relative_to(real) for path in self.paths)
            if is_inside or holds_input:
                raise CoresetError(f"{target} overlaps the input, which is never written to. Name another folder.")
            check_parent_folder(target)
            if target.exists() and not target.is_dir():
                raise CoresetError(f"{target} is a file. Name a folder, or a .txt or .csv file for a list of paths.")
            files = [
                Path(folder, name) for folder, inner, names in os.walk(real) for name in names + _links(folder, inner)
            ]
            if files and not force:
                raise CoresetError(f"{target} exists. Add --force to replace it.")
            if foreign := next(self._foreign(files, real), None):
                raise CoresetError(f"{target} holds other files, such as {foreign.name}. Name another folder.")

    def _foreign(self, files: Sequence[Path], target: Path) -> Iterator[Path]:
        """The files that no earlier output would hold. An annotation that was edited there is one of them."""
        originals = {self.root / file.relative_to(target): file for file in files}
        documents = {document.path: document for document in self.annotations.documents}
        chosen = originals.keys() & self.images
        for original, file in originals.items():
            if original in documents and file.is_file():
                is_ours = documents[original].is_cut(file, chosen)
            else:
                is_ours = self._is_copy(file, file.relative_to(target))
            if not is_ours:
                yield file

    def _is_copy(self, file: Path, inner: Path) -> bool:
        original = self.root / inner
        if str(inner) == _LISTING and file.is_file():
            return file.read_bytes().startswith(b"path,")
        return original.is_file() and file.is_file() and filecmp.cmp(original, file, shallow=False)

    def write_folder(
        self, rows: IntArray, target: Path, link: bool, extra: ExtraColumns, drop: Sequence[str] = ()
    ) -> None:
        images = [self.images[row] for row in rows.tolist()]
        target = target.resolve()
        scratch, old = scratch_beside(target), scratch_beside(target)
        try:
            with writing_errors(target):
                scratch.mkdir(narrowest_mode([self.folder], 0o777))
                self._copy_files(scratch, images, link)
                self._write_documents(scratch, set(images), drop)
                self._write_extra(scratch, images, extra)
                if target.exists():
                    target.rename(old)
                scratch.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(scratch, ignore_errors=True)
            shutil.rmtree(old, ignore_errors=True)

    def _copy_files(self, folder: Path, images: Sequence[Path], link: bool) -> None:
        sidecars = [file for image in images for file in self.annotations.sidecars.get(image, ())]
        for path in dict.fromkeys([*images, *sidecars, *self.annotations.legends]):
            if link:
                self._place_for(path, folder).symlink_to(path)
            else:
                with atomic_file(self._place_for(path, folder), [path]) as file:
                    file.writelines(InputFile(path).raw_blocks())

    def _write_documents(self, folder: Path, chosen: set[Path], drop: Sequence[str]) -> None:
        for document in self.annotations.documents:
            if not chosen.isdisjoint(document.images):
                with atomic_file(self._place_for(document.path, folder), [document.path]) as file:
                    file.write(document.cut(chosen, drop))

    def _write_extra(self, folder: Path, images: Sequence[Path], extra: ExtraColumns) -> None:
        if extra:
            paths = from_strings([image.relative_to(self.root).as_posix() for image in images])
            listing = pa.table({"path": paths} | {name: from_numpy(values) for name, values in extra.items()})
            with atomic_file(folder / _LISTING, [self.folder]) as file:
                write_delimited(iter([listing]), file, ",")

    def _place_for(self, path: Path, folder: Path) -> Path:
        """Where one of the parent's files goes in an output, with the folders on the way made."""
        inner = path.relative_to(self.root)
        for parent in reversed(inner.parents[:-1]):
            (folder / parent).mkdir(narrowest_mode([self.root / parent], 0o777), exist_ok=True)
        return folder / inner


def _links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]
