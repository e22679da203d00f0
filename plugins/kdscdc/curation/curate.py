"""Bringing one target up to date with changed-key sets."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import psycopg

from kdscdc.curation.changed_keys import Change, ChangedKeys, read_changes
from kdscdc.curation.layout import Stored
from kdscdc.curation.scope import bundles
from kdscdc.curation.tables import open_target
from kdscdc.curation.writes import Writer, writing
from kdscdc.db.connection import Connection, retry_conflicts, translated_errors
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError

BACKLOG_KEYS = 200_000
"""How much of its backlog a target takes at a time, besides its own run's keys."""


def pending_sets(connection: Connection, target: Target) -> dict[int, int]:
    """The sets that the target has not applied, oldest first, with their sizes."""
    found = connection.execute(
        "select set_id, (select key_count from cdc.changed_key_sets where id = set_id) "
        "from cdc.pending_sets where target = %s order by set_id",
        (target.name,),
    )
    return dict(found.fetchall())


def is_gathering(connection: Connection, target: Target) -> bool:
    """Whether the target has a window, and was applied less than that long ago."""
    return bool(target.window_seconds) and bool(
        connection.execute(
            "select from cdc.curations where target = %s and error is null "
            "and finished_at > now() - %s * interval '1 second' limit 1",
            (target.name, target.window_seconds),
        ).rowcount
    )


def vacated(connection: Connection, target: Target, set_ids: Sequence[int]) -> Iterator[Change]:
    """Where these sets say that rows used to be. A row is still there until its set is applied."""
    return read_changes(connection, set_ids if target.anchor else (), [target.anchor.input.name] if target.anchor else [], ["before"])


def curate(
    connection: Connection, pipeline: Pipeline, target: Target, scope: ChangedKeys, run: Run, wait: float | None = None
) -> Writer:
    """Apply the scope, and a bounded part of the target's backlog. A failure is recorded, and leaves both pending."""
    try:
        with translated_errors(f"Target {target.name}"):
            return _curate(connection, open_target(connection, pipeline, target, wait), scope, run, wait)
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
def _curate(connection: Connection, stored: Stored, scope: ChangedKeys, run: Run, wait: float | None) -> Writer:
    target = stored.target
    with writing(connection, stored, run, wait) as writer:
        own = set(scope.set_ids)
        pending = pending_sets(connection, target)
        if scope.changes is None and own - pending.keys():
            _check_kept(connection, own)
        backlog, later, size = [], [], 0
        for set_id, keys in pending.items():
            if set_id not in own:
                (backlog if size < BACKLOG_KEYS else later).append(set_id)
                size += keys
        tables = [source.name for source in target.select.reads]
        changes = itertools.chain(
            scope.changes or (),
            read_changes(connection, backlog + (scope.set_ids if scope.changes is None else []), tables),
            vacated(connection, target, later),
        )
        for seeds in bundles(stored, changes):
            writer.apply(seeds)
        statement = "delete from cdc.pending_sets where target = %s and set_id = any(%s)"
        connection.execute(statement, (target.name, [*own, *backlog]))
    return writer


def _check_kept(connection: Connection, set_ids: set[int]) -> None:
    found = connection.execute("select from cdc.changed_key_sets where id = any(%s)", (list(set_ids),))
    if found.rowcount < len(set_ids):
        raise KdscdcError("This run's changed keys are past retention. To repair rows, trigger the full refresh.")
