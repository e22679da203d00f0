"""The DAG that proves staging equal to the source, and repairs what is not."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from kdscdc.declarations.pipeline import Pipeline
from kdscdc.inspection import source_comparison
from kdscdc.inspection.source_pairs import SourceChoice, locate_tables, pair_tables
from kdscdc.inspection.tenants import require_known
from kdscdc.intake.slot_states import renew_slot
from kdscdc.orchestration.context import required_xcom, run_of
from kdscdc.orchestration.dags.defaults import RECOVERY_POOL, new_dag
from kdscdc.orchestration.dags.forms import names_param, tenants_in, tenants_param
from kdscdc.orchestration.dags.refresh import logged
from kdscdc.orchestration.hooks import open_source, open_warehouse
from kdscdc.repair import snapshot
from kdscdc.repair.source_watch import Watch
from kdscdc.source.checking.check import check_source
from kdscdc.staging.evidence import proofs, source_findings
from kdscdc.staging.evidence.watched_tables import suspect_tables
from kdscdc.staging.rules.read_floors import stored_floors

logger = logging.getLogger(__name__)

_REPAIR_TIME = timedelta(hours=1)
"""A difference is unhealthy after this long, even if its repair never says that it failed."""


def _params(pipeline: Pipeline) -> dict[str, Param]:
    return {
        "tables": names_param("Tables", list(pipeline.tables)),
        "tenants": tenants_param(),
        "source_database": Param(
            None,
            type=["null", "string"],
            title="Source database",
            description="Its name in the warehouse. Needed only if a run asks for it.",
        ),
        "dry_run": Param(
            False, type="boolean", title="Dry run", description="Report what differs, and repair nothing."
        ),
        "trust_source": Param(
            False,
            type="boolean",
            title="Trust the source",
            description="Repair even if the source looks wrong, as when that would remove most of a table.",
        ),
    }


def _choice(params: Any) -> SourceChoice:
    return SourceChoice(params["tables"] or (), tenants_in(params), params["source_database"] or None)


def _renew_slot(pipeline: Pipeline) -> None:
    """Make a lost slot anew. It takes the queue's connection, since `source_connection` need only read."""
    if (queue := pipeline.file.slot_queue) and not get_current_context()["params"]["dry_run"]:
        with open_warehouse(pipeline) as warehouse, open_source(pipeline, queue) as source:
            renew_slot(warehouse, source)


def reconcile(dag_id: str, pipeline: Pipeline) -> DAG:
    with new_dag(
        dag_id,
        pipeline,
        "reconcile",
        schedule=pipeline.file.reconcile_schedule,
        task_timeout=timedelta(hours=24),
        pool=RECOVERY_POOL,
        params=_params(pipeline),
    ) as dag:

        @task(retries=0)
        def check() -> None:
            """Looks for what the stream would get wrong. The repair does not wait for that to be mended."""
            _renew_slot(pipeline)
            with open_warehouse(pipeline) as warehouse, open_source(pipeline) as source:
                findings = check_source(source, pipeline)
                located = locate_tables(warehouse, source, _choice(get_current_context()["params"]).source_database)
                source_findings.replace_findings(warehouse, located.log, findings)
            for each in findings:
                level = logging.ERROR if each.is_error else logging.WARNING
                logger.log(level, "%s: %s %s", each.subject, each.problem, each.remedy)
            if wrong := [f"{each.subject}: {each.problem}" for each in findings if each.is_error]:
                raise AirflowFailException("\n".join(wrong))

        @task
        def compare() -> list[str]:
            """Compares staging with the source. Its XCom names the tables that differ, or are still suspect."""
            _renew_slot(pipeline)
            params = get_current_context()["params"]
            choice = _choice(params)
            with open_warehouse(pipeline) as warehouse, open_source(pipeline) as source:
                pairing = pair_tables(warehouse, source, choice, logged)
                watch = Watch(warehouse, source, pairing)
                # No change of such a table is on its way, and the repair writes only what differs.
                to_read = [each for each in pairing.pairs if not (each.table.is_streamed or params["dry_run"])]
                found = source_comparison.compare(warehouse, [each for each in pairing.pairs if each not in to_read])
                for each in found:
                    logger.info("%s", source_comparison.describe(each))
                if not choice.tenants:
                    watch.record_comparison(found, None if params["dry_run"] else _REPAIR_TIME)
                if not any(each.differing for each in found):
                    require_known([warehouse], choice.tenants)
                unproved = {place for place, floor in stored_floors(warehouse).items() if floor.pending}
                if not choice.tenants:
                    unproved |= {(each.source_database, each.table) for each in suspect_tables(warehouse)}
            to_repair = (each for each in found if each.differing or (each.source_database, each.table) in unproved)
            return list(dict.fromkeys(each.table for each in to_repair)) + sorted({each.table.name for each in to_read})

        @task
        def repair() -> None:
            """Snapshots the tables that differ, and fails if a row still does."""
            context = get_current_context()
            params, run = context["params"], run_of(context)
            if not (tables := required_xcom(context, "compare")):
                raise AirflowSkipException("Nothing differs.")
            if params["dry_run"]:
                raise AirflowFailException(f"These differ from the source: {', '.join(tables)}. This was a dry run.")

            def ask(reasons: Sequence[str]) -> None:
                if not params["trust_source"]:
                    advice = "Nothing was changed. If the source is right, trigger this DAG with Trust the source."
                    raise AirflowFailException(" ".join([*reasons, advice]))

            choice = replace(_choice(params), tables=tables)
            with open_warehouse(pipeline) as warehouse:
                try:
                    with open_source(pipeline) as source:
                        done = snapshot.snapshot(warehouse, source, choice, run, ask, track=logged)
                finally:
                    proofs.give_up_repair(warehouse)
                snapshot.update_targets(warehouse, choice, done, run, logged)
            if left := [source_comparison.describe(each) for each in done.comparisons.values() if each.differing]:
                raise AirflowFailException("\n".join(["Not every row could be repaired.", *left]))

        check()
        compare() >> repair()
    return dag
