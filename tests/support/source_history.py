"""A tiny kitchen database that makes random changes and logs them. Few keys, so that changes collide."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from tests.support.events import START, UNAVAILABLE, guid, message, money

STORES = [guid(f"store {number}") for number in range(3)]
KEYS = {
    table: [guid(f"{table} {number}") for number in range(count)]
    for table, count in {"customers": 2, "orders": 4, "items": 4, "item_bumps": 4}.items()
}
LARGE = {"orders": "notes", "items": "modifiers"}
"""The columns that PostgreSQL stores out of line, and leaves out of its log while they do not change."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Around two month ends, so that a change of zone or of the day's start moves rows to another partition.
_TIMES = [
    datetime(2030, month, 1, tzinfo=UTC) + timedelta(hours=hours) for month in (3, 4) for hours in (-10, 2, 7, 18)
]
_CHOICES = {
    "customers": {"store_guid": STORES, "name": ["Ada", "Bo", None], "phone": ["555", None], "created_at": _TIMES},
    "orders": {
        "store_guid": STORES,
        "customer_guid": [*KEYS["customers"], None],
        "order_number": ["1", "2"],
        "channel": ["takeout", "dine_in"],
        "status": ["open", "completed", "cancelled"],
        "total": [Decimal("0.00"), Decimal("12.50"), Decimal("-3.01")],
        "placed_at": _TIMES,
        "promised_at": [None, datetime(2030, 3, 1, 12)],
        "completed_at": [None, *_TIMES[-3:]],
    },
    "items": {
        "order_guid": KEYS["orders"],
        "item_bump_guid": [*KEYS["item_bumps"], None],
        "name": ["Fries", "Soup"],
        "station": ["fryer", "grill"],
        "quantity": [1, 2, 5],
        "unit_price": [Decimal("3.25"), Decimal("4.00")],
        "is_voided": [False, False, True],
        "fired_at": [None, *_TIMES[:2]],
    },
    "item_bumps": {
        "item_guid": KEYS["items"],
        "station": ["fryer", "grill"],
        "status": ["started", "ready"],
        "bumped_at": _TIMES[:3],
    },
}
_ROUTING = ("store_guid", "placed_at", "order_guid", "item_guid")


@dataclass(frozen=True, eq=False)
class Change:
    database: str
    table: str
    op: str
    row: dict | None
    """The whole row, whatever the message leaves out."""
    tick: int
    """The true order. Only the two halves of a key change, and the reads of one snapshot, share a tick."""
    unavailable: bool = False
    straddles: bool = False
    """Its transaction began before the snapshot just taken, so its LSN is the lower one."""

    @property
    def time(self):
        return EPOCH + timedelta(microseconds=START + self.tick * 1000)

    def body(self, resent=False):
        lsn = self.tick * 100 - (150 if self.straddles else 0)
        anchored = self.op != "r" and not self.straddles
        source = {"lsn": lsn, "sequence": json.dumps([str(lsn - 1) if anchored else None, str(lsn)])}
        at = START + self.tick * 1000
        row = self.row and {column: _encoded(value) for column, value in self.row.items()}
        if self.op == "d":
            row = dict.fromkeys(row, "") | {"guid": row["guid"]}
        if self.unavailable:
            row[LARGE[self.table]] = UNAVAILABLE
        sent = at + (10**9 if resent and anchored else 500)
        return message(self.table, row, lsn, self.op, db=self.database, at=at, sent=sent, source=source)

    def __repr__(self):
        key = KEYS[self.table].index(self.row["guid"]) if self.row else ""
        large = "unavailable" if self.unavailable else self.row and self.row.get(LARGE.get(self.table))
        return f"<{self.tick} {self.op} {self.database}.{self.table}{key} {large}{' straddles' * self.straddles}>"


def _encoded(value):
    if isinstance(value, Decimal):
        return money(value)
    if isinstance(value, datetime):
        return value.isoformat() if value.tzinfo else (value.replace(tzinfo=UTC) - EPOCH) // timedelta(microseconds=1)
    return json.dumps(value) if isinstance(value, list) else value


class SourceDatabase:
    """Each method changes `tables`, and returns what the log then says."""

    def __init__(self, name):
        self.name = name
        self.tables = {table: {} for table in KEYS}
        self._tick = 10
        self._after_snapshot = False

    def populate(self, random):
        """Rows from before the capture began, which only a snapshot shows."""
        for table, keys in KEYS.items():
            for key in random.sample(keys, len(keys) - 1):
                self.tables[table][key] = self._new_row(random, table, key)
        return self.snapshot(KEYS)

    def snapshot(self, tables):
        self._tick += 1
        self._after_snapshot = True
        return [
            Change(self.name, table, "r", row, self._tick) for table in tables for row in self.tables[table].values()
        ]

    def change(self, random, table, weights):
        """One change. `weights` gives the odds of each kind for a key that is in use; a free key gets an insert."""
        key = random.choice(KEYS[table])
        [kind] = random.choices(list(weights), list(weights.values()))
        if kind == "snapshot":
            return self.snapshot([table])
        self._tick += 1
        straddles, self._after_snapshot = self._after_snapshot and random.random() < 0.5, False
        if kind != "truncate" and key not in self.tables[table]:
            kind = "insert"
        logged = getattr(self, f"_{kind}")(random, table, key)
        for op, row, _ in logged:
            if op == "t":
                self.tables[table].clear()
            elif op == "d":
                del self.tables[table][row["guid"]]
            else:
                self.tables[table][row["guid"]] = row
        return [Change(self.name, table, op, row, self._tick, left_out, straddles) for op, row, left_out in logged]

    def _insert(self, random, table, key):
        return [("c", self._new_row(random, table, key), False)]

    def _update(self, random, table, key):
        columns = [*_CHOICES[table], *[LARGE[table]] * 4] if table in LARGE else list(_CHOICES[table])
        return self._set(random, table, key, random.sample(columns, random.randint(1, 2)))

    def _move(self, random, table, key):
        """To another store, business date or parent."""
        return self._set(random, table, key, [random.choice([each for each in _ROUTING if each in _CHOICES[table]])])

    def _delete(self, random, table, key):
        return [("d", self.tables[table][key], False)]

    def _truncate(self, random, table, key):
        return [("t", None, False)]

    def _rekey(self, random, table, key):
        old = self.tables[table][key]
        free = [each for each in KEYS[table] if each not in self.tables[table]]
        if not free:
            return self._delete(random, table, key)
        new = old | {"guid": random.choice(free)}
        return [("d", old, False), ("c", new, self._left_out(random, table, old, new))]

    def _set(self, random, table, key, columns):
        old, drawn = self.tables[table][key], self._new_row(random, table, key)
        new = old | {column: drawn[column] for column in columns}
        return [("u", new, self._left_out(random, table, old, new))]

    def _left_out(self, random, table, old, new):
        column = LARGE.get(table)
        return bool(column and old[column] and old[column] == new[column]) and random.random() < 0.85

    def _new_row(self, random, table, key):
        row = {"guid": key} | {column: random.choice(values) for column, values in _CHOICES[table].items()}
        if table in LARGE:
            # No two large values are alike, so one taken from the wrong event shows.
            text = f"from {self._tick}/{KEYS[table].index(key)}"
            row[LARGE[table]] = None if random.random() < 0.1 else [text] if table == "items" else text
        return row
