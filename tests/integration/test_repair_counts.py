"""What a replay and a refresh say that they repaired, while live traffic changes the same targets."""

import re
from unittest import mock

import pytest

from kdscdc.changes.sets import keys_of_run
from kdscdc.curation import replaying
from kdscdc.curation.curate import curate_replay
from kdscdc.curation.refreshing import refresh
from kdscdc.curation.steps import choice
from kdscdc.curation.writing.journal import repaired_rows
from kdscdc.db.runs import Run
from kdscdc.repair.replay import batches_between, curate_replayed, replay_batches
from tests.support.events import LONDON, NEW_YORK, guid, order
from tests.support.shop import INVOICES, LINES, event, invoice, line
from tests.support.small_steps import live_run, small_steps

HISTORY = "curated.kitchen_order_history"
COUNTED = "select tenant_id as id, tenant_id, count(*) as lines from lines group by tenant_id"
OF_INVOICE = "select l.id, l.tenant_id, i.note from lines l join invoices i on i.id = l.invoice_id"


def said_repaired(driven, *command):
    done = driven.cli(*command, "--pipeline", driven.name)
    assert done.code == 0, done.output
    assert "drifted" not in driven.cli("verify", "--pipeline", driven.name).output
    return int(re.search(r"repaired (\d+) rows", done.output)[1])


def stage_replay(driven):
    replay_batches(driven.warehouse, batches_between(driven.warehouse, None, None), run := Run())
    return run


def test_live_run_between_a_replays_tasks_takes_none_of_its_repairs(kds):
    kds.ingest(*(order(f"old {n}", n) for n in range(1, 14)))
    kds.execute(f"update {HISTORY} set status = 'damaged'")

    run = stage_replay(kds)
    live_run(kds, order("live", 20))
    kds.stage(order("pending", 21), order("old 1", 22, "u", status="ready"))
    curate_replayed(kds.warehouse, run)

    repaired = {name: rows for name, rows in repaired_rows(kds.warehouse, run).items() if rows}
    assert repaired == {"kitchen_order_history": 13}
    assert kds.value(f"select count(*) from {HISTORY} where status <> 'damaged'") == 16


@pytest.mark.parametrize("command", ["replay", "refresh"])
@pytest.mark.parametrize("damaged", [0, 3])
def test_pending_changes_are_no_repairs(shop, command, damaged):
    shop.declare()
    shop.ingest(*(invoice(n, n) for n in range(1, 7)))
    shop.execute("update curated.invoices set note = 'damaged' where id <= %s", damaged)
    shop.stage(invoice(5, 10, "u", note="changed"), invoice(6, 11, "d"), invoice(7, 12))
    shop.land(invoice(8, 13))

    assert said_repaired(shop, command) == damaged


@pytest.mark.parametrize(
    ("command", "module", "step"), [("replay", replaying, "_repair_turn"), ("refresh", refresh, "_repair")]
)
def test_changes_that_come_just_before_a_repair_are_no_repairs(shop, command, module, step):
    shop.declare(targets={"lines": (OF_INVOICE, {"scope": "tenant_id"})})
    shop.ingest(invoice(1, 1), invoice(2, 2, account=8), line(1, 3), line(2, 4, invoice_id=2))
    shop.execute("update curated.lines set note = 'damaged' where id = 1")
    repair = getattr(module, step)

    def after_a_change(*arguments):
        shop.stage(invoice(2, 10, "u", account=8, note="changed"), line(3, 11, invoice_id=2))
        return repair(*arguments)

    with mock.patch.object(module, step, after_a_change):
        assert said_repaired(shop, command) == 1
    assert shop.notes("lines") == [(1, 7, "new"), (2, 8, "changed"), (3, 8, "changed")]


def test_refresh_of_an_emptied_table_counts_the_rows_that_it_had(shop):
    shop.declare()
    shop.ingest(*(invoice(n, n) for n in range(1, 7)))
    shop.execute("truncate curated.invoices")
    shop.stage(invoice(7, 12))

    assert said_repaired(shop, "refresh") == 6


@pytest.mark.parametrize("command", ["replay", "refresh"])
def test_target_with_steps_counts_its_repairs_alone(shop, command, monkeypatch):
    monkeypatch.setattr(choice, "LARGE_GROUP_ROWS", 0)
    shop.declare(targets={"counted": COUNTED})
    shop.ingest(invoice(1, 1), invoice(2, 2, account=8), line(1, 3), line(2, 4, invoice_id=2))
    shop.cli("db", "upgrade")
    shop.execute("update curated.counted set lines = 99 where id = 7")
    shop.stage(line(3, 5, invoice_id=2))

    assert said_repaired(shop, command) == 1
    assert shop.column("select by_steps from cdc.curations where repaired > 0") == [True]


def test_wide_replay_leaves_no_repair_to_the_live_runs(shop):
    shop.declare({"invoices": INVOICES, "lines": LINES}, {"wide": OF_INVOICE})
    shop.ingest(invoice(1, 1))
    run = stage_replay(shop)
    shop.ingest(*(line(n, 1 + n) for n in range(1, 21)))
    shop.execute("update curated.wide set note = 'damaged'")

    with small_steps(4):
        curate_replay(shop.warehouse, shop.pipeline.targets["wide"], keys_of_run(shop.warehouse, run), run)

    assert repaired_rows(shop.warehouse, run) == {"wide": 20}
    assert shop.value("select count(*) from cdc.curations where repaired > 0") > 1
    assert shop.column("select distinct note from curated.wide") == ["new"]


@pytest.mark.parametrize("command", [["replay"], ["refresh", "--tenant", NEW_YORK]])
@pytest.mark.parametrize("damage", [f"changed_at = (select max(changed_at) from {HISTORY})", f"tenant_id = '{LONDON}'"])
def test_row_that_was_moved_by_hand_is_stored_once_again(kds, command, damage):
    kds.ingest(order("moved", 1), order("next month", 2, at=1_903_000_000_000_000))
    right = kds.rows(f"select * from {HISTORY} order by 2")
    kds.execute(f"update {HISTORY} set {damage} where order_guid = %s", guid("moved"))

    assert said_repaired(kds, *command) > 0
    assert kds.rows(f"select * from {HISTORY} order by 2") == right


def test_replay_fails_if_every_message_fails_again(shop):
    shop.declare()
    shop.ingest(b"not json", event("invoices", {"id": 1, "account": "seven"}, 1))
    shop.stage(invoice(2, 2))

    for chosen in (["--reason", "malformed"], ["--batch", 1]):
        done = shop.cli("replay", *chosen)
        assert done.code == 1
        assert "replayed 2 messages, of which 2 failed again, and repaired 0 rows" in " ".join(done.output.split())
    assert shop.cli("replay").code == 0


def test_replay_of_rows_that_still_have_no_tenant_fails(shop):
    shop.declare()
    shop.ingest(line(1, 1))
    shop.execute("update cdc.unresolved set exhausted_at = now()")

    done = shop.cli("replay", "--reason", "retries_exhausted")

    assert (done.code, "1 failed again" in done.output) == (1, True)
