"""`split`: parts of a data set with the same columns and classes, which flatter no model."""

from typing import Any

import numpy as np

from coreset.dataset.choosing import BALANCE
from coreset.dataset.job import Job, Task
from coreset.dataset.marks import Marks
from coreset.dataset.parent import load_or_learn, open_parent
from coreset.dataset.passes import running
from coreset.errors import CoresetError
from coreset.options import Columns, Constraints, Model, Resources, Scoring, Search, row_count_of, sort_options
from coreset.runtime.memory import check_room
from coreset.search.quotas import Demand
from coreset.splitting.options import Splitting
from coreset.splitting.result import Split
from coreset.tables.reading import Reading
from coreset.tables.table import Table

_DEFAULT_TEST = "20%"
_BYTES_A_LAST_ROW = 14  # the last part is what is left, and is listed only when the search is over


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
        fitted = load_or_learn(parent, model, resources, may_be_empty=True)
        last = list(sizes.values())[-1]
        check_room(_BYTES_A_LAST_ROW * last, resources.memory, "Listing the largest part")
        job = Job(parent, fitted, resources, model, rings=False, listed=parent.table.row_count - last)
        part = np.full(parent.table.row_count, len(sizes) - 1, np.uint8)
        census = job.count()
        left, found = census.counts, []
        for number, size in enumerate(list(sizes.values())[:-1]):
            marks = Marks(excluded=np.flatnonzero(part < number), excluded_count=not number or group is not None)
            size = max(1, min(size, parent.table.row_count - len(marks.excluded) - 1))
            task = Task(Demand(size, every_class=False), BALANCE, 1, (seed, number), Scoring(), marks)
            chosen = job.run(task, None if number else census).outcome.chosen
            part[chosen.rows], left = number, left - chosen.counts
            found.append(chosen.counts)
            if not left.rows:
                raise CoresetError(f"{parent.table.name} has too few groups for {len(sizes)} parts. Leave out --group.")
        return Split(parent, job.encoding.reference, dict(zip(sizes, [*found, left], strict=True)), part)


def part_sizes(table: Table, wishes: Splitting) -> dict[str, int]:
    """Each part's name and rows, in the order in which they are chosen. The last is what is left."""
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
