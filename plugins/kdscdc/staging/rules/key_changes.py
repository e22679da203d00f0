"""A primary key update is a delete and a create at one position. Either half may come first, so both are kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from kdscdc.db.bound_rows import bind_columns, bind_rows
from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.events.event import Event, TextKey, as_text
from kdscdc.events.position import Position

_sql = Statements(__file__)


@dataclass(frozen=True)
class KeyChange:
    old_key: TextKey
    new_key: TextKey
    position: Position
    inherited: tuple[str, ...]
    """The columns that were unavailable in the create."""


@dataclass
class _Halves:
    old_key: TextKey | None = None
    new_key: TextKey | None = None
    create_position: bytes | None = None
    inherited: list[str] | None = None


@dataclass(frozen=True)
class KeyChanges:
    """The key changes of one table and source database."""

    connection: Connection
    table: Table
    source_database: str

    def pair(self, events: Iterable[Event]) -> list[KeyChange]:
        """Store each event that may be a half, and return the key changes that are now whole."""
        columns = list(self.table.columns)
        pairs: dict[bytes, _Halves] = {}
        for event in events:
            if not ((event.op == "d" or event.gaps) and event.position and event.position.placed):
                continue
            if event.op == "d":
                pairs.setdefault(event.position.token, _Halves()).old_key = as_text(event.key)
            elif event.starts_a_key and event.inheritable and not event.position.in_binlog:
                halves = pairs.setdefault(event.position.token, _Halves())
                halves.new_key, halves.create_position = as_text(event.key), event.position.pack()
                halves.inherited = [columns[index] for index in event.inheritable]
        rows = [(token, *vars(halves).values()) for token, halves in pairs.items()]
        return self._whole(_sql("pair"), bind_rows("p", rows)) if rows else []

    def leaving(self, keys: Sequence[TextKey]) -> list[KeyChange]:
        """The whole key changes that lead away from these keys."""
        return self._whole(_sql("leaving"), bind_columns("k", [keys])) if keys else []

    def at(self, token: bytes) -> list[KeyChange]:
        return self._whole(
            "select old_key, new_key, create_position, inherited from cdc.key_changes where token = %(token)s "
            "and staging_table = %(table)s and source_database = %(source_database)s",
            {"token": token},
        )

    def deleted_at(self, tokens: Sequence[bytes]) -> dict[bytes, TextKey]:
        """The key that was deleted at each of these tokens, where one was."""
        found = self.connection.execute(
            "select token, old_key from cdc.key_changes "
            "where token = any(%s) and staging_table = %s and source_database = %s and old_key is not null",
            (list(tokens), self.table.staging, self.source_database),
        )
        return {token: tuple(old_key) for token, old_key in found}

    def deletes_of(self, key: TextKey) -> list[bytes]:
        """The tokens at which this key was deleted."""
        found = self.connection.execute(
            "select token from cdc.key_changes where old_key = %s and staging_table = %s and source_database = %s",
            (list(key), self.table.staging, self.source_database),
        )
        return [token for (token,) in found]

    def _whole(self, statement: str, parameters: dict[str, Any]) -> list[KeyChange]:
        place = {"table": self.table.staging, "source_database": self.source_database}
        return [
            KeyChange(tuple(old), tuple(new), Position.unpack(position), tuple(inherited))
            for old, new, position, inherited in self.connection.execute(statement, place | parameters)
            if old and new
        ]


def forget_table(warehouse: Warehouse, table: Table) -> None:
    warehouse.execute("delete from cdc.key_changes where staging_table = %(table)s", table=table.staging)


def prune(warehouse: Warehouse, cutoff: date) -> None:
    """A delete that no create has joined by now was a plain one."""
    warehouse.execute(
        "delete from cdc.key_changes "
        "where new_key is null and seen_at < %(cutoff)s and staging_table = any(%(tables)s)",
        cutoff=cutoff,
        tables=[table.staging for table in warehouse.pipeline.tables.values()],
    )
