"""The words for each way in which tenants can mix, and for its remedy."""

import re

from kdscdc.lineage.resolving.model import Block, Derived, Gatherer, Occurrence, Source
from kdscdc.lineage.resolving.terms import has_shared_rows
from kdscdc.lineage.results import Mixing
from kdscdc.lineage.tables import TENANT_ID, quoted

_CLAUSES = {
    Gatherer.WINDOW: "its PARTITION BY",
    Gatherer.DISTINCT_ON: "DISTINCT ON, and to the start of ORDER BY",
    Gatherer.GROUPING_SETS: "GROUP BY, outside any ROLLUP, CUBE or GROUPING SETS",
}


def no_tenant_column(read: Occurrence) -> Mixing:
    by_link = "If it groups by a foreign key that is never null, you can list that in its table's `links` instead"
    return Mixing(
        f"the SELECT reads {read}, whose rows have tenants, but gives no {TENANT_ID}",
        f"{_output_it(read)}. {by_link}" if read.block.grouped_by else _output_it(read),
    )


def unmatched(source: Source, partner: Source | None) -> Mixing:
    """`partner` is a read that has the right tenant, if there is any."""
    name = str(source) if isinstance(source, Occurrence) else source.alias
    if partner is None:
        cause = f"{TENANT_ID} is not always the tenant of the rows of {name} that shape a row"
        is_padded = source not in source.block.solid
        remedy = f"Take {TENANT_ID} from a table that no outer join makes optional, and match {_tenant(source)} to it"
        return Mixing(cause, remedy if is_padded else _output_it(source))
    condition = f"`{_tenant(source)} = {_tenant(partner)}`"
    if has_shared_rows(source):
        condition = f"`({condition.strip('`')} or {_tenant(source)} is null)`"
    elif has_shared_rows(partner):
        return Mixing(
            f"every tenant's rows of {name} can shape a shared row of {partner.alias}",
            f"Start from {source.alias}, take {TENANT_ID} from it, and join {partner.alias} by its key. "
            f"Or add {condition}, so that a shared row finds none",
        )
    remedy = f"Add {condition} where it is joined or filtered"
    if not isinstance(source, Occurrence) and TENANT_ID not in source.columns:
        grouping = ", group by it if it aggregates," if isinstance(source, Derived) else ""
        remedy = f"Select {TENANT_ID} in {name}{grouping} and add {condition} where it is joined"
    elif source.alias == partner.alias:
        remedy = f"Give it an alias of its own, and match its {TENANT_ID} to `{_tenant(partner)}`"
    return Mixing(f"rows of {name} can be of another tenant than those of {partner.alias}", remedy)


def gathering(gatherer: Gatherer, block: Block) -> Mixing:
    solid = (source for source in block.sources if source in block.solid and TENANT_ID in source.columns)
    column = next(map(_tenant, solid), TENANT_ID)
    return Mixing(f"{gatherer.value} gathers rows of several tenants", f"Add `{column}` to {_CLAUSES[gatherer]}")


def limit() -> Mixing:
    return Mixing(
        "LIMIT or OFFSET picks among the rows of all tenants",
        f"Filter on `row_number() over (partition by {TENANT_ID} order by ...)` instead",
    )


def unchecked(what: str) -> Mixing:
    return Mixing(
        f"it cannot be shown that tenants stay apart, because the analysis does not understand {what}",
        "Write that part in another way",
    )


def _output_it(source: Source) -> str:
    return f"Output `{_tenant(source)}` itself as {TENANT_ID}, and group by it if the SELECT aggregates"


def _tenant(source: Source) -> str:
    if isinstance(source, Derived) and source.operation:
        return TENANT_ID
    alias = source.alias if re.fullmatch(r"[a-z_][a-z0-9_]*", source.alias) else quoted(source.alias)
    return f"{alias}.{TENANT_ID}"
