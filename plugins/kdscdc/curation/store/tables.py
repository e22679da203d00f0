"""Curated tables, derived from each target's SELECT."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace

import psycopg

from kdscdc.access import policies
from kdscdc.changes import sets
from kdscdc.curation.scopes import deferred
from kdscdc.curation.statements.path_sql import PathSql
from kdscdc.curation.statements.target_sql import TargetSql
from kdscdc.curation.store import clocks, registry, steps
from kdscdc.curation.store.additions import holds_nothing, naming_dependents, revoke_default_grants
from kdscdc.curation.store.layouts import layout_of, starts_with_rows
from kdscdc.curation.store.long_keys import indexes_beside_key
from kdscdc.curation.store.lookups import drop_unread_lookups, sync_lookups
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.curation.store.tampering import layout_as_it_stands
from kdscdc.curation.store.tenant_access import fit_access
from kdscdc.curation.vetting.refusals import mixing_refusal, select_refusal
from kdscdc.curation.writing import journal, set_aside
from kdscdc.db.connection import Connection, describe, is_passing, scanning, table_exists
from kdscdc.db.editions import editions_of
from kdscdc.db.indexes import Index, sync_indexes
from kdscdc.db.locks import edit_lock, hold, is_held, target_lock
from kdscdc.db.losses import Losses
from kdscdc.db.quoting import literal, name
from kdscdc.db.replica_identity import identify_table
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.editions import declared_name, is_shadow, source_of
from kdscdc.declarations.files import mistake
from kdscdc.declarations.needs import Access, usable_plans
from kdscdc.declarations.targets import Target
from kdscdc.errors import AwaitsEditError, DeclarationError, KdscdcError, SwappedError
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
    return _table_of(warehouse, target, found) if found and found.is_of(target) else None


def _table_of(warehouse: Warehouse, target: Target, found: registry.Registration) -> CuratedTable:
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
    return CuratedTable(warehouse, target, layout) if found.layout.has_shape_of(layout) else None


def open_table(warehouse: Warehouse, target: Target, wait: float | None = None) -> CuratedTable:
    """The target's table, with the edition of the target that it follows. That is the old one until an edit is applied.

    A new target first gets its table, and is marked stale.
    """
    connection = warehouse.connection
    found, editions = registry.registration_and_editions(warehouse, target.name)
    if is_shadow(target.name):
        if not found:
            raise KdscdcError(f"The new table of {target.name} was dropped while it was built. Try again.")
        return _table_of(warehouse, target, found)
    is_edited = target.name in editions.edited
    if not (registry.was_curated(connection, target) if is_edited else found and found.is_of(target)):
        _fit_now(warehouse, target, wait)
        found, editions = registry.registration_and_editions(warehouse, target.name)
    if target.name in editions.edited:
        if found and not found.edited_at:
            registry.note_edit(connection, target)
        if not (old := editions.running.targets.get(target.name)):
            raise AwaitsEditError(f"Target {target.name} waits for its edit, which `kdscdc db upgrade` applies.")
        target = old
    elif found and (found.edited_at or found.source != source_of(target)):
        registry.record_source(connection, target)
    if not (found and found.is_of(target)):
        raise SwappedError(f"Target {target.name} was edited meanwhile. The work stays pending.")
    return _table_of(replace(warehouse, pipeline=editions.running), target, found)


def _fit_now(warehouse: Warehouse, target: Target, wait: float | None) -> None:
    for upstream in target.upstream:
        with suppress(AwaitsEditError):
            open_table(warehouse, warehouse.pipeline.targets[upstream], wait)
    with warehouse.pipeline_transaction(wait), _blaming(target):
        sync_lookups(warehouse, Run())
        _drop_if_unused(warehouse, target, editions_of(warehouse).edited)
        if target.name not in (editions := editions_of(warehouse)).edited:
            _fit(replace(warehouse, pipeline=editions.both), target)


def _drop_if_unused(warehouse: Warehouse, target: Target, edited: Collection[str]) -> bool:
    """Drop an edited target's table if it was never written, so that the target starts as a new one."""
    connection = warehouse.connection
    if target.name not in edited or any(each in edited for each in target.upstream):
        return False
    found = registry.registration(connection, target.name)
    if not found or found.pipeline != target.pipeline or registry.was_curated(connection, target):
        return False
    hold(connection, target_lock(target.name))
    if is_held(connection, edit_lock(target.pipeline)) or not holds_nothing(connection, target.name):
        return False
    _drop(connection, target.name)
    return True


def sync_targets(warehouse: Warehouse, losses: Losses) -> list[str]:
    """Make the tables match the declarations, but for edited targets. Returns those whose table was dropped.

    A stopped target's table stays as it is. UnfitTargetsError names all those that PostgreSQL will not take.
    """
    connection, dropped = warehouse.connection, drop_leftovers(warehouse)
    for gone in registry.undeclared_names(warehouse):
        if holds_nothing(connection, gone) or losses.allows(gone, "the target is no longer declared"):
            _drop(connection, gone)
            dropped.append(gone)
    sync_lookups(warehouse, Run())
    drop_unread_lookups(warehouse)
    unfitted, mistakes = set(editions_of(warehouse).edited), dict[str, str]()
    for target in warehouse.pipeline.targets.values():
        try:
            with _blaming(target), connection.transaction():
                if _drop_if_unused(warehouse, target, unfitted):
                    unfitted = set(editions_of(warehouse).edited) | mistakes.keys()
                if unfitted.isdisjoint((target.name, *target.upstream)) and _fit(warehouse, target):
                    continue
        except DeclarationError as error:
            mistakes[target.name] = str(error)
        unfitted.add(target.name)
        registry.note_edit(connection, target)
    if mistakes:
        raise UnfitTargetsError(warehouse.pipeline.name, mistakes)
    return dropped


def create_shadow(warehouse: Warehouse, shadow: Target) -> CuratedTable:
    """Give a shadow its empty table, in the pipeline's transaction. It has no grants until it gets the old one's."""
    sync_lookups(warehouse, Run())
    with _blaming(shadow):
        _fit(warehouse, shadow)
    if table_exists(warehouse.connection, name("curated", declared_name(shadow.name))):
        revoke_default_grants(warehouse.connection, name("curated", shadow.name))
    return open_table(warehouse, shadow)


def drop_shadows(warehouse: Warehouse) -> None:
    """Drop the pipeline's shadows, inside its transaction."""
    for shadow in registry.shadow_names(warehouse):
        _drop(warehouse.connection, shadow)
        journal.forget_target(warehouse.connection, shadow)


def drop_leftovers(warehouse: Warehouse) -> list[str]:
    """Drop the shadows of an edit that was killed, and the checks that no longer run. Returns those checks."""
    checks = registry.removed_checks(warehouse)
    if checks or registry.shadow_names(warehouse):
        with warehouse.pipeline_transaction():
            for check in checks:
                _drop(warehouse.connection, check)
            if not is_held(warehouse.connection, edit_lock(warehouse.pipeline.name)):
                drop_shadows(warehouse)
    return checks


@contextmanager
def _blaming(target: Target) -> Iterator[None]:
    """Make whatever PostgreSQL refuses inside a mistake in the target's file."""
    try:
        yield
    except psycopg.Error as error:
        if is_passing(error):
            raise
        raise mistake(target.file, "SELECT", f"PostgreSQL refuses a table for it: {describe(error)}") from None


def _fit(warehouse: Warehouse, target: Target) -> bool:
    """Give a new target its table, or a table the indexes of its target, inside the pipeline's transaction.

    Returns False if PostgreSQL gives the same SELECT other types by now. The target then counts as edited.
    """
    connection = warehouse.connection
    if taken := registry.taken_names(warehouse, [target]):
        raise DeclarationError(taken[target.name])
    table, found = CuratedTable(warehouse, target, layout_of(connection, target)), None
    described, was_open = registry.description(connection, target), policies.is_open(connection, target.name)
    if table_exists(connection, name("curated", target.name)):
        found = registry.registration(connection, target.name)
    refusal = select_refusal(warehouse, target)
    if not found:
        if causes := " ".join(filter(None, [mixing_refusal(target), refusal])):
            # A reader would take an empty table for a result with no rows.
            raise DeclarationError(causes.replace(target.name, declared_name(target.name)))
        _create(table)
    elif not layout_as_it_stands(connection, target.name, found.layout).has_shape_of(table.layout):
        registry.mark_outdated(connection, target)
        return False
    sync_indexes(
        connection, "curated", target.name, wanted_indexes(table), keep_others=bool(warehouse.pipeline.stopped)
    )
    identify_table(connection, "curated", target.name)
    _register(table, found, is_refused=bool(refusal))
    describe_table(connection, target, described)
    fit_access(warehouse, target, was_open)
    return True


def _register(table: CuratedTable, found: registry.Registration | None, is_refused: bool) -> None:
    """Record the fitted table. It is stale if it is new, or if work that waited for it cannot be carried over."""
    warehouse, connection, target, layout = table.warehouse, table.connection, table.target, table.layout
    is_stale = not (found and (found.definition or found.is_of(target)))
    if found:
        same_scope = (found.layout.scope, found.layout.scope_types) == (layout.scope, layout.scope_types)
        if not (same_scope and found.is_of(target)):
            is_stale |= bool(set_aside.forget_target(connection, target.name, keep_main=same_scope))
            is_stale |= deferred.forget_target(connection, target.name)
    if not (found and found.is_of(target)):
        # A write that began earlier would not make its set pending for what this target reads now.
        for upstream in target.upstream:
            hold(connection, target_lock(upstream))
    registry.register(warehouse, target, layout, is_refused or starts_with_rows(connection, target))
    if is_stale:
        clocks.start(connection, target)
        steps.drop_steps(connection, target.name)
    if is_stale and registry.mark_unbuilt(warehouse, target) and not is_shadow(target.name):
        logger.info("Target %s is new or edited, and will be built", target.name)
    if is_refused:
        registry.begin_trial(connection, target)


def describe_table(connection: Connection, target: Target, described: str | None) -> None:
    """Make the comments follow the descriptions. The table's stays if a user wrote another than it was `described`."""
    stored = name("curated", target.name)
    [(comment,)] = connection.execute("select obj_description(%s::regclass, 'pg_class')", (stored,))
    if comment in (None, described) and (comment or "") != target.description:
        connection.execute(f"comment on table {stored} is {literal(target.description)}", {})
    registry.record_description(connection, target)
    if texts := target.declared.column_descriptions:
        query = "select attname, col_description(attrelid, attnum) from pg_attribute where attrelid = %s::regclass"
        for column, comment in connection.execute(query, (stored,)).fetchall():
            if column in target.columns and texts.get(column, comment) != comment:
                connection.execute(f"comment on column {stored}.{name(column)} is {literal(texts[column])}", {})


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
    forget_table(connection, target)


def forget_table(connection: Connection, target: str) -> None:
    """Drop all that the engine keeps about a target's table."""
    set_aside.forget_target(connection, target)
    deferred.forget_target(connection, target)
    steps.drop_steps(connection, target)
    registry.unregister(connection, target)
    sets.forget_target(connection, target)


def wanted_indexes(table: CuratedTable) -> list[Index]:
    target, pipeline = table.target, table.warehouse.pipeline
    wanted = [Access(scope.columns) for scope in target.reached_scopes]
    # No row may become too long for an index that only steps would use.
    indexable = {*target.key, *target.scope_columns, *(c for c, kind in table.layout.columns if is_short(kind))}
    indexable |= set(filter(target.may_be_long, target.columns))
    of_steps = (scope.columns for plan in usable_plans(target) for scope in plan.rest.reached_scopes)
    wanted += [Access(columns) for columns in of_steps if indexable >= set(columns)]
    if target.has_tenant:
        wanted.append(Access(tuple(column for column in ("tenant_id", "business_date") if column in target.columns)))
    wanted += [Access(("_revision",))] if target.collection else []
    wanted += [Access((target.written_at,))] if target.written_at else []
    if input_ := pipeline.as_input(target):
        wanted += pipeline.indexes(input_, table.layout.types)
    return indexes_beside_key(table.connection, target, table.layout.types, wanted)
