"""Read and copy Weka's ARFF format, which is CSV without a header, below a list of declarations."""

import re
from collections.abc import Sequence
from dataclasses import replace

from coreset.errors import CoresetError
from coreset.io.csv import CsvTable
from coreset.io.read_plan import ReadPlan, plan_reading, read_first_lines
from coreset.io.records import Records
from coreset.io.text_files import TextFile
from coreset.options import ReadOptions

_COMMENTS = rb"(?:\s*+%[^\r\n]*+)*+"
_DECLARATIONS = re.compile(
    _COMMENTS + rb"\s*@relation\b.*?[\r\n][ \t]*@data\b" + _COMMENTS + rb"\s*", re.IGNORECASE | re.DOTALL
)
_ATTRIBUTE = re.compile(r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.IGNORECASE | re.MULTILINE)


def open_arff(text: TextFile, options: ReadOptions) -> "ArffTable | None":
    """Open a file if its first lines are ARFF's declarations. Otherwise return None."""
    skipped, lines = read_first_lines(text, options.skip or 0)
    declarations = _DECLARATIONS.match(lines)
    if not declarations:
        return None
    rows = lines[declarations.end() :]
    if not rows or rows.startswith(b"{"):
        raise CoresetError(f"{text.name} is an ARFF file whose rows are sparse or missing. Export the rows to CSV.")
    names = ["".join(groups) for groups in _ATTRIBUTE.findall(text.decode(declarations[0]))]
    plan = plan_reading(
        text, skipped + declarations[0], rows, ReadOptions(separator=",", header=False, skip=0, footer=0)
    )
    assert isinstance(plan, ReadPlan)
    return ArffTable(text, replace(plan, names=names, notes=[]))


class ArffTable(CsvTable):
    """A file in Weka's ARFF format, in which comments start with "%" and declarations take the place of a header."""

    read_options = ("encoding", "skip")

    def __init__(self, text: TextFile, plan: ReadPlan) -> None:
        super().__init__(text, plan)
        self.format = f"ARFF, {text.encoding}"
        self.read_plan = {"encoding": text.encoding}

    def _find_comments(self, records: Records) -> list[int]:
        return records.find_starting_with(b"%").tolist()

    def format_preamble(self, drop: Sequence[str], added: Sequence[str]) -> bytes:
        if drop or added:
            raise CoresetError(
                f"Columns cannot be added or dropped in an ARFF file such as {self.name}. Write a .csv file."
            )
        return self.preamble
