"""The continuous DAGs under a real scheduler, with traffic, faults and recovery side by side."""

import json
import socket
import threading
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import count

import httpx
import psutil
import psycopg
import pytest
import yaml

from kdscdc import flow
from kdscdc.db.connection import connect
from tests.support import captures
from tests.support.events import STORES_CSV, bump, customer, guid, item, order
from tests.support.kafka import mock_kafka
from tests.support.redshift import running_servers, running_stand_in
from tests.support.stack import LIVE, edit, eventually, project_copy, running_scheduler
from tests.support.typesense import running_typesense

REFRESH, REPLAY = "kds_cdc_full_refresh", "kds_cdc_replay"
SYNC, REINDEX = "catalog_search_sync", "catalog_search_reindex"
SECOND_QUEUE = "queues:\n  annex: {transport: sqs, connection: annex, queue: annex}\n"
lsns = count(1)


@pytest.fixture(scope="module")
def typesense_or_reason(tmp_path_factory):
    """The kitchen's tests share the stack with the catalog's, and run without Typesense too."""
    with ExitStack() as running:
        try:
            found = running.enter_context(running_typesense(tmp_path_factory.mktemp("typesense")))
        except pytest.skip.Exception as skipped:
            found = str(skipped)
        yield found


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory, typesense_or_reason):
    folder, server = tmp_path_factory.mktemp("live"), typesense_or_reason
    edit(project_copy(folder) / "include/pipelines/kds.yaml", "queues:\n", SECOND_QUEUE)
    edit(project_copy(folder) / "airflow_settings.yaml", "  pools:", "    - {conn_id: annex, conn_type: aws}\n  pools:")
    settings = {} if isinstance(server, str) else {"typesense_url": server.url, "typesense_api_key": server.api_key}
    with running_scheduler(folder, **settings) as scheduler:
        scheduler.kds.map_stores(STORES_CSV)
        yield scheduler


@pytest.fixture
def kds(scheduler):
    scheduler.unpause(LIVE)
    yield scheduler.kds
    scheduler.pause(LIVE)


def ticket(name):
    """A customer, and an order with an item and its bump. All four have this name's guid."""
    return [
        customer(name, next(lsns), name="Ada Addington"),
        order(name, next(lsns), customer_guid=guid(name)),
        item(name, next(lsns), order_guid=guid(name)),
        bump(name, next(lsns), item_guid=guid(name)),
    ]


def targets_with(kds, name):
    keys = {
        "customers": "customer_guid",
        "orders": "order_guid",
        "order_items": "item_guid",
        "item_status_events": "item_bump_guid",
        "order_history": "order_guid",
    }
    query = "select from curated.kitchen_{} where {} = %s"
    return {target for target, key in keys.items() if kds.rows(query.format(target, key), guid(name))}


ALL = {"customers", "orders", "order_items", "item_status_events", "order_history"}


def set_extra(scheduler, connection_id, extra):
    path = f"connections/{connection_id}"
    body = {"connection_id": connection_id, "conn_type": scheduler.airflow.get(path)["conn_type"]}
    scheduler.airflow.patch(path, params={"update_mask": "extra"}, json=body | {"extra": json.dumps(extra)})


@contextmanager
def unreachable(scheduler, connection_id):
    extra = json.loads(scheduler.airflow.get(f"connections/{connection_id}")["extra"])
    # Bound and not listening: it refuses connections, and no other program can take it.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        set_extra(scheduler, connection_id, extra | {"endpoint_url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        try:
            yield
        finally:
            set_extra(scheduler, connection_id, extra)


@contextmanager
def held_refresh(scheduler):
    """A full refresh of customers that cannot end, because the row that it must repair is locked."""
    kds = scheduler.kds
    kds.execute("update curated.kitchen_customers set name = 'damaged'")
    with connect(kds.url) as holder, holder.transaction():
        holder.execute("select from curated.kitchen_customers for update")
        run = scheduler.trigger(REFRESH, targets=["kitchen_customers"])
        blocked = "select from pg_stat_activity where %s = any(pg_blocking_pids(pid))"
        eventually(lambda: kds.rows(blocked, holder.info.backend_pid), "the refresh to reach the row")
        yield run
    run.succeeds()


def test_rest_stay_current_beside_a_broken_target_an_unreachable_queue_and_a_refresh(scheduler, kds):
    scheduler.send(*ticket("before"))
    scheduler.drain()
    kds.execute("alter table curated.kitchen_orders add constraint broken check (false) not valid")
    annex = scheduler.stack.emulator.create_queue("annex")
    with unreachable(scheduler, "annex"), held_refresh(scheduler) as refresh:
        eventually(lambda: "Queue annex cannot be read" in kds.cli("status").output, "status to name the queue")
        scheduler.stack.emulator.send(annex, ticket("waiting"))
        for name in ("first", "second"):
            scheduler.send(*ticket(name))
            eventually(lambda name=name: targets_with(kds, name) == ALL - {"orders", "customers"}, f"{name} ticket")
        assert refresh.state() == "running"
        assert targets_with(kds, "waiting") == set()
        states = scheduler.runs(LIVE, state="failed")[0].states()
        assert (states["land[0]"], states["land[1]"]) == ("failed", "success")
        assert (states["curate_kitchen_orders"], states["curate_kitchen_customers"]) == ("failed", "skipped")

    kds.execute("alter table curated.kitchen_orders drop constraint broken")
    eventually(lambda: all(targets_with(kds, name) == ALL for name in ("first", "second", "waiting")), "catching up")
    scheduler.drain()
    assert [kds.cli(command, "--pipeline", "kds").code for command in ("verify", "status")] == [0, 0]
    assert "Addington" not in scheduler.records()


def test_locked_table_holds_up_no_other_target(scheduler, kds):
    with connect(kds.url) as holder, holder.transaction():
        holder.execute("lock table curated.kitchen_customers in share mode")
        for name in ("locked", "still locked"):
            scheduler.send(*ticket(name))
            eventually(lambda name=name: targets_with(kds, name) == ALL - {"customers"}, f"{name} ticket")
    scheduler.drain()
    assert targets_with(kds, "locked") == ALL


LOSE_A_TASK = """
update task_instance as lost set state = 'queued', queued_dttm = now(), queued_by_job_id = land.queued_by_job_id
from task_instance as land
where (land.dag_id, land.task_id, land.state) = (%s, 'land', 'running')
and (lost.dag_id, lost.run_id, lost.task_id) = (land.dag_id, land.run_id, 'upsert_relations') and lost.state is null
returning lost.run_id
"""


def test_health_clears_a_live_run_whose_queued_task_no_worker_has(scheduler, kds):
    with psycopg.connect(scheduler.airflow.metadata_url, autocommit=True) as metadata:
        [run_id] = eventually(lambda: metadata.execute(LOSE_A_TASK, [LIVE]).fetchone(), "a run that is landing")
    stalled = scheduler.run(LIVE, run_id)
    eventually(lambda: stalled.states()["land[0]"] == stalled.states()["land[1]"] == "success", "the run to stall")
    kds.execute("update cdc.queue_polls set polled_at = now() - interval '3 minutes'")
    scheduler.send(*ticket("held up"))

    scheduler.unpause("kds_cdc_health")
    eventually(lambda: targets_with(kds, "held up") == ALL, "the next run")
    scheduler.pause("kds_cdc_health")

    assert scheduler.runs("kds_cdc_health")[-1].states()["clear_stalled_run"] == "success"
    assert stalled.state() == "success"


def test_backfill_of_a_succeeded_interval_repairs_rows_beside_live_traffic(scheduler, kds):
    scheduler.send(*ticket("past"))
    scheduler.drain()
    scheduler.unpause(REPLAY)
    scheduled = eventually(lambda: scheduler.runs(REPLAY), "the last hour's run")[-1]
    hour = datetime.fromisoformat(scheduler.airflow.get(scheduled.succeeds().path)["data_interval_start"])
    kds.execute("update cdc.batches set landed_at = %s", hour)
    kds.execute("update curated.kitchen_customers set name = 'damaged' where customer_guid = %s", guid("past"))
    kds.execute("delete from curated.kitchen_item_status_events where item_bump_guid = %s", guid("past"))
    kds.execute("update curated.kitchen_order_history set status = 'damaged' where order_guid = %s", guid("past"))

    assert scheduler.backfill(REPLAY, hour, hour).is_success
    live = []

    def finished_amid_traffic():
        live.append(f"live {len(live)}")
        scheduler.send(order(live[-1], next(lsns)))
        return scheduler.runs(REPLAY, run_type="backfill", state=["success", "failed"])

    [run] = eventually(finished_amid_traffic, "the backfill")
    repaired = {target: rows for target, rows in run.succeeds().xcom("report").items() if rows}
    assert repaired == {"kitchen_customers": 1, "kitchen_item_status_events": 1, "kitchen_order_history": 1}
    assert "Repaired 3 rows" in run.log("report")
    scheduler.drain()
    assert all("orders" in targets_with(kds, name) for name in live)
    assert kds.cli("verify", "--pipeline", "kds").code == 0
    assert kds.column("select distinct dag_id from cdc.batches where pipeline = 'kds'") == [LIVE]


@pytest.fixture(scope="module")
def search(scheduler, typesense_or_reason):
    """A client of Typesense, once the catalog's capture has come through Kafka."""
    server = typesense_or_reason
    if isinstance(server, str):
        pytest.skip(server)
    records, kds = captures.kafka_records(), scheduler.kds
    with mock_kafka() as kafka:
        for topic in {record["topic"] for record in records}:
            kafka.produce(topic, [record["value"] for record in records if record["topic"] == topic])
        set_extra(scheduler, "kdscdc_kafka", kafka.config | {"session.timeout.ms": 6000})
        scheduler.unpause(SYNC)
        landed = "select count(*) from cdc.landing join cdc.batches on id = batch_id where pipeline = 'catalog'"
        eventually(lambda: kds.value(landed) >= sum(bool(record["value"]) for record in records), "landing")
        last = kds.value("select run_id from cdc.batches where pipeline = 'catalog' order by id desc limit 1")
        scheduler.run(SYNC, last).succeeds()
        scheduler.pause(SYNC)
    with httpx.Client(base_url=server.url, headers={"X-TYPESENSE-API-KEY": server.api_key}, trust_env=False) as client:
        yield client


def assert_equals_the_sources_answer(search):
    for collection in ("products", "categories"):
        answer = map(json.loads, captures.lines(captures.CATALOG / "expected" / f"{collection}.jsonl"))
        export = search.get(f"/collections/{collection}/documents/export", params={"exclude_fields": "source_lsn"})
        found = map(json.loads, export.content.splitlines())
        assert {each["id"]: each for each in found} == {each["id"]: each for each in answer}


def test_catalog_goes_through_kafka_into_typesense(search):
    assert_equals_the_sources_answer(search)


def test_reindex_moves_the_alias_to_a_whole_new_collection(scheduler, search):
    old = search.get("/aliases/products").json()["collection_name"]
    search.delete("/collections/products/documents/1").raise_for_status()
    scheduler.trigger(REINDEX).succeeds()
    assert search.get(f"/collections/{old}").status_code == 404
    assert_equals_the_sources_answer(search)


@pytest.fixture
def redshift(scheduler, tmp_path):
    """Every kitchen target is published from here on, so its test comes last."""
    airflow, kds = scheduler.airflow, scheduler.kds
    with running_servers(tmp_path) as servers, running_stand_in(*servers) as stand_in:
        for connection in stand_in.airflow_connections():
            airflow.post("connections", json=connection)
        for name in kds.pipeline.targets:
            with kds.file(f"sql/kds/{name}.yaml").open("a") as file:
                yaml.safe_dump({"redshift": stand_in.declared(schema="analytics", aws_connection="s3")}, file)
        airflow.request("PUT", f"/api/v2/parseDagFile/{airflow.get(f'dags/{LIVE}')['file_token']}").raise_for_status()
        eventually(lambda: "publish_kitchen_orders" in str(airflow.get(f"dags/{LIVE}/tasks")), "the publish tasks")
        scheduler.stack.emulator.create_queue("annex")
        yield stand_in
        scheduler.pause(LIVE)


@contextmanager
def killing(scheduler, redshift, target, statement):
    """After the block, kills the target's publish task while Redshift has this statement of a load in hand."""
    reached, is_dead, loading = threading.Event(), threading.Event(), set()

    def hold(each):
        if each.startswith(f'delete from "analytics"."{target}" where _kdscdc_id'):
            loading.add(threading.current_thread())
        if threading.current_thread() in loading and each.startswith(statement):
            reached.set()
            is_dead.wait()

    redshift.before = hold
    try:
        yield
        eventually(reached.is_set, f"the load of {target}")
        [run] = scheduler.runs(LIVE, state="running")
        psutil.Process(run.task(f"publish_{target}")["pid"]).kill()
        eventually(lambda: run.states()[f"publish_{target}"] == "failed", "Airflow to notice the kill")
    finally:
        is_dead.set()


def test_kitchen_capture_reaches_redshift_through_kills_and_a_cleared_task(scheduler, redshift):
    kds = scheduler.kds
    kds.map_stores((captures.KITCHEN / "stores.csv").read_text())
    # The other tests' rows stay apart, in a source database of their own.
    bodies = [body.replace(b'"db":"kds"', b'"db":"captured"') for body in captures.bodies(captures.KITCHEN)]

    with killing(scheduler, redshift, "kitchen_orders", "insert"):
        scheduler.send(*bodies[: len(bodies) // 2])
        scheduler.unpause(LIVE)
    with killing(scheduler, redshift, "kitchen_item_status_events", "commit"):
        scheduler.send(*bodies[len(bodies) // 2 :])
    scheduler.drain()
    eventually(lambda: not flow.has_pending_work(kds.warehouse), "the rows to be shipped")
    runs = scheduler.runs(LIVE, state="failed")
    killed = next(run for run in runs if run.states().get("publish_kitchen_orders") == "failed")
    killed.clear("publish_kitchen_orders")
    eventually(lambda: killed.states()["publish_kitchen_orders"] == "success", "the cleared task")

    redshift.connection.execute("create schema curated")
    for name in kds.pipeline.targets:
        captured = f"select * from analytics.{name} where source_database = 'captured'"
        redshift.connection.execute(f"create view curated.{name} as {captured}")
    assert captures.differences(redshift.connection, captures.KITCHEN) == {}
    assert redshift.files() == []
    assert redshift.password not in scheduler.records()
