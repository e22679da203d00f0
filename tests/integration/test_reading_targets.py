"""Targets that read other targets."""

import pytest

from kdscdc.curation.curate import curate, curate_replay
from kdscdc.db.runs import Run
from tests.support.shop import INVOICES, LINES, event, invoice, line

NOTED = "select l.id, l.tenant_id, l.note, upper(i.note) as topic from lines l join invoices i on i.id = l.invoice_id"
BY_TOPIC = {"key": ["tenant_id", "topic"]}
CHAIN = {
    "noted": NOTED,
    "by_topic": ("select tenant_id, topic, count(*) as n from noted group by 1, 2", BY_TOPIC),
    "all_sizes": ("select tenant_id, n, count(*) as topics from by_topic group by 1, 2", {"key": ["tenant_id", "n"]}),
}


@pytest.fixture
def chain(shop):
    assert shop.declare(None, CHAIN).code == 0
    shop.ingest(invoice(1, 1, note="a"), invoice(2, 2, note="b"), line(1, 3), line(2, 4), line(3, 5, invoice_id=2))
    return shop


def sizes(shop):
    return shop.rows("select tenant_id, n, topics from curated.all_sizes order by 1, 2")


def test_change_goes_down_the_chain_in_one_run(chain):
    assert sizes(chain) == [(7, 1, 1), (7, 2, 1)]

    chain.ingest(invoice(1, 6, "u", note="a", account=8))

    assert sizes(chain) == [(7, 1, 1), (8, 2, 1)]
    assert "all_sizes" in chain.cli("trace", "3").output
    assert "No drift" in chain.cli("verify").output


def test_change_to_a_column_that_no_reader_reads_stops_at_its_target(chain):
    assert {name for name, counts in chain.ingest(line(1, 6, "u", note="other")).items() if counts.keys_in} == {"noted"}


def test_erasure_reaches_the_readers(chain):
    assert chain.cli("erase", "invoices", "1", "--yes").code == 0

    assert chain.column("select topic from curated.by_topic") == ["B"]
    assert sizes(chain) == [(7, 1, 1)]


def test_replays_tasks_take_what_earlier_targets_wrote_in_their_run(chain):
    changed, run = chain.stage(line(3, 6, "d", invoice_id=2)), Run()

    for target in chain.pipeline.targets.values():
        curate_replay(chain.warehouse, target, changed, run)

    assert sizes(chain) == [(7, 2, 1)]


def test_refresh_of_one_target_reaches_its_readers(chain):
    chain.execute("delete from curated.noted where id = 3")
    assert chain.cli("refresh", "--target", "by_topic").code == 0
    assert sizes(chain) == [(7, 2, 1)]

    assert chain.cli("refresh", "--target", "noted").code == 0

    assert sizes(chain) == [(7, 1, 1), (7, 2, 1)]


def test_edited_targets_are_rebuilt_with_their_readers(chain):
    assert chain.declare(None, {"noted": NOTED + " where l.id > 1"}).code == 0
    assert sizes(chain) == [(7, 1, 2)]

    narrower = {"noted": NOTED.replace("l.note, ", "") + " where l.id > 2"}
    assert chain.declare(None, narrower).code == 0
    assert sizes(chain) == [(7, 1, 1)]
    assert chain.is_healthy()


def test_cycle_is_refused_by_name(chain):
    refusal = chain.declare(None, {"noted": "select n as id, tenant_id from all_sizes"})

    assert refusal.code == 1
    assert "all_sizes reads by_topic reads noted reads all_sizes" in " ".join(refusal.output.split())


def test_name_of_both_a_table_and_a_target_means_the_table(shop):
    targets = {
        "invoices": "select id, tenant_id, upper(note) as note from invoices",
        "of_table": "select id, tenant_id, note from invoices",
        "of_target": "select invoices.id, tenant_id, note from curated.invoices",
    }
    shop.declare(None, targets)

    shop.ingest(invoice(1, 1))

    assert (shop.notes("of_table"), shop.notes("of_target")) == ([(1, 7, "new")], [(1, 7, "NEW")])


def test_select_may_name_a_table_as_the_source_does(shop):
    tables = {"invoices": INVOICES | {"source": "sales.Order"}, "lines": LINES}
    select = """select public.lines.id, "Order".tenant_id, o.note from public.lines
        join sales."Order" on sales."Order".id = invoice_id join "Order" o on o.id = invoice_id"""
    assert shop.declare(tables, {"sold": select}).code == 0

    shop.ingest(event("Order", {"id": 1, "account": 7, "note": "kept"}, 1, schema="sales"), line(5, 2))

    assert shop.notes("sold") == [(5, 7, "kept")]


def test_new_schema_gets_the_rows_to_which_no_change_leads(shop):
    tables = {
        "invoices": INVOICES | {"source": "*.invoices"},
        "topics": {"key": "id", "columns": {"id": "integer", "note": "text"}},
    }
    counted = "select t.id, count(i.id) as n from {} t left join invoices i on i.note = t.note group by 1"
    targets = {
        "of_table": (counted.format("topics"), {"across_tenants": True}),
        "copied": "select id, note from topics",
        "of_target": (counted.format("copied"), {"across_tenants": True}),
        "nothing": ("select 1 as id, count(*) as n from lines", {"across_tenants": True}),
    }
    assert shop.declare(tables | {"lines": LINES | {"source": "*.lines"}}, targets).code == 0
    shop.ingest(event("topics", {"id": 1, "note": "unused"}, 1))

    shop.ingest(invoice(1, 2, schema="north"))

    for target in ("of_table", "of_target", "nothing"):
        assert shop.rows(f"select source_database, id, n from curated.{target}") == [("shop.north", 1, 0)]
    shop.ingest(event("topics", {"id": 1, "note": "new"}, 3, "u"))
    assert shop.column("select n from curated.of_target") == [1]
    assert "No drift" in shop.cli("verify").output


def test_documents_follow_a_target_and_a_wide_scope(shop):
    fields = [{"name": "place", "type": "int64"}]
    ranked = "select id, tenant_id, rank() over (partition by tenant_id order by note) as place from noted"
    shop.write(None, {"noted": NOTED, "found": (ranked, {"collection": {"name": "found", "fields": fields}})})
    assert shop.cli("db", "upgrade").code == 0

    def documents(*messages):
        changed, run = shop.stage(*messages), Run()
        for target in shop.pipeline.targets.values():
            curate(shop.warehouse, target, changed, run)
        return shop.rows("select id, place, source_lsn from curated.found where deleted_at is null order by 1")

    assert documents(invoice(1, 1), line(1, 2, note="a"), line(2, 3, note="b")) == [(1, 1, 3), (2, 2, 3)]
    assert documents(line(1, 4, "d")) == [(2, 1, 4)]
    assert documents(line(1, 5, note="c")) == [(1, 2, 5), (2, 1, 4)]
