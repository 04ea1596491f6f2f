"""The options of `estimate`. Light enough for `--help` to import."""

from dataclasses import dataclass
from typing import Any

from coreset.errors import CoresetError
from coreset.options import Options, option, share_in


@dataclass(frozen=True)
class Estimating(Options):
    """What is asked of the sample."""

    by: Any = option(None, "Also estimate for each value of this column.", "COLUMN")
    total: bool = option(False, "The sum over the whole parent, in place of the mean.")
    minus: Any = option(None, "Subtract this column, row by row: the difference between two models.", "COLUMN")
    level: Any = option("95%", "How often such an interval holds the truth.", "SHARE")
    skip_empty: bool = option(False, "Estimate only for rows that have a value, such as those a question applies to.")

    @property
    def coverage(self) -> float:
        share = share_in(self.level)
        share = share / 100 if share >= 50 else share
        if not 0.5 <= share < 1:
            raise CoresetError(f'--level takes a share from 50% to below 100%, such as 90% or 0.9, not "{self.level}".')
        return share
