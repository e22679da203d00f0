"""What a form, a backfill's range and a manual run's interval choose, under a real scheduler and in a real browser."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.browser import logged_in, needs_chromium
from tests.support.events import STORES_CSV, customer, guid
from tests.support.stack import LIVE, eventually, running_scheduler

REFRESH, REPLAY, HEALTH = "kds_cdc_full_refresh", "kds_cdc_replay", "kds_cdc_health"
HOUR = timedelta(hours=1)
UNREPORTED = "select from cdc.curations where unreported and target = 'kitchen_customers'"


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with running_scheduler(tmp_path_factory.mktemp("forms")) as scheduler:
        scheduler.kds.map_stores(STORES_CSV)
        scheduler.unpause(REFRESH)
        scheduler.unpause(REPLAY)
        yield scheduler


def damaged_customer(kds, who, hours_ago):
    """Its message landed at half past the hour that is returned."""
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - hours_ago * HOUR
    kds.ingest(customer(who, 10, name=who))
    kds.execute("update cdc.batches set landed_at = %s where id = (select max(id) from cdc.batches)", hour + HOUR / 2)
    kds.execute("update curated.kitchen_customers set name = 'damaged' where customer_guid = %s", guid(who))
    return hour


def name_of(kds, who):
    return kds.value("select name from curated.kitchen_customers where customer_guid = %s", guid(who))


@needs_chromium
@pytest.mark.parametrize(
    ("dag_id", "field", "typed", "task"),
    [(REFRESH, "first_date", "2030-02-30", "prepare"), (REPLAY, "since", "2030-02-30T18:00", "replay")],
)
def test_impossible_date_typed_into_a_form_fails_the_run_naming_it(scheduler, dag_id, field, typed, task):
    airflow = scheduler.airflow
    with logged_in(airflow, height=1400) as page:
        page.goto(f"{airflow.url}/dags/{dag_id}")
        page.get_by_role("button", name="Trigger").first.click()
        page.locator(f"#element_{field}").press_sequentially(typed, delay=30)
        page.locator(f"#element_{field}").blur()
        page.get_by_role("dialog").get_by_role("button", name="Trigger").last.click()
        [run] = eventually(lambda: scheduler.runs(dag_id, run_type="manual"), "the form's run")

    assert airflow.get(run.path)["conf"][field] == typed
    assert run.wait() == "failed"
    assert f"(`{field}`) is '{typed}'" in run.log(task)


@needs_chromium
def test_target_that_is_typed_into_a_form_is_the_only_one_refreshed(scheduler):
    airflow, before = scheduler.airflow, {run.run_id for run in scheduler.runs(REFRESH)}
    with logged_in(airflow, height=1400) as page:
        page.goto(f"{airflow.url}/dags/{REFRESH}")
        page.get_by_role("button", name="Trigger").first.click()
        page.locator("#element_targets").press_sequentially("kitchen_customers", delay=30)
        page.locator("#element_targets").blur()
        page.get_by_role("dialog").get_by_role("button", name="Trigger").last.click()
        [run] = eventually(lambda: [each for each in scheduler.runs(REFRESH) if each.run_id not in before], "its run")

    states = run.succeeds().states()
    assert {task for task, state in states.items() if state == "success"} == {"prepare", "refresh_kitchen_customers"}


def test_unknown_keys_fail_a_run_in_short_lines_and_without_a_traceback(scheduler):
    scheduler.kds.ingest(customer("di", 10))
    scheduler.kds.execute("update curated.kitchen_customers set name = 'damaged' where customer_guid = %s", guid("di"))
    conf = {"dryrun": True, "tenant": ["x"]}

    scheduler.airflow.post(f"dags/{REFRESH}/dagRuns", json={"dag_run_id": "typo", "logical_date": None, "conf": conf})

    run = scheduler.run(REFRESH, "typo")
    assert (run.wait(), name_of(scheduler.kds, "di")) == ("failed", "damaged")
    assert "unknown keys: 'dryrun', 'tenant'. This DAG takes only targets, tenants," in run.log("prepare")
    before, _, cause = run.log("prepare", wrapped=True).partition("The task failed.")
    assert before.count("::group::") == before.count("::endgroup::")
    assert "exc_type" not in before + cause
    assert max(map(len, cause.partition("::group::")[0].splitlines())) < 80
    scheduler.kds.cli("refresh")


def test_asset_lists_its_producers_and_has_an_event_only_for_writes(scheduler):
    def refresh(run_id):
        body = {"dag_run_id": run_id, "logical_date": None, "conf": {"targets": ["kitchen_customers"]}}
        scheduler.airflow.post(f"dags/{REFRESH}/dagRuns", json=body)
        log = scheduler.run(REFRESH, run_id).succeeds().log("refresh_kitchen_customers")
        eventually(lambda: not scheduler.kds.rows(UNREPORTED), "the event to be confirmed")
        events = scheduler.airflow.get("assets/events", params={"source_run_id": run_id})["asset_events"]
        return re.search(r"repaired (\d+) rows", log)[1], [
            (each["name"], "updated" in each["extra"]) for each in events
        ]

    scheduler.kds.ingest(customer("ed", 10))
    scheduler.kds.execute("delete from curated.kitchen_customers where customer_guid = %s", guid("ed"))
    scheduler.kds.stage(customer("pending", 11))

    assert refresh("writes") == ("1", [("curated.kitchen_customers", True)])
    assert refresh("writes_nothing") == ("0", [])
    [asset] = scheduler.airflow.get("assets", params={"name_pattern": "curated.kitchen_customers"})["assets"]
    producers = {(each["dag_id"], each["task_id"]) for each in asset["producing_tasks"]}
    assert {(LIVE, "curate_kitchen_customers"), (REFRESH, "refresh_kitchen_customers")} <= producers


def test_backfill_inside_one_hour_replays_that_hour(scheduler):
    hour = damaged_customer(scheduler.kds, "ann", 6)
    scheduler.kds.stage(customer("live", 11))

    assert scheduler.backfill(REPLAY, hour + HOUR / 3, hour + HOUR * 2 / 3).is_success

    [run] = eventually(lambda: scheduler.runs(REPLAY, run_type="backfill"), "the backfill's run")
    assert run.succeeds().xcom("report")["kitchen_customers"] == 1
    assert name_of(scheduler.kds, "ann") == "ann"


def test_manual_replay_takes_its_data_interval_and_no_more(scheduler):
    kds = scheduler.kds
    hour = damaged_customer(kds, "bo", 4)
    damaged_customer(kds, "cy", 3)
    times = {"logical_date": hour, "data_interval_start": hour, "data_interval_end": hour + HOUR}

    body = {"dag_run_id": "interval"} | {name: moment.isoformat() for name, moment in times.items()}
    scheduler.airflow.post(f"dags/{REPLAY}/dagRuns", json=body)

    scheduler.run(REPLAY, "interval").succeeds()
    assert (name_of(kds, "bo"), name_of(kds, "cy")) == ("bo", "damaged")


def test_health_dag_and_console_agree_with_status_on_an_unread_queue(scheduler):
    scheduler.kds.execute("update cdc.queue_polls set declared_at = now() - interval '3 hours'")
    said = "Nothing has read queue kitchen for 3 h"

    run = scheduler.run_once(HEALTH)

    assert (run.state(), said in run.log("check")) == ("failed", True)
    assert said in scheduler.airflow.request("GET", "/kdscdc/kds/overview").text
    assert said in scheduler.kds.cli("status", "--json").stdout
