"""`init --view`, and SELECTs in the source's own words. Each target is compared with the source's own answer."""

from collections import Counter

import pytest
from psycopg.sql import Identifier

SCHEMA = """
create extension citext;
create schema sales;
create type mood as enum ('sad', 'ok', 'happy');
create type sales.mood as enum ('happy', 'ok', 'sad');
create type "Order State" as enum ('open', 'paid');
create type object as enum ('small', 'large');
create domain price as numeric(8, 1) check (value >= 0);
create domain sales.code as varchar(2);
create domain second as timestamp(0) with time zone;
create domain feelings as mood[];
create table accounts (id integer primary key, api_token text);
create table orders (
    id integer primary key, account_id integer not null references accounts, mood mood, other sales.mood,
    state "Order State", note varchar(20), email citext, total numeric(8, 2), placed_at timestamptz,
    twice numeric(8, 1) generated always as (total * 2) stored
);
create table items (id integer primary key, order_id integer not null references orders, tenant_id integer);
create table unread (id integer primary key);
create foreign data wrapper elsewhere; create server far foreign data wrapper elsewhere;
create foreign table logs (line text) server far;
insert into accounts values (7), (8);
insert into orders values
    (1, 7, 'sad', 'sad', 'open', 'small', 'A@b.c', 1.26, '2030-01-01 00:00:00.7Z'),
    (2, 8, 'happy', 'happy', 'paid', 'large', 'x@y.z', 20, '2030-02-01Z');
insert into items values (1, 1, 70), (2, 1, 71), (3, 2, 80);
"""
CHANGES = """
update orders set mood = 'ok', other = 'ok', total = 3.33 where id = 1;
insert into orders (id, account_id, mood, note, email) values (3, 7, 'happy', 'large', 'a@B.C');
insert into items values (4, 3, 72);
delete from items where id = 3;
"""
TENANT = ("--tenant", "accounts.id")


@pytest.fixture
def source(declared_source):
    declared_source.run(SCHEMA)
    return declared_source


def files(source):
    return {path.name: path.read_text() for path in (source.project / "include" / "sql" / "shop").iterdir()}


def assert_targets_follow(source, database_url, selects):
    """Each target has the rows that its SELECT gives at the source, before and after changes."""
    shop = source.warehouse(database_url)
    with shop.connection:
        for command in (["check"], ["db", "upgrade"]):
            done = shop.cli(*command)
            assert done.code == 0, done.output
        for changes in ("select", CHANGES):
            source.run(changes)
            done = shop.cli("snapshot", "--source", source.url)
            assert done.code == 0, done.output
            for target, select in selects.items():
                columns = [Identifier(each.name).as_string() for each in source.owner.execute(select).description]
                query = f"select {', '.join(f'{each}::text' for each in columns)} from "
                source.owner.execute("set timezone = 'UTC'")
                theirs = Counter(source.owner.execute(f"{query} ({select}) as q"))
                assert theirs
                assert Counter(shop.rows(f'{query} curated."{target}"')) == theirs, target


def test_casts_to_enums_and_domains_mean_what_they_do_at_the_source(source, database_url):
    conditions = [
        "mood > 'sad'::mood and other < 'sad'::sales.mood",
        "mood = any (array['ok'::public.mood, cast('happy' as MOOD)]) and mood <> mood 'sad'",
        f"mood = any ('{{ok}}'::{source.database}.public.mood[]) or mood = any ('{{sad}}'::feelings)",
        """state > 'open'::"Order State" or state = public."Order State" 'open'""",
        "total::price",
        "cast(note as sales.code)",
        "placed_at::second",
        "(select x.m > 'sad' from jsonb_to_record(jsonb_build_object('m', mood)) as x (m mood))",
        "(email OPERATOR(public.=) 'a@b.c'::public.citext)",
        "(select mood from (select note as mood) as mood) || '::mood'",
    ]
    outputs = ", ".join(f"{each} as c{number}" for number, each in enumerate(conditions))
    select = f"select id, account_id, {outputs} from {source.database}.public.orders"
    source.init(*TENANT)
    (source.project / "include" / "sql" / "shop" / "casts.sql").write_text(select)

    assert_targets_follow(source, database_url, {"casts": select})


def test_all_views_become_targets_that_follow_the_source(source, database_url):
    source.run("""
        create view sized as select id, account_id, note::object > 'small' as is_large from orders
            where note in ('small', 'large') and email ilike '%@%' and state is distinct from 'paid';
        comment on view sized is 'Orders: by "size"';
        create materialized view monthly as
            select account_id, date_trunc('month', placed_at) as month, sum(total) from orders group by 1, 2;
        create view sales.orders (number, account_id, doubled) as select id, account_id, twice from public.orders;
        create view "Large orders" as select number, account_id from sales.orders where doubled > 5;
        create view "order" as select id as "100%" from items;
        create view lines as select i.id, i.tenant_id as own, o.mood from items i join orders o on o.id = i.order_id;
    """)

    done = source.init(*TENANT, "--view", "*")

    assert set(source.declared["tables"]) == {"accounts", "orders", "items", "unread"}, done.output
    assert source.warehouse(database_url).pipeline.targets["sized"].description == 'Orders: by "size"'
    views = {"sized": "sized", "sales_orders": "sales.orders", "Large_orders": '"Large orders"', "lines": "lines"}
    selects = {target: f"table {view}" for target, view in views.items()} | {"order": 'table "order"'}
    [(selects["monthly"],)] = source.owner.execute("select rtrim(pg_get_viewdef('monthly'), ';')")
    assert_targets_follow(source, database_url, selects)


def test_named_view_brings_the_tables_that_it_reads_and_its_views_unstored(source, database_url):
    source.run("""
        create view sales.glad as select id, account_id from orders where mood > 'sad';
        create view glad_items as select i.id, g.account_id from items i join sales.glad g on g.id = i.order_id;
        create view not_chosen as select id from unread;
    """)

    source.init(*TENANT, "--view", "glad_items")

    assert set(source.declared["tables"]) == {"orders", "items"}
    assert files(source).keys() == {"glad.sql", "glad.yaml", "glad_items.sql"}
    assert files(source)["glad.yaml"] == "stored: false\n"
    assert_targets_follow(source, database_url, {"glad_items": "table glad_items"})


def test_whole_row_has_the_sources_generated_and_renamed_columns(source, database_url):
    source.run("""
        create table sizes (id int primary key, source_database text, twice int generated always as (id * 2) stored);
        insert into sizes values (1, 'theirs');
        create view whole as select to_jsonb(s) from sizes as s;
    """)

    source.init("--view", "whole")

    assert_targets_follow(source, database_url, {"whole": "table whole"})


def test_view_that_cannot_be_computed_is_left_out_with_its_reason_and_so_are_its_readers(source):
    source.run("""
        create view lines as select line from logs;
        create view long_lines as select * from lines where length(line) > 9;
        create view tokens as select id, api_token from accounts;
        create view sessions as select pid from pg_stat_activity;
        create view versions as select id, xmin::text from orders;
    """)

    output = source.init(*TENANT, "--view", "*").output

    reasons = [
        "lines: it reads public.logs, which is left out",
        "long_lines: it reads public.lines, which is left out",
        "tokens: it reads public.accounts.api_token, which looks like a secret. To take it anyway, move that from "
        "excluded_columns to columns, and paste the view's SELECT into a file",
        "sessions: it reads PostgreSQL's own catalog",
        "versions: it reads the system column xmin",
    ]
    assert ([each for each in reasons if f"Left out public.{each}" not in output], files(source)) == ([], {})


def test_views_that_need_a_person_are_named_first(source):
    source.run("""
        create function shout(text) returns text immutable return upper($1);
        create view shouted as select id, shout(note) from orders;
        create view everyone as select mood, count(*) from orders group by mood;
        create view whole as select id, to_jsonb(a) from accounts as a;
    """)

    choices, _ = source.init(*TENANT, "--view", "*").output.split("\n\n")

    assert "call functions that the warehouse must have too: shouted." in choices
    assert "mix tenants, and are not written until you choose: everyone." in choices
    assert "may lack columns here: whole." in choices
    assert "-- It calls shout," in files(source)["shouted.sql"]


def test_name_of_no_view_is_refused_and_nothing_is_written(source):
    done = source.init("--view", "orders")

    assert (done.code, "The source has no view orders." in done.output, source.project.exists()) == (1, True, False)


def test_init_prints_few_lines_for_a_large_schema_and_the_file_has_every_choice(source):
    for number in range(30):
        source.run(f"""
            create table nullable_{number} (id int primary key, account_id int references accounts, password text);
            create table shared_{number} (id integer primary key, bits varbit);
            create table keyless_{number} (id integer);
            create view view_{number} as table shared_{number};
        """)

    lines = source.init(*TENANT).output.splitlines()

    assert len(lines) <= 24
    assert "all tenants share them: shared_0, shared_1, shared_10, shared_11, shared_12 and 26 more" in lines[1]
    comments = source.pipeline_file.read_text()
    wanted = ("has no tenant", "all tenants share it", "look like secrets", "varbit's length", "no primary key")
    assert [comments.count(each) for each in wanted] == [30, 31, 31, 30, 30]
