"""What every DAG has: docs, timeouts, retries, the run types that it accepts, and what each task does first."""

import copy
import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path
from string import Template
from typing import Any

from airflow.sdk import DAG, Context
from airflow.sdk.definitions.param import ParamsDict
from airflow.sdk.exceptions import AirflowFailException

from kdscdc.declarations.pipeline import Pipeline
from kdscdc.orchestration.dags.forms import unknown_keys_mistake
from kdscdc.orchestration.task_logs import make_problems_readable

logger = logging.getLogger(__name__)

RECOVERY_POOL = "kdscdc_recovery"
_DOCS = Path(__file__).with_name("docs")


def _starts_paused(dag_id: str, pipeline: Pipeline) -> bool | None:
    """Whether a new DAG is paused. None leaves it to Airflow's settings."""
    if pipeline.starts_paused:
        return True
    # With no `live_dag`, the first collection gives the live DAG another id, and the other targets must go on.
    return False if dag_id == pipeline.live_dag_id and not pipeline.file.live_dag else None


def _before_each_task(context: Context) -> None:
    """Set the log up, and see that no key of the run's configuration is ignored."""
    make_problems_readable()
    given = context["dag_run"].conf or {}
    if mistake := unknown_keys_mistake(given, list(context["task"].params)):
        # Airflow has opened a group, in which the cause would be folded away.
        logger.info("::endgroup::")
        raise AirflowFailException(mistake)
    # Airflow does this itself only with `dag_run_conf_overrides_params`. Without it, a dry run would be a real one.
    form = ParamsDict(copy.deepcopy(context["task"].params))
    form.update(given)
    context["params"].update(form.validate())


def new_dag(
    dag_id: str,
    pipeline: Pipeline,
    docs: str,
    *,
    schedule: Any,
    task_timeout: timedelta,
    retries: int = 2,
    retry_seconds: int = 30,
    pool: str | None = None,
    backfills: bool = False,
    **options: Any,
) -> DAG:
    text = Template((_DOCS / f"{docs}.md").read_text(encoding="utf-8")).substitute(
        prefix=pipeline.dag_prefix, live=pipeline.live_dag_id, retention_days=pipeline.settings.retention_days
    )
    run_types = [
        "manual",
        "operator_triggered",
        *(["scheduled"] if schedule else []),
        *(["backfill"] if backfills else []),
    ]
    return DAG(
        dag_id,
        schedule=schedule,
        start_date=datetime(2020, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        allowed_run_types=run_types,  # type: ignore[arg-type]
        description=text.partition("\n")[0],
        doc_md=text,
        tags={"kdscdc", pipeline.name},
        is_paused_upon_creation=_starts_paused(dag_id, pipeline),
        default_args={
            "owner": "kdscdc",
            "retries": retries,
            "retry_delay": timedelta(seconds=retry_seconds),
            "pool": pool,
            "execution_timeout": task_timeout,
            "pre_execute": _before_each_task,
        },
        **options,
    )
