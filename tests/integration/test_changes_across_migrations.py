"""Changes that are still in the slot or the queue when the source is migrated."""

import pytest

from kdscdc.inspection import source_comparison
from tests.support.leaks import in_dump
from tests.support.migrated_source import migrated_source

NOTES = """
create table accounts (id integer primary key);
create table notes (id integer primary key, account_id integer not null references accounts, code text not null,
    body text, api_token text);
insert into accounts values (7);
insert into notes values (1, 7, 'a', 'one', 'x'), (2, 7, 'b', 'two', 'y'), (3, 7, 'c', 'three', 'z');
"""
REKEY = "alter table notes drop constraint notes_pkey, add primary key (code)"


class Application:
    """Writes to the source, and delivers its changes later, through a slot or as Debezium's messages."""

    def __init__(self, app, shop, transport):
        self.app, self.shop, self.has_slot, self.queue = app, shop, transport == "postgres", []

    def write(self, table, number, body):
        row = {"id": number, "account_id": 7, "code": f"c{number}", "body": body, "api_token": "TOPSECRET"}
        self.queue.append(self.app.source.change(table, "u", row))

    def delete(self, table, number):
        self.queue.append(self.app.source.change(table, "d", {"id": number}))

    def deliver(self):
        if self.has_slot:
            done = self.shop.cli("ingest", "--source", self.app.source.owner_url)
            assert done.code == 0, done.output
        else:
            self.shop.ingest(*self.queue)
        self.queue = []

    def bodies(self):
        return self.shop.column("select body from curated.bodies order by id")

    def quarantined(self):
        return self.shop.value("select count(*) from cdc.quarantine")


@pytest.fixture(params=["postgres", "sqs"])
def live(request, logical_postgres, database_url, tmp_path, monkeypatch):
    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 0)
    with migrated_source(logical_postgres, tmp_path / "project", NOTES) as app:
        app.init("--transport", request.param)
        app.select("bodies", "select id, code, tenant_id, body from notes")
        with app.loaded(database_url) as shop:
            yield Application(app, shop, request.param)


def test_changes_under_former_names_reach_the_table_without_its_secrets(live):
    live.write("notes", 1, "edited")
    live.app.pull("alter table notes rename to remarks")
    live.delete("remarks", 2)
    live.app.pull("alter table remarks rename to comments")

    live.deliver()

    assert live.app.tables["notes"]["former_sources"] == ["public.remarks", "public.notes"]
    assert (live.bodies(), live.quarantined(), in_dump(live.shop, "TOPSECRET")) == (["edited", "three"], 0, False)


def test_the_upgrade_compares_a_renamed_table_and_fails_for_what_still_waits(live):
    live.app.run("alter table notes rename to unseen")
    live.write("unseen", 1, "edited")
    live.app.pull("alter table unseen rename to remarks")
    live.deliver()

    done = live.shop.cli("db", "upgrade", "--source", live.app.source.owner_url)

    assert (done.code, "1 messages that waited, of which 1 failed again" in done.output) == (1, True), done.output
    assert live.bodies() == ["edited", "two", "three"]
    live.app.edit("[public.notes]", "[public.notes, public.unseen]")
    assert "Replayed 1 messages that waited." in live.app.upgrade(live.shop)


@pytest.mark.parametrize("then", ["", "create table notes (id integer primary key)"])
def test_erasure_reaches_what_landed_under_a_former_name(live, then):
    live.write("notes", 1, "ERASEME")
    live.deliver()
    live.app.pull("alter table notes rename to remarks")
    live.app.pull(then)
    live.app.upgrade(live.shop)
    assert in_dump(live.shop, "ERASEME")

    done = live.shop.cli("erase", "notes", "1", "--yes")

    assert (done.code, in_dump(live.shop, "ERASEME")) == (0, False), done.output


@pytest.mark.parametrize("live", ["sqs"], indirect=True)
def test_what_a_new_table_sent_under_the_former_name_is_taken_out_again(live):
    live.app.pull("alter table notes rename to remarks")
    live.app.upgrade(live.shop)
    live.app.run("create table notes (like remarks including all)")
    live.write("notes", 4, "another table's")
    live.deliver()

    live.app.pull()
    live.app.upgrade(live.shop)
    live.write("notes", 5, "another table's")
    live.deliver()

    assert live.bodies() == ["one", "two", "three"]


def test_a_delete_by_the_old_key_is_stale_once_the_table_is_read_anew(live):
    live.delete("notes", 2)
    live.app.pull(REKEY)
    live.app.upgrade(live.shop, "--discard", "notes", "--discard", "bodies", "--yes")

    live.deliver()

    assert (live.bodies(), live.quarantined()) == (["one", "three"], 0)
    if not live.has_slot:
        live.delete("notes", 3)
        live.deliver()
        assert live.quarantined() == 1, "One that is newer than the read may still be needed."


def test_erasure_reaches_what_is_quarantined_under_a_former_name(live):
    live.write("notes", 1, "ERASEME")
    live.app.pull("alter table notes rename to remarks")
    live.app.edit("    former_sources: [public.notes]\n", "")
    live.deliver()
    assert (live.quarantined(), in_dump(live.shop, "TOPSECRET")) == (1, False)
    live.app.edit("source: public.remarks\n", "source: public.remarks\n    former_sources: public.notes\n")

    done = live.shop.cli("erase", "notes", "1", "--yes")

    assert (done.code, live.quarantined(), in_dump(live.shop, "ERASEME")) == (0, 0, False), done.output


@pytest.mark.parametrize("live", ["postgres"], indirect=True)
def test_erasure_reaches_a_stale_message_that_holds_the_key(live):
    key = "a-key-that-is-long-enough"
    live.write("notes", 1, key)
    live.app.pull("""
        alter table notes add label text; update notes set label = body;
        alter table notes drop constraint notes_pkey, add primary key (label)
    """)
    live.app.upgrade(live.shop, "--discard", "notes", "--discard", "bodies", "--yes")
    live.deliver()
    landed = "select count(*) from cdc.batch_outcomes where strpos(outcomes, 'o') > 0"
    assert (live.quarantined(), live.shop.value(landed)) == (0, 1)

    done = live.shop.cli("erase", "notes", key, "--yes")

    assert (done.code, live.shop.value(landed)) == (0, 0), done.output
