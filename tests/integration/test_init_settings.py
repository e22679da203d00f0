"""The time zone and the transport that `init --source` writes."""

import pytest

from tests.support.migrated_source import migrated_source


@pytest.fixture
def app(logical_postgres, tmp_path):
    with migrated_source(logical_postgres, tmp_path / "project") as migrated:
        yield migrated


@pytest.mark.parametrize("own", [None, "Europe/Berlin"])
def test_the_time_zone_is_the_databases_and_not_the_clients(app, own):
    [(of_server,)] = app.source.execute("select reset_val from pg_settings where name = 'TimeZone'")
    if own:
        app.run(f"alter database {app.source.name} set timezone = '{own}'")
        app.run(f"alter role {app.source.name} set timezone = 'Asia/Seoul'")

    done = app.init(env={"PGTZ": "Pacific/Chatham"})

    assert app.declared["timezone"] == (own or of_server.replace("Etc/", "").replace("GMT", "UTC"))
    assert "time zone" not in done.output


@pytest.mark.parametrize("setting", ["database {} set timezone = '<+03>-03'", "role {} set timezone = 'Asia/Seoul'"])
def test_a_time_zone_that_has_no_name_or_is_hidden_is_left_to_a_person(app, setting):
    app.run(f"alter {setting.format(app.source.name)}")

    assert "`timezone`" in app.init().output
    assert app.declared["timezone"] != "Asia/Seoul"


def test_a_slots_source_gets_a_publication_and_a_slot_and_nothing_of_debeziums(app):
    done = app.init("--transport", "postgres")
    app.run(app.beside("source.sql").read_text())

    assert app.declared["queues"] == {"log": {"transport": "postgres", "connection": "shop_source"}}
    assert "max_slot_wal_keep_size" in done.output
    assert [path.name for path in app.beside("").iterdir()] == ["source.sql"]
    assert app.source.execute("select tablename from pg_publication_tables order by 1").fetchall() == [
        ("accounts",),
        ("orders",),
    ]
    assert app.source.execute("select to_regclass('debezium_signal')").fetchall() == [(None,)]
    assert app.cli("check").code == 0


def test_a_pipeline_from_debezium_is_compared_with_its_source_too(app):
    assert "the connection shop_source" in " ".join(app.init().output.split())
    assert app.declared["source_connection"] == "shop_source"
