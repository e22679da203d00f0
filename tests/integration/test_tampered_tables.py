"""What on-call is told when a user's object on a target's table, or a change to that table, is in the way."""

import pytest

from kdscdc.errors import KdscdcError
from kdscdc.local.demo import live_counts
from tests.support.shop import INVOICES, NOTES, invoice

BY_TENANT = {"partition": {"by": "tenant"}}
TRIGGER = """
create function curated.refuse() returns trigger language plpgsql as 'begin raise exception ''%'', new.note; end';
create trigger picky before insert on curated.invoices for each row when (new.id = 2) execute function curated.refuse()
"""


def said(shop, *command):
    return " ".join(shop.cli(*command).output.split())


@pytest.mark.parametrize(
    ("declared", "put", "note", "named", "undo"),
    [
        (
            {},
            "create unique index one on curated.invoices (note)",
            "secret",
            "unique index one",
            "drop index curated.one",
        ),
        (
            BY_TENANT,
            "alter table curated.invoices add constraint one unique (tenant_id, note)",
            "secret",
            "unique index one",
            "alter table curated.invoices drop constraint one",
        ),
        (
            {},
            "alter table curated.invoices alter note set not null",
            None,
            "NOT NULL on column note",
            "alter table curated.invoices alter note drop not null",
        ),
        ({}, TRIGGER, "secret", "trigger picky", "drop trigger picky on curated.invoices"),
    ],
    ids=["index", "partitioned", "not null", "trigger"],
)
def test_object_that_refuses_a_row_is_named_in_the_log_and_in_status(shop, caplog, declared, put, note, named, undo):
    shop.declare({"invoices": INVOICES}, {"invoices": (NOTES.format("invoices"), declared)})
    shop.ingest(invoice(1, 1, note="secret"))
    shop.execute(put)

    shop.ingest(invoice(2, 2, note=note), invoice(3, 3, note="other"))

    status = said(shop, "status")
    for text in (status, caplog.text):
        assert f"set aside 1 of its scopes, for which the table's {named} refuses a row" in text
        assert "SELECT" not in text and "secret" not in text
    assert "at the source" not in status
    shop.execute(undo)
    shop.follow("refresh")
    assert (len(shop.notes()), shop.is_healthy()) == (3, True)


def test_unique_index_on_an_append_only_target_drops_no_row_in_silence(shop):
    select = "select id, event_id, tenant_id, note from invoices_history"
    shop.declare({"invoices": INVOICES | {"history": True}}, {"past": (select, {"key": None})})
    assert shop.pipeline.targets["past"].strategy == "append_only"
    shop.ingest(invoice(1, 1))
    shop.execute("create unique index one on curated.past (id)")

    shop.ingest(invoice(1, 2, "u", note="changed"))

    assert "the table's unique index one refuses a row" in said(shop, "status")


def test_check_is_named_and_the_select_is_not_blamed(shop):
    shop.declare()
    shop.execute("alter table curated.invoices add constraint short check (length(note) < 4)")

    with pytest.raises(KdscdcError, match="constraint short, which is none of kdscdc's"):
        shop.ingest(invoice(1, 1, note="secret"))

    status = said(shop, "status")
    assert "constraint short" in status and "SELECT" not in status and "secret" not in status


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("alter table curated.invoices drop column note", "column note was dropped"),
        ("alter table curated.invoices drop column id", "column id was dropped"),
        ("alter table curated.invoices drop column source_database", "column source_database was dropped"),
        ("alter table curated.invoices alter note type integer using 0", "column note was given the type integer"),
        ("drop table curated.invoices", "table of target invoices was dropped"),
    ],
)
def test_altered_table_is_named_and_an_upgrade_restores_it(shop, change, named):
    shop.declare()
    shop.ingest(invoice(1, 1))
    shop.execute(change)

    assert named in said(shop, "status")
    assert named in said(shop, "verify")
    assert live_counts(shop.warehouse)["quarantined"] == 0
    with pytest.raises(KdscdcError, match=named):
        shop.ingest(invoice(2, 2))

    shop.follow("db upgrade")
    assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "new"), (2, 7, "new")], True)
    assert shop.rows("select from pg_constraint where conrelid = 'curated.invoices'::regclass and contype = 'p'")
