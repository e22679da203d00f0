"""What the tasks tell the outside: metrics through Airflow's StatsD or OpenTelemetry settings, and asset events."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from typing import Any

from airflow.sdk import Asset, Context
from airflow.sdk.observability import stats

from kdscdc.curation.writing.journal import Counts, mark_reported, unreported_writes
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.inspection.status import Status
from kdscdc.orchestration.hooks import open_warehouse


def asset(target: Target) -> Asset:
    return Asset(f"curated.{target.name}", group="kdscdc")


def producing(pipeline: Pipeline, target: Target) -> dict[str, Any]:
    """The options of a task that writes the target, and calls `report_writes`.

    Airflow lists it as a producer of its outlet, and sends an event for each outlet that it has when it succeeds. So
    the running task gives its outlet up, and takes it back if there is something to report.
    """

    def give_up_outlet(context: Context) -> None:
        context["task"].outlets = [each for each in context["task"].outlets if each != asset(target)]

    return {
        "outlets": [asset(target)],
        "on_execute_callback": give_up_outlet,
        "on_success_callback": _confirm_report(pipeline, target),
    }


def report_writes(context: Context, warehouse: Warehouse, target: Target, counts: Counts) -> None:
    """Count this task's writes in the metrics, and send an event for all that have had none, whoever made them."""
    for name, amount in asdict(counts).items():
        count(warehouse.pipeline, f"{target.name}.{name}", amount)
    if unreported := unreported_writes(warehouse.connection, target):
        written, last = unreported
        context["task"].outlets = [*context["task"].outlets, asset(target)]
        context["outlet_events"][asset(target)].extra = asdict(written) | {"written_at": last.isoformat()}


def _confirm_report(pipeline: Pipeline, target: Target) -> Callable[[Context], None]:
    """The success callback of a task that reports writes. Airflow stores an event only with its task's success."""

    def confirm(context: Context) -> None:
        extra = context["outlet_events"][asset(target)].extra
        if extra and _success_is_stored(context):
            written_at = datetime.fromisoformat(str(extra["written_at"]))
            with open_warehouse(pipeline) as warehouse:
                mark_reported(warehouse.connection, target, written_at)

    return confirm


def _success_is_stored(context: Context) -> bool:
    """Whether Airflow has stored the task's success. The callback runs even if it could not be told."""
    task = context["ti"]
    states = task.get_task_states(task.dag_id, task_ids=[task.task_id], run_ids=[task.run_id])
    return bool(states.get(task.run_id, {}).get(task.task_id) == "success")


def count(pipeline: Pipeline, name: str, amount: int) -> None:
    if amount:
        stats.incr(f"kdscdc.{pipeline.name}.{name}", amount)


def report_status(pipeline: Pipeline, status: Status, healthy: bool) -> None:
    gauges: dict[str, float] = {
        "healthy": int(healthy),
        "lag_seconds": status.lag_seconds,
        "tenant_unresolved": status.tenant_unresolved,
        "quarantined": status.quarantined,
    }
    if status.slot:
        gauges["slot_bytes"] = status.slot.held_bytes or 0
    gauges |= {f"{each.name}.backlog_keys": status.targets[each.name].backlog_keys for each in pipeline.own_targets}
    for name, value in gauges.items():
        stats.gauge(f"kdscdc.{pipeline.name}.{name}", value)
