"""Binds a FROM clause: what each of its items is, which names it can see, and what its joins give."""

from dataclasses import replace

from sqlglot import exp

from kdscdc.lineage.parsing.functions import function_columns
from kdscdc.lineage.parsing.syntax import NotUnderstoodError, is_query, name_of, stands_for_table
from kdscdc.lineage.resolving.context import Context, Cte, JoinClause
from kdscdc.lineage.resolving.model import (
    Block,
    Derived,
    Equality,
    FullJoin,
    Merged,
    Occurrence,
    Recursion,
    Ref,
    Source,
    Term,
    Unknown,
)
from kdscdc.lineage.resolving.names import Joined, NamedColumns, renamed
from kdscdc.lineage.resolving.terms import common_type, holder_of
from kdscdc.lineage.tables import widest_type


def bind_from(first: exp.Expr, joins: list[exp.Join], block: Block, context: Context, before: Joined) -> Joined:
    """Bind a FROM clause, whose lateral items also see `before`. A comma binds less tightly than JOIN."""

    def item(node: exp.Expr, visible: Joined) -> Joined:
        return chain(_item(node, block, context, visible), node.args.get("joins") or [], visible)

    def chain(current: Joined, rest: list[exp.Join], visible: Joined) -> Joined:
        listed = Joined()
        for join in rest:
            right = item(join.this, visible.beside(listed).beside(current))
            if _is_comma(join):
                listed, current = listed.beside(current), right
            else:
                current = _join_parts(join, current, right, block, context)
        return listed.beside(current)

    return chain(item(first, before), joins, before)


def bind_cte(cte: Cte, alias: str, block: Block) -> Source:
    declared, statement = cte.node.args["alias"], cte.context.statement
    if cte.is_being_bound:
        if not (first := cte.first_branch):
            raise NotUnderstoodError("a recursive CTE that is no UNION")
        cte.reads_itself = True
        types = [common_type([output.type]) for output in first.outputs]
        return statement.add(Recursion(alias, block, renamed(first.columns, declared), types, first))
    cte.is_being_bound, cte.first_branch, cte.reads_itself = True, None, False
    body = cte.context.query(cte.node.this, body_of=cte)
    cte.is_being_bound = False
    if cte.reads_itself and cte.node.parent and (search := cte.node.parent.args.get("search")):
        added = [name_of(name) for name in (search.expression, search.args.get("using")) if name]
        body.columns, body.outputs = body.columns + added, body.outputs + [Unknown() for _ in added]
    derived = statement.add_derived(alias, block, [body])
    derived.columns = _names(derived, declared)
    cte.reads.append(derived)
    for read in cte.reads:
        read.is_fenced = len(cte.reads) > 1 or bool(cte.node.args.get("materialized"))
    return derived


def _item(node: exp.Expr, block: Block, context: Context, before: Joined) -> Joined:
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        if not (cte := context.ctes.get(name_of(node.this))):
            return _table(node, block, context)
        source = bind_cte(cte, _alias(node) or name_of(node.this), block)
    elif isinstance(node, exp.Subquery) and _holds_joins(node):
        return _bracketed(node, bind_from(node.this, [], block, context, before), context)
    elif is_query(node):
        # sqlglot hangs the joins that follow in the same brackets on the subquery.
        query = node.this if isinstance(node, exp.Subquery) and node.args.get("joins") else node
        source = context.statement.add_derived(_alias(node) or Derived.UNNAMED, block, [context.query(query)])
    elif node.this and is_query(node.this):
        is_lateral = isinstance(node, exp.Lateral)
        body = (context.within(before) if is_lateral else context).query(node.this)
        node = node if node.args.get("alias") else node.this
        source = derived = context.statement.add_derived(_alias(node) or Derived.UNNAMED, block, [body])
        derived.sees_its_block = is_lateral
    else:
        return _function(node, block, context.within(before))
    source.columns = _names(source, node.args.get("alias"))
    return Joined.of(source, source.columns)


def _table(node: exp.Table, block: Block, context: Context) -> Joined:
    statement, place = context.statement, node.this.meta
    table = statement.tables[name_of(node.this)]
    if "start" not in place:
        raise NotUnderstoodError(f"the table name {table.name}")
    span = (place["start"], place["end"] + 1)
    needs_alias = not _alias(node) and not _follows_table_command(node)
    types: list[str | None] = [widest_type(kind) for kind in table.columns.values()]
    read = Occurrence(_alias(node) or table.name, block, list(table.columns), types, table, span, needs_alias)
    statement.add(read)
    names = _names(read, node.args.get("alias"))
    # An alias renames columns by their places, so all of them must be there.
    statement.reads.setdefault(table.name, set()).update(read.columns if _lists_columns(node) else ())
    return Joined.of(read, names)


def _function(node: exp.Expr, block: Block, context: Context) -> Joined:
    clauses = context.clauses(block)
    calls = [each.this for each in node.args.get("rows_from") or ()]
    for call in calls or (node.expressions if isinstance(node, exp.Unnest) else [node.this]):
        clauses.term(call)
    alias, columns, is_open = function_columns(node)
    block.has_set_function = True
    return Joined.of(context.statement.add(Source(alias, block, columns, [None] * len(columns))), columns, is_open)


def _bracketed(node: exp.Subquery, joined: Joined, context: Context) -> Joined:
    """Joined tables under the alias of their brackets, which hides their own."""
    if not (alias := _alias(node)):
        return joined
    terms = [term for _, term in joined.row.columns]
    context.statement.read(terms if _lists_columns(node) else ())
    names = renamed([name for name, _ in joined.row.columns], node.args["alias"])
    row = NamedColumns(list(zip(names, terms, strict=False)), joined.row.is_open)
    return replace(joined, row=row, aliases={alias: row})


def _alias(node: exp.Expr) -> str | None:
    alias = node.args.get("alias")
    return name_of(alias.this) if alias and alias.this else None


def _lists_columns(node: exp.Expr) -> bool:
    return bool((alias := node.args.get("alias")) and alias.args.get("columns"))


def _names(source: Source, alias: exp.Expr | None) -> list[str]:
    names = renamed(source.columns, alias)
    if len(names) > len(source.columns):
        raise NotUnderstoodError(f"more names than columns for {source.alias}")
    return names


def _holds_joins(node: exp.Subquery) -> bool:
    """Whether brackets in FROM hold joined tables, and no SELECT."""
    inner = node.this
    if isinstance(inner, exp.Subquery):
        return bool(inner.args.get("joins") or inner.args.get("alias")) or _holds_joins(inner)
    return not is_query(inner) or (isinstance(inner, exp.Values) and bool(inner.args.get("joins")))


def _follows_table_command(table: exp.Table) -> bool:
    select = table.parent_select
    return bool(select and any(map(stands_for_table, select.selects)))


def _is_comma(join: exp.Join) -> bool:
    return not any(join.args.get(part) for part in ("on", "using", "side", "kind", "method"))


def _join_parts(join: exp.Join, left: Joined, right: Joined, block: Block, context: Context) -> Joined:
    """Join two parts of a FROM clause, and note the equalities that hold."""
    has_condition = bool(join.args.get("on") or join.args.get("using"))
    is_known = join.kind in ("", "INNER", "OUTER", "CROSS") and join.method in ("", "NATURAL")
    if not is_known or has_condition == (join.kind == "CROSS" or join.method == "NATURAL"):
        raise NotUnderstoodError("joins that are nested without brackets")
    both = left.beside(right)
    clauses = context.within(both).clauses(block)
    common = {name: (_column(left, name), _column(right, name)) for name in _common_names(join, left, right)}
    clauses.read(term for pair in common.values() for term in pair)
    pairs = clauses.equalities(join.args["on"]) if join.args.get("on") else list(common.values())

    filtered = {"": both.sources, "LEFT": right.sources, "RIGHT": left.sources, "FULL": frozenset()}[join.side]
    kept = both.sources - filtered if filtered else frozenset()
    equalities = [Equality(a, b, filtered, kept) for a, b in pairs]
    block.equalities += equalities
    if on := join.args.get("on"):
        clauses.note_or_nulls(on, filtered, both.solid)
    context.statement.joins.append(JoinClause(join, block, left, right, equalities))
    solid = {"": both.solid, "LEFT": left.solid, "RIGHT": right.solid}.get(join.side)
    if solid is None:
        solid = _full_join(block, left, right, pairs)

    def merge(a: Term, b: Term) -> Term:
        if a.type != b.type:
            return Unknown()
        if join.side == "FULL":
            return next((merged for merged, sides in block.merged.items() if sides == (a, b)), Unknown(a.type))
        return b if join.side == "RIGHT" else a

    columns = [(name, merge(*pair)) for name, pair in common.items()]
    columns += [(name, term) for name, term in both.row.columns if name not in common]
    return Joined(NamedColumns(columns, both.row.is_open), both.aliases, both.sources, solid)


def _common_names(join: exp.Join, left: Joined, right: Joined) -> list[str]:
    if join.method == "NATURAL":
        on_the_right = {name for name, _ in right.row.star()}
        return [name for name, _ in left.row.star() if name in on_the_right]
    return [name_of(name.this if isinstance(name, exp.Column) else name) for name in join.args.get("using") or ()]


def _column(side: Joined, name: str) -> Term:
    return side.row.find(name) or Unknown()


def _full_join(
    block: Block, left: Joined, right: Joined, pairs: list[tuple[Term, Term]]
) -> frozenset[Merged | FullJoin]:
    """What is solid after a FULL JOIN: neither side, but the first that is not null of two matched columns."""
    sides = [frozenset(part for part in side.solid if not isinstance(part, FullJoin)) for side in (left, right)]
    full_join = FullJoin(sides[0], sides[1], tuple(pairs))
    block.full_joins.append(full_join)
    solid: set[Merged | FullJoin] = {full_join}
    for a, b in [*pairs, *((b, a) for a, b in pairs)]:
        are_columns = isinstance(a, Ref | Merged) and isinstance(b, Ref | Merged) and a.type and a.type == b.type
        if are_columns and holder_of(a) in left.solid and holder_of(b) in right.solid:
            merged = Merged(_refs(a) | _refs(b), a.type)
            block.merged[merged] = (a, b)
            solid.add(merged)
    return frozenset(solid)


def _refs(term: Term) -> frozenset[Ref]:
    return term.parts if isinstance(term, Merged) else frozenset([term] if isinstance(term, Ref) else [])
