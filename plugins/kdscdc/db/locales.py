"""The source's locales in the warehouse. A server has only those of its machine, and ICU has them all."""

from collections.abc import Iterator
from contextlib import suppress

import psycopg

from kdscdc.db.connection import Connection
from kdscdc.db.quoting import literal, name
from kdscdc.errors import KdscdcError
from kdscdc.events.collations import Collation

_NO_SUCH_LOCALE = (psycopg.DataError, psycopg.NotSupportedError, psycopg.errors.WrongObjectType)
_WITH_ALL_LETTERS = ("C.UTF-8", "en_US.UTF-8")
"""Every system has one of these."""


def create_collation(connection: Connection, collation: Collation) -> None:
    """Make a declared collation unless it exists, or else the nearest to it."""
    exists = connection.execute("select where to_regcollation(%s) is not null", (collation.in_sql,)).rowcount
    if not (exists or any(_create(connection, collation, options) for options in _collation_options(collation))):
        raise KdscdcError(
            f"The warehouse has no collation {collation}. Install that locale or ICU on its server, or declare another."
        )


def replace_stand_in(connection: Connection, collation: Collation) -> Collation | None:
    """Make the collation itself, if the machine has its locale by now. Returns the stand-in, which columns keep."""
    if is_stood_in_for(connection, collation):
        with connection.transaction():
            former = Collation(collation.locale, icu=True)
            connection.execute(f"alter collation {collation.in_sql} rename to {name(str(former))}", {})
            if not _create(connection, collation, next(_collation_options(collation))):
                raise psycopg.Rollback
            return former
    return None


def is_stood_in_for(connection: Connection, collation: Collation) -> bool:
    """Whether ICU's order takes the place of the C library's, from which it differs in punctuation."""
    query = "select from pg_collation where oid = to_regcollation(%s) and collprovider = 'i'"
    return not collation.icu and bool(connection.execute(query, (collation.in_sql,)).rowcount)


def create_database(connection: Connection, statement: str, collation: Collation | None) -> None:
    """Run a CREATE DATABASE from template0, with this locale or else one that folds case as it does."""
    for options in _database_options(collation) if collation else ():
        with suppress(*_NO_SUCH_LOCALE):
            connection.execute(f"{statement} {options}")
            return
    connection.execute(statement)


def _database_options(collation: Collation) -> Iterator[str]:
    if collation.icu:
        yield f"locale_provider icu icu_locale {literal(collation.locale)}"
    else:
        yield f"lc_collate {literal(collation.order)} lc_ctype {literal(collation.letters)}"
    yield from (f"lc_ctype {literal(letters)}" for letters in _WITH_ALL_LETTERS)


def _collation_options(collation: Collation) -> Iterator[str]:
    """The options of CREATE COLLATION: its own, and then the nearest ones."""
    if collation.icu:
        yield f"{_icu(collation.locale)}, deterministic = {collation.deterministic}"
        return
    yield _libc(collation.order, collation.letters)
    if (language := collation.order.partition(".")[0].replace("_", "-")) in ("C", "POSIX"):
        yield from (_libc("C", letters) for letters in _WITH_ALL_LETTERS)
    else:
        yield _icu(language)


def _libc(order: str, letters: str) -> str:
    return f"lc_collate = {literal(order)}, lc_ctype = {literal(letters)}"


def _icu(locale: str) -> str:
    return f"provider = icu, locale = {literal(locale)}"


def _create(connection: Connection, collation: Collation, options: str) -> bool:
    try:
        with connection.transaction():
            connection.execute(f"create collation {collation.in_sql} ({options})", {})
    except _NO_SUCH_LOCALE:
        return False
    return True
