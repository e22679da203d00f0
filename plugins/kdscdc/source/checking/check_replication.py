"""The source's log and slot, and what else the connector meets on its server."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from psycopg import sql
from psycopg.rows import dict_row

from kdscdc.db.statements import Statements
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.source.catalog import Catalog
from kdscdc.source.checking.findings import (
    DEBEZIUM_PUBLICATION,
    DEBEZIUM_SLOT,
    MEND_ROWS,
    Finding,
    at_source,
    chosen_name,
)
from kdscdc.source.connection import source_errors
from kdscdc.source.slots import SET_WAL_LEVEL, matches_standbys

FAR_BEHIND_BYTES = 2**30
WAITS_FOR_THE_CONNECTOR = """current_setting('synchronous_standby_names') ~* '[*]|"Debezium Streaming"'"""
"""A condition in SQL: the server would take the connector for a synchronous standby."""
SLOT_READS_ON = "No write to its tables has fallen between the start of its slot and this publication."
"""The comment on a publication that was made before its slot, or replaced in one transaction."""
_sql = Statements(__file__)


class _SlotReader(NamedTuple):
    """Who reads the slot, as findings speak of it."""

    name: str
    stop: str
    after_renewal: str
    when_slow: str
    when_absent: str


_CONNECTOR = _SlotReader(
    "the connector",
    "Stop the connector",
    f"That needs a role with REPLICATION. Start the connector without its stored offsets. {MEND_ROWS}",
    "Set the connector's heartbeat.interval.ms and heartbeat.action.query, and look at its log.",
    "Start the connector: none is reading it.",
)


def _reader_of(pipeline: Pipeline) -> _SlotReader:
    if not pipeline.file.slot_queue:
        return _CONNECTOR
    run = f"See that {pipeline.live_dag_id} runs, and look at the log of its task `land`."
    renewed = f"That needs a role with REPLICATION. {MEND_ROWS}"
    return _SlotReader("the pipeline", f"Pause {pipeline.live_dag_id}", renewed, run, run)


def check_replication(catalog: Catalog, pipeline: Pipeline) -> Iterator[Finding]:
    with source_errors(), catalog.connection.cursor(row_factory=dict_row) as cursor:
        [server] = cursor.execute(
            "select current_setting('wal_level') as level, pg_is_in_recovery() as is_standby, "
            f"{WAITS_FOR_THE_CONNECTOR} as waits, current_setting('synchronous_standby_names') as standbys, "
            "current_setting('application_name') as own_name, "
            "current_setting('max_slot_wal_keep_size') = '-1' as keeps_any_log"
        )
        slots = {row["name"]: row for row in cursor.execute(_sql("slots"))}
        without_labels = [row["name"] for row in cursor.execute(_sql("enums_without_labels"))]
    is_ours = bool(pipeline.file.slot_queue)
    for kind in () if is_ours else without_labels:
        problem = "It is a domain over an enum, or an empty enum. Debezium 3.6 does not start in a database with one."
        remedy = "Give its columns the enum itself, and drop it. Or use a Debezium that starts."
        yield Finding(f"Type {kind}", problem, remedy, is_error=False)
    if is_ours:
        yield from _check_server_for_slot(server)
    elif server["waits"]:
        problem = "It matches the connector, so the application's commits can wait for the connector."
        yield Finding("synchronous_standby_names", problem, "Let that setting name each real standby.")

    name = chosen_name(pipeline.file.replication_slot, slots, DEBEZIUM_SLOT)
    if server["level"] != "logical" and not server["is_standby"]:
        yield Finding("wal_level", "Nothing can be streamed.", SET_WAL_LEVEL)
    elif name not in slots and server["is_standby"]:
        problem = "This server is a standby, which does not show the primary's slots."
        yield Finding(f"Slot {name}", problem, "Check the primary.", is_error=False)
    elif outrun := _older_than_publication(catalog, pipeline, slots.get(name)):
        yield outrun
    else:
        can_fail_over = catalog.has_failover_slots and not server["is_standby"]
        yield from _check_slot(name, slots.get(name), can_fail_over, _reader_of(pipeline))


def _check_server_for_slot(server: dict[str, Any]) -> Iterator[Finding]:
    if matches_standbys(server["standbys"], server["own_name"]):
        problem = "It matches kdscdc, which does not stream while the application's commits could wait for it."
        yield Finding("synchronous_standby_names", problem, "Let that setting name each real standby.")
    if server["keeps_any_log"]:
        problem = "It sets no limit, so the slot fills the source's disk if Airflow stays stopped."
        remedy = "Set it to what that disk can spare, such as 20GB. A slot that passes the limit is made anew."
        yield Finding("max_slot_wal_keep_size", problem, remedy, is_error=False)


def slot_creation(name: str, can_fail_over: bool) -> str:
    """The call that makes a slot."""
    failover = ", failover => true" if can_fail_over else ""
    return f"pg_create_logical_replication_slot({sql.Literal(name).as_string()}, 'pgoutput'{failover})"


def slot_renewal(catalog: Catalog, pipeline: Pipeline, *first: str) -> str:
    """The remedy that runs some statements, and then makes the pipeline's slot again if it has one."""
    with source_errors():
        slots = [name for name, *_ in catalog.connection.execute(_sql("slots"))]
    name = chosen_name(pipeline.file.replication_slot, slots, DEBEZIUM_SLOT)
    if name not in slots:
        return at_source(*first, then=MEND_ROWS)
    doubt = "" if pipeline.file.replication_slot else f"See that slot {name} is this pipeline's. "
    reader, statements = _reader_of(pipeline), (*first, *_remaking(name, catalog.has_failover_slots))
    return f"{doubt}{reader.stop}. {at_source(*statements, then=reader.after_renewal)}"


def _remaking(name: str, can_fail_over: bool) -> tuple[str, str]:
    drop = f"select pg_drop_replication_slot({sql.Literal(name).as_string()});"
    return drop, f"select {slot_creation(name, can_fail_over)};"


def _older_than_publication(catalog: Catalog, pipeline: Pipeline, slot: dict[str, Any] | None) -> Finding | None:
    """A finding if nothing reads the slot, and it has not got past the publication's creation.

    A new slot takes over the horizon of any other, so beside another it is only a warning.
    """
    if not slot or slot["active"] or slot["is_lost"]:
        return None
    with source_errors():
        names = [name for (name,) in catalog.connection.execute("select pubname from pg_publication")]
        publication = chosen_name(pipeline.file.publication, names, DEBEZIUM_PUBLICATION)
        wanted = {"slot": slot["name"], "publication": publication, "replaced": SLOT_READS_ON}
        found = catalog.connection.execute(_sql("older_than_publication"), wanted).fetchone()
    if not found:
        return None
    [is_beside_another] = found
    problem = f"It seems older than publication {publication}, and cannot send a write from before that was made."
    remedy = (
        f"If {_reader_of(pipeline).name} starts and reads on, this ends by itself. If it fails with "
        f"`publication does not exist`, make the slot again. {slot_renewal(catalog, pipeline)}"
    )
    return Finding(f"Slot {slot['name']}", problem, remedy, is_error=not is_beside_another)


def _check_slot(name: str, slot: dict[str, Any] | None, can_fail_over: bool, reader: _SlotReader) -> Iterator[Finding]:
    subject, (drop, create) = f"Slot {name}", _remaking(name, can_fail_over)
    if not slot:
        remedy = f"{at_source(create, then=reader.after_renewal)} Or name yours in `replication_slot`."
        yield Finding(subject, f"It does not exist, so the source keeps no changes for {reader.name}.", remedy)
    elif slot["is_lost"]:
        remedy = at_source(drop, create, then=reader.after_renewal)
        yield Finding(subject, f"The source has removed changes that {reader.name} had not read.", remedy)
    elif slot["behind"] > FAR_BEHIND_BYTES or slot["is_at_risk"]:
        yield Finding(
            subject,
            f"It is {slot['behind'] // 2**20:,} MiB behind. That log fills the source's disk, or is removed unread.",
            reader.when_slow if slot["active"] else reader.when_absent,
            is_error=False,
        )
    elif can_fail_over and not (slot["fails_over"] or slot["temporary"]):
        remedy = (
            f"{reader.stop} for a moment. Connect as its role, with replication=database in the URL, and run: "
            f"ALTER_REPLICATION_SLOT {name} (FAILOVER true)"
        )
        yield Finding(subject, "It would not survive a failover.", remedy, is_error=False)
