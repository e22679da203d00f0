import html
import json
import re
import socket
import subprocess
import sys
from urllib.parse import quote, urljoin

import pytest
from fastapi import HTTPException

from benchmarks.console import measure
from kdscdc.console import project
from kdscdc.db.connection import connect
from kdscdc.db.runs import Run
from kdscdc.errors import KdscdcError
from kdscdc.inspection.source_comparison import warehouse_time
from kdscdc.settings import Settings, settings_beside, shipped_project
from kdscdc.staging.evidence import proofs
from tests.support.console import ROOT, Console
from tests.support.events import NEW_YORK, UNMAPPED, bump, customer, family, guid, item, message, order

PAGES = ("overview", "pipeline", "unresolved", "quarantine", "batches", "trace")
HOSTILE = "\"'><img src=x>{{7*7}}&#%/?"


@pytest.fixture
def console(kds):
    return Console(kds)


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def section(page, name):
    return re.search(rf'id="{name}".*?</section>', page, re.S)[0]


def rows(page, name):
    found = re.findall(r"<tr>.*?</tr>", section(page, name).partition("<tbody>")[2], re.S)
    return [[text(cell) for cell in re.findall(r"<td.*?</td>", row, re.S)] for row in found]


def links(markup):
    return [(text(label), html.unescape(href)) for href, label in re.findall(r'href="([^"]*)"[^>]*>([^<]*)', markup)]


def crawl(console):
    """Every page that links lead to, by address."""
    found, waiting = {}, [f"{ROOT}/kds/overview"]
    while waiting:
        address = waiting.pop().partition("#")[0]
        if address.startswith(f"{ROOT}/kds/") and address not in found:
            found[address] = console.get(address)
            waiting += [urljoin(address, href) for _, href in links(found[address])]
    return found


def test_every_page_of_an_empty_warehouse_says_what_will_show_there(console):
    for pipeline in ("kds", "catalog"):
        said = [text(console.get(f"../{pipeline}/{page}")) for page in PAGES]
        expected = [
            "Nothing landed in",
            "not started",
            "No row is waiting",
            "Nothing is quarantined",
            "Nothing has landed",
            "Trace a",
        ]
        assert [words in page for words, page in zip(expected, said, strict=True)] == [True] * 6


def test_home_opens_a_pipeline_that_is_switched_on(console):
    assert console.client.get(f"{ROOT}/").url.path == f"{ROOT}/kds/overview"


def test_overview_gives_each_target_its_backlog_and_rows_per_key(kds, console):
    kds.ingest(order("one", 1), order("two", 2))
    assert {row[2] for row in rows(console.get("overview"), "targets")} == {"current"}
    kds.stage(order("three", 3))

    targets = {name: rest for name, *rest in rows(console.get("overview"), "targets")}

    strategy, state, backlog, success, *writes, cost = targets["kitchen_orders"]
    assert (strategy, state, writes) == ("merge", "pending", ["2", "2", "1.00"])
    pending = kds.value("select key_count from cdc.changed_key_sets order by id desc limit 1")
    assert backlog.startswith(f"{pending} key") and success.endswith(" ago") and cost.endswith(" ms")


def test_charts_give_rates_and_lag_of_the_chosen_span(kds, console):
    kds.ingest(*(order(n, n) for n in range(1, 41)), batch_size=20)
    kds.execute(
        "update cdc.batches set landed_at = now() - interval '3 hours', staged_at = now(), "
        "newest_source_time = now() - id * interval '10 minutes'"
    )

    assert "Nothing landed in this span" in console.get("overview")
    titles = re.findall(r"UTC: (?!none)([^<]*)</title>", console.get("overview", span="6h"))
    assert titles == ["8 messages a minute", "worst 20, mean 15 minutes"]


def test_each_problem_comes_with_what_mends_it(kds, console):
    assert ">Not started<" in console.get("overview") and "kds: not started" in kds.cli("status").output
    kds.ingest(order("lost", 1, store_guid=UNMAPPED))
    assert ">Healthy<" in console.get("overview") and "kds: healthy" in kds.cli("status").output

    kds.ingest(b"not json")
    page = console.get("overview")
    assert ">Unhealthy<" in page
    assert f"<code>kdscdc tenants map {UNMAPPED} --pipeline kds</code>" in section(page, "problems")
    assert "<code>kdscdc replay --pipeline kds --reason malformed</code>" in section(page, "problems")

    kds.land(order("late", 2))
    kds.execute("update cdc.batches set landed_at = now() - interval '1 hour' where staged_at is null")
    page = console.get("overview")
    assert ">Unhealthy<" in page and "<code>kdscdc reevaluate --pipeline kds</code>" in section(page, "problems")


def test_unresolved_rows_are_grouped_by_reason_store_and_age_and_name_their_parent(kds, console):
    kds.ingest(order("a", 1, store_guid=UNMAPPED), order("b", 2, store_guid=UNMAPPED), item("orphan", 3))
    kds.execute("update cdc.unresolved set first_seen_at = now() - interval '3 days' where key[1] = %s", guid("b"))

    def keys(**query):
        return [row[0].split()[0] for row in rows(console.get("unresolved", **query), "rows")]

    page = console.get("unresolved")
    assert [row[:2] for row in rows(page, "reasons")] == [["relation_missing", "1"], ["store_unmapped", "2"]]
    assert rows(page, "reasons")[1][2:5] == ["1", "1", "3 d"]
    assert rows(page, "stores") == [[UNMAPPED, "store_unmapped", "2", "3 d ago"]]
    assert rows(page, "rows")[2][1] == f"{guid('order')} its parent in orders"
    assert keys(store=UNMAPPED) == [guid("b"), guid("a")]
    assert keys(older="day") == [guid("b")]
    assert keys(reason="relation_missing") == keys(parent=guid("order")) == [guid("orphan")]
    assert "missing parent of 1 unresolved row" in text(console.get("trace", key=guid("order")))


def test_row_whose_retries_ended_moves_to_quarantine(kds, console):
    kds.ingest(item("orphan", 1), b"not json")
    kds.execute("update cdc.unresolved set exhausted_at = now()")

    assert "No row is waiting" in console.get("unresolved")
    page = console.get("quarantine", reason="retries_exhausted")
    assert [row[:2] for row in rows(page, "reasons")] == [["malformed", "1"], ["retries_exhausted", "1"]]
    assert [row[3] for row in rows(page, "entries")] == [f"{guid('orphan')} items in kds"]


def test_batches_show_their_outcomes_and_link_to_runs_under_the_prefix(kds, console):
    kds.ingest(order("order", 10))
    kds.ingest(order("order", 5), item("item", 11), b"null", b"not json")
    kds.land(bump("bump", 12), run=Run("kds_cdc_micro_batch", "scheduled__2030-01-01T00:00:00+00:00"))

    page = console.get("batches")

    assert [(row[0], row[4], row[7]) for row in rows(page, "batches")] == [
        ("3", "1", ""),
        ("2", "4", "1 applied 1 superseded 1 ignored 1 quarantined"),
        ("1", "1", "1 applied"),
    ]
    assert [href for _, href in links(section(page, "batches"))] == [
        "/tools/airflow/dags/kds_cdc_micro_batch/runs/scheduled__2030-01-01T00%3A00%3A00%2B00%3A00"
    ]
    assert [row[0] for row in rows(console.get("batches", batch=2), "batches")] == ["2"]
    assert "has no batch 2" in console.get("../catalog/batches", batch=2)


def test_trace_follows_a_pasted_guid_from_its_messages_to_its_curated_rows(kds, console):
    kds.ingest(*family())
    kds.ingest(item("item", 5, "u"))

    page = console.get("trace", key=f" {guid('item').upper()} ")

    assert f"items {guid('item')} live" in text(page) and f"tenant {NEW_YORK}" in text(page)
    assert "cdc.item_store_relations" in page and "cdc.order_store_relations" in page
    assert [(row[3], row[5]) for row in rows(page, "messages")] == [("update", "superseded"), ("create", "applied")]
    assert ["kitchen_order_items", guid("item"), NEW_YORK] in rows(page, "curated")
    assert f"No staged row has the key {guid('nobody')}" in console.get("trace", key=guid("nobody"))


@pytest.mark.parametrize(
    ("path", "name", "total"),
    [
        ("unresolved", "rows", 104),
        ("unresolved", "stores", 104),
        ("quarantine", "entries", 104),
        ("batches", "batches", 105),
        (f"trace?key={guid('busy')}", "messages", 104),
    ],
)
def test_following_next_shows_each_entry_once(kds, console, path, name, total):
    kds.ingest(
        *(customer(n, n, store_guid=guid(n)) for n in range(1, 105)),
        *(order("busy", n, "u") for n in range(1, 105)),
        *[b"not json"] * 104,
    )
    for _ in range(104):
        kds.land(b"null")

    pages, address = [], f"{ROOT}/kds/{path}"
    while address:
        page = console.get(address)
        pages.append([row[0] for row in rows(page, name)])
        following = dict(links(section(page, name))).get("Next")
        address = following and urljoin(address, following)

    seen = [entry for each in pages for entry in each]
    assert len(seen) == len(set(seen)) == total and max(map(len, pages)) <= 50
    past_the_end = console.get(f"{path}{'&' if '?' in path else '?'}page=999&stores=999")
    assert [row[0] for row in rows(past_the_end, name)] == pages[-1]


def test_problems_are_paged(kds, console):
    for company in ("one", "two"):
        kds.execute(
            "insert into cdc.tenant_mappings (source_type, store_guid, company_id) "
            "select 'kds', md5(n::text)::uuid, %s from generate_series(1, 13) as n",
            company,
        )
    kds.ingest()

    assert [section(console.get("overview", page=n), "problems").count("is ambiguous") for n in (1, 2)] == [10, 3]


def test_hostile_names_keys_stores_and_searches_are_shown_as_text(kds, console, database_url):
    kds.url = database_url
    kds.file("pipelines/kds.yaml").write_text(kds.file("pipelines/kds.yaml").read_text().replace("uuid", "text"))
    assert kds.cli("db", "upgrade").code == 0
    with connect(database_url) as kds.connection:
        kds.ingest(
            order("order", 1, guid=f"key{HOSTILE}", store_guid=f"store{HOSTILE}", db=f"db{HOSTILE}", **{HOSTILE: 1}),
            item("item", 2, order_guid=f"parent{HOSTILE}"),
            message(f"table{HOSTILE}", {"id": 1}, 3),
        )
        kds.land(b"null", run=Run(f"dag{HOSTILE}", f"run{HOSTILE}"))

    pages = [*crawl(console).values(), console.get("trace", key=f"search{HOSTILE}")]
    pages += [console.get("unresolved", reason=HOSTILE, store=HOSTILE), console.get("quarantine", reason=HOSTILE)]
    pages += [console.get("overview", 400, span=HOSTILE), console.get(f"../{quote('<img src=x>')}/overview", 404)]

    everything = "".join(pages)
    assert "<img" not in everything
    for kind in ("key", "store", "db", "parent", "table", "run", "search"):
        assert kind + HOSTILE in html.unescape(everything)
    assert any(f"orders key{HOSTILE} tenant_unresolved" in text(page) for page in pages)


def test_no_page_holds_row_content(kds, console):
    kds.ingest(
        customer("customer", 1, name="Private name", phone="Private phone", store_guid=UNMAPPED),
        order("order", 2, notes="Private note", extra="Private extra"),
        order("broken", 3, placed_at="Private time"),
        item("item", 4, name="Private dish"),
        item("orphan", 5, order_guid=guid("gone"), modifiers=json.dumps(["Private modifier"])),
        message("undeclared", {"id": "Private id"}, 6),
        b'{"Private": Private',
    )

    pages = [*crawl(console).values(), *(console.get("trace", key=guid(name)) for name in ("order", "item"))]

    assert sum('id="story"' in page for page in pages) == 5
    assert "private" not in "".join(pages).lower()


def test_pages_load_only_the_consoles_own_assets(console):
    response = console.client.get(f"{ROOT}/kds/overview")
    assets = re.findall(r'<(?:link|script)[^>]*(?:href|src)="([^"]*)"', response.text)

    assert len(assets) == 3 and all(asset.startswith(f"{ROOT}/static/") and console.get(asset) for asset in assets)
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_anonymous_user_gets_no_page_asset_or_api_document(kds):
    def anonymous():
        raise HTTPException(401)

    console = Console(kds, permissions=anonymous)

    for path in ("../", *PAGES, "overview?page=x", "../static/console.css", "../nowhere/overview"):
        assert console.get(path, 401) == "Log in to Airflow to see this page."
    for path in ("../openapi.json", "../docs", "../redoc"):
        assert console.get(path, 404) == "Not Found"


def test_user_sees_only_pipelines_whose_live_dag_they_may_read(kds):
    console = Console(kds, permissions=lambda: lambda dag_id: dag_id == "catalog_search_sync")

    assert "/kds/" not in console.get("../")
    for page in PAGES:
        assert text(console.get(page, 404)) == text(console.get(f"../nowhere/{page}", 404))
    assert "may read no pipeline" in Console(kds, permissions=lambda: lambda dag_id: False).get("../", 403)


def test_declaration_mistake_is_a_page_until_it_is_mended(kds, console):
    kds.edit("pipelines/kds.yaml", "history: true", "historic: true")

    page = text(console.get("overview", 503))
    assert "kds.yaml: tables.orders.historic: no such field" in page and "kdscdc check" in page
    console.get("../catalog/overview")
    limited = Console(kds, permissions=lambda: lambda dag_id: dag_id == "catalog_search_sync")
    assert "historic" not in limited.get("overview", 404)

    kds.edit("pipelines/kds.yaml", "historic: true", "history: true")
    console.get("overview")


def test_project_without_pipelines_is_a_page(kds, console, tmp_path):
    kds.settings["project_dir"] = tmp_path
    assert "holds no pipeline" in console.get("../", 503)


def test_unreachable_or_unprepared_warehouse_is_a_page(kds, database_url):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        down = Console(kds, url=f"postgresql://user:hunter2@127.0.0.1:{silent.getsockname()[1]}/warehouse")
        page = down.get("overview", 503)
    assert "cannot be reached" in page and "hunter2" not in page

    for path in (*PAGES[:-1], f"trace?key={guid('order')}"):
        assert "<code>kdscdc db upgrade</code>" in Console(kds, url=database_url).get(path, 503)


@pytest.mark.parametrize(
    "path", ["batches?page=0", "batches?page=x", f"batches?batch={2**63}", "trace?key=a%00", "unresolved?older=week"]
)
def test_mistyped_address_is_a_page(console, path):
    assert "This address is not valid" in console.get(path, 400)


def test_session_cannot_write(kds, console):
    with pytest.raises(KdscdcError, match="read-only"), console.project.reading(kds.pipeline) as connection:
        connection.execute("delete from cdc.batches")


def test_statement_that_waits_too_long_is_a_page(kds, console, monkeypatch):
    monkeypatch.setattr(project, "STATEMENT_TIMEOUT_SECONDS", 0.2)
    with kds.connection.transaction():
        kds.execute("lock table cdc.batches")
        assert "statement timeout" in console.get("batches", 503)


def test_project_is_beside_the_dags_folder_unless_it_is_set(tmp_path, monkeypatch):
    assert settings_beside(tmp_path / "dags").project_dir == Settings().project_dir
    (tmp_path / "include" / "pipelines").mkdir(parents=True)
    assert settings_beside(tmp_path / "dags").project_dir == tmp_path
    monkeypatch.setenv("KDSCDC_PROJECT_DIR", str(shipped_project()))
    assert settings_beside(tmp_path / "dags").project_dir == shipped_project()


def test_loading_the_plugin_imports_nothing_but_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    script = (
        "import sys, importlib.metadata, airflow.sdk.plugins_manager;"
        "[entry] = importlib.metadata.entry_points(group='airflow.plugins', name='kdscdc');"
        "before = set(sys.modules); entry.load(); print(*sorted(set(sys.modules) - before))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert done.stdout.splitlines()[-1].split() == [
        "kdscdc",
        "kdscdc.orchestration",
        "kdscdc.orchestration.console_plugin",
    ]


def test_benchmark_refuses_to_time_a_trace_that_finds_nothing(kds, monkeypatch):
    monkeypatch.setattr("benchmarks.console.REPEATS", 1)
    kds.ingest(*family())

    assert {*PAGES} <= measure(kds.url, guid("order")).keys()
    with pytest.raises(ValueError, match="No staged row"):
        measure(kds.url, guid("nobody"))


def test_overview_says_when_each_table_was_last_proved_equal(kds, console):
    assert 'id="source"' not in console.get("overview")
    now = warehouse_time(kds.warehouse)
    proofs.record(kds.warehouse, proofs.Comparison("orders", "kds", now, 0, []))
    proofs.record(kds.warehouse, proofs.Comparison("items", "kds", now, 3, [HOSTILE]))

    page = console.get("overview")

    assert re.search(r"customers never 0 orders \S+ s ago 0 items never 3", text(page))
    assert "Last look for changes that send no event: none yet." in text(page)
    assert "<img src=x>" not in page
