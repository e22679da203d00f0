"""Granting and revoking a role's tenants, with the policies and privileges that follow."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from psycopg import errors

from kdscdc.access import grants, policies, reach
from kdscdc.access.grants import EVERY_SOURCE_DATABASE, Grant
from kdscdc.curation.store.tables import fitted_table
from kdscdc.curation.store.tenant_access import set_access, why_closed
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import locked_transaction, pipeline_lock
from kdscdc.db.quoting import name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import BusyError, KdscdcError
from kdscdc.inspection.tenants import source_databases_of

_PIPELINE_SECONDS = 120
_TABLE_SECONDS = 10
"""New queries of a table wait behind a change of its policies, so that change must not wait long itself."""


@retry_conflicts
def grant(connection: Connection, pipelines: Sequence[Pipeline], role: str, wanted: Sequence[Grant]) -> dict[str, str]:
    """Let a role read these tenants. Returns the pipelines' targets that stay closed, each with the reason."""
    with _changing_access(connection, pipelines):
        grants.require_role(connection, role)
        if ways := reach.ways_around(connection, role):
            raise KdscdcError(
                "\n  ".join([f"Role {role} could read other tenants' rows, so nothing was changed:", *ways])
                + "\nTake that away from it, or make a new role for the tenant."
            )
        for each in wanted:
            grants.add_grant(connection, each)
        closed = _fit_tables(connection, pipelines)
        connection.execute(f"grant usage on schema curated to {name(role)}", {})
        # From a role that may not grant it, PostgreSQL takes that statement with only a warning.
        if not connection.execute("select where has_schema_privilege(%s, 'curated', 'usage')", (role,)).rowcount:
            raise KdscdcError("Only the owner of the schema curated can grant access. Connect as that role.")
    return closed


@retry_conflicts
def revoke(connection: Connection, pipelines: Sequence[Pipeline], role: str, unwanted: Sequence[Grant]) -> bool:
    """Take these tenants from a role. Returns whether it is still limited.

    With no grant left it stays so, and reads no row, if it could otherwise read them all: through PUBLIC, for example.
    """
    with _changing_access(connection, pipelines):
        for each in unwanted:
            grants.remove_grant(connection, each)
        _fit_tables(connection, pipelines)
        if any(each.role == role for each in grants.list_grants(connection)):
            return True
        if not reach.uses_schema_otherwise(connection, role):
            connection.execute(f"revoke usage on schema curated from {name(role)}", {})
        if reach.may_select_a_target(connection, role):
            return True
        grants.forget_role(connection, role)
        _fit_tables(connection, pipelines)
    return False


def default_source_database(warehouse: Warehouse, tenant: str) -> str:
    """The source database that a grant means. Tenant 7 of one need not be 7 of another, unless a mapping says so."""
    pipeline = warehouse.pipeline
    if pipeline.is_mapped or pipeline.roots[0].tenant_type.kind == "uuid":
        return EVERY_SOURCE_DATABASE
    known = warehouse.source_databases()
    candidates = (source_databases_of(warehouse, tenant) if len(known) > 1 else []) or known
    if len(candidates) != 1:
        found = f"It could be {', '.join(candidates)}" if candidates else "None has sent an event yet"
        raise KdscdcError(
            f"Say which source database tenant {tenant} is of, with --source-database NAME. {found}. "
            "If it is the same tenant in all of them, pass --all-source-databases."
        )
    return candidates[0]


@contextmanager
def _changing_access(connection: Connection, pipelines: Sequence[Pipeline]) -> Iterator[None]:
    """One transaction, during which no target's table is made or changed."""
    registered = {pipeline for _, pipeline in _registered(connection)}
    with ExitStack() as transactions:
        for pipeline in sorted(registered | {each.name for each in pipelines}):
            transactions.enter_context(locked_transaction(connection, pipeline_lock(pipeline), _PIPELINE_SECONDS))
        connection.execute(f"set local lock_timeout = '{_TABLE_SECONDS}s'")
        grants.forget_dropped_roles(connection)
        try:
            yield
        except errors.LockNotAvailable:
            raise BusyError(
                f"A query or a task has used a target for over {_TABLE_SECONDS} s, so nothing was changed. Try again."
            ) from None


def _fit_tables(connection: Connection, pipelines: Sequence[Pipeline]) -> dict[str, str]:
    """Fit each table's access, and return why some are closed. One that is not as declared stays as open as it is."""
    others, closed = dict(_registered(connection)), {}
    for pipeline in pipelines:
        warehouse = Warehouse(connection, pipeline)
        for target in pipeline.targets.values():
            was_open = policies.is_open(connection, target.name)
            if fitted_table(warehouse, target):
                if reason := why_closed(warehouse, target, was_open):
                    closed[target.name] = reason
                set_access(connection, target.name, others.pop(target.name), not reason, target.shows_shared_rows)
            elif not was_open:
                closed[target.name] = "it awaits `kdscdc db upgrade`"
    for other, its_pipeline in others.items():
        as_it_is = (policies.is_open(connection, other), policies.shows_shared_rows(connection, other))
        set_access(connection, other, its_pipeline, *as_it_is)
    return closed


def _registered(connection: Connection) -> list[tuple[str, str]]:
    return connection.execute("select name, pipeline from cdc.targets order by name").fetchall()
