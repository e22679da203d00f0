"""The DAGs that watch and tidy."""

import hashlib
import logging
from datetime import timedelta
from typing import Any

import msgspec
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowNotFoundException, AirflowSkipException

from kdscdc.curation.links import move_bookmarks
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.curation.store.registry import registration
from kdscdc.db.connection import Connection
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.inspection.health import find_problems
from kdscdc.inspection.status import read_status
from kdscdc.inspection.verify import stale_targets, verify
from kdscdc.orchestration import signals
from kdscdc.orchestration.context import run_of
from kdscdc.orchestration.dags.defaults import RECOVERY_POOL, new_dag
from kdscdc.orchestration.dags.live import micro_batch
from kdscdc.orchestration.dags.refresh import logged
from kdscdc.orchestration.hooks import open_source, open_warehouse
from kdscdc.orchestration.lost_tasks import stalled_run
from kdscdc.publishing.publications import publication
from kdscdc.repair import retention, source_watch
from kdscdc.repair.refresh import targets_to_rebuild
from kdscdc.schema import partitions
from kdscdc.source.checking.check import check_source
from kdscdc.staging.evidence.source_findings import record_look
from kdscdc.staging.evidence.unconfirmed import judge_snapshots
from kdscdc.staging.evidence.watched_tables import SuspectTable

logger = logging.getLogger(__name__)

_SAMPLED_TENANTS = 5


def _rebuild_id(connection: Connection, targets: list[Target]) -> str:
    """The id of a rebuild's run. The same edits give the same id, so that they are rebuilt once."""
    state = []
    for target in targets:
        registered, published = registration(connection, target.name), publication(connection, target)
        declared = target.collection and target.collection.model_dump()
        stale_since = registered and (registered.stale_since, registered.edited_at)
        state.append((target.name, target.fingerprint, stale_since, declared, published and published.collection))
    return f"rebuild__{hashlib.sha256(msgspec.json.encode(state, order='sorted')).hexdigest()[:12]}"


def _reconcile_id(suspects: list[SuspectTable]) -> str:
    """A run id that follows from the newest finding, so that each gets one run, however long it stays."""
    newest = max(each.found_at for each in suspects)
    state = (newest, [(each.table, each.source_database) for each in suspects if each.found_at == newest])
    return f"suspect__{hashlib.sha256(msgspec.json.encode(state)).hexdigest()[:12]}"


def _watch_source(pipeline: Pipeline) -> Any:
    """Add the health DAG's tasks for a pipeline with a `source_connection`. Returns the one that looks."""

    @task(multiple_outputs=True)
    def look_at_source() -> dict[str, Any]:
        """Checks the source, and looks for changes that sent no event. `check` reports what it finds."""
        with open_warehouse(pipeline) as warehouse:
            try:
                with open_source(pipeline) as source:
                    looked = source_watch.look(warehouse, source, check_source(source, pipeline))
                    # One table that cannot be read would fail the run for all.
                    suspects = source_watch.comparable(warehouse, source, looked.suspects)
            except (KdscdcError, AirflowNotFoundException) as error:
                record_look(warehouse, failure=str(error))
                raise AirflowSkipException(f"The look failed. {error}") from None
            record_look(warehouse, failure=None)
        if not suspects:
            raise AirflowSkipException("There is no suspect table to compare.")
        conf = {"tables": sorted({each.table for each in suspects}), "source_database": looked.source_database}
        return {"run_id": _reconcile_id(suspects), "conf": conf}

    looked: Any = look_at_source()
    if pipeline.file.reconcile_schedule:
        TriggerDagRunOperator(
            task_id="reconcile_suspect_tables",
            trigger_dag_id=f"{pipeline.dag_prefix}_reconcile",
            trigger_run_id=looked["run_id"],
            conf=looked["conf"],
            skip_when_already_exists=True,
        )
    return looked


def health(dag_id: str, pipeline: Pipeline) -> DAG:
    with new_dag(
        dag_id,
        pipeline,
        "health",
        schedule="*/5 * * * *",
        task_timeout=timedelta(minutes=4),
        retries=0,
        # A task of its own may be lost too.
        dagrun_timeout=timedelta(minutes=10),
    ) as dag:

        @task(trigger_rule="all_done")
        def check() -> None:
            """Fails while the pipeline is unhealthy. The log says what mends each problem."""
            with open_warehouse(pipeline) as warehouse:
                judge_snapshots(warehouse)
                move_bookmarks(warehouse)
                status = read_status(warehouse)
                problems = find_problems(warehouse, status)
            for problem in problems:
                logger.log(logging.ERROR if problem.unhealthy else logging.INFO, "%s %s", problem.text, problem.remedy)
            unhealthy = [problem.text for problem in problems if problem.unhealthy]
            signals.report_status(pipeline, status, healthy=not unhealthy)
            if unhealthy:
                raise AirflowFailException(" ".join(unhealthy))

        @task(multiple_outputs=True)
        def find_stale_targets() -> dict[str, Any]:
            """Looks for targets whose SELECT or fields are new or edited."""
            with open_warehouse(pipeline) as warehouse:
                if not (targets := targets_to_rebuild(warehouse, run_of(get_current_context()))):
                    raise AirflowSkipException("No target is stale.")
                run_id = _rebuild_id(warehouse.connection, targets)
            return {"run_id": run_id, "conf": {"targets": [target.name for target in targets]}}

        @task
        def find_stalled_run() -> str:
            """Looks for a live run that waits for a task which was lost with its worker."""
            live = micro_batch(pipeline.live_dag_id, pipeline)
            if not (run_id := stalled_run(pipeline, live.task_ids)):
                raise AirflowSkipException("The live DAG waits for no lost task.")
            logger.warning("Run %s of %s waits for a task that no worker has, so it is cleared", run_id, live.dag_id)
            return run_id

        checked = check()
        if pipeline.file.source_connection:
            _watch_source(pipeline) >> checked
        stalled: Any = find_stalled_run()
        TriggerDagRunOperator(
            task_id="clear_stalled_run",
            trigger_dag_id=pipeline.live_dag_id,
            trigger_run_id=stalled,
            logical_date=None,
            reset_dag_run=True,
        )
        stale: Any = find_stale_targets()
        TriggerDagRunOperator(
            task_id="rebuild_stale_targets",
            trigger_dag_id=f"{pipeline.dag_prefix}_full_refresh",
            trigger_run_id=stale["run_id"],
            conf=stale["conf"],
            skip_when_already_exists=True,
        )
    return dag


def maintenance(dag_id: str, pipeline: Pipeline) -> DAG:
    with new_dag(
        dag_id, pipeline, "maintenance", schedule="17 3 * * *", task_timeout=timedelta(hours=4), pool=RECOVERY_POOL
    ) as dag:

        @task
        def prepare_partitions() -> None:
            """Makes the next days' landing partitions, and next month's target partitions."""
            with open_warehouse(pipeline) as warehouse:
                partitions.prepare_partitions(warehouse)

        @task
        def apply_retention() -> None:
            """Drops landing that is processed and past retention."""
            with open_warehouse(pipeline) as warehouse:
                logger.info("%s", retention.apply_retention(warehouse))

        @task
        def verify_sample() -> None:
            """Compares a few tenants of each target with a recompute, and fails on drift."""
            sample = Selection(sample=_SAMPLED_TENANTS)
            with open_warehouse(pipeline) as warehouse:
                rebuilding = stale_targets(warehouse)
                drifted = [
                    str(drift)
                    for target in pipeline.targets.values()
                    if target not in rebuilding
                    for drift in verify(warehouse, target, sample, logged, remember=True)
                    if drift.counts
                ]
            if drifted:
                raise AirflowFailException("\n".join([*drifted, f"Trigger {pipeline.dag_prefix}_full_refresh."]))

        prepare_partitions()
        apply_retention()
        verify_sample()
    return dag
