"""The tasks that serve all of a pipeline's checks. With a task each, hundreds of checks would slow every run."""

import logging
import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from kdscdc import flow
from kdscdc.changes.changed_keys import ChangedKeys
from kdscdc.curation.curate import curate
from kdscdc.curation.writing.journal import Counts
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError
from kdscdc.orchestration.context import run_of
from kdscdc.orchestration.hooks import open_warehouse
from kdscdc.orchestration.idle import idle_targets

logger = logging.getLogger(__name__)

_SECONDS_A_RUN = 10
"""The next run's rows wait for this one to end. So a check that has not begun by then is left to the next."""


def after_targets(work: Callable[[], None], start: Any, targets: Sequence[Any], **options: Any) -> Any:
    """Add a task for the work after the targets' tasks, and return it.

    A second one stands in if a target's task fails. One task with `all_done` would hide that failure from the run's
    state, and would start in each idle run.
    """
    usual: Any = task(trigger_rule="none_failed_min_one_success", **options)(work)()
    for earlier in (start, *targets):
        earlier >> usual
    if targets:
        stand_in = task(task_id=f"{work.__name__}_despite_failure", trigger_rule="one_failed", **options)(work)()
        for earlier in targets:
            earlier >> stand_in
    return usual.operator


def for_each_check(warehouse: Warehouse, checks: Iterable[Target], work: Callable[[Target], Counts]) -> None:
    """Do the work for each check, also after one has failed. The task then fails at the end."""
    report = flow.Report()
    for check in checks:
        with report.attempt(warehouse.connection, check), suppress(BusyError):
            logger.info("%s: %s", check.name, work(check))
    if report.failures:
        raise AirflowFailException("\n".join(dict.fromkeys(map(str, report.failures.values()))))


def run_checks_after(changed: Any, curated: Sequence[Any], pipeline: Pipeline, **options: Any) -> Any:
    def run_checks() -> None:
        """Applies to the checks what has changed. Rows that break one do not fail this task: `status` names them."""
        run, deadline = run_of(get_current_context()), time.monotonic() + _SECONDS_A_RUN
        with open_warehouse(pipeline) as warehouse:
            waiting = list(set(pipeline.checks) - set(idle_targets(warehouse, keep_windows=True)))
            random.shuffle(waiting)  # Or the same ones would always be left.
            for_each_check(
                warehouse,
                (each for each in waiting if time.monotonic() < deadline),
                lambda check: curate(warehouse, check, ChangedKeys(), run, flow.LIVE_LOCK_SECONDS).counts,
            )

    return after_targets(run_checks, changed, curated, **options)
