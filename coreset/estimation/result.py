"""`Estimate`: what `estimate` returns."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from coreset.estimation.report import WHOLE_DATASET, describe_estimate, estimates_document, format_estimate
from coreset.report import Displayable, make_data_frame
from coreset.report.document import Document, Facts

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Estimate(Displayable):
    """A statistic of the full dataset. If the sample cannot bound it, `low` or `high` is infinite."""

    name: str
    kind: str  # One of "mean", "rate", "total", "quantile" and "metric".
    value: float
    low: float  # The lower end of the confidence interval.
    high: float  # The upper end of the confidence interval.
    level: float  # The confidence level, such as 0.95.
    rows: int  # How many of the sample's rows have a value.
    worth: int | None  # The effective sample size: a simple random sample of this size would be as precise.
    slices: dict[str, "Estimate"] = field(default_factory=dict)  # The estimate for each value of `by`.
    notes: list[str] = field(default_factory=list)
    more_rows: int | None = None  # With `margin`, about how many rows the whole sample must grow by to reach it.

    def __repr__(self) -> str:
        return f"Estimate({self.name}: {describe_estimate(self.to_dict())})"

    def to_dict(self) -> Facts:
        """Return what `--json` prints for each column."""
        return asdict(self)

    def to_document(self, **outputs: object) -> Document:
        return estimates_document({"estimates": [self.to_dict()], **outputs})

    def to_frame(self) -> "DataFrame":
        """Return a row for the whole dataset, then one for each slice."""
        estimates = [(WHOLE_DATASET, self), *self.slices.items()]
        columns = ["value", "low", "high", "rows"]
        if any(result.more_rows is not None for _, result in estimates):
            columns.append("more_rows")
        return make_data_frame(
            {"slice": name, **{column: getattr(result, column) for column in columns}} for name, result in estimates
        )

    def in_words(self) -> tuple[str, str]:
        """Return the value and the interval, rounded to the digits that the interval's width justifies."""
        return format_estimate(self.to_dict())
