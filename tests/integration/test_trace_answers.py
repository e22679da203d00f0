"""What `trace` says of a key as it was pasted, of one that no row has, and of a row whose partner is gone."""

import html
import json
import re

import pytest

from tests.support.console import Console
from tests.support.events import customer, family, guid, item, order
from tests.support.shop import INVOICES, event, invoice

PASTED = ["{}", " {} ", "'{}'", '"{}"', "\u201c{}\u201d", "`{}`", "('{}')"]


def on_page(warehouse, key):
    page = Console(warehouse).get("trace", key=key)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub("</?code>", "`", page.replace("</p>", " ")))).split())


def printed(warehouse, key):
    return " ".join(warehouse.cli("trace", "--", key).output.split())


def both(warehouse, key):
    return printed(warehouse, key), on_page(warehouse, key)


def why(warehouse, key, target):
    [story] = json.loads(warehouse.cli("trace", key, "--json").stdout)
    return next(each["why"] for each in story["targets"] if each["target"] == target)


def test_guid_is_found_in_upper_case_and_in_any_quotes(kds):
    kds.ingest(customer("ann", 1))

    for form in PASTED:
        for said in both(kds, form.format(guid("ann").upper())):
            assert f"customers {guid('ann')}" in said


def test_key_of_text_is_taken_as_it_is_before_its_quotes_and_case_are_given_up(shop):
    tags = {"key": ["name", "n"], "columns": {"name": "text", "n": "integer"}}
    shop.declare({"tags": tags}, {"tags": ("select name, n from tags", {"key": None})})
    shop.ingest(*(event("tags", {"name": name, "n": 1}, 1) for name in ("a", "'a'", "B")))

    found = {"'a',1": "'a'", "a,1": "a", '"a", 1': "a", "('A', '1')": "a", "'b,1'": "B"}
    for typed, name in found.items():
        assert [each["key"] for each in json.loads(shop.cli("trace", typed, "--json").stdout)] == [f"{name},1"]


DAMAGED = {
    "cut short": lambda body: body[:120],
    "cut short inside an SNS envelope": lambda body: json.dumps({"Message": body.decode()}).encode()[:150],
    "with no source": lambda body: json.dumps(json.loads(body) | {"source": None}).encode(),
}


@pytest.mark.parametrize("damage", DAMAGED.values(), ids=DAMAGED)
def test_key_with_no_staged_row_leads_to_its_quarantined_message(kds, damage):
    kds.ingest(damage(customer("bo", 1)), damage(customer("ann", 2, name="Private")), damage(item("i", 3)))
    typed = f"'{guid('ann').upper()}'"

    said, page = both(kds, typed)

    note = said[said.index("No staged row") :]
    assert note.startswith(f"No staged row has the key {guid('ann')}. A message that names it is quarantined as")
    assert "`kdscdc quarantine show 2`" in note and note in page
    assert "Private" not in page
    assert "quarantined as" not in printed(kds, guid("order")), "an item's link is not its key"


def test_only_the_whole_key_names_a_message(shop):
    tags = {"key": "name", "columns": {"name": "text"}}
    shop.declare({"invoices": INVOICES, "tags": tags})
    odd = 'Zoë "(.*)" \\'
    shop.ingest(invoice(12, 1)[:60], event("tags", {"name": odd}, 2)[:70])

    named = {key: "names it" in printed(shop, key) for key in ("12", "1", "2", odd, "Zoë", ".*")}

    assert [key for key, is_named in named.items() if is_named] == ["12", odd]


def test_staged_row_mentions_a_message_that_could_not_be_read(kds):
    kds.ingest(customer("ann", 1), customer("ann", 2, "u")[:120])

    for said in both(kds, guid("ann")):
        assert "present" in said and "A message that names it is quarantined" in said


def test_command_and_page_say_the_same_of_a_missing_parent_and_of_an_unknown_key(kds):
    kds.ingest(item("orphan", 1))

    for key, words in ((guid("order").upper(), "missing parent of 1 unresolved row."), ("404", "have not come")):
        said, page = both(kds, key)
        assert words in said and said[said.index("No staged row") :] in page


def test_item_whose_order_was_deleted_is_not_blamed_on_hidden_rows_of_others(kds):
    kds.ingest(*family(), order("other", 20), item("of other", 21, order_guid=guid("other")))
    kds.ingest(order("other", 22, "u", order_number=["no text"]), order("order", 23, "d"))

    said = why(kds, guid("item"), "kitchen_order_items")

    assert said.endswith(
        f"belongs to orders {guid('order')}, which the SELECT reads, and which is deleted at the source."
    )
    assert "hidden" not in said and "is hidden" in why(kds, guid("of other"), "kitchen_order_items")


def test_filtered_row_names_only_the_hidden_rows_that_it_would_join(shop):
    plans = {"key": "id", "columns": {"id": "text", "price": "integer"}}
    priced = "select i.id, i.tenant_id, p.price from invoices as i join plans as p on p.id = i.note"
    shop.declare({"invoices": INVOICES, "plans": plans}, {"priced": priced})
    shop.ingest(invoice(1, 1, note="gold"), invoice(2, 2, note="none"))
    shop.ingest(*(event("plans", {"id": name, "price": "much"}, 3) for name in ("gold", "silver")))

    assert why(shop, 1, "priced").endswith("may be a hidden one: plans gold.")
    assert "hidden" not in why(shop, 2, "priced")


@pytest.mark.parametrize("damage", [{"envelope": {"op": "z"}}, {"note": ["no text"]}], ids=["row", "value"])
def test_after_a_discard_nothing_is_called_quarantined(shop, damage):
    shop.declare()
    shop.ingest(invoice(1, 1), invoice(1, 2, "u", **damage))
    assert all("quarantined" in said for said in both(shop, "1"))

    assert shop.cli("quarantine", "discard", "1", "--yes").code == 0

    for said in both(shop, "1"):
        assert "discarded" in said and "comes back with its next event" in said
        assert not re.search("quarantined|quarantine show", said)
