"""A standby is promoted that lacks changes which the slot has already sent."""

import shutil
import signal
import time

import psycopg
import pytest

from kdscdc.inspection import source_comparison
from kdscdc.intake.slot_states import renew_slot
from kdscdc.local.postgres import running_postgres
from kdscdc.source.connection import open_source
from tests.support.slot_shop import SlotShop
from tests.support.source import SourceDatabase

LOGICAL = {"wal_level": "logical", "hot_standby_feedback": "on"}


def until(probe):
    deadline = time.monotonic() + 60
    while not probe():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def copy_as_standby(primary, folder, copy):
    primary.service.stop()
    (copy / "cluster").mkdir(parents=True)
    shutil.copytree(folder / "cluster" / "data", copy / "cluster" / "data")
    shutil.copy(folder / "password", copy)
    (copy / "cluster" / "data" / "standby.signal").touch()
    owner = (folder / "cluster").stat()
    for path in (copy / "cluster", *(copy / "cluster").rglob("*")):
        shutil.chown(path, owner.st_uid, owner.st_gid)
    primary.start()
    return LOGICAL | {"primary_conninfo": primary.url("postgres"), "primary_slot_name": "standby"}


def catch_up(shop, standby, with_slot):
    def has_caught_up():
        # A slot is copied only once it needs nothing that the standby lacks, so it must be read past such a record.
        shop.source.execute("checkpoint")
        shop.pull()
        [(end,)] = shop.source.execute("select pg_current_wal_lsn()")
        until(lambda: there.execute("select where pg_last_wal_replay_lsn() >= %s::pg_lsn", (end,)).rowcount)
        if with_slot:
            there.execute("select pg_sync_replication_slots()")
        return not with_slot or there.execute("select from pg_replication_slots where not temporary").rowcount

    with psycopg.connect(standby.url("postgres"), autocommit=True) as there:
        until(has_caught_up)


@pytest.mark.parametrize("survives", [False, True])
def test_failover_ends_equal_after_the_comparison_that_it_starts(database_url, tmp_path, monkeypatch, survives):
    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 0)
    with running_postgres(tmp_path / "primary", durable=False, options=LOGICAL) as primary:
        with psycopg.connect(primary.url("postgres")) as admin:
            if survives and admin.info.server_version < 170000:
                pytest.skip("A slot survives a failover only from PostgreSQL 17 on.")
        options = copy_as_standby(primary, tmp_path / "primary", tmp_path / "standby")
        shop = SlotShop(database_url, tmp_path, source := SourceDatabase(primary))
        source.execute("select pg_create_physical_replication_slot('standby', true)")
        with running_postgres(tmp_path / "standby", durable=False, options=options) as standby, shop.connection:
            until(lambda: source.execute("select from pg_replication_slots where xmin is not null").rowcount)
            shop.start(source_connection="source")
            if survives:
                shop.drop_slot()
                source.execute("select pg_create_logical_replication_slot(%s, 'pgoutput', failover => true)", shop.slot)
            source.execute("insert into invoices values (1, 7, 'kept'), (2, 7, 'kept')")
            shop.run("snapshot")
            catch_up(shop, standby, survives)

            standby.service.stop()
            source.execute("insert into invoices select n, 7, 'taken back' from generate_series(3, 5) as n")
            source.execute("update invoices set note = 'taken back' where id = 1; delete from invoices where id = 2")
            source.execute("create table filler as select generate_series(1, 20000)")
            source.execute("update invoices set note = 'taken back again' where id = 1")
            shop.pull()
            source.connection.close()
            primary.service.stop(by=signal.SIGQUIT)
            standby.start()
            source.url = source.url.replace(f":{primary.port}/", f":{standby.port}/")
            with psycopg.connect(standby.url(source.name), autocommit=True) as source.connection:
                source.execute("select pg_promote()")
                source.execute("insert into invoices values (3, 8, 'of the new primary')")
                assert (shop.cli("ingest", "--source", source.url).code == 0) is survives

                # The health DAG's look, and then the steps of the reconcile DAG that it starts.
                shop.cli("check", "--source", source.url)
                assert "failed over" in shop.cli("status").output and not shop.is_healthy()
                if not survives:
                    assert "may be an old copy" in shop.cli("snapshot", "--source", source.url).output
                    assert not source.execute("select from pg_replication_slots").rowcount
                with open_source(source.url) as connection:
                    renew_slot(shop.warehouse, connection)
                shop.run("snapshot")
                assert shop.is_equal()
                source.execute("update invoices set note = 'streamed' where id = 1")
                shop.pull()
                assert shop.notes() == [(1, 7, "streamed"), (2, 7, "kept"), (3, 8, "of the new primary")]
                assert shop.is_healthy(), shop.cli("status").output
