"""Resolve `--keep-rows`, `--exclude-rows` and `--exclude-like` to row numbers, and guard against data leakage.

Excluding a row also excludes its near-duplicates, and `--exclude-like` decontaminates the data of a benchmark's items.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from coreset.arrays import IntArray, no_rows
from coreset.dataset.dataset import Dataset, name_apart
from coreset.dataset.lookup import FoundRows, RowLookup
from coreset.duplicates.columns import ROWS, DuplicateCriteria
from coreset.duplicates.finder import DuplicateFinder
from coreset.duplicates.matches import IncomparableError, Matches, find_contaminated, find_duplicates_of
from coreset.errors import CoresetError, Message, Option, pluralize
from coreset.estimation.design import has_design
from coreset.features.columns import find_columns, match_names
from coreset.io.table import Table
from coreset.options import Options
from coreset.runtime.progress import log
from coreset.sampling.constraints import EarlierSample, Exclusion, RowConstraints
from coreset.sampling.selection import Selection, earlier_rows, selection_design
from coreset.sources import open_each_split

_KEEP = Option("keep_rows")
_EXCLUDE = Option("exclude_rows")


def find_row_constraints(dataset: Dataset, options: Options) -> RowConstraints:
    """Return the kept and excluded rows and, under `--unique`, each row's duplicate cluster."""
    finder = DuplicateFinder(dataset, options)
    table, given = dataset.table.original, options.constraints
    lookup = RowLookup(table, _KEEP, options.resources, find_columns(table, given.key))
    kept, departed, earlier_samples = _find_kept_rows(lookup, given.keep_rows)
    exclusions = _find_named_exclusions(replace(lookup, option=_EXCLUDE, excludes=True, taken=kept), finder)
    excluded = _rows_of(exclusions)
    in_both = np.intersect1d(kept, excluded)
    if len(in_both):
        shared = pluralize(len(in_both), "row")
        raise CoresetError(_KEEP, " and ", _EXCLUDE, f" share {shared}, such as row {in_both[0]}.")
    if len(excluded) and (linked := finder.link_for_exclusion()):
        exclusions.append(_exclude_duplicates(excluded, linked.labels, dataset.table.name))
    for benchmark in options.constraints.exclude_like:
        exclusions += [_decontaminate(split, finder) for split in open_each_split(benchmark)]
    _check_kept_rows_stay(kept, exclusions)
    clusters = finder.clusters.labels if options.constraints.unique else None
    return RowConstraints(
        kept,
        _rows_of(exclusions),
        exclusions=tuple(exclusions),
        departed=departed,
        duplicate_clusters=clusters,
        earlier_samples=earlier_samples,
    )


def _rows_of(exclusions: list[Exclusion]) -> IntArray:
    return np.unique(np.concatenate([no_rows(), *(exclusion.rows for exclusion in exclusions)]))


def _with_every_split(sources: Sequence[object]) -> Iterator[object]:
    """Yield the sources, with a table for each split of a folder, of which only one would be read otherwise."""
    for given in sources:
        is_folder_or_glob = isinstance(given, str | Path) and not Path(given).is_file()
        yield from open_each_split(given) if is_folder_or_glob else [given]


def _find(lookup: RowLookup, given: object) -> FoundRows:
    return lookup.find(earlier_rows(given) if isinstance(given, Selection) else given)


def _find_kept_rows(lookup: RowLookup, sources: Sequence[object]) -> tuple[IntArray, int, tuple[EarlierSample, ...]]:
    """Return the kept rows, how many others a key shows to have left the data, and the samples that they came from."""
    kept, departed, samples = no_rows(), 0, []
    for given in _with_every_split(sources):
        found = _find(lookup, given)
        design = selection_design(given) if isinstance(given, Selection) else None
        if found.subset and (design or has_design(found.subset)):
            # Rounds in separate files share no row, so one that seems to be in two of them is two equal rows.
            if 0 < len(np.intersect1d(found.rows, kept)) < min(len(found.rows), len(kept)):
                found = _find(replace(lookup, taken=kept), given)
            assert found.subset is not None
            samples.append(EarlierSample(found.subset, found.rows, found.sources, design))
        if len(found.unmatched) and not lookup.key:
            raise CoresetError(
                f"{_describe_unmatched(found, lookup)}. Name a column that identifies rows with ",
                Option("key"),
                ", or give ",
                _KEEP,
                f" {_row_numbers(given)}.",
            )
        kept, departed = np.union1d(kept, found.rows), departed + len(found.unmatched)
    return kept, departed, tuple(samples)


def _find_named_exclusions(lookup: RowLookup, finder: DuplicateFinder) -> list[Exclusion]:
    """Find the rows that each `--exclude-rows` names, and the near-duplicates of any that are given by content."""
    exclusions = []
    for given in _with_every_split(finder.options.constraints.exclude_rows):
        found = _find(lookup, given)
        lookup = replace(lookup, taken=np.union1d(lookup.taken, found.rows))
        exclusions.append(Exclusion("excluded", found.subset.name if found.subset else "row numbers", found.rows))
        # The duplicates of rows that are in the data are found among its clusters.
        if found.subset is None or (not len(found.unmatched) and (lookup.key or isinstance(given, Selection))):
            continue
        matches = _match_near_duplicates(found.subset, finder)
        if matches:
            exclusions.append(Exclusion("copy", found.subset.name, matches.rows, matches.sources, matches.similarity))
        elif lookup.key:
            log.warning("%s, so there was no need to exclude them.", _describe_unmatched(found, lookup))
        else:
            _check_few_unmatched(found, given, lookup)
    return exclusions


def _row_numbers(given: object) -> str:
    return "the selection's indices" if isinstance(given, Selection) else "the row numbers"


def _match_near_duplicates(subset: Table, finder: DuplicateFinder) -> Matches | None:
    """Find the dataset's near-duplicates of the subset's rows, or return None if the two cannot be compared so."""
    if not finder.finds_leakage:
        return None
    try:
        table = finder.dataset.table.original
        matches = find_duplicates_of(table, subset, _criteria_without_features(finder), finder.resources)
    except IncomparableError:
        return None
    if matches.basis == ROWS:
        return None
    # Finding nothing proves nothing if the subset's columns have other names, because they may hold only ids.
    shares_columns = set(finder.content.names_by_basis.get(matches.basis, [])) & set(subset.schema.names)
    return matches if len(matches.rows) or shares_columns else None


def _check_few_unmatched(found: FoundRows, given: object, lookup: RowLookup) -> None:
    """Rows that were not found may be in the table in another format, so they are allowed only if they are few."""
    for_benchmarks = ". For rows that need not be there, use ", Option("exclude_like"), "."
    if found.subset and found.vague_columns:
        columns = ",".join(found.vague_columns)
        raise CoresetError(
            f'{name_apart(found.subset, lookup.table, _EXCLUDE)} shares only "{columns}" with {lookup.table.name}, '
            "which does not identify rows. To exclude every row that has one of its values, pass ",
            Option("key", columns),
            *for_benchmarks,
        )
    if found.subset and 2 * len(found.unmatched) > found.subset.row_count:
        raise CoresetError(
            f"{_describe_unmatched(found, lookup)}, so ",
            _EXCLUDE,
            " cannot exclude them. Name a column that identifies rows with ",
            Option("key"),
            f", or give {_row_numbers(given)}",
            *for_benchmarks,
        )
    if len(found.unmatched):
        log.warning("%s, so %s skips them.", _describe_unmatched(found, lookup), _EXCLUDE)


def _exclude_duplicates(excluded: IntArray, clusters: IntArray, table_name: str) -> Exclusion:
    """Exclude the other rows of each duplicate cluster that has an excluded row."""
    first_excluded = np.full(clusters.max() + 1, -1)
    first_excluded[clusters[excluded[::-1]]] = excluded[::-1]
    rows = np.setdiff1d(np.flatnonzero(first_excluded[clusters] >= 0), excluded)
    return Exclusion("copy", table_name, rows, first_excluded[clusters[rows]])


def _decontaminate(benchmark: Table, finder: DuplicateFinder) -> Exclusion:
    """Exclude the rows that resemble an item of the benchmark."""
    table = finder.dataset.table
    try:
        matches = find_contaminated(table, benchmark, finder.criteria, finder.resources)
    except IncomparableError:
        if not finder.dataset.column_spec.has_features:
            raise
        matches = find_contaminated(table.original, benchmark, _criteria_without_features(finder), finder.resources)
    return Exclusion("like", benchmark.name, matches.rows, matches.sources, matches.similarity)


def _criteria_without_features(finder: DuplicateFinder) -> DuplicateCriteria:
    """Compare by the table's own columns, since another file has no `--features`."""
    spec, stored_names = finder.dataset.column_spec, finder.dataset.table.original.schema.names
    spec = replace(spec, names=tuple(name for name in spec.names if name in stored_names), has_features=False)
    return replace(finder.criteria, column_spec=spec)


def _describe_unmatched(found: FoundRows, lookup: RowLookup) -> str:
    assert found.subset is not None
    table, name = lookup.table, name_apart(found.subset, lookup.table, lookup.option)
    if not match_names(table.schema.names, found.subset.schema.names):
        return f"{name} shares no column with {table.name}"
    rows = f"{pluralize(len(found.unmatched), 'row')} of {name}"
    return f"{rows} could not be found in {table.name}, such as row {found.unmatched[0]}"


def _check_kept_rows_stay(kept: IntArray, exclusions: list[Exclusion]) -> None:
    for exclusion in exclusions:
        in_both = np.intersect1d(kept, exclusion.rows)
        if len(in_both):
            cause: Message = ("a duplicate of an excluded row",)
            if exclusion.reason == "like":
                cause = "similar to an item in ", Option("exclude_like")
            fix = ". Do not keep such rows, or raise "
            raise CoresetError(f"Row {in_both[0]} is in ", _KEEP, ", but is ", *cause, fix, Option("near"), ".")
