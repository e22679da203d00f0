"""Verify and refresh: comparing the outputs with a recompute, and making them equal to it."""

from collections.abc import Iterator
from dataclasses import dataclass

from kdscdc import flow
from kdscdc.curation.drift import Drift, Selection, find_drift, portions
from kdscdc.curation.refresh import Track, refresh_target, untracked
from kdscdc.curation.tables import open_target, stale_targets
from kdscdc.curation.writes import Counts
from kdscdc.db.connection import Connection, translated_errors
from kdscdc.db.runs import Run
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.operations.upgrade import derive_tables
from kdscdc.routing.mappings import apply_mapping_changes
from kdscdc.search.collections import needs_reindex, open_index, publication, serves_outdated, unpublished
from kdscdc.search.reindex import reindex
from kdscdc.search.verify import compare_index


@dataclass(frozen=True)
class Refreshed:
    counts: Counts
    index_repairs: int | None = None

    def __str__(self) -> str:
        index = "" if self.index_repairs is None else f"; {self.index_repairs} documents repaired in Typesense"
        return f"{self.counts}{index}"


def _has_index(connection: Connection, pipeline: Pipeline, target: Target) -> bool:
    """With no Typesense configured, and nothing ever sent or waiting, there is no index to look at."""
    return bool(target.collection) and bool(
        pipeline.settings.typesense_url or publication(connection, target) or unpublished(connection, target, at_most=1)
    )


def verify(
    connection: Connection, pipeline: Pipeline, target: Target, selection: Selection, track: Track = untracked
) -> Iterator[Drift]:
    """One result for each tenant, drifted or not, and one for the live index."""
    with translated_errors(f"Target {target.name}"):
        stored = open_target(connection, pipeline, target)
        for portion in track(portions(connection, stored, selection), target.name):
            yield find_drift(connection, stored, portion, selection)
        if _has_index(connection, pipeline, target):
            with open_index(pipeline.settings) as index:
                yield compare_index(connection, index, target)


def prepare_refresh(connection: Connection, pipeline: Pipeline, run: Run) -> None:
    """A changed target may need new columns or indexes, and rows must be under their current mapping."""
    if stale_targets(connection, pipeline):
        derive_tables(connection, [pipeline])
    apply_mapping_changes(connection, pipeline, run)


def refresh(
    connection: Connection,
    pipeline: Pipeline,
    target: Target,
    selection: Selection,
    run: Run,
    attempt: str,
    track: Track = untracked,
) -> Refreshed:
    with translated_errors(f"Target {target.name}"):
        counts = refresh_target(connection, open_target(connection, pipeline, target), selection, run, attempt, track)
        counts += flow.drain_target(connection, pipeline, target, run)
        if not _has_index(connection, pipeline, target):
            return Refreshed(counts)
        with open_index(pipeline.settings) as index:
            if serves_outdated(index, target):
                reindex(connection, index, target)
            flow.publish_target(connection, pipeline, target)
            return Refreshed(counts, compare_index(connection, index, target, repair=True).counts.total())


def targets_to_rebuild(connection: Connection, pipeline: Pipeline) -> list[Target]:
    """Those whose SELECT is new or changed, or whose collection has other fields than it declares."""
    stale = stale_targets(connection, pipeline)
    reindexed = [target for target in pipeline.collections if needs_reindex(connection, target)]
    return [target for target in pipeline.targets.values() if target in stale or target in reindexed]
