"""A *bookmark* says that a search has found nothing, so that the next need only look at the rows that changed since."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from kdscdc.db.warehouse import Warehouse


class Bookmark(NamedTuple):
    since: datetime
    """The search has seen what every set that was made before this time stands for."""
    whole_at: datetime
    """When it last looked at all rows."""


def present(warehouse: Warehouse) -> datetime:
    """The `since` of a search that starts now. A set bears the start of its transaction, which may still be open."""
    [(since,)] = warehouse.execute(
        "select least(now(), min(xact_start)) from pg_stat_activity "
        "where datname = current_database() and backend_type = 'client backend'"
    )
    return since  # type: ignore[no-any-return]


def bookmarks_of(warehouse: Warehouse, oldest: timedelta) -> dict[str, Bookmark]:
    """The bookmarks, by search, but for those whose last look at all rows is older than that."""
    found = warehouse.execute(
        "select search, since, whole_at from cdc.bookmarks "
        "where pipeline = %(pipeline)s and whole_at > now() - %(oldest)s",
        oldest=oldest,
    )
    return {search: Bookmark(*times) for search, *times in found}


def place(warehouse: Warehouse, search: str, since: datetime, whole_at: datetime | None) -> None:
    """Set a search's bookmark. With no `whole_at`, it has just looked at all rows."""
    warehouse.execute(
        "insert into cdc.bookmarks values (%(pipeline)s, %(search)s, %(since)s, coalesce(%(whole_at)s, now())) "
        "on conflict (pipeline, search) do update set since = excluded.since, whole_at = excluded.whole_at",
        search=search,
        since=since,
        whole_at=whole_at,
    )


def forget(warehouse: Warehouse, but: Collection[str] = ()) -> None:
    """Drop the pipeline's bookmarks, so that those searches look at all rows again."""
    statement = "delete from cdc.bookmarks where pipeline = %(pipeline)s and search <> all(%(but)s::text[])"
    warehouse.execute(statement, but=list(but))
