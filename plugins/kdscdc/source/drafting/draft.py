"""A pipeline's declaration, drafted from the source's catalog."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from kdscdc.db.connection import Connection
from kdscdc.declarations.columns import HISTORY_COLUMNS, MAX_NAME_BYTES, TENANT_KINDS, is_reserved, link_family
from kdscdc.declarations.source_names import join_source
from kdscdc.errors import KdscdcError
from kdscdc.events.bags import BAG_KEY
from kdscdc.events.collations import Collation
from kdscdc.events.types import INTEGER_BITS, ColumnType
from kdscdc.formats.debezium.values.encoding import Modes
from kdscdc.source.catalog import Catalog, SourceTable, read_catalog
from kdscdc.source.catalog_types import null_when_unchanged
from kdscdc.source.checking.check_replication import SLOT_READS_ON, slot_creation
from kdscdc.source.connection import source_errors
from kdscdc.source.drafting.draft_routes import Place, Routes
from kdscdc.source.drafting.draft_tables import (
    SIGNAL_TABLE,
    Choice,
    DraftTable,
    draft_tables,
    exclude_secrets,
    free_name,
    leave_out_odd_arrays,
    name_tables,
    named_one_by_one,
    tables_named,
)
from kdscdc.source.drafting.draft_types import name_types
from kdscdc.source.drafting.draft_views import ALL_VIEWS, DraftView, Views
from kdscdc.source.joining import own_name
from kdscdc.source.plans import (
    NO_NEED,
    ON_UPGRADE,
    Planner,
    PublishingPlan,
    breaks_on_upgrade,
    publication_options,
)
from kdscdc.source.publications import ReplicaIdentity, SourcePublication, read_publications
from kdscdc.source.sightings import SeenTable, Sightings, read_numbering
from kdscdc.source.time_zone import SourceZone, read_zone
from kdscdc.source.views import read_types

MODES = Modes(decimal="string", time="microseconds", binary="bytes")
"""In these, no value's meaning depends on a scale or a precision that the source may change."""
_RELATION_COLUMNS = ("last_source_coordinates", "last_ordering_token", "updated_at")


class DraftedTransport(StrEnum):
    """The transports for which `init` writes a pipeline."""

    sqs = "sqs"
    postgres = "postgres"


@dataclass(frozen=True)
class IdentityChange:
    reason: str
    statement: str


@dataclass(frozen=True)
class Setup:
    """What the source needs before it can be streamed."""

    name: str
    """Of the connector's role, the publication and the slot."""
    identity_changes: list[IdentityChange]
    publication_options: str
    slot_creation: str
    is_log_bounded: bool
    """Whether the server limits the log that a slot holds."""
    publication_comment: str = SLOT_READS_ON


@dataclass(frozen=True)
class Draft:
    name: str
    transport: DraftedTransport
    host: str
    port: int
    database: str
    collation: Collation
    zone: SourceZone
    enums: dict[str, tuple[str, ...]]
    source_types: dict[str, ColumnType]
    tables: list[DraftTable]
    """Parents come before their children."""
    views: list[DraftView]
    left_out_tables: dict[str, str]
    """Why, for each."""
    left_out_views: dict[str, str]
    undeclared: list[SourceTable]
    setup: Setup
    sightings: Sightings

    @property
    def is_slot(self) -> bool:
        return self.transport is DraftedTransport.postgres

    @property
    def streamed(self) -> list[DraftTable]:
        return [table for table in self.tables if not table.why_not_streamed]

    @property
    def left_out_columns(self) -> dict[str, str]:
        return {
            f"{table.source}.{table.source.columns[name].in_sql}": why
            for table in self.tables
            for name, why in table.left_out.items()
        }

    @property
    def other_views(self) -> list[str]:
        """The views that were not asked for."""
        asked = {*(str(each.source.relation) for each in self.views), *self.left_out_views}
        return [
            str(each) for each in self.undeclared if each.is_view and not each.in_extension and str(each) not in asked
        ]


def draft_pipeline(
    source: Connection,
    name: str,
    tenant: str | None,
    chosen: Sequence[str],
    chosen_views: Sequence[str] = (),
    transport: DraftedTransport = DraftedTransport.sqs,
) -> Draft:
    """Draft a pipeline of the chosen tables and views, by name or pattern. `tenant` is TABLE.COLUMN."""
    catalog, own = read_catalog(source), own_name(name)
    publication = SourcePublication(own, sends_generated=catalog.checks_generated_columns)
    planner = Planner(catalog, publication, read_publications(catalog).values())
    offered = [table for table in catalog.tables if not table.partition_of and table.name != SIGNAL_TABLE]
    wanted = {table for text in chosen for table in tables_named(offered, text)}
    if not chosen and (not chosen_views or ALL_VIEWS in chosen_views):
        wanted = {table for table in offered if not table.in_extension and not table.is_view}
    views = Views(catalog, chosen_views)
    wanted = (wanted - views.needed.keys()) | views.tables
    exact = transport is DraftedTransport.postgres
    tried = draft_tables(planner, offered, exact, asked=views.tables | named_one_by_one(offered, chosen))
    drafts = {table: draft for table, draft in tried.items() if isinstance(draft, DraftTable)}
    reasons = {table: why for table, why in tried.items() if isinstance(why, str)}
    if tenant:
        routes = Routes(catalog, drafts, _tenant_column(offered, tried, tenant))
        routes.assign()
        reasons |= routes.stranded()
    left_out = {str(table): reasons[table] for table in offered if table in wanted and table in reasons}
    tables = with_ancestors([drafts[table] for table in offered if table in wanted and table not in reasons])
    if not tables:
        causes = "".join(f"\n  {table}: {why}." for table, why in left_out.items())
        raise KdscdcError(f"The source has no table that can be declared, so nothing was written.{causes}")

    name_tables(tables, catalog, MAX_NAME_BYTES - len(f"{name}__relations"))
    identity_changes = [] if exact else _signal_table_changes(planner)
    for draft in tables:
        identity_changes += leave_out_unfit(planner, draft, exact)
    enums, types = name_types(read_types(catalog), tables, views.types, MAX_NAME_BYTES - len(f"{name}__enum"), exact)
    give_tenants_one_type(tables)
    for draft in tables:
        finish(draft, any(each.route and each.route.parent is draft for each in tables), has_tenants=bool(tenant))
    drafted_views = views.draft(tables)
    taken = {draft.source for draft in tables}
    with source_errors():
        [(is_bounded,)] = source.execute("select current_setting('max_slot_wal_keep_size') <> '-1'")
    creation = slot_creation(own, catalog.has_failover_slots)
    setup = Setup(own, identity_changes, publication_options(catalog), creation, is_bounded)
    return Draft(
        name=name,
        transport=transport,
        host=source.info.host,
        port=source.info.port,
        database=source.info.dbname,
        collation=catalog.collation,
        zone=read_zone(source),
        enums=enums,
        source_types=types,
        tables=tables,
        views=drafted_views,
        left_out_tables=left_out,
        left_out_views={str(view): why for view, why in views.left_out.items()},
        undeclared=[table for table in catalog.tables if table not in taken],
        setup=setup,
        sightings=_sightings(catalog, offered, tables),
    )


def _sightings(catalog: Catalog, offered: Sequence[SourceTable], tables: Sequence[DraftTable]) -> Sightings:
    declared = {draft.name: draft.source for draft in tables}
    seen = {table: SeenTable([], []) for table in offered if not (table.is_view or table.in_extension)}
    seen |= {table: SeenTable.of(table) for table in declared.values()}
    named = {join_source(table.schema, table.name): each for table, each in seen.items()}
    return Sightings(dict(sorted(named.items()))).with_numbers(read_numbering(catalog), declared)


def leave_out_unfit(planner: Planner, draft: DraftTable, exact: bool) -> list[IdentityChange]:
    """Take out secrets, and the columns that cannot be streamed safely. Returns the identities that the rest need."""
    exclude_secrets(draft)
    if not exact:
        leave_out_odd_arrays(planner.catalog, draft)
    if draft.why_not_streamed:
        return []
    table, need = draft.source, draft.need(draft.key)
    large = [name for name in draft.columns if not exact and null_when_unchanged(table.columns[name], MODES)]
    plan = planner.plan(table, replace(need, old_rows=bool(large)))
    if isinstance(plan, str):
        for name in large:
            del draft.columns[name]
            draft.left_out[name] = f"to send a large value of it, {plan}"
        plan, large = planner.plan(table, need), []
    assert isinstance(plan, PublishingPlan), "A draft has only keys that can be published."
    identities = {each: plan.identities.get(each) or ReplicaIdentity.of(each) for each in table.family}
    if any(breaks_on_upgrade(planner.catalog, *each) for each in identities.items()):
        draft.note(ON_UPGRADE, Choice.ON_UPGRADE)
    if large:
        reason = f"An update that leaves a large {large[0]} alone would send null for it."
    elif draft.key:
        reason = f"A delete would not carry the key {', '.join(draft.key)}."
    else:
        reason = "It has no key, so a delete must carry the whole row."
    return [IdentityChange(reason, statement) for statement in plan.identity_statements]


def _signal_table_changes(planner: Planner) -> list[IdentityChange]:
    """The identity that a signal table needs, if the source has one already with no primary key."""
    tables = [each for each in planner.catalog.tables if (each.schema, each.name) == ("public", SIGNAL_TABLE)]
    plans = [plan for table in tables if isinstance(plan := planner.plan(table, NO_NEED), PublishingPlan)]
    reason = "Once it is published, it would refuse UPDATE and DELETE."
    return [IdentityChange(reason, statement) for plan in plans for statement in plan.identity_statements]


def _tenant_column(tables: list[SourceTable], tried: dict[SourceTable, DraftTable | str], text: str) -> Place:
    named, _, column = text.rpartition(".")
    if not named:
        raise KdscdcError(f"--tenant {text} names no table. Give it as TABLE.COLUMN, such as accounts.id.")
    table, *others = tables_named(tables, named)
    if others:
        raise KdscdcError(f"--tenant {text} may mean {table} or {others[0]}. Give it as SCHEMA.TABLE.COLUMN.")
    if isinstance(draft := tried[table], str):
        raise KdscdcError(f"--tenant names {table}, which cannot be declared: {draft}.")
    column = column if column in table.columns else column.strip('"') if '"' in column else column.lower()
    if column not in table.columns:
        raise KdscdcError(f"Table {table} has no column {column}. It has: {', '.join(table.columns)}.")
    if not (found := draft.columns.get(column)) or found.array or found.kind not in TENANT_KINDS:
        why = draft.left_out.get(column, f"it is {table.columns[column].spelling}, and no number, uuid or text")
        raise KdscdcError(f"{table}.{column} cannot name the tenant: {why}.")
    return table, column


def with_ancestors(drafts: list[DraftTable]) -> list[DraftTable]:
    """The tables and all that are on their routes, parents first."""
    ordered: dict[DraftTable, None] = {}

    def add(draft: DraftTable) -> None:
        if draft.route and (parent := draft.route.parent) and parent not in ordered:
            if parent not in drafts:
                parent.note(f"Declared too, because {draft.source} finds its tenant through it.")
            add(parent)
        ordered[draft] = None

    for draft in drafts:
        add(draft)
    return list(ordered)


def give_tenants_one_type(tables: list[DraftTable]) -> None:
    roots = [(draft, draft.route.columns[0]) for draft in tables if draft.route and not draft.route.parent]
    types = [draft.columns[name] for draft, name in roots]
    if len(set(types)) > 1:
        widest = max(types, key=lambda column: (INTEGER_BITS.get(column.kind, 0), column.is_loose))
        if widest.kind in ("char", "varchar"):
            widest = replace(widest, kind="text", precision=None)
        for draft, name in roots:
            draft.columns[name] = widest


def fit_link(draft: DraftTable) -> None:
    """Give a link the type of its parent's key, since a foreign key compares as that does."""
    if (route := draft.route) and route.parent:
        for name, referenced in zip(route.columns, route.parent.key, strict=True):
            if link_family(draft.columns[name]) != link_family(wanted := route.parent.columns[referenced]):
                draft.columns[name] = replace(wanted, precision=None)


def name_freely(draft: DraftTable, columns: Iterable[str], is_parent: bool, has_history: bool = False) -> None:
    """Give another name to each of these columns whose own the engine uses."""
    route = draft.route
    placing = (*draft.key, *route.columns) if route and is_parent else ()
    for name in columns:
        is_other_tenant = name == "tenant_id" and route and (route.parent or route.columns != (name,))
        is_taken = (name in _RELATION_COLUMNS and name in placing) or (has_history and name in HISTORY_COLUMNS)
        if is_reserved(name) or is_other_tenant or is_taken or (not draft.key and name in BAG_KEY):
            taken = [*draft.source.columns, *draft.renamed.values()]
            draft.renamed[name] = free_name(f"own_{name.lstrip('_')}", taken, MAX_NAME_BYTES)
            draft.note(f"Column {name} is declared as {draft.renamed[name]}, because the engine uses its name.")


def finish(draft: DraftTable, is_parent: bool, has_tenants: bool) -> None:
    """Give a draft its links' types, its renamed columns and its notes. Its parent is finished already."""
    table = draft.source
    fit_link(draft)
    name_freely(draft, draft.columns, is_parent)
    if table.heirs:
        draft.note("The tables that inherit from it are empty. Rows in them would not be among its own here.")
    if not draft.key:
        draft.note("It has no key, so it may hold equal rows.")
    elif all(key.is_deferrable for key in table.unique_keys if key.columns == draft.key):
        draft.note(
            "Its key is deferrable, so a swap of keys loses a row. `check --source` reports that.", Choice.DEFERRABLE
        )
    if has_tenants and not draft.route:
        draft.note("No foreign key leads from it to the tenant, so all tenants share it.", Choice.SHARED)
