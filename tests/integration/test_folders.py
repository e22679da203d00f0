"""SELECTs in subfolders, and those that are only a name for others to read."""

import pytest

from kdscdc.declarations.pipeline import load_project
from kdscdc.orchestration.parsed_pipelines import parsed_pipeline
from kdscdc.settings import Settings
from tests.support.shop import invoice, line

KEYED, UNSTORED = "key: id", "stored: false"
NOTED = "select id, tenant_id, note from invoices where note <> 'draft' -- The last line is a comment."


def write(shop, **files):
    """The shop's two targets, and these files. Each is a SELECT with its YAML, or a dict by suffix."""
    shop.write()
    for name, texts in files.items():
        by_suffix = texts if isinstance(texts, dict) else dict(zip(("sql", "yaml"), texts, strict=True))
        for suffix, text in by_suffix.items():
            path = folder(shop) / f"{name.replace('__', '/')}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def folder(shop):
    return shop.settings["project_dir"] / "include" / "sql" / "shop"


def mistakes(shop):
    return [each.replace(f"{folder(shop)}/", "") for each in load_project(Settings(**shop.settings)).mistakes]


def test_select_its_yaml_its_tests_and_a_lookup_file_are_read_in_subfolders(shop):
    tests = "labels: {given: {invoices: [{id: 1, note: new}]}, expect: [{id: 1, label: Fresh}]}"
    select = "select i.id, i.tenant_id, l.label as note, l.label from invoices i join labels l using (note)"
    write(
        shop,
        marts__sales__labelled={"sql": select, "yaml": KEYED, "tests.yaml": tests},
        seeds__labels={"csv": "note,label\nnew,Fresh\n", "yaml": "columns: {label: text}"},
    )

    assert shop.cli("db", "upgrade").code == 0
    shop.ingest(invoice(1, 1))

    assert shop.notes("labelled") == [(1, 7, "Fresh")]
    assert "1 passed, 0 failed" in shop.cli("test").output


def test_suffix_in_capitals_is_read_or_for_options_named(shop):
    select = "select i.id, l.label from invoices i join labels l using (note)"
    write(
        shop, labelled={"SQL": select}, labels={"CSV": "note,label\nnew,Fresh\n"}, noted={"sql": NOTED, "YAML": KEYED}
    )

    assert [each.name for each in shop.pipeline.targets["labelled"].reads] == ["invoices", "labels"]
    assert mistakes(shop) == ["noted.YAML: file name: expected the options of noted.sql in noted.yaml"]


def test_hidden_folder_is_passed_over_and_a_linked_one_is_read_once(shop, tmp_path):
    write(shop, **{".old__invoices": ("not SQL", KEYED)})
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "noted.sql").write_text(NOTED)
    (tmp_path / "elsewhere" / "noted.yaml").write_text(KEYED)
    (tmp_path / "elsewhere" / "loop").symlink_to(folder(shop))
    (folder(shop) / "linked").symlink_to(tmp_path / "elsewhere")

    assert (mistakes(shop), set(shop.pipeline.targets)) == ([], {"invoices", "lines", "noted"})


def test_tasks_notice_an_edit_in_a_subfolder(shop, tmp_path):
    for column in ("a", "b"):
        write(shop, marts__noted=(f"select id, tenant_id, note as {column} from invoices", KEYED))

        assert column in parsed_pipeline("shop", Settings(**shop.settings), tmp_path).targets["noted"].columns


@pytest.mark.parametrize(
    ("files", "mistake"),
    [
        (
            {"a__noted": (NOTED, KEYED), "b__noted": (NOTED, KEYED)},
            "b/noted.sql: file name: expected a name of its own in all folders; there is also a/noted.sql",
        ),
        (
            {"noted": (f"{NOTED}\nand note in (table notes)", KEYED)}
            | {f"{each}__notes": {"csv": "note\nnew"} for each in "ab"},
            "a/notes.csv: file name: expected a name of its own in all folders; there is also b/notes.csv",
        ),
        (
            {"a__noted": (NOTED, KEYED), "b__noted": {"yaml": KEYED}},
            "b/noted.yaml: file name: expected the options of noted.sql in a/noted.yaml",
        ),
        (
            {"noted": {"sql": NOTED, "yaml": KEYED, "yml": KEYED}},
            "noted.yml: file name: expected the options of noted.sql in noted.yaml",
        ),
    ],
    ids=["two SELECTs", "two lookup files", "YAML in another folder", "yml"],
)
def test_file_that_would_be_passed_over_stops_only_its_target(shop, files, mistake):
    write(shop, **files)

    assert (mistakes(shop), set(shop.pipeline.stopped)) == ([mistake], {"noted"})


def test_unstored_selects_have_no_table_and_their_reader_follows_changes_narrowly(shop):
    write(
        shop,
        staging__noted=(NOTED, UNSTORED),
        staging__noted_lines=(
            "select l.id, l.tenant_id, noted.note from lines l join noted on noted.id = invoice_id;",
            UNSTORED,
        ),
        report=("select * from noted_lines", KEYED),
    )
    assert shop.cli("db", "upgrade").code == 0
    shop.ingest(invoice(1, 1), invoice(2, 2, note="draft"), line(1, 3), line(2, 4, invoice_id=2))
    assert shop.notes("report") == [(1, 7, "new")]

    shop.ingest(invoice(1, 5, "u", note="draft"), invoice(2, 6, "u", note="paid"))

    assert shop.notes("report") == [(2, 7, "paid")]
    assert set(shop.column("select tablename from pg_tables where schemaname = 'curated'")) == {
        "invoices",
        "lines",
        "report",
    }
    assert [scope.columns for scope in shop.pipeline.targets["report"].scopes] == [("id",)]


READERS = [
    "table noted",
    "select n.* from only curated.noted as n",
    "select public.noted.id, tenant_id, shop.public.noted.note from shop.public.noted",
    "select a as id, b as tenant_id, c as note from noted as n (a, b, c)",
    "with invoices as (select * from noted) select invoices.* from invoices",
    "with invoices as (select 2 as id) select n.* from noted n where id not in (table invoices)",
    "with recursive invoices as (table noted) select * from invoices",
    "with noted as (select * from noted) select * from noted",
    "with invoices as (select 2 as id) select i.* from (select id, tenant_id, note from shop.public.invoices) i, "
    "invoices where i.id <> invoices.id",
]


def test_name_means_the_same_however_it_is_written_and_whatever_the_readers_ctes_are_called(shop):
    write(shop, noted=(NOTED, UNSTORED), **{f"r{n}": (select, KEYED) for n, select in enumerate(READERS)})
    done = shop.cli("db", "upgrade")
    assert done.code == 0, done.output

    shop.ingest(invoice(1, 1), invoice(2, 2, note="draft"))

    assert {each: shop.notes(f"r{n}") for n, each in enumerate(READERS)} == {each: [(1, 7, "new")] for each in READERS}


def test_edit_of_an_unstored_select_rebuilds_its_reader(shop):
    write(shop, noted=(NOTED, UNSTORED), report=("table noted", KEYED))
    shop.cli("db", "upgrade")
    shop.ingest(invoice(1, 1), invoice(2, 2, note="draft"))

    write(shop, noted=(NOTED.replace("<>", "="), UNSTORED))
    shop.cli("db", "upgrade")

    assert shop.notes("report") == [(2, 7, "draft")]


@pytest.mark.parametrize(
    ("noted", "mistake"),
    [
        (("select id, tenant_id from bills", UNSTORED), "a/noted.sql: table bills: expected one of"),
        (("select id tenant_id note from invoices", UNSTORED), "a/noted.sql: SELECT: expected SQL with a name"),
        ((NOTED, "{stored: false, written_at: at}"), "a/noted.yaml: (top level): expected no `written_at`"),
    ],
    ids=["unknown table", "syntax", "option of a table"],
)
def test_mistake_of_an_unstored_select_names_its_own_file_and_stops_its_reader(shop, noted, mistake):
    write(shop, a__noted=noted, report=("table noted", KEYED))

    [found] = mistakes(shop)

    assert found.startswith(mistake)
    assert shop.pipeline.stopped["report"].mistakes == (f"{folder(shop)}/{found}",)


@pytest.mark.parametrize(
    ("column", "mistake"),
    [
        ("remark", "a/noted.sql: SELECT: PostgreSQL refuses it"),
        ("random()", " noted.sql calls random"),
        ("count(*) over ()", "In noted.sql, a window"),
    ],
)
def test_check_names_the_unstored_select_that_holds_the_fault(shop, column, mistake):
    noted = f"select id, tenant_id, {column} as note from invoices"
    write(shop, a__noted=(noted, UNSTORED), middle=("table noted", UNSTORED), report=("table middle", KEYED))

    assert mistake in shop.cli("check").output


def test_unstored_select_that_nobody_reads_is_still_checked_and_tested(shop):
    tests = "drafts: {given: {invoices: [{id: 1, note: draft}, {id: 2, note: new}]}, expect: [{id: 2}]}"
    write(shop, noted={"sql": NOTED, "yaml": UNSTORED, "tests.yaml": tests})
    assert ["1 passed" in shop.cli("test", *names).output for names in ([], ["noted"])] == [True, True]

    write(shop, noted=("table bills", UNSTORED))

    assert (mistakes(shop)[0].startswith("noted.sql: table bills"), shop.pipeline.stopped) == (True, {})
