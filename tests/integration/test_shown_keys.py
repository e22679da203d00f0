"""Which parts of a target's key show in pages and messages, whoever chose the key."""

import pytest

from tests.support.console import Console
from tests.support.shop import INVOICES, LINES, invoice

BY_NOTE = "select tenant_id, note, count(*) as n, 1 / (2 - count(*)) as share from invoices group by 1, 2"
OF_BY_NOTE = "select tenant_id, note, n from by_note"
KEY = ["tenant_id", "note"]


def all_that_is_shown(shop):
    console = Console(shop)
    commands = (("trace", 1), ("trace", 1, "--json"), ("status",), ("verify",))
    pages = (console.get("trace", key="1"), console.get("overview"))
    return "\n".join([*(shop.cli(*each).output for each in commands), *pages])


@pytest.mark.parametrize("declared", [{"key": None}, {"key": KEY}, {"key": KEY, "scope": KEY}], ids=str)
def test_name_by_which_a_target_is_grouped_shows_only_as_a_digest(shop, declared):
    targets = {"by_note": (BY_NOTE, declared), "of_by_note": (OF_BY_NOTE, {"key": None})}
    targets["counted"] = ("select tenant_id, note, sum(n) as n from by_note group by 1, 2", {"key": KEY})
    assert shop.declare(None, targets).code == 0
    shop.ingest(invoice(1, 1, note="Ann Private"))
    present = all_that_is_shown(shop)
    shop.execute("update curated.counted set n = 0")
    damaged = all_that_is_shown(shop)
    shop.ingest(invoice(2, 2, note="Ann Private"))
    set_aside = all_that_is_shown(shop)

    assert "of_by_note: present. It shapes row 7,#" in present
    assert "counted: different. It shapes row 7,#" in damaged
    assert "by_note: set_aside" in set_aside
    assert "Private" not in present + damaged + set_aside


def test_sources_key_of_text_shows_also_by_way_of_a_target_with_a_given_key(shop):
    tables = {"invoices": INVOICES | {"columns": INVOICES["columns"] | {"id": "text"}}}
    tables["lines"] = LINES | {"columns": LINES["columns"] | {"invoice_id": "text"}}
    targets = {"copied": "select id, tenant_id, note from invoices", "again": "select id, tenant_id from copied"}
    assert shop.declare(tables, targets).code == 0
    shop.ingest(invoice("INV-1", 1))

    assert shop.cli("trace", "INV-1").output.count("present. It shapes row INV-1.") == 2
