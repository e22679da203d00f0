"""The joins of a column to the whole key of a table, and which of them nothing yet holds inside the tenant."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from kdscdc.lineage.confining.owners import holds_a_key, is_along_a_route, pairs_by_sources, reads_behind
from kdscdc.lineage.confining.signs import Signs
from kdscdc.lineage.resolving.context import JoinClause, Statement
from kdscdc.lineage.resolving.model import Block, Derived, Equality, Occurrence, Ref, Source
from kdscdc.lineage.resolving.terms import (
    copied_columns,
    gives_no_null,
    has_shared_rows,
    has_tenants,
    is_never_null,
    without_cast,
)
from kdscdc.lineage.tables import KnownTable

KeyColumns = tuple[KnownTable, tuple[str, ...]]
"""Columns of a table that hold a whole key: its own, or that of a table into which it points."""


@dataclass(frozen=True, eq=False)
class Clause:
    """Where equalities stand: in a join, in an IN with its subquery, or else in the block's WHERE."""

    block: Block
    equalities: Sequence[Equality]
    join: JoinClause | None = None
    subquery: Derived | None = None

    def sees(self, source: Source) -> bool:
        """Whether a source can be named here."""
        if source.block is not self.block:
            return self.block in source.block.blocks()
        return not self.join or source in self.join.left.sources | self.join.right.sources


@dataclass(frozen=True, eq=False)
class Match:
    """Columns of one source that a clause matches to columns of another. Those of one side hold a whole key."""

    clause: Clause
    own: tuple[Ref, ...]
    other: tuple[Ref, ...]

    @property
    def turned(self) -> "Match":
        return replace(self, own=self.other, other=self.own)

    def found_by(self, source: Source) -> frozenset[int]:
        """The places of the source's matched columns, if its rows count for nothing without a partner."""
        is_filtered = source in self.clause.equalities[0].filtered
        return frozenset(each.place for each in (*self.own, *self.other) if each.source is source and is_filtered)


@dataclass(frozen=True, eq=False)
class Hold:
    """Two sources that must have one tenant, by a condition in the clause of the first match."""

    way: tuple[Match, ...]
    """From one to the other. Any sources between them are shared, or have shared rows."""
    held: Source
    """The end that must have the other's tenant, or be a shared row."""

    @property
    def ends(self) -> tuple[Source, Source]:
        return self.way[0].own[0].source, self.way[-1].other[0].source

    @property
    def holder(self) -> Source:
        return self.ends[self.ends[0] is self.held]

    @property
    def meets_shared_rows(self) -> bool:
        return any(map(has_shared_rows, self.ends))

    def found_by(self, end: Source) -> frozenset[int]:
        """As `Match.found_by`. The rows that a link to a shared row finds are of all tenants, so none are named."""
        return frozenset() if self.meets_shared_rows else self.way[0].found_by(end)


def needed_holds(top: Block, bound: Statement, signs: Signs) -> list[Hold]:
    clauses = [clause for block in top.blocks() for clause in _clauses(block, bound)]
    tables = dict.fromkeys(read.table for read in top.occurrences())
    keys = [(table, table.row_key or table.unique_key) for table in tables]
    # To match a column that the SELECT joins to a key is to match that key.
    on_keys = (match for clause in clauses for match in _matches(clause, keys) if has_tenants(match.other[0].source))
    keys += [(read.table, names) for match in on_keys for read, names in reads_behind(match.own).items()]
    keys += signs.links.values()
    matches = [match for clause in clauses for match in _matches(clause, keys)]
    ways_on = [*matches, *(match for clause in clauses for match in _route_matches(clause))]
    holds: list[Hold] = []
    for match in matches:
        if has_shared_rows(match.own[0].source) or has_shared_rows(match.other[0].source):
            holds += _with_shared_rows(match, ways_on)
        elif has_tenants(match.own[0].source):
            holds += _leading_on(match, ways_on)
        elif has_tenants(match.other[0].source):
            holds += _leading_on(match.turned, ways_on)
    return [hold for hold in holds if not _is_held(hold, signs)]


def _clauses(block: Block, bound: Statement) -> Iterator[Clause]:
    joins = [join for join in bound.joins if join.block is block]
    yield from (Clause(block, join.equalities, join) for join in joins)
    in_joins = {id(each) for join in joins for each in join.equalities}
    yield Clause(block, [each for each in block.equalities if id(each) not in in_joins])
    by_subquery: dict[Source, list[Equality]] = defaultdict(list)
    for each in block.memberships:
        # Otherwise any tenant's null changes the answer at the source.
        if each.null_is_false or (is_never_null(each.value) and gives_no_null(each.column)):
            by_subquery[each.column.source].append(Equality(each.value, each.column, frozenset({each.column.source})))
    yield from (Clause(block, pairs, subquery=each) for each, pairs in by_subquery.items() if isinstance(each, Derived))


def _matches(clause: Clause, keys: Collection[KeyColumns]) -> Iterator[Match]:
    """A match for each two sources that the clause joins on the first of these keys, unless along a route."""
    for pairs in pairs_by_sources(clause.equalities):
        if not is_along_a_route(pairs):
            both_ways = (pairs, [(right, left) for left, right in pairs])
            found = (match for key in keys for each in both_ways for match in _on_key(clause, each, key))
            yield from itertools.islice(found, 1)


def _on_key(clause: Clause, pairs: Sequence[tuple[Ref, Ref]], key: KeyColumns) -> Iterator[Match]:
    table, names = key
    # The tenants' own table is joined by the route, or not at all.
    if set(names) <= set(table.tenant_columns):
        return
    by_read: dict[Occurrence, dict[str, tuple[Ref, Ref]]] = defaultdict(dict)
    for pair in pairs:
        for read, column in copied_columns(pair[1]):
            by_read[read][column.name] = pair
    for read, by_name in by_read.items():
        if read.table is table and by_name.keys() >= set(names):
            own, other = zip(*map(by_name.__getitem__, names), strict=True)
            if reads_behind(own):
                yield Match(clause, own, other)


def _route_matches(clause: Clause) -> Iterator[Match]:
    for pairs in filter(is_along_a_route, pairs_by_sources(clause.equalities)):
        yield Match(clause, tuple(own for own, _ in pairs), tuple(other for _, other in pairs))


def _with_shared_rows(match: Match, matches: Sequence[Match]) -> list[Hold]:
    """The holds for a match in which a side may be a shared row, and so does not tell the tenant.

    What the clause filters is held to a row that does. If there is none, a row is held to the one that points to it.
    """
    filtered = [each for each in (match, match.turned) if each.found_by(each.own[0].source)]
    holds = [hold for each in filtered if has_tenants(each.own[0].source) for hold in _leading_on(each, matches)]
    if holds:
        return [replace(hold, way=(match,)) if len(hold.way) == 1 else hold for hold in holds]
    for each in filtered:
        if holds_a_key(each.own) and has_tenants(each.own[0].source) and has_shared_rows(each.other[0].source):
            return [Hold((each.turned,), each.own[0].source)]
    return []


def _leading_on(first: Match, matches: Sequence[Match]) -> Iterator[Hold]:
    """The holds that start with a match. From a shared row, they lead to the rows without which that is not there."""
    ways: list[tuple[Match, ...]] = [(first,)]
    held = first.own[0].source
    seen = {held, first.other[0].source}
    for way in ways:
        reached = way[-1].other
        source = reached[0].source
        if has_tenants(source) and not has_shared_rows(source):
            if len(way) == 1 or first.clause.sees(source):
                yield Hold(way, held)
            elif first.clause.block.solid >= {held, source} and any(map(has_shared_rows, seen)):
                yield Hold((replace(first, clause=replace(first.clause, join=None)), *way[1:]), held)
            continue
        behind = reads_behind(reached)
        shared = {source, *(behind if len(behind) == 1 else ())}
        for match in (each for either in matches for each in (either, either.turned)):
            start, end = match.own[0].source, match.other[0].source
            is_of_one_row = start in shared and reads_behind([*reached, *match.own])
            if is_of_one_row and match.found_by(start) and end not in seen:
                seen.add(end)
                ways.append((*way, match))


def _is_held(hold: Hold, signs: Signs) -> bool:
    own, other = signs.tenants_of(hold.held), signs.tenants_of(hold.holder)
    pairs = ({without_cast(each.left), without_cast(each.right)} for each in hold.way[0].clause.equalities)
    is_written_there = any(pair.intersection(own) and pair.intersection(other) for pair in pairs)
    tenant = signs.equal_to(other)
    if is_written_there or tenant.intersection(own) or signs.equal_to(own).intersection(other):
        return True
    if hold.meets_shared_rows and (subquery := hold.way[0].clause.subquery):
        inner = subquery.branches[0]
        return any(each.other in other for each in inner.or_nulls) or any(e.right in other for e in inner.equalities)
    return any(each.column in own and each.other in (None, *tenant) for each in hold.held.block.or_nulls)
