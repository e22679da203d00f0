"""Built Debezium messages, schemaless and in the default modes."""

import base64
import json
import uuid
from decimal import Decimal

UNAVAILABLE = "__debezium_unavailable_value"
START = 1_900_000_000_000_000
"""The source time of LSN 0, in microseconds. Each LSN is a millisecond later."""


def guid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, str(name)))


NEW_YORK, LONDON, UNMAPPED = guid("new york"), guid("london"), guid("unmapped")
STORES_CSV = f"""store_guid,company_id,timezone,day_starts_at
{NEW_YORK},acme,America/New_York,04:00
{LONDON},bistro,Europe/London,00:00
"""


def money(amount, scale=2):
    unscaled = int(Decimal(amount).scaleb(scale))
    return base64.b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)).decode()


def message(table, row, lsn, op="c", *, db="kds", schema="public", at=None, sent=None, source=None):
    """`source` replaces the PostgreSQL coordinates. With no `lsn` and no `source`, the event has no position."""
    at = at or START + (lsn or 0) * 1000
    if source is None:
        source = {"lsn": lsn, "sequence": json.dumps([None if op == "r" else str(lsn), str(lsn)])} if lsn else {}
    envelope = {
        "before": row if op == "d" else None,
        "after": None if op in "dt" else row,
        "source": {"name": "kitchen", "db": db, "schema": schema, "table": table, "ts_us": at} | source,
        "op": op,
        "ts_us": sent or at + 500,
    }
    return json.dumps(envelope).encode()


def _builder(table, defaults):
    def build(name, lsn, op="c", /, *, db="kds", at=None, sent=None, source=None, **columns):
        row = {"guid": guid(name)} | defaults | columns
        return message(table, row, lsn, op, db=db, at=at, sent=sent, source=source)

    return build


# Each takes a row's name, an LSN, an op, and any columns. By default they form one family: bump, item, order.
customer = _builder(
    "customers", {"store_guid": NEW_YORK, "name": "Ada", "phone": None, "created_at": "2030-03-01T12:00:00Z"}
)
order = _builder(
    "orders",
    {
        "store_guid": NEW_YORK,
        "customer_guid": None,
        "order_number": "0001",
        "channel": "takeout",
        "status": "open",
        "total": money("12.50"),
        "notes": None,
        "placed_at": "2030-03-17T18:00:00Z",
        "promised_at": None,
        "completed_at": None,
    },
)
item = _builder(
    "items",
    {
        "order_guid": guid("order"),
        "item_bump_guid": None,
        "name": "Fries",
        "station": "fryer",
        "quantity": 1,
        "unit_price": money("3.25"),
        "modifiers": None,
        "is_voided": False,
        "fired_at": "2030-03-17T18:01:00Z",
    },
)
bump = _builder(
    "item_bumps",
    {"item_guid": guid("item"), "station": "fryer", "status": "started", "bumped_at": "2030-03-17T18:02:00Z"},
)


def truncate(table, lsn, **options):
    return message(table, None, lsn, "t", **options)


def family():
    return [order("order", 10), item("item", 11), bump("bump", 12)]
