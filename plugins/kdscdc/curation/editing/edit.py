"""Applying an edit: build the shadows, let them catch up, and swap. Until then, nothing that users see has changed."""

import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import psycopg
from psycopg import errors

from kdscdc.curation.clock.stepping import move_clock
from kdscdc.curation.curate import drain
from kdscdc.curation.editing.readers import Readers
from kdscdc.curation.editing.swap import FIRST_PATIENCE, Edit, NotReadyError, rehearse, swap
from kdscdc.curation.refreshing.refresh import refresh_table
from kdscdc.curation.refreshing.selection import Selection
from kdscdc.curation.store import registry
from kdscdc.curation.store.tables import CuratedTable, create_shadow, drop_shadows, open_table
from kdscdc.curation.writing import journal
from kdscdc.curation.writing.journal import Counts
from kdscdc.db.connection import CONFLICTS, translated_errors
from kdscdc.db.editions import editions_of
from kdscdc.db.locks import edit_lock, is_held, locked, target_lock
from kdscdc.db.quoting import name
from kdscdc.db.runs import Run
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.editions import Editions, declared_name, shadow_name
from kdscdc.declarations.pipeline import Pipeline, load_pipeline
from kdscdc.declarations.targets import Target
from kdscdc.errors import BusyError, KdscdcError
from kdscdc.progress import Track, untracked

logger = logging.getLogger(__name__)

_LONGEST_PATIENCE = 5
_POLL_SECONDS = 0.1
_CATCH_UP_POLLS = 20


def apply_edit(warehouse: Warehouse, target: Target, run: Run, track: Track = untracked) -> dict[str, Counts]:
    """Give the target's table its edited declaration. Returns what was written, by the targets that changed with it.

    It does nothing if the target is not edited. After a failure or a kill, the old tables go on as before.
    """
    connection = warehouse.connection
    if target.name not in editions_of(warehouse).edited:
        return {}
    if is_held(connection, edit_lock(warehouse.pipeline.name)):
        logger.warning("The edit of %s waits for another process, which is applying one.", target.name)
    with locked(connection, edit_lock(warehouse.pipeline.name)):
        if target.name not in (editions := editions_of(warehouse)).edited:
            return {}
        targets = editions.swapped_with(target)
        if not _are_as_in_their_files(warehouse.pipeline, targets):
            logger.warning("%s is left as it is, because its files have changed since they were read", target.name)
            return {}
        try:
            with _in_declared_names(targets):
                _complete_inputs(warehouse, editions, targets, run, track)
                edits = _begin(warehouse, editions, targets)
                return _build_and_swap(warehouse, edits, run, lambda items, label: track(items, declared_name(label)))
        except KdscdcError as error:
            with suppress(psycopg.Error):
                _give_up(warehouse, targets, run, error)
            raise


def _are_as_in_their_files(pipeline: Pipeline, targets: Sequence[Target]) -> bool:
    """Whether the files still declare these targets. A process that read them earlier could take an edit back."""
    declared = load_pipeline(pipeline.name, pipeline.settings).targets
    return all(each.name in declared and declared[each.name].fingerprint == each.fingerprint for each in targets)


@contextmanager
def rehearsed_edit(warehouse: Warehouse, target: Target) -> Iterator[list[CuratedTable]]:
    """The empty shadows of an edited target and of those that change with it. All is taken back at the end.

    It raises what `apply_edit` would before it builds, and gives nothing while an edit is being applied.
    """
    connection, editions = warehouse.connection, editions_of(warehouse)
    targets = editions.swapped_with(target)
    with _in_declared_names(targets), connection.transaction(force_rollback=True):
        if is_held(connection, edit_lock(warehouse.pipeline.name)):
            yield []
            return
        for each in _unedited_inputs(warehouse, editions, targets):
            open_table(warehouse, each)
        yield [each.shadow for each in _begin(warehouse, editions, targets)]


@contextmanager
def _in_declared_names(targets: Sequence[Target]) -> Iterator[None]:
    try:
        with translated_errors(f"The edit of {', '.join(each.name for each in targets)}"):
            yield
    except KdscdcError as error:
        text = str(error)
        for each in targets:
            text = text.replace(shadow_name(each.name), each.name)
        error.args = (text,)
        raise


def _unedited_inputs(warehouse: Warehouse, editions: Editions, targets: Sequence[Target]) -> list[Target]:
    """The other targets that these read, at any remove. Each comes after those that it reads."""
    read = {each for target in targets for each in warehouse.pipeline.upstream(target)}
    return [each for name, each in warehouse.pipeline.targets.items() if each in read and name not in editions.edited]


def _complete_inputs(warehouse: Warehouse, editions: Editions, targets: list[Target], run: Run, track: Track) -> None:
    """Bring the targets that the shadows will read up to date. A new one is still empty."""
    for each in _unedited_inputs(warehouse, editions, targets):
        _bring_up_to_date(open_table(warehouse, each), run, track)


def _bring_up_to_date(table: CuratedTable, run: Run, track: Track) -> Counts:
    counts = refresh_table(table, Selection(), run, Run().run_id, track) if _is_stale(table) else Counts()
    if table.target.select.clock:
        move_clock(table.warehouse, table.target, run)
    return counts + drain(table.warehouse, table.target, run)


def _is_stale(table: CuratedTable) -> bool:
    found = registry.registration(table.connection, table.target.name)
    return bool(found and found.stale_since)


def _begin(warehouse: Warehouse, editions: Editions, targets: Sequence[Target]) -> list[Edit]:
    """Make the shadows, empty. From now on, each change is pending for them too."""
    shadowed = replace(warehouse, pipeline=editions.shadowed)
    with warehouse.pipeline_transaction():
        drop_shadows(warehouse)
        shadows = [create_shadow(shadowed, shadowed.pipeline.targets[shadow_name(each.name)]) for each in targets]
    edits = list(map(Edit.of, targets, shadows))
    rehearse(warehouse.connection, edits)
    return edits


def _build_and_swap(warehouse: Warehouse, edits: Sequence[Edit], run: Run, track: Track) -> dict[str, Counts]:
    connection = warehouse.connection
    replaced = [name("curated", each.target.name) for each in edits if each.old and not each.keeps_table]
    readers, patience = Readers(connection, replaced), FIRST_PATIENCE

    def catch_up() -> bool:
        """Bring the shadows up to date. Returns whether one had to be built."""
        is_built = any(_is_stale(each.shadow) for each in edits)
        for each in edits:
            each.counts += _bring_up_to_date(open_table(each.shadow.warehouse, each.shadow.target), run, track)
        if is_built and replaced:
            readers.await_snapshots()
        return is_built

    while True:
        catch_up()
        readers.await_users()
        for polls in itertools.takewhile(lambda _: readers.left(), itertools.count(1)):
            time.sleep(_POLL_SECONDS)
            if polls == _CATCH_UP_POLLS:
                waiting = "The edit of %s waits for open transactions to end. Their process ids: %s"
                logger.warning(waiting, edits[0].target.name, ", ".join(map(str, readers.left())))
            if not polls % _CATCH_UP_POLLS:
                catch_up()
        with suppress(NotReadyError, errors.LockNotAvailable, *CONFLICTS), ExitStack() as locks:
            # The old tables stand still from here, so the new ones are never behind what a reader has seen.
            for each in edits:
                locks.enter_context(locked(connection, target_lock(each.target.name)))
            if not catch_up():
                return swap(warehouse, edits, run, patience)
        time.sleep(2 * patience)
        patience = min(patience * 1.25, _LONGEST_PATIENCE)


def _give_up(warehouse: Warehouse, targets: Sequence[Target], run: Run, error: KdscdcError) -> None:
    """Drop the shadows, and keep the cause under their names: the old tables' own curations go on succeeding."""
    with warehouse.pipeline_transaction():
        drop_shadows(warehouse)
        for each in () if isinstance(error, BusyError) else targets:
            registry.note_edit(warehouse.connection, each)
            journal.record_failure(warehouse.connection, replace(each, name=shadow_name(each.name)), run, str(error))
