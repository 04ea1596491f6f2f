"""A folder of images, whose subfolders are the labels. The images are listed and copied here, never decoded."""

import filecmp
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from coreset.errors import CoresetError
from coreset.tables.bridge import from_numpy, from_strings
from coreset.tables.formats.columnar import ArrowTable
from coreset.tables.storage import Source
from coreset.tables.table import IMAGE_PATHS, Extra, Rows
from coreset.tables.writing.atomic import atomic_file, check_folder, narrowest_mode, scratch_beside, writing_errors
from coreset.tables.writing.converting import write_delimited

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"})

_LISTING = "coreset.csv"  # holds a folder's extra columns, such as weights


class ImageFolder(ArrowTable):
    format = "folder of images"
    suffix = ""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self.name, self.folder = str(folder), Path(os.path.normpath(folder.absolute()))
        self.paths = [Path(os.path.normpath(file.absolute())) for file in files]
        self.inner = [file.relative_to(self.folder) for file in self.paths]
        names = [str(path) for path in self.paths]
        if odd := [name for name in names if name.encode(errors="replace").decode() != name]:
            raise CoresetError(f"The name of {odd[0]!a} is not UTF-8. Rename the file.")
        data = pa.table([from_strings(names)], pa.schema([pa.field("path", pa.string(), metadata={IMAGE_PATHS: "1"})]))
        if any(labels := [path.parts[0] if path.parts[1:] else "" for path in self.inner]):
            data, self.label = data.append_column("label", from_strings(labels)), "label"
        super().__init__(data)

    def content(self) -> Iterator[Any]:
        for path, inner in zip(self.paths, self.inner, strict=True):
            source = Source(path)
            yield repr((str(inner), source.stamp[0])).encode()
            yield from source.raw_blocks()

    def check_target(self, target: Path, force: bool) -> None:
        """Refuse a folder that overlaps the input, or that holds anything but an earlier output."""
        with writing_errors(target):
            real, own = target.resolve(), self.folder.resolve()
            is_inside = real.is_relative_to(own) and ".coreset" not in real.suffixes
            holds_input = target.exists() and any(path.resolve().is_relative_to(real) for path in self.paths)
            if is_inside or holds_input:
                raise CoresetError(f"{target} overlaps the input, which is never written to. Name another folder.")
            check_folder(target)
            if target.exists() and not target.is_dir():
                raise CoresetError(f"{target} is a file. Name a folder, or a .txt or .csv file for a list of paths.")
            files = [
                Path(folder, name) for folder, inner, names in os.walk(real) for name in names + _links(folder, inner)
            ]
            if files and not force:
                raise CoresetError(f"{target} exists. Add --force to replace it.")
            if foreign := next((file for file in files if not self._is_copy(file, file.relative_to(real))), None):
                raise CoresetError(f"{target} holds other files, such as {foreign.name}. Name another folder.")

    def _is_copy(self, file: Path, inner: Path) -> bool:
        original = self.folder / inner
        if str(inner) == _LISTING and file.is_file():
            return file.read_bytes().startswith(b"path,")
        return original.is_file() and file.is_file() and filecmp.cmp(original, file, shallow=False)

    def write_folder(self, rows: Rows, target: Path, link: bool, extra: Extra) -> None:
        target = target.resolve()
        scratch, old = scratch_beside(target), scratch_beside(target)
        try:
            with writing_errors(target):
                scratch.mkdir(narrowest_mode([self.folder], 0o777))
                self._fill(scratch, rows, link, extra)
                if target.exists():
                    target.rename(old)
                scratch.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(scratch, ignore_errors=True)
            shutil.rmtree(old, ignore_errors=True)

    def _fill(self, folder: Path, rows: Rows, link: bool, extra: Extra) -> None:
        for row in rows.tolist():
            path, inner = self.paths[row], self.inner[row]
            for parent in reversed(inner.parents[:-1]):
                (folder / parent).mkdir(narrowest_mode([self.folder / parent], 0o777), exist_ok=True)
            if link:
                (folder / inner).symlink_to(path)
            else:
                with atomic_file(folder / inner, [path]) as file:
                    file.writelines(Source(path).raw_blocks())
        if extra:
            paths = from_strings([self.inner[row].as_posix() for row in rows])
            listing = pa.table({"path": paths} | {name: from_numpy(values) for name, values in extra.items()})
            with atomic_file(folder / _LISTING, [self.folder]) as file:
                write_delimited(iter([listing]), file, ",")


def _links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]
