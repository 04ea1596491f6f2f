"""`split`: parts of a data set with the same columns and classes, which flatter no model."""

from typing import Any

from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parent import load_or_learn, open_parent
from coreset.dataset.passes import running
from coreset.errors import CoresetError
from coreset.options import Columns, Constraints, Model, Resources, Search, row_count_of, sort_options
from coreset.runtime.device import means_of
from coreset.runtime.memory import check_room
from coreset.splitting.options import Splitting
from coreset.splitting.parting import part_groups, part_rows
from coreset.splitting.result import Split
from coreset.tables.formats.images import check_undivided
from coreset.tables.reading import Reading
from coreset.tables.table import Table

_DEFAULT_TEST = "20%"
_BYTES_A_LISTED_ROW = 14


def split(
    data: Any,
    test: int | float | str | None = None,
    *,
    validation: int | float | str | None = None,
    folds: int | None = None,
    label: Any = None,
    group: Any = None,
    stratify: Any = (),
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Split:
    """Part `data` into train and `test` (20% unless told), and a `validation` part or `folds` if asked for.

    Only the columns' histograms and the classes are balanced. Matching whole rows would give each test row a near
    twin in training, and scores would read too high.
    """
    columns, reading, resources = sort_options({"label": label, **options}, Columns, Reading, Resources)
    wishes, model, seed = Splitting(test, validation, folds), Model("pca", device=device), Search(seed=seed).seed
    with running(resources):
        parent = open_parent(data, reading, columns, Constraints(stratify, group=group))
        sizes = part_sizes(parent.table, wishes)
        check_room(_BYTES_A_LISTED_ROW * max(sizes.values()), resources.memory, "Listing the largest part")
        fitted = load_or_learn(parent, model, resources, may_be_empty=True)
        encoded = EncodedParent(parent, fitted, means_of(model, resources), resources, max([*sizes.values()][:-1]))
        parts = (part_groups if parent.group else part_rows)(encoded, sizes, seed)
        return Split(parent, encoded.reference, parts)


def part_sizes(table: Table, wishes: Splitting) -> dict[str, int]:
    """Each part's name and rows, in the order in which they are chosen. The last is what is left."""
    check_undivided(table)
    asked = {
        "test": _DEFAULT_TEST if wishes.test is None and not wishes.folds else wishes.test,
        "validation": wishes.validation,
    }
    sizes = {
        name: row_count_of(size, table.row_count, table.name, f"--{name}")
        for name, size in asked.items()
        if size is not None
    }
    left, count = table.row_count - sum(sizes.values()), wishes.folds or 1
    if left < count:
        flags = [f"--{name} {asked[name]}" for name in sizes] + [f"--folds {count}"] * (count > 1)
        raise CoresetError(f"The {table.row_count:,} rows of {table.name} are too few for {' and '.join(flags)}.")
    if not wishes.folds:
        return {**sizes, "train": left}
    return sizes | {f"fold{number + 1}": left // count + (number < left % count) for number in range(count)}
