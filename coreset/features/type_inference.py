"""Infer each column's type from a sample: number, date, category, text, image or vector, or else ignored.

Ids, constant columns and empty columns are ignored. A type that the user declares overrides every guess.
"""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array
from coreset.errors import CoresetError, Option
from coreset.features.categorical import (
    MAX_EXACT_INTEGER,
    MISSING,
    count_values,
    fold_case,
    is_binary,
    is_case_sensitive,
)
from coreset.features.columns import Column, ColumnSpec, scalar_formats
from coreset.features.date_parts import find_date_parts, name_as_words
from coreset.features.table_sample import TableSample
from coreset.io.interop import ArrowArray, from_strings
from coreset.io.paths import IMAGE_SUFFIXES
from coreset.io.table import IMAGE_PATHS_KEY
from coreset.io.value_formats import COMPACT_DATE, ValueFormat, identity_format

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|[ug]uid|key|ssn|phone|e-?mail)$)|[a-z]I[dD]$")
_SERIAL_NAME = re.compile(r"(^| )(no|nr|num|number|index|idx|row|rowid|serial|seq|sequence)$|^unnamed")
_TIME_NAME = re.compile(r"time|stamp|date|epoch|clock|unix|utc|created|updated|modified|(^| )(t|ts|dt|at|when)$")
IMAGE_SUFFIX = f"(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})"
_IMAGE_PATH = re.compile(f"{IMAGE_SUFFIX}$", re.IGNORECASE)

_MIN_ROWS_FOR_ID = 20  # In fewer rows, the values of any column may all differ.
_MAX_KEY_LEVELS = 200  # A column that is named like an id and has more values is a foreign key, not a category.
_MAX_ARBITRARY_CLASSES = 20  # A numeric label with more values holds classes only if it numbers them consecutively.
_MIN_ROWS_PER_CLASS = 5  # Numbers that recur less often, on average, are taken for measurements.
_PROBED_STRINGS = 200  # About this many distinct strings show whether a column holds text or the paths of images.
_PROBED_BINARY_CELLS = 16
_MAX_COUNTED_CHARACTERS = 500


def infer_columns(sample: TableSample, spec: ColumnSpec) -> list[Column]:
    """Infer the type of every column of the table, in the table's order."""
    allowed = set(spec.names)
    columns = [
        infer_column(sample, name, spec) if name in allowed else Column(name, "ignored", reason="by request")
        for name in sample.table.schema.names
    ]
    return _mark_date_parts(_ignore_redundant(columns, sample, spec), sample, spec)


def infer_column(sample: TableSample, name: str, spec: ColumnSpec) -> Column:
    """Infer one column's type without regard to the other columns."""
    field = sample.cells.schema.field(name)
    declared = spec.kinds.get(name)
    if IMAGE_PATHS_KEY in (field.metadata or {}) or declared in ("text", "image"):
        return Column(name, declared or "image")
    if pa.types.is_nested(field.type) or is_binary(field.type):
        kind = infer_nested_kind(sample.cells[name])
        column = Column(name, kind, reason="binary" if kind == "ignored" else "")
    else:
        column = _infer_scalar_column(sample, name, declared, is_forced=name in spec.forced or name == spec.label)
    if declared and declared != column.kind and column.reason in ("", "id"):
        raise CoresetError(
            f'Column "{name}" cannot be read as type {declared}, because it holds {column.reason or column.kind} '
            "values. Remove it from ",
            Option("kinds"),
            ".",
        )
    if name == spec.label and not declared:
        return _as_label(sample, column)
    return column


def infer_nested_kind(cells: ArrowArray) -> str:
    """Return the type of a nested or binary column: vector or text if nested, and image or ignored if binary."""
    if pa.types.is_nested(cells.type):
        from coreset.features.vector import holds_vectors

        return "vector" if holds_vectors(cells) else "text"
    from coreset.features.image import is_image

    probe = cells.drop_null()[:_PROBED_BINARY_CELLS].to_pylist()
    return "image" if sum(map(is_image, probe)) > len(probe) / 2 else "ignored"


def as_plain_number(column: Column) -> Column:
    """Undo every guess about a column of numbers: it is no id, counter or date, and no value stands for missing."""
    is_compact_date = column.format.notation == COMPACT_DATE
    if column.format.value_type != "number" and not is_compact_date:
        return column
    notation = "" if is_compact_date else column.format.notation
    return Column(column.name, "number", replace(column.format, value_type="number", notation=notation, sentinel=None))


def _ignore_redundant(columns: list[Column], sample: TableSample, spec: ColumnSpec) -> list[Column]:
    """Ignore the columns that others make redundant: those that `features` replaces, and an image's file name."""
    media = [column.name for column in columns if column.kind in ("text", "image")]
    reasons = {}
    if spec.has_features:
        reasons = {name: "in --features" for name in media if name not in spec.forced and name not in spec.kinds}
    for name in media:
        # Hugging Face stores an image's file name beside its bytes.
        if name.endswith(".bytes") and is_binary(sample.cells[name].type):
            reasons[name.removesuffix("bytes") + "path"] = "id"
    return [
        Column(column.name, "ignored", reason=reasons[column.name]) if column.name in reasons else column
        for column in columns
    ]


def _mark_date_parts(columns: list[Column], sample: TableSample, spec: ColumnSpec) -> list[Column]:
    """Mark the columns that hold a part of a date, except the label and those with a declared type."""
    parts = find_date_parts(sample, scalar_formats(columns))
    marked = parts.keys() - {spec.label, *spec.kinds}
    return [
        replace(column, date_part=parts[column.name], is_sequential=column.kind == "number")
        if column.name in marked
        else column
        for column in columns
    ]


def _infer_scalar_column(sample: TableSample, name: str, declared: str | None, is_forced: bool) -> Column:
    """Infer the type of a column of numbers, dates, booleans or strings. A forced column is never taken for an id."""
    value_format = choose_format(sample, name, declared)
    if not declared and pa.types.is_dictionary(sample.cells[name].type) and value_format.value_type == "number":
        # The categorical dtype declares the numbers to be codes.
        return _infer_scalar_column(sample, name, "category", is_forced)
    if declared == "category":
        return Column(
            name, "category", value_format, case_sensitive=is_case_sensitive(sample.counts(name, value_format))
        )
    if value_format.value_type in ("text", "boolean"):
        column = _infer_from_strings(Column(name, "category", value_format), _count_strings(sample, name, value_format))
    else:
        kind = "date" if declared == "date" else value_format.value_type  # A declared date may be in Unix time.
        numbers = sample.numbers(name, value_format)
        column = _infer_from_numbers(Column(name, kind, value_format), numbers, sample.table.row_count)
        cells = sample.cells[name]
        if column.reason == "constant" and pa.types.is_integer(cells.type) and len(cells.unique()) > 1:
            # The integers are so long that they are all equal as floats.
            column = _infer_from_strings(Column(name, "category", value_format), sample.counts(name, value_format))
        is_forced = is_forced or bool(declared)
    if is_forced and column.reason == "id":
        return replace(column, kind="number" if value_format.value_type == "number" else "category", reason="")
    return column


def choose_format(sample: TableSample, name: str, declared: str | None) -> ValueFormat:
    """Return the column's format. A declared type overrides guesses about the values, such as a sentinel."""
    try:
        inferred = sample.infer_format(name)
    except CoresetError:
        if declared != "category":
            raise
        return ValueFormat("text")  # Categories are told apart as they are written, whatever they could stand for.
    if declared == "category":
        return identity_format(inferred)
    if declared != "number":
        return inferred
    if inferred.value_type == "number":
        return replace(inferred, sentinel=None)
    plain_numbers = ValueFormat("number", inferred.decimal)
    if np.isnan(sample.numbers(name, plain_numbers)).all():
        raise CoresetError(
            f'Column "{name}" holds no numbers. Remove it from ',
            Option("kinds"),
            ", or give its decimal mark with ",
            Option("decimal"),
            ".",
        )
    return plain_numbers


def _infer_from_numbers(column: Column, values: Float64Array, row_count: int) -> Column:
    """Find out whether a column of numbers or dates is empty, constant, an id or sequential."""
    present = values[~np.isnan(values)]
    if not len(present):
        return replace(column, kind="ignored", reason="empty")
    low, high = float(present.min()), float(present.max())
    if low == high and len(present) == len(values):
        return replace(column, kind="ignored", reason="constant")
    if column.kind == "date":
        return replace(column, is_sequential=column.format.date_order != "time")  # Times of day repeat.
    span = high - low
    if len(present) < _MIN_ROWS_FOR_ID or span < _MIN_ROWS_FOR_ID - 1:
        return column
    is_dense = is_dense_range(span, row_count)
    if _is_numeric_id(column.name, present, is_dense):
        return replace(column, kind="ignored", reason="id")
    # A counter rises through the rows and may repeat, as the number of a batch does.
    is_counter = is_dense and bool((present[1:] >= present[:-1]).all()) and _are_integers(present)
    return replace(column, is_sequential=is_counter or is_unix_time(column.name, low, high))


def _is_numeric_id(name: str, values: Float64Array, is_dense: bool) -> bool:
    """Return whether the numbers identify rows. That they all differ is not enough, since amounts may too.

    They must also be named like an id or a serial number, or fill their range. A foreign key may repeat.
    """
    if not _are_integers(values):
        return False
    if ID_NAME.search(name):
        return _are_unique(values) or len(np.unique(values)) > _MAX_KEY_LEVELS
    is_named_as_serial = bool(_SERIAL_NAME.search(name_as_words(name)))
    return (is_named_as_serial or is_dense) and _are_unique(values)


def is_unix_time(name: str, low: float, high: float) -> bool:
    """Return whether a column is named like a time and its range fits recent Unix time, in any of the usual units."""
    is_recent = any(9e8 * unit < low and high < 2.5e9 * unit for unit in (1, 1e3, 1e6, 1e9))  # From 1998 to 2049.
    return is_recent and bool(_TIME_NAME.search(name_as_words(name)))


def is_dense_range(span: float, row_count: int) -> bool:
    """Return whether so many rows could fill this span of integers with few gaps."""
    return bool(span < 2 * row_count)


def _are_integers(values: Float64Array) -> bool:
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())


def _are_unique(values: Float64Array) -> bool:
    head = values[:256]  # Most columns repeat a value early, which saves sorting them.
    return len(np.unique(head)) == len(head) and len(np.unique(values)) == len(values)


def _count_strings(sample: TableSample, name: str, value_format: ValueFormat) -> Counter[str]:
    """Count a column's values. Among documents, each counts by its start and a hash, so that none is copied whole."""
    cells = sample.cells[name]
    if cells.nbytes <= _MAX_COUNTED_CHARACTERS * len(cells):
        return sample.counts(name, value_format)
    texts = (str(cell.as_py() or "") for cell in cells)
    limit = _MAX_COUNTED_CHARACTERS
    shortened = [f"{text[:limit]}{hash(text)}" if len(text) > limit else text for text in texts]
    return count_values(from_strings(shortened), value_format)


def _infer_from_strings(column: Column, counts: Counter[str]) -> Column:
    """Find out whether a column of strings or booleans is empty, constant, images, text or an id, or a category."""
    column = replace(column, case_sensitive=is_case_sensitive(counts))
    values = [value for value in counts if value != MISSING]
    if not values:
        return replace(column, kind="ignored", reason="empty")
    level_count = len({fold_case(value, column.case_sensitive) for value in values})
    if level_count == 1 and not counts[MISSING]:
        return replace(column, kind="ignored", reason="constant")

    probe = values[:: len(values) // _PROBED_STRINGS + 1]
    if np.mean([_is_image_path(value) for value in probe]) > 0.9:
        return replace(column, kind="image")

    row_count = counts.total() - counts[MISSING]
    has_enough_rows = row_count >= _MIN_ROWS_FOR_ID
    mean_words = np.mean([_count_words(value) for value in probe])
    are_varied_phrases = mean_words >= 1.5 and level_count > row_count / 2 and (has_enough_rows or mean_words >= 4)
    are_many_sentences = mean_words >= 5 and level_count > 100
    if are_varied_phrases or are_many_sentences:
        return replace(column, kind="text")

    are_nearly_unique = has_enough_rows and len(values) >= 0.9 * row_count
    are_foreign_keys = level_count > _MAX_KEY_LEVELS and bool(ID_NAME.search(column.name))
    if are_nearly_unique or are_foreign_keys:
        return replace(column, kind="ignored", reason="id")
    return column


def _is_image_path(value: str) -> bool:
    return bool(_IMAGE_PATH.search(value)) and "://" not in value


def _count_words(text: str) -> float:
    """Estimate the number of words. Scripts that are written without spaces have one for about two characters."""
    spaceless_characters = sum("\u0e00" <= character <= "\ud7ff" for character in text[:200])
    return 1 + text.count(" ") + spaceless_characters / 2


def _as_label(sample: TableSample, column: Column) -> Column:
    """Make a label a category if it holds classes, and refuse one that can be neither classes nor numbers."""
    if column.kind == "number" and (
        _are_classes(sample.numbers(column.name, column.format)) or holds_long_codes(sample, column)
    ):
        return replace(column, kind="category", is_sequential=False)
    holds_lists = column.kind == "text" and pa.types.is_nested(sample.cells[column.name].type)
    if holds_lists or column.kind in ("vector", "image"):
        contents = "lists" if holds_lists else f"{column.kind}s"
        raise CoresetError(
            f'Column "{column.name}" holds {contents}, so it cannot be the label. Name a column of classes or numbers.'
        )
    return replace(column, kind="category") if column.kind == "text" else column


def holds_long_codes(sample: TableSample, column: Column) -> bool:
    """Return whether a column's numbers are repeated integers that are too long for a float, and so measure nothing."""
    cells = sample.cells[column.name]
    if not pa.types.is_integer(cells.type) or len(cells) < _MIN_ROWS_PER_CLASS * len(cells.unique()):
        return False
    return bool((np.abs(sample.numbers(column.name, column.format)) >= MAX_EXACT_INTEGER).any())


def _are_classes(values: Float64Array) -> bool:
    """Return whether a numeric label holds classes rather than a regression target.

    It does if it has few values, or integers that count up from 0 or 1 with hardly a gap and several rows each.
    """
    distinct = np.unique(values[~np.isnan(values)])
    are_integers = bool((distinct == np.floor(distinct)).all())
    are_repeated = len(values) >= _MIN_ROWS_PER_CLASS * len(distinct)
    if len(distinct) <= _MAX_ARBITRARY_CLASSES:
        return are_integers or are_repeated
    are_consecutive = distinct[0] in (0, 1) and len(distinct) >= 0.97 * distinct[-1]
    return are_integers and are_repeated and are_consecutive
