import itertools
import json
import logging

import pytest

from tests.support.events import LONDON, UNAVAILABLE, bump, customer, family, guid, item, money, order, truncate


def orders(kds, column="status"):
    return dict(kds.rows(f"select order_guid, {column} from curated.kitchen_orders"))


def in_every_order(kds, build, column="status"):
    """Deliver the events in each order, singly and together, each time from another source database."""
    count = len(build("probe"))
    orderings = list(itertools.permutations(range(count)))
    together = [build(f"together {n}")[index] for n, ordering in enumerate(orderings) for index in ordering]
    singly = [[build(f"singly {n}")[ordering[step]] for n, ordering in enumerate(orderings)] for step in range(count)]
    for batch in (together, *singly):
        kds.ingest(*batch)
    results = {source: {} for source in kds.column("select source_database from cdc.sources")}
    for source, key, value in kds.rows(f"select source_database, order_guid, {column} from curated.kitchen_orders"):
        results[source][key] = value
    assert len(results) == 2 * len(orderings)
    assert all(result == results["singly 0"] for result in results.values())
    return results["singly 0"]


def test_truncate_removes_older_rows_whenever_they_arrive(kds):
    def events(db):
        return [
            order("before", 10, db=db),
            truncate("orders", 20, db=db),
            order("after", 30, db=db),
            order("before", 15, "u", db=db),
        ]

    assert in_every_order(kds, events) == {guid("after"): "open"}


def test_truncate_reaches_descendants_and_keeps_history_and_other_sources(kds):
    kds.ingest(*family(), order("order", 10, db="west"))

    kds.ingest(truncate("orders", 20))

    assert kds.column("select source_database from curated.kitchen_orders") == ["west"]
    assert kds.value("select count(*) from curated.kitchen_item_status_events") == 0
    assert kds.value("select count(*) from curated.kitchen_order_history") == 2


def test_delete_then_reinsert(kds):
    def events(db):
        return [
            order("a", 10, db=db, notes="old"),
            order("a", 20, "d", db=db),
            order("a", 30, db=db),
            order("a", 40, "u", db=db, notes=UNAVAILABLE),
        ]

    assert in_every_order(kds, events, "notes") == {guid("a"): None}


def test_unavailable_column_takes_its_newest_available_value(kds):
    def events(db):
        notes = ["first", "second", UNAVAILABLE, UNAVAILABLE]
        return [order("a", 10 + n, "u", db=db, notes=text, status=str(n)) for n, text in enumerate(notes)]

    assert in_every_order(kds, events, "notes || status") == {guid("a"): "second3"}


def test_primary_key_update_inherits_the_large_value(kds):
    def events(db):
        return [
            order("old", 10, db=db, notes="large"),
            order("old", 20, "d", db=db),
            order("new", 20, db=db, notes=UNAVAILABLE),
            order("old", 30, db=db, notes="reused"),
        ]

    assert in_every_order(kds, events, "notes") == {guid("new"): "large", guid("old"): "reused"}


def mysql(file, pos):
    return {"schema": None, "file": f"binlog.{file}", "pos": pos, "row": 0}


def sql_server(change):
    return {
        "schema": "dbo",
        "commit_lsn": "00000027:00000758:0009",
        "change_lsn": f"00000027:00000758:{change}",
        "event_serial_no": 2,
    }


@pytest.mark.parametrize(
    "coordinates",
    [
        [mysql("999999", 23), mysql("999999", 123), mysql("1000000", 4)],
        [sql_server("0002"), sql_server("0003"), sql_server("0004")],
    ],
    ids=["MySQL", "SQL Server"],
)
def test_other_sources_order_by_their_own_coordinates(kds, coordinates):
    def events(db):
        return [order("a", None, "u", db=db, source=source, status=str(n)) for n, source in enumerate(coordinates)]

    assert in_every_order(kds, events) == {guid("a"): "2"}


def test_nul_infinity_and_nan_load_in_every_target(kds):
    kds.ingest(
        order("order", 10, notes="a\0b", total="NaN", completed_at="infinity", promised_at=9223372036825200000),
        item("item", 11, modifiers='{"a": "\\u0000"}', fired_at="-infinity", quantity=2**31 - 1),
        item("other", 12, quantity=2**31 - 1),
        bump("bump", 13),
        order("slow", 14, placed_at="1900-01-01T00:00:00Z", completed_at="2100-01-01T00:00:00Z"),
    )

    columns = "notes, total::text, promised_at::text, ticket_seconds, item_count"
    query = f"select {columns} from curated.kitchen_orders where order_guid = %s"
    assert kds.rows(query, guid("order")) == [("a\ufffdb", "NaN", "infinity", None, 2**32 - 2)]
    assert {"a": "\ufffd"} in kds.column("select modifiers from curated.kitchen_order_items")
    assert kds.value("select count(*) from cdc.quarantined") == 0
    assert kds.cli("verify").code == 0


UNSTORABLE = {
    "items.quantity": item("bad", 20, quantity=2**31),
    "items.unit_price": item("bad", 20, unit_price=money("100000000")),
    "items.modifiers": item("bad", 20, modifiers="{a secret"),
    "items.fired_at": item("bad", 20, fired_at="a secret"),
    "items.station": item("bad", 20, station="a secret \ud83d"),
    "items.is_voided": item("bad", 20, is_voided=7.5).replace(b"7.5", b"1e999"),
    "items.name": item("bad", 20, name="a secret ?").replace(b"?", b"\xff"),
}


@pytest.mark.parametrize(("column", "body"), UNSTORABLE.items(), ids=UNSTORABLE)
def test_what_cannot_be_stored_is_quarantined_with_its_bytes_and_its_column(kds, caplog, column, body):
    caplog.set_level(logging.DEBUG, "kdscdc")

    kds.ingest(order("order", 10), body, item("good", 21))

    [(detail, kept)] = kds.rows("select detail, body from cdc.quarantine")
    assert column in detail
    assert kept == body
    assert "secret" not in detail + caplog.text
    assert kds.column("select item_guid from curated.kitchen_order_items") == [guid("good")]


def test_newer_quarantined_event_hides_its_row_until_a_newer_good_one(kds):
    def events(db):
        return [
            order("a", 10, db=db),
            order("a", 20, "u", db=db, store_guid=LONDON, total="?"),
            order("b", 11, db=db, total="?"),
            order("b", 21, "u", db=db),
        ]

    assert in_every_order(kds, events) == {guid("b"): "open"}


def test_children_of_a_row_with_an_unreadable_store_have_no_tenant(kds):
    kds.ingest(*family())

    kds.ingest(order("order", 20, "u", store_guid="?"))

    assert set(kds.column("select table_name from cdc.unresolved")) == {"items", "item_bumps"}


def test_wrong_decimal_mode_is_mended_by_its_setting_and_a_replay(kds):
    kds.ingest(
        order("order", 10, total="12.50", notes="large"),
        order("order", 11, "u", total="13.00", notes=UNAVAILABLE),
        customer("ada", 12),
    )
    assert "KDSCDC_DECIMAL_HANDLING_MODE" in kds.cli("quarantine", "list").output
    kds.execute("truncate cdc.landing")

    kds.settings["decimal_handling_mode"] = "string"
    assert kds.cli("replay", "--reason", "unsupported").code == 0

    assert orders(kds, "total || notes") == {guid("order"): "13.00large"}
    assert kds.value("select count(*) from curated.kitchen_order_history") == 2
    assert kds.value("select count(*) from cdc.quarantined") == 0


def test_replay_with_a_wrong_setting_hides_nothing(kds):
    kds.ingest(order("order", 10))

    kds.settings["decimal_handling_mode"] = "string"
    kds.cli("replay")

    assert orders(kds) == {guid("order"): "open"}


def test_every_message_ends_in_exactly_one_state(kds):
    sns = json.dumps({"Type": "Notification", "Message": order("order", 20).decode()}).encode()

    kds.ingest(sns, order("order", 10), b"null", b"{", item("orphan", 21, order_guid=guid("none")))
    kds.land(b"null")

    assert kds.column("select state from cdc.records order by batch_id, ordinal") == [
        "applied",
        "superseded",
        "ignored",
        "quarantined",
        "tenant_unresolved",
        "landed",
    ]


def test_bare_nan_loads(kds):
    kds.ingest(order("order", 10, total=float("nan")))

    assert orders(kds, "total::text") == {guid("order"): "NaN"}


def test_half_a_surrogate_pair_hides_its_row_and_a_bad_byte_does_not_stop_a_delete(kds):
    kds.ingest(order("moved", 10), order("deleted", 11))

    kds.ingest(
        order("moved", 20, "u", store_guid=LONDON, notes="\ud83d"),
        order("deleted", 21, "d", notes="?").replace(b"?", b"\xff"),
    )

    assert orders(kds) == {}


def test_quarantined_event_with_no_position_is_mended_by_a_replay(kds):
    kds.ingest(order("order", None, total="12.50"))

    kds.settings["decimal_handling_mode"] = "string"
    kds.cli("replay", "--reason", "unsupported")

    assert orders(kds) == {guid("order"): "open"}


def test_large_value_follows_a_long_chain_of_key_updates(kds):
    chain = [
        event for n in range(1, 1100) for event in (order(n - 1, 10 + n, "d"), order(n, 10 + n, notes=UNAVAILABLE))
    ]

    kds.ingest(*chain[:-2])
    kds.ingest(*chain[-2:])
    kds.ingest(order(0, 10, notes="large"))

    assert orders(kds, "notes") == {guid(1099): "large"}
