"""A source column's value in its declared type, as the stream would give it. All of it is SQL that cannot fail."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from kdscdc.db.quoting import literal
from kdscdc.events.types import INTEGER_BITS, MONEY_AS_NUMBER, PRINTED, SLOT_ONLY, ColumnType

_INTEGERS = {"int2": 16, "int4": 32, "int8": 64, "oid": 64}
_NUMBERS = {*_INTEGERS, "numeric", "money"}
_MOMENTS = {"date", "timestamp", "timestamptz"}
_READS = {
    "integer": _NUMBERS,
    "numeric": _NUMBERS,
    "float": {*_INTEGERS, "numeric", "float4", "float8"},
    "boolean": {"bool", "bit"},
    "bit": {"bit", "varbit"},
    "bytea": {"bytea"},
    "uuid": {"uuid"},
    "date": {"date"},
    "timestamp": _MOMENTS,
    "timestamptz": _MOMENTS,
    "time": {"time", "timetz"},
    "interval": {"interval", "time"},
    "jsonb": {"json", "jsonb", "hstore", "bool", "float4", "float8", *_NUMBERS},
}
"""The source's types that each of these declared families can take. A kind of text takes them all."""
_PRINTED_READS = {kind: {kind.strip('"')} for kind in PRINTED} | {"inet": {"cidr", "inet"}, "json": {"json", "jsonb"}}
_PRINTED_READS |= {kind: {kind} for kind in SLOT_ONLY - {"extension", "varbit"}}
_FLOAT_RANGES = {"real": ("1e-45", "3.4028235e38"), "double precision": ("5e-324", "1.7976931348623157e308")}
_ESCAPED_NUL = r"E'(?<!\\\\)((?:\\\\\\\\)*)\\\\u0000'"


@dataclass(frozen=True)
class SourceType:
    """A column's type, with domains resolved."""

    name: str
    """In pg_type. For an array, its element's."""
    array: bool
    spelling: str
    """With its size, as `format_type` gives it."""
    unsized: str
    """For a cast that must cut nothing."""


class Conversion(NamedTuple):
    value: str
    fits: str | None = None
    """Whether the value can be stored unchanged, if that is not sure. It may be null for a null."""


def can_convert(source: SourceType, declared: ColumnType) -> bool:
    if source.array and not declared.array:
        return declared.family in ("jsonb", "text")
    return source.array == declared.array and source.name in (_READS | _PRINTED_READS).get(
        declared.family, {source.name}
    )


def convert(column: str, source: SourceType, declared: ColumnType) -> Conversion:
    if not declared.array:
        value, fits = _convert(column, source, declared)
        return Conversion(f"case when {fits} then {value} end" if fits else value, fits)
    element = convert("_element", replace(source, array=False), replace(declared, array=False))
    if element.value == "_element" or (declared.is_exact and declared.kind == "xml"):
        return Conversion(column)
    fits = element.fits and f"not exists (select from unnest({column}) as _element where not ({element.fits}))"
    if _convert("_element", replace(source, array=False), replace(declared, array=False)).value == "_element":
        return Conversion(f"case when {fits} then {column} end", fits)
    # A cast keeps an array's dimensions.
    if declared.family in ("integer", "numeric", "timestamp", "timestamptz") and source.name != "money":
        return Conversion(f"case when {fits or 'true'} then {column}::{declared} end", fits)
    if declared.kind == "money":
        return Conversion(f"case when {fits} then {column}::{MONEY_AS_NUMBER}[] end", fits)
    # An array that is put together again has one dimension, which is counted from 1.
    is_flat = f"coalesce(array_dims({column}) = '[1:' || cardinality({column}) || ']', true)"
    return Conversion(_each(column, lambda _: element.value), f"({is_flat} and {fits})" if fits else is_flat)


def _convert(column: str, source: SourceType, declared: ColumnType) -> Conversion:
    if declared.kind in PRINTED:
        return _convert_printed(column, source, declared)
    spelling = source.spelling.replace("character varying", "varchar").removesuffix("[]")
    if not source.array and str(declared) in (spelling, source.name):
        return Conversion(column)
    match declared.family:
        case "integer":
            bits, number = INTEGER_BITS[declared.kind], f"{column}::bigint" if source.name == "oid" else column
            if _INTEGERS.get(source.name, 128) <= bits:
                return Conversion(f"{number}::{declared}")
            number, limit = f"{number}::numeric", 2 ** (bits - 1)
            fits = f"{number} = trunc({number}) and {number} between {-limit} and {limit - 1}"
            return Conversion(f"{number}::{declared}", fits)
        case "numeric":
            number = f"{column}::bigint::numeric" if source.name == "oid" else f"{column}::numeric"
            if not declared.precision:
                return Conversion(number)
            scale = declared.scale or 0
            exact = f"{number} = round({number}, {scale}) and abs({number}) < 1e{declared.precision - scale}"
            return Conversion(f"{number}::{declared}", f"({number} = 'NaN' or {exact})")
        case "float":
            # Through text, so that a real's 0.1 is a double's 0.1.
            size, (least, most) = f"abs({column}::text::numeric)", _FLOAT_RANGES[declared.kind]
            fits = f"({size} between {least} and {most} or {size} in (0, 'NaN', 'Infinity'))"
            value = f"{column}::text::{declared}"
            if declared.kind == "real":
                keeps_its_digits = f"{column}::text::float8 in ({value}::float8, {value}::text::float8)"
                fits = f"case when {fits} then {keeps_its_digits} when {column} is not null then false end"
            return Conversion(value, fits)
        case "boolean":
            return Conversion(f"({column} = B'1')", f"length({column}) = 1")
        case "bit":
            return Conversion(column, f"length({column}) = {declared.precision}")
        case "time" if source.name == "timetz":
            return Conversion(f"({column} at time zone 'UTC')::time")
        case "jsonb" if source.name == "json" and not source.array:
            return Conversion(rf"regexp_replace({column}::text, {_ESCAPED_NUL}, E'\\1\\\\ufffd', 'g')::jsonb")
        case "jsonb":
            return Conversion(f"to_jsonb({column}::numeric)" if source.name == "money" else f"to_jsonb({column})")
        case family if family in _READS:
            return Conversion(f"{column}::{declared}")
    # A cast to text would drop the padding of char(n), and add a mask to an inet.
    text = f"{column}::text" if source.name == "bool" and not source.array else column
    if declared.enum:
        # The warehouse would refuse another label too, but would quote it in its log.
        is_known = f'concat({text}) collate "C" in ({", ".join(map(literal, declared.labels))})'
        return Conversion(text, f"(num_nulls({text}) = 1 or {is_known})")
    return Conversion(text, f"length(concat({text})) <= {declared.precision}" if declared.precision else None)


def _convert_printed(column: str, source: SourceType, declared: ColumnType) -> Conversion:
    match declared.kind:
        case "money":
            # The source's locale would decide how it is printed.
            return _convert(column, source, MONEY_AS_NUMBER)
        case "timetz" if not declared.is_exact:
            return Conversion(f"({column} at time zone 'UTC')")
        case "xml":
            # Printing drops a document's declaration, and a cast to text does not.
            return Conversion(as_text(column, declared))
    return Conversion(column if source.name == declared.kind.strip('"') else f"{column}::{declared}")


def comparable(value: str, declared: ColumnType) -> str:
    """A value of the declared type, without the differences that the stream does not carry."""
    if declared.array and declared.is_exact:
        return f"({value})::{MONEY_AS_NUMBER}[]" if declared.kind == "money" else f"({value})::text"
    if declared.array:
        element = replace(declared, array=False)
        if comparable("_element", element) == "_element":
            return value
        return f"row(array_dims({value}), {_each(value, lambda each: comparable(each, element))})"
    if declared.kind == "numeric" and not (declared.precision or declared.is_exact):
        return f"trim_scale({value})"
    if declared.kind == "interval" and not declared.keeps_hours:
        return f"justify_hours({value})"
    if declared.kind == "money":
        return f"({value})::{MONEY_AS_NUMBER}"
    is_plain = declared.family in _READS or declared.kind in {"text", "varchar", *PRINTED} - {"xml"}
    return value if is_plain else f"({value})::text"


def as_text(value: str, declared: ColumnType) -> str:
    """A converted value as it is printed. For some types, such as inet, a cast gives another text."""
    if declared.family in _READS or declared.array:
        return f"({value})::text"
    return f"case when num_nulls({value}) = 0 then concat({value}) end"


def as_a_slot_prints(column: str, source: SourceType) -> str:
    """A source's value, to be printed as its slot does. Only money differs, since a slot ignores the locale."""
    if source.name != "money":
        return column
    if source.array:
        return _each(column, lambda each: as_a_slot_prints(each, replace(source, array=False)))
    hundredths = f"abs({column}::numeric) * 10::numeric ^ scale({column}::numeric)"
    sign = f"case when {column}::numeric < 0 then '-$' else '$' end"
    return f"({sign} || to_char({hundredths} / 100, 'FM99,999,999,999,999,990.00'))"


def binary_type(declared: ColumnType) -> str:
    """The type in which a value travels in COPY's binary format: one whose bytes mean the same on every server."""
    return (
        str(declared) if declared.family in _READS and declared.family != "interval" and not declared.array else "text"
    )


def as_binary(value: str, declared: ColumnType) -> str:
    """A converted value in its `binary_type`."""
    return as_text(value, declared) if (kind := binary_type(declared)) == "text" else f"({value})::{kind}"


def key_type(source: SourceType, declared: ColumnType) -> str:
    """The type in which to look a staged key up at the source: one that holds it, and can use the key's index."""
    if source.name in _NUMBERS and declared.family in ("integer", "numeric"):
        return "bigint" if declared.family == "integer" else "numeric"
    return source.unsized


def _each(array: str, change: Callable[[str], str]) -> str:
    elements = f"array(select {change('_element')} from unnest({array}) as _element)"
    return f"case when {array} is not null then {elements} end"
