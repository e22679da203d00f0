"""The full refresh: find what differs with no lock held, then repair it a chunk at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kdscdc.curation.curate import pending_sets, vacated
from kdscdc.curation.drift import Portion, Selection, differing_rows, portions
from kdscdc.curation.layout import Stored, registration
from kdscdc.curation.scope import CHUNK_KEYS, Seeds, bundles
from kdscdc.curation.writes import Counts, writing
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.runs import Run

Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Yields the items that it is given, and shows progress under the label."""


def untracked(items: Sequence[Any], label: str) -> Iterable[Any]:
    return items


def refresh_target(
    connection: Connection, stored: Stored, selection: Selection, run: Run, attempt: str, track: Track = untracked
) -> Counts:
    """Make the selected rows equal to a recompute. After a failure, the same `attempt` goes on where it stopped."""
    target = stored.target
    started = registration(connection, target.name)
    assert started
    progress = (f"{attempt} {target.fingerprint} {started.stale_since} {selection}", target.name)
    query = "select source_database, tenant from cdc.refresh_progress where run_id = %s and target = %s"
    done = {Portion(*row) for row in connection.execute(query, progress)}
    counts = Counts()
    for portion in track([each for each in portions(connection, stored, selection) if each not in done], target.name):
        with differing_rows(connection, stored, portion, selection) as rows:
            while chunk := rows.fetchmany(CHUNK_KEYS):
                counts += _repair(connection, stored, portion, chunk, run)
        statement = "insert into cdc.refresh_progress values (%s, %s, %s, %s) on conflict do nothing"
        connection.execute(statement, (*progress, portion.source_database, portion.tenant))
    with connection.transaction():
        connection.execute("delete from cdc.refresh_progress where run_id = %s and target = %s", progress)
        if started.stale_since and selection == Selection():
            connection.execute(
                "update cdc.targets set stale_since = null where name = %s and stale_since = %s",
                (target.name, started.stale_since),
            )
    return counts


@retry_conflicts
def _repair(connection: Connection, stored: Stored, portion: Portion, chunk: list[Any], run: Run) -> Counts:
    """The rows are recomputed again here, so a change since the comparison is never rolled back."""
    target = stored.target
    seeds = Seeds(portion.source_database, repair=True)
    if target.anchor:
        seeds.placed = {(*scope, *value) for _, _, scope, value in chunk}
    else:
        seeds.direct = {tuple(scope) for _, _, scope, _ in chunk}
    with writing(connection, stored, run, wait=None) as writer:
        for moved in bundles(stored, vacated(writer, list(pending_sets(connection, target)))):
            writer.apply(moved)
        writer.apply(seeds)
    return writer.counts
