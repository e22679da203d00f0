"""Running a statement that a row can make fail, so that the error reaches no log and spoils no transaction.

Such a statement gives one column, a JSON array. It runs inside `cdc.guarded`, as a prepared statement.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg
from more_itertools import divide
from psycopg import errors
from psycopg.adapt import Transformer

from kdscdc.db.bound_rows import CHUNK_ROWS, FEW_ROWS_BYTES, with_numbered_parameters
from kdscdc.db.connection import Connection, cursor_name
from kdscdc.errors import KdscdcError

NULL_VALUE, REPEATED_KEY, TOO_LARGE = "23502", "23505", "54000"
_CLOCK_WORD = "22K01"
"""Raised by the domain `cdc.clockless`."""
_LACKING_TERM = "22K02"
"""Raised by the statement that keeps a step."""
_STATES_OF_ROWS = ("0A", "20", "21", "22", "23", "2F", "38", "39", "54", "P0", "XX000")
_CALL = "select result, failure from cdc.guarded(%s, %s, %s, %s)"
_ONLY_ODD_DATES = "only_odd_dates"
"""The engine's own check, which fails for a month that has no partition yet."""
_SPLIT = 8
Item = TypeVar("Item")


class RowError(KdscdcError):
    """A statement failed because of some row. It says why in words that hold no value."""

    def __init__(
        self, state: str, column: str = "", table: str = "", constraint: str = "", functions: Sequence[str] = ()
    ) -> None:
        self.state, self.column, self.table, self.constraint = state, column, table, constraint
        self.functions = functions
        """What may have been running. Any text can be among these, so they are only for looking names up."""
        super().__init__(f"{self._words()} (SQLSTATE {state})")

    @property
    def kind(self) -> tuple[str, ...]:
        """What errors with one cause have in common."""
        return self.state, self.column, self.constraint, *self.functions

    def _words(self) -> str:
        if self.state == NULL_VALUE and self.column:
            return f"a null {self.column}"
        if self.state == REPEATED_KEY:
            return "several rows for one key"
        if self.state == _CLOCK_WORD:
            return "text that is cast to a time says now, today, tomorrow or yesterday"
        if self.state == _LACKING_TERM:
            return "a stored total lacks one of its terms"
        if self.state == TOO_LARGE:
            return "a row or a value is too large for the table or an index"
        return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _error_class(self.state).__name__).lower()


def guarded(connection: Connection, statement: str, parameters: Mapping[str, Any]) -> list[Any]:
    """The statement's rows. After a RowError it has written nothing, and the transaction goes on."""
    return _results(connection.execute(_CALL, _call(connection, statement, parameters)).fetchall())


@contextmanager
def guarded_stream(connection: Connection, statement: str, parameters: Mapping[str, Any]) -> Iterator[Iterator[Any]]:
    """`guarded` for any number of rows. Outside a transaction the server keeps them, and no snapshot stays open."""
    with connection.cursor(cursor_name("guarded"), withhold=True) as cursor:
        cursor.execute(_CALL, _call(connection, statement, parameters, plan_anew=True))
        chunks = iter(lambda: cursor.fetchmany(CHUNK_ROWS), [])
        yield (row for chunk in chunks for row in _results(chunk))


def isolate(items: Sequence[Item], attempt: Callable[[Sequence[Item]], object]) -> list[tuple[Item, RowError]]:
    """Attempt the items together, and in ever smaller groups where that fails. Returns those that fail alone."""
    try:
        attempt(items)
    except RowError as error:
        if len(items) == 1:
            return [(items[0], error)]
    else:
        return []
    groups = divide(min(_SPLIT, len(items)), items)
    return [failure for group in groups for failure in isolate(list(group), attempt)]


def _call(
    connection: Connection, statement: str, parameters: Mapping[str, Any], plan_anew: bool = False
) -> tuple[str, str, str, bool]:
    plan_name, text, names = _prepared(statement)
    as_literal = Transformer(connection).as_literal
    arguments = b", ".join(as_literal(parameters[each]) for each in names).decode()
    # A plan is worth reusing only for few rows, where planning is most of the cost.
    return plan_name, text, arguments, plan_anew or len(arguments) > FEW_ROWS_BYTES


@functools.lru_cache(1024)
def _prepared(statement: str) -> tuple[str, str, list[str]]:
    """A name for the statement, its text with numbered parameters, and their names."""
    text, names = with_numbered_parameters(statement)
    return f"kdscdc_{hashlib.sha256(text.encode()).hexdigest()[:24]}", text, names


def _results(rows: list[tuple[Any, list[Any] | None]]) -> list[Any]:
    if rows and (failure := rows[0][1]):
        state, message, column, table, constraint, functions = failure
        # A table's own check or foreign key is no fault of the SELECT. Its message names it, and quotes no value.
        is_constraint = table and state.startswith("23") and state not in (NULL_VALUE, REPEATED_KEY)
        if is_constraint and constraint not in ("", _ONLY_ODD_DATES):
            raise KdscdcError(
                f"The constraint {constraint}, which is none of kdscdc's, keeps curated.{table} from being written: "
                f"{message}. Drop or change it, or mend the rows that break it at the source."
            )
        if is_constraint or (not state.startswith(_STATES_OF_ROWS) and _is_known(state)):
            raise _error_class(state)(message)
        raise RowError(state, column, table, constraint, functions)
    return [result for result, _ in rows]


def _is_known(state: str) -> bool:
    """Whether the state is PostgreSQL's own. A user's function may raise another, with any text."""
    return _error_class(state) is not psycopg.DatabaseError


def _error_class(state: str) -> type[psycopg.Error]:
    try:
        return errors.lookup(state)
    except KeyError:
        return psycopg.DatabaseError
