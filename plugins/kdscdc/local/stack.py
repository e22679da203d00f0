"""The one-machine stack: PostgreSQL, the SQS emulator and Airflow, started and stopped together."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
from pydantic import SecretStr

from kdscdc.errors import KdscdcError
from kdscdc.events.collations import Collation
from kdscdc.local.addresses import emulator_fields, queue_fields, warehouse_fields
from kdscdc.local.airflow import Airflow, private_airflow
from kdscdc.local.airflow_settings import read_airflow_settings
from kdscdc.local.emulator import SqsEmulator, emulator_service, running_emulator
from kdscdc.local.playground import PLAYGROUND
from kdscdc.local.postgres import PostgresServer, running_postgres
from kdscdc.local.signals import signals_deferred, signals_raised
from kdscdc.local.state import claimed_folder
from kdscdc.local.watchdog import watched
from kdscdc.settings import Settings

PRUNE_EVERY_SECONDS = 24 * 60 * 60
Beside = Callable[[str], AbstractContextManager[object]]
"""Work that starts after `prepare`, with the same URL, and lasts as long as Airflow does."""


@dataclass(frozen=True)
class Stack:
    warehouse_url: str
    postgres: PostgresServer
    emulator: SqsEmulator | None
    airflow: Airflow

    def check(self) -> None:
        """Raise, naming its log, if a component has died."""
        self.postgres.service.check()
        if self.emulator:
            self.emulator.service.check()
        self.airflow.check()


@contextmanager
def running_stack(
    settings: Settings,
    *,
    queues: Sequence[str],
    warehouse_url: str | None,
    use_configured_queue: bool,
    prepare: Callable[[str], object],
    report: Callable[[str], None],
    extra_env: Mapping[str, str] | None = None,
    beside: Beside = nullcontext,
    with_sqs: bool = True,
    collation: Collation | None = None,
) -> Iterator[Stack]:
    """Run the stack. `prepare` gets the warehouse's URL before any task runs; with no URL, it is a private database.

    SIGTERM and SIGHUP raise SystemExit in the main thread, unless the caller handles them.
    """
    # A mistake in any of these is reported before anything starts.
    entries = read_airflow_settings(settings.project_dir)
    queue_url = settings.sqs_queue_url if use_configured_queue else None
    sqs = queue_fields(queue_url) if queue_url else {}
    warehouse = warehouse_fields(warehouse_url, with_libpq_variables=True) if warehouse_url else None

    with signals_raised(), _uninterrupted_exit() as running:
        state = running.enter_context(_state_folder(settings.state_dir))
        running.enter_context(watched(state))
        airflow = running.enter_context(private_airflow(state / "airflow"))
        report("Starting PostgreSQL")
        postgres = running.enter_context(running_postgres(state / "postgres"))
        running.callback(airflow.stop)  # Here and below: Airflow stops before the services that it uses.
        warehouse_url = warehouse_url or postgres.create_database("warehouse", like=collation)
        warehouse = warehouse or warehouse_fields(warehouse_url, with_libpq_variables=False)
        # Tasks see what this stack uses, not a configured database or queue that it leaves alone.
        in_use = settings.model_copy(update={"database_url": SecretStr(warehouse_url), "sqs_queue_url": queue_url})
        env = {**({} if queue_url else {"AWS_EC2_METADATA_DISABLED": "true"}), **(extra_env or {})}

        emulator = None
        with airflow.migrating(postgres.create_database("airflow"), in_use, env):
            if queue_url or not with_sqs:
                emulator_service(state / "sqs").stop()  # A killed run may have left one.
            else:
                report("Starting the SQS emulator")
                emulator = running.enter_context(running_emulator(state / "sqs", keep_messages=True))
                running.callback(airflow.stop)
                sqs = emulator_fields(emulator.endpoint_url)
                for name in (*queues, *entries.queue_names()):
                    emulator.create_queue(name)
            report("Preparing the databases")
            prepare(warehouse_url)
            running.enter_context(beside(warehouse_url))
            running.callback(airflow.stop)

        report("Starting Airflow")
        airflow.start(entries.filled(warehouse, sqs, queue_url))
        running.enter_context(_pruned_daily(airflow, settings.retention_days, report))
        yield Stack(warehouse_url, postgres, emulator, airflow)


@contextmanager
def _uninterrupted_exit() -> Iterator[ExitStack]:
    """An ExitStack whose cleanup a second Ctrl-C does not cut short."""
    running = ExitStack()
    try:
        yield running
    finally:
        with signals_deferred():
            running.close()


@contextmanager
def _state_folder(directory: Path) -> Iterator[Path]:
    with claimed_folder(directory, "A kdscdc stack") as state:
        # A folder that holds other things keeps its permissions. Each service's own folder is private anyway.
        if [path.name for path in state.iterdir() if not path.name.startswith(("for-", PLAYGROUND))] == ["lock"]:
            (state / ".gitignore").write_text("*\n")
            with suppress(OSError):
                state.chmod(0o700)
        yield state


@contextmanager
def _pruned_daily(airflow: Airflow, days: int, report: Callable[[str], None]) -> Iterator[None]:
    stopped = threading.Event()

    def prune() -> None:
        while not stopped.is_set():
            try:
                airflow.prune(days)
            except (KdscdcError, psycopg.Error, OSError) as error:
                report(f"Airflow's old runs were not pruned, which is tried again in a day. {error}")
            stopped.wait(PRUNE_EVERY_SECONDS)

    threading.Thread(target=prune, name="prune", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
