"""The command tree, and errors without tracebacks."""

import logging
import sys

import typer

from kdscdc.cli import inspection, local, processing, project, quarantine, recovery, sources, tenants
from kdscdc.cli.terminal import err, plain
from kdscdc.db.connection import translated_errors
from kdscdc.errors import KdscdcError

app = typer.Typer(
    help="Debezium change events to tenant-correct PostgreSQL tables and Typesense documents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in {
    "Run": (local.demo, local.up, processing.ingest, processing.reevaluate),
    "Look": (inspection.status, inspection.trace, recovery.verify),
    "Repair": (recovery.refresh, recovery.reindex, processing.replay, processing.erase),
    "Declare": (project.init, project.check, project.explain),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
for group in (project.db, tenants.app, quarantine.app, sources.app):
    app.add_typer(group, no_args_is_help=True, rich_help_panel="Manage")


class _Warnings(logging.Handler):
    """Through the console that draws progress bars, so that the two do not mix."""

    def emit(self, record: logging.LogRecord) -> None:
        err.print(plain(f"{record.levelname.capitalize()}: {record.getMessage()}"), style="yellow")


_WARNINGS = _Warnings(logging.WARNING)


def main() -> None:
    logging.getLogger("kdscdc").addHandler(_WARNINGS)
    try:
        with translated_errors():
            app()
    except (KdscdcError, OSError) as error:
        err.print(plain(f"Error: {error}"), style="red")
        sys.exit(1)
