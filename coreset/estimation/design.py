"""The design of a probability sample, and the two columns that carry it through any spreadsheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.errors import CoresetError, Option
from coreset.estimation.variables import read_cells
from coreset.io.memory import ContainerTable
from coreset.io.table import Table
from coreset.io.value_formats import infer_answer_format, parse_answers

WEIGHT_COLUMN = "coreset_weight"  # It holds each row's sampling weight.
STRATUM_COLUMN = "coreset_cell"  # It holds the rest of the design, in a phrase that `_PHRASE` matches.
DESIGN_COLUMNS = (WEIGHT_COLUMN, STRATUM_COLUMN)

# A spreadsheet cannot round a phrase or read it as a date. It has the sample's size, so a lost row is noticed.
# The shortest is "7 of 200 from 5000 with probability 0.04". Version 0.2.0 wrote "7 of 200 at chance 0.04".
_PHRASE = re.compile(
    r"(?P<number>\d{1,15}) of (?P<sample_size>\d{1,15})(?: from (?P<dataset_size>\d{1,15})(?P<weighted> weighted)?)?"
    r" (?:with probability|at chance) (?P<probability>1|0\.\d*[1-9]\d*)"
    r"(?: by size (?P<size>\d+(?:\.\d+)?))?"
    r"(?: in cluster (?P<cluster>\d{1,15}))?"
    r"(?: for (?P<duplicates>\d{1,15}) duplicates)?"
    r"(?: in round (?P<round>[1-9]\d{0,3}) with share (?P<share>1|0\.\d*[1-9]\d*))?"
    r"(?: without (?P<excluded>\d{1,15}) excluded)?"
)


@dataclass(frozen=True)
class SampleDesign:
    """How a sample was drawn, with one unit from each of many small strata. Each array has an entry for each row.

    A sample may have grown in rounds. Each round gives an unbiased estimate, in which the rows of the rounds before it
    are known and count only for themselves. The weights are those of a blend of these estimates (Des Raj, 1956).
    """

    weights: Float64Array  # How many of the dataset's rows the row represents.
    probabilities: Float64Array  # The row's inclusion probability in its own round.
    # The row's sampling unit, numbered from 1 so that near numbers are similar. Rows that share a number are a cluster:
    # they were drawn together, with one inclusion probability.
    units: IntArray
    excluded: int = 0  # How many of the dataset's rows could not be drawn.
    dataset_size: int = 0  # It is 0 if the sample's file does not say.
    is_weighted: bool = False  # Whether each of the dataset's rows counts as many times as `--weights` says.
    # The measure of size to which the probability is proportional, or 0. It is at least the row's known amount.
    sizes: Float64Array | float = 0.0
    duplicates: IntArray | int = 1  # The row was drawn at random from this many duplicates, and represents them all.
    rounds: IntArray | int = 0  # The round in which the row was drawn, counted from 0.
    shares: tuple[float, ...] = (1.0,)  # Each round's share in its blend with all the rounds before it.

    def __len__(self) -> int:
        return len(self.units)

    def per_row(self, values: NDArray[np.generic] | float) -> Float64Array:
        """Expand a field that may be one value for all rows."""
        return np.broadcast_to(np.asarray(values, np.float64), len(self))

    @property
    def is_random(self) -> BoolArray:
        """The rows that were drawn at random. The others were kept, or taken with certainty."""
        return self.probabilities < self.per_row(self.duplicates)

    @property
    def is_latest(self) -> BoolArray:
        """The rows of the latest round."""
        return self.per_row(self.rounds) == len(self.shares) - 1

    @property
    def is_proportional(self) -> bool:
        """Whether the probabilities of the latest round follow a known amount."""
        return bool(self.per_row(self.sizes)[self.is_latest].any())

    @property
    def expansions(self) -> Float64Array:
        """Each row's weight as a multiple of its weight in the dataset. In one round, that is 1 / probability."""
        own_share, later_share = self.blend_shares()
        return own_share / self.probabilities + later_share

    def blend_shares(self) -> tuple[Float64Array, Float64Array]:
        """Return for each row the share of its own round in the final estimate, and that of all the later rounds."""
        shares, rounds = np.array(self.shares), self.per_row(self.rounds).astype(np.int64)
        left_by_later = np.append(np.cumprod(1 - shares[:0:-1])[::-1], 1)
        return (shares * left_by_later)[rounds], (1 - left_by_later)[rounds]

    def take(self, rows: IntArray) -> "SampleDesign":
        """Return the entries of some rows, or of all rows in another order."""
        return replace(self, **{name: values[rows] for name, values in self._arrays().items()})

    def followed_by(self, new: "SampleDesign", share: float) -> "SampleDesign":
        """Append a round that was drawn from the remaining rows, and that gets this share of the estimate."""
        shares = (*self.shares, share)
        new = replace(new, units=new.units + self.units.max(), rounds=len(self.shares), shares=shares)
        return _concatenate([self._blended(shares), replace(new, weights=new.weights * share)])

    def _blended(self, shares: tuple[float, ...]) -> "SampleDesign":
        """Return these rows with the weights that they have once there are further rounds."""
        blended = replace(self, shares=shares)
        return replace(blended, weights=self.weights * blended.expansions / self.expansions)

    def _arrays(self) -> dict[str, Any]:
        names = ("weights", "probabilities", "units", "sizes", "duplicates", "rounds")
        return {name: np.broadcast_to(getattr(self, name), len(self)) for name in names}

    def columns(self) -> dict[str, NDArray[np.generic]]:
        """Return the columns that are written beside the sample's rows, and that `read_design` reads."""
        numbers = np.argsort(np.argsort(self.units, kind="stable")) + 1
        has_clusters = len(np.unique(self.units)) < len(self)
        source = f" from {self.dataset_size}{' weighted' * self.is_weighted}"
        ending = f" without {self.excluded} excluded" if self.excluded else ""
        phrases = []
        rows = zip(numbers.tolist(), *(values.tolist() for values in self._arrays().values()), strict=True)
        for number, _, probability, unit, size, duplicates, round_index in rows:
            phrase = f"{number} of {len(self)}{source} with probability {_abbreviate(probability)}"
            if size:
                phrase += f" by size {_abbreviate(size)}"
            if has_clusters:
                phrase += f" in cluster {unit}"
            if duplicates > 1:
                phrase += f" for {duplicates} duplicates"
            if round_index:
                phrase += f" in round {round_index + 1} with share {_abbreviate(self.shares[round_index])}"
            phrases.append(phrase + ending)
        return {WEIGHT_COLUMN: np.array(self.weights), STRATUM_COLUMN: np.array(phrases)}


def _abbreviate(number: float) -> str:
    return np.format_float_positional(number, 6, fractional=False, trim="-")


def _concatenate(pieces: Sequence[SampleDesign]) -> SampleDesign:
    """Join the rows of several designs. The last one gives what holds for the whole sample."""
    arrays = [piece._arrays() for piece in pieces]
    joined: dict[str, Any] = {name: np.concatenate([piece[name] for piece in arrays]) for name in arrays[0]}
    return replace(pieces[-1], **joined)


class _Phrases(NamedTuple):
    """The fields of `_PHRASE`, each with an entry for each row. One that a phrase lacks is 0."""

    number: Float64Array
    sample_size: Float64Array  # The size of the sample, earlier rounds included, when the row was written.
    dataset_size: Float64Array
    weighted: Float64Array
    probability: Float64Array
    size: Float64Array
    cluster: Float64Array
    duplicates: Float64Array
    round: Float64Array
    share: Float64Array
    excluded: Float64Array


def has_design(table: Table) -> bool:
    return set(DESIGN_COLUMNS) <= set(table.schema.names)


def read_design(tables: Sequence[Table]) -> SampleDesign:
    """Read the design of a written sample, in one table or several. Its rows may be in any order, but none missing."""
    weight_pieces, phrase_pieces = zip(*map(_read_columns, tables), strict=True)
    weights, phrases = np.concatenate(weight_pieces), _Phrases(*np.vstack(phrase_pieces).T)
    rounds = np.maximum(phrases.round - 1, 0).astype(np.int64)
    _check_complete(" and ".join(table.name for table in tables), phrases, rounds)
    shares = np.ones(rounds.max() + 1)
    shares[rounds[rounds > 0]] = phrases.share[rounds > 0]
    # Rows that were written before the first cluster of several rows was drawn have no cluster in their phrase.
    units = np.unique([rounds, np.where(phrases.cluster, phrases.cluster, phrases.number)], axis=1, return_inverse=True)
    design = SampleDesign(
        weights=weights,
        probabilities=phrases.probability,
        units=units[1].ravel() + 1,
        excluded=int(phrases.excluded[0]),
        dataset_size=int(phrases.dataset_size.max()),
        is_weighted=bool(phrases.weighted.any()),
        sizes=phrases.size,
        duplicates=np.maximum(phrases.duplicates, 1).astype(np.int64),
        rounds=rounds,
        shares=tuple(shares.tolist()),
    )
    # The weights in a file allow only for the rounds that there were when it was written.
    for sample_size in np.unique(phrases.sample_size)[:-1]:
        rows = np.flatnonzero(phrases.sample_size == sample_size)
        as_written = replace(design.take(rows), shares=design.shares[: rounds[rows].max() + 1])
        weights[rows] = as_written._blended(design.shares).weights
    return design


def _read_columns(table: Table) -> tuple[Float64Array, Float64Array]:
    """Return the table's weights, and the fields of its phrases with the shape (rows, fields)."""
    if not has_design(table):
        hint = " Only a written file has them, so for a Selection call selection.estimate(values)."
        raise CoresetError(
            f'{table.name} lacks the columns "{WEIGHT_COLUMN}" and "{STRATUM_COLUMN}", so its inclusion probabilities '
            "are unknown. Draw the sample with ",
            Option("purpose", "evaluation"),
            ", and keep those columns.",
            hint if isinstance(table, ContainerTable) else "",
        )
    weight_cells = read_cells(table, WEIGHT_COLUMN)
    weights = parse_answers(weight_cells, infer_answer_format(weight_cells, WEIGHT_COLUMN, table.decimal))
    matches = [_PHRASE.fullmatch(str(cell).strip()) for cell in read_cells(table, STRATUM_COLUMN).to_pylist()]
    _check_cells(table.name, STRATUM_COLUMN, np.array([match is not None for match in matches], bool))
    _check_cells(table.name, WEIGHT_COLUMN, np.isfinite(weights) & (weights >= 0))
    fields = [match.groupdict("0") | {"weighted": "1" if match["weighted"] else "0"} for match in matches if match]
    return weights, np.array([[float(row[name]) for name in _Phrases._fields] for row in fields])


def _check_cells(name: str, column: str, is_valid: BoolArray) -> None:
    if not is_valid.all():
        raise CoresetError(
            f'Row {np.argmin(is_valid):,} of {name} has an empty or edited "{column}". '
            "Restore that cell, or delete the row if it is not part of the sample."
        )


def _check_complete(name: str, phrases: _Phrases, rounds: IntArray) -> None:
    """Refuse tables that do not hold each row of one sample exactly once."""
    found, drawn = len(rounds), int(phrases.sample_size.max())
    is_repeated = len(np.unique(phrases.number)) < found or found > drawn
    known_sizes = np.unique(phrases.dataset_size[phrases.dataset_size > 0])
    # The rows of one round are written together, and so agree on the sample's size.
    has_mixed_rounds = np.unique([rounds, phrases.sample_size], axis=1).shape[1] > len(np.unique(rounds))
    if is_repeated or has_mixed_rounds or len(known_sizes) > 1 or np.ptp(phrases.excluded):
        raise CoresetError(
            f"A row is repeated in {name}, or several samples are mixed. Give each row of one sample once. "
            "To add rows to a sample, draw them with ",
            Option("keep_rows"),
            ".",
        )
    if found < drawn:
        raise CoresetError(
            f"Only {found:,} of the {drawn:,} rows that were drawn are in {name}. Give the files of all rounds, and "
            "put back any deleted rows, even unlabelled ones. To estimate for a part of the dataset, use ",
            Option("by"),
            ".",
        )
