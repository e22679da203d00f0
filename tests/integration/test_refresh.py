import json
import threading

import pytest

from kdscdc.curation.refreshing.selection import Selection
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.repair.refresh import refresh as refresh_target
from tests.support import captures
from tests.support.events import LONDON, NEW_YORK, family, guid, order

STRANGER = guid("stranger")


@pytest.fixture
def damaged(kds):
    kds.ingest(order("a", 10), order("b", 11, placed_at="2030-03-20T18:00:00Z"), order("c", 12, store_guid=LONDON))
    kds.execute("update curated.kitchen_orders set status = 'damaged'")
    return kds


def still_damaged(kds):
    return {
        name
        for name in "abc"
        if guid(name) in kds.column("select order_guid from curated.kitchen_orders where status = 'damaged'")
    }


def drifted(kds):
    """The rows that `status` knows to have drifted. It must be unhealthy for just as long."""
    status = kds.cli("status", "--json")
    rows = sum(each["rows"] for each in json.loads(status.stdout)["pipelines"]["kds"]["known_drift"])
    assert status.code == bool(rows), status.output
    return rows


def test_drift_that_was_found_stays_in_status_until_all_of_it_is_repaired(damaged):
    assert (damaged.cli("refresh", "--dry-run").code, drifted(damaged)) == (0, 0)
    assert (damaged.cli("verify", "--tenant", LONDON).code, drifted(damaged)) == (1, 1)
    assert (damaged.cli("verify").code, drifted(damaged)) == (1, 3)
    assert (damaged.cli("verify", "--first-date", "2040-01-01").code, drifted(damaged)) == (0, 3)

    damaged.cli("refresh", "--tenant", LONDON)
    assert (damaged.cli("verify", "--tenant", LONDON).code, drifted(damaged)) == (0, 2)
    damaged.cli("refresh", "--first-date", "2030-03-20")
    assert (still_damaged(damaged), drifted(damaged)) == ({"a"}, 1)
    damaged.cli("refresh")
    assert drifted(damaged) == 0


def test_drift_leaves_status_when_a_replay_repairs_it(damaged):
    damaged.cli("verify")

    assert damaged.cli("replay").code == 0

    assert (still_damaged(damaged), drifted(damaged)) == (set(), 0)


def test_drift_leaves_status_when_verify_finds_it_undone(kds):
    kds.ingest(order("a", 10))
    kds.execute("update curated.kitchen_orders set tenant_id = %s", STRANGER)
    assert kds.cli("verify").code == 1 and drifted(kds)

    kds.execute("update curated.kitchen_orders set tenant_id = %s", NEW_YORK)

    assert (kds.cli("verify").code, drifted(kds)) == (0, 0)


def test_refresh_repairs_rows_edited_added_and_removed_by_hand_in_every_target(kds):
    kds.map_stores((captures.KITCHEN / "stores.csv").read_text())
    kds.ingest(*captures.bodies(captures.KITCHEN))
    history = set(kds.rows("table curated.kitchen_order_history"))
    for name in kds.pipeline.targets:
        table = f"curated.{name}"
        row = f"(tableoid, ctid) = (select tableoid, ctid from {table} order by 1, 2 offset %s limit 1)"
        kds.execute(f"update {table} set tenant_id = %s where {row}", STRANGER, 3)
        kds.execute(f"update {table} set source_database = 'by hand' where {row}", 2)
        kds.execute(f"update {table} set {'total = 1e4' if 'history' in name else 'company_id = null'} where {row}", 1)
        kds.execute(f"delete from {table} where {row}", 0)
    before = kds.versions()

    verified = kds.cli("verify")
    assert verified.code == 1
    assert "36 rows drifted" in verified.output
    assert kds.cli("refresh").code == 0

    assert captures.differences(kds.connection, captures.KITCHEN) == {}
    assert set(kds.rows("table curated.kitchen_order_history")) == history
    assert len(before - kds.versions()) == 3 * 6
    assert kds.cli("verify").code == 0


def test_verify_names_the_tenant_and_the_key(damaged):
    result = damaged.cli("verify", "--tenant", LONDON.upper())

    assert result.code == 1
    assert f"kitchen_orders (kds, tenant {LONDON}): 1 different. Keys: {guid('c')}" in result.output
    assert NEW_YORK not in result.output


def test_sampled_verify_looks_at_so_many_tenants(damaged):
    assert damaged.cli("verify", "--sample", 1).output.count("different") == 1


def test_pending_change_is_no_drift(kds):
    kds.stage(*family())

    result = kds.cli("verify")

    assert result.code == 0
    assert "5 rows differ only because their change is still pending" in result.output


@pytest.mark.parametrize(
    ("options", "left"),
    [
        (["--dry-run"], "abc"),
        (["--target", "kitchen_customers"], "abc"),
        (["--tenant", LONDON], "ab"),
        (["--first-date", "2030-03-18"], "ac"),
        (["--tenant", NEW_YORK, "--last-date", "2030-03-17"], "bc"),
    ],
)
def test_refresh_keeps_to_what_was_chosen(damaged, options, left):
    assert damaged.cli("refresh", *options).code == 0

    assert still_damaged(damaged) == set(left)


def refresh(kds, attempt, track):
    pipeline = kds.pipeline
    return refresh_target(kds.warehouse, pipeline.targets["kitchen_orders"], Selection(), Run(), attempt, track)


def test_retried_refresh_resumes_and_a_finished_one_starts_again(damaged):
    visited = []

    def failing(portions, label):
        yield portions[0]
        raise ConnectionError

    def noting(portions, label):
        visited.append(len(portions))
        return portions

    with pytest.raises(ConnectionError):
        refresh(damaged, "one", failing)
    refresh(damaged, "one", noting)
    refresh(damaged, "one", noting)

    # Besides the two tenants, there is the portion of rows with none.
    assert visited == [2, 3]
    assert still_damaged(damaged) == set()


def test_readers_see_every_row_throughout_a_refresh(kds):
    kds.ingest(*(order(n, 10 + n) for n in range(2000)))
    kds.execute("update curated.kitchen_orders set status = 'damaged'")
    seen = set()

    with connect(kds.url) as reader, reader.transaction():
        # A reader's open transaction would stop anything that truncates, drops or swaps the table.
        reader.execute("lock table curated.kitchen_orders in access share mode")
        worker = threading.Thread(target=refresh, args=(kds, "one", lambda portions, label: portions), daemon=True)
        worker.start()
        while worker.is_alive():
            seen.add(reader.execute("select count(*) from curated.kitchen_orders").fetchone()[0])

    assert seen == {2000}
    assert kds.column("select distinct status from curated.kitchen_orders") == ["open"]
