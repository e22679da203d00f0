"""All that a SELECT can read: source tables with their histories and versions, other targets, and lookup tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.tables import Input
from kdscdc.lineage.tables import BORROWED, TENANT_ID, KnownTable, Tenancy


@dataclass(frozen=True, eq=False)
class TargetInput:
    """A target as other targets read it, or a step as the rest of its target does."""

    name: str
    """The target's, or `curated.NAME` if a table has that."""
    target: str
    pipeline: str
    key: tuple[str, ...]
    columns: Mapping[str, str]
    """A type that only PostgreSQL can tell has a `stand_in_type`."""
    has_tenants: bool
    not_null: frozenset[str]
    per_schema: bool
    is_documents: bool
    definition: str
    selected: tuple[str, ...]
    """The columns that its SELECT gives."""
    schema: str = "curated"
    tenant_alias: str | None = None
    """Another column than `tenant_id` that holds the tenant."""
    has_shared_rows: bool = False
    masked_key: frozenset[str] = frozenset()
    """The parts of its key that pages and logs must not show."""
    links: tuple[tuple[str, ...], ...] = ()

    @cached_property
    def stored(self) -> dict[str, tuple[str, str]]:
        return {name: (name, kind) for name, kind in self.columns.items()}


Readable = Input | TargetInput | LookupInput


def stand_in_type(target: str, column: str) -> str:
    """A name for the type of a target's column. It equals no other, so the analysis assumes nothing about it."""
    return f"{BORROWED}{target}.{column}"


def has_tenants(input_: Readable) -> bool:
    return input_.table.routed if isinstance(input_, Input) else isinstance(input_, TargetInput) and input_.has_tenants


def is_per_schema(input_: Readable) -> bool:
    if isinstance(input_, Input):
        return input_.table.per_schema
    return isinstance(input_, TargetInput) and input_.per_schema


def is_history(input_: Readable) -> bool:
    return isinstance(input_, Input) and input_.is_history


def is_past(input_: Readable) -> bool:
    return isinstance(input_, Input) and input_.is_past


@dataclass(frozen=True)
class Columns:
    """Some stored columns of one input."""

    input: Readable
    names: tuple[str, ...]

    @property
    def stored(self) -> tuple[str, ...]:
        return tuple(self.input.stored[name][0] for name in self.names)

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(self.input.stored[name][1] for name in self.names)

    def __str__(self) -> str:
        return f"{self.input.name}({', '.join(self.names)})"


def described(inputs: Mapping[str, Readable]) -> dict[str, KnownTable]:
    """The inputs as the analysis wants them. A parent must come before its children."""
    tables: dict[str, KnownTable] = {}
    for name, input_ in inputs.items():
        # No scope may hold source_database: the engine gives that column its value.
        not_stored = frozenset({"source_database", *(input_.columns.keys() - input_.stored.keys())})
        if isinstance(input_, Input):
            table = input_.table
            tenancy = Tenancy.SHARED if not table.routed else Tenancy.MATCHED if input_.is_past else Tenancy.ROUTED
            parent = tables[table.parent.name] if table.parent else None
            route = (table.tenant, None, ()) if input_.is_past else (table.tenant, parent, table.link)
            tables[name] = KnownTable(
                name,
                input_.columns,
                input_.key,
                tenancy,
                *route,
                not_stored,
                frozenset((*input_.key, *([TENANT_ID] if table.routed and not table.has_shared_rows else []))),
                table.declared_order,
                has_shared_rows=table.has_shared_rows,
                row_key=table.key if input_.is_versions else (),
                other_links=table.other_links,
            )
        else:
            tables[name] = KnownTable(
                name,
                input_.columns,
                input_.key,
                Tenancy.MATCHED if has_tenants(input_) and TENANT_ID in input_.columns else Tenancy.SHARED,
                tenant_column=input_.tenant_alias if isinstance(input_, TargetInput) else None,
                per_tenant=not_stored,
                has_shared_rows=isinstance(input_, TargetInput) and input_.has_shared_rows,
                other_links=input_.links if isinstance(input_, TargetInput) else (),
                may_hold_equal_rows=isinstance(input_, LookupInput),
                not_null=input_.not_null if isinstance(input_, TargetInput) else frozenset(),
                whole_row=input_.selected if isinstance(input_, TargetInput) else (),
            )
    return tables


def source_names(inputs: Mapping[str, Input]) -> dict[str, str]:
    """The declared name for each other way to write a table's name."""
    return {".".join(filter(None, alias)): name for name, input_ in inputs.items() for alias in input_.aliases}
