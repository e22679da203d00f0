"""Targets spare lookups for rows that are new to staging, and are right even where they did have such a row."""

from unittest import mock

import pytest

from kdscdc.curation.curate import curate
from kdscdc.curation.scopes.shortcuts import shortcuts_of
from kdscdc.db.runs import Run
from tests.support.shop import INVOICES, LINES, event, invoice, line

DATED = INVOICES | {"columns": INVOICES["columns"] | {"day": "date"}}
TARGETS = {
    "by_month": ("select id, tenant_id, note, day from invoices", {"partition": {"by": "month", "column": "day"}}),
    "joined": "select l.id, l.tenant_id, i.note from lines as l join invoices as i on i.id = l.invoice_id",
    "paired": "select l.id, l.tenant_id, i.note from lines as l "
    "join invoices as i on i.note = l.note and i.tenant_id = l.tenant_id",
}
JANUARY, MARCH, MAY = "2030-01-15", "2030-03-15", "2030-05-15"


def dated(tick, day, op="c", note="new"):
    return event("invoices", {"id": 1, "account": 7, "note": note, "day": day}, tick, op)


@pytest.fixture
def shop(shop):
    assert shop.declare({"invoices": DATED, "lines": LINES}, TARGETS).code == 0
    return shop


def apply_only(shop, changed, target="by_month"):
    with mock.patch("kdscdc.curation.scopes.turn.MOST_OTHER_KEYS", 0):
        return curate(shop.warehouse, shop.pipeline.targets[target], changed, Run()).counts


def days(shop):
    return shop.column("select day::text from curated.by_month")


def test_only_a_path_along_the_route_is_spared(shop):
    def spared(name):
        target = shop.pipeline.targets[name]
        return [target.paths[number].table for number in shortcuts_of(target).needless_if_new]

    assert (spared("joined"), spared("paired")) == (["invoices"], [])


def test_new_row_is_written_without_a_look_into_the_partitions(shop):
    shop.ingest(event("invoices", {"id": 9, "account": 7, "note": "old", "day": JANUARY}, 1))

    def scans():
        shop.execute("select pg_stat_force_next_flush()")
        return shop.value("select sum(seq_scan + idx_scan) from pg_stat_user_tables where relname like 'by_month%'")

    before = scans()
    assert apply_only(shop, shop.stage(dated(2, JANUARY))).inserted == 1
    assert scans() == before
    assert apply_only(shop, shop.stage(dated(3, JANUARY, "u", "edited"))).updated == 1
    assert scans() > before


def test_new_row_that_a_refresh_has_written_is_left_as_it_is(shop):
    shop.ingest(event("invoices", {"id": 9, "account": 7, "note": "old", "day": JANUARY}, 1))
    created = shop.stage(dated(2, JANUARY))
    shop.execute(
        "insert into curated.by_month (source_database, id, tenant_id, note, day) values ('shop', 1, 7, 'new', %s)",
        JANUARY,
    )

    counts = apply_only(shop, created)

    assert (counts.written, counts.unchanged) == (0, 1)
    assert shop.is_healthy()


@pytest.mark.parametrize("turns", [(1, 0, 2), (1, 2, 0), (2, 0, 1), (0, 2, 1)])
def test_new_row_that_moves_is_in_one_partition_whatever_the_order_of_its_sets(shop, turns):
    runs = [shop.stage(dated(1, JANUARY)), shop.stage(dated(2, MARCH, "u"))]
    if turns[0] < 2:
        apply_only(shop, runs[turns[0]])
        assert days(shop) == [MARCH]
    runs.append(shop.stage(dated(3, MAY, "u")))

    for turn in turns[turns[0] < 2 :]:
        apply_only(shop, runs[turn])
        assert days(shop) == [MAY]
    assert shop.is_healthy()


def test_cleared_task_of_a_new_row_removes_what_should_not_be_there(shop):
    created = shop.stage(dated(1, JANUARY))
    apply_only(shop, created)
    shop.ingest(dated(2, JANUARY, "d"))
    shop.execute(
        "insert into curated.by_month (source_database, id, tenant_id, note, day) values ('shop', 1, 7, 'stray', %s)",
        JANUARY,
    )

    apply_only(shop, created)

    assert days(shop) == []


def test_children_that_came_first_show_with_their_new_parent(shop):
    shop.ingest(line(1, 2), line(2, 3, note="new"))

    shop.ingest(dated(1, JANUARY))

    assert (shop.notes("joined"), shop.notes("paired")) == ([(1, 7, "new"), (2, 7, "new")], [(2, 7, "new")])


def test_children_that_kept_their_route_show_when_their_parent_is_staged_anew(shop):
    shop.ingest(invoice(1, 1), line(1, 2))
    shop.execute("delete from staging.shop_invoices; delete from curated.joined")

    shop.ingest(dated(3, JANUARY, "r", "again"))

    assert shop.notes("joined") == [(1, 7, "again")]


@pytest.mark.parametrize("held", [2, 100])
def test_new_row_that_was_written_early_leaves_the_partition_of_odd_dates_in_a_large_change(shop, monkeypatch, held):
    def others(tick, op):
        return [event("invoices", {"id": n, "account": 7, "note": op, "day": MAY}, tick, op) for n in (-3, -2, -1)]

    shop.ingest(*others(1, "c"))
    shop.stage(dated(2, None))
    shop.execute("insert into curated.by_month (source_database, id, tenant_id, note) values ('shop', 1, 7, 'new')")
    monkeypatch.setattr("kdscdc.curation.scopes.scope.CHUNK_ROWS", 2)
    monkeypatch.setattr("kdscdc.curation.scopes.scope.MOST_VALUES_HELD", held)

    shop.ingest(*others(3, "u"), dated(4, None, "d"))

    assert days(shop) == [MAY] * 3
