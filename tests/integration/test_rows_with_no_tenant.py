"""`when_null` says whether a row with no tenant is shared or ignored. Until it does, such a row is loud."""

import pytest

from tests.support.roles import granted, succeed
from tests.support.shop import INVOICES, LINES, NOTES, event, invoice, line

PARTS = {
    "key": "id",
    "route": {"parent": "lines", "link": "line_id"},
    "columns": {"id": "integer", "line_id": "integer"},
}
JOINED = "select i.id, j.id as other from invoices i left join invoices j on j.id::text = i.note"


def choose(shop, invoices=None, lines=None, targets=None, history=False, **fields):
    def chosen(table, choice):
        return table | {"route": table["route"] | ({"when_null": choice} if choice else {})}

    tables = {
        "invoices": chosen(INVOICES, invoices) | {"history": history},
        "lines": chosen(LINES, lines),
        "parts": PARTS,
    }
    copies = {name: NOTES.format(name) for name in ("invoices", "lines")} | {"parts": "select id from parts"}
    return shop.declare(tables, copies | (targets or {}), **fields)


def part(number, tick, line_id=1):
    return event("parts", {"id": number, "line_id": line_id}, tick)


def tenants(shop):
    """Of the first invoice, line and part, each in a list that is empty if its target lacks it."""
    return [
        shop.column(f"select tenant_id from curated.{each} where id = 1") for each in ("invoices", "lines", "parts")
    ]


@pytest.mark.parametrize(("choice", "without_tenant"), [("shared", [None]), ("ignored", [])])
def test_descendants_follow_a_row_between_a_tenant_and_none(shop, choice, without_tenant):
    choose(shop, invoices=choice)
    shop.ingest(part(1, 3), line(1, 2))
    assert shop.value("select count(*) from cdc.unresolved") == 2

    for tick, account in enumerate([None, 7, None, 8], start=10):
        shop.ingest(invoice(1, tick, "u", account=account))
        assert tenants(shop) == [[account] if account else without_tenant] * 3
        assert shop.value("select count(*) from cdc.unresolved") == 0
        assert shop.is_healthy()


def test_a_row_follows_the_first_null_on_its_route(shop):
    choose(shop, invoices="shared", lines="ignored")
    shop.ingest(invoice(1, 1, account=None), line(1, 2), part(1, 3))
    assert tenants(shop) == [[None]] * 3

    shop.ingest(line(1, 4, "u", invoice_id=None))
    assert tenants(shop) == [[None], [], []]
    assert "is ignored: its route meets null in lines.invoice_id" in " ".join(shop.cli("trace", "1").output.split())

    shop.ingest(line(1, 5, "u", invoice_id=9))
    assert shop.column("select table_name from cdc.unresolved order by 1") == ["lines", "parts"]


@pytest.mark.parametrize("unreadable", [{"account": "seven"}, {}], ids=["wrong", "missing"])
def test_a_tenant_that_cannot_be_read_shares_nothing(shop, unreadable):
    choose(shop, invoices="shared")
    shop.ingest(invoice(1, 1, account=None), line(1, 2), part(1, 3))

    shop.ingest(event("invoices", {"id": 1, "note": "new"} | unreadable, 4, "u"))

    assert tenants(shop) == [[], [], []]
    assert not shop.is_healthy()


def test_quarantined_rows_come_back_by_the_remedy_and_follow_each_later_choice(shop):
    events = {"events": ("select id, event_id from invoices_history", {"key": None})}
    choose(shop, targets=events, history=True)
    shop.ingest(invoice(1, 1, account=None), line(1, 2), part(1, 3))
    status = shop.cli("status")
    assert status.code == 1
    remedy = "in the route of invoices, and run `kdscdc db upgrade` and `kdscdc replay --pipeline shop`."
    assert remedy in " ".join(status.output.split())

    for choice, expected in [("shared", [None]), ("ignored", []), ("shared", [None])]:
        assert choose(shop, invoices=choice, targets=events, history=True).code == 0
        succeed(shop, *(["replay"] if shop.value("select count(*) from cdc.quarantined") else ["refresh"]))
        assert tenants(shop) == [expected] * 3
        assert shop.column("select tenant_id from curated.events") == expected
        assert shop.is_healthy()
        succeed(shop, "verify")

    refused = choose(shop, targets=events, history=True)
    assert refused.code == 1
    assert "still needs `when_null`" in " ".join(refused.output.split())


def test_a_changed_choice_reaches_targets_with_the_next_run(shop):
    choose(shop, invoices="ignored")
    shop.ingest(invoice(1, 1, account=None), line(1, 2), part(1, 3))
    for tick, (choice, expected) in enumerate([("shared", [None]), ("ignored", [])], start=4):
        choose(shop, invoices=choice)
        shop.ingest(invoice(2, tick, "u"))
        assert tenants(shop) == [expected] * 3


def test_a_shared_row_needs_no_mapping(shop):
    companies = {"companies": "select id, company_id from lines"}
    choose(shop, invoices="shared", targets=companies, tenant_mapping="shop")
    shop.ingest(invoice(1, 1, account=None), line(1, 2), invoice(2, 3), line(2, 4, invoice_id=2))
    assert shop.rows("select id, company_id, tenant_id from curated.companies") == [(1, None, None)]


def test_a_snapshot_loads_rows_with_no_tenant_and_those_that_it_hid_before(shop, source):
    source.execute(
        "alter table invoices alter account drop not null; create table parts (id int primary key, line_id int)"
    )
    source.execute("insert into invoices (id, account) values (1, null), (2, 7); insert into parts values (1, 1)")
    source.execute("insert into lines (id, invoice_id) values (1, 1)")
    choose(shop)
    shop.cli("snapshot", "--source", source.url)
    assert "run `kdscdc db upgrade`. Then run `kdscdc snapshot" in " ".join(shop.cli("status").output.split())

    choose(shop, invoices="shared")
    succeed(shop, "snapshot", "--source", source.url)

    assert tenants(shop) == [[None]] * 3
    assert shop.is_healthy()
    succeed(shop, "verify", "--source", source.url)


def test_verify_and_refresh_see_shared_rows(shop):
    choose(shop, invoices="shared")
    shop.ingest(invoice(1, 1, account=None))
    shop.execute("delete from curated.invoices")
    assert shop.cli("verify").code == 1
    assert "missing" in shop.cli("trace", "1").output

    succeed(shop, "refresh")

    assert shop.notes() == [(1, None, "new")]
    assert "present" in shop.cli("trace", "1").output


def test_a_tenants_role_reads_its_own_rows_and_the_shared_ones(shop):
    choose(shop)
    shop.ingest(invoice(2, 1, account=7), invoice(3, 2, account=8))
    role = granted(shop, "--tenant", "7")
    choose(shop, invoices="shared")
    shop.ingest(invoice(1, 3, account=None))
    assert role.ids() == [1, 2]

    shop.ingest(invoice(1, 4, "u", account=8))
    assert role.ids() == [2]


def test_a_shared_row_that_points_to_a_tenants_finds_no_partner_and_is_named(shop):
    choose(shop, invoices="shared", targets={"joined": JOINED})
    shop.ingest(invoice(1, 1, account=None), invoice(2, 2, note="1"))
    assert shop.rows("select id, other, tenant_id from curated.joined order by 1") == [(1, None, None), (2, 1, 7)]
    assert shop.is_healthy()

    shop.ingest(invoice(1, 3, "u", account=None, note="2"))

    assert shop.rows("select other from curated.joined where id = 1") == [(None,)]
    assert "invoices 1 of all tenants to invoices 2 of tenant 7" in " ".join(shop.cli("status").output.split())


def test_shared_rows_cannot_be_partitioned_by_tenant(shop):
    done = choose(
        shop, invoices="shared", targets={"parted": (NOTES.format("invoices"), {"partition": {"by": "tenant"}})}
    )
    assert "its shared rows have no tenant" in " ".join(done.output.split())


def test_totals_follow_a_shared_row_and_keep_each_tenants_apart(shop, monkeypatch):
    monkeypatch.setattr("kdscdc.curation.steps.choice.LARGE_GROUP_ROWS", 0)
    select = "select account, count(*) as n from invoices group by account"
    choose(shop, invoices="shared", targets={"counts": (select, {"key": None})})
    shop.ingest(invoice(1, 1, account=None), invoice(2, 2, account=None), invoice(3, 3), invoice(4, 4, account=8))
    shop.ingest(invoice(1, 5, "u"))
    shop.ingest(invoice(4, 6, "u", account=None))

    assert shop.rows("select tenant_id, n from curated.counts order by 1") == [(7, 2), (None, 2)]
    assert shop.value("select count(*) from pg_tables where schemaname = 'steps'")
    succeed(shop, "verify")
