"""What `estimate` returns."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from coreset.estimation.report import WHOLE_DATASET, describe_estimate, estimate_page, format_estimate
from coreset.report import make_data_frame

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Estimate:
    """A mean, rate or total of the parent. Where the sample cannot bound it, `low` and `high` are infinite."""

    name: str
    kind: str  # "mean", "rate" or "total"
    value: float
    low: float
    high: float
    level: float
    rows: int  # of the sample, that have a value
    worth: int | None  # the size of a random sample that would do as well as the whole of this one
    slices: dict[str, "Estimate"] = field(default_factory=dict)  # for each value of `by`
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"Estimate({self.name}: {describe_estimate(self.to_dict())})"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints for each column."""
        return asdict(self)

    def to_frame(self) -> "DataFrame":
        """A row for the whole, then one for each slice."""
        return make_data_frame(
            {"slice": name, "value": part.value, "low": part.low, "high": part.high, "rows": part.rows}
            for name, part in self._parts()
        )

    def _repr_html_(self) -> str:
        from coreset.report.html import render_fragment

        return render_fragment([estimate_page(self.to_dict())])

    def _parts(self) -> list[tuple[str, "Estimate"]]:
        return [(WHOLE_DATASET, self), *self.slices.items()]

    def in_words(self) -> tuple[str, str]:
        """Return the value and the interval, to as many digits as the interval's width makes worth reading."""
        return format_estimate(self.to_dict())
