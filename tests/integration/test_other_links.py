"""A table's `links` are taken to stay inside the tenant, so a SELECT may join and gather by them."""

import pytest

from tests.support.roles import succeed
from tests.support.shop import event

COLUMNS = {"id": "integer", "account": "integer", "person": "integer"}
VISITS = {"key": "id", "route": {"tenant": "account"}, "links": ["person"], "columns": COLUMNS}
SELECTS = {
    "counted": ("select person, count(*) from visits group by person", [(1, 2, 7), (2, 1, 8)]),
    "people": ("select distinct person from visits", [(1, 7), (2, 8)]),
    "latest": ("select distinct on (person) person, id from visits order by person, id desc", [(1, 2, 7), (2, 3, 8)]),
    "pairs": (
        "select a.id, b.id as next from visits a join visits b on a.person = b.person and a.id < b.id",
        [(1, 2, 7)],
    ),
    "read_on": ("select person, max(count) from counted group by person", [(1, 2, 7), (2, 1, 8)]),
}


def declare(shop, visits):
    return shop.declare({"visits": visits}, {name: (sql, {"key": None}) for name, (sql, _) in SELECTS.items()})


def visit(number, tick, account, person):
    return event("visits", {"id": number, "account": account, "person": person}, tick, "u")


def test_without_links_such_selects_mix_tenants(shop):
    declare(shop, VISITS | {"links": []})
    assert all(shop.pipeline.targets[name].mixings for name in ("counted", "people", "latest", "pairs"))


def test_rows_are_gathered_by_tenant_and_a_link_that_two_tenants_use_is_named(shop):
    assert declare(shop, VISITS).code == 0
    shop.ingest(visit(1, 1, 7, person=1), visit(2, 2, 7, person=1), visit(3, 3, 8, person=2))
    for name, (_, expected) in SELECTS.items():
        columns = ", ".join(shop.pipeline.targets[name].columns)
        assert shop.rows(f"select {columns} from curated.{name} order by 1") == expected
    assert shop.is_healthy()

    shop.ingest(visit(3, 4, 8, person=1))

    assert shop.rows("select count, tenant_id from curated.counted order by 2") == [(2, 7), (1, 8)]
    status = " ".join(shop.cli("status").output.split())
    assert "split by tenant in counted, latest, people: person 1 is used by tenants 7 and 8" in status


@pytest.fixture
def clinic(declared_source):
    declared_source.run("""
        create table accounts (id numeric primary key);
        create table people (id int primary key, account_id numeric not null references accounts);
        create table roles (id int primary key, account_id numeric references accounts);
        create table visits (
            id int primary key, account_id numeric not null references accounts,
            doctor int not null references people, nurse int references people, role_id int not null references roles,
            payer numeric not null references accounts
        );
        create table notes (id int primary key, account_id numeric not null references accounts, visit_id int not null);
        insert into accounts values (7);
        insert into people values (1, 7), (2, 7.0);
        create view staff as select account_id, count(*) from people group by 1
    """)
    declared_source.init("--tenant", "accounts.id", "--view", "*")
    return declared_source


def test_init_lists_the_links_that_always_lead_to_a_tenants_row(clinic):
    links = {name: table["links"] for name, table in clinic.declared["tables"].items() if "links" in table}
    assert links == {"visits": ["doctor"], "notes": ["visit_id"]}


def test_a_numeric_tenant_has_one_spelling(clinic, database_url):
    warehouse = clinic.warehouse(database_url)
    succeed(warehouse, "db", "upgrade")
    succeed(warehouse, "snapshot", "--source", clinic.url)
    assert warehouse.column("select distinct _store::text from staging.shop_people") == ["7"]
    assert warehouse.rows("select count, tenant_id::text from curated.staff") == [(2, "7")]
    succeed(warehouse, "verify", "--source", clinic.url)


def test_a_link_from_a_shared_table_in_a_subquery_is_followed_to_that_subquerys_tenant(shop):
    referrals = {"key": "id", "columns": {"id": "integer", "source": "integer", "target": "integer"}}
    select = (
        "select v.id, s.id as referral from visits v join "
        "(select r.id, r.target from referrals r join visits o on o.id = r.source) s on s.target = v.id"
    )
    shop.declare({"visits": VISITS, "referrals": referrals}, {"referred": (select, {"key": None})})
    shop.ingest(visit(1, 1, 7, 1), visit(2, 2, 7, 1), event("referrals", {"id": 5, "source": 1, "target": 2}, 3))
    assert shop.rows("select id, referral, tenant_id from curated.referred") == [(2, 5, 7)]
    assert shop.is_healthy()

    shop.ingest(visit(1, 4, 8, 1))

    assert shop.rows("select from curated.referred") == []
    assert "visits 1 of tenant 8 to visits 2 of tenant 7" in " ".join(shop.cli("status").output.split())
