"""How to get a table's rows again: by reading the source, or by having Debezium send them."""

import json

from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.inspection.commands import ASK, command
from kdscdc.staging.records.source_databases import source_databases
from kdscdc.staging.rules.read_floors import servers_read

_NEW_ID = {"mysql": "uuid()", "mariadb": "uuid()", "sqlserver": "newid()"}
_MOST_COLLECTIONS = 5


def log_to_name(warehouse: Warehouse, source_database: str | None) -> str | None:
    """The value for --source-database, which a snapshot needs only where the pipeline names its source databases."""
    if not (source_database and warehouse.pipeline.file.source_databases):
        return None
    known = source_databases(warehouse).get(source_database)
    return (known and known.claim.common) or source_database


def upgrade_command(pipeline: Pipeline) -> str:
    """The upgrade after an edit of the pipeline's file. With a source that it can read, it also loads what is new."""
    if pipeline.file.source_connection or pipeline.file.slot_queue:
        return command("db upgrade", source=ASK, pipeline=pipeline.name)
    return command("db upgrade")


def read_remedy(warehouse: Warehouse, table: Table, source_database: str | None = None) -> str:
    pipeline, log = warehouse.pipeline, log_to_name(warehouse, source_database)
    snapshot = command("snapshot", source=ASK, source_database=log, table=table.name, pipeline=pipeline.name)
    trigger = f"trigger {pipeline.dag_prefix}_reconcile, or " if pipeline.file.source_connection else ""
    return f"{trigger}run {snapshot}, which asks for the source's URL."


def snapshot_remedy(warehouse: Warehouse, table: Table, source_database: str | None = None) -> str:
    """How to get a table's rows again, as the end of a sentence. Debezium sends those of a source that is not read."""
    if warehouse.pipeline.file.source_connection or servers_read(warehouse):
        return read_remedy(warehouse, table, source_database)
    kind, collections = None, []
    for each in source_databases(warehouse).values():
        kind = kind or each.claim.kind
        if table.name in each.claim.tables:
            kind, (db, schema) = each.claim.kind, each.claim.tables[table.name]
            qualifiers = [db, schema] if kind == "sqlserver" else [schema or db]
            collections.append(".".join([*map(str, qualifiers), table.source_table]))
    if not collections or len(set(collections)) > _MOST_COLLECTIONS:
        return f"start a Debezium incremental snapshot of {table.source} at the source."
    data = json.dumps({"data-collections": sorted(set(collections)), "type": "incremental"}).replace("'", "''")
    values = f"{_NEW_ID.get(kind or '', 'gen_random_uuid()')}, 'execute-snapshot', '{data}'"
    return (
        "start a Debezium incremental snapshot at the source: "
        f"`insert into debezium_signal (id, type, data) values ({values})`."
    )
