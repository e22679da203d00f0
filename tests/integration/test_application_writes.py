"""Nothing that `init` writes, or `check` or the manual advises, stops the application's own writes."""

import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from kdscdc.source.checking.check_replication import slot_creation
from tests.support.application import ADMINISTRATORS, administered

DOCS = Path(__file__).parents[2] / "docs"
FAILING = "the application's UPDATE and DELETE"
CURVES = "create table curves (id integer primary key, points float8[], note text{}); insert into curves values (1)"
STORED = ", twice integer generated always as (id * 2) stored"
VIRTUAL = ", thrice integer generated always as (id * 3) virtual"
VISITS = """
    create table visits (id integer not null {}) partition by range (id);
    create table visits_1 partition of visits for values from (0) to (10);
    insert into visits values (1)
"""
NEW_PARTITION = "create table visits_2 partition of visits for values from (10) to (20); insert into visits values (11)"


@pytest.fixture(params=ADMINISTRATORS)
def source(declared_source, request):
    with administered(declared_source, ADMINISTRATORS[request.param]) as source:
        source.run("create table accounts (id integer primary key); insert into accounts values (1)")
        yield source


@pytest.fixture
def superuser(declared_source):
    with administered(declared_source, "superuser") as source:
        source.run("create table accounts (id integer primary key); insert into accounts values (1)")
        yield source


def columns(source, table):
    return list(source.source.declared["tables"][table]["columns"])


def virtual_or_stored(source):
    return VIRTUAL if source.version >= 18 else STORED


def test_a_table_with_a_stored_generated_column_keeps_its_large_values_and_its_writes(source):
    source.run(CURVES.format(STORED))

    output = source.prepare()

    assert (source.refusing(), source.errors(), columns(source, "curves")) == (set(), [], ["id", "points", "note"])
    warned = [each.subject for each in source.findings() if "upgrade to PostgreSQL 18" in each.problem]
    assert ("upgrade to PostgreSQL 18" in output, warned) == (
        (True, ["public.curves"]) if source.version < 18 else (False, [])
    )


def test_a_generated_column_that_cannot_be_sent_costs_only_the_columns_that_need_old_rows(source):
    source.run(CURVES.format(virtual_or_stored(source)))
    source.run(f"create table badges (id integer not null unique{virtual_or_stored(source)})")
    source.run(f"create table seats (id integer primary key deferrable{virtual_or_stored(source)})")

    output = source.prepare()

    assert source.refusing() == set()
    assert source.admin.execute("select relreplident from pg_class where relname = 'badges'").fetchone() == ("i",)
    left_out = re.findall(r"Left out public\.(\S+): [^.]*virtual column thrice", output)
    assert left_out == (["seats", "curves.points"] if source.version >= 18 else [])


@pytest.mark.parametrize("key", ["unique", "primary key deferrable"])
def test_a_table_whose_future_partitions_would_have_no_identity_is_left_out(source, key):
    source.run(VISITS.format(key))

    output = source.prepare()
    source.run(NEW_PARTITION)

    assert "Left out public.visits: its future partitions would refuse" in output
    assert (source.refusing(), source.errors()) == (set(), [])


def test_such_a_table_is_an_error_where_it_is_published_before_a_partition_is_added(source):
    source.run(VISITS.format("primary key"))
    source.prepare()
    source.run("""alter table visits drop constraint visits_pkey, add unique (id), replica identity full;
        alter table visits_1 replica identity full""")

    [finding] = source.errors()
    source.follow(finding)
    source.run(NEW_PARTITION)

    assert (f"A new partition will refuse {FAILING}" in finding.problem, source.refusing()) == (True, set())


def test_large_values_under_a_column_list_are_mended_and_the_columns_that_this_sends_are_named(source):
    source.run(CURVES.format(""))
    source.prepare()
    source.run("""alter table curves replica identity default, add password text;
        alter publication kdscdc_shop set table accounts, curves (id, points, note)""")

    [finding] = source.errors()
    source.follow(finding)

    assert ("It then also sends password" in finding.remedy, source.errors()) == (True, [])


def test_a_column_list_that_lacks_a_declared_column_gains_only_that(source):
    source.run("create table users (id integer primary key, name text, password text)")
    source.prepare()
    source.run("alter publication kdscdc_shop set table accounts, users (id)")

    source.follow(*source.errors())

    published = "select attnames::text from pg_publication_tables where tablename = 'users'"
    assert (source.admin.execute(published).fetchone(), source.errors()) == (("{id,name}",), [])


def test_another_publications_column_list_rules_out_the_full_identity(source):
    source.run(CURVES.format("") + "; create publication theirs for table curves (id, note)")

    output = source.prepare()

    assert re.search(r"Left out public.curves.points: [^.]*publication theirs has a column list", output)
    assert (source.refusing(), source.errors()) == (set(), [])


def test_an_identity_that_another_publication_relies_on_is_not_narrowed(source):
    source.run("""
        create table vouchers (id integer primary key, serial text not null unique, account_id integer not null);
        create table uses (id integer primary key, serial text not null references vouchers (serial));
        create publication theirs for table vouchers (id, serial)""")

    source.prepare("--tenant", "accounts.id")

    assert source.admin.execute("select relreplident from pg_class where relname = 'vouchers'").fetchone() == ("d",)
    assert (source.refusing(), source.errors()) == (set(), [])


def test_a_signal_table_with_no_key_still_takes_deletes(source):
    source.run("create table debezium_signal (id text, type text, data text)")

    source.prepare()

    assert (source.refusing(), source.errors()) == (set(), [])


@pytest.mark.parametrize("stop_on_error", [True, False])
def test_nothing_is_published_if_a_table_has_lost_its_identity_since_init(source, stop_on_error):
    source.run(VISITS.format("primary key"))
    source.init()
    source.run("alter table visits_1 replica identity nothing")

    done = source.run_script(stop_on_error)

    made = "select pubname from pg_publication union all select slot_name from pg_replication_slots"
    assert "visits_1" in done.stderr
    assert (source.admin.execute(made).fetchall(), source.refusing()) == ([], set())


def test_a_statement_that_waits_for_a_lock_gives_up_and_the_script_can_be_run_again(source):
    source.run(CURVES.format(""))
    source.init()

    with source.admin.transaction():
        source.admin.execute("select from curves")
        assert "lock timeout" in source.run_script().stderr

    assert (source.run_script().returncode, source.findings()) == (0, [])


def test_the_script_holds_no_table_while_it_waits_for_another(superuser):
    superuser.run("create table a (id integer primary key, x real[]); create table b (like a including all)")
    superuser.init()
    locks = "select relation::regclass::text, granted from pg_locks where mode = 'AccessExclusiveLock' and relation > 0"

    with superuser.admin.transaction(), ThreadPoolExecutor() as pool:
        superuser.admin.execute("select from b")
        script = pool.submit(superuser.run_script)
        while ("b", False) not in (held := superuser.source.owner.execute(locks).fetchall()):
            assert not script.done()

    assert held == [("b", False)]


def test_an_administrator_who_cannot_give_replication_is_told_what_is_left(declared_source):
    with administered(declared_source, "createrole createdb") as source:
        source.run(CURVES.format("") + "; alter table curves enable row level security")
        source.init()

        done = source.run_script()

        assert (done.returncode, source.refusing()) == (0, set())
        assert re.findall("REPLICATION|BYPASSRLS|will make the slot", done.stderr) == [
            "REPLICATION",
            "BYPASSRLS",
            "will make the slot",
        ]
        assert [each.subject for each in source.errors()] == ["Slot kdscdc_shop"]


def test_on_rds_the_connector_gets_its_role_for_replication(source):
    source.source.owner.execute("create role rds_replication; grant rds_replication to admin with admin option")
    try:
        source.prepare()

        assert source.admin.execute("select pg_has_role('kdscdc_shop', 'rds_replication', 'member')").fetchone()[0]
    finally:
        source.source.owner.execute("drop role rds_replication")


def test_a_slot_survives_a_failover_where_the_server_can_do_that(source):
    survives = "select coalesce(to_jsonb(slot) -> 'failover', 'false')::boolean from pg_replication_slots as slot"
    source.prepare()
    written = source.admin.execute(survives).fetchall()
    source.run("select pg_drop_replication_slot('kdscdc_shop')")

    source.follow(*source.findings())

    assert written == source.admin.execute(survives).fetchall() == [(source.version >= 17,)]


def test_a_slot_that_could_survive_a_failover_but_would_not_is_named_with_its_command(source):
    source.prepare()
    source.run("select pg_drop_replication_slot('kdscdc_shop')")
    source.admin.execute("select pg_create_logical_replication_slot('kdscdc_shop', 'pgoutput')")

    findings = source.findings()
    for finding in findings:
        url = source.source.url.replace("reader:", "admin:")
        with psycopg.connect(url, replication="database", autocommit=True) as connection:
            connection.execute(finding.remedy.partition("run: ")[2])

    assert (len(findings), source.findings()) == (source.version >= 17, [])


@contextmanager
def every_standby_synchronous(owner):
    """This server has no standby, so no commit may wait for one."""
    settings = {"synchronous_commit": "local", "synchronous_standby_names": "*"}
    try:
        for name, value in settings.items():
            owner.execute(f"alter system set {name} = '{value}'")
        reload_until(owner, "*")
        yield
    finally:
        for name in settings:
            owner.execute(f"alter system reset {name}")
        reload_until(owner, "")


def reload_until(owner, standbys):
    owner.execute("select pg_reload_conf()")
    while owner.execute("show synchronous_standby_names").fetchone() != (standbys,):
        pass


def test_a_server_whose_commits_would_wait_for_the_connector_is_refused(superuser):
    superuser.init()

    with every_standby_synchronous(superuser.source.owner):
        done, errors = superuser.run_script(), superuser.errors()

    assert (done.returncode, "Commits would wait for the connector" in done.stderr) == (3, True)
    assert "synchronous_standby_names" in [each.subject for each in errors]


@pytest.mark.parametrize("scope", ["all tables", "tables in schema public"])
def test_a_publication_that_takes_in_new_tables_is_named_and_so_is_a_table_that_it_stops(superuser, scope):
    superuser.prepare()
    superuser.run(f"drop publication kdscdc_shop; create publication kdscdc_shop for {scope}")
    superuser.run("select pg_drop_replication_slot('kdscdc_shop')")
    superuser.admin.execute(f"select {slot_creation('kdscdc_shop', superuser.version >= 17)}")
    assert [(each.subject, each.is_error) for each in superuser.findings()] == [("Publication kdscdc_shop", False)]
    superuser.run(f"create table logs (id integer{virtual_or_stored(superuser)});" + VISITS.format(""))
    assert superuser.refusing() == {"logs", "visits_1"}

    errors = superuser.errors()
    for finding in errors:
        superuser.follow(finding)
    superuser.run(NEW_PARTITION)

    assert [each.subject for each in errors] == ["public.logs", "public.visits"]
    assert (superuser.refusing(), superuser.findings()) == (set(), [])


def test_a_publication_of_inserts_is_not_told_to_publish_deletes_of_a_table_with_no_identity(source):
    source.prepare()
    source.run("create table logs (line text); alter publication kdscdc_shop set (publish = 'insert')")
    source.run("alter table accounts add hidden text; alter publication kdscdc_shop set table accounts (id), logs")

    source.follow(*source.errors())
    published = "select attnames::text from pg_publication_tables where tablename = 'accounts'"
    assert source.admin.execute(published).fetchone() == ("{id}",)
    source.run("alter table accounts drop hidden")

    assert (source.refusing(), source.findings()) == (set(), [])


def test_the_manuals_statements_spare_a_table_that_inherits(source):
    source.source.owner.execute("drop role if exists debezium")
    source.run("""create table orders (id integer primary key); create table items (id integer primary key);
        create table old_orders () inherits (orders); insert into old_orders values (1)""")
    pages = (DOCS / "reference" / "debezium.md", DOCS / "how-to" / "mend-missing-rows.md")

    for page in pages:
        source.run(re.search("```sql\n(.*?)```", page.read_text(), re.DOTALL)[1])
    source.run("delete from debezium_signal")

    assert source.refusing() == set()
    source.source.owner.execute("drop owned by debezium; drop role debezium")


def random_table(chance, name, version):
    key = chance.choice(["primary key", "primary key", "unique", "primary key deferrable"])
    extras = [", points real[]", STORED, ", code serial", *[VIRTUAL] * (version >= 18)]
    body = f"id integer not null {key}, note text" + "".join(each for each in extras if chance.random() < 0.4)
    if chance.random() < 0.7:
        return f"create table {name} ({body}); insert into {name} values (1)"
    return f"""
        create table {name} ({body}) partition by range (id);
        create table {name}_a partition of {name} for values from (0) to (10) partition by range (id);
        create table {name}_b partition of {name}_a for values from (0) to (10);
        insert into {name} values (1)"""


def random_change(chance, names, publication):
    name = chance.choice(names)
    part = name + chance.choice(["", "", "_a", "_b"])
    terms = chance.choice(["", "(id)", "(note)", "(id, note)", "where (id > 0)", "where (note > '')"])
    adding = f"alter publication {publication} add table"
    option = ["publish_via_partition_root = false", "publish = 'insert'", "publish_generated_columns = none"]
    return chance.choice(
        [
            *[f"{adding} {part} {terms}"] * 2,
            *[f"alter publication {publication} drop table {name}; {adding} {name} {terms}"] * 3,
            f"alter publication {publication} drop table {name}",
            f"alter publication {publication} set ({chance.choice(option)})",
            f"alter table {part} replica identity {chance.choice(['nothing', 'default', 'full'])}",
            f"alter table {part} replica identity {chance.choice(['nothing', 'default', 'full'])}",
            f"alter table {name} add half integer generated always as (id / 2) {chance.choice(['stored', 'virtual'])}",
            f"create unique index i on {name} (id); alter table {name} replica identity using index i; drop index i",
        ]
    )


def make_random_changes(source, chance, names, publication, count):
    for _ in range(count):
        with suppress(psycopg.Error):  # Many do not fit the table or the version.
            source.admin.execute(random_change(chance, names, publication))


def whole_tables(refusing):
    return {f"public.{name.partition('_')[0]}" for name in refusing}


@pytest.mark.parametrize("seed", range(int(os.environ.get("STRESS_EXAMPLES", 6))))
def test_in_a_random_source_check_names_just_the_tables_that_refuse_writes_and_no_statement_adds_one(source, seed):
    chance, names = random.Random(seed), [f"t{number}" for number in range(10)]
    source.run(";".join(random_table(chance, name, source.version) for name in names))
    source.run("create publication theirs with (publish_via_partition_root = true)")
    make_random_changes(source, chance, names, "theirs", 10)
    refusing_before = source.refusing()

    source.prepare()

    assert source.refusing() <= refusing_before
    assert [each for each in source.errors() if "deferrable" not in each.problem] == []
    make_random_changes(source, chance, names, "kdscdc_shop", 25)
    errors = source.errors()
    named = {each.subject for each in errors if f"refuses {FAILING}" in each.problem}
    declared = {f"public.{name}" for name in source.source.declared["tables"]}
    assert named <= whole_tables(source.refusing())
    assert named >= whole_tables(source.refusing()) & declared

    while mendable := [each for each in source.errors() if "At the source:" in each.remedy]:
        source.follow(finding := chance.choice(mendable))
        assert finding not in source.errors()

    source.admin.execute("drop publication theirs")
    assert source.refusing() == set()
