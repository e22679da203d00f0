"""The values that a SELECT's readings of the clock have at two times."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from kdscdc.curation.writing.guard import RowError, guarded
from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements
from kdscdc.declarations.targets import Target
from kdscdc.lineage.clock.calls import CLOCK, as_of_step
from kdscdc.lineage.results import ClockReading

_SOON = timedelta(minutes=5, seconds=7, microseconds=13)
"""Uneven, so that no count of seconds or minutes has come round by then."""
_sql = Statements(__file__)


@dataclass(frozen=True)
class Movement:
    """A reading that has another value now. Its values are text, and None if they are null or cannot be computed."""

    reading: ClockReading
    type: str
    old: str | None
    new: str | None
    is_restless: bool
    """Whether it soon changes again, as `now()` does and `current_date` does not."""

    @property
    def is_wide(self) -> bool:
        """Whether it can change any row."""
        return self.reading.compared is None or not {self.old, self.new}.isdisjoint({None, "infinity", "-infinity"})


def movements(connection: Connection, target: Target, since: datetime, now: datetime) -> list[Movement]:
    readings = target.select.clock
    statement = _sql("at_times", clock=CLOCK, readings=[as_of_step(f"select {each.sql}\n") for each in readings])
    try:
        found = guarded(connection, statement, {"since": since, "now": now, "soon": now + _SOON})
    except RowError:
        return [Movement(reading, "", None, None, is_restless=True) for reading in readings]
    return [
        Movement(reading, kind, old, new, is_restless=new != soon)
        for reading, (kind, old), (_, new), (_, soon) in zip(readings, *found, strict=True)
        if old != new
    ]
