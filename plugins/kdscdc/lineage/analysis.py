"""The way in: from a SELECT's text to its lineage."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from kdscdc.errors import DeclarationError
from kdscdc.lineage import mixings
from kdscdc.lineage.clock.calls import spelling_out_calls
from kdscdc.lineage.clock.readings import plain_readings, readings_of
from kdscdc.lineage.clock.words import guarding_casts, guarding_documents
from kdscdc.lineage.confining.confine import confined
from kdscdc.lineage.confining.signs import link_columns, tenant_alias
from kdscdc.lineage.graph import Graph
from kdscdc.lineage.keys import derive_keys
from kdscdc.lineage.parsing import skim
from kdscdc.lineage.parsing.syntax import NotUnderstoodError, edited, named_tables, parse, statement
from kdscdc.lineage.resolving.binding import bind
from kdscdc.lineage.resolving.context import Statement
from kdscdc.lineage.resolving.expressions import assumed_name
from kdscdc.lineage.resolving.model import UNTYPED, Block, Occurrence, Ref
from kdscdc.lineage.results import CopiedColumn, Lineage, Lookup, Path, Widening
from kdscdc.lineage.rewriting.naming import naming_outputs
from kdscdc.lineage.rewriting.ordering import breaking_ties, ordering_aggregates
from kdscdc.lineage.rewriting.whole_rows import narrowing_whole_rows
from kdscdc.lineage.scoping.conditions import Conditions, conditions_of
from kdscdc.lineage.scoping.offers import Offers
from kdscdc.lineage.scoping.scopes import plan_scopes, whole_target, within_a_tenant
from kdscdc.lineage.shared_reads import freely_read
from kdscdc.lineage.splitting.matched import matched_columns
from kdscdc.lineage.tables import TENANT_ID, KnownTable
from kdscdc.lineage.tenancy import find_mixings, gives_tenant_as_stored


class UnknownKeyError(DeclarationError):
    """The key names a column that the SELECT does not give."""


def tables_read(text: str) -> tuple[str, ...]:
    """The names that the SELECT reads as tables. If it cannot be parsed, its CTEs' names are among them."""
    try:
        names = named_tables(parse(text))
    except NotUnderstoodError:
        names = skim.table_names(skim.words_of(statement(text)[1]))
    return tuple(dict.fromkeys(names))


def analyse(text: str, key: Sequence[str], tables: Mapping[str, KnownTable], *, confine: bool = False) -> Lineage:
    """A SELECT's lineage, aimed at the scope `key` or else at its own. A DeclarationError names no file.

    With `confine`, it first gets the tenant's column and conditions that it lacks.
    """
    trimmed, tokens = statement(text)
    words = skim.words_of(tokens)
    names = tables_read(text)
    widest = _widest(trimmed, {name: tuple(tables[name].columns) for name in names if name in tables})
    try:
        tree = parse(trimmed)
        _refuse_other_tables(names, tables)
        own, bound = bind(tree, tables)
        named = edited(trimmed, [*spelling_out_calls(trimmed, bound), *naming_outputs(trimmed, bound)])
        written, links = confined(named, tables) if confine else (named, ())
        top, bound = (own, bound) if written == trimmed else bind(parse(written), tables)
        _check_columns(top.columns, key)
        steady, has_open_order = written, False
        for steadying in (narrowing_whole_rows, ordering_aggregates, breaking_ties, guarding_casts, guarding_documents):
            steps = list(steadying(steady, bound))
            has_open_order |= None in steps
            if any(steps):
                steady = edited(steady, filter(None, steps))
                top, bound = bind(parse(steady), tables)
        adds_tenant = len(top.columns) > len(own.columns)
        keys = replace(derive_keys(top, bound), tenant_alias=tenant_alias(top), adds_tenant=adds_tenant)
        keys = replace(keys, links=link_columns(top))
        widest = replace(widest, freely_read=freely_read(Graph(top)))
        rewritten = replace(widest, text=steady, written=written, has_open_order=has_open_order, keys=keys, links=links)
        return _with_clock(_narrowed(rewritten, top, bound, tuple(key) or keys.aim), bound)
    except (NotUnderstoodError, RecursionError) as error:
        what = str(error) if isinstance(error, NotUnderstoodError) else "expressions that are nested so deeply"
    ctes = skim.cte_names(words)
    _refuse_other_tables([name for name in names if name not in ctes], tables)
    if columns := skim.column_names(words):
        _check_columns(columns, key)
    widening = Widening(f"the analysis does not understand {what}", "Write that part in another way")
    has_tenants = any(tables[name].tenant_columns for name in widest.reads)
    return replace(
        widest,
        columns=columns,
        paths=tuple(Path(name, (), (), (), widening) for name in widest.reads),
        mixings=(mixings.unchecked(what),) if has_tenants else (),
        freely_read=frozenset(name for name in widest.reads if not tables[name].tenant_columns),
        not_understood=what,
    )


def analyse_part(text: str, key: Sequence[str], tables: Mapping[str, KnownTable]) -> Lineage:
    """The lineage of a SELECT that was made from an analysed one, and so needs no rewriting and no checks."""
    top, bound = bind(parse(text), tables)
    # A whole target's paths have no conditions: a row that they leave out can still be why a scope is set aside.
    return _narrowed(_widest(text, {}), top, bound, tuple(key), conditions_of(bound))


def _widest(text: str, reads: Mapping[str, tuple[str, ...]]) -> Lineage:
    return Lineage(
        text=text,
        written=text,
        columns=None,
        reads=reads,
        origins={},
        types={},
        scopes=(whole_target(text),),
        paths=(),
        lookups=(),
        mixings=(),
        clock=plain_readings(text),
    )


def _with_clock(lineage: Lineage, bound: Statement) -> Lineage:
    readings = readings_of(lineage.text, bound)
    by_time = (Lookup(time.table, time.value.columns) for each in readings for time in each.compared or ())
    return replace(lineage, clock=readings, lookups=tuple(sorted({*lineage.lookups, *by_time})))


def _narrowed(
    widest: Lineage, top: Block, bound: Statement, key: tuple[str, ...], conditions: Conditions | None = None
) -> Lineage:
    graph, reads, tables = Graph(top), bound.reads, bound.tables
    found = find_mixings(graph)
    keeps_tenants_apart = not found and gives_tenant_as_stored(top)
    offers = Offers(graph, keeps_tenants_apart, conditions or {})
    plan = plan_scopes(widest.text, offers, key, keeps_tenants_apart)
    divided = within_a_tenant(widest.text, offers, plan.scopes[0]) if keeps_tenants_apart and plan.scopes else None
    # A rewritten SELECT may filter a table by its tenant, though the text itself does not.
    needs_tenant = bool(divided) or any(scope.is_rewritten and TENANT_ID in scope.columns for scope in plan.scopes)

    def columns_read(table: KnownTable) -> tuple[str, ...]:
        names = reads[table.name] | set(table.tenant_columns[:1] if needs_tenant else ())
        return tuple(name for name in table.columns if name in names)

    return replace(
        widest,
        columns=tuple(top.columns),
        reads={name: columns_read(tables[name]) for name in reads},
        origins={
            name: CopiedColumn(term.source.alias, term.source.table.name, term.name)
            for name, term in zip(top.columns, top.outputs, strict=True)
            if isinstance(term, Ref) and isinstance(term.source, Occurrence) and term not in top.rolled_up
        },
        types={
            name: term.type
            for name, term in zip(top.columns, top.outputs, strict=True)
            if term.type and term.type != UNTYPED
        },
        scopes=tuple(plan.scopes),
        paths=tuple(plan.paths),
        lookups=tuple(sorted({_by_key_if_possible(lookup, tables[lookup.table]) for lookup in plan.lookups})),
        mixings=tuple(found),
        matched=matched_columns(graph),
        assumed=_assumed(bound, graph),
        merges_rows=_merges_rows(top, bound),
        has_subqueries=len(bound.selects) > 1,
        within_a_tenant=divided,
    )


def _merges_rows(top: Block, bound: Statement) -> bool:
    is_grouped = bound.tree.find(exp.Distinct, exp.Group, exp.SetOperation)
    return bool(is_grouped) or not all(block.is_flat for block in top.blocks())


def _assumed(bound: Statement, graph: Graph) -> frozenset[str]:
    names = {assumed_name(node, bound.terms.get(id(node))) for node in bound.tree.walk()}
    return frozenset(filter(None, [*names, "=" if graph.starts else None]))


def _by_key_if_possible(lookup: Lookup, table: KnownTable) -> Lookup:
    return Lookup(table.name, table.key) if table.key and set(table.key) <= set(lookup.columns) else lookup


def _refuse_other_tables(names: Sequence[str], tables: Mapping[str, KnownTable]) -> None:
    for name in names:
        if name not in tables:
            raise DeclarationError(
                f"table {name}: expected one of {', '.join(tables)}, and quoted if it has capitals. "
                "The pipeline cannot follow changes to any other table: declare it, or join it in a view on top"
            )


def _check_columns(columns: Sequence[str], key: Sequence[str]) -> None:
    wrong = sorted({name for name in columns if columns.count(name) > 1 or name.startswith("_")})
    if wrong:
        raise DeclarationError(
            f"expected a name of its own for each column, with no leading underscore; found {', '.join(wrong)}"
        )
    if unknown := [name for name in key if name not in columns]:
        raise UnknownKeyError(f"expected columns of the SELECT ({', '.join(columns)}); found {unknown[0]}")
