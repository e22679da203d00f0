"""Every page of Airflow that shows something of ours, and every page of the console."""

import re
from urllib.parse import quote, urlsplit

from tests.support.browser import DIALOG


def open_lists(tour):
    for path, shows in (
        ("/", "curated.kitchen_"),
        ("/dags", "kds_cdc_"),
        ("/dag_runs", "kds_cdc_"),
        ("/task_instances", "kds_cdc_"),
        ("/xcoms", "return_value"),
        ("/events", "kds_cdc_"),
        ("/assets", "curated.kitchen_"),
        ("/plugins", "kdscdc"),
        ("/pools", "kdscdc_"),
        ("/connections", "kdscdc_warehouse"),
    ):
        tour.open(path, shows)


def open_assets(tour, assets):
    for asset in assets:
        tour.open(f"/assets/{asset['id']}", asset["name"])
    tour.page.get_by_text("Task Dependencies").click()
    tour.see(f"curate_{assets[-1]['name'].removeprefix('curated.')}")


def open_dag(tour, dag):
    """With its docs and its forms."""
    tour.open(f"/dags/{dag['dag_id']}", dag["dag_id"])
    tour.dialog("Dag Docs", re.search(r"[A-Za-z]+( [a-z]+){2}", dag["doc_md"])[0])
    tour.close_dialog()
    tour.dialog("Trigger", dag["dag_id"])
    for field, param in dag["params"].items():
        tour.see(param["schema"].get("title", field), DIALOG)
    if dag["dag_id"].endswith("_replay"):
        tour.page.locator(DIALOG).get_by_text("Backfill", exact=True).click()
        tour.see("Reprocess", DIALOG)
    tour.close_dialog()


def open_tabs(tour, run, task_id):
    """Those that are alike for every DAG, run and task: of this curate task, its run and its DAG."""
    dag, task = f"/dags/{run.dag_id}", f"{_path(run)}/tasks/{task_id}"
    tabs = {"runs": run.run_id, "tasks": "CurateOperator", "calendar": "Hourly", "events": "Event"}
    for tab, shows in (tabs | {"code": "build_dags", "details": "kds.py", "backfills": run.dag_id}).items():
        tour.open(f"{dag}/{tab}", shows)
    tour.open(f"{dag}/tasks/{task_id}", "CurateOperator")
    tour.dialog("Documentation", "Task Documentation")
    tour.close_dialog()
    tour.open(f"{task}/rendered_templates", "select")
    for path, events in ((task, "curated.kitchen_"), (_path(run), "Source Asset Events")):
        tour.open(f"{path}/asset_events", events)
        tour.open(f"{path}/details", run.run_id)
    tour.page.get_by_role("button", name="Show Graph").click()
    tour.see("resolve_tenants", ".react-flow")
    tour.page.get_by_role("button", name="Show Grid").click()


def open_run(tour, run):
    """With the log and the XComs of one task of each kind: a DAG has the same task for each target."""
    tour.open(_path(run), run.run_id)
    ran = (task for task, state in run.states().items() if state in ("success", "failed"))
    for task in {re.sub(r"^(curate|refresh)_.*", r"\1", task): task for task in ran}.values():
        found = run.task(task)
        task_id, path = found["task_id"], f"{_path(run)}/tasks/{found['task_id']}"
        if found["map_index"] >= 0:
            tour.open(f"{path}/mapped", task_id)
            path += f"/mapped/{found['map_index']}"
        tour.open(path, "Log message source details")
        if xcoms := run.airflow.get(f"{run.path}/taskInstances/{task_id}/xcomEntries")["xcom_entries"]:
            tour.open(f"{path}/xcom", xcoms[0]["key"])


def _path(run):
    return f"/dags/{run.dag_id}/runs/{quote(run.run_id, safe='')}"


def open_console(tour, start, within=""):
    """One address of each kind that the console's links lead to. Returns the pages' paths."""
    waiting, seen = [start], set()
    while waiting:
        address = urlsplit(waiting.pop())
        kind = (address.path, tuple(re.findall(r"(\w+)=", address.query)))
        if address.path.startswith(f"/kdscdc/{within}") and kind not in seen:
            seen.add(kind)
            assert tour.page.goto(address._replace(fragment="").geturl()).status == 200
            assert tour.faults == []
            waiting += tour.page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)")
    return {path.removeprefix("/kdscdc/") for path, _ in seen}
