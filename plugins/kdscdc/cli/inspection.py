"""Commands that only look."""

from dataclasses import asdict
from typing import Annotated

import msgspec
import typer

from kdscdc.cli.options import AnyPipeline, Json, chosen_pipelines, warehouse
from kdscdc.cli.terminal import say, show
from kdscdc.errors import KdscdcError
from kdscdc.operations import trace as tracing
from kdscdc.operations.health import Problem, duration, find_problems
from kdscdc.operations.status import Status, read_status


def _print_json(value: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value)))


def status(pipeline: AnyPipeline = None, json: Json = False) -> None:
    """Show lag, backlogs, unresolved rows and quarantine, and what mends each problem. Exits 1 if unhealthy."""
    pipelines = chosen_pipelines(pipeline)
    with warehouse() as connection:
        statuses = {each: read_status(connection, each) for each in pipelines}
        problems = {each: find_problems(connection, each, found) for each, found in statuses.items()}
    healthy = not any(problem.unhealthy for found in problems.values() for problem in found)
    if json:
        _print_json(
            {
                "healthy": healthy,
                "lag_seconds": max(each.lag_seconds for each in statuses.values()),
                "tenant_unresolved": sum(each.tenant_unresolved for each in statuses.values()),
                "quarantined": sum(each.quarantined for each in statuses.values()),
                "pipelines": {
                    each.name: asdict(found) | {"problems": problems[each]} for each, found in statuses.items()
                },
            }
        )
    else:
        for each, found in statuses.items():
            _print_status(each.name, found, problems[each])
    if not healthy:
        raise typer.Exit(1)


def _print_status(name: str, status: Status, problems: list[Problem]) -> None:
    unhealthy = any(problem.unhealthy for problem in problems)
    say(f"{name}: {'UNHEALTHY' if unhealthy else 'healthy'}", "bold red" if unhealthy else "bold green")
    if not (status.last_landed_at or status.unstaged_messages or problems):
        say("Landing is empty.\n")
        return
    source = (
        ""
        if status.source_lag_seconds is None
        else f" The last batch was staged {duration(status.source_lag_seconds)} after its newest change."
    )
    say(f"Lag {duration(status.lag_seconds)}. {status.unstaged_messages} messages wait to be staged.{source}")
    say(f"{status.tenant_unresolved} rows are unresolved, and {status.quarantined} records are quarantined.")
    show(
        ("Target", "Backlog keys", "Behind", "Last success", "Unpublished", "Rejected")[
            : 6 if any(each.documents for each in status.targets.values()) else 4
        ],
        (
            (target, each.backlog_keys, duration(each.backlog_seconds), each.last_success)
            + ((each.documents.unpublished, each.documents.rejected) if each.documents else ())
            for target, each in status.targets.items()
        ),
    )
    if status.unresolved:
        show(
            ("Unresolved", "Rows", "Over an hour", "Over a day", "Oldest"),
            (
                (e.reason, e.rows, e.older_than_an_hour, e.older_than_a_day, duration(e.oldest_seconds))
                for e in status.unresolved
            ),
        )
    for problem in problems:
        say(f"{'UNHEALTHY' if problem.unhealthy else 'Note'}: {problem.text}", "red" if problem.unhealthy else "yellow")
        say(f"  {problem.remedy}")
    say("")


def trace(
    key: Annotated[str, typer.Argument(metavar="GUID", help="Any table's key. A composite one has commas.")],
    pipeline: AnyPipeline = None,
    json: Json = False,
) -> None:
    """Tell one row's story: messages, positions, relation, tenant, state and curated rows."""
    with warehouse() as connection:
        stories = [story for each in chosen_pipelines(pipeline) for story in tracing.trace(connection, each, key)]
    if not stories:
        raise KdscdcError(
            f"No staged row has the key {key}. Its messages have not come, are not staged yet (`kdscdc status`), "
            "or could not be read (`kdscdc quarantine list`)."
        )
    if json:
        _print_json(stories)
    else:
        for story in stories:
            _print_story(story)


def _print_story(story: tracing.Story) -> None:
    say(f"{story.table} {story.key} in {story.source_database}: {story.state}", "bold")
    say(f"Tenant: {story.tenant or 'none'}. Store: {story.store or 'none'}. Position: {story.token or 'none'}.")
    if story.diagnostic:
        say(story.diagnostic, "yellow")
    for table, relation in story.relations.items():
        show(("Column", "Value"), relation.items(), table)
    show(
        ("Batch", "Landed", "Op", "Source time", "Coordinates", "Outcome"),
        (
            (f"{m.batch_id}:{m.ordinal}", m.landed_at, m.op, m.source_time, m.coordinates, m.outcome)
            for m in story.messages
        ),
        "Messages in landing",
    )
    if story.quarantined:
        show(("Id", "Reason", "Detail"), ((q.id, q.reason, q.detail) for q in story.quarantined), "Quarantine")
    show(("Target", "Key", "Tenant"), ((row.target, row.key, row.tenant) for row in story.curated), "Curated rows")
