"""A mistake in a file costs only the target that it belongs to, and the targets that read that one."""

import json
import shutil

import pytest

from kdscdc.settings import shipped_project
from tests.support.console import Console
from tests.support.dag_runs import DagRuns
from tests.support.shop import INVOICES, LINES, NOTES, invoice, line

TARGETS = {
    "copies": NOTES.format("invoices"),
    "by_note": (
        "select c.tenant_id, c.note, count(*) as total, max(r.rate) as rate "
        "from copies as c left join rates as r on r.note = c.note group by 1, 2",
        {"key": ["tenant_id", "note"], "strategy": "full_slice_refresh"},
    ),
    "busiest": ("select tenant_id, max(total) as most from by_note group by 1", {"key": "tenant_id"}),
    "line_notes": (
        "select tenant_id, note, count(*) as total from lines group by 1, 2",
        {"key": ["tenant_id", "note"]},
    ),
}
BY_NOTE = "select note, total, rate from curated.by_note order by 1"
MISTAKES = {
    "bad SQL": ("shop/by_note.sql", "selec tenant_id from"),
    "SQL that PostgreSQL refuses": ("shop/by_note.sql", "select tenant_id, nope(id) as note, 1 as total from copies"),
    "no UTF-8": ("shop/by_note.sql", "select 'é'".encode("utf-16")),
    "no SQL": ("shop/by_note.sql", None),
    "bad YAML": ("shop/by_note.yaml", "key: [tenant_id"),
    "a cycle": ("shop/by_note.sql", "select tenant_id, 'x' as note, most as total from busiest"),
    "a bad lookup file": ("shop/rates.csv", 'note,rate\n"new,1\n'),
    "a bad strategy": ("strategies/full_slice_refresh.sql", "{% if %}"),
}


@pytest.fixture
def shop(shop):
    shop.write(None, TARGETS)
    shop.sql = shop.settings["project_dir"] / "include" / "sql"
    (shop.sql / "strategies").mkdir()
    (shop.sql / "shop/rates.csv").write_text("note,rate\nnew,1\npaid,2\n")
    succeed(shop, "db", "upgrade")
    shop.ingest(invoice(1, 1), invoice(2, 2), invoice(3, 3), line(1, 4))
    return shop


def succeed(shop, *arguments):
    done = shop.cli(*arguments)
    assert done.code == 0, done.output
    return done.output


def feed(shop, *bodies):
    (shop.folder / "messages.jsonl").write_bytes(b"\n".join(bodies))
    return shop.cli("ingest", shop.folder / "messages.jsonl", "--pipeline", "shop")


def spoil(shop, name, content):
    """Returns what mends it."""
    file = shop.sql / name
    good = file.read_bytes() if file.exists() else None

    def write(data):
        file.unlink() if data is None else file.write_bytes(data.encode() if isinstance(data, str) else data)

    write(content)
    return lambda: write(good)


def stored_objects(shop):
    return shop.rows(
        "select relname, oid from pg_class where relnamespace::regnamespace::text in ('staging', 'curated') order by 1"
    )


@pytest.mark.parametrize("kind", MISTAKES)
def test_target_with_a_mistake_keeps_all_it_has_and_catches_up_once_mended(shop, kind):
    name, content = MISTAKES[kind]
    before, mend = stored_objects(shop), spoil(shop, name, content)

    upgraded = shop.cli("db", "upgrade")
    fed = feed(shop, invoice(1, 5, "u", note="paid"), invoice(2, 6, "d"), line(2, 7))
    status = shop.cli("status")

    assert (upgraded.code, status.code, stored_objects(shop)) == (1, 1, before)
    named = "reads by_note" if kind == "a cycle" else name
    assert all(named in each.output for each in (upgraded, fed, status)), status.output
    assert fed.code == (kind == "SQL that PostgreSQL refuses")
    assert shop.notes("copies") == [(1, 7, "paid"), (3, 7, "new")]
    assert shop.column("select total from curated.line_notes") == [2]
    follows_old_select = kind == "SQL that PostgreSQL refuses"
    assert shop.rows(BY_NOTE) == ([("new", 1, 1), ("paid", 1, 2)] if follows_old_select else [("new", 3, 1)])

    mend()
    succeed(shop, "reevaluate")

    assert shop.rows(BY_NOTE) == [("new", 1, 1), ("paid", 1, 2)]
    assert shop.column("select most from curated.busiest") == [1]
    succeed(shop, "verify")


def test_target_of_a_source_table_keeps_its_indexes_and_finds_the_group_that_a_row_left(shop):
    before, mend = stored_objects(shop), spoil(shop, "shop/line_notes.yaml", "key:")
    assert "line_notes is stopped" in succeed(shop, "db", "upgrade", "--no-rebuild")
    shop.ingest(line(1, 5, "u", note="moved"))

    mend()
    succeed(shop, "reevaluate")

    assert (shop.rows("select note, total from curated.line_notes"), stored_objects(shop)) == ([("moved", 1)], before)


def test_lookup_edit_reaches_a_target_that_was_stopped_meanwhile(shop):
    mend = spoil(shop, "shop/by_note.yaml", "key: [")
    (shop.sql / "shop/rates.csv").write_text("note,rate\npaid,2\n")
    succeed(shop, "db", "upgrade", "--no-rebuild")

    mend()
    shop.ingest()

    assert shop.rows(BY_NOTE) == [("new", 3, None)]


def test_stopped_target_is_not_discarded_even_by_name(shop):
    spoil(shop, "shop/by_note.yaml", "key: [")

    shop.cli("db", "upgrade", "--discard", "by_note", "--yes")

    assert shop.rows(BY_NOTE) == [("new", 3, 1)]


def test_files_that_editors_and_systems_leave_are_passed_over(shop):
    for folder, stem, suffixes in [
        ("sql/shop", "copies", ("sql", "yaml", "csv", "tests.yaml")),
        ("sql/strategies", "merge", ("sql",)),
        ("pipelines", "shop", ("yaml",)),
    ]:
        for name in (f"{stem}.{suffix}" for suffix in suffixes):
            for stray in (f"._{name}", f"{name}~", f"#{name}#", f"~${name}", f".{name}.swp", f"{name}.orig"):
                (shop.sql.parent / folder / stray).write_bytes(b"\0\5\x16\7\xff")
            (shop.sql.parent / folder / f".#{name}").symlink_to("ann@laptop.123")

    assert "4 targets are valid" in succeed(shop, "check")
    assert "Warning" not in succeed(shop, "db", "upgrade") + succeed(shop, "status")


@pytest.mark.parametrize(
    "name", ["shop/copies copy.sql", "shop/copies.tests.yaml", "shop/copies.test.yml", "strategies/merg.sql"]
)
def test_file_that_no_target_needs_is_named_and_stops_none(shop, name):
    spoil(shop, name, "{")

    assert feed(shop, invoice(4, 5)).code == 0
    status = shop.cli("status")

    assert shop.column("select most from curated.busiest") == [4]
    assert (status.code, name in status.output) == (1, True)


def test_check_gives_every_mistake_a_line_in_one_run(shop):
    shop.write(
        None,
        {
            "refused": "select id, tenant_id, nope(note) as note from lines",
            "copies": "select id, tenant_id, nope(note) as note from invoices",
        },
    )
    spoil(shop, "shop/rates.csv", ",rate\nnew,1\n")
    spoil(shop, "shop/busiest.yaml", "key: tenant_id\nwindow_seconds:\npartiton: {by: tenant}")
    spoil(shop, "shop/line_notes.yaml", "key: [a,\n  b: }")
    spoil(shop, "shop/gone.tests.yaml", "{}")
    (shop.sql.parent / "pipelines/annex.yaml").write_text("queues: {}")

    checked = shop.cli("check")

    errors = [each for each in checked.stdout.splitlines() if not each.startswith("Warning")]
    named = [each.removeprefix(f"Error: {shop.sql.parent}/").split(":")[0].split(",")[0] for each in errors]
    files = ["busiest.yaml"] * 2 + ["copies.sql", "gone.tests.yaml", "line_notes.yaml", "rates.csv", "refused.sql"]
    assert (checked.code, sorted(named)) == (1, ["pipelines/annex.yaml"] * 2 + [f"sql/shop/{each}" for each in files])


def test_commands_that_look_go_on_and_name_what_is_stopped(shop):
    spoil(shop, "shop/by_note.yaml", "key: [")
    shop.execute("update curated.copies set note = 'drifted' where id = 1")

    verified, traced, named = shop.cli("verify"), shop.cli("trace", "2"), shop.cli("refresh", "--target", "busiest")

    assert (verified.code, "1 rows drifted" in verified.output) == (1, True)
    assert (traced.code, "copies: present" in traced.output) == (0, True)
    assert "busiest: unknown. The target is stopped" in traced.stdout
    assert named.code == 1
    for shown in (verified.output, traced.output, named.output, Console(shop).get("overview")):
        assert "busiest" in shown and "by_note.yaml: expected YAML" in shown
    succeed(shop, "refresh", "--target", "copies")


def test_erasure_names_the_stopped_targets_and_reaches_them_once_they_run(shop):
    shop.ingest(invoice(4, 5, note="secret"))
    mend = spoil(shop, "shop/by_note.yaml", "key: [")

    succeed(shop, "erase", "lines", "1", "--yes")
    erased = shop.cli("erase", "invoices", "4", "--yes")
    assert (erased.code, "which do not run: busiest, by_note" in erased.output) == (1, True)

    mend()
    succeed(shop, "reevaluate")
    assert shop.rows(BY_NOTE) == [("new", 3, 1)]


def test_table_of_a_target_whose_files_are_gone_is_not_left_behind_in_silence(shop):
    for file in shop.sql.glob("shop/line_notes.*"):
        file.unlink()

    erased, status = shop.cli("erase", "lines", "1", "--yes"), shop.cli("status")

    assert (erased.code, "line_notes" in erased.output) == (1, True)
    assert (status.code, "Target line_notes has no files" in status.output) == (1, True)


@pytest.mark.parametrize("select", ["select tenant_id, nope(1) as most from lines", "select tenant_id from lines"])
def test_edit_that_cannot_be_fitted_holds_up_no_other_targets_rebuild(shop, select):
    shop.execute("create view report as select most from curated.busiest")
    spoil(shop, "shop/busiest.sql", select)
    shop.write(None, {"fresh": NOTES.format("lines")})

    assert shop.cli("reevaluate").code == 1

    assert shop.notes("fresh") == [(1, 7, "line")]
    assert shop.column("select most from curated.busiest") == [3]
    status = shop.cli("status")
    assert (status.code, "busiest" in status.output.partition("UNHEALTHY: ")[2].partition("Note:")[0]) == (1, True)


def test_pipeline_with_a_bad_file_costs_no_other_pipeline(shop):
    (shop.sql.parent / "pipelines/annex.yaml").write_text("tables: [")
    shop.write(None, {"fresh": NOTES.format("lines")})

    upgraded, status, verified = shop.cli("db", "upgrade"), shop.cli("status", "--json"), shop.cli("verify")

    assert shop.notes("fresh") == [(1, 7, "line")]
    assert [(each.code, "annex.yaml" in each.output) for each in (upgraded, status, verified)] == [(1, True)] * 3
    assert [each for each in json.loads(status.stdout)["pipelines"]["shop"]["problems"] if each["unhealthy"]] == []
    succeed(shop, "status", "--pipeline", "shop")


def test_name_stays_with_the_pipeline_that_has_its_table(shop):
    shutil.copy(shop.sql.parent / "pipelines/shop.yaml", shop.sql.parent / "pipelines/annex.yaml")
    (shop.sql / "annex").mkdir()
    for name in ("copies", "own"):
        (shop.sql / f"annex/{name}.sql").write_text(NOTES.format("lines"))
        (shop.sql / f"annex/{name}.yaml").write_text("key: id")

    assert "annex/copies.sql: file name: expected a name of its own; pipeline shop" in shop.cli("db", "upgrade").output
    assert feed(shop, invoice(4, 5)).code == 0

    assert (len(shop.notes("copies")), shop.notes("own")) == (4, [])
    assert [shop.cli("status", "--pipeline", each).code for each in ("shop", "annex")] == [0, 1]


@pytest.mark.parametrize("route", ["", "null"])
def test_empty_route_is_refused_and_shares_no_table(shop, route):
    shop.write({"invoices": INVOICES, "lines": LINES | {"route": "ROUTE"}}, TARGETS)
    file = shop.sql.parent / "pipelines/shop.yaml"
    file.write_text(file.read_text().replace("ROUTE", route))

    refused = shop.cli("db", "upgrade")

    assert (refused.code, "shop.yaml: tables.lines.route: expected a" in refused.output) == (1, True)


def test_changed_keys_stop_nothing_and_check_says_to_delete_them(shop):
    spoil(shop, "shop/copies.yaml", "key: id\nchanged_keys: [{from: invoices.id}]")

    assert "Warning: copies: `changed_keys` is ignored" in succeed(shop, "check")
    assert "Rebuilding" not in succeed(shop, "db", "upgrade")


def test_dag_run_curates_the_others_and_fails_only_the_stopped_targets_tasks(shop):
    dags = shop.settings["project_dir"] / "dags"
    dags.mkdir()
    shutil.copy(shipped_project() / "dags" / "kds.py", dags / "shop.py")
    spoil(shop, "shop/by_note.yaml", "key: [")
    shop.stage(invoice(4, 5))

    airflow = DagRuns(shop.folder / "airflow", dags, {"kdscdc_warehouse": shop.url})
    states, output = airflow.run("shop_reevaluate_unresolved")

    assert {task for task, state in states.items() if state == "failed"} == {"curate_by_note", "curate_busiest"}
    assert "by_note.yaml: expected YAML" in output
    assert len(shop.notes("copies")) == 4
