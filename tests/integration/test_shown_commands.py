"""Each command that `status`, `trace` or the console shows works when it is pasted into a shell."""

import functools
import shutil

import pytest

from kdscdc.errors import KdscdcError
from kdscdc.inspection.commands import command
from kdscdc.staging.store.new_rows import NewRows
from tests.support.events import UNAVAILABLE
from tests.support.pasting import OnCall, commands_written_by_hand, places_that_show_commands, split
from tests.support.redshift import running_servers, running_stand_in
from tests.support.shop import INVOICES, LINES, NOTES, Shop, binlog, event, invoice, line
from tests.support.slot_shop import SLOT_QUEUE
from tests.support.source import SHOP
from tests.support.streamed_source import streamed_source

ODD = '-it\'s `x` $HOME  "é";*'
BY_TEXT = INVOICES | {"columns": INVOICES["columns"] | {"id": "text", "account": "text"}}
LINES_OF_TEXT = LINES | {"columns": LINES["columns"] | {"id": "text", "invoice_id": "text"}}
PASTED = set()


def pastes(*places):
    """The test must run the commands that these places in the source write."""
    PASTED.update(places)

    def decorate(test):
        @functools.wraps(test)
        def checked(*own, **fixtures):
            test(*own, **fixtures)
            assert set(places) - fixtures["on_call"].pasted == set()

        return checked

    return decorate


@pytest.fixture
def shop(shop):
    """With a second pipeline, so that a command which needs --pipeline fails without it."""
    shop.write()
    pipelines = shop.settings["project_dir"] / "include/pipelines"
    shutil.copy(pipelines / "shop.yaml", pipelines / "annex.yaml")
    (pipelines.parent / "sql/annex").mkdir()
    assert shop.cli("db", "upgrade").code == 0
    return shop


@pytest.fixture
def on_call(shop, monkeypatch):
    return OnCall(shop, monkeypatch)


def test_every_place_that_shows_a_command_has_a_test_that_pastes_it():
    assert places_that_show_commands() == PASTED
    assert commands_written_by_hand() == []


@pytest.mark.parametrize("word", [ODD, "", "a b", "line\nbreak", "tab\t!\\", "\u200b", "--yes", "~", "{a,b}"])
def test_any_word_reaches_the_command_as_it_is(word):
    shown = command("trace", word, tenant=word)

    assert shown.count("`") == 2 and shown.isprintable()
    ordered = ["--tenant", word, "--", word] if word.startswith("-") else [word, "--tenant", word]
    assert split(shown.strip("`")) == ["trace", *ordered]


@pastes(
    "messages.quarantine_remedy: quarantine list",
    "snapshots.upgrade_command: db upgrade",
    "messages.quarantine_remedy: replay",
    "messages.quarantine_remedy: quarantine discard",
    "parts: quarantine show",
)
def test_quarantined_messages_are_listed_read_replayed_and_discarded(shop, on_call):
    shop.ingest(b"not json", event("refunds", {"id": 1}, 1))
    assert "refunds" in on_call.status().paste("quarantine list", having="unsupported")
    assert "not json" in on_call.page("quarantine", reason="malformed").paste("quarantine show")

    shown = on_call.page("quarantine")
    shop.write({"invoices": INVOICES, "lines": LINES, "refunds": {"key": "id", "columns": {"id": "integer"}}})
    shown.paste("db upgrade")
    on_call.status().paste("replay", having="unsupported")
    on_call.page("quarantine").paste("quarantine discard")

    assert shop.value("select count(*) from staging.shop_refunds") == 1
    assert shop.is_healthy()


@pastes("messages._not_purged: db upgrade", "messages.quarantine_remedy: snapshot")
def test_excluded_column_is_purged_and_a_withheld_message_is_made_up_for(shop, source, on_call):
    shop.write({"invoices": INVOICES | {"excluded_columns": "token"}, "lines": LINES})
    on_call.status().paste("db upgrade")
    source.invoice(1)
    shop.ingest(b'{"after": {"id": 1, "token": "cut sho')

    on_call.status().paste("snapshot", answer=f"{source.url}\n")
    on_call.paste("quarantine discard")

    assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "new")], True)


@pastes("messages._in_doubt: sources new-epoch", "messages._in_doubt: sources dismiss")
@pytest.mark.parametrize("first", ["sources new-epoch", "sources dismiss"])
def test_rows_in_doubt_are_settled_in_a_database_with_an_odd_name(shop, on_call, first):
    second = "sources dismiss" if first == "sources new-epoch" else "sources new-epoch"
    for verb, database in ((first, ODD), (second, "plain")):
        old = invoice(1, 100, "u", note="old", sent=100, db=database, **binlog(file=9))
        shop.ingest(old, invoice(1, 100, "u", note="new", sent=130, db=database, **binlog(server_id=2)))

        on_call.status().paste(verb)

        note = shop.value("select note from curated.invoices where source_database = %s", database)
        assert (note, shop.is_healthy()) == ("old" if verb == "sources dismiss" else "new", True)


@pastes("messages.problems: replay", "messages.problems: sources dismiss")
def test_restart_that_the_first_release_noted_is_replayed_and_dismissed(shop, on_call):
    shop.ingest(invoice(1, 1))
    shop.execute("update cdc.sources set replay_from = now()")

    on_call.status().paste("replay")
    on_call.paste("sources dismiss")

    assert shop.is_healthy()


@pastes("queues.problems: reevaluate", "targets.backlog_remedy: reevaluate")
def test_work_that_waits_is_finished(shop, on_call):
    shop.land(invoice(1, 1))
    shop.execute("update cdc.batches set landed_at = now() - interval '1 hour'")
    on_call.status().paste("reevaluate")

    shop.stage(invoice(2, 2))
    shop.execute("update cdc.changed_key_sets set created_at = now() - interval '1 hour'")
    on_call.status().paste("reevaluate")

    assert (len(shop.notes()), shop.is_healthy()) == (2, True)


@pastes(
    "snapshots.upgrade_command: db upgrade",
    "rows._upgrade_and_replay: replay",
    "health._find_problems: accept",
)
def test_new_column_is_declared_and_filled_and_a_lost_value_accepted(shop, on_call):
    shop.ingest(event("invoices", {"id": 1, "account": 7, "note": "new", "paid": True}, 1))
    shop.write({"invoices": INVOICES | {"columns": INVOICES["columns"] | {"paid": "boolean"}}, "lines": LINES})
    on_call.status().paste("db upgrade")
    on_call.status().paste("replay")
    assert (shop.value("select paid from staging.shop_invoices"), shop.is_healthy()) == (True, True)

    shop.ingest(line(1, 2, "u", note=UNAVAILABLE))
    on_call.status().paste("accept")
    assert shop.is_healthy()


@pastes("targets.problems: db upgrade", "targets.stale_remedy: refresh", "targets.set_aside_remedy: refresh")
def test_mended_selects_are_rebuilt(shop, on_call):
    shop.ingest(invoice(1, 1), invoice(2, 2), invoice(3, 3))
    shop.write(targets={"invoices": "select id, tenant_id, (select max(note) from invoices) as note from invoices"})
    on_call.status()
    shop.write(targets={"invoices": "select id, tenant_id, (4 / (4 - id))::text as note from invoices"})
    on_call.paste("db upgrade")

    shop.ingest(invoice(4, 4))
    on_call.status()
    shop.write(targets={"invoices": "select id, tenant_id, 'mended' as note from invoices"})
    on_call.paste("refresh")
    assert {note for *_, note in shop.notes()} == {"mended"} and len(shop.notes()) == 4

    shop.write()
    on_call.status().paste("refresh")
    assert ({note for *_, note in shop.notes()}, shop.is_healthy()) == ({"new"}, True)


@pastes("targets._drift: refresh")
def test_drift_that_verify_found_is_repaired(shop, on_call):
    shop.ingest(invoice(1, 1))
    shop.execute("truncate curated.invoices")
    assert shop.cli("verify").code == 1

    on_call.status().paste("refresh")

    assert (len(shop.notes()), shop.is_healthy()) == (1, True)


@pastes("targets._mistakes: check", "targets._undeclared: db upgrade")
def test_target_with_a_mistake_is_checked_and_one_without_files_is_dropped(shop, on_call):
    folder = shop.settings["project_dir"] / "include/sql/shop"
    (folder / "lines.yaml").write_text("kee: id")
    assert "lines.yaml: kee: no such field" in on_call.status().paste("check", code=1)

    for file in folder.glob("lines.*"):
        file.unlink()
    on_call.status().paste("db upgrade")

    assert shop.is_healthy()


def test_stale_reader_is_rebuilt_with_the_stale_target_that_it_reads(shop, on_call):
    reader = {"copies": NOTES.format("notes")}
    shop.declare(targets={"notes": NOTES.format("invoices") + " where id > 1"} | reader)
    shop.ingest(invoice(1, 1))
    shop.write(targets={"notes": NOTES.format("invoices")} | reader)

    on_call.shown = [each for each in on_call.trace("1").shown if "copies" in each]
    on_call.paste("refresh")

    assert shop.column("select id from curated.copies") == [1]


@pastes("partners.explain: trace")
def test_row_that_is_held_up_by_its_parent_leads_to_that_parent(shop, on_call):
    joined = "select l.id, l.tenant_id, i.note from lines as l join invoices as i on i.id = l.invoice_id"
    shop.declare(targets={"joined": joined})
    shop.ingest(invoice(1, 1), line(10, 2), invoice(1, 3, "u", note=["no text"]))

    parent = on_call.trace("10").paste("trace")

    assert "invoices 1 in shop" in parent and "Its note could not be stored" in parent


@pastes("redshift.problems: reevaluate")
def test_rows_that_could_not_be_shipped_reach_redshift(shop, on_call, tmp_path, monkeypatch):
    with running_servers(tmp_path) as servers, running_stand_in(*servers) as redshift:
        for name, value in redshift.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        shop.declare(targets={"invoices": (NOTES.format("invoices"), {"redshift": redshift.declared()})})
        shop.stage(invoice(1, 1))
        redshift.before = lambda statement: "'The cluster is resizing'"
        assert shop.cli("reevaluate").code == 1
        redshift.before = lambda statement: None

        on_call.status().paste("reevaluate")

        assert (redshift.rows("select id from curated.invoices"), shop.is_healthy()) == ([(1,)], True)

        shop.stage(invoice(2, 2, note="long" * 20_000))
        shop.cli("reevaluate")
        assert "invoices: rejected. It shapes row 2 of the table. Redshift cannot hold" in on_call.trace("2").output
        assert "invoices: present" in on_call.trace("1").output


@pastes("source.problems: unconfirmed")
def test_unconfirmed_rows_are_removed(shop, on_call):
    shop.ingest(invoice(1, 1), invoice(2, 2))
    shop.ingest(invoice(1, 100, "r", snapshot="last", sequence='[null,"100"]'))

    on_call.status().paste("unconfirmed")

    assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "new")], True)


@pastes("snapshots.read_remedy: snapshot", "source.problems: check", "source._unfinished: snapshot")
def test_source_is_read_again_at_the_url_that_is_typed(shop, source, on_call, monkeypatch):
    def dying(*_):
        raise KdscdcError("killed")

    shop.declare(source_databases={"east": "shop east", "west": "shop west"})
    source.invoice(1)
    chosen = ("--source", source.url, "--source-database", "shop east", "--pipeline", "shop")
    with monkeypatch.context() as patch:
        patch.setattr(NewRows, "stage", dying)
        assert shop.cli("snapshot", *chosen).code == 1
    on_call.status().paste("snapshot", answer=f"{source.url}\n")
    assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "new")], True)

    source.invoice(1, note="unsent")
    assert shop.cli("verify", *chosen, "--grace", 0).code == 1
    assert "No answer" in on_call.status().paste("snapshot", answer="", code=1)
    on_call.paste("snapshot", answer=f"{source.url}\n")
    assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "unsent")], True)
    assert "wal_level" in on_call.paste("check", answer=f"{source.url}\n", code=1)


@pastes("source._findings: check", "source.suspect_problems: snapshot")
def test_error_at_the_source_is_checked_again_and_a_suspect_table_read(shop, logical_postgres, on_call):
    shop.declare(source_databases={"east": "shop east", "west": "shop west"})
    with streamed_source(logical_postgres, SHOP) as source:
        chosen = ("--source", source.url, "--source-database", "shop east", "--pipeline", "shop")
        assert shop.cli("snapshot", *chosen).code == 0
        source.execute("alter publication shop drop table invoices")
        source.invoice(1)
        assert shop.cli("check", *chosen).code == 1

        assert "add table" in on_call.status().paste("check", answer=f"{source.url}\n", code=1)
        source.execute("alter publication shop add table invoices")
        on_call.paste("snapshot", answer=f"{source.url}\n")

    assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "new")], True)


@pastes("rows._pull_or: pull")
def test_new_column_is_pulled(shop, logical_postgres, on_call):
    with streamed_source(logical_postgres, SHOP) as source:
        source.execute("alter table invoices add paid boolean")
        shop.ingest(source.change("invoices", "c", {"id": 1, "account": 7, "note": "new", "paid": True}))

        assert "paid" in on_call.status().paste("pull", answer=f"{source.url}\n")

        assert shop.cli("db", "upgrade", "--source", source.url, "--pipeline", "shop").code == 0
        assert shop.value("select paid from staging.shop_invoices") is True


@pastes("snapshots.upgrade_command: db upgrade")
def test_upgrade_that_is_shown_takes_a_new_type_and_a_new_table_from_a_source_that_is_read(shop, source, on_call):
    source.invoice(1)
    tables = {"invoices": INVOICES, "lines": LINES, "tips": {"key": "id", "columns": {"id": "integer", "n": "integer"}}}
    source.execute("create table tips (id integer primary key, n integer); insert into tips values (1, 5)")
    shop.write(tables, source_connection="shop_source")
    on_call.status().paste("db upgrade", answer=f"{source.url}\n")
    assert shop.value("select n from staging.shop_tips") == 5

    source.execute("alter table tips alter n type text using 'five'")
    tables["tips"]["columns"]["n"] = "text"
    shop.write(tables, source_connection="shop_source")
    on_call.status().paste("db upgrade", answer=f"{source.url}\n")
    assert shop.value("select n from staging.shop_tips") == "five"


@pastes("source.unread_problems: db upgrade")
def test_new_table_that_a_plain_upgrade_left_empty_is_published_and_loaded(shop, logical_postgres, on_call):
    with streamed_source(logical_postgres, SHOP) as source:
        source.execute("alter publication shop rename to kdscdc_shop")
        shop.declare(publication="kdscdc_shop")
        assert shop.cli("snapshot", "--source", source.url, "--pipeline", "shop").code == 0
        source.execute("create table tips (id integer primary key); insert into tips values (5)")
        tips = {"key": "id", "columns": {"id": "integer"}}
        shop.declare({"invoices": INVOICES, "lines": LINES, "tips": tips}, publication="kdscdc_shop")

        on_call.status().paste("db upgrade", answer=f"{source.owner_url}\n")

        assert shop.cli("check", "--source", source.owner_url, "--pipeline", "shop").code == 0
        assert (shop.value("select id from staging.shop_tips"), shop.is_healthy()) == (5, True)


@pastes("slots._take_a_snapshot: snapshot", "slots.problems: check")
def test_slot_that_is_gone_is_made_anew(shop, logical_postgres, on_call):
    with streamed_source(logical_postgres, SHOP) as source:
        source.execute(f"alter role {source.name} replication")
        shop.declare(queues=SLOT_QUEUE, publication="shop", replication_slot=source.name)
        chosen = ("--source", source.url, "--pipeline", "shop")
        assert shop.cli("snapshot", *chosen).code == 0
        source.execute("select pg_drop_replication_slot(%s)", source.name)
        source.invoice(1)
        assert shop.cli("ingest", *chosen).code == 1

        on_call.status().paste("snapshot", answer=f"{source.url}\n")
        assert (shop.notes(), shop.is_healthy()) == ([(1, 7, "new")], True)

        # A pipeline that has left its slot, and comes back, gets no new one unasked.
        shop.declare()
        source.execute("select pg_drop_replication_slot(%s)", source.name)
        shop.declare(queues=SLOT_QUEUE, publication="shop", replication_slot=source.name)
        assert shop.cli("ingest", *chosen).code == 1
        assert "pg_create_logical" in on_call.status().paste("check", answer=f"{source.url}\n", code=1)
        source.execute("select pg_create_logical_replication_slot(%s, 'pgoutput')", source.name)


@pastes(
    "rows._hidden: quarantine list",
    "rows._hidden: check",
    "remedies.message_remedy: quarantine show",
    "snapshots.upgrade_command: db upgrade",
    "remedies.message_remedy: replay",
)
def test_hidden_row_is_explained_and_comes_back(shop, source, on_call):
    def declare(kind):
        tables = {"invoices": INVOICES, "lines": LINES, "tips": {"key": "id", "columns": {"id": "integer", "n": kind}}}
        assert shop.declare(tables).code == 0

    declare("smallint")
    source.execute("create table tips (id integer primary key, n integer)")
    shop.ingest(source.change("tips", "c", {"id": 1, "n": 70_000}))
    on_call.shown = [each for each in on_call.status().shown if "--reason" not in each]
    assert "tips.n" in on_call.paste("quarantine list")
    assert "tips.n" in on_call.paste("check", answer=f"{source.url}\n", code=1)
    assert "70000" in on_call.trace("1").paste("quarantine show")

    declare("integer")
    on_call.paste("db upgrade")
    on_call.paste("replay")

    assert shop.value("select n from staging.shop_tips") == 70_000
    # This source is not set up to stream, which `check` has found too.
    problems = [line for line in shop.cli("status").output.splitlines() if line.startswith("UNHEALTHY")]
    assert problems and all(line.startswith("UNHEALTHY: At the source") for line in problems)


@pastes("rows._rewritten: replay --reread")
def test_json_that_was_stored_as_jsonb_is_read_again(shop, on_call):
    def declare(kind):
        tables = {"invoices": INVOICES, "lines": LINES, "docs": {"key": "id", "columns": {"id": "integer", "d": kind}}}
        assert shop.declare(tables).code == 0

    declare("jsonb")
    shop.ingest(event("docs", {"id": 1, "d": '{"b":1,"a":2}'}, 1))
    declare("json")

    on_call.status().paste("replay --reread")

    assert shop.value("select d::text from staging.shop_docs") == '{"b":1,"a":2}'


@pastes("project._load: check")
def test_pipeline_that_does_not_load_is_checked(shop, on_call):
    shop.write(historic=True)
    assert "historic" in on_call.page("overview", 503).paste("check", code=1)
    shop.write()
    assert "are valid" in on_call.paste("check")


@pastes("answers.not_staged: status", "answers.not_staged: quarantine list")
def test_key_that_is_not_staged_leads_to_status_and_quarantine(on_call):
    assert "shop: not started" in on_call.trace("404").paste("status")
    assert "Nothing is quarantined" in on_call.paste("quarantine list")


class TestWithOddKeysAndStores:
    @pytest.fixture
    def shop(self, database_url, tmp_path):
        with (shop := Shop(database_url, tmp_path)).connection:
            targets = {name: NOTES.format(name) for name in ("invoices", "lines")}
            targets["counts"] = ("select tenant_id, count(*) as n from lines group by 1", {"key": "tenant_id"})
            tables = {"invoices": BY_TEXT, "lines": LINES_OF_TEXT}
            tables["marks"] = LINES_OF_TEXT | {"route": {"parent": "lines", "link": "invoice_id"}}
            assert shop.declare(tables, targets, tenant_mapping="shop").code == 0
            yield shop

    @pastes("tenants._mapping: tenants map", "tenants.ambiguous_remedy: tenants deactivate")
    def test_store_is_mapped_and_its_second_mapping_deactivated(self, shop, on_call):
        add = "insert into cdc.tenant_mappings (source_type, store_guid, company_id) values ('shop', %s, %s)"
        shop.ingest(invoice("a", 1, account=ODD))
        assert on_call.trace("a").shown == on_call.page("unresolved").shown
        assert "not a time zone" in on_call.status().paste("tenants map", answer="acme\nMars\n04:00\n", code=1)
        on_call.paste("tenants map", answer="acme\nEurope/Paris\n04:00\n")
        assert shop.notes() == [("a", ODD, "new")]

        shop.execute(add, ODD, "--rival's")
        shop.ingest()
        assert shop.notes() == []
        on_call.status().paste("tenants deactivate", having="rival")
        assert (shop.notes(), shop.is_healthy()) == ([("a", ODD, "new")], True)

    @pastes("tenants.unresolved_remedy: trace", "remedies.unresolved_remedy: trace")
    def test_row_without_a_parent_leads_to_the_one_that_is_missing(self, shop, on_call):
        shop.ingest(event("marks", {"id": "-m", "invoice_id": ODD, "note": ""}, 1))
        shop.ingest(line(ODD, 2, invoice_id="lost"))

        assert "marks -m in shop" in on_call.status().paste("trace")
        assert "when its parent arrives in invoices" in on_call.trace("-m").paste("trace")

    @pastes("verdicts._wrong: refresh", "verdicts.verify_remedy: verify")
    def test_missing_row_is_put_back_and_a_total_verified(self, shop, on_call):
        shop.cli("tenants", "map", "--company", "a", "--timezone", "UTC", "--day-starts-at", "0:00", "--", ODD)
        shop.ingest(invoice("a", 1, account=ODD), line("b", 2, invoice_id="a"), line("c", 3, "d", invoice_id="a"))
        shop.execute("delete from curated.lines")

        on_call.trace("b").paste("refresh")

        assert shop.notes("lines") == [("b", ODD, "line")]
        assert "No drift" in on_call.trace("c").paste("verify")
