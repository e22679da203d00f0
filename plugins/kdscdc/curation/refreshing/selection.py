"""Which rows a verify or a refresh looks at, and the portions in which it takes them."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from kdscdc.db.quoting import name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.inputs import Readable, TargetInput, has_tenants
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.errors import KdscdcError
from kdscdc.routing.mappings import canonical_store


@dataclass(frozen=True)
class Selection:
    """The tenants and dates that are chosen. A target with no tenant or no date ignores that part."""

    tenants: Sequence[str] = ()
    first_date: date | None = None
    last_date: date | None = None
    sample: int | None = None
    """So many tenants, at random."""

    def __post_init__(self) -> None:
        if self.first_date and self.last_date and self.first_date > self.last_date:
            raise KdscdcError(f"The first date, {self.first_date}, is after the last, {self.last_date}.")


@dataclass(frozen=True, order=True)
class Portion:
    """One tenant of one source database, or all of it for a target that does not divide by tenant.

    In one that does, the empty one stands for rows that the SELECT gives with none.
    """

    source_database: str
    tenant: str = ""


def source_databases_of(warehouse: Warehouse, target: Target) -> list[str]:
    """The source databases for which the target is computed."""
    databases = warehouse.source_databases()
    if not any(table.per_schema for table in warehouse.pipeline.tables.values()):
        return databases
    found = warehouse.execute(
        "select source_database from cdc.sources where pipeline = %(pipeline)s and origins ?| %(tables)s",
        tables=[table.name for table in warehouse.pipeline.tables.values() if table.per_schema],
    )
    schemas = {name for (name,) in found}
    return [name for name in databases if (name in schemas) == target.per_schema]


def portions(warehouse: Warehouse, target: Target, selection: Selection) -> list[Portion]:
    databases = source_databases_of(warehouse, target)
    by_chosen_tenants = bool(target.has_tenant and selection.tenants and warehouse.pipeline.roots)
    if not (by_chosen_tenants or target.divides_by_tenant):
        found = warehouse.execute(f"select distinct source_database from {name('curated', target.name)}")
        chosen = {Portion(each) for each in (*databases, *(each for (each,) in found))}
    elif by_chosen_tenants:
        tenants = [canonical_store(warehouse.pipeline, tenant) for tenant in selection.tenants]
        chosen = {Portion(each, tenant) for each in databases for tenant in tenants}
    else:
        chosen = _stored_tenants(warehouse, target, staging_only=bool(selection.sample))
        chosen |= set() if selection.sample else {Portion(each) for each in databases}
    return sorted(random.sample(list(chosen), min(selection.sample, len(chosen))) if selection.sample else chosen)


def tenants_of(chosen: Sequence[Portion], selection: Selection) -> list[str] | None:
    """The tenants of the selection's portions. None stands for the whole target."""
    tenants = sorted({portion.tenant for portion in chosen})
    return tenants if (selection.tenants or selection.sample) and tenants and all(tenants) else None


def _stored_tenants(warehouse: Warehouse, target: Target, staging_only: bool) -> set[Portion]:
    places = {(*_holder(each, target), each.name in target.common_inputs) for each in target.reads if has_tenants(each)}
    if not staging_only:
        # Rows added by hand may sit under a tenant that staging has never seen.
        places.add(("tenant_id", name("curated", target.name), False))
    schemas_sharing, found = functools.cache(warehouse.schemas_sharing), set()
    for column, table, is_common in places:
        for database, tenant in warehouse.execute(
            f"select source_database, tenant::text from (select distinct source_database, {column} as tenant "
            f"from {table} where {column} is not null) as found"
        ).fetchall():
            found |= {Portion(each, tenant) for each in (schemas_sharing(database) if is_common else [database])}
    return found


def _holder(input_: Readable, target: Target) -> tuple[str, str]:
    """The column and the smallest table that have all the input's tenants."""
    if isinstance(input_, TargetInput):
        return "tenant_id", name("curated", input_.target)
    assert isinstance(input_, Input)
    # A root that customers' schemas have in common does not say which of them has rows of which tenant.
    holder = input_.stored_in if input_.is_past or target.per_schema else input_.table.root.staging
    return "_store", name("staging", holder)
