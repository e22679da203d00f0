import socket
import stat

import psycopg
import pytest

from kdscdc.errors import KdscdcError
from kdscdc.local import postgres_binaries
from kdscdc.local.postgres import running_postgres


def value(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def execute(url, statement):
    with psycopg.connect(url) as connection:
        connection.execute(statement)


def test_server_is_reachable_only_on_loopback_with_its_password(database_url):
    assert value(database_url, "SHOW listen_addresses") == "127.0.0.1"
    assert value(database_url, "SHOW unix_socket_directories") == ""
    assert value(database_url, "SHOW server_encoding") == "UTF8"
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(database_url, password="wrong")


def test_database_is_created_once_from_its_template(postgres):
    execute(postgres.create_database("a template"), "CREATE TABLE t AS SELECT 1 AS n")
    execute(postgres.create_database("a/copy", template="a template"), "UPDATE t SET n = n + 1")
    assert value(postgres.create_database("a/copy", template="a template"), "SELECT n FROM t") == 2


def test_data_outlives_a_crash_a_stop_and_a_taken_port_under_a_private_folder(tmp_path):
    home = tmp_path / "my home"
    home.mkdir(mode=0o700)
    with running_postgres(home / "db", durable=False, options={"work_mem": "7MB"}) as first:
        url = first.create_database("kept")
        execute(url, "CREATE TABLE t AS SELECT 1 AS n")
        first.restart(immediate=True)
        assert value(url, "SELECT n FROM t") == 1
        assert value(url, "SHOW work_mem") == "7MB"
        with pytest.raises(KdscdcError, match="already running"), running_postgres(home / "db"):
            pass
    with running_postgres(home / "db") as second:
        assert second.url("kept") == url
        assert value(url, "SHOW fsync") == "on"
    with socket.create_server(("127.0.0.1", first.port)), running_postgres(home / "db") as third:
        assert value(third.url("kept"), "SELECT n FROM t") == 1
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert stat.S_IMODE((home / "db" / "password").stat().st_mode) == 0o600


def test_bad_option_is_reported_with_the_log(tmp_path):
    with (
        pytest.raises(KdscdcError, match=r"(?s)postgres\.log.*no_such_option"),
        running_postgres(tmp_path, durable=False, options={"no_such_option": "1"}),
    ):
        pass


def test_too_old_a_server_counts_as_none(tmp_path, monkeypatch):
    for name in ("initdb", "postgres"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 14.9'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(postgres_binaries, "PACKAGE_FOLDERS", ())
    with pytest.raises(KdscdcError, match=r"15 or newer.*make postgres"), running_postgres(tmp_path / "db"):
        pass
