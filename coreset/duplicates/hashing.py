"""A table's rows as sketches, by what is learnt from its sample."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import IntArray
from coreset.dataset.passes import Passes
from coreset.duplicates.columns import TEXTS, Content, DuplicateCriteria, word_counts
from coreset.duplicates.signatures import SLOTS, Grid, Sketches, fit_grid, sketch_texts
from coreset.features.boilerplate import Boilerplate, find_boilerplate, without_boilerplate
from coreset.features.embedder import Embedder, fit_embedder
from coreset.features.model_files import choose_models
from coreset.features.text import Parts, as_lines, has_text, is_chat, items_of, or_else, texts_of, turns_of
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, from_strings
from coreset.io.table import Table
from coreset.io.value_formats import MISSING_MARKERS
from coreset.options import ResourceOptions
from coreset.runtime.context import EmbeddingRuntime

Result = TypeVar("Result")

_TEMPLATE_SHARE = 0.05  # so many different texts with a passage in common follow a template
_STOCK_REQUESTS = 20  # if the users of many chats say no more than this many things, the content lies elsewhere
_LEAST_TURN_WORDS = 4  # "Yes please" is said in unrelated chats
_LETTERS_IN_BLANKS = 30
_MISSING = from_strings(sorted(MISSING_MARKERS)).cast(pa.large_string())


@dataclass(frozen=True)
class TextSketcher:
    columns: Mapping[str, tuple[str, ...]]  # each with the roles that count, if it holds chats
    boilerplate: Boilerplate
    width = 0

    def rows(self, batch: pa.Table) -> tuple[Sketches, IntArray]:
        """A sketch for each row, and the rows' numbers."""
        sketches = [self._sketch(texts) for texts in _said(batch, self.columns)]
        return Sketches.stacked(sketches, axis=1), np.arange(len(batch))

    def pieces(self, batch: pa.Table) -> tuple[Sketches, IntArray]:
        """A sketch for each row's whole text, for each column and for each turn, and the row that each is from."""
        said, numbers = _said(batch, self.columns), np.arange(len(batch))
        inner = [Parts(texts, numbers) for texts in said] if len(said) > 1 else []
        inner += [_turns(batch[name], roles) for name, roles in self.columns.items() if _is_list(batch[name])]
        inner = [parts.filter(has_text(without_boilerplate(parts.texts, self.boilerplate))) for parts in inner]
        pieces = [Parts(as_lines(said), numbers), *inner]
        sketches = self._sketch(pa.concat_arrays([parts.texts for parts in pieces]))
        return sketches, np.concatenate([parts.rows for parts in pieces])

    def _sketch(self, texts: pa.LargeStringArray) -> Sketches:
        """A template that is filled in with little but numbers stays whole, since those set its texts apart."""
        sketches = sketch_texts(without_boilerplate(texts, self.boilerplate))
        if len(self.boilerplate):
            letters, numbers = sketches.letters[:, 0], sketches.numbers[:, 0]
            is_bare = (letters == 0) | ((letters <= _LETTERS_IN_BLANKS) & (numbers != 0))
            uncut = sketch_texts(texts.filter(from_numpy(is_bare)))
            sketches.slots[is_bare], sketches.numbers[is_bare] = uncut.slots, uncut.numbers
        return sketches


@dataclass(frozen=True)
class VectorSketcher:
    columns: Mapping[str, tuple[Embedder, Grid]]
    table: Table  # where images' paths start from
    means: EmbeddingRuntime

    @property
    def width(self) -> int:
        return sum(embedder.width for embedder, _ in self.columns.values())

    def rows(self, batch: pa.Table) -> tuple[Sketches, IntArray]:
        sketches = [
            grid.sketch(embedder(batch[name], name, self.table, self.means))
            for name, (embedder, grid) in self.columns.items()
        ]
        return Sketches.stacked(sketches, axis=1), np.arange(len(batch))


Sketcher = TextSketcher | VectorSketcher


def fit_sketcher(content: Content, way: str, criteria: DuplicateCriteria) -> Sketcher:
    if way == TEXTS:
        return fit_texts(content.sample.cells.select(content.names_by_basis[way]), criteria.roles)
    return fit_vectors(content, content.names_by_basis[way], criteria)


def fit_texts(sample: pa.Table, roles: tuple[str, ...]) -> TextSketcher:
    columns = {name: roles or _telling_roles(sample[name]) for name in sample.schema.names}
    return TextSketcher(columns, find_boilerplate(as_lines(_said(sample, columns)), _TEMPLATE_SHARE))


def fit_vectors(content: Content, names: list[str], criteria: DuplicateCriteria) -> VectorSketcher:
    sample, means = content.sample, criteria.means
    kinds = {column.name: column.kind for column in content.matched}
    columns = {}
    for name in names:
        is_image = kinds[name] == "image"
        models = choose_models(criteria.column_spec.embed, {*kinds.values()} & {"text", "image"}) if is_image else {}
        embedder = fit_embedder(kinds[name], name, sample, models.get(kinds[name]), means)
        columns[name] = embedder, fit_grid(embedder(sample.cells[name], name, sample.table, means))
    return VectorSketcher(columns, sample.table, means)


def each_batch(
    table: Table,
    sketcher: Sketcher,
    task: Callable[[pa.Table], Result],
    resources: ResourceOptions,
    result_bytes: int = 0,
) -> Iterator[tuple[int, Result]]:
    """Each batch's first row, and the task's result for it."""
    width = SLOTS + sketcher.width + table.row_bytes  # a text is copied several times on its way
    passes = Passes(table, list(sketcher.columns), _as_read, resources, width, result_bytes=result_bytes)
    return zip(passes.starts, passes.run("Reading for copies", lambda batch, _: task(batch)), strict=True)


def _as_read(batch: pa.Table, _: Any) -> pa.Table:
    return batch


def _telling_roles(cells: ArrowArray) -> tuple[str, ...]:
    """A chat is known by what its user asks, whatever the system prompt and the answers."""
    if not is_chat(cells.type):
        return ()
    questions, chats = len(texts_of(cells, ["user"]).unique()), len(texts_of(cells).unique())
    return ("user",) if questions > min(_STOCK_REQUESTS, chats / 2) else ()


def _said(batch: pa.Table, columns: Mapping[str, tuple[str, ...]]) -> list[pa.LargeStringArray]:
    """Each column's texts. A mark such as N/A is an empty text, and a chat in which the roles are silent is whole."""
    said = []
    for name, roles in columns.items():
        texts = texts_of(batch[name], roles)
        if roles and not has_text(texts).all():
            texts = or_else(texts, texts_of(batch[name]))
        is_missing = pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(texts)), _MISSING)
        said.append(texts_of(pc.if_else(is_missing, pa.nulls(len(texts), texts.type), texts)))
    return said


def _is_list(cells: ArrowArray) -> bool:
    return pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")


def _turns(cells: ArrowArray, roles: tuple[str, ...]) -> Parts:
    turns = turns_of(cells, roles) if is_chat(cells.type) else items_of(combine_chunks(cells))
    return turns.filter(word_counts(turns.texts) >= _LEAST_TURN_WORDS)
