"""Open a pool in which few rows have a label, and find its labels and the predictions of the user's own model.

The labels come from a column or an array that is partly filled, and from earlier batches that the user has filled in.
They are not among the matched columns, so one fitted model serves every round.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array, IntArray, no_rows
from coreset.dataset.dataset import Dataset, check_index_order, name_apart, open_dataset, resolve_column
from coreset.dataset.labels import NO_LABELS, KnownLabels, Probabilities
from coreset.dataset.lookup import RowLookup
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.categorical import MISSING, factorize_levels, factorize_values, is_case_sensitive
from coreset.features.columns import find_columns, match_names, parse_declared_kinds
from coreset.io.interop import from_strings
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, infer_format, parse_numbers
from coreset.options import Options
from coreset.runtime.compute import check_memory
from coreset.runtime.progress import log
from coreset.sources import open_table

_LABELS = Option("labels")
_PROBABILITIES = Option("probabilities")
_TEXT = ValueFormat("text")
_NUMBER = ValueFormat("number")
_BYTES_PER_LABEL = 200
_MIN_NUMERIC_SHARE = 0.9  # In a numeric label, a few cells may hold a remark such as "unsure".
_MAX_ARBITRARY_CLASSES = 20


class _Batch(NamedTuple):
    """The labels from one source, as normalised text."""

    rows: IntArray
    labels: list[str]


def open_pool(data: object, options: Options) -> Dataset:
    """Open a pool with its labels so far. The label's column may be absent, empty or partly filled."""
    table, columns = open_table(data, options.reading), options.columns
    given = table.label if columns.label is None else columns.label
    name, batches, declared_kind = None, [], None
    if isinstance(given, str) and not match_names([given], table.schema.names) and not given.lstrip("-").isdigit():
        name = given
    elif given is not None:
        labelled_table, name = resolve_column(table, "label", given)
        batches.append(_read_labels(labelled_table, name, options))
        declared_kind = "category" if pa.types.is_dictionary(labelled_table.schema.field(name).type) else None
    batches += _read_label_files(table, name, batches[0].rows if batches else no_rows(), options)

    kinds = dict(parse_declared_kinds(columns))
    for column in match_names(map(str, kinds), [name] if name else []):
        declared_kind = kinds.pop(column, declared_kind)
    dataset = open_dataset(table, replace(options, columns=replace(columns, label=None, kinds=kinds)))
    probabilities = _find_probabilities(table, options.constraints.probabilities)
    hidden = {name, *(probabilities.names if probabilities and probabilities.table is table else ())}
    matched = tuple(column for column in dataset.column_spec.names if column not in hidden)
    return replace(
        dataset,
        label=None,
        column_spec=replace(dataset.column_spec, names=matched, label=None),
        known_labels=_merge(name, batches, declared_kind, has_files=bool(options.constraints.labels)),
        probabilities=probabilities,
    )


def _read_labels(table: Table, name: str, options: Options) -> _Batch:
    """Read the cells of a column that are not empty. Numbers get one form, however the table writes them."""
    data_type = table.schema.field(name).type
    if pa.types.is_nested(data_type):
        raise CoresetError(Option("purpose", "labelling"), f' needs one label for each row, but "{name}" holds lists.')
    is_float = pa.types.is_floating(data_type)
    masks, labels = [], []
    for batch in table.batches(table.batch_size, 0, [name]):
        codes, values = factorize_values(batch[name], _NUMBER if is_float else _TEXT)
        is_filled = np.array([value != MISSING for value in values], bool)[codes]
        masks.append(is_filled)
        labels += [values[code] for code in codes[is_filled]]
        check_memory(_BYTES_PER_LABEL * len(labels), options.resources.memory, Option("label"))
    rows = np.flatnonzero(np.concatenate(masks))
    if is_float or not labels:
        return _Batch(rows, labels)
    cells = from_strings(labels)
    value_format = infer_format(cells, name, table.decimal, table.dates)
    if value_format.value_type != "number":
        return _Batch(rows, labels)
    codes, values = factorize_values(cells, replace(value_format, sentinel=None))
    return _select_filled(rows, [values[code] for code in codes])


def _select_filled(rows: IntArray, labels: list[str]) -> _Batch:
    is_filled = np.array([label != MISSING for label in labels], bool)
    return _Batch(rows[is_filled], [label for label in labels if label != MISSING])


def _read_label_files(table: Table, name: str | None, taken: IntArray, options: Options) -> Iterator[_Batch]:
    """Find the rows of each `--labels` file in the pool, by their key or else by their other columns."""
    key = find_columns(table, options.constraints.key)
    ignored = (name,) if name in table.schema.names and name else ()
    for given in options.constraints.labels:
        if name is None or not (isinstance(given, str | Path) or _is_table(given)):
            raise CoresetError(
                _LABELS,
                " needs the earlier batches as files or tables, and the name of their label column in ",
                Option("label"),
                ".",
            )
        subset = open_table(given)
        subset_name = name_apart(subset, table, _LABELS)
        filled = _read_labels(subset, subset.find_column(name), options)
        if not len(filled.rows):
            raise CoresetError(
                f'{subset_name} has no labels in "{name}". Fill some in, or remove it from ', _LABELS, "."
            )
        found = RowLookup(table, _LABELS, options.resources, key, taken=taken, ignored=ignored).find_table(subset)
        lost = np.intersect1d(found.unmatched, filled.rows)
        if len(lost):
            message = f"Could not find {pluralize(len(lost), 'labelled row')} of {subset_name} in {table.name}"
            if not key or len(lost) == len(filled.rows):
                fix = ("Check ",) if key else ("Name a column that identifies rows with ",)
                raise CoresetError(f"{message}, such as row {lost[0]}. ", *fix, Option("key"), ".")
            log.warning("%s. Those labels are skipped.", message)
        label_of = dict(zip(filled.rows.tolist(), filled.labels, strict=True))
        batch = _select_filled(found.rows, [label_of.get(source, MISSING) for source in found.sources.tolist()])
        taken = np.union1d(taken, batch.rows)
        yield batch


def _is_table(given: object) -> bool:
    is_records = isinstance(given, list | tuple) and all(isinstance(item, dict) for item in given)
    return is_records or isinstance(given, dict) or any(hasattr(given, name) for name in ("columns", "column_names"))


def _merge(name: str | None, batches: list[_Batch], declared_kind: str | None, has_files: bool) -> KnownLabels:
    """Merge the sources, and read the labels as classes or numbers. A later source overrides an earlier one."""
    all_rows = np.concatenate([no_rows(), *(batch.rows for batch in batches)])
    if not len(all_rows):
        return replace(NO_LABELS, name=name)
    all_labels = [label for batch in batches for label in batch.labels]
    rows, from_end = np.unique(all_rows[::-1], return_index=True)
    labels = [all_labels[-1 - position] for position in from_end]
    is_latest = ~np.isin(rows, all_rows[: -len(batches[-1].rows)]) & has_files

    cells = from_strings(labels)
    numbers = parse_numbers(cells, _NUMBER)
    is_number = np.isfinite(numbers)
    if declared_kind == "number" and not is_number.any():
        raise CoresetError(f'The label "{name}" holds no numbers. Remove it from ', Option("kinds"), ".")
    is_numeric = is_number.mean() >= _MIN_NUMERIC_SHARE and not _are_class_numbers(numbers[is_number])
    if declared_kind == "number" or (declared_kind is None and is_numeric):
        return KnownLabels(name, rows, numbers, None, is_latest).filter(is_number)
    codes, class_names = factorize_levels(cells, _TEXT, is_case_sensitive(Counter(labels)))
    return KnownLabels(name, rows, codes.astype(np.float64), class_names, is_latest)


def _are_class_numbers(numbers: Float64Array) -> bool:
    """Return whether numbers name classes: a few values that recur, or most of the integers from 0 to the largest.

    This is laxer than the rule for a full column, because the first batches hold only a row or two of each class.
    """
    distinct = np.unique(numbers)
    if len(distinct) <= min(_MAX_ARBITRARY_CLASSES, len(numbers) / 3):
        return True
    are_integers = bool((distinct == np.floor(distinct)).all())
    return are_integers and -1 <= distinct[0] <= 3 and len(distinct) >= distinct[-1] / 2


def _find_probabilities(table: Table, given: object) -> Probabilities | None:
    """Find the probabilities in columns of the pool, or in a file or an array that has a row for each of its rows."""
    if given is None:
        return None
    is_file = isinstance(given, Path) or (isinstance(given, str) and Path(given).is_file())
    names = list(given) if isinstance(given, list | tuple) else [given]
    if not is_file and all(isinstance(name, str) for name in names):
        return Probabilities(table, find_columns(table, map(str, names)))
    check_index_order("probabilities", given, table.index)
    source = open_table(given if is_file else np.asarray(given))
    if source.row_count != table.row_count:
        raise CoresetError(
            _PROBABILITIES,
            f" needs a row for each of the {table.row_count:,} rows of {table.name}, not {source.row_count:,}.",
        )
    return Probabilities(source, source.schema.names)
