"""Which targets a limited role may read its rows of. Any other is closed to it."""

import logging

from kdscdc.access import grants, policies
from kdscdc.curation.store import registry
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.quoting import name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.editions import is_shadow
from kdscdc.declarations.inputs import TargetInput
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target

logger = logging.getLogger(__name__)


def why_closed(warehouse: Warehouse, target: Target, was_open: bool) -> str | None:
    """Why limited roles may not read the target. None if each of its stored rows is one tenant's alone."""
    if is_shadow(target.name):
        return "it is being built"
    if target.declared.across_tenants:
        return "it is across_tenants"
    if target.mixings:
        return "its SELECT could mix tenants"
    if not target.divides_by_tenant:
        return "it has no tenant_id from a table with a route"
    if cause := _mixed_input(warehouse, target):
        return cause
    if tables := ", ".join(sorted(_exposed_tables(warehouse.pipeline, target))):
        return (
            f"it reads {tables} other than by a key that the tenant's rows hold. Give each a route, or `shared: true` "
            "if every tenant may see all its rows"
        )
    if not was_open and _has_old_rows(warehouse.connection, target):
        return "its rows are from an earlier SELECT, until it is rebuilt"
    return None


def fit_access(warehouse: Warehouse, target: Target, was_open: bool) -> None:
    """Open or close a table that fits its declaration, in the pipeline's transaction."""
    if grants.limited_roles(warehouse.connection):
        if (reason := why_closed(warehouse, target, was_open)) and was_open:
            logger.warning("Tenants' roles can no longer read %s: %s.", target.name, reason)
        set_access(warehouse.connection, target.name, target.pipeline, not reason, target.shows_shared_rows)


def set_access(connection: Connection, target: str, pipeline: str, open_: bool, with_shared: bool = False) -> None:
    """Make a table's policies and privileges say what the grants say."""
    if not (limited := grants.limited_roles(connection)):
        policies.lift(connection, target)
        return
    readers = {each.role for each in grants.list_grants(connection) if open_ and each.pipeline == pipeline}
    policies.protect(connection, target, pipeline, limited, open_=open_, with_shared=with_shared)
    policies.set_readers(connection, target, limited, readers)


@retry_conflicts
def open_rebuilt(warehouse: Warehouse, rebuilt: Target) -> None:
    """Open what was closed only until this target was rebuilt."""
    connection = warehouse.connection
    for target in (rebuilt, *warehouse.pipeline.downstream([rebuilt.name])):
        if policies.is_closed(connection, target.name) and not why_closed(warehouse, target, was_open=False):
            with warehouse.pipeline_transaction():
                found = registry.registration(connection, target.name)
                if found and found.is_of(target):
                    fit_access(warehouse, target, was_open=False)


def _mixed_input(warehouse: Warehouse, target: Target) -> str | None:
    """Why a target that this one reads, at any remove, could show other tenants' rows through it."""
    for upstream in (warehouse.pipeline.targets[each] for each in target.upstream):
        if upstream.declared.across_tenants:
            return f"it reads {upstream.name}, which is across_tenants"
        if policies.is_closed(warehouse.connection, upstream.name) and _has_old_rows(warehouse.connection, upstream):
            return f"it reads {upstream.name}, which is not yet rebuilt"
        if cause := _mixed_input(warehouse, upstream):
            return cause
    return None


def _exposed_tables(pipeline: Pipeline, target: Target) -> set[str]:
    """The tables with no route, and not said to be shared, of which the target could show a tenant any row."""
    exposed = set()
    for input_ in target.reads:
        is_read_freely = input_.name in target.select.freely_read
        if isinstance(input_, TargetInput):
            exposed |= _exposed_tables(pipeline, pipeline.targets[input_.target])
        elif isinstance(input_, Input) and is_read_freely and not pipeline.file.tables[input_.table.name].shared:
            exposed.add(input_.table.name)
    return exposed


def _has_old_rows(connection: Connection, target: Target) -> bool:
    found = registry.registration(connection, target.name)
    query = f"select from {name('curated', target.name)} limit 1"
    return bool(found and found.stale_since and connection.execute(query, {}).rowcount)
