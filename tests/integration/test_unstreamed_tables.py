"""Source tables that cannot be streamed, and are read again whenever the source has written to them."""

from collections import Counter

import pytest

from kdscdc.inspection import source_comparison
from tests.support.declared_source import DeclaredSource

SOURCE = """
create table accounts (id integer primary key);
create table months (account_id integer not null references accounts, month integer, n integer)
    partition by list (month);
create table months_1 partition of months for values in (1);
create unlogged table carts (id integer primary key, account_id integer not null references accounts);
create table pairs (account_id integer not null references accounts, n integer);
create unlogged table unread (id integer primary key);
create view sums as select account_id, sum(n) as n from months group by account_id;
create view open_carts as select id, account_id from carts;
create view paired as select account_id, n from pairs;
insert into accounts values (1), (2);
insert into months values (1, 1, 5), (1, 1, 5), (2, 1, 1);
insert into carts values (1, 1), (2, 2);
insert into pairs values (1, 1), (1, 1);
"""


@pytest.fixture
def source(logical_postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 0)
    with DeclaredSource(logical_postgres, tmp_path) as source:
        source.run(SOURCE)
        yield source


def write(source, statements):
    source.owner.execute(statements)
    source.owner.execute("select pg_stat_force_next_flush()")


def assert_equal(source, warehouse):
    for view in ("sums", "open_carts", "paired"):
        theirs = source.owner.execute(f"table {view}")
        ours = warehouse.rows(f"select {', '.join(each.name for each in theirs.description)} from curated.{view}")
        assert Counter(ours) == Counter(theirs), view


def test_the_tables_that_views_read_are_followed_and_the_application_can_write_on(source, database_url):
    output = source.prepare("--tenant", "accounts.id", "--view", "*", "--transport", "postgres").output
    streamed = {name: table.get("streamed", True) for name, table in source.declared["tables"].items()}
    assert streamed == {"accounts": True, "carts": False, "months": False, "pairs": True}
    assert "each is read whole" in output and "Left out public.unread: it is unlogged" in output
    warehouse, url = source.warehouse(database_url), source.server.url(source.database)
    write(source, "select")
    assert warehouse.cli("db", "upgrade", "--source", url).code == 0
    assert_equal(source, warehouse)
    assert warehouse.cli("check", "--source", url).code == 0 and "not streamed" not in warehouse.cli("status").output

    write(source, "create table months_2 partition of months for values in (2); insert into months values (2, 2, 3)")
    write(source, "update months set n = n + 1 where account_id = 2; delete from carts; delete from pairs")
    assert warehouse.cli("check", "--source", url).code == 0
    waiting = warehouse.cli("status")
    assert waiting.code == 0 and "not streamed, and have changed since they were last read" in waiting.output
    warehouse.execute("update cdc.watched_tables set found_at = found_at - interval '2 hours'")
    assert warehouse.cli("status").code == 1

    assert warehouse.cli("ingest", "--source", url).code == 0
    assert_equal(source, warehouse)
    assert warehouse.cli("status").code == 0

    source.owner.execute("alter table carts set logged")
    assert "carts: It can be streamed now" in warehouse.cli("pull", "--source", url).output


def test_with_debezium_a_table_with_no_key_is_read_instead_of_streamed(source, database_url):
    output = source.prepare("--tenant", "accounts.id", "--view", "*").output
    warehouse = source.warehouse(database_url)

    assert warehouse.cli("db", "upgrade", "--source", source.url).code == 0

    assert_equal(source, warehouse)
    assert source.declared["tables"]["pairs"]["streamed"] is False
    assert source.declared["source_connection"] == "shop_source" and "the connection shop_source" in output
    assert "pairs" not in source.properties()["debezium.source.table.include.list"]
    assert source.owner.execute("select tablename from pg_publication_tables order by 1").fetchall() == [
        ("accounts",),
        ("debezium_signal",),
    ]
