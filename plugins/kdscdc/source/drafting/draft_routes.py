"""Routes to the tenant, along the source's foreign keys."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from more_itertools import unique_everseen

from kdscdc.declarations.columns import TENANT_KINDS, link_family
from kdscdc.events.types import ColumnType
from kdscdc.source.catalog import Catalog, ForeignKey, SourceTable
from kdscdc.source.drafting.draft_tables import Choice, DraftRoute, DraftTable

Place = tuple[SourceTable, str]


class _Cost(NamedTuple):
    """The cost of a whole route. The lowest wins."""

    nullable_steps: int
    steps: int
    doubt: int
    """Of its first step: 0 for the tenant's own column, and more the less the schema says that it means ownership."""


_OWN, _OWNED, _REFERS, _BY_NAME = range(4)


class Routes:
    """Gives each table the shortest of the routes that are least able to lose a row."""

    def __init__(
        self,
        catalog: Catalog,
        drafts: Mapping[SourceTable, DraftTable],
        tenant: Place,
        kept: Mapping[DraftTable, DraftRoute | None] | None = None,
    ) -> None:
        """The tables in `kept` are declared already, and keep those routes. None stands for a shared table."""
        self._kept = kept or {}
        self._catalog, self._drafts, self._tenant = catalog, drafts, tenant
        self._type = drafts[tenant[0]].columns[tenant[1]]
        self._own = _referenced_by(tenant)
        self._holders = self._holders_of(self._own)
        self._names = _usual_names(self._own)
        self._costs: dict[DraftTable, _Cost] = {}

    def assign(self) -> None:
        self._search()
        rekeyed: set[DraftTable] = set()
        while parent := self._rekey_a_parent(rekeyed):
            rekeyed.add(parent)
            self._search()
        for draft in self._costs:
            if draft not in self._kept:
                self._explain(draft)
                draft.links = list(dict.fromkeys(self._other_links(draft)))

    def stranded(self) -> dict[SourceTable, str]:
        """Tables that belong to tenants, yet have no route. Shared, they would show every tenant's rows to all."""
        routed = {draft.source for draft in self._costs}
        owned = routed | {table for table, _ in self._holders}
        why = dict.fromkeys(owned, "its tenant's column cannot be declared like the others")
        while found := {
            table: key.parent
            for table in self._catalog.tables
            for key in table.foreign_keys
            if table not in why and key.parent in why
        }:
            for table, parent in found.items():
                cause = "its foreign key does not hold that table's key" if parent in routed else "that is left out"
                why[table] = f"it reaches the tenant only through {parent}, and {cause}"
        return {table: why[table] for table, draft in self._drafts.items() if table in why and not draft.route}

    def _holders_of(self, columns: list[Place]) -> set[Place]:
        """These columns, and all that foreign keys tie to them."""
        holders = set(columns)
        while found := {
            (table, own)
            for table in self._catalog.tables
            for key in table.foreign_keys
            for own, other in key.references.items()
            if (key.parent, other) in holders and key.parent is not table and (table, own) not in holders
        }:
            holders |= found
        return holders

    def _search(self) -> None:
        """Route every table, by Dijkstra's search. A parent is settled before its child, so no route is a circle."""
        self._costs = {}
        children: dict[SourceTable, list[DraftTable]] = {}
        for draft in self._drafts.values():
            draft.route = None
            for key in draft.source.foreign_keys:
                children.setdefault(key.parent, []).append(draft)
        waiting = {draft: best for draft in self._drafts.values() if (best := self._best(draft))}
        while waiting:
            draft = min(waiting, key=lambda each: waiting[each][0])
            self._costs[draft], draft.route = waiting.pop(draft)
            for child in children.get(draft.source, ()):
                if child not in self._costs and (best := self._best(child)):
                    waiting[child] = best

    def _best(self, draft: DraftTable) -> tuple[_Cost, DraftRoute] | None:
        return min(self._options(draft), key=lambda option: option[0], default=None)

    def _options(self, draft: DraftTable) -> Iterator[tuple[_Cost, DraftRoute]]:
        if draft in self._kept:
            if route := self._kept[draft]:
                yield _Cost(0, _steps(route), _OWN), route
            return
        table = draft.source
        # Of two columns that hold a tenant, the one with the usual name is the owner.
        for name in sorted(draft.columns, key=lambda name: name not in self._names):
            if (doubt := self._doubt_as_tenant(draft, name)) is not None:
                nullable = not table.columns[name].not_null and (table, name) != self._tenant
                yield _Cost(nullable, 0, doubt), DraftRoute((name,))
        for key in table.foreign_keys:
            parent = self._drafts.get(key.parent)
            if (
                parent
                and parent is not draft
                and parent in self._costs
                and (link := _link(draft, key, parent, parent.key))
            ):
                above, is_owned = self._costs[parent], key.cascades or set(link) <= set(draft.key)
                cost = _Cost(
                    above.nullable_steps + _is_nullable(draft, link), above.steps + 1, _OWNED if is_owned else _REFERS
                )
                yield cost, DraftRoute(link, parent)

    def _doubt_as_tenant(self, draft: DraftTable, name: str) -> int | None:
        """How doubtful it is that the column names the tenant. None if it does not."""
        place, column = (draft.source, name), draft.columns[name]
        if column.array or column.kind not in TENANT_KINDS or not _are_alike(column, self._type):
            return None
        if self._type.is_loose:
            # Its spellings may differ from row to row, so all take the one that the tenant's own table has.
            top = next(each for each in reversed(self._own) if each[0] in self._drafts)
            if place in self._holders:
                return _OWN if place == top else None
        if place in self._own:
            return _OWN
        if place in self._holders:
            return _OWNED if name in self._names else _REFERS
        is_link = any(name in key.references and len(key.references) == 1 for key in draft.source.foreign_keys)
        return _BY_NAME if name in self._names and not is_link else None

    def _rekey_a_parent(self, rekeyed: set[DraftTable]) -> DraftTable | None:
        """Give one parent the unique key that a link holds, since a link must hold its parent's key. Returns it."""
        in_use = rekeyed | {draft.route.parent for draft in self._costs if draft.route}
        for draft in self._drafts.values():
            for key in draft.source.foreign_keys:
                parent = self._drafts.get(key.parent)
                if not parent or parent is draft or parent in in_use or parent not in self._costs:
                    continue
                for other in parent.keys[1:]:
                    if not (link := _link(draft, key, parent, other)):
                        continue
                    nullable_steps = self._costs[parent].nullable_steps + _is_nullable(draft, link)
                    if draft not in self._costs or nullable_steps < self._costs[draft].nullable_steps:
                        parent.keys.sort(key=lambda each: each != other)
                        parent.note(f"Its key is {', '.join(other)}, because {draft.source} refers to that.")
                        return parent
        return None

    def _other_links(self, draft: DraftTable) -> Iterator[tuple[str, ...]]:
        """The columns beside its route that always point to a tenant's row: by a foreign key, or else by their name."""
        assert draft.route
        table, never_null = draft.source, {each for each in draft.columns if draft.source.columns[each].not_null}
        pointers = [(self._pointing(draft, key), key.parent) for key in table.foreign_keys]
        unexplained = never_null.difference(*(key.references for key in table.foreign_keys))
        pointers += [((name,), self._named[name]) for name in draft.columns if name in unexplained & self._named.keys()]
        for columns, parent in pointers:
            above = self._drafts.get(parent)
            is_owned = above and above.route and not _may_be_built_in(above)
            if is_owned and never_null >= set(columns) and columns not in (draft.route.columns, draft.key):
                # Such a column may name a second tenant, as the other party to a trade.
                yield from [] if any((table, each) in self._holders for each in columns) else [columns]

    def _pointing(self, draft: DraftTable, key: ForeignKey) -> tuple[str, ...]:
        """A foreign key's columns, but for the row's own tenant where the others hold the parent's key without it."""
        tenant = draft.route.columns if draft.route and not draft.route.parent else ()
        others = {own: theirs for own, theirs in key.references.items() if own not in tenant}
        parent = self._drafts.get(key.parent)
        return tuple(others if others and parent and set(others.values()) == set(parent.key) else key.references)

    @cached_property
    def _named(self) -> dict[str, SourceTable]:
        """The table that each usual name points to, as `patient_id` does to `patients`."""
        keyed = (draft for draft in self._drafts.values() if draft.key == ("id",))
        return {name: draft.source for draft in keyed for name in _usual_names([(draft.source, "id")])}

    def _explain(self, draft: DraftTable) -> None:
        route = draft.route
        assert route
        others = [
            each
            for _, each in self._options(draft)
            if each.columns != route.columns and not _leads_through(each, draft)
        ]
        if others and self._costs[draft].doubt != _OWN:
            choices = " or ".join(map(_in_words, unique_everseen(others, lambda each: each.columns)))
            # Another route is no real choice where the table has the tenant's own column, with a foreign key.
            is_plain = not route.parent and self._costs[draft].doubt == _OWNED and all(each.parent for each in others)
            text = f"Routed by {_in_words(route)}. It could also be routed by {choices}."
            draft.note(text, None if is_plain else Choice.OTHER_ROUTES)
        if self._costs[draft].doubt == _BY_NAME:
            draft.note(
                f"No foreign key says that {route.columns[0]} is the tenant: only its name does.", Choice.BY_NAME
            )
        if _is_nullable(draft, route.columns):
            draft.note(
                f"A row with null in {', '.join(route.columns)} has no tenant, and is hidden. If such rows are "
                "meant, add `when_null: shared` to the route, so that all tenants share them, or `when_null: ignored`.",
                Choice.NULL_ROUTE,
            )


def _referenced_by(column: Place) -> list[Place]:
    """The column, the one that it refers to, and so on."""
    found = [column]
    for table, name in found:
        above = [(key.parent, key.references[name]) for key in table.foreign_keys if name in key.references]
        found += [place for place in above if place[0] is not table and place not in found]
    return found


def _usual_names(own: list[Place]) -> set[str]:
    """What a column that holds the tenant may be called: `store_id`, for `stores.id` or `orders.store_id`."""
    names = set()
    for table, column in own:
        singular = table.name[:-3] + "y" if table.name.endswith("ies") else table.name.removesuffix("s")
        is_key = any(key.columns == (column,) for key in table.unique_keys)
        names.add(f"{singular}_{column}" if is_key and singular.lower() not in column.lower() else column)
    return names


def _are_alike(one: ColumnType, other: ColumnType) -> bool:
    both_text = one.family == other.family == "text" and not (one.enum or other.enum)
    return both_text or link_family(one) == link_family(other)


def _link(child: DraftTable, key: ForeignKey, parent: DraftTable, parent_key: tuple[str, ...]) -> tuple[str, ...]:
    """The foreign key's columns that hold this key of the parent. Empty if it does not hold it."""
    own = {referenced: column for column, referenced in key.references.items() if column in child.columns}
    if all(name in own and _are_alike(child.columns[own[name]], parent.columns[name]) for name in parent_key):
        return tuple(own[name] for name in parent_key)
    return ()


def _may_be_built_in(draft: DraftTable) -> bool:
    """Whether a row, or the root that it descends from, may name no tenant, as one that all tenants use does."""
    assert draft.route
    return _may_be_built_in(draft.route.parent) if draft.route.parent else _is_nullable(draft, draft.route.columns)


def _steps(route: DraftRoute | None) -> int:
    return 1 + _steps(route.parent.route) if route and route.parent else 0


def _is_nullable(draft: DraftTable, columns: tuple[str, ...]) -> bool:
    return not all(draft.source.columns[name].not_null for name in columns)


def _leads_through(route: DraftRoute | None, draft: DraftTable) -> bool:
    return bool(route and route.parent and (route.parent is draft or _leads_through(route.parent.route, draft)))


def _in_words(route: DraftRoute) -> str:
    return ", ".join(route.columns) + (f" to {route.parent.source}" if route.parent else "")
