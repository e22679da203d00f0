"""The raw tables that dlt loads."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

TEXT = pa.string()
MONEY = pa.decimal128(10, 2)
INSTANT = pa.timestamp("us", tz="UTC")
WALL_CLOCK = pa.timestamp("us")


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, pa.DataType]
    # Columns whose value before the load is kept, for dbt to find the parent or the day that a row has left.
    tracked: tuple[str, ...] = ()
    # The column that can be unavailable. It has a position of its own.
    large: str | None = None
    indexes: tuple[str, ...] = ()

    @cached_property
    def schema(self) -> pa.Schema:
        fields = {**self.columns, "lsn": pa.int64(), "deleted": pa.bool_()}
        fields |= {f"previous_{column}": self.columns[column] for column in self.tracked}
        fields |= {"large_lsn": pa.int64()} if self.large else {}
        return pa.schema([pa.field("guid", TEXT, nullable=False), *fields.items()])


SOURCE_TABLES = (
    Table("customers", {"store_guid": TEXT, "name": TEXT, "phone": TEXT, "created_at": INSTANT}),
    Table(
        "orders",
        {
            "store_guid": TEXT,
            "customer_guid": TEXT,
            "order_number": TEXT,
            "channel": TEXT,
            "status": TEXT,
            "total": MONEY,
            "notes": TEXT,
            "placed_at": INSTANT,
            "promised_at": WALL_CLOCK,
            "completed_at": INSTANT,
        },
        tracked=("store_guid", "placed_at"),
        large="notes",
        indexes=("customer_guid", "store_guid, placed_at"),
    ),
    Table(
        "items",
        {
            "order_guid": TEXT,
            "item_bump_guid": TEXT,
            "name": TEXT,
            "station": TEXT,
            "quantity": pa.int32(),
            "unit_price": MONEY,
            "modifiers": TEXT,
            "is_voided": pa.bool_(),
            "fired_at": INSTANT,
        },
        tracked=("order_guid",),
        large="modifiers",
        indexes=("order_guid",),
    ),
    Table(
        "item_bumps",
        {"item_guid": TEXT, "station": TEXT, "status": TEXT, "bumped_at": INSTANT},
        tracked=("item_guid",),
        indexes=("item_guid",),
    ),
)

ORDER_EVENTS = pa.schema(
    [
        pa.field("guid", TEXT, nullable=False),
        pa.field("lsn", pa.int64(), nullable=False),
        ("store_guid", TEXT),
        ("status", TEXT),
        ("total", MONEY),
        ("changed_at", INSTANT),
    ]
)
