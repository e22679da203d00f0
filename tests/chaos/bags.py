"""Two tables with no key, below the coupons. Their rows have few values, so most have equal ones.

A truncate or a read would hide an earlier fault. So only `punches` is truncated and migrated, and `scans` is not.
"""

from collections import Counter
from copy import deepcopy

MIGRATED, STEADY = "punches", "scans"
_DECLARED = {
    "key": [],
    "route": {"parent": "coupons", "link": "coupon_id"},
    "columns": {"coupon_id": "integer", "n": "integer"},
}
_TOTALS = f"select coupon_id, n, count(*) as copies from {STEADY} group by coupon_id, n"
_VALUES = 3
_TRUNCATE_ODDS = 0.005


class Bags:
    def __init__(self, random):
        self._random = random

    def prepare(self, source, project):
        """Make the tables and a target. Returns the tables' declarations."""
        for table in (MIGRATED, STEADY):
            source.execute(
                f"create table {table} (coupon_id integer not null references coupons on delete cascade, n integer); "
                f"alter table {table} replica identity full; alter publication kdscdc_kds add table {table}"
            )
        (project / "include" / "sql" / "kds" / "scan_totals.sql").write_text(_TOTALS)
        return {table: deepcopy(_DECLARED) for table in (MIGRATED, STEADY)}

    def write(self, connection, coupon, rows=3):
        """Add rows by COPY and by INSERT, and then update and delete only some of those that are equal."""
        for table in (MIGRATED, STEADY):
            with connection.cursor().copy(f"copy {table} (coupon_id, n) from stdin") as copy:
                for _ in range(rows):
                    copy.write_row((coupon, self._value()))
            connection.execute(f"insert into {table} (coupon_id, n) values (%s, %s)", (coupon, self._value()))
            some = f"ctid = any(array(select ctid from {table} where coupon_id = %s and n = %s limit {rows // 2}))"
            connection.execute(f"update {table} set n = %s where {some}", (self._value(), coupon, self._value()))
            connection.execute(f"delete from {table} where {some}", (coupon, self._value()))

    def truncate_rarely(self, connection):
        if self._random.random() < _TRUNCATE_ODDS:
            connection.execute(f"truncate {MIGRATED}")

    def _value(self):
        return self._random.choice([None, *range(_VALUES)])


def differing_totals(connection, at_source):
    theirs = Counter(at_source.execute(_TOTALS))
    ours = Counter(connection.execute("select coupon_id, n, copies from curated.scan_totals"))
    return ((ours - theirs) + (theirs - ours)).total()
