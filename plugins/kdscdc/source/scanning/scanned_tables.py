"""The source's tables, as SQL that gives their rows in the declared columns and types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import literal, name, verbatim
from kdscdc.db.statements import Statements
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.events.bags import CONTENT, COPY, content_in_sql
from kdscdc.formats.debezium.values.decoders import MAX_INDEXED_BYTES
from kdscdc.source.connection import source_errors
from kdscdc.source.scanning.conversions import Conversion, SourceType, as_a_slot_prints, can_convert, convert, key_type

_BAG_KEY = {
    CONTENT: (CONTENT, SourceType("uuid", False, "uuid", "uuid")),
    COPY: (COPY, SourceType("int4", False, "integer", "integer")),
}
_sql = Statements(__file__)


class SourceTableName(NamedTuple):
    """A table in the source's catalog."""

    oid: int
    schema: str
    name: str
    partitioned: bool
    hides_rows: bool

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def relation(self) -> str:
        """The table in a FROM clause, without those that inherit: the stream names these by their own names."""
        return ("" if self.partitioned else "only ") + name(self.schema, self.name)


class HeapFile(NamedTuple):
    oid: int
    number: int
    """It changes when the table is rewritten."""
    pages: int


@dataclass(frozen=True)
class ScannedTable:
    """A declared table at the source. Its SQL is over the alias `t`, unless another is given."""

    table: Table
    found: SourceTableName
    columns: Mapping[str, tuple[str, SourceType]]
    """For each declared column, its name and type at the source."""
    indexed: Collection[str]
    parent: "ScannedTable | None"

    def column(self, column: str, alias: str = "t") -> str:
        return f"{alias}.{name(column if self.table.is_bag else self.columns[column][0])}"

    @property
    def relation(self) -> str:
        """Its rows, for a FROM clause. A bag's get their keys, for which the source must sort them all."""
        if not self.table.is_bag:
            return self.found.relation
        return f"(select *, (row_number() over (partition by {CONTENT}))::integer as {COPY} from {self._contents} as t)"

    @property
    def first_copies(self) -> str:
        """A bag's rows, for a FROM clause that chooses pages. Each has the key of its first copy."""
        return f"(select *, 1 as {COPY} from {self._contents} as t)"

    @property
    def _contents(self) -> str:
        values = {column: f"t.{name(self.columns[column][0])}" for column in sorted(self.table.declared_columns)}
        outputs = ", ".join(f"{value} as {name(column)}" for column, value in values.items())
        content = content_in_sql(as_a_slot_prints(value, self.columns[column][1]) for column, value in values.items())
        return f"(select t.ctid, {outputs}, {content} as {CONTENT} from {self.found.relation} as t)"

    @cached_property
    def values(self) -> dict[str, str]:
        """Each column's SQL in its declared type. It is null where a value does not fit."""
        return {column: conversion.value for column, conversion in self._conversions.items()}

    @property
    def has_key(self) -> str:
        return self._all_fit(self.table.key)

    @property
    def fits(self) -> str:
        return self._all_fit(list(self.table.columns))

    @property
    def unfit_columns(self) -> str:
        """An array with the places of the columns whose values do not fit."""
        places = (f"case when not {self._all_fit([each])} then {n} end" for n, each in enumerate(self.table.columns))
        return f"array_remove(array[{', '.join(places)}], null)"

    @property
    def key_types(self) -> list[str]:
        return [verbatim(key_type(self.columns[each][1], self.table.columns[each])) for each in self.table.key]

    def of_tenants(self, tenants: Sequence[str], depth: int = 0) -> str:
        """Whether a row's route leads to one of these tenants."""
        alias, table = f"p{depth}" if depth else "t", self.table
        if table.tenant:
            return f"{self.column(table.tenant, alias)} in ({', '.join(map(literal, tenants))})"
        assert self.parent
        above = f"p{depth + 1}"
        links = zip(self.parent.table.key, table.link, strict=True)
        joined = " and ".join(f"{self.parent.column(key, above)} = {self.column(link, alias)}" for key, link in links)
        wanted = self.parent.of_tenants(tenants, depth + 1)
        return f"exists (select from {self.parent.found.relation} as {above} where {joined} and {wanted})"

    @cached_property
    def _conversions(self) -> dict[str, Conversion]:
        conversions = {}
        for column, declared in self.table.columns.items():
            value, fits = convert(self.column(column), self.columns[column][1], declared)
            if column in self.indexed and declared.family in ("bytea", "text") and not declared.array:
                short = f"octet_length(concat({value})) <= {MAX_INDEXED_BYTES}"
                value, fits = f"case when {short} then {value} end", f"{fits} and {short}" if fits else short
            if column == self.table.tenant and declared.kind == "numeric" and not declared.precision:
                value = f"trim_scale({value})"  # A tenant has one spelling, as in the stream.
            conversions[column] = Conversion(value, fits)
        return conversions

    def _all_fit(self, columns: Sequence[str]) -> str:
        needed = {*self.table.declared_key, *self.table.route_columns} - self.table.nullable_route
        tests = [f"{self.column(column)} is not null" for column in columns if column in needed]
        tests += [f"({fits}) is not false" for column in columns if (fits := self._conversions[column].fits)]
        return f"({' and '.join(tests) or 'true'})"


def find_tables(source: Connection, names: Collection[str]) -> list[SourceTableName]:
    """The source's tables of these names, in any schema."""
    with source_errors():
        return list(map(SourceTableName._make, source.execute(_sql("find"), {"names": list(names)})))


def describe_table(
    source: Connection, table: Table, found: SourceTableName, indexed: Collection[str], parent: ScannedTable | None
) -> ScannedTable:
    if found.hides_rows:
        raise KdscdcError(
            f"Row-level security hides rows of {found} from this role, and they would pass for deleted. "
            f"At the source, run `alter role {source.info.user} bypassrls`, or use another role."
        )
    with source_errors():
        described = source.execute(_sql("columns"), {"oid": found.oid}).fetchall()
    types = {column: SourceType(*rest) for column, *rest in described}
    columns = dict(_BAG_KEY) if table.is_bag else {}
    for column, declared in table.declared_columns.items():
        there = next((each for each in table.source_names_of(column) if each in types), None)
        if there is None:
            raise KdscdcError(
                f"The source's {found} has no column {column}. Take it out of the declaration of {table.name}, "
                "or declare its new name with `former_names`."
            )
        if not can_convert(types[there], declared):
            spelling = types[there].spelling + ("[]" if types[there].array else "")
            raise KdscdcError(
                f"{table.name}.{column} is declared {declared}, but is {spelling} at the source. "
                "Declare the source's type, and run `kdscdc db upgrade`."
            )
        columns[column] = (there, types[there])
    return ScannedTable(table, found, columns, indexed, parent)


def heap_files(source: Connection, found: SourceTableName) -> list[HeapFile]:
    with source_errors():
        return list(map(HeapFile._make, source.execute(_sql("files"), {"oid": found.oid})))
