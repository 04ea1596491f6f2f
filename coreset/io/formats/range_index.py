"""A pandas index that counts in steps, of which a file keeps only the name, the start and the step."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from coreset.io.bridge import from_numpy


@dataclass(frozen=True)
class RangeIndex:
    name: str
    labels: range

    def values(self, start: int, count: int) -> pa.Array:
        labels = self.labels[start : start + count]
        return from_numpy(np.arange(labels.start, labels.stop, labels.step, dtype=np.int64))

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        """The schema as pandas writes it for an index that is stored as a column."""
        about = schema.pandas_metadata
        column = {"name": self.name, "field_name": self.name, "pandas_type": "int64", "numpy_type": "int64"}
        about |= {"index_columns": [self.name], "columns": [*about["columns"], column | {"metadata": None}]}
        metadata = schema.metadata | {b"pandas": json.dumps(about)}
        return schema.append(pa.field(self.name, pa.int64())).with_metadata(metadata)


def find_range_index(schema: pa.Schema, row_count: int) -> RangeIndex | None:
    """One that has a name, and so is data. Like pandas, this distrusts a range that is not as long as the table."""
    try:
        [index] = schema.pandas_metadata["index_columns"]
        name, labels = index["name"], range(index["start"], index["stop"], index["step"])
    except (ValueError, TypeError, LookupError):  # no metadata, or another kind of index
        return None
    is_data = isinstance(name, str) and name not in schema.names
    return RangeIndex(name, labels) if is_data and len(labels) == row_count else None
