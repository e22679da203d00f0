"""A target's collection in Typesense: its name, its schema, and how far it is published."""

import functools
import hashlib
import re
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import msgspec

from kdscdc.db.connection import Connection
from kdscdc.db.statements import name, render
from kdscdc.declarations.files import CollectionFile
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.search.index import SearchIndex
from kdscdc.settings import Settings


@contextmanager
def open_index(settings: Settings) -> Iterator[SearchIndex]:
    if not (settings.typesense_url and settings.typesense_api_key):
        raise KdscdcError(
            "Typesense is not configured: set KDSCDC_TYPESENSE_URL and KDSCDC_TYPESENSE_API_KEY. "
            "Documents wait in the warehouse until then."
        )
    with closing(SearchIndex(settings.typesense_url, settings.typesense_api_key.get_secret_value())) as index:
        yield index


@dataclass(frozen=True)
class Publication:
    collection: str
    revision: int
    """Every document up to this revision has been sent. One writer a target makes revisions commit in order."""


def publication(connection: Connection, target: Target) -> Publication | None:
    found = connection.execute("select collection, revision from cdc.publications where target = %s", (target.name,))
    return next((Publication(*row) for row in found), None)


def record_publication(connection: Connection, target: Target, published: Publication) -> None:
    connection.execute(
        "insert into cdc.publications values (%s, %s, %s) on conflict (target) do update "
        "set collection = excluded.collection, revision = excluded.revision, published_at = now()",
        (target.name, published.collection, published.revision),
    )


def schema_of(target: Target) -> CollectionFile:
    assert target.collection
    return target.collection


def _prefix(target: Target) -> str:
    schema = schema_of(target)
    digest = hashlib.sha256(msgspec.json.encode((schema.fields, schema.options), order="sorted")).hexdigest()
    return f"{schema.name}_{digest[:8]}_"


def create_collection(index: SearchIndex, target: Target) -> str:
    """A new, empty collection. Its name tells which alias and which schema it is for."""
    collection, schema = _prefix(target) + uuid.uuid4().hex[:8], schema_of(target)
    index.create(collection, list(schema.fields), schema.options)
    return collection


def _is_built_for(target: Target, collection: str) -> bool:
    """Whether this engine made the collection, for this target's alias."""
    return bool(re.fullmatch(f"{schema_of(target).name}_[0-9a-f]{{8}}_[0-9a-f]{{8}}", collection))


def is_outdated(target: Target, collection: str) -> bool:
    """Whether the collection was made with other fields than the target declares now."""
    return not collection.startswith(_prefix(target))


def serving_and_spare(index: SearchIndex, target: Target) -> tuple[str | None, list[str]]:
    """The collection behind the alias, if there is one, and the others that were made for it."""
    alias = schema_of(target).name
    serving, existing = index.aliased(alias), index.collections()
    if alias in existing:
        raise KdscdcError(f"Typesense has a collection named {alias}, a name that the alias needs. Drop or rename one.")
    spare = [each for each in existing if each != serving and _is_built_for(target, each)]
    return serving if serving in existing else None, spare


def needs_reindex(connection: Connection, target: Target) -> bool:
    """Whether the declared fields have changed since the live collection was made."""
    published = publication(connection, target)
    return bool(published and is_outdated(target, published.collection))


def serves_outdated(index: SearchIndex, target: Target) -> bool:
    """Like `needs_reindex`, but it asks Typesense. The warehouse forgets a collection when its target is dropped."""
    serving, _ = serving_and_spare(index, target)
    return serving is not None and is_outdated(target, serving)


def unpublished(connection: Connection, target: Target, at_most: int | None = None) -> int:
    """How many documents wait to be sent."""
    published = publication(connection, target)
    [(count,)] = connection.execute(
        f"select count(*) from (select from {name('curated', target.name)} where _revision > %s limit %s) as waiting",
        (published.revision if published else 0, at_most),
    )
    return int(count)


@functools.lru_cache(64)
def statement(template: str, target: Target) -> str:
    floats = [field["name"] for field in schema_of(target).fields if field["type"] == "float"]
    return render(template, target=target, floats=floats)
