"""A real browser, on the console alone or logged in to the local stack's Airflow. It reaches no other address."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.needs(CHROMIUM, "There is no chromium on PATH.")
PATIENCE_MS = 120_000
DIALOG = "[role=dialog][data-state=open]"
_LOGGED_FAULTS = "React Router caught|Content Security Policy"
"""Airflow's router catches what a page throws while it is drawn, and only logs it."""


@contextmanager
def launched():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


def new_page(browser, server, height=720, outside=None):
    """A page that reaches only this server. `outside` is a list, for the other addresses that it asks for."""

    def refuse(route):
        if outside is not None:
            outside.append(route.request.url)
        route.abort()

    page = browser.new_page(viewport={"width": 1280, "height": height}, color_scheme="light", reduced_motion="reduce")
    page.set_default_timeout(PATIENCE_MS)
    page.route(re.compile(f"^(?!{re.escape(server)}/)"), refuse)
    return page


@contextmanager
def logged_in(airflow, height=720, outside=None):
    with launched() as browser:
        page = new_page(browser, airflow.url, height, outside)
        page.goto(f"{airflow.url}/")
        page.locator("input[name=username]").fill(airflow.username)
        page.locator("input[name=password]").fill(airflow.password)
        page.locator("button[type=submit]").click()
        page.locator('a[href$="/plugin/kdscdc"]').wait_for()
        yield page


class Tour:
    """Opens pages, and notes each 5xx answer and each error of a page's scripts."""

    def __init__(self, page):
        self.page, self.faults, self._asked = page, [], set()
        page.on("request", self._note_request)
        page.on("requestfinished", lambda request: self._asked.discard(request))
        page.on("requestfailed", lambda request: self._asked.discard(request))
        page.on("response", lambda answer: answer.status >= 500 and self._fault(f"{answer.status} {answer.url}"))
        page.on("pageerror", self._fault)
        page.on("console", lambda said: re.search(_LOGGED_FAULTS, said.text) and self._fault(said.text))

    def _note_request(self, request):
        if request.resource_type in ("xhr", "fetch"):
            self._asked.add(request)

    def _fault(self, what):
        self.faults.append(f"{self.page.url}: {what}")

    def open(self, path, shows):
        """A page of Airflow, as its own links open it. Loading the whole UI anew would take seconds each time."""
        # By way of a page that has nothing of ours, or the last page's words could pass for this one's.
        self._go("/variables")
        self.page.get_by_role("button", name="Add Variable").wait_for()
        self._go(path)
        self.page.get_by_role("button", name="Add Variable").wait_for(state="detached")
        self.see(shows)

    def _go(self, path):
        self.page.evaluate(
            "to => { history.pushState({}, '', to); dispatchEvent(new PopStateEvent('popstate')) }", path
        )

    def see(self, shows, within="body"):
        """Wait until the page has its answers, and shows these words."""
        self._settle()
        if not self.faults:
            expect(self.page.locator(within), self.page.url).to_contain_text(shows)
            self._settle()
        assert self.faults == []

    def dialog(self, button, shows):
        self.page.get_by_role("button", name=button).first.click()
        self.see(shows, DIALOG)

    def close_dialog(self):
        self.page.locator(DIALOG).get_by_role("button", name="Close").first.click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def _settle(self):
        while True:
            self.page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
            if not self._asked:
                return
            next(iter(self._asked)).response()
