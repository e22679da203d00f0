"""The source's types in the warehouse: what they need there, how they are compared, and how a column gets another."""

import contextlib
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import psycopg

from kdscdc.db.connection import Connection, describe
from kdscdc.db.indexes import sync_indexes
from kdscdc.db.locales import create_collation
from kdscdc.db.quoting import name
from kdscdc.errors import KdscdcError
from kdscdc.events.types import COLLATABLE, PRINTED, SLOT_ONLY, WITHOUT_EQUALITY, ColumnType

logger = logging.getLogger(__name__)


def create_text_types(connection: Connection, columns: Iterable[ColumnType]) -> None:
    columns = set(columns)
    if any(column.kind == "citext" for column in columns):
        _create_citext(connection)
    if any(column.kind == "xml" for column in columns):
        _require_xml(connection)
    for extension in sorted({column.extension for column in columns if column.extension}):
        _create_extension_type(connection, extension)
    for collation in sorted({column.collation for column in columns if column.collation}, key=str):
        create_collation(connection, collation)


def is_kept_as_text(connection: Connection, column: ColumnType) -> bool:
    """Whether the warehouse lacked an extension's type when a column was first declared with it."""
    query = "select from pg_type where oid = to_regtype(%s) and typbasetype = 'text'::regtype"
    return bool(connection.execute(query, (str(column).removesuffix("[]"),)).rowcount)


def retyping(column: str, new: ColumnType) -> str:
    """The clause of ALTER TABLE. Only text can be cast to an enum."""
    needs_cast = new.enum or new.kind in ("citext", "jsonb", *PRINTED, *SLOT_ONLY)
    using = f" using {name(column)}::{new.portable}::{new}" if needs_cast else ""
    return f"alter column {name(column)} type {new.definition}{using}"


def can_cast(connection: Connection, schema: str, table: str, column: str, new: ColumnType) -> bool:
    """Whether every stored value of the column is one of the new type."""
    misfits = f"select from {name(schema, table)} where not cdc.can_cast({name(column)}, %s) limit 1"
    return not connection.execute(misfits, (str(new),)).rowcount


def prepare_casts(connection: Connection, schema: str, table: str, casts: Mapping[str, ColumnType]) -> None:
    """Drop the engine's indexes before columns are cast, since a new type may need another kind of index."""
    if not casts:
        return
    sync_indexes(connection, schema, table, [])
    for column, new in casts.items():
        if new.kind in WITHOUT_EQUALITY:
            for (index,) in connection.execute(
                "select indexrelid::regclass::text from pg_index join pg_attribute on attrelid = indrelid "
                "where indrelid = %s::text::regclass and attname = %s and attnum = any(indkey)",
                (name(schema, table).replace("%%", "%"), column),
            ):
                raise KdscdcError(
                    f"{schema}.{table}.{column} must become {new}, which the index {index} cannot hold, so nothing was "
                    "changed. Drop the index, or keep a target's column as it is by a cast in its SELECT."
                )


def exactly(column: ColumnType | str) -> str:
    """What must follow a value of this type for every change of it to count, even one that `=` overlooks.

    `1 mon` equals `30 days`, `1.5` equals `1.50`, and citext's `Night` equals `night`. Some types have no `=` at all.
    """
    parsed = stored_type(column) if isinstance(column, str) else column
    return "" if parsed and parsed.has_one_spelling else '::text collate "C"'


def by_meaning(spelling: str) -> str:
    """What `exactly` gives, but numbers may differ in zeros: which of two equal ones a SELECT picks is chance."""
    parsed = stored_type(spelling)
    return "" if parsed and parsed.family in ("float", "jsonb", "numeric") else exactly(spelling)


def with_collations(
    connection: Connection, query: str, parameters: Mapping[str, Any], types: Mapping[str, str]
) -> dict[str, str]:
    """The types of a query's columns, each with the declared collation that it takes from what it reads."""
    if not (texts := [column for column, kind in types.items() if _text_type(kind)]):
        return dict(types)
    asked = ", ".join(f"pg_collation_for(q.{name(column)})" for column in texts)
    [found] = connection.execute(f"select {asked} from (select) as one left join ({query}) as q on false", parameters)
    declared = {column: each for column, each in zip(texts, found, strict=True) if each and each.startswith("cdc.")}
    return {
        column: f"{kind} collate {declared[column]}" if column in declared else kind for column, kind in types.items()
    }


def stored_type(spelling: str) -> ColumnType | None:
    """A type as the warehouse spells it, unless no column can be declared so. There, `ltree` is the extension's own."""
    with contextlib.suppress(ValueError):
        return None if (parsed := ColumnType.parse(spelling)).stands_for else parsed
    return None


def _text_type(spelling: str) -> ColumnType | None:
    return column if (column := stored_type(spelling)) and column.kind in COLLATABLE else None


def _create_citext(connection: Connection) -> None:
    if connection.execute("select where to_regtype('citext') is not null").rowcount:
        return
    try:
        connection.execute("create extension citext")
    except psycopg.Error as error:
        raise KdscdcError(
            f"A column is declared citext, and the warehouse cannot create that extension: {describe(error)}. "
            "Have its owner run `create extension citext`, in a schema on this role's search_path."
        ) from None


def _create_extension_type(connection: Connection, kind: str) -> None:
    """Make the domain that holds an extension's type: over the warehouse's own if it can have that, or else text."""

    def exists(spelling: str) -> bool:
        return bool(connection.execute("select where to_regtype(%s) is not null", (spelling,)).rowcount)

    if exists(domain := str(ColumnType("extension", extension=kind))):
        return
    if not exists(name(kind)):
        with contextlib.suppress(psycopg.Error), connection.transaction():
            connection.execute(f"create extension {name(kind)}")
    if not (has_own := exists(name(kind))):
        logger.warning("The warehouse has no type %s on its search_path, so it keeps such values as text.", kind)
    connection.execute(f"create domain {domain} as {name(kind) if has_own else 'text'}")


def _require_xml(connection: Connection) -> None:
    try:
        connection.execute("select '<a/>'::xml")
    except psycopg.NotSupportedError:
        raise KdscdcError(
            "A column is declared xml, and the warehouse's PostgreSQL was built without XML. "
            "Use another build, or leave the column undeclared."
        ) from None
