"""The tail that the live, re-evaluation and replay DAGs share: the changed keys, then a task a target."""

from dataclasses import asdict
from typing import Any

from airflow.sdk import BaseOperator, Context, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from kdscdc import flow
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.stopped import StoppedTarget
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError
from kdscdc.orchestration import signals
from kdscdc.orchestration.context import clear_number, required_xcom, run_of
from kdscdc.orchestration.dags.checks import run_checks_after
from kdscdc.orchestration.hooks import open_warehouse
from kdscdc.orchestration.idle import idle_targets, succeed_and_skip
from kdscdc.orchestration.operators import CHANGED_KEYS_TASK, CurateOperator

_LIVE_PUBLISH_SECONDS = 60


def after_upstream(target: Target) -> dict[str, Any]:
    """A task's options, so that it goes on when a target that it reads is skipped."""
    return {"trigger_rule": "none_failed_min_one_success"} if target.upstream else {}


def stopped_targets(pipeline: Pipeline) -> list[StoppedTarget]:
    """The stopped targets that keep their tasks."""
    return [each for each in pipeline.stopped.values() if each.has_tasks]


def skip_unless_chosen(context: Context, target: str) -> None:
    """Skip this task if the DAG's form has `targets`, and they leave this one out."""
    if target not in (context["params"].get("targets") or [target]):
        raise AirflowSkipException("This target was not chosen.")


def stopped_task(step: str, target: StoppedTarget) -> Any:
    """Stands in for a task of a stopped target, so that its id and its history stay."""

    @task(task_id=f"{step}_{target.name}", retries=0)
    def fail() -> None:
        """The target is stopped by a mistake in a file. This task fails, and its log names the file."""
        skip_unless_chosen(get_current_context(), target.name)
        raise AirflowFailException(str(target))

    return fail()


def curate_after(staged: Any, pipeline: Pipeline, *, live: bool) -> dict[str, BaseOperator]:
    """Add the tail after `staged`, a task that returns batch ids. Returns the running targets' curate tasks."""
    staged_task_id = staged.operator.task_id
    curated: dict[str, BaseOperator] = {}
    checking: list[BaseOperator] = []

    @task(task_id=CHANGED_KEYS_TASK, multiple_outputs=False, show_return_value_in_logs=False)
    def resolve_tenants() -> dict[str, Any]:
        """Applies mapping changes, and returns the run's changed keys, which the curate tasks apply.

        It skips the tasks of the targets that have nothing to do.
        """
        context = get_current_context()
        batch_ids = required_xcom(context, staged_task_id)
        with open_warehouse(pipeline) as warehouse:
            wait = flow.LIVE_LOCK_SECONDS if live else None
            keys = flow.resolve_tenants(warehouse, run_of(context), batch_ids, wait).to_json()
            # A cleared run and a replay are here to repair, which no pending work shows.
            repairs = clear_number(context) or (batch_ids and not live)
            idle = [] if repairs else idle_targets(warehouse, keep_windows=live)
        skipped = [curated[target.name] for target in idle if not target.check]
        if set(pipeline.checks) <= set(idle):
            skipped += checking
        if skipped:
            succeed_and_skip(context, keys, skipped)
        return keys

    changed = staged >> resolve_tenants()
    # A live curate task retries a conflict itself, and leaves anything else to the next run.
    options: dict[str, Any] = {"retries": 0} if live else {}
    for target in pipeline.own_targets:
        operator = CurateOperator(pipeline=pipeline, target=target, live=live, **options, **after_upstream(target))
        curated[target.name] = operator
        changed >> operator
        operator.set_upstream([curated[name] for name in target.upstream])
        if target.is_published:
            operator >> _publish(pipeline, target, live, options)
    for stopped in stopped_targets(pipeline):
        failed = changed >> stopped_task("curate", stopped)
        if stopped.is_published:
            failed >> stopped_task("publish", stopped)
    if pipeline.checks:
        checking.append(run_checks_after(changed, list(curated.values()), pipeline, **options))
    return curated


def _publish(pipeline: Pipeline, target: Target, live: bool, options: dict[str, Any]) -> Any:
    @task(task_id=f"publish_{target.name}", multiple_outputs=False, **options)
    def publish() -> dict[str, int]:
        """Sends what changed to Typesense or Redshift. If that fails, it waits in the warehouse."""
        wait, seconds = (flow.LIVE_LOCK_SECONDS, _LIVE_PUBLISH_SECONDS) if live else (None, None)
        with open_warehouse(pipeline) as warehouse:
            try:
                sent = asdict(flow.publish_target(warehouse, target, wait, seconds))
            except BusyError as busy:
                raise AirflowSkipException(f"{busy} The next run takes it.") from None
        for name, amount in sent.items():
            signals.count(pipeline, f"{target.name}.{name}", amount)
        return sent

    return publish()
