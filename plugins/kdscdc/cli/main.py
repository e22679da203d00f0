"""The list of commands. Only the one that was asked for is imported, so that `kdscdc --help` loads no engine."""

import gc
import importlib
import sys
from typing import NamedTuple

import typer


class Command(NamedTuple):
    """One command: the function or the Typer group of this name in its module."""

    name: str
    module: str
    summary: str


PANELS = {
    "Run": (
        Command(
            "demo", "local", "Run the local stack, and send simulated restaurant traffic, or a file's, through SQS."
        ),
        Command("up", "local", "Run a warehouse and Airflow here. With --source, make live tables of that database."),
        Command("playground", "local", "Start an empty PostgreSQL to try kdscdc on, and print its URL."),
        Command(
            "ingest",
            "ingest",
            "Run the whole flow on a file of messages, or on what a replication slot holds, without Airflow.",
        ),
        Command(
            "reevaluate", "ingest", "Retry unresolved rows, apply mapping changes, and finish all that is pending."
        ),
    ),
    "Look": (
        Command("status", "status", "Show lag, and each problem with what mends it. Exits 1 if unhealthy."),
        Command("trace", "trace", "Tell one row's story: whether each target has it, why not, and what mends that."),
        Command(
            "verify", "refresh", "Compare staging with the source, and the outputs with staging. Exits 1 on drift."
        ),
    ),
    "Repair": (
        Command(
            "snapshot", "snapshot", "Make staging and the targets equal the source: the first load, and the repair."
        ),
        Command(
            "unconfirmed", "unconfirmed", "Count the rows that a full Debezium snapshot lacked, ask, and remove them."
        ),
        Command("refresh", "refresh", "Recompute targets from staging, and repair the rows that differ."),
        Command("reindex", "refresh", "Rebuild Typesense collections behind their aliases, with no downtime."),
        Command("replay", "replay", "Stage messages again, and repair their rows. By default, all that landing has."),
        Command(
            "erase", "erase", "Erase one row's content everywhere, for good. No replay or redelivery brings it back."
        ),
        Command("accept", "accept", "Live with a loss that `status` names, so that it no longer counts as unhealthy."),
    ),
    "Declare": (
        Command(
            "init", "project", "Write a project, from a source database if one is given. It never overwrites a file."
        ),
        Command("pull", "pull", "Bring the pipeline's file up to date with the source, after a migration there."),
        Command("check", "project", "Validate the declarations against the warehouse, and with --source the source."),
        Command("test", "test", "Run the targets' tests. It needs no queue and no Airflow, and changes nothing."),
        Command("explain", "project", "Say what each change recomputes in a target, and print its SQL."),
    ),
    "Manage": (
        Command("db", "upgrade", "The warehouse."),
        Command("tenants", "tenants", "The tenant mapping."),
        Command("access", "access", "Database roles that read only their own tenants' rows."),
        Command("quarantine", "quarantine", "Messages that could not be applied."),
        Command("sources", "sources", "Source databases and their logs."),
    ),
}


def build_app(wanted: str | None) -> typer.Typer:
    app = typer.Typer(
        help="Debezium change events to tenant-correct PostgreSQL tables and Typesense documents.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for panel, commands in PANELS.items():
        for name, module, summary in commands:
            found = getattr(importlib.import_module(f"kdscdc.cli.{module}"), name) if name == wanted else _only_listed
            if isinstance(found, typer.Typer):
                app.add_typer(found, name=name, help=summary, rich_help_panel=panel, no_args_is_help=True)
            else:
                app.command(name, help=summary, rich_help_panel=panel)(found)
    return app


def _only_listed() -> None:
    """Stands in the list for a command that was not asked for."""


def main() -> None:
    if wanted := next((argument for argument in sys.argv[1:] if not argument.startswith("-")), None):
        from kdscdc.cli.terminal import refuse_stray_url, reporting
        from kdscdc.db.garbage import collector_paused

        with reporting():
            refuse_stray_url(sys.argv[1:])
            with collector_paused():
                app = build_app(wanted)
                # What was imported stays to the end, so searching it for garbage only takes time.
                gc.freeze()
            app()
    else:
        build_app(None)()
