"""The engine's own tables, through Alembic."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
from alembic import command, op
from alembic.config import Config
from alembic.util import CommandError

from kdscdc.db.connection import Connection
from kdscdc.db.locks import MIGRATION, lock_key
from kdscdc.errors import KdscdcError


@contextmanager
def migrated(connection: Connection, *, keep: bool = True) -> Iterator[None]:
    """Bring the `cdc` schema to this release, in one transaction with the block. It closes the connection."""
    connection.autocommit = False
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: connection, poolclass=sqlalchemy.NullPool
    )
    with _drivers_errors(), engine.connect() as transaction:
        transaction.exec_driver_sql(f"select pg_advisory_xact_lock({lock_key(MIGRATION)})")
        transaction.exec_driver_sql("create schema if not exists cdc")
        config = Config(attributes={"connection": transaction})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise KdscdcError(f"A newer kdscdc has migrated this warehouse ({error}). Install that release.") from None
        yield
        if keep:
            transaction.commit()


@contextmanager
def _drivers_errors() -> Iterator[None]:
    """Raise the driver's own error, which callers know how to report, where SQLAlchemy has wrapped it."""
    try:
        yield
    except sqlalchemy.exc.DBAPIError as error:
        raise error.orig or error from None


def run_script(revision_file: str) -> None:
    """Run the SQL file that has a revision's own name."""
    script = Path(revision_file).with_suffix(".sql").read_text(encoding="utf-8")
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
