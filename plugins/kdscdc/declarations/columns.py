"""A declared table's columns: their types, and the names and types that each use of a column allows."""

import re
from dataclasses import replace
from pathlib import Path

from kdscdc.declarations.files import PipelineFile, TableFile, mistake
from kdscdc.declarations.source_names import Alias, split_source
from kdscdc.events.bags import BAG_KEY
from kdscdc.events.types import ADDRESSES, COLLATABLE, INTEGER_BITS, RANGES, SLOT_ONLY, ColumnType

MAX_NAME_BYTES = 63
HISTORY_COLUMNS = {"event_id": "text", "op": "text", "changed_at": "timestamptz"}
TENANT_KINDS = {"uuid", "enum", "numeric", "oid", *ADDRESSES, *COLLATABLE, *INTEGER_BITS}
KEY_KINDS = {*TENANT_KINDS, "bit", "boolean", "bytea", "date", "time", "timestamp", "timestamptz"}
KEY_KINDS |= {*RANGES, '"char"', "money", "timetz", "extension", "pg_lsn", "varbit"}
IN_EVERY_TABLE = ("source_database", "tableoid", "ctid", "xmin", "xmax", "cmin", "cmax")
_ENGINE_COLUMNS = {
    *IN_EVERY_TABLE,
    *("_store", "_business_date", "_resolved", "_state", "_position", "_delete_position", "_cells", "_missing"),
    *("_version", "_lsn", "_arrival", "_staged_at", "_event_id", "_op", "_changed_at", "_row", "_keep"),
    *("_digest", "_sent_at", "_plain_id", "_longer_id", "_first_digest", "_rerouted"),
    *("_coordinates", "_changed", "_columns", "_ambiguous", "_is_unusual", "_null_in"),
}
_RELATION_COLUMNS = {"last_source_coordinates", "last_ordering_token", "updated_at"}
_OLD_VALUE = re.compile(r"_old_(state|resolved|store|business_date|null_in|[0-9]+)")


def is_reserved(column: str) -> bool:
    return column in _ENGINE_COLUMNS or bool(_OLD_VALUE.fullmatch(column))


def in_relation(column: str) -> str:
    """The name that a key's or a link's column has in the table's relation, unless the declaration gives one."""
    return f"own_{column}" if column in _RELATION_COLUMNS else column


def enum_name(pipeline: str, enum: str) -> str:
    return f"{pipeline}_{enum}"


def link_family(column: ColumnType) -> str:
    """The family of a column's type. A link finds its parent as the source does only within one."""
    if column.kind in INTEGER_BITS:
        return "integer"
    family = f"enum {column.enum}" if column.enum else re.sub("(var)?char", "text", column.kind)
    return f"{family} collate {column.collation}" if column.collation else family


def column_types(path: Path, pipeline: str, file: PipelineFile, table: str) -> dict[str, ColumnType]:
    """A table's columns, with their enums' labels and the pipeline's collation. The key's come first."""
    declared = file.tables[table]
    columns = {} if declared.key else dict(BAG_KEY)
    placing = (*declared.key, *((route.link or (route.tenant,)) if (route := declared.route) else ()))
    for name in (*declared.key, *declared.columns):
        column = declared.columns[name]
        if file.slot_queue:
            # As keys, 1.0 and 1.00 are one row, which is stored in one spelling.
            column = replace(column, is_exact=column.kind != "numeric" or name not in placing)
        elif column.kind in SLOT_ONLY:
            expected = f"expected a type that Debezium can send. {column.spelling()} needs `transport: postgres`"
            raise mistake(path, f"tables.{table}.columns.{name}", expected)
        if column.enum:
            if column.enum not in file.enums:
                raise mistake(path, f"tables.{table}.columns.{name}", f"expected {column.enum} among the `enums`")
            labels, stored = file.enums[column.enum], enum_name(pipeline, column.enum)
            column = replace(column, enum=stored, labels=labels)
        elif column.kind == "interval":
            column = replace(column, keeps_hours=column.is_exact or file.interval_handling_mode == "string")
        elif column.kind in COLLATABLE:
            column = replace(column, collation=column.collation or file.collation)
        columns[name] = column
    return columns


def source_types(path: Path, pipeline: str, file: PipelineFile) -> dict[Alias, str]:
    """The warehouse's type for each of the source's enums and domains. A schema of None stands for any other."""
    for enum, labels in file.enums.items():
        _check_enum(path, enum, enum_name(pipeline, enum), labels)
    declared: dict[Alias, ColumnType] = {(None, enum): ColumnType("enum", enum=enum) for enum in file.enums}
    # A bare name means the default schema's type, if there is one.
    for written, kind in sorted(
        file.source_types.items(), key=lambda each: split_source(each[0])[0] in (None, "public")
    ):
        if kind.enum and kind.enum not in file.enums:
            raise mistake(path, f"source_types.{written}", f"expected {kind.enum} among the `enums`")
        schema, name = split_source(written)
        declared[schema, name] = kind
        if schema in (None, "public") or name not in file.enums:
            declared[None, name] = kind
    return {name: _as_cast(pipeline, kind) for name, kind in declared.items()}


def _as_cast(pipeline: str, kind: ColumnType) -> str:
    """A type as a cast must have it. A cast to a time rounds to its precision, which a column's type leaves out."""
    if kind.enum:
        return str(replace(kind, enum=enum_name(pipeline, kind.enum)))
    return str(kind) if kind.precision is None else replace(kind, collation=None).spelling()


def _check_enum(path: Path, enum: str, stored: str, labels: tuple[str, ...]) -> None:
    if len(f"{stored}_enum") > MAX_NAME_BYTES:
        raise mistake(path, f"enums.{enum}", "expected a shorter name")
    if len(set(labels)) < len(labels) or any(len(label.encode()) > MAX_NAME_BYTES for label in labels):
        raise mistake(path, f"enums.{enum}", f"expected each label once, and of at most {MAX_NAME_BYTES} bytes")


def check_columns(path: Path, table: str, declared: TableFile) -> None:
    route = declared.route
    named = {"key": declared.key}
    if route:
        named |= {"route.tenant": (route.tenant,), "route.business_date": (route.business_date,)}  # type: ignore[dict-item]
        named["route.link"] = route.link or ()
    kinds = {"route.tenant": TENANT_KINDS, "route.business_date": {"timestamptz", "timestamp", "date"}}
    for field, names in named.items():
        for name in filter(None, names):
            column, allowed = declared.columns.get(name), kinds.get(field, KEY_KINDS)
            if column is None:
                expected = f"expected one of the columns {', '.join(declared.columns)}; found {name}"
                raise mistake(path, f"tables.{table}.{field}", expected)
            if column.array or column.kind not in allowed:
                expected = f"expected a column of type {', '.join(sorted(allowed))}; {name} is {column}"
                raise mistake(path, f"tables.{table}.{field}", expected)
    for name, former in declared.former_names.items():
        if name not in declared.columns or set(former) & declared.columns.keys():
            expected = "expected a declared column, with names that no declared column has"
            raise mistake(path, f"tables.{table}.former_names.{name}", expected)
    for name in declared.columns:
        reserved = is_reserved(name) or (declared.history and name in HISTORY_COLUMNS)
        reserved |= not declared.key and name in BAG_KEY
        if reserved or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
            expected = f"expected a name of at most {MAX_NAME_BYTES} bytes that the engine does not use itself"
            raise mistake(path, f"tables.{table}.columns.{name}", expected)
