"""A target's partitions, which appear when a row needs one. A part names one: a month's first day, or a tenant."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from kdscdc.access.policies import protect_new_partition
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.db.connection import Connection
from kdscdc.db.partitions import attach_partition, has_partition
from kdscdc.db.quoting import literal, name

MOST_PARTITIONS = 200
"""Each one costs locks and planning time. Rows that would need more share the partition `..._other`."""
_MOST_RANGES = 4


def next_month(month: date) -> date:
    return (month + timedelta(days=31)).replace(day=1)


@dataclass(frozen=True)
class ByMonth:
    column: str
    column_type: str
    part_type = "date"

    def part_of(self, value: str) -> str:
        """The SQL for a value's part. Null stands for the partition of all odd dates."""
        usual = f"{value} >= '0001-01-01{self._zone}' and {value} < '9999-01-01{self._zone}'"
        local = f"{value}::timestamptz at time zone 'UTC'" if self._zone else f"{value}::timestamp"
        return f"case when {usual} then date_trunc('month', {local})::date end"

    @property
    def _zone(self) -> str:
        """What follows a date in a constant. Months are those of UTC, whatever zone the target runs in."""
        return " 00:00+00" if self.column_type.endswith(" with time zone") else ""

    def _start_of(self, day: str) -> str:
        return f"({day}::timestamp at time zone 'UTC')" if self._zone else f"{day}::{self.column_type}"

    def in_part(self, part: str) -> str:
        """Whether the stored row `t` is in this part."""
        column, following = f"t.{name(self.column)}", f"({part} + interval '1 month')"
        return f"{column} >= {self._start_of(part)} and {column} < {self._start_of(following)}"

    def in_bounds(self, ranges: int) -> str:
        """As `in_part` for all that `bounds` gave, in constants, so that the planner opens no other partition."""
        column = f"t.{name(self.column)}"
        return f"({' or '.join(f'{column} >= %(from{n})s and {column} < %(until{n})s' for n in range(ranges))})"

    def bounds(self, parts: set[str]) -> tuple[int, dict[str, object]]:
        """How many ranges these parts make, and their parameters."""
        months = sorted(map(date.fromisoformat, parts))
        ranges = [(month, month) for month in months] if len(months) <= _MOST_RANGES else [(months[0], months[-1])]
        parameters: dict[str, object] = {}
        for number, (first, last) in enumerate(ranges):
            parameters |= {f"from{number}": f"{first}{self._zone}", f"until{number}": f"{next_month(last)}{self._zone}"}
        return len(ranges), parameters

    def by_worth(self, parts: Iterable[str]) -> list[str]:
        """The parts, with those first that most deserve a partition."""
        today = datetime.now(UTC).date()
        return sorted(parts, key=lambda part: abs(date.fromisoformat(part) - today))

    def suffix(self, part: str) -> str:
        return part[:7].replace("-", "")

    def values(self, part: str) -> str:
        following = f"{next_month(date.fromisoformat(part))}{self._zone}"
        return f"from ({literal(part + self._zone)}) to ({literal(following)})"


@dataclass(frozen=True)
class ByTenant:
    """The partitioning of a target by tenant. Its methods are those of `ByMonth`."""

    column: str
    column_type: str

    @property
    def part_type(self) -> str:
        return self.column_type

    def part_of(self, value: str) -> str:
        return value

    def in_part(self, part: str) -> str:
        return f"t.{name(self.column)} = {part}"

    def in_bounds(self, ranges: int) -> str:
        return f"t.{name(self.column)} = any(%(parts)s::{self.column_type}[])"

    def bounds(self, parts: set[str]) -> tuple[int, dict[str, object]]:
        return min(len(parts), 1), {"parts": sorted(parts)}

    def by_worth(self, parts: Iterable[str]) -> list[str]:
        return sorted(parts)

    def suffix(self, part: str) -> str:
        return hashlib.sha256(part.encode()).hexdigest()[:16]

    def values(self, part: str) -> str:
        return f"in ({literal(part)})"


Partitioning = ByMonth | ByTenant


def partitioning_of(layout: TargetLayout) -> Partitioning | None:
    if not (stored := layout.partition):
        return None
    return (ByMonth if stored.by == "month" else ByTenant)(stored.column, layout.types[stored.column])


def make_room(connection: Connection, target: str, partitioning: Partitioning, parts: Iterable[str]) -> bool:
    """Give each part a place, under the target's lock. Returns whether that changed anything."""
    query = "select relname from pg_inherits join pg_class on oid = inhrelid where inhparent = %s::regclass"
    existing = {partition for (partition,) in connection.execute(query, (name("curated", target),))}
    missing = [part for part in partitioning.by_worth(parts) if f"{target}_{partitioning.suffix(part)}" not in existing]
    room = max(MOST_PARTITIONS - len(existing), 0)
    made = ensure_partitions(connection, target, partitioning, missing[:room])
    return (len(missing) > made and _open_other(connection, target)) or made > 0


def ensure_partitions(connection: Connection, target: str, partitioning: Partitioning, parts: Iterable[str]) -> int:
    """Create the parts' missing partitions, under the target's lock. Returns how many."""
    made = 0
    for part in sorted(parts):
        partition = f"{target}_{partitioning.suffix(part)}"
        if _is_in_other(connection, target, partitioning, part):
            continue
        if attach_partition(connection, "curated", target, partition, partitioning.values(part)):
            protect_new_partition(connection, target, partition)
            made += 1
    return made


def _is_in_other(connection: Connection, target: str, partitioning: Partitioning, part: str) -> bool:
    """Whether the part has rows in the partition `..._other`. It then stays there."""
    if not has_partition(connection, "curated", f"{target}_other"):
        return False
    in_part = partitioning.in_part(f"{literal(part)}::{partitioning.part_type}")
    query = f"select from {name('curated', f'{target}_other')} as t where {in_part} limit 1"
    return bool(connection.execute(query, {}, prepare=False).rowcount)


def _open_other(connection: Connection, target: str) -> bool:
    """Let `..._other` take any row that has no partition of its own. Returns whether it did not before."""
    other = name("curated", f"{target}_other")
    if not has_partition(connection, "curated", f"{target}_other"):
        connection.execute(f"create table {other} partition of {name('curated', target)} default", {})
        connection.execute(f"alter table {other} replica identity full", {})
        protect_new_partition(connection, target, f"{target}_other")
        return True
    query = "select from pg_constraint where conrelid = %s::regclass and conname = 'only_odd_dates'"
    if was_closed := bool(connection.execute(query, (other,)).rowcount):
        connection.execute(f"alter table {other} drop constraint only_odd_dates", {})
    return was_closed
