"""What brings a row that no SELECT gets, or that staging is unsure of, into order."""

from collections.abc import Sequence

from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.inspection.commands import command
from kdscdc.inspection.health.snapshots import snapshot_remedy, upgrade_command
from kdscdc.inspection.health.tenants import store_remedy
from kdscdc.inspection.quarantine import Quarantined
from kdscdc.staging.records.landed_events import source_databases_with


def message_remedy(pipeline: Pipeline, message: Quarantined) -> str:
    replay = command("replay", pipeline=message.pipeline, reason=message.reason)
    return (
        f"Read the message with {command('quarantine show', message.id)}, and mend the cause. "
        f"If that edits the pipeline's file, run {upgrade_command(pipeline)}. Then run {replay}."
    )


def hidden_remedy(warehouse: Warehouse, table: Table, database: str, messages: Sequence[Quarantined]) -> str:
    again = snapshot_remedy(warehouse, table, database)
    if not messages:
        return f"It comes back with its next event, or {again}"
    return (
        f"{message_remedy(warehouse.pipeline, max(messages, key=lambda each: each.arrival))} "
        f"To get the row again instead, {again} That replay then takes the message out of quarantine."
    )


def unresolved_remedy(
    warehouse: Warehouse, table: Table, database: str, reason: str, store: str, parent_key: Sequence[str]
) -> str:
    if reason != "relation_missing" or not (parent := table.parent):
        return store_remedy(warehouse, reason, store)
    staged_in = source_databases_with(warehouse.connection, parent, tuple(parent_key))
    if any(database in (each, *warehouse.schemas_sharing(each)) for each in staged_in):
        trace = command("trace", ",".join(parent_key), pipeline=warehouse.pipeline.name)
        return f"Its parent in {parent.name} has no tenant to give. {trace} says why."
    again = snapshot_remedy(warehouse, parent, database)
    return f"It clears when its parent arrives in {parent.name}. If that never comes, {again}"
