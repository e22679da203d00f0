import re
import shutil
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.events import NEW_YORK, STORES_CSV, family, guid
from tests.support.stack import LIVE, running_scheduler

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = 120_000
LIGHT, DARK = "rgb(246, 248, 251)", "rgb(11, 17, 32)"


@pytest.mark.skipif(not CHROMIUM, reason="There is no chromium on PATH.")
def test_on_call_logs_in_traces_a_row_and_opens_its_run(tmp_path):
    with running_scheduler(tmp_path) as scheduler:
        airflow = scheduler.airflow
        scheduler.kds.map_stores(STORES_CSV)
        scheduler.send(*family())
        scheduler.unpause(LIVE)
        scheduler.drain()
        scheduler.pause(LIVE)
        run_id = scheduler.kds.value("select run_id from cdc.batches order by id desc limit 1")

        assert [plugin["name"] for plugin in airflow.get("plugins")["plugins"]].count("kdscdc") == 1
        assert airflow.get("plugins/importErrors")["import_errors"] == []
        visit(airflow.url, airflow.username, airflow.password, run_id)

        airflow.delete("connections/kdscdc_warehouse")
        response = airflow.request("GET", "/kdscdc/kds/overview")
        assert (response.status_code, "has no connection kdscdc_warehouse" in response.text) == (503, True)


def visit(url, username, password, run_id):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(color_scheme="light")
        page.set_default_timeout(PATIENCE_MS)
        outside, errors = [], []

        def refuse(route):
            outside.append(route.request.url)
            route.abort()

        page.route(re.compile(f"^(?!{re.escape(url)}/)"), refuse)
        page.on("console", lambda said: "Content Security Policy" in said.text and errors.append(said.text))

        paths = ("", "kds/overview", "static/console.css", "openapi.json", "docs")
        assert [page.request.get(f"{url}/kdscdc/{path}").status for path in paths] == [401, 401, 401, 404, 404]

        page.goto(f"{url}/")
        page.locator("input[name=username]").fill(username)
        page.locator("input[name=password]").fill(password)
        page.locator("button[type=submit]").click()
        page.locator('a[href$="/plugin/kdscdc"]').click()
        console = page.frame_locator("iframe")
        expect(console.locator("#traffic")).to_contain_text("3 messages landed")
        expect(console.locator("body")).to_have_css("background-color", LIGHT)

        # The browser still prefers light: the console follows Airflow's own choice.
        page.get_by_role("button", name="User").click()
        page.get_by_role("menuitem", name="Appearance").click()
        page.get_by_role("menuitemradio", name="Dark Mode").click()
        expect(console.locator("body")).to_have_css("background-color", DARK)

        for tab, words in (("Unresolved", "No row is waiting"), ("Quarantine", "Nothing is quarantined")):
            console.get_by_role("link", name=tab, exact=True).click()
            expect(console.locator("main")).to_contain_text(words)
        console.get_by_role("searchbox").fill(guid("bump"))
        console.get_by_role("button", name="Trace").click()
        expect(console.locator("#curated")).to_contain_text("kitchen_item_status_events")
        expect(console.locator("#story")).to_contain_text(NEW_YORK)
        expect(console.locator("body")).to_have_css("background-color", DARK)

        console.get_by_role("link", name="Batches").click()
        console.get_by_role("link", name=run_id).first.click()
        page.wait_for_url(lambda address: unquote(address) == f"{url}/dags/{LIVE}/runs/{run_id}")
        expect(page.get_by_role("link", name=LIVE).first).to_be_visible()
        expect(page.locator("iframe")).to_have_count(0)
        assert (outside, errors) == ([], [])
