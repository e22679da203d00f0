"""Questions about one term."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kdscdc.lineage.resolving.model import (
    UNTYPED,
    Block,
    Computed,
    Derived,
    Gatherer,
    Merged,
    Occurrence,
    Recursion,
    Ref,
    Source,
    Term,
    Unknown,
)

LOSSLESS_CASTS = ("{}::text", "{}::uuid", "{}::bigint")


def parts_of(term: Term) -> Iterator[Term]:
    """The term, and all that it is computed from."""
    yield term
    for argument in term.arguments if isinstance(term, Computed) else ():
        yield from parts_of(argument)


def refs_of(term: Term) -> list[Ref]:
    """The term's columns, in the order of `template_of`."""
    return [part for part in parts_of(term) if isinstance(part, Ref)]


def template_of(term: Term) -> str:
    """SQL with a `{}` for each column."""
    if not isinstance(term, Computed):
        return "{}"
    return term.template.format(*map(template_of, term.arguments)) if term.arguments else term.template


def source_of(term: Term) -> Source | None:
    """The source from whose row alone the term can be computed."""
    if isinstance(term, Ref):
        return term.source
    if not all(isinstance(part, Ref | Computed) for part in parts_of(term)):
        return None
    sources = {ref.source for ref in refs_of(term)}
    return sources.pop() if len(sources) == 1 else None


def without_cast(term: Term) -> Term:
    """The term without the casts that keep different values different."""
    while isinstance(term, Computed) and term.template in LOSSLESS_CASTS and term.arguments[0].type != UNTYPED:
        term = term.arguments[0]
    return term


def copied_columns(term: Term) -> list[tuple[Occurrence, Ref]]:
    """The tables' columns that the term copies, through any subqueries. Empty if some row computes it."""
    if not isinstance(term, Ref):
        return []
    source = term.source
    if isinstance(source, Occurrence):
        return [(source, term)]
    branches = source.giving_branches if isinstance(source, Derived) else []
    branches = [source.first_branch] if isinstance(source, Recursion) else branches
    found = [copied_columns(without_cast(branch.outputs[term.place])) for branch in branches]
    return [each for columns in found for each in columns] if all(found) else []


def holder_of(term: Term) -> Source | Merged | None:
    """What must be solid for the term to come from a real row."""
    return term if isinstance(term, Merged) else source_of(term)


def keeps_null(term: Term) -> bool:
    """Whether the term is null where an outer join pads its source."""
    return all(part.keeps_null for part in parts_of(term) if isinstance(part, Computed) and refs_of(part))


def is_stored(term: Term) -> bool:
    """Whether the term can be computed from what a table's row stores."""
    source = source_of(term)
    return isinstance(source, Occurrence) and all(ref.name not in source.table.per_tenant for ref in refs_of(term))


def is_present(term: Term, holds: Callable[[Occurrence, str], bool] = lambda *_: True) -> bool:
    """Whether a column always comes from a real row of a table, of which `holds` is true."""
    if isinstance(term, Merged):
        block = next(iter(term.parts)).source.block
        return _is_kept(block, term) and all(_is_given(part, holds) for part in term.parts)
    return isinstance(term, Ref) and _is_kept(term.source.block, term) and _is_given(term, holds)


def is_never_null(term: Term) -> bool:
    return is_present(term, lambda occurrence, column: occurrence.table.is_never_null(column))


def gives_no_null(column: Ref) -> bool:
    """Whether no row of a subquery has null in this column."""
    return _is_given(column, lambda occurrence, name: occurrence.table.is_never_null(name))


def has_tenants(source: Source) -> bool:
    reads = source.first_branch.occurrences() if isinstance(source, Recursion) else source.occurrences()
    return any(read.table.tenant_columns for read in reads)


def has_shared_rows(source: Source) -> bool:
    """Whether a source that has tenants may also have rows with none."""
    if isinstance(source, Occurrence):
        return source.table.has_shared_rows
    branches = source.giving_branches if isinstance(source, Derived) else []
    return any(map(gives_shared_rows, [source.first_branch] if isinstance(source, Recursion) else branches))


def gives_shared_rows(block: Block) -> bool:
    """Whether a block can give a row for which only shared rows are joined."""
    has_a_tenant = any(has_tenants(each) and not has_shared_rows(each) for each in block.joined if each in block.solid)
    return not has_a_tenant and any(map(has_shared_rows, block.sources))


def reads_shared_rows(block: Block) -> bool:
    """Whether it reads, at any depth, a table with both tenants' rows and shared ones."""
    sources = (source for each in block.blocks() for source in each.sources)
    return any(has_shared_rows(each) for each in sources if not isinstance(each, Derived))


def _is_kept(block: Block, column: Ref | Merged) -> bool:
    """Whether neither an outer join nor a grouping set can leave the column null."""
    sets = (each for each in block.partitionings if each.gatherer is Gatherer.GROUPING_SETS)
    return holder_of(column) in block.solid and all(column in each.terms for each in sets)


def _is_given(ref: Ref, holds: Callable[[Occurrence, str], bool]) -> bool:
    source = ref.source
    if isinstance(source, Derived) and not source.is_recursive:
        return all(is_present(branch.outputs[ref.place], holds) for branch in source.giving_branches)
    return isinstance(source, Occurrence) and holds(source, ref.name)


def inside(term: Term, branch: Block) -> Term:
    """A term over a subquery's columns, as one of its branches computes it."""
    if isinstance(term, Ref):
        output = branch.outputs[term.place]
        return output if term.type and term.type == output.type else Unknown()
    if isinstance(term, Computed):
        return replace(term, arguments=tuple(inside(argument, branch) for argument in term.arguments))
    return Unknown()


def common_type(types: list[str | None]) -> str | None:
    """The type of values that are merged into one column, if that changes none of them."""
    known = set(types) - {UNTYPED} or {"text"}
    return known.pop() if len(known) == 1 else None
