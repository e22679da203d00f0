"""Makes a SELECT give its rows' tenant.

What gathers its rows gathers by the tenant too from then on. That is allowed only where it parts no group: where the
group has one tenant anyway, or is found by a link, which is taken to stay inside the tenant.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from kdscdc.lineage.confining.owners import owners
from kdscdc.lineage.confining.signs import Signs
from kdscdc.lineage.parsing.brackets import Brackets
from kdscdc.lineage.parsing.syntax import Edit, is_query, members, name_of, span_of, stands_for_table
from kdscdc.lineage.resolving.context import Statement
from kdscdc.lineage.resolving.model import Block, Derived, Gatherer, Occurrence, Recursion, Ref, Source, Term
from kdscdc.lineage.resolving.terms import gives_shared_rows, has_shared_rows, without_cast
from kdscdc.lineage.rewriting.tie_breakers import is_aggregate
from kdscdc.lineage.tables import TENANT_ID, quoted

_SPARE_NAME = "_tenant"


class NoTenantError(Exception):
    """The rows have no one tenant, or the text has no place for it."""


@dataclass(frozen=True)
class Tenant:
    sql: str
    name: str = ""
    """Of the column, if it is one."""
    edits: tuple[Edit, ...] = ()
    """What must be done first."""


class TenantColumns:
    """`linked` is always the places of the columns by which a link finds the rows, if one does."""

    def __init__(self, text: str, bound: Statement, signs: Signs) -> None:
        self._bound, self._signs, self._brackets = bound, signs, Brackets(text)
        self._widening: set[Block] = set()

    def of(self, source: Source, linked: Collection[int] = (), *, for_using: bool = False) -> Tenant:
        """The tenant of a source's row, as the block that reads it can name it. For USING, it must be `tenant_id`."""
        if isinstance(source, Occurrence) and source.table.tenant_columns:
            return _column(source, TENANT_ID)
        if not isinstance(source, Derived | Recursion) or source.alias == Derived.UNNAMED:
            raise NoTenantError
        body = self._body_of(source)
        if given := [each for each in self._signs.tenants_of(source) if each.name == TENANT_ID or not for_using]:
            edits = self._editing(body, linked, None) if isinstance(source, Derived) else ()
            return _column(source, given[0].name, tuple(edits))
        is_free = self._reads_tenant_from_tables_only if for_using else TENANT_ID not in self._bare_names
        name = TENANT_ID if is_free and TENANT_ID not in source.columns else _SPARE_NAME
        if for_using and name != TENANT_ID:
            raise NoTenantError
        return _column(source, name, () if body in self._widening else self.adding(body, name, linked))

    def adding(self, block: Block, name: str, linked: Collection[int] = ()) -> tuple[Edit, ...]:
        """The edits that give a block the tenant as its last column, which no star over it then shows."""
        self._widening.add(block)
        try:
            return (*self._hiding(block), *self._editing(block, linked, name))
        finally:
            self._widening.remove(block)

    def _editing(self, block: Block, linked: Collection[int], name: str | None) -> Iterator[Edit]:
        """The edits that make a block gather by the tenant, and add that as a column if there is a `name` for it."""
        node = self._bound.queries[block]
        if isinstance(node, exp.SetOperation) and isinstance(both := block.sources[0], Derived):
            merges_rows = node.args.get("distinct") or both.operation != "union"
            kinds = {kind for kind, _ in self._signs.of(both)}
            if name and len(both.branches) < 2:
                raise NoTenantError
            if name and merges_rows and not (linked or self._signs.rely_on(kinds) or self._keeps_tenants_apart(block)):
                raise NoTenantError
            # A shared row would no longer equal a tenant's.
            is_parted = merges_rows and any(map(gives_shared_rows, both.branches))
            if name and is_parted and not frozenset.intersection(*map(self._signs.given_by, both.branches)):
                raise NoTenantError
            for branch in both.branches:
                yield from self._editing(branch, linked, name)
        elif isinstance(node, exp.Select) and node.expressions and not stands_for_table(node.expressions[0]):
            yield from self._editing_select(block, node, [without_cast(block.outputs[each]) for each in linked], name)
        elif name:
            raise NoTenantError

    def _keeps_tenants_apart(self, union: Block) -> bool:
        """Whether each branch has labels of its own, such as `'invoice' as kind`, and outputs that tell the tenant."""
        branches = self._united(union)
        selects = [self._bound.queries[each] for each in branches]
        if not all(isinstance(each, exp.Select) and not each.is_star for each in selects):
            return False
        columns = zip(*(map(_label, each.expressions) for each in selects), strict=False)
        labels = set(zip(*(column for column in columns if None not in column), strict=True))
        return len(labels) == len(branches) and all(
            self._signs.tell_the_tenant(each, each.outputs) for each in branches
        )

    def _united(self, block: Block) -> list[Block]:
        """The branches of a UNION, and of those in it."""
        if isinstance(self._bound.queries[block], exp.Union) and isinstance(both := block.sources[0], Derived):
            return [each for branch in both.branches for each in self._united(branch)]
        return [block]

    def _editing_select(self, block: Block, select: exp.Select, linked: list[Term], name: str | None) -> Iterator[Edit]:
        def has_one_tenant(terms: Collection[Term]) -> bool:
            is_by_link = bool(linked) and self._signs.equal_to(terms).issuperset(linked)
            return is_by_link or self._signs.tell_the_tenant(block, terms)

        tenant, first = self._of_every_row(block, linked), span_of(select.expressions[0].unalias())[0]
        telling = (each for each in block.joined if not has_shared_rows(each) or each in owners(block, block.solid))
        tenants = {column for source in telling for column in self._signs.tenants_of(source)}
        places = [
            place
            for terms, starts in self._partitions(block, select)
            if tenants.isdisjoint(terms) and has_one_tenant(terms)
            for place in starts
        ]
        yield from tenant.edits
        yield from ((place, place, f"{tenant.sql}, ") for place in places)
        if not (name or places):
            return
        group, distinct = select.args.get("group"), select.args.get("distinct")
        if name and distinct and not distinct.args.get("on") and not has_one_tenant(block.outputs):
            raise NoTenantError
        if group or select.args.get("having") or any(map(is_aggregate, _own_parts(select))):
            if not (group and group.args.get("all") is None and has_one_tenant(_in_every_group(block))):
                raise NoTenantError
            yield (place := self._brackets.clause(first, "group by")[1]), place, f" {tenant.sql},"
        if name:
            yield (place := self._brackets.clause(first, "from")[0]), place, f", {tenant.sql} as {quoted(name)} "

    def _partitions(self, block: Block, select: exp.Select) -> Iterator[tuple[list[Term], list[int]]]:
        """The terms of each PARTITION BY and DISTINCT ON, with the places at which one more must be put."""
        clauses = self._bound.clauses[block]
        for window in _own_parts(select):
            if isinstance(window, exp.Window) and (items := window.args.get("partition_by")):
                yield list(map(clauses.term, items)), [span_of(items[0])[0]]
        if (distinct := select.args.get("distinct")) and (on := distinct.args.get("on")):
            order = select.args.get("order")
            firsts = [members(on)[0], *([order.expressions[0].this] if order else [])]
            yield list(map(clauses.sort_term, members(on))), [span_of(each)[0] for each in firsts]

    def _of_every_row(self, block: Block, linked: list[Term]) -> Tenant:
        """The tenant of a block's joined rows, from a source that no outer join can leave out."""
        for join in (each for each in block.full_joins if each in block.solid):
            left, right = (self._of_any(block, side, []) for side in (join.left, join.right))
            return Tenant(f"coalesce({left.sql}, {right.sql})", edits=left.edits + right.edits)
        return self._of_any(block, block.solid, linked)

    def _of_any(self, block: Block, solid: Collection[object], linked: list[Term]) -> Tenant:
        for source in sorted(owners(block, solid), key=lambda each: not self._signs.tenants_of(each)):
            own = [each.place for each in linked if isinstance(each, Ref) and each.source is source]
            try:
                return self.of(source, own if len(own) == len(linked) else ())
            except NoTenantError:
                continue
        raise NoTenantError

    def _hiding(self, widened: Block) -> Iterator[Edit]:
        """The edits that spell out each star over a subquery which gets one more column."""
        query = self._bound.queries[widened]

        def is_affected(columns: list[tuple[str, Term]]) -> bool:
            sources = (term.source for _, term in columns if isinstance(term, Ref))
            bodies = (self._body_of(each) for each in sources if isinstance(each, Derived | Recursion))
            return any(self._bound.queries[body] is query for body in bodies)

        natural = (each for each in self._bound.joins if each.node.method == "NATURAL")
        rows = [*self._bound.whole_rows.values(), *(side.row for each in natural for side in (each.left, each.right))]
        if any(is_affected(row.columns) for row in rows):
            raise NoTenantError
        for select, clauses in self._bound.selects.values():
            for star in (each for each in select.expressions if each.is_star and not is_query(each)):
                is_bare = isinstance(star, exp.Star)
                row = clauses.names.levels[0].row if is_bare else clauses.names.row(name_of(star.args["table"]))
                if row and is_affected(row.columns):
                    if stands_for_table(star):
                        raise NoTenantError
                    yield *span_of(star), ", ".join(_named(name, term) for name, term in row.columns)

    def _body_of(self, source: Derived | Recursion) -> Block:
        if isinstance(source, Derived):
            return source.block if source.operation else source.branches[0]
        unions = (each for block in self._bound.queries for each in block.sources if isinstance(each, Derived))
        return next(each.block for each in unions if each.branches[0] is source.first_branch)

    @cached_property
    def _bare_names(self) -> set[str]:
        """The names of columns that are written without their table, and that a new column could so take over."""
        tree = self._bound.tree
        return {name_of(each.this) for each in tree.find_all(exp.Column) if not (each.table or each.is_star)}

    @cached_property
    def _reads_tenant_from_tables_only(self) -> bool:
        """Whether each bare `tenant_id` stands in a SELECT over tables that have it, so no new column takes it over."""
        over_tables = {
            id(node)
            for block, node in self._bound.queries.items()
            if block.joined and all(isinstance(each, Occurrence) and each.table.tenant_columns for each in block.joined)
        }
        bare = (each for each in self._bound.tree.find_all(exp.Column) if not (each.table or each.is_star))
        return all(id(each.parent_select) in over_tables for each in bare if name_of(each.this) == TENANT_ID)


def _label(output: exp.Expr) -> str | None:
    """The text of an output that is a constant of type text."""
    value = output.unalias()
    if isinstance(value, exp.Cast) and value.to.is_type("text"):
        value = value.this
    return value.name if value.is_string else None


def _column(source: Source, name: str, edits: tuple[Edit, ...] = ()) -> Tenant:
    return Tenant(f"{quoted(source.alias)}.{quoted(name)}", name, edits)


def _named(name: str, term: Term) -> str:
    has_alias = isinstance(term, Ref) and term.source.alias != Derived.UNNAMED
    return _column(term.source, name).sql if isinstance(term, Ref) and has_alias else quoted(name)


def _own_parts(select: exp.Select) -> Iterator[exp.Expr]:
    return select.walk(prune=lambda each: each is not select and is_query(each))


def _in_every_group(block: Block) -> Collection[Term]:
    sets = (each.terms for each in block.partitionings if each.gatherer is Gatherer.GROUPING_SETS)
    return next(sets, block.grouped_by)
