"""What `fit` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coreset.io.atomic import check_writable
from coreset.model.reference import Reference
from coreset.model.store import FORMAT_VERSION, save_reference
from coreset.report.columns import column_facts


@dataclass(frozen=True, repr=False, eq=False)
class FittedModel:
    """A data set's column descriptions, encoder and frequency vectors. It holds none of the rows."""

    reference: Reference
    name: str
    inputs: Sequence[Path]  # the files that it came from
    cached: bool
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"FittedModel({self.name}, {self.rows:,} rows)"

    @property
    def rows(self) -> int:
        return self.reference.profiled.survey.rows

    def save(self, path: Path | str, *, force: bool = False) -> None:
        """Write one safetensors file."""
        check_writable(path, force, self.inputs)
        save_reference(self.reference, Path(path), self.inputs)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        reference = self.reference
        return {
            "data": self.name,
            "rows": self.rows,
            "cached": self.cached,
            "format": FORMAT_VERSION,
            "encoder": reference.options["encoder"],
            "latent_dim": len(reference.standard[0]),
            "bins": reference.bin_count,
            "columns": column_facts(reference.space.columns),
            "notes": list(self.notes),
        }
