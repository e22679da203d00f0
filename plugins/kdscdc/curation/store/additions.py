"""What users put on a curated table, such as policies, indexes and grants. It outlives an edit, or stops it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import psycopg
from psycopg import errors

from kdscdc.access import grants, policies
from kdscdc.curation.store.registry import TargetLayout, registration
from kdscdc.db.connection import Connection, describe, is_passing, table_exists
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.errors import KdscdcError

_ENGINE_COLUMNS = ("source_database", "source_lsn", "deleted_at", "_revision")
_sql = Statements(__file__)


class Addition(NamedTuple):
    table: str
    bound: str | None
    """If the table is a partition."""
    thing: str
    statement: str | None
    column: str | None
    """If it goes with one, quoted where needed."""


def find_additions(connection: Connection, target: str, layout: TargetLayout) -> list[Addition]:
    if not table_exists(connection, table := name("curated", target)):
        return []
    return additions_of(connection, table, [*layout.types, *_ENGINE_COLUMNS], layout.key)


def additions_of(
    connection: Connection, relation: str, columns: list[str] | None = None, key: Sequence[str] = ()
) -> list[Addition]:
    """What is on a table or a view. Any other column than `columns`, if they are given, is an addition too."""
    parameters = {"table": relation, "columns": columns, "identity": list(key)}
    return list(map(Addition._make, connection.execute(_sql("find"), parameters)))


def holds_nothing(connection: Connection, target: str) -> bool:
    """Whether the target's table has no rows, and nothing of a user's is on it or depends on it.

    If so, the table stays locked until the transaction ends.
    """
    table, found = name("curated", target), registration(connection, target)
    if not (found and table_exists(connection, table)):
        return True
    any_row = f"select from {table} limit 1"
    if connection.execute(any_row, {}).rowcount:
        return False
    connection.execute(f"lock table {table}", {})
    with connection.transaction(force_rollback=True):
        # What the engine itself put there goes first.
        policies.lift(connection, target)
        policies.set_readers(connection, target, grants.limited_roles(connection), set())
        described = "select from cdc.targets where name = %s and description = obj_description(%s::regclass)"
        if connection.execute(described, (target, table)).rowcount:
            connection.execute(f"comment on table {table} is null", {})
        additions = {each.thing for each in find_additions(connection, target, found.layout)}
        if additions - {"its replica identity"} or connection.execute(any_row, {}).rowcount:
            return False
        try:
            connection.execute(f"drop table {table}", {})
        except errors.DependentObjectsStillExist:
            return False
    return True


def make_partitions(connection: Connection, root: str, additions: Sequence[Addition]) -> None:
    """Make the partitions that have additions but no rows, where the table has room for them."""
    for table, bound in dict.fromkeys((each.table, each.bound) for each in additions):
        if bound and not table_exists(connection, table):
            attempt(
                connection,
                f"create table {table} partition of {root} {bound}; alter table {table} replica identity full",
            )


def restore_additions(connection: Connection, root: str, additions: Sequence[Addition]) -> list[str]:
    """Put the additions on a table or a view that was made anew. Returns those that do not fit, and why."""
    revoke_default_grants(connection, root)
    columns = "select quote_ident(attname) from pg_attribute where attrelid = %s::regclass"
    present, lost = {None, *(column for (column,) in connection.execute(columns, (root,)))}, []
    # A column that is gone takes its own comment and grants with it.
    for each in (each for each in additions if each.column in present):
        # A grant on a partition that is gone protects nothing, and reading through the table needs none.
        if each.bound and each.thing.startswith("the grant") and not table_exists(connection, each.table):
            continue
        if cause := attempt(connection, each.statement) if each.statement else "kdscdc cannot make it again":
            lost.append(f"{each.thing} on {each.table}: {cause}")
    return lost


def revoke_default_grants(connection: Connection, root: str) -> None:
    """Revoke what default privileges gave the new table, since it may have been revoked on the old one."""
    found = connection.execute(
        "select distinct c.oid::regclass::text, case a.grantee when 0 then 'public' else a.grantee::regrole::text end "
        "from pg_class as c, aclexplode(c.relacl) as a where a.grantee <> c.relowner and (c.oid = %(root)s::regclass "
        "or c.oid in (select inhrelid from pg_inherits where inhparent = %(root)s::regclass))",
        {"root": root},
    )
    for table, role in found.fetchall():
        connection.execute(f"revoke all on {table} from {role}", prepare=False)


def attempt(connection: Connection, statement: str, *, ignore_rows: bool = False) -> str | None:
    """Run some DDL. Returns why it cannot be done, if so. With `ignore_rows`, a constraint that fails is no cause."""
    try:
        with connection.transaction():
            connection.execute(statement, prepare=False)
    except errors.DependentObjectsStillExist as error:
        return "; ".join(str(error.diag.message_detail).splitlines())
    except errors.UndefinedTable as error:
        return error.diag.message_primary
    except psycopg.Error as error:
        if is_passing(error):
            raise
        return None if ignore_rows and isinstance(error, psycopg.IntegrityError) else describe(error)
    return None


@contextmanager
def naming_dependents(target: str) -> Iterator[None]:
    """Name the view, policy or foreign key that stands in the way of the DDL inside."""
    try:
        yield
    except errors.DependentObjectsStillExist as error:
        raise KdscdcError(
            f"The table of {target} must go, but other objects depend on it, so it stays as it is:\n"
            f"{error.diag.message_detail or error.diag.message_primary}\n"
            "Drop them, and run `kdscdc db upgrade` again."
        ) from None
