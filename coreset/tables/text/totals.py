"""The row of totals that a spreadsheet puts under its data."""

import re

import numpy as np

from coreset.tables.table import Table
from coreset.tables.text.layout import Row
from coreset.tables.values.spelling import Spelling, parse_numbers

TOTALS_NOTE = "Passed over the last row, which holds the totals of the others."


def ends_in_totals(table: Table, last: Row) -> bool:
    """Whether the last row both says so and adds up. A firm may be called Total, so the word is not enough."""
    label = next((cell for cell in last if cell), "")
    if table.row_count < 3 or not re.fullmatch(r"(grand )?(totals?|sum)\W*", label.strip(), re.IGNORECASE):
        return False
    spelling, sums = Spelling("number", table.decimal or "."), np.zeros(len(table.schema))
    with np.errstate(all="ignore"):
        for batch in table.batches(table.pass_rows):
            values = np.array([parse_numbers(column, spelling) for column in batch.columns])
            sums += np.nansum(values, axis=1)
        claimed = values[:, -1]
        adds_up = np.isclose(sums - claimed, claimed, rtol=1e-3)[np.abs(claimed) > 0]
    return 2 * adds_up.sum() >= max(1, len(adds_up))
