"""The one transaction in which shadows take over from their targets.

A table that keeps its shape stays, and gets the rows of its shadow that differ. So nobody waits, and its triggers and
destinations see only what changed. Any other table is replaced by the shadow's.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from psycopg import errors

from kdscdc.access import policies
from kdscdc.changes import sets
from kdscdc.curation.editing.replacing import InTheWayError, Replacement, replace_tables
from kdscdc.curation.scopes import deferred
from kdscdc.curation.scopes.scope import ScopeKey
from kdscdc.curation.steps.built import stored_plan
from kdscdc.curation.store import registry, steps
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.curation.store.tables import CuratedTable, describe_table, forget_table, wanted_indexes
from kdscdc.curation.store.tampering import layout_as_it_stands
from kdscdc.curation.store.tenant_access import fit_access
from kdscdc.curation.writing import journal, set_aside
from kdscdc.curation.writing.guard import RowError
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.writes import Writer
from kdscdc.db.connection import Connection, in_time_zone, table_exists, use_indexes
from kdscdc.db.indexes import sync_indexes
from kdscdc.db.locks import hold, pipeline_lock, target_lock
from kdscdc.db.quoting import literal, name, names
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.target_files import name_to_read
from kdscdc.declarations.targets import Target
from kdscdc.lineage.scoping.scopes import whole_target

FIRST_PATIENCE = 0.2
"""How many seconds readers may have to queue behind a swap that itself waits for a lock."""
_sql = Statements(__file__)


class NotReadyError(Exception):
    """A shadow must be brought up to date again."""


@dataclass
class Edit:
    """One target on its way from its old table to its shadow."""

    target: Target
    """As it is declared."""
    shadow: CuratedTable
    old: TargetLayout | None
    keeps_table: bool
    counts: Counts = Counts()  # noqa: RUF009
    """What was written to the shadow."""

    @classmethod
    def of(cls, target: Target, shadow: CuratedTable) -> "Edit":
        found = registry.registration(shadow.connection, target.name)
        old = found.layout if found and table_exists(shadow.connection, name("curated", target.name)) else None
        old = old and layout_as_it_stands(shadow.connection, target.name, old)
        return cls(target, shadow, old, keeps_table=bool(old and old.has_shape_of(shadow.layout)))

    @property
    def added_columns(self) -> list[tuple[str, str]]:
        return [each for each in self.shadow.layout.columns if self.old and each[0] not in self.old.types]

    @property
    def dropped_columns(self) -> list[str]:
        return [column for column in (self.old.types if self.old else ()) if column not in self.shadow.layout.types]

    def can_alter_table(self) -> bool:
        """Whether it only adds columns, or drops columns that nothing depends on."""
        old, new, dropped = self.old, self.shadow.layout, self.dropped_columns
        if (
            not old
            or "tenant_id" in dropped
            or (old.key, old.partition, old.documents) != (new.key, new.partition, new.documents)
        ):
            return False
        parameters = {"table": name("curated", self.target.name), "columns": dropped}
        is_retyped = any(new.types.get(column, kind) != kind for column, kind in old.columns)
        return not (is_retyped or self.shadow.connection.execute(_sql("users_of_columns"), parameters).rowcount)


def rehearse(connection: Connection, edits: Sequence[Edit]) -> None:
    """Try the swap with the empty shadows, so that what is in its way is named before anything is built.

    If a table cannot be replaced, it is altered where that will do. Its readers then wait while new columns are filled.
    """
    try:
        _rehearse(connection, edits)
    except InTheWayError:
        for each in edits:
            each.keeps_table = each.keeps_table or each.can_alter_table()
        _rehearse(connection, edits)


def _rehearse(connection: Connection, edits: Sequence[Edit]) -> None:
    # While a reader is in the way, only the swap itself will tell.
    with suppress(errors.LockNotAvailable), connection.transaction(force_rollback=True):
        _wait_at_most(connection, FIRST_PATIENCE)
        replace_tables(connection, _replacements(edits), with_rows=False)


def _replacements(edits: Sequence[Edit]) -> list[Replacement]:
    return [Replacement(each.shadow, each.old) for each in edits if not each.keeps_table]


def swap(warehouse: Warehouse, edits: Sequence[Edit], run: Run, patience: float) -> dict[str, Counts]:
    """Swap all or none, under the targets' locks. It raises LockNotAvailable after `patience` seconds for a table."""
    connection, replacements = warehouse.connection, _replacements(edits)
    with connection.transaction():
        use_indexes(connection)
        _stop_vacuums(connection, edits)
        _wait_at_most(connection, patience)
        for replacement in replacements:
            replacement.prepare()
        counts = {each.target.name: _take_rows(warehouse, each) if each.keeps_table else each.counts for each in edits}
        _wait_at_most(connection, 0)
        _hold_inputs(warehouse, edits)
        _wait_at_most(connection, patience)
        were_open = {each.target.name for each in edits if policies.is_open(connection, each.target.name)}
        by_steps = {each.target.name for each in edits if stored_plan(each.shadow)}
        replace_tables(connection, replacements, with_rows=True)
        for each in (each for each in edits if each.keeps_table):
            _drop_columns(connection, each)
        for each in edits:
            _take_records(connection, each)
            journal.record_success(connection, each.target, run, counts[each.target.name], each.target.name in by_steps)
            fit_access(warehouse, each.target, was_open=each.target.name in were_open)
        _mark_stopped_readers(warehouse, edits)
        for each in (each for each in edits if each.keeps_table):
            # Those that only the old SELECT needed can wait for the next upgrade.
            with suppress(errors.LockNotAvailable), connection.transaction():
                _index(warehouse, each, keep_others=bool(warehouse.pipeline.stopped))
    return counts


def _stop_vacuums(connection: Connection, edits: Sequence[Edit]) -> None:
    """Take a lock that no reader minds. Autovacuum gives way only to a longer wait than readers could bear."""
    tables = [*(each.target.name for each in edits if each.old), *(each.shadow.target.name for each in edits)]
    listed = ", ".join(name("curated", each) for each in tables)
    connection.execute(f"lock table {listed} in share update exclusive mode", {})


def _wait_at_most(connection: Connection, seconds: float) -> None:
    """Bound each wait for a lock. With 0, none is bounded."""
    connection.execute(f"set local lock_timeout = {round(seconds * 1000)}", prepare=False)


def _take_rows(warehouse: Warehouse, edit: Edit) -> Counts:
    """Write the shadow's rows to the table. Its readers have shadows too, so no change is recorded for them."""
    connection, target, shadow = warehouse.connection, edit.target, name("curated", edit.shadow.target.name)
    stored = name("curated", target.name)
    for column, kind in edit.added_columns:
        default = " default now()" if column == target.written_at else ""
        connection.execute(f"alter table {stored} add column {name(column)} {kind}{default}", {})
        connection.execute(f"alter table {stored} alter column {name(column)} drop default", {})
    alone = replace(warehouse.pipeline, targets={}, stopped={}, beside=())
    # It keeps the shadow's inputs, since a target that it reads may have no other table yet.
    as_target = replace(edit.shadow.target, name=target.name)
    table = CuratedTable(replace(warehouse, pipeline=alone), as_target, edit.shadow.layout)
    writer, present = Writer(table, None, None, set()), "deleted_at is null" if target.collection else "true"
    query = f"select source_database from {shadow} union select source_database from {stored}"
    for (source_database,) in connection.execute(query, {}).fetchall():
        rows = f"select {names(target.columns)} from {shadow} where {present}"
        # A SELECT's own text has its percent signs single, and `name` and `literal` double them.
        scope = whole_target(f"{rows} and source_database = {literal(source_database)}" % ())
        try:
            with in_time_zone(connection, target.timezone):
                writer.write_from(table, source_database, scope, [ScopeKey(())])
        except RowError as error:
            raise InTheWayError([target.name], [f"an index or a trigger of its table, which finds {error}"]) from None
    _index(warehouse, edit, keep_others=True)
    return writer.counts


def _drop_columns(connection: Connection, edit: Edit) -> None:
    for column in edit.dropped_columns:
        connection.execute(f"alter table {name('curated', edit.target.name)} drop column {name(column)}", {})


def _index(warehouse: Warehouse, edit: Edit, *, keep_others: bool) -> None:
    wanted = wanted_indexes(CuratedTable(warehouse, edit.target, edit.shadow.layout))
    sync_indexes(warehouse.connection, "curated", edit.target.name, wanted, keep_others=keep_others)


def _hold_inputs(warehouse: Warehouse, edits: Sequence[Edit]) -> None:
    """Keep any set from becoming pending under a name that is about to go, and see that the shadows are still whole."""
    connection = warehouse.connection
    hold(connection, pipeline_lock(warehouse.pipeline.name))
    for upstream in sorted({upstream for each in edits for upstream in each.target.upstream}):
        hold(connection, target_lock(upstream))
    for shadow in (each.shadow.target for each in edits):
        found = registry.registration(connection, shadow.name)
        if not found or found.stale_since or deferred.page_ids(connection, shadow):
            raise NotReadyError


def _take_records(connection: Connection, edit: Edit) -> None:
    """Make all that is kept of the shadow the target's."""
    target, shadow = edit.target.name, edit.shadow.target.name
    described = registry.description(connection, edit.target)
    connection.execute(f"drop table if exists {name('curated', shadow)}", {})
    forget_table(connection, target)
    registry.rename(connection, shadow, target)
    steps.rename_steps(connection, shadow, target)
    set_aside.rename_target(connection, shadow, target)
    sets.rename_target(connection, shadow, target)
    journal.forget_target(connection, shadow)
    describe_table(connection, edit.target, described)


def _mark_stopped_readers(warehouse: Warehouse, edits: Sequence[Edit]) -> None:
    """Mark the stopped readers of the targets stale, since no change says what became of the rows that they read."""
    pipeline = warehouse.pipeline
    readers = registry.downstream_of(warehouse, [name_to_read(each.target.name, pipeline.inputs) for each in edits])
    registry.mark_stale(warehouse.connection, [each for each in readers if each in pipeline.stopped])
