"""kdscdc access."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated

import typer

from kdscdc.access import grants, reach
from kdscdc.access.grants import EVERY_SOURCE_DATABASE, Grant
from kdscdc.cli.options import AnyPipeline, OnePipeline, chosen_pipelines, connected, one_pipeline, one_warehouse
from kdscdc.cli.terminal import say, show
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.inspection.tenants import is_known
from kdscdc.routing.mappings import canonical_store, list_mappings
from kdscdc.schema import access as granting

access = typer.Typer()

Role = Annotated[str, typer.Argument(help="A role of the warehouse's server.")]
Tenants = Annotated[list[str] | None, typer.Option("--tenant", metavar="ID", help="A tenant. Repeat it for more.")]
Companies = Annotated[
    list[str] | None,
    typer.Option("--company", metavar="ID", help="The stores that are mapped to this company, now and later."),
]
SourceDatabase = Annotated[str | None, typer.Option(metavar="NAME", help="Only in this source database.")]


@access.command()
def grant(
    role: Role,
    tenants: Tenants = None,
    companies: Companies = None,
    source_database: SourceDatabase = None,
    everywhere: Annotated[
        bool, typer.Option("--all-source-databases", help="The tenant is the same one in every source database.")
    ] = False,
    pipeline: OnePipeline = None,
) -> None:
    """Let a role read these tenants' rows of the targets, and no others."""
    if not (tenants or companies):
        raise KdscdcError("Say whose rows the role may read, with --tenant ID or --company ID.")
    if source_database == EVERY_SOURCE_DATABASE or (source_database and everywhere):
        raise KdscdcError("Give either --source-database with a name, or --all-source-databases.")
    with one_warehouse(pipeline) as warehouse:
        place = EVERY_SOURCE_DATABASE if everywhere else source_database
        wanted = list(_wanted(warehouse, role, tenants or (), companies or (), place))
        closed = granting.grant(warehouse.connection, chosen_pipelines(None), role, wanted)
        for each in wanted:
            say(f"Role {role} may read {_whose_rows(each)}.")
            if doubt := _doubt(warehouse, each):
                say(f"{doubt}, so check its spelling.", style="yellow")
        for target in (each.name for each in warehouse.pipeline.own_targets if each.name in closed):
            say(f"It cannot read {target}: {closed[target]}.")


@access.command("list")
def list_grants(pipeline: AnyPipeline = None) -> None:
    """List the grants. Exits 1 if a role has since been given a way to other tenants' rows."""
    chosen = one_pipeline(pipeline).name if pipeline else None
    with connected() as connection:
        found = grants.list_grants(connection)
        ways = {role: reach.ways_around(connection, role) for role in grants.limited_roles(connection)}
    rows = [
        (each.role, each.pipeline, f"{each.kind} {each.name}", each.source_database or "all")
        for each in found
        if chosen in (None, each.pipeline)
    ]
    rows += [(role, "", "nothing", "") for role in ways if all(each.role != role for each in found)]
    show(("Role", "Pipeline", "Reads", "Source database"), rows)
    for role in filter(ways.get, ways):
        say("\n  ".join([f"Role {role} could read other tenants' rows. Take this away:", *ways[role]]), style="red")
    if any(ways.values()):
        raise typer.Exit(1)


@access.command()
def revoke(
    role: Role,
    tenants: Tenants = None,
    companies: Companies = None,
    source_database: SourceDatabase = None,
    pipeline: AnyPipeline = None,
) -> None:
    """Take these tenants away from a role. With no option, take all that it has."""
    pipelines = chosen_pipelines(None)
    chosen = one_pipeline(pipeline).name if pipeline else None
    with connected() as connection:
        if role not in grants.limited_roles(connection):
            raise KdscdcError(f"Role {role} has no grant. See `kdscdc access list`.")
        held = [each for each in grants.list_grants(connection) if each.role == role]
        unwanted = [each for each in held if chosen in (None, each.pipeline)]
        unwanted = [each for each in unwanted if source_database in (None, each.source_database)]
        if tenants or companies:
            unwanted = list(_named(unwanted, pipelines, role, tenants or (), companies or ()))
        if held and not unwanted:
            raise KdscdcError(f"Role {role} has no such grant. See `kdscdc access list`.")
        is_limited = granting.revoke(connection, pipelines, role, unwanted)
    for each in unwanted:
        say(f"Role {role} no longer has {_whose_rows(each)}.")
    if kept := [each for each in held if each not in unwanted]:
        say(f"It still reads {'; '.join(map(_whose_rows, kept))}.")
    elif is_limited:
        say(
            f"Role {role} stays limited, because it also has SELECT on a target through PUBLIC, another role or a "
            "default privilege. To release it, take that away and revoke again."
        )
    else:
        say(f"Role {role} has no access left.")


def _wanted(
    warehouse: Warehouse, role: str, tenants: Sequence[str], companies: Sequence[str], source_database: str | None
) -> Iterator[Grant]:
    pipeline = warehouse.pipeline
    if not pipeline.roots:
        raise KdscdcError(f"Pipeline {pipeline.name} has no table with a tenant. Choose another with --pipeline.")
    if companies and not pipeline.is_mapped:
        raise KdscdcError(f"Pipeline {pipeline.name} has no `tenant_mapping`, and so no companies. Use --tenant.")
    for tenant in (canonical_store(pipeline, each) for each in tenants):
        place = granting.default_source_database(warehouse, tenant) if source_database is None else source_database
        yield Grant(role, pipeline.name, "tenant", tenant, place)
    for company in companies:
        yield Grant(role, pipeline.name, "company", company, source_database or EVERY_SOURCE_DATABASE)


def _named(
    held: Sequence[Grant], pipelines: Sequence[Pipeline], role: str, tenants: Sequence[str], companies: Sequence[str]
) -> Iterator[Grant]:
    """The held grants that the options name. A mistyped one is an error, or it would pass for revoked."""
    for kind, text in [("tenant", each) for each in tenants] + [("company", each) for each in companies]:
        named = [each for each in held if each.kind == kind and each.name in _spellings(pipelines, each, text)]
        if not named:
            raise KdscdcError(
                f"Role {role} has no grant of {kind} {text}, so nothing was changed. See `kdscdc access list`."
            )
        yield from named


def _spellings(pipelines: Sequence[Pipeline], held: Grant, text: str) -> set[str]:
    spellings = {text}
    for pipeline in pipelines:
        if held.kind == "tenant" and pipeline.name == held.pipeline and pipeline.roots:
            with suppress(KdscdcError):
                spellings.add(canonical_store(pipeline, text))
    return spellings


def _whose_rows(granted: Grant) -> str:
    place = f", in source database {granted.source_database}" if granted.source_database else ""
    return f"the rows of {granted.kind} {granted.name} in pipeline {granted.pipeline}{place}"


def _doubt(warehouse: Warehouse, granted: Grant) -> str | None:
    """Why the grant may be misspelled. That is no error: a grant may come before its tenant's first row."""
    if granted.source_database not in (EVERY_SOURCE_DATABASE, *warehouse.source_databases()):
        return f"No event has come from source database {granted.source_database} yet"
    if granted.kind == "tenant" and not is_known(warehouse, granted.name):
        return f"No mapping and no row has tenant {granted.name} yet"
    if granted.kind == "company" and all(each.company_id != granted.name for each, _ in list_mappings(warehouse)):
        return f"No store is mapped to company {granted.name} yet"
    return None
