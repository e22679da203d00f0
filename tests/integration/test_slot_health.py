"""A slot that is large, lost, gone, or read by someone else, and what mends it."""

import json
import shutil

import psycopg2
import psycopg2.extras
import pytest

from kdscdc.db.runs import Run
from kdscdc.inspection.health import slots
from kdscdc.intake.landing import land
from kdscdc.intake.transport import BatchLimits
from kdscdc.settings import shipped_project
from tests.support.dag_runs import DagRuns
from tests.support.slot_shop import slot_shop  # noqa: F401
from tests.support.source import PASSWORD
from tests.support.stack import eventually

TAKE_ALL = "pg_logical_slot_get_binary_changes(%s, null, null, 'proto_version', '1', 'publication_names', 'shop')"


@pytest.fixture
def shop(slot_shop):  # noqa: F811
    """Loaded and followed, with a change that waits in the slot."""
    slot_shop.start(source_connection="source").source.execute("insert into invoices values (1, 7, 'a'), (2, 7, 'b')")
    slot_shop.run("snapshot")
    slot_shop.pull()
    slot_shop.source.execute("update invoices set note = 'missed' where id = 1; delete from invoices where id = 2")
    return slot_shop


def status(shop):
    return shop.cli("status").output


def slot_names(shop):
    query = "select slot_name from pg_replication_slots where database = current_database()"
    return [name for (name,) in shop.source.execute(query)]


def lose(shop):
    execute = shop.source.execute
    execute("alter system set max_slot_wal_keep_size = 0")
    try:
        execute("select pg_reload_conf()")
        while not shop.at_slot("pg_replication_slots where slot_name = %s and wal_status = 'lost'"):
            execute("select pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
            execute("checkpoint")
    finally:
        execute("alter system reset max_slot_wal_keep_size")
        execute("select pg_reload_conf()")


def assert_follows_again(shop):
    shop.source.execute("insert into invoices values (3, 8, 'later')")
    shop.pull()
    assert shop.notes() == [(1, 7, "missed"), (3, 8, "later")]
    assert shop.is_healthy(), status(shop)


def test_a_value_that_a_change_lacks_is_unhealthy_at_once(shop):
    shop.source.execute("alter table invoices rename note to remark; update invoices set account = 8")
    shop.pull()

    assert "lack a column's value" in shop.cli("status").output and not shop.is_healthy()


def test_status_shows_the_held_log_and_is_unhealthy_when_that_is_much(shop, monkeypatch):
    shop.source.execute("create table other as select repeat('x', 1000) from generate_series(1, 3000)")
    shop.run("check")
    held = json.loads(shop.cli("status", "--json").stdout)["pipelines"]["shop"]["slot"]["held_bytes"]
    assert held > 3_000_000 and f"holds {held / 2**20:.0f} MiB" in status(shop) and shop.is_healthy()
    monkeypatch.setattr(slots, "MOST_HELD_BYTES", 2**20)
    assert "fills the source's disk" in status(shop) and not shop.is_healthy()


@pytest.mark.parametrize(("harm", "said"), [(lose, "is lost"), (lambda shop: shop.drop_slot(), "does not exist")])
def test_snapshot_makes_a_lost_or_dropped_slot_anew_and_mends_the_rows(shop, harm, said):
    harm(shop)
    failed = shop.cli("ingest", "--source", shop.source.url)
    assert failed.code == 1 and said in failed.output
    assert said in status(shop) and "`kdscdc snapshot" in status(shop) and not shop.is_healthy()
    shop.run("snapshot")
    assert_follows_again(shop)


@pytest.mark.parametrize("how", ["read", "made again"])
def test_changes_that_passed_the_slot_unread_are_unhealthy_until_a_snapshot(shop, how):
    shop.at_slot(TAKE_ALL) if how == "read" else (shop.drop_slot(), shop.make_slot())
    failed = shop.cli("ingest", "--source", shop.source.url)
    assert failed.code == 1 and "someone else read it" in failed.output and "`kdscdc snapshot" in failed.output
    assert "someone else read it" in status(shop) and not shop.is_healthy()
    shop.cli("check", "--source", shop.source.url)
    assert "passed slot" in status(shop) and not shop.is_healthy()
    assert shop.cli("ingest", "--source", shop.source.url).code == 1
    shop.run("snapshot")
    assert_follows_again(shop)


def test_slot_that_someone_else_is_reading_is_refused(shop, monkeypatch):
    monkeypatch.setattr("kdscdc.intake.slot._RELEASE_SECONDS", 0.1)
    shop.at_slot(TAKE_ALL.replace("get", "peek"))
    other = psycopg2.connect(shop.source.url, connection_factory=psycopg2.extras.LogicalReplicationConnection)
    try:
        other.cursor().start_replication(shop.slot, options={"proto_version": "1", "publication_names": "shop"})
        assert "read by someone else" in shop.cli("ingest", "--source", shop.source.url).output
        assert "read by someone else" in status(shop) and not shop.is_healthy()
    finally:
        other.close()
    assert_follows_again(shop)


def test_reader_that_ends_inside_a_transaction_after_a_quiet_stretch_is_not_taken_for_someone_else(shop):
    shop.pull()
    execute = shop.source.execute

    def has_passed(column, lsn):
        query = f"select from pg_stat_replication where usename = %s and {column} >= %s::pg_lsn"
        return execute(query, shop.slot, lsn).rowcount

    with shop.opened() as slot:
        execute("create table other as select generate_series(1, 1000)")
        [(quiet,)] = execute("select pg_current_wal_flush_lsn()")
        waits = "select from pg_stat_activity where usename = %s and wait_event ilike 'WalSenderWaitForWal'"
        eventually(lambda: has_passed("sent_lsn", quiet) and execute(waits, shop.slot).rowcount)
        execute("insert into invoices select n, 7, 'large' from generate_series(10, 20) as n")
        land(shop.warehouse, slot.queue, slot.receive(BatchLimits(messages=3)), Run())
        slot.acknowledge()
        eventually(lambda: has_passed("flush_lsn", quiet))
    shop.pull()

    assert shop.value("select skipped_at from cdc.slots") is None
    assert shop.is_equal() and shop.is_healthy()


def test_snapshot_makes_no_slot_where_the_pipeline_only_had_a_temporary_one(slot_shop):  # noqa: F811
    slot_shop.start().drop_slot()
    with slot_shop.opened(temporary=True):
        pass
    while slot_names(slot_shop):
        pass
    slot_shop.run("snapshot")
    assert slot_names(slot_shop) == []


def test_reconcile_dag_renews_the_slot_and_the_live_dag_lands_from_it(shop, tmp_path):
    project = shop.settings["project_dir"]
    (project / "dags").mkdir()
    shutil.copy(shipped_project() / "dags" / "kds.py", project / "dags" / "shop.py")
    prelude = f"import os; os.environ.update(KDSCDC_PROJECT_DIR={str(project)!r}, KDSCDC_POLL_SECONDS='1')\n"
    prelude += "from kdscdc.inspection import source_comparison; source_comparison.usual_grace = lambda _: 0\n"
    connections = {"kdscdc_warehouse": shop.url, "source": shop.source.url}
    runs = DagRuns(tmp_path / "airflow", project / "dags", connections, prelude)
    shop.drop_slot()
    states, printed = runs.run("shop_reconcile")
    assert states == dict.fromkeys(("check", "compare", "repair"), "success"), printed[-3000:]
    assert shop.notes() == [(1, 7, "missed")]
    shop.source.execute("insert into invoices values (3, 8, 'later')")
    states, landed = runs.run("shop_micro_batch")
    assert states["land"] == "success" and shop.is_equal() and shop.is_healthy()
    assert PASSWORD not in printed + landed
