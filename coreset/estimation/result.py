"""`Estimate`: what `estimate` returns."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from coreset.estimation.report import WHOLE_DATASET, describe_estimate, estimate_page, format_estimate
from coreset.report import make_data_frame

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Estimate:
    """A mean, rate or total of the dataset. Where the sample cannot bound it, `low` and `high` are infinite."""

    name: str
    kind: str  # One of "mean", "rate" and "total".
    value: float
    low: float  # The lower end of the confidence interval.
    high: float  # The upper end of the confidence interval.
    level: float  # The confidence level, such as 0.95.
    rows: int  # How many of the sample's rows have a value.
    worth: int | None  # The effective sample size: a random sample of this size would do as well as this whole one.
    slices: dict[str, "Estimate"] = field(default_factory=dict)  # The estimate for each value of `by`.
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"Estimate({self.name}: {describe_estimate(self.to_dict())})"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints for each column."""
        return asdict(self)

    def to_frame(self) -> "DataFrame":
        """Return a row for the whole dataset, then one for each slice."""
        estimates = [(WHOLE_DATASET, self), *self.slices.items()]
        return make_data_frame(
            {"slice": name, "value": result.value, "low": result.low, "high": result.high, "rows": result.rows}
            for name, result in estimates
        )

    def _repr_html_(self) -> str:
        from coreset.report.html import render_fragment

        return render_fragment([estimate_page(self.to_dict())])

    def in_words(self) -> tuple[str, str]:
        """Return the value and the interval, to as many digits as the interval's width makes worth reading."""
        return format_estimate(self.to_dict())
