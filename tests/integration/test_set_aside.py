"""A row for which a SELECT fails costs only its own scope."""

import random

import pytest

from kdscdc.curation.curate import drain
from kdscdc.db.runs import Run
from kdscdc.errors import KdscdcError
from tests.support.sales import BY_ID, PRICES, open_sales, sale

BY_TENANT = "strategy: full_slice_refresh\nkey: tenant_id\n"
TOTALS = "select tenant_id, sum(price / quantity) as total from items group by 1"
CODES = "select code, id, tenant_id, day from items"
BY_CODE = "strategy: changed_key_replace\nkey: code\nscope: id\n"
MONTHLY = "partition: {by: month, column: day}\n"


@pytest.fixture
def shop(database_url, tmp_path):
    with open_sales(database_url, tmp_path) as shop:
        yield shop


def test_bad_row_is_removed_named_and_returns_when_mended(shop):
    shop.start(PRICES)
    shop.ingest(sale(1), sale(2))

    shop.ingest(sale(2, quantity=0), sale(1, shop=8), sale(3))

    assert shop.sold("id, tenant_id") == [(1, 8), (3, 7)]
    assert "division by zero (SQLSTATE 22012): id 2 in shop" in shop.complaint("status")
    assert "No drift" not in shop.complaint("verify")
    assert "sold: set_aside. The SELECT fails with division by zero" in shop.succeed("trace", "2")

    shop.ingest(sale(2))
    assert shop.sold() == [(1,), (2,), (3,)]
    assert "No drift" in shop.succeed("verify")


def test_accepted_scopes_count_again_only_when_there_are_more(shop):
    shop.start(PRICES)
    shop.ingest(sale(1, quantity=0))

    shop.succeed("accept", "set-aside:sold", "--yes")
    shop.succeed("replay")
    shop.succeed("refresh")
    assert "No drift" in shop.succeed("verify")

    shop.ingest(sale(2, quantity=0))
    assert "set aside 2" in shop.complaint("status")


def test_thousand_bad_rows_leave_the_good_ones(shop):
    shop.start(PRICES)

    shop.ingest(*(sale(n, quantity=n % 5) for n in range(5000)))

    assert shop.sold() == [(n,) for n in range(5000) if n % 5]
    assert len(shop.set_aside()) == 1000


def test_mended_select_brings_the_rows_back_and_forgets_those_it_filters(shop):
    shop.start(PRICES)
    shop.ingest(sale(1, quantity=0), sale(2, quantity=0, price=0))

    shop.start(PRICES.replace("/ quantity", "/ nullif(quantity, 0)") + " where price > 0")

    assert shop.sold() == [(1,)]
    shop.succeed("verify")


def test_rebuild_sets_aside_the_few_rows_that_an_edit_fails_for(shop):
    shop.start(PRICES.replace("/", "*"))
    shop.ingest(sale(1), sale(2), sale(3, quantity=0), sale(4, shop=8))

    shop.declare(PRICES)
    assert "1 failing" in shop.complaint("verify")
    shop.succeed("db", "upgrade")

    assert shop.sold("id, unit_price") == [(1, 30), (2, 30), (4, 30)]
    assert shop.set_aside() == [["3"]]


def test_batch_of_only_bad_rows_does_not_break_an_edited_select(shop):
    shop.start(PRICES)
    shop.ingest(*map(sale, range(10)))
    shop.declare(PRICES + " where price > 0")

    shop.ingest(sale(1, quantity=0), sale(2, quantity=0))

    assert shop.set_aside() == [["1"], ["2"]]


def test_edit_that_fails_for_most_rows_leaves_the_table_as_it_is(shop):
    shop.start(PRICES)
    shop.ingest(sale(1, shop=1, quantity=3), *map(sale, range(2, 10)))
    before = shop.versions()
    shop.declare(PRICES.replace("/ quantity", "/ (quantity - 2)"))

    assert "is broken" in shop.complaint("refresh")
    assert "is broken" in shop.complaint("status")
    assert (shop.versions(), shop.set_aside()) == (before, [])
    shop.ingest(sale(1, shop=1, quantity=4))
    assert shop.sold("id, unit_price")[0] == (1, 15)

    shop.start(PRICES)
    shop.succeed("verify")


@pytest.mark.parametrize("departure", ["move", "erasure"])
def test_whole_tenant_keeps_its_last_good_rows_until_a_row_leaves_it(shop, departure):
    shop.start(TOTALS, BY_TENANT)
    shop.ingest(sale(1), sale(2), sale(3, shop=8))

    shop.ingest(sale(2, quantity=0), sale(4))
    shop.succeed("refresh")
    shop.succeed("replay")
    assert shop.sold("tenant_id, total") == [(7, 60), (8, 30)]

    if departure == "move":
        shop.ingest(sale(1, shop=8))
    else:
        shop.succeed("erase", "items", "1", "--yes")
    assert shop.sold("tenant_id") == [(8,)]

    shop.ingest(sale(2))
    shop.succeed("verify")


@pytest.mark.parametrize("partition", ["", MONTHLY, "partition: {by: tenant}\n"])
@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize("code", ["a", None])
def test_second_scope_with_a_key_waits_until_the_first_gives_it_up(shop, partition, batch_size, code):
    shop.start(CODES, BY_CODE + partition)

    shop.ingest(sale(1, code=code), sale(2, code=code, shop=8, day=100), batch_size=batch_size)
    shop.succeed("refresh")
    assert (shop.sold(), shop.set_aside()) == ([(1,)], [["2"]])
    assert "several rows for one key" in shop.complaint("status")

    shop.ingest(sale(1, code="b"))
    assert shop.sold("id, code") == [(1, "b"), (2, code)]
    shop.succeed("verify")


def test_key_that_two_partitions_would_hold_is_set_aside(shop):
    shop.start(CODES, "strategy: merge\nkey: code\n" + MONTHLY)

    shop.ingest(sale(1, code="a"), sale(2, code="a", day=100), sale(3, code="b"), batch_size=1)
    assert shop.sold() == [(3,)]

    shop.ingest(sale(1, "d"))
    assert shop.sold() == [(2,), (3,)]
    shop.succeed("verify")


def test_key_too_large_for_the_index_is_set_aside(shop):
    shop.start(CODES, BY_CODE)

    shop.ingest(sale(1, code=random.Random(1).randbytes(4000).hex()), sale(2, code="a"))

    assert shop.sold() == [(2,)]
    assert "too large" in shop.complaint("status")


def test_row_with_a_null_tenant_is_set_aside_by_a_rebuild(shop):
    by_tenant = "key: id\nacross_tenants: true\npartition: {by: tenant}\n"
    shop.start("select id, tenant_id from items", by_tenant)
    shop.ingest(sale(1), sale(2), sale(3, shop=8))

    shop.start("select id, nullif(tenant_id, 8) as tenant_id from items", by_tenant)
    shop.ingest(sale(4, shop=8))

    assert shop.set_aside() == [["3"], ["4"]]
    assert "a null tenant_id" in shop.complaint("status")


def test_document_with_a_null_id_is_set_aside(shop):
    shop.start(
        "select code as id, tenant_id from items",
        "strategy: documents\nkey: id\ncollection: {name: sold, fields: [{name: tenant_id, type: int64}]}\n",
    )

    shop.stage(sale(1), sale(2, code="a"))
    drain(shop.warehouse, shop.pipeline.targets["sold"], Run())

    assert (shop.sold(), shop.set_aside()) == ([("a",)], [[None]])
    assert "a null id" in shop.complaint("status")


@pytest.mark.parametrize(("where", "aside"), [("", [["2"]]), (" where code ~ '^[0-9]+$'", [])])
def test_key_that_cannot_be_cast_costs_only_its_row(shop, where, aside):
    shop.start(f"select code::integer as n, id, tenant_id from items{where}", "key: n\n")
    shop.ingest(sale(1, code="10"), sale(2, code="20"))

    shop.ingest(sale(2, code="twenty"), sale(3, code="30"))
    shop.succeed("refresh")
    assert (shop.sold("n"), shop.set_aside()) == ([(10,), (30,)], aside)
    assert "drifted" not in shop.cli("verify").output

    shop.ingest(sale(2, code="21"))
    assert shop.sold("n") == [(10,), (21,), (30,)]
    shop.succeed("verify")


def test_key_that_cannot_be_cast_costs_only_its_tenant_where_nothing_narrower_is_selected(shop):
    shop.start("select code::integer as n, tenant_id from items", "key: n\n")
    shop.ingest(sale(1, code="10"))

    shop.ingest(sale(2, code="twenty"), sale(3, code="30", shop=8))

    assert (shop.sold("n"), shop.set_aside()) == ([(10,), (30,)], [["7"]])


def test_scopes_that_failed_for_anothers_row_return_with_it(shop):
    shop.start(f"with prices as materialized ({PRICES}) select * from prices")
    shop.ingest(sale(1, quantity=0), sale(2))

    shop.ingest(sale(1))

    assert shop.sold() == [(1,), (2,)]


def test_bad_value_reaches_neither_the_servers_log_nor_any_output(shop, postgres, caplog):
    secret = "private-words"
    shop.start("select id, tenant_id, day, code, code::integer as n from items", BY_ID + MONTHLY)
    shop.ingest(sale(1, code="918273645"), sale(2, code=secret), sale(3), sale(4))
    shop.execute("alter table curated.sold add constraint small check (id < 5)")
    with pytest.raises(KdscdcError, match="small") as refusal:
        shop.ingest(sale(5, code="918273645"))

    commands = (["status"], ["verify"], ["refresh"], ["refresh", "--dry-run"], ["check"], ["replay"], ["trace", "2"])
    output = "".join(shop.cli(*command).output for command in commands)
    with pytest.raises(Exception, match="heard"):
        shop.execute("select 'heard'::integer")

    log = postgres.service.log.read_text()
    assert "heard" in log
    assert "invalid text representation" in output
    for value in (secret, "918273645"):
        assert value not in log + output + caplog.text + str(refusal.value)
