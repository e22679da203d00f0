"""A target's updates over time: how long changes waited for them, and how long they took."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from kdscdc.db.statements import Statements
from kdscdc.db.warehouse import Warehouse

_sql = Statements(__file__)


@dataclass(frozen=True)
class Updates:
    """Those of one interval."""

    start: datetime
    mean_lag_seconds: float | None
    """From the landing of the oldest change that waited, or from its write in a target upstream, to the update."""
    worst_lag_seconds: float | None
    mean_seconds: float | None
    worst_seconds: float | None


def read_updates(warehouse: Warehouse, target: str, step: timedelta, intervals: int) -> list[Updates]:
    """The latest intervals, oldest first, with the idle ones. The last is still going on."""
    return [
        Updates(*row) for row in warehouse.execute(_sql("intervals"), target=target, step=step, intervals=intervals)
    ]
