"""Hash the rows of a table, batch by batch.

Texts, images and embeddings become signatures, by hashers that are fitted on a sample. Plain rows are duplicates only
if they are equal, so each becomes a single hash.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import Float32Array, HashArray, IntArray
from coreset.dataset.hashing import RowHasher
from coreset.dataset.partitions import Partitions, as_read
from coreset.duplicates.columns import DuplicateCriteria, TableContent, count_words
from coreset.duplicates.images import PhotoHasher
from coreset.duplicates.letters import count_negations, remove_numbering
from coreset.duplicates.signatures import SIGNATURE_BYTES, SLOTS, RandomGrid, Signatures, hash_operators, minhash_texts
from coreset.features.boilerplate import Boilerplate, find_boilerplate, remove_boilerplate
from coreset.features.chat import USER, holds_chats, is_turn_list
from coreset.features.columns import Column
from coreset.features.embedder import Embedder, fit_embedder
from coreset.features.pretrained_files import choose_models
from coreset.features.text import (
    TextSegments,
    chat_turns,
    extract_texts,
    fill_empty,
    has_text,
    join_lines,
    list_items,
)
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, from_strings
from coreset.io.table import Table
from coreset.io.value_formats import MISSING_MARKERS, parse_numbers
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory
from coreset.runtime.context import EmbeddingRuntime

Result = TypeVar("Result")

TEMPLATE_SHARE = 0.05  # A passage that this share of the distinct texts have in common is part of a template.
_MAX_STOCK_REQUESTS = 20  # If the users of many chats say no more than this many things, the content lies elsewhere.
_MIN_TURN_WORDS = 4  # Shorter turns, such as "Yes please", occur in unrelated chats.
_MAX_FILL_IN_LETTERS = 30  # With no more letters than this outside its template, a text is told apart by its numbers.
_LINKING_BYTES_PER_SIGNATURE = 80  # Clustering takes this much beside the signature itself.
_EXACT_BYTES_PER_ROW = 64  # This covers the hashes of plain rows, and sorting them.
_MISSING_TEXTS = from_strings(sorted(MISSING_MARKERS)).cast(pa.large_string())


class BatchReader(Protocol):
    """A task's columns, and the width of the embeddings that it computes. They decide the size of a batch."""

    @property
    def names(self) -> list[str]: ...

    @property
    def embedding_width(self) -> int: ...


@dataclass(frozen=True)
class TextHasher:
    """Computes MinHash signatures of text columns, leaving out the boilerplate that many rows share."""

    roles_by_column: Mapping[str, tuple[str, ...]]  # In a column of chats, only these roles count. Empty means all.
    boilerplate: Boilerplate
    by_segments: bool = False  # If true, each column and each turn also gets a signature of its own.
    is_strict: bool = False  # If true, accents, operators, signs and negations count.
    is_linking: bool = False  # If true, numbering does not count, and each chat's first request gets a signature too.
    chat_names: tuple[str, ...] = ()

    @classmethod
    def fit(cls, sample: pa.Table, roles: tuple[str, ...]) -> "TextHasher":
        roles_by_column = {name: roles or _identifying_roles(sample[name]) for name in sample.schema.names}
        texts = join_lines(_column_texts(sample, roles_by_column))
        return cls(roles_by_column, find_boilerplate(texts, TEMPLATE_SHARE))

    @classmethod
    def fit_for_linking(cls, sample: pa.Table, roles: tuple[str, ...]) -> "TextHasher":
        hasher = cls.fit(sample, roles)
        chat_names = tuple(
            name for name, roles in hasher.roles_by_column.items() if roles and holds_chats(sample[name])
        )
        return replace(hasher, is_linking=True, chat_names=chat_names)

    @property
    def names(self) -> list[str]:
        return list(self.roles_by_column)

    @property
    def embedding_width(self) -> int:
        return 0

    @property
    def signature_count(self) -> int:
        """The number of signatures for each row."""
        return len(self.names) + len(self.chat_names)

    def read_texts(self, batch: pa.Table) -> list[pa.LargeStringArray]:
        """Return the texts that get the signatures of a batch."""
        column_texts = _column_texts(batch, self.roles_by_column)
        if not self.is_linking:
            return column_texts
        openings = [_first_of_several_turns(batch[name], self.roles_by_column[name]) for name in self.chat_names]
        return [remove_numbering(texts) for texts in (*column_texts, *openings)]

    def hash_texts(self, column_texts: list[pa.LargeStringArray]) -> Signatures:
        return Signatures.concatenate([self.hash_column(texts)[0] for texts in column_texts], axis=1)

    def __call__(self, batch: pa.Table) -> tuple[Signatures, IntArray]:
        """Return the signatures, and the row of the batch that each one is from."""
        column_texts = self.read_texts(batch)
        if not self.by_segments:
            return self.hash_texts(column_texts), np.arange(len(batch))
        segments = self._segments(batch, column_texts)
        texts = pa.concat_arrays([segment.texts for segment in segments])
        return self.hash_column(texts)[0], np.concatenate([segment.rows for segment in segments])

    def _segments(self, batch: pa.Table, column_texts: list[pa.LargeStringArray]) -> list[TextSegments]:
        """Return each row's whole text, and then those of its columns and turns that are more than boilerplate."""
        rows = np.arange(len(batch))
        parts = [TextSegments(texts, rows) for texts in column_texts] if len(column_texts) > 1 else []
        for name, roles in self.roles_by_column.items():
            if _is_list(batch[name]) or holds_chats(batch[name]):
                parts.append(_long_turns(batch[name], roles))
        parts = [part.filter(has_text(remove_boilerplate(part.texts, self.boilerplate))) for part in parts]
        return [TextSegments(join_lines(column_texts), rows), *parts]

    def hash_column(self, texts: pa.LargeStringArray) -> tuple[Signatures, pa.LargeStringArray]:
        """Hash the texts without their boilerplate, unless a template is filled in with little else than numbers.

        Also return the texts as they were hashed.
        """
        hashed_texts = own_texts = remove_boilerplate(texts, self.boilerplate)
        signatures = minhash_texts(own_texts, self.is_strict)
        if len(self.boilerplate):
            lengths = signatures.lengths[:, 0]
            has_digits = signatures.digit_hashes[:, 0] != 0
            needs_template = (lengths == 0) | ((lengths <= _MAX_FILL_IN_LETTERS) & has_digits)
            with_template = minhash_texts(texts.filter(from_numpy(needs_template)), self.is_strict)
            # However long the template is, the text counts as short, so that its numbers must agree.
            lengths = np.minimum(with_template.lengths, _MAX_FILL_IN_LETTERS)
            signatures.put(np.flatnonzero(needs_template), with_template._replace(lengths=lengths))
            hashed_texts = pc.if_else(from_numpy(needs_template), texts, own_texts)
        if self.is_strict:
            signatures.keys[:, 0] = hash_operators(texts)  # Those within boilerplate count too.
            signatures.digit_hashes[:, 0] += count_negations(own_texts)  # Like numbers, they must agree in short texts.
        return signatures, hashed_texts


@dataclass(frozen=True)
class VectorHasher:
    """Computes signatures of image or embedding columns, by placing their vectors on a random grid."""

    models_by_column: Mapping[str, tuple[Embedder, RandomGrid]]
    table: Table  # The paths of images are relative to it.
    runtime: EmbeddingRuntime

    @classmethod
    def fit(cls, content: TableContent, names: list[str], criteria: DuplicateCriteria) -> "VectorHasher":
        sample, runtime = content.sample, criteria.runtime
        column_types = {column.name: column.kind for column in content.matched}
        models_by_column = {}
        for name in names:
            pretrained = None
            if column_types[name] == "image":
                embedded_types = set(column_types.values()) & {"text", "image"}
                pretrained = choose_models(criteria.column_spec.embed, embedded_types).get("image")
            embedder = fit_embedder(column_types[name], name, sample, pretrained, runtime)
            vectors = embedder(sample.cells[name], name, sample.table, runtime)
            models_by_column[name] = embedder, RandomGrid.fit(vectors)
        return cls(models_by_column, sample.table, runtime)

    @property
    def names(self) -> list[str]:
        return list(self.models_by_column)

    @property
    def embedding_width(self) -> int:
        return sum(embedder.width for embedder, _ in self.models_by_column.values())

    def __call__(self, batch: pa.Table) -> tuple[Signatures, IntArray]:
        """Return the signatures, and the row of the batch that each one is from."""
        signatures = [
            grid.hash_vectors(embedder(batch[name], name, self.table, self.runtime))
            for name, (embedder, grid) in self.models_by_column.items()
        ]
        return Signatures.concatenate(signatures, axis=1), np.arange(len(batch))


@dataclass(frozen=True)
class NumberedColumnsHasher:
    """Computes signatures of an embedding that is stored as one column for each of its numbers."""

    columns: Mapping[str, Column]  # The keys are the table's own names for them.
    grid: RandomGrid

    @classmethod
    def fit(cls, content: TableContent) -> "NumberedColumnsHasher":
        columns = {column.name: column for column in content.numbered_columns}
        return cls(columns, RandomGrid.fit(_stack_numbers(content.sample.cells, columns)))

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def embedding_width(self) -> int:
        return len(self.columns)

    def __call__(self, batch: pa.Table) -> tuple[Signatures, IntArray]:
        """Return the signatures, and the row of the batch that each one is from."""
        return self.grid.hash_vectors(_stack_numbers(batch, self.columns)), np.arange(len(batch))


def _stack_numbers(batch: pa.Table, columns: Mapping[str, Column]) -> Float32Array:
    numbers = np.column_stack([parse_numbers(batch[name], column.format) for name, column in columns.items()])
    return np.where(np.abs(numbers) < np.finfo(np.float32).max, numbers, 0).astype(np.float32)


SignatureHasher = TextHasher | VectorHasher | NumberedColumnsHasher | PhotoHasher


def check_signature_memory(signature_count: int, resources: ResourceOptions) -> None:
    check_memory(
        signature_count * (SIGNATURE_BYTES + _LINKING_BYTES_PER_SIGNATURE), resources.memory, "Finding duplicates"
    )


def hash_values(values: Iterable[str | bytes]) -> HashArray:
    contents = (value if isinstance(value, bytes) else value.encode() for value in values)
    return np.frombuffer(b"".join(blake2b(content, digest_size=8).digest() for content in contents), np.uint64)


def map_batches(
    task: Callable[[pa.Table], Result],
    table: Table,
    hasher: BatchReader,
    resources: ResourceOptions,
    result_bytes: int = 0,
) -> Iterator[tuple[int, Result]]:
    """Run a task on each batch of the hasher's columns, and yield the batch's first row number with the result."""
    width = SLOTS + hasher.embedding_width + table.row_bytes  # A text is copied several times while it is hashed.
    partitions = Partitions(table, hasher.names, as_read, resources, width, result_bytes=result_bytes)
    return zip(partitions.starts, partitions.map("Hashing rows", task), strict=True)


def hash_plain_rows(table: Table, hasher: RowHasher, resources: ResourceOptions) -> HashArray:
    """Return one hash for each row of the table, which equal rows share."""
    check_memory(_EXACT_BYTES_PER_ROW * table.row_count, resources.memory, "Finding equal rows")
    partitions = Partitions(table, list(hasher.columns), as_read, resources, result_bytes=16 * table.row_count)
    return np.concatenate(list(partitions.map("Finding equal rows", hasher.hash_rows)))


def _identifying_roles(cells: ArrowArray) -> tuple[str, ...]:
    """Return the roles whose turns identify a chat, or nothing if all of them do.

    A chat is identified by what its user asks, whatever the system prompt and the answers, unless all users ask the
    same few things.
    """
    if not holds_chats(cells):
        return ()
    request_count = len(extract_texts(cells, [USER]).unique())
    chat_count = len(_whole_texts(cells).unique())
    return (USER,) if request_count > min(_MAX_STOCK_REQUESTS, chat_count / 2) else ()


def _column_texts(batch: pa.Table, roles_by_column: Mapping[str, tuple[str, ...]]) -> list[pa.LargeStringArray]:
    """Return each column's texts. A marker such as N/A becomes empty, and a chat without the roles is taken whole."""
    column_texts = []
    for name, roles in roles_by_column.items():
        texts = extract_texts(batch[name], roles) if roles else _whole_texts(batch[name])
        if roles and not has_text(texts).all():
            texts = fill_empty(texts, _whole_texts(batch[name]))
        column_texts.append(blank_missing(texts))
    return column_texts


def _whole_texts(cells: ArrowArray) -> pa.LargeStringArray:
    """Return each cell's text. That of a list of turns is what they say, without their images or their tool calls."""
    return chat_turns(cells).join_by_row(len(cells)) if is_turn_list(cells.type) else extract_texts(cells)


def blank_missing(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Replace each marker of a missing value, such as N/A, with an empty text."""
    is_missing = pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(texts)), _MISSING_TEXTS)
    return extract_texts(pc.if_else(is_missing, pa.nulls(len(texts), texts.type), texts))


def _first_of_several_turns(chats: ArrowArray, roles: tuple[str, ...]) -> pa.LargeStringArray:
    """Return the first request of each chat that has several, which the chats that branch from it have too."""
    turns = chat_turns(chats, roles)
    has_several = np.bincount(turns.rows)[turns.rows] > 1
    return turns.filter(turns.is_first & has_several).join_by_row(len(chats))


def _is_list(cells: ArrowArray) -> bool:
    return pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")


def _long_turns(cells: ArrowArray, roles: tuple[str, ...]) -> TextSegments:
    """Return those turns of chats, or items of lists, that are long enough to identify their rows."""
    turns = chat_turns(cells, roles) if holds_chats(cells) else list_items(combine_chunks(cells))
    return turns.filter(count_words(turns.texts) >= _MIN_TURN_WORDS)
