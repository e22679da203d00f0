"""Source tables, their routes to a tenant, and the inputs that they offer to a target's SELECT."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kdscdc.declarations.columns import (
    HISTORY_COLUMNS,
    MAX_NAME_BYTES,
    check_columns,
    column_types,
    in_relation,
    link_family,
)
from kdscdc.declarations.files import PipelineFile, TableFile, mistake
from kdscdc.declarations.source_names import Alias, aliases_of, is_pattern, split_source
from kdscdc.events.bags import BAG_KEY
from kdscdc.events.types import ColumnType

MAPPING_COLUMNS = {"company_id": "text", "timezone": "text", "day_starts_at": "time"}
_LEDGER_COLUMNS = {"_at", "_rank", "_until", "_turns", "_starts_key", "_key_change", "_valid_from", "_valid_to"}


def staging_name(pipeline: str, table: str) -> str:
    return f"{pipeline}_{table}"


def history_name(table: str) -> str:
    return f"{table}_history"


def versions_name(table: str) -> str:
    return f"{table}_versions"


def ledger_name(staging: str) -> str:
    return f"{staging}/ledger"


def input_names(table: str) -> tuple[str, ...]:
    """Every name under which a SELECT may have read something of a table."""
    return table, history_name(table), versions_name(table)


@dataclass(frozen=True)
class Relation:
    """The table in which a row's children find their tenant."""

    name: str
    key: tuple[str, ...]
    tenant: str


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    pipeline: str
    staging: str
    source: str
    former_sources: tuple[str, ...]
    """What `source` was before each rename, the newest first."""
    key: tuple[str, ...]
    """For a bag, the engine's own."""
    is_bag: bool
    """Whether the source gives it no key."""
    is_streamed: bool
    """If not, it is read again whenever the source has written to it."""
    columns: Mapping[str, ColumnType]
    """The key's columns come first."""
    declared_order: tuple[str, ...]
    """The columns as the file lists them."""
    excluded_columns: tuple[str, ...]
    """The source's columns whose values are never stored."""
    tenant: str | None
    business_date: str | None
    parent: "Table | None"
    link: tuple[str, ...]
    other_links: tuple[tuple[str, ...], ...]
    """The columns, besides its route, that hold the key of a row of the same tenant."""
    when_null: str | None
    """What a row is whose own route has a null: shared or ignored. With neither, it is quarantined."""
    relation: Relation | None
    history: bool
    versions: bool
    has_ledger: bool
    """Whether it keeps the events that versions are made of: its own versions, or those of a table below it."""
    mapped: bool
    """Whether a tenant counts only once it has a mapping."""

    former_names: Mapping[str, tuple[str, ...]]
    is_common: bool
    """Whether the pipeline has tables with a schema for each customer, and all those schemas share this one."""
    aliases: frozenset[Alias]

    @property
    def source_schema(self) -> str | None:
        """Its schema at the source. None stands for the default one."""
        return split_source(self.source)[0]

    @property
    def source_table(self) -> str:
        return split_source(self.source)[1]

    @property
    def declared_key(self) -> tuple[str, ...]:
        return () if self.is_bag else self.key

    @property
    def declared_columns(self) -> dict[str, ColumnType]:
        """Those of its columns that the source has."""
        return {name: kind for name, kind in self.columns.items() if not (self.is_bag and name in BAG_KEY)}

    @property
    def names_in_messages(self) -> list[str]:
        """Its name at the source and its former ones, without their schemas."""
        return [split_source(each)[1] for each in (self.source, *self.former_sources)]

    def source_names_of(self, column: str) -> tuple[str, ...]:
        """A column's possible names at the source, which has it under the first of these that it has at all."""
        return (column, *self.former_names.get(column, ()))

    @property
    def per_schema(self) -> bool:
        return is_pattern(self.source)

    @property
    def source_database_in_sql(self) -> str:
        """Where its rows are, for a statement about the bound source database."""
        if not self.is_common:
            return "%(source_database)s"
        return f"cdc.common_database('{self.pipeline}', %(source_database)s)"

    @cached_property
    def placing_columns(self) -> frozenset[int]:
        """The places of the columns that say which row it is, and whose."""
        return frozenset(n for n, column in enumerate(self.columns) if column in (*self.key, *self.route_columns))

    @cached_property
    def kept_for_children(self) -> frozenset[int]:
        """The places of the columns that outlast a row's content, since they give its children their route."""
        return self.placing_columns | {n for n, column in enumerate(self.columns) if column == self.business_date}

    @property
    def root(self) -> "Table":
        return self.parent.root if self.parent else self

    @property
    def routed(self) -> bool:
        return self.root.tenant is not None

    @property
    def dated(self) -> bool:
        return self.root.business_date is not None

    @property
    def tenant_type(self) -> ColumnType:
        assert self.root.tenant
        return self.root.columns[self.root.tenant]

    @property
    def stored_tenant(self) -> str:
        """The staging column that a SELECT reads as tenant_id."""
        return "tenant_id" if "tenant_id" in self.columns else "_store"

    @property
    def route_columns(self) -> tuple[str, ...]:
        """The columns that name the tenant or the parent."""
        return (self.tenant,) if self.tenant else self.link

    @property
    def nullable_route(self) -> frozenset[str]:
        """Those of the route's columns in which a stored row may have null."""
        return frozenset(self.route_columns if self.when_null else ()) - set(self.key)

    @cached_property
    def null_choices(self) -> dict[str, str]:
        """The `when_null` of this table and of those above it, by table. A row follows the first null on its route."""
        above = self.parent.null_choices if self.parent else {}
        return above | ({self.name: self.when_null} if self.when_null else {})

    def nulls_taken_as(self, choice: str) -> list[str]:
        """The tables on its route in which a null makes its row shared, or ignored."""
        return [table for table, chosen in self.null_choices.items() if chosen == choice]

    @property
    def has_shared_rows(self) -> bool:
        """Whether it has tenants, and may also have rows that all of them share."""
        return bool(self.nulls_taken_as("shared"))

    @property
    def relation_links(self) -> tuple[str, ...]:
        """The link columns that the relation holds besides its key."""
        assert self.relation
        return tuple(name for name in self.link if name not in (*self.key, *self.relation.key, self.relation.tenant))

    @property
    def history_table(self) -> str:
        return history_name(self.staging)

    @property
    def versions_table(self) -> str:
        return versions_name(self.staging)

    @property
    def ledger_table(self) -> str:
        return ledger_name(self.staging)


@dataclass(frozen=True, eq=False)
class Input:
    """A name that a SELECT can read: a table's live, routed rows, its history, or its versions."""

    table: Table
    is_history: bool = False
    is_versions: bool = False

    @property
    def is_past(self) -> bool:
        """Whether it has several rows for one of the table's, each under the tenant that it had then."""
        return self.is_history or self.is_versions

    @property
    def is_found_by_tenant(self) -> bool:
        """Whether a tenant's rows are found by that, and not through their parents."""
        return self.table.routed and (self.is_past or not self.table.parent)

    @property
    def period(self) -> tuple[str, str]:
        """The names of a version's start and end. They make way for declared columns."""
        usual = ("valid_from", "valid_to")
        return usual if self.table.columns.keys().isdisjoint(usual) else ("_valid_from", "_valid_to")

    @property
    def name(self) -> str:
        if self.is_versions:
            return versions_name(self.table.name)
        return history_name(self.table.name) if self.is_history else self.table.name

    @property
    def aliases(self) -> frozenset[Alias]:
        """Every (schema, name) by which a SELECT may name it. No two inputs share one."""
        return frozenset({(None, self.name)}) if self.is_past else self.table.aliases

    @property
    def stored_in(self) -> str:
        if self.is_versions:
            return self.table.versions_table
        return self.table.history_table if self.is_history else self.table.staging

    @property
    def key(self) -> tuple[str, ...]:
        if self.is_versions:
            return (*self.table.key, self.period[0])
        return (*self.table.key, "event_id") if self.is_history else self.table.key

    @cached_property
    def stored(self) -> dict[str, tuple[str, str]]:
        """For each column kept on the row itself: where, and its type."""
        table = self.table
        columns = {"source_database": ("source_database", "text")}
        if table.dated and not self.is_past:
            columns["business_date"] = ("_business_date", "date")
        columns |= {name: (name, _as_compared(column)) for name, column in table.columns.items()}
        if table.routed:
            columns.setdefault("tenant_id", (table.stored_tenant, _as_compared(table.tenant_type)))
        if self.is_history:
            columns |= {name: (f"_{name}", kind) for name, kind in HISTORY_COLUMNS.items()}
        if self.is_versions:
            start, end = self.period
            columns |= {start: ("_valid_from", "timestamptz"), end: ("_valid_to", "timestamptz")}
        return columns

    @cached_property
    def columns(self) -> dict[str, str]:
        """Every column with its type. A declared column hides a mapping's column of the same name."""
        stored = {name: kind for name, (_, kind) in self.stored.items()}
        return (MAPPING_COLUMNS if self.table.mapped else {}) | stored


def offered_inputs(tables: Collection[Table]) -> list[Input]:
    histories = [Input(table, is_history=True) for table in tables if table.history]
    return [*map(Input, tables), *histories, *(Input(table, is_versions=True) for table in tables if table.versions)]


def _as_compared(column: ColumnType) -> str:
    """The type, with its collation if that decides which values are equal."""
    return column.definition if column.collation and not column.collation.deterministic else str(column)


def build_tables(pipeline: str, file: PipelineFile, path: Path) -> dict[str, Table]:
    """The tables, parents first."""
    tables: dict[str, Table] = {}
    parents = {declared.route.parent for declared in file.tables.values() if declared.route}

    has_patterns = any(is_pattern(declared.source or "") for declared in file.tables.values())
    aliases = aliases_of(
        {name: declared.source or name for name, declared in file.tables.items()},
        taken=[history_name(name) for name, declared in file.tables.items() if declared.history]
        + [versions_name(name) for name, declared in file.tables.items() if declared.versions],
    )
    with_ledger = _tables_with_ledgers(file)

    def build(name: str, waiting: tuple[str, ...]) -> Table:
        if name in tables:
            return tables[name]
        declared, route, parent = file.tables[name], file.tables[name].route, None
        if route and route.parent:
            if route.parent not in file.tables or route.parent in (*waiting, name):
                others = ", ".join(sorted(file.tables.keys() - {*waiting, name}))
                raise mistake(path, f"tables.{name}.route.parent", f"expected one of {others}, and no circle")
            parent = build(route.parent, (*waiting, name))
        check_columns(path, name, declared)
        _check_exclusions(path, name, declared)
        _check_how_it_is_followed(path, file, name, is_parent=name in parents)
        if name in with_ledger and (taken := _LEDGER_COLUMNS.intersection(declared.columns)):
            raise mistake(path, f"tables.{name}.columns.{min(taken)}", "expected a name that versions do not use")
        relation = Relation(
            declared.relation.table or f"{pipeline}_{name}_relations",
            declared.relation.key or tuple(map(in_relation, declared.key)),
            declared.relation.tenant,
        )
        tables[name] = Table(
            name=name,
            pipeline=pipeline,
            former_names=declared.former_names,
            is_common=has_patterns and not is_pattern(declared.source or name),
            staging=staging_name(pipeline, name),
            source=declared.source or name,
            former_sources=declared.former_sources,
            key=declared.key or tuple(BAG_KEY),
            is_bag=not declared.key,
            is_streamed=declared.streamed,
            columns=column_types(path, pipeline, file, name),
            declared_order=tuple(declared.columns),
            excluded_columns=declared.excluded_columns,
            aliases=aliases[name],
            tenant=route.tenant if route else None,
            business_date=route.business_date if route else None,
            parent=parent,
            link=(route.link or ()) if route else (),
            # No SELECT can use one whose column has gone.
            other_links=tuple(each for each in declared.links if set(each) <= declared.columns.keys()),
            when_null=route.when_null if route else None,
            relation=relation if name in parents else None,
            history=declared.history,
            versions=declared.versions,
            has_ledger=name in with_ledger,
            mapped=bool(route and file.tenant_mapping),
        )
        _check_route(path, tables[name])
        return tables[name]

    for name in file.tables:
        build(name, ())
    if len({split_source(table.source) for table in tables.values()}) < len(tables):
        raise mistake(path, "tables", "expected each `source` table once")
    formers = [split_source(each) for table in tables.values() for each in set(table.former_sources)]
    if len(set(formers)) < len(formers):
        raise mistake(path, "tables", "expected each name in the `former_sources` of one table only")
    tenant_types = {table.tenant_type for table in tables.values() if table.routed}
    if not all(link_family(a) == link_family(b) and a.holds(b) for a in tenant_types for b in tenant_types):
        raise mistake(path, "tables", "expected one type for every `route.tenant` column")
    return tables


def _tables_with_ledgers(file: PipelineFile) -> list[str]:
    """The tables with versions, and all those on their routes."""
    with_ledger = [name for name, declared in file.tables.items() if declared.versions]
    for name in with_ledger:
        if (route := file.tables[name].route) and route.parent in file.tables and route.parent not in with_ledger:
            with_ledger.append(route.parent)
    return with_ledger


def _check_how_it_is_followed(path: Path, file: PipelineFile, table: str, is_parent: bool) -> None:
    declared, field = file.tables[table], f"tables.{table}"
    if not declared.streamed and not (file.source_connection and file.reconcile_schedule):
        expected = "expected a `source_connection` and a `reconcile_schedule`, by which the table is read again"
        raise mistake(path, f"{field}.streamed", expected)
    if declared.key:
        return
    if is_parent or declared.history or declared.versions:
        raise mistake(path, f"{field}.key", "expected a key, for a parent and for a table with a history or versions")
    if not declared.columns:
        raise mistake(path, f"{field}.columns", "expected at least one column")
    if declared.streamed and any(queue.transport != "postgres" for queue in file.queues.values()):
        raise mistake(
            path,
            f"{field}.key",
            "expected a key, since Debezium's messages cannot tell an equal row from one that is sent again. "
            "Or read a slot with `transport: postgres`, or put `streamed: false` in the table",
        )


def _check_exclusions(path: Path, table: str, declared: TableFile) -> None:
    field = f"tables.{table}.excluded_columns"
    renamed = {old: column for column, former in declared.former_names.items() for old in former}
    for column in declared.excluded_columns:
        if not column or "\0" in column:
            raise mistake(path, field, "expected the names of columns")
        if column in declared.columns:
            raise mistake(path, field, f"expected columns that are not declared; take {column} out of `columns`")
        if column in renamed:
            raise mistake(path, field, f"expected no former name of a declared column; {column} is {renamed[column]}'s")


def _check_route(path: Path, table: Table) -> None:
    field, parent = f"tables.{table.name}", table.parent
    if len(f"{table.staging}_relations") > MAX_NAME_BYTES:
        raise mistake(path, field, "expected a shorter name; `source` can keep the long one")
    if table.relation and len(table.relation.key) != len(table.key):
        raise mistake(path, f"{field}.relation.key", f"expected one name for each of {', '.join(table.key)}")
    linked = dict(zip(table.link, parent.key, strict=False)) if parent else {}
    if table.routed and "tenant_id" in table.columns and "tenant_id" not in (table.tenant, linked.get("tenant_id")):
        expected = (
            "expected it to be the route's `tenant`, or to link to the parent's tenant_id; or leave it undeclared"
        )
        raise mistake(path, f"{field}.columns.tenant_id", expected)
    if table.when_null and not table.nullable_route:
        raise mistake(
            path, f"{field}.route.when_null", "expected a route that can be null; this one is part of the key"
        )
    if not parent:
        return
    if table.when_null and len(table.link) > 1 and "tenant_id" in table.link:
        expected = "expected `tenant: tenant_id` as the route: a row with no parent may still name its tenant"
        raise mistake(path, f"{field}.route.when_null", expected)
    if not parent.routed:
        raise mistake(path, f"{field}.route.parent", f"expected a table with a route; {parent.name} has none")

    if parent.per_schema and not table.per_schema:
        expected = f"expected a table that all schemas share, as this one is; each has its own {parent.name}"
        raise mistake(path, f"{field}.route.parent", expected)

    wanted = [link_family(parent.columns[name]) for name in parent.key]
    if [link_family(table.columns[name]) for name in table.link] != wanted:
        raise mistake(path, f"{field}.route.link", f"expected columns like {parent.name}'s key: {', '.join(wanted)}")
    if table.history:
        expected = "expected a table that names its own tenant, as each event must; any table can have `versions`"
        raise mistake(path, f"{field}.history", expected)
