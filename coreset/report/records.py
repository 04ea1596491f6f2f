"""Results with typed fields that are dictionaries too, so that they go into JSON and frames as they are."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from coreset.errors import CoresetError

if TYPE_CHECKING:
    from pandas import DataFrame


class Record(dict[str, Any]):
    """The base of a frozen dataclass: `record.name` is `record["name"]`."""

    def __post_init__(self) -> None:
        self.update(vars(self))


def make_data_frame(content: Iterable[Mapping[str, Any]] | dict[str, Any]) -> "DataFrame":
    """From rows, or from a dictionary of columns."""
    try:
        from pandas import DataFrame
    except ImportError:
        raise CoresetError("to_frame() needs pandas. Run: pip install pandas, or use to_dict().") from None
    return DataFrame(content if isinstance(content, dict) else [dict(row) for row in content])


def table_view(title: str, headline: str, rows: Sequence[Mapping[str, Any]], notes: Sequence[str]) -> str:
    """A notebook's view of a result that is one small table."""
    from coreset.report.page import Grid, Page, Section, render

    figures = [place for place, value in enumerate(rows[0].values()) if not isinstance(value, str)]
    grid = Grid(list(rows[0]), [list(map(_as_cell, row.values())) for row in rows], figures)
    return render([Page(title, headline, [Section("Figures", notes, grid)])], whole=False)


def _as_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else value or ""
