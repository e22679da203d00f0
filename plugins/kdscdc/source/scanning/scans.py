"""Reading one table of the source. Each statement is a transaction of its own, over a few pages or a few keys."""

import math
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from psycopg.abc import Buffer

from kdscdc.db.bound_rows import bind_rows, given, numbered
from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.errors import KdscdcError
from kdscdc.events.event import TextKey
from kdscdc.progress import Track
from kdscdc.source.connection import source_errors
from kdscdc.source.scanning.conversions import as_binary, as_text
from kdscdc.source.scanning.fingerprints import TWICE, Fingerprint, Hashing, Ranges, Summary
from kdscdc.source.scanning.scanned_tables import HeapFile, ScannedTable, heap_files

HASHED_PAGES = 4096
COPIED_PAGES = 512
"""How many pages one statement takes. Those that are copied also make one transaction in the warehouse."""
_SAMPLED_PAGES = 8
_USUAL_ROWS_A_PAGE = 50
_BLOCK_BYTES = 128 * 1024
_UNFIT = 1
_IS_RECENT = "age(t.xmin) between 0 and age(%(since)s::xid8::xid)"
"""A row of 2^32 transactions ago may pass for a new one, but a new one never for an old one."""
_sql = Statements(__file__)

Copied = Generator[Buffer, None, None]
"""Rows in a format of COPY's. They are read from the source as they are taken, which occupies its connection."""


class Pace:
    """Keeps the rows that the source looks at to so many a second."""

    def __init__(self, rate: int | None) -> None:
        self.rate = rate
        self._free_at = 0.0

    def take(self, rows: float) -> None:
        """Wait, before a statement over so many rows, for what the one before has used."""
        if self.rate:
            time.sleep(max(0, self._free_at - time.monotonic()))
            self._free_at = time.monotonic() + rows / self.rate


@dataclass(frozen=True)
class Scan:
    source: Connection
    scanned: ScannedTable
    native_hash: bool
    pace: Pace
    track: Track
    tenants: Sequence[str] = ()
    """They narrow what is read by pages. A key is looked up whoever's it is, because its row may have moved."""

    def summaries(self, ranges: Ranges, bits: int) -> dict[int, Summary]:
        """The summary of each range of `bits` bits that lies within `ranges`."""
        hashing, found = self._hashing, defaultdict[int, Summary](Summary)
        for rows in self._slices(HASHED_PAGES, "Comparing"):
            query = f"select {hashing.summary(bits)} from {rows} and {hashing.within(ranges)} group by 1"
            with source_errors():
                summed = self.source.execute(query, {}, binary=True).fetchall()
            for number, count, hash_ in summed:
                found[number] = found[number].plus(count, hash_)
        return found

    def listed(self, ranges: Ranges) -> Iterator[Copied]:
        """Each row's key and hash. A key that staging cannot hold is null."""
        hashing = self._hashing
        outputs = f"case when {self.scanned.has_key} then {hashing.key} end, {hashing.whole}"
        for rows in self._slices(HASHED_PAGES, "Listing"):
            yield self._copy(f"select {outputs} from {rows} and {hashing.within(ranges)}", {})

    def halves(self) -> list[Ranges]:
        """Two ranges with no key in common. Each is a pass over the table, so there is one where that is no gain."""
        key = [self.scanned.table.columns[column] for column in self.scanned.table.key]
        pages = sum(each.pages for each in heap_files(self.source, self.scanned.found))
        # Equal keys that are spelled or padded differently would fall into both.
        can_split = all(each.has_one_spelling and each.kind != "char" for each in key)
        if can_split and pages > COPIED_PAGES and not self.pace.rate:
            return [Ranges(1, [0]), Ranges(1, [1])]
        return [Ranges()]

    def fitting_rows(self, ranges: Ranges) -> Iterator[Copied]:
        """The rows that fit their declaration, in the binary format, with each value in its `binary_type`."""
        scanned, within = self.scanned, self._hashing.within(ranges)
        outputs = ", ".join(as_binary(scanned.values[column], kind) for column, kind in scanned.table.columns.items())
        for rows in self._slices(COPIED_PAGES, "Loading"):
            yield self._copy(f"select {outputs} from {rows} and {scanned.fits} and {within}", {}, binary=True)

    def count(self) -> int:
        """The number of all its rows, whoever's they are."""
        counts = (
            self.source.execute(f"select count(*) from {self.scanned.found.relation} as t where {pages}", {})
            for pages in self._stretches(HASHED_PAGES, "Counting")
        )
        with source_errors():
            return sum(count for [(count,)] in counts)

    def count_if_settled(self, since: int) -> int | None:
        """The number of rows, unless one does not fit, or transaction `since` or a later one wrote any."""
        count = 0
        for rows in self._slices(HASHED_PAGES, "Counting"):
            query = f"select count(*), bool_or({_IS_RECENT} or not {self.scanned.fits}) from {rows}"
            with source_errors():
                [(found, is_unsettled)] = self.source.execute(query, {"since": str(since)})
            if is_unsettled:
                return None
            count += found
        return count

    def keys_written_since(self, since: int) -> Iterator[list[TextKey]]:
        """For each stretch of pages, the keys of the rows that transaction `since` or a later one wrote."""
        for rows in self._slices(HASHED_PAGES, "Catching up on"):
            query = f"select distinct {self._hashing.key} from {rows} and {_IS_RECENT} and {self.scanned.has_key}"
            with source_errors():
                found = self.source.execute(query, {"since": str(since)}).fetchall()
            yield [tuple(key) for (key,) in found]

    def events_may_lack_values(self) -> bool:
        """Whether the stream leaves out a large value that an update did not change."""
        with source_errors():
            return bool(self.source.execute(_sql("leaves_values_out"), {"oid": self.scanned.found.oid}).rowcount)

    def estimated_rows(self) -> int:
        files = heap_files(self.source, self.scanned.found)
        return sum(each.pages for each in files) * self._rows_a_page(files)

    def rows_with(self, keys: Sequence[TextKey]) -> Copied:
        """For each row, the places of the values that do not fit, and its values as an array of texts."""
        self.pace.take(len(keys))
        wanted = f"({self._key}) in (select * from {given('k', self.scanned.key_types)} as k)"
        return self._copy(
            f"select {self._outputs} from {self.scanned.relation} as t where {wanted}", bind_rows("k", keys)
        )

    def rows_of_bag(self) -> Iterator[Copied]:
        """Every row as `rows_with` gives it, and its hash, but with the key of its first copy."""
        for pages in self._stretches(COPIED_PAGES, "Loading"):
            rows = f"{self.scanned.first_copies} as t where {pages}"
            yield self._copy(f"select {self._outputs}, {self._hashing.whole} from {rows}", {})

    def fingerprints(self, keys: Sequence[TextKey], *, by_column: bool = False) -> list[Fingerprint | None]:
        """Each key's fingerprint: None if the source lacks it, and `TWICE` if it has it twice."""
        self.pace.take(len(keys))
        hashing, scanned = self._hashing, self.scanned
        query = (
            f"select k.number, {hashing.whole}, {hashing.placing}, {hashing.columns(by_column)} "
            f"from {given('k', scanned.key_types, with_number=True)} as k "
            f"join {scanned.relation} as t on ({self._key}) = ({numbered(scanned.key_types, 'k')})"
        )
        with source_errors():
            rows = self.source.execute(query, bind_rows("k", keys), binary=True, prepare=False).fetchall()
        found: list[Fingerprint | None] = [None] * len(keys)
        for number, *hashes in rows:
            found[number - 1] = TWICE if found[number - 1] else Fingerprint(*hashes)
        return found

    @property
    def _hashing(self) -> Hashing:
        flaw = f"case when {self.scanned.fits} then 0 else {_UNFIT} end"
        return Hashing(self.scanned.table, self.scanned.values, flaw, self.native_hash)

    @property
    def _key(self) -> str:
        return ", ".join(map(self.scanned.column, self.scanned.table.key))

    @property
    def _outputs(self) -> str:
        scanned = self.scanned
        texts = (as_text(scanned.values[column], declared) for column, declared in scanned.table.columns.items())
        return f"{scanned.unfit_columns}, array[{', '.join(texts)}]"

    def _copy(self, query: str, parameters: dict[str, str], *, binary: bool = False) -> Copied:
        if not parameters:
            query = query.replace("%%", "%")  # Unlike `execute`, `copy` does this only when it binds something.
        statement = f"copy ({query}) to stdout (format {'binary' if binary else 'text'})"
        with source_errors(), self.source.cursor().copy(statement, parameters) as copy:
            # COPY gives a row at a time, and passing each on alone would cost a system call.
            gathered = bytearray()
            for row in copy:
                gathered += row
                if len(gathered) >= _BLOCK_BYTES:
                    yield gathered
                    gathered = bytearray()
        yield gathered

    def _rows_a_page(self, files: Sequence[HeapFile]) -> int:
        sample = f"select count(*) from {self.scanned.found.relation} where ctid < '({_SAMPLED_PAGES},0)'"
        with source_errors():
            [(rows,)] = self.source.execute(sample, {})
        return math.ceil(int(rows) / max(1, sum(min(each.pages, _SAMPLED_PAGES) for each in files)))

    def _slices(self, most_pages: int, doing: str) -> Iterator[str]:
        """What follows FROM, for each stretch of pages. A bag's copies can be numbered only all at once."""
        scanned = self.scanned
        wanted = scanned.of_tenants(self.tenants) if self.tenants else "true"
        for pages in ["true"] if scanned.table.is_bag else self._stretches(most_pages, doing):
            yield f"{scanned.relation} as t where {pages} and {wanted}"

    def _stretches(self, most_pages: int, doing: str) -> Iterator[str]:
        """The condition for each stretch of pages. It needs no index, and reads the disk in order.

        A row that is updated meanwhile may be met twice or never. Its change is in the stream.
        """
        scanned = self.scanned
        files, density = heap_files(self.source, scanned.found), _USUAL_ROWS_A_PAGE
        if self.pace.rate:
            density = self._rows_a_page(files) or density
            most_pages = min(most_pages, self.pace.rate // density)
        stretches, first = [], 0
        # A stretch covers the same pages of every partition, so that the role needs no right to any of those.
        while reaching := sum(each.pages > first for each in files):
            end = first + max(1, most_pages // reaching)
            stretches.append((first, end, sum(max(0, min(each.pages, end) - first) for each in files)))
            first = end
        for first, end, pages in self.track(stretches, f"{doing} {scanned.found}"):
            self.pace.take(pages * density)
            yield f"t.ctid >= '({first},0)' and t.ctid < '({end},0)'"
        before = {each.oid: each.number for each in files}
        if any(before.get(each.oid, each.number) != each.number for each in heap_files(self.source, scanned.found)):
            raise KdscdcError(
                f"The source rewrote {scanned.found} while it was read, which moves rows. Run this again."
            )
