"""Erasure finds what was stored under an earlier state of the project, or of the source."""

import pytest

from tests.support.leaks import in_dump
from tests.support.roles import succeed
from tests.support.shop import INVOICES, NOTES, event, invoice

SECRET = "zebulon@example.org"
COPY = {"invoices": NOTES.format("invoices")}
BY_NOTE = "select note, tenant_id, count(*) as n from invoices group by note, tenant_id"
KEYED = {"key": ["tenant_id", "note"]}
ACCEPTED = {"checks": [{"accepted_values": {"note": ["new"]}}]}


def recorded(shop):
    return shop.column("select distinct table_name from cdc.changed_keys where keys::text ~ 'zebulon'")


@pytest.mark.parametrize(
    ("before", "after", "holder"),
    [
        ({"notes": (BY_NOTE, KEYED | ACCEPTED)}, {}, "notes"),
        ({"notes": (BY_NOTE, KEYED | ACCEPTED)}, {"notes": (BY_NOTE, KEYED)}, "notes"),
        ({"notes": (BY_NOTE, KEYED)}, {"notes": NOTES.format("invoices")}, "invoices"),
        (
            {"notes": (BY_NOTE, {"key": None} | ACCEPTED), "broken": "select from"},
            {"broken": COPY["invoices"]},
            "_check",
        ),
    ],
    ids=["a target's key", "a removed check", "a former edition", "while a target was stopped"],
)
def test_erased_value_leaves_the_changed_keys_whatever_it_was_recorded_for(shop, before, after, holder):
    shop.declare(targets=COPY | before)
    shop.ingest(invoice(1, 1, note=SECRET), invoice(2, 2))
    assert any(name.startswith(holder) for name in recorded(shop))
    assert shop.declare(targets=COPY | after).code == 0

    succeed(shop, "erase", "invoices", "1", "--yes")

    assert not in_dump(shop, SECRET)


def test_erasure_keeps_the_sets_that_hold_only_keys(shop):
    shop.declare()
    shop.ingest(invoice(1, 1), invoice(2, 2))
    sets = shop.column("select id from cdc.changed_key_sets")

    succeed(shop, "erase", "invoices", "1", "--yes")

    assert sets and set(sets) < set(shop.column("select id from cdc.changed_key_sets"))


KEY_CHANGES = {
    "two messages": [invoice(6, 2, "d"), invoice(600, 2, note=SECRET)],
    "one message": [invoice(600, 2, "u", note=SECRET, before={"id": 6, "account": 7, "note": SECRET})],
}


@pytest.mark.parametrize("change", KEY_CHANGES)
@pytest.mark.parametrize(("erased", "named"), [("600", "former key 6."), ("6", "later key 600.")])
def test_truncate_hides_no_key_change_from_an_erasure(shop, change, erased, named):
    shop.declare({"invoices": INVOICES | {"versions": True}})
    shop.ingest(invoice(6, 1, note=SECRET))
    shop.ingest(*KEY_CHANGES[change], event("invoices", None, 3, "t"))

    assert named in " ".join(succeed(shop, "erase", "invoices", erased, "--yes").split())

    assert not in_dump(shop, SECRET)


def test_truncated_row_that_took_a_former_key_is_not_erased(shop):
    shop.declare()
    shop.ingest(invoice(6, 1), *KEY_CHANGES["one message"], invoice(6, 3), event("invoices", None, 4, "t"))

    assert "former key" not in succeed(shop, "erase", "invoices", "600", "--yes")
