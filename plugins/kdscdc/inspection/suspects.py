"""Finding the keys whose rows may differ from the source's. They wait in a temporary table, so any number fits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from more_itertools import chunked

from kdscdc.db.bound_rows import CHUNK_ROWS
from kdscdc.db.connection import Connection, copy_blocks
from kdscdc.db.statements import Statements
from kdscdc.events.event import TextKey
from kdscdc.inspection.source_pairs import Pair
from kdscdc.source.scanning.fingerprints import MOST_BITS, Ranges, Summary
from kdscdc.staging.records.erasures import keys_erased_from

FEW_ROWS = 5000
"""So many are listed, and not narrowed down by another pass over the table."""
_FIRST_BITS = 10
_MOST_RANGE_BITS = 14
"""A pass gives at most two to the power of this many ranges."""
_sql = Statements(__file__)


class Suspect(NamedTuple):
    number: int
    key: TextKey
    source_hash: int | None
    staged_hash: int | None


class Suspects:
    """The keys that may differ, by pair. A connection can have one of these at a time."""

    def __init__(self, connection: Connection, pairs: Sequence[Pair]) -> None:
        self._connection = connection
        self._numbers = {pair: number for number, pair in enumerate(pairs)}
        self.keyless = dict.fromkeys(pairs, 0)
        """How many of the source's rows have a key that is null, or that staging cannot hold."""
        connection.execute(_sql("create"), prepare=False)

    def search(self, pair: Pair, *, every_key: bool = False) -> None:
        """Compare the two sides, and put what differs in place of the pair's suspects."""
        connection = self._connection
        self.forget(pair)
        if not (ranges := Ranges() if every_key else _differing_ranges(pair)):
            return
        for copied in pair.scan.listed(ranges) if pair.scan else ():
            copy_blocks(connection, "copy pg_temp.kdscdc_listed from stdin", copied)
        [(self.keyless[pair],)] = connection.execute("select count(*) from pg_temp.kdscdc_listed where key is null")
        self._add_unlike_listed(pair, ranges, every_key)

    def take_staged(self, pair: Pair) -> None:
        """Put every staged key in place of the pair's suspects, as if the source lacked it. The source is not read."""
        self.forget(pair)
        self._add_unlike_listed(pair, Ranges(), every_key=True)

    def forget(self, pair: Pair) -> None:
        self._connection.execute("delete from pg_temp.kdscdc_suspects where pair = %s", (self._numbers[pair],))
        self.keyless[pair] = 0

    def _add_unlike_listed(self, pair: Pair, ranges: Ranges, every_key: bool) -> None:
        statement = _sql("add", staged=pair.staged.listing(ranges))
        self._connection.execute(statement, {"pair": self._numbers[pair], "all": every_key}, prepare=False)
        self._connection.execute("truncate pg_temp.kdscdc_listed; analyze pg_temp.kdscdc_suspects", prepare=False)

    def of(self, pair: Pair) -> Iterator[list[Suspect]]:
        """The pair's suspects, a chunk at a time."""
        query = (
            "select number, key, source_hash, staged_hash from pg_temp.kdscdc_suspects "
            f"where pair = %s and number > %s order by number limit {CHUNK_ROWS}"
        )
        last = 0
        while rows := self._connection.execute(query, (self._numbers[pair], last), prepare=False).fetchall():
            yield [Suspect(number, tuple(key), *hashes) for number, key, *hashes in rows]
            last = rows[-1][0]

    def clear(self, pair: Pair, numbers: Sequence[int]) -> None:
        statement = "delete from pg_temp.kdscdc_suspects where pair = %s and number = any(%s)"
        self._connection.execute(statement, (self._numbers[pair], list(numbers)), prepare=False)


def _erased_rows(pair: Pair) -> Iterator[tuple[int, int]]:
    """The range and hash of each erased row that the source still has. Staging counts as having it."""
    if not pair.scan or pair.scan.tenants:
        return
    for keys in chunked(keys_erased_from(pair.staged.warehouse, pair.table, pair.source_database), CHUNK_ROWS):
        found = zip(pair.staged.rows(keys), pair.scan.fingerprints(keys), strict=True)
        yield from {
            (ours.finest_range, theirs.whole)
            for ours, theirs in found
            if ours and theirs and ours.state == "erased" and ours.equals(theirs)
        }


def _differing_ranges(pair: Pair) -> Ranges | None:
    """The ranges that differ, if any. Each pass splits them, until they hold few rows or splitting sheds none."""
    ranges, bits, nothing = Ranges(), _FIRST_BITS, Summary()
    erased = list(_erased_rows(pair))
    while True:
        with ThreadPoolExecutor(1) as thread:
            staged = thread.submit(pair.staged.summaries, ranges, bits)
            theirs = pair.scan.summaries(ranges, bits) if pair.scan else {}
            ours = staged.result()
        searched = set(ranges.numbers)
        for finest, hash_ in erased:
            if finest % 2**ranges.bits in searched:
                ours[finest % 2**bits] = ours.get(finest % 2**bits, nothing).plus(1, hash_)
        sides = {number: (ours.get(number, nothing), theirs.get(number, nothing)) for number in ours.keys() | theirs}
        if not (differing := {number: both for number, both in sides.items() if both[0] != both[1]}):
            return None
        ranges = Ranges(bits, sorted(differing))
        rows = sum(max(our.rows, their.rows) for our, their in differing.values())
        surely_differing = sum(abs(our.rows - their.rows) or 1 for our, their in differing.values())
        finer = min(MOST_BITS, bits + _MOST_RANGE_BITS - (len(differing) - 1).bit_length())
        if rows <= max(FEW_ROWS, 2 * surely_differing) or finer == bits:
            return Ranges() if len(differing) == 2**bits else ranges
        bits = finer
