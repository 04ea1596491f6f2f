"""Another data set, read with the parent's model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coreset.drift.breakage import NumberCheck, Suspect, WordCheck
from coreset.drift.periods import continuing_columns
from coreset.drift.sketching import sketched_names, sketches_from_counts, terms_in, words_in
from coreset.drift.surveying import surveyor_of
from coreset.drift.wording import WordingCheck
from coreset.errors import CoresetError
from coreset.features.alignment import SAMPLED_ROWS, Alignment, align_sample, match_names
from coreset.features.categorical import CategoricalAxis
from coreset.features.date_parts import find_date_parts
from coreset.features.numeric import NumericAxis
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import scalar_spellings
from coreset.io.table import Table
from coreset.model.fitted import FittedModel
from coreset.model.profile import Profile, Survey
from coreset.options import ResourceOptions
from coreset.report.columns import text_embedders, truncation_notes, unparsed_notes
from coreset.runtime.context import EmbeddingRuntime
from coreset.sampling.encoded import BatchEncoder

_MOST_WORDS = 512


@dataclass(frozen=True)
class Other:
    name: str
    inputs: Sequence[Path]
    notes: Sequence[str]
    aligned: Alignment
    survey: Survey
    continuing: frozenset[str]  # the dates, parts of dates and counters that run on from the parent's
    suspects: dict[str, list[Suspect]]  # for each column
    words: dict[str, dict[int, list[str]]]  # for a category, the commonest words in each bin that has no name

    @property
    def unread(self) -> frozenset[str]:
        return frozenset([*self.aligned.missing, *self.aligned.retyped])


def read_other(parent: FittedModel, table: Table, means: EmbeddingRuntime, resources: ResourceOptions) -> Other:
    reference, profile = parent, parent.profiled
    sources = match_names(sketched_names(reference.space), table.schema.names)
    sample = TableSample(table, list(sources.values()), SAMPLED_ROWS)
    aligned = _align(parent, sample)
    encoding = BatchEncoder(table, reference.aligned_to(aligned), means)
    survey, strays, _ = surveyor_of(encoding, profile.edges, profile.centres).survey(resources)
    space = _judged_space(aligned, profile, sample)
    continuing = continuing_columns(space, profile.survey, survey)
    readable = {name: source for name, source in sources.items() if name not in aligned.retyped}
    checks = list(_checks(space, profile, survey, sample, readable))
    suspects: dict[str, list[Suspect]] = {}
    for check in checks:
        suspects.setdefault(check.column.name, []).extend(check.suspects(check.column.name in continuing))
    return Other(
        name=table.name,
        inputs=table.paths,
        notes=[*table.notes, *unparsed_notes(strays), *truncation_notes(table, encoding.model, means)],
        aligned=aligned,
        survey=survey,
        continuing=continuing,
        suspects=suspects,
        words={check.column.name: _unnamed_words(check) for check in checks if isinstance(check, WordCheck)},
    )


def _align(parent: FittedModel, sample: TableSample) -> Alignment:
    aligned = align_sample(parent.space, sample)
    if not aligned.sources and not aligned.retyped:
        wanted = parent.space.matched[0].name
        raise CoresetError(
            f'{sample.table.name} has none of the columns of {parent}, such as "{wanted}". '
            "Columns are matched by name, so check --header and --separator."
        )
    return aligned


def _judged_space(aligned: Alignment, profile: Profile, sample: TableSample) -> FeatureSpace:
    """With the profile's edges. A model without sketches knows no parts of dates, so the other's rows show them."""
    space = aligned.space.with_edges(profile.edges)
    if profile.sketches is not None:
        return space
    spellings = scalar_spellings(column for column in space.columns if column.name in aligned.sources)
    parts = find_date_parts(sample, {aligned.sources[name]: spelling for name, spelling in spellings.items()})
    named = {name: parts.get(source, "") for name, source in aligned.sources.items()}
    return replace(space, columns=[replace(column, date_part=named.get(column.name, "")) for column in space.columns])


def _checks(
    space: FeatureSpace, profile: Profile, survey: Survey, sample: TableSample, sources: dict[str, str]
) -> Iterator[NumberCheck | WordCheck | WordingCheck]:
    texts = text_embedders(space)
    places = {axis.name: place for place, axis in enumerate(space.axes[: space.category_axes.stop])}
    for sketch in profile.sketches or sketches_from_counts(space, profile.survey):
        if sketch.name not in sources:
            continue
        column, source = space.by_name[sketch.name], sources[sketch.name]
        if sketch.terms is not None:
            yield WordingCheck(column, sketch, terms_in(sample, source, texts[sketch.name]))
        if sketch.name not in places:
            yield WordCheck(column, sketch, words_in(sample, source, column))
            continue
        axis = space.axes[places[sketch.name]]
        ours, theirs = (side.counts[places[sketch.name], : axis.bin_count] for side in (profile.survey, survey))
        if isinstance(axis, NumericAxis):
            yield NumberCheck(column, axis, ours, theirs, sketch, sample.numbers(source, column.format))
        else:
            yield WordCheck(column, sketch, words_in(sample, source, column), axis, ours, theirs)


def _unnamed_words(check: WordCheck) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    if isinstance(check.axis, CategoricalAxis):
        words = sorted(check.words, key=lambda word: (-check.words[word], word))[:_MOST_WORDS]
        for place, word in zip(check.axis.bins_of(words).tolist(), words, strict=True):
            if place >= len(check.axis.levels):
                found.setdefault(place, []).append(word)
    return found
