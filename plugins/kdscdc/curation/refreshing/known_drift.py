"""Drift that has been found, and is not repaired yet. The pipeline is unhealthy while there is any.

It is kept for each portion. A comparison of the whole portion replaces it, and each repair is followed by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from kdscdc.curation.refreshing.drift import Drift, find_drift
from kdscdc.curation.refreshing.selection import Portion, Selection
from kdscdc.curation.store.tables import CuratedTable, comparable_table
from kdscdc.curation.store.tampering import tampered_tables
from kdscdc.db.connection import in_time_zone
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target

_sql = Statements(__file__)


@dataclass(frozen=True)
class KnownDrift:
    target: str
    rows: int
    found_at: datetime
    """When the newest of it was found."""


def known_drift(warehouse: Warehouse) -> list[KnownDrift]:
    found = warehouse.execute(
        "select target, sum(row_count)::bigint, max(found_at) from cdc.known_drift "
        "where target = any(%(targets)s) group by target order by target",
        targets=list(warehouse.pipeline.targets),
    )
    return [KnownDrift(*row) for row in found]


def remember(warehouse: Warehouse, target: Target, compared: Sequence[Drift], selection: Selection) -> None:
    """Keep what a comparison found. It writes nothing if there is no drift, and was none."""
    known = _portions(warehouse, target)
    if selection.first_date or selection.last_date:
        # Some dates do not speak for the others.
        compared = [each for each in compared if each.portion not in known]
    elif selection == Selection():
        # A tenant that has no rows left is not compared.
        compared = [*(Drift(target.name, each) for each in known - {each.portion for each in compared}), *compared]
    _store(warehouse, target, [each for each in compared if each.counts or each.portion in known])


def forget(warehouse: Warehouse, target: Target) -> None:
    """Record that the whole target is right."""
    warehouse.execute("delete from cdc.known_drift where target = %(target)s", target=target.name)


def look_again(warehouse: Warehouse, target: Target) -> None:
    """Compare the portions that are known to have drifted, after something may have repaired them."""
    if (portions := _portions(warehouse, target)) and (table := _table(warehouse, target)):
        with in_time_zone(warehouse.connection, table.target.timezone):
            found = [find_drift(table, portion, Selection()) for portion in sorted(portions)]
        _store(warehouse, target, [each for each in found if not each.obstacle])


def _store(warehouse: Warehouse, target: Target, compared: Sequence[Drift]) -> None:
    for drift in compared:
        statement = _sql("store") if drift.counts else _sql("delete")
        warehouse.execute(statement, target=target.name, rows=drift.counts.total(), **vars(drift.portion))


def _table(warehouse: Warehouse, target: Target) -> CuratedTable | None:
    """The target's table, unless it cannot be compared now."""
    is_tampered = tampered_tables(warehouse.connection, [target.name, *target.upstream])
    return None if is_tampered else comparable_table(warehouse, target)


def _portions(warehouse: Warehouse, target: Target) -> set[Portion]:
    query = "select source_database, tenant from cdc.known_drift where target = %(target)s"
    return {Portion(*row) for row in warehouse.execute(query, target=target.name)}
