"""From a hold to the links that it counts on: which tables' rows would be joined, but for their tenants."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kdscdc.lineage.confining.matches import Hold, Match
from kdscdc.lineage.confining.owners import reads_behind
from kdscdc.lineage.resolving.model import Computed, Occurrence, Term
from kdscdc.lineage.resolving.terms import has_shared_rows, is_stored, parts_of, refs_of, source_of, template_of
from kdscdc.lineage.results import Link, LinkedTable, Value


def links_of(hold: Hold) -> Iterator[Link]:
    """One link for each choice of a read behind each source on the way.

    Versions have none: those of a row that has moved are rightly of two tenants.
    """
    stops = []
    for before, after in itertools.pairwise((None, *hold.way, None)):
        arriving, leaving = before.other if before else (), after.own if after else ()
        stops.append(
            [
                LinkedTable(read.table.name, names[: len(arriving)], names[len(arriving) :], _filters(read, hold.way))
                for read, names in reads_behind([*arriving, *leaving]).items()
                if not read.table.row_key
            ]
        )
    if has_shared_rows(hold.holder):
        stops[0] = [replace(each, finds_only_shared_rows=True) for each in stops[0]]
    yield from itertools.product(*stops)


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
