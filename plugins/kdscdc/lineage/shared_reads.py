"""Which tables with no tenant a SELECT reads beyond the rows that its tenant's rows point to.

A schema cannot tell customers' addresses from a list of countries: no foreign key leads from either to the tenant.
But a row whose whole key a tenant's row holds is that tenant's to see, and so are the rows that it points to in turn.
"""

from kdscdc.lineage.graph import Graph
from kdscdc.lineage.resolving.model import Derived, Occurrence, Ref, Term
from kdscdc.lineage.resolving.terms import inside


def freely_read(graph: Graph) -> frozenset[str]:
    reads = list(graph.top.occurrences())
    held = {read for read in reads if read.table.tenant_columns}
    waiting = [read for read in reads if read not in held]
    while found := [read for read in waiting if _is_pointed_to(graph, read, held)]:
        held.update(found)
        waiting = [read for read in waiting if read not in held]
    return frozenset(read.table.name for read in waiting)


def _is_pointed_to(graph: Graph, read: Occurrence, held: set[Occurrence]) -> bool:
    pointers = (start for start in graph.starts if _comes_from(start, held))
    limited = {term for start in pointers for term in graph.from_term(start).terms}
    return bool(key := read.table.unique_key) and all(read.ref(column) in limited for column in key)


def _comes_from(term: Term, held: set[Occurrence]) -> bool:
    """Whether the term is a column of one of these reads, or a subquery's copy of one."""
    if not isinstance(term, Ref):
        return False
    if isinstance(source := term.source, Derived):
        return all(_comes_from(inside(term, branch), held) for branch in source.giving_branches)
    return source in held
