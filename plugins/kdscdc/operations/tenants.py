"""What a tenant has in the outputs."""

from kdscdc.db.connection import Connection
from kdscdc.db.statements import name
from kdscdc.declarations.pipeline import Pipeline


def curated_rows_of(connection: Connection, pipeline: Pipeline, tenant: str) -> int:
    return sum(
        rows
        for target in pipeline.targets.values()
        if target.has_tenant
        for (rows,) in connection.execute(
            f"select count(*) from {name('curated', target.name)} where tenant_id = %s", (tenant,)
        )
    )
