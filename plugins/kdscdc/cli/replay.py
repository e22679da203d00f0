"""kdscdc replay."""

from datetime import datetime
from typing import Annotated

import typer

from kdscdc.cli.ingest import show_report
from kdscdc.cli.options import AnyPipeline, Reason, chosen_warehouses, moment
from kdscdc.cli.terminal import say, track
from kdscdc.curation.writing.journal import repaired_rows
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.inspection import quarantine
from kdscdc.intake.batches import Batch, batches_with_ids
from kdscdc.repair.replay import (
    Replayed,
    batches_between,
    curate_replayed,
    quarantined_of,
    replay_batches,
    replay_quarantined,
)
from kdscdc.staging.apply import Pass


def replay(
    since: Annotated[
        datetime | None,
        typer.Option(
            parser=moment,
            metavar="TIME",
            help="What landed from this time on, as 2030-01-31T18:00Z. With no zone it is UTC.",
        ),
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(parser=moment, metavar="TIME", help="What landed before this time.")
    ] = None,
    batch: Annotated[list[int] | None, typer.Option(help="The batch with this id. Repeat it for more.")] = None,
    reason: Annotated[Reason | None, typer.Option(help="What is quarantined with this reason.")] = None,
    reread: Annotated[
        bool, typer.Option("--reread", help="Also correct what they wrote, after a change of a type or a mode.")
    ] = False,
    pipeline: AnyPipeline = None,
) -> None:
    why = Pass.REREAD if reread else Pass.REPLAY
    if sum(map(bool, (since or until, batch, reason))) > 1:
        raise KdscdcError("Say what to replay in one way: --since and --until, --batch, or --reason.")
    with chosen_warehouses(pipeline) as warehouses:
        batches = {} if reason else _chosen_batches(warehouses, batch, since, until)
        done = []
        for warehouse in warehouses:
            run = Run()
            if reason:
                replayed = replay_quarantined(warehouse, reason.value, run, track, why)
            else:
                messages = replay_batches(warehouse, batches[warehouse], run, track, why)
                replayed = Replayed(messages, quarantined_of(warehouse, batches[warehouse]))
            _finish(warehouse, run, replayed)
            done.append(replayed)
    if any(each.failed for each in done) and all(each.failed == each.messages for each in done):
        where = "status" if reason is Reason.retries_exhausted else "quarantine list"
        raise KdscdcError(f"Every message failed again. `kdscdc {where}` says why.")


def _finish(warehouse: Warehouse, run: Run, replayed: Replayed) -> None:
    """Bring the targets up to date, and say what the replay did."""
    report = curate_replayed(warehouse, run, track)
    show_report(report)
    repaired, left = sum(repaired_rows(warehouse, run).values()), sum(quarantine.by_reason(warehouse).values())
    failed = f", of which {replayed.failed} failed again," if replayed.failed else ""
    say(f"{warehouse.pipeline.name}: replayed {replayed.messages} messages{failed} and repaired {repaired} rows.")
    if changed := sum(counts.written for counts in report.counts.values()) - repaired:
        say(f"{changed} more rows were written for changes, be they live ones or those that the messages made.")
    say(f"{left} are in quarantine.")


def _chosen_batches(
    warehouses: list[Warehouse], ids: list[int] | None, since: datetime | None, until: datetime | None
) -> dict[Warehouse, list[Batch]]:
    if not ids:
        return {warehouse: batches_between(warehouse, since, until) for warehouse in warehouses}
    batches = {warehouse: batches_with_ids(warehouse, ids) for warehouse in warehouses}
    if missing := set(ids) - {each.id for found in batches.values() for each in found}:
        raise KdscdcError(f"There is no batch {min(missing)}. It never landed here, or is past retention.")
    return batches
