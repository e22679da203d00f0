"""The history log: every distinct event of a table but deletes."""

import functools
from collections.abc import Iterable

from kdscdc.db.connection import execute_rows
from kdscdc.db.statements import columnar, render
from kdscdc.debezium.encoding import Gap
from kdscdc.debezium.position import token_of
from kdscdc.debezium.reader import Event
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.routing.router import Router


def event_id(event: Event) -> str:
    """The op and the token, whose first byte is the epoch. With no position, time and content stand in."""
    if event.position:
        return event.op + token_of(event.position).hex()
    return f"{event.op}-{event.source_time:x}-{event.digest:x}"


@functools.lru_cache(256)
def _statement(pipeline: Pipeline, table: Table, replay: bool) -> str:
    carried = pipeline.carried(pipeline.inputs[f"{table.name}_history"])
    return render("staging/sql/log_events.sql", table=table, carried=carried, replay=replay)


def log_events(router: Router, table: Table, events: Iterable[Event], replay: bool) -> None:
    """A replay also fills in columns that were declared since."""
    distinct = {
        (event.key, identity): (
            *([None if type(value) is Gap else value for value in event.values] if event.gaps else event.values),
            identity,
            event.source_time,
        )
        for event in events
        if event.values and not event.refusal and (identity := event_id(event))
    }
    if distinct:
        rows = columnar("v", zip(*distinct.values(), strict=True))
        execute_rows(router.connection, _statement(router.pipeline, table, replay), router.parameters | rows)
