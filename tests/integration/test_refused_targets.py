"""A target that must not be written is named as soon as it is declared."""

import pytest


@pytest.mark.parametrize(
    ("refused", "words"), [("random()", "calls random()"), ("count(*) over ()", "could shape another's")]
)
def test_upgrade_names_a_refused_target_before_any_row_has_come(shop, refused, words):
    done = shop.declare(
        None, {"refused": f"select id, {refused} as v from invoices", "fine": "select id from invoices"}
    )

    assert (done.code, done.output.count("Target refused is not written")) == (1, 1)
    assert words in done.output
    assert shop.column("select tablename from pg_tables where schemaname = 'curated'") == ["fine"]
    assert words in " ".join(shop.cli("status").output.split())
