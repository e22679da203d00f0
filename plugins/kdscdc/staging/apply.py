"""Applying one table's events of a batch: truncates, then each row's events, then the history log."""

import msgspec

from kdscdc.debezium.position import Position
from kdscdc.debezium.reader import Event, Reader
from kdscdc.declarations.tables import Table
from kdscdc.routing.router import warn_of_move
from kdscdc.staging import truncates
from kdscdc.staging.fold import Row, apply
from kdscdc.staging.history import log_events
from kdscdc.staging.key_changes import Inheritance
from kdscdc.staging.mirror import Mirror
from kdscdc.staging.outcomes import APPLIED, ERASED, SUPERSEDED
from kdscdc.staging.sources import contradicts


def stage_table(
    mirror: Mirror, reader: Reader, events: list[Event], floor: Event | None, letters: dict[int, int], replay: bool
) -> set[Position]:
    """Returns the positions that suggest a restarted log."""
    table, width = mirror.table, len(mirror.columns)
    if found := [event for event in events if event.op == "t"]:
        stored_floor, floor = floor, truncates.raise_floor(mirror, floor, found)
        letters |= {event.arrival: APPLIED if event is floor else SUPERSEDED for event in found}
        events = [event for event in events if event.op != "t"]
        if floor and floor is not stored_floor:
            truncates.sweep(mirror, floor)

    rows = mirror.read({event.key: None for event in events})
    fills = Inheritance(mirror, reader, events).fills(rows)
    rows |= mirror.read({fill.key for fill in fills} - rows.keys())
    if floor:
        for row in rows.values():
            if row.state != "erased":
                apply(row, floor, width)

    suspects = set()
    store = mirror.columns.index(table.tenant) if table.tenant and table.relation else None
    for event in events:
        row = rows[event.key]
        earlier = row.newest
        if row.state == "erased":
            letters[event.arrival] = ERASED
            _follow_route(table, row, event)
        elif apply(row, event, width):
            letters[event.arrival] = APPLIED
            # The router warns of a move from the stored row. One inside the batch shows only here.
            if store is not None and earlier and event.values and not row.ctid:
                old, new = earlier.values[store], event.values[store]
                if old != new:
                    warn_of_move(table, row.key, old, new)
        else:
            letters[event.arrival] = SUPERSEDED
            winner = row.delete_position if row.state == "deleted" else row.position
            if event.position and winner and contradicts(event.position, winner):
                suspects.add(event.position)
    for fill in fills:
        if rows[fill.key].state != "erased":
            apply(rows[fill.key], fill, width)

    mirror.write([row for row in rows.values() if row.changed])
    if table.history:
        log_events(mirror.router, table, (event for event in events if letters[event.arrival] != ERASED), replay)
    return suspects


def _follow_route(table: Table, row: Row, event: Event) -> None:
    """An erased row takes no content, but its children must still follow it to another tenant."""
    if event.values:
        kept = {*table.key, *table.route_columns}
        values = [value if name in kept else None for name, value in zip(table.columns, event.values, strict=True)]
        apply(row, msgspec.structs.replace(event, values=values), len(values))
        row.state = "erased"
