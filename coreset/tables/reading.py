"""The options for reading a file, and the limits on what is read. Light enough for `--help` to import."""

from dataclasses import dataclass

from coreset.errors import CoresetError

MAX_COLUMNS = 100_000
MAX_RECORD_BYTES = 64 << 20
MAX_NESTING = 32

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"


@dataclass(frozen=True)
class Reading:
    """Overrides for how a file is read. None means that it is found from the file."""

    separator: str | None = None  # one character, "tab", "space" (runs of them) or "none" (a line is a cell)
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None  # lines above the table
    decimal: str | None = None  # "." or ","
    sheet: str | None = None  # a name, or a number from 1
    dates: str | None = None  # "day-first" or "month-first"
    quote: str | None = None  # one character, or "none"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise CoresetError(f'--decimal takes "." or ",", not "{self.decimal}".')
        if self.dates not in (None, DAY_FIRST, MONTH_FIRST):
            raise CoresetError(f'--dates takes {DAY_FIRST} or {MONTH_FIRST}, not "{self.dates}".')
        if self.skip is not None and self.skip < 0:
            raise CoresetError(f"--skip takes a number of lines, not {self.skip}.")


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise CoresetError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
