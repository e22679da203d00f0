"""The tenant mapping: changing it, and routing staged rows by it."""

import functools
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import time
from typing import Any

from kdscdc.curation.changed_keys import recording
from kdscdc.db.connection import Connection, retry_conflicts
from kdscdc.db.locks import pipeline_transaction
from kdscdc.db.runs import Run
from kdscdc.db.statements import name, names_as_text, render
from kdscdc.declarations.keys import parse_value
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.errors import KdscdcError
from kdscdc.routing.router import Router, chunks, source_databases

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mapping:
    store_guid: str
    company_id: str
    timezone: str
    day_starts_at: time


@dataclass(frozen=True)
class Imported:
    added: list[str]
    updated: list[str]
    unchanged: list[str]


def source_type(pipeline: Pipeline) -> str:
    if not pipeline.file.tenant_mapping or not pipeline.roots:
        raise KdscdcError(f"Pipeline {pipeline.name} has no `tenant_mapping`, so it has no stores to map.")
    return pipeline.file.tenant_mapping


def canonical_store(pipeline: Pipeline, text: str) -> str:
    """A store as its rows spell it."""
    return str(parse_value(pipeline.roots[0].tenant_type, text))


def _store_column(pipeline: Pipeline) -> str:
    return "lower(store_guid)" if pipeline.roots[0].tenant_type.kind == "uuid" else "store_guid"


def list_mappings(connection: Connection, pipeline: Pipeline) -> list[tuple[Mapping, bool]]:
    """Each mapping, and whether it is active."""
    wanted = source_type(pipeline)
    found = connection.execute(
        f"select {_store_column(pipeline)}, company_id, timezone, day_starts_at, active from cdc.tenant_mappings "
        "where source_type = %s order by 1, id",
        (wanted,),
    )
    return [(Mapping(*row[:-1]), row[-1]) for row in found]


def ambiguous_stores(connection: Connection, pipeline: Pipeline) -> list[str]:
    if not pipeline.file.tenant_mapping or not pipeline.roots:
        return []
    active = Counter(mapping.store_guid for mapping, is_active in list_mappings(connection, pipeline) if is_active)
    return [store for store, mappings in active.items() if mappings > 1]


def import_mappings(connection: Connection, pipeline: Pipeline, mappings: Sequence[Mapping], dry_run: bool) -> Imported:
    """Make each of these its store's only mapping, and leave other stores alone."""
    imported = Imported([], [], [])
    with pipeline_transaction(connection, pipeline.name):
        active: dict[str, list[Mapping]] = {}
        for mapping, is_active in list_mappings(connection, pipeline):
            active.setdefault(mapping.store_guid, []).extend([mapping] if is_active else [])
        for mapping in mappings:
            stored = active.get(mapping.store_guid)
            outcome = (
                imported.added if stored is None else imported.unchanged if stored == [mapping] else imported.updated
            )
            outcome.append(mapping.store_guid)
        if not dry_run:
            connection.execute(
                f"delete from cdc.tenant_mappings where source_type = %s and {_store_column(pipeline)} = any(%s)",
                (source_type(pipeline), imported.updated),
            )
            connection.cursor().executemany(
                "insert into cdc.tenant_mappings (source_type, store_guid, company_id, timezone, day_starts_at) "
                "values (%s, %s, %s, %s, %s)",
                [
                    (source_type(pipeline), each.store_guid, each.company_id, each.timezone, each.day_starts_at)
                    for each in mappings
                    if active.get(each.store_guid) != [each]
                ],
            )
    return imported


def deactivate(connection: Connection, pipeline: Pipeline, store: str, company_id: str | None = None) -> int:
    """Deactivate a store's mappings, or only the one to this company. Returns how many."""
    with pipeline_transaction(connection, pipeline.name):
        return connection.execute(
            "update cdc.tenant_mappings set active = false, updated_at = now() where source_type = %s and active "
            f"and {_store_column(pipeline)} = %s and company_id = coalesce(%s, company_id)",
            (source_type(pipeline), store, company_id),
        ).rowcount


@functools.cache
def _changed_mappings_statement(is_uuid: bool) -> str:
    return render("routing/sql/changed_mappings.sql", is_uuid=is_uuid)


def changed_mappings(connection: Connection, pipeline: Pipeline) -> list[Any]:
    """A row for each store whose mapping has not been applied. The store comes first."""
    if not pipeline.file.tenant_mapping or not pipeline.roots:
        return []
    statement = _changed_mappings_statement(pipeline.roots[0].tenant_type.kind == "uuid")
    return connection.execute(statement, {"pipeline": pipeline.name, "source_type": source_type(pipeline)}).fetchall()


def apply_mapping_changes(connection: Connection, pipeline: Pipeline, run: Run, wait: float | None = None) -> None:
    """Route again the rows of each store whose mapping changed, by command or by hand."""
    # A few stores a transaction, so that staging gets its turn during a large import.
    for chunk in chunks((row[0] for row in changed_mappings(connection, pipeline)), 20):
        _apply(connection, pipeline, set(chunk), run, wait)


@retry_conflicts
def _apply(connection: Connection, pipeline: Pipeline, stores: set[str], run: Run, wait: float | None) -> None:
    with pipeline_transaction(connection, pipeline.name, wait), recording(connection, pipeline.name, run) as set_id:
        sources = source_databases(connection, pipeline.name)
        for store, ambiguous, *details in changed_mappings(connection, pipeline):
            if store not in stores:
                continue
            connection.execute("delete from cdc.tenants where store = %s and pipeline = %s", (store, pipeline.name))
            if ambiguous is not None:
                values = (store, pipeline.name, ambiguous, *details)
                connection.execute("insert into cdc.tenants values (%s, %s, %s, %s, %s, %s)", values)
            try:
                canonical = canonical_store(pipeline, store)
            except KdscdcError as error:
                log.warning("A mapping can match no row: %s", error)
                continue
            for source in sources:
                reroute_store(Router(connection, pipeline, source, set_id), canonical)


def reroute_store(router: Router, store: str | None) -> None:
    """Route again, and put in the changed-key set, all rows of a store, or of every store."""
    for table in router.pipeline.roots:
        with router.connection.cursor("store_rows") as rows:
            rows.itersize = 2000
            rows.execute(
                f"select {names_as_text(table.key)} "
                f"from {name('staging', table.staging)} where source_database = %(source)s "
                + (f"and {name(table.stored_tenant)} = %(store)s" if store else ""),
                {"source": router.source_database, "store": store},
            )
            for chunk in chunks(rows, 2000):
                router.reroute(table, table.key, chunk, cascade=True)
                if not store:
                    router.touch_log(table, table.key, chunk)
        if store:
            router.touch_log(table, ("tenant_id",), [(store,)])
