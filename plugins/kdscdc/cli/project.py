"""Commands for declaring a project, and fitting the warehouse to it."""

from pathlib import Path
from typing import Annotated

import typer

from kdscdc.cli.options import AnyPipeline, Yes, chosen_pipelines, chosen_targets, database_url, warehouse
from kdscdc.cli.recovery import rebuild_changed
from kdscdc.cli.terminal import confirm, say
from kdscdc.local.scaffold import write_project
from kdscdc.operations import check as checking
from kdscdc.operations import upgrade as upgrading

db = typer.Typer(name="db", help="The warehouse.")


@db.command()
def upgrade(
    discard: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Drop this table, column or target, as a refusal names it.")
    ] = None,
    rebuild: Annotated[bool, typer.Option(help="Rebuild new and changed targets now, instead of in Airflow.")] = True,
    yes: Yes = False,
) -> None:
    """Create or migrate the warehouse, and add what the declarations add. It refuses a change that loses data."""
    pipelines = chosen_pipelines(None)
    if discard:
        with warehouse() as connection:
            stakes = [f"{each} ({upgrading.rows_at_stake(connection, pipelines, each)} rows)" for each in discard]
        confirm(f"This drops the data of {', '.join(stakes)}.", yes)
    upgrading.upgrade(database_url(), pipelines, discard or ())
    say("The warehouse is up to date.")
    if rebuild:
        with warehouse() as connection:
            for pipeline in pipelines:
                rebuild_changed(connection, pipeline)


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
    pipeline: Annotated[
        str | None, typer.Option(help="Write a small pipeline of this name instead of the shipped ones.")
    ] = None,
) -> None:
    """Write a project: DAG files, include/ and settings. It never overwrites a file."""
    for path in write_project(directory, pipeline):
        say(f"Wrote {path}")
    say(f"Next, in {directory}: edit include/, then run `kdscdc up`, or `kdscdc check` with KDSCDC_DATABASE_URL set.")


def check(pipeline: AnyPipeline = None) -> None:
    """Validate the declarations, and each target's SQL against the database. It changes nothing."""
    pipelines = chosen_pipelines(pipeline)
    for warning in checking.check(database_url(), pipelines):
        say(f"Warning: {warning}", "yellow")
    for each in pipelines:
        say(f"{each.name}: {len(each.tables)} tables and {len(each.targets)} targets are valid.")


def explain(target: str) -> None:
    """Print a target's cascade paths and its SQL."""
    [(pipeline, chosen)] = chosen_targets(None, [target])
    typer.echo(checking.explain(pipeline, chosen))
