"""A target: a SELECT, and all that follows from it for keeping its table current."""

import hmac
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kdscdc.declarations import fingerprints
from kdscdc.declarations.files import CollectionFile, PartitionFile, Strategy, TargetFile
from kdscdc.declarations.inputs import (
    Columns,
    Readable,
    TargetInput,
    has_tenants,
    is_history,
    is_per_schema,
    stand_in_type,
)
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.redshift import RedshiftFile
from kdscdc.declarations.times import UTC
from kdscdc.lineage import results
from kdscdc.lineage.clock.calls import CLOCK
from kdscdc.lineage.results import Keys, Lineage, Link, Mixing, Scope
from kdscdc.lineage.scoping.scopes import whole_target

MAX_NAME_LENGTH = 44  # Leaves room for a partition's suffix.
_PLAIN_TYPES = ("bigint", "uuid", "date")
_MASK_KEY = secrets.token_bytes()


def mask(content: str) -> str:
    """What is shown for row content. It tells values apart within one command, task or page, and confirms no guess."""
    return "#" + hmac.digest(_MASK_KEY, str(content).encode(), "sha256").hex()[:8]


def is_target_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and len(name) <= MAX_NAME_LENGTH


@dataclass(frozen=True)
class Check:
    """What makes a target a check: its rows are those that break a rule."""

    title: str
    """The rule, with what it is about, for people."""
    is_warning: bool = False
    tolerated: int = 0
    """So many rows are no failure."""
    named_by: tuple[str, ...] = ()
    """The columns that hold the key of the row that was checked, if it has one."""


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    pipeline: str
    file: Path
    declared: TargetFile
    select: Lineage
    inputs: Mapping[str, Readable]
    """All that the SELECT could read, by name."""
    definition: str
    """A digest that changes whenever the stored rows may no longer be what the target says."""
    derived: Keys = field(default_factory=Keys)
    """What the user's own SELECT shows of its key. It stays when `select` is replaced by a part of that."""
    unstored: tuple["Target", ...] = ()
    """The SELECTs with `stored: false` whose text is in its own, each after those that it reads."""
    check: Check | None = None
    text: str = ""
    """The SELECT before its analysis, with declared names. With `declared` and `timezone`, it gives this target."""
    timezone: str = UTC
    """The zone in which its SELECT runs."""
    is_model: bool = False
    """Whether it is a dbt model, which has its options in `meta`."""

    @property
    def description(self) -> str:
        return self.declared.description.strip()

    @property
    def key(self) -> tuple[str, ...]:
        """The given key, or else the derived one. With neither, the target is a bag: it may hold equal rows."""
        return self.declared.key or self.derived.key

    @property
    def naming_columns(self) -> tuple[str, ...]:
        """The columns by which a row is named. A bag's row has only its values."""
        return self.key or self.columns

    def may_be_long(self, column: str) -> bool:
        """Whether a part of a key or a scope may be too long to index. A key that the user chose is not taken to be."""
        is_identifier = column == "tenant_id" or column in self.derived.identifiers
        return not (self.declared.key or is_identifier or self.select.types.get(column) in _PLAIN_TYPES)

    def may_show(self, column: str) -> bool:
        """Whether pages and logs may show a column: a source's key or link, a tenant, an integer, a uuid or a date."""
        if column == "tenant_id" or self.select.types.get(column) in _PLAIN_TYPES:
            return True
        # The key of a target that it reads counts as an identifier, but the user may have made that of any column.
        masked = {(each.name, part) for each in self.reads if isinstance(each, TargetInput) for part in each.masked_key}
        origin = self.select.origins.get(column)
        may_copy_content = (origin.table, origin.column) in masked if origin else bool(masked)
        return column in self.derived.identifiers and not may_copy_content

    @property
    def can_be_published(self) -> bool:
        """Whether it has a key that may stand in another system's ids."""
        return bool(self.key) and (bool(self.collection) or not any(map(self.may_be_long, self.key)))

    def masked(self, columns: Sequence[str], values: Sequence[str | None]) -> list[str | None]:
        """The values of a key or a scope for pages and logs, with a digest in the place of row content."""
        hidden = {place for place, column in enumerate(columns) if not self.may_show(column)}
        return [mask(value) if place in hidden and value is not None else value for place, value in enumerate(values)]

    @property
    def partition(self) -> PartitionFile | None:
        return self.declared.partition

    @property
    def window_seconds(self) -> float:
        return self.declared.window_seconds

    @property
    def collection(self) -> CollectionFile | None:
        return self.declared.collection

    @property
    def redshift(self) -> RedshiftFile | None:
        return self.declared.redshift

    @property
    def is_published(self) -> bool:
        return bool(self.collection or self.redshift)

    @property
    def written_at(self) -> str | None:
        """The column that holds when each row was last written."""
        return self.declared.written_at

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.select.columns or () if name != "source_database")

    @cached_property
    def reads(self) -> dict[Readable, tuple[str, ...]]:
        return {self.inputs[name]: columns for name, columns in self.select.reads.items()}

    @cached_property
    def columns_read(self) -> dict[str, tuple[str, ...]]:
        """The columns that it reads, by the name of each input."""
        return dict(self.select.reads)

    @cached_property
    def changing_inputs(self) -> list[str]:
        """The names under which the changes that concern it are recorded."""
        return [*self.columns_read, *([CLOCK] if self.select.clock else [])]

    @property
    def owner(self) -> str:
        """Its own name, or for a part of its steps that of their target. No other name has a slash."""
        return self.name.partition("/")[0]

    @cached_property
    def upstream(self) -> tuple[str, ...]:
        """The names of the targets that it reads."""
        return tuple(each.target for each in self.reads if isinstance(each, TargetInput))

    @cached_property
    def reached_scopes(self) -> tuple[Scope, ...]:
        """The scopes to which its paths lead. Narrow ones come first."""
        return self.select.scopes or (whole_target(self.select.text),)

    @cached_property
    def scopes(self) -> tuple[Scope, ...]:
        """Its scopes. The first is the main one, by which failures are set aside, and spans no tenants needlessly."""
        divided, reached = self.select.within_a_tenant, self.reached_scopes
        if not divided or (self.key and set(reached[0].columns) >= set(self.key)):
            return reached
        known = next((scope for scope in reached if scope.columns == divided.columns), divided)
        return (known, *(scope for scope in reached if scope is not known))

    @property
    def scope(self) -> tuple[str, ...]:
        """The main scope's columns: the key, a parent's key, a slice, the tenant, or none for the whole target."""
        return self.scopes[0].columns

    @cached_property
    def whole(self) -> Scope:
        """The scope that has no columns, whether or not a path leads to it."""
        return self.scopes[-1] if not self.scopes[-1].columns else whole_target(self.select.text)

    @cached_property
    def scope_columns(self) -> tuple[str, ...]:
        """The columns of all its scopes, with the main scope's first."""
        return tuple(dict.fromkeys(name for scope in self.scopes for name in scope.columns))

    @cached_property
    def paths(self) -> tuple[results.Path, ...]:
        """The paths from a changed row of each input to the values of a scope."""
        return tuple({(path.table, path.start, path.hops, path.scope): path for path in self.select.paths}.values())

    @cached_property
    def strategy(self) -> Strategy:
        if self.collection:
            return "documents"
        chosen = self.declared.strategy
        if chosen in (None, "append_only") and self._only_gains_rows:
            return "append_only"
        if chosen and chosen != "append_only":
            return chosen
        if set(self.scope) == set(self.key):
            return "merge"
        return "full_slice_refresh" if set(self.scope) < set(self.key) else "changed_key_replace"

    @property
    def strategies(self) -> set[Strategy]:
        """All the strategies that write it. An append-only target is repaired as a merge."""
        return {self.strategy, "merge"} if self.strategy == "append_only" else {self.strategy}

    @property
    def _only_gains_rows(self) -> bool:
        """Whether each row is made of one event of a history, and so never changes."""
        if self.select.clock or len(self.reads) != 1 or len(self.select.paths) != 1 or set(self.scope) != set(self.key):
            return False
        if not self.key or any(map(self.may_be_long, self.key)):
            return False  # It could lose the unique index by which a row is known to be there.
        [input_], [path] = self.reads, self.select.paths
        plain = {value.columns[0] for value in path.start if value.template == "{}"}
        return is_history(input_) and not path.hops and plain >= set(input_.key)

    @property
    def mixings(self) -> tuple[Mixing, ...]:
        """The ways in which it would mix tenants without leave. With any, it is not written."""
        return () if self.declared.across_tenants else self.select.mixings

    @property
    def links(self) -> tuple[Link, ...]:
        """The joins on keys that the engine holds inside the tenant."""
        return self.select.links

    @cached_property
    def per_schema(self) -> bool:
        """Whether it reads a table that has a schema for each customer, and so is computed for each of those."""
        return any(map(is_per_schema, self.reads))

    @cached_property
    def common_inputs(self) -> frozenset[str]:
        """The tables and targets that it reads from outside each customer's schema."""
        outside = (each for each in self.reads if not is_per_schema(each) and not isinstance(each, LookupInput))
        return frozenset(each.name for each in outside if self.per_schema)

    @property
    def date_column(self) -> str | None:
        """What a refresh of some dates goes by."""
        if "business_date" in self.columns:
            return "business_date"
        return self.partition.column if self.partition and self.partition.by == "month" else None

    @property
    def has_tenant(self) -> bool:
        return "tenant_id" in self.columns

    @property
    def requires_tenant(self) -> bool:
        is_partitioned_by_it = self.partition is not None and self.partition.by == "tenant"
        return self.has_tenant and (is_partitioned_by_it or not (self.declared.across_tenants or self.has_shared_rows))

    @property
    def has_shared_rows(self) -> bool:
        """Whether it may have rows that are made of shared rows alone, and so have a null tenant."""
        return self.derived.has_shared_rows and self.divides_by_tenant

    @property
    def shows_shared_rows(self) -> bool:
        """Whether tenants' roles read its rows with a null tenant. A tenant's deleted document has one too."""
        return self.has_shared_rows and not self.collection

    @cached_property
    def divides_by_tenant(self) -> bool:
        """Whether each tenant's rows come from that tenant's rows of the inputs."""
        return self.has_tenant and any(map(has_tenants, self.reads)) and not self.select.mixings

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """What the unique index holds. PostgreSQL wants the partition column in it."""
        return tuple(dict.fromkeys((*self.key, self.partition.column))) if self.partition and self.key else self.key

    @cached_property
    def anchor(self) -> Columns | None:
        """The main scope's columns and then the partition's, if all are copied from one row of one input.

        That row then tells which partition to look in. Without it, a key is looked up in every partition.
        """
        if not (self.partition and self.scope and self.key) or self.scopes != self.reached_scopes:
            return None
        origins = [self.select.origins.get(name) for name in (*self.scope, self.partition.column)]
        copied = [origin for origin in origins if origin and origin.column in self.inputs[origin.table].stored]
        if len(copied) < len(origins) or len({origin.alias for origin in copied}) > 1:
            return None
        return Columns(self.inputs[copied[0].table], tuple(origin.column for origin in copied))

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes whenever the table must be fitted again. Only a new definition rebuilds it."""
        partition = self.partition and (self.partition.by, self.partition.column)
        scopes = [scope.columns for scope in self.scopes]
        return fingerprints.digest((self.definition, scopes, self.strategy, partition, self.written_at))

    def in_zone(self, timezone: str) -> "Target":
        """The target of a pipeline with this time zone. Its files alone give it in UTC."""
        if timezone == UTC:
            return self
        return replace(self, timezone=timezone, definition=fingerprints.digest((self.definition, timezone)))

    def as_input(self, name: str) -> TargetInput:
        types = {column: self.select.types.get(column) or stand_in_type(self.name, column) for column in self.columns}
        return TargetInput(
            name=name,
            target=self.name,
            pipeline=self.pipeline,
            # Readers record an input's key with each change, and look it up in a B-tree.
            key=() if any(map(self.may_be_long, self.key)) else self.key,
            columns={"source_database": "text"} | types,
            has_tenants=self.has_tenant and any(map(has_tenants, self.reads)),
            not_null=frozenset(["tenant_id"] if self.requires_tenant else []),
            per_schema=self.per_schema,
            is_documents=bool(self.collection),
            definition=self.definition,
            selected=self.columns[:-1] if self.derived.adds_tenant else self.columns,
            has_shared_rows=self.has_shared_rows,
            masked_key=frozenset(column for column in self.key if not self.may_show(column)),
            links=self.derived.links if self.divides_by_tenant else (),
            tenant_alias=self.derived.tenant_alias if self.divides_by_tenant else None,
        )
