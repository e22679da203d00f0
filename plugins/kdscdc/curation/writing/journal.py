"""What each curation of a target wrote, or why it failed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime

import psycopg

from kdscdc.curation.store.tampering import naming_tampering
from kdscdc.db.connection import Connection, translated_errors
from kdscdc.db.runs import Run
from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError

_sql = Statements(__file__)


@dataclass(frozen=True)
class Counts:
    keys_in: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0

    @property
    def written(self) -> int:
        return self.inserted + self.updated + self.deleted

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __str__(self) -> str:
        return (
            f"{self.keys_in} keys in; rows: {self.inserted} inserted, {self.updated} updated, "
            f"{self.deleted} deleted, {self.unchanged} unchanged"
        )


def record_success(
    connection: Connection, target: Target, run: Run, counts: Counts, is_by_steps: bool = False, repaired: int = 0
) -> None:
    """Record a curation, before its sets count as applied. One that was not by steps makes any steps outdated."""
    own = {"target": target.name, "unreported": bool(counts.written) and not target.check, "by_steps": is_by_steps}
    connection.execute(_sql("record"), vars(run) | vars(counts) | own | {"repaired": repaired})


def repaired_rows(warehouse: Warehouse, run: Run, since: datetime | None = None) -> dict[str, int]:
    """By target, the rows that the run has repaired in all its attempts. A cleared run keeps its id, hence `since`."""
    targets = [target.name for target in warehouse.pipeline.own_targets]
    found = warehouse.execute(
        "select target, sum(repaired)::bigint from cdc.curations where target = any(%(targets)s) and repaired > 0 "
        "and (dag_id, run_id) = (%(dag_id)s, %(run_id)s) and (finished_at >= %(since)s) is not false group by target",
        targets=targets,
        since=since,
        **vars(run),
    )
    return dict.fromkeys(targets, 0) | dict(found.fetchall())


def unreported_writes(connection: Connection, target: Target) -> tuple[Counts, datetime] | None:
    """What was written and has had no asset event, and when the last of it was."""
    [(last, *sums)] = connection.execute(
        "select max(finished_at), sum(keys_in), sum(inserted), sum(updated), sum(deleted), sum(unchanged) "
        "from cdc.curations where target = %s and unreported",
        (target.name,),
    )
    return (Counts(*map(int, sums)), last) if last else None


def targets_with_unreported_writes(warehouse: Warehouse) -> list[Target]:
    found = {name for (name,) in warehouse.execute("select distinct target from cdc.curations where unreported")}
    return [target for target in warehouse.pipeline.targets.values() if target.name in found]


def mark_reported(connection: Connection, target: Target, until: datetime) -> None:
    """Record that the writes until then have had an asset event. Curations take turns, so none commits late."""
    connection.execute(
        "update cdc.curations set unreported = false where target = %s and unreported and finished_at <= %s",
        (target.name, until),
    )


def record_failure(connection: Connection, target: Target, run: Run, error: str) -> None:
    """Record why a curation failed, unless the name is that of another pipeline's target."""
    connection.execute(
        "insert into cdc.curations (target, dag_id, run_id, error) select %(name)s, %(dag_id)s, %(run_id)s, %(error)s "
        "where not exists (select from cdc.targets where name = %(name)s and pipeline <> %(pipeline)s)",
        {"name": target.name, "pipeline": target.pipeline, "error": error, **vars(run)},
    )


@contextmanager
def recorded_failures(connection: Connection, target: Target, run: Run) -> Iterator[None]:
    try:
        with translated_errors(f"Target {target.name}"), naming_tampering(connection, target):
            yield
    except BusyError:
        raise
    except KdscdcError as error:
        with suppress(psycopg.Error):
            record_failure(connection, target, run, str(error))
        raise


def is_gathering(connection: Connection, target: Target) -> bool:
    """Whether the target has a window, and was applied less than that long ago."""
    return bool(target.window_seconds) and bool(
        connection.execute(
            "select from cdc.curations where target = %s and error is null "
            "and finished_at > now() - %s * interval '1 second' limit 1",
            (target.name, target.window_seconds),
        ).rowcount
    )


def last_error(connection: Connection, target: Target) -> str | None:
    """Why the target's last curation failed, if it did and the target still has work to do."""
    query = (
        "select error from cdc.curations where target = %(name)s "
        "and (exists (select from cdc.pending_sets where target = %(name)s) "
        "or exists (select from cdc.deferred_scopes where target = %(name)s) "
        "or finished_at > (select stale_since from cdc.targets where name = %(name)s)) "
        "order by finished_at desc limit 1"
    )
    return next((error for (error,) in connection.execute(query, {"name": target.name})), None)


def forget_target(connection: Connection, target: str) -> None:
    connection.execute("delete from cdc.curations where target = %s", (target,))


def prune(warehouse: Warehouse, cutoff: date) -> None:
    """Delete old curations. A quiet target keeps its last success, and the last write that awaits an asset event."""
    warehouse.execute(
        "delete from cdc.curations as c "
        "where finished_at < %(cutoff)s and target in (select name from cdc.targets where pipeline = %(pipeline)s) "
        "and finished_at < (select max(finished_at) from cdc.curations where target = c.target and error is null "
        "and (unreported or not c.unreported))",
        cutoff=cutoff,
    )
