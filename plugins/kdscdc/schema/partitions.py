"""Making the next partitions ahead of need. They also appear on demand, but that would hold up a live run."""

from datetime import UTC, datetime, timedelta

from kdscdc.curation.store.partitions import ByMonth, ensure_partitions, next_month
from kdscdc.curation.store.tables import open_table
from kdscdc.db.editions import running
from kdscdc.db.locks import locked, target_lock
from kdscdc.db.warehouse import Warehouse
from kdscdc.intake.landing import ensure_day

_DAYS_AHEAD = 3
_LOCK_SECONDS = 3


def prepare_partitions(warehouse: Warehouse) -> None:
    connection, today = warehouse.connection, datetime.now(UTC).date()
    for days in range(_DAYS_AHEAD):
        ensure_day(connection, today + timedelta(days=days))
    months = [today.replace(day=1).isoformat(), next_month(today.replace(day=1)).isoformat()]
    for target in running(warehouse).pipeline.targets.values():
        if target.partition and isinstance(partitioning := open_table(warehouse, target).sql.partitioning, ByMonth):
            with locked(connection, target_lock(target.name)), connection.transaction():
                connection.execute(f"set local lock_timeout = '{_LOCK_SECONDS}s'")
                ensure_partitions(connection, target.name, partitioning, months)
