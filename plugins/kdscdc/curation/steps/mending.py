"""Giving a target its steps, and putting them right, outside the live runs."""

import logging
from contextlib import suppress

from kdscdc.curation.repairing import repairing
from kdscdc.curation.scopes.copied_companies import awaits_remapping
from kdscdc.curation.scopes.waiting import waiting_for
from kdscdc.curation.steps.building import build_steps, write_by_steps, write_rest
from kdscdc.curation.steps.built import kept_plan, stored_plan
from kdscdc.curation.steps.choice import plan_by_data
from kdscdc.curation.steps.damage import can_compare_terms, damage_of
from kdscdc.curation.steps.failures import StepsError, all_or_nothing
from kdscdc.curation.steps.writing import StepWriter
from kdscdc.curation.store import registry, steps
from kdscdc.curation.store.statistics import measure_tables
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing.journal import Counts
from kdscdc.curation.writing.writes import Writer
from kdscdc.db.locks import locked_transaction, target_lock
from kdscdc.db.runs import Run
from kdscdc.declarations.plans import Plan, may_have_plans

logger = logging.getLogger(__name__)


def split_if_large(table: CuratedTable, run: Run) -> None:
    """Give steps to a sound target that has none, if its data calls for them. A stale one gets them when rebuilt."""
    connection, target = table.connection, table.target
    found = registry.registration(connection, target.name)
    if not (may_have_plans(target) and found) or found.stale_since or found.on_trial:
        return
    if not stored_plan(table):
        measure_tables(table.warehouse, [target])
        split_by_data(table, run, wait=None)


def split_by_data(table: CuratedTable, run: Run, wait: float | None) -> Counts | None:
    """Build the steps that the staged rows call for. None if they call for none, or if those fail."""
    return _build_anew(table, plan, run, wait) if (plan := plan_by_data(table)) else None


def _build_anew(table: CuratedTable, plan: Plan, run: Run, wait: float | None, by_steps: bool = False) -> Counts | None:
    """Give the target new steps. What is pending is first applied `by_steps` that it has, or else by its SELECT."""

    def build(writer: Writer) -> None:
        with all_or_nothing(writer), repairing(writer, stored_plan(table) if by_steps else None, writes_all=True):
            build_steps(writer, plan)

    return None if awaits_remapping(table.warehouse, table.target) else write_by_steps(table, run, wait, build)


def refresh_by_steps(table: CuratedTable, run: Run) -> Counts | None:
    """Write the whole target from its steps, which are built anew unless they are sound. None if it then has none."""
    if not (built := stored_plan(table)):
        return None
    if damage := damage_of(table):
        logger.warning("The steps of %s are built anew, because %s", table.target.name, damage)
    if damage or not can_compare_terms(table.connection, built):
        return _build_anew(table, built.plan, run, None, by_steps=not damage)

    def repair(writer: Writer) -> None:
        with all_or_nothing(writer), repairing(writer, stored_plan(table)):
            rewrite(writer)

    def rewrite(writer: Writer) -> None:
        """If rows fail, the steps must be as current as the SELECT that then writes those rows."""
        waiting = waiting_for(table.connection, table.target)
        if (now := kept_plan(table, waiting.steps)) and not waiting.with_set_aside:
            with suppress(StepsError), all_or_nothing(writer):
                return write_rest(StepWriter(writer, now), (), is_strict=True)
        return build_steps(writer, built.plan)

    return write_by_steps(table, run, None, repair)


def drop_outdated_steps(table: CuratedTable) -> None:
    """Drop steps from before the target became stale. Once it is no longer so, nothing would tell them apart."""
    with locked_transaction(table.connection, target_lock(table.target.name)):
        if (state := steps.state_of(table.connection, table.target.name)) and state.is_outdated:
            steps.drop_steps(table.connection, table.target.name)
