"""What the source's catalog says of its tables. Any role can read it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from psycopg.rows import dict_row

from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.errors import KdscdcError
from kdscdc.events.collations import Collation
from kdscdc.source.connection import source_errors

SAMPLED_ROWS = 100_000
_OLDEST_SERVER = 130000
_NOT_STREAMED = {"v": "it is a view", "m": "it is a materialized view", "f": "it is a foreign table"}
_sql = Statements(__file__)


@dataclass(frozen=True)
class SourceColumn:
    name: str
    in_sql: str
    spelling: str
    base: str
    """The name of its values' type, below any domain or array."""
    base_spelling: str
    dimensions: int
    not_null: bool
    holds_domain: bool
    """Whether it is an array of a domain."""
    is_generated: bool
    is_virtual: bool
    enum_oid: int | None
    labels: list[str]
    collation: Collation
    is_of_extension: bool = False
    """Whether an extension made its values' type, other than as a composite or a range."""


@dataclass(frozen=True)
class UniqueKey:
    in_sql: str
    columns: tuple[str, ...]
    is_primary: bool
    is_deferrable: bool
    is_identity: bool
    can_be_identity: bool


@dataclass(frozen=True)
class ForeignKey:
    parent: "SourceTable"
    references: Mapping[str, str]
    """From each of its own columns to the parent's."""
    cascades: bool


@dataclass(eq=False)
class SourceTable:
    oid: int
    schema: str
    name: str
    in_sql: str
    kind: str
    is_logged: bool
    identity: str
    is_readable: bool
    has_policies: bool
    hides_rows: bool
    """Whether row-level security applies to the role that is reading."""
    in_extension: bool
    ancestors: list["SourceTable"] = field(default_factory=list, repr=False)
    """Those of which it is a partition, the nearest first."""
    partitions: list["SourceTable"] = field(default_factory=list, repr=False)
    """At every depth."""
    heirs: list["SourceTable"] = field(default_factory=list, repr=False)
    columns: dict[str, SourceColumn] = field(default_factory=dict)
    unique_keys: list[UniqueKey] = field(default_factory=list)
    """The best key comes first."""
    foreign_keys: list[ForeignKey] = field(default_factory=list, repr=False)
    referenced: set[str] = field(default_factory=set)
    """Its columns to which some foreign key refers."""

    def __str__(self) -> str:
        return self.in_sql

    @property
    def is_view(self) -> bool:
        """Whether it is a view, materialized or not."""
        return self.kind in "vm"

    @property
    def partition_of(self) -> "SourceTable | None":
        """The topmost table of which this is a partition."""
        return self.ancestors[-1] if self.ancestors else None

    @property
    def family(self) -> list["SourceTable"]:
        """The table and its partitions."""
        return [self, *self.partitions]

    @property
    def is_unlogged(self) -> bool:
        """Whether it holds rows that no log has. A partitioned table holds none, whatever it was created as."""
        return self.kind == "r" and not self.is_logged

    @property
    def why_not_streamed(self) -> str | None:
        for table in self.family:
            if why := _NOT_STREAMED.get(table.kind) or (table.is_unlogged and "it is unlogged"):
                return f"{why if table is self else f'of its partition {table}, {why}'}, so no log has its changes"
        return None

    @property
    def can_be_read_again(self) -> bool:
        """Whether the server counts the writes to all its rows, and so tells when they must be read again."""
        return all(table.kind in "rp" for table in self.family)

    def unique_keys_within(self, columns: Collection[str]) -> list[UniqueKey]:
        """The keys that keep these columns unique, the best first."""
        return [each for each in self.unique_keys if set(each.columns) <= set(columns)]

    @property
    def descendants(self) -> Iterator["SourceTable"]:
        """The tables that inherit from it, at every depth."""
        for heir in self.heirs:
            yield from (heir, *heir.descendants)


@dataclass(frozen=True)
class Catalog:
    connection: Connection
    tables: list[SourceTable]
    """Views and partitions too."""
    collation: Collation
    version: int
    """The server's major version."""

    @property
    def checks_generated_columns(self) -> bool:
        """Whether a publication must send the generated columns of a replica identity."""
        return self.version >= 18

    @property
    def has_failover_slots(self) -> bool:
        return self.version >= 17

    def filled_heir(self, table: SourceTable) -> SourceTable | None:
        """A table that inherits from this one and has rows. Where they cannot be read, its size must tell."""
        for heir in table.descendants:
            if self.has_row(heir) if heir.is_readable and not heir.hides_rows else self._has_pages(heir):
                return heir
        return None

    def _has_pages(self, table: SourceTable) -> bool:
        with source_errors():
            return bool(self.connection.execute("select where pg_relation_size(%s::oid) > 0", (table.oid,)).rowcount)

    def has_row(self, table: SourceTable, condition: str = "true", columns: str = "") -> bool:
        """Whether one of the table's first rows meets the condition. A table that cannot be read has none."""
        if not table.is_readable or table.hides_rows:
            return False
        sample = f"select {columns} from {table.in_sql} limit {SAMPLED_ROWS}"
        with source_errors(), self.connection.transaction():
            self.connection.execute("set local lock_timeout = '5s'; set local statement_timeout = '60s'")
            return bool(self.connection.execute(f"select from ({sample}) as sample where {condition} limit 1").rowcount)


def read_catalog(connection: Connection) -> Catalog:
    if connection.info.server_version < _OLDEST_SERVER:
        raise KdscdcError("A source older than PostgreSQL 13 is not read. Its stream works without --source.")
    with source_errors(), connection.transaction(), connection.cursor(row_factory=dict_row) as cursor:
        cursor.execute("set transaction isolation level repeatable read, read only")
        [database] = cursor.execute("select to_jsonb(d) as d from pg_database as d where datname = current_database()")
        collation = _collation(database["d"])
        tables = _tables(cursor.execute(_sql("tables")).fetchall())
        wanted = {"tables": [oid for oid, table in tables.items() if table.kind in "rp"]}
        for row in cursor.execute(_sql("columns"), wanted):
            table, own = tables[row.pop("relation")], row.pop("collation")
            table.columns[row["name"]] = SourceColumn(**row, collation=_collation(own) if own else collation)
        for row in cursor.execute(_sql("unique_keys"), wanted):
            table, columns = tables[row.pop("relation")], tuple(row.pop("columns"))
            table.unique_keys.append(UniqueKey(**row, columns=columns))
        for row in cursor.execute(_sql("foreign_keys"), wanted):
            references = dict(zip(row["columns"], row["referenced"], strict=True))
            tables[row["relation"]].foreign_keys.append(ForeignKey(tables[row["parent"]], references, row["cascades"]))
            tables[row["parent"]].referenced.update(row["referenced"])
    # PostgreSQL does not pass a foreign key on to heirs, but their rows belong to the same parents.
    for table in tables.values():
        for heir in table.descendants:
            heir.foreign_keys += [key for key in table.foreign_keys if key not in heir.foreign_keys]
    return Catalog(connection, list(tables.values()), collation, connection.info.server_version // 10000)


def _tables(rows: list[dict[str, Any]]) -> dict[int, SourceTable]:
    family = {row["oid"]: (row.pop("ancestors"), row.pop("heirs")) for row in rows}
    tables = {row["oid"]: SourceTable(**row) for row in rows}
    for oid, (ancestors, heirs) in family.items():
        tables[oid].heirs = [tables[heir] for heir in heirs if heir in tables]
        tables[oid].ancestors = [tables[each] for each in ancestors if each in tables]
        for ancestor in tables[oid].ancestors:
            ancestor.partitions.append(tables[oid])
    return tables


def _collation(row: Mapping[str, Any]) -> Collation:
    """The collation in a row of pg_collation or of pg_database."""

    def first(*names: str) -> Any:
        return next((row[name] for name in names if row.get(name) is not None), None)

    locale = first("colllocale", "colliculocale", "datlocale", "daticulocale")
    order, letters = first("collcollate", "datcollate"), first("collctype", "datctype")
    match first("collprovider", "datlocprovider"):
        case "i":
            return Collation(locale or order, icu=True, deterministic=row.get("collisdeterministic", True))
        case "b":
            # The built-in provider orders by code point, and only its C knows no letters but ASCII.
            return Collation("C" if locale == "C" else "C.UTF-8")
    return Collation(order if order == letters else f"{order}/{letters}")
