"""Curated tables, derived from each target's SELECT."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import psycopg

from kdscdc.access import policies
from kdscdc.changes import sets
from kdscdc.curation.scopes import deferred
from kdscdc.curation.statements.path_sql import PathSql
from kdscdc.curation.statements.target_sql import TargetSql
from kdscdc.curation.store import clocks, registry, steps
from kdscdc.curation.store.additions import (
    DependentsError,
    find_additions,
    holds_nothing,
    naming_dependents,
    restore_additions,
)
from kdscdc.curation.store.layouts import (
    breaking_change,
    failing_cast,
    layout_of,
    lookup_hint,
    retypings,
    starts_with_rows,
)
from kdscdc.curation.store.long_keys import indexes_beside_key
from kdscdc.curation.store.lookups import drop_unread_lookups, sync_lookups
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.curation.store.tenant_access import fit_access
from kdscdc.curation.vetting.refusals import select_refusal
from kdscdc.curation.writing import set_aside
from kdscdc.db.connection import Connection, describe, is_passing, scanning, table_exists
from kdscdc.db.indexes import sync_indexes
from kdscdc.db.locks import hold, target_lock
from kdscdc.db.losses import Losses
from kdscdc.db.quoting import literal, name
from kdscdc.db.replica_identity import identify_table
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.files import mistake
from kdscdc.declarations.needs import Access, usable_plans
from kdscdc.declarations.target_files import name_to_read
from kdscdc.declarations.targets import Target
from kdscdc.errors import DeclarationError
from kdscdc.lineage.indexing import is_short
from kdscdc.lineage.results import Scope

logger = logging.getLogger(__name__)

_DOCUMENT_COLUMNS = {"source_lsn": "bigint not null", "deleted_at": "timestamptz", "_revision": "bigint not null"}
_sql = Statements(__file__)


class UnfitTargetsError(DeclarationError):
    """Some targets of a pipeline have mistakes that only the warehouse shows."""

    def __init__(self, pipeline: str, mistakes: dict[str, str]) -> None:
        super().__init__("\n".join(mistakes.values()))
        self.pipeline = pipeline
        self.mistakes = mistakes
        """By target."""


@dataclass(frozen=True)
class CuratedTable:
    """A target with its table in the warehouse."""

    warehouse: Warehouse
    target: Target
    layout: TargetLayout
    on_trial: bool = False
    starts_with_rows: bool = False

    @property
    def connection(self) -> Connection:
        return self.warehouse.connection

    @property
    def sql(self) -> TargetSql:
        """The statements for the main scope."""
        return self.sql_of(self.target.scopes[0])

    def sql_of(self, scope: Scope, like: Sequence[str | None] = ()) -> TargetSql:
        """The statements for values of a scope that have their nulls where `like` has."""
        nulls = frozenset(column for column, value in zip(scope.columns, like, strict=False) if value is None)
        return TargetSql(self.warehouse.pipeline, self.target, self.layout, scope, nulls)

    def paths(self, scope: Scope) -> PathSql:
        return PathSql(self.target, self.layout, scope)

    def planning(self, scope: Scope) -> AbstractContextManager[None]:
        """The planner's settings for recomputing the scope, in a transaction that otherwise goes by index."""
        return nullcontext() if scope.per_value else scanning(self.connection)


def fitted_table(warehouse: Warehouse, target: Target) -> CuratedTable | None:
    """The target's table, if it was fitted to the target as it is declared now."""
    found = registry.registration(warehouse.connection, target.name)
    if not (found and found.is_of(target)):
        return None
    return CuratedTable(warehouse, target, found.layout, found.on_trial, found.starts_with_rows)


def comparable_table(warehouse: Warehouse, target: Target) -> CuratedTable | None:
    """The target's table, if it has the columns and the key that are declared now. Nothing is altered."""
    if table := fitted_table(warehouse, target):
        return table
    found = registry.registration(warehouse.connection, target.name)
    upstream = (warehouse.pipeline.targets[each] for each in target.upstream)
    if (
        not found
        or found.pipeline != target.pipeline
        or not all(comparable_table(warehouse, each) for each in upstream)
    ):
        return None
    layout = layout_of(warehouse.connection, target)
    if not breaking_change(found.layout, layout) and found.layout.types == layout.types:
        return CuratedTable(warehouse, target, layout)
    return None


def open_table(warehouse: Warehouse, target: Target, wait: float | None = None) -> CuratedTable:
    """The target's table. If its SELECT is new or edited, the table is first fitted, and marked stale."""
    if table := fitted_table(warehouse, target):
        return table
    for upstream in target.upstream:
        open_table(warehouse, warehouse.pipeline.targets[upstream], wait)
    with warehouse.pipeline_transaction(wait):
        sync_lookups(warehouse, Run())
        losses = Losses()
        with _blaming(target):
            table = _fit(warehouse, target, losses, dropped=[])
        losses.raise_if_refused()
    return table


def sync_targets(warehouse: Warehouse, losses: Losses) -> list[str]:
    """Make the tables match the declarations. Returns the targets whose table was dropped.

    A stopped target's table stays as it is. UnfitTargetsError names all those that PostgreSQL will not take.
    """
    dropped: list[str] = []
    for gone in registry.undeclared_names(warehouse):
        if holds_nothing(warehouse.connection, gone) or losses.allows(gone, "the target is no longer declared"):
            _drop(warehouse.connection, gone)
            dropped.append(gone)
    sync_lookups(warehouse, Run())
    drop_unread_lookups(warehouse)
    unfitted, mistakes = set[str](), {}
    for target in warehouse.pipeline.targets.values():
        # The upgrade is refused anyway, and a reader would only add an error about the old table.
        if unfitted.isdisjoint(target.upstream):
            try:
                with _blaming(target), warehouse.connection.transaction():
                    _fit(warehouse, target, losses, dropped)
            except DeclarationError as error:
                mistakes[target.name] = str(error)
        if target.name in mistakes or not fitted_table(warehouse, target):
            unfitted.add(target.name)
    if mistakes:
        raise UnfitTargetsError(warehouse.pipeline.name, mistakes)
    return dropped


@contextmanager
def _blaming(target: Target) -> Iterator[None]:
    """Make whatever PostgreSQL refuses inside a mistake in the target's file."""
    try:
        yield
    except psycopg.Error as error:
        if is_passing(error):
            raise
        raise mistake(target.file, "SELECT", f"PostgreSQL refuses a table for it: {describe(error)}") from None


def _fit(warehouse: Warehouse, target: Target, losses: Losses, dropped: list[str]) -> CuratedTable:
    """Make the table fit the SELECT, inside the pipeline's transaction."""
    connection = warehouse.connection
    found = registry.registration(connection, target.name)
    if found and found.pipeline != target.pipeline:
        raise DeclarationError(registry.taken_names(warehouse)[target.name])
    table = CuratedTable(warehouse, target, layout_of(connection, target))
    described, old, additions = registry.description(connection, target), found, None
    was_open = policies.is_open(connection, target.name)
    if found and (
        change := breaking_change(found.layout, table.layout)
        or failing_cast(connection, target, found.layout, table.layout)
    ):
        if not holds_nothing(connection, target.name) and not losses.allows(
            target.name, f"{change}, so its table must be dropped and built again{lookup_hint(target)}"
        ):
            return table
        policies.lift(connection, target.name)
        additions = find_additions(connection, target.name, found.layout)
        _drop(connection, target.name)
        dropped.append(target.name)
        # No change says that its rows went.
        read_as = name_to_read(target.name, warehouse.pipeline.inputs)
        registry.mark_stale(connection, registry.downstream_of(warehouse, [read_as]))
    if found and table_exists(connection, name("curated", target.name)):
        _alter(table, found.layout)
    else:
        _create(table)
        found = None
    _index(table)
    identify_table(connection, "curated", target.name)
    if old and additions is not None:
        restore_additions(connection, target.name, additions, old.layout.partition == table.layout.partition)
    _register(table, found)
    _comment(connection, target, described)
    fit_access(warehouse, target, was_open)
    return fitted_table(warehouse, target) or table


def _register(table: CuratedTable, found: registry.Registration | None) -> None:
    """Record the fitted table, and mark it stale if its rows may change. How they are found does not count."""
    warehouse, connection, target, layout = table.warehouse, table.connection, table.target, table.layout
    is_edited = True
    if found:
        is_edited = not (found.is_of(target) or found.definition == target.definition)
        is_edited |= found.layout.columns != layout.columns
        same_scope = (found.layout.scope, found.layout.scope_types) == (layout.scope, layout.scope_types)
        if not (same_scope and found.is_of(target)):
            is_edited |= bool(set_aside.forget_target(connection, target.name, keep_main=same_scope))
            is_edited |= deferred.forget_target(connection, target.name)
    if not (found and found.is_of(target)):
        # A write that began earlier would not make its set pending for what this target reads now.
        for upstream in target.upstream:
            hold(connection, target_lock(upstream))
    refusal = select_refusal(warehouse, target)
    registry.register(warehouse, target, layout, bool(refusal) or starts_with_rows(connection, target))
    if is_edited:
        clocks.start(connection, target)
        steps.drop_steps(connection, target.name)
    if is_edited and registry.mark_edited(warehouse, target):
        logger.warning("Target %s is stale, and will be rebuilt", target.name)
    if refusal:
        registry.begin_trial(connection, target)


def _comment(connection: Connection, target: Target, described: str | None) -> None:
    """Make the table's comment follow the description, unless a user wrote another."""
    stored = name("curated", target.name)
    [(comment,)] = connection.execute("select obj_description(%s::regclass, 'pg_class')", (stored,))
    if comment in (None, described) and (comment or "") != target.description:
        connection.execute(f"comment on table {stored} is {literal(target.description)}", {})
    registry.record_description(connection, target)


def _create(table: CuratedTable) -> None:
    target = table.target
    # A deleted document stays, with only its id.
    required = (*target.key, "tenant_id") if target.requires_tenant and not target.collection else target.key
    columns = {column: f"{kind} not null" if column in required else kind for column, kind in table.layout.columns}
    columns |= _DOCUMENT_COLUMNS if target.collection else {}
    statement = _sql("create_partitioned" if target.partition else "create", target=target, columns=columns)
    table.connection.execute(statement, {})


def _drop(connection: Connection, target: str) -> None:
    with naming_dependents(target):
        connection.execute(f"drop table if exists {name('curated', target)}")
    set_aside.forget_target(connection, target)
    deferred.forget_target(connection, target)
    steps.drop_steps(connection, target)
    registry.unregister(connection, target)
    sets.forget_target(connection, target)


def _alter(table: CuratedTable, old: TargetLayout) -> None:
    target, changes = table.target, retypings(table.connection, table.target, old, table.layout)
    for column, kind in table.layout.columns:
        if column not in old.types:
            changes.append(f"add column {name(column)} {kind}{' default now()' if column == target.written_at else ''}")
    if changes:
        # PostgreSQL changes the type of no column that a policy names.
        policies.lift(table.connection, target.name)
        try:
            with naming_dependents(target.name):
                table.connection.execute(f"alter table {name('curated', target.name)} {', '.join(changes)}", {})
        except DependentsError as error:
            raise mistake(target.file, "SELECT", " ".join(str(error).split())) from None
    if target.written_at and target.written_at not in old.types:
        statement = f"alter table {name('curated', target.name)} alter {name(target.written_at)} drop default"
        table.connection.execute(statement, {})


def _index(table: CuratedTable) -> None:
    target, pipeline = table.target, table.warehouse.pipeline
    wanted = [Access(scope.columns) for scope in target.reached_scopes]
    # No row may become too long for an index that only steps would use.
    indexable = {*target.key, *target.scope_columns, *(c for c, kind in table.layout.columns if is_short(kind))}
    indexable |= set(filter(target.is_content, target.columns))
    of_steps = (scope.columns for plan in usable_plans(target) for scope in plan.rest.reached_scopes)
    wanted += [Access(columns) for columns in of_steps if indexable >= set(columns)]
    if target.has_tenant:
        wanted.append(Access(tuple(column for column in ("tenant_id", "business_date") if column in target.columns)))
    wanted += [Access(("_revision",))] if target.collection else []
    wanted += [Access((target.written_at,))] if target.written_at else []
    if input_ := pipeline.as_input(target):
        wanted += pipeline.indexes(input_, table.layout.types)
    indexes = indexes_beside_key(table.connection, target, table.layout.types, wanted)
    sync_indexes(table.connection, "curated", target.name, indexes, keep_others=bool(pipeline.stopped))
