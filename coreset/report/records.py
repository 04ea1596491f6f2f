"""Results with typed fields that are dictionaries too, so that they go into JSON and frames as they are."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from coreset.errors import CoresetError

if TYPE_CHECKING:
    from pandas import DataFrame


class Record(dict[str, Any]):
    """The base of a frozen dataclass: `record.name` is `record["name"]`."""

    def __post_init__(self) -> None:
        self.update(vars(self))


def frame_of(rows: Iterable[Mapping[str, Any]]) -> "DataFrame":
    try:
        from pandas import DataFrame
    except ImportError:
        raise CoresetError("to_frame() needs pandas. Run: pip install pandas, or use to_dict().") from None
    return DataFrame([dict(row) for row in rows])
