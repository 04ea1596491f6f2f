"""What was kept out of a selection, and why."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.marks import Marks, Removal
from coreset.errors import pluralize

_WORDS = {"excluded": "named by {}", "copy": "copying an excluded row of {}", "like": "like a row of {}"}


def removed_columns(removals: Sequence[Removal]) -> dict[str, NDArray[Any]]:
    """An entry for each row, in the rows' order, with the first reason that it has. An unknown figure is None."""
    each = [_columns_of(removal) for removal in removals or [Removal("", "", np.empty(0, np.int64))]]
    columns = {name: np.concatenate([part[name] for part in each]) for name in each[0]}
    firsts = np.unique(columns["row"], return_index=True)[1]
    return {name: values[firsts] for name, values in columns.items()}


def _columns_of(removal: Removal) -> dict[str, NDArray[Any]]:
    count = len(removal.rows)
    return {
        "row": removal.rows,
        "reason": np.full(count, removal.reason, object),
        "source": np.full(count, removal.source, object),
        "source_row": np.full(count, None) if removal.sources is None else removal.sources,
        "similarity": np.full(count, None) if removal.similarity is None else removal.similarity.round(3),
    }


def removal_facts(removals: Sequence[Removal]) -> list[dict[str, Any]]:
    """Each row counts once, for its first reason."""
    facts, seen = [], np.empty(0, np.int64)
    for removal in removals:
        fresh = np.setdiff1d(removal.rows, seen)
        seen = np.union1d(seen, fresh)
        if len(fresh) or removal.reason != "copy":
            facts.append({"reason": removal.reason, "source": removal.source, "rows": len(fresh)})
    return facts


def removal_lines(facts: list[dict[str, Any]]) -> list[str]:
    return [f"{pluralize(fact['rows'], 'row')} {_WORDS[fact['reason']].format(fact['source'])}" for fact in facts]


def unique_notes(marks: Marks, rows: int) -> list[str]:
    if marks.originals is None:
        return []
    return [f"--unique passed over {pluralize(rows - len(marks.originals), 'row')} that copy others."]
