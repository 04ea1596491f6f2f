"""What a sample shows of a column beyond its histogram: values far outside it, and words that have no bin."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import Float64Array
from coreset.drift.periods import range_of_periods
from coreset.duplicates.lsh import cluster_signatures
from coreset.duplicates.signatures import minhash_texts
from coreset.features.categorical import CategoricalAxis
from coreset.features.cell_values import MISSING, fold_case
from coreset.features.embedder import Embedder, present_cells
from coreset.features.numeric import NumericAxis
from coreset.features.serials import ID_NAME
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.features.terms import count_novelty, count_terms, terms_of
from coreset.features.type_inference import RICH_KINDS, Column
from coreset.io.interop import from_numpy
from coreset.io.table import Table
from coreset.model.profile import Sketch, Survey
from coreset.options import DEFAULT_SIMILARITY
from coreset.report.columns import text_embedders

_LEAST_BUCKETS = 251
_FILLED = "filled"
_MOST_TEXTS = 8_192
_FLOOD = 0.05  # so large a share of copies of one text is a trend after all


def sketched_names(space: FeatureSpace) -> list[str]:
    """Ids have no histogram, yet they can go missing or change their form."""
    return [column.name for column in space.columns if column.is_tracked or column.reason == "id"]


def take_sketches(space: FeatureSpace, table: Table) -> list[Sketch]:
    sample = TableSample(table, sketched_names(space))
    axes = {axis.name: axis for axis in space.axes[: space.category_axes.stop]}
    texts, sketches = text_embedders(space), []
    for name in sketched_names(space):
        sketch = Sketch(name, len(sample.rows), _counts(sample, space.by_name[name], axes.get(name)))
        sketches.append(_with_terms(sketch, terms_in(sample, name, texts[name])) if name in texts else sketch)
    return sketches


def _with_terms(sketch: Sketch, texts: list[set[str]]) -> Sketch:
    buckets = count_terms(texts)
    return replace(sketch, terms=buckets, novelty=count_novelty(texts, buckets, own=True))


def terms_in(sample: TableSample, source: str, embedder: Embedder) -> list[set[str]]:
    """A family of copies counts once, or its own words would pass for a trend."""
    texts = embedder.preprocess(sample.take(stratified_rows(len(sample.rows), _MOST_TEXTS))[source])
    firsts = cluster_signatures(minhash_texts(texts), DEFAULT_SIMILARITY, 1)[0]
    is_counted = (firsts == np.arange(len(texts))) | (np.bincount(firsts)[firsts] >= _FLOOD * len(texts))
    return terms_of(texts.filter(from_numpy(is_counted)))


def sketches_from_counts(space: FeatureSpace, survey: Survey) -> list[Sketch]:
    """For a model that holds none. The end bins bound the far values, and the unnamed bins are the words' buckets."""
    counts = {axis.name: survey.counts[place, : axis.bin_count] for place, axis in enumerate(space.axes)}
    numbers = [Sketch(axis.name, survey.rows, counts[axis.name][[0, -2]]) for axis in space.numbers]
    words = [Sketch(axis.name, survey.rows, counts[axis.name][len(axis.levels) :]) for axis in space.categories]
    return [*numbers, *words]


def _counts(sample: TableSample, column: Column, axis: NumericAxis | CategoricalAxis | None) -> Float64Array:
    if isinstance(axis, NumericAxis):
        return count_far(sample.numbers(column.name, column.format), column, axis)
    words = unnamed(words_in(sample, column.name, column), axis)
    # With two buckets a word most stay empty, yet too many are filled to prove that a given word was there.
    size = max(_LEAST_BUCKETS, 2 * len(words) + 1)
    return np.bincount(buckets_of(words, column, size), list(words.values()), size).astype(float)


def count_far(values: Float64Array, column: Column, axis: NumericAxis) -> Float64Array:
    """How many values lie below the column's fences, and how many above."""
    low, high = fences_of(column, axis)
    return np.array([np.count_nonzero(values < low), np.count_nonzero(values > high)], float)


def fences_of(column: Column, axis: NumericAxis) -> tuple[float, float]:
    """As far again beyond the edges as they span. A positive column's lower fence is at least a tenth of its edge."""
    if not len(axis.edges):
        return -np.inf, np.inf
    if span := range_of_periods(column, axis):
        return span
    low, high = float(axis.edges[0]), float(axis.edges[-1])
    floor = low / 10 if low > 0 else -np.inf
    return max(floor, low - (high - low)), high + (high - low)


def words_in(sample: TableSample, source: str, column: Column) -> Counter[str]:
    """A category's words, or what stands for them: an id's forms, or whether a text, image or vector is there."""
    cells = sample.cells[source]
    if column.kind in RICH_KINDS or pa.types.is_nested(cells.type):
        is_read = column.kind in ("text", "image")
        filled = len(present_cells(column.kind, cells)) if is_read else len(cells) - cells.null_count
        return +Counter({_FILLED: filled, MISSING: len(cells) - filled})
    words = sample.counts(source, column.format)
    if column.reason != "id":
        return words
    is_guess = not ID_NAME.search(column.name)
    forms = Counter[str]()
    for word, count in words.items():
        forms[(_series_of(word) if is_guess else "") + _form_of(word)] += count
    return forms


def _series_of(word: str) -> str:
    """What comes before its first digit: "AX-" for AX-120. Only an id that is named so may change it freely."""
    found = re.match(r"(\D{1,8})\d", word)
    return found[1] if found else ""


def _form_of(word: str) -> str:
    """The sorts of character that it has: "-9a" for AX-120."""
    return "".join(sorted(set(re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "a", word)))))


def unnamed(words: Counter[str], axis: CategoricalAxis | None) -> Counter[str]:
    if axis is None:
        return words
    named = {fold_case(level, axis.case_sensitive) for level in axis.levels}
    return Counter({word: count for word, count in words.items() if fold_case(word, axis.case_sensitive) not in named})


def buckets_of(words: Iterable[str], column: Column, size: int) -> NDArray[np.int64]:
    return np.array([crc32(fold_case(word, column.case_sensitive).encode()) % size for word in words], np.int64)
