"""The task that runs the checks, and what curate tasks tell OpenLineage, in whole runs of the DAGs."""

import json
import shutil
from importlib.util import find_spec

import pytest

from kdscdc.settings import shipped_project
from tests.support.dag_runs import DagRuns
from tests.support.shop import NOTES, invoice, line

CHECKS = [{"not_null": "note"}, *({"condition": f"id <> {-number}"} for number in range(1, 6))]
SIZES = "select i.id, upper(i.note) as label, count(l.id) as lines from curated.invoices i left join lines l "
SIZES += "on l.invoice_id = i.id and l.tenant_id = i.tenant_id group by i.id, i.note"


@pytest.fixture(scope="module")
def airflow_home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture
def start(shop, airflow_home, monkeypatch):
    """Gives the runs of the shop's DAGs."""
    project = shop.settings["project_dir"]
    (project / "dags").mkdir(parents=True)
    shutil.copy(shipped_project() / "dags" / "kds.py", project / "dags" / "shop.py")
    monkeypatch.setenv("KDSCDC_PROJECT_DIR", str(project))
    return lambda prelude="": DagRuns(airflow_home, project / "dags", {"kdscdc_warehouse": shop.url}, prelude)


def declare(shop, checks=CHECKS):
    shop.write(targets={"invoices": (NOTES.format("invoices"), {"checks": checks}), "lines": NOTES.format("lines")})


def failing(shop):
    return "not_null note fails for 1 row" in " ".join(shop.cli("status").output.split())


def test_one_task_builds_all_checks_and_one_keeps_them_even_while_a_target_fails(shop, start):
    declare(shop, [])
    shop.cli("db", "upgrade")
    shop.ingest(invoice(1, 1, note=None))
    declare(shop)
    runs = start()

    states, output = runs.run("shop_full_refresh", targets=[each.name for each in shop.pipeline.checks])
    assert states["rebuild_checks"] == "success" and failing(shop), output
    assert len(states) == len(["prepare", "invoices", "lines", "rebuild_checks", "its stand-in"])

    shop.execute("alter table curated.lines add check (id < 0)")
    shop.stage(invoice(1, 3, "u"), line(1, 3))
    states, output = runs.run("shop_reevaluate_unresolved")
    assert (states["curate_lines"], states["run_checks_despite_failure"]) == ("failed", "success"), output
    assert states["run_checks"] == "upstream_failed" and not failing(shop)
    assert not shop.value("select count(*) from cdc.curations where unreported and target ~ '^_check'")


@pytest.mark.needs(find_spec("openlineage"), "Install apache-airflow-providers-openlineage.")
def test_run_applies_the_checks_and_tells_openlineage_of_inputs_outputs_and_columns(shop, start, tmp_path):
    described = {"key": None, "description": "Sizes.", "column_descriptions": {"lines": "How many."}}
    shop.declare(targets={"invoices": (NOTES.format("invoices"), {"checks": CHECKS}), "sizes": (SIZES, described)})
    shop.stage(invoice(1, 1, note=None), line(1, 1))
    transport = {"type": "file", "log_file_path": str(tmp_path / "events.jsonl"), "append": True}
    prelude = f"import os; os.environ['AIRFLOW__OPENLINEAGE__TRANSPORT'] = {json.dumps(transport)!r}\n"

    states, output = start(prelude).run("shop_reevaluate_unresolved")

    assert (states["run_checks"], states["run_checks_despite_failure"]) == ("success", "skipped"), output
    assert failing(shop) and "OpenLineage method failed" not in output, output
    events = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    ended = {each["job"]["name"].rpartition(".")[2]: each for each in events if each["eventType"] == "COMPLETE"}
    server, event = shop.connection.info, ended["curate_sizes"]
    [result] = event["outputs"]

    def columns(dataset):
        return {each["name"]: each["type"] for each in dataset["facets"]["schema"]["fields"]}

    def short(name):
        return name.removeprefix(f"{server.dbname}.")

    assert {each["namespace"] for each in (*event["inputs"], result)} == {f"postgres://127.0.0.1:{server.port}"}
    assert {short(each["name"]): columns(each) for each in event["inputs"]} == {
        "curated.invoices": {"id": "integer", "tenant_id": "integer", "note": "text"},
        "staging.shop_lines": {"id": "integer", "invoice_id": "integer", "_store": "integer"},
    }
    assert [each["name"] for each in ended["curate_invoices"]["outputs"]] == [f"{server.dbname}.curated.invoices"]
    assert (result["name"], columns(result)) == (
        f"{server.dbname}.curated.sizes",
        {"source_database": "text", "id": "integer", "label": "text", "lines": "bigint", "tenant_id": "integer"},
    )
    assert {
        column: [f"{short(each['name'])}.{each['field']}" for each in made_of["inputFields"]]
        for column, made_of in result["facets"]["columnLineage"]["fields"].items()
    } == {
        "id": ["curated.invoices.id"],
        "label": ["curated.invoices.note"],
        "lines": ["staging.shop_lines.id"],
        "tenant_id": ["curated.invoices.tenant_id"],
    }
    assert result["facets"]["documentation"]["description"] == "Sizes."


def test_dry_run_stays_one_where_airflow_keeps_a_runs_configuration_from_its_params(shop, start):
    shop.declare(targets={"invoices": "select id, tenant_id, note from invoices"})
    shop.ingest(invoice(1, 1))
    shop.execute("update curated.invoices set note = 'damaged'")
    runs = start("import os; os.environ['AIRFLOW__CORE__DAG_RUN_CONF_OVERRIDES_PARAMS'] = 'False'\n")

    states, printed = runs.run("shop_full_refresh", dry_run=True)

    assert states["prepare"] == "success", printed[-3000:]
    assert shop.notes() == [(1, 7, "damaged")] and states["refresh_invoices"] in ("success", "skipped")
