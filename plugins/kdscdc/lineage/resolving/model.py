"""A SELECT with every name resolved: blocks that read sources, and terms over the sources' columns.

A CTE is opened up afresh wherever it is named, so each source is one read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar

from kdscdc.lineage.tables import KnownTable


@dataclass(eq=False)
class Source:
    """Rows that a block reads. One of no subclass is a function or a VALUES list, of which nothing is known."""

    alias: str
    block: "Block"
    columns: list[str]
    types: list[str | None]
    """Each is the widest of its family, or None if it is not known."""

    def ref(self, name: str) -> "Ref":
        return Ref(self, self.columns.index(name))

    def occurrences(self) -> Iterator["Occurrence"]:
        yield from ()


@dataclass(eq=False)
class Occurrence(Source):
    """One read of a table."""

    table: KnownTable
    span: tuple[int, int]
    """Where the text names the table."""
    needs_alias: bool
    """Whether another name in that place must be followed by `as` and this one."""

    def occurrences(self) -> Iterator["Occurrence"]:
        yield self

    def __str__(self) -> str:
        return self.table.name if self.alias == self.table.name else f"{self.table.name} (as {self.alias})"


@dataclass(eq=False)
class Derived(Source):
    """A subquery, a CTE, or the branches of a set operation."""

    UNNAMED: ClassVar[str] = "a subquery"
    branches: list["Block"]
    operation: str | None = None
    is_recursive: bool = False
    sees_its_block: bool = False
    """Whether it is lateral, or stands in an expression."""
    is_fenced: bool = False
    """Whether PostgreSQL may compute it whole, whatever is asked of it."""

    @property
    def giving_branches(self) -> list["Block"]:
        """The branches in one of which each of its rows is found."""
        return self.branches if self.operation == "union" else self.branches[:1]

    def occurrences(self) -> Iterator[Occurrence]:
        for branch in self.branches:
            yield from branch.occurrences()


@dataclass(eq=False)
class Recursion(Source):
    """A recursive CTE's read of itself."""

    first_branch: "Block"


@dataclass(frozen=True)
class Ref:
    source: Source
    place: int

    @property
    def name(self) -> str:
        return self.source.columns[self.place]

    @property
    def type(self) -> str | None:
        return self.source.types[self.place]


@dataclass(frozen=True)
class Computed:
    """An expression that cannot fail and gives equal results for equal arguments. With none, it is a constant."""

    template: str
    """SQL with a `{}` for each argument."""
    arguments: tuple["Term", ...]
    type: str | None
    keeps_null: bool = True
    """Whether it is null whenever an argument is."""
    period: str | None = None
    """If it rounds its argument down to the start of a period: an interval at least that long."""


@dataclass(frozen=True)
class Merged:
    """The first that is not null of the columns that a FULL JOIN matches."""

    parts: frozenset[Ref]
    type: str | None


@dataclass(frozen=True)
class Picked:
    """A minimum or maximum: its argument's value in some row of the group."""

    argument: Ref
    type: str | None


@dataclass(eq=False)
class Unknown:
    """Any other expression."""

    type: str | None = None


Term = Ref | Computed | Merged | Picked | Unknown
UNTYPED = "unknown"
"""The type of NULL and of a string literal, which take the type of what they meet."""


@dataclass(frozen=True)
class Equality:
    left: Term
    right: Term
    filtered: frozenset[Source]
    """The sources whose rows count for nothing unless they meet it. The kept side of an outer join is not one."""
    kept: frozenset[Source] = frozenset()
    """The kept side, if it is the condition of a LEFT or RIGHT JOIN."""


@dataclass(frozen=True)
class OrNull:
    """`column = other OR column IS NULL`, or only the latter. A row counts for nothing unless it meets that."""

    column: Ref
    other: Term | None


@dataclass(frozen=True)
class Membership:
    """`value IN (SELECT column ...)`."""

    value: Term
    column: Ref
    null_is_false: bool


@dataclass(frozen=True)
class FullJoin:
    left: frozenset[Source | Merged]
    """What is never null-padded within the left side."""
    right: frozenset[Source | Merged]
    equalities: tuple[tuple[Term, Term], ...]


class Gatherer(Enum):
    WINDOW = "a window function"
    DISTINCT_ON = "DISTINCT ON"
    GROUPING_SETS = "a grouping set"


@dataclass(frozen=True)
class Partitioning:
    """Rows that agree on `terms` shape one another's output.

    A plain GROUP BY or DISTINCT needs none: PostgreSQL lets it output only what all the rows of a group agree on.
    """

    gatherer: Gatherer
    terms: frozenset[Term]


@dataclass(eq=False)
class Block:
    """One SELECT, without its subqueries."""

    sources: list[Source] = field(default_factory=list)
    solid: set[Source | Merged | FullJoin] = field(default_factory=set)
    """What no outer join pads with nulls. A subquery in an expression is not solid."""
    columns: list[str] = field(default_factory=list)
    outputs: list[Term] = field(default_factory=list)
    equalities: list[Equality] = field(default_factory=list)
    or_nulls: list[OrNull] = field(default_factory=list)
    memberships: list[Membership] = field(default_factory=list)
    full_joins: list[FullJoin] = field(default_factory=list)
    merged: dict[Merged, tuple[Term, Term]] = field(default_factory=dict)
    partitionings: list[Partitioning] = field(default_factory=list)
    grouped_by: list[Term] = field(default_factory=list)
    rolled_up: set[Term] = field(default_factory=set)
    """Terms that some grouping set leaves null."""
    is_limited: bool = False
    is_empty: bool = False
    """Whether it has LIMIT 0."""
    is_sorted: bool = False
    has_set_function: bool = False
    is_flat: bool = True
    """Whether it only joins and filters, so that PostgreSQL merges it into the block that reads it."""

    @property
    def joined(self) -> list[Source]:
        """The sources in FROM, without the subqueries in expressions."""
        return [s for s in self.sources if not (isinstance(s, Derived) and s.sees_its_block and s.is_fenced)]

    def occurrences(self) -> Iterator[Occurrence]:
        for source in self.sources:
            yield from source.occurrences()

    def blocks(self) -> Iterator["Block"]:
        yield self
        for source in self.sources:
            for branch in source.branches if isinstance(source, Derived) else ():
                yield from branch.blocks()
