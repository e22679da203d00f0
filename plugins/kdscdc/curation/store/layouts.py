"""What PostgreSQL says of a target's SELECT: its columns' types, and whether a stored table can take them."""

import psycopg

from kdscdc.curation.statements.target_inputs import select_statement
from kdscdc.curation.store import registry
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.curation.writing.guard import RowError, guarded
from kdscdc.db.connection import Connection, describe, table_exists
from kdscdc.db.own_types import can_cast, prepare_casts, stored_type, with_collations
from kdscdc.db.quoting import name
from kdscdc.declarations.files import mistake
from kdscdc.declarations.inputs import stand_in_type
from kdscdc.declarations.lookups import LookupInput
from kdscdc.declarations.targets import Target
from kdscdc.events.types import WITHOUT_EQUALITY, ColumnType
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
        borrowed |= {stand_in_type(upstream, column): widest_type(kind) for column, kind in found.layout.columns}
    return TargetLayout.of(target, types, borrowed.items())


def _column_types(connection: Connection, target: Target) -> dict[str, str]:
    for each in (*target.unstored, target):
        try:
            result = connection.execute(f"{select_statement(each)} limit 0", {"source_database": ""}).pgresult
        except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
            hints = lookup_hint(each) + (_json_hint(each) if "json" in describe(error) else "")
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


def lookup_hint(target: Target) -> str:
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
        return bool(guarded(connection, statement, {"source_database": ""}))
    except RowError:
        return True


def breaking_change(old: TargetLayout, new: TargetLayout) -> str | None:
    if (old.key, old.partition, old.documents) != (new.key, new.partition, new.documents):
        return "its key, its partitioning or its kind changed"
    for column, kind in old.columns:
        if column not in new.types:
            return f"column {column} is gone"
        if kind != new.types[column] and old.partition and column == old.partition.column:
            return f"column {column}, by which it is partitioned, changed from {kind} to {new.types[column]}"
        if kind != new.types[column] and not (_widens(kind, new.types[column]) or column in _casts(old, new)):
            return f"column {column} changed from {kind} to {new.types[column]}"
    return None


def failing_cast(connection: Connection, target: Target, old: TargetLayout, new: TargetLayout) -> str | None:
    """A breaking change that only the stored rows show."""
    if table_exists(connection, name("curated", target.name)):
        for column, kind in _casts(old, new).items():
            if not can_cast(connection, "curated", target.name, column, kind):
                return f"column {column} changed from {old.types[column]} to {kind}, which some of its values are not"
    return None


def retypings(connection: Connection, target: Target, old: TargetLayout, new: TargetLayout) -> list[str]:
    """The clauses of ALTER TABLE that give stored columns their new types. The table's indexes must be synced after."""
    prepare_casts(connection, "curated", target.name, casts := _casts(old, new))
    return [
        f"alter column {name(column)} type {kind}" + (f" using {name(column)}::{kind}" if column in casts else "")
        for column, kind in new.columns
        if old.types.get(column, kind) != kind
    ]


def _casts(old: TargetLayout, new: TargetLayout) -> dict[str, ColumnType]:
    pairs = ((column, stored_type(kind), stored_type(new.types.get(column, kind))) for column, kind in old.columns)
    return {column: after for column, before, after in pairs if before and after and after.is_cast_from(before)}


def _widens(old: str, new: str) -> bool:
    before, after = stored_type(old), stored_type(new)
    return bool(before and after and after.holds(before))
