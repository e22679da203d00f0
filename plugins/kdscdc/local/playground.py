"""An empty PostgreSQL with a logical log, to try kdscdc on. It runs on after the command that starts it."""

from contextlib import suppress
from pathlib import Path

import psycopg

from kdscdc.local.postgres import DEFAULTS, PostgresServer
from kdscdc.local.state import claimed_folder, write_private

PLAYGROUND = "playground"
"""Its folder, in the state folder."""
_OPTIONS = {**DEFAULTS, "wal_level": "logical", "shared_buffers": "64MB"}


def start_playground(directory: Path) -> str:
    """Start the server unless it runs, and return the URL of its database."""
    with claimed_folder(directory, "The playground") as folder:
        with suppress(FileNotFoundError, psycopg.OperationalError):
            psycopg.connect(url := (folder / "url").read_text(), connect_timeout=5).close()
            return url
        server = PostgresServer(folder, _OPTIONS)
        server.start()
        write_private(folder / "url", url := server.create_database("shop"))
        return url


def stop_playground(directory: Path) -> None:
    if directory.is_dir():
        with claimed_folder(directory, "The playground") as folder:
            PostgresServer(folder, _OPTIONS).service.stop()
