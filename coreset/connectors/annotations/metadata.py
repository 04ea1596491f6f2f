"""The metadata.jsonl, .csv or .parquet of a Hugging Face image folder: a table whose rows name their images."""

import io
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from coreset.connectors.annotations.documents import Classes, Document, Sidecars, absolute, read_bytes, slashed
from coreset.errors import CoresetError
from coreset.io.arrow import ParquetTable
from coreset.io.convert import write_parquet
from coreset.io.files import InputFile
from coreset.io.interop import ArrowArray, take_rows
from coreset.io.table import Table
from coreset.io.text_files import TextFile
from coreset.options import ReadOptions

_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_FILE_COLUMN = re.compile(r"(.*[_.])?file_names?")
_LABEL_COLUMN = re.compile(r"(objects\.)?(labels?|class(es)?|categor(y|ies)(_id)?|tags)", re.IGNORECASE)
_FEW_CLASSES = 20
_RENAMED = {"path": "metadata.path", "part": "metadata.part"}  # the folder's table has these names already


def is_metadata(file: Path, folder: Path) -> bool:
    """One that lies above the named folder may be about anything, unless it speaks of files."""
    return file.name in _NAMES and (file.is_relative_to(folder) or b"file_name" in read_bytes(InputFile(file)))


class Metadata(Document):
    """A row is about the first file that it names. The others, such as a mask, are that image's sidecars."""

    def __init__(self, path: Path) -> None:
        self.path, self.table = path, _open(path)
        file_columns = sorted(
            filter(_FILE_COLUMN.fullmatch, self.table.schema.names), key=lambda name: name != "file_name"
        )
        if not file_columns:
            raise CoresetError(
                f'{path} has no column "file_name" to say which image a row is about. Add or rename one.'
            )
        cells = self.table.take(np.arange(self.table.row_count))
        named = [self._files_in(row, place) for place, row in enumerate(cells.select(file_columns).to_pylist(), 1)]
        self.images = [files[0] for files in named]
        self.sidecars: Sidecars = defaultdict(list)
        for image, *others in named:
            self.sidecars[image] += others
        cells = cells.drop_columns(file_columns)
        self.cells = cells.rename_columns([_RENAMED.get(name, name) for name in cells.column_names])

    def _files_in(self, row: dict[str, object], place: int) -> list[Path]:
        cells = [cell if isinstance(cell, list) else [cell] for cell in row.values()]
        names = [slashed(str(name)) for cell in cells for name in cell if name]
        files = [absolute(self.path.parent / name) for name in names]
        if not files:
            raise CoresetError(f"Row {place:,} of {self.path} has no file_name. Mend or remove it.")
        if any(name.is_absolute() or ".." in name.parts for name in names):
            raise CoresetError(f"Row {place:,} of {self.path} needs a file_name that starts from that file's folder.")
        return files

    def cut(self, chosen: Collection[Path], drop: Sequence[str]) -> bytes:
        rows, content = np.flatnonzero([image in chosen for image in self.images]), io.BytesIO()
        dropped = [name for name in self.table.schema.names if _RENAMED.get(name, name) in drop]
        if self.table.can_copy():
            self.table.copy_to(rows, content, dropped, {})
        else:
            write_parquet(self.table.export_chunks(rows, dropped, {}, typed=False), content)
        return content.getvalue()

    def is_cut(self, file: Path, chosen: Collection[Path]) -> bool:
        """It may have been written with --drop."""
        if super().is_cut(file, chosen):
            return True
        kept = _open(file).schema.names
        drop = [_RENAMED.get(name, name) for name in self.table.schema.names if name not in kept]
        return file.read_bytes() == self.cut(chosen, drop)


def _open(path: Path) -> Table:
    from coreset.io.csv import open_delimited_text
    from coreset.io.json import JsonLinesTable

    source = InputFile(path)
    if not source.signature:
        raise CoresetError(f"{path} is empty. Fill or remove it.")
    if path.suffix == ".parquet":
        return ParquetTable(source)
    text = TextFile(source, None)
    return JsonLinesTable(text) if path.suffix == ".jsonl" else open_delimited_text(text, ReadOptions(header=True))


def label_column(columns: Mapping[str, ArrowArray]) -> str | None:
    """By its name, unless most rows have a value of their own there, as with transcriptions."""
    names = sorted(filter(_LABEL_COLUMN.fullmatch, columns), key=lambda name: name != "label")
    return next((name for name in names if _holds_classes(columns[name])), None)


def _holds_classes(cells: ArrowArray) -> bool:
    if pa.types.is_nested(cells.type):
        return pa.types.is_list(cells.type) and cells.type.value_type in (pa.string(), pa.int32(), pa.int64())
    return len(cells.unique()) <= max(_FEW_CLASSES, len(cells) / 2)


def metadata_columns(files: Sequence[Metadata], images: Sequence[Path]) -> tuple[pa.Table, Classes]:
    """The first row about each image, or nulls. If an image has several, the classes in them all come too."""
    try:
        cells = pa.concat_tables([file.cells for file in files], promote_options="permissive")
    except pa.ArrowException as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise CoresetError(f"{files[0].path} and its like disagree on a column's type: {cause}.") from error
    if not cells.num_columns:
        return cells, {}
    described = [image for file in files for image in file.images]
    first = {image: row for row, image in reversed(list(enumerate(described)))}
    label = label_column(dict(zip(cells.column_names, cells.columns, strict=True)))
    classes = _gather(described, cells[label]) if label and len(first) < len(described) else {}
    blank = pa.table({field.name: pa.nulls(1, field.type) for field in cells.schema})
    padded = pa.concat_tables([cells, blank], promote_options="permissive")
    return take_rows(padded, np.array([first.get(image, len(cells)) for image in images])), classes


def _gather(images: Sequence[Path], labels: pa.ChunkedArray) -> Classes:
    classes: Classes = defaultdict(list)
    for image, cell in zip(images, labels.to_pylist(), strict=True):
        classes[image] += [str(name) for name in (cell if isinstance(cell, list) else [cell]) if name not in (None, "")]
    return classes
