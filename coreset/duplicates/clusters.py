"""Cluster the rows of one table that are duplicates as a whole, so that one of them can stand for all.

A false match would lose data. So every text, image and embedding must be similar, and the labels, operators and signs
must be equal. Short texts must also have the same numbers, equally many negations and the same wording.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, IntArray, splitmix64
from coreset.dataset.hashing import RowHasher
from coreset.duplicates.columns import EMBEDDINGS, IMAGES, ROWS, TEXTS, DuplicateCriteria, TableContent, count_words
from coreset.duplicates.hashing import (
    TextHasher,
    VectorHasher,
    check_signature_memory,
    hash_plain_rows,
    hash_values,
    map_batches,
)
from coreset.duplicates.images import list_images
from coreset.duplicates.letters import Letters
from coreset.duplicates.lsh import cluster_signatures
from coreset.duplicates.signatures import Signatures
from coreset.duplicates.wording import Wording, find_vocabulary, short_letters
from coreset.errors import pluralize
from coreset.features.chat import ASSISTANT
from coreset.features.date_parts import name_as_words
from coreset.features.text import extract_texts
from coreset.io.interop import from_numpy, take_rows, view_values
from coreset.options import DEFAULT_SIMILARITY, ResourceOptions
from coreset.runtime.compute import check_memory, job_count, spare_bytes

_SORTING_BYTES_PER_ROW = 56  # Each thread takes this much.
_LABEL_NAME = re.compile(r"(^| )(label|class|target|category|intent|sentiment|answer|y)s?$")
_MAX_LABEL_WORDS = 3  # An assistant's answer of no more words than this is the chat's label.
_MAX_LISTED_COLUMNS = 3
_VOCABULARY_ROWS = 10_000


@dataclass(frozen=True)
class DuplicateClusters:
    """The duplicate cluster of every row. A row without duplicates is a cluster of its own."""

    labels: IntArray  # Clusters are numbered from 0, in the order of their first rows.
    basis: str  # It is "images", "texts", "embeddings", or "rows" for equal rows.
    columns: list[str]  # These are the columns that were compared.
    oversized_rows: int  # This many distinct rows formed oversized clusters, and were held to a stricter threshold.
    unlinked_rows: int = 0  # This many distinct rows share a value that was too common to link them.

    @property
    def sizes(self) -> IntArray:
        return np.bincount(self.labels)

    @property
    def duplicate_count(self) -> int:
        """The number of rows beyond the first of each cluster."""
        return len(self.labels) - len(self.sizes)


def find_clusters(
    content: TableContent, criteria: DuplicateCriteria, resources: ResourceOptions, class_names: Collection[str] = ()
) -> DuplicateClusters:
    """Cluster a table's rows. Rows that differ in their label, or in a column of `class_names`, stay apart."""
    if content.basis == ROWS:
        first_rows = first_equal_rows(content, resources, class_names)
        return DuplicateClusters(number_clusters(first_rows), ROWS, content.names_by_basis[ROWS], 0)

    table, hasher = content.table, _WholeRowHasher.fit(content, criteria, class_names)
    names = [name for part in hasher.parts for name in part.names]
    check_signature_memory(table.row_count * len(names), resources)
    signatures = Signatures.empty(table.row_count, len(names))
    batches, letter_bytes = [], 0
    for start, (batch_signatures, letters) in map_batches(hasher, table, hasher, resources, signatures.slots.nbytes):
        signatures.put(start + np.arange(batch_signatures.row_count), batch_signatures)
        batches.append(letters)
        letter_bytes += sum(array.nbytes for column in letters for array in column)
        bytes_to_come = letter_bytes * (table.row_count - start) // max(start, batch_signatures.row_count, 1)
        check_memory(letter_bytes, resources.memory, "Finding duplicates", later=2 * bytes_to_come)
    wording = None
    if any(batches):
        sample = content.sample.cells
        rows = np.arange(0, len(sample), -(-len(sample) // _VOCABULARY_ROWS))
        wording = Wording.of(batches, find_vocabulary(hasher.hash_texts(take_rows(sample, rows))[1]))
    del batches
    first_rows, oversized_rows = cluster_within_memory(signatures, criteria.min_similarity, resources, wording)
    return DuplicateClusters(number_clusters(first_rows), content.basis, names, oversized_rows)


def cluster_within_memory(
    signatures: Signatures, min_similarity: float, resources: ResourceOptions, wording: Wording | None = None
) -> tuple[IntArray, int]:
    """Run `cluster_signatures` in as many threads as there is memory for."""
    jobs_in_memory = spare_bytes(resources.memory) // (_SORTING_BYTES_PER_ROW * max(1, signatures.row_count)) - 1
    jobs = max(1, min(job_count(resources.jobs), jobs_in_memory))
    return cluster_signatures(signatures, min_similarity, jobs, wording)


def number_clusters(first_rows: IntArray) -> IntArray:
    """Number the clusters from 0, given the first row of each row's cluster."""
    is_first = first_rows == np.arange(len(first_rows))
    return (np.cumsum(is_first) - 1)[first_rows]


def first_equal_rows(content: TableContent, resources: ResourceOptions, class_names: Collection[str] = ()) -> IntArray:
    """Return the first row that equals each row. With no column to compare, no two rows are equal."""
    if not content.matched:
        return np.arange(content.table.row_count)
    hasher = RowHasher(list(dict.fromkeys([*(column.name for column in content.tracked), *class_names])))
    hashes = hash_plain_rows(content.table, hasher, resources)
    _, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first_rows[inverse]


@dataclass(frozen=True)
class _WholeRowHasher:
    """Computes a signature for each text, image and embedding column, and a key of what must be equal."""

    parts: list[TextHasher | VectorHasher]
    label_names: list[str]
    chat_names: list[str]  # Only the requests of these chats are compared, and their short answers are labels.
    attachments: list[str]
    compares_wording: bool  # A similarity below the default asks for texts with other words to be merged.

    @classmethod
    def fit(cls, content: TableContent, criteria: DuplicateCriteria, class_names: Collection[str]) -> "_WholeRowHasher":
        cells, names_by_basis = content.sample.cells, content.names_by_basis
        parts: list[TextHasher | VectorHasher] = []
        chat_names = []
        if vector_names := [*names_by_basis.get(IMAGES, []), *names_by_basis.get(EMBEDDINGS, [])]:
            parts.append(VectorHasher.fit(content, vector_names, criteria))
        if text_names := names_by_basis.get(TEXTS, []):
            hasher = replace(TextHasher.fit(cells.select(text_names), criteria.roles), is_strict=True)
            parts.append(hasher)
            if not criteria.roles:
                chat_names = [name for name, roles in hasher.roles_by_column.items() if roles]

        plain_names = [column.name for column in content.matched if column.name not in (*vector_names, *text_names)]
        label_names = [name for name in plain_names if _LABEL_NAME.search(name_as_words(name))]
        compares_wording = criteria.min_similarity >= DEFAULT_SIMILARITY
        return cls(parts, sorted({*class_names, *label_names}), chat_names, content.attachments, compares_wording)

    @property
    def names(self) -> list[str]:
        compared = [name for part in self.parts for name in part.names]
        return list(dict.fromkeys([*compared, *self.label_names, *self.attachments]))

    @property
    def embedding_width(self) -> int:
        return sum(part.embedding_width for part in self.parts)

    def hash_texts(self, batch: pa.Table) -> tuple[list[Signatures], list[Letters]]:
        """Return each text column's signatures, and the letters of its short texts if their wording is compared."""
        signatures, letters = [], []
        for part in self.parts:
            if isinstance(part, TextHasher):
                for texts in part.read_texts(batch):
                    column_signatures, hashed_texts = part.hash_column(texts)
                    signatures.append(column_signatures)
                    if self.compares_wording:
                        letters.append(short_letters(texts, hashed_texts))
        return signatures, letters

    def __call__(self, batch: pa.Table) -> tuple[Signatures, list[Letters]]:
        of_vectors = [part(batch)[0] for part in self.parts if isinstance(part, VectorHasher)]
        of_texts, letters = self.hash_texts(batch)
        signatures = Signatures.concatenate([*of_vectors, *of_texts], axis=1)
        keys = np.zeros(len(batch), np.uint64)
        for name in self.label_names:
            keys = splitmix64(keys + _hash_texts(extract_texts(batch[name])))
        for name in self.chat_names:
            keys = splitmix64(keys + _hash_short_answers(extract_texts(batch[name], [ASSISTANT])))
        references, rows = list_images(batch.select(self.attachments))
        np.add.at(keys, rows, hash_values(references))
        signatures.keys[:] += keys.astype(np.uint32)[:, None]
        return signatures, letters


def _hash_texts(texts: pa.LargeStringArray) -> HashArray:
    encoded = texts.dictionary_encode()
    hashes = hash_values(text.strip() for text in encoded.dictionary.to_pylist())
    return hashes[view_values(encoded.indices, np.int32)]


def _hash_short_answers(answers: pa.LargeStringArray) -> HashArray:
    word_counts = count_words(answers)
    is_short = (word_counts > 0) & (word_counts <= _MAX_LABEL_WORDS)
    hashes = np.zeros(len(answers), np.uint64)
    hashes[is_short] = _hash_texts(answers.filter(from_numpy(is_short)))
    return hashes


def cluster_facts(clusters: DuplicateClusters) -> dict[str, Any]:
    """Return the figures that `--json` prints. Only clusters of two or more rows count as "families"."""
    sizes = clusters.sizes
    return {
        "by": clusters.basis,
        "columns": clusters.columns,
        "rows": clusters.duplicate_count,
        "families": int((sizes > 1).sum()),
        "largest": int(sizes.max()),
        "crowded": clusters.oversized_rows,
        "unlinked": clusters.unlinked_rows,
    }


def cluster_lines(facts: dict[str, Any]) -> list[str]:
    """Put the figures of `cluster_facts` into sentences."""
    columns, basis = facts["columns"], facts["by"]
    if not columns:
        return ["There was no search for duplicates, because every column is ignored."]
    if facts["rows"]:
        verb = "duplicates" if facts["rows"] == 1 else "duplicate"
        lines = [
            f"{facts['rows']:,} of the {basis} {verb} an earlier one{'' if basis == ROWS else ', exactly or nearly'}. "
            f"That makes {pluralize(facts['families'], 'duplicate cluster')} of up to {facts['largest']:,} rows."
        ]
    elif basis == ROWS:
        lines = ["No two rows are equal."]
    else:
        quoted = ", ".join(f'"{name}"' for name in columns)
        compared = quoted if len(columns) <= _MAX_LISTED_COLUMNS else pluralize(len(columns), "column")
        lines = [f"No duplicates or near-duplicates were found among the {basis} in {compared}."]
    if facts["crowded"]:
        lines.append(
            f"{facts['crowded']:,} similar rows formed one long chain, so a stricter threshold was used for them."
        )
    if facts["unlinked"]:
        lines.append(
            f"{facts['unlinked']:,} otherwise different rows share a very common text or image, such as a stock "
            "answer. They were not treated as duplicates, and may be in different parts."
        )
    return lines
