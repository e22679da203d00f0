"""Which table of the source stands for which staged rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from kdscdc.db.connection import Connection
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.events.places import Claim, Origin, Place, Places
from kdscdc.events.refusals import RefusedError
from kdscdc.inspection.staged_side import StagedSide
from kdscdc.progress import Track, untracked
from kdscdc.routing.mappings import canonical_store
from kdscdc.source.scanning.cutoff import ServerIdentity, identify
from kdscdc.source.scanning.fingerprints import hash_alike, print_alike
from kdscdc.source.scanning.scanned_tables import ScannedTable, SourceTableName, describe_table, find_tables
from kdscdc.source.scanning.scans import Pace, Scan
from kdscdc.staging.records.source_databases import open_reader
from kdscdc.staging.rules.read_floors import servers_read
from kdscdc.staging.store.enums import require_current_enums
from kdscdc.staging.store.layout import current_layouts

_KIND = "postgresql"


@dataclass(frozen=True)
class SourceChoice:
    """What to read of a source, and how fast."""

    tables: Sequence[str] = ()
    tenants: Sequence[str] = ()
    """With these, a table that has no tenants is left out."""
    source_database: str | None = None
    """The name under which its rows are kept, where that cannot be worked out."""
    rate: int | None = None


@dataclass(frozen=True, eq=False)
class Pair:
    """One declared table of one source database."""

    staged: StagedSide
    scan: Scan | None
    """None for a customer's schema that the source no longer has."""

    @property
    def table(self) -> Table:
        return self.staged.table

    @property
    def source_database(self) -> str:
        return self.staged.source_database

    def __str__(self) -> str:
        return f"{self.table.name} of {self.source_database}"


@dataclass(frozen=True)
class Located:
    """The declared tables that one source has."""

    identity: ServerIdentity
    log: str
    """The source database's name in the warehouse."""
    tables: dict[tuple[str, str], tuple[Place, SourceTableName]]
    """By declared table and source database."""
    claims: dict[str, Claim]
    usurpers: dict[str, tuple[int, ...]]
    """By declared table, the oids of the tables that have one of its former names."""
    """The stored ones, and those of the tables found. They name no connector, so that the stream's still can."""

    def has(self, source_database: str) -> bool:
        """Whether that is this database, or a customer's schema of it."""
        claim = self.claims.get(source_database)
        return self.log in (source_database, claim and claim.common)

    def require_known(self, warehouse: Warehouse) -> None:
        known = warehouse.source_databases()
        if known and self.log not in known:
            raise KdscdcError(
                f"The warehouse has rows of {', '.join(known)}, and none of {self.log}. "
                "See that this is the right database, or load it with a snapshot."
            )


@dataclass(frozen=True)
class Pairing:
    located: Located
    pairs: list[Pair]
    """Parents come before their children."""


def locate_tables(warehouse: Warehouse, source: Connection, source_database: str | None) -> Located:
    pipeline, identity, known = warehouse.pipeline, identify(source), open_reader(warehouse).places
    log = source_database or _name_of(warehouse, identity, known.claims)
    places = Places(known.shapes, {"": log}, pipeline.file.ignored_tables, known.claims)
    found = find_tables(source, {name for table in pipeline.tables.values() for name in table.names_in_messages})
    present, usurpers = [], dict[str, tuple[int, ...]]()
    for table in sorted(found, key=lambda each: each.oid):
        origin = Origin(identity.database, table.name, table.schema, _KIND)
        for shape in (each for each in places.shapes if any(map(origin.has, each.former_sources))):
            usurpers[shape.name] = (*usurpers.get(shape.name, ()), table.oid)
        if not places.renamed(origin):
            present.append(table)
    return Located(identity, log, _placed(places, identity, present), places.claims, usurpers)


def pair_tables(warehouse: Warehouse, source: Connection, choice: SourceChoice, track: Track = untracked) -> Pairing:
    pipeline, layouts, tenants = warehouse.pipeline, current_layouts(warehouse), _tenants(warehouse, choice)
    require_current_enums(warehouse)
    located = locate_tables(warehouse, source, choice.source_database)
    log, found, claims = located.log, located.tables, located.claims
    for connection in (source, warehouse.connection):
        print_alike(connection)
    native, pace = hash_alike(source, warehouse.connection), Pace(choice.rate or pipeline.file.source_rate)

    def scanned(table: Table, database: str) -> ScannedTable:
        if (table.name, database) not in found:
            raise KdscdcError(
                f"Database {located.identity.database} has no table {table.source} for {database}. "
                "See that this is the right database, or correct the declaration."
            )
        place, there = found[table.name, database]
        parent = table.parent if tenants else None
        above = scanned(parent, database if parent.per_schema else log) if parent else None
        return describe_table(source, table, there, place.shape.indexed, above)

    pairs = []
    for table in pipeline.tables.values():
        if table.name not in (choice.tables or [table.name]) or (tenants and not table.routed):
            continue
        schemas = [name for name, claim in claims.items() if table.name in claim.tables and claim.common == log]
        for database in sorted(schemas) if table.per_schema and schemas else [log]:
            is_gone = database != log and (table.name, database) not in found
            scan = None if is_gone else Scan(source, scanned(table, database), native, pace, track, tenants)
            pairs.append(Pair(StagedSide(warehouse, table, database, layouts[table.name], native, tenants), scan))
    return Pairing(located, pairs)


def _tenants(warehouse: Warehouse, choice: SourceChoice) -> list[str]:
    """The chosen tenants, as they are stored. It also refuses a choice that would read nothing."""
    pipeline = warehouse.pipeline
    if unknown := [name for name in choice.tables if name not in pipeline.tables]:
        raise KdscdcError(f"There is no table {unknown[0]}. There are: {', '.join(pipeline.tables)}.")
    if choice.tenants and not any(pipeline.tables[name].routed for name in choice.tables or pipeline.tables):
        raise KdscdcError("None of the chosen tables has tenants. Leave the tenants out.")
    return [canonical_store(pipeline, tenant) for tenant in choice.tenants]


def _placed(
    places: Places, identity: ServerIdentity, tables: list[SourceTableName]
) -> dict[tuple[str, str], tuple[Place, SourceTableName]]:
    """The source's tables by declared table and source database, just as an event of each would be placed."""
    placed = {}
    for table in tables:
        try:
            place = places.find(Origin(identity.database, table.name, table.schema, _KIND))
        except RefusedError as refusal:
            if refusal.table in [shape.name for shape in places.shapes]:
                raise KdscdcError(refusal.detail) from None
            continue
        if place:
            placed[place.shape.name, place.source_database] = (place, table)
    return placed


def _name_of(warehouse: Warehouse, identity: ServerIdentity, claims: dict[str, Claim]) -> str:
    """The source's name in the warehouse. Names go by connector, and a connection does not tell its connector."""
    database, named = identity.database, warehouse.pipeline.file.source_databases
    used = {
        claim.common or name
        for name, claim in claims.items()
        if claim.kind in (None, _KIND) and database in (name, *(db for db, _ in claim.tables.values()))
    }
    servers = servers_read(warehouse)
    unused = {name for name in named.values() if name not in claims}
    same_server = {name for name, server in servers.items() if server == identity.server}
    candidates = {name for name in used if same_server & {name, *warehouse.schemas_sharing(name)}}
    candidates = candidates or (used or {database}) | unused
    if len(candidates) > 1:
        raise KdscdcError(
            f"The rows of database {database} could be those of {' or '.join(sorted(candidates))}. "
            "Say which with --source-database."
        )
    return candidates.pop()
