"""The figures that say how a pipeline is doing."""

from dataclasses import dataclass
from datetime import datetime

from kdscdc.curation.refreshing.known_drift import KnownDrift, known_drift
from kdscdc.curation.store import steps
from kdscdc.curation.store.registry import registration
from kdscdc.curation.writing.journal import last_error
from kdscdc.db.read_only import read_only
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.inspection import quarantine, unresolved
from kdscdc.inspection.flawed_rows import Flawed, hidden_rows, rows_lacking_values
from kdscdc.inspection.unresolved import Unresolved
from kdscdc.intake.slot_states import SlotState, slot_state
from kdscdc.publishing.destination import Backlog
from kdscdc.publishing.destinations import destination_of
from kdscdc.routing.sweeps import Unfinished, unfinished
from kdscdc.staging.evidence.proofs import Proof, stored_proofs
from kdscdc.staging.evidence.source_findings import FailedLooks, StoredFinding, failed_looks, stored_findings
from kdscdc.staging.evidence.unconfirmed import Unconfirmed, unconfirmed_rows
from kdscdc.staging.evidence.watched_tables import SuspectTable, last_look, suspect_tables
from kdscdc.staging.records import unknown_columns

_NAMED_ROWS = 10
_sql = Statements(__file__)


@dataclass(frozen=True)
class TargetStatus:
    """One target's figures. A target's backlog is its pending sets and its deferred scopes."""

    backlog_sets: int
    backlog_keys: int
    backlog_seconds: float
    last_success: datetime | None
    keys_in_last_day: int
    rows_written_last_day: int
    update_seconds: float | None
    """The median time of the last day's updates."""
    stale_seconds: float | None
    set_aside: int
    error: str | None
    steps_bytes: int
    """What its steps store, if it has any."""
    steps_failure: str | None
    documents: Backlog | None
    redshift: Backlog | None

    @property
    def cost(self) -> str:
        """What an update takes, and what its steps store."""
        time = [] if self.update_seconds is None else [f"{self.update_seconds * 1000:,.0f} ms"]
        return ", ".join([*time, *([f"steps of {self.steps_bytes / 1e6:,.1f} MB"] if self.steps_bytes else [])])

    @property
    def published(self) -> Backlog | None:
        """The backlog of its destination, whichever that is."""
        return self.documents or self.redshift


@dataclass(frozen=True)
class Status:
    last_landed_at: datetime | None
    source_lag_seconds: float | None
    """From the newest change at the source to its staging, in the last batch."""
    slot: SlotState | None
    """None unless the pipeline reads a replication slot, and that has been seen."""
    unstaged_messages: int
    unstaged_seconds: float
    targets: dict[str, TargetStatus]
    known_drift: list[KnownDrift]
    unresolved: list[Unresolved]
    quarantine: dict[str, int]
    hidden: list[Flawed]
    incomplete: list[Flawed]
    """Live rows that lack the value of a column."""
    unknown_columns: list[str]
    proofs: list[Proof]
    """For each table that has been compared with the source."""
    suspect_tables: list[SuspectTable]
    source_findings: list[StoredFinding]
    looked_at: datetime | None
    """When the source's catalog was last looked at, for changes that send no event."""
    failed_looks: FailedLooks | None
    has_source_connection: bool
    unconfirmed: list[Unconfirmed]
    sweeps: list[Unfinished]
    has_run: bool
    """Whether a queue was ever read, or anything landed or was compared with the source."""

    @property
    def lag_seconds(self) -> float:
        """The age of the oldest work that has landed and is not done."""
        waiting = (each.published.waiting_seconds for each in self.targets.values() if each.published)
        behind = (*(each.backlog_seconds for each in self.targets.values()), *(each.seconds for each in self.sweeps))
        return max([self.unstaged_seconds, *behind, *waiting])

    @property
    def tenant_unresolved(self) -> int:
        return sum(each.rows for each in self.unresolved)

    def proved_at(self, table: str) -> datetime | None:
        """When the table last equalled the source, in each source database that it has been compared with."""
        times = [each.proved_at for each in self.proofs if each.table == table]
        return min(filter(None, times)) if times and all(times) else None

    def differing(self, table: str) -> int:
        return sum(each.differing for each in self.proofs if each.table == table)

    @property
    def quarantined(self) -> int:
        return sum(self.quarantine.values())


def read_status(warehouse: Warehouse) -> Status:
    with read_only(warehouse.connection):
        return _read_status(warehouse)


def _read_status(warehouse: Warehouse) -> Status:
    last = warehouse.execute(
        "select landed_at, extract(epoch from staged_at - newest_source_time)::float8 from cdc.batches "
        "where pipeline = %(pipeline)s and staged_at is not null order by landed_at desc limit 1"
    )
    last_landed_at, source_lag = last.fetchone() or (None, None)
    [(unstaged, unstaged_seconds)] = warehouse.execute(
        "select coalesce(sum(message_count), 0), coalesce(extract(epoch from now() - min(landed_at)), 0)::float8 "
        "from cdc.batches where pipeline = %(pipeline)s and staged_at is null"
    )
    proofs = stored_proofs(warehouse)
    polls = "select from cdc.queue_polls where pipeline = %(pipeline)s and polled_at is not null"
    return Status(
        last_landed_at=last_landed_at,
        source_lag_seconds=source_lag,
        slot=slot_state(warehouse),
        unstaged_messages=unstaged,
        unstaged_seconds=unstaged_seconds,
        targets={name: _target_status(warehouse, each) for name, each in warehouse.pipeline.targets.items()},
        known_drift=known_drift(warehouse),
        unresolved=unresolved.by_reason(warehouse),
        quarantine=quarantine.by_reason(warehouse),
        hidden=hidden_rows(warehouse),
        incomplete=rows_lacking_values(warehouse),
        unknown_columns=unknown_columns.reported(warehouse),
        proofs=proofs,
        suspect_tables=suspect_tables(warehouse),
        source_findings=stored_findings(warehouse),
        looked_at=last_look(warehouse),
        failed_looks=failed_looks(warehouse),
        has_source_connection=bool(warehouse.pipeline.file.source_connection),
        unconfirmed=unconfirmed_rows(warehouse, _NAMED_ROWS),
        sweeps=unfinished(warehouse),
        has_run=bool(last_landed_at or unstaged or proofs or warehouse.execute(polls).rowcount),
    )


def _target_status(warehouse: Warehouse, target: Target) -> TargetStatus:
    connection = warehouse.connection
    [row] = connection.execute(_sql("target"), {"target": target.name})
    has_backlog = target.is_published and registration(connection, target.name)
    backlog = destination_of(warehouse, target).backlog() if has_backlog else None
    state = steps.state_of(connection, target.name)
    return TargetStatus(
        *row,
        error=last_error(connection, target),
        steps_bytes=steps.stored_bytes(connection, target.name) if state and state.build else 0,
        steps_failure=state.failure if state else None,
        documents=backlog if target.collection else None,
        redshift=backlog if target.redshift else None,
    )  # type: ignore[misc]
