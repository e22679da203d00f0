"""The shipped DAGs under a real scheduler, a run at a time, so that each test knows which run did what."""

import json
import re
import socket
import threading
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import httpx
import pytest
from playwright.sync_api import expect

from kdscdc.db.runs import Run
from kdscdc.intake.landing import ensure_day, partition_name
from kdscdc.publishing.typesense import SearchIndex
from tests.support import airflow_pages, captures
from tests.support.browser import DIALOG, Tour, logged_in, needs_chromium
from tests.support.declared_source import source_server
from tests.support.events import LONDON, NEW_YORK, STORES_CSV, customer, guid
from tests.support.kafka import mock_kafka
from tests.support.pasting import split
from tests.support.source import PASSWORD
from tests.support.stack import LIVE, edit, eventually, project_copy, running_scheduler
from tests.support.streamed_source import streamed_source
from tests.support.typesense import BINARY, needs_typesense, running_typesense
from tests.support.warehouse import DrivenWarehouse

REEVALUATE, REFRESH, REPLAY = "kds_cdc_reevaluate_unresolved", "kds_cdc_full_refresh", "kds_cdc_replay"
HEALTH, MAINTENANCE = "kds_cdc_health", "kds_cdc_maintenance"
SYNC = "catalog_search_sync"
CURATE = "curate_kitchen_customers"
LABEL = "{{ ds }} {% if %} 100% %s %%"
LIGHT, DARK = "rgb(246, 248, 251)", "rgb(11, 17, 32)"
FOLLOWER = """
from airflow.sdk import DAG, Asset, task

with DAG("follower", schedule=Asset("curated.kitchen_customers"), is_paused_upon_creation=False):
    task(lambda: None, task_id="follow")()
"""


@contextmanager
def statsd_listener():
    """Its port, and the lines received so far."""
    lines = []
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))

        def listen():
            while packet := server.recv(65536):
                lines.extend(packet.decode().splitlines())

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            yield server.getsockname()[1], lines
        finally:
            server.sendto(b"", server.getsockname())
            listener.join()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("on_call")
    project = project_copy(folder)
    (project / "dags/follower.py").write_text(FOLLOWER)
    edit(project / "include/sql/kds/kitchen_customers.sql", "c.phone,", f"c.phone, '{LABEL}' as label,")
    source = "source_connection: catalog_source\nreconcile_schedule: null"
    edit(project / "include/pipelines/catalog.yaml", "live_dag: sync", f"live_dag: sync\n{source}")
    with statsd_listener() as (port, metrics), ExitStack() as servers:
        search = BINARY and servers.enter_context(running_typesense(folder / "typesense"))
        settings = {"typesense_url": search.url, "typesense_api_key": search.api_key} if search else {}
        options = {"STATSD_ON": "True", "STATSD_HOST": "127.0.0.1", "STATSD_PORT": str(port)}
        env = {f"AIRFLOW__METRICS__{name}": value for name, value in options.items()}
        with running_scheduler(folder, env=env, schedule="0 0 29 2 *", **settings) as scheduler:
            scheduler.metrics = metrics
            scheduler.kds.map_stores(STORES_CSV)
            scheduler.wait_for_dags("follower")
            scheduler.trigger(LIVE).succeeds()
            yield scheduler


@pytest.fixture
def kds(scheduler):
    return scheduler.kds


def deliver(scheduler, *bodies):
    scheduler.send(*bodies)
    return scheduler.trigger(LIVE).succeeds()


def depth(scheduler):
    return scheduler.stack.emulator.depth(scheduler.queue_url)


def discard_queued(scheduler):
    client = scheduler.stack.emulator.client()
    [message] = client.receive_message(QueueUrl=scheduler.queue_url, WaitTimeSeconds=10)["Messages"]
    client.delete_message(QueueUrl=scheduler.queue_url, ReceiptHandle=message["ReceiptHandle"])


def name_of(kds, who):
    return kds.column("select name from curated.kitchen_customers where customer_guid = %s", guid(who))


def damage(kds, *who):
    query = "update curated.kitchen_customers set name = 'damaged' where customer_guid = any(%s::uuid[])"
    assert kds.execute(query, [guid(each) for each in who]).rowcount == len(who)


def mend_cy(kds):
    kds.execute("update curated.kitchen_customers set name = 'Cy Cyprus' where customer_guid = %s", guid("cy"))


def asset_events(scheduler, run):
    filters = {"source_dag_id": run.dag_id, "source_run_id": run.run_id}
    return {
        each["name"]: each["extra"] for each in scheduler.airflow.get("assets/events", params=filters)["asset_events"]
    }


@pytest.fixture(scope="module")
def captured(scheduler):
    """The capture comes through SQS before one of its stores is mapped. Then re-evaluation and a full refresh run."""
    kds, stores = scheduler.kds, (captures.KITCHEN / "stores.csv").read_text()
    kds.map_stores("\n".join(stores.splitlines()[:-1]))
    deliver(scheduler, *captures.bodies(captures.KITCHEN))
    while depth(scheduler):
        deliver(scheduler)
    differences = {"live": captures.differences(kds.connection, captures.KITCHEN)}
    kds.map_stores(stores)
    scheduler.run_once(REEVALUATE).succeeds()
    differences["re-evaluation"] = captures.differences(kds.connection, captures.KITCHEN)
    kds.execute("delete from curated.kitchen_order_items; update curated.kitchen_store_days set sales = -1")
    scheduler.trigger(REFRESH).succeeds()
    differences["full refresh"] = captures.differences(kds.connection, captures.KITCHEN)
    return differences


@pytest.fixture(scope="module")
def old_run(scheduler, captured):
    """It brought Ann and Bo. A later run renamed Bo, and brought Cy."""
    run = deliver(scheduler, customer("ann", 10, name="Ann Annesley", db="b"), customer("bo", 11, name="Bo", db="b"))
    cy = customer("cy", 13, name="Cy Cyprus", store_guid=LONDON, db="b")
    deliver(scheduler, customer("bo", 12, "u", name="Bo Bodley", db="b"), cy)
    return run


def test_live_runs_hold_back_only_the_unmapped_store(captured):
    assert captured["live"]
    assert all(lacking and not surplus for lacking, surplus in captured["live"].values())


def test_reevaluation_completes_the_sources_answer_once_the_store_is_mapped(captured):
    assert captured["re-evaluation"] == {}


def test_full_refresh_restores_the_sources_answer(captured):
    assert captured["full refresh"] == {}


def test_curate_logs_its_sql_and_counts(old_run):
    log = old_run.log(CURATE)
    assert LABEL in log
    assert "2 keys in; rows: 2 inserted, 0 updated, 0 deleted, 0 unchanged" in log
    assert "\n::endgroup::\nkitchen_customers: 2 keys in" in log
    assert "GitWildMatchPattern" not in log


def test_braces_and_percent_signs_stay_text_in_rendered_templates_and_rows(old_run, kds):
    rendered = old_run.task(CURATE)["rendered_fields"]
    assert LABEL in rendered["select"]
    assert LABEL in rendered["sql"]
    assert kds.column("select distinct label from curated.kitchen_customers") == [LABEL]


def test_asset_is_emitted_only_for_the_target_whose_rows_changed(scheduler, old_run):
    events = asset_events(scheduler, old_run)
    assert list(events) == ["curated.kitchen_customers"]
    assert events["curated.kitchen_customers"]["inserted"] == 2


def test_users_dag_follows_a_targets_asset(scheduler, old_run):
    eventually(lambda: scheduler.runs("follower", run_type="asset_triggered"), "the follower")[0].succeeds()


def test_idle_run_skips_all_but_land(scheduler, old_run):
    states = deliver(scheduler).states()
    assert states.pop("land[0]") == "success"
    assert set(states.values()) == {"skipped"}


def test_idle_target_starts_no_process_until_its_task_is_cleared(old_run):
    idle = "curate_kitchen_order_items"
    assert (old_run.task(idle)["state"], old_run.task(idle)["pid"]) == ("skipped", None)
    assert old_run.clear(idle).succeeds().states()[idle] == "success"


def test_cleared_curate_repairs_only_the_keys_in_its_xcom(old_run, kds):
    [change] = old_run.xcom("resolve_tenants")["changes"]
    assert set(change["keys"]["customers.guid"]) == {guid("ann"), guid("bo")}
    damage(kds, "ann", "cy")
    old_run.clear(CURATE).succeeds()
    assert (name_of(kds, "ann"), name_of(kds, "cy")) == (["Ann Annesley"], ["damaged"])
    mend_cy(kds)


def test_cleared_land_returns_its_batches_and_takes_no_new_message(scheduler, old_run):
    batches = old_run.xcom("land[0]")
    scheduler.send(customer("di", 14, db="b"))
    old_run.clear("land").succeeds()
    assert old_run.task("land[0]")["try_number"] == 2
    assert old_run.xcom("land[0]") == batches != []
    assert depth(scheduler) == 1
    discard_queued(scheduler)


@pytest.mark.parametrize("tasks", [["upsert_relations"], ["resolve_tenants"], []], ids=["stage", "resolve", "all"])
def test_clearing_an_old_run_rolls_nothing_back(old_run, kds, tasks):
    before, scope = kds.versions(), old_run.xcom("resolve_tenants")
    task = tasks[0] if tasks else CURATE
    tries = old_run.task(task)["try_number"]
    old_run.clear(*tasks).succeeds()
    assert (old_run.task(task)["state"], old_run.task(task)["try_number"]) == ("success", tries + 1)
    assert old_run.xcom("resolve_tenants") == scope
    assert kds.versions() == before
    assert name_of(kds, "bo") == ["Bo Bodley"]


def test_missing_xcom_is_an_error_that_says_what_to_clear(old_run):
    old_run.delete_xcom("resolve_tenants")
    assert old_run.clear(CURATE).wait() == "failed"
    assert "Clear resolve_tenants in this run, with downstream" in old_run.log(CURATE)
    old_run.clear("resolve_tenants", downstream=True).succeeds()


def test_next_run_finishes_what_failed_runs_left_though_the_queue_is_empty(scheduler, old_run, kds):
    kds.execute("alter table curated.kitchen_customers add constraint broken check (false) not valid")
    scheduler.send(customer("ed", 15, name="Ed Edgeworth", db="b"))
    failed = scheduler.trigger(LIVE)
    assert failed.wait() == "failed"
    assert [task for task, state in failed.states().items() if state == "failed"] == [CURATE]
    kds.execute("alter table curated.kitchen_customers drop constraint broken")
    kds.land(customer("flo", 16, name="Flo", db="b"), run=Run(LIVE, "died after landing"))

    assert deliver(scheduler).xcom("land[0]") == []
    assert name_of(kds, "ed") + name_of(kds, "flo") == ["Ed Edgeworth", "Flo"]


def test_full_refresh_keeps_to_its_form(scheduler, old_run, kds):
    damage(kds, "ann", "cy")
    form = {"targets": ["kitchen_customers"], "tenants": [NEW_YORK.upper()]}
    dry_run = scheduler.trigger(REFRESH, **form, dry_run=True).succeeds()
    assert dry_run.xcom("refresh_kitchen_customers") == {"differ": 1}
    assert dry_run.states()["refresh_kitchen_orders"] == "skipped"
    assert name_of(kds, "ann") == ["damaged"]
    scheduler.trigger(REFRESH, **form).succeeds()
    assert (name_of(kds, "ann"), name_of(kds, "cy")) == (["Ann Annesley"], ["damaged"])
    mend_cy(kds)


def test_full_refresh_names_a_mistake_in_its_form(scheduler):
    run = scheduler.trigger(REFRESH, first_date="2030-03-02", last_date="2030-03-01")
    assert run.wait() == "failed"
    assert "2030-03-02" in run.log("prepare")


def test_replay_leaves_the_queue_alone(scheduler, old_run, kds):
    damage(kds, "ann")
    scheduler.send(customer("gil", 17, db="b"))
    since = kds.value("select min(landed_at) from cdc.batches where run_id = %s", old_run.run_id)
    run = scheduler.run_once(REPLAY, since=since.isoformat()).succeeds()
    assert run.xcom("report")["kitchen_customers"] == 1
    assert depth(scheduler) == 1
    discard_queued(scheduler)


def test_backfill_past_retention_fails_saying_so(scheduler):
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(days=30)
    scheduler.unpause(REPLAY)
    assert scheduler.backfill(REPLAY, hour, hour).is_success
    [run] = eventually(lambda: scheduler.runs(REPLAY, run_type="backfill"))
    assert run.wait() == "failed"
    assert "is past retention" in run.log("replay")
    scheduler.pause(REPLAY)


@pytest.mark.parametrize("dag_id", [LIVE, REEVALUATE, REFRESH, HEALTH, MAINTENANCE])
def test_other_dags_refuse_a_backfill(scheduler, dag_id):
    response = scheduler.backfill(dag_id, datetime(2024, 2, 28, tzinfo=UTC), datetime(2024, 2, 29, 4, tzinfo=UTC))
    assert response.is_client_error
    assert "backfill" in response.text.lower()
    assert scheduler.runs(dag_id, run_type="backfill") == []


def test_maintenance_makes_partitions_drops_old_landing_and_verifies(scheduler, old_run, kds):
    today = datetime.now(UTC).date()
    ensure_day(kds.connection, today - timedelta(days=30))
    run = scheduler.run_once(MAINTENANCE).succeeds()
    assert set(run.states().values()) == {"success"}
    tables = kds.column("select tablename from pg_tables where schemaname = 'cdc'")
    assert partition_name(today + timedelta(days=1)) in tables
    assert partition_name(today - timedelta(days=30)) not in tables


def test_health_fails_while_a_store_is_ambiguous(scheduler, kds):
    kds.execute(
        "insert into cdc.tenant_mappings (source_type, store_guid, company_id) values ('kds', %s, 'rival')", LONDON
    )
    run = scheduler.run_once(HEALTH)
    assert run.state() == "failed"
    assert f"kdscdc tenants deactivate {LONDON}" in run.log("check")
    assert kds.cli("tenants", "deactivate", LONDON, "--company", "rival", "--yes").code == 0
    scheduler.run_once(HEALTH).succeeds()
    assert {f"airflow.kdscdc.kds.healthy:{value}|g" for value in (0, 1)} <= set(scheduler.metrics)


def test_health_has_a_changed_select_rebuilt(scheduler, old_run, kds):
    edit(kds.settings["project_dir"] / "include/sql/kds/kitchen_customers.sql", LABEL, "new")
    scheduler.unpause(REFRESH)
    scheduler.run_once(HEALTH).succeeds()
    [rebuild] = scheduler.runs(REFRESH, run_type="operator_triggered")
    assert rebuild.succeeds().states()["refresh_kitchen_orders"] == "skipped"
    assert kds.column("select distinct label from curated.kitchen_customers") == ["new"]


def test_metrics_reach_statsd(scheduler, old_run):
    wanted = {"kitchen.landed:2|c", "kitchen_customers.inserted:2|c"}
    assert {f"airflow.kdscdc.kds.{line}" for line in wanted} <= set(scheduler.metrics)


def test_no_row_content_is_in_any_log_or_xcom(scheduler, old_run, kds):
    deliver(scheduler, customer("bad", 18, name="Hal Halloway", created_at="Hal's birthday", db="b"))
    assert kds.value("select count(*) from cdc.quarantine") == 1
    names = kds.column("select name from curated.kitchen_customers where length(name) > 8")
    phones = kds.column("select phone from curated.kitchen_customers where length(phone) > 8")
    records = scheduler.records()
    assert guid("ann") in records
    assert [text for text in [*names, *phones, "Hal Halloway", "s birthday"] if text in records] == []


@needs_chromium
def test_every_page_of_airflow_that_shows_something_of_ours_opens(scheduler, old_run):
    airflow, others = scheduler.airflow, (REEVALUATE, REFRESH, REPLAY, HEALTH, MAINTENANCE)
    dags = [each["dag_id"] for each in airflow.get("dags", params={"limit": 100})["dags"]]
    runs = [(scheduler.runs(each, state="success") or [scheduler.run_once(each)])[-1] for each in others]
    assets = airflow.get("assets", params={"limit": 100})["assets"]
    assert {f"curated.{target}" for target in scheduler.kds.pipeline.targets} <= {each["name"] for each in assets}
    run = deliver(scheduler, customer("ivy", 19, db="b"))

    with logged_in(airflow) as page:
        tour = Tour(page)
        airflow_pages.open_assets(tour, assets)
        airflow_pages.open_lists(tour)
        for dag_id in sorted(set(dags) - {"follower"}):
            airflow_pages.open_dag(tour, airflow.get(f"dags/{dag_id}/details"))
        for each in (run, *runs):
            airflow_pages.open_run(tour, each)
        airflow_pages.open_tabs(tour, run, CURATE)


@needs_chromium
def test_on_call_logs_in_traces_a_row_and_opens_its_run_and_every_console_page(scheduler, old_run):
    url, outside = scheduler.airflow.url, []
    with logged_in(scheduler.airflow, outside=outside) as page:
        tour, console = Tour(page), page.frame_locator("iframe")
        page.locator('a[href$="/plugin/kdscdc"]').click()
        console.get_by_role("link", name="kds", exact=True).click()
        expect(console.locator("#targets")).to_contain_text("kitchen_orders")
        expect(console.locator("#traffic")).to_contain_text("messages landed")
        expect(console.locator("body")).to_have_css("background-color", LIGHT)

        # The browser still prefers light: the console follows Airflow's own choice.
        page.get_by_role("button", name="User").click()
        page.get_by_role("menuitem", name="Appearance").click()
        page.get_by_role("menuitemradio", name="Dark Mode").click()
        console.get_by_role("searchbox").fill(guid("bo"))
        console.get_by_role("button", name="Trace").click()
        expect(console.locator("#targets")).to_contain_text("kitchen_customers present")
        expect(console.locator("#story")).to_contain_text(NEW_YORK)
        expect(console.locator("body")).to_have_css("background-color", DARK)

        console.get_by_role("link", name="Batches").click()
        console.get_by_role("link", name=old_run.run_id).first.click()
        page.wait_for_url(lambda address: unquote(address) == f"{url}/dags/{LIVE}/runs/{old_run.run_id}")
        expect(page.get_by_role("link", name=LIVE).first).to_be_visible()
        expect(page.locator("iframe")).to_have_count(0)
        for shown in ("Batches", "Trace", "Overview"):
            page.evaluate("history.back()")
            expect(console.locator(".tabs [aria-current]")).to_have_text(shown)

        opened = airflow_pages.open_console(tour, f"{url}/kdscdc/kds/trace?key={guid('bo')}")
    tabs = ("overview", "pipeline", "unresolved", "quarantine", "batches")
    assert opened == {"", "kds/trace", *(f"{pipeline}/{tab}" for pipeline in ("kds", "catalog") for tab in tabs)}
    assert outside == []


@pytest.fixture
def catalog(scheduler, tmp_path):
    """The catalog's warehouse, with a `source` whose changes `send` puts into Kafka."""
    kds, tables = scheduler.kds, (captures.CATALOG.parent / "source_schema.sql").read_text()
    catalog = DrivenWarehouse(kds.url, tmp_path, "catalog", **kds.settings)

    def send(table, op, row, **garbled):
        message = json.loads(source.change(f'"{table}"', op, row))
        message |= {"after": row | garbled, "source": message["source"] | {"table": table}}
        kafka.produce(f"pos.public.{table}", [json.dumps(message).encode()])

    with source_server(tmp_path) as server, streamed_source(server, tables) as source, mock_kafka() as kafka:
        login = {"login": source.name, "password": PASSWORD, "schema": source.name}
        scheduler.airflow.delete("connections/kdscdc_kafka")
        for connection in (
            {"connection_id": "kdscdc_kafka", "conn_type": "kafka", "extra": json.dumps(kafka.config)},
            {
                "connection_id": "catalog_source",
                "conn_type": "postgres",
                "host": "127.0.0.1",
                "port": server.port,
                **login,
            },
        ):
            scheduler.airflow.post("connections", json=connection)
        with catalog.connection:
            catalog.send = send
            yield catalog


def searchable(catalog):
    with closing(SearchIndex(catalog.settings["typesense_url"], catalog.settings["typesense_api_key"])) as index:
        return sorted(json.loads(line)["id"] for line in index.export("products"))


@needs_chromium
@needs_typesense
def test_on_call_follows_the_remedy_for_a_hidden_product_and_runs_each_dag_of_the_catalog(scheduler, catalog):
    product = {"merchantId": "north", "sku": "SKU", "status": "active", "deletedAt": None}
    catalog.send("Product", "c", {"id": 1, **product})
    catalog.send("Product", "c", {"id": 2, **product}, deletedAt="never")
    scheduler.unpause(SYNC)
    while not (landed := catalog.column("select run_id from cdc.batches where pipeline = 'catalog'")):
        (scheduler.runs(SYNC, state=["queued", "running"]) or [scheduler.trigger(SYNC)])[0].succeeds()
    runs = [scheduler.run(SYNC, landed[0]).succeeds()]
    assert searchable(catalog) == ["1"]
    # While a queue is being read, a comparison gives a change until the next run to come, and here that is years.
    eventually(lambda: not scheduler.runs(SYNC, state=["queued", "running"]), "the last poll")
    catalog.execute("update cdc.queue_polls set polled_at = null where pipeline = 'catalog'")

    with logged_in(scheduler.airflow) as page:
        tour, console = Tour(page), page.frame_locator("iframe")
        page.goto(f"{scheduler.airflow.url}/plugin/kdscdc/kdscdc/catalog/pipeline")
        expect(console.locator(".node.destination.good")).to_have_count(2)
        expect(console.locator(".node.bad b")).to_have_text(["Product"])
        console.get_by_role("link", name="Quarantine").click()
        console.locator("#entries a.key").click()
        remedy = console.locator(".remedy").inner_text()
        replay = console.locator(".remedy code", has_text="kdscdc replay").inner_text()
        [reconcile] = re.findall(r"To get the row again instead, trigger (\w+)", remedy)

        tour.open(f"/dags/{reconcile}", reconcile)
        tour.dialog("Trigger", "Trust the source")
        page.locator(DIALOG).get_by_role("button", name="Trigger").last.click()
        runs.append(eventually(lambda: scheduler.runs(reconcile), "the form's run")[0].succeeds())
        assert searchable(catalog) == ["1", "2"]
        assert catalog.cli(*split(replay)).code == 0

        for dag in ("reindex", "full_refresh", "replay", "maintenance", "health"):
            runs.append(scheduler.run_once(f"catalog_search_{dag}").succeeds())
        assert searchable(catalog) == ["1", "2"]
        for run in runs[:3]:  # The others have the kitchen's tasks.
            airflow_pages.open_run(tour, run)
        page.goto(f"{scheduler.airflow.url}/kdscdc/catalog/overview")
        expect(page.locator(".tiles")).to_contain_text("Healthy")
        opened = airflow_pages.open_console(tour, f"{scheduler.airflow.url}/kdscdc/catalog/trace?key=2", "catalog/")
    assert {"catalog/trace", "catalog/pipeline", "catalog/batches"} <= opened


def test_console_is_one_plugin_that_asks_for_a_login(scheduler):
    airflow, paths = scheduler.airflow, ("", "kds/overview", "static/console.css", "openapi.json", "docs")
    assert [plugin["name"] for plugin in airflow.get("plugins")["plugins"]].count("kdscdc") == 1
    assert airflow.get("plugins/importErrors")["import_errors"] == []
    answers = [httpx.get(f"{airflow.url}/kdscdc/{path}", trust_env=False, timeout=60) for path in paths]
    assert [each.status_code for each in answers] == [401, 401, 401, 404, 404]


def test_console_names_a_connection_that_airflow_lacks(scheduler, kds):
    file = kds.settings["project_dir"] / "include/pipelines/catalog.yaml"
    declared = file.read_text()
    edit(file, "warehouse: kdscdc_warehouse", "warehouse: elsewhere")
    response = scheduler.airflow.request("GET", "/kdscdc/catalog/overview")
    file.write_text(declared)
    assert (response.status_code, "has no connection elsewhere" in response.text) == (503, True)
