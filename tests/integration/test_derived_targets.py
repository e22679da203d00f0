"""What follows from a SELECT alone: refusals, wide scopes, and choices that cannot make it wrong."""

import random

import pytest

from kdscdc.curation.statements.target_inputs import select_over
from kdscdc.declarations.targets import mask
from tests.support.shop import INVOICES, NOTES, event, invoice, line

LEAKING = "select a.id, a.tenant_id, max(b.note) as note from invoices a join invoices b on b.id > a.id group by 1, 2"
BANDS = {"invoices": INVOICES, "bands": {"key": "id", "columns": {"id": "integer", "note": "text"}}}
BANDED = """select i.id, i.tenant_id, (select max(b.note) from bands b where b.id <= i.id) as note,
    i.note::integer as amount from invoices i"""


def said(result):
    return " ".join(result.output.split())


def band(note, tick, op="u"):
    return event("bands", {"id": 0, "note": note}, tick, op)


def test_target_that_mixes_tenants_is_not_written_while_the_others_go_on(shop):
    assert shop.declare(None, {"invoices": NOTES.format("invoices"), "leaking": LEAKING}).code == 1

    shop.ingest(invoice(1, 1), invoice(2, 2, account=8, note="theirs"))

    assert len(shop.notes()) == 2
    for command in ("check", "status", "refresh"):
        result = shop.cli(command)
        assert (result.code, "Add `b.tenant_id = a.tenant_id`" in said(result)) == (1, True)
    assert shop.column("select to_regclass('curated.leaking')") == [None]

    assert shop.declare(None, {"leaking": (LEAKING, {"across_tenants": True})}).code == 0
    assert shop.notes("leaking") == [(1, 7, "theirs")]
    assert shop.is_healthy()


def test_target_across_tenants_may_have_a_total_with_no_tenant_and_is_refreshed_in_portions(shop):
    totals = "select tenant_id, count(*) as n from invoices group by rollup (tenant_id)"
    shop.declare(None, {"totals": (totals, {"key": "tenant_id", "across_tenants": True})})
    shop.ingest(invoice(1, 1), invoice(2, 2, account=8))
    shop.execute("update curated.totals set n = 9")

    assert "2 different" not in shop.cli("verify", "--tenant", "7").output
    assert "3 different" in shop.cli("verify").output
    assert shop.cli("refresh", "--tenant", "7").code == 0

    assert shop.rows("select tenant_id, n from curated.totals order by 1") == [(7, 1), (8, 1), (None, 2)]


def test_function_that_is_not_immutable_is_refused_until_it_is(shop):
    shop.execute("create function shout(text) returns text language sql stable return upper($1)")
    shop.declare(
        None, {"invoices": "select id, tenant_id, concat(shout(note), to_char(id, '9')) as note from invoices"}
    )

    assert "calls shout(), which" in said(shop.cli("check"))
    shop.ingest(invoice(1, 1))
    assert "declare it IMMUTABLE" in said(shop.cli("status")) and not shop.is_healthy()

    shop.execute("alter function shout immutable")
    assert shop.cli("db", "upgrade").code == 0
    assert shop.notes() == [(1, 7, "NEW 1")]


def test_built_in_function_that_reads_the_servers_state_is_refused(shop):
    shop.write(None, {"invoices": "select id, tenant_id, pg_database_size(note) as n from invoices"})

    assert "calls pg_database_size(), which" in said(shop.cli("check"))


def test_check_and_explain_say_why_a_scope_is_wide_and_what_narrows_it(shop):
    shop.write(BANDS, {"banded": BANDED})

    checked, explained = shop.cli("check"), said(shop.cli("explain", "banded"))

    assert checked.code == 0
    assert "a change to bands recomputes the whole target, because no equality ties" in said(checked)
    assert "It recomputes the rows whose id is the row's id." in explained
    assert "To narrow it: Match one of its columns" in explained


@pytest.mark.parametrize("where", ["", " where i.note::integer > 0"])
def test_bad_row_does_not_keep_a_wide_change_from_the_other_rows(shop, where):
    shop.declare(BANDS, {"banded": BANDED + where})
    shop.ingest(invoice(1, 1, note="1"), invoice(2, 2, note="2"), invoice(3, 3, account=8, note="3"), band("old", 4))
    shop.ingest(invoice(2, 5, "u", note="two"))

    shop.ingest(band("new", 6))

    assert shop.notes("banded") == [(1, 7, "new"), (3, 8, "new")]
    assert "id 2 in shop" in said(shop.cli("status"))
    assert "drifted" not in shop.cli("verify").output
    shop.ingest(invoice(2, 7, "u", note="2"))
    assert len(shop.notes("banded")) == 3
    assert shop.is_healthy()


@pytest.mark.parametrize("where", ["", " where i.note::integer > 0"])
def test_bad_row_does_not_keep_a_change_of_its_tenant_from_the_other_rows(shop, where):
    counted = """select i.id, i.tenant_id, (select count(*) from lines l where l.tenant_id = i.tenant_id) as note,
        i.note::integer as amount from invoices i"""
    shop.declare(None, {"counted": counted + where})
    shop.ingest(invoice(1, 1, note="1"), invoice(2, 2, note="two"), invoice(3, 3, account=8, note="3"))

    shop.ingest(line(1, 4))

    assert shop.notes("counted") == [(1, 7, 1), (3, 8, 0)]
    assert "drifted" not in shop.cli("verify").output
    shop.ingest(invoice(2, 5, "d"))
    assert shop.is_healthy()


@pytest.mark.parametrize("where", ["", "where i.note::integer > 0"])
def test_bad_row_costs_no_other_tenant_where_a_scope_spans_tenants(shop, where):
    totals = f"""select i.tenant_id, b.note, sum(i.note::integer) as id
        from invoices i join bands b on b.id = i.id {where} group by 1, 2"""
    shop.declare(BANDS, {"totals": (totals, {"key": ["tenant_id", "note"]})})
    assert [path.scope for path in shop.pipeline.targets["totals"].paths] == [("note",), ("note",)]
    shop.ingest(*(event("bands", {"id": n, "note": "low"}, n) for n in (1, 2, 3)), invoice(1, 4, note="1"))

    shop.ingest(invoice(1, 5, "u", note="one"), invoice(2, 6, account=8, note="2"))
    shop.ingest(invoice(3, 7, account=8, note="3"))

    assert shop.notes("totals") == [(5, 8, "low")]
    assert f"note,tenant_id {mask('low')},7 in shop" in said(shop.cli("status"))
    assert "drifted" not in shop.cli("verify").output
    assert (shop.cli("refresh").code, shop.cli("check").code) == (0, 0)
    shop.ingest(invoice(1, 8, "u", note="1"))
    assert (shop.notes("totals"), shop.is_healthy()) == ([(1, 7, "low"), (5, 8, "low")], True)


def test_bad_shared_row_leaves_the_last_good_rows_until_it_is_mended(shop):
    shop.declare(BANDS, {"banded": BANDED.replace("max(b.note)", "max(b.note::integer)")})
    shop.ingest(invoice(1, 1, note="1"), band("5", 2))

    shop.ingest(band("five", 3))
    assert (shop.notes("banded"), shop.is_healthy()) == ([(1, 7, 5)], False)

    shop.ingest(band("6", 4))
    assert (shop.notes("banded"), shop.is_healthy()) == ([(1, 7, 6)], True)


def test_whole_target_keeps_its_last_good_rows_until_a_row_leaves_it(shop):
    total = "select 1 as id, sum(note::integer) as total from invoices"
    shop.declare(None, {"total": (total, {"across_tenants": True})})
    shop.ingest(invoice(1, 1, note="4"))

    shop.ingest(invoice(2, 2, note="two"))
    assert shop.column("select total from curated.total") == [4]
    assert "all its rows in shop" in said(shop.cli("status"))

    shop.cli("erase", "invoices", "1", "--yes")
    assert shop.column("select total from curated.total") == []
    shop.ingest(invoice(2, 3, "u", note="2"))
    assert (shop.column("select total from curated.total"), shop.is_healthy()) == ([2], True)


@pytest.mark.parametrize(
    "choice",
    [
        {"strategy": "append_only"},
        {"strategy": "merge"},
        {"strategy": "changed_key_replace", "scope": "note"},
    ],
)
def test_no_written_choice_makes_a_result_wrong(shop, choice):
    latest = "select id, tenant_id, max(note) as note from invoices_history group by 1, 2"
    assert shop.declare({"invoices": INVOICES | {"history": True}}, {"latest": (latest, choice)}).code == 0

    shop.ingest(invoice(1, 1, note="a"), invoice(1, 2, "u", note="b"), batch_size=1)

    assert shop.notes("latest") == [(1, 7, "b")]


def test_dropping_a_written_strategy_rebuilds_nothing(shop):
    shop.declare(None, {"invoices": (NOTES.format("invoices"), {"strategy": "changed_key_replace"})})
    shop.ingest(invoice(1, 1))

    assert shop.declare(None, {"invoices": NOTES.format("invoices")}, "--no-rebuild").code == 0

    assert shop.column("select stale_since from cdc.targets") == [None]


def test_whole_select_can_be_computed_over_other_tables(shop):
    shop.write(None, {"even": "select id, tenant_id, note from public.invoices where id % 2 = 0"})
    rows = "(values (1, 7, 'a'), (2, 7, 'b')) as given (id, tenant_id, note)"

    statement = select_over(shop.pipeline.targets["even"], {"invoices": rows})

    assert shop.connection.execute(statement, {}).fetchall() == [(2, 7, "b")]


def test_select_by_year_recomputes_only_that_year(shop):
    tables = {"invoices": INVOICES | {"columns": {"id": "integer", "account": "integer", "note": "date"}}}
    yearly = "select tenant_id, extract(year from note)::int as year, count(*) as n from invoices group by 1, 2"
    shop.declare(tables, {"yearly": (yearly, {"key": ["tenant_id", "year"]})})
    shop.ingest(invoice(1, 1, note=0), invoice(2, 2, note=400))

    counts = shop.ingest(invoice(3, 3, note=401))["yearly"]

    assert (counts.updated, counts.unchanged) == (1, 0)
    assert shop.rows("select year, n from curated.yearly order by 1") == [(1970, 1), (1971, 2)]


def test_long_text_that_a_target_groups_by_is_still_staged(shop):
    counted = "select tenant_id, md5(note) as id, count(*) as n from invoices group by 1, 2"
    shop.declare(None, {"counted": counted, "invoices": NOTES.format("invoices")})
    long = random.Random(1).randbytes(8000).hex()

    shop.ingest(invoice(1, 1, note=long))

    assert (shop.notes(), shop.column("select n from curated.counted")) == ([(1, 7, long)], [1])


def test_written_at_rises_only_for_the_rows_that_were_written(shop):
    shop.declare()
    shop.ingest(invoice(1, 1), invoice(2, 2))
    assert shop.declare(None, {"invoices": (NOTES.format("invoices"), {"written_at": "loaded"})}).code == 0
    assert shop.value("select count(loaded) from curated.invoices") == 2
    # As if the clock had since been set back.
    shop.execute("update curated.invoices set loaded = loaded + interval '1 day'")
    seen = shop.value("select max(loaded) from curated.invoices")

    shop.ingest(invoice(1, 3, "u"), invoice(2, 4, "u", note="edited"), invoice(3, 5))

    assert shop.column("select id from curated.invoices where loaded > %s order by 1", seen) == [2, 3]
    assert "No drift" in shop.cli("verify").output


SPELLED = {"interval": ("P1M", "P30D"), "numeric": ("1.5", "1.50"), "jsonb": ("[1.5]", "[1.50]"), "real": (0.0, -0.0)}


@pytest.mark.parametrize("kind", SPELLED)
def test_change_to_a_value_that_equals_the_old_one_reaches_targets_and_their_readers(shop, kind):
    tables = {"invoices": INVOICES | {"columns": INVOICES["columns"] | {"note": kind}}}
    targets = {
        "copied": NOTES.format("invoices"),
        "spelled": "select id, tenant_id, note::text as note from invoices",
        "reader": "select id, tenant_id, note::text as note from copied",
    }
    shop.declare(tables, targets, decimal_handling_mode="string", interval_handling_mode="string")
    old, new = SPELLED[kind]

    shop.ingest(invoice(1, 1, note=old))
    shop.ingest(invoice(1, 2, "u", note=new))

    [(expected,)] = shop.connection.execute(f"select %s::text::{kind}::text", (str(new),))
    for target in targets:
        assert shop.rows(f"select note::text from curated.{target}") == [(expected,)]


def test_verify_tells_a_month_from_thirty_days(shop):
    shop.declare(None, {"terms": "select id, tenant_id, interval '1 month' as term from invoices"})
    shop.ingest(invoice(1, 1))
    shop.execute("update curated.terms set term = '30 days'")

    assert "1 different" in shop.cli("verify").output
    assert shop.cli("refresh").code == 0
    assert shop.rows("select term::text from curated.terms") == [("1 mon",)]


def test_columns_of_types_with_no_equality_are_kept_current(shop):
    select = """select i.id, i.tenant_id, json_agg(l.note order by l.id) as note, point(i.id, count(*)) as place,
        xmlelement(name n, max(l.note)) as page from invoices i join lines l on l.invoice_id = i.id group by 1, 2"""
    assert shop.declare(None, {"shown": select}).code == 0

    shop.ingest(invoice(1, 1), line(1, 2))
    shop.ingest(line(2, 3, note="more"))

    assert shop.rows("select note, place::text, page::text from curated.shown") == [
        (["line", "more"], "(1,2)", "<n>more</n>")
    ]
    assert shop.cli("verify").code == 0


JOINED = "from invoices i left join lines l on l.invoice_id = i.id"


@pytest.mark.parametrize(
    "select",
    [
        f"select i.id, i.tenant_id, i.note || count(l.id) as note {JOINED} group by i.id",
        f"select i.id, i.tenant_id, concat(i.note, count(l.id)) as note {JOINED} GROUP\n  BY 1 having i.account > 0",
        f"select i.id, i.tenant_id, min(i.note) over (partition by i.id) || 1 as note {JOINED} group by (i.id)",
        f"select id, tenant_id, note || n as note from (select i.*, count(l.id) as n {JOINED} group by i.id) as q",
        f"select i.id, i.tenant_id, (select i.note) || count(l.id) as note {JOINED} group by i.id order by i.account",
        "select id, tenant_id, note || count(*) as note from public.invoices group by id",
    ],
)
def test_grouping_by_a_tables_key_offers_its_other_columns(shop, select):
    assert shop.declare(None, {"counted": select}).code == 0

    shop.ingest(invoice(1, 1), line(1, 2))
    shop.ingest(invoice(1, 3, "u", account=8, note="moved"))

    assert shop.notes("counted") == [(1, 8, "moved1")]


def test_rollup_beside_a_tables_key_keeps_its_total(shop):
    select = "select id, tenant_id, note from invoices group by id, tenant_id, rollup (3)"
    shop.declare(None, {"rolled": (select, {"key": ["id", "note"]})})

    shop.ingest(invoice(1, 1))

    assert set(shop.notes("rolled")) == {(1, 7, "new"), (1, 7, None)}


def test_grouping_by_another_column_offers_no_more_than_postgres_does(shop):
    result = shop.declare(None, {"counted": f"select i.id, i.tenant_id, l.note {JOINED} group by i.id"})

    assert (result.code, '"l.note" must appear in the GROUP BY' in said(result)) == (1, True)


@pytest.mark.parametrize("column", ["account", "tenant_id"])
def test_join_to_the_tenants_own_table_keeps_the_key_as_the_scope(shop, column):
    accounts = {"key": "id", "route": {"tenant": "id"}, "columns": {"id": "integer", "band": "integer"}}
    select = f"""select i.id, i.tenant_id, a.band, b.note from invoices i
        join accounts a on a.id = i.{column} left join bands b on b.id = a.band"""
    shop.declare(BANDS | {"accounts": accounts}, {"banded": select})
    assert [scope.columns for scope in shop.pipeline.targets["banded"].scopes] == [("id",)]

    def account(number, band, tick, op="c"):
        return event("accounts", {"id": number, "band": band}, tick, op)

    shop.ingest(invoice(1, 1), invoice(2, 2), invoice(3, 3, account=8), account(7, 0, 4), band("old", 5, "c"))
    assert shop.notes("banded") == [(1, 7, "old"), (2, 7, "old")]
    shop.ingest(band("new", 6), invoice(2, 7, "u", account=8), account(8, 1, 8))
    assert shop.notes("banded") == [(1, 7, "new"), (2, 8, None), (3, 8, None)]
    shop.ingest(account(7, 0, 9, "d"), account(8, 0, 10, "u"), invoice(3, 11, "u", account=7))
    assert shop.notes("banded") == [(2, 8, "new")]
