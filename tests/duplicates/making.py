"""Texts whose families are known, and the finders with their defaults."""

import numpy as np

from coreset.dataset.parent import open_parent
from coreset.duplicates.clusters import find_clusters
from coreset.duplicates.columns import DuplicateCriteria
from coreset.options import ColumnOptions, ReadOptions, ResourceOptions
from coreset.runtime.context import EmbeddingRuntime
from coreset.sources import open_table

RESPELLINGS = (
    lambda text: f"Hi, {text}",
    lambda text: f"{text} Thanks!",
    str.upper,
    lambda text: text.replace(" ", "  ", 2).replace(" ", "", 5),
    lambda text: text[:9] + text[10:],
)


def sentences(count, words=12, seed=0, letters="abcdefghiklmnoprstuvwy"):
    random = np.random.default_rng(seed)
    vocabulary = ["".join(random.choice(list(letters), random.integers(3, 8))) for _ in range(500)]
    return [" ".join(row).capitalize() + "?" for row in random.choice(vocabulary, (count, words))]


def with_copies(texts, count):
    """The texts, then so many respelt ones, and which text each is."""
    sources = np.random.default_rng(1).integers(len(texts), size=count)
    copies = [RESPELLINGS[place % len(RESPELLINGS)](texts[source]) for place, source in enumerate(sources)]
    return [*texts, *copies], np.concatenate([np.arange(len(texts)), sources])


def chat(*contents, system="Answer briefly and politely."):
    turns = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(contents)]
    return [{"role": "system", "content": system}, *turns]


def families(data, resources=None, **options):
    return find_clusters(*_opened(data, **options), resources or ResourceOptions(jobs=1))


def matches(finder, data, other, **options):
    table, criteria = _opened(data, **options)
    return finder(table, open_table(other), criteria, ResourceOptions(jobs=1))


def _opened(data, near=0.8, roles=(), **columns):
    parent = open_parent(data, ReadOptions(), ColumnOptions(**columns))
    return parent.table, DuplicateCriteria(parent.wishes, EmbeddingRuntime(cores=1), near, roles)
