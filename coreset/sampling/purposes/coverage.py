"""`--for coverage`: rare and extreme rows. It takes the edge cases first, and then the rows of greedy k-center."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray, rows_in_range
from coreset.dataset.auxiliary import AuxiliaryColumns
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.points import PointSpace, hash_levels, parse_batch
from coreset.io.table import Table
from coreset.optimize.k_center import FarthestFirstTraversal, PointBlock, Points, make_block
from coreset.report.document import Facts, Section, abbreviate_list, printable
from coreset.runtime.context import EmbeddingRuntime
from coreset.runtime.progress import report_progress
from coreset.runtime.spill import ArrayStore
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.edge_cases import EdgeCases, PartitionCases, find_cases
from coreset.sampling.encoded import EncodedPartition
from coreset.sampling.problem import PartitionQuota, Problem
from coreset.sampling.purposes import Purpose
from coreset.sampling.report import PurposeReport
from coreset.sampling.sample import ChosenRows, RowRecorder, Sample, concatenate_chosen
from coreset.sampling.trials import run_trials


def select_for_coverage(problem: Problem) -> Sample:
    """Cover the edge cases, and then the space. The trials serve only as a baseline for the rows' divergence."""
    trials = run_trials(problem)
    edge_cases, traversal = _read_dataset(problem)
    required, notes = _cover_edge_cases(problem, edge_cases)
    traversal.add(np.union1d(problem.constraints.kept, required))
    while len(traversal.centres) < problem.size:
        report_progress("Covering", len(traversal.centres), problem.size)
        traversal.add_farthest(problem.size - len(traversal.centres))

    order = np.argsort(traversal.centres)
    task = partial(_record_rows, RowRecorder.for_problem(problem))
    partitions, rows = problem.data.partitions, traversal.centres[order]
    own_rows = (rows_in_range(rows, start, start + partitions.rows) for start in partitions.starts)
    chosen = concatenate_chosen(partitions.map("Collecting", task, problem.partition_quotas, own_rows))
    radius = traversal.radius()
    facts = {"coverage": {"radius": radius, "edge_case_rows": len(required)}}
    return Sample(chosen, traversal.cluster_weights()[order], problem.quotas, trials, notes, facts=facts, radius=radius)


@dataclass(frozen=True)
class _PartitionReader:
    """Finds a partition's points and its edge cases. It is small enough to send to a cluster's workers."""

    table: Table
    point_space: PointSpace
    sources: Mapping[str, str]
    auxiliary: AuxiliaryColumns
    runtime: EmbeddingRuntime

    def __call__(self, cells: pa.Table, start: int, constraints: RowConstraints) -> tuple[PointBlock, PartitionCases]:
        space = self.point_space.space
        weights = self.auxiliary.read_weights(cells, start) if self.auxiliary.weights else None
        status = constraints.status(len(cells), weights)
        batch = parse_batch(cells, space, self.sources)
        points = Points(self.point_space.coordinates(batch, self.table, self.runtime), hash_levels(batch))
        block = make_block(points, status.weight, status.is_free)
        return block, find_cases(batch, space, status, start)


def _read_dataset(problem: Problem) -> tuple[EdgeCases, FarthestFirstTraversal]:
    """Read every row once. What the later passes need goes to temporary files, as far as memory cannot hold it."""
    data, model = problem.data, problem.data.model
    ids = [column.name for column in model.space.columns if column.reason == "id"]
    sources = {name: name for name in ids if name in data.table.schema.names} | dict(model.sources)
    point_space = PointSpace.fit(model.space, data.table, sources)
    reader = _PartitionReader(data.table, point_space, sources, data.auxiliary, data.batch_encoder.runtime)
    partitions = data.partitions.with_columns([*data.batch_encoder.columns, *sources.values()])
    store, edge_cases, loaders = ArrayStore(partitions.spare_bytes), EdgeCases(), []
    constraints = problem.constraints.by_partition(partitions.starts)
    for block, cases in partitions.map("Reading", reader, partitions.starts, constraints):
        loaders.append(store.keep(block))
        edge_cases.add(cases, store.keep(cases.holders))
        del block, cases  # They must not take memory while the next partition is read.
    return edge_cases, FarthestFirstTraversal(loaders, partitions.starts, partitions.jobs)


def _cover_edge_cases(problem: Problem, edge_cases: EdgeCases) -> tuple[IntArray, list[str]]:
    """Return the new rows that the edge cases need, and notes on those that are left out. Refuse too small a size.

    The columns of a wide table are pixels or the dimensions of an embedding. Their extremes mean little and may need
    thousands of rows, so a small size does without them.
    """
    memory, kept_count = problem.options.resources.memory, len(problem.constraints.kept)
    wide = {axis.name for axis in problem.data.model.space.wide}
    notes = []
    if names := edge_cases.excluded_columns():
        columns = abbreviate_list([f'"{printable(name, 30)}"' for name in names])
        notes.append(
            f"Some edge cases of {columns} are missing, because they occur only in rows that cannot be chosen."
        )
    rows = edge_cases.cover(memory)
    if kept_count + len(rows) > problem.size and wide:
        notes.append(
            f"The minima and maxima of {len(wide):,} numeric columns are left out. "
            f"{Option('size', kept_count + len(rows))} would include them."
        )
        rows = edge_cases.cover(memory, without_extremes=wide)
    if kept_count + len(rows) > problem.size:
        name, case_count = edge_cases.largest_column()
        fix: list[str | Option] = ["Give ", Option("size", kept_count + len(rows)), " or more, or leave out "]
        fix.append(f'"{name}" and its {case_count:,} values' if case_count > len(rows) / 2 else "some columns")
        beside_kept = f" beside the {kept_count:,} kept" if kept_count else ""
        raise CoresetError(
            f"It takes {pluralize(len(rows), 'row')}{beside_kept} to cover every category, missing value, minimum and "
            "maximum. ",
            *fix,
            " with ",
            Option("ignore"),
            ".",
        )
    return rows, notes


def _record_rows(
    recorder: RowRecorder, partition: EncodedPartition, quota: PartitionQuota, positions: IntArray
) -> ChosenRows:
    is_selected = np.zeros(len(partition), bool)
    is_selected[positions] = True
    return recorder.record(replace(quota.candidate_pool(partition), selected=is_selected))


def _report(facts: Facts) -> PurposeReport:
    """Report the radius. These rows differ from the dataset on purpose, so a divergence would read as a failure."""
    coverage = facts["coverage"]
    rows = "row that is not excluded" if facts["removed"] else "row"
    headline = f"Every {rows} is within {coverage['radius']:.3g} standard deviations of a chosen row."
    needed = pluralize(coverage["edge_case_rows"], "new row" if facts["kept"] else "row")
    lines = [f"It took {needed} to cover the categories, missing values, minima and maxima."]
    if 2 * coverage["edge_case_rows"] > facts["size"]:
        lines.append(f"That left few rows to cover the rest, so a larger {Option('size')} may lower the radius a lot.")
    weights = (
        "Rare rows are over-represented on purpose. "
        f"{Option('write_weights', 'NAME')} adds the number of rows that each one is nearest to."
    )
    edge_cases = Section("Edge cases", lines)
    return PurposeReport(headline, [edge_cases, Section("Weights", [weights])], [edge_cases], shows_histograms=False)


PURPOSE = Purpose(select_for_coverage, _report)
