"""Source tables with no key, followed through a slot. Each target is compared with the source's own answer."""

import os
import random
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import psycopg
import pytest

from kdscdc import flow
from kdscdc.db.runs import Run
from kdscdc.local.postgres import PostgresServer
from kdscdc.repair import recounting
from kdscdc.staging.read_rows import ReadRows
from kdscdc.staging.rules import tallies
from kdscdc.staging.store import tombstones
from tests.support.declared_source import source_server
from tests.support.shop import INVOICES
from tests.support.slot_shop import shop_with_slot, slot_shop  # noqa: F401

SOURCE = """
create table invoices (id integer primary key, account integer, note text);
create table tags (invoice_id integer not null, label text, weight numeric);
alter table tags replica identity full;
insert into invoices values (1, 7, 'a'), (2, 7, 'b'), (3, 8, 'c');
"""
TAGS = {
    "key": [],
    "route": {"parent": "invoices", "link": "invoice_id"},
    "columns": {"invoice_id": "integer", "label": "text", "weight": "numeric"},
}
SELECTS = {
    "all_tags": "select i.account, t.invoice_id, t.label, t.weight from tags t join invoices i on i.id = t.invoice_id",
    "totals": "select invoice_id, count(*) as n, sum(weight) as weight from tags group by invoice_id",
    "kinds": "select distinct * from tags",
}


def declared(**tags):
    targets = {name: (select, {"key": None}) for name, select in SELECTS.items()}
    return {"invoices": INVOICES, "tags": TAGS | tags}, targets


@pytest.fixture
def shop(slot_shop):  # noqa: F811
    return slot_shop.start(SOURCE, *declared())


def assert_equal(shop):
    for name, select in SELECTS.items():
        theirs = shop.source.execute(select)
        ours = shop.rows(f"select {', '.join(column.name for column in theirs.description)} from curated.{name}")
        assert Counter(ours) == Counter(theirs), name


def landed(shop):
    return shop.column("select body from cdc.landing order by batch_id, ordinal")


def copy_in(shop, text):
    with shop.source.connection.cursor().copy("copy tags from stdin") as copy:
        copy.write(text)


def test_equal_rows_come_and_go_one_at_a_time(shop):
    shop.source.execute("insert into tags values (1, 'x', 1), (1, 'x', 1), (3, null, null), (3, '', null)")
    shop.run("snapshot")
    assert_equal(shop)

    copy_in(shop, "2\tné\\n\t1.50\n" * 3)
    shop.source.execute("delete from tags where ctid = (select min(ctid) from tags where label = 'x')")
    shop.source.execute("update tags set weight = 2 where label is null")
    shop.source.execute("update invoices set account = 8 where id = 2")
    shop.pull()

    assert_equal(shop)
    assert shop.rows("select tenant_id, n from curated.totals order by invoice_id") == [(7, 1), (8, 3), (8, 2)]
    assert "Staging equals the source" in shop.run("verify").output and shop.is_healthy()
    shop.run("check")


def test_a_change_counts_once_however_often_it_is_sent_or_replayed(shop):
    shop.run("snapshot")
    copy_in(shop, "1\tx\t1\n" * 3)
    shop.source.execute("delete from tags where ctid = (select min(ctid) from tags)")
    shop.pull()

    shop.ingest(*landed(shop), *landed(shop))
    for options in ((), ("--reread",)):
        assert shop.cli("replay", *options).code == 0

    assert_equal(shop)
    assert shop.is_healthy()


def test_changes_beside_a_read_count_once_whether_it_saw_them_or_not(shop, monkeypatch):
    source, insert = shop.source, "insert into tags values (1, 'x', 1)"
    source.execute(insert)
    slow = psycopg.connect(source.owner_url)

    def staged_now():
        shop.land_only()
        flow.upsert_relations(shop.warehouse, Run())

    def around_the_snapshot(reading, unseen=recounting.transactions_unseen):
        source.execute(insert)
        slow.execute(insert)
        source.execute("insert into tags values (2, 'seen', 1)")
        found = unseen(reading)
        slow.commit()
        source.execute("delete from tags where label = 'seen'")
        source.execute(insert)
        return found

    def after_the_stream(rows, steps, recount=ReadRows.recount):
        staged_now()
        recount(rows, steps)

    monkeypatch.setattr(recounting, "transactions_unseen", around_the_snapshot)
    monkeypatch.setattr(ReadRows, "recount", after_the_stream)
    with slow:
        shop.run("snapshot")
    shop.pull()

    assert_equal(shop)
    assert shop.rows("select invoice_id, n from curated.totals") == [(1, 4)] and shop.is_healthy()


def test_a_delete_of_a_row_that_staging_lacks_is_loud_until_a_snapshot(slot_shop):  # noqa: F811
    shop = slot_shop.start(SOURCE + "insert into tags values (1, 'x', 1), (1, 'x', 1)", *declared())
    shop.run("snapshot", "--table", "invoices")
    shop.source.execute("update tags set weight = 2 where ctid = (select min(ctid) from tags)")
    shop.pull()
    assert "take a snapshot" in shop.cli("quarantine", "list").output and not shop.is_healthy()

    shop.run("snapshot")

    assert_equal(shop)
    assert shop.is_healthy()


def test_a_snapshot_mends_copies_that_were_damaged(shop):
    shop.source.execute("insert into tags select 1, 'x', n % 2 from generate_series(1, 6) as n")
    shop.run("snapshot")
    shop.execute("delete from staging.shop_tags where weight = 0 and _copy = 2")
    shop.execute("update staging.shop_tags set label = 'y' where weight = 1 and _copy = 3")
    assert "Rows of tags" in shop.cli("verify", "--source", shop.source.url).output

    shop.run("snapshot")

    assert_equal(shop)
    assert "Staging equals the source" in shop.run("verify").output


def test_a_snapshot_of_one_tenant_asks_before_it_removes_most_rows_of_the_others(shop):
    shop.source.execute("insert into tags select 3, 'x', n from generate_series(1, 30) as n")
    shop.source.execute("insert into tags values (1, 'x', 1)")
    shop.run("snapshot")
    shop.source.execute("delete from tags where invoice_id = 3")

    done = shop.cli("snapshot", "--tenant", 7, "--source", shop.source.url)

    assert (done.code, "lacks 30 of the 31 rows of tags" in done.output) == (1, True)
    assert shop.value("select count(*) from curated.all_tags") == 31


@pytest.fixture(scope="module")
def server_with_locales(tmp_path_factory):
    """A source's server that has locales of its own, since the machine may have none."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder).chmod(0o755)
        for each in ("de_DE", "ja_JP"):
            subprocess.run(["localedef", "-i", each, "-f", "UTF-8", f"{folder}/{each}.UTF-8"], check=True)

        @contextmanager
        def with_locales(server, as_owner=PostgresServer._as_owner):
            with as_owner(server) as (path, popen):
                yield path, popen | {"env": popen["env"] | {"LOCPATH": folder}}

        patch.setattr(PostgresServer, "_as_owner", with_locales)
        with source_server(tmp_path_factory.mktemp("locales")) as server:
            patch.undo()
            yield server


@pytest.mark.needs(Path("/usr/share/i18n/locales").is_dir(), "Install the package `locales`.")
@pytest.mark.parametrize("locale", ["C", "de_DE.UTF-8", "ja_JP.UTF-8"])
def test_a_row_with_money_is_the_same_row_in_any_locale(server_with_locales, database_url, tmp_path, locale):
    with shop_with_slot(server_with_locales, database_url, tmp_path) as shop:
        shop.source.execute(f"alter database {shop.source.name} set lc_monetary = '{locale}'")
        shop.source.execute(f"set lc_monetary = '{locale}'")
        tables = "create table fees (amount money, parts money[]); alter table fees replica identity full"
        fees = {"key": [], "shared": True, "columns": {"amount": "money", "parts": "money[]"}}
        shop.start(tables, {"fees": fees}, {"amounts": ("select amount from fees", {"key": None})})
        shop.source.execute(
            "insert into fees select n, array[n, null] from unnest('{0,0.07,-5,-1234567.5}'::numeric[]::money[]) as n"
        )
        shop.source.execute("insert into fees values (null, null), (90000000000000000, '{}'), (12, null)")
        shop.run("snapshot")

        shop.source.execute("delete from fees where amount is distinct from 12::money")
        shop.pull()

        assert shop.column("select amount::numeric from curated.amounts") == [12]
        assert shop.is_healthy()


def test_without_the_whole_old_row_a_change_is_refused_and_check_says_what_to_run(shop):
    shop.source.execute("insert into tags values (1, 'x', 1)")
    shop.run("snapshot")
    shop.source.execute(
        "create unique index one on tags (invoice_id); alter table tags replica identity using index one"
    )
    shop.source.execute("update tags set weight = 2")
    shop.pull()

    assert "REPLICA IDENTITY FULL" in shop.cli("quarantine", "list").output
    assert "replica identity full;" in shop.cli("check", "--source", shop.source.url).output


def test_a_message_in_quarantine_still_counts_once_after_retention(slot_shop):  # noqa: F811
    shop = slot_shop.start(SOURCE, *declared(columns=TAGS["columns"] | {"weight": "numeric(2, 0)"}))
    shop.run("snapshot")
    shop.source.execute("insert into tags values (1, 'x', 1000)")
    shop.pull()
    tallies.prune(shop.warehouse, date.today() + timedelta(days=2))

    shop.write(*declared())
    shop.run("db", "upgrade")

    assert_equal(shop)
    assert shop.is_healthy()
    tallies.prune(shop.warehouse, date.today() + timedelta(days=2))
    assert shop.value("select count(*) from cdc.tallies") == 0


def test_a_deleted_row_leaves_no_digest_after_retention(shop):
    shop.source.execute("insert into tags values (1, 'x', 1), (1, 'x', 1), (2, 'y', 1)")
    shop.run("snapshot")
    shop.source.execute("delete from tags where invoice_id = 2")
    shop.pull()

    tombstones.empty_some(shop.warehouse, shop.pipeline.tables["tags"], date.today() + timedelta(days=2))

    assert shop.rows("select label, _copy from staging.shop_tags order by 2") == [("x", 1), ("x", 2)]


@pytest.mark.parametrize(
    ("migration", "options"), [("drop colour", ["--discard", "tags.colour", "--yes"]), ("rename colour to tint", [])]
)
def test_an_upgrade_that_ends_before_the_read_leaves_the_read_due(shop, migration, options):
    shop.source.execute("alter table tags add colour text; insert into tags values (1, 'x', 1, 'red')")
    shop.run("pull"), shop.run("db", "upgrade")
    shop.source.execute(f"alter table tags {migration}")
    shop.run("pull")
    assert shop.cli("db", "upgrade", *options).code == 0
    assert "after its columns have changed" in shop.cli("status").output and not shop.is_healthy()

    shop.run("db", "upgrade")
    shop.source.execute("delete from tags")
    shop.pull()

    assert_equal(shop)
    assert shop.is_healthy()


def test_a_change_that_lacks_a_column_is_not_taken_for_that_of_a_row_with_null_there(shop):
    shop.source.execute("alter table tags add colour text")
    shop.source.execute("insert into tags values (1, 'x', 1, 'red'), (1, 'x', 1, null)")
    shop.run("pull"), shop.run("db", "upgrade")
    shop.source.execute("alter table tags rename colour to tint; delete from tags where tint = 'red'")
    shop.pull()
    assert "needs column colour" in shop.cli("quarantine", "list").output and not shop.is_healthy()

    shop.run("pull"), shop.run("db", "upgrade")

    assert shop.column("select tint from curated.kinds") == [None] and shop.is_healthy()


def test_pull_takes_the_key_from_a_table_that_has_lost_its_primary_key(slot_shop):  # noqa: F811
    shop = slot_shop.start(SOURCE + "alter table tags add primary key (invoice_id)", *declared(key="invoice_id"))
    shop.run("pull")
    shop.source.execute(
        "alter table tags drop constraint tags_pkey; alter table invoices drop constraint invoices_pkey"
    )

    output = shop.run("pull").output

    assert shop.pipeline.tables["tags"].is_bag and "--discard tags" in output
    assert "invoices: Nothing keeps its key unique" in output


def test_pull_and_upgrade_follow_its_columns(shop):
    shop.source.execute("alter table tags add colour text; insert into tags values (1, 'x', 1), (1, 'x', 1)")
    shop.run("pull"), shop.run("db", "upgrade")
    assert list(shop.pipeline.tables["tags"].declared_columns)[-1] == "colour"
    shop.source.execute("alter table tags drop colour")
    shop.run("pull"), shop.run("db", "upgrade")

    shop.source.execute("delete from tags where ctid = (select min(ctid) from tags)")
    shop.pull()

    assert_equal(shop)
    assert shop.is_healthy()


@pytest.mark.parametrize("seed", range(int(os.environ.get("BAG_SEEDS", "2"))))
def test_random_histories_end_equal_to_the_source(shop, seed):
    chance, source = random.Random(seed), shop.source

    def row():
        return chance.randint(1, 3), chance.choice(["x", "y", None]), chance.randint(0, 1)

    some = "ctid = any(array(select ctid from tags order by random() limit 2))"
    actions = {
        lambda: source.execute("insert into tags values (%s, %s, %s)", *row()): 8,
        lambda: copy_in(shop, "1\tx\t0\n" * chance.randint(1, 4)): 2,
        lambda: source.execute(f"delete from tags where {some}"): 3,
        lambda: source.execute(f"update tags set (invoice_id, label, weight) = (%s, %s, %s) where {some}", *row()): 3,
        lambda: source.execute("update tags set weight = 1 - weight"): 1,
        lambda: source.execute("truncate tags"): 1,
        lambda: shop.land_only(messages=5): 4,
        lambda: flow.upsert_relations(shop.warehouse, Run()): 3,
        lambda: shop.land(*landed(shop)[-chance.randint(1, 9) :] or [b""]): 2,
        lambda: shop.run("snapshot", "--yes"): 1,
    }
    source.execute("select setseed(%s)", seed / 1000)
    shop.run("snapshot")
    for action in chance.choices(list(actions), list(actions.values()), k=50):
        action()
    shop.pull()

    assert_equal(shop)
    assert "Staging equals the source" in shop.run("verify").output and shop.is_healthy()


@pytest.mark.parametrize(
    ("tags", "fields", "cause"),
    [
        ({"history": True, "route": {"tenant": "invoice_id"}}, {}, "expected a key, for a parent and for a table with"),
        ({"columns": TAGS["columns"] | {"_copy": "text"}}, {}, "that the engine does not use itself"),
        ({}, {"queues": {"q": {"transport": "sqs", "connection": "c", "queue": "q"}}}, "cannot tell an equal row"),
        ({"streamed": False}, {}, "expected a `source_connection`"),
    ],
)
def test_what_a_bag_cannot_be_is_refused(slot_shop, tags, fields, cause):  # noqa: F811
    slot_shop.write(*declared(**tags), **fields)

    assert cause in slot_shop.cli("check").output


def test_erase_says_that_it_cannot_name_a_row(shop):
    refused = shop.cli("erase", "tags", "1", "--yes")

    assert refused.code == 1 and "has no key" in refused.output
