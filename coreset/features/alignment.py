"""Another table, read with the parent's column kinds and scales."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.features.categories import Categories
from coreset.features.kinds import Column
from coreset.features.sample import Sample
from coreset.features.space import Block, Space
from coreset.features.vectors import nested_kind
from coreset.tables.table import Table
from coreset.tables.values.spelling import stray_words

_MOST_WORDS = 512
_UNNEEDED = ("by request", "in --features")


@dataclass(frozen=True)
class Alignment:
    space: Space  # the parent's, with the other table's spellings
    sources: dict[str, str]  # for each of the parent's columns that can be read, its name in the other table
    lost: list[str]  # the parent's columns that the other lacks
    retyped: list[str]  # those that hold another kind of thing there
    extra: list[str]  # the other's columns that the parent lacks
    unnamed: dict[str, dict[int, list[str]]]  # for a category, the other's commonest words in each bin with no name


def match_names(names: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    """Pair names that are equal, then those that differ only in letter case or surrounding spaces."""
    names, free = list(names), dict.fromkeys(others)
    folded = {other.strip().casefold(): other for other in free.keys() - set(names)}
    found = {name: name if name in free else folded.pop(name.strip().casefold(), None) for name in names}
    return {name: other for name, other in found.items() if other is not None}


def align(space: Space, table: Table) -> Alignment:
    pairs = match_names(space.by_name, table.schema.names)
    sources, paired = {name: pairs[name] for name in space.names if name in pairs}, set(pairs.values())
    sample = Sample(table, list(sources.values()), most_rows=4_096)
    read = {name: respell(space.by_name[name], sample, source) for name, source in sources.items()}
    read |= {block.name: None for block in space.blocks if read.get(block.name) and _is_resized(block, sample, sources)}
    retyped = [name for name, column in read.items() if column is None]
    words = {
        axis.name: _unnamed_words(axis, sample.counts(sources[axis.name], column.spelling))
        for axis in space.categories
        if (column := read.get(axis.name))
    }
    return Alignment(
        replace(space, columns=[read.get(column.name) or column for column in space.columns]),
        {name: source for name, source in sources.items() if name not in retyped},
        [column.name for column in space.columns if column.name not in pairs and column.reason not in _UNNEEDED],
        retyped,
        [name for name in table.schema.names if name not in paired],
        words,
    )


def _is_resized(block: Block, sample: Sample, sources: dict[str, str]) -> bool:
    """Whether a column of vectors has another length than the parent's."""
    cells = sample.cells[sources[block.name]]
    if not block.embedder or block.embedder.kind != "vector" or pa.types.is_map(cells.type):
        return False
    return bool(pc.max(pc.list_value_length(cells)).as_py() != block.embedder.width)


def _unnamed_words(axis: Categories, counts: Counter[str]) -> dict[int, list[str]]:
    words, found = sorted(counts, key=lambda word: (-counts[word], word))[:_MOST_WORDS], dict[int, list[str]]()
    for place, word in zip(axis.bins_of(words).tolist(), words, strict=True):
        if place >= len(axis.levels):
            found.setdefault(place, []).append(word)
    return found


def respell(column: Column, sample: Sample, source: str) -> Column | None:
    """The parent's column as the other table spells it, or None if it holds another kind of thing."""
    cells = sample.cells[source]
    is_nested = pa.types.is_nested(cells.type)
    if column.kind in ("text", "image", "vector"):
        return column if (column.kind == "vector") == (is_nested and nested_kind(cells) == "vector") else None
    if is_nested:
        return None
    own, table = column.spelling, sample.table
    # Where this table's values leave the spelling open, the parent's settles it.
    found = sample.spelling(source, table.decimal or own.decimal, table.dates or own.order)
    if found.kind == own.kind:
        return replace(column, spelling=found)
    if (
        column.kind == "category"
        or (column.reason == "empty" and found.kind != "text")
        or own.kind in ("text", "boolean")
    ):
        return column if own.kind == "text" else replace(column, spelling=found)
    if found.kind != "text":
        return None
    readable = int((~np.isnan(sample.numbers(source, own))).sum())
    return column if len(stray_words(cells, own)) <= readable else None
