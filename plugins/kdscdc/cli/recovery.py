"""Commands that compare the outputs with a recompute, and repair them."""

from datetime import datetime
from typing import Annotated

import typer

from kdscdc.cli.options import AnyPipeline, chosen_targets, warehouse
from kdscdc.cli.terminal import err, progress_bar, say, track
from kdscdc.curation.curate import last_error
from kdscdc.curation.drift import Selection
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.operations import recovery
from kdscdc.operations.tenants import require_known
from kdscdc.search import reindex as search
from kdscdc.search.collections import open_index

Targets = Annotated[list[str] | None, typer.Option("--target", help="By default all. Repeat it for more.")]
Tenants = Annotated[list[str] | None, typer.Option("--tenant", help="By default all. Repeat it for more.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A business date.")]


def _selection(
    tenants: list[str] | None, first: datetime | None, last: datetime | None, sample: int | None = None
) -> Selection:
    return Selection(tuple(tenants or ()), first.date() if first else None, last.date() if last else None, sample)


def report_drift(connection: Connection, targets: list[tuple[Pipeline, Target]], selection: Selection) -> bool:
    """Print what drifted, and return whether anything did. A failing target counts."""
    require_known(connection, {pipeline for pipeline, _ in targets}, selection.tenants)
    rows = waiting = 0
    for pipeline, target in targets:
        for drift in recovery.verify(connection, pipeline, target, selection, track):
            rows, waiting = rows + drift.counts.total(), waiting + drift.waiting
            if drift.counts:
                say(drift)
    say(f"{rows} rows drifted. `kdscdc refresh` repairs them." if rows else "No drift.")
    if waiting:
        say(f"{waiting} rows differ only because their change is still pending.")
    failing = [error for _, target in targets if (error := last_error(connection, target))]
    for error in failing:
        say(f"Its changes are not being applied: {error}")
    return bool(rows or failing)


def verify(
    target: Targets = None,
    tenant: Tenants = None,
    first_date: Day = None,
    last_date: Day = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Only so many tenants, at random.")] = None,
    pipeline: AnyPipeline = None,
) -> None:
    """Compare each target with a recompute, and the live index with the warehouse. Exits 1 on drift."""
    with warehouse() as connection:
        if report_drift(
            connection, chosen_targets(pipeline, target), _selection(tenant, first_date, last_date, sample)
        ):
            raise typer.Exit(1)


def refresh(
    target: Targets = None,
    tenant: Tenants = None,
    first_date: Day = None,
    last_date: Day = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report what differs, and write nothing.")] = False,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Go on with an interrupted refresh.")] = None,
    pipeline: AnyPipeline = None,
) -> None:
    """Recompute targets from staging, a tenant at a time, and repair the rows that differ."""
    targets, selection = chosen_targets(pipeline, target), _selection(tenant, first_date, last_date)
    with warehouse() as connection:
        if dry_run:
            report_drift(connection, targets, selection)
        else:
            run = Run(run_id=resume) if resume else Run()
            err.print(f"If this is interrupted, run it again with --resume {run.run_id}", style="dim")
            _refresh(connection, targets, selection, run)


def _refresh(connection: Connection, targets: list[tuple[Pipeline, Target]], selection: Selection, run: Run) -> None:
    pipelines = dict.fromkeys(pipeline for pipeline, _ in targets)
    require_known(connection, pipelines, selection.tenants)
    for pipeline in pipelines:
        recovery.prepare_refresh(connection, pipeline, run)
    failures = []
    for pipeline, target in targets:
        try:
            say(f"{target.name}: {recovery.refresh(connection, pipeline, target, selection, run, run.run_id, track)}")
        except KdscdcError as error:
            failures.append(str(error))
    if failures:
        raise KdscdcError("\n".join(dict.fromkeys(failures)))


def rebuild_changed(connection: Connection, pipeline: Pipeline) -> None:
    if targets := recovery.targets_to_rebuild(connection, pipeline):
        say(f"Rebuilding what is new or changed: {', '.join(target.name for target in targets)}")
        _refresh(connection, [(pipeline, target) for target in targets], Selection(), Run())


def reindex(target: Targets = None, pipeline: AnyPipeline = None) -> None:
    """Rebuild Typesense collections behind their aliases, with no downtime."""
    if not (targets := [(owner, each) for owner, each in chosen_targets(pipeline, target) if each.collection]):
        raise KdscdcError("None of the chosen targets has a collection.")
    with warehouse() as connection:
        for owner, each in targets:
            with open_index(owner.settings) as index, progress_bar() as bar:
                bar.add_task(f"Reindexing {each.name}", total=None)
                sent = search.reindex(connection, index, each)
            say(f"{each.name}: {sent}")
