"""`--unique`: of each set of identical rows, only one may be drawn, and it stands for them all."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from coreset.dataset.hashing import Hashed, Hasher, Hashes
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Encoding
from coreset.dataset.passes import Passes
from coreset.dataset.roles import Roles
from coreset.errors import CoresetError
from coreset.options import Resources
from coreset.runtime.memory import check_room
from coreset.search.shares import Floats, Ints, run_starts

_BYTES_A_SET = 100
_RANK = 1 << 48  # added to a row's number: once if it is not pinned, and again if it may not be drawn


class _Sets(NamedTuple):
    hashes: Hashes
    ranks: Ints  # of each one's best row
    weights: Floats
    pins: Floats


def with_originals(marks: Marks, encoding: Encoding, resources: Resources) -> Marks:
    hasher = Hasher({encoding.sources[column.name]: column for column in encoding.reference.space.matched})
    passes, found = Passes(encoding.table, encoding.columns, hasher, resources), list[_Sets]()
    for sets in passes.run("Finding duplicates", partial(_sets_in, encoding.roles), marks.across(passes.starts)):
        found.append(sets)
        held = sum(len(own.hashes) for own in found)
        check_room(_BYTES_A_SET * held, resources.memory, "--unique")
        if held > 2 * len(found[0].hashes):  # only on doubling, so that the merging takes linear time in all
            found = [_merged(found)]
    _, ranks, weights, pins = _merged(found)
    if repeats := int(pins[pins > 1].sum()):
        raise CoresetError(f"--keep-rows holds {repeats:,} rows that repeat one another, which --unique forbids.")
    order = np.argsort(ranks % _RANK)
    return replace(marks, originals=ranks[order] % _RANK, copies=weights[order])


def _sets_in(roles: Roles, part: Hashed, marks: Marks) -> _Sets:
    count = len(part.hashes)
    weight, free, pinned = marks.standing(count, roles.weights_in(part.batch, part.start))
    ranks = np.arange(part.start, part.start + count) + _RANK * ~pinned * (1 + ~free)
    return _merged([_Sets(part.hashes, ranks, weight, pinned.astype(float))])


def _merged(parts: list[_Sets]) -> _Sets:
    hashes, ranks, weights, pins = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(hashes)
    starts = run_starts(hashes[order])
    best = np.minimum.reduceat(ranks[order], starts)
    return _Sets(
        hashes[order[starts]], best, np.add.reduceat(weights[order], starts), np.add.reduceat(pins[order], starts)
    )
