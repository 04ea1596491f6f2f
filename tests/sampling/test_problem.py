"""Any combination of constraints is met or refused, and stating the problem has no side effects."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from coreset.dataset.dataset import open_dataset
from coreset.model.fitting import cache_frequencies, load_or_fit
from coreset.model.store import to_bytes
from coreset.options import ColumnOptions, ModelOptions, Options
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset
from coreset.sampling.problem import build_problem
from coreset.sampling.strata import count_dataset
from tests.helpers import mixed_table, pick
from tests.refusals import refused
from tests.sampling.helpers import assert_frozen

TABLE = mixed_table(400)
OPTIONS = Options(columns=ColumnOptions(label="kind"), model=ModelOptions(encoder="pca"))


def random_problem(seed):
    """Return a table with duplicates and a class of one row, a size, and some options."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([40, 300, 1_200]))
    table = mixed_table(rows, seed).sample(rows, replace=True, random_state=seed).reset_index(drop=True)
    table.loc[0, "kind"] = "lone"
    shuffled = rng.permutation(rows)
    all_options = {
        "stratify": ["colour", "income"][: rng.integers(1, 3)],
        "min_per_class": int(rng.integers(1, 12)),
        "balance": True,
        "keep_rows": shuffled[: rng.integers(1, rows // 8)],
        "exclude_rows": shuffled[rows - rng.integers(1, rows // 2) :],
        "weights": rng.integers(0, 6, rows),
        "unique": True,
        "target": mixed_table(100, seed + 1),
        "purpose": "evaluation",
        "refine": False,
    }
    size = int(rng.integers(1, rows * 0.7))
    options = {name: value for name, value in all_options.items() if rng.random() < 0.3}
    if "purpose" in options:
        options.pop("refine", None)  # A probability sample is never refined, and refuses the option.
    return table, size, options


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.filterwarnings("error")
def test_any_combination_of_constraints_is_met_or_rightly_refused(seed, small_partitions):
    small_partitions(1_500 if seed % 2 else 10**6)
    table, size, options = random_problem(seed)
    is_kept, is_excluded = (table.index.isin(options.get(name, [])) for name in ("keep_rows", "exclude_rows"))
    available = pd.concat([table[is_kept], table[~is_kept & ~is_excluded & (options.get("weights", 1) > 0)]])
    usable = available.drop_duplicates() if "unique" in options else available
    deciles = np.quantile(table["income"], np.arange(1, 10) / 10, method="lower")
    levels = table.assign(income=np.searchsorted(deciles, table["income"]))

    def minimums(column):
        rows = levels[column][usable.index].value_counts()
        kept_counts = levels[column][is_kept].value_counts().reindex(rows.index, fill_value=0)
        return np.maximum(np.minimum(rows, options.get("min_per_class", 0)), kept_counts)

    capacity, minimum = usable["kind"].value_counts(), minimums("kind")
    smallest = max(minimums(column).sum() for column in ["kind", *options.get("stratify", [])])
    if not smallest <= size <= capacity.sum() or ("unique" in options and table[is_kept].duplicated().any()):
        with refused(r"--.*\d|\d.*--"):
            pick(table, size, label="kind", **options)
        return

    selection = pick(table, size, label="kind", **options)
    chosen, is_chosen = selection.rows, table.index.isin(selection.indices)
    counts = chosen["kind"].value_counts().reindex(capacity.index, fill_value=0)
    assert is_chosen.sum() == len(chosen) == size
    assert is_chosen[is_kept].all()
    assert chosen.index.isin(available.index).all()
    assert (counts >= minimum).all()
    if "unique" in options:
        assert not chosen.duplicated().any()
    could_shrink, could_grow = counts[counts > np.maximum(minimum, 1)], counts[counts < capacity]
    if "balance" in options and "target" not in options and len(could_shrink) and len(could_grow):
        assert could_shrink.max() <= could_grow.min() + 1
    if "purpose" not in options:
        assert selection.divergence.coreset <= selection.divergence.best_trial


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"balance": True}, "Give --label"),
        ({"label": "income", "min_per_class": 2}, "--as"),
        ({"weights": np.zeros(400)}, "0 for every row"),
    ],
)
def test_a_problem_without_classes_or_weight_is_refused(options, message):
    with refused(message):
        pick(TABLE, 100, **options)


def test_the_original_recipe_names_itself_as_the_cause_of_having_no_classes():
    with refused("--preset original"):
        pick(mixed_table(50), 10, label="kind", balance=True, preset="original", encoder="autoencoder", epochs=1)


def test_a_fitted_model_is_frozen():
    assert_frozen(load_or_fit(open_dataset(TABLE, OPTIONS), OPTIONS))


def counts_alone(dataset, model):
    return count_dataset(EncodedDataset(dataset, model, OPTIONS), RowConstraints())


def counts_of_problem(dataset, model):
    return build_problem(dataset, model, 50, RowConstraints(), OPTIONS, lambda data, given, size: given).counts


@pytest.mark.parametrize("count", [counts_alone, counts_of_problem])
def test_counting_neither_changes_the_model_nor_writes_the_cache(count):
    cache_folder = Path(os.environ["CORESET_CACHE_DIR"])
    dataset = open_dataset(TABLE, OPTIONS)
    model = load_or_fit(dataset, OPTIONS)
    stored_before = to_bytes(model)
    counts = count(dataset, model)
    assert counts.frequencies.rows == 400
    assert model.frequencies is None
    assert to_bytes(model) == stored_before
    assert not list(cache_folder.iterdir())

    cache_frequencies(model, counts.frequencies)  # Only this writes, which also shows that the cache was in use.
    assert list(cache_folder.iterdir()) == [model.cache_path]
    assert model.frequencies is None
    assert load_or_fit(dataset, OPTIONS).frequencies.rows == 400
