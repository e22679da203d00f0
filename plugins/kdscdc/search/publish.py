"""Sending changed documents to Typesense."""

import contextlib
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from kdscdc.db.connection import Connection, use_indexes
from kdscdc.db.locks import locked
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError
from kdscdc.search.collections import (
    Publication,
    create_collection,
    is_outdated,
    publication,
    record_publication,
    schema_of,
    serving_and_spare,
    statement,
)
from kdscdc.search.index import SearchIndex

log = logging.getLogger(__name__)

CHUNK_DOCUMENTS = 2000
Rejection = tuple[str, str, str]
"""Id, source database and reason."""


@dataclass
class Sent:
    documents: int = 0
    removed: int = 0
    rejected: int = 0

    def __str__(self) -> str:
        return f"{self.documents} documents sent, {self.removed} removed, {self.rejected} rejected"


@dataclass
class Chunk:
    revision: int
    ids: list[str]
    rejections: list[Rejection] = field(default_factory=list)


def writer_lock(
    connection: Connection, target: Target, wait: float | None = None
) -> contextlib.AbstractContextManager[None]:
    """Typesense has no conditional write, so a collection has one writer at a time."""
    return locked(connection, f"collection {target.name}", wait)


def reindex_lock(connection: Connection, target: Target, wait: float) -> contextlib.AbstractContextManager[None]:
    return locked(connection, f"reindex {target.name}", wait)


def _is_reindexing(connection: Connection, target: Target) -> bool:
    try:
        with reindex_lock(connection, target, wait=0):
            return False
    except BusyError:
        return True


def publish(
    connection: Connection,
    index: SearchIndex,
    target: Target,
    *,
    wait: float | None = None,
    seconds: float | None = None,
) -> Sent:
    """Send what changed since the last time, for about `seconds` at most. Sending a chunk twice is harmless."""
    sent, deadline = Sent(), time.monotonic() + (seconds or float("inf"))
    with writer_lock(connection, target, wait):
        live = live_publication(connection, index, target)
        for chunk in send_since(connection, index, target, live, sent):
            with connection.transaction():
                record_rejections(connection, target, chunk.ids, chunk.rejections)
                record_publication(connection, target, Publication(live.collection, chunk.revision))
            if time.monotonic() > deadline:
                break
    return sent


def live_publication(connection: Connection, index: SearchIndex, target: Target) -> Publication:
    """The collection behind the alias, made if need be. One that we have no record of gets every document."""
    collection, spare = serving_and_spare(index, target)
    if spare and not _is_reindexing(connection, target):
        # What a killed reindex left takes up memory, and may hold documents that have been erased since.
        for each in spare:
            index.drop(each)
    if collection is None:
        collection = create_collection(index, target)
        index.point(schema_of(target).name, collection)
    recorded = publication(connection, target)
    if not recorded or recorded.collection != collection:
        record_publication(connection, target, recorded := Publication(collection, 0))
    return recorded


def read_changed(connection: Connection, target: Target, revision: int) -> list[Any]:
    """The next chunk of changed_documents.sql."""
    with connection.transaction():
        use_indexes(connection)
        parameters = {"revision": revision, "documents": CHUNK_DOCUMENTS}
        return connection.execute(statement("search/sql/changed_documents.sql", target), parameters).fetchall()


def send_since(
    connection: Connection, index: SearchIndex, target: Target, start: Publication, sent: Sent
) -> Iterator[Chunk]:
    rows = read_changed(connection, target, start.revision)
    with ThreadPoolExecutor(1) as sender:
        while rows:
            # The next chunk is read while Typesense indexes this one.
            sending = sender.submit(_send, index, target, start.collection, rows, sent)
            rows = read_changed(connection, target, rows[-1][0])
            yield sending.result()


def _send(index: SearchIndex, target: Target, collection: str, rows: list[Any], sent: Sent) -> Chunk:
    documents = {document_id: rest for _, document_id, *rest in rows}
    chunk = Chunk(rows[-1][0], list(documents))
    live = {document_id: found for document_id, found in documents.items() if found[1]}
    reasons = index.upsert(collection, [document for _, document, _ in live.values()])
    refused = []
    for (document_id, (owner, _, others)), reason in zip(live.items(), reasons, strict=True):
        if reason is not None:
            refused.append(document_id)
            chunk.rejections.append((document_id, owner, reason))
        taken = f"Source database {owner} has this id too. Ids must be unique across the source databases."
        chunk.rejections += [(document_id, other, taken) for other in others]
    removed = sorted(documents.keys() - live.keys())
    # The older version of a rejected document goes too: it may show a wrong tenant, or something erased. But a
    # collection that awaits its reindex may reject them all, and has to go on serving.
    index.delete(collection, removed if is_outdated(target, collection) else removed + refused)
    sent.documents += len(live) - len(refused)
    sent.removed += len(removed)
    sent.rejected += len(chunk.rejections)
    return chunk


def record_rejections(connection: Connection, target: Target, ids: list[str], rejections: list[Rejection]) -> None:
    """The documents with these ids were sent again, so these rejections replace their earlier ones."""
    connection.execute("delete from cdc.rejected_documents where target = %s and id = any(%s)", (target.name, ids))
    if rejections:
        rows = [(target.name, *rejection) for rejection in rejections]
        connection.cursor().executemany("insert into cdc.rejected_documents values (%s, %s, %s, %s)", rows)
        log.warning("Set aside %d documents of %s. The first: %s", len(rejections), target.name, rejections[0][2])
