"""What a pipeline's targets need of each input: columns in the changed-key set, and indexes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kdscdc.declarations.inputs import Columns, Readable, TargetInput, has_tenants
from kdscdc.declarations.plans import Plan, may_have_plans, plan_of
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.lineage.indexing import hash_of, is_equal_as_bytes, is_short


class Access(NamedTuple):
    """An index, by its stored columns."""

    columns: tuple[str, ...]
    method: str = "btree"
    """Or `spgist`, or `hashed` for a B-tree over `expressions`."""
    expressions: tuple[str, ...] = ()
    """For each column, SQL with a `{}` for it."""


def carried_columns(input_: Readable, targets: Iterable[Target]) -> Columns:
    names = [*input_.key, *(input_.table.link if isinstance(input_, Input) and not input_.is_past else ())]
    for target in (target for target in targets if input_ in target.reads):
        for path in (path for path in target.paths if path.table == input_.name):
            # A path with no values must still tell when a row leaves its tenant.
            names += path.recorded or (["tenant_id"] if has_tenants(input_) else [])
        names += _for_steps(input_, target)
        names += target.anchor.names if target.anchor and target.anchor.input is input_ else ()
    if not names and isinstance(input_, TargetInput):
        # A change is counted by its values, and a bag has no key to give any.
        names = list(input_.selected[:1])
    return Columns(input_, tuple(dict.fromkeys(names)))


def _for_steps(input_: Readable, target: Target) -> list[str]:
    """What the paths of the target's steps may start from. To split each target would cost every task too much."""
    by_key = any(path.table == input_.name and path.recorded == input_.key for path in target.paths if path.recorded)
    if by_key or not may_have_plans(target):
        return []
    return sorted(column for table, column in target.select.matched if table == input_.name)


def usable_plans(target: Target) -> list[Plan]:
    """The target's different plans whose paths start from what its changes carry. The one that stores less is first."""
    carried = {each.name: set(carried_columns(each, [target]).names) for each in target.reads}
    found: dict[str, Plan] = {}
    for plan in filter(None, (plan_of(target, is_thorough) for is_thorough in (False, True))):
        paths = (path for part in plan.parts for path in part.paths if path.table in carried)
        if all(carried[path.table] >= set(path.recorded) for path in paths) and not _spans_tenants(plan, target):
            found.setdefault(plan.fingerprint, plan)
    return list(found.values())


def _spans_tenants(plan: Plan, target: Target) -> bool:
    """Whether some change would recompute the rows of all tenants, where without steps none does."""
    has_tenants_apart = target.divides_by_tenant and all(path.scope for path in target.paths)
    return has_tenants_apart and not all(path.scope for part in plan.parts for path in part.paths)


def indexes_of(input_: Readable, lookups: Iterable[Columns], types: Mapping[str, str]) -> list[Access]:
    """The indexes that an input needs besides a table's key. `types` are by column. None is a prefix of another."""
    chosen: list[Columns] = []
    key: tuple[str, ...] = ()
    if isinstance(input_, Input):
        key = Columns(input_, input_.key).stored
        chosen.append(Columns(input_, ("tenant_id",) if input_.is_found_by_tenant else input_.table.link))
    derived = {each for each in lookups if each.input is input_}
    short = {"tenant_id", *input_.key, *(name for each in chosen for name in each.names)}
    short |= {name for name, kind in types.items() if is_short(kind)}

    wanted, long = set(), set[Access]()
    for each in (*chosen, *derived):
        if not (key and set(key) <= set(each.stored)):
            wanted.add(in_tree := Columns(input_, tuple(name for name in each.names if name in short)).stored)
            others = {input_.stored[name][0]: types[name] for name in each.names if name not in short}
            long.update(_for_long_values(in_tree, others))
    trees = (c for c in wanted if c and not any(other[: len(c)] == c for other in (wanted | {key}) - {c}))
    return sorted([*map(Access, trees), *long])


def _for_long_values(short: tuple[str, ...], types: Mapping[str, str]) -> Iterator[Access]:
    """Indexes that take long values. A B-tree refuses those, and no row may be lost because a SELECT groups by it."""
    yield from (Access((column,), "spgist") for column, kind in types.items() if is_equal_as_bytes(kind))
    if hashes := {column: hashed for column, kind in types.items() if (hashed := hash_of(kind))}:
        yield Access((*short, *hashes), "hashed", (*["{}"] * len(short), *hashes.values()))


def lookups_of_plan(plan: Plan) -> Iterator[Columns]:
    return (each for part in plan.parts for each in _lookups_of_select(part))


def _lookups_of_select(target: Target) -> Iterator[Columns]:
    return (Columns(target.inputs[lookup.table], lookup.columns) for lookup in target.select.lookups)


def lookups_of(target: Target) -> Iterator[Columns]:
    """The columns by which the target finds its inputs' rows, while it has no steps."""
    yield from _lookups_of_select(target)
    if target.anchor:
        yield Columns(target.anchor.input, target.anchor.names[:-1])
    # A document's source_lsn comes from walking each path backwards.
    for path in (path for path in target.paths if target.collection and path.scope == target.key):
        for table, values in [(path.table, path.start), *((hop.table, hop.take) for hop in path.hops)]:
            yield Columns(target.inputs[table], tuple(value.columns[0] for value in values if value.template == "{}"))
    # A refresh reads a tenant at a time.
    origin = target.select.origins.get("tenant_id")
    for input_ in [target.inputs[origin.table]] if origin else target.reads:
        yield Columns(input_, ("tenant_id",) if has_tenants(input_) and target.has_tenant else ())
