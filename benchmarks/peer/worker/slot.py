"""The peer's events from a replication slot, in the plainest fast way: one query, and a loop over pgoutput's bytes.

The query consumes the changes before they are loaded, so a crash would lose them. That only makes it faster.
"""

import struct
from collections import defaultdict
from datetime import datetime
from decimal import Decimal

import psycopg2
import pyarrow as pa

from .events import UNAVAILABLE, Decoders, Event, Source
from .tables import INSTANT, MONEY, WALL_CLOCK

DECODERS: Decoders = {
    MONEY: Decimal,
    INSTANT: datetime.fromisoformat,
    WALL_CLOCK: datetime.fromisoformat,
    pa.int32(): int,
    pa.bool_(): "t".__eq__,
}
_FROM_1970_TO_2000 = 946_684_800_000_000
_CHANGES = """
    select (lsn - '0/0')::bigint, data
    from pg_logical_slot_get_binary_changes(%s, null, null, 'proto_version', '1', 'publication_names', %s)
"""
_BEGIN, _RELATION, _INSERT, _UPDATE, _DELETE, _TEXT, _NULL = b"BRIUDtn"
_length_at = struct.Struct(">I").unpack_from


class Slot:
    def __init__(self, url: str, name: str, publication: str) -> None:
        connection = psycopg2.connect(url, options="-c timezone=UTC")
        connection.autocommit = True
        self._cursor, self._names = connection.cursor(), (name, publication)

    def events_by_table(self) -> dict[str, list[Event]]:
        """The kitchen never changes a key, so an update has only its new row."""
        self._cursor.execute(_CHANGES, self._names)
        tables, described, committed_at = defaultdict(list), {}, 0
        for lsn, data in self._cursor:
            sent = bytes(data)
            if (kind := sent[0]) in (_INSERT, _UPDATE, _DELETE):
                table, columns = described[sent[1:5]]
                row, source = _row(sent, columns), Source(table, lsn, committed_at)
                tables[table].append(Event(row, None, source) if kind == _DELETE else Event(None, row, source))
            elif kind == _BEGIN:
                committed_at = int.from_bytes(sent[9:17]) + _FROM_1970_TO_2000
            elif kind == _RELATION:
                described[sent[1:5]] = _description(sent)
        return tables


def _description(sent: bytes) -> tuple[str, list[str]]:
    _, table, rest = sent[5:].split(b"\0", 2)
    columns, rest = [], rest[3:]
    while rest:
        name, _, rest = rest[1:].partition(b"\0")
        columns.append(name.decode())
        rest = rest[8:]
    return table.decode(), columns


def _row(sent: bytes, columns: list[str]) -> dict[str, str | None]:
    row, at = {}, 8
    for column in columns:
        if (kind := sent[at]) == _TEXT:
            first = at + 5
            at = first + _length_at(sent, at + 1)[0]
            row[column] = sent[first:at].decode()
        else:
            row[column] = None if kind == _NULL else UNAVAILABLE
            at += 1
    return row
