"""A task run on every partition of a table, in threads or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import islice, repeat
from math import inf
from typing import Any, Generic, Protocol, TypeVar

import pyarrow as pa
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend

from coreset.errors import CoresetError
from coreset.features.table_sample import cell_count
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import announcing_compiles, job_count, parse_bytes, serial_blas, spare_bytes, thread_map
from coreset.runtime.context import sharing_scratch
from coreset.runtime.progress import progress_callback, report_progress

Part = TypeVar("Part")
Result = TypeVar("Result")
Keep = Callable[[Part], Callable[[], Part]]  # stores a part, and gives the function that fetches it

PARTITION_CELLS, _MOST_CELLS = 2_700_000, 8_000_000
_MOST_ROWS, _LEAST_ROWS = 262_144, 256
_BYTES_A_CELL, _BYTES_A_ROW = 24, 240  # while a partition is worked on
_TASKS_A_WORKER = 4  # sent to a cluster at a time, so that their results do not pile up here
_MOST_KEPT_BYTES = 256 << 20


@contextmanager
def running(resources: ResourceOptions) -> Iterator[None]:
    """What every command's work is wrapped in. All of it is undone at the end."""
    with ExitStack() as stack:
        if resources.memory is not None:
            parse_bytes(resources.memory)
        stack.enter_context(progress_callback(resources.progress))
        stack.enter_context(announcing_compiles())
        stack.enter_context(serial_blas())
        stack.enter_context(sharing_scratch())
        if resources.scheduler:
            stack.enter_context(_dask_client(resources.scheduler))
            stack.enter_context(parallel_config(backend="dask"))
        yield


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=10)
    except ImportError:
        raise CoresetError('--scheduler needs Dask. Install it with: pip install "dask[distributed]"') from None
    except (OSError, ValueError):
        raise CoresetError(f"No Dask scheduler answers at {address}. Start one, or leave out --scheduler.") from None


class Shelf(Protocol[Part]):
    row_bytes: int  # that it takes off each row in memory

    def put(self, part: Part) -> Callable[[], Part]: ...


class Passes(Generic[Part]):
    """The partitions depend on the data alone. Memory decides only how many are held and worked on at once."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[str],
        prepare: Callable[[pa.Table, int], Part],
        resources: ResourceOptions,
        width: int = 0,
        kept_bytes: int | None = None,
        result_bytes: int = 0,
    ):
        """`prepare` takes a batch and its first row's number, and may need more numbers a row than that has: `width`.

        With `kept_bytes`, the size of a row in what it returns, that is kept for later passes if it fits.
        `result_bytes` are set aside for what the passes gather.
        """
        self.table, self.columns, self.prepare, self.resources = table, list(columns), prepare, resources
        cells = max(width, cell_count(table.schema, columns))
        # Each column costs some time a partition, so thousands of columns get larger ones.
        least = min(len(columns) // 2, _MOST_CELLS // cells)
        self.rows = max(_LEAST_ROWS, least, min(_MOST_ROWS, PARTITION_CELLS // cells))
        self.starts = range(0, table.row_count, self.rows)
        self._footprint = min(self.rows, table.row_count) * (3 * table.row_bytes + _BYTES_A_CELL * cells + _BYTES_A_ROW)
        self._kept_bytes = None if kept_bytes is None else table.row_count * kept_bytes
        self._result_bytes = result_bytes
        self._kept: list[Callable[[], Part]] | None = None
        self.shelf: Shelf[Part] | None = None  # where parts go that memory has no room for

    @property
    def inner_jobs(self) -> int:
        """The cores that a task may use itself."""
        return job_count(self.resources.jobs) if len(self.starts) == 1 else 1

    def run(
        self, stage: str, task: Callable[[Part, Any], Result], items: Iterable[Any] | None = None
    ) -> Iterator[Result]:
        """The task's result for each partition and its own one of the items, in order."""
        report_progress(stage, 0, self.table.row_count)
        items = repeat(None) if items is None else items
        results = self._elsewhere(task, items) if self._is_remote() else self._here(task, items)
        for done, result in enumerate(results, 1):
            report_progress(stage, min(done * self.rows, self.table.row_count), self.table.row_count)
            yield result

    def _is_remote(self) -> bool:
        """Workers can read only files. Data in memory or in a temporary copy stays here."""
        backend = get_active_backend(prefer="threads")[0]
        return self.table.is_shared and not getattr(backend, "supports_sharedmem", False)

    def _elsewhere(self, task: Callable[[Part, Any], Result], items: Iterable[Any]) -> Iterator[Result]:
        work = partial(_read_and_run, self.table, self.columns, self.rows, self.prepare, task)
        tasks = (delayed(work)(start, item) for start, item in zip(self.starts, items, strict=False))
        with Parallel(-1, batch_size=1) as cluster:
            while some := list(islice(tasks, _TASKS_A_WORKER * effective_n_jobs(-1))):
                yield from cluster(some)

    def _here(self, task: Callable[[Part, Any], Result], items: Iterable[Any]) -> Iterator[Result]:
        jobs, keep = self._room
        if self._kept is not None:
            yield from thread_map(lambda pair: task(pair[0](), pair[1]), zip(self._kept, items, strict=False), jobs)
            return

        def work(partition: tuple[list[pa.Table], int, Any]) -> tuple[Any, Result]:
            batch, start, item = partition
            part = self.prepare(batch.pop(), start)  # popped, so that the batch is freed once it is encoded
            return keep and keep(part), task(part, item)

        batches, kept = ([batch] for batch in self.table.batches(self.rows, 0, self.columns)), []
        for fetch, result in thread_map(work, zip(batches, self.starts, items, strict=False), jobs):
            kept.append(fetch)
            self._kept = kept if keep and len(kept) == len(self.starts) else None
            yield result

    @cached_property
    def _room(self) -> tuple[int, Keep[Part] | None]:
        """How many partitions may be worked on at once, and how to keep them for the next pass, if all can be.

        Asked only once, since later passes reuse what the first has freed and the process still holds.
        """
        memory, is_lone = self.resources.memory, len(self.starts) == 1
        spare = self._footprint if is_lone and memory is None else spare_bytes(memory) - self._result_bytes
        if memory is not None and spare < self._footprint:
            needed = (parse_bytes(memory) - spare + self._footprint) // 10**6 + 50
            raise CoresetError(f"--memory {memory} is too little for {self.table.name}. Give it {needed}MB or more.")
        kept, keep = self._way_to_keep(inf if is_lone else min(_MOST_KEPT_BYTES, spare / 4))
        fitting = (spare - kept) // self._footprint
        return max(1, min(job_count(self.resources.jobs), len(self.starts), fitting)), keep

    def _way_to_keep(self, room: float) -> tuple[int, Keep[Part] | None]:
        """With the bytes that it takes."""
        if self._kept_bytes is None:
            return 0, None
        if self._kept_bytes < room:
            return self._kept_bytes, lambda part: lambda: part
        if self.shelf and (rest := self._kept_bytes - self.table.row_count * self.shelf.row_bytes) < room:
            return rest, self.shelf.put
        return 0, None


def _read_and_run(table: Table, columns: list[str], rows: int, prepare: Any, task: Any, start: int, item: Any) -> Any:
    with serial_blas():
        return task(prepare(next(table.batches(rows, start, columns)), start), item)
