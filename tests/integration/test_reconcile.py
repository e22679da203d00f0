"""The reconcile DAG, and the health DAG that triggers it, run by Airflow in a process of its own."""

import json
import sqlite3
from contextlib import closing

import pytest

from kdscdc.settings import shipped_project
from tests.support.dag_runs import DagRuns
from tests.support.shop import INVOICES, LINES
from tests.support.source import PASSWORD, SHOP
from tests.support.streamed_source import streamed_source

NO_WAITING = "from kdscdc.inspection import source_comparison; source_comparison.QUIET_SECONDS = 0"


@pytest.fixture
def source(logical_postgres):
    with streamed_source(logical_postgres, SHOP) as database:
        yield database


@pytest.fixture
def airflow(shop, source, tmp_path):
    shop.declare(source_connection="shop_source")
    (dags := shop.settings["project_dir"] / "dags").mkdir()
    (dags / "shop.py").write_text((shipped_project() / "dags" / "kds.py").read_text())
    return DagRuns(tmp_path / "airflow", dags, {"kdscdc_warehouse": shop.url, "shop_source": source.url}, NO_WAITING)


def triggered_form(tmp_path):
    with closing(sqlite3.connect(tmp_path / "airflow" / "airflow.db")) as metadata:
        [(form,)] = metadata.execute("select conf from dag_run where dag_id = 'shop_reconcile'")
    return json.loads(form)


def test_it_repairs_lost_changes_and_a_source_that_looks_wrong_only_when_trusted(shop, source, airflow):
    def reconcile(check="success", **form):
        states, output = airflow.run("shop_reconcile", **form)
        assert PASSWORD not in output
        assert states["check"] == check
        return states["compare"], states["repair"]

    shop.ingest(source.invoice(1), source.invoice(2), source.line(1))
    source.execute("alter publication shop drop table invoices")
    source.invoice(2, "d"), source.invoice(3)

    # An error at the source counts, and does not keep its rows from being repaired.
    assert reconcile(check="failed") == ("success", "success")
    assert shop.notes() == source.notes()
    assert "not in publication" in shop.cli("status").output and not shop.is_healthy()

    source.execute("alter publication shop add table invoices")
    source.line(1, "d")
    assert reconcile() == ("success", "failed")
    assert (len(shop.notes("lines")), shop.is_healthy()) == (1, False)
    assert reconcile(tables=["invoices"]) == ("success", "skipped")

    assert reconcile(trust_source=True) == ("success", "success")
    assert (shop.notes("lines"), shop.is_healthy()) == ([], True)


def test_health_has_just_the_suspect_tables_reconciled_once(shop, source, airflow, tmp_path):
    def health():
        states, output = airflow.run("shop_health")
        assert PASSWORD not in output
        return states["look_at_source"], states["check"], states.get("reconcile_suspect_tables")

    shop.ingest(source.invoice(1), source.line(1))
    assert shop.cli("snapshot", "--source", source.url).code == 0
    source.execute("alter table lines alter note type text using upper(note)")

    assert health() == ("success", "failed", "success")
    assert health() == ("success", "failed", "skipped")
    form = triggered_form(tmp_path)
    assert form["tables"] == ["lines"]

    airflow.run("shop_reconcile", **form)
    assert (shop.notes("lines"), shop.is_healthy()) == ([(1, 7, "LINE")], True)

    shop.declare(source_connection="shop_source", reconcile_schedule=None)
    source.execute("vacuum full invoices")
    assert health() == ("success", "failed", None)


def test_health_has_a_table_that_is_not_streamed_read_again_and_pages_nobody(shop, source, airflow, tmp_path):
    shop.declare({"invoices": INVOICES, "lines": LINES | {"streamed": False}}, source_connection="shop_source")
    shop.ingest(source.invoice(1), source.line(1))
    assert shop.notes("lines") == []

    states, _ = airflow.run("shop_health")
    assert (states["check"], states["reconcile_suspect_tables"]) == ("success", "success")
    form = triggered_form(tmp_path)
    airflow.run("shop_reconcile", **form)

    assert (shop.notes("lines"), shop.is_healthy()) == ([(1, 7, "line")], True)


@pytest.mark.parametrize("was_looked_at", [True, False])
def test_health_has_a_newly_declared_table_read(shop, source, airflow, tmp_path, was_looked_at):
    shop.ingest(source.invoice(1), source.line(1))
    if was_looked_at:
        assert shop.cli("check", "--source", source.url).code == 0

    source.execute("create table tips (id integer primary key); insert into tips values (5)")
    source.execute("alter publication shop add table tips; grant select on tips to public")
    tables = {"invoices": INVOICES, "lines": LINES, "tips": {"key": "id", "columns": {"id": "integer"}}}
    assert shop.declare(tables, source_connection="shop_source").code == 0
    assert "earlier rows were not read: tips." in shop.cli("status").output and not shop.is_healthy()
    assert airflow.run("shop_health")[0]["reconcile_suspect_tables"] == "success"
    form = triggered_form(tmp_path)
    airflow.run("shop_reconcile", **form)

    assert (form["tables"], shop.value("select id from staging.shop_tips"), shop.is_healthy()) == (["tips"], 5, True)


def test_status_says_when_all_tables_were_last_looked_at(shop, source, airflow):
    def looked_at():
        return json.loads(shop.cli("status", "--json").stdout)["pipelines"]["shop"]["looked_at"]

    shop.ingest(source.invoice(1), source.line(1))
    assert shop.cli("snapshot", "--source", source.url, "--table", "lines").code == 0
    assert "Last look for changes that send no event: none yet." in shop.cli("status").output

    assert shop.cli("snapshot", "--source", source.url).code == 0
    first = looked_at()
    airflow.run("shop_health")
    second = looked_at()
    source.execute(f"alter role {source.name} nologin")
    airflow.run("shop_health")

    assert first < second == looked_at()
    assert f"send no event: {second[:10]}" in shop.cli("status").output


def test_source_that_cannot_be_reached_is_named_and_is_unhealthy_if_it_stays_so(shop, source, airflow):
    source.execute(f"alter role {source.name} nologin")
    states, output = airflow.run("shop_health")

    assert (states["look_at_source"], states["check"]) == ("skipped", "success")
    assert "The source cannot be reached" in shop.cli("status").output and PASSWORD not in output
    shop.execute("update cdc.failed_looks set since = now() - interval '10 minutes'")
    assert not shop.is_healthy()

    source.execute(f"alter role {source.name} login")
    assert airflow.run("shop_health")[0]["check"] == "success"
