from tests.support.events import LONDON, NEW_YORK, START, guid, item, order

ORDERS, ITEMS = "cdc.order_store_relations", "cdc.item_store_relations"


def relation(kds):
    [row] = kds.rows(f"select store_guid, last_ordering_token, last_source_coordinates from {ORDERS}")
    return row


def test_first_order_event_inserts_a_relation(kds):
    kds.ingest(order("order", 10))

    assert kds.rows(f"select source_database, order_guid, store_guid from {ORDERS}") == [
        ("kds", guid("order"), NEW_YORK)
    ]
    assert relation(kds)[2]["lsn"] == 10
    assert kds.value(f"select last_ordering_token is not null and updated_at is not null from {ORDERS}")


def test_first_write_inserts_even_after_a_newer_delete(kds):
    kds.ingest(order("order", 20, "d"))
    assert kds.versions(ORDERS) == set()

    kds.ingest(order("order", 10))

    assert relation(kds)[0] == NEW_YORK
    assert kds.value("select count(*) from curated.kitchen_orders") == 0


def test_redelivery_changes_no_relation_and_no_target(kds):
    kds.ingest(order("order", 10), item("item", 11))
    staged, before = (
        kds.versions("staging.kds_orders", "staging.kds_items"),
        kds.versions(ORDERS, ITEMS) | kds.versions(),
    )

    kds.ingest(order("order", 10), item("item", 11))
    assert kds.versions("staging.kds_orders", "staging.kds_items") == staged
    kds.ingest(order("order", 10, sent=START + 10**9), item("item", 11, sent=START + 10**9))

    assert kds.versions(ORDERS, ITEMS) | kds.versions() == before
    assert kds.column("select state from cdc.records where batch_id > 1") == ["superseded"] * 4


def test_newer_event_overwrites_without_a_warning(kds, caplog):
    kds.ingest(order("order", 10))
    _, first_token, _ = relation(kds)

    kds.ingest(order("order", 20, "u"))

    _, token, coordinates = relation(kds)
    assert token > first_token
    assert coordinates["lsn"] == 20
    assert "changed store" not in caplog.text


def test_older_order_event_leaves_relation_alone(kds, caplog):
    kds.ingest(order("order", 20, "u"))
    before = kds.versions(ORDERS)

    kds.ingest(order("order", 10, store_guid=LONDON))

    assert kds.versions(ORDERS) == before
    assert "changed store" not in caplog.text


def test_store_change_overwrites_and_warns(kds, caplog):
    kds.ingest(order("order", 10))
    kds.ingest(order("order", 20, "u", store_guid=LONDON))
    kds.ingest(order("quick", 30), order("quick", 31, "u", store_guid=LONDON))

    assert kds.column(f"select distinct store_guid from {ORDERS}") == [LONDON]
    assert [record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [
        f"orders {guid(name)} changed store, from {NEW_YORK} to {LONDON}" for name in ("order", "quick")
    ]


def test_event_with_no_token_is_written_with_its_raw_coordinates(kds):
    kds.ingest(order("order", None))

    store, token, coordinates = relation(kds)
    assert (store, token, coordinates["table"]) == (NEW_YORK, None, "orders")


def test_event_with_no_token_wins_by_landing_order_and_keeps_the_stored_token(kds):
    kds.ingest(order("order", 20))
    _, token, _ = relation(kds)

    kds.ingest(order("order", None, "u", status="first"), order("order", None, "u", store_guid=LONDON), batch_size=1)
    kds.ingest(order("order", 10, "u"))
    assert kds.cli("replay", "--batch", 1, "--batch", 2).code == 0

    assert relation(kds)[:2] == (LONDON, token)
    assert kds.rows("select tenant_id, status from curated.kitchen_orders") == [(LONDON, "open")]


def test_delete_neither_writes_nor_removes_a_relation(kds):
    kds.ingest(order("order", 10), item("item", 11))
    before = kds.versions(ORDERS, ITEMS)

    kds.ingest(order("order", 20, "d", store_guid=""), item("item", 21, "d", order_guid=""))

    assert kds.versions(ORDERS, ITEMS) == before
    assert kds.value("select count(*) from curated.kitchen_orders") == 0


def test_item_relation_follows_its_order_without_a_change_of_token(kds):
    query = f"select item_guid, order_guid, store_guid, last_ordering_token from {ITEMS}"
    kds.ingest(item("item", 11))
    [(*keys, store, token)] = kds.rows(query)
    assert (keys, store) == ([guid("item"), guid("order")], None)

    for lsn, store in ((10, NEW_YORK), (20, LONDON)):
        kds.ingest(order("order", lsn, store_guid=store))
        assert kds.rows(query) == [(*keys, store, token)]


def test_relation_keeps_the_coordinates_and_no_more_of_the_source_block(kds):
    kds.ingest(order("order", 10))

    assert relation(kds)[2].keys() == {"lsn", "sequence"}
