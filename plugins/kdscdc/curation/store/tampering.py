"""What users did to a target's table that keeps rows from being written, so that its SELECT is not blamed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import psycopg
from psycopg.pq import TransactionStatus

from kdscdc.curation.store.registry import TargetLayout
from kdscdc.curation.writing.guard import NULL_VALUE, RowError
from kdscdc.db.connection import Connection
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError

_OF_THE_TABLE = "the table's "
"""How a stored cause starts if it names an object, and no failure of the SELECT."""
_BAD_VALUE = "22"
_sql = Statements(__file__)


@dataclass(frozen=True)
class Tampered:
    """How a target's table differs from the one that was made for it."""

    target: str
    is_dropped: bool
    columns: dict[str, str | None]
    """The type that each altered column has now, or None if it is gone."""

    def __str__(self) -> str:
        if self.is_dropped:
            return f"The table of target {self.target} was dropped. If it was only renamed, rename it back."
        changes = (
            f"column {column} was given the type {kind}" if kind else f"column {column} was dropped or renamed"
            for column, kind in self.columns.items()
        )
        return f"In the table of target {self.target}, {' and '.join(changes)}."


def tampered_tables(connection: Connection, targets: Sequence[str]) -> dict[str, Tampered]:
    """By name, those of the targets whose table is gone, or has lost a column or its type."""
    return {row[0]: Tampered(*row) for row in connection.execute(_sql("altered"), {"targets": list(targets)})}


@contextmanager
def naming_tampering(connection: Connection, target: Target) -> Iterator[None]:
    """If a statement inside fails for a missing table or column, or for a type, say what became of the target's."""
    try:
        yield
    except psycopg.ProgrammingError:
        if connection.info.transaction_status == TransactionStatus.IDLE:
            for found in tampered_tables(connection, [target.name, *target.upstream]).values():
                raise KdscdcError(f"{found} Run `kdscdc db upgrade`, which restores it.") from None
        raise


def layout_as_it_stands(connection: Connection, target: str, layout: TargetLayout) -> TargetLayout:
    """The target's registered layout, with its columns as they are in its table now."""
    if not (found := tampered_tables(connection, [target]).get(target)):
        return layout
    # One of the engine's own columns is in no layout. Listing it makes this one differ.
    own = {column: "dropped" for column in found.columns if column not in layout.types}
    columns = layout.types | found.columns | own
    return msgspec.structs.replace(layout, columns=tuple((column, kind) for column, kind in columns.items() if kind))


def blamed(connection: Connection, target: Target, error: RowError) -> str:
    """Why a row cannot be written: an object that a user put on the table, or else the error itself."""
    if error.state == NULL_VALUE and error.table and error.column not in (*target.key, "tenant_id"):
        return f"{_OF_THE_TABLE}NOT NULL on column {error.column}"
    if error.constraint or error.functions:
        known = {"table": name("curated", target.name), "index": error.constraint, "functions": list(error.functions)}
        for (thing,) in connection.execute(_sql("refusing"), known):
            return _OF_THE_TABLE + str(thing)
    if error.state.startswith(_BAD_VALUE) and (found := tampered_tables(connection, [target.name]).get(target.name)):
        return f"{_OF_THE_TABLE}altered column {' or '.join(found.columns)}"
    return str(error)


def is_of_the_table(cause: str) -> bool:
    """Whether a cause that `blamed` gave names a user's object."""
    return cause.startswith(_OF_THE_TABLE)


def failure_of(cause: str, select: str = "its SELECT") -> str:
    """A cause that `blamed` gave, as a clause."""
    return f"{cause} refuses a row" if is_of_the_table(cause) else f"{select} fails with {cause}"
