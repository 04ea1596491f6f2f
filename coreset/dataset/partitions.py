"""A table cut into partitions of consecutive rows, and tasks that are mapped over them in threads or on a cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice, repeat
from math import ceil, inf
from typing import Any, Generic, TypeVar

import pyarrow as pa

from coreset.features.table_sample import count_cells_per_row, working_row_bytes
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import job_count, make_room, memory_error, serial_blas, spare_bytes, thread_map
from coreset.runtime.progress import report_progress

Partition = TypeVar("Partition")
Result = TypeVar("Result")
Loader = Callable[[], Partition]  # Returns a partition that was stored earlier.
Store = Callable[[Partition], Loader[Partition] | None]  # Caches a partition, or returns None if it cannot.

PARTITION_CELLS = 2_700_000  # The usual size of a partition.
_MAX_CELLS = 8_000_000  # The partitions of a very wide table may grow to this size.
_MAX_ROWS = 262_144
_MIN_ROWS = 256
_TASKS_PER_WORKER = 4  # A cluster gets this many at a time, so that their results do not pile up here.
_MAX_CACHED_BYTES = 256 << 20


class Partitions(Generic[Partition]):
    """The partitions of some columns of a table, each prepared by a function before a task sees it.

    The boundaries depend on the data alone. Memory and cores decide only how many partitions are held and processed at
    once, so they never change a result.
    """

    def __init__(
        self,
        table: Table,
        columns: Sequence[str],
        prepare: Callable[[pa.Table, int], Partition],
        resources: ResourceOptions,
        width: int = 0,
        prepared_row_bytes: int | None = None,
        result_bytes: int = 0,
    ):
        """Choose the number of rows in a partition.

        Args:
            prepare: Takes a batch and the number of its first row.
            width: How many numbers `prepare` needs for each row, if that is more than the row has cells.
            prepared_row_bytes: The size of a prepared row. With it, partitions are cached, in memory or on disk.
            result_bytes: Memory that is reserved for the results that the caller gathers.
        """
        self.table = table
        self.columns = list(columns)
        self.prepare = prepare
        self.resources = resources
        cells = max(width, count_cells_per_row(table.schema, columns))
        # Each column has a fixed cost in every partition, so a table of thousands of columns gets larger ones.
        min_rows = max(_MIN_ROWS, min(len(columns) // 2, _MAX_CELLS // cells))
        max_rows = max(min_rows, min(_MAX_ROWS, PARTITION_CELLS // cells))
        count = ceil(table.row_count / max_rows)
        # Partitions of equal size end together. Only the last one may have a few rows fewer than this.
        self.rows = ceil(table.row_count / count) if count > 1 else max_rows
        self.starts = range(0, table.row_count, self.rows)
        self._cells, self._cell_bytes = cells, [table.row_bytes]
        self._prepared_row_bytes = prepared_row_bytes
        self._result_bytes = result_bytes
        self._cached: list[Loader[Partition]] | None = None

    @property
    def inner_jobs(self) -> int:
        """How many cores a task may use itself. Several partitions fill the cores on their own."""
        return job_count(self.resources.jobs) if len(self.starts) == 1 else 1

    @property
    def jobs(self) -> int:
        """How many partitions may be processed at once."""
        return self._memory_plan[0]

    @property
    def spare_bytes(self) -> int:
        """How much memory a caller may fill with the results of a pass. It is half of what the pass leaves."""
        return (spare_bytes(self.resources.memory) - self.jobs * self._working_bytes) // 2

    def with_columns(self, columns: Sequence[str]) -> "Partitions[pa.Table]":
        """Return the same partitions as they are read, uncached, for a task that needs the cells themselves."""
        other = Partitions(self.table, list(dict.fromkeys(columns)), as_read, self.resources)
        other.rows, other.starts, other._cells = self.rows, self.starts, self._cells
        jobs = self.jobs
        if self._cell_bytes == [self.table.row_bytes]:  # A plan that was made for whole rows holds for any columns.
            other._memory_plan = jobs, None
        return other

    def map(self, stage: str, task: Callable[..., Result], *arguments: Iterable[Any]) -> Iterator[Result]:
        """Yield `task(partition, ...)` for each partition in order, as the built-in `map` would.

        Each of `arguments` has an item for every partition. `stage` names the work in progress reports.
        """
        total = self.table.row_count
        report_progress(stage, 0, total)
        extras = zip(*arguments, strict=False) if arguments else repeat(())
        results = self._map_on_cluster(task, extras) if self._uses_cluster() else self._map_in_threads(task, extras)
        for done, result in enumerate(results, 1):
            report_progress(stage, min(done * self.rows, total), total)
            yield result

    def _uses_cluster(self) -> bool:
        """Workers can read only files, so data in memory or in a temporary copy is processed here."""
        if "joblib" not in sys.modules:  # Then nobody has chosen a backend.
            return False
        from joblib.parallel import get_active_backend

        backend = get_active_backend(prefer="threads")[0]
        return self.table.is_shared and not getattr(backend, "supports_sharedmem", False)

    def _map_on_cluster(self, task: Callable[..., Result], extras: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        from joblib import Parallel, delayed, effective_n_jobs

        work = partial(_read_and_run, self.table, self.columns, self.rows, self.prepare, task)
        calls = (delayed(work)(start, *extra) for start, extra in zip(self.starts, extras, strict=False))
        with Parallel(-1, batch_size=1) as cluster:
            while some_calls := list(islice(calls, _TASKS_PER_WORKER * effective_n_jobs(-1))):
                yield from cluster(some_calls)

    def _map_in_threads(self, task: Callable[..., Result], extras: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        jobs, store = self._memory_plan

        def run_on_cached(item: tuple[Loader[Partition], tuple[Any, ...]]) -> Result:
            load, extra = item
            return task(load(), *extra)

        def run_on_batch(item: tuple[list[pa.Table], int, tuple[Any, ...]]) -> tuple[Loader[Partition] | None, Result]:
            holder, start, extra = item
            make_room(jobs * self._working_bytes)
            partition = self.prepare(holder.pop(), start)  # Popping the batch frees it as soon as it is prepared.
            return store(partition) if store else None, task(partition, *extra)

        if self._cached is not None:
            yield from thread_map(run_on_cached, zip(self._cached, extras, strict=False), jobs)
            return
        holders = ([batch] for batch in self.table.batches(self.rows, 0, self.columns))
        loaders = []
        for load, result in thread_map(run_on_batch, zip(holders, self.starts, extras, strict=False), jobs):
            if load:
                loaders.append(load)
            if len(loaders) == len(self.starts):
                self._cached = loaders
            yield result

    @property
    def _working_bytes(self) -> int:
        """The memory that one partition takes while it is read and prepared."""
        return min(self.rows, self.table.row_count) * working_row_bytes(self._cell_bytes, self._cells)

    @cached_property
    def _memory_plan(self) -> tuple[int, Store[Partition] | None]:
        """How many partitions may be processed at once, and the function that caches one, if all of them fit.

        This is decided only once. The process holds on to the memory that the first pass frees, so a later
        measurement would count as used what the next pass can in fact reuse.
        """
        limit, is_single = self.resources.memory, len(self.starts) == 1
        make_room()
        reserved = self._result_bytes + self.table.buffer_bytes
        spare = self._working_bytes if is_single and limit is None else spare_bytes(limit) - reserved
        if limit is not None and spare < self._working_bytes:
            self._cell_bytes = self.table.measure_cell_bytes(self.columns)  # This is slower, but gives a closer bound.
            if spare < self._working_bytes:
                raise memory_error(reserved + self._working_bytes, limit, self.table.name)
        cached_bytes, store = self._cache_within(inf if is_single else min(_MAX_CACHED_BYTES, spare / 4))
        affordable_jobs = (spare - cached_bytes) // self._working_bytes
        return max(1, min(job_count(self.resources.jobs), len(self.starts), affordable_jobs)), store

    def _cache_within(self, budget: float) -> tuple[int, Store[Partition] | None]:
        """Return the cache's size in memory, and the function that fills it. Beyond the budget, it goes to disk."""
        if self._prepared_row_bytes is None:
            return 0, None
        size = self.table.row_count * self._prepared_row_bytes
        if size < budget:
            return size, _store_in_memory
        from coreset.runtime.spill import SpillFile, spill_capacity

        return 0, SpillFile().store if size < spill_capacity() else None


def as_read(batch: pa.Table, start: int) -> pa.Table:
    """The `prepare` function for tasks that take the batches themselves."""
    return batch


def _store_in_memory(partition: Partition) -> Loader[Partition]:
    return lambda: partition


def _read_and_run(
    table: Table,
    columns: list[str],
    rows: int,
    prepare: Callable[[pa.Table, int], Partition],
    task: Callable[..., Result],
    start: int,
    *extra: object,
) -> Result:
    """Run on a cluster's worker, which reads its own partition from the shared files."""
    with serial_blas():
        return task(prepare(next(table.batches(rows, start, columns)), start), *extra)
