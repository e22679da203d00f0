"""kdscdc sources."""

from datetime import datetime
from typing import Annotated

import typer

from kdscdc.cli.options import AnyPipeline, chosen_pipelines, moment, warehouse
from kdscdc.cli.processing import show_outcome
from kdscdc.cli.terminal import say, show, track
from kdscdc.db.connection import Connection
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.operations import epochs
from kdscdc.operations.replay import curate_replayed

app = typer.Typer(name="sources", help="Source databases and their logs.")


def _pipelines_of(connection: Connection, pipeline: str | None, name: str) -> list[Pipeline]:
    known = {
        each: [source.name for source in epochs.list_sources(connection, each)] for each in chosen_pipelines(pipeline)
    }
    if not (found := [each for each, names in known.items() if name in names]):
        raise KdscdcError(f"No event has come from {name}. `kdscdc sources list` shows the names.")
    return found


@app.command("list")
def list_sources(pipeline: AnyPipeline = None) -> None:
    """List the source databases that have sent events."""
    with warehouse() as connection:
        rows = [
            (each.name, source.name, len(source.epochs), source.high_water_at, source.restarted_after)
            for each in chosen_pipelines(pipeline)
            for source in epochs.list_sources(connection, each)
        ]
    show(("Pipeline", "Source database", "Epoch", "Time of highest position", "Log restarted after"), rows)


@app.command()
def new_epoch(
    name: str,
    since: Annotated[datetime, typer.Option(parser=moment, metavar="TIME", help="The source time of the restart.")],
    pipeline: AnyPipeline = None,
) -> None:
    """After a failover, restore or major upgrade: make events since TIME outrank earlier ones, and replay them."""
    with warehouse() as connection:
        for each in _pipelines_of(connection, pipeline, name):
            run = Run()
            messages = epochs.start_epoch(connection, each, name, since, run, track)
            show_outcome(curate_replayed(connection, each, run, track))
            say(f"{each.name}: {name} has a new epoch since {since.isoformat()}. Replayed {messages} messages.")
            if any(source.name == name and source.restarted_after for source in epochs.list_sources(connection, each)):
                raise KdscdcError("Positions still fall, so the log restarted at another time. See `kdscdc status`.")


@app.command()
def dismiss(name: str, pipeline: AnyPipeline = None) -> None:
    """Clear the alarm of a source whose clock jumped while its log went on."""
    with warehouse() as connection:
        for each in _pipelines_of(connection, pipeline, name):
            epochs.dismiss_alarm(connection, each, name)
    say("Dismissed.")
