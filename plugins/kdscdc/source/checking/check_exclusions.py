"""A pipeline's excluded columns, beside the source's columns and the connector's own exclude list."""

from collections.abc import Iterator, Mapping

from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.source.catalog import SourceTable
from kdscdc.source.checking.findings import Finding
from kdscdc.source.drafting.connector_lists import as_property, column_pattern, lists_column, read_property
from kdscdc.source.sightings import read_sightings

_EXCLUDE_LIST = "column.exclude.list"


def check_exclusions(pipeline: Pipeline, declared: Mapping[SourceTable, Table]) -> Iterator[Finding]:
    """Warnings about excluded columns. The connector's list is known only if its file is where `init` wrote it."""
    excluded = [(found, table, column) for found, table in declared.items() for column in table.excluded_columns]
    present = {(table.name, column) for found, table, column in excluded if column in found.columns}
    seen = read_sightings(pipeline.settings.project_dir, pipeline.name).tables if excluded else {}
    for _, table, column in excluded:
        was = seen.get(table.source if table.source_schema else f"public.{table.source}")
        if (table.name, column) not in present and not (was and column in was.former_secrets):
            problem = "It is excluded, but the source has no such column."
            remedy = f"If the column has another name, put that in the excluded_columns of {table.name}."
            yield Finding(f"{table.source}.{column}", problem, remedy, is_error=False)

    place = f"debezium/{pipeline.name}/application.properties"
    if not excluded or not (file := pipeline.settings.project_dir / place).is_file():
        return
    listed = read_property(file.read_text(encoding="utf-8", errors="replace"), _EXCLUDE_LIST)
    patterns = {
        column_pattern(
            str(table.source_schema) if table.per_schema else found.schema,
            found.name,
            column,
            any_schema=table.per_schema,
        ): None
        for found, table, column in excluded
        if not lists_column(listed, found, column)
    }
    if patterns:
        whole = as_property(",".join(filter(None, [listed, *patterns])))
        remedy = f"Set this, and restart the connector: debezium.source.{_EXCLUDE_LIST}={whole}"
        yield Finding(place, "The connector still sends excluded columns to the queue.", remedy, is_error=False)
