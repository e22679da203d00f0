"""A target's partitions, which appear when a row needs one."""

import hashlib
from collections.abc import Iterable
from datetime import date, timedelta

from kdscdc.curation.layout import Stored
from kdscdc.db.connection import Connection, table_exists
from kdscdc.db.statements import literal, name

_MOST_RANGES = 4


def next_month(month: date) -> date:
    return (month + timedelta(days=31)).replace(day=1)


def bounds(stored: Stored, parts: set[str]) -> tuple[int, dict[str, object]]:
    """For the `in_partitions` macro: how many ranges these partitions make, and their parameters."""
    assert stored.target.partition
    if stored.target.partition.by == "tenant":
        return 1, {"parts": sorted(parts)}
    months = sorted(map(date.fromisoformat, parts))
    ranges = [(month, month) for month in months] if len(months) <= _MOST_RANGES else [(months[0], months[-1])]
    parameters: dict[str, object] = {}
    for number, (first, last) in enumerate(ranges):
        parameters |= {f"from{number}": first.isoformat(), f"until{number}": next_month(last).isoformat()}
    return len(ranges), parameters


def ensure_partitions(connection: Connection, stored: Stored, parts: Iterable[str]) -> int:
    """Create those that are missing, under the target's lock. Each part is a month's first day, or a tenant."""
    target, created = stored.target, 0
    assert target.partition
    for part in sorted(parts):
        if target.partition.by == "tenant":
            suffix, values = hashlib.sha256(part.encode()).hexdigest()[:16], f"in ({literal(part)})"
        else:
            until = next_month(date.fromisoformat(part)).isoformat()
            suffix, values = part[:7].replace("-", ""), f"from ({literal(part)}) to ({literal(until)})"
        parent, partition = name("curated", target.name), name("curated", f"{target.name}_{suffix}")
        if not table_exists(connection, partition):
            # Attaching, unlike CREATE ... PARTITION OF, does not wait for readers of other partitions.
            connection.execute(f"create table {partition} (like {parent})")
            connection.execute(f"alter table {parent} attach partition {partition} for values {values}", {})
            created += 1
    return created
