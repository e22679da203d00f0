"""Landing from a replication slot, and what the engine then makes of its messages."""

import json
import re
import threading
import time
from types import SimpleNamespace

import psycopg
import pytest

from kdscdc import flow
from kdscdc.db.runs import Run
from kdscdc.errors import KdscdcError
from kdscdc.intake import landing, slot
from kdscdc.intake.transport import BatchLimits
from kdscdc.source.slots import matches_standbys
from tests.support.leaks import in_dump
from tests.support.shop import INVOICES, LINES
from tests.support.slot_shop import shop_with_slot, slot_shop  # noqa: F401
from tests.support.source import PASSWORD, SHOP

LARGE = "(select string_agg(md5(n::text), '') from generate_series(1, 500) as n)"


@pytest.fixture
def shop(slot_shop):  # noqa: F811
    return slot_shop


def insert(shop, first, last):
    shop.source.execute("insert into invoices select n, 7, 'new' from generate_series(%s::int, %s) as n", first, last)


def batch_sizes(shop):
    return shop.column("select message_count from cdc.batches order by id")


def test_inserts_updates_deletes_and_truncates_reach_the_targets(shop):
    shop.start().source.execute(
        "insert into invoices values (1, 7, 'a'), (2, 8, 'ü\"\n'), (3, 8, null); "
        "insert into lines values (1, 1, 'x'), (2, 2, 'y'); "
        "update invoices set account = 9 where id = 1; update invoices set id = 4 where id = 3; "
        "delete from lines where id = 2"
    )
    shop.pull()
    assert shop.notes() == [(1, 9, "a"), (2, 8, 'ü"\n'), (4, 8, None)] and shop.is_equal()
    shop.source.execute("truncate invoices, lines; insert into invoices values (5, 7, 'after')")
    shop.pull()
    assert shop.notes() == [(5, 7, "after")] and shop.is_equal() and shop.is_healthy()
    assert not in_dump(shop, PASSWORD)


def test_what_is_applied_does_not_land_again(shop):
    insert(shop.start(), 1, 3)
    shop.pull()
    shop.pull()
    assert batch_sizes(shop) == [3]


@pytest.mark.parametrize("identity", ["default", "full"])
def test_large_value_survives_updates_and_a_change_of_key(shop, identity):
    shop.start(f"{SHOP} alter table invoices replica identity {identity}")
    shop.source.execute(f"insert into invoices values (1, 7, {LARGE})")
    shop.pull()
    shop.source.execute("update invoices set account = 8; update invoices set id = 2; update invoices set id = 3")
    shop.pull()
    assert shop.is_equal() and len(shop.notes()[0][2]) == 16_000 and shop.is_healthy()


def test_rows_that_trade_keys_in_one_statement_both_stay(shop):
    shop.start(SHOP.replace("primary key", "primary key deferrable", 1) + "alter table invoices replica identity full")
    shop.source.execute("insert into invoices values (1, 7, 'one'), (2, 7, 'two')")
    shop.source.execute("update invoices set id = 3 - id")
    shop.pull()
    assert shop.notes() == [(1, 7, "two"), (2, 7, "one")]


def test_batch_ends_with_a_transaction_unless_that_is_larger(shop):
    shop.start()
    for first, last in ((1, 6), (7, 12), (13, 22), (23, 47), (48, 49)):
        insert(shop, first, last)
    assert shop.land_only(messages=10) == 49
    assert batch_sizes(shop) == [6, 6, 10, 11, 11, 5]


def test_landing_does_not_end_inside_a_transaction(shop):
    insert(shop.start(), 1, 100)
    assert shop.land_only(messages=10, backlog_seconds=0) == 100


@pytest.mark.parametrize("stored", [0, 1, 2, 3])
def test_failure_after_any_batch_loses_nothing(shop, monkeypatch, stored):
    shop.start()
    # A transaction that began earlier has changes below what is confirmed by the time that it commits.
    with psycopg.connect(shop.source.owner_url) as early:
        early.execute("insert into invoices select n, 8, 'early' from generate_series(101, 125) as n")
        insert(shop, 1, 8)
    insert(shop, 9, 17)
    store, calls = landing.land, iter(range(100))

    def failing(*arguments):
        if next(calls) == stored:
            raise KeyboardInterrupt
        return store(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(landing, "land", failing)
        shop.land_only(messages=10)
    shop.pull()
    assert len(shop.notes()) == 42 and shop.is_equal() and shop.is_healthy()


def test_quiet_database_lets_go_of_the_log(shop):
    shop.start().source.execute("create table other as select generate_series(1, 1000)")
    [(end,)] = shop.source.execute("select pg_current_wal_flush_lsn()")
    assert shop.land_only() == 0
    shop.at_slot("pg_logical_slot_peek_binary_changes(%s, '0/1', 0, 'proto_version', '1', 'publication_names', 'shop')")
    assert shop.at_slot(f"pg_replication_slots where slot_name = %s and confirmed_flush_lsn >= '{end}'")


def test_server_is_answered_while_nothing_is_received(shop, monkeypatch):
    shop.start()
    monkeypatch.setattr(slot, "_ANSWER_SECONDS", 0)
    replied = "select reply_time from pg_stat_replication where usename = %s"
    with shop.opened():
        times = set()
        for _ in range(600):
            times |= {time for (time,) in shop.source.execute(replied, shop.slot) if time}
            if len(times) > 1:
                break
            threading.Event().wait(0.05)
    assert len(times) > 1


def test_temporary_slot_streams_and_goes_with_its_reader(shop):
    shop.start().drop_slot()
    with shop.opened(temporary=True) as opened:
        insert(shop, 1, 2)
        assert landing.land_from(shop.warehouse, opened.queue, opened, BatchLimits(), Run()) == 2
    flow.finish(shop.warehouse, Run())
    assert shop.is_equal()
    with pytest.raises(psycopg.errors.UndefinedObject):
        shop.drop_slot()


def test_a_change_is_stamped_as_sent_by_the_workers_clock_and_as_committed_by_the_sources(shop, monkeypatch):
    insert(shop.start(), 1, 1)
    now, hour = time.time_ns() // 1000, 3600 * 10**6
    monkeypatch.setattr(slot, "time", SimpleNamespace(**vars(time) | {"time_ns": lambda: (now + hour) * 1000}))

    shop.land_only()

    [body] = shop.column("select body from cdc.landing")
    committed, sent = map(int, re.search(rb"\d+ (\d{16}) (\d{16}) ", body).groups())
    assert (now - hour < committed <= now, sent) == (True, now + hour)


def test_messages_are_replayed_under_the_description_of_their_time(shop):
    shop.start().source.execute("insert into invoices values (1, 7, 'old')")
    shop.source.execute("alter table invoices add total integer; insert into invoices values (2, 7, 'new', 5)")
    shop.source.execute("alter table invoices rename note to remark; insert into invoices values (3, 7, 'renamed', 6)")
    shop.pull()
    columns = INVOICES["columns"] | {"total": "integer"}
    invoices = INVOICES | {"columns": columns, "former_names": {"note": "remark"}}
    target = {"invoices": "select id, tenant_id, note, total from invoices"}
    assert shop.declare({"invoices": invoices, "lines": LINES}, target).code == 0
    assert shop.cli("replay", "--reread", "--since", "2000-01-01").code == 0
    assert shop.cli("reevaluate").code == 0
    assert shop.rows("select note, total from curated.invoices order by id") == [
        ("old", None),
        ("new", 5),
        ("renamed", 6),
    ]


def test_value_that_does_not_fit_is_quarantined_until_the_declaration_does(shop):
    narrow = INVOICES | {"columns": INVOICES["columns"] | {"note": "varchar(3)"}}
    shop.start(tables={"invoices": narrow, "lines": LINES})
    shop.source.execute("insert into invoices values (1, 7, 'fit'), (2, 7, 'too long')")
    shop.pull()
    assert shop.notes() == [(1, 7, "fit")]
    assert "longer than 3" in shop.value("select detail from cdc.quarantine")
    assert shop.declare().code == 0
    shop.follow("replay")
    assert shop.is_equal()


def test_undeclared_table_is_quarantined_and_an_ignored_one_is_not(shop):
    others = "create table audit (id int primary key); create table jobs (id int primary key)"
    shop.start(SHOP + others, ignored_tables=["jobs"])
    shop.source.execute("insert into audit values (1); insert into jobs values (1)")
    shop.pull()
    assert shop.column("select table_name from cdc.quarantine") == ["public.audit"]


def test_excluded_column_is_never_stored_and_is_purged_once_excluded(shop):
    secrets = "alter table invoices add token text, add pin text, replica identity full"
    shop.start(SHOP + secrets, {"invoices": INVOICES | {"excluded_columns": ["token"]}, "lines": LINES})
    shop.source.execute("insert into invoices values (1, 7, 'a', 'token-one', 'pin-one')")
    shop.source.execute("update invoices set token = 'token-two', note = 'b'; truncate lines")
    shop.pull()
    assert in_dump(shop, "pin-one") and not in_dump(shop, "token-")
    assert shop.declare({"invoices": INVOICES | {"excluded_columns": ["token", "pin"]}, "lines": LINES}).code == 0
    assert not in_dump(shop, "pin-one")
    assert shop.cli("replay", "--reread", "--since", "2000-01-01").code == 0
    assert shop.is_equal() and shop.is_healthy()


@pytest.mark.parametrize("identity", ["default", "full"])
def test_erased_row_leaves_landing_and_is_followed_to_its_new_key(shop, identity):
    shop.start(f"{SHOP} alter table invoices replica identity {identity}")
    shop.source.execute("insert into invoices values (1, 7, 'private'), (2, 7, 'other')")
    shop.pull()
    assert shop.cli("erase", "invoices", "1", "--yes").code == 0
    shop.source.execute("update invoices set note = 'private again' where id = 1")
    shop.source.execute("update invoices set id = 3 where id = 1")
    shop.pull()
    assert shop.notes() == [(2, 7, "other")] and not in_dump(shop, "private")


@pytest.mark.parametrize(("identity", "key"), [("default", "3"), ("full", "1")])
def test_erasure_follows_a_key_change_that_came_with_a_truncate(shop, identity, key):
    shop.start(f"{SHOP} alter table invoices replica identity {identity}")
    shop.source.execute("insert into invoices values (1, 7, 'private')")
    shop.pull()
    shop.source.execute("update invoices set id = 3")
    shop.source.execute("truncate invoices cascade")
    shop.pull()
    assert shop.cli("erase", "invoices", key, "--yes").code == 0
    assert not in_dump(shop, "private")


def test_trace_lists_the_events_of_a_row(shop):
    insert(shop.start(), 1, 2)
    shop.source.execute("update invoices set note = 'later' where id = 1")
    shop.pull()
    [story] = json.loads(shop.cli("trace", "1", "--json").stdout)
    assert [(each["op"], each["outcome"]) for each in story["messages"]] == [("c", "applied"), ("u", "applied")]


def test_snapshot_beside_the_stream_ends_equal_and_stops_older_changes(shop):
    insert(shop.start(), 1, 3)
    shop.source.execute("update invoices set note = 'read' where id = 1; delete from invoices where id = 2")
    shop.run("snapshot")
    shop.source.execute("update invoices set note = 'streamed' where id = 3")
    shop.pull()
    assert shop.notes() == [(1, 7, "read"), (3, 7, "streamed")]
    shop.run("verify")
    assert "max_slot_wal_keep_size" in shop.run("check").output


def test_text_that_is_not_utf8_costs_only_its_row(logical_postgres, database_url, tmp_path):
    with shop_with_slot(logical_postgres, database_url, tmp_path, "encoding 'SQL_ASCII' template template0") as shop:
        shop.start().source.execute(r"insert into invoices values (1, 7, E'caf\xe9'), (2, 7, 'café')")
        shop.pull()
        assert shop.notes() == [(2, 7, "café")]
        assert "not UTF-8" in shop.value("select detail from cdc.quarantine")


@pytest.mark.parametrize(
    ("change", "advice"),
    [("alter role {} noreplication", "needs REPLICATION"), ("drop publication shop", "no publication shop")],
)
def test_source_that_cannot_stream_says_what_to_change(shop, change, advice):
    shop.start().source.execute(change.format(shop.slot))
    done = shop.cli("ingest", "--source", shop.source.url)
    assert done.code == 1 and advice in done.output and PASSWORD not in done.output


def test_nothing_is_streamed_where_commits_would_wait_for_it(shop):
    shop.start()
    try:
        shop.source.execute("set synchronous_commit = local")
        shop.source.execute("alter system set synchronous_standby_names = '*'")
        shop.source.execute("select pg_reload_conf()")
        while shop.source.execute("show synchronous_standby_names").fetchone() != ("*",):
            pass
        with pytest.raises(KdscdcError, match="synchronous_standby_names"):
            shop.land_only()
    finally:
        shop.source.execute("alter system reset synchronous_standby_names")
        shop.source.execute("select pg_reload_conf()")


@pytest.mark.parametrize(
    ("setting", "matches"),
    [("", False), ("ANY 1 (a, *)", True), ('FIRST 2 (b,"KDSCDC")', True), ('"a*b", kdscdc_2', False)],
)
def test_standby_names_are_matched_as_postgresql_does(setting, matches):
    assert matches_standbys(setting, "kdscdc") is matches
