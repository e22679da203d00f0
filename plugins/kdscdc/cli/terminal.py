"""Output, progress and questions. Nothing here reads text as markup, since much of it comes from messages."""

import itertools
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec
import typer
from rich import box, progress
from rich.console import Console
from rich.table import Table

from kdscdc.db.connection import translated_errors
from kdscdc.errors import KdscdcError

_URL_WITH_PASSWORD = re.compile(r"(postgres|mysql|mariadb|sqlserver)[\w+]*://.*(:.*@|password=)")

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=None if sys.stdout.isatty() else 250)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def refuse_stray_url(arguments: Sequence[str]) -> None:
    """Refuse a URL that does not follow --source. Typer's own error would print it, with its password."""
    for before, argument in itertools.pairwise(["", *arguments]):
        if before != "--source" and not argument.startswith("--source=") and _URL_WITH_PASSWORD.search(argument):
            raise KdscdcError("A database's URL goes right after --source.")


def plain(value: object) -> str:
    """Text that cannot steer the terminal."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}Z"
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: object, style: str | None = None) -> None:
    out.print(plain(text), style=style)


def print_json(value: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value)))


def grid(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def show(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    out.print(grid(headings, rows, title), soft_wrap=False)


def track(items: Sequence[Any], label: str) -> Iterable[Any]:
    return progress.track(items, label, console=err, transient=True, disable=not err.is_terminal)


def progress_bar() -> progress.Progress:
    return progress.Progress(console=err, transient=True, disable=not err.is_terminal)


def confirm(question: str, yes: bool) -> None:
    """Say what will go, and ask unless --yes was given."""
    say(question)
    try:
        agreed = yes or typer.confirm("Go on?")
    except typer.Abort:
        raise KdscdcError("No answer, so that was not done. Pass --yes to go on without being asked.") from None
    if not agreed:
        raise KdscdcError("That was not done.")


def ask(question: str, option: str, *, secret: bool = False) -> str:
    """Ask for a value that `option` did not give. A secret is not shown as it is typed."""
    try:
        return str(typer.prompt(question, hide_input=secret and sys.stdin.isatty(), err=True)).strip()
    except typer.Abort:
        raise KdscdcError(f"No answer, so nothing was changed. Pass {option} to go on without being asked.") from None


class _Warnings(logging.Handler):
    """Prints warnings through the console that draws progress bars, so that the two do not mix."""

    def emit(self, record: logging.LogRecord) -> None:
        err.print(plain(f"{record.levelname.capitalize()}: {record.getMessage()}"), style="yellow")


_WARNINGS = _Warnings(logging.WARNING)


@contextmanager
def reporting() -> Iterator[None]:
    """Show the engine's warnings, and an error that a user can act on with no traceback."""
    logging.getLogger("kdscdc").addHandler(_WARNINGS)
    try:
        with translated_errors():
            yield
    except (KdscdcError, OSError) as error:
        err.print(plain(f"Error: {error}"), style="red")
        sys.exit(1)
