"""What is known of a pipeline's replication slot: how far it has been landed, and how much log it holds.

A slot has *skipped* if changes have passed it that were not landed: it was lost or dropped, or someone else read it.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import psycopg

from kdscdc.db.connection import Connection, describe
from kdscdc.db.locks import Lock, locked
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.errors import KdscdcError
from kdscdc.events.position import as_microseconds
from kdscdc.source.checking.check_replication import slot_creation
from kdscdc.source.checking.facts import Facts
from kdscdc.source.slots import NEEDS_REPLICATION, SlotCondition, SourceSlot, read_slot

logger = logging.getLogger(__name__)

_FAILOVER_SLOTS_FROM = 170000
_sql = Statements(__file__)


class UnusableSlotError(KdscdcError):
    """The slot is lost or gone. Its recorded state says so, for as long as that lasts."""


@dataclass(frozen=True)
class SlotState:
    """The pipeline's slot, as it was last seen."""

    name: str
    condition: SlotCondition
    held_bytes: int | None
    limit_bytes: int | None
    seen_at: datetime
    skipped_at: datetime | None
    """When it was last found to have skipped, by the source's clock."""
    position: int | None
    """How far its changes have landed. None unless it is a lasting slot that has been seen."""
    database: str
    server: str

    @property
    def holding(self) -> str:
        """A sentence on how much log it holds."""
        if self.held_bytes is None:
            return f"Slot {self.name} holds no log."
        limit = "" if self.limit_bytes is None else f", of at most {self.limit_bytes / 2**20:,.0f} MiB"
        return f"Slot {self.name} holds {self.held_bytes / 2**20:,.0f} MiB of the source's log{limit}."

    def has_skipped_since(self, facts: Facts) -> bool:
        """Whether changes may be missing from a table that was last compared with these facts."""
        return bool(
            self.skipped_at and facts.server == self.server and as_microseconds(self.skipped_at) > facts.read_at
        )

    def is_of(self, found: SourceSlot) -> bool:
        """Whether that is the database which had the slot, on its server or on a standby that took over."""
        return (self.database, self.server) == (found.identity.database, found.identity.server)


def reading_lock(warehouse: Warehouse) -> Lock:
    return Lock(f"slot {warehouse.pipeline.name}")


def slot_state(warehouse: Warehouse) -> SlotState | None:
    file = warehouse.pipeline.file
    if not file.slot_queue:
        return None
    found = warehouse.execute(
        "select name, condition, held_bytes, limit_bytes, seen_at, skipped_at, landed_lsn, database, server "
        "from cdc.slots where pipeline = %(pipeline)s and name = %(name)s",
        name=file.replication_slot,
    ).fetchone()
    return SlotState(*found) if found else None


def look_at_slot(warehouse: Warehouse, source: Connection) -> SourceSlot:
    """Read the slot's state, and record it, unless this is a standby, or another database than the one that had it."""
    found = read_slot(source, str(warehouse.pipeline.file.replication_slot))
    is_ours = known.is_of(found) if (known := slot_state(warehouse)) else found.condition != "gone"
    if is_ours and not found.identity.is_standby:
        record(warehouse, found)
    return found


def record(warehouse: Warehouse, found: SourceSlot) -> None:
    warehouse.execute(
        _sql("record"),
        name=warehouse.pipeline.file.replication_slot,
        database=found.identity.database,
        server=found.identity.server,
        condition=found.condition,
        read_at=found.read_at,
        position=None if found.is_temporary else found.position,
        is_temporary=found.is_temporary,
        held_bytes=found.held_bytes,
        limit_bytes=found.limit_bytes,
    )


def record_size(warehouse: Warehouse, found: SourceSlot) -> None:
    warehouse.execute(
        "update cdc.slots set held_bytes = %(held)s, limit_bytes = %(limit)s, seen_at = now() "
        "where pipeline = %(pipeline)s",
        held=found.held_bytes,
        limit=found.limit_bytes,
    )


def advance(warehouse: Warehouse, position: int) -> None:
    warehouse.execute(
        "update cdc.slots set landed_lsn = %(position)s where pipeline = %(pipeline)s and landed_lsn is not null",
        position=position,
    )


def forget_position(warehouse: Warehouse) -> None:
    """Forget how far a slot has landed, once the pipeline has left it. Debezium may then read it."""
    warehouse.execute("update cdc.slots set landed_lsn = null, skipped_at = null where pipeline = %(pipeline)s")


def renew_slot(warehouse: Warehouse, source: Connection, confirm: Callable[[], None] | None = None) -> None:
    """Make the slot anew if it is lost or gone, unless `confirm` raises. The rows must then be compared.

    It makes none where the pipeline never had one, since a slot that nobody reads fills the source's disk.
    """
    if not warehouse.pipeline.file.slot_queue:
        return
    with locked(warehouse.connection, Lock(f"renewing {warehouse.pipeline.name}")):
        found, known = look_at_slot(warehouse, source), slot_state(warehouse)
        if found.condition == "usable" or found.identity.is_standby or not (known and known.is_of(found)):
            return
        if found.condition == "lost" or known.position is not None:
            if confirm:
                confirm()
            _make_anew(source, known.name, found.condition)
            look_at_slot(warehouse, source)


def _make_anew(source: Connection, name: str, condition: SlotCondition) -> None:
    try:
        if condition == "lost":
            source.execute("select pg_drop_replication_slot(%s)", (name,))
        source.execute(f"select {slot_creation(name, source.info.server_version >= _FAILOVER_SLOTS_FROM)}")
    except psycopg.Error as error:
        advice = NEEDS_REPLICATION if isinstance(error, psycopg.errors.InsufficientPrivilege) else ""
        raise KdscdcError(f"Slot {name} cannot be made anew: {describe(error)}. {advice}".strip()) from None
    logger.warning("Slot %s was %s, and has been made anew.", name, condition)
