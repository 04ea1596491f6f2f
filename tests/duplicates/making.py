"""Generate texts whose duplicate clusters are known, and run duplicate detection with its defaults."""

from functools import cache

import numpy as np

from coreset.dataset.dataset import open_dataset
from coreset.duplicates.clusters import find_clusters
from coreset.duplicates.columns import DuplicateCriteria, infer_content
from coreset.options import ColumnOptions, Options, ResourceOptions
from coreset.runtime.context import EmbeddingRuntime
from coreset.sources import open_table

PERTURBATIONS = (
    lambda text: f"Hi, {text}",
    lambda text: f"{text} Thanks!",
    str.upper,
    lambda text: text.replace(" ", "  ", 2).replace(" ", "", 5),
    lambda text: text[:9] + text[10:],
)


def sentences(count, words=12, seed=0, letters="abcdefghiklmnoprstuvwy"):
    return list(_sentences(count, words, seed, letters))


@cache
def _sentences(count, words, seed, letters):
    rng = np.random.default_rng(seed)
    vocabulary = ["".join(rng.choice(list(letters), rng.integers(3, 8))) for _ in range(500)]
    return [" ".join(row).capitalize() + "?" for row in rng.choice(vocabulary, (count, words))]


def with_copies(texts, count):
    """Return the texts followed by `count` near-duplicates, and the index of each one's original."""
    sources = np.random.default_rng(1).integers(len(texts), size=count)
    copies = [PERTURBATIONS[index % len(PERTURBATIONS)](texts[source]) for index, source in enumerate(sources)]
    return [*texts, *copies], np.concatenate([np.arange(len(texts)), sources])


def chat(*contents, system="Answer briefly and politely."):
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(contents)]
    return [{"role": "system", "content": system}, *turns]


def clusters_of(data, resources=None, **options):
    table, criteria = _open(data, **options)
    content = infer_content(table, criteria.column_spec, criteria.roles)
    return find_clusters(content, criteria, resources or ResourceOptions(jobs=1))


def matches_of(find_matches, data, other, **options):
    table, criteria = _open(data, **options)
    return find_matches(table, open_table(other), criteria, ResourceOptions(jobs=1))


def _open(data, near=0.8, roles=(), **columns):
    parent = open_dataset(data, Options(columns=ColumnOptions(**columns)))
    return parent.table, DuplicateCriteria(parent.column_spec, EmbeddingRuntime(cores=1), near, roles)
