"""The options that only `split` has."""

from dataclasses import dataclass
from typing import Any

from coreset.errors import CoresetError
from coreset.options import Options, option


@dataclass(frozen=True)
class Splitting(Options):
    """The parts of a split."""

    test: int | float | str | None = option(None, "A count or a share: 20% unless told, none with --folds.", "N")
    validation: int | float | str | None = option(None, "A count or a share for a third part.", "N")
    folds: int | None = option(None, "Part the rest into this many folds.", "K", least=2, most=250)
    time: Any = option(None, "Test on later rows than are trained on. Folds then roll.", "COLUMN")
    gap: Any = option(None, "With --time, leave out this long before each later part, such as 7d.", "SPAN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gap is not None and self.time is None:
            raise CoresetError("--gap is a span of time between the parts. Name the column of times with --time.")
