"""`pull` and `db upgrade --source`, after real migrations."""

import codecs
import shutil

import pytest

from kdscdc.inspection import source_comparison
from kdscdc.source.drafting.connector_lists import lists, read_property
from tests.support.declared_source import AWKWARD
from tests.support.migrated_source import ITEMS, TABLES, migrated_source
from tests.support.warehouse import run_command

RENAME = "alter table orders rename state to status"
REPLACE = "alter table orders drop state, add status text"


@pytest.fixture
def app(logical_postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(source_comparison, "QUIET_SECONDS", 0)
    with migrated_source(logical_postgres, tmp_path / "project") as migrated:
        migrated.init()
        yield migrated


def order(app, number, op="u", **values):
    [row] = app.source.execute("select to_jsonb(o) from orders as o where id = 1").fetchone()
    return app.source.change("orders", op, row | {"id": number} | values)


def test_a_pull_with_no_migration_changes_no_file(app):
    before = {path: path.read_bytes() for path in app.project.rglob("*") if path.is_file()}

    assert app.pull() == "shop is up to date.\n"
    assert {path: path.read_bytes() for path in app.project.rglob("*") if path.is_file()} == before


def test_new_table_is_unhealthy_until_its_rows_are_read_also_after_a_look(app, database_url):
    def unread(done):
        return done.code, "New tables whose earlier rows were not read: items." in done.output

    with app.loaded(database_url) as shop:
        app.pull(f"{ITEMS}; alter publication kdscdc_shop add table items; grant select on items to public")

        assert unread(shop.cli("db", "upgrade")) == (0, True)
        assert unread(shop.cli("status")) == (1, True)
        assert unread(shop.cli("check", "--source", app.source.url)) == (1, True)
        assert unread(shop.cli("status")) == (1, True)

        app.upgrade(shop)
        assert (shop.value("select name from staging.shop_items"), shop.cli("status").code) == ("Tea", 0)


def test_table_that_is_declared_before_the_source_has_it_awaits_its_reading_only_once_it_is_there(app, database_url):
    def is_unread_after_a_look():
        shop.cli("check", "--source", app.source.url)
        return "earlier rows were not read" in shop.cli("status").output

    with app.loaded(database_url) as shop:
        app.pull(ITEMS)
        app.run("drop table items")
        assert shop.cli("db", "upgrade").code == 0
        assert not is_unread_after_a_look()

        app.run(f"{ITEMS}; alter publication kdscdc_shop add table items; grant select on items to public")
        assert is_unread_after_a_look()


def test_note_of_an_undeclared_column_ends_when_the_source_no_longer_has_it(app, database_url):
    with app.loaded(database_url) as shop:
        app.run("alter table orders add passing text, add staying text")
        shop.ingest(order(app, 1, passing="a", staying="b"))
        assert "ignored: orders.passing, orders.staying." in shop.cli("status").output

        app.run("alter table orders drop passing")
        app.upgrade(shop)

        assert "ignored: orders.staying." in shop.cli("status").output


def test_two_commands_follow_a_migration_of_every_kind_and_replay_what_waited(app, database_url):
    app.select("states", "select id, tenant_id, state from orders")
    app.select("totals", "select id, tenant_id, cents, mood from orders")
    with app.loaded(database_url) as shop:
        app.run(f"""
            {RENAME}; {ITEMS}
            alter table orders alter cents type bigint, add note text default 'none';
            alter table accounts drop name;
            alter type mood rename value 'sad' to 'blue';
            alter type mood add value 'glum' before 'ok';
        """)
        item = app.source.change("items", "c", {"id": 2, "order_id": 1, "name": "Scone"})
        shop.ingest(order(app, 3, "c", cents=2**40, mood="glum"), item)
        assert shop.value("select count(*) from cdc.quarantine") == 2
        assert "public.items: It is a new table" in app.cli("check").output

        printed = app.pull()

        assert "-      state: text\n" in printed
        assert "states.sql: orders.state is now status" in printed
        assert "totals.sql" not in printed
        assert app.tables["orders"]["former_names"] == {"status": "state"}
        assert app.tables["items"] == {
            "source": "public.items",
            "key": "id",
            "route": {"parent": "orders", "link": "order_id"},
            "excluded_columns": ["api_token"],
            "columns": {"id": "integer", "order_id": "integer", "name": "text"},
        }
        properties = app.beside("application.properties").read_text()
        assert lists(read_property(properties, "table.include.list"), "public.items")
        assert lists(read_property(properties, "column.exclude.list"), "public.items.api_token")

        app.select("states", "select id, tenant_id, status as state, note from orders")
        app.select("things", "select id, tenant_id, name from items")
        assert "Added public.items to publication kdscdc_shop" in app.upgrade(shop)

        assert shop.rows("select id, cents, mood::text from curated.totals order by 1") == [
            (1, 100, "blue"),
            (2, 200, "ok"),
            (3, 2**40, "glum"),
        ]
        assert shop.column("select state || ' ' || note from curated.states where id = 2") == ["paid none"]
        assert shop.rows("select id, tenant_id from curated.things order by 1") == [(1, 8), (2, 7)]
        assert shop.value("select count(*) from cdc.quarantine") == 0
        assert (shop.cli("status").code, shop.cli("check", "--source", app.source.url).code) == (0, 0)
        assert "Table" not in app.upgrade(shop)
    assert (app.pull(), app.beside("source_changes.sql").exists()) == ("shop is up to date.\n", False)


def test_a_role_that_may_not_publish_is_told_what_to_run_and_misses_no_row(app, database_url):
    with app.loaded(database_url) as shop:
        app.pull(ITEMS)

        done = shop.cli("db", "upgrade", "--source", app.source.url)

        assert done.code == 1
        assert 'alter publication "kdscdc_shop" add table only public.items;' in done.output
        assert shop.cli("status").code == 1
        app.run("insert into items values (2, 1, null, 'Scone')")
        app.run(app.beside("source_changes.sql").read_text())
        assert shop.cli("db", "upgrade", "--source", app.source.url).code == 0
        assert shop.column("select name from staging.shop_items order by id") == ["Tea", "Scone"]
        assert shop.cli("status").code == 0


def test_a_publication_that_is_not_kdscdcs_own_is_left_alone(app, database_url):
    with app.loaded(database_url) as shop:
        app.run("alter publication kdscdc_shop rename to theirs")
        app.edit("publication: kdscdc_shop", "publication: theirs")
        app.pull(ITEMS)

        done = shop.cli("db", "upgrade", "--source", app.source.owner_url)

    assert (done.code, 'alter publication "theirs" add table only public.items;' in done.output) == (1, True)
    assert app.source.execute("select from pg_publication_tables where tablename = 'items'").rowcount == 0


@pytest.mark.parametrize(("migration", "former"), [(RENAME, {"status": "state"}), (REPLACE, None)])
def test_a_columns_number_tells_a_rename_from_a_drop(app, migration, former):
    app.pull(migration)

    assert app.tables["orders"].get("former_names") == former
    assert {"state", "status"} & app.tables["orders"]["columns"].keys() == {"status"}


def test_numbers_of_another_database_decide_nothing(app, logical_postgres):
    # As after a restore: the new column has the number of the dropped one.
    with migrated_source(logical_postgres, app.project, TABLES.replace("state text", "status text")) as restored:
        before = app.file.read_text()

        done = restored.cli("pull")

        assert (done.code, app.file.read_text()) == (1, before)
        assert "give --renamed orders.state=status or --dropped orders.state" in done.output
        assert restored.cli("pull", "--renamed", "orders.state=cents").code == 1
        assert restored.cli("pull", "--dropped", "orders.state", "--dropped", "orders.typo").code == 1
        restored.pull("", "--renamed", "orders.state=status")
        restored.pull("alter table orders rename status to phase")

    assert app.tables["orders"]["former_names"] == {"phase": ["status", "state"]}
    assert app.pull() == "shop is up to date.\n", "An environment that is not migrated yet takes nothing back."


def test_a_project_with_no_lock_takes_the_numbers_from_its_warehouse(app, database_url):
    app.lock.unlink()
    with app.loaded(database_url) as shop:
        app.run(RENAME)

        assert app.cli("pull").code == 1
        assert shop.cli("pull", "--source", app.source.url).code == 0

    assert app.tables["orders"]["former_names"] == {"status": "state"}


def test_a_renamed_column_is_renamed_wherever_the_table_names_it(app):
    app.pull("alter table orders add day date not null default '2030-01-31', add cart_id integer")
    app.edit("route: {tenant: account_id}", "route: {tenant: account_id, business_date: day}\n    links: [cart_id]")

    app.pull("; ".join(f"alter table orders rename {each} to new_{each}" for each in ("id", "day", "cart_id")))

    orders = app.tables["orders"]
    assert (orders["key"], orders["route"]["business_date"], orders["links"]) == ("new_id", "new_day", ["new_cart_id"])


def test_a_renamed_secret_stays_excluded(app):
    app.pull("alter table accounts rename password_digest to proof")

    assert app.tables["accounts"]["excluded_columns"] == ["password_digest", "proof"]
    assert "proof" not in app.tables["accounts"]["columns"]
    assert app.pull() == "shop is up to date.\n"
    assert "It is excluded, but" not in app.cli("check").output
    app.edit("proof]", "proof, typo]")
    app.pull()
    assert "accounts.typo: It is excluded, but" in app.cli("check").output


def swap(table, one, other):
    return "; ".join(f"alter table {table} rename {a} to {b}" for a, b in ((one, "t"), (other, one), ("t", other)))


def test_a_name_that_means_another_column_is_pointed_out_once(app):
    app.pull("alter table orders add note text")

    printed = app.pull(f"{swap('orders', 'state', 'note')}; alter table orders drop cents, add cents integer")

    assert "orders.state is now the column that was note" in printed
    assert "orders.cents is now a new column of the same name" in printed
    assert "Run `kdscdc db upgrade --source URL`" in printed
    assert app.pull() == "shop is up to date.\n"


def test_a_secret_that_takes_a_declared_name_stops_the_pull(app):
    app.run(swap("accounts", "name", "password_digest"))

    done = app.cli("pull")

    assert (done.code, "was password_digest, which is excluded" in done.output) == (1, True)


def test_what_the_user_left_out_stays_out_until_it_is_asked_for(app):
    app.pull(ITEMS)
    app.file.write_text(
        app.file.read_text().partition("\n  # These look like secrets, and are in excluded_columns: api")[0]
    )
    app.edit("      state: text\n", "")
    app.edit("cents: integer", "cents: bigint")

    assert "Still left out: orders.status, public.items" in app.pull(f"{RENAME}; alter table orders add note text")
    assert app.tables.keys() == {"accounts", "orders"}
    assert list(app.tables["orders"]["columns"].items())[2:] == [
        ("cents", "bigint"),
        ("mood", "enum mood"),
        ("note", "text"),
    ]
    assert "new table" not in app.cli("check").output

    app.pull("", "--table", "items", "--table", "orders")
    assert ("items" in app.tables, "status" in app.tables["orders"]["columns"]) == (True, True)


def test_a_file_keeps_its_comments_its_layout_and_its_line_ends(app):
    written = """# Ours.
queues:
    changes: { transport: sqs,   connection: kdscdc_sqs,  queue: 'shop' }
enums:
    mood:
    - sad   # Rare.
    - ok

tables:
    orders:
        key: [id]
        route: {tenant: account_id}   # Asked legal.
        columns:
            id:         integer
            account_id: integer
            state:      text   # See the wiki.
            mood:       enum mood
            cents:      integer

    # The tenants.
    accounts:
        key: id
        route: {tenant: id}
        columns: {id: integer,
                  name: text}
"""
    app.file.write_bytes(codecs.BOM_UTF8 + written.replace("\n", "\r\n").encode())

    app.pull(f"""{RENAME}; alter table orders drop cents, add "no" boolean; alter type mood add value 'very glad'""")

    expected = (
        written.replace("    - ok\n", "    - ok\n    - very glad\n")
        .replace("        columns:\n", "        former_names:\n            status: state\n        columns:\n")
        .replace("state:      text   #", "status: text       #")
        .replace("cents:      integer", '"no": boolean')
    )
    assert app.file.read_bytes() == codecs.BOM_UTF8 + expected.replace("\n", "\r\n").encode()


def test_a_widened_and_renamed_tenant_keeps_its_routes(app, database_url):
    app.select("totals", "select id, tenant_id, cents from orders")
    with app.loaded(database_url) as shop:
        app.pull("alter table accounts alter id type bigint; alter table orders rename account_id to owner_id")
        shop_orders = app.tables["orders"]

        assert (shop_orders["route"], shop_orders["columns"]["owner_id"]) == ({"tenant": "owner_id"}, "bigint")
        app.upgrade(shop)
        shop.ingest(order(app, 3, "c"))
        assert shop.rows("select id, tenant_id from curated.totals order by 1") == [(1, 7), (2, 8), (3, 7)]


def test_a_new_key_takes_the_childrens_links_along_and_is_asked_about(app, database_url):
    app.pull(ITEMS)
    with app.loaded(database_url) as shop:
        printed = app.pull("""
            alter table items drop constraint items_order_id_fkey, add region text not null default 'north';
            alter table orders add region text not null default 'north', drop constraint orders_pkey,
                add primary key (region, id);
            alter table items add foreign key (region, order_id) references orders;
        """)

        assert app.tables["orders"]["key"] == ["region", "id"]
        assert app.tables["items"]["route"] == {"parent": "orders", "link": ["region", "order_id"]}
        assert "`kdscdc db upgrade --source URL --discard orders --discard items`" in printed
        refused = shop.cli("db", "upgrade", "--source", app.source.url)
        assert "`kdscdc db upgrade --source URL --discard orders --discard items`" in refused.output
        app.upgrade(shop, "--discard", "orders", "--discard", "items", "--yes")
        assert shop.column("select _store from staging.shop_items") == [8]


def test_a_table_that_loses_its_route_never_becomes_shared(app):
    before = app.file.read_text()
    app.run("alter table orders drop account_id")

    done = app.cli("pull")

    assert (done.code, "The route of orders is gone" in done.output, app.file.read_text()) == (1, True, before)


def test_a_new_table_follows_a_route_that_only_the_user_knew(app):
    app.pull("create table carts (id integer primary key, buyer integer not null)")
    assert "route" not in app.tables["carts"]
    app.edit("    source: public.carts\n", "    source: public.carts\n    route: {tenant: buyer}\n")

    app.pull("create table cart_lines (id integer primary key, cart_id integer not null references carts)")

    assert app.tables["cart_lines"]["route"] == {"parent": "carts", "link": "cart_id"}


def test_a_table_is_followed_through_a_rename_a_drop_and_its_return(app):
    app.select("things", "select id, tenant_id, name from items")
    app.pull(ITEMS)

    app.pull("alter table items rename to lines")
    assert app.tables["items"]["source"] == "public.lines"

    assert "things.sql: table items is gone" in app.pull("drop table lines")
    assert ("items" in app.tables, app.declared["ignored_tables"]) == (False, ["debezium_signal", "public.lines"])

    app.pull(ITEMS.replace("items", "lines"))
    assert ("lines" in app.tables, app.declared["ignored_tables"]) == (True, ["debezium_signal"])


def test_a_replaced_enum_and_a_column_that_took_anothers_name_are_read_again(app, database_url):
    app.select("totals", "select id, tenant_id, cents, state, mood::text from orders")
    app.select("sad_orders", "select id, tenant_id from orders where mood = 'sad'")
    with app.loaded(database_url) as shop:
        printed = app.pull("""
            alter type mood rename to old_mood; create type mood as enum ('ok');
            alter table orders alter mood type mood using 'ok'; drop type old_mood;
            alter table orders rename state to old_state; alter table orders add state text default 'new';
        """)

        assert "sad_orders.sql: orders.mood no longer has the label 'sad'" in printed
        app.select("sad_orders", "select id, tenant_id from orders where mood <> 'ok'")
        app.upgrade(shop)
        assert shop.rows("select state, mood from curated.totals") == [("new", "ok")] * 2


def test_a_history_gets_a_new_columns_values_and_loses_none_unasked(app, database_url):
    app.edit("    source: public.orders\n", "    source: public.orders\n    history: true\n")
    with app.loaded(database_url) as shop:
        app.run("alter table orders add note text")
        shop.ingest(order(app, 1, note="first"))
        shop.ingest(order(app, 1, note="second"))
        app.pull()
        app.upgrade(shop)
        assert {"first", "second"} <= set(shop.column("select note from staging.shop_orders_history"))

        assert "--discard orders.note" in app.pull("alter table orders drop note")
        assert "--discard orders.note" in shop.cli("db", "upgrade", "--source", app.source.url).output


def test_an_upgrade_waits_for_a_source_that_is_not_migrated_yet(app, database_url):
    with app.loaded(database_url) as shop:
        app.edit("      cents: integer\n", "      euros: integer\n")

        done = shop.cli("db", "upgrade", "--source", app.source.url)

        assert (done.code, "the source has no public.orders.euros" in done.output) == (1, True)
        assert shop.column("select cents from staging.shop_orders order by id") == [100, 200]


def test_customers_schemas_are_followed_as_one(app):
    make = "create schema {0}; create table {0}.notes (id integer primary key, account_id integer references accounts);"
    app.run(make.format("c_north") + make.format("c_south"))
    notes = (
        '  notes: {source: "c_*.notes", key: id, route: {tenant: account_id}, columns: {id: int, account_id: int}}\n'
    )
    app.file.write_text(app.file.read_text() + notes)
    migration = "alter table {0}.notes add body text;"
    migration += "create table {0}.tags (id int primary key, note_id int references {0}.notes);"
    app.run(migration.format("c_north"))

    assert "Migrate every schema first" in app.cli("pull").output
    app.pull(migration.format("c_south"))

    assert "body" in app.tables["notes"]["columns"]
    [tags] = (table for name, table in app.tables.items() if name.endswith("tags"))
    assert (tags["source"], tags["route"]) == ("c_*.tags", {"parent": "notes", "link": "note_id"})
    assert app.pull() == "shop is up to date.\n"


@pytest.mark.parametrize("transport", ["sqs", "postgres"])
def test_pulling_awkward_tables_declares_what_init_does(declared_source, transport):
    source, options = declared_source, ("--tenant", "accounts.id", "--transport", transport)
    source.run((AWKWARD / "schema.sql").read_text())
    assert source.init(*options).code == 0
    drafted, env = source.declared["tables"], {"KDSCDC_PROJECT_DIR": str(source.project)}
    assert run_command("pull", "--source", source.url, env=env).output.endswith("shop is up to date.\n")
    shutil.rmtree(source.project)
    assert source.init(*options, "--table", "accounts").code == 0

    done = run_command("pull", "--source", source.url, "--table", "*", env=env)

    assert (done.code, source.declared["tables"]) == (0, drafted), done.output
