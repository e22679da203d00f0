import json

import pytest

from tests.support.events import LONDON, NEW_YORK, STORES_CSV, UNMAPPED, bump, customer, family, guid, item, order

CURRENT = ("kitchen_orders", "kitchen_order_items", "kitchen_item_status_events", "kitchen_store_days")


def tenants(kds, tables=CURRENT):
    return [kds.column(f"select tenant_id from curated.{table}") for table in tables]


def unresolved(kds):
    return dict(kds.rows("select table_name, reason from cdc.unresolved"))


def status(kds):
    return json.loads(kds.cli("status", "--json").stdout)


def test_order_and_customer_name_their_tenant(kds):
    kds.ingest(order("order", 10), customer("ada", 11, store_guid=LONDON))

    assert kds.rows("select tenant_id, company_id from curated.kitchen_orders") == [(NEW_YORK, "acme")]
    assert kds.rows("select tenant_id, company_id from curated.kitchen_customers") == [(LONDON, "bistro")]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_item_and_bump_reach_their_tenant_by_relation(kds, batch_size):
    kds.ingest(*family(), batch_size=batch_size)

    assert tenants(kds) == [[NEW_YORK]] * 4


def test_no_account_id_is_needed_or_used(kds):
    kds.ingest(order("order", 10, account_id=LONDON), item("item", 11, store_guid=LONDON), bump("bump", 12))

    assert tenants(kds) == [[NEW_YORK]] * 4


def test_unresolved_rows_are_promoted_from_the_database_when_the_parent_comes(kds):
    kds.ingest(bump("bump", 12), bump("bump", 13, "u"), item("item", 11))
    assert tenants(kds) == [[]] * 4
    assert status(kds)["tenant_unresolved"] == 2
    assert kds.column("select state from cdc.records order by ordinal") == ["applied", *["tenant_unresolved"] * 2]
    assert kds.value("select diagnostic from cdc.unresolved_rows where table_name = 'items'") == (
        f"The row names no store of its own. cdc.order_store_relations has no store for {guid('order')}. Retryable."
    )
    kds.execute("truncate cdc.landing")

    kds.ingest(order("order", 10))

    assert tenants(kds) == [[NEW_YORK]] * 4
    assert unresolved(kds) == {}


def test_unmapped_store_is_unresolved_until_it_is_imported(kds, tmp_path):
    kds.ingest(order("order", 10, store_guid=UNMAPPED), item("item", 11), bump("bump", 12))
    assert unresolved(kds) == dict.fromkeys(("orders", "items", "item_bumps"), "store_unmapped")
    assert tenants(kds, [*CURRENT, "kitchen_order_history"]) == [[]] * 5
    assert status(kds)["healthy"]

    (tmp_path / "more.csv").write_text(STORES_CSV.replace(LONDON, UNMAPPED))
    assert kds.cli("tenants", "import", tmp_path / "more.csv").code == 0

    assert tenants(kds, [*CURRENT, "kitchen_order_history"]) == [[UNMAPPED]] * 5
    assert unresolved(kds) == {}


def test_ambiguous_store_is_unresolved_and_unhealthy_until_one_mapping_goes(kds):
    kds.ingest(*family())
    kds.execute(
        "insert into cdc.tenant_mappings (source_type, store_guid, company_id) values ('kds', %s, 'rival')",
        NEW_YORK.upper(),
    )

    assert kds.cli("reevaluate").code == 0
    result = kds.cli("status")

    assert set(unresolved(kds).values()) == {"store_ambiguous"}
    assert tenants(kds) == [[]] * 4
    assert result.code == 1
    assert f"kdscdc tenants deactivate {NEW_YORK} --company" in result.output
    assert "ambiguous" in kds.cli("tenants", "list").output

    assert kds.cli("tenants", "deactivate", NEW_YORK, "--company", "rival", "--yes").code == 0
    assert tenants(kds) == [[NEW_YORK]] * 4
    assert kds.cli("status").code == 0


def test_child_with_no_parent_key_is_malformed(kds):
    kds.ingest(order("order", 10), item("item", 11, order_guid=None))

    [(reason, detail)] = kds.rows("select reason, detail from cdc.quarantined")
    assert reason == "malformed"
    assert "items.order_guid" in detail
    assert unresolved(kds) == {}


def test_retries_back_off_from_a_minute_to_an_hour(kds):
    kds.ingest(item("item", 11))
    waits = []
    for _ in range(8):
        waits.append(kds.value("select round(extract(epoch from next_retry_at - now()) / 60) from cdc.unresolved"))
        assert "retried 0" in kds.cli("reevaluate", "--pipeline", "kds").output
        kds.execute("update cdc.unresolved set next_retry_at = now()")
        assert "retried 1" in kds.cli("reevaluate", "--pipeline", "kds").output

    assert waits == [1, 2, 4, 8, 16, 32, 60, 60]


def test_exhausted_row_is_quarantined_and_promoted_all_the_same(kds):
    kds.ingest(item("item", 11))
    kds.execute("update cdc.unresolved set first_seen_at = now() - interval '8 days'")

    kds.cli("reevaluate")

    assert (status(kds)["quarantined"], status(kds)["tenant_unresolved"]) == (1, 0)
    listed = kds.cli("quarantine", "list", "--reason", "retries_exhausted").output
    assert guid("item") in listed
    assert "Final" in listed

    kds.ingest(order("order", 10))
    assert tenants(kds, ["kitchen_order_items"]) == [[NEW_YORK]]
    assert status(kds)["quarantined"] == 0


def test_replay_gives_exhausted_rows_new_retries(kds):
    kds.ingest(item("item", 11))
    kds.execute("update cdc.unresolved set exhausted_at = now()")

    kds.cli("replay", "--reason", "retries_exhausted")

    assert (status(kds)["quarantined"], status(kds)["tenant_unresolved"]) == (0, 1)


def test_deleted_row_is_no_longer_unresolved(kds):
    kds.ingest(item("item", 11), item("item", 12, "d"), batch_size=1)

    assert unresolved(kds) == {}


def test_store_move_carries_descendants_and_leaves_history(kds):
    kds.ingest(*family())

    kds.ingest(order("order", 20, "u", store_guid=LONDON))

    assert tenants(kds) == [[LONDON]] * 4
    assert kds.column("select tenant_id from curated.kitchen_order_history order by changed_at") == [NEW_YORK, LONDON]


@pytest.mark.parametrize(
    "move",
    [order("order", 20, "u", store_guid=UNMAPPED), item("item", 20, "u", order_guid=guid("unknown"))],
    ids=["store", "parent"],
)
def test_row_that_moves_somewhere_unknown_leaves_its_old_tenant(kds, move):
    kds.ingest(*family())

    kds.ingest(move)

    assert tenants(kds, ["kitchen_order_items", "kitchen_item_status_events"]) == [[], []]


def test_reparented_item_takes_its_bumps_along(kds):
    kds.ingest(*family(), order("other", 13, store_guid=LONDON))

    kds.ingest(item("item", 20, "u", order_guid=guid("other")))

    assert kds.rows("select tenant_id, order_guid from curated.kitchen_item_status_events") == [(LONDON, guid("other"))]
    assert dict(kds.rows("select tenant_id, item_count from curated.kitchen_orders")) == {NEW_YORK: 0, LONDON: 1}


def test_customer_name_never_crosses_into_another_tenant(kds):
    kds.ingest(customer("ada", 9), order("order", 10, customer_guid=guid("ada")))
    assert kds.value("select customer_name from curated.kitchen_orders") == "Ada"

    kds.ingest(customer("ada", 20, "u", store_guid=LONDON))

    assert kds.value("select customer_name from curated.kitchen_orders") is None


def test_mapping_change_reaches_every_row_of_the_store(kds):
    kds.ingest(*family())

    kds.map_stores(STORES_CSV.replace("acme,America/New_York,04:00", "zen,Asia/Tokyo,00:00"))
    kds.ingest()

    for table in CURRENT:
        assert kds.rows(f"select company_id, business_date::text from curated.{table}") == [("zen", "2030-03-18")]


def test_same_guids_from_two_source_databases_stay_apart(kds):
    kds.ingest(*family(), bump("bump", 5, db="west"), item("item", 4, db="west", name="Soup"))
    assert kds.column("select distinct source_database from cdc.unresolved") == ["west"]

    kds.ingest(order("order", 3, db="west", store_guid=LONDON))
    assert kds.rows(
        "select source_database, tenant_id, item_name from curated.kitchen_item_status_events order by 1"
    ) == [
        ("kds", NEW_YORK, "Fries"),
        ("west", LONDON, "Soup"),
    ]

    kds.ingest(order("order", 30, "d", db="west"))
    assert tenants(kds) == [[NEW_YORK]] * 4


def test_shards_that_share_a_name_are_named_by_connector(kds):
    kds.edit("pipelines/kds.yaml", "tables:", "source_databases: {west: kds_west}\ntables:")

    kds.ingest(order("order", 10), order("order", 5, source={"name": "west", "lsn": 5}))

    assert kds.column("select source_database from curated.kitchen_orders order by 1") == ["kds", "kds_west"]
