"""Rebuilding a collection behind its alias, with no downtime."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import psycopg

from kdscdc.curation.refreshing import known_drift
from kdscdc.db.connection import Connection
from kdscdc.db.locks import collection_lock, locked, reindex_lock
from kdscdc.db.quoting import name
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.publishing.collections import (
    create_collection,
    drop_collections,
    schema_of,
    serving_collection,
    spare_collections,
)
from kdscdc.publishing.publications import Publication, record_publication
from kdscdc.publishing.publish import Sent, send_since
from kdscdc.publishing.rejections import Rejection, record_rejections, rejected_ids
from kdscdc.publishing.typesense import SearchIndex

_OWNED = ("synonyms", "overrides")
"""Up to Typesense 29, each belongs to its collection."""
_NAMED = ("synonym_sets", "curation_sets")
"""From 30 on, they are in sets, which a collection only names."""


@dataclass(frozen=True)
class SearchRules:
    """A collection's synonyms and overrides. Users make them in Typesense, and they go when it is dropped."""

    owned: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    named: dict[str, list[str]] = field(default_factory=dict)


def reindex(
    connection: Connection, index: SearchIndex, target: Target, on_progress: Callable[[Sent], None] = lambda _: None
) -> Sent:
    """Build a new collection while the old one serves and is kept current, then move the alias."""
    alias, sent = schema_of(target).name, Sent()
    rejections: dict[str, list[Rejection]] = {}

    def catch_up(built: Publication) -> Publication:
        for chunk in send_since(connection, index, target, built, sent):
            built = Publication(built.collection, chunk.revision)
            for changed in rejections.keys() & chunk.ids:
                del rejections[changed]
            for rejection in chunk.rejections:
                rejections.setdefault(rejection.id, []).append(rejection)
            on_progress(sent)
        return built

    with locked(connection, reindex_lock(target.name), wait=1):
        _drop_spare(connection, index, target)
        # A key that may not read them fails here, and not after the whole build.
        read_rules(index, alias)
        new = create_collection(index, target)
        try:
            built = catch_up(Publication(new, 0))
            with locked(connection, collection_lock(target.name)):
                built = catch_up(built)
                _check_fit_to_serve(connection, target, rejections)
                give_rules(index, new, read_rules(index, alias), schema_of(target).options)
                index.point(alias, built.collection)
                with connection.transaction():
                    earlier = list(rejected_ids(connection, target))
                    record_rejections(
                        connection, target, earlier, [each for found in rejections.values() for each in found]
                    )
                    record_publication(connection, target, built)
                    known_drift.forget_copy(connection, target)
        finally:
            # This drops the old collection after a success, and the half-built one after a failure.
            # If it fails too, the next publication does it.
            with contextlib.suppress(KdscdcError, psycopg.Error):
                _drop_spare(connection, index, target, new)
    return sent


def _drop_spare(connection: Connection, index: SearchIndex, target: Target, *unlisted: str) -> None:
    """Drop the collections that do not serve. `unlisted` are so new that a follower may not list them yet."""
    with locked(connection, collection_lock(target.name)):
        serving = serving_collection(connection, index, target)
        spare = spare_collections(index, target, serving) | {each for each in unlisted if each != serving}
        drop_collections(index, target, spare, serving)


def _check_fit_to_serve(connection: Connection, target: Target, rejections: dict[str, list[Rejection]]) -> None:
    """Refuse a collection that rejects documents wholesale, as with a wrong field type. The old one then serves."""
    new = rejections.keys() - rejected_ids(connection, target)
    if new:
        [(live,)] = connection.execute(f"select count(*) from {name('curated', target.name)} where deleted_at is null")
        if len(new) > max(10, live // 100) or len(new) == live:
            raise KdscdcError(
                f"The new collection of {target.name} rejected {len(new)} of {live} documents, so the old one still "
                f"serves. Correct the target's fields. The first reason: {rejections[min(new)][0].reason}"
            )


def read_rules(index: SearchIndex, alias: str) -> SearchRules:
    """The rules of the collection that serves, if one does."""
    serving = index.aliased(alias)
    if not (serving and index.exists(serving)):
        return SearchRules()
    settings = index.settings(serving)
    if any(kind in settings for kind in _NAMED):
        return SearchRules(named={kind: settings[kind] for kind in _NAMED if settings.get(kind)})
    return SearchRules(owned={kind: index.rules(serving, kind) for kind in _OWNED})


def give_rules(index: SearchIndex, collection: str, rules: SearchRules, declared: Collection[str]) -> None:
    """Give a collection these rules. Sets that the target declares among its options stay as it declares them."""
    for kind, sets in rules.named.items():
        if kind not in declared:
            index.alter(collection, {kind: sets})
    for kind, found in rules.owned.items():
        for rule in found:
            index.put_rule(collection, kind, rule)
