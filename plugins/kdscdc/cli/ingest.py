"""Commands that move messages through the flow."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from kdscdc import flow
from kdscdc.cli.failures import Failures
from kdscdc.cli.options import AnyPipeline, OnePipeline, Source, chosen_warehouses, connected, one_warehouse
from kdscdc.cli.refresh import rebuild_stale
from kdscdc.cli.terminal import progress_bar, say, show, track
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.check_names import is_check_name
from kdscdc.errors import KdscdcError
from kdscdc.inspection.health.slots import unmended_skip
from kdscdc.inspection.source_pairs import SourceChoice
from kdscdc.inspection.status import read_status
from kdscdc.intake.files import read_batches
from kdscdc.intake.landing import land_from
from kdscdc.intake.polls import failure_recorded
from kdscdc.intake.slot import open_slot, slot_queue
from kdscdc.intake.slot_states import slot_state
from kdscdc.intake.transport import BatchLimits
from kdscdc.repair.snapshot import snapshot, update_targets
from kdscdc.routing.retries import retry_due
from kdscdc.source.connection import open_source
from kdscdc.staging.store.layout import current_layouts


def show_report(report: flow.Report) -> None:
    shown = {name: counts for name, counts in report.counts.items() if counts.keys_in and not is_check_name(name)}
    rows = [(name, *vars(counts).values()) for name, counts in shown.items()]
    if rows:
        show(("Target", "Keys in", "Inserted", "Updated", "Deleted", "Unchanged"), rows)


def ingest(
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help="JSON Lines, plain or gzip.")] = None,
    source: Source = None,
    pipeline: OnePipeline = None,
    batch_size: Annotated[int, typer.Option(min=1, max=1_000_000, help="Messages a batch.")] = BatchLimits.messages,
) -> None:
    if bool(file) == bool(source):
        raise KdscdcError("Give either a file of messages, or --source URL to apply what the pipeline's slot holds.")
    with one_warehouse(pipeline) as warehouse, connected() as spare, Failures().raised_last() as failures:
        current_layouts(warehouse)
        with failures.noted():
            if file:
                show_report(_ingest_file(warehouse, file, BatchLimits(batch_size), spare))
            else:
                with open_source(str(source)) as connection:
                    show_report(ingest_slot(warehouse, connection, BatchLimits(batch_size), [spare]))
                    _read_unstreamed(warehouse, connection, spare)
        with failures.noted():
            rebuild_stale(warehouse)
        if (
            source
            and (slot := slot_state(warehouse))
            and slot.condition == "usable"
            and (skip := unmended_skip(warehouse, slot))
        ):
            failures.lines.append(f"{skip.text} {skip.remedy}")
        status = read_status(warehouse)
    say(f"Ingested. In all, {status.tenant_unresolved} rows are unresolved and {status.quarantined} quarantined.")


def _ingest_file(warehouse: Warehouse, file: Path, limits: BatchLimits, spare: Connection) -> flow.Report:
    with progress_bar() as bar:
        job = bar.add_task("Ingesting", total=file.stat().st_size or None)
        batches = read_batches(file, limits, lambda done: bar.update(job, completed=done))
        return flow.ingest(warehouse, batches, Run(), [spare])


def ingest_slot(
    warehouse: Warehouse, source: Connection, limits: BatchLimits, spare: Sequence[Connection] = ()
) -> flow.Report:
    """The whole flow for what the slot holds now, with a live run for each stretch of a backlog."""
    report, queue = flow.Report(), slot_queue(warehouse)
    with ExitStack() as reading:
        with failure_recorded(warehouse, queue):
            slot = reading.enter_context(open_slot(warehouse, source))
        slot.stop_at_present()
        land_from(warehouse, queue, slot, limits, run := Run())
        while slot.backlogged:
            flow.stage_and_curate(warehouse, run, report, spare)
            land_from(warehouse, queue, slot, limits, run := Run())
    flow.stage_and_curate(warehouse, run, report, spare)
    return flow.finish(warehouse, Run(), report)


def _read_unstreamed(warehouse: Warehouse, source: Connection, spare: Connection) -> None:
    """Read again the tables that are not streamed. The source's count of their writes may be seconds behind."""

    def refuse(reasons: Sequence[str]) -> None:
        raise KdscdcError(" ".join([*reasons, "If the source is right, run `kdscdc snapshot --source URL`."]))

    if tables := [name for name, table in warehouse.pipeline.tables.items() if not table.is_streamed]:
        choice, run = SourceChoice(tables), Run()
        done = snapshot(warehouse, source, choice, run, refuse, grace=0, track=track)
        show_report(update_targets(warehouse, choice, done, run, track, [spare]))


def reevaluate(pipeline: AnyPipeline = None) -> None:
    with chosen_warehouses(pipeline) as warehouses, Failures().raised_last() as failures:
        for warehouse in warehouses:
            run = Run()
            retried = retry_due(warehouse, run)
            with failures.noted():
                show_report(flow.finish(warehouse, run))
            with failures.noted():
                rebuild_stale(warehouse)
            name = warehouse.pipeline.name
            say(f"{name}: retried {retried.rows} unresolved rows, and gave up on {retried.exhausted}.")
