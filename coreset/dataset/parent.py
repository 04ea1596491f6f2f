"""The parent, opened: its table, what its columns are for, and its model from the cache or from training."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError
from coreset.features.alignment import align
from coreset.features.blocks import is_current
from coreset.features.type_inference import ColumnSpec, find_columns, resolve_column_spec
from coreset.io.derived import MultiLabelTable, is_multi_label, with_column
from coreset.io.interop import is_instance_of
from coreset.io.table import Table, unique_names
from coreset.model.reference import RECIPE, Reference, fit_model
from coreset.model.store import FORMAT_VERSION, load_reference, to_bytes
from coreset.options import ColumnOptions, ConstraintOptions, ModelOptions, ReadOptions, ResourceOptions
from coreset.runtime.cache import Cache
from coreset.runtime.context import embedding_runtime
from coreset.sources import open_table, with_vectors
from coreset.version import __version__


@dataclass(frozen=True)
class Parent:
    table: Table  # with a column joined for each option that was given as an array
    wishes: ColumnSpec
    label: str | None = None
    stratify: tuple[str, ...] = ()
    weights: str | None = None
    group: str | None = None
    drop: tuple[str, ...] = ()
    certainty: tuple[str, ...] = ()


def open_parent(
    data: Any, reading: ReadOptions, columns: ColumnOptions, constraints: ConstraintOptions | None = None
) -> Parent:
    table = original = open_table(data, reading)
    keeps_shares = constraints is not None and constraints.target is None
    constraints = constraints or ConstraintOptions()

    def named(role: str, given: Any) -> Any:
        """The column that an option means. An array is joined to the table as a new one."""
        nonlocal table
        if _is_name(given, original):
            return (
                None
                if given is None
                else original.find_column(int(given) if hasattr(given, "__index__") else str(given))
            )
        if _are_names(given, original):
            raise CoresetError(f"--{role} takes one column, not {len(given)}. Join them into one, and name that.")
        check_order(role, given, original.index)
        table = with_column(table, _free_name(table, role), given)
        return table.schema.names[-1]

    label = named("label", table.label if columns.label is None else columns.label)
    weights, group = named("weights", constraints.weights), named("group", constraints.group)
    stratify = tuple(dict.fromkeys(named("stratum", own) for own in constraints.stratify))
    certainty = find_columns(original, [given for given in constraints.certainty if _is_name(given, original)])
    certainty += tuple(named("certainty", given) for given in constraints.certainty if not _is_name(given, original))
    wishes = resolve_column_spec(original, columns, label, {weights, group})
    joined = [label] if label and label not in original.schema.names else []
    if columns.features is not None:
        joined.append(_free_name(table, "features"))
        table = with_vectors(table, joined[-1], columns.features)
    drop = find_columns(original, columns.drop)
    if len(drop) == len(original.schema):
        raise CoresetError(f"--drop leaves no column of {table.name} to write.")
    wishes = replace(wishes, names=(*wishes.names, *joined))
    parent = Parent(table, wishes, label, stratify, weights, group, drop, certainty)
    return _by_tags(parent, label, keeps_shares) if label and is_multi_label(table, label) else parent


def _by_tags(parent: Parent, label: str, keeps_shares: bool) -> Parent:
    """A column for each tag. Another data set would lack those columns, so against one the lists stay text."""
    if not keeps_shares:
        return replace(parent, label=None, wishes=replace(parent.wishes, label=None))
    table, wishes = MultiLabelTable(parent.table, label), parent.wishes
    added = (table.label, *table.indicator_columns) if label in wishes.names else ()
    names = (*(name for name in wishes.names if name != label), *added)
    wishes = replace(wishes, names=names, label=table.label, kinds={**wishes.kinds, table.label: "category"})
    return replace(
        parent, table=table, wishes=wishes, label=table.label, stratify=(*parent.stratify, *table.indicator_columns)
    )


def _is_name(given: Any, table: Table) -> bool:
    if isinstance(given, tuple):  # pandas names a column of several levels so
        return str(given) in table.schema.names
    return isinstance(given, str) or not getattr(given, "ndim", hasattr(given, "__len__"))


def _are_names(given: Any, table: Table) -> bool:
    is_short_list = isinstance(given, list | tuple) and 1 < len(given) != table.row_count
    return is_short_list and all(name in table.schema.names for name in given)


def check_order(role: str, given: Any, index: Any) -> None:
    """pandas pairs values with rows by the index, and scikit-learn by position. If they disagree, neither is safe."""
    if not is_instance_of(given, "pandas", "Series") or index is None or len(given) != len(index):
        return
    if not given.index.equals(index) and given.index.isin(index).all():
        raise CoresetError(
            f"The {role}'s index is the data's in another order. "
            "Pass series.loc[data.index] to pair them by it, or series.to_numpy() to pair them by position."
        )


def _free_name(table: Table, name: str) -> str:
    return unique_names([*table.schema.names, name])[-1]


@dataclass(frozen=True)
class Fitted:
    """A model for a table, and where it came from."""

    reference: Reference
    sources: dict[str, str] = field(default_factory=dict)  # the table's name for each column that the model reads
    cached: bool = False
    entry: Path | None = None  # where it is cached, again whenever it gains counts

    def keep(self, reference: Reference, resources: ResourceOptions) -> Reference:
        if self.entry:
            Cache(resources.cache_dir).keep(self.entry, to_bytes(reference))
        return reference


def load_or_learn(
    parent: Parent, model: ModelOptions, resources: ResourceOptions, may_be_empty: bool = False
) -> Fitted:
    """The cache is keyed by the content and by every setting that shapes the model. A damaged entry is rebuilt."""
    cache, entry, wishes = Cache(resources.cache_dir), None, parent.wishes
    if resources.cache:
        types = [(item.name, str(item.type), item.metadata) for item in parent.table.schema]
        shape = wishes.names, sorted(wishes.forced), sorted(wishes.kinds.items()), wishes.label, wishes.embed
        recipe = __version__, RECIPE, FORMAT_VERSION, model, wishes.roles
        entry = cache.path("model", recipe, parent.table.fingerprint(), types, shape)
        with suppress(CoresetError):
            if cache.has(entry) and is_current((reference := load_reference(entry)).space, parent.table, wishes.embed):
                return _own(reference, parent.table, may_be_empty, cached=True, entry=entry)
    return _own(
        fit_model(parent.table, wishes, model, embedding_runtime(model, resources)),
        parent.table,
        may_be_empty,
        entry=entry,
    )


def _own(reference: Reference, table: Table, may_be_empty: bool, **origin: Any) -> Fitted:
    if not reference.space.matched and not may_be_empty:
        raise CoresetError(
            f"{table.name} has nothing to match on: every column is an id, constant, empty or left out. "
            "Name one with --columns, or give its kind with --as."
        )
    return Fitted(reference, {name: name for name in reference.space.names}, **origin)


def borrow(model: Any, table: Table) -> Fitted:
    """The encoder and scales of a model from `fit`, or of its file, for a table that has the same columns."""
    reference = model.reference if hasattr(model, "reference") else load_reference(Path(model))
    aligned = align(reference.space, table)
    for column in reference.space.matched:
        if column.name not in aligned.sources:
            fault = "holds another kind of value in" if column.name in aligned.retyped else "has no"
            raise CoresetError(f'{table.name} {fault} column "{column.name}", which {model} needs. Leave out --model.')
    return Fitted(replace(reference, space=aligned.space, counts=None), aligned.sources, cached=True)
