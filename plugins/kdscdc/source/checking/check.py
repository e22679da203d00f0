"""What the stream would get wrong of this source, given a pipeline's declaration. It only reads."""

import fnmatch
from collections.abc import Iterator

from kdscdc.db.connection import Connection
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.source.catalog import Catalog, SourceTable, read_catalog
from kdscdc.source.checking.check_columns import check_collation, check_columns, check_undeclared, columns_at_source
from kdscdc.source.checking.check_exclusions import check_exclusions
from kdscdc.source.checking.check_publication import check_publication
from kdscdc.source.checking.check_replication import check_replication
from kdscdc.source.checking.findings import MEND_ROWS, Finding, at_source, quoted
from kdscdc.source.plans import LOCK_TIMEOUT


def check_source(source: Connection, pipeline: Pipeline) -> list[Finding]:
    """What is wrong at the source, errors first. `source` comes from `open_source` or `prepare_source`."""
    catalog = read_catalog(source)
    findings: list[Finding] = []
    declared: dict[SourceTable, Table] = {}
    for table in pipeline.tables.values():
        if not (matched := tables_at_source(catalog, pipeline, table)):
            remedy = f"Correct `source` of {table.name}, or check that this is the pipeline's database."
            findings.append(Finding(table.source, "The source has no such table.", remedy))
        for found in matched:
            if (why := found.why_not_streamed) and (table.is_streamed or not found.can_be_read_again):
                findings.append(Finding(str(found), f"It is not streamed: {why}.", _streaming_remedy(found)))
                continue
            declared[found] = table
            findings += _check_key(table, found)
            findings += _check_rows(catalog, table, found)
            findings += check_columns(catalog, pipeline, table, found)
            findings += check_undeclared(catalog, table, found)
    findings += check_collation(catalog, pipeline)
    findings += check_exclusions(pipeline, declared)
    streamed = {found: table for found, table in declared.items() if table.is_streamed}
    findings += check_publication(catalog, pipeline, streamed)
    findings += check_replication(catalog, pipeline)
    return sorted(dict.fromkeys(findings), key=lambda finding: not finding.is_error)


def tables_at_source(catalog: Catalog, pipeline: Pipeline, table: Table) -> list[SourceTable]:
    namesakes = [each for each in catalog.tables if each.name == table.source_table]
    if not table.per_schema:
        return [each for each in namesakes if each.schema == (table.source_schema or "public")]
    own = {
        other.source_schema or "public"
        for other in pipeline.tables.values()
        if other.source_table == table.source_table
    }
    return [
        each
        for each in namesakes
        if fnmatch.fnmatchcase(each.schema, str(table.source_schema))
        and each.schema not in own
        and not any(
            fnmatch.fnmatchcase(f"{each.schema}.{each.name}", ignored) for ignored in pipeline.file.ignored_tables
        )
    ]


def _streaming_remedy(found: SourceTable) -> str:
    if found.kind in "vm":
        return "Declare the tables that it reads, or remove it from the pipeline."
    if any(each.kind == "f" for each in found.family):
        return "Stream the foreign rows from the database that holds them, and remove it from the pipeline."
    logging = [f"alter table {each} set logged;" for each in found.family if each.is_unlogged]
    statements = at_source("begin;", LOCK_TIMEOUT, *logging, "commit;", then=MEND_ROWS)
    return (
        "Declare `streamed: false`, or have it logged. That rewrites what is unlogged, and blocks its reads and "
        f"writes meanwhile, so choose a quiet time. {statements}"
    )


def _check_key(table: Table, found: SourceTable) -> Iterator[Finding]:
    """A finding if the key may not be unique. It gives no statement: a constraint could refuse today's writes."""
    columns = columns_at_source(table, found)
    if table.is_bag or not columns.keys() >= set(table.key):
        return
    key, in_sql = {columns[name].name for name in table.key}, ", ".join(columns[name].in_sql for name in table.key)
    unique = found.unique_keys_within(key)
    if not unique:
        problem = f"Nothing keeps its key ({in_sql}) unique, and equal keys are one row."
    elif unique[0].is_deferrable:
        problem = "Its key is deferrable. When rows swap keys, the stream deletes the row that it has just created."
    else:
        return
    if other := next((each for each in found.unique_keys if each.can_be_identity), None):
        remedy = f"Declare `key: [{', '.join(other.columns)}]`."
    else:
        remedy = (
            "Have the application's own migrations give it a unique key that is not deferrable, and declare that. "
            "Or declare `key: []`."
        )
    yield Finding(str(found), problem, remedy)


def _check_rows(catalog: Catalog, table: Table, found: SourceTable) -> Iterator[Finding]:
    role = quoted(catalog.connection.info.user)
    if not found.is_readable:
        grants = f"grant usage on schema {quoted(found.schema)} to {role};", f"grant select on {found} to {role};"
        problem = "This role may not read it, so its rows were not looked at."
        yield Finding(str(found), problem, at_source(*grants), is_error=False)
    if found.hides_rows:
        problem = "Row-level security hides rows from this role, so a snapshot or a comparison would miss them."
        remedy = (
            f"Have a superuser give {role} the attribute BYPASSRLS, or from PostgreSQL 16 on, an administrator who "
            "has it. Or read as the table's owner, unless its row-level security is forced."
        )
        yield Finding(str(found), problem, remedy, is_error=False)
    if heir := catalog.filled_heir(found):
        yield Finding(
            str(found),
            f"{heir} inherits from it and has rows. A snapshot counts them as this table's, and the stream does not.",
            f"Declare the tables that inherit instead of {table.name}, or partition it declaratively at the source.",
        )
    for name, column in columns_at_source(table, found).items():
        needed = name in {*table.key, *table.route_columns} - table.nullable_route and not column.not_null
        if needed and catalog.has_row(found, f"{column.in_sql} is null", column.in_sql):
            yield Finding(
                f"{found}.{column.in_sql}",
                "Rows have null in it, and need it for their key or their tenant. They are hidden.",
                f"Choose another key for {table.name}, or have the application fill it in."
                if name in table.key
                else f"Put `when_null: shared` or `when_null: ignored` in the route of {table.name}.",
            )
