"""The statements by which declared tables join the pipeline's publication, and get the replica identity they need."""

from collections.abc import Iterator
from dataclasses import dataclass

import psycopg

from kdscdc.db.connection import Connection, describe
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.checking.check import tables_at_source
from kdscdc.source.checking.check_publication import need_of
from kdscdc.source.checking.findings import DEBEZIUM_PUBLICATION, chosen_name, quoted
from kdscdc.source.connection import source_errors
from kdscdc.source.plans import LOCK_TIMEOUT, Planner, PublishingPlan
from kdscdc.source.publications import SourcePublication, read_publications


def own_name(pipeline: str) -> str:
    """The name of the role, the publication and the slot that kdscdc has the source make."""
    return f"kdscdc_{pipeline.lower()}"


@dataclass(frozen=True)
class Joining:
    """What one table needs, as one transaction."""

    table: SourceTable
    statements: list[str]
    is_published: bool
    """Whether it is in the publication already, and only needs another identity."""

    @property
    def script(self) -> str:
        return "\n".join(["begin;", LOCK_TIMEOUT, *self.statements, "commit;"])


def planner_of(catalog: Catalog, pipeline: Pipeline) -> Planner:
    """A planner for the pipeline's publication, which need not exist."""
    publications = read_publications(catalog)
    name = chosen_name(pipeline.file.publication, publications, DEBEZIUM_PUBLICATION)
    own = publications.pop(name, None) or SourcePublication(name, sends_generated=catalog.checks_generated_columns)
    return Planner(catalog, own, publications.values())


def has_publication(planner: Planner) -> bool:
    return planner.own.name in read_publications(planner.catalog)


def joinings(planner: Planner, pipeline: Pipeline) -> Iterator[Joining]:
    """What the declared tables need. One that cannot be published safely is left to `check --source`."""
    catalog, own = planner.catalog, planner.own
    alter = f"alter publication {quoted(own.name)}"
    with source_errors():
        has_role = catalog.connection.execute("select from pg_roles where rolname = %s", (own.name,)).rowcount
    for table in (each for each in pipeline.tables.values() if each.is_streamed):
        for found in (each for each in tables_at_source(catalog, pipeline, table) if not each.why_not_streamed):
            if not isinstance(plan := planner.plan(found, need_of(catalog, pipeline, table, found)), PublishingPlan):
                continue
            present, statements = own.terms_for(found), plan.identity_statements
            if plan.sends_generated and not own.sends_generated:
                statements.insert(0, f"{alter} set (publish_generated_columns = stored);")
            if not present:
                statements.append(f"{alter} add table only {found};")
                statements += (
                    _grants(catalog, found, own.name) if has_role and own.name == own_name(pipeline.name) else []
                )
            if statements:
                yield Joining(found, statements, is_published=bool(present))


def _grants(catalog: Catalog, table: SourceTable, role: str) -> list[str]:
    """What lets the connector's role read the table."""
    with source_errors():
        [(has_usage,)] = catalog.connection.execute(
            "select has_schema_privilege(%s, %s, 'usage')", (role, table.schema)
        )
    usage = [] if has_usage else [f"grant usage on schema {quoted(table.schema)} to {quoted(role)};"]
    return [*usage, f"grant select on {table} to {quoted(role)};"]


def run_at_source(source: Connection, *statements: str) -> str | None:
    """Run statements in one transaction that waits for no lock. Returns the cause, if the source refuses."""
    try:
        with source.transaction():
            source.execute(f"set transaction read write; {LOCK_TIMEOUT}")
            for statement in statements:
                source.execute(statement.encode(source.info.encoding))
    except psycopg.Error as error:
        if source.broken:
            with source_errors():
                raise
        return describe(error)
    return None
