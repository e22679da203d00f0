"""The columns of a source whose values belong to one tenant, as `KnownTable.tenant_signs` gives them for a table."""

import itertools
from collections.abc import Iterable

from kdscdc.lineage.confining.owners import owners
from kdscdc.lineage.graph import Graph
from kdscdc.lineage.resolving.model import Block, Derived, Occurrence, Recursion, Ref, Source, Term
from kdscdc.lineage.resolving.terms import reads_shared_rows, without_cast
from kdscdc.lineage.results import Link, LinkedTable
from kdscdc.lineage.tables import TENANT_ID
from kdscdc.lineage.tenancy import Port, Ports


def tenant_alias(top: Block) -> str | None:
    """The first output beside `tenant_id` that holds the tenant."""
    places = sorted(places[0] for kind, places in Signs(Graph(top)).given_by(top) if kind is None)
    if reads_shared_rows(top) and TENANT_ID not in (top.columns[place] for place in places):
        return None
    return next((top.columns[place] for place in places if top.columns[place] != TENANT_ID), None)


def link_columns(top: Block) -> tuple[tuple[str, ...], ...]:
    """The outputs, alone or together, that hold the key of one of the tenant's rows."""
    ports = Signs(Graph(top), set()).given_by(top)
    return tuple(sorted({tuple(top.columns[each] for each in places) for kind, places in ports if kind}))


class Signs:
    def __init__(self, graph: Graph, relied_on: set[Link] | None = None) -> None:
        """With `relied_on`, tables' other links count as signs, and it takes each that alone tells a tenant."""
        self._graph, self._relied_on = graph, relied_on
        tables = dict.fromkeys(read.table for read in graph.top.occurrences() if read.table.is_divided)
        self.links = {
            repr((table.name, names)): (table, names)
            for table in (tables if relied_on is not None else ())
            for names in table.other_links
        }
        """By their kind of sign."""
        self._given: dict[Block, Ports] = {}

    def of(self, source: Source) -> Ports:
        if isinstance(source, Derived):
            return frozenset.intersection(*map(self.given_by, source.giving_branches))
        if isinstance(source, Recursion):
            return self.given_by(source.first_branch)
        if not (isinstance(source, Occurrence) and source.table.tenant_columns):
            return frozenset()
        signs = [*source.table.tenant_signs(), (source.table.name, source.table.unique_key)]
        signs += [(kind, names) for kind, (table, names) in self.links.items() if table is source.table]
        return frozenset((kind, tuple(map(source.columns.index, names))) for kind, names in signs if names)

    def given_by(self, block: Block) -> Ports:
        """The signs among a block's outputs."""
        if block not in self._given:
            copies = [
                self.equal_to([t] if isinstance(t, Ref) and t not in block.rolled_up else []) for t in block.outputs
            ]
            ports: set[Port] = set()
            for kind, columns in self._of_every_row(block):
                choices = [[place for place, equal in enumerate(copies) if each in equal] for each in columns]
                ports.update((kind, places) for places in itertools.product(*choices))
            self._given[block] = frozenset(ports)
        return self._given[block]

    def tenants_of(self, source: Source) -> list[Ref]:
        """The source's columns that hold the tenant itself."""
        return [Ref(source, place) for place in sorted(places[0] for kind, places in self.of(source) if kind is None)]

    def tell_the_tenant(self, block: Block, terms: Iterable[Term]) -> bool:
        """Whether joined rows that agree on the terms have one tenant, once the block's joins are held to that."""
        equal = self.equal_to(terms)
        return self.rely_on({kind for kind, columns in self._of_every_row(block) if equal.issuperset(columns)})

    def rely_on(self, kinds: set[str | None]) -> bool:
        """Whether there is any of these kinds of sign. If all are links, one is noted."""
        if kinds and self._relied_on is not None and kinds <= self.links.keys():
            table, names = self.links[min(map(str, kinds))]
            self._relied_on.add((LinkedTable(table.name, (), names, ()),))
        return bool(kinds)

    def equal_to(self, terms: Iterable[Term]) -> set[Term]:
        found = (other for term in terms for each in (term, without_cast(term)) for other in self._graph.beside(each))
        return set(map(without_cast, found))

    def _of_every_row(self, block: Block) -> list[tuple[str | None, list[Ref]]]:
        solid = owners(block, block.solid)
        return [
            (kind, [Ref(source, place) for place in places]) for source in solid for kind, places in self.of(source)
        ]
