"""Read a benchmark's items, whatever its layout, and find the rows of a table whose texts contain one."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.dataset.partitions import Partitions, as_read
from coreset.duplicates.columns import TableContent, count_words, is_context, mean_word_count
from coreset.duplicates.containment import INDEX_BYTES_PER_LETTER, MIN_SHARING_ITEMS, ContainmentIndex, Occurrences
from coreset.duplicates.hashing import TEMPLATE_SHARE, blank_missing
from coreset.duplicates.images import holds_image_references
from coreset.duplicates.letters import remove_numbering
from coreset.features.boilerplate import find_boilerplate, remove_boilerplate
from coreset.features.chat import ASSISTANT, SYSTEM, USER, holds_chats, is_string, read_turns
from coreset.features.columns import match_names
from coreset.features.date_parts import name_as_words
from coreset.features.text import TextSegments, chat_turns, extract_texts, has_text, join_lines, nested_values
from coreset.io.interop import from_numpy, to_mask, view_values
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory

_QUESTION_NAME = re.compile(r"\b(question|problem|query)\d*$")
_PROMPT_NAME = re.compile(r"\b(question|problem|query|prompt|input|instruction|text|sentence|turn)s?\d*$")
_ANSWER_NAME = re.compile(r"\b(answer|response|output|completion|solution|target|label|choice|option|ending)s?\b")
_MIN_PROMPT_WORDS = 3  # On average, a field has this many words if it holds prompts, unless its name says so.
_MIN_OTHER_WORDS = 8  # A shorter answer, option or later turn occurs in unrelated rows.
_MAX_STOCK_TEXTS = 20  # A field holds stock instructions if it has no more distinct texts than this,
_MIN_STOCK_REPEATS = 3  # and each occurs this often on average.


class BenchmarkItems(NamedTuple):
    """A benchmark's distinct texts. A row of the dataset that contains one is contaminated."""

    texts: pa.LargeStringArray
    rows: IntArray  # This is the first row of the benchmark that has each text.


class _Field(NamedTuple):
    name: str  # It is in lower case, with spaces between its words.
    segments: TextSegments


def read_items(
    benchmark: Table, content: TableContent, roles: tuple[str, ...], memory: str | int | None, has_images: bool
) -> BenchmarkItems:
    """Return every prompt of the benchmark, and those of its other texts that are long and not stock phrases.

    Where images identify the rows, many of them may share a short prompt, so prompts count as other texts do.
    """
    check_memory(benchmark.row_count * benchmark.row_bytes, memory, f"Reading {benchmark.name}")
    cells = pa.concat_tables(benchmark.batches(benchmark.batch_size))
    same_named = set(match_names(content.searched_names, cells.schema.names).values())
    fields = [field for field in _read_fields(cells, roles, same_named) if len(field.segments.rows)]
    if not fields:
        return BenchmarkItems(pa.nulls(0, pa.large_string()), np.empty(0, np.int64))

    parts = []
    boilerplate = find_boilerplate(
        _row_texts(content.sample.cells.select(content.searched_names), roles), TEMPLATE_SHARE
    )
    for field, is_prompt in zip(fields, _mark_prompts(fields), strict=True):
        segments = field.segments
        if has_images or not is_prompt:
            segments = segments.filter(count_words(segments.texts) >= _MIN_OTHER_WORDS)
            segments = segments.filter(_count_repeats(segments.texts) < MIN_SHARING_ITEMS)
            segments = segments.filter(has_text(remove_boilerplate(segments.texts, boilerplate)))
        parts.append(segments)
    items = TextSegments.merge(parts)
    texts = remove_numbering(items.texts)
    check_memory(INDEX_BYTES_PER_LETTER * texts.nbytes, memory, f"Looking for the items of {benchmark.name}")
    _, firsts = np.unique(_text_codes(pc.utf8_lower(texts)), return_index=True)
    return BenchmarkItems(texts.take(from_numpy(firsts)), items.rows[firsts])


def search_items(
    content: TableContent,
    items: BenchmarkItems,
    roles: tuple[str, ...],
    min_similarity: float,
    resources: ResourceOptions,
) -> tuple[IntArray, IntArray, Float64Array]:
    """Return, for each occurrence of an item, the table's row, the benchmark's row and the share that was found."""
    index = ContainmentIndex(items.texts, min_similarity)
    partitions = Partitions(content.table, content.searched_names, as_read, resources, content.table.row_bytes)
    batches = zip(
        partitions.starts, partitions.map("Decontaminating", partial(_search_batch, index, roles)), strict=True
    )
    parts = [found._replace(texts=start + found.texts) for start, found in batches]
    found = index.confirm(Occurrences(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True))))
    return found.texts, items.rows[found.items], found.similarity


def _search_batch(index: ContainmentIndex, roles: tuple[str, ...], batch: pa.Table) -> Occurrences:
    return index.search(_row_texts(batch, roles))


def _row_texts(batch: pa.Table, roles: tuple[str, ...]) -> pa.LargeStringArray:
    """Return all that each row says, with a line for each column and each turn."""
    return join_lines([chat_turns(cells, roles).join_by_row(len(cells)) for cells in batch.columns])


def _read_fields(cells: pa.Table, roles: tuple[str, ...], same_named: set[str]) -> Iterator[_Field]:
    """Yield the texts of each column, of each field that is nested in one, and of the turns of chats."""
    for column in cells.schema.names:
        if is_context(column) and len(cells.schema) > 1:
            continue
        for name, values, rows in nested_values(column, cells[column]):
            if pa.types.is_dictionary(values.type):
                values = values.dictionary_decode()
            if holds_chats(values):
                first_turns, later_turns = _split_turns(values, roles)
                yield _to_field("prompt", first_turns.texts, rows[first_turns.rows])
                yield _to_field("later", later_turns.texts, rows[later_turns.rows])
            elif is_string(values.type) and not holds_image_references(values):
                words = name_as_words(name)
                is_known_text = name in same_named or cells.schema.names == [name]
                if is_known_text and not _PROMPT_NAME.search(words) and not _ANSWER_NAME.search(words):
                    words = "text"
                field = _to_field(words, extract_texts(values), rows)
                if _PROMPT_NAME.search(words) or mean_word_count(field.segments.texts) >= _MIN_PROMPT_WORDS:
                    yield field


def _split_turns(chats: pa.Array, roles: tuple[str, ...]) -> tuple[TextSegments, TextSegments]:
    """Return each chat's first request, and its other requests. If no user speaks, all turns are later ones."""
    turns = chat_turns(chats, roles or (USER,))
    if not len(turns.rows):
        every_turn = read_turns(chats)
        turns = TextSegments(every_turn.texts, every_turn.rows).filter(~every_turn.is_by([SYSTEM]))
        if every_turn.is_by([ASSISTANT]).any():
            return turns.filter(np.zeros(len(turns.rows), bool)), turns
    return turns.filter(turns.is_first), turns.filter(~turns.is_first)


def _to_field(name: str, texts: pa.LargeStringArray, rows: IntArray) -> _Field:
    texts = blank_missing(texts)
    return _Field(name, TextSegments(texts, rows).filter(to_mask(pc.match_substring_regex(texts, r"[\pL\pN]"))))


def _mark_prompts(fields: list[_Field]) -> BoolArray:
    """Mark the fields that hold the items themselves, and not answers, titles or stock instructions.

    The fields' names decide if they can. At least one field is marked.
    """
    counts = np.array([len(field.segments.rows) for field in fields])
    distinct_counts = np.array([len(field.segments.texts.unique()) for field in fields])
    word_counts = np.array([mean_word_count(field.segments.texts) for field in fields])
    is_stock = (distinct_counts <= _MAX_STOCK_TEXTS) & (counts >= _MIN_STOCK_REPEATS * distinct_counts)

    def is_named(pattern: re.Pattern[str]) -> BoolArray:
        return np.array([bool(pattern.search(field.name)) for field in fields])

    is_answer = is_named(_ANSWER_NAME)
    by_name = (is_named(_QUESTION_NAME) | (is_named(_PROMPT_NAME) & ~is_stock)) & ~is_answer
    by_content = (word_counts >= _MIN_PROMPT_WORDS) & ~is_stock & ~is_answer
    most_words = np.arange(len(fields)) == np.argmax(distinct_counts * word_counts)
    return next(marks for marks in (by_name, by_content, most_words) if marks.any())


def _text_codes(texts: pa.LargeStringArray) -> IntArray:
    return view_values(texts.dictionary_encode().indices, np.int32).astype(np.int64)


def _count_repeats(texts: pa.LargeStringArray) -> IntArray:
    codes = _text_codes(texts)
    return np.bincount(codes)[codes]
