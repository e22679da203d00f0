"""From a syntax tree to blocks, with the columns that are read.

sqlglot's own qualifier is not used: it rewrites the tree, and the analysis needs names resolved exactly as PostgreSQL
resolves them, with each table's place in the text.
"""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from kdscdc.lineage.parsing.syntax import NotUnderstoodError, members, name_of
from kdscdc.lineage.resolving.context import Context, Cte, Statement
from kdscdc.lineage.resolving.model import Block, Equality, Gatherer, Partitioning, Ref, Source
from kdscdc.lineage.resolving.names import Joined
from kdscdc.lineage.resolving.sources import bind_cte, bind_from
from kdscdc.lineage.resolving.terms import common_type
from kdscdc.lineage.tables import KnownTable

_CLAUSES = {"with_", "expressions", "from_", "joins", "where", "group", "having", "windows", "distinct", "order"}
_CLAUSES |= {"limit", "offset", "locks"}


def bind(tree: exp.Expr, tables: Mapping[str, KnownTable]) -> tuple[Block, Statement]:
    """The outermost block, and all else that was learnt on the way."""
    statement = Statement(tree, tables, _query)
    return Context(statement).query(tree), statement


def _query(node: exp.Expr, context: Context, body_of: Cte | None) -> Block:
    context, declared = _with_ctes(node.args.get("with_"), context)
    if isinstance(node, exp.Select):
        block = _select(node, context)
    elif isinstance(node, exp.SetOperation):
        block = _set_operation(node, context, body_of)
    elif isinstance(node, exp.Subquery) and not node.args.get("joins"):
        block = context.query(node.this, body_of)
    elif isinstance(node, exp.Values):
        block = _values(node, context)
    else:
        raise NotUnderstoodError(f"a {node.key} in the place of a SELECT")
    for part in filter(None, map(node.args.get, ("limit", "offset"))):
        context.clauses(block).term(part)
        skips_nothing = isinstance(part, exp.Offset) and part.expression == exp.Literal.number(0)
        block.is_limited |= not skips_nothing
        block.is_empty |= isinstance(part, exp.Limit) and part.expression == exp.Literal.number(0)
        block.is_flat = False
    block.is_sorted |= bool(node.args.get("order"))
    if isinstance(node, exp.Subquery) and node.args.get("order") and not _sorts_by_outputs(node, block):
        raise NotUnderstoodError("an ORDER BY outside the brackets of its SELECT")
    for cte in reversed(declared):
        if not cte.reads:  # PostgreSQL still wants its columns to exist.
            bind_cte(cte, "", Block())
    return block


def _with_ctes(clause: exp.With | None, context: Context) -> tuple[Context, list[Cte]]:
    """The context with a clause's CTEs, and those. Each sees the ones before it, or under RECURSIVE all."""
    if not clause:
        return context, []
    visible, declared = dict(context.ctes), []
    for node in clause.expressions:
        declared.append(Cte(node, replace(context, ctes=visible if clause.args.get("recursive") else dict(visible))))
        visible[name_of(node.args["alias"].this)] = declared[-1]
    return replace(context, ctes=visible), declared


def _select(select: exp.Select, context: Context) -> Block:
    if unknown := [name for name, value in select.args.items() if value and name not in _CLAUSES]:
        raise NotUnderstoodError(f"the clause `{unknown[0]}`")
    block, joined = Block(), Joined()
    if from_ := select.args.get("from_"):
        joined = bind_from(from_.this, select.args.get("joins") or [], block, context, Joined())
    block.solid = set(joined.solid)
    clauses = context.within(joined).clauses(block)
    context.statement.selects[id(select)] = select, clauses
    context.statement.clauses[block] = clauses
    clauses.windows = {name_of(window.this): window for window in select.args.get("windows") or ()}
    clauses.bind_outputs(select)
    if where := select.args.get("where"):
        block.equalities += [Equality(a, b, joined.sources) for a, b in clauses.equalities(where.this)]
        clauses.note_or_nulls(where.this, joined.sources, joined.solid)
    if group := select.args.get("group"):
        clauses.bind_groups(group)
    if having := select.args.get("having"):
        clauses.term(having)
    for window in clauses.windows.values():
        for part in window.iter_expressions():
            clauses.term(part)
    for ordered in order.expressions if (order := select.args.get("order")) else ():
        clauses.sort_term(ordered.this)
    if (distinct := select.args.get("distinct")) and (on := distinct.args.get("on")):
        block.partitionings.append(Partitioning(Gatherer.DISTINCT_ON, frozenset(map(clauses.sort_term, members(on)))))
    block.is_flat &= not (group or having or distinct or order)
    return block


def _set_operation(node: exp.SetOperation, context: Context, body_of: Cte | None) -> Block:
    first = context.query(node.this)
    if body_of:
        body_of.first_branch = first
    second = context.query(node.expression)
    if len(first.columns) != len(second.columns):
        raise NotUnderstoodError(f"a {node.key.upper()} whose branches have different numbers of columns")
    block = Block(columns=first.columns, is_flat=False)
    derived = context.statement.add_derived(f"the {node.key.upper()}", block, [first, second])
    derived.operation, derived.is_fenced = node.key, True
    derived.is_recursive = bool(body_of and body_of.reads_itself)
    if node.key == "union" and not derived.is_recursive:
        # An empty branch still has a say in the columns' types, but what it reads cannot matter.
        derived.branches = [each for each in derived.branches if not each.is_empty] or derived.branches
        block.is_empty = first.is_empty and second.is_empty
    return _giving_all_of(derived)


def _values(node: exp.Values, context: Context) -> Block:
    block = Block()
    clauses = context.clauses(block)
    rows = [[clauses.term(value).type for value in members(row)] for row in node.expressions]
    types = [common_type(list(column)) for column in zip(*rows, strict=False)]
    block.columns = [f"column{place + 1}" for place in range(len(types))]
    return _giving_all_of(context.statement.add(Source("values", block, block.columns, types)))


def _giving_all_of(source: Source) -> Block:
    source.block.solid = {source}
    source.block.outputs = [Ref(source, place) for place in range(len(source.columns))]
    return source.block


def _sorts_by_outputs(node: exp.Expr, block: Block) -> bool:
    keys = [ordered.this for ordered in node.args["order"].expressions]
    return all(key.is_int or (isinstance(key, exp.Column) and name_of(key.this) in block.columns) for key in keys)
