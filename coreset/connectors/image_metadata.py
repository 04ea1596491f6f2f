"""The metadata.jsonl, .csv or .parquet of a Hugging Face image folder: a table in which each row names its image."""

import io
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from coreset.connectors.annotations import ClassesByImage, Manifest, SidecarsByImage, parse_path, read_bytes
from coreset.errors import CoresetError, first_line
from coreset.io.arrow import ParquetTable
from coreset.io.convert import write_parquet
from coreset.io.csv import open_delimited_text
from coreset.io.files import InputFile
from coreset.io.interop import ArrowArray, take_rows
from coreset.io.json import JsonLinesTable
from coreset.io.paths import absolute_path
from coreset.io.table import Table
from coreset.io.text_files import TextFile
from coreset.options import ReadOptions

_FILE_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_FILE_COLUMN = re.compile(r"(.*[_.])?file_names?")
_LABEL_COLUMN = re.compile(r"(objects\.)?(labels?|class(es)?|categor(y|ies)(_id)?|tags)", re.IGNORECASE)
_FEW_CLASSES = 20  # A column with no more distinct values than this can be a label, however few rows it has.
_RENAMED_COLUMNS = {"path": "metadata.path", "part": "metadata.part"}  # The table of images has these columns itself.


def is_metadata_file(file: Path, dataset_folder: Path) -> bool:
    """Recognise the file by its name. One above the dataset's folder could be anything, so it must name files too."""
    if file.name not in _FILE_NAMES:
        return False
    return file.is_relative_to(dataset_folder) or b"file_name" in read_bytes(InputFile(file))


class MetadataFile(Manifest):
    """A metadata file. Each row is about the first file that it names. Any others, such as masks, are sidecars."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table = _open_metadata(path)
        file_columns = [name for name in self._table.schema.names if _FILE_COLUMN.fullmatch(name)]
        file_columns.sort(key=lambda name: name != "file_name")
        if not file_columns:
            raise CoresetError(
                f'{path} has no column "file_name" to say which image a row is about. Add or rename one.'
            )
        data = self._table.take(np.arange(self._table.row_count))

        images = []
        self.sidecars: SidecarsByImage = defaultdict(list)
        for row_number, row in enumerate(data.select(file_columns).to_pylist(), 1):
            image, *other_files = self._files_in_row(row, row_number)
            images.append(image)
            self.sidecars[image] += other_files
        self.images = images

        data = data.drop_columns(file_columns)
        self.data = data.rename_columns([_shown_name(name) for name in data.column_names])

    def _files_in_row(self, row: dict[str, object], row_number: int) -> list[Path]:
        names = [parse_path(str(name)) for cell in row.values() for name in _as_list(cell) if name]
        if not names:
            raise CoresetError(f"Row {row_number:,} of {self.path} has no file_name. Fix or remove it.")
        if any(name.is_absolute() or ".." in name.parts for name in names):
            raise CoresetError(
                f"Row {row_number:,} of {self.path} has a file_name outside its folder. Use a relative path."
            )
        return [absolute_path(self.path.parent / name) for name in names]

    def render_subset(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        rows = np.flatnonzero([image in chosen for image in self.images])
        dropped = [name for name in self._table.schema.names if _shown_name(name) in drop]
        content = io.BytesIO()
        if self._table.can_copy():
            self._table.copy_to(rows, content, dropped, {})
        else:
            write_parquet(self._table.export_chunks(rows, dropped, {}, typed=False), content)
        return content.getvalue()

    def is_unedited_subset(self, file: Path, chosen: Collection[Path]) -> bool:
        """A file that was written with some columns dropped counts as unedited too."""
        if super().is_unedited_subset(file, chosen):
            return True
        kept = _open_metadata(file).schema.names
        drop = [_shown_name(name) for name in self._table.schema.names if name not in kept]
        return file.read_bytes() == self.render_subset(chosen, drop)


def _shown_name(column: str) -> str:
    """Return the name that a column of the metadata has in the table of images."""
    return _RENAMED_COLUMNS.get(column, column)


def _as_list(cell: object) -> list[object]:
    return cell if isinstance(cell, list) else [cell]


def _open_metadata(path: Path) -> Table:
    source = InputFile(path)
    if not source.signature:
        raise CoresetError(f"{path} is empty. Fill or remove it.")
    if path.suffix == ".parquet":
        return ParquetTable(source)
    text = TextFile(source, None)
    return JsonLinesTable(text) if path.suffix == ".jsonl" else open_delimited_text(text, ReadOptions(header=True))


def find_label_column(columns: Mapping[str, ArrowArray]) -> str | None:
    """Find the label by its name. A column in which most rows differ, such as transcriptions, is not a label."""
    candidates = sorted(filter(_LABEL_COLUMN.fullmatch, columns), key=lambda name: name != "label")
    return next((name for name in candidates if _holds_classes(columns[name])), None)


def _holds_classes(column: ArrowArray) -> bool:
    if pa.types.is_nested(column.type):
        return pa.types.is_list(column.type) and column.type.value_type in (pa.string(), pa.int32(), pa.int64())
    return len(column.unique()) <= max(_FEW_CLASSES, len(column) / 2)


def align_metadata(
    files: Sequence[MetadataFile], images: Sequence[Path]
) -> tuple[dict[str, ArrowArray], ClassesByImage]:
    """Return the metadata's columns with one value for each image: that of its first row, or null if it has none.

    If some image has several rows, as in object detection, also return the labels of all rows of each image.
    """
    try:
        data = pa.concat_tables([file.data for file in files], promote_options="permissive")
    except pa.ArrowException as error:
        problem = f"{files[0].path} and the other metadata files differ in a column's type"
        raise CoresetError(f"{problem}: {first_line(error)}. Save them with the same types.") from error
    if not data.num_columns:
        return {}, {}
    image_of_row = [image for file in files for image in file.images]
    first_row_by_image: dict[Path, int] = {}
    for row, image in enumerate(image_of_row):
        first_row_by_image.setdefault(image, row)

    label = find_label_column(_columns_by_name(data))
    has_repeated_images = len(first_row_by_image) < len(image_of_row)
    classes = _collect_classes(image_of_row, data[label]) if label and has_repeated_images else {}

    null_row = pa.table({field.name: pa.nulls(1, field.type) for field in data.schema})
    padded = pa.concat_tables([data, null_row], promote_options="permissive")
    rows = np.array([first_row_by_image.get(image, len(data)) for image in images])
    return _columns_by_name(take_rows(padded, rows)), classes


def _columns_by_name(table: pa.Table) -> dict[str, ArrowArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _collect_classes(image_of_row: Sequence[Path], labels: pa.ChunkedArray) -> ClassesByImage:
    classes: ClassesByImage = defaultdict(list)
    for image, cell in zip(image_of_row, labels.to_pylist(), strict=True):
        classes[image] += [str(name) for name in _as_list(cell) if name not in (None, "")]
    return classes
