"""Reading the tables, foreign keys and sequences of a Postgres database from its catalogue.

A partitioned table counts as one table, and so does a parent with the children that inherit its columns and add none.
A foreign key of any partition then applies to the whole. A child with more columns is a table of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from coreset.database.schema import (
    DatabaseSchema,
    ForeignKey,
    SqlColumn,
    SqlTable,
    ValueKind,
    quote_literal,
    quote_name,
)
from coreset.report.document import abbreviate_list

Query = Callable[[str], list[tuple]]

_RELATIONS = """SELECT c.oid::int8, nspname::text, relname::text, relkind::text,
        (SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND inhseqno = 1)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
        AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
    ORDER BY 2, 3"""
_COLUMNS = """SELECT attrelid::int8, attname::text, t.typcategory::text, coalesce(base.typname, t.typname)::text,
        attnotnull OR t.typnotnull, attgenerated <> '',
        (SELECT format('%s.%I', collnamespace::regnamespace, collname) FROM pg_collation WHERE oid = attcollation)
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_type base ON base.oid = t.typbasetype
    WHERE relkind IN ('r', 'p', 'f') AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum"""
_COLUMN_NAMES = """ARRAY(SELECT attname::text FROM unnest({}) WITH ORDINALITY AS key (number, position)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY position)"""
_CONSTRAINTS = f"""SELECT contype::text, conrelid::int8, {_COLUMN_NAMES.format("conkey", "conrelid")},
        confrelid::int8, {_COLUMN_NAMES.format("confkey", "confrelid")}, convalidated
    FROM pg_constraint WHERE contype IN ('p', 'f') AND conparentid = 0 ORDER BY conname"""
# Each sequence, with a row for each column that it numbers, by a default or as an identity.
_SEQUENCES = """SELECT format('%I.%I', schemaname, sequencename), last_value, increment_by, min_value, max_value,
        (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
            WHERE oid = attrelid AND relkind IN ('r', 'p')), quote_ident(attname)
    FROM pg_sequences LEFT JOIN (
        SELECT refobjid AS sequence, adrelid AS relation, adnum AS number
            FROM pg_depend JOIN pg_attrdef a ON a.oid = objid
            WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
        UNION SELECT objid, refobjid, refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'i'
    ) AS uses ON sequence = (SELECT oid FROM pg_class
        WHERE relname = sequencename AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schemaname))
    LEFT JOIN pg_attribute ON attrelid = relation AND attnum = number
        AND atttypid IN (SELECT oid FROM pg_type WHERE typcategory = 'N')
    WHERE schemaname !~ '^pg_'"""
# The types that can be summed, each with the cast that it needs for that.
_NUMBER_CASTS = {
    "int2": "",
    "int4": "",
    "int8": "",
    "numeric": "",
    "float8": "",
    "float4": "float8",
    "money": "numeric",
}


class Partition(NamedTuple):
    """A relation that stores rows. An ordinary table is its own only partition."""

    oid: int
    sql_name: str


class _Relation(NamedTuple):
    schema: str
    name: str
    kind: str
    parent: int | None


def read_catalog(name: str, query: Query) -> tuple[DatabaseSchema, dict[SqlTable, list[Partition]]]:
    """Return the schema, and the partitions of each table."""
    relations = {oid: _Relation(*fields) for oid, *fields in query(_RELATIONS)}
    columns = defaultdict(list)
    for oid, *fields in query(_COLUMNS):
        columns[oid].append(_make_column(*fields))
    constraints = query(_CONSTRAINTS)
    primary_keys = {oid: names for kind, oid, names, *_ in constraints if kind == "p"}

    def ancestry(oid: int) -> list[int]:
        parent = relations[oid].parent
        return [oid, *ancestry(parent)] if parent is not None and parent in relations else [oid]

    # A relation belongs to its topmost ancestor with the same columns.
    owners = {
        oid: [other for other in ancestry(oid) if len(columns[other]) == len(columns[oid])][-1] for oid in relations
    }
    tables, partitions = {}, {}
    for oid, relation in relations.items():
        if owners[oid] == oid and relation.kind != "f":
            stored = [other for other in relations if owners[other] == oid and relations[other].kind == "r"]
            own = [Partition(other, quote_name(relations[other][:2])) for other in stored]
            sql = _relation_sql(relation, own)
            [[row_count]] = query(f"SELECT count(*) FROM {sql} AS c")
            shown_name = relation.name if relation.schema == "public" else f"{relation.schema}.{relation.name}"
            tables[oid] = SqlTable(shown_name, relation[:2], columns[oid], primary_keys.get(oid, ()), row_count, sql)
            partitions[tables[oid]] = own

    keys, enforced_keys = [], []
    for kind, child, names, parent, parent_names, is_validated in constraints:
        if kind == "f" and owners.get(parent) in tables:
            # Postgres does not pass a key on to the children that inherit a table, but their rows mean the same by it.
            heirs = {owners[oid] for oid in relations if child in ancestry(oid)}
            for heir in sorted(heirs & tables.keys()):
                key = ForeignKey.between(tables[heir], names, tables[owners[parent]], parent_names)
                keys.append(key)
                if is_validated and heir == child and (relations[child].kind == "p" or len(partitions[key.child]) == 1):
                    enforced_keys.append(key)
    foreign = [relation.name for relation in relations.values() if relation.kind == "f"]
    notes = [f"Skipped the rows of the foreign tables {abbreviate_list(foreign)}."] if foreign else []
    if servers := [server for [server] in query("SELECT DISTINCT srvname::text FROM pg_user_mappings ORDER BY 1")]:
        notes.append(f"Skipped the user mappings for {abbreviate_list(servers)}, which may hold passwords.")
    return DatabaseSchema(name, list(tables.values()), keys, enforced_keys, notes), partitions


def _relation_sql(relation: _Relation, partitions: list[Partition]) -> str:
    if len(partitions) == 1:
        return f"ONLY {partitions[0].sql_name}"
    return f"(SELECT *, tableoid, ctid FROM {quote_name(relation[:2])} WHERE tableoid = ANY({oid_array(partitions)}))"


def oid_array(partitions: list[Partition]) -> str:
    return f"'{{{','.join(str(partition.oid) for partition in partitions)}}}'::oid[]"


def _make_column(
    name: str, category: str, type_name: str, is_required: bool, is_generated: bool, collation: str | None
) -> SqlColumn:
    """The categories are those of pg_type: numbers, strings, booleans, dates, enums, user-defined types and others."""
    kind: ValueKind = "other"
    if type_name in _NUMBER_CASTS:
        kind = "number"
    elif category in "SBDE" or type_name == "uuid":
        kind = "text"
    cast = "TEXT" if category == "E" else _NUMBER_CASTS.get(type_name, "")  # A domain over an enum has no equality.
    family = type_name if category == "U" else category
    return SqlColumn(name, kind, family, is_required, is_generated, cast, collation or "")


def sequence_statements(query: Query) -> Iterator[str]:
    """Yield SQL that sets each sequence to where the source's is, or past the copied rows if that is later."""
    values: dict[tuple[str, int, int, int], list[str]] = defaultdict(list)
    for sequence, last_value, step, low, high, table, column in query(_SEQUENCES):
        used = values[sequence, step, low, high]
        used.append(f"{'NULL' if last_value is None else last_value}::numeric")
        if table:
            used.append(f"(SELECT {'max' if step > 0 else 'min'}({column})::numeric FROM {table})")
    for (sequence, step, low, high), used in values.items():
        latest = f"SELECT {'greatest' if step > 0 else 'least'}({', '.join(used)}) AS value"
        condition = f"value BETWEEN {low} AND {high}"
        yield f"SELECT setval({quote_literal(sequence)}, value::int8) FROM ({latest}) AS latest WHERE {condition};\n"
