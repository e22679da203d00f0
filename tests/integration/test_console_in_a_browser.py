"""The console in a real browser, without Airflow."""

import itertools
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import Tour, launched, needs_chromium, new_page
from tests.support.console import Console, served
from tests.support.events import customer, family, guid, item, order
from tests.support.shop import NOTES, invoice

pytestmark = needs_chromium

MEASURED_NODES = """nodes => nodes.map(node => {
  const name = node.querySelector("b"), box = node.getBoundingClientRect();
  const paint = (window.paint ??= document.createElement("canvas").getContext("2d", {willReadFrequently: true}));
  const rgb = fill => (paint.fillStyle = fill, paint.fillRect(0, 0, 1, 1), [...paint.getImageData(0, 0, 1, 1).data]);
  return {
    id: node.dataset.id, left: box.left, right: box.right, top: box.top, bottom: box.bottom,
    is_whole: name.getBoundingClientRect().right <= box.right, size: parseFloat(getComputedStyle(name).fontSize),
    ink: rgb(getComputedStyle(name).color), fill: rgb(getComputedStyle(node).backgroundColor),
  };
})"""
ENDS_OF_EDGES = """paths => paths.filter(path => path.getTotalLength()).map(path => {
  const at = length => path.getPointAtLength(length).matrixTransform(path.getScreenCTM());
  return [at(0), at(path.getTotalLength())].map(({x, y}) => [x, y]);
})"""


@pytest.fixture(scope="module")
def browser():
    with launched() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a path on a warehouse's server. No page may ask for another server, or throw."""
    outside, tours = [], []
    with ExitStack() as stack:

        def opened(warehouse, path):
            server = stack.enter_context(served(Console(warehouse)))
            page = new_page(browser, server, outside=outside)
            stack.callback(page.context.close)
            tours.append(Tour(page))
            page.goto(f"{server}/{path}")
            return page

        yield opened
    assert (outside, [fault for tour in tours for fault in tour.faults]) == ([], [])


def contrast(*colours):
    def luminance(colour):
        linear = (((each / 255 + 0.055) / 1.055) ** 2.4 for each in colour[:3])
        return sum(share * each for share, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


def readable_nodes(page):
    """The visible nodes by id. Each has its whole name, is clear of the others, and is within the page's width."""
    nodes = page.eval_on_selector_all(".node:not([hidden])", MEASURED_NODES)
    for each in nodes:
        assert each["is_whole"] and each["size"] >= 12 and contrast(each["ink"], each["fill"]) >= 4.5, each
        assert 0 <= each["left"] < each["right"] <= page.viewport_size["width"], each
    for one, other in itertools.permutations(nodes, 2):
        assert not (one["left"] <= other["left"] < one["right"] and one["top"] <= other["top"] < one["bottom"])
    return {each["id"]: each for each in nodes}


def drawn_edges(page, selector=".graph path"):
    """Each as the ids of the nodes that its ends touch."""
    nodes = readable_nodes(page)

    def touched(side, x, y):
        [name] = (n for n, each in nodes.items() if abs(each[side] - x) < 7 and each["top"] < y < each["bottom"])
        return name

    ends = page.eval_on_selector_all(selector, ENDS_OF_EDGES)
    return {(touched("right", *start), touched("left", *end)) for start, end in ends}


def trace(console, key):
    console.get_by_role("searchbox", name="Key to trace").fill(key)
    console.get_by_role("button", name="Trace").click()


def test_graph_is_drawn_and_coloured_and_a_target_opens(kds, visit):
    kds.ingest(*family(), customer("bad", 20, created_at="never"))

    page = visit(kds, "kdscdc/kds/pipeline")

    targets = kds.pipeline.targets.values()
    assert drawn_edges(page) == {(f"table:{e.table.name}", f"target:{t.name}") for t in targets for e in t.reads}
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        fills = {name: each["fill"] for name, each in readable_nodes(page).items()}
        assert [name for name, (red, green, *_) in fills.items() if red > green] == ["table:customers"]

    page.get_by_role("link", name="kitchen_orders").click()
    expect(page.locator("#node")).to_contain_text("One row for each order")
    expect(page.locator("#select")).to_contain_text("left join customers as c")
    expect(page.locator("#recomputes")).to_contain_text("When a row of customers comes")
    expect(page.locator("#updates .dots.mean")).to_have_count(2)


def test_a_long_line_of_a_select_is_shown_whole(shop, visit):
    notes = " or ".join(f"note = 'number {n}'" for n in range(40))
    shop.declare(None, {"chosen": f"{NOTES.format('invoices')} where {notes}"})

    page = visit(shop, "kdscdc/shop/pipeline")
    page.get_by_role("link", name="chosen").click()

    expect(select := page.locator("#select pre")).to_contain_text("number 39")
    assert select.evaluate("pre => pre.scrollWidth <= pre.clientWidth && pre.clientWidth <= innerWidth")


def test_two_hundred_targets_stay_readable_and_can_be_narrowed(shop, visit):
    shop.declare()
    first = {f"invoices_by_rule_{n:03}": NOTES.format("invoices") for n in range(120)}
    shop.write(None, first | {f"report_{n:03}": NOTES.format(name) for n, name in enumerate(list(first)[:78])})
    chain = {("table:invoices", "target:invoices_by_rule_007"), ("target:invoices_by_rule_007", "target:report_007")}

    page = visit(shop, "kdscdc/shop/pipeline")

    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        nodes = readable_nodes(page)
        assert sum(name.startswith("target:") for name in nodes) == 200
    assert max(each["bottom"] for each in nodes.values()) < 3 * page.viewport_size["height"]
    page.get_by_role("link", name="report_007").hover()
    assert drawn_edges(page, "path.lit") == chain

    page.get_by_label("Find a name").fill("RULE_007")
    assert drawn_edges(page) == chain
    expect(page.get_by_label("Compact")).not_to_be_checked()
    page.get_by_label("Find a name").fill("lines")
    page.get_by_label("Only problems").check()
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_trace_explains_a_quarantined_key_a_deleted_order_and_a_discard(kds, visit):
    page = visit(kds, "kdscdc/kds/overview")
    expect(page.locator(".tiles")).to_contain_text("Not started")
    kds.ingest(*family(), order("other", 20), item("lost", 21, guid="no guid"), customer("ann", 22)[:120])
    kds.ingest(order("other", 23, "u", order_number=["no text"]), order("order", 24, "d"))

    trace(page, f'"{guid("ann").upper()}"')
    expect(page.locator("#notes")).to_contain_text("kdscdc quarantine show 2")
    trace(page, guid("item"))
    expect(page.locator("#targets")).to_contain_text("which is deleted at the source")
    expect(page.locator("#targets")).not_to_contain_text(guid("other"))
    page.get_by_role("link", name="Quarantine").click()
    expect(page.locator("#entries")).to_contain_text("items")
    expect(page.locator("#entries")).not_to_contain_text("None")

    assert kds.cli("quarantine", "discard", kds.value("select max(id) from cdc.quarantine"), "--yes").code == 0
    trace(page, guid("other"))
    expect(page.locator("#messages")).to_contain_text("discarded")
    expect(page.locator("main")).not_to_contain_text("quarantine")


def test_trace_shows_no_name_by_which_a_target_is_grouped(shop, visit):
    by_note = "select tenant_id, note, count(*) as n from invoices group by 1, 2"
    shop.declare(None, {"by_note": (by_note, {"key": ["tenant_id", "note"]})})
    shop.ingest(invoice(1, 1, note="Ann Private"))

    page = visit(shop, "kdscdc/shop/trace?key=1")

    expect(page.locator("#curated")).to_contain_text("7,#")
    assert "Private" not in page.content()
