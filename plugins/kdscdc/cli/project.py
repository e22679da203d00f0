"""Commands for declaring a project, and checking it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from kdscdc.cli.comparing import SourceDatabase
from kdscdc.cli.drafting import DraftedTables, Tenant, report_draft, report_next_steps
from kdscdc.cli.options import (
    AnyPipeline,
    Source,
    chosen_project,
    chosen_targets,
    configured_database_url,
    connected,
    database_url,
    one_name,
)
from kdscdc.cli.terminal import say
from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline, Project, load_pipeline
from kdscdc.errors import KdscdcError
from kdscdc.inspection import explain as explaining
from kdscdc.inspection.health.problem import Problem, listed
from kdscdc.inspection.health.source import suspect_problems
from kdscdc.local.scaffold import check_pipeline_name, write_drafted_project, write_project
from kdscdc.repair.source_watch import look
from kdscdc.schema import check as checking
from kdscdc.settings import Settings
from kdscdc.source.catalog import read_catalog
from kdscdc.source.checking.check import check_source
from kdscdc.source.checking.findings import Finding
from kdscdc.source.connection import open_source
from kdscdc.source.drafting.draft import DraftedTransport, draft_pipeline
from kdscdc.source.pulling.undeclared_tables import check_new_tables


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False, help="The project's folder.")],
    pipeline: Annotated[
        str | None, typer.Option(help="Write a pipeline of this name instead of the shipped ones.")
    ] = None,
    source: Source = None,
    tenant: Tenant = None,
    table: DraftedTables = None,
    view: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="With --source: this view as a target, with what it reads. '*' takes all. Repeat it for more.",
        ),
    ] = None,
    transport: Annotated[
        DraftedTransport,
        typer.Option(help="With --source: how changes come. `postgres` reads a slot, with no Debezium."),
    ] = DraftedTransport.sqs,
) -> None:
    if source is not None:
        if pipeline is None:
            raise KdscdcError("Name the new pipeline with --pipeline.")
        check_pipeline_name(pipeline)
        with open_source(source) as connection:
            draft = draft_pipeline(connection, pipeline, tenant, table or [], view or [], transport)
        write_drafted_project(directory, draft)
        report_draft(draft, load_pipeline(pipeline, Settings.model_construct(project_dir=directory)))
        report_next_steps(draft, directory)
        return
    if tenant or table or view:
        raise KdscdcError("--tenant, --table and --view choose from a source's tables and views. Give --source too.")
    if transport is DraftedTransport.postgres:
        raise KdscdcError("--transport postgres publishes a source's own tables. Give --source too.")
    for path in write_project(directory, pipeline):
        say(f"Wrote {path}")
    say(f"Next, in {directory}: edit include/, then run `kdscdc up`, or `kdscdc check` with KDSCDC_DATABASE_URL set.")


def check(pipeline: AnyPipeline = None, source: Source = None, source_database: SourceDatabase = None) -> None:
    if source is None:
        _check_declarations(chosen_project(pipeline))
        return
    project = chosen_project(one_name(pipeline))
    [chosen] = project.pipelines
    is_wrong = _report_source(chosen, source, source_database)
    if configured_database_url() or project.mistakes:
        _check_declarations(project)
    else:
        say("The targets were not checked: set KDSCDC_DATABASE_URL to the warehouse, or start `kdscdc up` here.")
    if is_wrong:
        raise typer.Exit(1)


def _check_declarations(project: Project) -> None:
    """Print each mistake. Those in the files are reported even if the warehouse cannot be asked."""
    mistakes = project.mistakes + checking.stray_files(project)
    try:
        checked = checking.check(database_url(), project.pipelines)
    except KdscdcError as error:
        checked = checking.Checked(mistakes=[str(error)])
    mistakes = list(dict.fromkeys(mistakes + checked.mistakes))
    for mistake in mistakes:
        say(f"Error: {mistake}", "red")
    for warning in checked.warnings:
        say(f"Warning: {warning}", "yellow")
    if mistakes:
        raise typer.Exit(1)
    for pipeline in project.pipelines:
        checks = f", with {len(pipeline.checks)} checks" if pipeline.checks else ""
        say(
            f"{pipeline.name}: {len(pipeline.tables)} tables and {len(pipeline.own_targets)} targets are valid{checks}."
        )


def explain(target: Annotated[str, typer.Argument(help="The target's name.")]) -> None:
    for pipeline, chosen in chosen_targets(chosen_project(None), [target]):
        typer.echo(explaining.explain(pipeline, chosen))


def _report_source(pipeline: Pipeline, url: str, source_database: str | None) -> bool:
    """Print what is wrong at the source, and have it count in `status`. Returns whether rows are or will be wrong."""
    with open_source(url) as source:
        findings = [*check_source(source, pipeline), *check_new_tables(read_catalog(source), pipeline)]
        for finding in findings:
            label, style = ("Wrong", "red") if finding.is_error else ("Warning", "yellow")
            say(f"{label}: {finding.subject}: {finding.problem}", style)
            say(f"  {finding.remedy}")
        suspects = _silent_changes(pipeline, source, findings, source_database) if configured_database_url() else []
    for problem in suspects:
        say(f"Wrong: {problem.text}", "red")
        say(f"  {problem.remedy}")
    if not (findings or suspects):
        say(f"{pipeline.name}: the source matches the declaration, and is set up to stream it.")
    return bool(suspects) or any(finding.is_error for finding in findings)


def _silent_changes(
    pipeline: Pipeline, source: Connection, findings: Sequence[Finding], source_database: str | None
) -> list[Problem]:
    """Look for changes that sent no event. A warehouse that is not upgraded or loaded yet only gives a warning."""
    try:
        with connected() as connection:
            warehouse = Warehouse(connection, pipeline)
            looked = look(warehouse, source, findings, source_database)
            found = suspect_problems(warehouse, looked.suspects, has_findings=any(each.is_error for each in findings))
            suspects = [each for each in found if each.unhealthy]
    except KdscdcError as error:
        say(f"Warning: Changes that send no event were not looked for. {error}", "yellow")
        return []
    if tables := looked.newly_watched:
        say(
            f"Changes that send no event are looked for from now on in {listed(tables, len(tables))}. "
            "Only `kdscdc verify --source URL` finds earlier ones."
        )
    return suspects
