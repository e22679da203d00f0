"""Binds the expressions of one SELECT: its outputs, conditions, groups and windows."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from sqlglot import exp

from kdscdc.lineage.parsing.functions import AGGREGATES, gives_a_set
from kdscdc.lineage.parsing.syntax import NotUnderstoodError, conjuncts, function_name, is_query, members, name_of
from kdscdc.lineage.resolving.expressions import term_for
from kdscdc.lineage.resolving.model import (
    Block,
    Computed,
    Derived,
    Gatherer,
    Membership,
    Merged,
    OrNull,
    Partitioning,
    Ref,
    Source,
    Term,
    Unknown,
)
from kdscdc.lineage.resolving.names import NamedColumns, Names, output_name


@dataclass
class Clauses:
    block: Block
    names: Names
    subquery: Callable[[exp.Expr], Derived]
    """Binds a subquery, and adds it to the block."""
    read: Callable[[Iterable[Term]], None]
    all_terms: dict[int, Term]
    """Takes each node's term, as do those of the statement's other SELECTs."""
    whole_rows: dict[int, NamedColumns]
    """Takes the row of each name that means a whole one."""
    windows: dict[str, exp.Window] = field(default_factory=dict)
    _terms: dict[int, Term] = field(default_factory=dict)

    def term(self, node: exp.Expr) -> Term:
        if id(node) not in self._terms:
            self._terms[id(node)] = self.all_terms[id(node)] = self._bind(node)
        return self._terms[id(node)]

    def known_term(self, node: exp.Expr) -> Term | None:
        """The node's term, if it was bound."""
        return self._terms.get(id(node))

    def equalities(self, condition: exp.Expr) -> list[tuple[Term, Term]]:
        """The pairs that are equal, and not null, wherever the condition is true."""
        self.term(condition)
        pairs = []
        for part in conjuncts(condition):
            if isinstance(part, exp.EQ) and not isinstance(part.expression, exp.Any | exp.All):
                left, right = members(part.this), members(part.expression)
                if len(left) == len(right) and not any(side.is_star for side in (*left, *right)):
                    pairs += [(self.term(a), self.term(b)) for a, b in zip(left, right, strict=True)]
            elif isinstance(part, exp.Or):
                first, *others = map(self.equalities, part.flatten())
                pairs += [pair for pair in first if all(pair in each or pair[::-1] in each for each in others)]
        return pairs

    def note_or_nulls(self, condition: exp.Expr, filtered: Collection[Source], solid: Collection[object]) -> None:
        """Note the tests for null of the `filtered` sources, but not those that a padded row could pass."""
        compared = {term.source for pair in self.equalities(condition) for term in pair if isinstance(term, Ref)}
        for part in conjuncts(condition):
            choices = list(part.flatten()) if isinstance(part, exp.Or) else [part]
            tests = [each for each in choices if _is_null_test(each)]
            if len(tests) != 1 or len(choices) > 2 or not isinstance(column := self.term(tests[0].this), Ref):
                continue
            if column.source in filtered and (column.source in solid or column.source in compared):
                pairs = (pair for each in choices if each is not tests[0] for pair in self.equalities(each))
                others: list[Term | None] = [b if a == column else a for a, b in pairs if column in (a, b)]
                self.block.or_nulls += [OrNull(column, other) for other in (others if choices[1:] else [None])]

    def bind_outputs(self, select: exp.Select) -> None:
        for node in select.expressions:
            if isinstance(node, exp.Star) and isinstance(select.parent, exp.Exists):
                continue
            columns = self._star(node) or [(output_name(node), self.term(node))]
            self.block.columns += [name for name, _ in columns]
            self.block.outputs += [term for _, term in columns]

    def bind_groups(self, group: exp.Group) -> None:
        everywhere = set().union(*(self._in_every_set(item) for item in group.iter_expressions()))
        if group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            self.block.rolled_up = set(self.block.grouped_by) - everywhere
            self.block.partitionings.append(Partitioning(Gatherer.GROUPING_SETS, frozenset(everywhere)))

    def sort_term(self, node: exp.Expr) -> Term:
        """The term of an item of ORDER BY or DISTINCT ON, where a bare name is an output before a column."""
        return self._output(node) or self.term(node)

    def _in_every_set(self, item: exp.Expr) -> set[Term]:
        if isinstance(item, exp.Paren):
            return self._in_every_set(item.this)
        if isinstance(item, exp.Tuple | exp.Rollup | exp.Cube | exp.GroupingSets):
            parts = [self._in_every_set(part) for part in item.expressions]
            if isinstance(item, exp.Tuple):
                return set().union(*parts)
            return set.intersection(*parts) if parts and isinstance(item, exp.GroupingSets) else set()
        level, output = self.names.levels[0].row, self._output(item)
        if output and isinstance(item, exp.Column):
            # In GROUP BY, a bare name is a table's column before it is an output.
            output = None if level.find(name_of(item.this)) else Unknown() if level.is_open else output
        self.block.grouped_by.append(output or self.term(item))
        return {self.block.grouped_by[-1]}

    def _output(self, node: exp.Expr) -> Term | None:
        while isinstance(node, exp.Paren):
            node = node.this
        if isinstance(node, exp.Literal) and node.is_int and 0 < int(node.name) <= len(self.block.outputs):
            return self.block.outputs[int(node.name) - 1]
        if isinstance(node, exp.Column) and not node.table:
            return NamedColumns(list(zip(self.block.columns, self.block.outputs, strict=True))).find(name_of(node.this))
        return None

    def _star(self, node: exp.Expr) -> list[tuple[str, Term]]:
        if isinstance(node, exp.Star):
            row: NamedColumns | None = self.names.levels[0].row
        elif isinstance(node, exp.Column) and node.is_star:
            row = self.names.row(name_of(node.args["table"]))
        elif isinstance(node, exp.Dot | exp.Paren) and node.unnest().is_star and not is_query(node.unnest()):
            row = None
        else:
            return []
        if row is None:
            raise NotUnderstoodError("a star over something that is not in FROM")
        self.read(term for _, term in row.columns)
        return row.star()

    def _bind(self, node: exp.Expr) -> Term:
        if isinstance(node, exp.Column):
            term, read = self.names.resolve(node)
            self.read(read)
            if row := self.names.row_named(node):
                self.whole_rows[id(node)] = row
            return term
        if isinstance(node, exp.Paren | exp.Alias):
            return self.term(node.this)
        if is_query(node):
            subquery = self.subquery(node)
            self._note_membership(node, subquery)
            return Ref(subquery, 0) if isinstance(node, exp.Subquery) and subquery.columns else Unknown()
        if isinstance(node, exp.Table | exp.Lateral | exp.Lambda | exp.Parameter):
            raise NotUnderstoodError(f"a {node.key} inside an expression")
        for part in node.iter_expressions():
            self.term(part)
        if isinstance(node, exp.Window):
            self.block.partitionings.append(Partitioning(Gatherer.WINDOW, self.partition(node)))
        if isinstance(node, exp.Window) or function_name(node) in AGGREGATES:
            self.block.is_flat = False
        self.block.has_set_function |= gives_a_set(node)
        return self._merged(term_for(node, self.term))

    def partition(self, window: exp.Expr) -> frozenset[Term]:
        own = frozenset(self.term(part) for part in window.args.get("partition_by") or ())
        base = self.windows.get(name_of(window.args["alias"])) if window.args.get("alias") else None
        return own | self.partition(base) if base else own

    def _merged(self, term: Term) -> Term:
        """The term, but for `coalesce(a.k, b.k)` after a FULL JOIN on `a.k = b.k` what USING would give."""
        if isinstance(term, Computed) and term.template.startswith("coalesce("):
            parts = {part for each in term.arguments for part in (each.parts if isinstance(each, Merged) else [each])}
            blocks = (part.source.block for part in parts if isinstance(part, Ref))
            return next((merged for block in blocks for merged in block.merged if merged.parts == parts), term)
        return term

    def _note_membership(self, node: exp.Expr, subquery: Derived) -> None:
        test = node.parent
        if isinstance(test, exp.Any | exp.All):
            wanted = exp.EQ if isinstance(test, exp.Any) else exp.NEQ
            test = test.parent if isinstance(test.parent, wanted) else None
        elif not (isinstance(test, exp.In) and node.arg_key == "query"):
            return
        if test is None or len(values := members(test.this)) != len(subquery.columns):
            return
        above: exp.Expr | None = test.parent
        while isinstance(above, exp.And | exp.Or | exp.Paren):
            above = above.parent
        null_is_false = isinstance(above, exp.Where | exp.Join) and not isinstance(test, exp.NEQ)
        for place, value in enumerate(values):
            self.block.memberships.append(Membership(self.term(value), Ref(subquery, place), null_is_false))


def _is_null_test(node: exp.Expr) -> bool:
    return isinstance(node, exp.Is) and isinstance(node.expression, exp.Null) and not node.args.get("negate")
