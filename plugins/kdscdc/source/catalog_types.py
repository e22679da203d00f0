"""The type to declare for a source column, and what Debezium cannot send of it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kdscdc.events.types import COLLATABLE, PRINTED, SLOT_ONLY, ColumnType
from kdscdc.formats.debezium.values.encoding import Modes
from kdscdc.source.catalog import Catalog, SourceColumn, SourceTable

_SIZED = {"bit": "bit", "bpchar": "char", "numeric": "numeric", "varchar": "varchar"}
_SIZED |= {"time": "time", "timestamp": "timestamp"}
_PLAIN = {
    **{name: name for name in ("bytea", "citext", "date", "interval", "jsonb", "text", "timestamptz", "uuid")},
    **{"bool": "boolean", "int2": "smallint", "int4": "integer", "int8": "bigint"},
    **{"float4": "real", "float8": "double precision", "hstore": "hstore", "ltree": "ltree"},
    **{kind.strip('"'): kind for kind in PRINTED},
}
_NOT_IN_ARRAYS = {"bit", "citext", "interval", "money", "point", "xml"}
_ARRAYS_WITH_A_PLACEHOLDER = {"bpchar", "date", "int4", "int8", "json", "jsonb", "text", "uuid", "varchar"}
_LONGEST_INLINE_BITS = 8000


def why_undeclarable(column: SourceColumn, exact: bool = False) -> str | None:
    """Why the stream cannot carry a column. An `exact` one, as a slot's is, carries values of any type."""
    if column.is_generated:
        return "it is generated, and the stream has no generated values. Compute it in a SELECT"
    if exact:
        return None
    if column.dimensions > 1:
        return "Debezium sends an array of more than one dimension as nulls"
    if column.base == "varbit":
        return "Debezium does not send a varbit's length"
    if column.base == "timetz" and column.dimensions and "(0)" not in column.base_spelling:
        return "Debezium drops the fractions of a second in an array of timetz"
    known = column.enum_oid or column.base in _SIZED or column.base in _PLAIN
    if not known or (column.dimensions and (column.base in _NOT_IN_ARRAYS or column.holds_domain)):
        return f"its type {column.spelling} cannot be declared"
    return None


def odd_arrays(catalog: Catalog, table: SourceTable, column: SourceColumn) -> str | None:
    """Which of the column's values are arrays that the stream gets wrong, if a sample of the rows has any."""
    if not column.dimensions:
        return None
    array = column.in_sql
    if catalog.has_row(table, f"array_ndims({array}) > 1 or array_lower({array}, 1) <> 1", array):
        return "arrays of two dimensions, or not counted from 1, which Debezium garbles"
    takes_no_nulls = column.enum_oid or column.base in ("ltree", "tsvector")
    if takes_no_nulls and catalog.has_row(table, f"num_nulls(variadic {array}) > 0", array):
        return "arrays with a null in them, and Debezium sends such an array of this type as null"
    return None


def type_of(column: SourceColumn, exact: bool = False) -> ColumnType:
    """The type to declare for a column that can be declared. An enum has its name at the source."""
    if column.enum_oid:
        found = ColumnType("enum", enum=column.base, labels=tuple(column.labels))
    elif exact and column.is_of_extension and column.base != "citext" and re.fullmatch(r"(?a)\w{1,53}", column.base):
        found = ColumnType("extension", extension=column.base)
    elif exact and column.base in SLOT_ONLY - {"extension"}:
        found = ColumnType.parse(column.base_spelling)
    elif exact and column.base not in _SIZED | _PLAIN:
        found = ColumnType.parse("text" if column.base == "name" else "opaque")
    elif rounded := re.search(r"\(([0-9]+),-([0-9]+)\)", column.base_spelling):
        found = ColumnType("numeric", int(rounded[1]) + int(rounded[2]), 0)
    elif column.base in _SIZED:
        size = re.search(r"\([0-9,]+\)", column.base_spelling)
        found = ColumnType.parse(_SIZED[column.base] + (size[0] if size else ""))
    else:
        found = ColumnType.parse(_PLAIN[column.base])
    collation = column.collation if found.kind in COLLATABLE else None
    return replace(found, array=bool(column.dimensions), collation=collation)


def null_when_unchanged(column: SourceColumn, modes: Modes) -> bool:
    """Whether a large value that an update leaves alone arrives as null, where others arrive as a placeholder."""
    if column.base == "bytea":
        return modes.binary != "bytes" if column.dimensions else modes.binary.startswith("base64")
    if column.dimensions:
        return column.base not in _ARRAYS_WITH_A_PLACEHOLDER
    if column.base == "bit":
        return (type_of(column).precision or 0) > _LONGEST_INLINE_BITS
    return column.base == "varbit" or (column.base_spelling == "numeric" and modes.decimal != "string")


def can_alter_labels(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether an enum can get the new labels in place: by adding some, or by renaming some."""
    only_adds = list(old) == [label for label in new if label in old]
    return only_adds or (
        len(old) == len(new) and all(was == now or now not in old for was, now in zip(old, new, strict=True))
    )
