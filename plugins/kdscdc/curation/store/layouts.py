"""What PostgreSQL says of a target's SELECT: its columns' types, and whether it gives rows from nothing."""

import psycopg

from kdscdc.curation.statements.target_inputs import select_statement
from kdscdc.curation.store import registry
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.curation.writing.guard import RowError, guarded
from kdscdc.db.connection import Connection, describe, in_time_zone
from kdscdc.db.own_types import with_collations
from kdscdc.declarations.editions import declared_name
from kdscdc.declarations.files import mistake
from kdscdc.declarations.inputs import stand_in_type
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.targets import Target
from kdscdc.events.types import WITHOUT_EQUALITY
from kdscdc.lineage.tables import widest_type

_DATE_TYPES = ("date", "timestamp without time zone", "timestamp with time zone")


def layout_of(connection: Connection, target: Target) -> TargetLayout:
    """The layout that the target's SELECT gives. The targets that it reads must have their tables."""
    types = _column_types(connection, target)
    types |= {target.written_at: "timestamp with time zone"} if target.written_at else {}
    borrowed: dict[str, str] = {}
    for upstream in target.upstream:
        found = registry.registration(connection, upstream)
        assert found
        borrowed |= found.layout.borrowed
        borrowed |= {stand_in_type(declared_name(upstream), c): widest_type(kind) for c, kind in found.layout.columns}
    return TargetLayout.of(target, types, borrowed.items())


def _column_types(connection: Connection, target: Target) -> dict[str, str]:
    for each in (*target.unstored, target):
        try:
            result = connection.execute(f"{select_statement(each)} limit 0", {"source_database": ""}).pgresult
        except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
            hints = _lookup_hint(each) + (_json_hint(each) if "json" in describe(error) else "")
            raise mistake(each.file, "SELECT", f"PostgreSQL refuses it: {describe(error)}{hints}") from None
    assert result
    found = connection.execute(
        "select format_type(type, modifier) from unnest(%s::oid[], %s::integer[]) as column_types (type, modifier)",
        ([result.ftype(n) for n in range(result.nfields)], [result.fmod(n) for n in range(result.nfields)]),
    )
    types = {column: kind for column, (kind,) in zip(target.columns, found, strict=True)}
    if records := [column for column, kind in types.items() if kind.removesuffix("[]") == "record"]:
        expected = f"expected to_jsonb() around {records[0]}: no table can have a column of type record"
        raise mistake(target.file, "SELECT", expected)
    for column in target.key:
        if (kind := types[column]).removesuffix("[]") in WITHOUT_EQUALITY:
            expected = f"expected a key whose values can be compared; {column} is {kind}{_json_hint(target)}"
            raise mistake(target.file, "SELECT", expected)
    if target.partition and target.partition.by == "month" and types[target.partition.column] not in _DATE_TYPES:
        raise mistake(target.file.with_suffix(".yaml"), "partition.column", "expected a date or a timestamp")
    return with_collations(connection, select_statement(target), {"source_database": ""}, types)


def _lookup_hint(target: Target) -> str:
    """An error's hint on guessed types: an edit of a CSV file can break a SELECT that nobody touched."""
    return "".join(
        f". The cells of {each.name}.csv give it the types {', '.join(f'{c} {each.columns[c]}' for c in each.guessed)}"
        f": if an edit changed one, declare it in {each.name}.yaml"
        for each in target.reads
        if isinstance(each, LookupInput) and each.guessed
    )


def _json_hint(target: Target) -> str:
    """An error's hint on json columns. Release 0.2.0 stored them as jsonb, on which a SELECT may rely."""
    read = [(each, column) for each, columns in target.reads.items() for column in columns]
    found = [(each.name, column) for each, column in read if each.columns[column] in ("json", "json[]")]
    if not found and not target.upstream:
        return ""
    columns = ", ".join(f"{input_}.{column}" for input_, column in found) or "A json column"
    return (
        f". {columns} is stored as json, as at the source, and no longer as jsonb. Where the SELECT needs jsonb's "
        f"functions, operators or equality, cast it: `{found[0][1] if found else 'COLUMN'}::jsonb`"
    )


def starts_with_rows(connection: Connection, target: Target) -> bool:
    """Whether the SELECT may give rows in a source database that has none of its own."""
    if target.select.clock or target.common_inputs or any(isinstance(each, LookupInput) for each in target.reads):
        return True
    rows = select_statement(target, empty=True)
    statement = f"select json_build_array(%(source_database)s::text) from ({rows}) as q limit 1"
    try:
        with in_time_zone(connection, target.timezone):
            return bool(guarded(connection, statement, {"source_database": ""}))
    except RowError:
        return True
