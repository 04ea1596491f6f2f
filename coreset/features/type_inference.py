"""What kind of thing each column holds, and whether it is matched."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.features.cell_values import MISSING, case_matters, fold_case
from coreset.features.date_parts import find_date_parts
from coreset.features.embedder import nested_kind
from coreset.features.serials import ID_NAME, LEAST_FOR_ID, MOST_KEYS_AS_LEVELS, is_clock, is_counter, is_id
from coreset.features.table_sample import TableSample
from coreset.features.text import is_binary
from coreset.io.table import IMAGE_PATHS_KEY, Table
from coreset.io.value_formats import COMPACT_DATE, ValueFormat, identity_format
from coreset.options import COLUMN_TYPES, ColumnOptions

MOST_CLASSES_BY_VALUE = 20
RICH_KINDS = ("text", "image", "vector")
_IMAGE_NAME = re.compile(r"\.(png|jpe?g|webp|bmp|gif|tiff?)$", re.IGNORECASE)
_TEXT = ValueFormat("text")


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # one of KINDS
    format: ValueFormat = _TEXT
    reason: str = ""  # why it is ignored: "id", "constant", "empty", "binary", "in --features" or "by request"
    case_sensitive: bool = False  # whether letter case tells its values apart
    is_sequential: bool = False  # a date or a counter, which later data continues instead of repeating
    date_part: str = ""  # which part of a date it holds, such as "month"

    @property
    def is_tracked(self) -> bool:
        """Constant and empty columns are not matched, yet they are counted, so that a change in them is seen."""
        return self.kind != "ignored" or self.reason in ("constant", "empty")


@dataclass(frozen=True)
class ColumnSpec:
    """The column options, with the table's own names."""

    names: tuple[str, ...]  # the columns that may be matched
    forced: frozenset[str]  # those that are matched even if they look like ids
    kinds: Mapping[str, str]
    label: str | None
    embed: str | None
    has_features: bool = False  # whether ready-made embeddings stand for the text and the images
    roles: tuple[str, ...] = ()  # of chats


def resolve_column_spec(table: Table, options: ColumnOptions, label: str | None, unmatched: set[str]) -> ColumnSpec:
    kinds = {table.find_column(name): kind for name, kind in _kind_pairs(options)}
    left_out = set(find_columns(table, (*options.ignore, *options.drop)))
    left_out |= {name for name, kind in kinds.items() if kind == "ignored"}
    insisted = set(find_columns(table, options.columns))
    allowed = (insisted | {label} if insisted else set(table.schema.names)) - left_out - (unmatched - insisted)
    names = tuple(name for name in table.schema.names if name in allowed)
    roles = tuple(sorted({role for given in options.roles for role in str(given).split(",") if role.strip()}))
    return ColumnSpec(names, frozenset(insisted), kinds, label, options.embed, options.features is not None, roles)


def _kind_pairs(options: ColumnOptions) -> list[tuple[str | int, str]]:
    given = options.kinds
    pairs = list(given.items()) if isinstance(given, Mapping) else [str(pair).rpartition("=")[::2] for pair in given]
    for name, kind in pairs:
        if name == "" or kind.strip().lower() not in COLUMN_TYPES:
            raise CoresetError(f'--as takes COLUMN=KIND, where KIND is {", ".join(COLUMN_TYPES)}, not "{kind}".')
    return [(name, kind.strip().lower()) for name, kind in pairs]


def find_columns(table: Table, given: Iterable[str | int]) -> tuple[str, ...]:
    """Each is a column, several parted by commas, or a dotted path that stands for every column below it."""
    known, found = {name.strip().casefold() for name in table.schema.names}, list[str]()
    for name in given:
        if isinstance(name, str) and name.strip().casefold() not in known:
            below = [own for own in table.schema.names if own.startswith(f"{name.strip()}.")]
            parts = [part for part in name.split(",") if part.strip()]
            found += below or (find_columns(table, parts) if "," in name else [table.find_column(name)])
        else:
            found.append(table.find_column(name))
    return tuple(dict.fromkeys(found))


def infer_columns(sample: TableSample, wishes: ColumnSpec) -> list[Column]:
    """Every column of the table, in its order."""
    allowed = set(wishes.names)
    columns = [
        infer_column(sample, name, wishes) if name in allowed else Column(name, "ignored", reason="by request")
        for name in sample.table.schema.names
    ]
    spare = _spare(columns, sample, wishes)
    columns = [
        Column(column.name, "ignored", reason=spare[column.name]) if column.name in spare else column
        for column in columns
    ]
    parts = find_date_parts(sample, scalar_spellings(columns))
    guessed = parts.keys() - {wishes.label, *wishes.kinds}
    return [_as_date_part(column, parts[column.name]) if column.name in guessed else column for column in columns]


def scalar_spellings(columns: Iterable[Column]) -> dict[str, ValueFormat]:
    """Of the columns that are counted on an axis of their own."""
    return {column.name: column.format for column in columns if column.is_tracked and column.kind not in RICH_KINDS}


def as_plain_number(column: Column) -> Column:
    """A column of numbers with every guess undone: it is no id, no counter and no date, and has no sentinel."""
    if column.format.value_type != "number" and column.format.notation != COMPACT_DATE:
        return column
    form = "" if column.format.notation == COMPACT_DATE else column.format.notation
    return Column(column.name, "number", replace(column.format, value_type="number", notation=form, sentinel=None))


def _as_date_part(column: Column, part: str) -> Column:
    return replace(column, date_part=part, is_sequential=column.kind == "number")


def _spare(columns: list[Column], sample: TableSample, wishes: ColumnSpec) -> dict[str, str]:
    """Columns that another stands for, and why. Hugging Face keeps an image's file name beside its bytes."""
    rich = [column.name for column in columns if column.kind in ("text", "image")]
    stored = [name for name in rich if name.endswith(".bytes") and is_binary(sample.cells[name].type)]
    named = {*wishes.forced, *wishes.kinds}
    embedded = {name: "in --features" for name in rich if wishes.has_features and name not in named}
    return embedded | {name.removesuffix("bytes") + "path": "id" for name in stored}


def infer_column(sample: TableSample, name: str, wishes: ColumnSpec) -> Column:
    field, asked = sample.cells.schema.field(name), wishes.kinds.get(name)
    if IMAGE_PATHS_KEY in (field.metadata or {}) or asked in ("text", "image"):
        return Column(name, asked or "image")
    if pa.types.is_nested(field.type) or is_binary(field.type):
        kind = nested_kind(sample.cells[name])
        found = Column(name, kind, reason="binary" if kind == "ignored" else "")
    else:
        found = _describe_scalars(sample, name, asked, name in wishes.forced or name == wishes.label)
    if asked and asked != found.kind and found.reason in ("", "id"):
        held = found.reason or found.kind
        raise CoresetError(f'Column "{name}" does not read as {asked}: it holds {held} values. Leave out --as.')
    return _as_label(sample, found) if name == wishes.label and not asked else found


def _spelling_as(sample: TableSample, name: str, asked: str | None) -> ValueFormat:
    """What the user asks for overrules the guesses about the values, such as a sentinel."""
    spelling = sample.infer_format(name)
    if asked == "category":
        return identity_format(spelling)
    if asked != "number":
        return spelling
    if spelling.value_type == "number":
        return replace(spelling, sentinel=None)
    spelling = ValueFormat("number", spelling.decimal)
    if np.isnan(sample.numbers(name, spelling)).all():
        raise CoresetError(f'Column "{name}" holds no numbers. Leave out --as, or try --decimal.')
    return spelling


def _describe_scalars(sample: TableSample, name: str, asked: str | None, insisted: bool) -> Column:
    spelling = _spelling_as(sample, name, asked)
    if not asked and pa.types.is_dictionary(sample.cells[name].type) and spelling.value_type == "number":
        return _describe_scalars(sample, name, "category", insisted)  # its type declares the numbers to be codes
    if spelling.value_type in ("text", "boolean") or asked == "category":
        column = _describe_words(Column(name, "category", spelling), sample.counts(name, spelling))
        return replace(column, kind="category", reason="") if asked == "category" else _unless(column, insisted)
    column = Column(name, "date" if asked == "date" else spelling.value_type, spelling)  # numbers may count seconds
    return _unless(_describe_numbers(column, sample.numbers(name, spelling), sample.table), insisted or bool(asked))


def _unless(column: Column, insisted: bool) -> Column:
    """An id is matched after all when the user names it."""
    if not insisted or column.reason != "id":
        return column
    return replace(column, kind="number" if column.format.value_type == "number" else "category", reason="")


def _describe_numbers(column: Column, values: NDArray[np.float64], table: Table) -> Column:
    present = values[~np.isnan(values)]
    if not len(present):
        return replace(column, kind="ignored", reason="empty")
    low, high = float(present.min()), float(present.max())
    if low == high and len(present) == len(values):
        return replace(column, kind="ignored", reason="constant")
    if column.kind == "date":
        return replace(column, is_sequential=column.format.date_order != "time")
    if len(present) < LEAST_FOR_ID or high - low < LEAST_FOR_ID - 1:
        return column
    if is_id(column.name, present, table.row_count):
        return replace(column, kind="ignored", reason="id")
    return replace(column, is_sequential=is_clock(column.name, low, high) or is_counter(present, table.row_count))


def _describe_words(column: Column, counts: Counter[str]) -> Column:
    cased = case_matters(counts)
    words = [word for word in counts if word != MISSING]
    rows, distinct = counts.total() - counts[MISSING], len({fold_case(word, cased) for word in words})
    column = replace(column, case_sensitive=cased)
    if not words or (distinct == 1 and not counts[MISSING]):
        return replace(column, kind="ignored", reason="constant" if words else "empty")
    probe = words[:: len(words) // 200 + 1]
    if np.mean([bool(_IMAGE_NAME.search(word)) and "://" not in word for word in probe]) > 0.9:
        return replace(column, kind="image")
    length = np.mean([_word_count(word) for word in probe])
    if length >= 1.5 and distinct > rows / 2 and (rows >= LEAST_FOR_ID or length >= 4):
        return replace(column, kind="text")
    if length >= 5 and distinct > 100:
        return replace(column, kind="text")
    mostly_differ = rows >= LEAST_FOR_ID and len(words) >= 0.9 * rows
    are_keys = distinct > MOST_KEYS_AS_LEVELS and bool(ID_NAME.search(column.name))
    return replace(column, kind="ignored", reason="id") if mostly_differ or are_keys else column


def _word_count(text: str) -> float:
    """Scripts that are written without spaces have a word for about every two characters."""
    return 1 + text.count(" ") + sum("\u0e00" <= character <= "\ud7ff" for character in text[:200]) / 2


def _as_label(sample: TableSample, column: Column) -> Column:
    if column.kind == "number" and _are_classes(sample.numbers(column.name, column.format)):
        return replace(column, kind="category", is_sequential=False)
    if column.kind == "text" and pa.types.is_nested(sample.cells[column.name].type):
        raise CoresetError(f'Column "{column.name}" holds lists, so it cannot be the --label.')
    if column.kind in ("vector", "image"):
        raise CoresetError(f'Column "{column.name}" holds {column.kind}s, so it cannot be the --label.')
    return replace(column, kind="category") if column.kind == "text" else column


def _are_classes(values: NDArray[np.float64]) -> bool:
    """Few values, or whole numbers that count from 0 or 1 with hardly a gap and several rows each."""
    distinct = np.unique(values[~np.isnan(values)])
    is_whole, repeats = bool((distinct == np.floor(distinct)).all()), len(values) >= 5 * len(distinct)
    if len(distinct) <= MOST_CLASSES_BY_VALUE:
        return is_whole or repeats
    return is_whole and repeats and distinct[0] in (0, 1) and len(distinct) >= 0.97 * distinct[-1]
