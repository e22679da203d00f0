"""kdscdc quarantine."""

from typing import Annotated

import typer

from kdscdc.cli.options import AnyPipeline, Reason, Yes, chosen_pipelines, warehouse
from kdscdc.cli.terminal import confirm, say, show
from kdscdc.errors import KdscdcError
from kdscdc.intake.landing import split_arrival
from kdscdc.operations import quarantine

app = typer.Typer(name="quarantine", help="Messages that could not be applied.")
_SHOWN_BYTES = 10_000


@app.command("list")
def list_records(
    reason: Reason | None = None, limit: Annotated[int, typer.Option(min=1)] = 50, pipeline: AnyPipeline = None
) -> None:
    """List quarantined records, newest first."""
    with warehouse() as connection:
        names = [each.name for each in chosen_pipelines(pipeline)]
        records = quarantine.list_quarantined(connection, names, reason and reason.value, limit + 1)
    if not records:
        say("Nothing is quarantined" + (f" as {reason.value}." if reason else "."))
        return
    show(
        ("Id", "When", "Reason", "Table", "Key", "Detail"),
        ((r.id, r.quarantined_at, r.reason, r.table, ",".join(r.key or ()), r.detail) for r in records[:limit]),
    )
    if len(records) > limit:
        say("There are more. Raise --limit to see them.")


@app.command("show")
def show_record(
    record_id: Annotated[int, typer.Argument(metavar="ID")],
    raw: Annotated[bool, typer.Option("--raw", help="Write only the message, byte for byte.")] = False,
) -> None:
    """Show one record with its message. This is the only command that prints row content."""
    with warehouse() as connection:
        record, body = quarantine.show(connection, record_id)
    if raw:
        typer.echo(body, nl=False)
        return
    batch_id, ordinal = split_arrival(record.arrival)
    say(f"{record.reason}: {record.detail}", "bold")
    say(f"Pipeline {record.pipeline}, batch {batch_id}, message {ordinal}, {len(body)} bytes.\n")
    say(body[:_SHOWN_BYTES].decode(errors="backslashreplace"))
    if len(body) > _SHOWN_BYTES:
        say("\nThis is only the start. --raw gives all of it.")


@app.command()
def discard(
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...")] = None,
    reason: Annotated[Reason | None, typer.Option(help="All records with this reason.")] = None,
    pipeline: AnyPipeline = None,
    yes: Yes = False,
) -> None:
    """Remove quarantined messages for good. A row that one of them hides stays hidden until its next event."""
    if not ids and not reason:
        raise KdscdcError("Say what to discard: some ids, or --reason.")
    if reason is Reason.retries_exhausted:
        raise KdscdcError(
            "Those are rows that wait for a parent or a mapping, not messages. They leave quarantine when that comes, "
            "or when they are deleted or erased."
        )
    with warehouse() as connection:
        names = [each.name for each in chosen_pipelines(pipeline)]
        sizes = quarantine.choose(connection, names, ids or (), reason and reason.value)
        if sizes:
            confirm(f"This removes {len(sizes)} quarantined messages ({sum(sizes.values())} bytes) for good.", yes)
        say(f"Discarded {quarantine.discard(connection, list(sizes))} messages.")
