"""The scopes for which a target's SELECT fails. Each stays listed until a recompute of it succeeds."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from kdscdc.db.bound_rows import bind_rows, given, numbered
from kdscdc.db.connection import Connection
from kdscdc.declarations.targets import Target
from kdscdc.lineage.indexing import is_spelled_variously

Columns = tuple[str, ...]
Values = tuple[str | None, ...]
Failures = Sequence[tuple[Values, str, str]]
"""Each with its SQLSTATE, and its cause in words."""
_MOST_RETRIED = 200
_LONGEST_VALUE = 80


def keeps_last_good_rows(scope: Sequence[str]) -> bool:
    """Whether these columns make a whole tenant or the whole target, which one bad row should not empty."""
    return set(scope) <= {"tenant_id"}


def shown(values: Iterable[str | None]) -> str:
    """A key or a scope, for people."""
    return ",".join("null" if value is None else value[:_LONGEST_VALUE] for value in values)


@dataclass(frozen=True)
class SetAside:
    """The set-aside scopes of one target and one source database. A scope is named by its columns."""

    connection: Connection
    target: Target
    source_database: str

    def _stored(self, scope: Columns) -> list[str] | None:
        return None if scope == self.target.scope else list(scope)

    def _digest(self, scope: Columns, values: Values) -> str:
        """A scope's stored id. Its values can be too long for an index, which may be why they are here."""
        return hashlib.sha256(msgspec.json.encode([self._stored(scope), values])).hexdigest()[:32]

    def add(self, scope: Columns, failures: Failures) -> None:
        own = (self.target.name, self.source_database, self._stored(scope))
        self.connection.cursor().executemany(
            "insert into cdc.set_aside (target, source_database, scope_columns, digest, scope, state, cause) "
            "values (%s, %s, %s, %s, %s, %s, %s) on conflict (target, source_database, digest) "
            "do update set state = excluded.state, cause = excluded.cause, tried_at = excluded.tried_at",
            [(*own, self._digest(scope, values), list(values), state, cause) for values, state, cause in failures],
        )

    def release(self, scope: Columns, values: Iterable[Values]) -> int:
        """Take these values off the list. Returns how many of them were set aside."""
        values = self._in_every_spelling(scope, list(values))
        return self.connection.execute(
            "delete from cdc.set_aside where target = %s and source_database = %s and digest = any(%s)",
            (self.target.name, self.source_database, [self._digest(scope, each) for each in values]),
        ).rowcount

    def _in_every_spelling(self, scope: Columns, values: list[Values]) -> list[Values]:
        """The values, and those on the list that equal one of them, as 1.0 equals 1.00."""
        types = next((each.types for each in self.target.scopes if each.columns == scope), ())
        if not (values and any(map(is_spelled_variously, types)) and (listed := list(self.causes(scope)))):
            return values
        both = f"select * from {given('l', types, with_number=True)} as l "
        both += f"union all select *, null from {given('v', types)} as v"
        found = self.connection.execute(
            f"select unnest(array_agg(number)) from ({both}) as u group by {numbered(types)} "
            "having bool_or(number is null)",
            bind_rows("l", listed) | bind_rows("v", values),
        )
        return values + [listed[number - 1] for (number,) in found if number]

    def release_all(self) -> None:
        statement = "delete from cdc.set_aside where target = %s and source_database = %s"
        self.connection.execute(statement, (self.target.name, self.source_database))

    def causes(self, scope: Columns) -> dict[Values, str]:
        found = self.connection.execute(
            "select scope, cause from cdc.set_aside "
            "where target = %s and source_database = %s and scope_columns is not distinct from %s",
            (self.target.name, self.source_database, self._stored(scope)),
        )
        return {tuple(values): cause for values, cause in found}

    def longest_untried(self, state: str | None = None, most: int | None = _MOST_RETRIED) -> dict[Columns, set[Values]]:
        found = self.connection.execute(
            "select scope_columns, scope from cdc.set_aside where target = %s and source_database = %s "
            "and state = coalesce(%s, state) order by scope_columns is null, tried_at limit %s",
            (self.target.name, self.source_database, state, most),
        )
        by_scope: dict[Columns, set[Values]] = {}
        for scope, values in found:
            by_scope.setdefault(self.target.scope if scope is None else tuple(scope), set()).add(tuple(values))
        return by_scope


def source_databases(connection: Connection, target: Target) -> list[str]:
    """The source databases in which the target has set something aside."""
    query = "select distinct source_database from cdc.set_aside where target = %s"
    return [each for (each,) in connection.execute(query, (target.name,))]


@dataclass(frozen=True)
class Cause:
    """What one cause has set aside in a target."""

    cause: str
    scopes: int
    examples: list[str]
    newest: datetime


def by_cause(connection: Connection, target: Target, examples: int) -> list[Cause]:
    found = connection.execute(
        "select cause, count(*), max(set_aside_at), "
        "json_agg(json_build_array(scope_columns, scope, source_database) order by place) filter (where place <= %s) "
        "from (select *, row_number() over (partition by cause order by source_database, scope) as place "
        "from cdc.set_aside where target = %s) as listed group by cause order by cause",
        (examples, target.name),
    )

    def named(scope: list[str] | None, values: Values, source_database: str) -> str:
        columns = target.scope if scope is None else scope
        rows = f"{','.join(columns)} {shown(target.masked(columns, values))}" if columns else "all its rows"
        return f"{rows} in {source_database}"

    return [Cause(cause, count, [named(*each) for each in some], newest) for cause, count, newest, some in found]


def forget_target(connection: Connection, target: str, *, keep_main: bool = False) -> int:
    """Take the target's scopes off the list. Returns how many were set aside."""
    statement = "delete from cdc.set_aside where target = %s and not (%s and scope_columns is null)"
    return connection.execute(statement, (target, keep_main)).rowcount


def rename_target(connection: Connection, old: str, new: str) -> None:
    connection.execute("update cdc.set_aside set target = %s where target = %s", (new, old))
