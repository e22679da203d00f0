"""Where the clock of each target stands. Only a target that reads the clock has one."""

from datetime import datetime
from typing import NamedTuple

from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target


class Clock(NamedTuple):
    as_of: datetime
    """The time that the target's SELECT is given."""
    looked_at: datetime
    """When a run last asked whether it must move."""


def real_time(connection: Connection) -> datetime:
    [(now,)] = connection.execute("select clock_timestamp()")
    return now  # type: ignore[no-any-return]


def start(connection: Connection, target: Target) -> None:
    """Set the clock of a new or edited target, whose rows are yet to be computed."""
    connection.execute("delete from cdc.clocks where target = %s", (target.name,))
    if target.select.clock:
        now = real_time(connection)
        connection.execute("insert into cdc.clocks values (%s, %s, %s)", (target.name, now, now))


def clock_of(connection: Connection, target: Target) -> Clock | None:
    found = connection.execute("select as_of, looked_at from cdc.clocks where target = %s", (target.name,))
    return next(map(Clock._make, found), None)


def clocks_of(warehouse: Warehouse) -> dict[Target, Clock]:
    """The clocks of the pipeline's running targets."""
    targets = {name: target for name, target in warehouse.pipeline.targets.items() if target.select.clock}
    query = "select target, as_of, looked_at from cdc.clocks where target = any(%(names)s)"
    found = warehouse.execute(query, names=list(targets)) if targets else ()
    return {targets[name]: Clock(*times) for name, *times in found}


def record(connection: Connection, target: Target, clock: Clock) -> None:
    """Store the clock. It needs the target's lock."""
    connection.execute("update cdc.clocks set as_of = %s, looked_at = %s where target = %s", (*clock, target.name))
