"""What a split says of copies."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from coreset.arrays import IntArray
from coreset.duplicates.clusters import DuplicateClusters, cluster_facts, cluster_lines
from coreset.errors import pluralize


def copy_facts(
    families: DuplicateClusters, are_bound: bool, pairs: Iterable[tuple[IntArray, IntArray]]
) -> dict[str, Any]:
    """`pairs` are the rows that are trained on, and those that are then tested on."""
    twins = 0
    for train, test in pairs if families.duplicate_count else ():
        is_trained = np.zeros(len(families.labels), bool)
        is_trained[families.labels[train]] = True
        twins += int(is_trained[families.labels[test]].sum())
    return cluster_facts(families) | {"kept_together": are_bound, "twins_in_train": twins}


def copy_lines(facts: dict[str, Any] | None) -> list[str]:
    if facts is None or not (facts["rows"] or facts["kept_together"]):
        return []
    lines = cluster_lines(facts)
    if facts["twins_in_train"]:
        twins = pluralize(facts["twins_in_train"], "held-out row")
        lines.append(f"Training has a twin of {twins}. If twins are one observation, --unique keeps them together.")
    elif facts["rows"]:
        lines.append("No held-out row has a copy in training.")
    return lines
