"""Adds the tenant's column and the conditions that a SELECT lacks, in steps, reading the text anew after each."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from sqlglot import exp

from kdscdc.lineage.confining.links import can_be_watched, links_of
from kdscdc.lineage.confining.matches import Hold, needed_holds
from kdscdc.lineage.confining.signs import Signs
from kdscdc.lineage.confining.tenant_column import NoTenantError, Tenant, TenantColumns
from kdscdc.lineage.graph import Graph
from kdscdc.lineage.parsing.brackets import Brackets
from kdscdc.lineage.parsing.syntax import Edit, NotUnderstoodError, edited, parse, span_of
from kdscdc.lineage.resolving.binding import bind
from kdscdc.lineage.resolving.context import JoinClause
from kdscdc.lineage.resolving.model import Derived
from kdscdc.lineage.resolving.terms import has_shared_rows
from kdscdc.lineage.results import Link
from kdscdc.lineage.rewriting.grouping import with_dependent_columns
from kdscdc.lineage.tables import TENANT_ID, KnownTable, quoted
from kdscdc.lineage.tenancy import find_mixings

_CANNOT_BE_WRITTEN = (NoTenantError, NotUnderstoodError)
_STEPS_A_HOLD = 3
"""The tenant's column for each side, and then the condition."""


def confined(text: str, tables: Mapping[str, KnownTable]) -> tuple[str, tuple[Link, ...]]:
    """The text with all that may be added, and the links that are then held. One that needs nothing stays as it is."""
    select = _Confining(text, tables)
    if not find_mixings(select.graph):
        return text, ()
    select, links = _with_all_edits(select)
    if any(read.table.other_links for read in select.top.occurrences()) and find_mixings(select.graph):
        gathered_by: set[Link] = set()
        select, links = _with_all_edits(_Confining(text, tables, gathered_by))
        links += sorted(gathered_by, key=str)
    # A subquery of a grouped SELECT may now name the tenant of a table that is grouped by its key.
    keyed = {name: table for name, table in tables.items() if table.unique_key}
    return with_dependent_columns(select.text, keyed), tuple(dict.fromkeys(links))


def _with_all_edits(select: "_Confining") -> tuple["_Confining", list[Link]]:
    holds = select.holds()
    if TENANT_ID not in select.top.columns:
        with suppress(*_CANNOT_BE_WRITTEN):
            select = select.after(select.columns.adding(select.top, TENANT_ID))
    for _ in range(_STEPS_A_HOLD * len(holds)):
        if not (edits := select.next_step()):
            break
        select = select.after(edits)
    return select, [link for hold in holds for link in links_of(hold)]


class _Confining:
    """A SELECT on its way to being confined."""

    def __init__(self, text: str, tables: Mapping[str, KnownTable], gathered_by: set[Link] | None = None) -> None:
        self.text, self._gathered_by = text, gathered_by
        self.top, self._bound = bind(parse(text), tables)
        self.graph = Graph(self.top)
        self._signs = Signs(self.graph, gathered_by)
        self.columns = TenantColumns(text, self._bound, self._signs)

    def after(self, edits: tuple[Edit, ...]) -> "_Confining":
        return _Confining(edited(self.text, dict.fromkeys(edits)), self._bound.tables, self._gathered_by)

    def holds(self) -> list[Hold]:
        return list(filter(can_be_watched, needed_holds(self.top, self._bound, self._signs)))

    def next_step(self) -> tuple[Edit, ...]:
        """A condition for each clause that can have one now, or else one subquery's tenant column.

        The proof will name any hold that cannot be written.
        """
        conditions: list[Edit] = []
        columns: tuple[Edit, ...] = ()
        for hold in self.holds():
            with suppress(*_CANNOT_BE_WRITTEN):
                if subquery := hold.way[0].clause.subquery:
                    columns = columns or self._in_subquery(hold, subquery)
                    continue
                own, other = (self.columns.of(end, hold.found_by(end)) for end in (hold.held, hold.holder))
                if own.name != other.name and _has_only_using(hold):
                    ends = (hold.held, hold.holder)
                    own, other = (self.columns.of(end, hold.found_by(end), for_using=True) for end in ends)
                if own.edits or other.edits:
                    columns = columns or own.edits or other.edits
                    continue
                edits = list(self._condition(hold, own, other))
                if {each[0] for each in edits}.isdisjoint(each[0] for each in conditions):
                    conditions += edits
        return tuple(conditions) or columns

    def _in_subquery(self, hold: Hold, subquery: Derived) -> tuple[Edit, ...]:
        """The edits that make `a in (select b ...)` compare the tenants too."""
        if subquery not in hold.ends:
            raise NoTenantError
        outer, linked = self.columns.of(hold.ends[hold.ends[0] is subquery]), hold.found_by(subquery)
        if outer.edits:
            return outer.edits
        test = self._bound.queries[subquery.branches[0]].find_ancestor(exp.In, exp.EQ, exp.NEQ)
        assert test
        start, end = span_of(value := test.this.unnest())
        if hold.meets_shared_rows:
            return self._around_subquery(hold, subquery, outer, Brackets(self.text).next_pair(end))
        wider = [(start, start, "("), (end, end, f", {outer.sql})")]
        if isinstance(value, exp.Tuple):
            wider = [(last := span_of(value.expressions[-1])[1], last, f", {outer.sql}")]
        return (*wider, *self.columns.adding(subquery.branches[0], "_tenant", linked))

    def _around_subquery(self, hold: Hold, subquery: Derived, outer: Tenant, span: tuple[int, int]) -> tuple[Edit, ...]:
        """The edits that filter the rows of `in (select ...)` by their tenant. A comparison of rows would miss null."""
        start, end = span
        columns = ", ".join(f"_in{place}" for place in range(len(subquery.columns)))
        after = f") as _in ({columns}, _tenant) where {_same_tenant(hold, '_in._tenant', outer.sql)}"
        tenant = self.columns.adding(subquery.branches[0], "_tenant")
        return ((start, start, f"select {columns} from ("), *tenant, (end, end, after))

    def _condition(self, hold: Hold, own: Tenant, other: Tenant) -> Iterator[Edit]:
        clause = hold.way[0].clause
        join, condition = clause.join, _same_tenant(hold, own.sql, other.sql)
        if join and (on := join.node.args.get("on")):
            yield from _and(on, condition)
        elif join and own.name == other.name and not has_shared_rows(hold.held) and _can_use(join, own.name):
            yield (place := span_of(join.node)[1] - len(")")), place, f", {quoted(own.name)}"
        elif join and clause.equalities[0].filtered.isdisjoint(clause.block.solid):
            raise NoTenantError
        elif where := (select := self._bound.queries[clause.block]).args.get("where"):
            yield from _and(where.this, condition)
        else:
            place = Brackets(self.text).clause(span_of(select.expressions[0].unalias())[0], "where")[0]
            yield place, place, f" where {condition} "


def _same_tenant(hold: Hold, held: str, holder: str) -> str:
    return f"({held} = {holder} or {held} is null)" if has_shared_rows(hold.held) else f"{held} = {holder}"


def _has_only_using(hold: Hold) -> bool:
    """Whether it is an outer join with USING, for which a condition in WHERE cannot stand."""
    clause = hold.way[0].clause
    has_using = clause.join and clause.join.node.args.get("using")
    return bool(has_using and clause.equalities[0].filtered.isdisjoint(clause.block.solid))


def _can_use(join: JoinClause, name: str) -> bool:
    """Whether the column can be added to the join's USING."""
    counts = {[each for each, _ in side.row.columns].count(name) for side in (join.left, join.right)}
    return bool(join.node.args.get("using")) and counts == {1}


def _and(node: exp.Expr, condition: str) -> Iterator[Edit]:
    start, end = span_of(node)
    yield start, start, "("
    yield end, end, f") and {condition}"
