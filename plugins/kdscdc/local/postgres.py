"""A private PostgreSQL cluster on loopback."""

import os
import pwd
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg import sql

from kdscdc.db.locales import create_database
from kdscdc.errors import KdscdcError
from kdscdc.events.collations import Collation
from kdscdc.local.postgres_binaries import OLDEST_VERSION, installed_servers
from kdscdc.local.service import Service
from kdscdc.local.state import LOOPBACK, claimed_folder, kept_port, kept_secret, write_private

SUPERUSER = "kdscdc"
DEFAULTS = {"max_connections": "200", "shared_buffers": "256MB", "timezone": "UTC", "log_timezone": "UTC"}
NOT_DURABLE = {"fsync": "off", "full_page_writes": "off"}
PRIVATE = {"listen_addresses": LOOPBACK, "unix_socket_directories": ""}


def postgres_service(directory: Path) -> Service:
    # SIGINT is PostgreSQL's fast shutdown. SIGTERM would wait for every client to leave.
    return Service("PostgreSQL", directory, "postgres", stop_signal=signal.SIGINT)


class PostgresServer:
    """A running cluster. `running_postgres` makes one."""

    def __init__(self, directory: Path, options: Mapping[str, str]) -> None:
        self._cluster = directory / "cluster"
        self._options = options
        self._account = _unprivileged_account()
        self._binaries = _binaries_for(self._cluster / "data")
        self._password = kept_secret(directory / "password")
        self.service = postgres_service(directory)
        self.service.stop()  # A killed run's server would still hold the port.
        self.port = kept_port(directory / "port")

    def url(self, database: str) -> str:
        url = f"postgresql://{SUPERUSER}:{self._password}@{LOOPBACK}:{self.port}/{quote(database, safe='')}"
        # libpq takes what a URL leaves out from the user's variables, which are meant for another server.
        if os.environ.keys() & {"PGHOSTADDR", "PGSERVICE", "PGSSLMODE", "PGCHANNELBINDING"}:
            url += f"?hostaddr={LOOPBACK}&sslmode=disable&channel_binding=disable"
        return url

    def create_database(self, name: str, template: str | None = None, like: Collation | None = None) -> str:
        """Create the database unless it exists, and return its URL. Its locale is C, or the nearest to `like`."""
        statement = sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(
            sql.Identifier(name), sql.Identifier(template or "template0")
        )
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
                with suppress(psycopg.errors.DuplicateDatabase, psycopg.errors.UniqueViolation):
                    create_database(connection, statement.as_string(), like)
        return self.url(name)

    def drop_database(self, name: str) -> None:
        """Drop the database if it exists, ending its sessions."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))

    def restart(self, immediate: bool) -> None:
        """Stop and start on the same port. An immediate stop skips the checkpoint, as a crash does."""
        self.service.stop(by=signal.SIGQUIT if immediate else signal.SIGINT)
        self.start()

    def start(self) -> None:
        if not (self._cluster / "data").exists():
            self._initialize()
        options = {**self._options, **PRIVATE, "port": str(self.port)}
        with self._as_owner() as (cluster, popen):
            arguments = [f"--{name}={value}" for name, value in options.items()]
            self.service.start([self._binaries / "postgres", "-D", cluster / "data", *arguments], **popen)
        self.service.wait_until(self._accepts_connections)

    def _initialize(self) -> None:
        """Build the cluster under another name, so that an interrupted initdb leaves nothing that looks whole."""
        initdb = Service("PostgreSQL's initdb", self._cluster.parent, "initdb")
        initdb.stop()
        shutil.rmtree(self._cluster, ignore_errors=True)
        self._cluster.mkdir(mode=0o700)
        password = self._cluster / "password"
        write_private(password, self._password)
        if self._account:
            for path in (self._cluster, password):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)
        with self._as_owner() as (cluster, popen):
            arguments = [f"--pgdata={cluster / 'draft'}", f"--pwfile={cluster / 'password'}", f"--username={SUPERUSER}"]
            arguments += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
            arguments += ["--no-sync"] if self._options.get("fsync") == "off" else []
            initdb.run([self._binaries / "initdb", *arguments], **popen)
        password.unlink()
        (self._cluster / "draft").rename(self._cluster / "data")

    @contextmanager
    def _as_owner(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """The cluster's path as its owner reaches it, and the arguments that start a program as that owner."""
        popen: dict[str, Any] = {"env": {"PATH": os.defpath, "LC_ALL": "C"}, "cwd": "/"}
        path = self._cluster
        with ExitStack() as cleanup:
            if self._account:
                popen |= {"user": self._account.pw_uid, "group": self._account.pw_gid, "extra_groups": []}
                if Path("/proc/self/fd").is_dir():
                    # The account may not be allowed through root's folders. An inherited descriptor leads past them.
                    descriptor = os.open(self._cluster, os.O_RDONLY | os.O_DIRECTORY)
                    cleanup.callback(os.close, descriptor)
                    popen["pass_fds"] = [descriptor]
                    path = Path(f"/proc/self/fd/{descriptor}")
            try:
                yield path, popen
            except PermissionError as error:
                raise KdscdcError(
                    f"PostgreSQL in {self._binaries} cannot be started: {error}. It never runs as root, "
                    "so install it where any account can run it (`make postgres`), or work as a plain user."
                ) from None

    def _accepts_connections(self) -> bool:
        try:
            psycopg.connect(self.url("postgres"), connect_timeout=5).close()
        except psycopg.OperationalError as error:
            if "password authentication failed" in str(error):
                raise KdscdcError(
                    f"PostgreSQL refuses the password in {self._cluster.parent / 'password'}. "
                    f"Restore that file, or delete {self._cluster.parent} to start again with no data."
                ) from None
            return False
        return True


@contextmanager
def running_postgres(
    directory: Path, *, durable: bool = True, options: Mapping[str, str] | None = None
) -> Iterator[PostgresServer]:
    """Run the cluster in `directory`, creating it on first use. `options` are server settings."""
    with claimed_folder(directory, "PostgreSQL") as folder:
        server = PostgresServer(folder, {**DEFAULTS, **({} if durable else NOT_DURABLE), **(options or {})})
        try:
            server.start()
            yield server
        finally:
            server.service.stop()


def _unprivileged_account() -> pwd.struct_passwd | None:
    """Whom to run the server as, when this process is root's."""
    if os.geteuid() != 0:
        return None
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise KdscdcError(
        "PostgreSQL refuses to run as root, and there is no account 'postgres' or 'nobody'. Work as a plain user."
    )


def _binaries_for(data: Path) -> Path:
    """The version that wrote the data, or the newest for a new cluster."""
    servers = installed_servers()
    if not servers:
        raise KdscdcError(
            f"No PostgreSQL server of version {OLDEST_VERSION} or newer is installed. "
            "Run `make postgres` in a checkout, or install one and put its `initdb` and `postgres` on PATH."
        )
    try:
        version = int((data / "PG_VERSION").read_text())
    except FileNotFoundError:
        version = max(servers)
    except PermissionError:
        raise KdscdcError(
            f"{data} belongs to another account. Run as the user who made it, or set KDSCDC_STATE_DIR to a new folder."
        ) from None
    if version not in servers:
        raise KdscdcError(
            f"{data} was written by PostgreSQL {version}, which is not installed. "
            "Install that version, or set KDSCDC_STATE_DIR to a new folder."
        )
    return servers[version]
