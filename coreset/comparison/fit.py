"""`fit`: all that a comparison needs of a data set, without its rows."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from coreset.comparison.fitted import FittedModel
from coreset.comparison.surveying import take_profile
from coreset.dataset.parent import load_or_learn, open_parent
from coreset.dataset.parts import Encoding
from coreset.dataset.passes import running
from coreset.errors import CoresetError
from coreset.features.space import Strays
from coreset.model.store import is_model_file, load_reference
from coreset.options import Columns, Model, Resources, flag_of, sort_options
from coreset.report.columns import stray_notes
from coreset.runtime.device import means_of
from coreset.tables.reading import Reading


def fit(data: Any, **options: Any) -> FittedModel:
    """Learn the columns, the encoder and the frequency vectors of `data`, which is anything that `select` reads.

    The result stands in for the data in `compare`, lends its encoder to `select(model=...)`, and has `save(path)`.
    Every option of `coreset fit` is a keyword, such as `latent_dim=8` or `ignore="notes"`.
    """
    columns, model, reading, resources = sort_options(options, Columns, Model, Reading, Resources)
    if is_model(data):
        raise CoresetError(f"{data} is a model already. Name the data to fit.")
    with running(resources):
        return fit_data(data, columns, model, reading, resources)


def is_model(data: Any) -> bool:
    return isinstance(data, FittedModel) or (isinstance(data, str | Path) and is_model_file(Path(data)))


def fit_data(data: Any, columns: Columns, model: Model, reading: Reading, resources: Resources) -> FittedModel:
    """A model that `select` has cached lacks the profile. It gains one here, with no training."""
    parent = open_parent(data, reading, columns)
    table, fitted = parent.table, load_or_learn(parent, model, resources)
    reference, strays = fitted.reference, Strays()
    if reference.profile is None:
        encoding = Encoding(table, reference, fitted.sources, means_of(model, resources))
        profile, strays = take_profile(encoding, resources)
        reference = fitted.keep(replace(reference, profile=profile), resources)
    # `select` may or may not have left its own counts, and a saved file must not depend on that.
    reference = replace(reference, counts=None, options=reference.options | {"given": _shaping(columns, model)})
    return FittedModel(reference, table.name, table.paths, fitted.cached, [*table.notes, *stray_notes(strays)])


def open_model(saved: FittedModel | Path | str, columns: Columns, model: Model) -> FittedModel:
    """Options that shape a model come too late for this one, unless they are those that it was fitted with."""
    if not isinstance(saved, FittedModel):
        saved = FittedModel(load_reference(Path(saved)), str(saved), [Path(saved)], cached=True)
    if saved.reference.profile is None:
        raise CoresetError(f"{saved} holds no counts to compare with. Make a model with: coreset fit DATA")
    for flag, value in _shaping(columns, model).items():
        if saved.reference.options.get("given", {}).get(flag) != value:
            raise CoresetError(f"{flag} shapes a model, and {saved} was fitted otherwise. Give it to coreset fit.")
    return saved


def _shaping(columns: Columns, model: Model) -> dict[str, str]:
    """The options that were given, by flag. Arrays are data, and the device changes nothing."""
    named = replace(columns, features=None, label=columns.label if isinstance(columns.label, str | int) else None)
    groups = named, replace(model, device=Model.device)
    values = {item: getattr(group, item.name) for group in groups for item in fields(group)}
    return {flag_of(item): str(value).casefold() for item, value in values.items() if value != item.default}
