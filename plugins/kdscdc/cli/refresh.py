"""Commands that compare the outputs with a recompute, and repair them."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated

import typer

from kdscdc.cli.comparing import Grace, Rate, SourceDatabase, Tables, report_differences
from kdscdc.cli.failures import Failures
from kdscdc.cli.options import AnyPipeline, Source, chosen_targets, connected, left_out, one_name, usable_project
from kdscdc.cli.terminal import err, progress_bar, say, track
from kdscdc.curation.editing.preview import preview_edit
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.curation.store.tables import drop_leftovers
from kdscdc.curation.writing.journal import Counts, repaired_rows
from kdscdc.db.connection import Connection
from kdscdc.db.editions import editions_of
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline, Project
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.inspection import verify as verifying
from kdscdc.inspection.health import find_problems
from kdscdc.inspection.source_pairs import SourceChoice
from kdscdc.inspection.status import read_status
from kdscdc.inspection.tenants import require_known
from kdscdc.publishing import reindex as reindexing
from kdscdc.publishing.collections import open_index
from kdscdc.repair import refresh as refreshing
from kdscdc.schema.purge import purge_excluded

Targets = Annotated[list[str] | None, typer.Option("--target", help="Only this target. Repeat it for more.")]
Tenants = Annotated[list[str] | None, typer.Option("--tenant", help="Only this tenant. Repeat it for more.")]
FirstDay = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Only rows from this business date on, as 2030-01-31.")
]
LastDay = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Only rows up to this business date.")]
Chosen = list[tuple[Warehouse, Target]]


def _selection(
    tenants: list[str] | None, first: datetime | None, last: datetime | None, sample: int | None = None
) -> Selection:
    return Selection(tuple(tenants or ()), first.date() if first else None, last.date() if last else None, sample)


def _on(connection: Connection, targets: list[tuple[Pipeline, Target]]) -> Chosen:
    return [(Warehouse(connection, pipeline), target) for pipeline, target in targets]


def _require_all(project: Project, named: list[str] | None, done: str) -> None:
    """A command that was to take every target has failed if it left some out."""
    if not named and left_out(project):
        raise KdscdcError(f"What is stopped was not {done}. `kdscdc check` lists the mistakes.")


def report_drift(targets: Chosen, selection: Selection, all_clear: str = "No drift.", *, remember: bool = True) -> bool:
    """Print what drifted, and return whether anything is wrong. A recompute cannot see what staging lacks."""
    warehouses = dict.fromkeys(warehouse for warehouse, _ in targets)
    require_known(warehouses, selection.tenants)
    rows = waiting = not_compared = 0
    for warehouse, target in targets:
        for drift in verifying.verify(warehouse, target, selection, track, remember=remember):
            rows, waiting = rows + drift.counts.total(), waiting + drift.waiting
            not_compared += bool(drift.obstacle)
            if drift.counts or drift.obstacle:
                say(drift)
    # Of drift, this reports only what it has just found.
    statuses = {warehouse: replace(read_status(warehouse), known_drift=[]) for warehouse in warehouses}
    problems = [
        (warehouse.pipeline.name, problem)
        for warehouse, status in statuses.items()
        for problem in find_problems(warehouse, status)
        if problem.unhealthy
    ]
    if rows:
        say(f"{rows} rows drifted. `kdscdc refresh` repairs them.")
    elif not (problems or not_compared):
        say(all_clear)
    if waiting:
        say(f"{waiting} rows differ only because their change is still pending.")
    if unresolved := sum(each.rows for status in statuses.values() for each in status.unresolved):
        say(f"{unresolved} rows have no tenant yet, so no target shows them. `kdscdc status` says why.", "yellow")
    for pipeline, problem in problems:
        say(f"{pipeline} is unhealthy: {problem.text}", "red")
        say(f"  {problem.remedy}")
    return bool(rows or problems or not_compared)


def verify(
    target: Targets = None,
    tenant: Tenants = None,
    first_date: FirstDay = None,
    last_date: LastDay = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Only so many tenants, at random.")] = None,
    source: Source = None,
    table: Tables = None,
    rate: Rate = None,
    grace: Grace = None,
    source_database: SourceDatabase = None,
    pipeline: AnyPipeline = None,
) -> None:
    project = usable_project(one_name(pipeline) if source else pipeline)
    compared = project.pipelines[0] if source else None
    if not source and (table or rate or source_database or grace is not None):
        raise KdscdcError("--table, --rate, --grace and --source-database are about the source. Give --source too.")
    targets = chosen_targets(project, target)
    selection, choice = (
        _selection(tenant, first_date, last_date, sample),
        SourceChoice(table or (), tenant or (), source_database, rate),
    )
    with connected() as connection:
        differs = source and compared and report_differences(Warehouse(connection, compared), source, choice, grace)
        all_clear = "The outputs equal staging, but not the source." if differs else "No drift."
        drifted = report_drift(_on(connection, targets), selection, all_clear)
    if not source:
        say("The outputs were compared with staging only. To compare staging with the source, give --source URL.")
    _require_all(project, target, "compared")
    if differs or drifted:
        raise typer.Exit(1)


def refresh(
    target: Targets = None,
    tenant: Tenants = None,
    first_date: FirstDay = None,
    last_date: LastDay = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what differs, or what an edit would change. Write nothing.")
    ] = False,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Go on with an interrupted refresh.")] = None,
    pipeline: AnyPipeline = None,
) -> None:
    project = usable_project(pipeline)
    targets, selection = chosen_targets(project, target), _selection(tenant, first_date, last_date)
    with connected() as connection:
        if dry_run:
            _dry_run(_on(connection, targets), selection)
        else:
            run = Run(run_id=resume) if resume else Run()
            err.print(f"If this is interrupted, run it again with --resume {run.run_id}", style="dim")
            _refresh(chosen := _on(connection, targets), selection, run)
            for warehouse in dict.fromkeys(warehouse for warehouse, _ in chosen):
                say(describe_repairs(warehouse, run))
    _require_all(project, target, "refreshed")


def _dry_run(targets: Chosen, selection: Selection) -> None:
    edited = [(warehouse, target) for warehouse, target in targets if target.name in editions_of(warehouse).edited]
    for warehouse, target in edited:
        say(preview_edit(warehouse, target, selection))
    if not edited or len(edited) < len(targets):
        report_drift([each for each in targets if each not in edited], selection, remember=False)


def _refresh(targets: Chosen, selection: Selection, run: Run) -> None:
    warehouses = dict.fromkeys(warehouse for warehouse, _ in targets)
    require_known(warehouses, selection.tenants)
    for warehouse in warehouses:
        refreshing.prepare_refresh(warehouse, run)
    with Failures().raised_last() as failures:
        for warehouse in warehouses:
            _refresh_chosen(
                warehouse, {each.name for owner, each in targets if owner == warehouse}, selection, run, failures
            )


def _refresh_chosen(warehouse: Warehouse, chosen: set[str], selection: Selection, run: Run, failures: Failures) -> None:
    """Refresh these targets of one pipeline, and bring along those that read them or were swapped with them."""
    readers, swapped = warehouse.pipeline.downstream(chosen), dict[str, Counts]()
    for name, target in warehouse.pipeline.targets.items():
        with failures.noted():
            if name in swapped:
                say(f"{name}: {refreshing.finish_refresh(warehouse, target, selection, run, swapped[name])}")
            elif name in chosen:
                done = refreshing.refresh(warehouse, target, selection, run, run.run_id, track)
                say(f"{name}: {done}")
                swapped |= done.swapped
            elif target in readers:
                say(f"{name}: {refreshing.follow_upstream(warehouse, target, run)}")


def describe_repairs(warehouse: Warehouse, run: Run) -> str:
    repaired = {name: rows for name, rows in repaired_rows(warehouse, run).items() if rows}
    by_target = f": {', '.join(f'{rows} in {name}' for name, rows in repaired.items())}" if repaired else ""
    return f"{warehouse.pipeline.name}: repaired {sum(repaired.values())} rows{by_target}."


def rebuild_stale(warehouse: Warehouse) -> None:
    """Build the new targets, and apply the edits."""
    drop_leftovers(warehouse)
    if targets := verifying.stale_targets(warehouse):
        say(f"Rebuilding what is stale: {', '.join(target.name for target in targets)}")
        _refresh([(warehouse, target) for target in targets], Selection(), Run())
        # A purge of excluded columns ends only once their readers are rebuilt.
        purge_excluded(warehouse)


def reindex(target: Targets = None, pipeline: AnyPipeline = None) -> None:
    chosen = chosen_targets(usable_project(pipeline), target)
    if not (targets := [(owner, each) for owner, each in chosen if each.collection]):
        raise KdscdcError("None of the chosen targets has a collection.")
    with connected() as connection:
        for owner, each in targets:
            with open_index(owner.settings) as index, progress_bar() as bar:
                bar.add_task(f"Reindexing {each.name}", total=None)
                sent = reindexing.reindex(connection, index, each)
            say(f"{each.name}: {sent}")
