"""The options that only `subset_database` has."""

from collections.abc import Sequence
from dataclasses import dataclass

from coreset.option_spec import OptionGroup, declare


@dataclass(frozen=True)
class SubsetOptions(OptionGroup):
    """How the tables of a database are related, and which of them are treated specially."""

    title = "Tables"
    foreign_key: Sequence[str] = declare(
        (), "An undeclared foreign key, such as orders.customer_id=customers.id.", "KEY", many=True
    )
    copy_whole: Sequence[str] = declare((), "Copy every row of this table.", "TABLE", many=True)
    leave_empty: Sequence[str] = declare((), "Copy no row of this table.", "TABLE", many=True)
    keep_broken: bool = declare(False, "Allow rows whose foreign keys are already broken in the source.")
    dry_run: bool = declare(False, "Print the summary without copying anything.")
