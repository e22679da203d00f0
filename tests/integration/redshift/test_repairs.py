"""Edited targets, and tables in Redshift that someone else has touched."""

import re

import pytest

from kdscdc import flow
from kdscdc.curation.editing.edit import apply_edit
from kdscdc.curation.refreshing.refresh import build_table
from kdscdc.curation.store.tables import open_table
from kdscdc.db.runs import Run
from kdscdc.errors import KdscdcError
from tests.support.shop import INVOICES, NOTES, invoice

COLUMNS = "select column_name from information_schema.columns where table_name = 'invoices' order by 1"


@pytest.fixture
def shop(shop):
    shop.publish()
    shop.ingest(invoice(1, 1), invoice(2, 2), invoice(3, 3, account=8))
    return shop


def columns(redshift):
    return [name for (name,) in redshift.rows(COLUMNS) if name not in ("_kdscdc_id", "_kdscdc_revision")]


def test_new_column_is_added_and_filled_and_views_on_the_table_stay(shop, redshift):
    redshift.connection.execute("create view notes as select id, note from curated.invoices")

    shop.publish("select id, tenant_id, note, id * 2 as twice from invoices")

    assert redshift.rows("select twice from curated.invoices join notes using (id) order by 1") == [(2,), (4,), (6,)]


def test_changed_select_ships_only_the_rows_that_it_changes(shop, redshift):
    redshift.copied.clear()

    shop.publish(
        "select id, tenant_id, nullif(note, (case id when 1 then 'new' end)) as note from invoices where id < 3"
    )

    assert shop.shipped_notes() == [(1, 7, None), (2, 7, "new")]
    assert len(redshift.copied) == 2


def test_wider_type_is_taken(shop, redshift):
    shop.publish("select id, tenant_id, note, id as size from invoices")
    shop.publish("select id, tenant_id, note, id * 10000000000 as size from invoices")

    assert redshift.rows("select sum(size) from curated.invoices") == [(6 * 10**10,)]


def test_new_or_retyped_column_shows_only_once_it_is_filled(shop, redshift, monkeypatch):
    shop.publish("select id, tenant_id, note, id as size from invoices")
    monkeypatch.setattr("kdscdc.publishing.redshift.ship.SHIPMENT_ROWS", 1)
    seen = set()
    pairs = "select to_jsonb(i)->>'size', to_jsonb(i)->>'twice' from curated.invoices as i"
    redshift.before = lambda statement: seen.add(frozenset(redshift.rows(pairs))) if statement == "begin" else None

    shop.publish("select id, tenant_id, note, id::bigint as size, id * 2 as twice from invoices")

    before, after = {("1", None), ("2", None), ("3", None)}, {("1", "2"), ("2", "4"), ("3", "6")}
    assert seen == {frozenset(before), frozenset({(None, None)}), frozenset(after)}
    assert columns(redshift) == ["id", "note", "size", "source_database", "tenant_id", "twice"]


def test_unfinished_load_is_told_and_a_column_that_it_gave_up_on_goes(shop, redshift, monkeypatch):
    monkeypatch.setattr("kdscdc.publishing.redshift.ship.SHIPMENT_ROWS", 1)
    shop.publish("select id, tenant_id, note, id as size from invoices", "--no-rebuild")
    apply_edit(shop.warehouse, shop.pipeline.targets["invoices"], Run())
    flow.publish_target(shop.warehouse, shop.pipeline.targets["invoices"], seconds=1e-9)

    assert "size" not in columns(redshift)
    assert "invoices is being loaded into Redshift, with 2 rows to go" in shop.cli("status").output

    shop.publish("select id, tenant_id, note, id::bigint as size from invoices")

    assert columns(redshift) == ["id", "note", "size", "source_database", "tenant_id"]
    assert redshift.rows("select sum(size) from curated.invoices") == [(6,)]
    assert "being loaded" not in shop.cli("status").output


def test_rebuilt_target_loses_its_old_columns_and_rows_and_keeps_a_users_column(shop, redshift, monkeypatch):
    monkeypatch.setattr("kdscdc.publishing.redshift.ship.SHIPMENT_ROWS", 1)
    redshift.connection.execute("alter table curated.invoices add theirs integer")
    mixed = (
        "select from curated.invoices group by tenant_id having count(*) > 1 and count(to_jsonb(invoices)->>'n') > 0"
    )
    doubles = []
    redshift.before = lambda statement: doubles.extend(redshift.rows(mixed) if statement == "begin" else ())

    select = "select tenant_id, count(*) as n from invoices group by 1"
    shop.publish(select, "--discard", "invoices", "--yes", key="tenant_id")
    shop.ingest(invoice(4, 4))

    assert columns(redshift) == ["n", "source_database", "tenant_id", "theirs"]
    assert redshift.rows("select tenant_id, n from curated.invoices order by 1") == [(7, 3), (8, 1)]
    assert doubles == []


def test_another_table_is_loaded_and_the_old_one_stays(shop, redshift):
    shop.publish(to={"table": "bills"})
    shop.ingest(invoice(1, 4, "d"))

    assert redshift.rows("select id from curated.bills order by 1") == [(2,), (3,)]
    assert len(shop.shipped_notes()) == 3


def test_users_column_is_not_taken_over(shop, redshift):
    redshift.connection.execute("alter table curated.invoices add twice integer default 5")

    shop.publish("select id, tenant_id, note, id * 2 as twice from invoices", upgrade=False)

    assert "has a column twice of someone else's" in shop.cli("refresh").output
    assert redshift.rows("select distinct twice from curated.invoices") == [(5,)]


DAMAGE = {
    "update curated.invoices set note = '' where id = 1": "1 different. Keys: 1",
    "update curated.invoices set tenant_id = 8 where id = 1": "1 different. Keys: 1",
    "delete from curated.invoices where id = 2": "1 missing. Keys: 2",
    "insert into curated.invoices select * from curated.invoices where id = 3": "1 repeated. Keys: 3",
    "insert into curated.invoices (id, tenant_id) values (9, 7)": "1 extra. Keys: 9",
    "insert into curated.invoices values ('shop', 9, 7, '', 'made up', 1000000)": "1 extra. Keys: 9",
    "alter table curated.invoices drop note": "3 different",
    "drop table curated.invoices": "3 missing",
}


def test_verify_finds_each_kind_of_damage_and_refresh_repairs_it(shop, redshift):
    for damage, found in DAMAGE.items():
        redshift.connection.execute(damage)

        verified = shop.cli("verify")
        assert verified.code == 1
        assert f"invoices in Redshift (curated.invoices): {found}" in verified.output

        assert "rows repaired in Redshift" in shop.cli("refresh").output
        assert shop.is_level(), damage
    assert shop.cli("verify").code == 0


def test_verify_and_refresh_of_a_tenant_keep_to_it(shop, redshift):
    redshift.connection.execute("update curated.invoices set note = 'damaged'")
    redshift.copied.clear()

    assert "1 different. Keys: 3" in shop.cli("verify", "--tenant", 8).output
    assert "1 rows repaired in Redshift" in shop.cli("refresh", "--tenant", 8).output
    assert [row["id"] for row in redshift.copied] == ["3"]


def test_drift_that_was_found_stays_in_status_until_every_tenant_is_repaired(shop, redshift):
    def drifted():
        status = shop.cli("status")
        found = re.findall(r"Rows of invoices in Redshift that differed from its table at .*Z: (\d+)", status.output)
        assert status.code == len(found), status.output
        return sum(map(int, found))

    redshift.connection.execute("update curated.invoices set note = 'damaged'")

    assert (shop.cli("refresh", "--dry-run").code, drifted()) == (0, 0)
    assert (shop.cli("verify", "--tenant", 8).code, drifted()) == (1, 1)
    assert (shop.cli("verify").code, drifted()) == (1, 3)
    shop.cli("refresh", "--tenant", 8)
    assert (shop.cli("verify", "--tenant", 8).code, drifted()) == (0, 2)
    shop.cli("refresh")
    assert drifted() == 0


def test_rows_that_wait_are_no_drift_and_verify_writes_nothing(shop, redshift):
    shop.stage(invoice(1, 5, "d"), invoice(2, 6, "u", note="edited"), invoice(4, 7))
    flow.curate_all(shop.warehouse, Run(), flow.Report())
    before = shop.shipped_notes()

    verified = shop.cli("verify")

    assert (verified.code, shop.shipped_notes()) == (0, before)
    assert "3 rows differ only because their change is still pending" in verified.output


@pytest.mark.parametrize("dropped", ["table curated.invoices", "schema curated cascade"])
def test_dropped_table_is_made_again_with_every_row(shop, redshift, dropped):
    redshift.connection.execute(f"drop {dropped}")

    shop.ingest(invoice(4, 4))

    assert len(shop.shipped_notes()) == 4
    assert shop.is_level()


def test_redshift_restored_from_a_snapshot_is_loaded_again(shop, redshift):
    tables = ("invoices", "_kdscdc_invoices")
    for table in tables:
        redshift.connection.execute(f"create table public.{table} as table curated.{table}")
    shop.ingest(invoice(1, 4, "d"), invoice(2, 5, "u", account=8))
    for table in tables:
        redshift.connection.execute(f"drop table curated.{table}; alter table public.{table} set schema curated")

    shop.ingest(invoice(4, 6))

    assert shop.is_level()


def test_redshift_ahead_of_a_restored_warehouse_loses_what_that_lacks(shop, redshift):
    redshift.connection.execute(
        "update curated._kdscdc_invoices set revision = 50; "
        "insert into curated.invoices values ('shop', 9, 7, 'from later', 'later', 50)"
    )

    shop.ingest(invoice(4, 4))

    assert shop.is_level()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("drop schema curated cascade; create schema curated; create table curated.invoices (id int)", "did not make"),
        ("drop table curated.invoices; create table curated.invoices (id int)", "did not make"),
        ("update curated._kdscdc_invoices set publisher = 'other'", "another target or another warehouse"),
    ],
)
def test_table_that_is_not_ours_is_left_alone_until_it_is_dropped(shop, redshift, change, cause):
    redshift.connection.execute(change)
    before = redshift.rows("table curated.invoices")

    with pytest.raises(KdscdcError, match=cause):
        shop.ingest(invoice(4, 4))

    assert cause in shop.cli("refresh").output
    assert cause in shop.cli("status").output
    assert redshift.rows("table curated.invoices") == before
    redshift.connection.execute("drop table curated.invoices")
    shop.ingest()
    assert shop.is_level()
    assert shop.is_healthy()


def test_two_targets_cannot_name_one_table(shop, redshift):
    target = (NOTES.format("invoices"), {"redshift": redshift.declared(table="invoices")})
    shop.write({"invoices": INVOICES}, {"second": target})

    assert "expected a table of its own; invoices has this one" in shop.cli("check").output


def test_target_that_is_built_in_one_pass_is_shipped(shop):
    shop.execute("delete from curated.invoices")
    shop.ingest()
    shop.stage(invoice(4, 4))
    assert shop.shipped_notes() == []

    assert build_table(open_table(shop.warehouse, shop.pipeline.targets["invoices"]), Run()).inserted == 4
    shop.ingest()

    assert shop.is_level()
