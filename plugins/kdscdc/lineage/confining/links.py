"""From a hold to the links that it counts on: which tables' rows would be joined, but for their tenants."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kdscdc.lineage.confining.matches import Hold, Match
from kdscdc.lineage.confining.owners import pairs_by_sources, reads_behind
from kdscdc.lineage.resolving.model import Computed, Derived, Occurrence, Source, Term
from kdscdc.lineage.resolving.terms import has_shared_rows, is_stored, parts_of, refs_of, source_of, template_of
from kdscdc.lineage.results import Link, LinkedTable, Value


class _Stop(NamedTuple):
    """A read on a link's way, with the columns by which that arrives and leaves."""

    read: Occurrence
    arriving: tuple[str, ...]
    leaving: tuple[str, ...]


def links_of(hold: Hold) -> Iterator[Link]:
    """One link for each choice of a read behind each source on the way.

    Versions have none: those of a row that has moved are rightly of two tenants.
    """
    stops = []
    for before, after in itertools.pairwise((None, *hold.way, None)):
        arriving, leaving = before.other if before else (), after.own if after else ()
        reads = reads_behind([*arriving, *leaving]).items()
        stops.append([_Stop(read, names[: len(arriving)], names[len(arriving) :]) for read, names in reads])
    firsts = [_turned(way) for stop in stops[0] for way in _to_tenants(_turned([stop])[0], hold.ends[0])]
    lasts = [way for stop in stops[-1] for way in _to_tenants(stop, hold.ends[1])]
    for first, between, last in itertools.product(firsts, itertools.product(*stops[1:-1]), lasts):
        way = [*first, *between, *last]
        if not any(each.read.table.row_key for each in way):
            link = [LinkedTable(read.table.name, to, on, _filters(read, hold.way)) for read, to, on in way]
            yield replace(link[0], finds_only_shared_rows=has_shared_rows(hold.holder)), *link[1:]


def can_be_watched(hold: Hold) -> bool:
    """Whether joins lead from each end to a table that tells the tenant. If not, no link would name a crossing."""
    ends = (hold.way[0].own, hold.way[-1].other)
    return all(_to_tenants(_Stop(read, (), ()), each[0].source) for each in ends for read in reads_behind(each))


def _to_tenants(start: _Stop, source: Source) -> list[list[_Stop]]:
    """The ways from a read to the nearest that tell its source's tenant. A subquery's read may be a shared one."""
    branches = source.branches if isinstance(source, Derived) else []
    joins = [pairs for branch in branches for each in branch.blocks() for pairs in pairs_by_sources(each.equalities)]
    sides = [[reads_behind(side) for side in zip(*pairs, strict=True)] for pairs in joins]
    ways, seen = [[start]], {start.read}
    for *before, last in ways:
        for own, other in (each for both in sides for each in (both, both[::-1])):
            if last.read in own and not last.read.table.is_divided:
                new, left = [read for read in other if read not in seen], last._replace(leaving=own[last.read])
                ways += [[*before, left, _Stop(read, other[read], ())] for read in new]
                seen.update(new)
    with_tenants = [way for way in ways if way[-1].read.table.tenant_columns]
    return [way for way in with_tenants if way[-1].read.table.is_divided] or with_tenants


def _turned(way: Sequence[_Stop]) -> list[_Stop]:
    return [_Stop(read, leaving, arriving) for read, arriving, leaving in reversed(way)]


def _filters(read: Occurrence, way: Sequence[Match]) -> tuple[Value, ...]:
    """The read's equalities with constants, such as the type beside an id that can point into several tables."""
    equalities = [each for each in read.block.equalities if read in each.filtered]
    equalities += [each for match in way for each in match.clause.equalities]
    filters = (
        Value(f"{template_of(own)} = {template_of(other)}", tuple(ref.name for ref in refs_of(own)))
        for each in equalities
        for own, other in ((each.left, each.right), (each.right, each.left))
        if source_of(own) is read and is_stored(own) and _is_constant(other)
    )
    return tuple(dict.fromkeys(filters))


def _is_constant(term: Term) -> bool:
    return all(isinstance(part, Computed) for part in parts_of(term))
