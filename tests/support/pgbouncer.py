"""A real PgBouncer on loopback, in front of a test's PostgreSQL."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from kdscdc.local.service import Service
from kdscdc.local.state import kept_port
from tests.support.selection import missing_program

ACCOUNT = "nobody"


class PgBouncer:
    def __init__(self, database_url, port):
        self.url = psycopg.conninfo.make_conninfo(database_url, port=port)

    def admin(self, command):
        with psycopg.connect(self.url, dbname="pgbouncer", autocommit=True) as console:
            console.execute(command)


@contextmanager
def running_pgbouncer(database_url, **settings):
    binary = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not binary:
        missing_program("No PgBouncer to test against: put pgbouncer on PATH.")
    server = psycopg.conninfo.conninfo_to_dict(database_url)
    # It refuses to run as root, and another account may not get through pytest's folders or the checkout's.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        binary = shutil.copy(binary, folder)
        port = kept_port(folder / "port")
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": folder / "users",
            "admin_users": server["user"],
        } | settings
        lines = ["[databases]", f"* = host=127.0.0.1 port={server['port']}", "[pgbouncer]"]
        (folder / "ini").write_text("\n".join(lines + [f"{key} = {value}" for key, value in settings.items()]))
        (folder / "users").write_text(f'"{server["user"]}" "{server["password"]}"\n')
        as_account = {"user": ACCOUNT} if os.geteuid() == 0 else {}
        for path in (folder, folder / "ini", folder / "users") if as_account else ():
            shutil.chown(path, ACCOUNT)
        service = Service("PgBouncer", folder, "pgbouncer")
        try:
            service.start([binary, folder / "ini"], {}, **as_account)
            service.wait_until(lambda: f"listening on 127.0.0.1:{port}" in service.log.read_text())
            yield PgBouncer(database_url, port)
        finally:
            service.stop(grace=1)
