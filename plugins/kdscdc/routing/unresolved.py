"""Rows that have no tenant yet. They are retried from the database, never from the queue."""

import itertools
from dataclasses import dataclass

from kdscdc.curation.changed_keys import recording
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.runs import Run
from kdscdc.db.statements import render
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.routing.router import CHUNK_ROWS, Router


@dataclass(frozen=True)
class Retried:
    rows: int
    exhausted: int


def retry_due(connection: Connection, pipeline: Pipeline, run: Run) -> Retried:
    """Route again the rows whose retry is due, then give up on those that have waited too long."""
    [(started,)] = connection.execute("select now()")
    rows = sum(iter(lambda: _retry_some(connection, pipeline, run, started), 0))
    with pipeline_transaction(connection, pipeline.name):
        exhausted = connection.execute(
            "update cdc.unresolved set exhausted_at = now() "
            "where pipeline = %s and exhausted_at is null and first_seen_at < now() - %s * interval '1 day'",
            (pipeline.name, pipeline.settings.unresolved_days),
        ).rowcount
    return Retried(rows, exhausted)


@retry_conflicts
def _retry_some(connection: Connection, pipeline: Pipeline, run: Run, due_by: object) -> int:
    with pipeline_transaction(connection, pipeline.name), recording(connection, pipeline.name, run) as set_id:
        parameters = {"pipeline": pipeline.name, "tables": list(pipeline.tables), "due_by": due_by, "rows": CHUNK_ROWS}
        due = sorted(connection.execute(render("routing/sql/take_due.sql"), parameters))
        for (source, name), rows in itertools.groupby(due, key=lambda row: row[:2]):
            table = pipeline.tables[name]
            Router(connection, pipeline, source, set_id).reroute(table, table.key, (key for _, _, key in rows))
    return len(due)
