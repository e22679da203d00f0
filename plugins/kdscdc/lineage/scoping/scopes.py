"""Chooses the scope that each read's changes recompute: few scopes, and narrow ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kdscdc.lineage.resolving.model import Occurrence, Ref, Term
from kdscdc.lineage.results import Lookup, Path, Scope
from kdscdc.lineage.scoping.offers import Offers
from kdscdc.lineage.scoping.paths import path_ties, paths_from, with_origins
from kdscdc.lineage.scoping.reading import Extent, Reading, correlated_lookups, plan_reading
from kdscdc.lineage.scoping.reasons import why_wider
from kdscdc.lineage.scoping.recompute import Recompute
from kdscdc.lineage.scoping.ties import ScopeTie, Ties
from kdscdc.lineage.tables import TEMPORAL, TENANT_ID

Columns = tuple[str, ...]
_TENANT: Columns = (TENANT_ID,)


@dataclass
class ScopePlan:
    scopes: list[Scope] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    lookups: set[Lookup] = field(default_factory=set)


def whole_target(text: str) -> Scope:
    return Scope((), (), Recompute(text, per_value=False))


def plan_scopes(text: str, offers: Offers, key: Columns, keeps_tenants_apart: bool) -> ScopePlan:
    options: dict[Columns, Ties] = {}
    for scope in dict.fromkeys(_narrow_scopes(offers, key)):
        options[scope] = path_ties(offers, scope)
        if len(options[scope]) == len(offers.reads):
            break
    # A scope that leaves a read without a path must also read all of that table, so the fuller one goes first.
    order = sorted(options, key=lambda scope: -len(options[scope]))
    if TENANT_ID in offers.outputs:
        options[_TENANT] = path_ties(offers, _TENANT)
        order.append(_TENANT)

    chosen: dict[Occurrence, Columns] = {}
    readings: dict[Columns, Reading] = {}
    for scope in order:
        if reads := [read for read in options[scope] if read not in chosen]:
            reading = plan_reading(text, offers, scope)
            if not (keeps_tenants_apart and scope != _TENANT and _reads_every_tenant(reading)):
                readings[scope] = reading
                chosen |= dict.fromkeys(reads, scope)

    # A table whose changes recompute the whole target, or a whole tenant, needs no narrower path besides.
    to_all = {read.table: read for read in reversed(offers.reads) if read not in chosen}
    to_tenant = {read.table for read, scope in chosen.items() if scope == _TENANT and read.table.is_divided}
    to_tenant = to_tenant if keeps_tenants_apart else set()

    plan = ScopePlan()
    key_ties = path_ties(offers, key) if key not in options else options[key]
    for scope, reading in readings.items():
        covered = to_all.keys() | (to_tenant if scope != _TENANT else set())
        reads = with_origins([r for r in chosen if chosen[r] == scope and r.table not in covered], options[scope])
        paths: dict[Path, Path] = {}
        for read in (read for read in reads if read.table not in covered):
            widening = None if set(scope) >= set(key) else why_wider(offers, read, key, key_ties)
            for path in paths_from(read, options[scope], scope, offers.conditions):
                paths.setdefault(path, replace(path, widening=widening))
        if paths:
            plan.scopes.append(Scope(scope, _types(offers, scope), reading.recompute))
            plan.paths += paths.values()
            plan.lookups |= {*reading.lookups, *(Lookup(hop.table, hop.match) for path in paths for hop in path.hops)}
    if to_all:
        plan.scopes.append(whole_target(text))
        plan.lookups |= set(correlated_lookups(offers))
        plan.paths += [Path(t.name, (), (), (), why_wider(offers, read, key, key_ties)) for t, read in to_all.items()]
    return plan


def within_a_tenant(text: str, offers: Offers, scope: Scope) -> Scope | None:
    """The scope with the tenant added, if one of its values can have rows of several tenants. No path leads there."""
    reads = tuple(read for read in offers.reads if read.table.is_divided)
    for read in reads:
        terms = (offers.values[read][name][0] for name in scope.columns if name in offers.values[read])
        copied = {term.name for term in terms if isinstance(term, Ref)}
        if any(copied >= set(sign) for _, sign in read.table.tenant_signs()):
            return None
    if not reads or TENANT_ID in scope.columns:
        return None
    ties: Ties = {read: [ScopeTie(((read.ref(TENANT_ID), len(scope.columns)),), False)] for read in reads}
    recompute = Recompute(text, True, ties, frozenset(reads), tuple(offers.reads))
    return Scope((*scope.columns, TENANT_ID), scope.types + _types(offers, _TENANT), recompute)


def _narrow_scopes(offers: Offers, key: Columns) -> Iterator[Columns]:
    """Outputs that one row of some table gives, the most promising first."""
    gathered = _gathered_terms(offers)
    candidates: list[tuple[int, bool, Columns]] = []
    for read, values in offers.values.items():
        terms = {name: term for name, (term, _) in values.items()}
        copies = {term.name: name for name, term in reversed(terms.items()) if isinstance(term, Ref)}
        copies |= {term.name: name for name in key if isinstance(term := terms.get(name), Ref)}
        of_key = tuple(name for name in key if name in terms)
        kinds = (
            of_key if of_key == key else (),
            _copied(read.table.key, copies),
            of_key,
            tuple(name for name, term in terms.items() if term in gathered),
            _copied(read.table.link, copies),
        )
        tenant_columns = read.table.tenant_columns
        tenant_outputs = {name for name, term in terms.items() if isinstance(term, Ref) and term.name in tenant_columns}
        for rank, scope in enumerate(kinds):
            if set(scope) - tenant_outputs - {TENANT_ID} or (scope and scope != _TENANT and scope == key):
                has_time = any(terms[name].type in TEMPORAL for name in scope)
                candidates.append((rank, not has_time, scope))
    yield from (scope for *_, scope in sorted(candidates, key=lambda each: (*each[:2], -len(each[2]))))


def _gathered_terms(offers: Offers) -> set[Term]:
    """What the SELECT groups or partitions by, and all that equals it."""
    blocks = list(offers.graph.top.blocks())
    terms = [term for block in blocks for each in block.partitionings for term in each.terms]
    terms += [term for block in blocks for term in block.grouped_by]
    gathered = set(terms)
    for reach in offers.outputs.values():
        if not reach.terms.keys().isdisjoint(terms):
            gathered |= reach.terms.keys()
    return gathered


def _copied(columns: Columns, copies: dict[str, str]) -> Columns:
    return tuple(copies[name] for name in columns) if copies.keys() >= set(columns) else ()


def _reads_every_tenant(reading: Reading) -> bool:
    return any(extent is Extent.TABLE and read.table.is_divided for read, extent in reading.extents.items())


def _types(offers: Offers, scope: Columns) -> Columns:
    terms = (next(values[name][0] for values in offers.values.values() if name in values) for name in scope)
    return tuple(term.type or "text" for term in terms)
