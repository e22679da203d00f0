"""What commands share: their options, the pipelines that these choose, and the warehouse."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from kdscdc.cli.terminal import ask
from kdscdc.curation.store.registry import taken_names
from kdscdc.db.connection import Connection, connect, translated_errors
from kdscdc.db.garbage import collector_paused
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.pipeline import Pipeline, Project, is_pipeline_name, load_project, pipeline_names
from kdscdc.declarations.targets import Target
from kdscdc.errors import DeclarationError, KdscdcError
from kdscdc.inspection.commands import ASK
from kdscdc.local.state import running_warehouse_url
from kdscdc.settings import load_settings

logger = logging.getLogger(__name__)

DEFAULT_PIPELINE = "kds"


def _asked_for(source: str | None) -> str | None:
    if source != ASK:
        return source
    return ask("The source database, as postgresql://user@host/database", "--source URL", secret=True)


OnePipeline = Annotated[
    str | None, typer.Option("--pipeline", help="Which pipeline. By default the only one, or else kds.")
]
AnyPipeline = Annotated[str | None, typer.Option("--pipeline", help="Only this pipeline. By default all.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Source = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        callback=_asked_for,
        help="The source database, as postgresql://user@host/database, or - to be asked for it. "
        "PGPASSWORD or ~/.pgpass can hold its password.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Reason(StrEnum):
    malformed = "malformed"
    unsupported = "unsupported"
    withheld = "withheld"
    retries_exhausted = "retries_exhausted"


def moment(text: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text.strip())
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time like 2030-01-31T18:00:00Z.") from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def chosen_project(pipeline: str | None) -> Project:
    """The project, for a command that reports its mistakes itself."""
    with collector_paused():
        project = load_project(load_settings(), only=pipeline)
    if not project.pipelines:
        raise DeclarationError("\n".join(project.mistakes))
    return project


def usable_project(pipeline: str | None) -> Project:
    """The project, for a command that goes on with whatever has no mistake. It warns of the rest."""
    project = chosen_project(pipeline)
    for line in left_out(project):
        logger.warning("%s", line)
    return project


def left_out(project: Project) -> list[str]:
    """A line for each mistake that stops a pipeline or a target."""
    lines = [f"Pipeline {name} is stopped: {each}" for name, found in project.unreadable.items() for each in found]
    stopped = (target for pipeline in project.pipelines for target in pipeline.stopped.values())
    return lines + [line for target in stopped for line in str(target).splitlines()]


def one_name(pipeline: str | None) -> str:
    """The pipeline that a command for a single one is about."""
    if pipeline:
        return pipeline
    found = pipeline_names(load_settings())
    names = list(filter(is_pipeline_name, found)) or found
    if len(names) > 1 and DEFAULT_PIPELINE not in names:
        raise KdscdcError(f"Choose a pipeline with --pipeline: {', '.join(names)}.")
    return names[0] if len(names) == 1 else DEFAULT_PIPELINE


def one_pipeline(name: str | None) -> Pipeline:
    return chosen_pipelines(one_name(name))[0]


def chosen_pipelines(name: str | None) -> list[Pipeline]:
    return usable_project(name).pipelines


def chosen_targets(project: Project, names: Sequence[str] | None) -> list[tuple[Pipeline, Target]]:
    """The named targets, or else all that run. To name one that is stopped is an error."""
    known = [(each, target) for each in project.pipelines for target in each.targets.values()]
    chosen = []
    for name in dict.fromkeys(names or ()):
        if not (named := [(each, target) for each, target in known if target.name == name]):
            stopped = [str(each.stopped[name]) for each in project.pipelines if name in each.stopped]
            others = ", ".join(target.name for _, target in known)
            raise KdscdcError("\n".join(stopped) or f"There is no target {name}. There are: {others}.")
        chosen += named
    return chosen or known


def configured_database_url() -> str | None:
    settings = load_settings()
    return settings.database_url.get_secret_value() if settings.database_url else running_warehouse_url(settings)


def database_url() -> str:
    if not (url := configured_database_url()):
        raise KdscdcError("Set KDSCDC_DATABASE_URL to the warehouse (postgresql://...), or start `kdscdc up` here.")
    return url


@contextmanager
def connected() -> Iterator[Connection]:
    with translated_errors(), connect(database_url()) as connection:
        yield connection


def warehouse_of(connection: Connection, pipeline: Pipeline) -> Warehouse:
    """The pipeline's warehouse, with those targets stopped whose names are another pipeline's."""
    return Warehouse(connection, pipeline.stopping(taken_names(Warehouse(connection, pipeline))))


@contextmanager
def one_warehouse(pipeline: str | None) -> Iterator[Warehouse]:
    chosen = one_pipeline(pipeline)
    with connected() as connection:
        yield warehouse_of(connection, chosen)


@contextmanager
def chosen_warehouses(pipeline: str | None) -> Iterator[list[Warehouse]]:
    chosen = chosen_pipelines(pipeline)
    with connected() as connection:
        yield [warehouse_of(connection, each) for each in chosen]
