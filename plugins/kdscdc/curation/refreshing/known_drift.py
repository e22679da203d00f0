"""Drift that has been found, and is not repaired yet. The pipeline is unhealthy while there is any.

It is kept for each portion of a target's table, and for its published copy as a whole. A comparison of the whole
portion or copy replaces it, and each repair is followed by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from kdscdc.curation.refreshing.drift import Drift, find_drift
from kdscdc.curation.refreshing.selection import Portion, Selection
from kdscdc.curation.store.tables import CuratedTable, comparable_table
from kdscdc.curation.store.tampering import tampered_tables
from kdscdc.db.connection import Connection, in_time_zone
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target

_WHOLE_COPY = Portion("")
_sql = Statements(__file__)


@dataclass(frozen=True)
class KnownDrift:
    target: str
    in_copy: bool
    """Whether the published copy differs from the table, and not the table from its SELECT."""
    rows: int
    found_at: datetime
    """When the newest of it was found."""


def known_drift(warehouse: Warehouse) -> list[KnownDrift]:
    targets = warehouse.pipeline.targets
    published = [name for name, target in targets.items() if target.is_published]
    return [KnownDrift(*row) for row in warehouse.execute(_sql("list"), targets=list(targets), published=published)]


def remember(warehouse: Warehouse, target: Target, compared: Sequence[Drift], selection: Selection) -> None:
    """Keep what a comparison found. It writes nothing if there is no drift, and was none."""
    known = _portions(warehouse, target)
    if selection.first_date or selection.last_date:
        # Some dates do not speak for the others.
        compared = [each for each in compared if each.portion not in known]
    elif selection == Selection():
        # A tenant that has no rows left is not compared.
        compared = [*(Drift(target.name, each) for each in known - {each.portion for each in compared}), *compared]
    for each in compared:
        if each.counts or each.portion in known:
            _store(warehouse.connection, target, each.portion, each.counts.total(), in_copy=False)


def forget(warehouse: Warehouse, target: Target) -> None:
    """Record that the target's whole table is right."""
    warehouse.execute("delete from cdc.known_drift where target = %(target)s and not in_copy", target=target.name)


def look_again(warehouse: Warehouse, target: Target) -> None:
    """Compare the portions that are known to have drifted, after something may have repaired them."""
    if (portions := _portions(warehouse, target)) and (table := _table(warehouse, target)):
        with in_time_zone(warehouse.connection, table.target.timezone):
            found = [find_drift(table, portion, Selection()) for portion in sorted(portions)]
        for each in (each for each in found if not each.obstacle):
            _store(warehouse.connection, target, each.portion, each.counts.total(), in_copy=False)


def copy_has_drifted(connection: Connection, target: Target) -> bool:
    query = "select from cdc.known_drift where target = %s and in_copy"
    return bool(connection.execute(query, (target.name,)).rowcount)


def remember_copy(connection: Connection, target: Target, found: Drift, *, is_whole: bool) -> None:
    """Keep what a comparison of the copy found. One of some tenants replaces nothing that is known."""
    is_news = is_whole if copy_has_drifted(connection, target) else bool(found.counts)
    if is_news and not found.obstacle:
        _store(connection, target, _WHOLE_COPY, found.counts.total(), in_copy=True)


def forget_copy(connection: Connection, target: Target) -> None:
    """Record that the whole copy is right."""
    _store(connection, target, _WHOLE_COPY, 0, in_copy=True)


def _store(connection: Connection, target: Target, portion: Portion, rows: int, *, in_copy: bool) -> None:
    parameters = {"target": target.name, "in_copy": in_copy, "rows": rows} | vars(portion)
    connection.execute(_sql("store") if rows else _sql("delete"), parameters)


def _table(warehouse: Warehouse, target: Target) -> CuratedTable | None:
    """The target's table, unless it cannot be compared now."""
    is_tampered = tampered_tables(warehouse.connection, [target.name, *target.upstream])
    return None if is_tampered else comparable_table(warehouse, target)


def _portions(warehouse: Warehouse, target: Target) -> set[Portion]:
    query = "select source_database, tenant from cdc.known_drift where target = %(target)s and not in_copy"
    return {Portion(*row) for row in warehouse.execute(query, target=target.name)}
