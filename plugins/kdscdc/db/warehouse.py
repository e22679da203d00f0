"""What nearly every step works on: one pipeline's part of the warehouse."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import psycopg

from kdscdc.db import locks
from kdscdc.db.connection import Connection, in_time_zone
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.redshift import RedshiftFile
from kdscdc.declarations.times import UTC


class Clients(Protocol):
    """Opens the services that a target's YAML names."""

    def redshift(self, declared: RedshiftFile) -> Any:
        """A connection of `redshift_connector`."""

    def s3(self, declared: RedshiftFile) -> Any:
        """A client of boto3."""


@dataclass(frozen=True)
class Warehouse:
    connection: Connection
    pipeline: Pipeline
    clients: Clients | None = None
    """A task has them from Airflow. With None, they come from the settings."""

    def execute(self, statement: str, **parameters: Any) -> psycopg.Cursor[Any]:
        """Run a statement, with the pipeline's name bound as `pipeline`."""
        return self.connection.execute(statement, {"pipeline": self.pipeline.name} | parameters)

    @contextmanager
    def pipeline_transaction(self, wait: float | None = None, *, shared: bool = False) -> Iterator[None]:
        """The transaction for any write to the pipeline's staging, relations, routes or mappings.

        Only the connections of one load take it `shared`. They write different keys of one table.
        """
        connection, lock = self.connection, locks.pipeline_lock(self.pipeline.name)
        with in_time_zone(connection, UTC), locks.locked_transaction(connection, lock, wait, shared=shared):
            yield

    def schemas_sharing(self, source_database: str) -> list[str]:
        """The source databases, one for each customer's schema, whose common tables are in this one."""
        found = self.execute(
            "select source_database from cdc.sources where pipeline = %(pipeline)s and common_database = %(common)s "
            "order by 1",
            common=source_database,
        )
        return [name for (name,) in found]

    def source_databases(self) -> list[str]:
        """The source databases that have sent an event."""
        found = self.execute("select source_database from cdc.sources where pipeline = %(pipeline)s order by 1")
        return [source_database for (source_database,) in found]
