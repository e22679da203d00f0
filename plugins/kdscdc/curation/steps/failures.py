"""When a target's steps fail as a whole: nothing of their work stays, and the target's own SELECT takes over."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from kdscdc.curation.store import steps
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing.guard import RowError
from kdscdc.curation.writing.writes import Writer
from kdscdc.db.connection import SERVERS_LIMITS, describe, is_passing
from kdscdc.errors import KdscdcError

logger = logging.getLogger(__name__)


class StepsError(KdscdcError):
    """The steps cannot be made or kept. It says why in words that hold no value."""


@contextmanager
def steps_errors() -> Iterator[None]:
    """Make a StepsError of whatever fails inside, unless a retry would get past it."""
    try:
        yield
    except RowError as error:
        raise StepsError(str(error)) from None
    except psycopg.Error as error:
        if is_passing(error) and not isinstance(error, SERVERS_LIMITS):
            raise
        raise StepsError(describe(error)) from None


@contextmanager
def all_or_nothing(writer: Writer) -> Iterator[None]:
    """Work on steps that leaves nothing written, and nothing counted, unless it all succeeds."""
    counts, with_set_aside, causes = writer.counts, set(writer.with_set_aside), writer.causes.copy()
    try:
        with steps_errors(), writer.table.connection.transaction():
            yield
    except KdscdcError:
        writer.counts, writer.with_set_aside, writer.causes = counts, with_set_aside, causes
        raise


def give_up_steps(table: CuratedTable, error: StepsError) -> None:
    logger.warning("%s is recomputed by its own SELECT, because its steps fail: %s", table.target.name, error)
    steps.record_failure(table.connection, table.target.name, str(error))
