"""Commands that move messages through the flow."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from kdscdc import flow
from kdscdc.cli.options import AnyPipeline, OnePipeline, Reason, Yes, chosen_pipelines, moment, one_pipeline, warehouse
from kdscdc.cli.recovery import rebuild_changed
from kdscdc.cli.terminal import confirm, progress_bar, say, show, track
from kdscdc.db.runs import Run
from kdscdc.declarations.keys import parse_key
from kdscdc.errors import KdscdcError
from kdscdc.intake.files import read_batches
from kdscdc.intake.transport import BatchLimits
from kdscdc.operations import erase as erasure
from kdscdc.operations import replay as replays
from kdscdc.operations.status import read_status
from kdscdc.routing.unresolved import retry_due
from kdscdc.staging.layout import current_layouts


def show_outcome(outcome: flow.Outcome) -> None:
    rows = [(name, *vars(counts).values()) for name, counts in outcome.counts.items() if counts.keys_in]
    if rows:
        show(("Target", "Keys in", "Inserted", "Updated", "Deleted", "Unchanged"), rows)


def ingest(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="JSON Lines, plain or gzip.")],
    pipeline: OnePipeline = None,
    batch_size: Annotated[int, typer.Option(min=1, max=1_000_000, help="Messages a batch.")] = BatchLimits.messages,
) -> None:
    """Run the whole flow on a file of message bodies, without Airflow."""
    chosen = one_pipeline(pipeline)
    with warehouse() as connection, warehouse() as spare:
        current_layouts(connection, chosen)
        with progress_bar() as bar:
            job = bar.add_task("Ingesting", total=file.stat().st_size or None)
            batches = read_batches(file, BatchLimits(batch_size), lambda done: bar.update(job, completed=done))
            outcome = flow.ingest(connection, chosen, batches, Run(), [spare])
        show_outcome(outcome)
        rebuild_changed(connection, chosen)
        status = read_status(connection, chosen)
    say(f"Ingested. In all, {status.tenant_unresolved} rows are unresolved and {status.quarantined} quarantined.")


def reevaluate(pipeline: AnyPipeline = None) -> None:
    """Retry unresolved rows that are due, apply mapping changes, and finish all that is pending."""
    with warehouse() as connection:
        for chosen in chosen_pipelines(pipeline):
            run = Run()
            retried = retry_due(connection, chosen, run)
            show_outcome(flow.finish(connection, chosen, run))
            rebuild_changed(connection, chosen)
            say(f"{chosen.name}: retried {retried.rows} unresolved rows, and gave up on {retried.exhausted}.")


def replay(
    since: Annotated[
        datetime | None, typer.Option(parser=moment, metavar="TIME", help="Landed since. UTC unless zoned.")
    ] = None,
    until: Annotated[datetime | None, typer.Option(parser=moment, metavar="TIME", help="Landed before.")] = None,
    batch: Annotated[list[int] | None, typer.Option(help="A batch id. Repeat it for more.")] = None,
    reason: Annotated[Reason | None, typer.Option(help="Quarantined records with this reason.")] = None,
    pipeline: AnyPipeline = None,
) -> None:
    """Process messages again, and repair the rows that they name. By default, all that landing still has."""
    if sum(map(bool, (since or until, batch, reason))) > 1:
        raise KdscdcError("Say what to replay in one way: --since and --until, --batch, or --reason.")
    with warehouse() as connection:
        batches = {
            chosen: replays.batches_with_ids(connection, chosen, batch)
            if batch
            else replays.batches_between(connection, chosen, since, until)
            for chosen in chosen_pipelines(pipeline)
        }
        if missing := set(batch or ()) - {each.id for found in batches.values() for each in found}:
            raise KdscdcError(f"There is no batch {min(missing)}. It never landed here, or is past retention.")
        for chosen, found in batches.items():
            run = Run()
            if reason:
                count = replays.replay_quarantined(connection, chosen, reason.value, run, track)
            else:
                count = replays.replay_batches(connection, chosen, found, run, track)
            outcome = replays.curate_replayed(connection, chosen, run, track)
            show_outcome(outcome)
            written = sum(counts.written for counts in outcome.counts.values())
            left = read_status(connection, chosen).quarantined
            say(f"{chosen.name}: replayed {count} records and repaired {written} rows. {left} are in quarantine.")


def erase(
    table: str,
    key: Annotated[str, typer.Argument(help="The row's key. A composite one has commas between its parts.")],
    source_database: Annotated[str | None, typer.Option(help="Needed if several have this key.")] = None,
    pipeline: AnyPipeline = None,
    yes: Yes = False,
) -> None:
    """Erase one row's content everywhere, for good. Neither replay nor redelivery brings it back."""
    pipelines = chosen_pipelines(pipeline)
    owners = [each for each in pipelines if table in each.tables]
    if len(owners) != 1:
        tables = ", ".join(name for each in pipelines for name in each.tables)
        raise KdscdcError("Choose a pipeline with --pipeline." if owners else f"There is no table {table}: {tables}.")
    chosen, run = owners[0], Run()
    declared = chosen.tables[table]
    wanted = parse_key(declared, key)
    with warehouse() as connection:
        flow.upsert_relations(connection, chosen, run)
        found = erasure.find(connection, chosen, declared, wanted, source_database)
        former = [
            (old, source)
            for source in found.sources
            for old in erasure.former_keys(connection, chosen, declared, wanted, source)
        ]
        also = "".join(f" So goes its former key {','.join(old)}." for old, _ in former)
        confirm(f"This erases {table} {key} for good: {found}.{also}", yes)
        # The oldest goes first: after a failure, the newer keys' messages still lead to the rest.
        for each, source in [*reversed(former), (wanted, source_database)]:
            erasure.erase(connection, chosen, declared, each, source, run)
        show_outcome(flow.finish(connection, chosen, run))
    say("Erased.")
