"""When each queue was last read, and why that failed if it did."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import BusyError, KdscdcError
from kdscdc.intake.slot_states import UnusableSlotError, forget_position

_sql = Statements(__file__)


class Unread(NamedTuple):
    queue: str
    seconds: float
    ever_polled: bool


def declare_queues(warehouse: Warehouse) -> None:
    """A queue that is never polled is unread from the first upgrade that declared it."""
    queues = list(warehouse.pipeline.file.queues)
    if not warehouse.pipeline.file.slot_queue:
        forget_position(warehouse)
    warehouse.execute(
        "delete from cdc.queue_polls where pipeline = %(pipeline)s and queue <> all(%(queues)s)", queues=queues
    )
    warehouse.execute(
        "insert into cdc.queue_polls (pipeline, queue) select %(pipeline)s, unnest(%(queues)s::text[]) "
        "on conflict do nothing",
        queues=queues,
    )


def record_poll(warehouse: Warehouse, queue: str, error: str | None, *, drained: bool = False) -> None:
    warehouse.execute(
        "insert into cdc.queue_polls as p (pipeline, queue, polled_at, error, drained_at) "
        "values (%(pipeline)s, %(queue)s, now(), %(error)s, case when %(drained)s then now() end) "
        "on conflict (pipeline, queue) do update "
        "set polled_at = now(), error = excluded.error, drained_at = coalesce(excluded.drained_at, p.drained_at)",
        drained=drained,
        queue=queue,
        error=error,
    )


@contextmanager
def failure_recorded(warehouse: Warehouse, queue: str) -> Iterator[None]:
    """If the block fails, record that as the reason why the queue cannot be read."""
    try:
        yield
    except Exception as error:
        if not (warehouse.connection.closed or isinstance(error, BusyError)):
            cause = str(error) if isinstance(error, KdscdcError) else f"{type(error).__name__} in the land task."
            record_poll(warehouse, queue, None if isinstance(error, UnusableSlotError) else cause)
        raise


def drained_since(warehouse: Warehouse, moment: datetime) -> bool:
    """Whether each queue that is in use has been read to its end since then."""
    return not warehouse.execute(
        "select from cdc.queue_polls where pipeline = %(pipeline)s and polled_at is not null "
        "and (drained_at > %(moment)s) is not true",
        moment=moment,
    ).rowcount


def polled_within(warehouse: Warehouse, seconds: float) -> bool:
    return bool(
        warehouse.execute(
            "select from cdc.queue_polls where pipeline = %(pipeline)s and error is null "
            "and polled_at > now() - %(seconds)s * interval '1 second'",
            seconds=seconds,
        ).rowcount
    )


def failing_queues(warehouse: Warehouse) -> dict[str, str]:
    """The error of each declared queue whose last poll failed."""
    found = warehouse.execute(
        "select queue, error from cdc.queue_polls "
        "where pipeline = %(pipeline)s and queue = any(%(queues)s) and error is not null",
        queues=list(warehouse.pipeline.file.queues),
    )
    return dict(found.fetchall())


def unread_queues(warehouse: Warehouse, seconds: float) -> list[Unread]:
    """The declared queues that nothing has read for longer, but for those whose last poll failed."""
    pipeline = warehouse.pipeline
    found = warehouse.execute(
        _sql("unread"),
        queues=list(pipeline.file.queues),
        targets=list(pipeline.targets),
        live_dag_id=pipeline.live_dag_id,
        seconds=seconds,
    )
    return list(map(Unread._make, found))
