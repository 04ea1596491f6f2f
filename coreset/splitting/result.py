"""What `split` returns."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.parent import Parent
from coreset.model.reference import Reference
from coreset.report.columns import column_facts, worst_columns
from coreset.splitting.parting import Parts
from coreset.tables.addresses import as_local
from coreset.tables.table import Table
from coreset.tables.writing.atomic import check_folder
from coreset.tables.writing.folders import all_or_none, is_missing, place_in
from coreset.tables.writing.output import Output, check_output, default_output, write_rows

Positions = NDArray[np.int64]

_GROUPS_NOTE = "Whole groups may leave larger gaps than the random rows shown beside them."


class Split:
    """Every row is in exactly one part. Positions are sorted."""

    def __init__(self, parent: Parent, reference: Reference, parts: Parts):
        self._parent, self._reference, self._counts, self._part = parent, reference, parts.counts, parts.numbers
        self.names = sorted(parts.counts, key=lambda name: (name in ("validation", "test"), name == "test"))

    def __repr__(self) -> str:
        return f"Split({', '.join(f'{name} {self._counts[name].rows:,.0f}' for name in self.names)})"

    def __getitem__(self, name: str) -> Positions:
        """A part by one of `names`."""
        return self._positions([name] if self._counts[name] else [])

    @property
    def train(self) -> Positions:
        """With folds, all of them together."""
        return self._positions([name for name in self.names if name not in ("test", "validation")])

    @property
    def test(self) -> Positions:
        return self._positions(["test"])

    @property
    def validation(self) -> Positions:
        return self._positions(["validation"])

    @property
    def folds(self) -> list[Positions]:
        return [self[name] for name in self.names if name.startswith("fold")]

    def rows(self, name: str) -> Any:
        """A part in the caller's own type. For a file, an Arrow table."""
        return self._parent.table.subset(self[name], self._parent.drop)

    def write(self, folder: Path | str = ".", *, force: bool = False, link: bool = False) -> dict[str, Any]:
        """Write NAME.train.EXT and so on, and return their paths. A failure leaves none that was not there before."""
        paths = check_parts(self._parent.table, self.names, folder, force)
        with all_or_none(folder, paths.values()):
            for name, path in paths.items():
                write_rows(self._parent.table, self[name], Output(path, force, self._parent.drop, link))
        return paths

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        table, space, whole = self._parent.table, self._reference.space, self._reference.counts
        assert whole is not None
        parts = [
            {
                "name": name,
                "rows": round(self._counts[name].rows),
                "worst_columns": worst_columns(space, whole, self._counts[name], table.row_count),
            }
            for name in self.names
        ]
        return {
            "data": table.name,
            "rows": table.row_count,
            "parts": parts,
            "columns": column_facts(space.columns),
            "notes": [*table.notes, *[_GROUPS_NOTE] * bool(self._parent.group)],
        }

    def _positions(self, names: list[str]) -> Positions:
        return np.flatnonzero(np.array([name in names for name in self._counts])[self._part])


def check_parts(table: Table, names: list[str], folder: Path | str, force: bool) -> dict[str, Path | str]:
    """Each part's path, once it is known that all can be written."""
    paths = {name: place_in(folder, default_output(table, name)) for name in names}
    if is_missing(folder):
        check_folder(Path(as_local(folder)))
        return paths
    for path in paths.values():
        check_output(table, Output(path, force))
    return paths
