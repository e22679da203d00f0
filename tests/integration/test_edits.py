"""An edited target is built beside its table, and takes over in one transaction."""

import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from kdscdc import flow
from kdscdc.cli.refresh import rebuild_stale
from kdscdc.curation.editing import edit
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from tests.support.sales import open_sales, sale
from tests.support.shop import invoice, line

NOTES = "select id, tenant_id, note, length(note) as size from invoices"
LOUD = "select id, tenant_id, upper(note) as note, length(note) as size from invoices"
NARROW = "select id, tenant_id, upper(note) as note from invoices"
BY_NOTE = ("select tenant_id, note, count(*) as total from notes group by 1, 2", {"key": None})
EDITS = {
    "other rows": LOUD,
    "a column less": NARROW,
    "a column more": LOUD.replace(" from", ", -id as minus from"),
    "another type": LOUD.replace("length(note)", "length(note)::text"),
    "another key": (LOUD, {"key": ["tenant_id", "id"]}),
    "partitions": (LOUD, {"partition": {"by": "tenant"}}),
}
LEFT = (
    "select relname::text from pg_class where relname like '%%~%%' union all select name from cdc.targets "
    "where name like '%%~' union all select target from cdc.pending_sets"
)


@pytest.fixture
def shop(shop):
    assert shop.declare(None, {"notes": NOTES, "by_note": BY_NOTE}).code == 0
    shop.ingest(invoice(1, 1), invoice(2, 2, note="paid"), invoice(3, 3, account=8))
    return shop


def succeed(shop, *arguments):
    done = shop.cli(*arguments)
    assert done.code == 0, done.output
    return done.output


def apply(shop, notes, **others):
    shop.write(None, {"notes": notes, **others})
    return succeed(shop, "db", "upgrade")


def notes(shop):
    return shop.column("select note from curated.notes order by id")


def totals(shop):
    return shop.rows("select note, total from curated.by_note where tenant_id = 7 order by lower(note)")


def before_swap(monkeypatch, action):
    """Do something once, when the shadows are built."""
    real, actions = edit.Readers.await_users, [action]

    def await_users(readers):
        while actions:
            actions.pop()()
        real(readers)

    monkeypatch.setattr(edit.Readers, "await_users", await_users)


@pytest.mark.parametrize("edited", EDITS.values(), ids=EDITS)
def test_old_select_is_followed_until_the_target_and_its_reader_are_swapped(shop, monkeypatch, edited):
    shop.write(None, {"notes": edited})
    shop.ingest(invoice(4, 4))
    assert (notes(shop), totals(shop)) == (["new", "paid", "new", "new"], [("new", 2), ("paid", 1)])

    def meanwhile():
        shop.ingest(invoice(1, 5, "u", note="late"), invoice(2, 6, "d"))
        assert (notes(shop), totals(shop)) == (["late", "new", "new"], [("late", 1), ("new", 1)])

    before_swap(monkeypatch, meanwhile)
    succeed(shop, "db", "upgrade")

    assert (notes(shop), totals(shop)) == (["LATE", "NEW", "NEW"], [("LATE", 1), ("NEW", 1)])
    assert shop.column(LEFT) == []
    shop.ingest(invoice(4, 7, "u", note="late"))
    assert totals(shop) == [("LATE", 2)]
    assert "No drift" in succeed(shop, "verify")
    indexes = "select indexrelid from pg_index where indrelid = 'curated.notes'::regclass order by 1"
    before = shop.column(indexes)
    assert "stale" not in succeed(shop, "db", "upgrade")
    assert shop.column(indexes) == before


def test_old_select_keeps_the_joins_and_the_lookup_table_that_only_it_has(shop):
    (shop.settings["project_dir"] / "include/sql/shop/rates.csv").write_text("note,rate\nline,5\n")
    joined = "select i.id, i.tenant_id, r.rate::text as note from invoices as i join lines as l on l.note = i.note "
    apply(shop, joined + "and l.tenant_id = i.tenant_id join rates as r on r.note = l.note")
    shop.write(None, {"notes": NARROW})
    succeed(shop, "db", "upgrade", "--no-rebuild")

    shop.ingest(invoice(2, 4, "u", note="line"))
    shop.ingest(line(1, 5))

    assert (notes(shop), totals(shop)) == (["5"], [("5", 1)])


def test_edit_that_is_taken_back_leaves_nothing(shop, monkeypatch):
    shop.write(None, {"notes": NARROW})
    before_swap(monkeypatch, lambda: sys.exit(9))
    assert shop.cli("db", "upgrade").code == 9
    assert shop.column(LEFT)
    before = shop.versions("curated.notes")

    apply(shop, NOTES)

    assert (shop.column(LEFT), shop.versions("curated.notes")) == ([], before)


def test_process_that_read_the_files_before_an_edit_follows_it_and_does_not_take_it_back(shop):
    earlier = shop.warehouse
    apply(shop, NARROW)

    flow.ingest(earlier, [[invoice(4, 4)]], Run())
    rebuild_stale(earlier)

    assert (notes(shop), totals(shop)) == (["NEW", "PAID", "NEW", "NEW"], [("NEW", 2), ("PAID", 1)])
    assert shop.is_healthy()


def test_table_that_keeps_its_shape_is_written_only_where_it_differs(shop):
    shop.execute("alter table curated.notes add remark text; update curated.notes set remark = 'mine'")
    before = shop.versions("curated.notes")

    apply(shop, NOTES.replace(" note,", " replace(note, 'paid', 'done') as note,"))

    assert len(shop.versions("curated.notes") - before) == 1
    assert shop.rows("select note, remark from curated.notes where id = 2") == [("done", "mine")]


def test_table_that_cannot_be_replaced_still_gains_a_column(shop):
    shop.execute("alter table curated.notes add remark text; update curated.notes set remark = 'mine'")

    apply(shop, EDITS["a column more"])

    assert shop.rows("select note, minus, remark from curated.notes where id = 2") == [("PAID", -2, "mine")]


def test_new_target_that_an_edit_reads_is_filled_first(shop):
    shop.write(None, {"notes": "select id, tenant_id, note from zed", "zed": NARROW})

    succeed(shop, "refresh", "--target", "notes")

    assert notes(shop) == ["NEW", "PAID", "NEW"]


BUILT_ON_TOP = """
create schema bi;
create view bi.plain with (security_barrier) as select id, note, size from curated.notes where note like '%';
create view bi."On Top" as select note, sum(size) as size from bi.plain group by 1;
create materialized view bi.kept as select * from bi."On Top";
create unique index kept_note on bi.kept (note);
create function bi.shout(curated.notes) returns text language sql as 'select $1.note || ''!''';
create view bi.shouts as select bi.shout(n) from curated.notes as n;
create table bi.marks (id integer, source_database text collate "C",
    constraint marked foreign key (id, source_database) references curated.notes (id, source_database));
insert into bi.marks values (1, 'shop');
create policy known on bi.marks using (id in (select id from curated.notes));
create index by_size on curated.notes (size) where size > 0;
alter table curated.notes add constraint once unique (id, note);
create publication feed for table curated.notes (id, source_database, note) where (id > 0);
grant usage, create on schema bi to {role}; grant select on curated.notes, bi.plain to {role};
grant select (note) on bi."On Top" to public; alter view bi.shouts owner to {role};
revoke all on function bi.shout from public; grant execute on function bi.shout to {role};
comment on view bi.plain is 'Plain'; comment on column bi.plain.note is 'Note';
comment on index curated.by_size is 'Size';
comment on materialized view bi.kept is 'Kept'; comment on function bi.shout is 'Loud';
alter default privileges in schema bi grant delete on tables to public;
"""
CATALOG = """
select c.oid::regclass::text, concat(relkind, relowner, reloptions, obj_description(oid, 'pg_class'),
    coalesce(relacl, acldefault('r', relowner)))
from pg_class as c where relnamespace::regnamespace::text in ('bi', 'curated')
union all select attname, concat(attacl, col_description(attrelid, attnum)) from pg_attribute
where attrelid in ('bi.plain'::regclass, 'bi."On Top"'::regclass)
union all select proname, concat(proacl, obj_description(oid, 'pg_proc')) from pg_proc where proname = 'shout'
union all select conname, pg_get_constraintdef(oid) from pg_constraint where conname in ('marked', 'once')
union all select policyname, qual from pg_policies
union all select tablename, concat(attnames, rowfilter) from pg_publication_tables
"""


def test_all_that_users_built_on_the_table_is_carried_over(shop):
    role = f"reader_{uuid.uuid4().hex}"
    shop.execute(f"create role {role}; {BUILT_ON_TOP.format(role=role)}")
    before = sorted(shop.rows(CATALOG))

    apply(shop, LOUD.replace("length(note)", "length(note)::bigint * 2"))

    assert sorted(shop.rows(CATALOG)) == before
    assert shop.rows("select note, size from bi.kept order by 1") == [("NEW", 12), ("PAID", 8)]
    assert shop.column("select shout from bi.shouts order by 1") == ["NEW!", "NEW!", "PAID!"]


@pytest.mark.parametrize(
    ("built", "edited", "named"),
    [
        ("create view sizes as select size from curated.notes", NARROW, "view sizes"),
        ("create table holder (held curated.notes)", NARROW, "column held of table holder"),
        (
            "create unique index once on curated.notes (note, tenant_id)",
            NOTES.replace("note,", "'x' as note,"),
            "index",
        ),
        ("alter table curated.notes add constraint quiet check (note = lower(note))", NARROW, "constraint quiet"),
    ],
)
def test_what_no_longer_fits_is_named_and_the_old_table_goes_on(shop, built, edited, named):
    shop.execute(built)
    shop.write(None, {"notes": edited})

    refused = shop.cli("db", "upgrade")
    shop.ingest(invoice(4, 4, note="late"))

    assert (refused.code, named in refused.output, "~" in refused.output) == (1, True, False)
    assert (notes(shop), shop.column(LEFT)) == (["new", "paid", "new", "late"], [])
    status = shop.cli("status")
    assert (status.code, named in " ".join(status.output.split())) == (1, True)


def test_check_and_dry_run_name_a_view_that_would_not_fit(shop):
    shop.execute("create view sizes as select size from curated.notes")
    shop.write(None, {"notes": NARROW})

    assert "view sizes" in shop.cli("check").output
    assert "view sizes" in succeed(shop, "refresh", "--dry-run")


def test_status_says_once_why_targets_that_change_together_do_not(shop):
    shop.execute("create view sizes as select size from curated.notes")

    assert shop.declare(None, {"notes": NARROW}).code == 1

    assert shop.cli("status").output.count("view sizes") == 1


def test_dry_run_shows_what_an_edit_would_change(shop):
    edited = "select id * (id - 1) as id, tenant_id, replace(note, 'paid', 'done') as note, 1.5 as rate from invoices"
    shop.write(None, {"notes": (edited + " where id < 3", {"key": ["tenant_id", "id"]})})
    before = shop.versions("cdc.targets", "cdc.curations", "curated.notes", "curated.by_note")

    output = " ".join(succeed(shop, "refresh", "--dry-run").split())

    assert "Column rate is added, as numeric. Column size is removed." in output
    assert "The key changes from (id) to (tenant_id, id). Rows: 1 added, 1 changed, 2 removed, 0 unchanged." in output
    assert "Rows: 1 added, 0 changed, 2 removed, 1 unchanged." in output
    assert "Rows: 0 added, 0 changed, 1 removed" in succeed(shop, "refresh", "--dry-run", "--tenant", "8")
    assert shop.versions("cdc.targets", "cdc.curations", "curated.notes", "curated.by_note") == before


@pytest.mark.parametrize("total", ["sum(2 * id) as total", "sum(2 * id) as total, count(*) as rows"])
def test_steps_that_were_built_for_the_shadow_keep_the_target(shop, total):
    sums = "select tenant_id, {} from invoices group by 1"
    shop.ingest(*(invoice(number, number) for number in range(4, 800)))
    apply(shop, NOTES, sums=(sums.format("sum(id) as total"), {"key": None}))
    apply(shop, NOTES, sums=(sums.format(total), {"key": None}))
    steps = "select oid from pg_class where relkind = 'r' and relname like 'sums/%%' order by 1"
    before = shop.column(steps)

    shop.ingest(invoice(1, 900, "d"))

    assert before and shop.column(steps) == before
    assert shop.column("select total from curated.sums order by tenant_id") == [799 * 800 - 8, 6]
    assert shop.value("select by_steps from cdc.curations where target = 'sums' order by finished_at desc limit 1")
    assert "No drift" in succeed(shop, "verify")


def test_rows_of_a_kept_table_move_to_partitions_that_it_lacks(shop):
    days = "select id, tenant_id, note, date '2030-01-01' + {} * id as day from invoices"
    by_month = {"partition": {"by": "month", "column": "day"}}
    apply(shop, (days.format(1), by_month))

    apply(shop, (days.format(40), by_month))

    holders = shop.column("select tableoid::regclass::text from curated.notes order by id")
    assert holders == [f"curated.notes_20300{month}" for month in (2, 3, 5)]


def test_those_who_follow_written_at_miss_no_row_of_the_new_table(shop, monkeypatch):
    apply(shop, (NOTES, {"written_at": "at"}))
    seen = []

    def meanwhile():
        shop.ingest(invoice(4, 4))
        seen.append(shop.value("select max(at) from curated.notes"))

    before_swap(monkeypatch, meanwhile)
    apply(shop, (NARROW, {"written_at": "at"}))

    assert shop.value("select count(*) from curated.notes where at > %s", *seen) == 4


@pytest.fixture
def sales(database_url, tmp_path):
    """The engine's role is no superuser here, so it sees little of others' sessions, and owns none of their views."""
    with open_sales(database_url, tmp_path) as sales:
        sales.start("select id, tenant_id, price, code from items")
        sales.ingest(sale(1), sale(2))
        sales.declare("select id, tenant_id, 2 * price as price from items")
        yield sales


@pytest.mark.parametrize("first", ["select 1", "select count(*) from curated.sold"])
def test_swap_waits_for_an_older_transaction_and_keeps_nobody_waiting(sales, database_url, monkeypatch, first):
    is_waiting, real = threading.Event(), edit.Readers.left
    monkeypatch.setattr(edit.Readers, "left", lambda readers: (left := real(readers)) and (is_waiting.set() or left))
    with connect(sales.url) as own, ThreadPoolExecutor() as pool, connect(database_url) as reader:
        reader.execute(f"begin isolation level repeatable read; {first}")
        warehouse = Warehouse(own, sales.pipeline)
        applied = pool.submit(edit.apply_edit, warehouse, warehouse.pipeline.targets["sold"], Run())
        assert is_waiting.wait(60)

        sales.ingest(sale(3))
        sales.execute("set lock_timeout = 1")
        assert sales.sold("price") == [(60,)] * 3
        assert reader.execute("select count(*), count(code) from curated.sold").fetchone() == (2, 0)
        reader.execute("commit")
        assert applied.result().keys() == {"sold"}

    assert sales.sold("price") == [(120,)] * 3


def test_view_of_another_role_stays_and_is_named_if_the_table_must_be_replaced(sales, database_url):
    with connect(database_url) as admin:
        admin.execute("create view theirs as select id, price from curated.sold")
        sales.succeed("db", "upgrade")
        sales.declare("select id, tenant_id, price::text as price from items")

        assert "theirs" in sales.complaint("db", "upgrade")
        assert admin.execute("select price from theirs").fetchall() == [(120,), (120,)]
    assert sales.rows("select * from curated.sold where id = 1") == [("shop", 1, 7, 120)]


KILLED = """
import os, signal, sys, psycopg
from kdscdc.curation.editing import edit
from kdscdc.db.connection import connect
from kdscdc.declarations.pipeline import load_pipeline
from kdscdc.settings import Settings

pipeline = load_pipeline("shop", Settings(project_dir=sys.argv[2]))
for line in sys.stdin:
    if not os.fork():
        statements, real = iter(range(int(line), -1, -1)), psycopg.Connection.execute
        def execute(*arguments, **options):
            if not next(statements):
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)
        psycopg.Connection.execute = execute
        edit.apply_edit(edit.Warehouse(connect(sys.argv[1]), pipeline), pipeline.targets["notes"], edit.Run())
        os._exit(0)
    print(os.wait()[1], flush=True)
"""
SEEN = (
    "select count(*), count(*) filter (where note = upper(note)) from shown union all "
    "select sum(total), coalesce(sum(total) filter (where note = upper(note)), 0) from curated.by_note"
)


@pytest.mark.parametrize("edited", [LOUD, NARROW], ids=["kept", "replaced"])
def test_reader_that_polls_during_an_edit_with_kills_sees_only_whole_tables(shop, edited):
    shop.ingest(*(invoice(number, number, account=number % 3) for number in range(4, 301)))
    shop.execute("create view shown as select id, note from curated.notes")
    shop.write(None, {"notes": edited})
    seen, is_over, kills = set(), threading.Event(), 0

    def poll():
        with connect(shop.url) as reader:
            while not is_over.is_set():
                with reader.transaction():
                    reader.execute("set transaction isolation level repeatable read; select 1")
                    time.sleep(0.005)
                    seen.update(reader.execute(SEEN))

    command = [sys.executable, "-c", KILLED, shop.url, shop.settings["project_dir"]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, **pipes) as editor:
        polled = pool.submit(poll)
        try:
            while True:
                print(31 * (kills + 1), file=editor.stdin)
                if (status := int(editor.stdout.readline())) != 9:
                    break
                kills += 1
                shop.ingest(invoice(1, 1000 + kills, "u", note=f"kill {kills}"))
                assert notes(shop)[0].lower() == f"kill {kills}"
        finally:
            is_over.set()
        polled.result()

    assert (status, kills > 5) == (0, True)
    assert seen | {(300, 300)} == {(300, 0), (300, 300)}
    assert shop.rows(SEEN) == [(300, 300), (300, 300)]
    assert "No drift" in succeed(shop, "verify")
