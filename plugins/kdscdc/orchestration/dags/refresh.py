"""The DAGs that on-call triggers to recover."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from kdscdc.curation.editing.preview import preview_edit
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.curation.writing.journal import repaired_rows
from kdscdc.db.editions import editions_of
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.stopped import StoppedTarget
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.inspection.tenants import require_known
from kdscdc.inspection.verify import verify
from kdscdc.orchestration import signals
from kdscdc.orchestration.context import clear_number, run_of
from kdscdc.orchestration.dags.checks import after_targets, for_each_check
from kdscdc.orchestration.dags.curation import after_upstream, skip_unless_chosen, stopped_targets, stopped_task
from kdscdc.orchestration.dags.defaults import RECOVERY_POOL, new_dag
from kdscdc.orchestration.dags.forms import Field, names_param, tenants_in, tenants_param
from kdscdc.orchestration.hooks import open_warehouse
from kdscdc.publishing import reindex as reindexing
from kdscdc.publishing.collections import open_index
from kdscdc.repair import refresh as refreshing
from kdscdc.routing.mappings import canonical_store

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 10
_FIRST_DATE = Field("first_date", "First business date")
_LAST_DATE = Field("last_date", "Last business date")


def logged(items: Sequence[Any], label: str) -> Iterator[Any]:
    """Progress, in a task's log."""
    last = 0.0
    for number, item in enumerate(items):
        if time.monotonic() - last > _PROGRESS_SECONDS:
            logger.info("%s: %d of %d done", label, number, len(items))
            last = time.monotonic()
        yield item


def _targets_param(targets: Sequence[Target | StoppedTarget]) -> Param:
    return names_param("Targets", [target.name for target in targets])


def _selection(pipeline: Pipeline, params: Any) -> Selection:
    try:
        given = tenants_in(params)
        first, last = _FIRST_DATE.date_in(params), _LAST_DATE.date_in(params)
        return Selection(tuple(canonical_store(pipeline, text) for text in given if pipeline.roots), first, last)
    except KdscdcError as error:
        raise AirflowFailException(str(error)) from None


def full_refresh(dag_id: str, pipeline: Pipeline) -> DAG:
    params = {
        "targets": _targets_param([*pipeline.targets.values(), *stopped_targets(pipeline)]),
        "tenants": tenants_param(),
        **_FIRST_DATE.date_param(),
        **_LAST_DATE.date_param(),
        "dry_run": Param(False, type="boolean", title="Dry run", description="Report what differs, and write nothing."),
    }
    with new_dag(
        dag_id,
        pipeline,
        "full_refresh",
        schedule=None,
        task_timeout=timedelta(hours=24),
        params=params,
        pool=RECOVERY_POOL,
    ) as dag:

        @task
        def prepare() -> None:
            """Checks the form, fits the tables of stale targets, and applies mapping changes."""
            context = get_current_context()
            selection = _selection(pipeline, context["params"])
            with open_warehouse(pipeline) as warehouse:
                if not context["params"]["dry_run"]:
                    refreshing.prepare_refresh(warehouse, run_of(context))
                try:
                    require_known([warehouse], selection.tenants)
                except KdscdcError as error:
                    raise AirflowFailException(str(error)) from None

        prepared, tasks = prepare(), dict[str, Any]()
        for target in pipeline.own_targets:
            tasks[target.name] = _refresh(pipeline, target)
            for earlier in (prepared, *(tasks[name] for name in target.upstream)):
                earlier >> tasks[target.name]
        for stopped in stopped_targets(pipeline):
            prepared >> stopped_task("refresh", stopped)
        if pipeline.checks:
            _rebuild_checks_after(prepared, list(tasks.values()), pipeline)
    return dag


def _rebuild_checks_after(prepared: Any, refreshed: Sequence[Any], pipeline: Pipeline) -> None:
    def rebuild_checks() -> None:
        """Recomputes the checks that were chosen. The others follow their targets in the next live run."""
        context = get_current_context()
        selection, run = _selection(pipeline, context["params"]), run_of(context)
        attempt, names = f"{run.run_id} {clear_number(context)}", context["params"]["targets"] or pipeline.targets
        if context["params"]["dry_run"] or not (chosen := [each for each in pipeline.checks if each.name in names]):
            raise AirflowSkipException("No check is to be rebuilt.")
        with open_warehouse(pipeline) as warehouse:
            for_each_check(
                warehouse, chosen, lambda check: refreshing.refresh(warehouse, check, selection, run, attempt).counts
            )

    after_targets(rebuild_checks, prepared, refreshed)


def _refresh(pipeline: Pipeline, target: Target) -> Any:
    @task(
        task_id=f"refresh_{target.name}",
        multiple_outputs=False,
        **signals.producing(pipeline, target),
        **after_upstream(target),
    )
    def refresh() -> dict[str, int]:
        """Recomputes the target a tenant at a time, and writes the rows that differ. A retry resumes."""
        context = get_current_context()
        selection, run = _selection(pipeline, context["params"]), run_of(context)
        chosen = context["params"]["targets"] or list(pipeline.targets)
        if target.name not in chosen and target in pipeline.downstream(chosen) and not context["params"]["dry_run"]:
            with open_warehouse(pipeline) as warehouse:
                counts = refreshing.follow_upstream(warehouse, target, run)
                signals.report_writes(context, warehouse, target, counts)
            return asdict(counts)
        skip_unless_chosen(context, target.name)
        with open_warehouse(pipeline) as warehouse:
            if context["params"]["dry_run"]:
                if target.name in editions_of(warehouse).edited:
                    logger.warning("%s", found := preview_edit(warehouse, target, selection))
                    return {"differ": found.rows}
                drifted = [
                    each for each in verify(warehouse, target, selection, logged) if each.counts or each.obstacle
                ]
                for drift in drifted:
                    logger.warning("%s", drift)
                rows = sum(drift.counts.total() for drift in drifted)
                logger.info("%s: %d rows differ. This was a dry run.", target.name, rows)
                return {"differ": rows}
            attempt = f"{run.run_id} {clear_number(context)}"
            done = refreshing.refresh(warehouse, target, selection, run, attempt, logged)
            signals.report_writes(context, warehouse, target, done.counts)
            repaired = repaired_rows(warehouse, run, context["dag_run"].start_date)[target.name]
        logger.info("%s: repaired %d rows. With changes that were pending: %s", target.name, repaired, done)
        return asdict(done.counts)

    return refresh()


def reindex(dag_id: str, pipeline: Pipeline) -> DAG:
    stopped = [each for each in stopped_targets(pipeline) if each.has_collection]
    params = {"targets": _targets_param([*pipeline.collections, *stopped])}
    with new_dag(dag_id, pipeline, "reindex", schedule=None, task_timeout=timedelta(hours=24), params=params) as dag:
        for target in pipeline.collections:
            _reindex(pipeline, target)
        for each in stopped:
            stopped_task("reindex", each)
    return dag


def _reindex(pipeline: Pipeline, target: Target) -> Any:
    @task(task_id=f"reindex_{target.name}", pool=RECOVERY_POOL, multiple_outputs=False)
    def rebuild() -> dict[str, int]:
        """Builds a new collection, catches up, moves the alias, and drops the old collection."""
        skip_unless_chosen(get_current_context(), target.name)
        with open_warehouse(pipeline) as warehouse, open_index(pipeline.settings) as index:
            return asdict(reindexing.reindex(warehouse.connection, index, target, lambda sent: logger.info("%s", sent)))

    return rebuild()
