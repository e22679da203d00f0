"""What quarantine says of a message that the pipeline's declaration has fallen behind."""

import pytest

from tests.support.shop import INVOICES, invoice


def declaring(kind):
    return {"invoices": INVOICES | {"columns": INVOICES["columns"] | {"note": kind}}}


@pytest.mark.parametrize(
    ("old", "new", "reason"), [("enum stage", "enum stage", "unsupported"), ("varchar(3)", "text", "malformed")]
)
def test_remedy_for_a_new_label_or_type_names_the_upgrade_and_works(shop, old, new, reason):
    shop.declare(declaring(old), enums={"stage": ["new"]})
    shop.ingest(invoice(1, 1, note="paid"))

    [(found, detail)] = shop.rows("select reason, detail from cdc.quarantine")
    assert (found, "run `kdscdc db upgrade`" in detail) == (reason, True)

    shop.write(declaring(new), enums={"stage": ["new", "paid"]})
    shop.follow("db upgrade")
    shop.follow("replay")
    assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "paid")], True)
