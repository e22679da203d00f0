"""Which of a SELECT's sources give a joined row its tenant. A shared row that a tenant's row points to gives none."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from kdscdc.lineage.resolving.model import Block, Equality, Occurrence, Ref, Source
from kdscdc.lineage.resolving.terms import copied_columns, has_shared_rows, has_tenants, without_cast

Pairs = list[tuple[Ref, Ref]]


def owners(block: Block, solid: Collection[object]) -> list[Source]:
    """Those of the solid sources that have the joined row's tenant, once the block's joins are held inside that."""
    sources = [each for each in block.joined if each in solid and has_tenants(each)]
    if (without_shared_rows := [each for each in sources if not has_shared_rows(each)]) or len(sources) < 2:
        return without_shared_rows or sources
    joins = [pairs for pairs in pairs_by_sources(block.equalities) if all(each.source in sources for each in pairs[0])]
    guests = {each.column.source for each in block.or_nulls}
    for pairs in (each for each in joins if not is_along_a_route(each)):
        guests.update([side[0].source for side in zip(*pairs, strict=True) if holds_a_key(side)][-1:])
    families = [{each.source for each in pairs[0]} for pairs in joins if is_along_a_route(pairs)]
    while more := [each for each in families if each & guests and each - guests]:
        guests.update(*more)
    return [each for each in sources if each not in guests] or sources[:1]


def pairs_by_sources(equalities: Iterable[Equality]) -> list[Pairs]:
    """The columns that are matched, for each two sources."""
    between: dict[frozenset[Source], Pairs] = defaultdict(list)
    for equality in equalities:
        left, right = without_cast(equality.left), without_cast(equality.right)
        if isinstance(left, Ref) and isinstance(right, Ref) and left.source is not right.source:
            pairs = between[frozenset({left.source, right.source})]
            pairs.append((right, left) if pairs and pairs[0][0].source is right.source else (left, right))
    return list(between.values())


def reads_behind(columns: Sequence[Ref]) -> dict[Occurrence, tuple[str, ...]]:
    """The reads from which all the columns are copied, with their names there. A UNION has several."""
    copies = [{read: each.name for read, each in copied_columns(column)} for column in columns]
    return {read: tuple(each[read] for each in copies) for read in copies[0] if all(read in each for each in copies)}


def holds_a_key(columns: Sequence[Ref]) -> bool:
    """Whether the columns have the whole key of each table that they are copied from."""
    reads = reads_behind(columns).items()
    return bool(reads) and all(set() < set(read.table.unique_key) <= set(names) for read, names in reads)


def is_along_a_route(pairs: Sequence[tuple[Ref, Ref]]) -> bool:
    """Whether the two sides are matched on the same kind of sign, so that they cannot have two tenants."""

    def signs(columns: Sequence[Ref]) -> set[tuple[str | None, tuple[int, ...]]]:
        by_read = [
            {(kind, tuple(map(names.index, of))) for kind, of in read.table.tenant_signs() if set(of) <= set(names)}
            for read, names in reads_behind(columns).items()
        ]
        return set.intersection(*by_read) if by_read else set()

    choices = [pairs, *([pair] for pair in pairs)]
    return any(signs([a for a, _ in some]) & signs([b for _, b in some]) for some in choices)
