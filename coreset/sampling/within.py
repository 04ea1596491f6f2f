"""`--within`: about the smallest subset in which no column's gap to the parent is above a tolerance."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from math import ceil

import numpy as np

from coreset.dataset.census import Census
from coreset.dataset.parent import Parent
from coreset.divergence.divergence import histogram_distance, normalize
from coreset.errors import CoresetError
from coreset.features.numeric import NumericAxis
from coreset.options import ConstraintOptions, SearchOptions, flag_of, parse_share, parse_size
from coreset.report.columns import worst_columns
from coreset.sampling.choosing import Choice
from coreset.sampling.exact_gaps import ExactGap, exact_gaps
from coreset.sampling.subset import Subset

DEFAULT_SIZE = 1000
_BENDING = ("balance", "min_per_class", "group", "weights", "target")
_FIRST_STEPS = 3  # a refined subset's largest gap is about so many of its rows
_RATE = 0.8  # and falls as this power of its size; a random sample's falls as the root
_AIM, _NEAR_ENOUGH = 0.9, 0.8  # shares of the tolerance
_TRIES = 3  # unless none has met the tolerance by then
_DRAWS, _MANY_ROWS = 32, 10**8


@dataclass(frozen=True)
class Within:
    """How a subset met its tolerance."""

    tolerance: float
    gap: float  # the largest,
    column: str  # and where it is
    random_rows: int  # at which half of random samples meet the tolerance


@dataclass(frozen=True)
class _Try:
    choice: Choice
    subset: Subset
    gap: float
    column: str
    exact: dict[str, ExactGap]

    @property
    def size(self) -> int:
        return len(self.subset.rows)


def first_size(
    size: int | float | str | None, parent: Parent, constraints: ConstraintOptions, search: SearchOptions
) -> int:
    """The size that was asked for, or the one from which `--within` starts."""
    table = parent.table
    if constraints.within is None:
        return parse_size(DEFAULT_SIZE if size is None else size, table.row_count, table.name)
    clashes = [flag_of(item) for item in fields(constraints) if item.name in _BENDING and constraints.has(item)]
    clashes += ["--size"] * (size is not None) + [f"--for {search.purpose}"] * (search.purpose != "likeness")
    if clashes:
        raise CoresetError(f"--within finds the size at which rows look like the parent. Leave out it or {clashes[0]}.")
    return ceil(1 / (_tolerance(constraints) / _FIRST_STEPS + 1 / table.row_count))


def smallest_within(
    choose: Callable[[int], tuple[Choice, Subset]], size: int, census: Census, constraints: ConstraintOptions
) -> tuple[Choice, Subset, Within]:
    """Each try's gap tells the next size. The model and the census serve them all."""
    tolerance, total = _tolerance(constraints), round(census.counts.rows)
    pinned = len(census.marks.pinned)
    least, most = max(1, pinned), min(total - 1, pinned + round(census.strata.free.sum()))
    best, last, tries = None, None, 0
    while least <= most and not (best and (tries >= _TRIES or best.gap >= _NEAR_ENOUGH * tolerance)):
        last = _measured(*choose(min(max(size, least), most)), tolerance)
        tries += 1
        if last.gap <= tolerance:
            best, most = last, last.size - 1
        else:
            least = last.size + 1
        size = _next_size(last, tolerance * _AIM, total)
    if best is None:
        raise _out_of_reach(constraints, last, total)
    random_rows = _random_rows(best, census, tolerance)
    return best.choice, best.subset, Within(tolerance, best.gap, best.column, random_rows)


def _tolerance(constraints: ConstraintOptions) -> float:
    tolerance = parse_share(constraints.within)
    if not 0 < tolerance < 1:
        raise CoresetError(f'--within takes a gap between 0 and 100%, such as 1% or 0.01, not "{constraints.within}".')
    return tolerance


def _measured(choice: Choice, subset: Subset, tolerance: float) -> _Try:
    """Histograms can show a miss, but not rule one out. They are all that text, images and vectors have."""
    parent = choice.parent
    binned = worst_columns(parent.reference.space, choice.plan.census.counts, subset.counts, len(subset.rows))
    gaps = [(column["gap"], column["name"]) for column in binned]
    exact = exact_gaps(parent, subset.rows) if all(found <= tolerance for found, _ in gaps) else {}
    gaps += [(found.gap, name) for name, found in exact.items()]
    largest, column = max(gaps, default=(0.0, ""))
    return _Try(choice, subset, largest, column, exact)


def _next_size(last: _Try, aim: float, total: int) -> int:
    """Gaps follow 1/size - 1/total, so that they vanish as the subset becomes the parent."""
    shortfall = (1 / last.size - 1 / total) * (aim / max(last.gap, 1e-9)) ** (1 / _RATE)
    return ceil(1 / (shortfall + 1 / total))


def _random_rows(best: _Try, census: Census, tolerance: float) -> int:
    """From the gaps of very large random samples, which fall as the root of the size. Columns are drawn apart."""
    random, largest = np.random.default_rng(0), np.zeros(_DRAWS)
    space = best.choice.parent.reference.space
    matched = {column.name for column in space.matched}
    for axis, counts in zip(space.axes, census.counts.columns, strict=True):
        if axis.name in matched:
            exact = best.exact.get(axis.name)
            if exact and exact.level_shares is not None:  # the histogram pools the rare levels
                counts = exact.level_shares
            filled = counts[counts > 1e-12]
            draws = random.multinomial(_MANY_ROWS, normalize(filled), _DRAWS).astype(float)
            largest = np.maximum(largest, histogram_distance(filled, draws, isinstance(axis, NumericAxis)))
    unbounded = _MANY_ROWS * (float(np.median(largest)) / tolerance) ** 2
    return ceil(unbounded / (1 + unbounded / census.counts.rows))


def _out_of_reach(constraints: ConstraintOptions, last: _Try | None, total: int) -> CoresetError:
    nearest = f' {last.size:,} rows leave a gap of {100 * last.gap:.2g}% in "{last.column}".' if last else ""
    return CoresetError(
        f"No size below the parent's {total:,} rows is --within {constraints.within}.{nearest} Allow a larger gap."
    )
