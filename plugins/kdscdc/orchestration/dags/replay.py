"""The DAG to backfill."""

import logging
from datetime import datetime, timedelta

from airflow.sdk import DAG, Context, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from kdscdc import flow
from kdscdc.curation.writing.journal import repaired_rows
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.orchestration.context import is_backfill, is_scheduled, run_of
from kdscdc.orchestration.dags.curation import curate_after
from kdscdc.orchestration.dags.defaults import RECOVERY_POOL, new_dag
from kdscdc.orchestration.dags.forms import Field
from kdscdc.orchestration.hooks import open_warehouse
from kdscdc.orchestration.idle import skip_if_idle
from kdscdc.repair.replay import batches_between, replay_batches

logger = logging.getLogger(__name__)

_SINCE = Field("since", "Landed since")
_UNTIL = Field("until", "Landed before")


def _interval(context: Context) -> tuple[datetime, datetime | None] | None:
    """What to process again, or None to only finish what is unprocessed."""
    if is_scheduled(context):
        return None
    if not is_backfill(context):
        since, until = _SINCE.time_in(context["params"]), _UNTIL.time_in(context["params"])
        if since:
            return since, until
        if until:
            raise KdscdcError("`until` needs a `since`.")
    run = context["dag_run"]
    return (run.data_interval_start, run.data_interval_end) if run.data_interval_start else None


def replay_dag(dag_id: str, pipeline: Pipeline) -> DAG:
    from kdscdc.orchestration.timetable import WholeIntervalsTimetable  # Slow to import, and no live task needs it.

    params = _SINCE.time_param() | _UNTIL.time_param()
    schedule = WholeIntervalsTimetable("0 * * * *", "UTC")
    with new_dag(
        dag_id,
        pipeline,
        "replay",
        schedule=schedule,
        task_timeout=timedelta(hours=6),
        backfills=True,
        params=params,
        pool=RECOVERY_POOL,
    ) as dag:

        @task
        def replay() -> list[int]:
            """Stages what is unprocessed or, in a backfill or a manual run, all that landed in the interval."""
            context = get_current_context()
            run = run_of(context)
            with open_warehouse(pipeline) as warehouse:
                try:
                    interval = _interval(context)
                    batches = batches_between(warehouse, *interval) if interval else []
                except KdscdcError as error:
                    raise AirflowFailException(str(error)) from None
                if not interval:
                    flow.upsert_relations(warehouse, run)
                messages = replay_batches(warehouse, batches, run)
                logger.info("Replayed %d messages of %d batches", messages, len(batches))
                batch_ids = [batch.id for batch in batches]
                skip_if_idle(warehouse, run, batch_ids)
            return batch_ids

        @task(multiple_outputs=False, trigger_rule="none_failed_min_one_success")
        def report() -> dict[str, int]:
            """Returns how many rows each target repaired: those that it wrote though no change was pending for them."""
            context = get_current_context()
            with open_warehouse(pipeline) as warehouse:
                repaired = repaired_rows(warehouse, run_of(context), context["dag_run"].start_date)
            by_target = "".join(f"\n{name}: {rows}" for name, rows in repaired.items() if rows)
            logger.info("Repaired %d rows.%s", sum(repaired.values()), by_target)
            return repaired

        curated = curate_after(replay(), pipeline, live=False)
        list(curated.values()) >> report()
    return dag
