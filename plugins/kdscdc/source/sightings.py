"""What `init` and `pull` last saw at the source. It is kept beside the pipeline's file, and belongs in version control.

The names tell what is new from what the user has left out, and hold for every environment. The numbers tell a rename
from a drop, and hold only for the database that gave them: another environment, or a restored dump, has others.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from kdscdc.declarations.files import read_text
from kdscdc.errors import DeclarationError
from kdscdc.source.catalog import Catalog, SourceTable
from kdscdc.source.checking.facts import Facts, read_facts
from kdscdc.source.connection import source_errors
from kdscdc.source.scanning.scanned_tables import SourceTableName

_MOST_DATABASES = 8
_HEAD = "# What `kdscdc pull` last saw at the source. Commit it. In a merge conflict, take either side.\n"


class SeenTable(msgspec.Struct, omit_defaults=True):
    columns: list[str]
    primary_key: list[str]
    former_secrets: list[str] = []
    """The excluded columns that it had under these names. They stay excluded, for the messages from that time."""

    @classmethod
    def of(cls, table: SourceTable) -> "SeenTable":
        return cls(list(table.columns), [name for key in table.unique_keys if key.is_primary for name in key.columns])


class Numbered(msgspec.Struct):
    """A table's oid, and its columns' numbers."""

    oid: int
    columns: dict[str, int]

    @classmethod
    def of(cls, facts: Facts) -> "Numbered":
        numbers = {name: column.number for name, column in facts.columns.items()}
        return cls(facts.oid, dict(sorted(numbers.items(), key=lambda each: each[1])))


class Sightings(msgspec.Struct, omit_defaults=True):
    tables: dict[str, SeenTable] = {}
    """By their names at the source, declared or not."""
    dropped: list[str] = []
    """The tables that are in `ignored_tables` only because the source dropped them."""
    numbers: dict[str, dict[str, Numbered]] = {}
    """By database, and then by declared table."""

    def with_numbers(self, numbering: "Numbering", declared: Mapping[str, SourceTable]) -> "Sightings":
        if not numbering.database:
            return self
        own = {name: numbering.tables[table.oid] for name, table in declared.items()}
        newest = list((self.numbers | {numbering.database: own}).items())[-_MOST_DATABASES:]
        return msgspec.structs.replace(self, numbers=dict(newest))

    @property
    def text(self) -> str:
        content = msgspec.to_builtins(self)
        return _HEAD + yaml.safe_dump(content, default_flow_style=None, sort_keys=False, allow_unicode=True, width=118)


@dataclass(frozen=True)
class Numbering:
    """The numbers of one database, as they are now."""

    server: str
    timeline: int | None
    database: str
    """A digest that no copy of it shares, once that copy takes writes. Empty if the server does not tell."""
    tables: dict[int, Numbered]

    def holds_for(self, facts: Facts) -> bool:
        return bool(self.server) and (facts.server, facts.timeline) == (self.server, self.timeline)


def read_numbering(catalog: Catalog) -> Numbering:
    with source_errors():
        [(oid, may_ask)] = catalog.connection.execute(
            "select oid, has_function_privilege('pg_control_system()', 'execute') "
            "from pg_database where datname = current_database()"
        )
        query = "select system_identifier::text from pg_control_system()"
        [(server,)] = catalog.connection.execute(query) if may_ask else [("",)]
    names = [SourceTableName(each.oid, each.schema, each.name, each.kind == "p", False) for each in catalog.tables]
    facts = read_facts(catalog.connection, server, names)
    timeline = next((each.timeline for each in facts.values()), None)
    database = hashlib.sha256(f"{server} {timeline} {oid}".encode()).hexdigest()[:12] if server else ""
    return Numbering(server, timeline, database, {oid: Numbered.of(each) for oid, each in facts.items()})


def sightings_file(pipeline: str) -> str:
    return f"include/pipelines/{pipeline}.lock"


def read_sightings(project: Path, pipeline: str) -> Sightings:
    """The kept sightings. They are empty for a pipeline that was written by hand, or by an earlier release."""
    if not (path := project / sightings_file(pipeline)).exists():
        return Sightings()
    try:
        return msgspec.convert(yaml.safe_load(read_text(path)) or {}, Sightings)
    except (yaml.YAMLError, msgspec.ValidationError):
        raise DeclarationError(
            f"{path}: expected what `kdscdc pull` wrote. Take either side of a merge conflict, or remove the file."
        ) from None
