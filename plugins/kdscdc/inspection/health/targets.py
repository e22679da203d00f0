"""Problems between staging and the curated tables."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace

from kdscdc.curation.refreshing.known_drift import KnownDrift
from kdscdc.curation.store.registry import fitting_error, stale_tables, taken_names, undeclared_names
from kdscdc.curation.store.tampering import failure_of, is_of_the_table, tampered_tables
from kdscdc.curation.vetting.refusals import mixing_refusal
from kdscdc.curation.writing import set_aside
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.inspection.commands import command
from kdscdc.inspection.health.checks import failing_checks
from kdscdc.inspection.health.problem import EXAMPLES, Loss, Problem, duration, listed
from kdscdc.inspection.status import Status, TargetStatus
from kdscdc.inspection.verify import stale_targets
from kdscdc.publishing.destinations import destination_of


def backlog_remedy(pipeline: Pipeline) -> str:
    return f"See that {pipeline.live_dag_id} is running, or run {command('reevaluate', pipeline=pipeline.name)}."


def stale_remedy(pipeline: Pipeline, target: Target | None, stale: Collection[Target]) -> str:
    """How to rebuild all targets, or one with the stale ones that it reads: alone, it would copy their old rows."""
    named = [*(each for each in pipeline.upstream(target) if each in stale), target] if target else []
    refresh = command("refresh", target=[each.name for each in named], pipeline=pipeline.name)
    return f"{pipeline.dag_prefix}_health triggers the rebuild. Or run {refresh}."


def set_aside_remedy(target: Target, cause: str = "") -> str:
    refresh = command("refresh", target=target.name, pipeline=target.pipeline)
    if is_of_the_table(cause):
        return f"Someone else put that there. Drop or change it, and run {refresh}."
    return (
        f"Mend the rows at the source, and they return by themselves. Or mend {target.file.name}, and run {refresh}. "
        "The table cdc.set_aside has their keys."
    )


def problems(warehouse: Warehouse, status: Status) -> Iterator[Problem]:
    warehouse = replace(warehouse, pipeline=warehouse.pipeline.stopping(taken_names(warehouse)))
    pipeline, stale = warehouse.pipeline, stale_targets(warehouse)
    yield from _mistakes(pipeline)
    yield from _undeclared(warehouse)
    for sweep in status.sweeps:
        yield Problem(
            sweep.seconds > pipeline.settings.max_lag_seconds + pipeline.settings.schedule_gap_seconds,
            f"{sweep}, after {duration(sweep.seconds)}.",
            f"Each run does a part. {backlog_remedy(pipeline)}",
        )
    tampered = tampered_tables(warehouse.connection, list(pipeline.targets))
    unwritten = {name for name, each in pipeline.targets.items() if each.mixings or status.targets[name].error}
    for name, target in pipeline.targets.items():
        figures = status.targets[name]
        limit = pipeline.settings.max_lag_seconds + pipeline.settings.schedule_gap_seconds + target.window_seconds
        error = (target in stale and fitting_error(warehouse.connection, target)) or figures.error
        if refusal := mixing_refusal(target):
            remedy = f"If it has a table, that keeps its rows. {command('db upgrade')} then builds it."
            yield Problem(True, refusal, remedy, targets=[name])
        elif name in tampered:
            yield Problem(True, str(tampered[name]), f"Run {command('db upgrade')}, which restores it.", targets=[name])
        elif error:
            remedy = f"Once that is mended, the next run of {pipeline.live_dag_id} catches up."
            if target in stale:
                remedy = f"Any table that it has is kept. Mend the cause, and run {command('db upgrade')}."
            yield Problem(True, error, remedy, targets=[name])
        elif figures.backlog_seconds > limit and not target.check:
            behind = duration(figures.backlog_seconds)
            text = f"Target {name} is {behind} behind. Keys waiting: {figures.backlog_keys:,}."
            yield Problem(True, text, backlog_remedy(pipeline), targets=[name])
        if figures.set_aside:
            yield from _set_aside(warehouse, target)
        elif figures.steps_failure:
            yield Problem(
                False,
                f"Target {name} reads whole groups for each change, because its steps fail: {figures.steps_failure}.",
                f"Its rows are right. It tries again each hour, and at {command('db upgrade')}.",
                targets=[name],
            )
        if target in stale and not target.check:
            yield Problem(
                _stale_seconds(warehouse, target, figures) > limit,
                f"Target {name} is stale: it is new or edited, and not rebuilt yet.",
                "First mend why it fails." if error else stale_remedy(pipeline, target, stale),
                targets=[name],
            )
    yield from (_drift(warehouse, each) for each in status.known_drift)
    yield from _late_checks(warehouse, status, stale)
    yield from failing_checks(warehouse, status, stale, {*unwritten, *tampered})


def _drift(warehouse: Warehouse, drift: KnownDrift) -> Problem:
    pipeline, name = warehouse.pipeline, drift.target
    found = f"at {drift.found_at:%Y-%m-%d %H:%M}Z: {drift.rows:,}."
    remedy = f"Run {command('refresh', target=name, pipeline=pipeline.name)}, which repairs them."
    if not drift.in_copy:
        return Problem(True, f"Rows of target {name} that differed from its SELECT {found}", remedy, targets=[name])
    destination = destination_of(warehouse, pipeline.targets[name])
    text = f"{destination.unit.capitalize()} of {name} in {destination.name} that differed from its table {found}"
    return Problem(True, text, remedy, destinations=[name])


def _late_checks(warehouse: Warehouse, status: Status, stale: Collection[Target]) -> Iterator[Problem]:
    """One problem for all the checks that are behind, and one for all that are stale: there may be hundreds."""
    pipeline = warehouse.pipeline
    limit = pipeline.settings.max_lag_seconds + pipeline.settings.schedule_gap_seconds
    figures = {target: status.targets[target.name] for target in pipeline.checks}
    if behind := [target.name for target, each in figures.items() if each.backlog_seconds > limit and not each.error]:
        yield Problem(True, f"These checks are behind: {listed(behind, len(behind))}.", backlog_remedy(pipeline))
    if new := [target for target in figures if target in stale]:
        yield Problem(
            _stale_seconds(warehouse, new[0], figures[new[0]]) > limit,
            f"These checks are new or edited, and have not run yet: {listed([each.name for each in new], len(new))}.",
            stale_remedy(pipeline, None, stale),
        )


def _mistakes(pipeline: Pipeline) -> Iterator[Problem]:
    mend = f"Mend the file, and test it with {command('check', pipeline=pipeline.name)}."
    for mistake in pipeline.mistakes:
        if names := [name for name, target in pipeline.stopped.items() if mistake in target.mistakes]:
            effect = "Until then, no change or erasure reaches what is stopped. It then catches up by itself."
            yield Problem(True, f"Stopped: {', '.join(names)}. {mistake}", f"{mend} {effect}", targets=names)
        else:
            yield Problem(True, mistake, mend)


def _undeclared(warehouse: Warehouse) -> Iterator[Problem]:
    for name in undeclared_names(warehouse):
        is_behind = warehouse.execute("select from cdc.pending_sets where target = %(name)s limit 1", name=name)
        yield Problem(
            bool(is_behind.rowcount),
            f"Target {name} has no files any more, so no change or erasure reaches its table.",
            f"Put its files back, or drop it with {command('db upgrade', discard=name)}.",
        )


def _set_aside(warehouse: Warehouse, target: Target) -> Iterator[Problem]:
    causes = set_aside.by_cause(warehouse.connection, target, EXAMPLES)
    effect = "Their rows are not in it"
    if set_aside.keeps_last_good_rows(target.scope):
        effect = "Each keeps its last good rows, or none if a row has left it"
    elif len(target.scopes) > 1:
        effect = "Their rows are not in it, or are out of date"
    for each in causes:
        yield Problem(
            True,
            f"Target {target.name} has set aside {each.scopes:,} of its scopes, for which "
            f"{failure_of(each.cause)}: {listed(each.examples, each.scopes)}. {effect}.",
            set_aside_remedy(target, each.cause),
            Loss(f"set-aside:{target.name}", each.newest),
            targets=[target.name],
        )


def _stale_seconds(warehouse: Warehouse, target: Target, figures: TargetStatus) -> float:
    """How long the target has been stale. An edit that no run has noticed yet counts from when its file was written."""
    if figures.stale_seconds is not None:
        return figures.stale_seconds
    files = (each.file.with_suffix(suffix) for each in (target, *target.unstored) for suffix in (".sql", ".yaml"))
    edited = max((file.stat().st_mtime for file in files if file.exists()), default=time.time())
    if figures.last_success and target in stale_tables(warehouse):
        # A deployment may keep a file's old time, but the last curation still ran without the edit.
        edited = max(edited, figures.last_success.timestamp())
    return time.time() - edited
