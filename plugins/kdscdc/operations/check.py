"""Checking declarations against the database, and explaining a target."""

from collections.abc import Iterator, Sequence
from typing import Any

import psycopg

from kdscdc.curation.layout import Stored, preview
from kdscdc.curation.tables import open_target
from kdscdc.db.connection import Connection, connect, describe, use_indexes
from kdscdc.db.statements import columnar
from kdscdc.declarations.files import mistake
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import MAPPING_COLUMNS
from kdscdc.declarations.targets import Target
from kdscdc.operations.upgrade import derive_tables

_EVERY_PARTITION = "each key is looked up in every partition. Select the scope and the partition column from one table."


def check(url: str, pipelines: Sequence[Pipeline]) -> list[str]:
    """Rehearse `db upgrade`, and plan every target's SQL, in a transaction that is rolled back. Returns warnings."""
    from kdscdc.db.migrate import migrated  # Alembic is slow to import, and most commands do not need it.

    warnings, connection = [], connect(url)
    with migrated(connection, keep=False):
        derive_tables(connection, pipelines, reroute=False)
        use_indexes(connection)
        for pipeline in pipelines:
            if not (pipeline.settings.project_dir / "dags" / f"{pipeline.name}.py").exists():
                warnings.append(f"Pipeline {pipeline.name} has no dags/{pipeline.name}.py. Copy another pipeline's.")
            for target in pipeline.targets.values():
                warnings += _check_target(connection, open_target(connection, pipeline, target))
    return warnings


def _check_target(connection: Connection, stored: Stored) -> Iterator[str]:
    target = stored.target
    paths = tuple(range(len(target.paths)))
    scope = stored.statement(
        "curation/sql/scope.sql", paths=paths, direct=False, placed=False, locate=bool(target.anchor)
    )
    parameters: dict[str, Any] = {"source_database": ""} | columnar("s", [[]] * (len(target.scope) + 1))
    for number, path in enumerate(target.paths):
        parameters |= columnar(f"k{number}_", [[]] * (len(path.start.names) + 1))
    for field, statement in (("changed_keys", scope), ("SELECT", stored.strategy_statement())):
        try:
            connection.execute(f"explain {statement}", parameters)
        except psycopg.Error as error:
            raise mistake(target.file, field, f"PostgreSQL refuses it: {describe(error)}") from None
    if casts := [name for name in target.scope if name in target.select.casts]:
        yield f"{target.name}: {casts[0]} is cast, so no index finds a key's rows. Select the plain column."
    origins = target.select.origins
    scope_columns = {origins[name].column if name in origins else name for name in target.scope}
    if not all(scope_columns <= window for window in target.select.windows):
        yield (
            f"{target.name}: a window function reaches beyond the scope, so one row can change others that are not "
            "recomputed. Make the window's partition the scope."
        )
    for source, columns in target.select.reads.items():
        for column in sorted(
            MAPPING_COLUMNS.keys() & source.table.columns.keys() & set(columns) if source.table.mapped else ()
        ):
            yield f"{target.name}: {source.name}.{column} is the table's own column, and not the tenant mapping's."
    if target.partition and not target.anchor and target.strategy != "append_only":
        yield f"{target.name}: {_EVERY_PARTITION}"


def explain(pipeline: Pipeline, target: Target) -> str:
    lines = [
        f"curated.{target.name}: {target.description}".removesuffix(": "),
        f"Strategy: {target.strategy}. Key: {', '.join(target.key)}. Recomputed by: {', '.join(target.scope)}.",
    ]
    if target.partition:
        found = f"a key's partition comes from {target.anchor}." if target.anchor else _EVERY_PARTITION
        lines.append(f"Partitioned by {target.partition.by} of {target.partition.column}: {found}")
    lines += ["", "Cascade paths:"]
    for path in target.paths:
        columns = ", ".join(target.select.reads[path.start.input])
        lines += [f"  {path} => {', '.join(target.scope)}", f"    when a row comes, goes, or changes in: {columns}"]
    return "\n".join(
        [*(f"-- {line}".rstrip() for line in "\n".join(lines).splitlines()), "", preview(pipeline, target)]
    )
