"""Changes at the source that send no event."""

import json
import re
import time

import psycopg
import pytest
from msgspec.structs import replace

from kdscdc.inspection import source_comparison
from kdscdc.repair import snapshot, source_watch, stranded_rows
from kdscdc.source.checking.facts import read_facts
from kdscdc.source.checking.silent_changes import CLOCK_BEHIND
from tests.support.console import Console
from tests.support.declared_source import source_server
from tests.support.pasting import split
from tests.support.shop import INVOICES, LINES, NOTES, event
from tests.support.streamed_source import streamed_source

TABLES = """
create type mood as enum ('calm', 'glad');
create table invoices (id integer primary key, account integer not null, note text, mood mood);
create table lines (id integer primary key, invoice_id integer not null, note text) partition by range (id);
create table lines_a partition of lines for values from (0) to (100);
create table lines_b partition of lines for values from (100) to (200) partition by range (id);
create table lines_b1 partition of lines_b for values from (100) to (150);
insert into invoices values (1, 7, 'one', 'calm'), (2, 8, 'two', 'glad');
insert into lines values (1, 1, 'a'), (2, 2, 'a'), (3, 2, 'a'), (101, 1, 'b');
"""
NEW = "create table lines_c (like lines including all)"
ROW = "insert into lines_c values (201, 1, 'c')"
ATTACH = "alter table lines attach partition lines_c for values from (200) to (300)"
CREATE = "create table lines_c partition of lines for values from (200) to (300)"


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 0)


@pytest.fixture
def source(logical_postgres):
    with streamed_source(logical_postgres, TABLES) as database:
        yield database


@pytest.fixture
def loaded(shop, source):
    declare(shop)
    read(shop, source)
    return shop


def declare(shop, **fields):
    invoices = INVOICES | {"columns": INVOICES["columns"] | {"mood": "text"}}
    assert shop.declare({"invoices": invoices, "lines": LINES}, **fields).code == 0


def read(shop, source, *options, command="snapshot"):
    """The rows must be equal afterwards. `verify` also fails for a pipeline that is unhealthy."""
    done = shop.cli(command, "--source", source.url, "--grace", 0, *options)
    assert "equals the source" in done.output, done.output


def suspects(shop):
    found = json.loads(shop.cli("status", "--json").stdout)["pipelines"]["shop"]["suspect_tables"]
    return {each["table"]: each["changes"] for each in found}


def look(shop, source):
    """Returns the suspect tables. `check` and `status` must agree on whether anything is wrong."""
    checked, status = shop.cli("check", "--source", source.url), shop.cli("status")
    assert "not looked for" not in checked.output
    assert checked.code == status.code, checked.output + status.output
    assert status.code or not suspects(shop)
    return suspects(shop)


def paste_snapshots(shop, source):
    for shown in re.findall(r"`(kdscdc snapshot [^`]*)`", shop.cli("status").output):
        done = shop.cli(*split(shown), answer=f"{source.url}\n")
        assert done.code == 0, done.output


def run(source, statements):
    """Each in a transaction of its own."""
    for statement in statements:
        source.execute(statement)


SILENT = {
    "partition dropped": ("lines", "partition lines_b1 was dropped", ["drop table lines_b1"]),
    "partition truncated": ("lines", "partition lines_a was rewritten or truncated", ["truncate lines_a"]),
    "every partition truncated": ("lines", "it was rewritten or truncated", ["truncate lines_a, lines_b"]),
    "partition attached": ("lines", "partition lines_c was attached with rows", [NEW, ROW, ATTACH]),
    "partition filled and attached at once": ("lines", "attached with rows", [f"{NEW}; {ROW}; {ATTACH}"]),
    "partitioned partition attached": (
        "lines",
        "partition lines_c was attached with rows",
        [f"{NEW} partition by range (id)", "create table lines_c1 partition of lines_c default", ROW, ATTACH],
    ),
    "new partition truncated": ("lines", "partition lines_c was rewritten", [CREATE, ROW, "truncate lines_c"]),
    "partition edited while detached": (
        "lines",
        "partition lines_a was detached for a time",
        [
            "alter table lines detach partition lines_a",
            "update lines_a set note = 'edited'",
            "alter table lines attach partition lines_a for values from (0) to (100)",
        ],
    ),
    "table swapped": (
        "invoices",
        "another table took its name",
        [
            "create table copied (like invoices including all)",
            "insert into copied select id, account, 'copied', mood from invoices",
            "drop table invoices; alter table copied rename to invoices; alter publication shop add table invoices",
        ],
    ),
    "column swapped": (
        "invoices",
        "another column took the name note",
        [
            "alter table invoices add filled text default 'filled', drop note",
            "alter table invoices rename filled to note",
        ],
    ),
    "alter using": ("invoices", "it was rewritten", ["alter table invoices alter note type text using upper(note)"]),
    "alter using in partitions": ("lines", "it was rewritten", ["alter table lines alter note type text using id"]),
    "label renamed": ("invoices", "a label of column mood", ["alter type mood rename value 'calm' to 'still'"]),
    "table published again": (
        "invoices",
        "publication shop, or its place in it, was altered",
        [
            "alter publication shop drop table invoices",
            "update invoices set note = 'unsent'",
            "alter publication shop add table invoices",
        ],
    ),
}


@pytest.mark.parametrize("change", SILENT)
def test_table_is_suspect_until_the_shown_snapshot_has_repaired_it(loaded, source, change):
    table, reason, statements = SILENT[change]
    run(source, statements)

    found = look(loaded, source)

    assert list(found) == [table] and reason in found[table][0]
    assert reason in Console(loaded).get("overview")
    paste_snapshots(loaded, source)
    assert (loaded.notes(), loaded.notes("lines")) == (source.notes(), source.notes("lines"))
    assert (look(loaded, source), loaded.is_healthy()) == ({}, True)


def test_harmless_changes_page_nobody(loaded, source):
    harmless = [
        "vacuum freeze analyze",
        "reindex table invoices",
        "create index on lines (note)",
        "alter table invoices add extra integer default 1, alter note set default '', alter note set not null",
        "alter type mood add value 'sad' before 'glad'",
        "alter table lines_a rename to lines_first",
        "create table other (id integer primary key); alter publication shop add table other",
        "create table lines_b2 partition of lines_b for values from (150) to (200)",
    ]
    run(source, harmless)

    assert (look(loaded, source), loaded.is_healthy()) == ({}, True)


@pytest.mark.parametrize(
    "statements",
    [[CREATE], [NEW, ATTACH], [f"{NEW}; {ATTACH}"], [NEW, ROW, "truncate lines_c", ATTACH]],
    ids=["created", "attached", "made and attached at once", "emptied and attached"],
)
@pytest.mark.parametrize("rows", ["later", "with it"])
def test_new_partition_whose_rows_were_streamed_pages_nobody_and_is_watched(loaded, source, statements, rows):
    run(source, statements[:-1])
    with source.connection.transaction():
        source.execute(statements[-1])
        events = [source.line(201)] if rows == "with it" else []
    loaded.ingest(*events, source.line(202))
    assert look(loaded, source) == {}

    source.execute("drop table lines_c")
    assert look(loaded, source) == {"lines": ["partition lines_c was dropped or detached"]}


@pytest.mark.parametrize("table", ["invoices", "lines"])
def test_truncate_pages_nobody_once_it_has_come_through_the_stream(loaded, source, table):
    with source.connection.transaction():
        events = [source.change(table, "t"), source.line(5)]
        events.append(source.change("invoices", "c", {"id": 1, "account": 7, "note": "again", "mood": None}))
    source.execute(f"grant select on {table} to public")
    assert look(loaded, source) == {table: ["it was rewritten or truncated"]}

    loaded.ingest(*events)
    assert (look(loaded, source), loaded.is_healthy()) == ({}, True)

    source.execute(f"truncate {table}")
    assert list(look(loaded, source)) == [table]


def test_look_waits_for_a_truncate_that_is_on_its_way(loaded, source, monkeypatch):
    event = source.change("lines", "t")
    loaded.execute("update cdc.queue_polls set polled_at = now()")
    monkeypatch.setattr(source_watch, "sleep", lambda _: loaded.ingest(event))

    assert look(loaded, source) == {}


@pytest.mark.parametrize("after", ["alter table lines alter note type text using upper(note)", "truncate lines_a"])
def test_streamed_truncate_hides_no_later_change(loaded, source, after):
    loaded.ingest(source.change("lines", "t"), source.line(5))
    source.execute(after)

    assert list(look(loaded, source)) == ["lines"]


def test_vacuum_full_costs_one_comparison_of_the_whole_table(loaded, source):
    source.execute("vacuum full invoices")
    assert list(look(loaded, source)) == ["invoices"]

    for command in ("verify", "snapshot"):
        read(loaded, source, "--tenant", 7, command=command)
        read(loaded, source, "--table", "lines", command=command)
    assert list(suspects(loaded)) == ["invoices"]

    read(loaded, source, command="verify")
    assert (look(loaded, source), loaded.is_healthy()) == ({}, True)


def test_table_stays_suspect_when_the_change_is_undone(loaded, source):
    source.execute("alter type mood rename value 'calm' to 'still'")
    look(loaded, source)
    source.execute("alter type mood rename value 'still' to 'calm'")

    assert list(look(loaded, source)) == ["invoices"]


def test_comparison_clears_nothing_while_rows_of_a_dropped_partition_may_still_come(loaded, source):
    loaded.ingest(source.line(101, "d"))
    loaded.land(source.line(102))
    source.execute("drop table lines_b1")

    read(loaded, source, command="verify")
    loaded.ingest()

    assert loaded.notes("lines") != source.notes("lines")
    assert list(suspects(loaded)) == ["lines"]


def test_change_during_a_snapshot_is_not_cleared_by_it(loaded, source, monkeypatch):
    def settle_and_drop(*arguments, **options):
        found = source_comparison.settle(*arguments, **options)
        source.execute("drop table lines_b1")
        return found

    monkeypatch.setattr(snapshot, "settle", settle_and_drop)
    read(loaded, source)

    assert list(suspects(loaded)) == ["lines"]


def test_dropped_partition_that_held_most_rows_is_no_sign_of_a_wrong_source(loaded, source):
    loaded.ingest(*(source.line(number) for number in range(10, 40)))
    source.execute("drop table lines_a")

    read(loaded, source)

    assert loaded.notes("lines") == [(101, 7, "b")]


def test_unpublished_table_is_unhealthy_whatever_a_comparison_says(loaded, source):
    source.execute("alter publication shop drop table invoices")
    for command in ("verify", "snapshot"):
        read(loaded, source, command=command)
        status = loaded.cli("status")
        assert status.code == 1 and "invoices: It is not in publication shop" in status.output

    source.execute("update invoices set note = 'unsent'")
    source.execute("alter publication shop add table invoices")
    assert look(loaded, source) == {"invoices": ["it was not in publication shop for a time"]}
    assert "It is not in publication" not in loaded.cli("status").output
    paste_snapshots(loaded, source)
    assert (loaded.notes(), loaded.is_healthy()) == (source.notes(), True)


def test_error_of_check_counts_until_a_look_no_longer_finds_it_or_it_is_accepted(loaded, source):
    source.execute("alter table invoices alter account drop not null; insert into invoices values (3, null)")
    assert (look(loaded, source), loaded.is_healthy()) == ({}, False)
    assert "Rows have null in it" in Console(loaded).get("overview")

    loaded.follow("accept")
    assert (loaded.cli("check", "--source", source.url).code, loaded.is_healthy()) == (1, True)

    source.execute("delete from invoices where id = 3")
    look(loaded, source)
    assert "null" not in loaded.cli("status").output


def test_new_table_stays_unread_in_each_source_database_until_it_is_read_there(shop, source, logical_postgres):
    def read(database, name):
        assert shop.cli("snapshot", "--source", database.url, "--source-database", name, "--yes").code == 0

    names = {"source_databases": {"east": "east", "west": "west"}}
    shop.declare({"invoices": INVOICES}, **names)
    with streamed_source(logical_postgres, TABLES) as west:
        read(source, "east"), read(west, "west")
        shop.declare(**names)
        assert "were not read from east: lines." in shop.cli("status").output

        read(source, "east")
        assert re.findall(r"were not read from (\w+): lines", shop.cli("status").output) == ["west"]

        read(west, "west")
        assert shop.is_healthy()


def test_table_that_debezium_loaded_is_watched_from_its_first_look(shop, source):
    declare(shop)
    source.execute("alter publication shop drop table lines")
    look(shop, source)
    source.execute("alter publication shop add table lines")
    assert (look(shop, source), shop.is_healthy()) == ({}, True)

    shop.ingest(source.invoice(1), source.line(1))
    # As in a warehouse of a release that kept no facts.
    shop.execute("delete from cdc.watched_tables")
    checked = shop.cli("check", "--source", source.url)
    assert checked.code == 0 and "from now on in invoices; lines" in checked.output

    source.execute("truncate lines_a")
    assert list(look(shop, source)) == ["lines"]


def test_each_source_database_is_watched_by_itself(loaded, source, logical_postgres):
    with streamed_source(logical_postgres, TABLES) as other:
        other.execute("alter publication shop drop table lines")
        assert "not looked for" in loaded.cli("check", "--source", other.url).output
        assert loaded.is_healthy()

        other.execute("alter publication shop add table lines")
        read(loaded, other, "--yes")
        other.execute("drop table lines_b1")
        assert loaded.cli("check", "--source", other.url).code == 1

        read(loaded, source)
        assert loaded.cli("check", "--source", source.url).code == 0
        assert f"Rows of lines of {other.name} may be wrong" in loaded.cli("status").output


def test_customer_schemas_that_come_with_rows_or_go_are_suspect(shop, logical_postgres):
    schema = "create schema {0}; create table {0}.invoices (id integer primary key, account integer, note text)"
    publish = "alter publication shop add table {}.invoices"
    with streamed_source(
        logical_postgres, f"{schema.format('acme')}; insert into acme.invoices values (1, 7)"
    ) as source:
        shop.declare({"invoices": INVOICES | {"source": "*.invoices"}}, {"invoices": NOTES.format("invoices")})
        read(shop, source)

        run(source, [schema.format("new"), publish.format("new")])
        shop.ingest(source.change("new.invoices", "c", {"id": 2, "account": 7, "note": None}))
        assert look(shop, source) == {}

        run(source, [schema.format("old"), "insert into old.invoices values (3, 7)", publish.format("old")])
        assert look(shop, source) == {"invoices": ["it came with rows"]}
        paste_snapshots(shop, source)

        source.execute("drop schema acme cascade")
        assert look(shop, source) == {"invoices": ["it was dropped or renamed"]}
        read(shop, source, "--yes")
        assert ([row[0] for row in shop.notes()], look(shop, source)) == ([2, 3], {})


def test_publication_that_left_out_deletes_for_a_time_makes_its_tables_suspect(loaded, source):
    source.execute("alter publication shop set (publish = 'insert, update')")
    source.execute("alter publication shop set (publish = 'insert, update, delete, truncate')")

    assert list(look(loaded, source)) == ["invoices", "lines"]


def test_move_to_another_server_makes_every_table_suspect(loaded, source, postgres):
    url = postgres.create_database(source.name)
    with psycopg.connect(url, autocommit=True) as moved:
        moved.execute(TABLES)

    loaded.cli("check", "--source", url)
    postgres.drop_database(source.name)

    assert suspects(loaded) == {each: ["the source is another server"] for each in ("invoices", "lines")}


def test_failover_makes_every_table_suspect(shop, tmp_path):
    with source_server(tmp_path / "server") as server, streamed_source(server, TABLES) as source:
        declare(shop)
        read(shop, source)
        (tmp_path / "server/cluster/data/standby.signal").touch()
        server.restart(immediate=False)
        source.connection = psycopg.connect(source.owner_url, autocommit=True)
        assert look(shop, source) == {}

        source.execute("select pg_promote()")

        assert look(shop, source) == {
            each: ["the source failed over or was restored"] for each in ("invoices", "lines")
        }
        paste_snapshots(shop, source)
        assert shop.is_healthy()


def test_status_says_in_one_line_that_nothing_compares_a_pipeline_with_no_source_connection(shop):
    line = "Nothing compares this pipeline with its source"
    shop.declare()
    assert shop.cli("status").output.count(line) == 1 and line in Console(shop).get("overview")
    assert shop.is_healthy()

    shop.declare(source_connection="shop_source")
    assert line not in shop.cli("status").output + Console(shop).get("overview")


@pytest.mark.parametrize("is_large", [False, True])
def test_partition_that_came_and_went_between_two_looks_is_found_by_its_rows(loaded, source, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(stranded_rows, "SMALL_BYTES", 0)
    source.execute(CREATE)
    loaded.land(source.line(201))
    run(source, ["drop table lines_c", "select pg_stat_force_next_flush()"])
    assert look(loaded, source) == {}

    loaded.ingest()
    assert look(loaded, source) == {"lines": [stranded_rows.STRANDED]}

    paste_snapshots(loaded, source)
    assert (loaded.notes("lines"), look(loaded, source)) == (source.notes("lines"), {})


def test_failover_to_a_clock_that_is_behind_stays_suspect_until_that_has_passed_the_last_change(
    shop, tmp_path, monkeypatch
):
    with source_server(tmp_path / "server") as server, streamed_source(server, TABLES) as source:
        declare(shop)
        read(shop, source)
        ahead = (time.time_ns() + 3600 * 10**9) // 1000
        row = {"id": 1, "account": 7, "note": "one", "mood": "calm"}
        shop.ingest(event("invoices", row, 1, "u", db=source.name, ts_us=ahead, envelope={"ts_us": ahead}))
        (tmp_path / "server/cluster/data/standby.signal").touch()
        server.restart(immediate=False)
        source.connection = psycopg.connect(source.owner_url, autocommit=True)
        source.execute("select pg_promote()")

        read(shop, source)

        assert CLOCK_BEHIND in look(shop, source)["invoices"]

        def two_hours_on(*arguments):
            return {oid: replace(each, read_at=ahead + 3600 * 10**6) for oid, each in read_facts(*arguments).items()}

        monkeypatch.setattr(source_watch, "read_facts", two_hours_on)
        assert look(shop, source)["invoices"] == ["the source failed over or was restored", "its clock was behind"]
        paste_snapshots(shop, source)
        assert shop.is_healthy()


def test_no_repair_is_promised_while_the_table_does_not_fit_its_declaration(loaded, source):
    declare(loaded, source_connection="source")
    source.execute("alter table invoices rename note to remark")
    assert "invoices" in look(loaded, source)

    output = " ".join(loaded.cli("status").output.split())
    assert "First mend what is wrong at the source" in output and "reconcile repair them" not in output

    source.execute("alter table invoices add note text")
    assert "invoices" in look(loaded, source)
    assert "shop_reconcile repair them" in " ".join(loaded.cli("status").output.split())
