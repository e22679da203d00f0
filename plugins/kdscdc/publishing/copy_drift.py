"""Drift that was found in a target's published copy, and is not repaired yet. The pipeline is unhealthy meanwhile."""

from kdscdc.curation.refreshing.drift import Drift
from kdscdc.curation.refreshing.known_drift import KnownDrift
from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.publishing.destination import Destination


def copy_drift(warehouse: Warehouse) -> list[KnownDrift]:
    found = warehouse.execute(
        "select target, row_count, found_at from cdc.copy_drift where target = any(%(targets)s) order by target",
        targets=[name for name, target in warehouse.pipeline.targets.items() if target.is_published],
    )
    return [KnownDrift(*row) for row in found]


def remember(connection: Connection, target: Target, found: Drift, *, is_whole: bool) -> None:
    """Keep what a comparison found. One of some tenants does not speak for the others, so it replaces nothing."""
    if found.obstacle or (not is_whole and _is_known(connection, target)):
        return
    if found.counts:
        connection.execute(
            "insert into cdc.copy_drift (target, row_count) values (%s, %s) "
            "on conflict (target) do update set row_count = excluded.row_count, found_at = excluded.found_at",
            (target.name, found.counts.total()),
        )
    else:
        forget(connection, target)


def forget(connection: Connection, target: Target) -> None:
    """Record that the whole copy is right."""
    if _is_known(connection, target):
        connection.execute("delete from cdc.copy_drift where target = %s", (target.name,))


def look_again(connection: Connection, target: Target, destination: Destination) -> None:
    """Compare a copy that is known to have drifted, after a repair of some or all of it."""
    if _is_known(connection, target) and (found := destination.compare(None)):
        remember(connection, target, found, is_whole=True)


def _is_known(connection: Connection, target: Target) -> bool:
    return bool(connection.execute("select from cdc.copy_drift where target = %s", (target.name,)).rowcount)
