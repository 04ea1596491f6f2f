"""The options for reading a file, and the limits on what is read. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass

from coreset.errors import CoresetError
from coreset.options import Options, option

MAX_COLUMNS = 100_000
MAX_RECORD_BYTES = 64 << 20
MAX_NESTING = 32

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"


@dataclass(frozen=True)
class Reading(Options):
    """Overrides for how a file is read. None means that it is found from the file."""

    separator: str | None = option(None, "One character, tab, space (runs of them) or none (a line is a cell).", "X")
    encoding: str | None = option(None, "The text's encoding, such as cp1252.", "NAME")
    header: bool | None = option(None, "Whether the first row holds the names.")
    skip: int | None = option(None, "Lines above the table.", "N", least=0)
    decimal: str | None = option(None, 'The decimal mark: "." or ",".', "X")
    dates: str | None = option(None, "How to read 01/02/2024.", choices=(DAY_FIRST, MONTH_FIRST))
    quote: str | None = option(None, "The quoting character, or none.", "X")
    sheet: str | None = option(None, "A workbook's sheet: its name, or a number from 1.", "NAME")
    table: Sequence[str] = option((), "A database's table or view. 'compare' takes one for each.", "NAME", many=True)
    query: Sequence[str] = option((), "A SELECT statement that gives a database's rows.", "SQL", many=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.table and self.query:
            raise CoresetError("--table and --query both say which rows to read. Give only one of them.")
        if self.decimal not in (None, ".", ","):
            raise CoresetError(f'--decimal takes "." or ",", not "{self.decimal}".')

    @property
    def database_flag(self) -> str:
        return "--table" if self.table else "--query"

    @property
    def statement_count(self) -> int:
        return len(self.table) + len(self.query)


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise CoresetError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
