"""What was inferred about a column (`Column`), what the user asked for (`ColumnSpec`), and how names are looked up.

A column's *kind* is its column type. To *match* a column is to make its distribution in a subset like that in the
full dataset.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from coreset.errors import CoresetError, Option
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat
from coreset.options import COLUMN_TYPES, ColumnOptions

EMBEDDED_KINDS = ("text", "image", "vector")  # Each cell of these column types becomes a vector of numbers.
_TEXT_FORMAT = ValueFormat("text")


@dataclass(frozen=True)
class Column:
    """A column's inferred type, and how to read its values."""

    name: str
    kind: str  # This is one of `COLUMN_TYPES`.
    format: ValueFormat = _TEXT_FORMAT
    reason: str = ""  # Why it is ignored: "id", "constant", "empty", "binary", "in --features" or "by request".
    case_sensitive: bool = False  # Whether letter case tells its values apart.
    is_sequential: bool = False  # Whether it is a date or a counter, which later data continues rather than repeats.
    date_part: str = ""  # Which part of a date it holds, such as "month".

    @property
    def is_tracked(self) -> bool:
        """Whether it has a histogram. Constant and empty columns are not matched, but a change in them must be seen."""
        return self.kind != "ignored" or self.reason in ("constant", "empty")


@dataclass(frozen=True)
class ColumnSpec:
    """The user's column options, with every name resolved to the table's own."""

    names: tuple[str, ...]  # The columns that may be matched.
    forced: frozenset[str]  # The columns that are matched even if they look like ids.
    kinds: Mapping[str, str]  # The column types that the user declared.
    label: str | None
    embed: str | None  # The pretrained models for text and images.
    has_features: bool = False  # Whether precomputed embeddings replace the text and image columns.
    roles: tuple[str, ...] = ()  # The chat roles whose turns are matched. With none, all turns are.


def resolve_column_spec(table: Table, options: ColumnOptions, label: str | None, unmatched: set[str]) -> ColumnSpec:
    """Resolve the column options against a table.

    `unmatched` names columns with another use, such as weights. They are matched only if the user lists them.
    """
    kinds = {table.find_column(name): kind for name, kind in parse_declared_kinds(options)}
    ignored = set(find_columns(table, (*options.ignore, *options.drop)))
    ignored |= {name for name, kind in kinds.items() if kind == "ignored"}
    forced = set(find_columns(table, options.columns))
    candidates = forced | {label} if forced else set(table.schema.names)
    allowed = candidates - ignored - (unmatched - forced)
    roles = {role for listed in options.roles for role in str(listed).split(",") if role.strip()}
    return ColumnSpec(
        names=tuple(name for name in table.schema.names if name in allowed),
        forced=frozenset(forced),
        kinds=kinds,
        label=label,
        embed=options.embed,
        has_features=options.features is not None,
        roles=tuple(sorted(roles)),
    )


def parse_declared_kinds(options: ColumnOptions) -> list[tuple[str | int, str]]:
    """Return (column, type) pairs from a mapping, or from strings such as "zip=category"."""
    pairs: list[tuple[str | int, str]] = []
    if isinstance(options.kinds, Mapping):
        pairs.extend(options.kinds.items())
    else:
        for declaration in options.kinds:
            column, _, kind = str(declaration).rpartition("=")
            pairs.append((column, kind))
    for name, kind in pairs:
        if name == "" or kind.strip().lower() not in COLUMN_TYPES:
            types = ", ".join(COLUMN_TYPES)
            raise CoresetError(
                Option("kinds"), f' needs a column and its type, as in zip=category, but got "{kind}". Types: {types}.'
            )
    return [(name, kind.strip().lower()) for name, kind in pairs]


def find_columns(table: Table, selectors: Iterable[str | int]) -> tuple[str, ...]:
    """Return the names of the columns that the selectors mean, each once.

    A selector is a name, a position, several names separated by commas, or a dotted path, which stands for every
    nested column below it.
    """
    known = {_fold_name(name) for name in table.schema.names}
    names: list[str] = []
    for selector in selectors:
        if not isinstance(selector, str) or _fold_name(selector) in known:
            names.append(table.find_column(selector))
        elif nested := [name for name in table.schema.names if name.startswith(f"{selector.strip()}.")]:
            names += nested
        elif "," in selector:
            names += find_columns(table, [part for part in selector.split(",") if part.strip()])
        else:
            names.append(table.find_column(selector))
    return tuple(dict.fromkeys(names))


def match_names(names: Iterable[str], other_names: Iterable[str]) -> dict[str, str]:
    """Map each name to the equal one of another table, or else to one that differs only in case or outer spaces."""
    names = list(names)
    others = set(other_names)
    unpaired = {_fold_name(other): other for other in others - set(names)}
    pairs = {}
    for name in names:
        if name in others:
            pairs[name] = name
        elif _fold_name(name) in unpaired:
            pairs[name] = unpaired.pop(_fold_name(name))
    return pairs


def _fold_name(name: str) -> str:
    return name.strip().casefold()


def scalar_formats(columns: Iterable[Column]) -> dict[str, ValueFormat]:
    """Return the format of each column that has a histogram axis of its own: the numbers, dates and categories."""
    return {column.name: column.format for column in columns if column.is_tracked and column.kind not in EMBEDDED_KINDS}
