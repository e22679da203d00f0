"""One table's staged rows, hashed as the source's are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kdscdc.db.bound_rows import bind_rows
from kdscdc.db.quoting import literal, name
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.bags import CONTENT, COPY
from kdscdc.events.event import TextKey
from kdscdc.source.scanning.fingerprints import MOST_BITS, Fingerprint, Hashing, Ranges, Summary
from kdscdc.staging.rules.fold import RowState
from kdscdc.staging.store.layout import TableLayout

_FLAWED = 2
_sql = Statements(__file__)


class HashedRow(NamedTuple):
    state: RowState
    fingerprint: Fingerprint
    finest_range: int

    def equals(self, theirs: Fingerprint | None) -> bool:
        if self.state == "erased":
            return theirs is None or theirs.placing == self.fingerprint.placing
        return theirs is not None and theirs.whole == self.fingerprint.whole


@dataclass(frozen=True)
class StagedSide:
    warehouse: Warehouse
    table: Table
    source_database: str
    layout: TableLayout
    native_hash: bool
    tenants: Sequence[str]

    @property
    def is_new(self) -> bool:
        """Whether staging has never had a row of it."""
        query = f"select from {name('staging', self.table.staging)} where source_database = %(name)s limit 1"
        return not self.warehouse.execute(query, name=self.source_database).rowcount

    def count(self, at_most: int | None = None) -> int:
        query = f"select count(*) from (select from {self._present} limit %(most)s) as present"
        [(rows,)] = self.warehouse.execute(query, most=at_most)
        return int(rows)

    def summaries(self, ranges: Ranges, bits: int) -> dict[int, Summary]:
        hashing = self._hashing
        query = f"select {hashing.summary(bits)} from {self._present} and {hashing.within(ranges)} group by 1"
        return {number: Summary(rows, hash_) for number, rows, hash_ in self.warehouse.execute(query)}

    def listing(self, ranges: Ranges) -> str:
        """A query for each row's `key` and `hash`."""
        hashing = self._hashing
        return f"select {hashing.key} as key, {hashing.whole} as hash from {self._present} and {hashing.within(ranges)}"

    def contents(self) -> str:
        """For a bag, a query for each `content`, its number of `copies`, and their `hash` if they all have one."""
        hashing = self._hashing
        as_first = replace(hashing, values={**hashing.values, COPY: "1"}).whole
        is_whole = f"count(*) = max({COPY}) and min({as_first}) = max({as_first})"
        return (
            f"select {CONTENT} as content, max({COPY}) as copies, "
            f"case when {is_whole} then min({as_first}) end as hash from {self._present} group by 1"
        )

    def rows(self, keys: Sequence[TextKey], *, by_column: bool = False) -> list[HashedRow | None]:
        """Each key's hashed row, or None for one that is not staged, or is deleted."""
        types = [self.table.columns[column] for column in self.table.key]
        query = _sql("rows", table=self.table, types=types, hashing=self._hashing, bits=MOST_BITS, by_column=by_column)
        found: list[HashedRow | None] = [None] * len(keys)
        parameters = {**bind_rows("k", keys), "source_database": self.source_database}
        for number, state, finest, *hashes in self.warehouse.connection.execute(query, parameters, prepare=False):
            found[number - 1] = HashedRow(state, Fingerprint(*hashes), finest)
        return found

    @property
    def _hashing(self) -> Hashing:
        # A value that never came is no null, even where the source has one.
        is_sound = f"s._state = 'live' and not s._missing and s._version >= {self.layout.version}"
        values = {column: f"s.{name(column)}" for column in self.table.columns}
        return Hashing(self.table, values, f"case when {is_sound} then 0 else {_FLAWED} end", self.native_hash)

    @property
    def _present(self) -> str:
        of_tenants = f" and s._store in ({', '.join(map(literal, self.tenants))})" if self.tenants else ""
        return (
            f"{name('staging', self.table.staging)} as s "
            f"where s.source_database = {literal(self.source_database)} and s._state in ('live', 'hidden'){of_tenants}"
        )
