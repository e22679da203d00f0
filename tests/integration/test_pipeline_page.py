"""What the pipeline's graph holds, and what a target's page says."""

import html
import json
import re

from kdscdc.console.highlighting import highlighted
from tests.support.console import Console
from tests.support.shop import INVOICES, LINES, NOTES, invoice, line

SHARES = "select id, tenant_id, 1 / length(note) as share from invoices"


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def section(page, name):
    return re.search(rf'id="{name}".*?</section>', page, re.S)[0]


def nodes(page):
    """By id: its state, and what it reads."""
    found = re.findall(r'data-id="(.*?)".*?data-state="(.*?)"\s+data-reads="(.*?)"', page, re.S)
    return {name: (state, sorted(json.loads(html.unescape(reads)))) for name, state, reads in found}


def states(shop):
    return {name: state for name, (state, _) in nodes(Console(shop).get("pipeline")).items()}


def test_graph_has_each_table_target_and_destination_with_what_it_reads(shop):
    targets = {
        "past": ("select id, event_id, tenant_id from invoices_history", {"key": None}),
        "view": (NOTES.format("lines"), {"key": None, "stored": False}),
        "of_view": "select v.id, v.tenant_id, n.label from view as v join names as n on n.note = v.note",
        "of_past": ("select id, event_id, tenant_id from past", {"key": None}),
    }
    shop.write({"invoices": INVOICES | {"history": True}, "lines": LINES}, targets)
    (shop.settings["project_dir"] / "include/sql/shop/names.csv").write_text("note,label\na,b\n")
    assert shop.cli("db", "upgrade").code == 0
    console = Console(shop)

    assert {name: reads for name, (_, reads) in nodes(console.get("pipeline")).items()} == {
        **{f"table:{name}": [] for name in ("invoices", "lines", "names")},
        "target:past": ["table:invoices"],
        "target:of_view": ["table:lines", "table:names"],
        "target:of_past": ["target:past"],
    }
    lineage = {"table:invoices", "target:past", "target:of_past"}
    assert nodes(console.get("pipeline", target="past")).keys() == lineage
    assert nodes(console.get("pipeline", table="invoices")).keys() == lineage
    assert "no such target" in console.get("pipeline", 404, target="lines")


def test_destination_has_a_health_of_its_own(kds):
    kds.name = "catalog"
    kds.execute("insert into cdc.rejected_documents values ('catalog_products', '1', 'catalog', 'No.', now())")

    found = nodes(Console(kds).get("pipeline"))

    assert found["destination:catalog_products"] == ("unhealthy", ["target:catalog_products"])
    assert [name for name, (state, _) in found.items() if state == "unhealthy"] == ["destination:catalog_products"]
    assert "Typesense rejected 1 documents" in section(Console(kds).get("pipeline", target="catalog_products"), "node")


def test_each_node_has_the_health_of_its_own_problems(shop):
    shop.declare(None, {"shares": SHARES, "lines": NOTES.format("lines"), "invoices": NOTES.format("invoices")})
    assert set(states(shop).values()) == {"not started"}
    shop.ingest(invoice(1, 1))
    assert set(states(shop).values()) == {"healthy"}

    shop.ingest(invoice(2, 2, note=""), line(10, 3, note=["no text"]))
    shop.stage(invoice(3, 4))
    (shop.settings["project_dir"] / "include/sql/shop/broken.sql").write_text("select from from")

    assert states(shop) == {
        "table:invoices": "healthy",
        "table:lines": "unhealthy",
        "target:shares": "unhealthy",
        "target:broken": "unhealthy",
        "target:invoices": "pending",
        "target:lines": "healthy",
    }
    console = Console(shop)
    assert "Rows of lines that are hidden" in section(console.get("pipeline", table="lines"), "node")
    assert "division by zero" in section(console.get("pipeline", target="shares"), "node")
    assert "broken.sql" in section(console.get("pipeline", target="broken"), "node")
    assert 'id="other-problems"' not in console.get("pipeline")

    shop.ingest(b"not json")
    shop.execute("update cdc.queue_polls set declared_at = now() - interval '3 hours'")
    assert "Nothing has read queue" in section(console.get("pipeline"), "other-problems")


def test_checks_show_under_their_target_and_colour_it(shop):
    checks = [{"not_null": ["note"]}, {"condition": "id > 10", "severity": "warn"}]
    checks.append({"relationships": {"id": "curated.invoices.id"}})
    shop.declare(None, {"invoices": NOTES.format("invoices"), "lines": (NOTES.format("lines"), {"checks": checks})})
    shop.ingest(invoice(1, 1), line(1, 2))
    assert (len(states(shop)), states(shop)["target:lines"]) == (4, "notice")

    shop.ingest(line(20, 3))

    said = text(section(Console(shop).get("pipeline", target="lines"), "checks"))
    assert re.search(r"fails relationships id .* 1 row: id 20 .* warns id > 10 .* passes not_null note", said)
    assert (states(shop)["target:lines"], states(shop)["target:invoices"]) == ("unhealthy", "healthy")


def test_target_shows_its_select_description_and_clock_as_text(shop):
    select = "select id, tenant_id, '<img src=x>' as \"<b>\" -- <i>\nfrom invoices where id < extract(year from now())"
    assert shop.declare(None, {"odd": (select, {"description": "All <u>odd</u> rows."})}).code == 0

    page = Console(shop).get("pipeline", target="odd")

    assert html.unescape(re.sub("<[^>]*>", "", re.search("<pre>(.*?)</pre>", page, re.S)[1])) == select
    assert "All <u>odd</u> rows. " in text(page) and "target, reads the clock" in text(page)
    assert re.search("When a row of invoices comes, .* It reads the clock", text(section(page, "recomputes")))
    assert not re.search("<img|<u>|<i>", page)


def test_highlighting_keeps_every_character():
    select = '/* a */ select $q$it\'s$q$, E\'\\n\', x::double  precision, 1.e3, "a""b"\r\nfrom t order\n by 1; -- z'

    assert "".join(piece for _, piece in highlighted(select)) == select


def test_lag_is_how_long_the_oldest_change_waited_and_cost_how_long_the_update_took(shop):
    shop.declare()
    shop.execute("delete from cdc.curations")
    shop.stage(invoice(1, 1))
    shop.execute("update cdc.batches set landed_at = landed_at - interval '10 hours'")
    shop.ingest(invoice(2, 2))
    shop.execute("update cdc.curations set seconds = 0.25")

    def charted(target):
        return re.findall(r"UTC: (?!none)([^<]*)</title>", Console(shop).get("pipeline", target=target))

    assert charted("invoices") == ["worst 10, mean 10 hours", "worst 250, mean 250 milliseconds"]
    assert charted("lines") == []
