"""Targets whose clock should have moved, and has not."""

from collections.abc import Iterator
from datetime import timedelta

from kdscdc.curation.clock.stepping import is_due
from kdscdc.curation.store import clocks
from kdscdc.db.editions import running
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.health.problem import Problem, duration, listed
from kdscdc.inspection.health.targets import backlog_remedy
from kdscdc.inspection.status import Status


def problems(warehouse: Warehouse, _status: Status) -> Iterator[Problem]:
    if not (found := clocks.clocks_of(running(warehouse))):
        return
    settings, now = warehouse.pipeline.settings, clocks.real_time(warehouse.connection)
    latest = now - timedelta(seconds=settings.max_lag_seconds + settings.schedule_gap_seconds)
    late = {t.name: clock for t, clock in found.items() if clock.looked_at < latest and is_due(t, clock, latest)}
    if late:
        age = duration((now - min(clock.as_of for clock in late.values())).total_seconds())
        names = listed(sorted(late), len(late))
        text = f"A step of the clock is late for {names}, whose rows are as of up to {age} ago."
        yield Problem(True, text, backlog_remedy(warehouse.pipeline), targets=sorted(late))
