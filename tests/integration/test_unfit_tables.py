"""A table that PostgreSQL will not make costs only its target, and one that holds nothing goes without a question."""

import pytest

from tests.support.shop import NOTES, invoice

GOOD = NOTES.format("invoices")
UNFIT = {
    "system_name": ("select tenant_id, min(id) as xmin from invoices group by 1", {"key": "tenant_id"}),
    "no_order": ("select tenant_id, id::text::xid as x from invoices", {"key": ["tenant_id", "x"]}),
    "pseudo_type": "select id, tenant_id, note::cstring as c from invoices",
    "clash": GOOD,
}


def remove(shop, target):
    for file in (shop.settings["project_dir"] / "include/sql/shop").glob(f"{target}.*"):
        file.unlink()


def test_each_table_that_postgresql_refuses_names_its_file_and_the_others_are_made(shop):
    shop.declare(None, {"first": GOOD})
    shop.execute("create view curated.clash as select 1 as one")
    shop.write(None, {"first": GOOD, "good": GOOD, **UNFIT})

    for command in (["check"], ["db", "upgrade"]):
        done = shop.cli(*command)
        assert done.code == 1
        assert [name for name in UNFIT if f"{name}.sql" not in done.output] == [], done.output
    assert shop.rows("select from curated.good") == []


def test_view_that_keeps_a_column_from_going_holds_up_only_that_target(shop):
    shop.declare(None, {"viewed": "select id, tenant_id, 1 as n from invoices"})
    shop.execute("create view on_top as select n from curated.viewed")
    shop.write(None, {"viewed": "select id, tenant_id from invoices", "good": GOOD})

    output = shop.cli("db", "upgrade").output

    assert "The edit of viewed" in output
    assert "on_top" in output
    assert shop.rows("select from curated.good") == []


def test_target_that_was_never_written_goes_with_its_files(shop):
    refused = ("select id, tenant_id, now() as at from invoices", {"key": "id", "description": "Ours."})
    shop.write(None, {"good": GOOD, "refused": refused})
    shop.cli("db", "upgrade")
    assert shop.rows("select from curated.refused") == []
    remove(shop, "refused")

    done = shop.cli("db", "upgrade")

    assert done.code == 0, done.output
    assert shop.column("select to_regclass('curated.refused')") == [None]


@pytest.mark.parametrize("own", ["create index on curated.gone (note)", "create view v as table curated.gone", "a row"])
def test_table_with_a_row_or_something_of_the_users_still_needs_discard(shop, own):
    shop.declare(None, {"good": GOOD, "gone": GOOD})
    shop.ingest(invoice(1, 1)) if own == "a row" else shop.execute(own)
    remove(shop, "gone")

    assert "--discard gone" in shop.cli("db", "upgrade").output
