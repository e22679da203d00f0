import json

import pytest

from kdscdc.errors import KdscdcError
from tests.support.events import NEW_YORK, UNAVAILABLE, customer, family, guid, message, order

PIPELINE = "pipelines/kds.yaml"


def declare_table_number(kds):
    kds.edit(PIPELINE, "      notes: text\n", "      notes: text\n      table_number: integer\n")


def test_upgrade_again_changes_nothing(kds):
    kds.ingest(*family())
    before = kds.versions("pg_class", "cdc.targets") | kds.versions()

    assert kds.cli("db", "upgrade").code == 0

    assert {row[:2] for row in kds.versions("pg_class", "cdc.targets") | kds.versions()} == {row[:2] for row in before}
    assert kds.versions() | kds.versions("cdc.targets") <= before


def test_warehouse_of_a_newer_release_is_refused(kds):
    kds.execute("update cdc.alembic_version set version_num = '9999'")

    result = kds.cli("db", "upgrade")

    assert result.code == 1
    assert "newer kdscdc" in result.output


def test_new_source_column_is_reported_once_and_ignored(kds, caplog):
    kds.ingest(order("a", 10, table_number=7), order("b", 11, table_number=8), batch_size=1)

    assert caplog.text.count("orders.table_number") == 1
    assert kds.value("select count(*) from curated.kitchen_orders") == 2
    assert "orders.table_number" in kds.cli("status").output


def test_declaring_a_column_then_upgrade_and_replay_fills_it(kds):
    kds.ingest(order("beyond", 9, table_number=6))
    kds.execute("delete from cdc.batches")
    kds.ingest(order("a", 10, table_number=7), order("a", 11, "u", table_number=8, notes=UNAVAILABLE), batch_size=1)
    declare_table_number(kds)
    kds.edit("sql/kds/kitchen_orders.sql", "o.notes,", "o.notes, o.table_number,")
    kds.edit("sql/kds/kitchen_order_history.sql", "h.total,", "h.total, h.table_number,")

    assert kds.cli("db", "upgrade").code == 0
    assert kds.cli("replay").code == 0

    assert dict(kds.rows("select order_guid, table_number from curated.kitchen_orders")) == {
        guid("a"): 8,
        guid("beyond"): None,
    }
    assert kds.column("select table_number from curated.kitchen_order_history order by changed_at") == [None, 7, 8]
    status = kds.cli("status").output
    assert "Rows of orders that lack a column's value: 1 " in status
    assert "Landing no longer reaches 1 of them." in status
    assert '\'execute-snapshot\', \'{"data-collections": ["public.orders"], "type": "incremental"}\'' in status
    assert "not declared" not in status

    kds.ingest(order("beyond", 50, "r", table_number=6))
    assert json.loads(kds.cli("status", "--json").stdout)["pipelines"]["kds"]["incomplete"] == []


def test_messages_wait_in_landing_until_the_upgrade(kds):
    declare_table_number(kds)

    with pytest.raises(KdscdcError, match="kdscdc db upgrade"):
        kds.ingest(order("a", 10, table_number=7))
    assert kds.cli("status").code == 1

    kds.cli("db", "upgrade")
    kds.ingest()
    assert kds.value("select table_number from staging.kds_orders") == 7


LOSSES = [
    (PIPELINE, "      promised_at: timestamp\n", "      promised_at: date\n", ["orders.promised_at", "kitchen_orders"]),
    (
        PIPELINE,
        "total: numeric(10, 2)",
        "total: numeric(8, 2)",
        ["orders.total", "kitchen_orders", "kitchen_order_history"],
    ),
    (
        PIPELINE,
        "customers:\n    key: guid",
        "customers:\n    key: [guid, store_guid]",
        ["customers", "kitchen_customers"],
    ),
]


@pytest.mark.parametrize(("file", "old", "new", "lost"), LOSSES, ids=[lost[0] for *_, lost in LOSSES])
def test_upgrade_refuses_a_loss_by_name_and_makes_it_only_when_told(kds, file, old, new, lost):
    kds.ingest(*family(), customer("ada", 13))
    before = kds.versions("staging.kds_orders", "staging.kds_customers", "curated.kitchen_customers")
    kds.edit(file, old, new)

    refused = kds.cli("db", "upgrade")
    assert refused.code == 1
    assert f"--discard {lost[0]}" in refused.output
    assert kds.versions("staging.kds_orders", "staging.kds_customers", "curated.kitchen_customers") == before

    assert kds.cli("db", "upgrade", "--yes", *(f"--discard={name}" for name in lost)).code == 0
    assert kds.cli("replay").code == 0
    assert kds.value("select total::text from curated.kitchen_orders") == "12.50"
    assert kds.value("select name from curated.kitchen_customers") == "Ada"


def test_removed_column_and_removed_target_are_refused(kds):
    kds.ingest(*family(), customer("ada", 9))
    kds.edit(PIPELINE, "      phone: text\n", "")
    for suffix in ("sql", "yaml"):
        kds.file(f"sql/kds/kitchen_customers.{suffix}").unlink()

    assert "--discard customers.phone" in kds.cli("db", "upgrade").output
    assert "--discard kitchen_customers" in kds.cli("db", "upgrade", "--yes", "--discard", "customers.phone").output
    assert kds.cli("db", "upgrade", "--yes", "--discard", "customers.phone", "--discard", "kitchen_customers").code == 0
    kds.ingest(customer("ada", 10))
    assert kds.value("select count(*) from cdc.pending_sets") == 0


def test_wider_type_needs_no_consent_and_takes_what_was_quarantined(kds):
    kds.ingest(order("a", 10), order("b", 11, total="AOjUpRAA"))
    kds.edit(PIPELINE, "total: numeric(10, 2)", "total: numeric(14, 2)")

    assert kds.cli("db", "upgrade").code == 0
    assert kds.cli("replay", "--reason", "malformed").code == 0

    assert kds.column("select total::text from curated.kitchen_orders order by 1") == ["10000000000.00", "12.50"]


def test_changed_select_is_noticed_stays_current_and_is_rebuilt(kds):
    kds.ingest(order("a", 10))
    kds.edit("sql/kds/kitchen_orders.sql", "o.status,", "upper(o.status) as status,")
    assert "kitchen_orders is stale" in kds.cli("status").output

    kds.ingest(order("b", 11))
    assert set(kds.column("select status from curated.kitchen_orders")) == {"open"}
    assert kds.value("select count(*) from curated.kitchen_orders") == 2
    assert kds.cli("refresh", "--tenant", NEW_YORK, "--first-date", "2031-01-01").code == 0
    assert "kitchen_orders is stale" in kds.cli("status").output

    assert kds.cli("reevaluate").code == 0
    assert kds.column("select distinct status from curated.kitchen_orders") == ["OPEN"]
    assert "new or changed" not in kds.cli("status").output


def test_new_table_and_target_are_added_to_a_running_pipeline(kds):
    tip = message("tips", {"id": 1, "customer_guid": guid("ada"), "cents": 200}, 11)
    kds.ingest(customer("ada", 10), tip)
    table = """  tips:
    key: id
    route: {parent: customers, link: customer_guid}
    columns: {id: bigint, customer_guid: uuid, cents: integer}
"""
    kds.edit(PIPELINE, "tables:\n", f"tables:\n{table}")
    kds.file("sql/kds/tips.sql").write_text("select id, tenant_id, company_id, cents from tips")
    kds.file("sql/kds/tips.yaml").write_text("{strategy: merge, key: id}")
    kds.file("sql/kds/names.sql").write_text("select guid, tenant_id, name from customers")
    kds.file("sql/kds/names.yaml").write_text("{strategy: merge, key: guid}")

    assert kds.cli("db", "upgrade").code == 0
    assert kds.value("select name from curated.names") == "Ada"

    assert kds.cli("replay", "--reason", "unsupported").code == 0
    assert kds.rows("select tenant_id, company_id, cents from curated.tips") == [(NEW_YORK, "acme", 200)]


def test_changing_the_business_date_routes_stored_rows_again(kds):
    kds.ingest(*family(), order("order", 20, "u", completed_at="2030-04-02T18:00:00Z"))
    kds.edit(PIPELINE, "business_date: placed_at", "business_date: completed_at")

    assert kds.cli("db", "upgrade").code == 0
    kds.ingest()

    assert kds.value("select business_date::text from curated.kitchen_item_status_events") == "2030-04-02"
    assert kds.cli("verify").code == 0


def test_check_finds_sql_that_postgresql_refuses_and_changes_nothing(kds):
    declare_table_number(kds)
    assert kds.cli("check").code == 0
    assert kds.value("select count(*) from information_schema.columns where column_name = 'table_number'") == 0

    kds.edit("sql/kds/kitchen_orders.sql", "o.notes,", "o.notes + 1 as notes,")
    result = kds.cli("check")

    assert result.code == 1
    assert "kitchen_orders.sql: SELECT: PostgreSQL refuses it: operator does not exist: text + integer" in result.output


def test_discard_says_how_much_and_asks_first(kds):
    kds.ingest(customer("ada", 10))
    kds.edit("sql/kds/kitchen_customers.sql", "    c.phone,\n", "")

    result = kds.cli("db", "upgrade", "--discard", "kitchen_customers", answer="n\n")

    assert "kitchen_customers (1 rows)" in result.output
    assert kds.rows("select name, phone from curated.kitchen_customers") == [("Ada", None)]


def test_replay_fills_a_new_column_by_landing_order_if_events_have_no_position(kds):
    kds.ingest(order("a", None, table_number=1), order("a", None, "u", table_number=2))
    declare_table_number(kds)

    kds.cli("db", "upgrade")
    kds.cli("replay")

    assert kds.value("select table_number from staging.kds_orders") == 2


@pytest.mark.parametrize(
    ("column", "code", "message"),
    [
        ("json_build_array(c.name) as x", 0, "are valid"),
        ("row(c.name, c.phone) as x", 1, "expected to_jsonb() around x"),
        ("rank() over (order by c.name) as x", 1, "Add `c.tenant_id` to its PARTITION BY"),
        ("rank() over (partition by c.tenant_id order by c.name) as x", 0, "recomputes all of a tenant's rows"),
        ("c.phon as x", 1, "column c.phon does not exist"),
        ("rank() over (partition by c.guid order by c.name) as x", 0, "are valid"),
    ],
)
def test_check_names_what_cannot_be_kept_current(kds, column, code, message):
    kds.edit("sql/kds/kitchen_customers.sql", "c.phone,", f"c.phone, {column},")

    result = kds.cli("check", "--pipeline", "kds")

    assert result.code == code
    assert message in result.output.splitlines()[0]
