"""What only P's own rows can tell, and a model file cannot: copies of them in Q, and phrases that came and went."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from coreset.drift.findings import ColumnFinding
from coreset.drift.other import Other
from coreset.drift.sides import BROKEN, DETECTABLE, LARGE
from coreset.duplicates.finder import DuplicateFinder
from coreset.duplicates.matches import Matches, find_duplicates_in
from coreset.features.alignment import SAMPLED_ROWS
from coreset.features.phrases import changed_phrases
from coreset.features.table_sample import TableSample
from coreset.features.text import texts_of
from coreset.io.table import Table
from coreset.report import Record
from coreset.report.histograms import describe_share_change, quote_level

_EXAMPLE_LENGTH, _LEAD = 200, 30  # characters in all, and before the phrase


@dataclass(frozen=True)
class PhraseFinding(Record):
    """A phrase of a text column that grew or shrank."""

    column: str
    phrase: str
    p_share: float  # of the rows that have it
    q_share: float
    examples: list[dict[str, Any]]  # `row` and `text`, from Q if it grew and from P if it shrank


@dataclass(frozen=True)
class RowFindings:
    copies: dict[str, Any] | None = None
    phrases: list[PhraseFinding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def explain(self, finding: ColumnFinding) -> ColumnFinding:
        """A gap in a text is told by the phrase that changed most surely."""
        phrases = [phrase for phrase in self.phrases if phrase.column == finding.name]
        if not phrases or finding.status == BROKEN:
            return finding
        return replace(
            finding,
            change=describe_share_change(quote_level(phrases[0].phrase), phrases[0].p_share, phrases[0].q_share),
        )


def read_rows(finder: DuplicateFinder, table: Table, other: Other, columns: list[ColumnFinding]) -> RowFindings:
    """`table` has the other's rows."""
    matches, notes = finder.count_if_cheap(partial(_copies_in, table, finder, other), table)
    changed = [column for column in columns if column.kind == "text" and column.status in (LARGE, BROKEN, DETECTABLE)]
    phrases = [
        phrase
        for column in changed
        for phrase in _phrases(finder, column.name, table, other.aligned.sources[column.name])
    ]
    return RowFindings({"by": matches.basis, "rows": len(matches.rows)} if matches else None, phrases, notes)


def _copies_in(table: Table, finder: DuplicateFinder, other: Other) -> Matches:
    """By the columns that both have."""
    wishes = finder.dataset.column_spec
    shared = replace(wishes, names=tuple(name for name in wishes.names if name not in other.unread))
    return find_duplicates_in(
        finder.dataset.table, table, replace(finder.criteria, column_spec=shared), finder.resources
    )


def _phrases(finder: DuplicateFinder, name: str, table: Table, source: str) -> Iterator[PhraseFinding]:
    samples = TableSample(finder.dataset.table, [name], SAMPLED_ROWS), TableSample(table, [source], SAMPLED_ROWS)
    texts = [texts_of(sample.cells[0], finder.dataset.column_spec.roles) for sample in samples]
    for phrase in changed_phrases(texts[0], texts[1]):
        rows, side = samples[phrase.grew].rows, texts[phrase.grew]
        examples = [
            {"row": int(rows[place]), "text": _around(phrase.words, side[place].as_py())} for place in phrase.examples
        ]
        yield PhraseFinding(name, phrase.words, phrase.before, phrase.after, examples)


def _around(words: str, text: str) -> str:
    """In a chat, the start is often a system prompt that tells nothing."""
    text = " ".join(text.split())
    found = re.search(r"\W*".join(map(re.escape, words.split())), text, re.IGNORECASE)
    start = found.start() - _LEAD if found and found.start() > 2 * _LEAD else 0
    return "..." * bool(start) + text[start : start + _EXAMPLE_LENGTH]
