"""A folder of images as a table, and the writing of a subset as a folder with the same layout and annotations.

The images are listed and copied here, but never decoded.
"""

import filecmp
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.connectors.annotations import Annotations, CopiesByRole, DatasetCopy, as_pieces
from coreset.errors import CoresetError
from coreset.io.arrow import ArrowTable
from coreset.io.atomic import (
    already_exists_error,
    atomic_folder,
    check_parent_folder,
    create_file_like,
    make_folder_like,
    writing_errors,
)
from coreset.io.convert import write_delimited
from coreset.io.files import FILES_PER_HASHING_TASK, InputFile, hash_file
from coreset.io.interop import ArrowArray, from_numpy, from_strings
from coreset.io.paths import absolute_path
from coreset.io.table import IMAGE_PATHS_KEY, BytesLike, ExtraColumns, FolderTable, PartsByRole
from coreset.runtime.compute import current_limits, job_count, thread_map

SPLIT_COLUMN = "part"  # This column says which split, such as train or val, an image is in.

_EXTRA_COLUMNS_FILE = "coreset.csv"  # An output folder lists any extra columns, such as weights, in this file.


class ImageFolder(ArrowTable, FolderTable):
    """A table with one row for each image. Its first column is the image's path."""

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
        self.name = str(folder)
        self.label = label
        self.images = images
        self.paths = [*images, *annotations.files]
        self._annotations = annotations
        self._folder = absolute_path(folder)
        # An output mirrors this folder. It lies above the one that was named if some of the annotations do.
        self._root = Path(os.path.commonpath({self._folder, *(file.parent for file in annotations.files)}))

        data = _path_table(images)
        for name, column in columns.items():
            data = data.append_column(name, column)
        super().__init__(data)
        if SPLIT_COLUMN in columns:
            self.splits = sorted(set(columns[SPLIT_COLUMN].to_pylist()) - {""})
        if self.splits:
            split_names = ", ".join(self.splits)
            self.notes = [f"Found the splits {split_names}. They are not classes, and each image stays in its split."]

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        """Hash the images with their relative paths, so that moving the folder keeps the fingerprint."""

        def hash_images(start: int) -> bytes:
            images = self.images[start : start + FILES_PER_HASHING_TASK]
            try:
                return b"".join(os.fsencode(image.relative_to(self._folder)) + hash_file(image) for image in images)
            except OSError as error:
                raise CoresetError(f"Cannot read {error.filename}: {error.strerror}.") from error

        starts = range(0, len(self.images), FILES_PER_HASHING_TASK)
        yield from thread_map(hash_images, starts, job_count(current_limits().jobs))
        if len(self.schema) > 1:
            yield from ArrowTable(self.data.drop_columns("path")).fingerprint_parts()

    def check_output_folder(self, folder: Path, force: bool) -> None:
        """Refuse a folder that overlaps the input, or that holds anything but an earlier output."""
        with writing_errors(folder):
            resolved = folder.resolve()
            # A folder with .coreset in its name may lie within the input, since it is skipped when that is read.
            is_inside_input = resolved.is_relative_to(self._folder.resolve()) and ".coreset" not in resolved.suffixes
            holds_input = folder.exists() and any(_lies_in(Path(path), resolved) for path in self.inputs)
            if is_inside_input or holds_input:
                raise CoresetError(f"{folder} overlaps the input, which is never overwritten. Choose another folder.")
            check_parent_folder(folder)
            if folder.exists() and not folder.is_dir():
                raise CoresetError(f"{folder} is a file. Give a folder, or a .txt or .csv file for a list of paths.")
            existing = list(_files_and_links(resolved))
            if existing and not force:
                raise already_exists_error(folder)
            if foreign := self._find_foreign_file(existing, resolved):
                raise CoresetError(f"{folder} holds other files, such as {foreign.name}. Choose another folder.")

    def _find_foreign_file(self, files: Sequence[Path], output_folder: Path) -> Path | None:
        """Return the first file that no earlier output would hold, such as an annotation that was edited there."""
        copy_by_original = {self._root / file.relative_to(output_folder): file for file in files}
        manifests = {manifest.path: manifest for manifest in self._annotations.manifests}
        earlier_images = copy_by_original.keys() & self.images
        for original, file in copy_by_original.items():
            if not file.is_file():
                return file
            if original in manifests:
                is_output = manifests[original].is_unedited_subset(file, earlier_images)
            elif file == output_folder / _EXTRA_COLUMNS_FILE:
                is_output = file.read_bytes().startswith(b"path,")
            else:
                is_output = original.is_file() and filecmp.cmp(original, file, shallow=False)
            if not is_output:
                return file
        return None

    def write_folder(
        self, rows: IntArray, folder: Path, link: bool, extra: ExtraColumns, drop: Sequence[str], parts: PartsByRole
    ) -> None:
        images = [self.images[row] for row in rows.tolist()]
        copies = {role: [self._copy_in(*part) for part in outputs] for role, outputs in parts.items()}
        with atomic_folder(folder, self._folder) as draft:
            for class_folder in self._annotations.class_folders:
                make_folder_like(self._prepare_destination(class_folder, draft), class_folder)
            self._copy_files(draft, images, link)
            self._write_manifests(draft, self._copy_in(folder, rows), copies, drop)
            if extra:
                self._write_extra_columns(draft, images, extra)

    def _copy_in(self, folder: Path, rows: IntArray) -> DatasetCopy:
        return DatasetCopy({self.images[row] for row in rows.tolist()}, self._root, absolute_path(folder))

    def _copy_files(self, folder: Path, images: Sequence[Path], link: bool) -> None:
        """Copy or link the images, their sidecars and the files that name the classes."""
        sidecars = [file for image in images for file in self._annotations.sidecars.get(image, ())]
        for original in dict.fromkeys([*images, *sidecars, *self._annotations.class_name_files]):
            destination = self._prepare_destination(original, folder)
            if link:
                destination.symlink_to(original)
            else:
                with create_file_like(destination, [original]) as file:
                    file.writelines(InputFile(original).raw_blocks())

    def _write_manifests(self, folder: Path, part: DatasetCopy, parts: CopiesByRole, drop: Sequence[str]) -> None:
        for manifest in self._annotations.manifests:
            if manifest.is_always_written or any(image in part.images for image in manifest.images):
                content = (
                    manifest.render_part(part, parts, drop) if parts else manifest.render_subset(part.images, drop)
                )
                with create_file_like(self._prepare_destination(manifest.path, folder), [manifest.path]) as file:
                    file.writelines(as_pieces(content))

    def _write_extra_columns(self, folder: Path, images: Sequence[Path], extra: ExtraColumns) -> None:
        paths = from_strings([image.relative_to(self._root).as_posix() for image in images])
        table = pa.table({"path": paths} | {name: from_numpy(values) for name, values in extra.items()})
        with create_file_like(folder / _EXTRA_COLUMNS_FILE, [self._folder]) as file:
            write_delimited(iter([table]), file, ",")

    def _prepare_destination(self, original: Path, output_folder: Path) -> Path:
        """Return where one of the dataset's files goes in the output, and create the folders that lead to it."""
        relative_path = original.relative_to(self._root)
        for folder in reversed(relative_path.parents[:-1]):
            make_folder_like(output_folder / folder, self._root / folder)
        return output_folder / relative_path


def _path_table(images: Sequence[Path]) -> pa.Table:
    """Return a table with only the column of paths."""
    paths = [str(image) for image in images]
    for path in paths:
        if path.encode(errors="replace").decode() != path:
            raise CoresetError(f"The name of {path!a} is not UTF-8. Rename the file.")
    field = pa.field("path", pa.string(), metadata={IMAGE_PATHS_KEY: "1"})
    return pa.table([from_strings(paths)], pa.schema([field]))


def _lies_in(path: Path, resolved_folder: Path) -> bool:
    """Return whether the path, which may be a link, or the file that it leads to is in the folder."""
    return path.is_absolute() and any(place.resolve().is_relative_to(resolved_folder) for place in (path, path.parent))


def _files_and_links(root: Path) -> Iterator[Path]:
    """Yield the files below a folder, and any symbolic links to folders, which are not followed."""
    for folder, subfolder_names, file_names in os.walk(root):
        yield from (Path(folder, name) for name in file_names)
        yield from (Path(folder, name) for name in subfolder_names if Path(folder, name).is_symlink())
