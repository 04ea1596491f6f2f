"""`fit`: learn all that a comparison needs of a dataset, without keeping its rows."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from coreset.dataset.dataset import Dataset, open_dataset
from coreset.drift.history import NO_PERIOD, HistoryLearner, learn_relations
from coreset.drift.profiling import build_profile
from coreset.errors import CoresetError, Option
from coreset.features.columns import find_columns
from coreset.features.space import UnparsedValues
from coreset.io.atomic import register_inputs
from coreset.io.paths import display_name
from coreset.model.fitted import FittedModel
from coreset.model.fitting import cache_model, load_or_fit
from coreset.model.profile import History
from coreset.model.store import is_model_file
from coreset.option_spec import document_options
from coreset.options import (
    ColumnOptions,
    HistoryOptions,
    ModelOptions,
    Options,
    ReadOptions,
    ResourceOptions,
    parse_options,
)
from coreset.report.columns import truncation_notes, unit_notes, unparsed_notes
from coreset.runtime.context import embedding_runtime, running
from coreset.sources import open_table

if TYPE_CHECKING:
    from coreset.keywords import FitKeywords

OPTIONS = (HistoryOptions, ColumnOptions, ModelOptions, ReadOptions, ResourceOptions)
_FIT_AGAIN = "Fit it again with that option."


@document_options(*OPTIONS)
def fit(data: Any, **keywords: Unpack["FitKeywords"]) -> FittedModel:
    """Learn the columns, the encoder and the frequency vectors of `data`, which is anything that `select` reads.

    The result can be the reference in `compare` and the encoder in `select(model=...)`. Write it with `save(path)`.
    If the data has one date column and spans many periods, the model also learns how those periods differ.
    """
    options = parse_options(keywords, *OPTIONS)
    if is_model(data):
        raise CoresetError(f"{data} is already a model. Name the dataset to fit instead.")
    with running(options.resources):
        dataset = open_dataset(data, options)
        model = _fit_with_profile(dataset, options)
        learner = HistoryLearner(model, dataset.table, options)
        history = learner.outline()
        return replace(model, profile=replace(model.profiled, history=history and learner.measure(history)))


def is_model(data: object) -> bool:
    """Tell whether this is the result of `fit`, or the path of a model file."""
    return isinstance(data, FittedModel) or (isinstance(data, str | Path) and is_model_file(Path(data)))


def open_reference(data: Any, options: Options) -> tuple[FittedModel, Dataset | None]:
    """Return the model of a comparison's reference data, and its rows unless only a model was given."""
    if is_model(data):
        return _open_model(data, options), None
    dataset = open_dataset(data, options)
    return _fit_with_profile(dataset, options), dataset


def _fit_with_profile(dataset: Dataset, options: Options) -> FittedModel:
    """Fit a model with its profile. A model that `select` has cached gains the profile without being trained again."""
    table = dataset.table
    runtime = embedding_runtime(options.model, options.resources)
    model = load_or_fit(dataset, options)
    unparsed = UnparsedValues()
    if not (model.profile and model.profile.sketches):
        profile, unparsed = build_profile(model, table, runtime, options.resources)
        model = replace(model, profile=replace(profile, relations=learn_relations(model.space, table)))
        cache_model(model)
    notes = [*table.notes, *unparsed_notes(unparsed), *unit_notes(model.space.columns)]
    notes += truncation_notes(table, model, runtime)
    given = {option.as_flag(): value for option, value in _shaping_options(options.columns, options.model).items()}
    # `select` may or may not have cached its frequency vectors, and a saved file must not depend on that.
    return replace(model, frequencies=None, settings=model.settings | {"given": given}, notes=notes, cache_path=None)


def _open_model(saved: FittedModel | Path | str, options: Options) -> FittedModel:
    """Refuse options that shape a model, unless this one was fitted with them or they only leave columns out."""
    if isinstance(saved, FittedModel):
        model = saved
    else:
        model = replace(FittedModel.load(Path(saved)), name=display_name(saved))
    register_inputs(model.inputs)
    if model.profile is None:
        raise CoresetError(f"{model} holds only an encoder, so it cannot be a reference. Run: coreset fit DATA")
    for option, value in _shaping_options(replace(options.columns, ignore=(), drop=()), options.model).items():
        if model.settings.get("given", {}).get(option.as_flag()) != value:
            raise CoresetError(option, " cannot change a model that is already fitted. Leave it out, or fit again.")
    return model


def stored_history(model: FittedModel, options: HistoryOptions) -> History | None:
    """Return as much of a model's history as the options ask for, and refuse what it did not learn."""
    history = model.profiled.history
    if options.period == NO_PERIOD:
        return None
    if not options.given():
        return history
    if history is None:
        raise CoresetError(options.given()[0], f" needs a history, and the model has none. {_FIT_AGAIN}")
    if options.time is not None and history.time not in find_model_columns(model, [options.time]):
        raise CoresetError(
            Option("time"), f' differs from "{history.time}", the time column of the model. {_FIT_AGAIN}'
        )
    series = [series for series in history.series if options.period in (None, series.period)]
    if not series:
        raise CoresetError(
            Option("period", options.period), f" is not a period that the model has learnt. {_FIT_AGAIN}"
        )
    return replace(history, series=series, is_requested=True)


def find_model_columns(reference: FittedModel, given: Sequence[str | int]) -> Sequence[str]:
    """Return the reference's own names for the columns that an option means."""
    if not given:
        return ()
    # The reference's rows may not be available, so a table of its column names stands in for it.
    header = open_table(pa.table(dict.fromkeys(reference.space.by_name, pa.nulls(1))))
    header.name = reference.name
    return find_columns(header, given)


def _shaping_options(columns: ColumnOptions, model: ModelOptions) -> dict[Option, str]:
    """Return the given options that shape a model, as text. Arrays are data, and the device changes nothing."""
    label = columns.label if isinstance(columns.label, str | int) else None
    groups = replace(columns, features=None, label=label), replace(model, device=ModelOptions.device)
    values = {field: getattr(group, field.name) for group in groups for field in fields(group)}
    return {Option(field.name): str(value).casefold() for field, value in values.items() if value != field.default}
