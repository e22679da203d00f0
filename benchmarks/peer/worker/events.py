"""From Debezium's bodies to the rows that dlt merges.

dlt's merge lets the latest load win, whatever its position, and writes whole rows. So stale events are dropped and
unavailable values filled here, against the stored rows. `lsn` is position enough for the simulator's stream.
"""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec

from .tables import INSTANT, MONEY, WALL_CLOCK, Table

Row = dict[str, Any]
Decoders = dict[object, Callable[[Any], object]]

UNAVAILABLE = "__debezium_unavailable_value"
EPOCH = datetime(1970, 1, 1)


class Source(msgspec.Struct, gc=False):
    table: str
    lsn: int
    ts_us: int


class Event(msgspec.Struct, gc=False):
    before: Row | None
    after: Row | None
    source: Source

    @property
    def guid(self) -> str:
        return (self.after or self.before)["guid"]


@cache
def money(encoded: str) -> Decimal:
    return Decimal(int.from_bytes(b64decode(encoded), "big", signed=True)).scaleb(-2)


DECODERS: Decoders = {
    MONEY: money,
    INSTANT: datetime.fromisoformat,
    WALL_CLOCK: lambda microseconds: EPOCH + timedelta(microseconds=microseconds),
}


def events_by_table(bodies: list[bytes]) -> dict[str, list[Event]]:
    tables = defaultdict(list)
    for event in map(msgspec.json.Decoder(Event).decode, bodies):
        tables[event.source.table].append(event)
    return tables


def newer_rows(table: Table, events: list[Event], stored: dict[str, Row], by_type: Decoders) -> list[Row]:
    """One row for each key that the events bring up to date. A delete leaves a tombstone."""
    decoders = [(column, by_type[kind]) for column, kind in table.columns.items() if kind in by_type]
    large = table.large
    rows: dict[str, Row] = {}
    # Newest first, so that only the winner of each key is decoded.
    for event in sorted(events, key=lambda event: event.source.lsn, reverse=True):
        guid, lsn = event.guid, event.source.lsn
        held = rows.get(guid) or stored.get(guid)
        if held is None or lsn > held["lsn"]:
            row = rows[guid] = dict(event.after or {"guid": guid}, lsn=lsn, deleted=event.after is None, large_lsn=lsn)
            for column, decode in decoders:
                if row.get(column) is not None:
                    row[column] = decode(row[column])
            if large and row.get(large) == UNAVAILABLE:
                row[large], row["large_lsn"] = (held[large], held["large_lsn"]) if held else (None, 0)
        elif large and event.after and lsn > held["large_lsn"] and event.after[large] != UNAVAILABLE:
            rows[guid] = held | {large: event.after[large], "large_lsn": lsn}
    for guid in rows.keys() & stored.keys():
        rows[guid] |= {f"previous_{column}": stored[guid][column] for column in table.tracked}
    return list(rows.values())


def order_history(events: list[Event], by_type: Decoders) -> list[Row]:
    distinct = {(event.guid, event.source.lsn): event for event in events if event.after}
    return [
        {
            "guid": guid,
            "lsn": lsn,
            "store_guid": event.after["store_guid"],
            "status": event.after["status"],
            "total": by_type[MONEY](event.after["total"]),
            "changed_at": event.source.ts_us,
        }
        for (guid, lsn), event in distinct.items()
    ]
