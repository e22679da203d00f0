"""All the ties that the graph offers each read of a table."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from kdscdc.lineage.graph import Graph, Reach
from kdscdc.lineage.resolving.model import Occurrence, Ref, Source, Term
from kdscdc.lineage.resolving.terms import is_stored, source_of
from kdscdc.lineage.scoping.conditions import Conditions
from kdscdc.lineage.scoping.ties import RowTie, ScopeTie, Tie
from kdscdc.lineage.tables import TENANT_ID


class Offers:
    def __init__(self, graph: Graph, keeps_tenants_apart: bool, conditions: Conditions) -> None:
        self.graph, self.conditions = graph, conditions
        self.reads = list(graph.top.occurrences())
        self.outputs = {name: graph.from_output(place) for place, name in enumerate(graph.top.columns)}
        self.values: dict[Occurrence, dict[str, tuple[Term, bool]]] = {read: {} for read in self.reads}
        """For each read, the outputs that limit it directly: the term that each equals, and whether it is pushed."""
        for name, reach in self.outputs.items():
            for read, term, is_pushed in _stored_terms(reach):
                self.values[read].setdefault(name, (term, is_pushed))
        for read in self.reads:
            # If no tenant shapes another's rows, only a tenant's own rows matter to it, whatever lies between.
            if keeps_tenants_apart and read.table.is_divided:
                self.values[read].setdefault(TENANT_ID, (read.ref(TENANT_ID), False))

    def under(self, scope: Sequence[str]) -> dict[Occurrence, list[Tie]]:
        offers: dict[Occurrence, list[Tie]] = {}
        for read, values in self.values.items():
            found = {place: values[name] for place, name in enumerate(scope) if name in values}
            terms = tuple((term, place) for place, (term, _) in found.items())
            direct = [ScopeTie(terms, all(is_pushed for _, is_pushed in found.values()))] if found else []
            offers[read] = [*direct, *self.between_rows[read]]
        return offers

    @cached_property
    def between_rows(self) -> dict[Occurrence, list[RowTie]]:
        found: dict[tuple[Occurrence, Source], dict[tuple[Term, Term], bool]] = defaultdict(dict)
        for start in self.graph.starts:
            if origin := source_of(start):
                for read, term, is_pushed in _stored_terms(self.graph.from_term(start)):
                    if read is not origin:
                        found[read, origin][term, start] = is_pushed
        ties: dict[Occurrence, list[RowTie]] = {read: [] for read in self.reads}
        for (read, origin), pairs in found.items():
            ties[read].append(RowTie(origin, tuple(pairs), all(pairs.values())))
        return ties


def _stored_terms(reach: Reach) -> list[tuple[Occurrence, Term, bool]]:
    """The reach's terms that a table stores, each with its read and whether it is pushed. Columns come first."""
    terms = sorted(filter(is_stored, reach.terms), key=lambda term: not isinstance(term, Ref))
    return [(read, term, reach.terms[term]) for term in terms if isinstance(read := source_of(term), Occurrence)]
