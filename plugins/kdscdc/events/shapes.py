"""What reading needs to know of a declared table."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from kdscdc.events.types import ColumnType


class SourceName(NamedTuple):
    """A name that a table has at the source, or once had. Its parts are as in `Shape`."""

    qualifier: str | None
    table: str
    per_schema: bool


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    qualifier: str | None
    """Its schema at the source, or for MySQL its database. None stands for the default one."""
    per_schema: bool
    """Whether the qualifier is a pattern."""
    source_table: str
    columns: Mapping[str, ColumnType]
    """The key's come first."""
    key_size: int
    required: tuple[int, ...]
    """The columns that lead to the tenant."""
    indexed: Set[str]
    former_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    nullable: Set[str] = frozenset()
    """Those of the `required` columns that may be null, though not missing."""
    former_sources: tuple[SourceName, ...] = ()
    is_bag: bool = False
    is_streamed: bool = True
    """If not, its messages are ignored."""

    @property
    def source(self) -> SourceName:
        return SourceName(self.qualifier, self.source_table, self.per_schema)

    def was_ever_named(self, table: str) -> bool:
        return any(each.table == table for each in (self.source, *self.former_sources))

    @property
    def key(self) -> list[str]:
        return list(self.columns)[: self.key_size]

    @cached_property
    def placing(self) -> frozenset[int]:
        """The places of the columns that say which row it is, and whose."""
        return frozenset([*range(self.key_size), *self.required])

    def why_needed(self, column: str) -> str:
        """Why a row cannot do without a value in a placing column."""
        if column in self.key or column in self.nullable:
            return "it is null or missing, and the row needs it for its key or its tenant"
        return (
            "it is null or missing, so the row has no tenant. If such rows are meant, put `when_null: shared` or "
            f"`when_null: ignored` in the route of {self.name}, and upgrade the warehouse"
        )

    def names_of(self, column: str) -> tuple[str, ...]:
        """The names that an event may have for a column."""
        return (column, *self.former_names.get(column, ()))
