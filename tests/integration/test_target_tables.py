"""What a target's table can hold, and what it keeps."""

import os
import time
import uuid

import pytest

from kdscdc.curation.store import partitions
from kdscdc.db.runs import Run
from kdscdc.repair.replay import batches_between, replay_batches
from kdscdc.schema.partitions import prepare_partitions
from tests.support.sales import BY_ID, PRICES, open_sales, sale

CHANNELS = "select tenant_id, code, day, sum(price) as total from items group by 1, 2, 3"
BY_CHANNEL = "strategy: merge\nkey: [tenant_id, code, day]\n"
DAYS = "select id, tenant_id, day, price from items"
PARTITIONS = ["partition: {by: month, column: day}\n", "partition: {by: tenant}\n"]


@pytest.fixture
def shop(database_url, tmp_path):
    with open_sales(database_url, tmp_path) as shop:
        yield shop


@pytest.mark.parametrize("partition", ["", *PARTITIONS])
@pytest.mark.parametrize("strategy", ["merge", "changed_key_replace", "full_slice_refresh"])
def test_null_in_a_key_is_a_value_like_any_other(shop, strategy, partition):
    shop.start(CHANNELS, BY_CHANNEL.replace("merge", strategy) + partition)
    shop.ingest(sale(1, code="web"), sale(2), sale(3, day=None), sale(4, code="null"))
    shop.ingest(sale(5), sale(1, "d"))
    expected = [(None, "1970-01-01", 120), (None, None, 60), ("null", "1970-01-01", 60)]
    assert set(shop.sold("code, day::text, total")) == set(expected)
    assert "7,null,null" in shop.succeed("trace", "3")
    shop.succeed("verify")

    shop.execute("update curated.sold set total = 0 where code is null")
    assert "2 different" in shop.complaint("verify")
    shop.succeed("refresh")
    assert set(shop.sold("code, day::text, total")) == set(expected)

    shop.ingest(sale(2, "d"), sale(3, "d"), sale(5, "d"))
    assert shop.sold("code") == [("null",)]


def test_null_key_is_looked_up_by_index(shop):
    shop.start(CHANNELS, BY_CHANNEL)
    shop.ingest(sale(0), *(sale(n, code=str(n)) for n in range(1, 2000)))
    shop.execute("analyze staging.shop_items, curated.sold")

    def rows_read():
        shop.execute("select pg_stat_force_next_flush()")
        return shop.value(
            "select sum(seq_tup_read + idx_tup_fetch) from pg_stat_user_tables where relname in ('sold', 'shop_items')"
        )

    before = rows_read()
    shop.ingest(sale(0, price=1))

    assert 0 < rows_read() - before < 100


def test_upgrade_adds_the_null_scopes_that_the_first_release_left_out(shop):
    shop.start(CHANNELS, BY_CHANNEL)
    shop.ingest(sale(1, code="web"))
    shop.stage(sale(2))
    shop.execute("delete from cdc.pending_sets; update cdc.targets set may_lack_null_scopes = true")

    shop.succeed("db", "upgrade")

    assert shop.sold("code") == [("web",), (None,)]


@pytest.mark.parametrize("partition", PARTITIONS)
def test_partitions_are_bounded_and_every_row_is_kept(shop, partition):
    shop.start(DAYS, BY_ID + partition)

    shop.ingest(*(sale(n, shop=n % 300, day=31 * n) for n in range(2500)))
    shop.ingest(sale(2499, shop=1, day=-5000), sale(2498, "d"), sale(5000, shop=9000, day=99000))
    prepare_partitions(shop.warehouse)

    count = shop.value("select count(*) from pg_inherits where inhparent = 'curated.sold'::regclass")
    assert count <= partitions.MOST_PARTITIONS + 1
    assert len(shop.sold()) == 2500
    shop.succeed("verify", "--tenant", "1", "--tenant", "98", "--tenant", "99", "--tenant", "9000")


@pytest.mark.parametrize("command", [["verify"], ["refresh", "--dry-run"], ["status"], ["trace", "1"]])
def test_looking_at_an_edited_target_changes_nothing(shop, command):
    shop.start(PRICES)
    shop.ingest(sale(1))
    shop.declare(PRICES.replace("id,", "id, code,", 1))
    before = shop.versions("cdc.targets", "curated.sold")

    output = shop.cli(*command).output

    assert shop.versions("cdc.targets", "curated.sold") == before
    assert "No drift" not in output
    assert "read-only" not in output


ADDITIONS = """
select relname::text, concat(relrowsecurity, relacl, obj_description(oid, 'pg_class')) from pg_class
where relnamespace = 'curated'::regnamespace and relname !~ 'key$'
union all select policyname, concat(tablename, roles, qual) from pg_policies
union all select tgname, pg_get_triggerdef(oid) from pg_trigger where not tgisinternal
union all select conname, pg_get_constraintdef(oid) from pg_constraint where conname = 'positive'
union all select attname, concat(attacl, col_description(attrelid, attnum)) from pg_attribute
where attrelid = 'curated.sold'::regclass and attname = 'day'
"""


@pytest.mark.parametrize("partition", ["", *PARTITIONS])
def test_rebuild_keeps_what_users_put_on_the_table_and_its_partitions(shop, partition):
    shop.start(DAYS, BY_ID + partition)
    shop.ingest(sale(1))
    reader, holder = f"reader_{uuid.uuid4().hex}", shop.value("select tableoid::regclass::text from curated.sold")
    shop.execute(f"""
        create role {reader}; grant select on all tables in schema curated to {reader};
        grant update (day) on curated.sold to public;
        alter default privileges in schema curated grant delete on tables to public;
        alter table curated.sold enable row level security, add constraint positive check (id > 0);
        alter table {holder} enable row level security;
        create policy own on curated.sold to {reader} using (tenant_id::text like '7%');
        create policy everyone on {holder} for select using (false);
        create index mine on curated.sold (day);
        create trigger quiet before update on curated.sold
            for each row execute function suppress_redundant_updates_trigger();
        comment on table curated.sold is 'Ours'; comment on column curated.sold.day is 'When';
        comment on column curated.sold.price is 'Gone'; comment on index curated.mine is 'Fast';
        comment on policy own on curated.sold is 'Safe'; comment on constraint positive on curated.sold is 'Sane';
    """)
    before = set(shop.rows(ADDITIONS))
    shop.declare(DAYS.replace(", price", ""), BY_ID + partition)

    shop.succeed("db", "upgrade")

    assert set(shop.rows(ADDITIONS)) == before
    assert shop.sold() == [(1,)]


@pytest.mark.parametrize(
    ("addition", "named"),
    [
        ("create policy cheap on curated.sold using (price < 5)", "policy cheap"),
        ("create index by_price on curated.sold (price)", "index by_price"),
        ("create view report as select price from curated.sold", "view report"),
        ("alter table curated.sold add remark text", "column remark"),
    ],
)
def test_rebuild_that_cannot_keep_something_names_it_and_changes_nothing(shop, addition, named):
    shop.start(DAYS)
    shop.ingest(sale(1))
    shop.execute(addition)
    shop.declare(DAYS.replace("day, price", "day::text as day"))

    assert named in shop.complaint("db", "upgrade")
    assert shop.sold("price") == [(60,)]


def test_lag_counts_from_landing_and_allows_for_the_window(shop):
    shop.start(PRICES, BY_ID + "window_seconds: 3600\n")
    shop.stage(sale(1))

    shop.execute("update cdc.batches set landed_at = now() - interval '1 hour'")
    assert "behind" not in shop.cli("status").output

    shop.execute("update cdc.batches set landed_at = now() - interval '2 hours'")
    assert "Target sold is 2 h behind" in shop.complaint("status")


def test_replay_of_old_messages_is_no_lag(shop):
    shop.start(PRICES)
    shop.ingest(sale(1))
    shop.execute(
        "update cdc.batches set landed_at = now() - interval '2 hours', staged_at = now() - interval '2 hours'"
    )
    shop.execute("delete from staging.shop_items")

    replay_batches(shop.warehouse, batches_between(shop.warehouse, None, None), Run())

    assert shop.column("select target from cdc.pending_sets") == ["sold"]
    shop.succeed("status")


def test_edit_that_nobody_rebuilds_becomes_unhealthy(shop):
    shop.start(PRICES)
    shop.ingest(sale(1))
    shop.declare(PRICES + " where price > 0")
    shop.succeed("status")

    for file in (shop.folder / "include" / "sql" / "shop").iterdir():
        os.utime(file, (time.time() - 7200,) * 2)
    shop.execute("update cdc.curations set finished_at = finished_at - interval '3 hours'")

    assert "Target sold is stale" in shop.complaint("status")
