"""From a JSON value to one that its column is sure to accept, so that no message can fail its batch."""

from dataclasses import replace
from typing import Any

import msgspec

from kdscdc.events.event import Gap
from kdscdc.events.types import PRINTED, SLOT_ONLY, ColumnType
from kdscdc.formats.debezium.values.binary import bits_decoder, bytes_decoder
from kdscdc.formats.debezium.values.conversions import needs_no_conversion, printer_for
from kdscdc.formats.debezium.values.decimals import decimal_decoder, unsigned_decoder, without_trailing_zeros
from kdscdc.formats.debezium.values.encoding import (
    Decoder,
    FieldSchema,
    Modes,
    UnstorableError,
    WrongModeError,
    wrong_type,
)
from kdscdc.formats.debezium.values.intervals import interval_decoder
from kdscdc.formats.debezium.values.numbers import decode_boolean, float_decoder, integer_decoder
from kdscdc.formats.debezium.values.placeholders import is_placeholder
from kdscdc.formats.debezium.values.printed import printed_decoder
from kdscdc.formats.debezium.values.texts import decode_json, decode_uuid, enum_decoder, text_decoder, unpadded
from kdscdc.formats.debezium.values.times import date_decoder, time_decoder, timestamp_decoder

MAX_INDEXED_BYTES = 600
"""Keys and links are indexed, and a B-tree entry has a size limit."""
DECODING_ERRORS = (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError, msgspec.DecodeError)

_TEXT = FieldSchema(type="string")
_PLAIN_IN_JSON = ("boolean", "float", "integer", "object", "text", "timestamptz")


def decoder_for(
    column: ColumnType, schema: FieldSchema | None, modes: Modes, *, indexed: bool = False, is_placing: bool = True
) -> Decoder:
    """The decoder of a column's values. It may raise any of DECODING_ERRORS.

    An indexed column that says which row it is, or whose, gets one spelling for equal values. Others keep theirs.
    """
    if column.array:
        return _array(column, schema, modes)
    if not schema or needs_no_conversion(column, schema):
        decoder = _own_decoder(column, schema, modes)
    elif column.kind in ("json", "jsonb") and schema.items:
        decoder = _array_as_json(column, schema.items, modes)
    else:
        decoder = _converted(column, schema, modes)
    if indexed and is_placing and column.kind == "numeric" and not column.precision:
        decoder = without_trailing_zeros(decoder)
    if indexed and is_placing and column.kind == "char" and not column.precision:
        decoder = unpadded(decoder)
    return _indexable(decoder) if indexed and column.family in ("bit", "bytea", "numeric", "text") else decoder


def _own_decoder(column: ColumnType, schema: FieldSchema | None, modes: Modes) -> Decoder:
    match column.family:
        case "text" if column.enum:
            return enum_decoder(column, text_decoder(column, schema, modes))
        case "text" if column.kind == "char" and column.precision:
            return unpadded(text_decoder(column, schema, modes))
        case "text":
            return text_decoder(column, schema, modes)
        case "integer":
            return integer_decoder(column.kind)
        case "float":
            return float_decoder(column.kind)
        case "numeric":
            return unsigned_decoder(column, schema) if column.unsigned else decimal_decoder(column, schema, modes)
        case "bytea":
            return bytes_decoder(schema, modes)
        case "bit":
            return bits_decoder(column, schema)
        case "date":
            return date_decoder(schema, modes)
        case "time":
            return time_decoder(column, schema, modes)
        case "timestamp" | "timestamptz":
            return timestamp_decoder(column, schema, modes)
        case "interval":
            return interval_decoder(column, schema, modes)
        case "boolean":
            return decode_boolean
        case "jsonb":
            return decode_json
        case kind if kind in PRINTED:
            return printed_decoder(column, schema, modes)
        case kind if kind in SLOT_ONLY:
            return _refusing(column, "Debezium's own form") if modes.connector else text_decoder(column, schema, modes)
        case _:
            assert column.kind == "uuid"
            return decode_uuid


def _converted(column: ColumnType, schema: FieldSchema, modes: Modes) -> Decoder:
    if not (printed := printer_for(column, schema, modes)):
        return _refusing(column, schema.kind)
    read = _own_decoder(column, _TEXT, modes)
    return lambda value: Gap.UNCHANGED if is_placeholder(value) else read(printed(value))


def _refusing(column: ColumnType, sent_kind: str) -> Decoder:
    def decode(value: Any) -> Gap:
        if is_placeholder(value):
            return Gap.UNCHANGED
        if sent_kind == "structured time":
            raise WrongModeError("it is a structured time: give the connector another time.precision.mode")
        raise wrong_type(f"its schema says {sent_kind}, which has no sure meaning as {column}")

    return decode


def _indexable(decoder: Decoder) -> Decoder:
    def decode(value: Any) -> Any:
        text = decoder(value)
        if type(text) is str and len(text.encode()) > MAX_INDEXED_BYTES:
            raise UnstorableError(
                f"it is longer than {MAX_INDEXED_BYTES} bytes, the limit for keys and links: shorten it at the source"
            )
        return text

    return decode


def _array(column: ColumnType, schema: FieldSchema | None, modes: Modes) -> Decoder:
    element = decoder_for(replace(column, array=False), schema.items if schema else None, modes)

    def quoted(value: Any) -> str:
        decoded = element(value)
        if decoded is Gap.UNCHANGED:
            # Beside other elements, it is just text.
            if column.kind not in ("text", "citext") or type(value) is not str:
                raise wrong_type(f"it is not a {column}")
            decoded = value
        return '"' + str(decoded).replace("\\", "\\\\").replace('"', '\\"') + '"'

    def decode(value: Any) -> str | Gap:
        if is_placeholder(value):
            return Gap.UNCHANGED
        if type(value) is not list:
            raise wrong_type("it is not an array")
        return "{" + ",".join("NULL" if item is None else quoted(item) for item in value) + "}"

    return decode


def _array_as_json(column: ColumnType, items: FieldSchema, modes: Modes) -> Decoder:
    """The array as `to_jsonb` gives it."""
    holds_documents = items.name == "io.debezium.data.Json"
    if items.kind in _PLAIN_IN_JSON and not holds_documents:
        return decode_json
    if not (holds_documents or items.kind == "numeric"):
        return _refusing(column, f"{items.kind}[]")
    element = decoder_for(column, items, modes)

    def decode(value: Any) -> str | Gap:
        if is_placeholder(value):
            return Gap.UNCHANGED
        if type(value) is not list or any(map(is_placeholder, value)):
            raise wrong_type("it is not an array")
        return "[" + ",".join("null" if item is None else element(item) for item in value) + "]"

    return decode
