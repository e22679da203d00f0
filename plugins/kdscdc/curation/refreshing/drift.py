"""Where a target differs from a recompute of its SELECT, a portion at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from kdscdc.changes.sets import pending_sets, read_changes, unstarted_databases
from kdscdc.curation.refreshing.selection import Portion, Selection
from kdscdc.curation.scopes import deferred
from kdscdc.curation.scopes.narrowing import Narrowing
from kdscdc.curation.scopes.scope import failing, scope_chunks
from kdscdc.curation.scopes.starts import gather_starts
from kdscdc.curation.steps.built import BuiltPlan, stored_plan
from kdscdc.curation.store.tables import CuratedTable
from kdscdc.curation.writing.guard import RowError, guarded, guarded_stream
from kdscdc.curation.writing.set_aside import Columns, SetAside, Values, shown
from kdscdc.db.bound_rows import bind_rows
from kdscdc.db.connection import use_indexes
from kdscdc.db.statements import Statements
from kdscdc.declarations.targets import Target
from kdscdc.lineage.results import Scope
from kdscdc.routing import sweeps

EXAMPLES = 10
_sql = Statements(__file__)


class Difference(NamedTuple):
    kind: str
    """missing, extra, different or repeated; or failing, for a scope."""
    key: Sequence[str | None]
    scope_values: Sequence[str | None]
    """Of the target's `scope_columns`. What fails has only the main scope's, or none if no one value is to blame."""
    partition_value: Sequence[str | None] | None

    def scopes(self, target: Target) -> dict[Columns, Values]:
        """The scopes that the row is known to be in, with the narrowest first."""
        known = dict(zip(target.scope_columns, self.scope_values, strict=False))
        scopes = (scope.columns for scope in (*target.scopes, target.whole))
        return {scope: tuple(known[name] for name in scope) for scope in scopes if known.keys() >= set(scope)}


@dataclass
class Drift:
    target: str
    portion: Portion
    counts: Counter[str] = field(default_factory=Counter)
    """By kind of difference."""
    examples: list[str] = field(default_factory=list)
    waiting: int = 0
    """Rows that differ only because their change is still pending. They are no drift."""
    obstacle: str | None = None
    """Why nothing could be compared."""

    def add(self, kind: str, key: str) -> None:
        self.counts[kind] += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(key)

    def __str__(self) -> str:
        if self.obstacle:
            return f"{self.target}: {self.obstacle}"
        tenant = f", tenant {self.portion.tenant}" if self.portion.tenant else ""
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(self.counts.items()))
        more = " and more" if self.counts.total() > len(self.examples) else ""
        return (
            f"{self.target} ({self.portion.source_database}{tenant}): {counts}. Keys: {' '.join(self.examples)}{more}"
        )


def differences(table: CuratedTable, portion: Portion, selection: Selection) -> Iterator[Difference]:
    """The rows that differ from a recompute. Outside a transaction, no snapshot stays open between them."""
    parameters = vars(portion) | {"first_date": selection.first_date, "last_date": selection.last_date}
    whole = table.sql_of(table.target.whole)
    try:
        with guarded_stream(table.connection, whole.drift(*_filters(parameters)), parameters) as found:
            yield from map(Difference._make, found)
        return
    except RowError:
        narrowing, is_explained = Narrowing(table, whole, parameters), False
    for group in narrowing.groups():
        for difference in _differences_in(table, group, parameters):
            is_explained |= difference.kind == "failing"
            yield difference
    if narrowing.is_complete or is_explained or len(table.target.scopes) == 1:
        return
    # The row that fails may be another portion's, and named already.
    if not _set_aside(table, portion.source_database):
        yield Difference("failing", ("all",), (), None)


def _filters(parameters: dict[str, Any]) -> tuple[bool, bool, bool]:
    return bool(parameters["tenant"]), bool(parameters["first_date"]), bool(parameters["last_date"])


def _differences_in(table: CuratedTable, scopes: list[Values], parameters: dict[str, Any]) -> list[Difference]:
    main, found = table.target.scopes[0], list[Difference]()

    def compare(form: Scope, some: Sequence[Values]) -> None:
        statement = table.sql_of(form, some[0]).drift(*_filters(parameters))
        found.extend(map(Difference._make, guarded(table.connection, statement, parameters | bind_rows("s", some))))

    with table.connection.transaction():
        use_indexes(table.connection)
        with table.planning(main):
            failures = failing(main, scopes, compare)
    return found + [Difference("failing", scope or ("all",), scope, None) for scope, _ in failures]


def find_drift(table: CuratedTable, portion: Portion, selection: Selection) -> Drift:
    """Compare, as of one moment. What is set aside is no drift, since health names it. It is safe beside live runs."""
    drift = Drift(table.target.name, portion)
    with table.connection.transaction():
        table.connection.execute("set transaction isolation level repeatable read, read only")
        if unfinished := unfinished_work(table):
            drift.obstacle = f"not compared. {unfinished}. The live runs finish that, or `kdscdc reevaluate`."
            return drift
        pending, aside, chance = None, set[int](), _Chance(table, portion)
        for difference in differences(table, portion, selection):
            if pending is None:
                pending, aside = (
                    pending_scopes(table, portion.source_database),
                    _set_aside(table, portion.source_database),
                )
            scopes = set(map(hash, difference.scopes(table.target).items()))
            if scopes & pending:
                drift.waiting += 1
            elif not scopes & aside and not chance.explains(difference):
                blamed = table.target.scope[: len(difference.scope_values)]
                columns = blamed if difference.kind == "failing" else table.target.naming_columns
                drift.add(difference.kind, shown(table.target.masked(columns, difference.key)))
    return drift


@dataclass
class _Chance:
    """What is left to the order of rows, in a SELECT where `rewriting.ordering` could not fix it.

    Two plans can then give two right answers. So a row is right if a refresh, which has its own plan, would leave it.
    Steps are such a plan. They also sum floats exactly, where the SELECT rounds at each row.
    """

    table: CuratedTable
    portion: Portion
    _is_right: dict[tuple[Scope, Values], bool] = field(default_factory=dict)

    def explains(self, difference: Difference) -> bool:
        if difference.kind in ("failing", "repeated"):
            return False
        if self._steps:
            return self._steps.leaves_chance and tuple(difference.key) not in self._differing_from_steps
        if not self._is_possible:
            return False
        scope = self.table.target.reached_scopes[0]
        values = difference.scopes(self.table.target)[scope.columns]
        if (scope, values) not in self._is_right:
            self._is_right[scope, values] = self._equals_recompute(scope, values)
        return self._is_right[scope, values]

    @cached_property
    def _steps(self) -> BuiltPlan | None:
        return stored_plan(self.table)

    @cached_property
    def _differing_from_steps(self) -> set[Values]:
        assert self._steps
        rest = self._steps.table_of(self._steps.plan.rest, self.table)
        return {tuple(each.key) for each in differences(rest, self.portion, Selection())}

    @cached_property
    def _is_possible(self) -> bool:
        select = self.table.target.select
        return select.has_open_order or bool(
            self.table.connection.execute(_sql("own_aggregates"), (select.text,)).rowcount
        )

    def _equals_recompute(self, scope: Scope, values: Values) -> bool:
        parameters = {"source_database": self.portion.source_database} | bind_rows("s", [values])
        use_indexes(self.table.connection)
        with suppress(RowError), self.table.planning(scope):
            return not guarded(self.table.connection, self.table.sql_of(scope, values).drift_as_written(), parameters)
        return False


def unfinished_work(table: CuratedTable) -> str | None:
    """Work that no pending set shows. Meanwhile a row that equals its recompute may still be out of date."""
    if found := sweeps.unfinished(table.warehouse):
        return str(found[0])
    return "A wide change has yet to reach all its rows" if deferred.page_ids(table.connection, table.target) else None


def _set_aside(table: CuratedTable, source_database: str) -> set[int]:
    listed = SetAside(table.connection, table.target, source_database).longest_untried(most=None)
    return {hash((scope, each)) for scope, values in listed.items() for each in values}


def pending_scopes(table: CuratedTable, source_database: str, of: Target | None = None) -> set[int]:
    """Hashes of a scope's columns and values, which keep many pending keys small. The table may be a part `of` one."""
    connection, target, owner = table.connection, table.target, of or table.target
    if source_database in unstarted_databases(table.warehouse, owner):
        return {hash(((), ()))}
    changes = read_changes(connection, list(pending_sets(connection, owner)), target.changing_inputs)
    return {
        hash((scope.columns, key.values))
        for starts in gather_starts(table, changes)
        if starts.source_database == source_database
        for scope in dict.fromkeys((*target.scopes, target.whole))
        for chunk in scope_chunks(table, starts, scope)
        for key in chunk
    }
