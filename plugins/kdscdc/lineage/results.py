"""What the analysis tells the engine."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from kdscdc.lineage.scoping.recompute import Recompute
from kdscdc.lineage.tables import TENANT_ID, quoted


@dataclass(frozen=True)
class Value:
    """A column of one row, or an expression over its columns that cannot fail."""

    template: str
    """SQL with a `{}` for each of `columns`."""
    columns: tuple[str, ...]

    def sql(self, columns: Mapping[str, str]) -> str:
        """The value's SQL. `columns` gives the SQL that reads each column."""
        return self.template.format(*(columns[name] for name in self.columns))

    def __str__(self) -> str:
        return self.template.format(*self.columns)


@dataclass(frozen=True)
class Hop:
    """A step from some values to a table's current rows whose `match` columns equal them. Null matches nothing."""

    table: str
    match: tuple[str, ...]
    take: tuple[Value, ...]
    conditions: tuple[Value, ...] = ()
    """What else those rows must meet."""


@dataclass(frozen=True)
class Widening:
    """Why a change recomputes more than its own keys."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class Path:
    """The way from a changed row, before and after, to values of a scope."""

    table: str
    start: tuple[Value, ...]
    hops: tuple[Hop, ...]
    scope: tuple[str, ...]
    widening: Widening | None = None
    """None if the scope is the key."""

    @property
    def is_wide(self) -> bool:
        """Whether a change recomputes a whole tenant or the whole target, though the key is narrower."""
        return self.widening is not None and self.scope in ((), (TENANT_ID,))

    @property
    def recorded(self) -> tuple[str, ...]:
        """The columns of the changed row that the path needs."""
        return tuple(dict.fromkeys(name for value in self.start for name in value.columns))

    def __str__(self) -> str:
        hops = (f"{hop.table}({', '.join(hop.match)}) gives {', '.join(map(str, hop.take))}" for hop in self.hops)
        return " -> ".join([f"{self.table}({', '.join(map(str, self.start))})", *hops])


@dataclass(frozen=True)
class Scope:
    """Output columns by whose values the target is recomputed. With none, it is the whole target."""

    columns: tuple[str, ...]
    types: tuple[str, ...]
    """The types in which to hold a path's end values. They may be wider than the columns' own."""
    recompute: Recompute

    @property
    def per_value(self) -> bool:
        """Whether to evaluate it for each value in turn. If not, evaluate it once for all its values."""
        return self.recompute.per_value

    @property
    def is_rewritten(self) -> bool:
        return bool(self.recompute.filtered)

    @cached_property
    def fenced(self) -> "Scope | None":
        """A slower form, which computes nothing for rows that cannot matter. None if there is no other."""
        return replace(self, recompute=replace(self.recompute, is_fenced=True)) if self.is_rewritten else None

    def sql(self, nulls: Collection[str] = (), borrowed: Iterable[tuple[str, str]] = ()) -> str:
        """A SELECT of the rows in scope, for values that are null in just the columns `nulls`.

        It reads the values as `_scope.c0`, `_scope.c1` and so on. If `per_value`, `_scope` is the outer row of a
        lateral join. If not, it is a table or CTE that holds all the values. `borrowed` gives the real type for each
        that the analysis could not tell.
        """
        null_places = {place for place, name in enumerate(self.columns) if name in nulls}
        return self.recompute.sql([quoted(name) for name in self.columns], null_places, dict(borrowed))


@dataclass(frozen=True, order=True)
class Lookup:
    """Columns by which rows of a table must be found through an index."""

    table: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class CopiedColumn:
    """The column that an output column plainly copies. Outputs with one alias come from one row."""

    alias: str
    table: str
    column: str


@dataclass(frozen=True)
class Mixing:
    """A way in which one tenant's rows could shape another's."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class LinkedTable:
    table: str
    arriving: tuple[str, ...]
    """The columns that equal the `leaving` ones of the table before it."""
    leaving: tuple[str, ...]
    filters: tuple[Value, ...]
    """Conditions that its rows must meet to be joined."""
    finds_only_shared_rows: bool = False
    """Whether its shared rows find no tenant's row, since nothing else gives the result's row a tenant."""


Link = tuple[LinkedTable, ...]
"""A join on keys that the engine holds inside the tenant. The tables at its ends have tenants, and the others none.

One table alone stands for a link by which rows are gathered, and that the engine gathers by the tenant too.
"""


@dataclass(frozen=True)
class Keys:
    """What tells a SELECT's rows and their tenants apart, as far as its text shows."""

    key: tuple[str, ...] = ()
    """Empty for a bag, which may hold equal rows, and for a SELECT that gives one row at most."""
    aim: tuple[str, ...] = ()
    """The narrowest scope to try for: the key, or the columns that come nearest to one."""
    identifiers: frozenset[str] = frozenset()
    """The columns that copy a source's key or link, or a tenant. They are short, and no row content."""
    tenant_alias: str | None = None
    """Another column than `tenant_id` that holds the tenant in every row."""
    adds_tenant: bool = False
    """Whether the last column is a `tenant_id` that the user did not write."""
    has_shared_rows: bool = False
    """Whether a row can be made of shared rows alone, of tables that have tenants too."""
    links: tuple[tuple[str, ...], ...] = ()
    """The columns, alone or together, that hold the key of one of the tenant's own rows."""


@dataclass(frozen=True)
class ComparedTime:
    """A stored time that is compared with the clock, as it stands or shifted or rounded."""

    table: str
    value: Value
    """Over one column."""
    column_type: str
    periods: tuple[str, ...] = ()
    """The intervals to which it is rounded down on the way."""
    rounding: str | None = None
    """If rounding comes last: SQL with a `{}`, which rounds any time in that way."""


@dataclass(frozen=True)
class ClockReading:
    """An expression of the clock and constants."""

    sql: str
    compared: tuple[ComparedTime, ...] | None = None
    """None if it is used in any other way, so that a new value can change every row."""


@dataclass(frozen=True)
class Lineage:
    text: str
    """As it is run: with no final semicolon, and with what `confining`, `ordering` and `clock` add."""
    written: str
    """Without what `ordering` and `clock` add."""
    columns: tuple[str, ...] | None
    """None only if the text was not understood and its columns have no evident names: PostgreSQL must tell."""
    reads: Mapping[str, tuple[str, ...]]
    origins: Mapping[str, CopiedColumn]
    types: Mapping[str, str]
    """Of the columns whose type is evident. Each is the widest of its family."""
    scopes: tuple[Scope, ...]
    paths: tuple[Path, ...]
    lookups: tuple[Lookup, ...]
    mixings: tuple[Mixing, ...]
    keys: Keys = Keys()
    links: tuple[Link, ...] = ()
    freely_read: frozenset[str] = frozenset()
    """The tables with no tenant of which it reads more than the rows that a tenant's rows point to."""
    clock: tuple[ClockReading, ...] = ()
    matched: frozenset[tuple[str, str]] = frozenset()
    """The tables' columns that it matches to others, or partitions by. The paths of its steps start from those."""
    assumed: frozenset[str] = frozenset()
    """The functions and operators that the analysis took to be PostgreSQL's own."""
    merges_rows: bool = True
    """Whether an output may show one row's value for all the equal ones of a group."""
    has_subqueries: bool = True
    has_open_order: bool = True
    """Whether the result may still depend on the order in which PostgreSQL finds the rows."""
    within_a_tenant: Scope | None = None
    """The first scope with the tenant added, if its values can span tenants."""
    not_understood: str | None = None
    """What the analysis could not follow, if it had to widen everything."""
