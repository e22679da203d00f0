"""The task that brings one target up to date."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from kdscdc.changes.changed_keys import ChangedKeys
from kdscdc.curation.curate import curate, curate_replay
from kdscdc.curation.statements.target_sql import preview
from kdscdc.curation.writing.journal import is_gathering
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError
from kdscdc.flow import LIVE_LOCK_SECONDS
from kdscdc.orchestration import signals
from kdscdc.orchestration.context import clear_number, is_cleared_past_retention, required_xcom, run_of
from kdscdc.orchestration.hooks import open_warehouse

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage

CHANGED_KEYS_TASK = "resolve_tenants"


class CurateOperator(BaseOperator):
    """Recomputes, from current staging, the keys in the run's XCom and in the target's other pending sets."""

    template_fields: Sequence[str] = ("select", "sql")
    template_fields_renderers = {"select": "postgresql", "sql": "postgresql"}  # noqa: RUF012
    ui_color = "#d6ecd2"

    def __init__(self, *, pipeline: Pipeline, target: Target, live: bool, **options: Any) -> None:
        super().__init__(
            task_id=f"curate_{target.name}",
            doc_md=target.description,
            **signals.producing(pipeline, target),
            **options,
        )
        self.pipeline = pipeline
        self.target = target
        self.live = live
        self.select = ""
        self.sql = ""

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        """The SQL is shown, and never goes through Airflow's Jinja: braces in a SELECT are just text."""
        self.select = self.target.select.text
        self.sql = preview(self.pipeline, self.target)

    def get_openlineage_facets_on_start(self) -> "OperatorLineage[Any, Any]":
        """Airflow's OpenLineage provider calls this, also for the task's end."""
        from kdscdc.orchestration.openlineage import lineage_of

        with open_warehouse(self.pipeline) as warehouse:
            return lineage_of(warehouse, self.target)

    def execute(self, context: Context) -> dict[str, int]:
        changed = ChangedKeys.from_json(required_xcom(context, CHANGED_KEYS_TASK))
        # A task that on-call cleared was asked to do its work, so it neither gathers nor gives way.
        gives_way = self.live and not clear_number(context)
        is_replay = bool(changed.batch_ids) and not self.live
        with open_warehouse(self.pipeline) as warehouse:
            if gives_way and is_gathering(warehouse.connection, self.target):
                raise AirflowSkipException(
                    f"Keys gather for {self.target.window_seconds:g} s. A later run applies them."
                )
            run, lost = run_of(context), is_cleared_past_retention(context, warehouse)
            try:
                wait = LIVE_LOCK_SECONDS if gives_way else None
                if is_replay and not lost:
                    done = curate_replay(warehouse, self.target, changed, run)
                else:
                    done = curate(warehouse, self.target, changed, run, wait, keys_are_lost=lost)
            except BusyError as busy:
                raise AirflowSkipException(f"{busy} The next run takes it.") from None
            signals.report_writes(context, warehouse, self.target, done.counts)
        for statement in done.statements:
            # The UI reads one marker a record. Sent as one, the group would never close, and would hide the counts.
            self.log.info("::group::SQL")
            self.log.info("%s", statement.replace("%%", "%"))
            self.log.info("::endgroup::")
        self.log.info("%s: %s", self.target.name, done.counts)
        return asdict(done.counts)
