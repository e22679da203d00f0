"""The shortcut for rows of a first load: one statement gives them their entries, and most of them their versions."""

from more_itertools import chunked

from kdscdc.changes.sets import Recording, record_images
from kdscdc.db.quoting import names_as_text
from kdscdc.db.statements import Statements
from kdscdc.declarations.tables import Table
from kdscdc.events.position import Position, as_datetime
from kdscdc.staging.versions.entries import BEGINNING
from kdscdc.staging.versions.reworking import ROWS_AT_ONCE, Rework, Work

_sql = Statements(__file__)


def add_loaded(recording: Recording, table: Table, rows: str, position: Position, arrival: int, until: int) -> None:
    """Add the rows of the table `rows`, which a read at this position found by the time `until`."""
    ancestors, rework = [table], Rework(recording, table)
    while parent := ancestors[-1].parent:
        ancestors.append(parent)
    carried = recording.pipeline.carried(recording.pipeline.versions_of(table)) if table.versions else None
    statement = _sql(
        "add",
        table=table,
        rows=rows,
        kept=[each for place, each in enumerate(table.columns) if table.versions or place in table.placing_columns],
        ancestors=ancestors if table.versions else [table],
        carried=carried and carried.stored,
        record=carried and record_images(carried.input.name, carried.names),
    )
    times = {"at": position.source_time, "valid_from": as_datetime(position.source_time), "until": until}
    others = recording.execute(statement, {"position": position.pack(), "arrival": arrival, **times}).fetchall()
    rework(dict.fromkeys(others, Work(BEGINNING)))
    if not all(below.ledger.is_empty() for below in rework.below):
        keys = recording.execute(f"select {names_as_text(table.key)} from {rows}", {})
        for some in chunked(keys, ROWS_AT_ONCE):
            rework.follow(dict.fromkeys(some, BEGINNING))
