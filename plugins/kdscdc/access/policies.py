"""Row-level security on a target's table and on each of its partitions.

A table gets two policies. A restrictive one holds the limited roles, and their members, to their tenants. A permissive
one lets every other role do what its privileges say, as if there were no row-level security. Its condition is the
constant `true`, so their queries are planned as before.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from kdscdc.db.connection import Connection
from kdscdc.db.locks import hold, target_lock
from kdscdc.db.quoting import name, names, verbatim
from kdscdc.db.statements import Statements
from kdscdc.errors import KdscdcError

_OWN_TENANTS = "kdscdc_own_tenants"
"""The restrictive policy of an open target."""
_OWN_AND_SHARED = "kdscdc_own_and_shared"
"""That of an open one with shared rows."""
_NO_TENANT = "kdscdc_no_tenant"
"""That of a closed one. It holds even if someone grants a limited role SELECT on every table."""
_EVERYONE = "kdscdc_everyone"
_BESIDE_YOURS = "kdscdc_beside_yours"
"""The permissive policy where a user has turned row-level security on. It is only for the limited roles."""
_OURS = [_OWN_TENANTS, _OWN_AND_SHARED, _NO_TENANT, _EVERYONE, _BESIDE_YOURS]

_sql = Statements(__file__)


class _ProtectedTable(NamedTuple):
    name: str
    is_secured: bool
    has_other_policies: bool
    policies: dict[str, list[str]]
    """Ours, each with its roles."""
    readers: list[str]
    """The roles that were granted SELECT."""

    @property
    def quoted(self) -> str:
        return name("curated", self.name)


class _Limit(NamedTuple):
    """A restrictive policy."""

    policy: str
    roles: list[str]
    condition: str
    own_rows: str


def is_open(connection: Connection, target: str) -> bool:
    """Whether limited roles read their rows of it."""
    tables = _tables(connection, target, partitions=False)
    return any(table.policies.keys() & {_OWN_TENANTS, _OWN_AND_SHARED} for table in tables)


def shows_shared_rows(connection: Connection, target: str) -> bool:
    return any(_OWN_AND_SHARED in table.policies for table in _tables(connection, target, partitions=False))


def is_closed(connection: Connection, target: str) -> bool:
    """Whether limited roles read none of it. Neither this nor `is_open` holds while no role is limited."""
    return any(_NO_TENANT in table.policies for table in _tables(connection, target, partitions=False))


def protect(
    connection: Connection, target: str, pipeline: str, roles: list[str], *, open_: bool, with_shared: bool = False
) -> None:
    """Hold these roles to their own rows, or to none. It locks and alters only a table that differs."""
    policy = _NO_TENANT if not open_ else _OWN_AND_SHARED if with_shared else _OWN_TENANTS
    limit = _limit(connection, target, pipeline, roles, policy)
    if not all(_has(table, limit) for table in _tables(connection, target)):
        # No partition appears under this lock.
        hold(connection, target_lock(target))
        for table in _tables(connection, target):
            _protect(connection, table, limit)


def protect_new_partition(connection: Connection, target: str, partition: str) -> None:
    """Protect a partition like its parent, since default privileges may let a limited role read it directly."""
    for parent in _tables(connection, target, partitions=False):
        for policy in parent.policies.keys() & {_OWN_TENANTS, _OWN_AND_SHARED, _NO_TENANT}:
            [(pipeline,)] = connection.execute("select pipeline from cdc.targets where name = %s", (target,))
            limit = _limit(connection, target, pipeline, parent.policies[policy], policy)
            _protect(connection, _ProtectedTable(partition, False, False, {}, []), limit)


def lift(connection: Connection, target: str) -> None:
    """Take our policies off. Unless no role is limited any more, `protect` must follow in the same transaction."""
    if not any(table.policies for table in _tables(connection, target)):
        return
    hold(connection, target_lock(target))
    for table in _tables(connection, target):
        # A policy that a user added since needs row-level security, and the permissive policy beside it.
        stays = {_EVERYONE} if table.has_other_policies else set()
        _drop(connection, table, table.policies.keys() - stays)
        if _EVERYONE in table.policies.keys() - stays:
            connection.execute(f"alter table {table.quoted} disable row level security", {})


def set_readers(connection: Connection, target: str, limited: Collection[str], readers: Collection[str]) -> None:
    """Of the limited roles, exactly the readers may select from the target. They need no grant on a partition."""
    for table in _tables(connection, target):
        if surplus := [role for role in table.readers if role in limited and role not in readers]:
            connection.execute(f"revoke select on {table.quoted} from {names(surplus)} cascade", {})
        if table.name == target and (missing := [role for role in readers if role not in table.readers]):
            connection.execute(f"grant select on {table.quoted} to {names(missing)}", {})


def _tables(connection: Connection, target: str, *, partitions: bool = True) -> list[_ProtectedTable]:
    """The target's table and its partitions. Its own comes first, as it does when a query locks them."""
    found = connection.execute(_sql("tables"), {"target": target, "partitions": partitions, "ours": _OURS})
    return list(map(_ProtectedTable._make, found))


def _limit(connection: Connection, target: str, pipeline: str, roles: list[str], policy: str) -> _Limit:
    own_rows = "false"
    if policy != _NO_TENANT:
        [(tenant_type,)] = connection.execute(_sql("tenant_type"), {"table": name("curated", target)})
        own_rows = _sql(
            "own_rows", pipeline=pipeline, tenant_type=verbatim(tenant_type), with_shared=policy == _OWN_AND_SHARED
        )
    condition = _sql("limit", target=target, own_rows=own_rows)
    return _Limit(policy, roles, condition, own_rows)


def _has(table: _ProtectedTable, limit: _Limit) -> bool:
    needed = [limit.policy] if _EVERYONE in table.policies else [limit.policy, _BESIDE_YOURS]
    return table.is_secured and all(set(table.policies.get(each, ())) == set(limit.roles) for each in needed)


def _protect(connection: Connection, table: _ProtectedTable, limit: _Limit) -> None:
    if _has(table, limit):
        return
    if table.has_other_policies and not table.is_secured:
        raise KdscdcError(
            f"curated.{table.name} has policies of yours, with row-level security off. Turning it on would wake them, "
            "so nothing was changed. Drop them, or turn it on yourself."
        )
    _drop(connection, table, table.policies.keys() - {_EVERYONE})
    on_table, to_roles = f"on {table.quoted}", f"to {names(limit.roles)}"
    statements = [f"create policy {limit.policy} {on_table} as restrictive {to_roles} using ({limit.condition})"]
    if not table.is_secured:
        statements.append(f"alter table {table.quoted} enable row level security")
    if _EVERYONE not in table.policies:
        if table.is_secured:
            statements.append(
                f"create policy {_BESIDE_YOURS} {on_table} for select {to_roles} using ({limit.own_rows})"
            )
        else:
            statements.append(f"create policy {_EVERYONE} {on_table} using (true)")
    for statement in statements:
        connection.execute(statement, {}, prepare=False)


def _drop(connection: Connection, table: _ProtectedTable, policies: Iterable[str]) -> None:
    for policy in policies:
        connection.execute(f"drop policy {policy} on {table.quoted}", {}, prepare=False)
