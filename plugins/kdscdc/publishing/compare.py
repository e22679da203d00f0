"""Comparing the live index with the warehouse, and repairing it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from more_itertools import chunked

from kdscdc.curation.refreshing.drift import Drift
from kdscdc.curation.refreshing.selection import Portion
from kdscdc.curation.writing.set_aside import shown
from kdscdc.db.connection import Connection
from kdscdc.db.locks import collection_lock, locked
from kdscdc.declarations.targets import Target
from kdscdc.publishing.collections import schema_of
from kdscdc.publishing.documents import CHUNK_DOCUMENTS, index_drift_statement
from kdscdc.publishing.publications import publication
from kdscdc.publishing.typesense import SearchIndex


class _DocumentDifference(NamedTuple):
    kind: str
    id: str
    document: str | None
    """None if the index should not have it."""
    waiting: bool


def compare_index(connection: Connection, index: SearchIndex, target: Target, *, repair: bool = False) -> Drift:
    """How the index differs from the table. Publishing waits meanwhile. Unsent or rejected documents are no drift."""
    schema = schema_of(target)
    drift = Drift(f"{target.name} in Typesense", Portion(schema.name))
    with locked(connection, collection_lock(target.name)), connection.transaction():
        published = publication(connection, target)
        collection = index.aliased(schema.name)
        revision = published.revision if published else 0
        # Typesense computes the first kind of field itself, and does not give the second kind back.
        skipped = [field["name"] for field in schema.fields if "embed" in field or field.get("store") is False]
        lines = index.export(collection) if collection and collection in index.collections() else ()
        exported = dict(_digest(line, skipped) for line in lines)
        for chunk in chunked(_differences(connection, target, exported, revision, skipped), CHUNK_DOCUMENTS):
            wrong = [each for each in chunk if not each.waiting]
            drift.waiting += len(chunk) - len(wrong)
            for each in wrong:
                drift.add(each.kind, shown(target.masked(["id"], [each.id])))
            if repair and collection:
                index.upsert(collection, [each.document for each in wrong if each.document])
                index.delete(collection, [each.id for each in wrong if not each.document])
    return drift


def _differences(
    connection: Connection, target: Target, exported: dict[str, bytes], revision: int, skipped: Sequence[str]
) -> Iterator[_DocumentDifference]:
    with connection.cursor("index_drift") as rows:
        rows.itersize = CHUNK_DOCUMENTS
        rows.execute(index_drift_statement(connection, target), {"revision": revision})
        for document_id, document, waiting, rejected in rows:
            indexed = exported.pop(document_id, None)
            if not rejected and indexed != (document and _digest(document, skipped)[1]):
                kind = "missing" if indexed is None else "different" if document else "extra"
                yield _DocumentDifference(kind, document_id, document, waiting)
    yield from (_DocumentDifference("extra", document_id, None, False) for document_id in exported)


def _digest(document: str | bytes, skipped: Sequence[str]) -> tuple[str, bytes]:
    """A document's id, and a digest, which keeps a whole index small. Null is absent, and 1.0 is 1."""
    fields = json.loads(
        document,
        parse_int=_number,
        parse_float=_number,
        object_pairs_hook=lambda pairs: {key: value for key, value in pairs if value is not None},
    )
    compared = {key: value for key, value in fields.items() if key not in skipped}
    return fields["id"], hashlib.blake2b(json.dumps(compared, sort_keys=True).encode(), digest_size=16).digest()


def _number(text: str) -> tuple[int, int]:
    return Decimal(text).as_integer_ratio()
