"""Measure the figures of a table's periods in streaming passes.

Rows are counted exactly. Most other figures come from a uniform sample of each period. Duplicates and repeated keys
would vanish from such a sample, so they are counted among the rows whose *value* hashes below a threshold, which keeps
or drops all duplicates together (distinct sampling; Gibbons, 2001).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, HashArray, IntArray, no_rows, run_starts, splitmix64, stable_argsort
from coreset.dataset.partitions import Partitions
from coreset.drift.period_samples import ABSENT, MIN_PERIOD_ROWS, Features, PeriodRows, PeriodSamples
from coreset.drift.timeline import DAY_SECONDS, Clock, PeriodLength
from coreset.errors import changed_data_error
from coreset.features.categorical import CERTAIN_MARKERS, factorize_values, is_binary
from coreset.features.space import FeatureSpace
from coreset.io.interop import ArrowArray, combine_chunks, from_strings, take_rows, to_floats, to_mask, view_values
from coreset.io.table import Table
from coreset.io.value_formats import MISSING_MARKERS, ValueFormat, parse_numbers
from coreset.model.fitted import FittedModel
from coreset.model.profile import Figure
from coreset.options import ResourceOptions
from coreset.runtime.compute import kernel, spare_bytes
from coreset.runtime.context import EmbeddingRuntime

_SAMPLE_ROWS = 4_096  # A period's sample has about this many rows.
_MAX_SAMPLE_BYTES = 256 << 20  # The samples of the periods that are still being read take at most this.
_MIN_SAMPLE_BYTES = 16 << 20
_BYTES_PER_COLUMN = 32  # A sampled cell takes about this much, as a number, a hash and some flags.
_CELLS_AT_ONCE = 1 << 18
_NUMBER = ValueFormat("number")

_Key = tuple[int, int]  # These are the number of a grouping, and the position of a period in it.
_ROW_HASH = ("", "hash")


@dataclass(frozen=True)
class Grouping:
    """The periods of one length that are to be measured. With no `period`, the whole table is one."""

    period: PeriodLength | None
    indices: IntArray
    rows: IntArray

    def locate(self, seconds: Float64Array) -> IntArray:
        """Return the position of each row's period, or -1 if it is in none."""
        if self.period is None:
            return np.zeros(len(seconds), np.int64)
        is_dated = ~np.isnan(seconds)
        indices = self.period.index(np.where(is_dated, seconds, 0))
        positions = np.searchsorted(self.indices, indices).clip(max=len(self.indices) - 1)
        return np.where(is_dated & (self.indices[positions] == indices), positions, -1)

    @property
    def rates(self) -> Float64Array:
        return _SAMPLE_ROWS / np.maximum(self.rows, _SAMPLE_ROWS)


def identify_cells(cells: ArrowArray, value_format: ValueFormat) -> tuple[HashArray, dict[str, BoolArray]]:
    """Return a hash of each cell exactly as it is stored, and flags for the letter case and padding of strings.

    A marker such as "NA" may be a word among text, but among numbers, dates or booleans it is a missing value.
    """
    cells = combine_chunks(cells)
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_valid = to_mask(cells.is_valid())
    if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
        return is_valid.astype(np.uint64), {}
    if pa.types.is_primitive(cells.type):
        is_wide = cells.type.bit_width == 64
        if pa.types.is_floating(cells.type):
            is_valid = ~np.isnan(to_floats(cells))
        bits = view_values(cells, np.uint64) if is_wide else parse_numbers(cells, _NUMBER).view(np.uint64)
        return np.where(is_valid, splitmix64(bits + np.uint64(1)), ABSENT), {}
    if is_binary(cells.type) or pa.types.is_fixed_size_binary(cells.type):
        contents = cells.cast(pa.large_binary()).fill_null(b"")
        return np.where(is_valid, _hash_strings(contents), ABSENT), {}

    encoded = cells.cast(pa.large_string()).fill_null("").dictionary_encode()
    strings, codes = encoded.dictionary, view_values(encoded.indices, np.int32)
    trimmed = pc.utf8_trim_whitespace(strings)
    missing = CERTAIN_MARKERS if value_format.value_type == "text" else MISSING_MARKERS
    markers = from_strings(sorted(missing)).cast(pa.large_string())
    is_present = ~to_mask(pc.is_in(pc.ascii_lower(trimmed), markers))
    flags = {
        "lower": pc.utf8_is_lower(strings),
        "upper": pc.utf8_is_upper(strings),
        "padded": pc.not_equal(pc.binary_length(strings), pc.binary_length(trimmed)),
    }
    hashes = np.where(is_present, _hash_strings(strings), ABSENT)
    return hashes[codes], {name: (to_mask(flag) & is_present)[codes] for name, flag in flags.items()}


def _hash_strings(strings: pa.Array) -> HashArray:
    """Hash the bytes of large strings. A loop in Python over a column of ids would take longer than all else."""
    _, offsets, content = strings.buffers()
    hashes = np.empty(len(strings), np.uint64)
    starts = np.frombuffer(offsets, np.int64)[strings.offset :].copy()
    _fowler_noll_vo(np.frombuffer(bytes(content or b""), np.uint8), starts, hashes)
    return splitmix64(hashes)


@kernel
def _fowler_noll_vo(content: NDArray[np.uint8], starts: IntArray, hashes: HashArray) -> None:
    """Fill in the 64-bit FNV-1a hash of each run of bytes."""
    for index in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for position in range(starts[index], starts[index + 1]):
            value = (value ^ np.uint64(content[position])) * np.uint64(0x100000001B3)
        hashes[index] = value


def relation_values(space: FeatureSpace, batch: pa.Table, sources: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Return the numbers or hashes by which the relations of these columns are measured."""
    values: dict[str, np.ndarray] = {}
    for name, source in sources.items():
        if _is_measurement(space, name):
            values[name] = parse_numbers(batch[source], space.by_name[name].format)
        else:
            values[name] = identify_cells(batch[source], space.by_name[name].format)[0]
    return values


def _is_measurement(space: FeatureSpace, name: str) -> bool:
    column = space.by_name[name]
    return column.kind in ("number", "date") and not column.is_sequential


class FigureMeter:
    """Measures figures in a table. `sources` gives the table's own name for each readable column."""

    def __init__(
        self,
        model: FittedModel,
        figures: Sequence[Figure],
        table: Table,
        sources: Mapping[str, str],
        time: str,
        clock: Clock,
        runtime: EmbeddingRuntime,
        trained_rows: IntArray | None = None,
    ):
        """The model fits its `trained_rows` better than any new row, so they have no part in an embedded rank."""
        self.trained_rows = no_rows() if trained_rows is None else trained_rows
        self.model = model
        self.figures = figures
        self.table = table
        self.sources = sources
        self.time = time
        self.clock = clock
        self.runtime = runtime
        self._kinds: dict[str, set[str]] = {name: set() for name in sources}
        for figure in figures:
            self._kinds.get(figure.column, set()).add(figure.kind)
        self._keys = [_ROW_HASH, *((name, "hash") for name, kinds in self._kinds.items() if "repeats" in kinds)]
        self._categories = {axis.name: axis for axis in model.space.categories}

    def measure(self, groupings: Sequence[Grouping], resources: ResourceOptions) -> list[Float64Array]:
        """Return, for each grouping, the values and the rows behind them, of shape (2, figures, periods).

        A period is measured and freed as soon as its last row has been read, so a table in order of time needs one
        pass. Otherwise, the periods that do not fit in memory at once wait for another pass.
        """
        results = [np.full((2, len(self.figures), len(grouping.rows)), np.nan) for grouping in groupings]
        for result, grouping in zip(results, groupings, strict=True):
            result[0, 0] = grouping.rows
        is_waiting = [grouping.rows >= MIN_PERIOD_ROWS for grouping in groupings]
        budget = int(np.clip(spare_bytes(resources.memory) // 4, _MIN_SAMPLE_BYTES, _MAX_SAMPLE_BYTES))
        while any(waiting.any() for waiting in is_waiting):
            for group in self._gather(self._read_periods(groupings, is_waiting, resources, budget)):
                measured = self._measure_periods(list(group.values()))
                for index, (number, position) in enumerate(group):
                    results[number][:, 1:, position] = measured[:, :, index]
                    is_waiting[number][position] = False
        return results

    def _read_periods(
        self, groupings: Sequence[Grouping], is_waiting: list[BoolArray], resources: ResourceOptions, budget: int
    ) -> Iterator[tuple[_Key, PeriodRows]]:
        """Read the table once, and yield as many of the waiting periods as memory allows."""
        cut = partial(self._cut_batch, groupings, [waiting.copy() for waiting in is_waiting])
        row_bytes = _BYTES_PER_COLUMN * len(self.sources)
        width = 2 * self.model.encoded_width(self.table) if self._embeds else 2 * len(self.sources)
        held_bytes = min(budget, len(groupings) * self.table.row_count * row_bytes)
        partitions = Partitions(self.table, list(self.sources.values()), cut, resources, width, None, held_bytes)

        open_pieces: dict[_Key, PeriodRows] = {}
        deferred = set()
        free_bytes = budget
        for pieces in partitions.map("Measuring the periods", lambda pieces: pieces):
            for key, piece in pieces.items():
                rows = groupings[key[0]].rows[key[1]]
                size = min(rows, _SAMPLE_ROWS) * row_bytes
                if key not in open_pieces:
                    if key in deferred or (open_pieces and size > free_bytes and piece.rows < rows):
                        deferred.add(key)
                        continue
                    open_pieces[key] = PeriodRows(piece.rate)
                    free_bytes -= size
                whole = open_pieces[key]
                whole.rows += piece.rows
                whole.samples += piece.samples
                whole.hashes += piece.hashes
                if whole.rows == rows:
                    free_bytes += size
                    yield key, open_pieces.pop(key)
        if open_pieces:
            raise changed_data_error(self.table.name)

    @cached_property
    def _embeds(self) -> bool:
        return any("content" in kinds for kinds in self._kinds.values())

    def _cut_batch(
        self, groupings: Sequence[Grouping], is_waiting: list[BoolArray], batch: pa.Table, start: int
    ) -> dict[_Key, PeriodRows]:
        """Return the batch's piece of each period."""
        seconds = self.clock.read(batch)
        all_positions = []
        for grouping, waiting in zip(groupings, is_waiting, strict=True):
            positions = grouping.locate(seconds)
            all_positions.append(np.where(waiting[positions], positions, -1))
        rates = [np.append(each.rates, 0)[positions] for each, positions in zip(groupings, all_positions, strict=True)]
        draws = _to_uniform(splitmix64(np.arange(start + 1, start + 1 + len(batch), dtype=np.uint64)))
        is_sampled = draws < np.max(rates, axis=0)
        if not np.any(rates):
            return {}
        is_sampled[0] = True  # Each step below then has a row to work on. A period takes only the rows that it drew.

        sampled_rows = np.flatnonzero(is_sampled)
        hashes, sample = self._identify_rows(batch, sampled_rows)
        sample |= self._read_values(take_rows(batch, sampled_rows), seconds[sampled_rows])
        if self._embeds:
            sample |= self._rank_embedded(take_rows(batch, sampled_rows), start + sampled_rows)
        hash_draws = {key: _to_uniform(values) for key, values in hashes.items()}
        position_in_sample = np.cumsum(is_sampled) - 1

        pieces = {}
        for number, (positions, row_rates) in enumerate(zip(all_positions, rates, strict=True)):
            order = stable_argsort(positions + 1)
            for rows in np.split(order, run_starts(positions[order])[1:]):
                if rate := row_rates[rows[0]]:
                    chosen = position_in_sample[rows[draws[rows] < rate]]
                    features = {key: values[chosen] for key, values in sample.items()}
                    kept = {key: values[rows[hash_draws[key][rows] < rate]] for key, values in hashes.items()}
                    pieces[number, int(positions[rows[0]])] = PeriodRows(rate, len(rows), [features], [kept])
        return pieces

    def _identify_rows(self, batch: pa.Table, sampled_rows: IntArray) -> tuple[Features, Features]:
        """Return the hashes of all rows and keys, and the sampled cells' hashes and flags."""
        hashes: Features = {_ROW_HASH: np.zeros(len(batch), np.uint64)}
        sample: Features = {}
        for name, source in self.sources.items():
            cell_hashes, flags = identify_cells(batch[source], self.model.space.by_name[name].format)
            hashes[_ROW_HASH] = splitmix64(hashes[_ROW_HASH] + cell_hashes + np.uint64(1))
            if (name, "hash") in self._keys:
                hashes[name, "hash"] = cell_hashes
            sample[name, "hash"] = cell_hashes[sampled_rows]
            sample |= {(name, kind): flags[kind][sampled_rows] for kind in flags.keys() & self._kinds[name]}
        if any(pa.types.is_nested(field.type) for field in batch.schema):
            del hashes[_ROW_HASH]  # Rows that differ only in a nested cell would pass for duplicates.
        return hashes, sample

    def _read_values(self, batch: pa.Table, seconds: Float64Array) -> Features:
        """Return the sampled rows' numbers and categories."""
        space = self.model.space
        sample: Features = {(self.time, "number"): seconds % DAY_SECONDS}
        for name, kinds in self._kinds.items():
            cells, value_format = batch[self.sources[name]], space.by_name[name].format
            if "typical" in kinds:
                sample[name, "number"] = parse_numbers(cells, value_format)
            elif "lag" in kinds:
                sample[name, "number"] = (parse_numbers(cells, value_format) - seconds) / DAY_SECONDS
            elif "rare" in kinds:
                codes, values = factorize_values(cells, value_format)
                sample[name, "level"] = self._categories[name].bins_of(values)[codes]
        return sample

    def _rank_embedded(self, batch: pa.Table, row_numbers: IntArray) -> Features:
        """Return each row's rank, from 0 to 1, on the axes of the text, image and vector columns."""
        bins = self.model.encode(batch, self.table, self.runtime).bins
        is_trained = np.isin(row_numbers, self.trained_rows)
        sample = {}
        for figure in self.figures:
            if figure.kind == "content":
                ranks = (bins[figure.position] + 0.5) / (self.model.space.axes[figure.position].bin_count - 1)
                sample[figure.column, f"axis {figure.position}"] = np.where(is_trained, np.nan, ranks.clip(max=1))
        return sample

    def _measure_periods(self, periods: list[PeriodRows]) -> Float64Array:
        """Return each figure but the number of rows, and the rows behind it, with shape (2, figures, periods)."""
        samples = PeriodSamples(periods)
        results = np.full((2, len(self.figures) - 1, len(periods)), np.nan)
        for index, figure in enumerate(self.figures[1:]):
            if all(name in self.sources for name in (figure.column, figure.other_column) if name):
                results[:, index] = samples.measure(figure)
        return results

    def _gather(self, periods: Iterator[tuple[_Key, PeriodRows]]) -> Iterator[dict[_Key, PeriodRows]]:
        """Yield the periods in groups that are large enough to be measured quickly."""
        group: dict[_Key, PeriodRows] = {}
        cells = 0
        for key, period in periods:
            group[key] = period
            cells += min(period.rows, _SAMPLE_ROWS) * len(self.sources)
            if cells >= _CELLS_AT_ONCE:
                yield group
                group, cells = {}, 0
        if group:
            yield group


def _to_uniform(hashes: HashArray) -> Float64Array:
    return (hashes >> np.uint64(11)) * 2.0**-53
