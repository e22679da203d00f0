"""A row that all tenants share is shipped with a null tenant."""

from tests.support.shop import INVOICES, NOTES, invoice


def test_a_row_follows_its_moves_between_a_tenant_and_none(shop, redshift):
    table = INVOICES | {"route": INVOICES["route"] | {"when_null": "shared"}}
    shop.declare({"invoices": table}, {"invoices": (NOTES.format("invoices"), {"redshift": redshift.declared()})})
    for tick, account in enumerate([None, 7, None], start=1):
        shop.ingest(invoice(1, tick, "u", account=account))
        assert shop.shipped_notes() == [(1, account, "new")]
    assert shop.cli("verify").code == 0
