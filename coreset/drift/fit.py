"""`fit`: all that a comparison needs of a data set, without its rows."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from coreset.dataset.parent import Fitted, Parent, load_or_learn, open_parent
from coreset.dataset.parts import Encoding
from coreset.dataset.passes import running
from coreset.drift.fitted import FittedModel
from coreset.drift.surveying import take_profile
from coreset.errors import CoresetError
from coreset.features.space import UnparsedValues
from coreset.io.paths import display_name
from coreset.io.table import Table
from coreset.model.reference import Reference
from coreset.model.store import is_model_file, load_reference
from coreset.options import (
    ColumnOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    document_options,
    flag_of,
    sort_options,
)
from coreset.report.columns import truncation_notes, unit_notes, unparsed_notes
from coreset.runtime.context import embedding_runtime


@document_options(ColumnOptions, ModelOptions, ReadOptions, ResourceOptions)
def fit(data: Any, **options: Any) -> FittedModel:
    """Learn the columns, the encoder and the frequency vectors of `data`, which is anything that `select` reads.

    The result stands in for the data in `compare`, lends its encoder to `select(model=...)`, and has `save(path)`.
    """
    columns, model, reading, resources = sort_options(
        options, ColumnOptions, ModelOptions, ReadOptions, ResourceOptions
    )
    if is_model(data):
        raise CoresetError(f"{data} is a model already. Name the data to fit.")
    with running(resources):
        return _fit_data(open_parent(data, reading, columns), columns, model, resources)


def is_model(data: Any) -> bool:
    return isinstance(data, FittedModel) or (isinstance(data, str | Path) and is_model_file(Path(data)))


def load_or_fit(
    data: Any, columns: ColumnOptions, model: ModelOptions, reading: ReadOptions, resources: ResourceOptions
) -> tuple[FittedModel, Parent | None]:
    """With the rows, unless the data is a model."""
    if is_model(data):
        return _open_model(data, columns, model), None
    parent = open_parent(data, reading, columns)
    return _fit_data(parent, columns, model, resources), parent


def _fit_data(parent: Parent, columns: ColumnOptions, model: ModelOptions, resources: ResourceOptions) -> FittedModel:
    table = parent.table
    fitted = load_or_learn(parent, model, resources)
    reference, strays = _with_profile(fitted, table, model, resources)
    # `select` may or may not have left its own counts, and a saved file must not depend on that.
    reference = replace(reference, counts=None, options=reference.options | {"given": _shaping(columns, model)})
    notes = [*table.notes, *unparsed_notes(strays), *unit_notes(reference.space.columns)]
    notes += truncation_notes(Encoding(table, reference, fitted.sources, embedding_runtime(model, resources)))
    return FittedModel(reference, table.name, table.paths, fitted.cached, notes)


def _with_profile(
    fitted: Fitted, table: Table, model: ModelOptions, resources: ResourceOptions
) -> tuple[Reference, UnparsedValues]:
    """A model that `select` has cached lacks the profile. It gains one here, with no training."""
    reference = fitted.reference
    if reference.profile and reference.profile.sketches:
        return reference, UnparsedValues()
    encoding = Encoding(table, reference, fitted.sources, embedding_runtime(model, resources))
    profile, strays = take_profile(encoding, resources)
    return fitted.keep(replace(reference, profile=profile), resources), strays


def _open_model(saved: FittedModel | Path | str, columns: ColumnOptions, model: ModelOptions) -> FittedModel:
    """Options that shape a model come too late for this one, unless it was fitted with them or they only leave out."""
    if not isinstance(saved, FittedModel):
        saved = FittedModel(load_reference(Path(saved)), display_name(saved), [Path(saved)], cached=True)
    if saved.reference.profile is None:
        raise CoresetError(f"{saved} holds no counts to compare with. Make a model with: coreset fit DATA")
    for flag, value in _shaping(replace(columns, ignore=(), drop=()), model).items():
        if saved.reference.options.get("given", {}).get(flag) != value:
            raise CoresetError(f"{flag} shapes a model, and {saved} was fitted otherwise. Give it to coreset fit.")
    return saved


def _shaping(columns: ColumnOptions, model: ModelOptions) -> dict[str, str]:
    """The options that were given, by flag. Arrays are data, and the device changes nothing."""
    named = replace(columns, features=None, label=columns.label if isinstance(columns.label, str | int) else None)
    groups = named, replace(model, device=ModelOptions.device)
    values = {item: getattr(group, item.name) for group in groups for item in fields(group)}
    return {flag_of(item): str(value).casefold() for item, value in values.items() if value != item.default}
