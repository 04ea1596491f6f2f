"""The tables, columns and foreign keys of a database, and how users name them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from coreset.connectors.sql import quote_identifier
from coreset.errors import CoresetError, Option, did_you_mean

ValueKind = Literal["number", "text", "other"]  # Numbers are summed. Text, which includes dates, is counted by value.
_Named = TypeVar("_Named")


@dataclass(frozen=True)
class SqlColumn:
    name: str
    kind: ValueKind
    family: str = ""  # Two columns can be compared without a cast if they have the same family of types.
    is_required: bool = False
    is_generated: bool = False
    cast: str = ""  # Its values must be cast to this type before they are summed or compared with a literal.
    collation: str = ""

    def sql(self, alias: str) -> str:
        return f"{alias}.{quote_identifier(self.name)}"

    def value_sql(self, alias: str) -> str:
        return f"CAST({self.sql(alias)} AS {self.cast})" if self.cast else self.sql(alias)

    def text_sql(self, alias: str) -> str:
        return f"CAST({self.sql(alias)} AS TEXT)"


@dataclass(frozen=True, eq=False)
class SqlTable:
    name: str  # This includes the schema, unless that is the default one.
    qualified_name: tuple[str, ...]
    columns: Sequence[SqlColumn]
    primary_key: Sequence[str]
    row_count: int
    relation: str  # The SQL for its rows in a FROM clause.
    id_column: str = "rowid"  # The column of `relation` that identifies a row within the snapshot.

    @property
    def stored_columns(self) -> str:
        """The SQL list of the columns that take values when a row is inserted."""
        return ", ".join(quote_identifier(column.name) for column in self.columns if not column.is_generated)

    def find_column(self, name: str) -> SqlColumn:
        columns = {column.name: column for column in self.columns}
        if column := look_up(name, columns):
            return column
        raise CoresetError(f'{self.name} has no column "{name}". {did_you_mean(name, columns)}')

    def find_columns(self, names: str) -> list[SqlColumn]:
        """Return the column of this name, or else those in a list with commas, each with or without the table."""
        if any(column.name == names for column in self.columns):
            return [self.find_column(names)]
        parts = names.strip().removeprefix("(").removesuffix(")").split(",")
        return [self.find_column(part.strip().removeprefix(f"{self.name}.")) for part in parts]


@dataclass(frozen=True)
class ForeignKey:
    """Each row of `child` refers to the rows of `parent` with the same values, unless one of its values is null."""

    child: SqlTable
    columns: tuple[SqlColumn, ...]
    parent: SqlTable
    parent_columns: tuple[SqlColumn, ...]

    @classmethod
    def between(
        cls, child: SqlTable, columns: Iterable[str], parent: SqlTable, parent_columns: Iterable[str]
    ) -> "ForeignKey":
        return cls(
            child, tuple(map(child.find_column, columns)), parent, tuple(map(parent.find_column, parent_columns))
        )

    def __str__(self) -> str:
        columns, parent_columns = (
            ",".join(column.name for column in side) for side in (self.columns, self.parent_columns)
        )
        return f"{self.child.name}.{columns}={self.parent.name}.{parent_columns}"

    def reversed(self) -> "ForeignKey":
        return ForeignKey(self.parent, self.parent_columns, self.child, self.columns)

    @property
    def is_required(self) -> bool:
        return all(column.is_required for column in self.columns)


@dataclass(frozen=True)
class DatabaseSchema:
    name: str  # Messages call the database by this name, which holds no password.
    tables: Sequence[SqlTable]
    keys: Sequence[ForeignKey]
    enforced_keys: Collection[ForeignKey] = ()  # The engine claims that no row breaks these.
    notes: Sequence[str] = ()

    @property
    def _tables_by_name(self) -> dict[str, SqlTable]:
        """A table goes by its name with its schema, and by its bare name if no other table has a better claim."""
        bare_names = [table.qualified_name[-1] for table in self.tables]
        names = {".".join(table.qualified_name): table for table in self.tables}
        names |= {
            name: table for name, table in zip(bare_names, self.tables, strict=True) if bare_names.count(name) == 1
        }
        return names | {table.name: table for table in self.tables}

    def find_table(self, name: str) -> SqlTable:
        if table := look_up(name, self._tables_by_name):
            return table
        known = [table.name for table in self.tables]
        raise CoresetError(f'{self.name} has no table "{name}". {did_you_mean(name, known)}')

    def parse_key(self, text: str) -> ForeignKey:
        """Read a key such as "orders.customer_id=customers.id", or "items.order_id,line=lines.order_id,number"."""
        sides = [self._parse_side(side.strip()) for side in text.split("=") if "." in side]
        if text.count("=") != 1 or len(sides) != 2 or len(sides[0][1]) != len(sides[1][1]):
            rule = " takes TABLE.COLUMN=TABLE.COLUMN, or TABLE.A,B=TABLE.A,B for several columns"
            raise CoresetError(Option("foreign_key"), f'{rule}, not "{text}".')
        (child, columns), (parent, parent_columns) = sides
        return ForeignKey(child, tuple(columns), parent, tuple(parent_columns))

    def _parse_side(self, text: str) -> tuple[SqlTable, list[SqlColumn]]:
        """Names may hold dots, so the table is the longest beginning that names one."""
        names = self._tables_by_name
        dots = [position for position, character in enumerate(text) if character == "."]
        dot = max((position for position in dots if look_up(text[:position], names)), default=dots[-1])
        table = self.find_table(text[:dot])
        return table, table.find_columns(text[dot + 1 :])


def look_up(name: str, known: Mapping[str, _Named]) -> _Named | None:
    """Return what has this name, or else the one thing that has it in another letter case or without SQL's quotes."""
    if name in known:
        return known[name]
    forms = name.casefold(), name.replace('"', "").casefold()
    matches = [item for other, item in known.items() if other.casefold() in forms]
    return matches[0] if len(set(matches)) == 1 else None


def quote_literal(text: str) -> str:
    escaped = text.replace("'", "''")
    return f"'{escaped}'"


def quote_name(qualified_name: Iterable[str]) -> str:
    return ".".join(map(quote_identifier, qualified_name))
