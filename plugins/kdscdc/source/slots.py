"""What the source says of a replication slot, and whether it may be streamed from."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.errors import KdscdcError
from kdscdc.source.connection import source_errors
from kdscdc.source.scanning.cutoff import ServerIdentity, identify

NEEDS_REPLICATION = (
    "The role needs REPLICATION: have an administrator run `alter role NAME replication`, or on RDS and Aurora "
    "`grant rds_replication to NAME`."
)
SET_WAL_LEVEL = (
    "Set it to logical, and restart the server. On RDS and Aurora that is rds.logical_replication, and on "
    "Cloud SQL cloudsql.logical_decoding."
)
_STANDBY_NAME = re.compile(r'"((?:[^"]|"")*)"|([^\s,()"]+)')
_sql = Statements(__file__)

SlotCondition = Literal["usable", "lost", "gone"]


@dataclass(frozen=True)
class SourceSlot:
    """A slot of the database that was asked, as it is now."""

    identity: ServerIdentity
    read_at: datetime
    condition: SlotCondition
    position: int | None
    """How far its reader has confirmed."""
    held_bytes: int | None
    """The log that the source keeps for it."""
    limit_bytes: int | None
    """`max_slot_wal_keep_size`, beyond which the source gives the slot up."""
    is_temporary: bool


def describe_loss(name: str, condition: SlotCondition) -> str:
    if condition == "lost":
        return f"Slot {name} is lost: the source has removed changes that it had not sent."
    return f"Slot {name} does not exist, so the source keeps no changes."


def read_slot(source: Connection, name: str) -> SourceSlot:
    identity = identify(source)
    with source_errors():
        [found] = source.execute(_sql("slot"), {"name": name})
    return SourceSlot(identity, *found)


def end_of_log(source: Connection) -> int:
    """How far a slot can send now.

    It also refuses to go on once the application's commits would wait for us, since that setting can change any time.
    """
    with source_errors():
        [(lsn, standbys, own_name)] = source.execute(_sql("end_of_log"))
    if matches_standbys(standbys, own_name):
        raise KdscdcError(
            f"The source's synchronous_standby_names matches {own_name}, so the application's commits could wait for "
            "kdscdc, which therefore does not stream. Let that setting name each real standby."
        )
    return int(lsn)


def matches_standbys(setting: str, application_name: str) -> bool:
    """Whether `synchronous_standby_names` would take a connection of this name for a standby."""
    names = {(quoted.replace('""', '"') or bare).lower() for quoted, bare in _STANDBY_NAME.findall(setting)}
    return not names.isdisjoint({"*", application_name.lower() or "walreceiver"})


def require_streaming(source: Connection, publication: str) -> None:
    """Raise unless streaming can work, and is harmless."""
    with source_errors():
        [(level, is_published)] = source.execute(
            "select current_setting('wal_level'), exists (select from pg_publication where pubname = %s)",
            (publication,),
        )
    if level != "logical":
        raise KdscdcError(f"The source's wal_level is {level}, so nothing can be streamed. {SET_WAL_LEVEL}")
    # PostgreSQL 18 would pass over every change, and only warn.
    if not is_published:
        raise KdscdcError(
            f"The source has no publication {publication}. `kdscdc check --source URL` shows how to make it."
        )
    end_of_log(source)
