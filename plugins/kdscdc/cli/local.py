"""Commands that run the local stack."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.live import Live

from kdscdc.cli.drafting import DraftedTables, Tenant
from kdscdc.cli.following import LiveSource, declare_and_ask
from kdscdc.cli.options import DEFAULT_PIPELINE, OnePipeline, Source, Yes, chosen_pipelines, one_pipeline
from kdscdc.cli.refresh import report_drift
from kdscdc.cli.terminal import grid, out, say
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.db.connection import connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline, load_pipelines
from kdscdc.errors import KdscdcError
from kdscdc.intake.files import read_batches
from kdscdc.intake.transport import BatchLimits
from kdscdc.local.airflow_settings import read_airflow_settings
from kdscdc.local.demo import SimulatedTraffic, emulated_queue, live_counts, project_stack, wait_until_drained
from kdscdc.local.playground import PLAYGROUND, start_playground, stop_playground
from kdscdc.local.stack import Stack
from kdscdc.local.state import state_for_warehouse
from kdscdc.routing.mapping_file import read_mapping_file
from kdscdc.routing.mappings import import_mappings
from kdscdc.settings import Settings, load_settings

_EVENTS_FOR_ONCE = 2000
_LOGGED_EVERY_SECONDS = 10
_MAX_QUEUE_DEPTH = 5000
"""The emulator slows down as its queue grows."""


@contextmanager
def _stack(*, use_database: bool, use_queue: bool, live: LiveSource | None = None) -> Iterator[Stack]:
    settings = live.pipeline.settings if live else load_settings()
    url = settings.database_url.get_secret_value() if use_database and settings.database_url else None
    if url:
        settings = settings.model_copy(update={"state_dir": state_for_warehouse(settings.state_dir, url)})
    pipelines = load_pipelines(settings) if live else chosen_pipelines(None)
    with project_stack(
        settings,
        pipelines,
        warehouse_url=url,
        use_configured_queue=use_queue,
        report=say,
        extra_env=live.airflow_variables if live else None,
        beside=live.loaded if live else None,
    ) as stack:
        airflow = stack.airflow
        say(f"\nAirflow: {airflow.url}  Login: {airflow.username}  Password: {airflow.password}", "bold")
        say("Warehouse: KDSCDC_DATABASE_URL" if url else f"Warehouse: {stack.warehouse_url}")
        if queue := stack.emulator.endpoint_url if stack.emulator else settings.sqs_queue_url:
            say(f"SQS: {queue}")
        if live:
            live.say_how_to_go_on()
        elif unread := _with_unknown_source(settings, pipelines):
            say(f"Airflow cannot reach the source of {unread}. To follow its log, start with --source URL.", "yellow")
        say("Ctrl-C stops everything, and keeps the data.\n")
        yield stack


def _with_unknown_source(settings: Settings, pipelines: Sequence[Pipeline]) -> str:
    """The pipelines that read a slot through a connection which airflow_settings.yaml lacks."""
    known = {each.connection_id for each in read_airflow_settings(settings.project_dir).connections}
    slots = {each.name: each.file.queues[each.file.slot_queue] for each in pipelines if each.file.slot_queue}
    return ", ".join(name for name, queue in slots.items() if queue.connection not in known)


def up(
    source: Source = None,
    tenant: Tenant = None,
    table: DraftedTables = None,
    view: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="With --source: only this view as a target. Repeat it for more."),
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(help="With --source: its pipeline. A new one is by default named as the database.")
    ] = None,
    yes: Yes = False,
) -> None:
    if not source and (tenant or table or view or pipeline):
        raise KdscdcError("--tenant, --table, --view and --pipeline are about a source. Give --source too.")
    with suppress(KeyboardInterrupt):
        live = declare_and_ask(source, pipeline, tenant, table or (), view or (), yes) if source else None
        with _stack(use_database=True, use_queue=True, live=live) as stack:
            while True:
                stack.check()
                if live:
                    live.keep_up(stack.airflow.parse_again)
                time.sleep(1)


def playground(
    stop: Annotated[bool, typer.Option("--stop", help="Stop the server. Its data stays.")] = False,
) -> None:
    folder = load_settings().state_dir / PLAYGROUND
    if stop:
        stop_playground(folder)
    else:
        say(start_playground(folder))


class _LiveCounts:
    """Live counts: redrawn on a terminal, and a line now and then elsewhere."""

    def __init__(self, warehouse: Warehouse, live: Live) -> None:
        self.sent = 0
        self._warehouse, self._live = warehouse, live
        self._shown = 0.0

    def show(self, final: bool = False) -> None:
        if not final and time.monotonic() - self._shown < (1 if out.is_terminal else _LOGGED_EVERY_SECONDS):
            return
        self._shown = time.monotonic()
        counts = {"messages sent": self.sent, **live_counts(self._warehouse)}
        if out.is_terminal:
            self._live.update(grid(("", "Now"), counts.items()), refresh=True)
        else:
            say(", ".join(f"{name} {value}" for name, value in counts.items()))


def demo(
    events: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Send this file's messages instead of simulated ones."),
    ] = None,
    stores: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Import this tenant mapping file first.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Send a fixed amount, wait until it is applied, verify and exit.")
    ] = False,
    rate: Annotated[int, typer.Option(min=1, max=2000, help="Simulated events a second.")] = 20,
    pipeline: OnePipeline = None,
) -> None:
    chosen = one_pipeline(pipeline)
    if not events and chosen.name != DEFAULT_PIPELINE:
        raise KdscdcError(f"Only {DEFAULT_PIPELINE} has simulated traffic. Give {chosen.name} a file with --events.")
    queue, traffic = emulated_queue(chosen), SimulatedTraffic()
    with (
        suppress(*([] if once else [KeyboardInterrupt])),
        _stack(use_database=bool(events), use_queue=False) as stack,
        connect(stack.warehouse_url) as connection,
    ):
        assert stack.emulator
        warehouse = Warehouse(connection, chosen)
        emulator, queue_url = stack.emulator, stack.emulator.create_queue(queue)
        mapping_files = [] if events else [chosen.settings.state_dir / "stores.csv"]
        for file in mapping_files:
            file.write_text(traffic.kitchen.stores_csv(), encoding="utf-8")
        for file in mapping_files + ([stores] if stores else []):
            import_mappings(warehouse, read_mapping_file(warehouse, file), dry_run=False)

        with Live(console=out, auto_refresh=False) as live:
            counts = _LiveCounts(warehouse, live)

            def send(messages: list[bytes]) -> None:
                wait_until_drained(stack, warehouse, queue_url, counts.show, depth=_MAX_QUEUE_DEPTH)
                emulator.send(queue_url, messages)
                counts.sent += len(messages)
                counts.show()

            if events:
                for messages in read_batches(events, BatchLimits(1000)):
                    send(messages)
            elif once:
                send(traffic.take(_EVENTS_FOR_ONCE) + traffic.delivery.flush())
            while not once:
                stack.check()
                send([] if events else traffic.take(rate))
                time.sleep(1)
            wait_until_drained(stack, warehouse, queue_url, counts.show)
            counts.show(final=True)
        if report_drift([(warehouse, target) for target in chosen.targets.values()], Selection()):
            raise typer.Exit(1)
