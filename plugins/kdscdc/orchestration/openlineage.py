"""What a curate task tells OpenLineage. Only Airflow's provider for that leads here, so it need not be installed."""

from collections.abc import Mapping

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset
from openlineage.client.facet_v2 import JobFacet, column_lineage_dataset, documentation_dataset, schema_dataset, sql_job

from kdscdc.curation.store.registry import registration
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.inputs import Readable, TargetInput
from kdscdc.declarations.targets import Target
from kdscdc.lineage.column_sources import column_sources


def lineage_of(warehouse: Warehouse, target: Target) -> "OperatorLineage[Dataset, JobFacet]":
    """The tables that the target reads, with the columns that it reads, and its own table.

    They are named as Airflow's PostgreSQL operators name them, so that the lineage of other tasks joins up.
    """
    server = warehouse.connection.info
    namespace = f"postgres://{server.host}:{server.port}"
    tables = {each.name: f"{server.dbname}.{_table(each)}" for each in target.reads}
    inputs = [
        Dataset(namespace, tables[each.name], facets={"schema": _schema(_types_read(warehouse, each, columns))})
        for each, columns in target.reads.items()
    ]
    made_of = {
        column: column_lineage_dataset.Fields(
            inputFields=[
                column_lineage_dataset.InputField(namespace=namespace, name=tables[table], field=stored[0])
                for table, read in sorted(sources)
                if (stored := target.inputs[table].stored.get(read))
            ]
        )
        for column, sources in column_sources(target.select.text, target.columns_read).items()
    }
    stored_types = _stored_types(warehouse, target.name)
    types = {"source_database": "text"} | dict.fromkeys(target.columns) | stored_types
    output = Dataset(namespace, f"{server.dbname}.curated.{target.name}")
    output.facets = {"schema": _schema(types, target.declared.column_descriptions)}
    if made_of:
        output.facets["columnLineage"] = column_lineage_dataset.ColumnLineageDatasetFacet(fields=made_of)
    if target.description:
        output.facets["documentation"] = documentation_dataset.DocumentationDatasetFacet(description=target.description)
    return OperatorLineage(inputs, [output], job_facets={"sql": sql_job.SQLJobFacet(query=target.select.written)})


def _table(input_: Readable) -> str:
    return f"curated.{input_.target}" if isinstance(input_, TargetInput) else f"staging.{input_.stored_in}"


def _types_read(warehouse: Warehouse, input_: Readable, columns: tuple[str, ...]) -> dict[str, str | None]:
    if isinstance(input_, TargetInput):
        types = {"source_database": "text"} | _stored_types(warehouse, input_.target)
        return {column: types.get(column) for column in columns}
    return dict(input_.stored[column] for column in columns if column in input_.stored)


def _stored_types(warehouse: Warehouse, target: str) -> dict[str, str]:
    """The types in a target's table. A new target has none until its first task has made that."""
    found = registration(warehouse.connection, target)
    return found.layout.types if found else {}


def _schema(
    types: Mapping[str, str | None], descriptions: Mapping[str, str] | None = None
) -> schema_dataset.SchemaDatasetFacet:
    return schema_dataset.SchemaDatasetFacet(
        fields=[
            schema_dataset.SchemaDatasetFacetFields(
                name=column, type=kind, description=(descriptions or {}).get(column)
            )
            for column, kind in types.items()
        ]
    )
