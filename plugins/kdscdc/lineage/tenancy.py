"""Finds the ways in which one tenant's rows could shape another's.

It starts from the output `tenant_id`, and follows signs of the tenant (see `KnownTable.tenant_signs`) along the graph's
edges. A read is confined once one of its signs is reached, and then its other signs lead on. Every read of a table
that has tenants must end up confined, and whatever gathers rows on the way must gather them by a sign.

A shared row is as good as one of the tenant's own, so a sign may be that of a shared row. Such a sign leads only to
other shared rows, but does not tell the tenant: to gather by a sign is safe only if all reads are confined from it.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kdscdc.lineage import mixings
from kdscdc.lineage.graph import Graph
from kdscdc.lineage.resolving.model import (
    Block,
    Computed,
    Derived,
    Merged,
    Occurrence,
    Picked,
    Recursion,
    Ref,
    Source,
    Term,
)
from kdscdc.lineage.resolving.terms import LOSSLESS_CASTS, holder_of, is_present, reads_shared_rows
from kdscdc.lineage.results import Mixing
from kdscdc.lineage.tables import TENANT_ID

Sign = tuple[str | None, tuple[Term, ...]]
"""Terms that, unless null, hold the tenant at hand (None) or the key of one of its rows in the named table."""
Signs = frozenset[Sign]
Port = tuple[str | None, tuple[int, ...]]
"""A sign among a subquery's columns, by their places."""
Ports = frozenset[Port]


@dataclass
class _BlockVerdict:
    signs: Signs
    found: list[Mixing] = field(default_factory=list)


def find_mixings(graph: Graph) -> list[Mixing]:
    top = graph.top
    reads = [read for read in top.occurrences() if read.table.tenant_columns]
    if not reads:
        return []
    if TENANT_ID not in top.columns:
        return [mixings.no_tenant_column(reads[0])]
    ports: Ports = frozenset({(None, (top.columns.index(TENANT_ID),))})
    return list(dict.fromkeys(_Search(graph).block(top, ports, frozenset(), None).found))


class _Search:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._recursions: dict[Block, tuple[Ports, Ports]] = {}
        """By first branch: what confines a recursive CTE's read of itself, and the signs that it is assumed to give."""
        self._verdicts: dict[tuple[Block, Ports, Signs, Source | None], _BlockVerdict] = {}

    def block(self, block: Block, ports: Ports, outer: Signs, partner: Source | None) -> _BlockVerdict:
        """Judges the block's rows that have the tenant's signs in `ports`. `partner` is a confined read to name."""
        question = (block, ports, outer, partner)
        if self._recursions or question not in self._verdicts:
            self._verdicts[question] = self._judge(block, ports, outer, partner)
        return self._verdicts[question]

    def _judge(self, block: Block, ports: Ports, outer: Signs, partner: Source | None) -> _BlockVerdict:
        asked = [(kind, tuple(block.outputs[place] for place in places)) for kind, places in ports]
        entries = {sign: list(self._entering(block, sign)) for sign in asked}
        entering = frozenset(itertools.chain(*entries.values()))
        if entering and (block.is_limited or block.partitionings):
            correlated = self._confine(block, outer, partner)
            if not correlated.found:
                return correlated
            outer = frozenset()
        verdict = self._confine(block, outer | entering, partner)
        if verdict.found and entering:
            verdict = self._from_another_tenant_column(block, entering) or verdict
        if not entering:
            return verdict
        found = [mixings.limit()] if block.is_limited else []
        is_rolled_up = all(block.rolled_up.intersection(terms) for (_, terms), signs in entries.items() if signs)
        for partitioning in block.partitionings:
            terms = [term for term in partitioning.terms if is_present(term) or (None, (term,)) in entering]
            if is_rolled_up or not self._tell_the_tenant(block, verdict.signs, terms):
                found.append(mixings.gathering(partitioning.gatherer, block))
        return _BlockVerdict(verdict.signs, verdict.found + found)

    def _tell_the_tenant(self, block: Block, signs: Signs, terms: list[Term]) -> bool:
        """Whether all joined rows that agree on the terms with one of the tenant's are the tenant's too."""
        among = frozenset((kind, tuple(terms[each] for each in places)) for kind, places in self._ports(signs, terms))
        return bool(among) and not (reads_shared_rows(block) and self._confine(block, among, None).found)

    def _entering(self, block: Block, sign: Sign) -> Iterator[Sign]:
        """What a sign among the outputs says of the block's joined rows."""
        kind, terms = sign
        if all(isinstance(term, Ref | Merged) and holder_of(term) in block.solid for term in terms):
            yield sign
        elif isinstance(cast := terms[0], Computed) and kind is None and cast.template in LOSSLESS_CASTS:
            yield from self._entering(block, (kind, cast.arguments))
        elif isinstance(first := terms[0], Computed) and len(terms) == 1 and first.template == "coalesce({}, {})":
            sides = [(kind, (argument,)) for argument in first.arguments]
            if self._are_sides_of_one_tenant(block, *sides) or self._are_sides_of_one_tenant(block, *sides[::-1]):
                yield from (sign, *sides)

    def _are_sides_of_one_tenant(self, block: Block, left: Sign, right: Sign) -> bool:
        """Whether the signs are of the two sides of a FULL JOIN that only matches rows of one tenant."""
        for join in block.full_joins:
            if join in block.solid and holder_of(left[1][0]) in join.left and holder_of(right[1][0]) in join.right:
                matched = [*join.equalities, *((b, a) for a, b in join.equalities)]
                sides = [self._of_the_same_tenant(block, sign) for sign in (left, right)]
                on_the_left = self._ports(sides[0], [a for a, _ in matched])
                return bool(on_the_left & self._ports(sides[1], [b for _, b in matched]))
        return False

    def _of_the_same_tenant(self, block: Block, sign: Sign) -> Signs:
        """The signs that follow from one, and that are not of a shared row unless that one is."""
        if not reads_shared_rows(block):
            return self._confine(block, frozenset({sign}), None, force=False).signs
        read = holder_of(sign[1][0])
        return own if isinstance(read, Occurrence) and sign in (own := _signs_of(read)) else frozenset({sign})

    def _from_another_tenant_column(self, block: Block, entering: Signs) -> _BlockVerdict | None:
        """A verdict that starts at another source's tenant. Edges lead into a lateral subquery, but not out."""
        for source in block.sources:
            if source in block.solid and TENANT_ID in source.columns and self._has_tenants(source):
                verdict = self._confine(block, frozenset({(None, (source.ref(TENANT_ID),))}), None)
                proven = (self._holds(verdict.signs, sign) and all(map(_is_never_shared, sign[1])) for sign in entering)
                if not verdict.found and any(proven):
                    return verdict
        return None

    def _confine(self, block: Block, signs: Signs, partner: Source | None, force: bool = True) -> _BlockVerdict:
        """Confines the sources in turn. With `force`, one that cannot be is reported, and then taken as confined."""
        waiting = [source for source in block.sources if self._has_tenants(source)]
        found: list[Mixing] = []
        while waiting:
            attempts = []
            for source in waiting:
                attempts.append((source, self._source(source, signs, partner)))
                if not attempts[-1][1].found:
                    break
            # Of those that fail, a subquery that the tenant has reached knows best what is wrong.
            source, verdict = min(attempts, key=lambda each: (bool(each[1].found), not self._ports_of(each[0], signs)))
            if verdict.found and not force:
                break
            waiting.remove(source)
            signs |= verdict.signs
            found += verdict.found
            if (partner is None or partner.block is not block) and source in block.solid:
                partner = source if isinstance(source, Occurrence) or TENANT_ID in source.columns else partner
        return _BlockVerdict(signs, found)

    def _has_tenants(self, source: Source) -> bool:
        if isinstance(source, Derived):
            return any(self._has_tenants(inner) for branch in source.branches for inner in branch.sources)
        if isinstance(source, Recursion):
            return source.first_branch in self._recursions
        return isinstance(source, Occurrence) and bool(source.table.tenant_columns)

    def _source(self, source: Source, signs: Signs, partner: Source | None) -> _BlockVerdict:
        signs |= self._own_or_shared(source, signs)
        if isinstance(source, Derived):
            return self._subquery(source, signs, partner)
        if isinstance(source, Occurrence):
            own = _signs_of(source)
            is_confined = any(self._holds(signs, sign) for sign in own)
        else:
            assert isinstance(source, Recursion)
            needed, assumed = self._recursions[source.first_branch]
            own = _signs_at(source, assumed)
            is_confined = needed <= self._ports_of(source, signs)
        return _BlockVerdict(own, [] if is_confined else [mixings.unmatched(source, partner)])

    def _own_or_shared(self, source: Source, signs: Signs) -> Signs:
        """The source's columns that a condition lets be only the tenant or null, where null means a shared row."""
        return frozenset(
            (None, (each.column,))
            for each in source.block.or_nulls
            if each.column.source is source
            and (each.other is None or self._holds(signs, (None, (each.other,))))
            and not any(map(_may_mix_under_null, source.occurrences()))
        )

    def _subquery(self, source: Derived, signs: Signs, partner: Source | None) -> _BlockVerdict:
        ports = self._ports_of(source, signs)
        inner_partner = partner if source.sees_its_block or source.operation else None
        if source.is_recursive:
            given, found = self._recursive(source, frozenset(), signs, inner_partner)
            for port in sorted(ports, key=lambda port: (port[0] is None, port[1])):
                if found:
                    given, found = self._recursive(source, frozenset({port}), signs, inner_partner)
        else:
            verdicts = {branch: self.block(branch, ports, signs, inner_partner) for branch in source.branches}
            given = frozenset.intersection(*(self._given(each, verdicts[each]) for each in source.giving_branches))
            found = [mixing for verdict in verdicts.values() for mixing in verdict.found]
        kinds = {kind for read in source.occurrences() for kind, _ in read.table.tenant_signs()}
        if found and partner and not inner_partner and kinds.isdisjoint(kind for kind, _ in ports):
            found = [mixings.unmatched(source, partner)]
        return _BlockVerdict(_signs_at(source, given), found)

    def _recursive(
        self, cte: Derived, ports: Ports, signs: Signs, partner: Source | None
    ) -> tuple[Ports, list[Mixing]]:
        """A recursive CTE's signs, by induction: assume the first branch's, and keep those that a step gives again."""
        first, step = cte.branches
        start = self.block(first, ports, signs, partner)
        assumed = self._given(first, start)
        while True:
            self._recursions[first] = (ports, assumed)
            verdict = self.block(step, ports, signs, partner)
            del self._recursions[first]
            kept = assumed & self._given(step, verdict)
            if kept == assumed:
                return kept, start.found + verdict.found
            assumed = kept

    def _given(self, block: Block, verdict: _BlockVerdict) -> Ports:
        ports = self._ports(verdict.signs, [term if isinstance(term, Ref | Merged) else None for term in block.outputs])
        picked = self._ports(verdict.signs, [t.argument if isinstance(t, Picked) else None for t in block.outputs])
        return ports | {port for port in picked if len(port[1]) == 1}

    def _ports_of(self, source: Source, signs: Signs) -> Ports:
        return self._ports(signs, [Ref(source, place) if kind else None for place, kind in enumerate(source.types)])

    def _ports(self, signs: Signs, terms: Iterable[Term | None]) -> Ports:
        """The places of those terms that make up a sign."""
        numbered = list(enumerate(terms))
        ports: set[Port] = set()
        for kind, known in signs:
            choices = [[place for place, term in numbered if term in same] for same in map(self._graph.beside, known)]
            ports.update((kind, places) for places in itertools.product(*choices))
        return frozenset(ports)

    def _holds(self, signs: Signs, sign: Sign) -> bool:
        kind, terms = sign
        return any(
            kind == known_kind
            and all(term in self._graph.beside(each) for each, term in zip(known, terms, strict=True))
            for known_kind, known in signs
        )


def gives_tenant_as_stored(top: Block) -> bool:
    """Whether the output tenant_id has the type in which the tables hold it."""
    stored = {read.ref(TENANT_ID).type for read in top.occurrences() if read.table.tenant_columns}
    return TENANT_ID in top.columns and stored == {top.outputs[top.columns.index(TENANT_ID)].type}


def _signs_of(read: Occurrence) -> Signs:
    return frozenset((kind, tuple(map(read.ref, names))) for kind, names in read.table.tenant_signs())


def _may_mix_under_null(read: Occurrence) -> bool:
    """Whether a row with a null tenant may be made of tenants' rows, as in a target that is `across_tenants`."""
    table = read.table
    return bool(table.tenant_columns) and not table.has_shared_rows and not table.is_never_null(TENANT_ID)


def _is_never_shared(term: Term) -> bool:
    return is_present(term, lambda read, _: not read.table.has_shared_rows)


def _signs_at(source: Source, ports: Ports) -> Signs:
    return frozenset((kind, tuple(Ref(source, place) for place in places)) for kind, places in ports)
