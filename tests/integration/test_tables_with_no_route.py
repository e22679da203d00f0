"""What a tenant's role reads of a table from which no route leads to the tenant."""

from tests.support.roles import granted
from tests.support.shop import INVOICES, event, invoice

ADDRESSES = {"key": "id", "columns": {"id": "integer", "country": "integer", "note": "text"}}
TABLES = {"invoices": INVOICES, "addresses": ADDRESSES, "countries": ADDRESSES}
BY_KEY = {
    "joined": "select i.id, a.note from invoices i left join addresses a on a.id = i.id",
    "chained": "select i.id, c.note from invoices i join addresses a using (id) join countries c on c.id = a.country",
    "looked_up": "select id, (select note from addresses a where a.id = i.id) as note from invoices i",
    "nested": "select id, a.note from (select id from invoices) i join (select * from addresses) a using (id)",
}
OTHERWISE = {
    "everyones": "select i.id, a.note from invoices i cross join addresses a",
    "by_country": "select i.id, a.note from invoices i join addresses a on a.country = i.account",
    "beside": "select i.id, b.note from invoices i join addresses a using (id) join addresses b using (country)",
    "lists": "select country as id, string_agg(note, ',') as note from addresses group by 1",
    "through_a_list": "select id, l.note from invoices join lists l using (id)",
    "unparsed": "select country as id, note from addresses order by 1 using <",
    "through_unparsed": "select id, u.note from invoices join unparsed u using (id)",
    "through_a_target": "select id, note from everyones",
}


def declare(shop, tables):
    done = shop.declare(tables, {name: (select, {"key": None}) for name, select in (BY_KEY | OTHERWISE).items()})
    assert done.code == 0, done.output


def test_role_reads_only_the_rows_that_its_own_point_to_until_the_table_is_said_to_be_shared(shop):
    declare(shop, TABLES)
    addresses = [event("addresses", {"id": n, "country": 7, "note": note}, n) for n, note in ((1, "own"), (2, "other"))]
    shop.ingest(invoice(1, 1), invoice(2, 2, account=8), *addresses)
    role = granted(shop, "--tenant", "7")

    assert {name for name in BY_KEY | OTHERWISE if role.ids(name) is not None} == BY_KEY.keys()
    assert "other" not in str(role.everything())
    assert "`shared: true`" in shop.cli("access", "grant", role.name, "--tenant", "7").output

    declare(shop, TABLES | {"addresses": ADDRESSES | {"shared": True}})

    assert role.column("select note from curated.through_a_target order by 1") == ["other", "own"]
