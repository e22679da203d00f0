"""A field that an event lacks is not an unchanged one, and a value that was misread can be read again."""

import pytest

from kdscdc.intake.polls import record_poll
from tests.support.events import UNAVAILABLE, money
from tests.support.shop import INVOICES, LINES, binlog, event, invoice, line


def without_note(tick, **more):
    return event("invoices", {"id": 1, "account": 7} | more, tick, "u")


@pytest.mark.parametrize("step", [1, -1])
def test_dropped_column_is_null_and_unhealthy_until_it_leaves_the_declaration(shop, step):
    shop.declare()
    shop.ingest(*[invoice(1, 1), without_note(2)][::step], batch_size=1)
    assert shop.notes() == [(1, 7, None)]
    status = shop.cli("status")
    assert status.code == 1
    assert "1 (1). No event has given their note" in status.output

    tables = {"invoices": INVOICES | {"columns": {"id": "integer", "account": "integer"}}, "lines": LINES}
    targets = {"invoices": "select id, tenant_id, null::text as note from invoices"}
    assert shop.declare(tables, targets, "--discard", "invoices.note", "--yes").code == 0

    assert shop.is_healthy()


def test_renamed_column_keeps_its_values_and_reads_both_names(shop):
    shop.declare()
    shop.ingest(invoice(1, 1), invoice(2, 2, note="quiet"), without_note(3, memo="renamed"))

    renamed = {"columns": {"id": "integer", "account": "integer", "memo": "text"}, "former_names": {"memo": "note"}}
    targets = {"invoices": "select id, tenant_id, memo as note from invoices"}
    assert shop.declare({"invoices": INVOICES | renamed, "lines": LINES}, targets).code == 0
    shop.follow("replay")
    shop.ingest(invoice(3, 2, note="late"))

    assert shop.notes() == [(1, 7, "renamed"), (2, 7, "quiet"), (3, 7, "late")]
    assert "not declared" not in shop.cli("status").output
    assert shop.is_healthy()


def test_renamed_key_and_tenant_columns_keep_their_rows_and_their_children(shop):
    shop.declare()
    shop.ingest(invoice(1, 1), line(5, 2))

    renamed = {"key": "no", "route": {"tenant": "owner"}, "former_names": {"no": "id", "owner": "account"}}
    renamed["columns"] = {"no": "integer", "owner": "integer", "note": "text"}
    targets = {"invoices": "select no as id, tenant_id, note from invoices"}
    assert shop.declare({"invoices": INVOICES | renamed, "lines": LINES}, targets).code == 0
    shop.ingest(line(6, 3))
    shop.ingest(event("invoices", {"no": 1, "owner": 8, "note": "moved"}, 4, "u"))

    assert (shop.notes(), shop.notes("lines")) == ([(1, 8, "moved")], [(5, 8, "line"), (6, 8, "line")])


def test_accepted_loss_is_healthy_until_it_grows(shop):
    shop.declare()
    shop.ingest(invoice(1, 2, "u", note=UNAVAILABLE))
    assert not shop.is_healthy()

    shop.follow("accept")
    assert shop.is_healthy()

    shop.ingest(invoice(2, 3, "u", note=UNAVAILABLE))
    assert not shop.is_healthy()


def test_new_column_is_not_covered_by_an_earlier_acceptance(shop):
    shop.declare()
    shop.ingest(invoice(1, 2, "u", note=UNAVAILABLE))
    shop.follow("accept")

    shop.declare({"invoices": INVOICES | {"columns": INVOICES["columns"] | {"due": "date"}}, "lines": LINES})

    assert "No event has given their due, note" in shop.cli("status").output
    assert not shop.is_healthy()


def test_column_that_follows_a_dropped_one_counts_as_missing(shop):
    def declare(column, *options):
        tables = {"invoices": INVOICES | {"columns": INVOICES["columns"] | column}, "lines": LINES}
        assert shop.declare(tables, None, *options).code == 0

    declare({})
    declare({"due": "date"})
    shop.ingest(event("invoices", {"id": 1, "account": 7, "note": "", "due": None}, 1))
    declare({}, "--discard", "invoices.due", "--yes")
    assert shop.is_healthy()

    declare({"paid": "date"})

    assert "No event has given their paid" in shop.cli("status").output


def test_value_gets_a_minute_to_come_while_the_queue_is_being_read(shop):
    shop.declare()
    shop.ingest(invoice(1, 2, "u", note=UNAVAILABLE))
    record_poll(shop.warehouse, "changes", None)
    assert shop.is_healthy()

    shop.execute("update staging.shop_invoices set _staged_at = now() - interval '2 minutes'")
    assert not shop.is_healthy()


@pytest.mark.parametrize(
    ("source", "block", "statement"),
    [
        (
            "sales.invoices",
            {"schema": "sales"},
            """gen_random_uuid(), 'execute-snapshot', '{"data-collections": ["sales.invoices"]""",
        ),
        ("invoices", binlog(), """(uuid(), 'execute-snapshot', '{"data-collections": ["shop.invoices"]"""),
        (
            "invoices",
            {"connector": "sqlserver", "schema": "dbo"},
            """newid(), 'execute-snapshot', '{"data-collections": ["shop.dbo.invoices"]""",
        ),
    ],
)
def test_snapshot_remedy_fits_the_source(shop, source, block, statement):
    shop.declare({"invoices": INVOICES | {"source": source}})

    shop.ingest(event("invoices", {"id": 1, "account": 7}, 1, **block))

    assert statement in shop.cli("status").output


def priced(scale, key="id"):
    columns = {"id": "integer", "account": "integer", "note": "text", "total": f"numeric(12, {scale})"}
    return {"invoices": INVOICES | {"columns": columns, "key": key, "history": True}}


def test_reread_corrects_values_that_were_read_with_a_wrong_scale(shop):
    targets = {
        "invoices": "select id, tenant_id, total::float8::text as note from invoices",
        "past": (
            "select id, event_id, tenant_id, total::float8::text as note from invoices_history",
            {
                "strategy": "append_only",
                "key": ["id", "event_id"],
            },
        ),
    }
    shop.declare(priced(1), targets)
    row = {"id": 1, "account": 7, "note": ""}
    shop.ingest(
        event("invoices", row | {"total": money("1.00")}, 1), event("invoices", row | {"total": money("12.50")}, 2, "u")
    )
    tables = priced(2)
    tables["invoices"]["columns"]["total"] = "numeric(13, 2)"
    assert shop.declare(tables, targets).code == 0
    shop.cli("replay")
    assert shop.notes() == [(1, 7, "125")]

    assert shop.cli("replay", "--reread").code == 0

    assert shop.notes() == [(1, 7, "12.5")]
    assert sorted(shop.notes("past")) == [(1, 7, "1"), (1, 7, "12.5")]
    assert shop.cli("verify").code == 0


def test_reread_corrects_a_value_that_a_new_key_inherited(shop):
    tables = {"invoices": INVOICES | {"columns": INVOICES["columns"] | {"note": "bytea"}}}
    shop.declare(tables, binary_handling_mode="hex")
    shop.ingest(invoice(1, 1, note="abcd"), invoice(1, 2, "d"), invoice(2, 2, note=UNAVAILABLE))
    shop.declare(tables, binary_handling_mode="base64")

    shop.cli("replay", "--reread")

    assert shop.notes() == [(2, 7, bytes.fromhex("69b71d"))]


def test_refusal_shows_one_command_with_every_discard_that_is_needed(shop):
    targets = {"invoices": "select id, tenant_id, total as note from invoices"}
    shop.declare(priced(2), targets)
    shop.ingest(event("invoices", {"id": 1, "account": 7, "note": "", "total": money("1.00")}, 1))

    for file in (shop.settings["project_dir"] / "include/sql/shop").glob("invoices.*"):
        file.unlink()

    refused = shop.declare(priced(3), {"other": targets["invoices"]}, "--discard", "invoices.total", "--yes")

    assert "`kdscdc db upgrade --discard invoices.total --discard invoices`" in refused.output


def test_reread_of_an_older_message_rolls_nothing_back(shop):
    shop.declare()
    shop.ingest(invoice(1, 1), invoice(2, 2), invoice(1, 3, "u", note="paid"), invoice(2, 4, "d"), batch_size=1)

    shop.cli("replay", "--reread", "--batch", 1, "--batch", 2)

    assert shop.notes() == [(1, 7, "paid")]


def test_reread_takes_back_a_row_whose_key_was_misread(shop):
    def declare(scale):
        table = {"key": "amount", "columns": {"amount": f"numeric({10 + scale}, {scale})", "note": "text"}}
        target = (
            "select note as id, amount::float8 from fees",
            {"strategy": "changed_key_replace", "scope": "amount"},
        )
        assert shop.declare({"fees": table}, {"fees": target}).code == 0

    declare(1)
    shop.ingest(
        event("fees", {"amount": money("1.00"), "note": "a"}, 9),
        event("fees", {"amount": money("10.00"), "note": "b"}, 2),
        batch_size=1,
    )
    declare(2)

    assert shop.cli("replay", "--reread").code == 0

    assert shop.rows("select id, amount from curated.fees order by 1") == [("a", 1), ("b", 10)]


def test_reread_hides_a_row_that_another_schema_wrote(shop):
    shop.declare({"invoices": INVOICES | {"source": "archive.invoices"}, "lines": LINES})
    shop.ingest(invoice(1, 1, account=200, schema="archive"), line(5, 2))
    shop.declare()

    shop.cli("replay", "--reread")
    assert shop.notes() == shop.notes("lines") == []

    shop.ingest(invoice(1, 0, "r", account=100))
    assert shop.notes("lines") == [(5, 100, "line")]
