"""What a tenant has in the outputs."""

from collections.abc import Iterable

from kdscdc.db.connection import Connection
from kdscdc.db.statements import name
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.routing.mappings import canonical_store


def curated_rows_of(connection: Connection, pipeline: Pipeline, tenant: str) -> int:
    return sum(
        rows
        for target in pipeline.targets.values()
        if target.has_tenant
        for (rows,) in connection.execute(
            f"select count(*) from {name('curated', target.name)} where tenant_id = %s", (tenant,)
        )
    )


def require_known(connection: Connection, pipelines: Iterable[Pipeline], tenants: Iterable[str]) -> None:
    """A mistyped tenant would otherwise pass as one with nothing to repair."""

    def knows(pipeline: Pipeline, text: str) -> bool:
        tenant = canonical_store(pipeline, text)
        places = [(name("staging", root.staging), root.stored_tenant) for root in pipeline.roots]
        places += [
            (name("curated", target.name), "tenant_id") for target in pipeline.targets.values() if target.has_tenant
        ]
        return any(
            connection.execute(f"select from {table} where {name(column)} = %s limit 1", (tenant,)).rowcount
            for table, column in [("cdc.tenants", "store"), *places]
        )

    routed = [pipeline for pipeline in pipelines if pipeline.roots]
    for tenant in tenants:
        if not any(knows(pipeline, tenant) for pipeline in routed):
            raise KdscdcError(f"No mapping and no row has the tenant {tenant}. See `kdscdc tenants list`.")
