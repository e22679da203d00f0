"""Removing what was stored of columns before they were excluded.

Each step is a short transaction under the pipeline's lock, and records how far it came. So messages are staged
between steps, and a purge that is killed goes on at the next upgrade or maintenance.
"""

import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence

from more_itertools import constrained_batches, first
from psycopg import errors

from kdscdc.changes import sets
from kdscdc.changes.changed_keys import recorded_name
from kdscdc.curation.store import registry
from kdscdc.db.connection import Connection, retry_conflicts, table_exists
from kdscdc.db.quoting import name
from kdscdc.db.statistics import SAMPLED_ENGINE_TABLES, resample
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import history_name, input_names, ledger_name, staging_name, versions_name
from kdscdc.declarations.target_files import name_to_read
from kdscdc.events.event import Landed
from kdscdc.events.position import without_digest_in_sql
from kdscdc.events.refusals import RefusedError
from kdscdc.formats.debezium.envelope import open_envelope
from kdscdc.intake.exclusions import (
    Exclusions,
    Purge,
    Stretch,
    open_stripper,
    store_exclusions,
    stored_exclusions,
    wait_for_strippers,
)
from kdscdc.intake.landing import read_landed, replace_landed
from kdscdc.staging.records import quarantine

logger = logging.getLogger(__name__)

STEP_IDS, STEP_BYTES, STEP_PAGES = 500, 16 * 1024 * 1024, 1000
COMPACTED_BYTES = 128 * 1024 * 1024
"""A table up to this size is written anew, which blocks its readers for a moment."""
_LOCK_SECONDS = 3
_LISTED = {
    "landing": ("cdc.batches", "byte_count"),
    "quarantine": ("cdc.quarantine", "length(body)"),
    "changed_keys": ("cdc.changed_key_sets", "key_count * 100"),
}
"""For the places that go by id: where the ids are, and about how many bytes each stands for."""


def purge_excluded(warehouse: Warehouse) -> None:
    """Do what is left of a purge. While a target has yet to be rebuilt, its end is left for the next call."""
    if not (purge := stored_exclusions(warehouse).purge):
        return
    if purge.stretches:
        logger.info("Removing the stored values of the excluded columns of %s", ", ".join(purge.tables))
        wait_for_strippers(warehouse)
        while _step(warehouse):
            pass
    _finish(warehouse)


@retry_conflicts
def _step(warehouse: Warehouse) -> bool:
    """Take the purge's next step. Returns whether there was one to take."""
    with warehouse.pipeline_transaction():
        exclusions = stored_exclusions(warehouse)
        if not (exclusions.purge and exclusions.purge.stretches):
            return False
        stretch = exclusions.purge.stretches[0]
        goes_on = (
            _purge_ids(warehouse, exclusions, stretch) if stretch.place in _LISTED else _rewrite(warehouse, stretch)
        )
        if not goes_on:
            exclusions.purge.stretches.remove(stretch)
        store_exclusions(warehouse, exclusions)
    return True


def _purge_ids(warehouse: Warehouse, exclusions: Exclusions, stretch: Stretch) -> bool:
    """Purge the stretch's next few ids, and move its start. Returns whether there were any."""
    connection, (table, size) = warehouse.connection, _LISTED[stretch.place]
    if stretch.end is None:
        [(stretch.end,)] = connection.execute(f"select coalesce(max(id), 0) + 1 from {table}")
    found = warehouse.execute(
        f"select id, {size} from {table} where pipeline = %(pipeline)s and id >= %(start)s and id < %(end)s "
        f"order by id limit {STEP_IDS}",
        start=stretch.start,
        end=stretch.end,
    )
    sizes = dict(found.fetchall())
    if not sizes:
        return False
    ids = list(first(filter(None, constrained_batches(sizes, STEP_BYTES, None, sizes.__getitem__, strict=False))))
    if stretch.place == "changed_keys":
        recorded = [
            recorded_name(input_, column)
            for table, columns in exclusions.columns.items()
            for input_ in input_names(table)
            for column in columns
        ]
        sets.forget_recorded(connection, ids, recorded)
    elif strip := open_stripper(warehouse):
        (_strip_landing if stretch.place == "landing" else _strip_quarantine)(warehouse, ids, strip)
    stretch.start = ids[-1] + 1
    return True


def _strip_landing(warehouse: Warehouse, batch_ids: Sequence[int], strip: Callable[[bytes], bytes]) -> None:
    for batch_id in batch_ids:
        replace_landed(warehouse.connection, _changed_by(strip, read_landed(warehouse.connection, batch_id)))


def _strip_quarantine(warehouse: Warehouse, ids: Sequence[int], strip: Callable[[bytes], bytes]) -> None:
    stripped, withheld = _changed_by(strip, quarantine.read_messages(warehouse.connection, ids)), {}
    for arrival, message in stripped.items():
        try:
            open_envelope(message, warehouse.pipeline.shapes)
        except RefusedError as refusal:
            if refusal.reason == "withheld":
                withheld[arrival] = refusal
    quarantine.replace_messages(warehouse.connection, stripped)
    quarantine.replace_refusals(warehouse.connection, withheld)


def _changed_by(strip: Callable[[bytes], bytes], landed: Iterable[Landed]) -> dict[int, bytes]:
    return {arrival: stripped for arrival, message in landed if (stripped := strip(message)) != message}


def _rewrite(warehouse: Warehouse, stretch: Stretch) -> bool:
    """Write the rows of the stretch's next pages again, and move its start. Returns whether there were any.

    A row keeps a dropped column's bytes until then. It also loses its digest, which was of the excluded values too.
    """
    holder, change = _rewritten(staging_name(warehouse.pipeline.name, stretch.table))[stretch.place]
    table = name("staging", holder)
    if not table_exists(warehouse.connection, table):
        return False
    if stretch.end is None:
        [(stretch.end,)] = warehouse.execute(
            "select pg_relation_size(%(table)s::regclass) / current_setting('block_size')::integer", table=table
        )
    start, stretch.start = stretch.start, min(stretch.start + STEP_PAGES, stretch.end)
    warehouse.execute(f"update {table} set {change} where ctid >= '({start},0)' and ctid < '({stretch.start},0)'")
    return stretch.start < stretch.end


def _rewritten(staging: str) -> dict[str, tuple[str, str]]:
    """By place, each table that holds a staging table's columns, with the change that writes a row of it again."""
    undigested = without_digest_in_sql("_position")
    return {
        "staging": (staging, f"_position = {undigested}"),
        "history": (history_name(staging), "_digest = null"),
        "ledger": (
            ledger_name(staging),
            f"_position = case _state when 'deleted' then _position else {undigested} end",
        ),
        "versions": (versions_name(staging), "_cells = _cells"),
    }


def _finish(warehouse: Warehouse) -> None:
    """Remove old row versions and PostgreSQL's samples, and then the purge itself unless a target is still stale."""
    connection, before = warehouse.connection, stored_exclusions(warehouse)
    if not (purge := before.purge) or purge.stretches:
        return
    is_rebuilt = not any(
        (found := registry.registration(connection, each)) and found.stale_since for each in purge.targets
    )
    sets.drop_keys_of(warehouse, [name_to_read(each, warehouse.pipeline.inputs) for each in purge.targets])
    for schema, table in _holders(warehouse, purge):
        resample(connection, schema, table)
        _vacuum(connection, schema, table)
    for table in ("changed_keys", "deferred_scopes"):
        _vacuum(connection, "cdc", table)
    with warehouse.pipeline_transaction():
        if is_rebuilt and stored_exclusions(warehouse) == before:
            store_exclusions(warehouse, Exclusions(before.columns))


def _holders(warehouse: Warehouse, purge: Purge) -> list[tuple[str, str]]:
    """The tables that may have held a value, each with its schema."""
    staging = [staging_name(warehouse.pipeline.name, table) for table in purge.tables]
    return [
        *(("cdc", table) for table in SAMPLED_ENGINE_TABLES),
        *(("staging", table) for each in staging for table, _ in _rewritten(each).values()),
        *(("curated", target) for target in purge.targets),
    ]


def _vacuum(connection: Connection, schema: str, table: str) -> None:
    """A plain VACUUM frees old row versions but does not overwrite them, so small tables get a full one too."""
    leaves = connection.execute(
        "select c.relnamespace::regnamespace::text, c.relname, pg_total_relation_size(c.oid) from pg_class as c, "
        "to_regclass(%s) as whole where c.relkind = 'r' and pg_relation_size(c.oid) > 0 "
        "and (c.oid = whole or c.oid in (select relid from pg_partition_tree(whole)))",
        (name(schema, table),),
    )
    for *leaf, size in leaves.fetchall():
        connection.execute(f"vacuum {name(*leaf)}", {}, prepare=False)
        if size <= COMPACTED_BYTES:
            connection.execute(f"set lock_timeout = '{_LOCK_SECONDS}s'")
            try:
                with contextlib.suppress(errors.LockNotAvailable):
                    connection.execute(f"vacuum full {name(*leaf)}", {}, prepare=False)
            finally:
                connection.execute("reset lock_timeout")
