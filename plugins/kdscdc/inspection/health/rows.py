"""Problems with staged rows: no tenant, hidden, or a value missing."""

from collections.abc import Iterator

from kdscdc.db import locks
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.inspection.commands import ASK, command
from kdscdc.inspection.flawed_rows import Flawed, hidden_null_routes
from kdscdc.inspection.health.problem import Loss, Problem, duration, listed
from kdscdc.inspection.health.snapshots import read_remedy, snapshot_remedy, upgrade_command
from kdscdc.inspection.health.tenants import ambiguous_remedy, unresolved_remedy
from kdscdc.inspection.status import Status
from kdscdc.intake.polls import polled_within
from kdscdc.routing.mappings import ambiguous_stores
from kdscdc.staging.store.layout import missing_values_loss

_REORDER_SECONDS = 60
"""A queue delivers out of order, so while one is being read, a value gets this long to come."""


def problems(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    for store in ambiguous_stores(warehouse):
        text = f"Store {store} is ambiguous: it has several active mappings."
        yield Problem(True, text, ambiguous_remedy(warehouse, store))
    for each in status.unresolved:
        text = f"Unresolved as {each.reason}: {each.rows:,}, the oldest for {duration(each.oldest_seconds)}."
        yield Problem(False, text, unresolved_remedy(warehouse, each.reason))
    if status.unknown_columns:
        text = f"The source has columns that are not declared, and are ignored: {', '.join(status.unknown_columns)}."
        yield Problem(
            False, text, f"{_pull_or(warehouse)}to keep one, declare it, then run {_upgrade_and_replay(warehouse)}."
        )
    yield from (_hidden(warehouse, flawed) for flawed in status.hidden)
    for flawed in status.incomplete:
        yield _rewritten(warehouse, flawed) if flawed.were_jsonb else _lacking(warehouse, flawed)


def _upgrade_and_replay(warehouse: Warehouse, has_messages: bool = True) -> str:
    upgrade = upgrade_command(warehouse.pipeline)
    return f"{upgrade} and {command('replay', pipeline=warehouse.pipeline.name)}" if has_messages else upgrade


def _hidden(warehouse: Warehouse, flawed: Flawed) -> Problem:
    pipeline = warehouse.pipeline.name
    listing, check = command("quarantine list", pipeline=pipeline), command("check", source=ASK, pipeline=pipeline)
    cause = "The newest version of each could not be stored, so they are in no target."
    if flawed.refused:
        cause = f"Their {' or '.join(flawed.refused)} could not be stored, so they are in no target that reads it."
    table = warehouse.pipeline.tables[flawed.table]
    remedy = (
        f"{listing} has the cause for a message, and {check} for a row that a snapshot read. "
        "Each comes back once that is mended and its message replayed, or with its next event. "
        f"To get them again now, {snapshot_remedy(warehouse, table)}"
    )
    without_tenant, from_messages = (0, 0) if flawed.refused else hidden_null_routes(warehouse, table)
    if without_tenant:
        cause = f"{without_tenant:,} have no {', '.join(table.route_columns)}, and so no tenant. They are in no target."
        choose = _when_null_remedy(
            warehouse, table, has_messages=from_messages > 0, were_read=from_messages < without_tenant
        )
        remedy = choose if without_tenant == flawed.rows else f"{choose} For the others, {remedy}"
    return Problem(
        True,
        f"Rows of {flawed.table} that are hidden: {flawed.rows:,} ({listed(flawed.examples, flawed.rows)}). " + cause,
        remedy,
        Loss(f"hidden-rows:{flawed.table}", flawed.newest),
        tables=[flawed.table],
    )


def _when_null_remedy(warehouse: Warehouse, table: Table, has_messages: bool, were_read: bool) -> str:
    """How to get the rows back: by a replay if they came as messages, and by a snapshot if one read them."""
    upgrade = _upgrade_and_replay(warehouse, has_messages)
    choose = f"Put `when_null: shared` or `when_null: ignored` in the route of {table.name}, and run {upgrade}."
    return f"{choose} Then {read_remedy(warehouse, table)}" if were_read else choose


def _rewritten(warehouse: Warehouse, flawed: Flawed) -> Problem:
    others = ", ".join(column for column in flawed.columns if column not in flawed.were_jsonb)
    return Problem(
        True,
        f"Rows of {flawed.table} that must be read again: {flawed.rows:,} ({listed(flawed.examples, flawed.rows)}). "
        f"Their {', '.join(flawed.were_jsonb)} was stored as jsonb, and lacks the source's spacing and order of keys."
        + (f" Some have no value for {others}." if others else "")
        + _beyond_replay(flawed),
        f"Run {command('replay --reread', pipeline=warehouse.pipeline.name)}, which also corrects a history. "
        f"For the rest, {snapshot_remedy(warehouse, warehouse.pipeline.tables[flawed.table])}",
        Loss(missing_values_loss(flawed.table), flawed.newest),
        tables=[flawed.table],
    )


def _beyond_replay(flawed: Flawed) -> str:
    return f" Landing no longer reaches {flawed.beyond_landing:,} of them." if flawed.beyond_landing else ""


def _pull_or(warehouse: Warehouse) -> str:
    """The start of a remedy for a migration at the source. The steps by hand follow it."""
    pull = command("pull", source=ASK, pipeline=warehouse.pipeline.name)
    return f"After a migration of a PostgreSQL source, run {pull}, and then the upgrade that it names. Or by hand: "


def _may_come_late(warehouse: Warehouse) -> bool:
    """Whether an older event or a snapshot may yet bring a value. A slot sends its changes in order."""
    pipeline = warehouse.pipeline
    if all(queue.transport == "postgres" for queue in pipeline.file.queues.values()):
        return locks.is_held(warehouse.connection, locks.snapshot_lock(pipeline.name))
    return polled_within(warehouse, _REORDER_SECONDS)


def _lacking(warehouse: Warehouse, flawed: Flawed) -> Problem:
    may_still_come = flawed.oldest_seconds < _REORDER_SECONDS and _may_come_late(warehouse)
    return Problem(
        not may_still_come,
        f"Rows of {flawed.table} that lack a column's value: {flawed.rows:,} ({listed(flawed.examples, flawed.rows)}). "
        f"No event has given their {', '.join(flawed.columns) or 'value'}, which is null for now."
        + _beyond_replay(flawed),
        f"{_pull_or(warehouse)}if the source dropped the column, or generates it, take it out of the declaration. "
        "If it was renamed, declare the new name with `former_names`. "
        f"After that, or if the column is new, run {_upgrade_and_replay(warehouse)}. "
        f"For the rest, {snapshot_remedy(warehouse, warehouse.pipeline.tables[flawed.table])}",
        Loss(missing_values_loss(flawed.table), flawed.newest),
        tables=[flawed.table],
    )
