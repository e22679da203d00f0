"""kdscdc status."""

from dataclasses import asdict
from typing import Annotated

import typer

from kdscdc.cli.options import AnyPipeline, Json, chosen_project, connected, warehouse_of
from kdscdc.cli.terminal import plain, print_json, say, show
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.inspection.health import find_problems
from kdscdc.inspection.health.problem import Problem, duration, listed
from kdscdc.inspection.health.source import UNWATCHED
from kdscdc.inspection.status import Status, TargetStatus, read_status

_MOST_TARGETS, _MOST_NOTES = 6, 2
"""So many fit one screen."""


def status(
    pipeline: AnyPipeline = None,
    json: Json = False,
    all_: Annotated[bool, typer.Option("--all", help="List every target, table and note.")] = False,
) -> None:
    project = chosen_project(pipeline)
    with connected() as connection:
        warehouses = [warehouse_of(connection, each) for each in project.pipelines]
        statuses = {each.pipeline.name: read_status(each) for each in warehouses}
        problems = {each.pipeline.name: find_problems(each, statuses[each.pipeline.name]) for each in warehouses}
    healthy = not (project.unreadable or any(problem.unhealthy for found in problems.values() for problem in found))
    if json:
        print_json(
            {
                "healthy": healthy,
                "lag_seconds": max((each.lag_seconds for each in statuses.values()), default=0),
                "tenant_unresolved": sum(each.tenant_unresolved for each in statuses.values()),
                "quarantined": sum(each.quarantined for each in statuses.values()),
                "pipelines": {name: asdict(found) | {"problems": problems[name]} for name, found in statuses.items()},
                "unreadable_pipelines": project.unreadable,
            }
        )
    else:
        for declared in (each.pipeline for each in warehouses):
            _print_status(declared, statuses[declared.name], problems[declared.name], all_)
        for name, mistakes in project.unreadable.items():
            say(f"{name}: UNHEALTHY", "bold red")
            for mistake in mistakes:
                say(f"UNHEALTHY: The pipeline is stopped. {mistake}", "red")
    if not healthy:
        raise typer.Exit(1)


def _print_status(pipeline: Pipeline, status: Status, problems: list[Problem], in_full: bool) -> None:
    name, unhealthy = pipeline.name, any(problem.unhealthy for problem in problems)
    if unhealthy:
        say(f"{name}: UNHEALTHY", "bold red")
    elif status.has_run:
        say(f"{name}: healthy", "bold green")
    else:
        say(f"{name}: not started", "bold")
    if not status.has_source_connection:
        say(UNWATCHED)
    if status.slot:
        say(f"{status.slot.holding} That was at {plain(status.slot.seen_at)}.")
    if not (status.last_landed_at or status.unstaged_messages or status.proofs or problems):
        say("Landing is empty.\n")
        return
    source = (
        ""
        if status.source_lag_seconds is None
        else f" The last batch was staged {duration(status.source_lag_seconds)} after its newest change."
    )
    say(f"Lag {duration(status.lag_seconds)}. {status.unstaged_messages} messages wait to be staged.{source}")
    say(f"{status.tenant_unresolved} rows are unresolved, and {status.quarantined} messages or rows are quarantined.")
    listed_targets = pipeline.targets.values() if in_full else pipeline.own_targets
    _print_targets({each.name: status.targets[each.name] for each in listed_targets}, in_full)
    if pipeline.checks:
        say(f"Checks on live rows: {len(pipeline.checks)}.")
    if status.proofs or status.has_source_connection:
        _print_proofs(list(pipeline.tables), status, in_full)
        say(f"Last look for changes that send no event: {plain(status.looked_at or 'none yet')}.")
    if status.unresolved and (in_full or unhealthy):
        show(
            ("Unresolved", "Rows", "Over an hour", "Over a day", "Oldest"),
            (
                (e.reason, e.rows, e.older_than_an_hour, e.older_than_a_day, duration(e.oldest_seconds))
                for e in status.unresolved
            ),
        )
    shown = problems if in_full or unhealthy else problems[:_MOST_NOTES]
    for problem in shown:
        say(f"{'UNHEALTHY' if problem.unhealthy else 'Note'}: {problem.text}", "red" if problem.unhealthy else "yellow")
        say(f"  {problem.remedy}")
    if len(shown) < len(problems):
        say(f"{len(problems) - len(shown)} more notes are shown with --all.")
    say("")


def _print_targets(targets: dict[str, TargetStatus], in_full: bool) -> None:
    """List the targets that are in trouble, and then the costliest."""
    ranked = sorted(targets.items(), key=lambda each: (not _is_troubled(each[1]), -(each[1].update_seconds or 0)))
    count = len(ranked) if in_full else max(_MOST_TARGETS, sum(map(_is_troubled, targets.values())))
    shown, others = ranked[:count], [each for _, each in ranked[count:]]
    show(
        ("Target", "Pending keys", "Behind", "Last success", "An update costs", "Unpublished", "Rejected")[
            : 7 if any(each.published for _, each in shown) else 5
        ],
        (
            (target, each.backlog_keys, duration(each.backlog_seconds), each.last_success, each.cost)
            + ((each.published.unpublished, each.published.rejected) if each.published else ())
            for target, each in shown
        ),
    )
    if others:
        behind = duration(max(each.backlog_seconds for each in others))
        say(f"{len(others)} more targets cost less, and are at most {behind} behind. --all lists them.")


def _is_troubled(target: TargetStatus) -> bool:
    return bool(target.error or target.set_aside or (target.published and target.published.rejected))


def _print_proofs(tables: list[str], status: Status, in_full: bool) -> None:
    """List the tables that differ from the source, and sum up the others."""
    if shown := [table for table in tables if in_full or status.differing(table)]:
        show(
            ("Table", "Last proved equal to the source", "Rows that differ"),
            ((table, status.proved_at(table) or "never", status.differing(table)) for table in shown),
        )
    others = {table: status.proved_at(table) for table in tables if table not in shown}
    suspects = {each.table for each in status.suspect_tables}
    if times := [time for table, time in others.items() if time and table not in suspects]:
        say(f"{len(times)} tables were proved equal to the source, all since {plain(min(times))}.")
    if never := [table for table, time in others.items() if not time]:
        say(f"These were never proved equal to the source: {listed(never, len(never))}.")
