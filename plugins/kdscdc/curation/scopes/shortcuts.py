"""The paths that need no lookup, always or for a row which staging did not have before. Most changed rows are new."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass

from kdscdc.declarations.inputs import Columns
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.events.types import ColumnType
from kdscdc.lineage.results import Path, Value

_SPELLED_ALIKE = ("date", "integer", "text", "uuid")
"""The families in which a value has the same text in every size."""


@dataclass(frozen=True)
class Shortcuts:
    """Paths, by their number in the target."""

    copied: frozenset[int]
    """The changed row's values are the main scope's, and no partition must be found for them."""
    copied_if_new: frozenset[int]
    """The same for a new row. Its key is the target's, which so is in no partition yet."""
    needless_if_new: frozenset[int]
    """A new row's children are recorded with it, and their own paths lead to all that these do."""


@functools.lru_cache(1024)
def shortcuts_of(target: Target) -> Shortcuts:
    def those_that(fits: Callable[[Target, Path], bool]) -> frozenset[int]:
        return frozenset(number for number, path in enumerate(target.paths) if fits(target, path))

    copied = those_that(_copies_the_scope)
    return Shortcuts(
        frozenset() if target.anchor else copied,
        copied & those_that(_gives_own_row),
        those_that(_goes_through_children),
    )


def _copies_the_scope(target: Target, path: Path) -> bool:
    """Whether a path's recorded values are the scope's.

    They must be in the very spelling that PostgreSQL would give, by which scopes are told apart and set aside.
    """
    if path.hops or not path.scope or path.scope != target.scope or path.start != _copies(path.recorded):
        return False
    recorded = Columns(target.inputs[path.table], path.recorded).types
    families = list(map(_family_spelled_alike, recorded))
    return None not in families and families == list(map(_family_spelled_alike, target.scopes[0].types))


def _family_spelled_alike(spelling: str) -> str | None:
    with contextlib.suppress(ValueError):
        kind = ColumnType.parse(spelling)
        if kind.family in _SPELLED_ALIKE and kind.has_one_spelling and not kind.array and kind.kind != "char":
            return kind.family
    return None


def _goes_through_children(target: Target, path: Path) -> bool:
    if not path.hops:
        return False
    hop, parent, child = path.hops[0], target.inputs[path.table], target.inputs[path.hops[0].table]
    if not (isinstance(parent, Input) and isinstance(child, Input)) or parent.is_past or child.is_past:
        return False
    if child.table.parent is not parent.table:
        return False
    along_route = set(zip(path.start, hop.match, strict=True)) >= set(
        zip(_copies(parent.key), child.table.link, strict=True)
    )
    rest = (hop.table, hop.take, path.hops[1:], path.scope)
    return along_route and any((each.table, each.start, each.hops, each.scope) == rest for each in target.paths)


def _gives_own_row(target: Target, path: Path) -> bool:
    if not (anchor := target.anchor) or set(target.scope) != set(target.key):
        return False
    is_of_anchor = (path.table, path.recorded) == (anchor.input.name, anchor.names[:-1])
    return is_of_anchor and set(path.recorded) == set(anchor.input.key)


def _copies(columns: tuple[str, ...]) -> tuple[Value, ...]:
    return tuple(Value("{}", (column,)) for column in columns)
