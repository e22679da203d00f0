"""Checks that fail, and checks that cannot tell yet."""

import re
from collections.abc import Collection, Iterator

from kdscdc.curation.store.tables import CuratedTable, fitted_table
from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.quoting import name, names, names_as_text
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.checks import FAILING_SINCE
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Check, Target
from kdscdc.inspection.health.problem import EXAMPLES, Problem, duration, listed
from kdscdc.inspection.status import Status

_NAMES_A_ROW = re.compile(r"(.*_)?id", re.IGNORECASE)


def failing_checks(
    warehouse: Warehouse, status: Status, stale: Collection[Target], unwritten: Collection[str]
) -> Iterator[Problem]:
    """A problem for each check that rows break, and one note for all that read a stale or an `unwritten` target."""
    pipeline = warehouse.pipeline
    lacking = {*unwritten, *(target.name for target in stale)}
    checks = [target for target in pipeline.checks if target not in stale]
    readers = {target.name for target in pipeline.downstream(lacking)}
    yield from filter(None, (_failure_of(warehouse, status, target) for target in checks if target.name not in readers))
    if waiting := [target for target in checks if target.name in readers]:
        titles = [target.check.title for target in waiting if target.check]
        awaited = sorted(lacking.intersection(each.name for target in waiting for each in pipeline.upstream(target)))
        yield Problem(
            False,
            f"These checks cannot tell yet: {listed(titles, len(titles))}.",
            f"They read what is not up to date: {listed(awaited, len(awaited))}. They go on by themselves once it is.",
        )


def _unsure_seconds(pipeline: Pipeline, status: Status, target: Target) -> float | None:
    """How long a row may break a check only because one of its inputs is ahead of another. None if none is.

    Under steady traffic some work always waits, so a row that outlasts the longest healthy wait counts all the same.
    """
    involved = [*pipeline.upstream(target), target]
    waits = [status.targets[each.name].backlog_seconds for each in involved if status.targets[each.name].backlog_keys]
    if len(target.reads) < 2 or not waits:
        return None
    limit = pipeline.settings.max_lag_seconds + pipeline.settings.schedule_gap_seconds
    return max(limit + sum(each.window_seconds for each in involved), *waits)


def _failure_of(warehouse: Warehouse, status: Status, target: Target) -> Problem | None:
    """How many rows break a check, and some of their keys."""
    if not ((check := target.check) and (table := fitted_table(warehouse, target))):
        return None
    [(rows, lasting)] = warehouse.execute(
        f"select count(*), count(*) filter (where {FAILING_SINCE} < now() - make_interval(secs => %(unsure)s)) "
        f"from {name('curated', target.name)}",
        unsure=(unsure := _unsure_seconds(warehouse.pipeline, status, target)),
    )
    if rows <= check.tolerated:
        return None
    if unsure is not None and lasting <= check.tolerated:
        text = f"Check {check.title} cannot tell yet: changes are still on their way to what it reads."
        return Problem(
            False, text, f"It counts once they have come, or after {duration(unsure)}.", targets=[target.name]
        )
    columns = _naming_columns(table, check)
    keys = f": {','.join(columns)} {listed(_examples(table, columns), rows)}" if columns else ""
    return Problem(
        not check.is_warning,
        f"Check {check.title} fails for {rows:,} {'row' if rows == 1 else 'rows'}{keys}.",
        f"curated.{target.name} lists them. Mend them at the source, and it clears by itself. "
        f"Or mend the check in {target.file.name}.",
        targets=[target.name],
    )


def _naming_columns(table: CuratedTable, check: Check) -> tuple[str, ...]:
    """The key of the row that was checked, or else of the check's own. Without one, the columns that hold ids."""
    target = table.target
    ids = (each for each in target.columns if each in target.derived.identifiers or _NAMES_A_ROW.fullmatch(each))
    return check.named_by or target.key or tuple(ids)


def _examples(table: CuratedTable, columns: tuple[str, ...]) -> list[str]:
    """Some rows' keys, with a digest for each part that may be content."""
    target = table.target
    order = names(["source_database", *filter(target.may_show, columns)], "failing")
    found = table.warehouse.execute(
        f"select source_database, {names_as_text(columns)} from {name('curated', target.name)} as failing "
        f"order by {order} limit {EXAMPLES}"
    )
    return [f"{shown(target.masked(columns, key))} in {database}" for database, *key in found]
