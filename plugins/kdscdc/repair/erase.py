"""Erasure, as a user asks for it: by one key, which may be only one of those that the row has had.

Every search runs outside the pipeline's lock, so messages are staged meanwhile. Once a key is marked, staging blanks
its messages by itself, and a second search finds those that it staged in between.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kdscdc.changes.sets import drop_content, open_set
from kdscdc.curation.store import steps
from kdscdc.curation.store.tables import drop_leftovers
from kdscdc.db.connection import retry_conflicts
from kdscdc.db.runs import Run
from kdscdc.db.statistics import SAMPLED_ENGINE_TABLES, resample
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.events.event import Key, TextKey, as_text
from kdscdc.staging import erasing
from kdscdc.staging.erasing import Copies, Remains, find_remains, find_unread_copies, remove_copies
from kdscdc.staging.records import erasures
from kdscdc.staging.records.landed_events import landed_events, source_databases_with
from kdscdc.staging.rules.key_changes import KeyChanges
from kdscdc.staging.store import history
from kdscdc.staging.versions.store import count_versions


@dataclass(frozen=True)
class Erasure:
    """What there is to erase."""

    table: Table
    key: Key
    source_databases: list[str]
    copies: Copies
    history_events: int
    versions: int
    former_keys: list[TextKey]
    later_keys: list[TextKey]

    def __str__(self) -> str:
        others = [f" So goes its former key {','.join(key)}." for key in self.former_keys]
        others += [f" So goes its later key {','.join(key)}." for key in self.later_keys]
        versions = f"{self.versions} versions, " if self.table.versions else ""
        return (
            f"the row in {', '.join(self.source_databases) or 'no source database'}, {len(self.copies.landed)} landed "
            f"messages, {len(self.copies.quarantined)} quarantined messages, {self.history_events} history events, "
            f"{versions}and its curated rows.{''.join(others)}"
        )


def find(warehouse: Warehouse, table: Table, key: Key, source_database: str | None) -> Erasure:
    """Find what there is to erase of a row. Stage what has landed first: only staged messages can be found by key."""
    connection = warehouse.connection
    holders = [each for each in source_databases_with(connection, table, key) if source_database in (None, each)]
    if len(holders) > 1:
        raise KdscdcError(f"{' and '.join(holders)} each have this key. Choose one with --source-database.")
    remains = find_remains(warehouse, table, holders[0], key) if holders else []
    copies = remains[0].copies if remains else find_unread_copies(warehouse, table, [], key)
    if not (holders or copies.landed or copies.quarantined):
        raise KdscdcError(f"{table.name} has no row {','.join(as_text(key))}. `kdscdc trace` looks in every table.")
    return Erasure(
        table,
        key,
        holders or ([source_database] if source_database else warehouse.source_databases()),
        copies,
        history.count_events(connection, table, key, holders) if table.history else 0,
        count_versions(connection, table, key, holders) if table.versions else 0,
        [old for holder in holders for old in _former_keys(warehouse, table, key, holder)],
        [as_text(each.key) for each in remains[1:]],
    )


def _former_keys(warehouse: Warehouse, table: Table, key: Key, source_database: str) -> list[TextKey]:
    """The keys that the row had before key changes that landing still shows, unless they are in use again."""
    key_changes, keys = KeyChanges(warehouse.connection, table, source_database), [as_text(key)]
    for known in keys:
        events = (each.event for each in landed_events(warehouse, table, source_database, known))
        started_at = [event.position.token for event in events if event.position and event.starts_a_key]
        for token, old_key in key_changes.deleted_at(started_at).items():
            if old_key not in keys:
                old, *later = find_remains(warehouse, table, source_database, old_key)
                if old.departure and old.departure.position.token == token:
                    keys += [old_key for heir in later[:1] if as_text(heir.key) == known]
    return keys[1:]


def erase(warehouse: Warehouse, erasure: Erasure, run: Run) -> None:
    """Erase everywhere but in the outputs, which follow by the changed-key set."""
    table = erasure.table
    if not erasure.source_databases:
        with warehouse.pipeline_transaction():
            erasures.record_erasure(warehouse, table, "", as_text(erasure.key))
        copies = find_unread_copies(warehouse, table, [], erasure.key)
        with warehouse.pipeline_transaction():
            remove_copies(warehouse, copies)
    for source_database in erasure.source_databases:
        marked = _erase_keys(warehouse, table, source_database, [erasure.key, *erasure.former_keys], run)
        _erase_keys(warehouse, table, source_database, _with_late_heirs(warehouse, marked), run)


def _erase_keys(
    warehouse: Warehouse, table: Table, source_database: str, keys: Sequence[Key], run: Run
) -> list[Remains]:
    """Erase these keys and those that their rows went on to, in one transaction."""
    while True:
        found: dict[TextKey, Remains] = {}
        for key in keys:
            if as_text(key) not in found:
                found |= {as_text(each.key): each for each in find_remains(warehouse, table, source_database, key)}
        if _remove_if_current(warehouse, found.values(), run):
            return list(found.values())


@retry_conflicts
def _remove_if_current(warehouse: Warehouse, found: Collection[Remains], run: Run) -> bool:
    with warehouse.pipeline_transaction():
        if not all(erasing.is_current(warehouse, each) for each in found):
            return False
        with open_set(warehouse, run) as changes:
            for remains in found:
                erasing.remove_remains(changes, remains)
    return True


def _with_late_heirs(warehouse: Warehouse, marked: Sequence[Remains]) -> list[Key]:
    """The marked rows' keys, and those whose half of a key change was staged after the first search."""
    heirs = (erasing.heir_of(warehouse, each.departure, each.key) for each in marked if each.departure)
    return [*(each.key for each in marked), *filter(None, heirs)]


def remove_traces(warehouse: Warehouse, tables: Collection[str]) -> None:
    """Once the targets have followed erasures in these tables: clear the changed keys, and PostgreSQL's samples."""
    pipeline = warehouse.pipeline
    drop_leftovers(warehouse)
    drop_content(warehouse)
    inputs = [each for each in pipeline.inputs.values() if each.table.name in tables]
    readers = [target.name for target in pipeline.targets.values() if any(each in target.reads for each in inputs)]
    readers += [target.name for target in pipeline.downstream(readers)]
    ledgers = {each.table.ledger_table for each in inputs if each.table.has_ledger}
    for schema, holders in {
        "cdc": SAMPLED_ENGINE_TABLES,
        "staging": {each.stored_in for each in inputs} | ledgers,
        "curated": set(readers),
        "steps": steps.tables_of(warehouse.connection, readers),
    }.items():
        for holder in holders:
            resample(warehouse.connection, schema, holder)
