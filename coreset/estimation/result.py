"""What `estimate` returns."""

from dataclasses import asdict, dataclass, field
from math import floor, isfinite, log10
from typing import TYPE_CHECKING, Any

from coreset.report.records import make_data_frame, table_view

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
        value, interval = self.in_words()
        return f"Estimate({self.name}: {value}, {100 * self.level:g}% interval {interval})"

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
        value, interval = self.in_words()
        parts = [(name, *part.in_words(), part.rows) for name, part in self._parts()]
        rows = [dict(zip(("slice", "value", "interval", "rows"), part, strict=True)) for part in parts]
        return table_view(self.name, f"{value}, {100 * self.level:g}% interval {interval}.", rows, self.notes)

    def _parts(self) -> list[tuple[str, "Estimate"]]:
        return [("(whole)", self), *self.slices.items()]

    def in_words(self) -> tuple[str, str]:
        """The value and the interval, to as many digits as the interval's width makes worth reading."""
        value, low, high = (self._figure(figure) for figure in (self.value, self.low, self.high))
        return value, f"{low} to {high}" if isfinite(self.high - self.low) else "unknown"

    def _figure(self, figure: float) -> str:
        if not isfinite(figure):
            return "unknown"
        scale, sign = (100, "%") if self.kind == "rate" else (1, "")
        width = (self.high - self.low) * scale
        if not 0 < width < float("inf"):
            return f"{figure * scale:,.6g}{sign}"
        return f"{figure * scale:,.{max(0, 1 - floor(log10(width / 2)))}f}{sign}"
