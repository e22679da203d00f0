"""What an edit would change. The new rows are computed into temporary tables, and all is taken back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kdscdc.curation.editing.edit import rehearsed_edit
from kdscdc.curation.refreshing.selection import Selection, source_databases_of
from kdscdc.curation.statements.target_inputs import select_statement
from kdscdc.curation.store import registry
from kdscdc.curation.store.registry import StoredPartitioning, TargetLayout
from kdscdc.curation.vetting.refusals import mixing_refusal
from kdscdc.curation.writing.guard import RowError, guarded
from kdscdc.db.connection import Connection, in_time_zone, table_exists, translated_errors
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.inputs import TargetInput
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError
from kdscdc.routing.mappings import canonical_store

_TEMPORARY = "pg_temp"
_sql = Statements(__file__)


@dataclass(frozen=True)
class Preview:
    target: str
    lines: list[str]
    rows: int = 0
    """How many would be added, changed or removed."""

    def __str__(self) -> str:
        return "\n  ".join(
            [f"{self.target} is edited, or reads a target that is. `kdscdc db upgrade` would change this:", *self.lines]
        )


def preview_edit(warehouse: Warehouse, target: Target, selection: Selection) -> Preview:
    """Compare the table with what the edited SELECT gives. Rows are compared in the columns that both have."""
    obstacles, connection = list(filter(None, [mixing_refusal(target)])), warehouse.connection
    try:
        with rehearsed_edit(warehouse, target):
            pass
    except BusyError:
        raise
    except KdscdcError as error:
        obstacles += str(error).splitlines()
    try:
        with translated_errors(f"Target {target.name}"), connection.transaction(force_rollback=True):
            connection.execute("set transaction isolation level repeatable read")
            with in_time_zone(connection, target.timezone):
                found = _compare(warehouse, target, selection)
    except RowError as error:
        found = Preview(target.name, [f"Its rows were not compared, since the new SELECT fails for some with {error}."])
    except KdscdcError as error:
        found = Preview(target.name, [] if obstacles else [str(error)])
    return replace(found, lines=[*found.lines, *obstacles])


def _compare(warehouse: Warehouse, target: Target, selection: Selection) -> Preview:
    connection, stale = warehouse.connection, registry.stale_tables(warehouse)
    computed = [each for each in warehouse.pipeline.upstream(target) if each in stale]
    for each in (*computed, target):
        _compute(warehouse, each, {each.name for each in computed})
    old_table, new_table = name("curated", target.name), name(_TEMPORARY, target.name)
    found = registry.registration(connection, target.name)
    if not (found and table_exists(connection, old_table)):
        [(rows,)] = connection.execute(f"select count(*) from {new_table}", {})
        return Preview(target.name, [f"It gets a table, with {rows} rows."], rows)
    old, new = _types(connection, old_table, list(found.layout.types)), _types(connection, new_table, target.columns)
    common = [column for column in new if column in old]
    keys = (key for key in (target.key, found.layout.key) if key and set(key) <= set(common))
    chosen, parameters = _chosen(warehouse, target, selection, common)
    statement = _sql(
        "count",
        old=old_table,
        new=new_table,
        key=next(keys, common),
        columns=common,
        old_rows=f"{chosen} and deleted_at is null" if found.layout.documents else chosen,
        new_rows=chosen,
    )
    [(added, changed, removed, kept)] = connection.execute(statement, parameters)
    new |= {target.written_at: "timestamp with time zone"} if target.written_at else {}
    lines = [*_column_changes(old, new), *_shape_changes(found.layout, TargetLayout.of(target, new))]
    lines.append(f"Rows: {added} added, {changed} changed, {removed} removed, {kept} unchanged.")
    return Preview(target.name, lines, added + changed + removed)


def _compute(warehouse: Warehouse, target: Target, computed: set[str]) -> None:
    """Put the target's rows into a temporary table. It reads those of the `computed` targets from theirs."""
    inputs = {
        read_as: replace(each, schema=_TEMPORARY, is_documents=False)
        for read_as, each in target.inputs.items()
        if isinstance(each, TargetInput) and each.target in computed
    }
    select = select_statement(replace(target, inputs={**target.inputs, **inputs}))
    rows = f"select %(source_database)s::text as source_database, * from ({select}) as q"
    table = name(_TEMPORARY, target.name)
    creating = f"create table {table} as {rows} with no data"
    warehouse.connection.execute(creating % {"source_database": "''"}, prepare=False)
    for source_database in source_databases_of(warehouse, target):
        statement = f"with _added as (insert into {table} {rows}) select json_build_array()"
        guarded(warehouse.connection, statement, {"source_database": source_database})


def _types(connection: Connection, table: str, columns: list[str] | tuple[str, ...]) -> dict[str, str]:
    return dict(connection.execute(_sql("columns"), {"table": table, "columns": list(columns)}).fetchall())


def _chosen(
    warehouse: Warehouse, target: Target, selection: Selection, common: list[str]
) -> tuple[str, dict[str, object]]:
    """The condition for the selected rows, with its parameters."""
    conditions, tenants = ["true"], []
    if selection.tenants and "tenant_id" in common and warehouse.pipeline.roots:
        tenants = [canonical_store(warehouse.pipeline, each) for each in selection.tenants]
        conditions.append("tenant_id::text = any(%(tenants)s)")
    if (column := target.date_column) and column in common:
        conditions += [f"{name(column)} >= %(first)s"] if selection.first_date else []
        conditions += [f"{name(column)} < %(last)s::date + 1"] if selection.last_date else []
    return " and ".join(conditions), {"tenants": tenants, "first": selection.first_date, "last": selection.last_date}


def _column_changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for column, kind in new.items():
        if column not in old:
            yield f"Column {column} is added, as {kind}."
        elif old[column] != kind:
            yield f"Column {column} changes from {old[column]} to {kind}."
    yield from (f"Column {column} is removed." for column in old if column not in new)


def _shape_changes(old: TargetLayout, new: TargetLayout) -> Iterator[str]:
    def by(partition: StoredPartitioning | None) -> str:
        return f"{partition.by} ({partition.column})" if partition else "none"

    if old.key != new.key:
        yield f"The key changes from ({', '.join(old.key) or 'none'}) to ({', '.join(new.key) or 'none'})."
    if old.partition != new.partition:
        yield f"The partitioning changes from {by(old.partition)} to {by(new.partition)}."
    if old.documents != new.documents:
        yield f"It holds {'documents' if new.documents else 'plain rows'} from then on."
