"""Which declared table an event is of, and under which source database its row is kept.

Rows of two tables must never meet under one name. So a name belongs to the first connector that uses it, and each
table under that name to the first database that it came from.
"""

import fnmatch
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from kdscdc.events.refusals import RefusedError, printable
from kdscdc.events.shapes import Shape, SourceName

_DEFAULT_SCHEMAS = {"postgresql": ("public",), "sqlserver": ("dbo",)}
_ANY_DEFAULT = ("public", "dbo")


class Origin(msgspec.Struct, frozen=True, gc=False):
    """Where a message says that its event is from."""

    db: str
    table: str
    schema: str | None = None
    kind: str | None = None
    """The kind of connector."""
    connector: str | None = None
    """Its `topic.prefix`."""

    @property
    def qualifier(self) -> str:
        return self.schema or self.db

    def has(self, name: SourceName) -> bool:
        """Whether it is the table of that name."""
        if name.table != self.table:
            return False
        if not name.qualifier:
            return not self.schema or self.schema in _DEFAULT_SCHEMAS.get(self.kind or "", _ANY_DEFAULT)
        return name.qualifier == self.qualifier or (
            name.per_schema and fnmatch.fnmatchcase(self.qualifier, name.qualifier)
        )


class Place(NamedTuple):
    shape: Shape
    source_database: str
    log: str
    """The source database whose log and epochs it follows. For a customer's schema, that is the schema's database."""


class Claim(msgspec.Struct):
    """Who writes under one source database's name."""

    connector: str | None = None
    kind: str | None = None
    common: str | None = None
    """For a customer's schema: the source database of the tables that all schemas have in common."""
    tables: dict[str, tuple[str, str | None]] = {}
    """The database and the schema that each table comes from."""


class Places:
    def __init__(
        self, shapes: Iterable[Shape], named: Mapping[str, str], ignored: Iterable[str], claims: dict[str, Claim]
    ) -> None:
        """`named` is the pipeline's `source_databases`. New claims are added to `claims`."""
        self.shapes = list(shapes)
        self.claims = claims
        self._named = named
        self._ignored = list(ignored)
        self._qualifiers = sorted({each.qualifier for each in self.shapes if each.qualifier and not each.per_schema})

    def find(self, origin: Origin, named: str | None = None) -> Place | None:
        """The place of an origin's events, or None for an ignored table. `named` is from `name_of`.

        Raises RefusedError for one that is not declared, or whose name is taken.
        """
        if not (shape := self._shape(origin)):
            return None
        if any(name and printable(name) != name for name in (origin.kind, origin.schema, origin.connector, origin.db)):
            raise RefusedError("malformed", "`source.db`, `.schema`, `.name` or `.connector` is not a name.")
        named = named or self._named.get(f"{origin.connector}.{origin.db}") or self._named.get(origin.connector or "")
        log = name = named or origin.db
        common = None
        if shape.per_schema and (named or origin.schema):
            name, common = f"{log}.{origin.qualifier}", log
        elif not (named or origin.schema):
            common = self._common_in_mysql(origin, shape)
        for claimed in (log, name):
            self._claim(claimed, origin, bool(named))
        self._claim_table(name, shape, origin)
        self.claims[name].common = common or self.claims[name].common
        return self.of_row(shape.name, name)

    def name_of(self, db: str, queue: str | None) -> str:
        """The source database of a slot's events, which name no connector.

        It is the one that is declared for the slot's queue, or else the one that has this database's rows already.
        """
        if queue and queue in self._named:
            return self._named[queue]
        used = {
            claim.common or name
            for name, claim in self.claims.items()
            if claim.kind in (None, "postgresql") and any(db == each for each, _ in claim.tables.values())
        }
        if len(used) > 1:
            raise RefusedError(
                "unsupported",
                f"The slot's rows could be those of {' or '.join(sorted(used))}. "
                f"Say which: `source_databases: {{{queue or 'QUEUE'}: NAME}}`.",
            )
        return used.pop() if used else db

    def of_topic(self, topic: str) -> Iterator[Place]:
        """The tables seen so far whose events go to this Kafka topic, under Debezium's default topic names."""
        for name, claim in self.claims.items():
            for shape in (each for each in self.shapes if each.name in claim.tables):
                db, schema = claim.tables[shape.name]
                for source in (shape.source, *shape.former_sources):
                    own = source.qualifier if schema and source.qualifier and not source.per_schema else schema
                    parts = (db, own) if claim.kind == "sqlserver" else (own or db,)
                    is_its_topic = topic == ".".join(map(str, (claim.connector, *parts, source.table)))
                    origin = Origin(db, source.table, own, claim.kind)
                    if is_its_topic and (source == shape.source or self.renamed(origin) is shape):
                        yield self.of_row(shape.name, name)

    def renamed(self, origin: Origin) -> Shape | None:
        """The table that had the origin's name before a rename, unless a declared table has that name now."""
        if self._named_so(origin):
            return None
        return next((shape for shape in self.shapes if any(map(origin.has, shape.former_sources))), None)

    def narrow_to(self, table: str) -> None:
        """Forget the other tables, so that this one is also found under the former names that they have taken."""
        self.shapes = [shape for shape in self.shapes if shape.name == table]

    def of_row(self, table: str, source_database: str) -> Place:
        """The place that `find` gave for these."""
        [shape] = (each for each in self.shapes if each.name == table)
        common = self.claims[source_database].common
        is_schema = common and source_database.startswith(f"{common}.")
        return Place(shape, source_database, common if common and is_schema else source_database)

    def _named_so(self, origin: Origin) -> Shape | None:
        """The table whose present name is the origin's. An exact schema goes first, and a pattern last."""
        matching = [shape for shape in self.shapes if origin.has(shape.source)]
        exact = [shape for shape in matching if shape.qualifier == origin.qualifier]
        if exact := exact or [shape for shape in matching if not shape.qualifier]:
            return exact[0]
        return matching[0] if matching and not self._is_ignored(origin) else None

    def _is_ignored(self, origin: Origin) -> bool:
        return any(fnmatch.fnmatchcase(f"{origin.qualifier}.{origin.table}", each) for each in self._ignored)

    def _shape(self, origin: Origin) -> Shape | None:
        if shape := self._named_so(origin):
            return shape
        if (shape := self.renamed(origin)) and not (shape.per_schema and self._is_ignored(origin)):
            return shape
        candidates = [shape for shape in self.shapes if shape.source_table == origin.table]
        if self._is_ignored(origin) or (origin.table in self._ignored and not candidates):
            return None
        full_name = f"{origin.qualifier}.{origin.table}"
        shown = printable(full_name if origin.schema or candidates else origin.table)
        advice = (
            "add it to `tables` or `ignored_tables`, or to the `former_sources` of a table that had this name. "
            "After a migration, `kdscdc pull --source URL` does that"
        )
        if candidates:
            advice = (
                f"{candidates[0].name} is another table of that name. Give it `source: {shown}` if they are one, "
                f'or `source: "*.{printable(origin.table)}"` for a schema a customer, '
                f"or add {shown} to `ignored_tables`"
            )
        raise RefusedError("unsupported", f"Table {shown} is not declared: {advice}.", shown)

    def _common_in_mysql(self, origin: Origin, shape: Shape) -> str | None:
        """MySQL has databases where others have schemas, and tables of two source databases never join."""
        if shape.per_schema and len(self._qualifiers) <= 1:
            return next((each for each in self._qualifiers if each != origin.db), None)
        if others := [each for each in self._qualifiers if each != origin.db and origin.kind in ("mysql", "mariadb")]:
            raise RefusedError(
                "unsupported",
                f"The pipeline reads databases {origin.db} and {others[0]} of connector {origin.connector}. "
                f"So that their tables join, give it one name: `source_databases: {{{origin.connector}: NAME}}`.",
                shape.name,
            )
        return None

    def _claim(self, name: str, origin: Origin, is_named: bool) -> None:
        claim = self.claims.setdefault(name, Claim())
        if claim.connector and origin.connector not in (None, claim.connector) and not is_named:
            raise RefusedError(
                "unsupported",
                f"Connector {origin.connector} sends database {name}, and so does connector {claim.connector}. "
                f"For another server, give it a name of its own: `source_databases: {{{origin.connector}: NAME}}`. "
                f"For the same server under a new prefix, name it {name} there.",
            )
        claim.connector, claim.kind = claim.connector or origin.connector, claim.kind or origin.kind

    def _claim_table(self, name: str, shape: Shape, origin: Origin) -> None:
        claim = self.claims[name]
        db, _ = claim.tables.setdefault(shape.name, (origin.db, origin.schema))
        if db != origin.db and origin.connector == claim.connector:
            raise RefusedError(
                "unsupported",
                f"Connector {origin.connector} sends {shape.name} from databases {db} and {origin.db}, both named "
                f"{name}. Give one a name of its own: `source_databases: {{{origin.connector}.{origin.db}: NAME}}`.",
                shape.name,
            )
