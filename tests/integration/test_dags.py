"""The DAG files, as Airflow parses them. That runs in a process of its own, because importing Airflow configures it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from kdscdc.settings import shipped_project
from tests.manual.markdown import DOCS, names_in, table_rows

DESCRIBE = """
import json, pathlib, sys
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

bag = DagBag(sys.argv[1])
dags = {
    dag.dag_id: {
        "serialized": DagSerialization.to_dict(dag)["dag"],
        "schedule": getattr(dag.timetable, "summary", dag.schedule),
        "timetable": type(dag.timetable).__name__,
        "form": list(dag.params),
        "paused": bool(dag.is_paused_upon_creation),
        "tasks": {
            task.task_id: {
                "retries": task.retries,
                "timeout": task.execution_timeout and task.execution_timeout.total_seconds(),
                "pool": task.pool,
                "checks_form": bool(getattr(task, "partial_kwargs", {}).get("pre_execute") or task._pre_execute_hook),
                "rule": task.trigger_rule,
                "upstream": sorted(task.upstream_task_ids),
            }
            for task in dag.tasks
        },
    }
    for dag in bag.dags.values()
}
described = {"errors": bag.import_errors, "dags": dags, "modules": list(sys.modules)}
pathlib.Path(sys.argv[2]).write_text(json.dumps(described, default=str))
"""
SCHEDULES = {
    "kds_cdc_micro_batch": "@continuous",
    "kds_cdc_reevaluate_unresolved": "*/5 * * * *",
    "kds_cdc_full_refresh": None,
    "kds_cdc_replay": "0 * * * *",
    "kds_cdc_health": "*/5 * * * *",
    "kds_cdc_maintenance": "17 3 * * *",
    "catalog_search_sync": "@continuous",
    "catalog_search_reindex": None,
    "catalog_search_full_refresh": None,
    "catalog_search_replay": "0 * * * *",
    "catalog_search_health": "*/5 * * * *",
    "catalog_search_maintenance": "17 3 * * *",
}


def parse(home, **settings):
    env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    env |= {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0"} | settings
    command = [sys.executable, "-c", DESCRIBE, shipped_project() / "dags", home / "dags.json"]
    subprocess.run(command, env=env, cwd=home, check=True)
    return json.loads((home / "dags.json").read_text())


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    """With no setting at all: no warehouse, no queue and no Typesense."""
    return parse(tmp_path_factory.mktemp("airflow"))


@pytest.fixture
def dags(parsed):
    return parsed["dags"]


def test_every_dag_parses_with_its_schedule(parsed, dags):
    assert parsed["errors"] == {}
    assert {dag_id: dag["schedule"] for dag_id, dag in dags.items()} == SCHEDULES


def test_parsing_imports_no_queue_client(parsed):
    assert {"boto3", "confluent_kafka"} & set(parsed["modules"]) == set()


def test_search_dags_start_paused_without_typesense(dags):
    assert {dag_id for dag_id, dag in dags.items() if dag["paused"]} == {each for each in dags if "catalog" in each}


@pytest.mark.parametrize("dag_id", SCHEDULES)
def test_dag_has_docs_timeouts_and_one_run_at_a_time(dags, dag_id):
    dag = dags[dag_id]["serialized"]
    assert dag["doc_md"].startswith(dag["description"] + "\n\n")
    assert (dag["max_active_runs"], dag["catchup"]) == (1, False)
    assert all(task["timeout"] for task in dags[dag_id]["tasks"].values())


def test_every_task_refuses_unknown_keys(dags):
    assert all(task["checks_form"] for dag in dags.values() for task in dag["tasks"].values())


def test_stored_dags_hold_no_address_that_would_make_a_new_version_of_each_parse(dags):
    assert " at 0x" not in json.dumps([dag["serialized"] for dag in dags.values()])


def test_only_replay_takes_backfills_and_has_intervals(dags):
    backfilled = {dag_id for dag_id, dag in dags.items() if "backfill" in dag["serialized"]["allowed_run_types"]}
    assert backfilled == {"kds_cdc_replay", "catalog_search_replay"}
    assert {dags[dag_id]["timetable"] for dag_id in backfilled} == {"WholeIntervalsTimetable"}


def test_live_dag_runs_the_stages_in_order_and_then_a_task_a_target(dags):
    upstream = {task_id: task["upstream"] for task_id, task in dags["kds_cdc_micro_batch"]["tasks"].items()}
    targets = [path.stem for path in shipped_project().glob("include/sql/kds/*.sql")]
    assert upstream == {
        "land": [],
        "fail_if_a_queue_failed": ["land"],
        "upsert_relations": ["land"],
        "resolve_tenants": ["upsert_relations"],
    } | {f"curate_{target}": ["resolve_tenants"] for target in targets}


@pytest.mark.parametrize("dag_id", ["kds_cdc_micro_batch", "catalog_search_sync"])
def test_continuous_dag_leaves_a_failed_target_to_the_next_run(dags, dag_id):
    retried = {task_id for task_id, task in dags[dag_id]["tasks"].items() if task["retries"]}
    assert retried == {"land", "upsert_relations", "resolve_tenants"}


@pytest.mark.parametrize(
    "dag_id", ["kds_cdc_full_refresh", "kds_cdc_replay", "kds_cdc_maintenance", "catalog_search_reindex"]
)
def test_recovery_tasks_retry_and_keep_to_their_own_pool(dags, dag_id):
    assert {(task["retries"], task["pool"]) for task in dags[dag_id]["tasks"].values()} == {(2, "kdscdc_recovery")}


def test_target_that_reads_another_runs_after_it_even_if_that_one_is_skipped(tmp_path):
    folder = shutil.copytree(shipped_project() / "include", tmp_path / "include") / "sql" / "kds"
    (folder / "busy.sql").write_text("select tenant_id, max(sales) as most from kitchen_store_days group by 1")
    (folder / "busy.yaml").write_text("key: tenant_id")

    dags = parse(tmp_path, KDSCDC_PROJECT_DIR=str(tmp_path))["dags"]

    steps = dict.fromkeys(("micro_batch", "replay", "reevaluate_unresolved"), ("curate", "resolve_tenants"))
    for dag, (step, first) in (steps | {"full_refresh": ("refresh", "prepare")}).items():
        task = dags[f"kds_cdc_{dag}"]["tasks"][f"{step}_busy"]
        assert set(task["upstream"]) == {first, f"{step}_kitchen_store_days"}
        assert task["rule"] == "none_failed_min_one_success"


def test_mistakes_and_a_first_collection_change_no_id_and_pause_no_other_target(dags, tmp_path):
    sql = shutil.copytree(shipped_project() / "include", tmp_path / "include") / "sql"
    (sql / "kds/kitchen_orders.sql").write_text("selec")
    (sql / "kds/kitchen_orders copy.sql").write_text("selec")
    (sql / "kds/found.sql").write_text("select guid as id, tenant_id from customers")
    (sql / "kds/found.yaml").write_text("key: id\ncollection: {name: found, fields: [{name: id, type: string}]}")
    for name in ("catalog_products", "catalog_categories"):
        with (sql / f"catalog/{name}.yaml").open("a") as file:
            file.write("[")

    changed = parse(tmp_path, KDSCDC_PROJECT_DIR=str(tmp_path))

    assert (changed["errors"], set(changed["dags"])) == ({}, {*dags, "kds_cdc_reindex"})
    for dag_id, dag in dags.items():
        now = changed["dags"][dag_id]
        assert {each for each in now["tasks"] if not each.endswith("_found")} == set(dag["tasks"])
        assert now["paused"] == dag["paused"]


def test_the_manual_lists_every_dag_with_its_tasks_and_its_form(tmp_path):
    pipelines = shutil.copytree(shipped_project() / "include", tmp_path / "include") / "pipelines"
    with (pipelines / "catalog.yaml").open("a") as file:
        file.write("source_connection: catalog_source\n")
    targets = "|".join(path.stem for path in shipped_project().glob("include/sql/*/*.yaml"))
    page, found = DOCS / "reference" / "dags.md", {}

    for dag_id, dag in parse(tmp_path, KDSCDC_PROJECT_DIR=str(tmp_path))["dags"].items():
        names = {re.sub(f"_({targets})$", "_TARGET", task) for task in dag["tasks"]} | set(dag["form"])
        found.setdefault(re.sub("^(kds_cdc|catalog_search)_", "", dag_id), set()).update(names)

    def listed(heading):
        return {names_in(row[0])[0] for row in table_rows(page, heading)}

    assert listed("DAGs") == {f"PREFIX_{kind}" for kind in found}
    assert listed("The live DAG") == found.pop("micro_batch") | found.pop("sync")
    shared = {"resolve_tenants", "curate_TARGET", "publish_TARGET"}
    for kind, names in found.items():
        assert listed(kind.replace("_", " ").capitalize()) == names - shared, kind
