"""A row's way through every target that reads its table, also by way of another target."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from psycopg import errors

from kdscdc.curation.store.registry import left_behind, stale_tables
from kdscdc.curation.store.tables import fitted_table
from kdscdc.curation.vetting.refusals import mixing_refusal
from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.connection import describe, in_time_zone, use_indexes
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.declarations.targets import Target
from kdscdc.inspection.health.targets import stale_remedy
from kdscdc.inspection.trace.effects import Experiment
from kdscdc.inspection.trace.partners import Partners
from kdscdc.inspection.trace.trails import Trail, as_change, copies_in, staged_trail
from kdscdc.inspection.trace.verdicts import Judge, Judgement, Verdict, verify_remedy

MAX_CURATED_ROWS = 20
_MOST_SCHEMAS = 10
_SHAPES_NOTHING = {Verdict.filtered, Verdict.no_effect}
_AMISS = {Verdict.waiting, Verdict.set_aside, Verdict.missing, Verdict.different, Verdict.extra, Verdict.held_up}


@dataclass(frozen=True)
class Placement:
    target: str
    source_database: str
    verdict: Verdict
    why: str
    remedy: str | None
    through: list[str]
    """The targets by way of which it reads the row's table."""


@dataclass(frozen=True)
class CuratedRow:
    target: str
    key: str
    tenant: str | None


@dataclass(frozen=True)
class TracedRow:
    table: Table
    source_database: str
    key: tuple[str, ...]
    unread: Judgement
    """What to say of a target whose SELECT does not get the row."""


def place_row(warehouse: Warehouse, row: TracedRow, seconds: float) -> tuple[list[Placement], list[CuratedRow]]:
    """The row's verdicts, and the rows that it shapes. It needs a transaction. Each target gets `seconds`."""
    pipeline, placements, curated = warehouse.pipeline, [], []
    inputs = (each for each in pipeline.inputs.values() if each.table is row.table)
    trails = [staged_trail(warehouse, each, row.source_database, row.key) for each in inputs]
    earlier: dict[Trail, tuple[str, Judgement]] = {}
    stale = stale_tables(warehouse)
    partners = Partners(warehouse, row.table, row.source_database, row.key)
    for target in pipeline.own_targets:
        by_database = list(_by_database(warehouse, target, trails).items())
        for database, read in by_database[:_MOST_SCHEMAS]:
            upstream = dict(earlier[each] for each in read if each in earlier)
            found = _obstacle(warehouse, target, stale, upstream)
            found = found or _judge(warehouse, target, database, read, row, _unread(row, upstream), seconds)
            if found.verdict in _SHAPES_NOTHING and any(each.keys for each in read):
                found = partners.explain(target, found)
            placements.append(Placement(target.name, database, found.verdict, found.why, found.remedy, list(upstream)))
            named = target.naming_columns
            keys = sorted((shown(target.masked(named, e.key)), e.tenant or "") for e in found.rows)[:MAX_CURATED_ROWS]
            curated += [CuratedRow(target.name, key, tenant or None) for key, tenant in keys]
            if input_ := pipeline.as_input(target):
                change = as_change(warehouse, input_, database, [each.carried for each in found.rows])
                shaped = [each.key for each in found.rows]
                trails.append(Trail(input_, database, shaped, copies_in(target, read), change, named))
                earlier[trails[-1]] = (target.name, found)
        if others := len(by_database[_MOST_SCHEMAS:]):
            why = f"trace looks at {_MOST_SCHEMAS} of the schemas that share this row."
            placements.append(Placement(target.name, f"{others} more", Verdict.unknown, why, verify_remedy(target), []))
    for name in (each for each in left_behind(warehouse, row.table.name) if each in pipeline.stopped):
        why = f"The target is stopped. {' '.join(pipeline.stopped[name].mistakes)}"
        placements.append(Placement(name, row.source_database, Verdict.unknown, why, "Mend the file.", []))
    return placements, curated


def _by_database(warehouse: Warehouse, target: Target, trails: Sequence[Trail]) -> dict[str, list[Trail]]:
    """The target's trails by source database. A row that customers' schemas share reaches it in each of them."""
    found: dict[str, list[Trail]] = {}
    for trail in (trail for trail in trails if trail.input.name in target.columns_read):
        is_common = trail.input.name in target.common_inputs
        for database in warehouse.schemas_sharing(trail.source_database) if is_common else [trail.source_database]:
            found.setdefault(database, []).append(trail)
    return found


def _obstacle(
    warehouse: Warehouse, target: Target, stale: list[Target], upstream: dict[str, Judgement]
) -> Judgement | None:
    """Why the target's rows cannot be held against its SELECT."""
    if refusal := mixing_refusal(target):
        return Judgement(Verdict.unknown, refusal)
    if target in stale or not fitted_table(warehouse, target):
        why = "The target is new or edited, and not rebuilt yet."
        return Judgement(Verdict.waiting, why, stale_remedy(warehouse.pipeline, target, stale))
    for name, found in upstream.items():
        if found.verdict in _AMISS:
            return Judgement(Verdict.held_up, f"It comes by way of {name}, which must be right first.", found.remedy)
        if found.verdict is Verdict.unknown or not found.is_whole:
            why = f"It comes by way of {name}, and trace cannot tell all that it does there."
            return Judgement(Verdict.unknown, why, verify_remedy(target))
    return None


def _unread(row: TracedRow, upstream: dict[str, Judgement]) -> Judgement:
    for name, found in upstream.items():
        if found.verdict in _SHAPES_NOTHING:
            return Judgement(found.verdict, f"It would come by way of {name}, where it shapes no row.")
    return row.unread


def _judge(
    warehouse: Warehouse,
    target: Target,
    database: str,
    trails: Sequence[Trail],
    row: TracedRow,
    unread: Judgement,
    seconds: float,
) -> Judgement:
    connection, table = warehouse.connection, fitted_table(warehouse, target)
    assert table
    try:
        with in_time_zone(connection, target.timezone), connection.transaction(force_rollback=True):
            use_indexes(connection, f"set local statement_timeout = {max(1, int(seconds * 1000))}")
            return Judge(Experiment(table, database, trails, time.monotonic() + seconds), row.key).finding(unread)
    except (errors.QueryCanceled, TimeoutError):
        why = f"trace cannot tell: what the row may affect takes over {seconds:g} s to compute."
    except (errors.ProgrammingError, errors.DataError) as error:
        why = f"trace cannot tell, because the target cannot be read: {describe(error)}."
    return Judgement(Verdict.unknown, why, verify_remedy(target))
