"""A file's full batches are staged together while they land, and the targets wait for the last."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from more_itertools import chunked

from kdscdc import flow
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.errors import KdscdcError
from kdscdc.intake import at_hand
from kdscdc.intake.transport import BatchLimits
from kdscdc.staging.stage import stage_at_hand
from tests.support import captures
from tests.support.events import order
from tests.support.stack import eventually

FULL = 150
ORDERS = [order(f"order {lsn}", lsn) for lsn in range(10, 10 + FULL)]


@pytest.fixture
def spare(kds, monkeypatch):
    monkeypatch.setattr(BatchLimits, "messages", FULL)
    monkeypatch.setattr(at_hand, "AT_HAND_MESSAGES", 2 * FULL)
    monkeypatch.setattr(at_hand, "FEWEST_LANDED_BESIDE", FULL)
    with connect(kds.url) as connection:
        yield connection


@pytest.fixture
def ingest(kds, spare):
    return lambda batches: flow.ingest(kds.warehouse, batches, Run(), [spare])


def count(kds, table):
    return kds.value(f"select count(*) from {table}")


def refuse_inserts(kds, table):
    kds.execute("create function refuse() returns trigger language plpgsql as $$ begin raise 'No'; end $$")
    kds.execute(f"create trigger refusing before insert on {table} for each row execute function refuse()")


@pytest.mark.parametrize("targets_are_empty", [True, False])
def test_backlog_equals_the_source(kds, ingest, targets_are_empty):
    kds.map_stores((captures.KITCHEN / "stores.csv").read_text())
    bodies = captures.bodies(captures.KITCHEN)
    before = 0 if targets_are_empty else len(bodies) // 3
    kds.ingest(*bodies[:before])

    ingest(chunked(bodies[before:], FULL))

    assert captures.differences(kds.connection, captures.KITCHEN) == {}
    assert kds.value("select max(cardinality(batch_ids)) from cdc.changed_key_sets") == 2
    assert kds.column("select body from cdc.landing order by batch_id, ordinal") == list(bodies)
    assert kds.value("select count(*) from cdc.records where state = 'landed'") == 0


def test_row_with_events_all_through_a_backlog_is_curated_once(kds, ingest):
    report = ingest(chunked([order("order", lsn, "u", status=str(lsn)) for lsn in range(10, 10 + 5 * FULL)], FULL))

    assert report.counts["kitchen_orders"].written == 1
    assert kds.value("select status from curated.kitchen_orders") == str(9 + 5 * FULL)


def test_batches_read_before_a_file_breaks_off_reach_the_targets(kds, ingest):
    def broken():
        yield ORDERS
        raise KdscdcError("The file ends early.")

    with pytest.raises(KdscdcError, match="ends early"):
        ingest(broken())

    assert count(kds, "curated.kitchen_orders") == FULL


def test_nothing_is_staged_of_messages_that_fail_to_land(kds, ingest):
    refuse_inserts(kds, "cdc.batches")

    with pytest.raises(psycopg.errors.RaiseException):
        ingest([ORDERS])

    assert [count(kds, each) for each in ("staging.kds_orders", "cdc.landing", "cdc.pending_sets")] == [0, 0, 0]


def test_messages_land_though_their_staging_fails(kds, ingest):
    refuse_inserts(kds, "cdc.changed_key_sets")
    with pytest.raises(psycopg.errors.RaiseException):
        ingest([ORDERS])

    kds.execute("drop function refuse cascade")
    kds.ingest()

    assert count(kds, "curated.kitchen_orders") == FULL


def test_staging_gives_way_when_landing_waits_behind_its_lock(kds, spare, monkeypatch):
    """As when a migration, which waits for staging, is ahead of landing in the queue for a table."""
    start_landing = at_hand.AtHand.start_landing

    with connect(kds.url) as migration, connect(kds.url) as watcher, ThreadPoolExecutor(1) as thread:

        def start_behind_a_migration(self):
            monkeypatch.setattr(at_hand.AtHand, "start_landing", start_landing)
            thread.submit(migration.execute, "begin; lock cdc.batches; commit")
            blocked = "select where pg_blocking_pids(%s) <> '{}'"
            eventually(lambda: watcher.execute(blocked, (migration.info.backend_pid,)).rowcount)
            return start_landing(self)

        monkeypatch.setattr(at_hand.AtHand, "start_landing", start_behind_a_migration)
        flow.ingest(kds.warehouse, [ORDERS], Run(), [spare])

    assert count(kds, "curated.kitchen_orders") == count(kds, "cdc.landing") == FULL


def test_batch_that_a_live_run_took_first_is_not_staged_again(kds):
    with at_hand.AtHand(kds.warehouse, [ORDERS], Run(), spare=None) as landed:
        flow.upsert_relations(kds.warehouse, Run())

        assert not stage_at_hand(kds.warehouse, landed, Run())
    assert kds.column("select distinct state from cdc.records") == ["applied"]
