"""A function of the user's that gives a set makes several rows of one, which no derived key may overlook."""

from tests.support.shop import invoice

TWICE = "create function twice(int) returns setof int language sql immutable as 'values ($1), ($1 + 1)'"


def test_one_among_the_outputs_is_refused_with_a_form_that_works(shop):
    shop.execute(TWICE)
    shop.declare(targets={"doubled": ("select id, twice(id) as n from invoices", {"key": None})})
    assert "cross join lateral twice(...)" in " ".join(shop.cli("check").output.split())

    shop.declare(
        targets={"doubled": ("select id, n from invoices cross join lateral twice(id) as t (n)", {"key": None})}
    )
    shop.ingest(invoice(1, 1))
    shop.cli("refresh")

    assert shop.rows("select id, n from curated.doubled order by n") == [(1, 1), (1, 2)]
    assert shop.is_healthy()
