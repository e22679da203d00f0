"""kdscdc db upgrade."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from kdscdc.cli.comparing import SourceDatabase
from kdscdc.cli.failures import Failures
from kdscdc.cli.ingest import show_report
from kdscdc.cli.options import Source, Yes, chosen_project, connected, database_url, left_out, one_name
from kdscdc.cli.refresh import rebuild_stale
from kdscdc.cli.snapshot import apply_read, read_source
from kdscdc.cli.terminal import confirm, say, track
from kdscdc.curation.vetting.trial import require_fit_select
from kdscdc.db.connection import Connection
from kdscdc.db.losses import refusal_of
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline, Project
from kdscdc.errors import KdscdcError, LossError
from kdscdc.inspection.health.source import unread_problems
from kdscdc.inspection.source_pairs import SourceChoice
from kdscdc.repair import catching_up
from kdscdc.repair.replay import curate_replayed
from kdscdc.schema import upgrade as upgrading
from kdscdc.source.catalog import Catalog, read_catalog
from kdscdc.source.connection import open_source
from kdscdc.source.joining import has_publication, joinings, own_name, planner_of, run_at_source
from kdscdc.staging.evidence.watched_tables import suspect_tables

db = typer.Typer()


@db.command()
def upgrade(
    source: Source = None,
    discard: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Drop this table, column or target, as a refusal names it. Repeat it for more."
        ),
    ] = None,
    rebuild: Annotated[bool, typer.Option(help="Rebuild stale targets now, instead of in Airflow.")] = True,
    source_database: SourceDatabase = None,
    pipeline: Annotated[
        str | None,
        typer.Option(help="With --source: whose source it is. By default the only pipeline's, or else kds's."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Create or migrate the warehouse, and add what the declarations add. It refuses a change that loses data.

    With --source, it also publishes new tables, loads what is new, and replays what waited for it.
    """
    if not source and (pipeline or source_database):
        raise KdscdcError("--pipeline and --source-database are about the source. Give --source too.")
    project = chosen_project(None)
    if discard:
        with connected() as connection:
            stakes = [
                f"{each} ({upgrading.rows_at_stake(connection, project.pipelines, each)} rows)" for each in discard
            ]
        confirm(f"This drops the data of {', '.join(stakes)}.", yes)
    with Failures().raised_last() as failures:
        if source:
            [chosen] = chosen_project(one_name(pipeline)).pipelines
            with open_source(source) as connection:
                project = _upgrade_from(connection, project, chosen, discard or (), source_database, yes, failures)
        else:
            project = _upgrade(project, discard or ())
            _warn_of_unread_tables(project)
        if rebuild:
            failures.lines += left_out(project)
            _rebuild(project, failures)
        else:
            for line in left_out(project):
                say(f"Warning: {line}", "yellow")


def _upgrade(project: Project, discard: Sequence[str]) -> Project:
    project = replace(project, pipelines=upgrading.upgrade(database_url(), project.pipelines, discard))
    say(f"The warehouse now matches the declarations{', but for what is stopped' if left_out(project) else ''}.")
    return project


def _warn_of_unread_tables(project: Project) -> None:
    with connected() as connection:
        for warehouse in (Warehouse(connection, pipeline) for pipeline in project.pipelines):
            for problem in unread_problems(warehouse, suspect_tables(warehouse)):
                say(f"Warning: {problem.text} {problem.remedy}", "yellow")


def _rebuild(project: Project, failures: Failures) -> None:
    """Rebuild what is stale. Note why targets are not written, also of those that have no rows to wait for yet."""
    with connected() as connection:
        for warehouse in (Warehouse(connection, pipeline) for pipeline in project.pipelines):
            with failures.noted():
                rebuild_stale(warehouse)
            for table in upgrading.unedited_tables(warehouse):
                with failures.noted():
                    require_fit_select(table)


def _upgrade_from(
    source: Connection,
    project: Project,
    chosen: Pipeline,
    discard: Sequence[str],
    database: str | None,
    yes: bool,
    failures: Failures,
) -> Project:
    """Upgrade, and catch up with the source. What is left to do there counts as a failure."""
    catalog = read_catalog(source)
    with connected() as connection:
        before = catching_up.before_upgrade(Warehouse(connection, chosen), catalog, database)
    # `--discard` names no pipeline, so it must not reach another's table of the same name.
    others = {name for each in project.pipelines if each.name != chosen.name for name in each.tables}
    implied = [each for each in before.replaceable if each.partition(".")[0] not in others]
    try:
        project = _upgrade(project, [*discard, *implied])
    except LossError as loss:
        raise refusal_of(loss.refused, discard, "--source URL") from None
    [chosen] = (each for each in project.pipelines if each.name == chosen.name)
    is_streamed = has_publication(planner_of(catalog, chosen))
    failures.lines += publish_new_tables(catalog, chosen) if is_streamed else []
    with connected() as connection, connected() as spare:
        warehouse, run = Warehouse(connection, chosen), Run()
        with failures.noted():
            if tables := catching_up.tables_to_read(warehouse, source, before, database, is_streamed=is_streamed):
                choice, read = SourceChoice(tables, source_database=database), Run()
                apply_read(warehouse, spare, choice, read, read_source(warehouse, source, spare, choice, read, yes))
        messages, failed = catching_up.replay_waiting(warehouse, before, run, track)
        catching_up.forget_gone_columns(warehouse, catalog)
        if failed:
            failures.lines.append(
                f"Replayed {messages:,} messages that waited, of which {failed:,} failed again. "
                "`kdscdc quarantine list` says why."
            )
        elif messages:
            say(f"Replayed {messages:,} messages that waited.")
        with failures.noted():
            show_report(curate_replayed(warehouse, run, track))
    return project


def publish_new_tables(catalog: Catalog, pipeline: Pipeline) -> list[str]:
    """Add declared tables to kdscdc's own publication, where the role may. Returns what the source's owner must run."""
    planner, to_do = planner_of(catalog, pipeline), []
    name = planner.own.name
    for each in joinings(planner, pipeline):
        if each.is_published:
            cause = f"{each.table} needs another replica identity"
        elif name != own_name(pipeline.name):
            cause = f"{each.table} is not in publication {name}, which is not kdscdc's own"
        elif refusal := run_at_source(catalog.connection, *each.statements):
            cause = f"{each.table} could not be added to publication {name} ({refusal})"
        else:
            reminder = "" if pipeline.file.slot_queue else " The connector's table.include.list must have it by now."
            say(f"Added {each.table} to publication {name}.{reminder}")
            continue
        to_do.append(f"{cause}. Have its owner run this, and then upgrade with --source again:\n{each.script}")
    return to_do
