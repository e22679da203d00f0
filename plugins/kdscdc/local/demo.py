"""The local stack with this project on it, and traffic through its queue."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime

from kdscdc import flow
from kdscdc.changes.sets import targets_behind
from kdscdc.db.connection import translated_errors
from kdscdc.db.quoting import name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.inspection.health.problem import duration
from kdscdc.inspection.status import read_status
from kdscdc.local.airflow_settings import read_airflow_settings
from kdscdc.local.stack import Beside, Stack, running_stack
from kdscdc.local.state import WAREHOUSE_URL_FILE, write_private
from kdscdc.schema.upgrade import upgrade
from kdscdc.settings import Settings
from kdscdc.simulator import Delivery, Kitchen

STORES = 8
_STALL_SECONDS = 300


@contextmanager
def project_stack(
    settings: Settings,
    pipelines: Sequence[Pipeline],
    *,
    warehouse_url: str | None,
    use_configured_queue: bool,
    report: Callable[[str], None],
    extra_env: Mapping[str, str] | None = None,
    beside: Beside | None = None,
) -> Iterator[Stack]:
    """Run the stack for these pipelines. Work that goes `beside` it upgrades the warehouse itself."""
    transports = {queue.transport for pipeline in pipelines for queue in pipeline.file.queues.values()}
    queues = [queue.queue for pipeline in pipelines for queue in pipeline.file.queues.values() if queue.queue]
    with running_stack(
        settings,
        queues=[queue for queue in queues if "/" not in queue],
        warehouse_url=warehouse_url,
        use_configured_queue=use_configured_queue,
        prepare=lambda url: beside or upgrade(url, pipelines),
        report=report,
        extra_env=extra_env,
        beside=beside or nullcontext,
        with_sqs=transports != {"postgres"},
        collation=next((each.file.collation for each in pipelines if each.file.collation), None),
    ) as stack:
        file = settings.state_dir / WAREHOUSE_URL_FILE
        try:
            if not warehouse_url:
                write_private(file, stack.warehouse_url)
            yield stack
        finally:
            file.unlink(missing_ok=True)


def emulated_queue(pipeline: Pipeline) -> str:
    """The name, in the emulator, of the pipeline's first SQS queue."""
    variables = read_airflow_settings(pipeline.settings.project_dir).variables
    values = {variable.key: variable.value for variable in variables}
    for queue in pipeline.file.queues.values():
        if (address := queue.queue or values.get(str(queue.variable))) and "/" not in address:
            return address
    raise KdscdcError(f"Pipeline {pipeline.name} names no SQS queue that the emulator can stand in for.")


class SimulatedTraffic:
    """Restaurants at work now. Positions follow the clock, so that a later demo goes on from an earlier one."""

    def __init__(self) -> None:
        seed = time.time_ns() // 1000
        self.kitchen = Kitchen(seed, STORES, start=datetime.now(UTC), first_lsn=seed * 16)
        self.delivery = Delivery(seed, max_delay=200)

    def take(self, events: int) -> list[bytes]:
        return self.delivery.deliver(self.kitchen.events(events, datetime.now(UTC)))


def row_counts(warehouse: Warehouse) -> dict[str, int]:
    targets = warehouse.pipeline.targets
    query = " union all ".join(f"select count(*) from {name('curated', target)}" for target in targets)
    return dict(zip(targets, (rows for (rows,) in warehouse.execute(query)), strict=True)) if query else {}


def live_counts(warehouse: Warehouse) -> dict[str, object]:
    """The figures that the demo shows, or why they cannot be read. A table that a user dropped must not end it."""
    counts: dict[str, object] = {}
    try:
        with translated_errors():
            status = read_status(warehouse)
            counts |= {"lag": duration(status.lag_seconds), "unresolved": status.tenant_unresolved}
            counts |= {"quarantined": status.quarantined}
            counts |= row_counts(warehouse)
    except KdscdcError as error:
        counts["problem"] = str(error)
    return counts


def wait_until_drained(
    stack: Stack,
    warehouse: Warehouse,
    queue_url: str,
    on_tick: Callable[[], None] = lambda: None,
    depth: int = 0,
) -> None:
    """Returns once the queue is empty and nothing is pending, or with `depth`, once the queue is down to that.

    Raises if nothing moves, or if a target breaks that it waits for. With `depth` it waits for none.
    """
    assert stack.emulator
    last_state, last_change = None, time.monotonic()
    while (queued := stack.emulator.depth(queue_url)) > depth or (not depth and _is_behind(warehouse)):
        stack.check()
        status = read_status(warehouse)
        errors = [each["stack_trace"] for each in stack.airflow.get("importErrors")["import_errors"]]
        if errors := errors + [target.error for target in status.targets.values() if target.error and not depth]:
            raise KdscdcError("\n".join(errors))
        state = (queued, status.unstaged_messages, [target.backlog_keys for target in status.targets.values()])
        if state != last_state:
            last_state, last_change = state, time.monotonic()
        elif time.monotonic() - last_change > _STALL_SECONDS:
            raise KdscdcError(f"Nothing moved for {_STALL_SECONDS} s. See the logs in {stack.airflow.home}.")
        on_tick()
        time.sleep(0.5)


def _is_behind(warehouse: Warehouse) -> bool:
    """Whether any work is pending. Keys that gather for a target's window count too."""
    return flow.has_pending_work(warehouse) or bool(targets_behind(warehouse))
