"""Signs that a source is not the one that the warehouse follows. Each is a sentence for whoever must decide."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kdscdc.db.warehouse import Warehouse
from kdscdc.events.position import Position
from kdscdc.inspection.source_pairs import Located, Pair
from kdscdc.inspection.suspects import Suspects
from kdscdc.staging.records.source_databases import source_databases
from kdscdc.staging.rules.read_floors import servers_read

_FEW_ROWS = 10


class _Removals(NamedTuple):
    gone: int = 0
    staged: int = 0


def doubts_of_identity(
    warehouse: Warehouse, located: Located, position: Position, has_taken_over: bool = False
) -> Iterator[str]:
    """`position` is of the source's log now. A standby that `has_taken_over` may rightly be behind the stream."""
    known, log, identity = source_databases(warehouse), located.log, located.identity
    if log not in known:
        if known:
            yield f"The warehouse has rows of {', '.join(known)}, and none of {log}. Its rows would be added to those."
        return
    own = [log, *warehouse.schemas_sharing(log)]
    databases = {db for name in own for db, _ in known[name].claim.tables.values()}
    if databases and identity.database not in databases:
        yield f"The rows of {log} came from database {', '.join(sorted(databases))}, and this is {identity.database}."
    servers = {server for name, server in servers_read(warehouse).items() if name in own}
    if servers and identity.server and identity.server not in servers:
        yield f"The rows of {log} were last read from another server."
    newest = None if has_taken_over else known[log].watched.high_water
    if newest and newest.source_time < position.source_time and newest.as_number() > position.as_number():
        yield f"The stream of {log} is further on than this server's log, so this may be an old copy."


def doubts_of_removals(pair: Pair, suspects: Suspects) -> Iterator[str]:
    gone, staged = _fewer_rows(pair) if pair.table.is_bag else _lacking_keys(pair, suspects)
    if gone > 0 and _is_much(gone, staged):
        yield f"The source lacks {gone:,} of the {staged:,} rows of {pair}. They would be removed."


def _fewer_rows(pair: Pair) -> _Removals:
    """A bag's keys say nothing, since they change with its values. It is read whole, whichever tenants are chosen."""
    staged = replace(pair.staged, tenants=()).count()
    return _Removals(staged - (pair.scan.count() if pair.scan else 0), staged)


def _lacking_keys(pair: Pair, suspects: Suspects) -> _Removals:
    """The staged keys that the source lacks. They are not looked up if they cannot be many."""
    unlisted = sum(each.source_hash is None for chunk in suspects.of(pair) for each in chunk)
    if not unlisted or not _is_much(unlisted, staged := pair.staged.count()):
        return _Removals()
    # A tenant's rows may only have moved.
    gone = 0
    for chunk in suspects.of(pair):
        if keys := [each.key for each in chunk if each.source_hash is None]:
            gone += pair.scan.fingerprints(keys).count(None) if pair.scan else len(keys)
    return _Removals(gone, staged)


def _is_much(gone: int, staged: int) -> bool:
    return gone >= staged or gone > max(staged / 2, _FEW_ROWS)
