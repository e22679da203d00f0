"""Which of a SELECT's columns tell its rows apart.

Take two rows that agree on some columns, with null equal to null. Keys and equalities say on what else they agree. If
that is the row of each source, or all that the SELECT groups by, the two are one row.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from sqlglot import exp

from kdscdc.lineage.indexing import is_short
from kdscdc.lineage.parsing.functions import gives_a_set
from kdscdc.lineage.parsing.syntax import is_query, members
from kdscdc.lineage.resolving.context import Statement
from kdscdc.lineage.resolving.model import (
    UNTYPED,
    Block,
    Computed,
    Derived,
    Equality,
    Gatherer,
    Occurrence,
    Ref,
    Source,
    Term,
)
from kdscdc.lineage.resolving.terms import copied_columns, gives_shared_rows, without_cast
from kdscdc.lineage.results import Keys
from kdscdc.lineage.rewriting.tie_breakers import is_aggregate
from kdscdc.lineage.tables import TENANT_ID, lacks_equality

_SOURCE_DATABASE = "source_database"
"""A SELECT sees one at a time, so all its rows agree on it."""
_LONGEST_KEY = 16
_LONGEST_SCOPE = 6


def derive_keys(top: Block, bound: Statement) -> Keys:
    """The smallest key, of identifiers where there is a choice, and of the earlier among equal columns."""
    places = [place for place, name in enumerate(top.columns) if name != _SOURCE_DATABASE]
    places.sort(key=lambda place: _rank(top.columns[place], top.outputs[place]))
    enough = bisect_left(range(len(places) + 1), True, key=lambda n: _is_unique(top, frozenset(places[:n]), bound))
    key = frozenset(places[:enough] if enough <= len(places) else ())
    for place in reversed(places):
        if place in key and _is_unique(top, key - {place}, bound):
            key -= {place}
    names = tuple(top.columns[place] for place in sorted(key)) if len(key) <= _LONGEST_KEY else ()
    comparable = [place for place in places if _can_be_a_scope(top.outputs[place])]
    if enough > len(places) and all(_is_a_tenant(top.outputs[place]) for place in comparable):
        # Nothing finds less than a tenant's rows. To aim at more has `check` say so.
        comparable = places
    return Keys(
        key=names,
        aim=names or tuple(top.columns[place] for place in sorted(comparable[:_LONGEST_SCOPE])),
        identifiers=frozenset(top.columns[place] for place in places if _is_identifier(top.outputs[place])),
        has_shared_rows=gives_shared_rows(top),
    )


def determined_by(block: Block, bound: Statement, sources: Collection[Source]) -> set[Source]:
    """The items of FROM of which a joined row can have only one row, given its rows of these."""
    agreement = _Agreement(block, bound, set(), set(sources))
    agreement.spread()
    return agreement.sources


def _rank(name: str, term: Term) -> tuple[bool, ...]:
    """How gladly a column is taken into a key. Lower is better."""
    is_of_a_key = any(each.name in read.table.key for read, each in copied_columns(term))
    is_identifier = _is_identifier(term)
    return not is_identifier, not (is_identifier and is_of_a_key), name != TENANT_ID, not is_short(term.type or "")


def _is_identifier(term: Term) -> bool:
    copied = copied_columns(without_cast(term))
    return bool(copied) and all(read.table.is_identifier(each.name) for read, each in copied)


def _is_a_tenant(term: Term) -> bool:
    return any(each.name in read.table.tenant_columns for read, each in copied_columns(term))


def _can_be_a_scope(term: Term) -> bool:
    is_constant = isinstance(term, Computed) and not term.arguments
    return isinstance(term, Ref | Computed) and bool(term.type) and not is_constant and not lacks_equality(term.type)


@lru_cache(256)
def _is_unique(block: Block, places: frozenset[int], bound: Statement) -> bool:
    """Whether no two rows of the block agree on the outputs in these places."""
    node = bound.queries[block]
    if _gives_one_row(node):
        return True
    if any(each.gatherer is Gatherer.GROUPING_SETS for each in block.partitionings):
        return False
    agreement = _Agreement(block, bound, {block.outputs[place] for place in places})
    agreement.spread()
    if isinstance(node, exp.SetOperation):
        return bool(node.args.get("distinct")) and all(map(agreement.covers, block.outputs))
    if not isinstance(node, exp.Select):
        return False
    distinct = node.args.get("distinct")
    if distinct and not distinct.args.get("on") and all(map(agreement.covers, block.outputs)):
        return True
    own_parts = [part for each in _outputs_and_order(node) for part in each.walk(prune=is_query)]
    if any(map(gives_a_set, own_parts)):
        return False
    if any(each.gatherer is Gatherer.DISTINCT_ON and agreement.covers_all(each.terms) for each in block.partitionings):
        return True
    if node.args.get("group") or node.args.get("having") or any(map(is_aggregate, own_parts)):
        return agreement.covers_all(block.grouped_by) or agreement.is_of_one_row
    return agreement.is_of_one_row


def _gives_one_row(node: exp.Expr) -> bool:
    limit = node.args.get("limit")
    return isinstance(limit, exp.Limit) and limit.expression == exp.Literal.number(1)


def _outputs_and_order(select: exp.Select) -> list[exp.Expr]:
    return [*select.expressions, *filter(None, [select.args.get("order")])]


@dataclass
class _Agreement:
    """What two joined rows of a block agree on."""

    block: Block
    bound: Statement
    terms: set[Term]
    sources: set[Source] = field(default_factory=set)
    """Those of which both have the same row, or both have none."""

    @property
    def is_of_one_row(self) -> bool:
        return self.sources >= set(self.block.joined)

    def covers(self, term: Term) -> bool:
        if term in self.terms:
            return True
        if isinstance(term, Ref):
            source = term.source
            is_constant = (
                isinstance(source, Occurrence) and term.name == _SOURCE_DATABASE and source in self.block.solid
            )
            # A column of an outer SELECT is a constant here too.
            return source in self.sources or source.block is not self.block or is_constant
        return isinstance(term, Computed) and self.covers_all(term.arguments)

    def covers_all(self, terms: Collection[Term]) -> bool:
        return all(map(self.covers, terms))

    def spread(self) -> None:
        alike, size = list(self._written_alike()), -1
        while size < (size := len(self.terms) + len(self.sources)):
            holding = ((each.left, each.right) for each in self.block.equalities if self._holds(each))
            for pair in (*alike, *holding):
                self.terms.update(pair if any(map(self.covers, pair)) else ())
            self.terms.update([without_cast(term) for term in self.terms])
            for source in self.block.joined:
                self.terms.update(self._following_from_the_tenant(source))
                if source not in self.sources and self._has_same_row(source):
                    self.sources.add(source)

    def _written_alike(self) -> Iterator[tuple[Term, Term]]:
        """Each item of GROUP BY or DISTINCT ON, with an output that repeats it. Their terms may be unknown ones."""
        select = self.bound.queries[self.block]
        if not isinstance(select, exp.Select) or len(select.expressions) != len(self.block.outputs):
            return
        group, distinct = select.args.get("group"), select.args.get("distinct")
        items = [each for item in (group.expressions if group else ()) for each in members(item)]
        items += members(distinct.args["on"]) if distinct and distinct.args.get("on") else []
        clauses = self.bound.clauses[self.block]
        for node, output in zip(select.expressions, self.block.outputs, strict=True):
            for item in items:
                is_alike = not isinstance(item, exp.Column | exp.Literal) and item.unnest() == node.unalias().unnest()
                if is_alike and (term := clauses.known_term(item)):
                    yield term, output

    def _holds(self, equality: Equality) -> bool:
        """Whether both rows meet the equality, or an outer join has padded both."""
        left, right = equality.left, equality.right
        if not (left.type and right.type and (left.type == right.type or UNTYPED in (left.type, right.type))):
            return False
        if equality.kept:
            return equality.kept <= self.sources
        padded_together = all(isinstance(each, Ref) and each.source in equality.filtered for each in (left, right))
        return padded_together or not equality.filtered.isdisjoint(self.block.solid)

    def _following_from_the_tenant(self, source: Source) -> list[Ref]:
        if isinstance(source, Occurrence) and any(self.covers(source.ref(n)) for n in source.table.tenant_columns):
            names = (*source.table.tenant_columns, *source.table.per_tenant)
            return [source.ref(name) for name in names if name in source.columns]
        return []

    def _has_same_row(self, source: Source) -> bool:
        # Otherwise a padded row could pass for a real one whose key is null.
        joins = (each for each in self.bound.joins if each.block is self.block and source in each.padded)
        is_padded_alike = all(each.kept and each.kept <= self.sources for each in joins)
        if isinstance(source, Occurrence):
            key = source.table.unique_key
            is_told_apart = is_padded_alike or any(map(source.table.is_never_null, key))
            return bool(key) and is_told_apart and self.covers_all([source.ref(name) for name in key])
        if not isinstance(source, Derived) or source.operation or not is_padded_alike:
            return False
        if source.sees_its_block and not self.sources >= set(self.block.joined[: self.block.joined.index(source)]):
            return False
        places = [place for place in range(len(source.columns)) if self.covers(Ref(source, place))]
        return _is_unique(source.branches[0], frozenset(places), self.bound)
