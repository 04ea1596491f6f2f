"""Weka's ARFF: comma-separated rows under declarations that name the columns."""

import re
from collections.abc import Sequence

from coreset.errors import CoresetError
from coreset.io.formats.csv_table import DelimitedTable
from coreset.io.text.dialect import find_dialect
from coreset.io.text.head import Head
from coreset.io.text.header import Row
from coreset.io.text.records import Records
from coreset.io.text.source import Text
from coreset.options import ReadOptions

_REMARKS = rb"(?:\s*+%[^\r\n]*+)*+"
DECLARATIONS = re.compile(_REMARKS + rb"\s*@relation\b.*?[\r\n][ \t]*@data\b" + _REMARKS + rb"\s*", re.I | re.DOTALL)
_ATTRIBUTE = re.compile(r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.I | re.MULTILINE)


class ArffTable(DelimitedTable):
    def __init__(self, text: Text, declarations: bytes, lines: bytes) -> None:
        if not lines or lines.startswith(b"{"):
            raise CoresetError(f"{text.name} is an ARFF file with sparse rows, or none. Export the rows to CSV.")
        self.attributes = ["".join(name) for name in _ATTRIBUTE.findall(text.decode(declarations))]
        reading = ReadOptions(separator=",", header=False, skip=0)
        super().__init__(text, reading, declarations, Head(lines, find_dialect(lines, reading, ""), text.codec))
        self.format, self.notes = f"ARFF, {text.encoding}", self.notes[1:]  # the first says that it has no header

    def _given_names(self, head: Head, body: list[Row]) -> list[str]:
        return self.attributes

    def _comments(self, records: Records) -> list[int]:
        return records.starting_with(b"%").tolist()

    def heading(self, drop: Sequence[str], added: Sequence[str]) -> bytes:
        if drop or added:
            raise CoresetError(f"The columns of {self.name} cannot be changed in ARFF. Write a .csv file with -o.")
        return self.above
