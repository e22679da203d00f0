"""`up --source`, but for its Airflow. tests/acceptance/test_tutorial.py runs it whole."""

import io
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from kdscdc import flow
from kdscdc.cli import following
from kdscdc.cli.following import declare_and_ask
from kdscdc.db.runs import Run
from kdscdc.errors import KdscdcError
from kdscdc.inspection import source_comparison
from kdscdc.local import follower
from tests.support.migrated_source import TABLES, migrated_source
from tests.support.stack import eventually
from tests.support.warehouse import DrivenWarehouse

VIEW = "create view amounts as select id, account_id, cents from orders;"
UNTIL_KILLED = """
import re
import sys
from kdscdc.cli.following import declare_and_ask
with declare_and_ask(sys.argv[1], "shop", "accounts.id", (), (), True).loaded(sys.argv[2]):
    print("Loaded", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def app(logical_postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 0)
    monkeypatch.setattr(follower, "RETRY_SECONDS", 0.1)
    with migrated_source(logical_postgres, tmp_path, TABLES + VIEW) as migrated:
        yield migrated
        eventually(lambda: not [name for name, temporary in slots(migrated) if temporary])


@pytest.fixture
def shop(database_url, tmp_path):
    warehouse = DrivenWarehouse(database_url, tmp_path, "shop", project_dir=tmp_path)
    with warehouse.connection:
        yield warehouse


def slots(app):
    return app.source.execute("select slot_name, temporary from pg_replication_slots").fetchall()


def publications(app):
    return app.source.execute("select pubname from pg_publication").fetchall()


@contextmanager
def up(shop, url, yes=True):
    live = declare_and_ask(url, "shop", "accounts.id", (), (), yes)
    with live.loaded(shop.url):
        yield live


def until(shop, live, query, expected):
    """Do what the command and the live DAG do, until the query gives these values."""

    def holds():
        live.keep_up(lambda _: None)
        flow.finish(shop.warehouse, Run())
        return shop.column(query) == expected

    eventually(holds, query)


def test_nothing_is_written_here_or_there_unless_the_user_agrees(app, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))

    with pytest.raises(KdscdcError, match="That was not done"):
        declare_and_ask(app.source.owner_url, "shop", "accounts.id", (), (), False)

    asked = capsys.readouterr().out
    assert ('create publication "kdscdc_shop"' in asked, "temporary replication slot" in asked) == (True, True)
    assert ("refuses UPDATE and DELETE" in asked, 'drop publication "kdscdc_shop"' in asked) == (True, True)
    assert (publications(app), slots(app), list(tmp_path.iterdir())) == ([], [], [])


def test_a_killed_command_leaves_no_slot_and_the_next_start_catches_up_unasked(app, shop):
    command = [sys.executable, "-c", UNTIL_KILLED, app.source.owner_url, shop.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert "Loaded\n" in iter(process.stdout.readline, "")
        assert slots(app) == [("kdscdc_shop", True)]
        process.send_signal(signal.SIGKILL)
    eventually(lambda: not slots(app))
    app.run("update orders set cents = 1 where id = 1; delete from orders where id = 2")

    with up(shop, app.source.owner_url, yes=False) as live:
        assert shop.column("select cents from curated.amounts") == [1]
        app.run("update orders set cents = 2")
        until(shop, live, "select cents from curated.amounts", [2])
        assert shop.cli("check", "--source", app.source.url).code == 0
        assert shop.cli("status").code == 0


def test_a_slot_that_holds_too_much_is_given_up_and_its_changes_are_found_by_comparing(app, shop, monkeypatch, capsys):
    monkeypatch.setattr(follower, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(follower, "RETRY_SECONDS", 1)
    with up(shop, app.source.owner_url) as live:
        with monkeypatch.context() as small:
            small.setattr(follower, "MOST_HELD_BYTES", -1)
            eventually(lambda: not slots(app))
            app.run("update orders set cents = 5")

        until(shop, live, "select cents from curated.amounts", [5, 5])
    assert "holds too much of the source's log" in capsys.readouterr().out


def test_a_saved_select_becomes_a_live_table_or_shows_its_error(app, shop, monkeypatch, capsys):
    monkeypatch.setattr(following, "_LOOK_SECONDS", 0)
    with up(shop, app.source.owner_url) as live:
        app.select("states", "select id, stat from orders")
        app.select("shares", "select id, 100 / (cents - 100) as share from orders")
        (app.project / "include/sql/shop/amounts.sql").unlink()
        capsys.readouterr()
        live.keep_up(lambda _: None)
        printed = capsys.readouterr().out
        assert ("states.sql" in printed, "shares has set aside" in printed, "--discard amounts" in printed) == (
            True,
        ) * 3

        app.select("states", "select id, state from orders")
        parsed = []
        live.keep_up(parsed.append)
        assert (shop.column("select state from curated.states order by id"), parsed) == (
            ["open", "paid"],
            ["shop_micro_batch"],
        )
        app.run("update orders set state = 'done'")

        def is_live_with_no_run_of_airflows():
            live.keep_up(parsed.append)
            return shop.column("select state from curated.states") == ["done", "done"]

        eventually(is_live_with_no_run_of_airflows)


def test_a_migration_is_followed_while_it_runs(app, shop, capsys):
    with up(shop, app.source.owner_url) as live:
        app.pull("alter table orders add bits varbit default '101'; create table tags (id int primary key, name text)")
        live.keep_up(lambda _: None)
        upgrades = set(re.findall(r"`kdscdc db upgrade([^`]*)`", capsys.readouterr().out))
        assert upgrades == {" --source URL", " --source - --pipeline shop"}

        app.upgrade(shop)
        app.run("insert into tags values (1, 'new')")
        until(shop, live, "select name from staging.shop_tags", ["new"])
        assert shop.column("select bits::text from staging.shop_orders") == ["101", "101"]


def test_a_role_that_may_only_read_is_told_what_to_change_and_gets_one_load(app, shop, capsys):
    with up(shop, app.source.url, yes=False) as live:
        live.keep_up(lambda _: None)
        assert shop.column("select cents from curated.amounts order by id") == [100, 200]
        assert (publications(app), slots(app)) == ([], [])

    printed = capsys.readouterr().out
    assert f"alter role {app.source.name} replication" in printed
    assert 'alter publication "kdscdc_shop" add table only public.orders;' in printed


def test_a_source_with_no_logical_log_is_left_as_it_is_and_loaded_once(postgres, shop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with migrated_source(postgres, tmp_path, TABLES + VIEW) as app, up(shop, app.source.owner_url, yes=False):
        assert shop.column("select cents from curated.amounts order by id") == [100, 200]
        assert publications(app) == []

    assert "wal_level is replica. Set it to logical" in capsys.readouterr().out


def test_source_sql_can_follow_and_its_lasting_slot_is_read_only_after_a_question(app, shop, monkeypatch, capsys):
    app.run('create table "cost$$" (id integer primary key)')
    declare_and_ask(app.source.owner_url, "shop", "accounts.id", (), (), True)
    app.run(app.beside("source.sql").read_text())
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))

    with up(shop, app.source.owner_url, yes=False) as live:
        app.run("update orders set cents = 5")
        until(shop, live, "select cents from curated.amounts", [5, 5])

    assert "Any other deployment that reads this slot" in capsys.readouterr().out
    eventually(lambda: app.source.execute("select from pg_replication_slots where not active").rowcount == 1)

    app.run("select pg_drop_replication_slot('kdscdc_shop')")
    with up(shop, app.source.url):
        assert slots(app) == [], "A load by itself makes no slot anew."
