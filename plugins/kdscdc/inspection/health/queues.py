"""Problems between the queues and staging."""

from collections.abc import Iterator

from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.inspection.commands import command
from kdscdc.inspection.health import slots
from kdscdc.inspection.health.problem import Loss, Problem, duration, listed
from kdscdc.inspection.health.snapshots import upgrade_command
from kdscdc.inspection.status import Status
from kdscdc.intake.offsets import describe_gap, recorded_gaps
from kdscdc.intake.polls import failing_queues, unread_queues
from kdscdc.staging.store.enums import require_current_enums
from kdscdc.staging.store.layout import current_layouts

_QUEUE_DELETES = "A queue deletes its messages after its retention period, read or not."
_SLOT_WAITS = "Until then, the slot keeps the log on the source's disk."


def problems(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    pipeline = warehouse.pipeline
    limit = pipeline.settings.max_lag_seconds + pipeline.settings.schedule_gap_seconds
    try:
        current_layouts(warehouse)
        require_current_enums(warehouse)
    except KdscdcError:
        yield Problem(True, "The declared tables differ from the warehouse's.", f"Run {upgrade_command(pipeline)}.")
    if status.slot:
        yield from slots.problems(warehouse, status.slot)
    for queue, error in failing_queues(warehouse).items():
        connection_id = pipeline.file.queues[queue].connection
        yield Problem(True, f"Queue {queue} cannot be read: {error}", f"Check Airflow's connection {connection_id}.")
    yield from _unread(warehouse, limit)
    yield from _gaps(warehouse)
    if status.unstaged_seconds > limit:
        text = (
            f"Landed and not staged: {status.unstaged_messages:,}, the oldest for {duration(status.unstaged_seconds)}."
        )
        reevaluate = command("reevaluate", pipeline=pipeline.name)
        yield Problem(True, text, f"See upsert_relations in {pipeline.live_dag_id}, or run {reevaluate}.")


def _unread(warehouse: Warehouse, limit: float) -> Iterator[Problem]:
    pipeline = warehouse.pipeline
    for queue, seconds, ever_polled in unread_queues(warehouse, limit):
        if ever_polled or not pipeline.starts_paused:
            since = "" if ever_polled else ", since it was declared"
            yield Problem(
                True,
                f"Nothing has read queue {queue} for {duration(seconds)}{since}.",
                f"See that Airflow's scheduler is up, and that {pipeline.live_dag_id} is unpaused and its runs start. "
                f"{_SLOT_WAITS if queue == pipeline.file.slot_queue else _QUEUE_DELETES}",
            )


def _gap_remedy(warehouse: Warehouse) -> str:
    if warehouse.pipeline.file.source_connection:
        return f"Trigger {warehouse.pipeline.dag_prefix}_reconcile, and accept the loss once it has succeeded."
    return (
        "Have Debezium snapshot those topics' tables again, and accept the loss once that has landed. "
        "Only a full snapshot shows the rows that were deleted in a gap."
    )


def _gaps(warehouse: Warehouse) -> Iterator[Problem]:
    for queue in warehouse.pipeline.file.queues:
        if gaps := recorded_gaps(warehouse, queue):
            named = listed([describe_gap(gap) for gap, _ in gaps], len(gaps))
            yield Problem(
                True,
                f"Queue {queue} has gaps, so changes may be missing: {named}.",
                f"All are in cdc.queue_gaps. {_gap_remedy(warehouse)}",
                Loss(f"lost-offsets:{queue}", max(noticed_at for _, noticed_at in gaps)),
            )
