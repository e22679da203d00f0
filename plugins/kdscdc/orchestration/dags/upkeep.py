"""The DAGs that watch and tidy."""

import hashlib
import logging
from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from kdscdc.curation.drift import Selection
from kdscdc.curation.layout import registration
from kdscdc.curation.tables import open_target
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.operations import recovery, retention
from kdscdc.operations.health import find_problems
from kdscdc.operations.status import read_status
from kdscdc.orchestration import signals
from kdscdc.orchestration.dags.defaults import RECOVERY_POOL, new_dag
from kdscdc.orchestration.dags.recovery import logged
from kdscdc.orchestration.hooks import warehouse
from kdscdc.search.collections import publication

log = logging.getLogger(__name__)

_SAMPLED_TENANTS = 5


def health(dag_id: str, pipeline: Pipeline) -> DAG:
    with new_dag(
        dag_id, pipeline, "health", schedule="*/5 * * * *", task_timeout=timedelta(minutes=4), retries=0
    ) as dag:

        @task
        def check() -> None:
            """Fails while the pipeline is unhealthy. The log says what mends each problem."""
            with warehouse(pipeline) as connection:
                status = read_status(connection, pipeline)
                problems = find_problems(connection, pipeline, status)
            for problem in problems:
                log.log(logging.ERROR if problem.unhealthy else logging.INFO, "%s %s", problem.text, problem.remedy)
            unhealthy = [problem.text for problem in problems if problem.unhealthy]
            signals.report_status(pipeline, status, healthy=not unhealthy)
            if unhealthy:
                raise AirflowFailException(" ".join(unhealthy))

        @task(multiple_outputs=True)
        def find_changed_targets() -> dict[str, Any]:
            """Looks for targets whose SELECT or fields are new or changed."""
            with warehouse(pipeline) as connection:
                if not (targets := recovery.targets_to_rebuild(connection, pipeline)):
                    raise AirflowSkipException("No target is new or changed.")
                for target in targets:
                    open_target(connection, pipeline, target)
                state = [
                    (
                        each.collection,
                        registration(connection, each.name),
                        getattr(publication(connection, each), "collection", None),
                    )
                    for each in targets
                ]
            # The same changes give the same run id, so that they are rebuilt once.
            digest = hashlib.sha256(repr(state).encode()).hexdigest()[:12]
            return {"run_id": f"rebuild__{digest}", "conf": {"targets": [target.name for target in targets]}}

        check()
        changed: Any = find_changed_targets()
        TriggerDagRunOperator(
            task_id="rebuild_changed_targets",
            trigger_dag_id=f"{pipeline.dag_prefix}_full_refresh",
            trigger_run_id=changed["run_id"],
            conf=changed["conf"],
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
            with warehouse(pipeline) as connection:
                retention.prepare_partitions(connection, pipeline)

        @task
        def apply_retention() -> None:
            """Drops landing that is processed and past retention."""
            with warehouse(pipeline) as connection:
                log.info("%s", retention.apply_retention(connection, pipeline))

        # As inlets, the targets are listed among Airflow's assets before their first change.
        @task(inlets=[signals.asset(target) for target in pipeline.targets.values()])
        def verify_sample() -> None:
            """Compares a few tenants of each target with a recompute, and fails on drift."""
            sample = Selection(sample=_SAMPLED_TENANTS)
            with warehouse(pipeline) as connection:
                rebuilding = recovery.targets_to_rebuild(connection, pipeline)
                drifted = [
                    str(drift)
                    for target in pipeline.targets.values()
                    if target not in rebuilding
                    for drift in recovery.verify(connection, pipeline, target, sample, logged)
                    if drift.counts
                ]
            if drifted:
                raise AirflowFailException("\n".join([*drifted, f"Trigger {pipeline.dag_prefix}_full_refresh."]))

        prepare_partitions()
        apply_retention()
        verify_sample()
    return dag
