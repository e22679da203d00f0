"""Checks on live rows."""

import json
import re
import subprocess
import sys

import pytest

from kdscdc.declarations.pipeline import load_project
from kdscdc.declarations.targets import mask
from kdscdc.settings import Settings
from tests.support.console import Console
from tests.support.roles import granted, succeed
from tests.support.shop import NOTES, invoice, line

LINES = "select id, invoice_id, note from lines"
SECRET = "s3cret"


def declare(shop, *checks, **options):
    """The shop, with these checks on its lines."""
    lines = (LINES, {"key": None, "checks": list(checks)} | options)
    return shop.declare(targets={"invoices": NOTES.format("invoices"), "lines": lines})


def status(shop):
    done = shop.cli("status")
    return done.code, " ".join(done.output.split())


def check_tables(shop):
    return shop.column("select tablename from pg_tables where schemaname = 'curated' and tablename ~ '^_check'")


@pytest.mark.parametrize(
    ("check", "breaking", "expected"),
    [
        ({"not_null": ["id", "note"]}, {"note": None}, "not_null id, note fails for 1 row: id 2 in shop."),
        ({"unique": "note"}, {"note": "it's"}, "unique note fails for 2 rows: id 1 in shop; 2 in shop."),
        ({"accepted_values": {"note": ["it's", "100%"]}}, {}, "accepted_values note fails for 1 row: id 2 in shop."),
        (
            {"relationships": {"invoice_id": "curated.invoices.id"}},
            {"invoice_id": 2},
            "relationships invoice_id to curated.invoices fails for 1 row: id 2 in shop.",
        ),
        ({"condition": "length(note) < 5 -- Short."}, {}, "length(note) < 5 -- Short. fails for 1 row: id 2 in shop."),
        (
            {"name": "no secrets", "select": "select * from curated.lines where note like 's%'"},
            {},
            "no secrets fails for 1 row: id 2 in shop.",
        ),
    ],
)
def test_failing_check_names_its_rows_holds_none_back_and_clears_by_itself(shop, check, breaking, expected):
    assert declare(shop, check).code == 0
    shop.ingest(invoice(1, 1), invoice(2, 1), line(1, 2, note="it's"))
    shop.ingest(invoice(2, 3, "d"))
    assert shop.is_healthy()

    shop.ingest(line(2, 4, **{"note": SECRET} | breaking))

    code, shown = status(shop)
    page = Console(shop).get("overview").replace("&lt;", "<")
    assert code == 1 and f"Check lines: {expected}" in shown and expected in page
    assert SECRET not in shown + page
    assert shop.column("select id from curated.lines order by 1") == [1, 2]

    shop.ingest(line(2, 5, "u", note="100%"))

    assert shop.is_healthy()


def test_warning_is_a_note_and_where_says_which_rows_count(shop):
    declare(shop, {"not_null": "note", "where": "id > 1 or id < 0", "severity": "warn"})

    shop.ingest(invoice(1, 1), *(line(number, 2, note=None) for number in range(1, 9)))

    code, shown = status(shop)
    assert code == 0
    assert "Note: Check lines: not_null note fails for 7 rows: id 2 in shop; 3 in shop;" in shown
    assert "6 in shop and 2 more." in shown


def test_check_sees_all_tenants_stored_rows_and_no_tenants_role_reads_it(shop):
    declare(shop, {"unique": "note"})
    shop.ingest(invoice(1, 1), invoice(2, 1, account=8), line(1, 2), line(2, 2, invoice_id=2))
    role = granted(shop, "--tenant", "7")

    shop.execute(f"grant select on all tables in schema curated to {role}")

    assert "fails for 2 rows" in status(shop)[1]
    assert set(role.everything()) == {"curated.invoices", "curated.lines"}


@pytest.mark.parametrize("key", [None, "note"], ids=["derived", "given"])
def test_key_that_is_content_is_shown_as_a_digest(shop, key):
    select = "select tenant_id, note, count(*) as lines from lines group by 1, 2"
    shop.declare(targets={"notes": (select, {"key": key, "checks": [{"condition": "lines > 1"}]})})

    shop.ingest(invoice(1, 1), line(1, 2, note=SECRET))

    shown = status(shop)[1]
    assert f"{mask(SECRET)} in shop" in shown and SECRET not in shown


def test_select_with_no_table_can_have_checks(shop):
    shop.declare(targets={"lines": (LINES, {"key": None, "stored": False, "checks": [{"not_null": "note"}]})})

    shop.ingest(invoice(1, 1), line(1, 2, note=None))

    assert "not_null note fails for 1 row: id 1 in shop." in status(shop)[1]


def test_new_check_finds_old_rows_and_a_removed_one_goes_with_its_table(shop):
    declare(shop)
    shop.ingest(invoice(1, 1), line(1, 2, note=None))

    assert declare(shop, {"not_null": "note"}).code == 0
    assert not shop.is_healthy() and len(check_tables(shop)) == 1

    shop.write(targets={"lines": (LINES, {"key": None})})
    shop.ingest(line(2, 3))
    assert shop.is_healthy()
    succeed(shop, "db", "upgrade")
    assert check_tables(shop) == []


def test_check_that_reads_a_refused_target_cannot_tell_until_that_is_written(shop):
    lines = (
        LINES,
        {"key": None, "checks": [{"relationships": {"invoice_id": "curated.ranks.id"}}, {"unique": "note"}]},
    )
    ranks = "select id, tenant_id, rank() over ({} order by id) as place from invoices"
    shop.declare(targets={"lines": lines, "ranks": ranks.format("")})

    shop.cli("ingest", write_messages(shop, invoice(1, 1), line(1, 2), line(2, 2)))

    shown = status(shop)[1]
    assert "have not run yet: _check_lines_relationships" in shown
    assert "curated.ranks fails" not in shown and "unique note fails for 2 rows" in shown

    shop.declare(targets={"lines": lines, "ranks": ranks.format("partition by tenant_id")})
    shop.ingest(line(3, 3))
    assert "relationships" not in status(shop)[1]


def test_new_checks_are_one_note_until_they_have_run(shop):
    declare(shop)
    shop.ingest(invoice(1, 1), line(1, 2, note=None))
    checks = [{"condition": f"id <> {number}"} for number in range(8)]

    shop.write(targets={"lines": (LINES, {"key": None, "checks": checks})})

    [problem] = json.loads(shop.cli("status", "--json").stdout)["pipelines"]["shop"]["problems"]
    assert re.fullmatch("These checks are new or edited, and have not run yet: .* and 3 more.", problem["text"])
    shop.follow("refresh")
    assert "Check lines: id <> 1 fails" in status(shop)[1]


@pytest.mark.parametrize("check", [{"not_null": "nope"}, {"relationships": {"id": "nope.id"}}, {"condition": "nope("}])
def test_mistake_in_a_check_is_named_and_stops_neither_its_target_nor_other_checks(shop, check):
    declare(shop, check, {"not_null": "note"})

    shop.cli("ingest", write_messages(shop, invoice(1, 1), line(1, 2, note=None)))

    code, shown = status(shop)
    assert code == 1 and "lines.yaml" in shown and "not_null note fails for 1 row" in shown
    assert shop.column("select id from curated.lines") == [1]


def write_messages(shop, *messages):
    (file := shop.folder / "messages.jsonl").write_bytes(b"\n".join(messages))
    return file


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"not_null": "id", "unique": "id"}, "expected exactly one of"),
        ({"select": "select 1"}, "expected a `name` with `select`"),
        ({"unique": "id", "severity": "loud"}, "severity"),
    ],
)
def test_check_that_is_not_one_rule_is_refused(shop, check, cause):
    shop.write(targets={"lines": (LINES, {"checks": [check]})})

    [mistake] = load_project(Settings(**shop.settings)).mistakes

    assert "lines.yaml: checks.0" in mistake and cause in mistake


def test_checks_recompute_only_what_a_change_reaches(shop):
    rules = [{"not_null": "note"}, {"unique": "note"}, {"relationships": {"invoice_id": "curated.invoices.id"}}]
    declare(shop, *rules, {"accepted_values": {"note": ["a"]}})
    shop.ingest(*(invoice(n, 1) for n in range(300)), *(line(n, 2, invoice_id=n, note=f"n{n}") for n in range(300)))

    counts = shop.ingest(line(5, 3, "u", invoice_id=5, note="n6"), invoice(9, 3, "d"))

    checks = shop.pipeline.checks
    assert all(path.scope and not path.widening for check in checks for path in check.paths)
    assert [counts[check.name].inserted for check in checks] == [0, 2, 1, 0]
    assert max(counts[check.name].unchanged for check in checks) == 0


def test_check_of_two_inputs_waits_while_one_is_behind_but_not_for_ever(shop):
    declare(shop, {"relationships": {"invoice_id": "curated.invoices.id"}})
    shop.ingest(invoice(1, 1), line(1, 2))
    shop.ingest(invoice(1, 3, "d"))
    shop.stage(invoice(1, 4))

    code, shown = status(shop)
    assert code == 0 and "cannot tell yet: changes are still on their way" in shown

    [table] = check_tables(shop)
    shop.execute(f"update curated.{table} set failing_since = now() - interval '1 day'")

    code, shown = status(shop)
    assert code == 1 and "fails for 1 row" in shown


def test_digest_of_row_content_cannot_be_computed_elsewhere():
    program = f"from kdscdc.declarations.targets import mask; print(mask({SECRET!r}))"

    elsewhere = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout

    assert re.fullmatch(r"#\w{8}\n", elsewhere) and mask(SECRET) not in elsewhere
