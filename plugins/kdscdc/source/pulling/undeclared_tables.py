"""The source's tables beside the declared ones."""

import fnmatch
from collections.abc import Iterator

from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.source_names import join_source
from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.checking.check import tables_at_source
from kdscdc.source.checking.findings import Finding
from kdscdc.source.drafting.draft_tables import SIGNAL_TABLE
from kdscdc.source.sightings import read_sightings

_NAMED = 10


class Census:
    """Which of the source's tables are declared, and which could be. One customer's schema stands for all."""

    def __init__(self, catalog: Catalog, pipeline: Pipeline) -> None:
        self.sightings = read_sightings(pipeline.settings.project_dir, pipeline.name)
        self._ignored = [each for each in pipeline.file.ignored_tables if each not in self.sightings.dropped]
        self.matches = {table: tables_at_source(catalog, pipeline, table) for table in pipeline.tables.values()}
        self._patterns = {
            found.schema: str(table.source_schema)
            for table, matches in self.matches.items()
            for found in matches
            if table.per_schema
        }
        declared = {self.source_of(found) for matches in self.matches.values() for found in matches}
        others: dict[str, SourceTable] = {}
        for table in catalog.tables:
            if not (table.is_view or table.partition_of or table.in_extension or table.name == SIGNAL_TABLE):
                others.setdefault(self.source_of(table), table)
        matched = {found for matches in self.matches.values() for found in matches}
        self.undeclared = [table for name, table in others.items() if name not in declared and table not in matched]

    def source_of(self, table: SourceTable) -> str:
        """The table's `source`, as it would be declared."""
        if pattern := self._patterns.get(table.schema):
            return f"{pattern}.{table.name}"
        return join_source(table.schema, table.name)

    def is_new(self, table: SourceTable) -> bool:
        """Whether the user has not chosen to leave an undeclared table out."""
        return self.source_of(table) not in self.sightings.tables and not self.is_ignored(table)

    def is_ignored(self, table: SourceTable) -> bool:
        return any(
            each == table.name or fnmatch.fnmatchcase(f"{table.schema}.{table.name}", each) for each in self._ignored
        )


def check_new_tables(catalog: Catalog, pipeline: Pipeline) -> Iterator[Finding]:
    """A warning of the tables that `pull` would declare."""
    census = Census(catalog, pipeline)
    if new := [str(table) for table in census.undeclared if census.is_new(table) and not table.why_not_streamed]:
        subject = ", ".join(new[:_NAMED]) + (f" and {len(new) - _NAMED:,} more" if new[_NAMED:] else "")
        problem = "These are new tables, and not declared." if new[1:] else "It is a new table, and not declared."
        remedy = "`kdscdc pull --source URL` declares what is new. Or put it in `ignored_tables`."
        yield Finding(subject, problem, remedy, is_error=False)
