"""What `db upgrade --source` does before and after the upgrade itself, after a migration at the source."""

from dataclasses import dataclass, field
from datetime import datetime

from kdscdc import flow
from kdscdc.curation.store import registry
from kdscdc.db.connection import Connection, table_exists
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.inspection.flawed_rows import hidden_rows, rows_lacking_values
from kdscdc.inspection.source_pairs import locate_tables
from kdscdc.intake.batches import batches_landed_between
from kdscdc.progress import Track
from kdscdc.repair.replay import Replayed, replay_batches, replay_quarantined
from kdscdc.repair.source_watch import look
from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.checking.check import check_source, tables_at_source
from kdscdc.source.checking.check_columns import columns_at_source
from kdscdc.source.checking.facts import Facts
from kdscdc.source.connection import source_errors
from kdscdc.source.sightings import Numbering, read_numbering
from kdscdc.staging.evidence.watched_tables import TableAt, watched_tables
from kdscdc.staging.records import quarantine, unknown_columns
from kdscdc.staging.rules.read_floors import stored_floors
from kdscdc.staging.store.enums import rename_label
from kdscdc.staging.store.layout import TableLayout, stored_layouts

_MAY_BE_MENDED = ("unsupported", "malformed")
"""The reasons for quarantine that a new declaration can remove."""


@dataclass(frozen=True)
class Before:
    """What the warehouse knew before the upgrade."""

    layouts: dict[str, TableLayout] = field(default_factory=dict)
    replaceable: list[str] = field(default_factory=list)
    """The columns that need no `--discard`: they have no past, and the source dropped them or gives them again."""
    history_lacks_since: datetime | None = None
    """When a history first took an event without a column that is declared now."""


def kept_facts(
    warehouse: Warehouse, source: Connection, numbering: Numbering, source_database: str | None = None
) -> dict[TableAt, Facts]:
    """The facts that the warehouse has kept of this very database."""
    if not table_exists(warehouse.connection, "cdc.watched_tables"):
        return {}
    located = locate_tables(warehouse, source, source_database)
    watched = watched_tables(warehouse).items()
    return {at: each.facts for at, each in watched if located.has(at[1]) and numbering.holds_for(each.facts)}


def before_upgrade(warehouse: Warehouse, catalog: Catalog, source_database: str | None) -> Before:
    """Refuse a source that does not fit the declaration, and rename the labels that it has renamed."""
    pipeline, found = warehouse.pipeline, require_declared(warehouse.pipeline, catalog)
    if not table_exists(warehouse.connection, "cdc.declared_tables"):
        return Before()
    _rename_labels(warehouse, catalog, source_database)
    layouts, replaceable = stored_layouts(warehouse), []
    for table in (each for each in pipeline.tables.values() if each.name in layouts):
        has_others = not table.per_schema and len(warehouse.source_databases()) > 1 and not table.is_common
        if not (layouts[table.name].history or layouts[table.name].has_versions or has_others):
            names = {name for each in found[table.name] for name in each.columns}
            gone = [name for name in layouts[table.name].types if name not in (*names, *table.columns)]
            replaceable += [f"{table.name}.{name}" for name in (*gone, *table.declared_columns)]
    seen = (
        unknown_columns.first_seen(warehouse, table)
        for table in pipeline.tables.values()
        if table.history or table.versions
    )
    return Before(layouts, replaceable, min(filter(None, seen), default=None))


def require_declared(pipeline: Pipeline, catalog: Catalog) -> dict[str, list[SourceTable]]:
    """Where each declared table is. Raises if the source lacks one, or a declared column."""
    found = {name: tables_at_source(catalog, pipeline, table) for name, table in pipeline.tables.items()}
    lacking = [pipeline.tables[name].source for name, matches in found.items() if not matches]
    for name, table in pipeline.tables.items():
        for each in found[name]:
            lacking += [
                f"{each}.{column}" for column in sorted(table.declared_columns.keys() - columns_at_source(table, each))
            ]
    if lacking:
        raise KdscdcError(
            f"Nothing was changed, because the source has no {', '.join(lacking[:5])}. "
            "Migrate this source first, or run `kdscdc pull --source URL`."
        )
    return found


def _rename_labels(warehouse: Warehouse, catalog: Catalog, source_database: str | None) -> None:
    """Only a label's oid tells a renamed one from a new one beside it."""
    kept = kept_facts(warehouse, catalog.connection, read_numbering(catalog), source_database)
    with source_errors():
        labels = dict(catalog.connection.execute("select oid::text, enumlabel from pg_enum").fetchall())
    renames = {
        (kind, old, labels[oid])
        for (name, _), facts in kept.items()
        if (table := warehouse.pipeline.tables.get(name))
        for column, kind in table.columns.items()
        for there in table.source_names_of(column)
        if kind.enum and there in facts.columns
        for oid, old in facts.columns[there].labels.items()
        if labels.get(oid, old) != old
    }
    for each in renames:
        with warehouse.pipeline_transaction():
            if rename_label(warehouse, *each):
                registry.mark_stale(warehouse.connection, registry.registered_names(warehouse))


def tables_to_read(
    warehouse: Warehouse, source: Connection, before: Before, source_database: str | None, *, is_streamed: bool
) -> list[str]:
    """The tables that were never read whole, have new columns or flawed rows, or changed without an event."""
    pipeline = warehouse.pipeline
    flow.upsert_relations(warehouse, Run())
    located = locate_tables(warehouse, source, source_database)
    floors, wanted = stored_floors(warehouse), set()
    for table, database in located.tables:
        if not (floor := floors.get((database, table))) or floor.pending or not floor.position:
            wanted.add(table)
    for name, layout in stored_layouts(warehouse).items():
        if name not in before.layouts or layout.version > before.layouts[name].version:
            wanted.add(name)
    wanted |= {each.table for each in (*hidden_rows(warehouse), *rows_lacking_values(warehouse))}
    if located.log in warehouse.source_databases():
        findings = check_source(source, pipeline) if is_streamed else []
        wanted |= {each.table for each in look(warehouse, source, findings, source_database).suspects}
    return [name for name in pipeline.tables if name in wanted]


def replay_waiting(warehouse: Warehouse, before: Before, run: Run, track: Track) -> Replayed:
    """Stage again what the old declaration refused, or took only in part."""
    messages = _count_waiting(warehouse)
    for reason in _MAY_BE_MENDED:
        replay_quarantined(warehouse, reason, run, track)
    if since := before.history_lacks_since:
        [(landed,)] = warehouse.execute(
            "select min(landed_at) from cdc.batches where pipeline = %(pipeline)s and staged_at >= %(since)s",
            since=since,
        )
        messages += replay_batches(warehouse, batches_landed_between(warehouse, landed or since, None), run, track)
    return Replayed(messages, min(messages, _count_waiting(warehouse)))


def forget_gone_columns(warehouse: Warehouse, catalog: Catalog) -> None:
    """End the note of each undeclared column that the source no longer has. A replay reports those again."""
    for table, found in require_declared(warehouse.pipeline, catalog).items():
        unknown_columns.forget_gone(warehouse, table, {name for each in found for name in each.columns})


def _count_waiting(warehouse: Warehouse) -> int:
    return sum(len(ids) for reason in _MAY_BE_MENDED for ids in quarantine.ids_by_batch(warehouse, reason))
