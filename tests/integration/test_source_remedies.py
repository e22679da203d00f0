"""What `check --source` says of a broken slot, a replaced enum and an unlogged partition, and that it mends them."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import yaml

from tests.integration import test_check_source
from tests.integration.test_check_source import edit, findings, follow
from tests.support.shop import INVOICES
from tests.support.slot_shop import slot_shop  # noqa: F401
from tests.support.source import SHOP

source = test_check_source.source

SLOT = "kdscdc_shop"
REMAKE = (
    f"select pg_drop_replication_slot('{SLOT}')",
    f"select pg_create_logical_replication_slot('{SLOT}', 'pgoutput')",
)


def stream(source):
    options = f"'proto_version', '1', 'publication_names', '{SLOT}'"
    return source.owner.execute(
        f"select from pg_logical_slot_get_binary_changes('{SLOT}', null, null, {options})"
    ).rowcount


@pytest.fixture
def loaded(source, database_url):
    source.run("insert into accounts values (1); insert into orders (id, account_id, mood) values (1, 1, 'sad')")
    shop = source.warehouse(database_url)
    with shop.connection:
        reload(shop, source)
        yield shop


def reload(shop, source):
    for command in (("db", "upgrade"), ("snapshot", "--source", source.url, "--grace", 0)):
        done = shop.cli(*command)
        assert done.code == 0, done.output


@pytest.mark.parametrize("by_hand", [False, True])
def test_stream_reads_on_after_the_remedy_for_a_dropped_publication(source, by_hand):
    source.run(f"drop publication {SLOT}")
    source.run("insert into accounts values (1)")
    [finding] = findings(source)
    if by_hand:
        source.run(finding.remedy.partition("At the source:")[2].partition("select pg_drop")[0])
        [finding] = findings(source)
        assert ("older than publication" in finding.problem, source.check().code) == (True, 1)

    follow(source, finding)
    source.run("insert into accounts values (2)")

    assert stream(source) and findings(source) == []


def test_slot_that_was_made_while_a_transaction_was_open_is_not_taken_for_an_old_one(declared_source):
    declared_source.run(test_check_source.SCHEMA)
    url = declared_source.server.url(declared_source.database)
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as application:
        application.execute("select pg_current_xact_id()")
        setup = pool.submit(declared_source.prepare, "--tenant", "accounts.id")
        while not (setup.done() or application.execute("select from pg_replication_slots").rowcount):
            time.sleep(0.05)
        application.commit()
        setup.result()

    assert findings(declared_source) == []


def test_unlogged_partition_is_mended_by_its_remedy(source):
    source.run("create unlogged table visits_2 partition of visits for values from (10) to (20)")

    [finding] = findings(source)
    follow(source, finding)

    assert "blocks its reads and writes" in finding.remedy and findings(source) == []


def test_reordered_enum_is_unhealthy_until_it_is_declared_as_the_remedy_says(source, loaded):
    source.run(
        "alter type mood rename to old; create type mood as enum ('happy', 'sad');"
        "alter table orders alter mood type mood using mood::text::mood"
    )
    [finding] = findings(source)
    assert '`mood_2: ["happy", "sad"]`' in finding.remedy and "`enum mood_2`" in finding.remedy

    declared = source.declared | {"enums": {"mood": ["happy", "sad"]}}
    source.pipeline_file.write_text(yaml.safe_dump(declared, sort_keys=False))
    for command in (("status",), ("verify", "--source", source.url)):
        done = loaded.cli(*command)
        assert done.code and "differ from the warehouse" in done.output

    source.pipeline_file.write_text(yaml.safe_dump(declared | {"enums": {"mood_2": ["happy", "sad"]}}, sort_keys=False))
    edit(source, "enum mood", "enum mood_2")
    reload(loaded, source)
    assert findings(source) == []
    assert loaded.column(f"select mood > 'happy' from staging.{loaded.pipeline.tables['orders'].staging}") == [True]


@pytest.mark.parametrize("looks_between", [False, True])
def test_slot_that_is_made_again_makes_tables_suspect_and_one_that_reads_on_does_not(source, loaded, looks_between):
    def look():
        return loaded.cli("check", "--source", source.url)

    source.run("insert into accounts values (2)")
    assert look().code == 0
    if not looks_between:
        assert stream(source) and look().code == 0

    source.owner.execute(REMAKE[0])
    source.run("insert into accounts values (3)")
    if looks_between:
        look()
    source.owner.execute(REMAKE[1])

    assert look().code == 1 and f"slot {SLOT}" in loaded.cli("status").output
    reload(loaded, source)
    assert look().code == 0


def test_the_remedy_for_a_column_that_lost_its_whole_numbers_needs_no_discard(slot_shop):  # noqa: F811
    tables = {"invoices": INVOICES | {"columns": INVOICES["columns"] | {"size": "integer"}}}
    targets = {"sizes": "select id, tenant_id, size from invoices"}
    shop = slot_shop.start(f"{SHOP}; alter table invoices add size integer", tables, targets)
    shop.source.execute("insert into invoices (id, account, size) values (1, 7, 1), (2, 7, 2)")
    shop.run("snapshot")
    shop.source.execute("alter table invoices alter size type numeric(6, 2) using size / 2.0")
    remedy = "Declare `size: numeric(6, 2)`. Then run `kdscdc db upgrade --source URL`"
    assert remedy in " ".join(shop.cli("check", "--source", shop.source.url).output.split())

    tables["invoices"]["columns"]["size"] = "numeric(6, 2)"
    shop.write(tables, targets)
    assert "try `kdscdc db upgrade --source URL`" in " ".join(shop.cli("db", "upgrade").output.split())
    shop.run("db", "upgrade")

    assert (shop.column("select size from curated.sizes order by id"), shop.is_healthy()) == ([0.5, 1], True)
