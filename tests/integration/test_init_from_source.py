"""`init --source`, as a role that has nothing but SELECT."""

import json
import os
import random
import re
import subprocess
import sys

import pytest

from kdscdc.local.airflow_settings import read_airflow_settings
from tests.support import captures
from tests.support.declared_source import AWKWARD, PASSWORD
from tests.support.warehouse import run_command

TENANT = ("--tenant", "accounts.id")
ACCOUNTS = "create table accounts (id integer primary key);"


@pytest.fixture
def source(declared_source):
    return declared_source


@pytest.fixture
def awkward(source):
    source.run((AWKWARD / "schema.sql").read_text())
    return source


def routes(source):
    return {name: table.get("route") for name, table in source.declared["tables"].items()}


@pytest.mark.parametrize("seed", [None, 1], ids=["in order", "shuffled"])
def test_real_debezium_with_the_written_settings_makes_staging_equal_the_source(awkward, database_url, seed):
    awkward.prepare(*TENANT)
    assert awkward.check().code == 0
    recorded = dict(line.split("=", 1) for line in (AWKWARD / "connector.properties").read_text().splitlines())
    written = awkward.properties().items()
    assert {name: value for name, value in written if name.startswith(("debezium.so", "debezium.fo"))} == recorded | {
        name: value for name, value in written if ".database." in name
    }
    awkward.run((AWKWARD / "changes.sql").read_text())
    bodies = captures.lines(AWKWARD / "events.jsonl.gz")
    if seed:
        random.Random(seed).shuffle(bodies)
    shop = awkward.warehouse(database_url)

    with shop.connection:
        assert [shop.cli(*command).code for command in (["check"], ["db", "upgrade"])] == [0, 0]
        shop.ingest(*bodies, batch_size=seed and 3)

        # A timetz is stored as the time in UTC.
        assert awkward.differences(shop).keys() == {"kinds.a_timetz"}
        assert shop.cli("status").code == 0
        tenants = {
            table: shop.column(f"select _store from staging.shop_{table} where _state = 'live' order by id")
            for table in ("a_b", "members", "bookings", "receipts", "redemptions", "refunds")
        }
    assert tenants == {
        "a_b": [8, 8],
        "members": [7, 7],
        "bookings": [7],
        "receipts": [7, 7],
        "redemptions": [8],
        "refunds": [8],
    }


def test_routes_follow_foreign_keys_and_prefer_those_that_lose_no_row(awkward):
    assert awkward.init(*TENANT).code == 0

    found = routes(awkward)
    assert found["accounts"] == {"tenant": "id"}
    assert found["people"] == found["events"] == {"tenant": "account_id"}
    assert found["refunds"] == found["remarks"] == found["sales_orders"] == {"parent": "orders", "link": "order_id"}
    assert found["a_b"] == {"parent": "Order_Lines", "link": ["Order", "line"]}
    assert found["redemptions"] == {"parent": "vouchers", "link": "serial"}
    assert found["countries"] is None
    text = awkward.pipeline_file.read_text()
    assert (
        "# Routed by order_id to public.orders. It could also be routed by person_id to public.people.\n  hand" in text
    )
    assert re.search("# A row with null in order_id has no tenant, and is hidden.*\n  remarks:", text)


def test_foreign_key_with_the_tenant_in_it_is_a_link_only_if_the_rest_is_the_parents_key(source):
    source.run(f"""{ACCOUNTS}
        create table posts (id integer primary key, account_id integer not null references accounts,
            unique (id, account_id));
        create table tags (id integer, account_id integer references accounts, primary key (id, account_id));
        create table votes (id integer primary key, account_id integer not null references accounts,
            post integer not null, foreign key (post, account_id) references posts (id, account_id),
            tag integer not null, foreign key (tag, account_id) references tags (id, account_id));
    """)

    assert source.init(*TENANT).code == 0

    assert source.declared["tables"]["votes"]["links"] == ["post"]


def test_each_table_that_is_left_out_is_named_with_its_reason(awkward):
    awkward.owner.execute("revoke select on countries, cats from reader")

    output, comments = awkward.init(*TENANT).output, awkward.pipeline_file.read_text()

    reasons = {
        "logs": "it has no primary key",
        "scratch": "it is unlogged",
        "animals": "a SELECT from it also reads public.cats",
        "readings": "it reaches the tenant only through public.gauges",
        "countries": "this role may not read it",
        "kinds.x_twice": "it is generated",
        "kinds.x_pair": "its type pair cannot be declared",
    }
    assert [name for name, why in reasons.items() if f"Left out public.{name}: {why}" not in comments] == []
    assert [name for name in (*reasons, "order_view") if f"public.{name}" not in output] == []
    assert not awkward.declared["tables"].keys() & {*reasons, "visits_eu"}


def test_tables_can_be_named_as_at_the_source(awkward, database_url):
    awkward.init(*TENANT)
    shop = awkward.warehouse(database_url)
    shop.connection.close()

    inputs = shop.pipeline.inputs
    assert inputs["orders"].aliases == {(None, "orders"), ("public", "orders")}
    assert inputs["sales_orders"].aliases == {(None, "sales_orders"), ("sales", "orders")}
    assert inputs["a_b"].aliases == {(None, "a_b"), (None, "a.b"), ("Odd.Schema", "a.b")}


def test_chosen_tables_bring_the_parents_that_lead_to_their_tenant(awkward):
    done = awkward.prepare(*TENANT, "--table", "sales.*", "--table", "COUNTRIES")

    assert list(awkward.declared["tables"]) == ["countries", "orders", "sales_orders"]
    assert "Left out" not in done.output
    assert awkward.check().code == 0


def test_a_column_that_refers_to_the_tenant_names_the_same_tenant(awkward):
    awkward.init("--tenant", "public.orders.account_id")

    assert routes(awkward)["accounts"] == {"tenant": "id"}
    assert routes(awkward)["people"] == {"tenant": "account_id"}


def test_a_table_that_cannot_reach_its_tenant_is_never_shared(source):
    source.run(f"""{ACCOUNTS}
        create table orders (id integer primary key, account_id integer not null references accounts, code text unique);
        create table notes (id integer primary key, code text not null references orders (code));
        create table replies (id integer primary key, note integer not null references notes);
        create table lines (id integer primary key, order_id integer not null references orders);
        create table old_lines (primary key (id)) inherits (lines)""")

    output = source.init(*TENANT).output

    assert routes(source).keys() == {"accounts", "orders", "lines", "old_lines"}
    assert routes(source)["old_lines"] == {"parent": "orders", "link": "order_id"}
    assert "Left out public.notes: it reaches the tenant only through public.orders" in output


def test_a_case_insensitive_tenant_is_taken_from_its_own_table(source, database_url):
    source.run("""create extension citext; create table accounts (id citext primary key);
        create table orders (id integer primary key, tenant_id citext not null references accounts)""")

    source.prepare(*TENANT)

    assert routes(source)["orders"] == {"parent": "accounts", "link": "own_tenant_id"}
    shop = source.warehouse(database_url)
    with shop.connection:
        assert shop.cli("check", "--source", source.url).code == 0


def test_names_stay_text_in_every_written_file(source, database_url):
    name = "x\n'; drop table accounts; -- {{ a }} ${b}, \\ %s \u2028 #"
    source.run(f"""{ACCOUNTS} create type "{name}e" as enum ('null', '1', 'a, b]', E'a\\nb', '');
        create table "{name}" ("{name}" integer not null unique, "null" "{name}e", "{name}p" circle);
        create view "{name}v" as select 1""")

    source.prepare()

    shop = source.warehouse(database_url)
    with shop.connection:
        assert shop.cli("check", "--source", source.url).code == 0
    [table] = [each for each in shop.pipeline.tables.values() if each.source_table == name]
    assert (table.key, table.columns["null"].labels) == ((name,), ("null", "1", "a, b]", "a\nb", ""))
    assert source.properties()["debezium.source.table.include.list"].count(",") == 2


def test_the_written_project_gives_its_dags_and_holds_no_password(awkward, tmp_path):
    output = awkward.init(*TENANT).output

    written = [path.read_text() for path in awkward.project.rglob("*") if path.is_file()]
    assert len(written) == 7
    assert PASSWORD not in "".join([output, *written])
    assert "kdscdc_warehouse" in [each.connection_id for each in read_airflow_settings(awkward.project).connections]
    parse = (
        "import json, sys; from airflow.dag_processing.dagbag import DagBag; bag = DagBag(sys.argv[1]); "
        "print(json.dumps([bag.import_errors, list(bag.dags)]))"
    )
    dags = str(awkward.project / "dags")
    env = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false", "AIRFLOW__CORE__DAGS_FOLDER": dags}
    parsed = subprocess.run([sys.executable, "-c", parse, dags], env=os.environ | env, capture_output=True, check=True)
    errors, dag_ids = json.loads(parsed.stdout.splitlines()[-1])
    assert errors == {}
    assert "shop_micro_batch" in dag_ids


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--tenant", "accounts"], "Give it as TABLE.COLUMN"),
        (["--tenant", "nothing.id"], "The source has no table nothing"),
        (["--tenant", "accounts.nothing"], "It has: id, parent_id"),
        (["--tenant", "curves.points"], "cannot name the tenant"),
        (["--tenant", "logs.account_id"], "it has no primary key"),
        (["--table", "order_view"], "no table that can be declared"),
        (["--source", f"mysql://reader:{PASSWORD}@127.0.0.1/shop"], "A mysql source is not read yet"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(awkward, options, error):
    done = awkward.init(*options)

    assert (done.code, error in done.output, PASSWORD in done.output) == (1, True, False), done.output
    assert not awkward.project.exists()


def test_a_tenant_without_a_source_is_refused(tmp_path):
    done = run_command("init", tmp_path / "project", "--pipeline", "shop", *TENANT, env={})

    assert (done.code, "Give --source too" in done.output) == (1, True)
