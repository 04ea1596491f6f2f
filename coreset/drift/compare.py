"""`compare`: how far the current data differs from the reference data, whether that matters, and where."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from coreset.dataset.dataset import Dataset, open_dataset
from coreset.drift.continuing import find_continuing_columns
from coreset.drift.findings import (
    BROKEN,
    CURRENT_PREFIX,
    DETECTABLE,
    LARGE,
    NOT_JUDGED,
    REFERENCE_PREFIX,
    AxisTests,
    ColumnFinding,
    Thresholds,
    apply_alarms,
    judge_columns,
    judge_learnt_axes,
    overrule_distances,
)
from coreset.drift.fit import find_model_columns, is_model, open_reference, stored_history
from coreset.drift.history import HistoryLearner, count_time_columns
from coreset.drift.monitoring import Monitor, check_relations
from coreset.drift.profiling import HistogramCounter
from coreset.drift.quality import check_id_formats, run_quality_checks
from coreset.drift.result import Comparison, Comparisons, build_comparison
from coreset.drift.sketches import count_values, sketched_names, values_by_unnamed_bin
from coreset.drift.text import PhraseFinding, find_changed_phrases
from coreset.drift.verdict import Findings
from coreset.duplicates.finder import DuplicateFinder
from coreset.duplicates.matches import find_duplicates_in
from coreset.errors import CoresetError, Option
from coreset.features.alignment import ALIGNMENT_SAMPLE_ROWS, Alignment, align_sample
from coreset.features.columns import match_names, scalar_formats
from coreset.features.date_parts import find_date_parts
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.io.table import Table
from coreset.model.fitted import FittedModel
from coreset.model.profile import Profile
from coreset.option_spec import document_options
from coreset.options import (
    DEFAULT_TOLERANCE,
    ColumnOptions,
    DriftOptions,
    DuplicateOptions,
    HistoryOptions,
    ModelOptions,
    Options,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
    parse_options,
)
from coreset.report.columns import truncation_notes, unparsed_notes
from coreset.report.document import Facts
from coreset.report.histograms import describe_share_change, quote_level
from coreset.runtime.context import embedding_runtime, running
from coreset.sources import read_options_for_each

if TYPE_CHECKING:
    from coreset.keywords import CompareKeywords

OPTIONS = (
    ColumnOptions,
    ModelOptions,
    ScoringOptions,
    DriftOptions,
    HistoryOptions,
    DuplicateOptions,
    ReadOptions,
    ResourceOptions,
)


@overload
def compare(p: Any, q: Any, **keywords: Unpack["CompareKeywords"]) -> Comparison: ...
@overload
def compare(p: Any, q: Any, second: Any, /, *more: Any, **keywords: Unpack["CompareKeywords"]) -> Comparisons: ...
@document_options(*OPTIONS)
def compare(p: Any, q: Any, *more: Any, **keywords: Unpack["CompareKeywords"]) -> Comparison | Comparisons:
    """Test the current data `q` for drift from the reference `p`. With several current datasets, the result is a list.

    Each is anything that `select` reads, and `p` may also be a model from `fit`, or its file. Every option of
    `coreset compare` is a keyword, such as `tolerance=0.05` or `tolerance={"price": 0.3}`. `measure` may be a function
    of two frequency vectors. `features`, and a `label` that is not a column, take a list of one array for each dataset.

    If `p` has one date column and spans many periods as long as `q`, then `q` has drifted only if it differs by more
    than those periods did. `time` and `period` choose the column and the length, and `period="none"` turns this off.
    """
    options = parse_options(keywords, *OPTIONS)
    tolerances = parse_tolerances(options.drift)  # A wrong value is refused before it has cost any training.
    currents = [q, *more]
    reference_options, current_options = _options_for_each(options, p, currents)
    _check_duplicate_options(options.duplicates, p)
    with running(options.resources):
        tables = _open_in_turn(currents, current_options)
        reference, dataset = open_reference(p, reference_options)
        if dataset is None:
            # A model's columns are fixed, so the ones to leave out are compared, and their findings are dropped.
            ignore = [*options.columns.ignore, *options.columns.drop]
            thresholds = resolve_thresholds(reference, options.drift.alpha, tolerances, ignore)
            finder = learner = None
            history = stored_history(reference, options.history)
        else:
            thresholds = resolve_thresholds(reference, options.drift.alpha, tolerances)
            finder = DuplicateFinder(dataset, reference_options, columns=reference.space.columns)
            learner = HistoryLearner(reference, dataset.table, options)
            history = learner.outline()
        monitor = Monitor(reference, history, learner, thresholds, options.resources) if history else None
        comparisons = [_compare_table(reference, finder, monitor, table, thresholds, options) for table in tables]
    return Comparisons(comparisons) if more else comparisons[0]


def _check_duplicate_options(options: DuplicateOptions, reference: object) -> None:
    """A model holds no rows, so the options for finding duplicates of them would have no effect."""
    if is_model(reference) and (given := replace(options, find_copies=options.find_copies or None).given()):
        raise CoresetError(given[0], " needs the reference's rows, and a model has none. Name its data instead.")


def _compare_table(
    reference: FittedModel,
    finder: DuplicateFinder | None,
    monitor: Monitor | None,
    table: Table,
    thresholds: Thresholds,
    options: Options,
) -> Comparison:
    """Compare one table with the reference. `finder` holds the reference's rows, unless only its model was given."""
    profile = reference.profiled
    runtime = embedding_runtime(options.model, options.resources)

    # Read the table: a sample for the data-quality checks, and then every row for the histograms.
    sources = match_names(sketched_names(reference.space), table.schema.names)
    sample = TableSample(table, list(sources.values()), ALIGNMENT_SAMPLE_ROWS)
    alignment = _align_columns(reference, sample)
    model = reference.aligned_to(alignment)
    counter = HistogramCounter(model, profile.edges, profile.cluster_centres, table, runtime)
    histograms, unparsed, _ = counter.count_table(options.resources)
    table_notes = [*table.notes, *unparsed_notes(unparsed), *truncation_notes(table, model, runtime)]
    notes = [REFERENCE_PREFIX + note for note in reference.notes] + [CURRENT_PREFIX + note for note in table_notes]

    # Run the checks and the tests, and judge their results.
    space = _space_with_date_parts(alignment, profile, sample)
    continuing = find_continuing_columns(space, profile.histograms, histograms)
    readable = {name: source for name, source in sources.items() if name not in alignment.retyped}
    period_check = monitor.check(model, table, readable, runtime) if monitor else None
    if period_check:
        checks = check_id_formats(space, profile, histograms, sample, readable)
    else:
        checks = run_quality_checks(space, profile, histograms, sample, readable, continuing)
    tests = AxisTests(reference, histograms, alignment, thresholds, _unnamed_values(space, sample, readable))
    columns = judge_columns(tests, checks, continuing)
    learnt = judge_learnt_axes(tests, columns)
    alarms = []
    if period_check:
        columns, learnt = overrule_distances(columns, learnt)
        alarms = period_check.alarms
        notes += period_check.notes
    elif any(axis.status == NOT_JUDGED for axis in learnt):
        # A column was allowed to move the learnt axes, so they cannot show a broken relation between the others.
        alarms = check_relations(model, sample, readable, thresholds)
    columns = [column for column in columns if column.name not in thresholds.ignored]

    # Add what only the reference's own rows can show. This takes samples of its own.
    del sample
    duplicates, phrases = None, []
    if finder:
        duplicates, duplicate_notes = finder.count_if_cheap(lambda: _count_duplicates(finder, table, alignment), table)
        notes += duplicate_notes
        phrases = _find_phrases(finder.dataset, table, alignment, columns)
        columns = [_explain_by_phrase(column, phrases) for column in columns]
    columns = apply_alarms(tests, columns, alarms)
    if not period_check and not options.history.period and any(column.status == LARGE for column in columns):
        notes += _suggest_history(reference, monitor, continuing)
    findings = Findings(columns, learnt, alarms, period_check, phrases, duplicates, notes)
    return build_comparison(table, tests, options.scoring, findings)


def _suggest_history(reference: FittedModel, monitor: Monitor | None, continuing: Collection[str]) -> list[str]:
    """Suggest the history's options, if the current data is from another period but was compared as a sample."""
    advice = "To allow for how the reference itself varied over time, give"
    if monitor and monitor.history.time in continuing:
        return [f"The current data is from another period. {advice} {Option('period')}."]
    if continuing and count_time_columns(reference.space) > 1:
        return [f"The reference has several date columns. {advice} one of them as {Option('time')}."]
    return []


def _align_columns(reference: FittedModel, sample: TableSample) -> Alignment:
    alignment = align_sample(reference.space, sample)
    if not alignment.sources and not alignment.retyped:
        example = reference.space.matched[0].name
        raise CoresetError(
            f'{sample.table.name} has none of the reference\'s columns, such as "{example}". '
            "Columns are matched by name, so check that its header and its separator were read correctly."
        )
    return alignment


def _space_with_date_parts(alignment: Alignment, profile: Profile, sample: TableSample) -> FeatureSpace:
    """Return the aligned feature space, with the profile's bin edges.

    A model file of the first release does not mark the columns that are parts of a date, so they are found in the
    sample of the current data.
    """
    space = alignment.space.with_edges(profile.edges)
    if profile.sketches is not None:
        return space
    sources = alignment.sources
    formats = scalar_formats(column for column in space.columns if column.name in sources)
    parts = find_date_parts(sample, {sources[name]: value_format for name, value_format in formats.items()})
    part_of = {name: parts.get(source, "") for name, source in sources.items()}
    return replace(space, columns=[replace(column, date_part=part_of.get(column.name, "")) for column in space.columns])


def _unnamed_values(
    space: FeatureSpace, sample: TableSample, sources: Mapping[str, str]
) -> dict[str, dict[int, list[str]]]:
    """For each categorical column, list the current values in each bin that has no name."""
    return {
        axis.name: values_by_unnamed_bin(count_values(sample, sources[axis.name], space.by_name[axis.name]), axis)
        for axis in space.categories
        if axis.name in sources
    }


def _count_duplicates(finder: DuplicateFinder, table: Table, alignment: Alignment) -> Facts:
    """Count the table's rows that have a duplicate in the reference, by the columns that both have."""
    column_spec = finder.dataset.column_spec
    unreadable = {*alignment.missing, *alignment.retyped}
    shared_names = tuple(name for name in column_spec.names if name not in unreadable)
    criteria = replace(finder.criteria, column_spec=replace(column_spec, names=shared_names))
    matches = find_duplicates_in(finder.dataset.table, table, criteria, finder.resources)
    return {"by": matches.basis, "rows": len(matches.rows)}


def _find_phrases(
    reference: Dataset, table: Table, alignment: Alignment, columns: list[ColumnFinding]
) -> list[PhraseFinding]:
    """Find the phrases that grew and shrank in each text column that differs."""
    phrases = []
    for column in columns:
        if column.kind == "text" and column.status in (LARGE, BROKEN, DETECTABLE):
            reference_sample = TableSample(reference.table, [column.name], ALIGNMENT_SAMPLE_ROWS)
            current_sample = TableSample(table, [alignment.sources[column.name]], ALIGNMENT_SAMPLE_ROWS)
            phrases += find_changed_phrases(column.name, reference_sample, current_sample, reference.column_spec.roles)
    return phrases


def _explain_by_phrase(column: ColumnFinding, phrases: list[PhraseFinding]) -> ColumnFinding:
    """Describe a text column's change by its most significant phrase, unless a failed check describes it already."""
    phrase = next((phrase for phrase in phrases if phrase.column == column.name), None)
    if phrase is None or column.status == BROKEN:
        return column
    return replace(column, change=describe_share_change(quote_level(phrase.phrase), phrase.p_share, phrase.q_share))


def parse_tolerances(options: DriftOptions) -> dict[str | int | None, float]:
    """Return the tolerance of each column that the options name, and that of all the others under None."""
    tolerances: dict[str | int | None, float] = {None: DEFAULT_TOLERANCE}
    if isinstance(options.tolerance, Mapping):
        return tolerances | {column: _parse_tolerance(value) for column, value in options.tolerance.items()}
    for given in options.tolerance:
        column, _, value = str(given).rpartition("=")
        tolerances[column or None] = _parse_tolerance(value)
    return tolerances


def _parse_tolerance(value: float | str) -> float:
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise CoresetError(Option("tolerance"), f' takes a number from 0 to 1, or COLUMN=NUMBER, not "{value}".')


def resolve_thresholds(
    reference: FittedModel, alpha: float, tolerances: dict[str | int | None, float], ignore: Sequence[str | int] = ()
) -> Thresholds:
    """Translate the columns that the options name into the reference's own names for them."""
    column_tolerances: dict[str, float] = {}
    for given, tolerance in tolerances.items():
        if given is not None:
            column_tolerances |= dict.fromkeys(find_model_columns(reference, [given]), tolerance)
    ignored = frozenset(find_model_columns(reference, ignore))
    if ignored.issuperset(reference.space.names):
        raise CoresetError(Option("ignore"), " leaves no column of the reference to compare.")
    return Thresholds(alpha, tolerances[None], column_tolerances, ignored)


def _options_for_each(options: Options, reference: object, currents: list[object]) -> tuple[Options, list[Options]]:
    """Return the options for opening the reference, and those for opening each current dataset.

    The reference alone decides how columns are treated. A current dataset takes only its own arrays of features and
    labels, which become further columns.
    """
    if is_model(reference):
        reference_arrays: dict[str, Any] = {}
        current_arrays = _arrays_for_each(options.columns, len(currents))
    else:
        reference_arrays, *current_arrays = _arrays_for_each(options.columns, 1 + len(currents))
    reference_reading, *current_readings = read_options_for_each([reference, *currents], options.reading)
    reference_options = replace(
        options, reading=reference_reading, columns=replace(options.columns, **reference_arrays)
    )
    current_options = [
        Options(reading=reading, columns=ColumnOptions(**arrays))
        for reading, arrays in zip(current_readings, current_arrays, strict=True)
    ]
    return reference_options, current_options


def _arrays_for_each(columns: ColumnOptions, dataset_count: int) -> list[dict[str, Any]]:
    """Split `features`, and a `label` that is not a column's name, into the keywords of each dataset."""
    given = {}
    if columns.features is not None:
        given["features"] = columns.features
    if hasattr(columns.label, "__len__") and not isinstance(columns.label, str | Path):
        given["label"] = columns.label

    keywords: list[dict[str, Any]] = [{} for _ in range(dataset_count)]
    for name, value in given.items():
        arrays = value if isinstance(value, list | tuple) else [value]
        if len(arrays) != dataset_count:
            raise CoresetError(
                Option(name),
                f" needs an array for each dataset, in their order. That is {dataset_count}, not {len(arrays):,}.",
            )
        for dataset_keywords, array in zip(keywords, arrays, strict=True):
            dataset_keywords[name] = array
    return keywords


def _open_in_turn(currents: list[object], options: list[Options]) -> Iterator[Table]:
    """Open each table only when its turn comes, because an open table may hold memory.

    The first is opened at once, so that a mistyped name is refused before any training.
    """
    for data in currents:
        if is_model(data):
            raise CoresetError("A model can only be the reference, and not the current data. Name it first.")
    tables = (open_dataset(data, data_options).table for data, data_options in zip(currents, options, strict=True))
    return chain([next(tables)], tables)
