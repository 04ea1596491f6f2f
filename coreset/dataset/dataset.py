"""`Dataset`: an open table, together with the role that the options give to each of its columns."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from coreset.errors import CoresetError, Option
from coreset.features.columns import ColumnSpec, find_columns, match_names, resolve_column_spec
from coreset.io.interop import is_instance_of, is_map_style_dataset
from coreset.io.table import Table, unique_names
from coreset.options import ColumnOptions, Options
from coreset.sources import open_table, with_vectors

if TYPE_CHECKING:
    import pandas as pd

    from coreset.dataset.labels import KnownLabels, Probabilities

_NON_INTEGER_TAG_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.bool_(), pa.null())


@dataclass(frozen=True)
class Dataset:
    """A stream of batches that can be read again, and the names of the columns that have a special role.

    An option that was given as an array, such as `label=y`, is appended to `table` as one more column. Such columns
    are never written.
    """

    table: Table
    column_spec: ColumnSpec  # Which columns are matched, and as what types.
    label: str | None = None
    stratify: tuple[str, ...] = ()
    weights: str | None = None
    group: str | None = None
    certainty: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()  # These columns are left out of every output.
    target: Table | None = None  # Another table, whose distribution the subset should match instead.
    known_labels: "KnownLabels | None" = None  # In place of `label`, for a pool in which few rows have one.
    probabilities: "Probabilities | None" = None  # The predictions of the user's own model.
    amounts: str | None = None  # The column to which inclusion probabilities are proportional.

    @property
    def model_spec(self) -> ColumnSpec:
        """The columns that a model is fitted on: the matched ones, without those that the target lacks."""
        if self.target is None:
            return self.column_spec
        names = tuple(match_names(self.column_spec.names, self.target.schema.names))
        if not names:
            raise CoresetError(
                f"{name_apart(self.target, self.table, Option('target'))} has none of the matched columns of "
                f"{self.table.name}. Give ",
                Option("target"),
                " a table with the same column names.",
            )
        return replace(self.column_spec, names=names, label=self.label if self.label in names else None)


def open_dataset(data: object, options: Options, expand_tags: bool = False) -> Dataset:
    """Open a path, a URL or an object in memory, and find the columns that the options name.

    With `expand_tags`, a label that holds lists of tags becomes a column for each tag, so that a subset can keep the
    share of each. Without it, or beside a target, which would lack those columns, the lists are matched as text.
    """
    columns, constraints = options.columns, options.constraints
    if columns.features is not None and is_map_style_dataset(data):
        data, columns = _open_beside_features(data, options)
    original = open_table(data, options.reading)
    resolver = _ColumnResolver(original)
    label = resolver.resolve_optional("label", original.label if columns.label is None else columns.label)
    weights = resolver.resolve_optional("weights", constraints.weights)
    group = resolver.resolve_optional("group", constraints.group)
    stratify = tuple(dict.fromkeys(name for given in constraints.stratify for name in resolver.resolve_strata(given)))
    certainty = find_columns(original, [given for given in constraints.certainty if _is_name(given, original)])
    for given in constraints.certainty:
        if not _is_name(given, original):
            certainty += (resolver.resolve("certainty", given),)
    amounts = resolver.resolve_optional("proportional_to", constraints.proportional_to)

    spec = resolve_column_spec(original, columns, label, {name for name in (weights, group) if name})
    table = resolver.table
    if label and label not in original.schema.names:
        spec = replace(spec, names=(*spec.names, label))
    if columns.features is not None:
        name = _unused_name(table, "features")
        table = with_vectors(table, name, columns.features)
        spec = replace(spec, names=(*spec.names, name))

    drop = find_columns(original, columns.drop)
    if len(drop) == len(original.schema):
        raise CoresetError(Option("drop"), f" leaves no column of {table.name} to write. Keep at least one.")
    target = None if constraints.target is None else open_table(constraints.target)
    dataset = Dataset(table, spec, label, stratify, weights, group, certainty, drop, target, amounts=amounts)
    if not label or not _is_multi_label(table, label):
        return dataset
    if expand_tags and target is None:
        return _with_tag_columns(dataset, label)
    return replace(dataset, label=None, column_spec=replace(spec, label=None))


def _open_beside_features(dataset: Any, options: Options) -> tuple[Table, ColumnOptions]:
    """Open a torch dataset that comes with features. Its items are loaded only for a label or a column by name."""
    from coreset.io.torch_datasets import POSITION_COLUMN, load_items, open_without_loading

    columns, constraints = options.columns, options.constraints
    table = open_without_loading(dataset)
    roles = [columns.label, constraints.weights, constraints.group, constraints.proportional_to, options.split.time]
    given = [role for role in roles if role is not None] + [*constraints.stratify, *constraints.certainty]
    names_a_column = columns.columns or columns.ignore or columns.drop or columns.kinds
    if columns.label is None or names_a_column or any(_is_name(value, table) for value in given):
        table = load_items(dataset, skip_ragged=True)
    return table, columns if table.has_item_columns else replace(columns, ignore=(POSITION_COLUMN,))


def resolve_column(table: Table, role: str, given: object) -> tuple[Table, str]:
    """Return the column that a name, a position or an array stands for, and a table that has that column."""
    resolver = _ColumnResolver(table)
    name = resolver.resolve(role, given)
    return resolver.table, name


class _ColumnResolver:
    """Turns the values of options into column names. Each array that it meets is appended to `table`."""

    def __init__(self, original: Table) -> None:
        self.original = original
        self.table = original

    def resolve(self, role: str, given: Any) -> str:
        index = self.original.index
        is_index_level = isinstance(given, str) and index is not None and given in index.names
        if index is not None and is_index_level and given not in self.original.schema.names:
            given = index.get_level_values(given)
        if _is_name(given, self.original):
            return self.original.find_column(int(given) if hasattr(given, "__index__") else str(given))
        keyword = "stratify" if role == "stratum" else role
        if _is_list_of_names(given, self.original):
            option = Option(keyword)
            raise CoresetError(option, f" takes one column, not {len(given)}. Combine them into one column first.")
        from coreset.io.derived import with_column

        check_index_order(keyword, given, self.original.index)
        name = _unused_name(self.table, role)
        self.table = with_column(self.table, name, given)
        return name

    def resolve_strata(self, given: object) -> tuple[str, ...]:
        if isinstance(given, str) and "," in given:
            return find_columns(self.original, [given])
        return (self.resolve("stratum", given),)

    def resolve_optional(self, role: str, given: object) -> str | None:
        return None if given is None else self.resolve(role, given)


def _is_name(given: object, table: Table) -> bool:
    """Whether an option's value names a column, as opposed to holding a value for each row."""
    if isinstance(given, tuple):  # pandas names a column of a MultiIndex with a tuple.
        return str(given) in table.schema.names
    return isinstance(given, str) or not getattr(given, "ndim", hasattr(given, "__len__"))


def _is_list_of_names(given: object, table: Table) -> bool:
    if not isinstance(given, list | tuple) or len(given) in (0, 1, table.row_count):
        return False
    return all(name in table.schema.names for name in given)


def _unused_name(table: Table, name: str) -> str:
    return unique_names([*table.schema.names, name])[-1]


def check_index_order(role: str, given: Any, index: "pd.Index | None", owner: str = "data") -> None:
    """Refuse a pandas Series that has the index of the rows in another order. `owner` is their name in Python.

    pandas pairs values with rows by the index, and scikit-learn by position. When they disagree, neither is safe.
    """
    if not is_instance_of(given, "pandas", "Series") or index is None or len(given) != len(index):
        return
    if not given.index.equals(index) and given.index.isin(index).all():
        raise CoresetError(
            f"The {role} Series has the same index as the rows, but in another order. "
            f"Pass series.loc[{owner}.index] to pair them by index, or series.to_numpy() to pair them by position."
        )


def _is_multi_label(table: Table, column: str) -> bool:
    """Return whether a column holds a list of tags in each row, as strings, integers or booleans."""
    data_type = table.schema.field(column).type
    if not (pa.types.is_list(data_type) or pa.types.is_large_list(data_type) or pa.types.is_fixed_size_list(data_type)):
        return False
    tag_type = data_type.value_type
    if pa.types.is_dictionary(tag_type):
        tag_type = tag_type.value_type
    return tag_type in _NON_INTEGER_TAG_TYPES or pa.types.is_integer(tag_type)


def _with_tag_columns(dataset: Dataset, label: str) -> Dataset:
    """Replace a multi-label column with an indicator for each common tag, and each row's rarest tag as its class."""
    from coreset.io.derived import MultiLabelTable

    table, spec = MultiLabelTable(dataset.table, label), dataset.column_spec
    names = [name for name in spec.names if name != label]
    if label in spec.names:
        names += [table.label, *table.indicator_columns]
    spec = replace(spec, names=tuple(names), label=table.label, kinds={**spec.kinds, table.label: "category"})
    stratify = (*dataset.stratify, *table.indicator_columns)
    return replace(dataset, table=table, column_spec=spec, label=table.label, stratify=stratify)


def name_apart(source: Table, table: Table, option: Option) -> str:
    """Name the table that an option gave. Tables in memory all have the dataset's name, so the option names those."""
    return f"the table in {option}" if source.name == table.name else source.name
