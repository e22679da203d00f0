"""Bringing one target up to date with changed-key sets."""

import contextlib
import itertools
from collections.abc import Sequence

import psycopg

from kdscdc.curation.changed_keys import Change, ChangedKeys, read_changes
from kdscdc.curation.layout import Stored
from kdscdc.curation.scope import CHUNK_KEYS, bundles
from kdscdc.curation.tables import open_target
from kdscdc.curation.writes import Writer, writing
from kdscdc.db.connection import Connection, retry_conflicts, translated_errors
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError

BACKLOG_KEYS = 200_000
"""How much of its backlog a target takes at a time, besides its own run's keys."""
MOST_VACATED = 2000
_SETS_A_STEP = 4


def pending_sets(connection: Connection, target: Target) -> dict[int, int]:
    """The sets that the target has not applied, oldest first, with their sizes."""
    found = connection.execute(
        "select set_id, (select key_count from cdc.changed_key_sets where id = set_id) "
        "from cdc.pending_sets where target = %s order by set_id",
        (target.name,),
    )
    return dict(found.fetchall())


def targets_behind(connection: Connection, pipeline: Pipeline) -> list[Target]:
    """Those that have a set to apply."""
    found = connection.execute(
        "select name from unnest(%s::text[]) as name "
        "where (select true from cdc.pending_sets where target = name limit 1)",
        (list(pipeline.targets),),
    )
    return [pipeline.targets[name] for (name,) in found]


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
        "and exists (select from cdc.pending_sets where target = %(name)s) order by finished_at desc limit 1"
    )
    return next((error for (error,) in connection.execute(query, {"name": target.name})), None)


def vacated(writer: Writer, set_ids: Sequence[int]) -> list[Change]:
    """Where these sets say that rows used to be. A row is still in that partition until its set is applied.

    If there are too many to take along, the writer looks in every partition instead.
    """
    anchor = writer.stored.target.anchor
    if not anchor or not set_ids:
        return []
    [(count,)] = writer.connection.execute(
        "select coalesce(sum(key_count), 0) from cdc.changed_keys "
        "where set_id = any(%s) and table_name = %s and side = 'before'",
        (list(set_ids), anchor.input.name),
    )
    writer.prunes = count <= MOST_VACATED
    return (
        list(read_changes(writer.connection, set_ids, [anchor.input.name], ["before"], few=True))
        if writer.prunes
        else []
    )


def curate(
    connection: Connection,
    pipeline: Pipeline,
    target: Target,
    scope: ChangedKeys,
    run: Run,
    wait: float | None = None,
    *,
    with_backlog: bool = True,
) -> Writer:
    """Apply the scope, and a bounded part of the target's backlog. A failure is recorded, and leaves both pending."""
    try:
        with translated_errors(f"Target {target.name}"):
            stored = open_target(connection, pipeline, target, wait)
            total = Writer(connection, stored)
            # A long scope, such as a replay's, frees the lock between steps.
            size = _SETS_A_STEP if scope.changes is None else len(scope.set_ids) + 1
            for start in range(0, len(scope.set_ids) or 1, size):
                room = BACKLOG_KEYS if with_backlog and not start else 0
                step = _curate(connection, stored, scope, slice(start, start + size), room, run, wait)
                total.counts += step.counts
                total.statements, total.left = total.statements | step.statements, step.left
            return total
    except BusyError:
        raise
    except KdscdcError as error:
        with contextlib.suppress(psycopg.Error):
            connection.execute(
                "insert into cdc.curations (target, dag_id, run_id, error) values (%s, %s, %s, %s)",
                (target.name, run.dag_id, run.run_id, str(error)),
            )
        raise


@retry_conflicts
def _curate(
    connection: Connection, stored: Stored, scope: ChangedKeys, step: slice, room: int, run: Run, wait: float | None
) -> Writer:
    target, own = stored.target, scope.set_ids[step]
    with writing(connection, stored, run, wait) as writer:
        pending = pending_sets(connection, target)
        if scope.changes is None and set(own) - pending.keys():
            _check_kept(connection, set(own))
        backlog = []
        for set_id in sorted(pending.keys() - set(scope.set_ids)):
            if room > 0:
                backlog.append(set_id)
                room -= pending[set_id]
        applied = [*own, *backlog]
        writer.left = pending.keys() - set(applied)
        # A pending set is read even if the XCom has its keys: after a restore, its id may stand for other keys.
        stored_sets = [each for each in applied if scope.changes is None or each in pending]
        few = sum(pending.get(each, BACKLOG_KEYS) for each in stored_sets) <= CHUNK_KEYS
        tables = [source.name for source in target.select.reads]
        changes = itertools.chain(
            scope.changes or (),
            read_changes(connection, stored_sets, tables, few=few),
            vacated(writer, list(writer.left)),
        )
        for seeds in bundles(stored, changes):
            writer.apply(seeds)
        connection.execute(
            "delete from cdc.pending_sets where target = %s and set_id = any(%s)", (target.name, applied)
        )
    return writer


def _check_kept(connection: Connection, set_ids: set[int]) -> None:
    found = connection.execute("select from cdc.changed_key_sets where id = any(%s)", (list(set_ids),))
    if found.rowcount < len(set_ids):
        raise KdscdcError("This run's changed keys are past retention. To repair rows, trigger the full refresh.")
