"""From a JSON value to one that its column is sure to accept, so that no message can fail its batch."""

import base64
import functools
import hashlib
import re
import uuid
from dataclasses import replace
from decimal import Decimal
from typing import Any

import msgspec

from kdscdc.debezium.decimals import SPECIAL_NUMBERS, decimal_decoder, fit, without_trailing_zeros
from kdscdc.debezium.encoding import Decoder, FieldSchema, Gap, Modes, UnstorableError
from kdscdc.debezium.times import decode_date, time_decoder, timestamp_decoder
from kdscdc.debezium.types import INTEGER_BITS, ColumnType

PLACEHOLDER = "__debezium_unavailable_value"
_PLACEHOLDER_BYTES = PLACEHOLDER.encode()
_ARRAY_PLACEHOLDERS = (
    [PLACEHOLDER],
    list(_PLACEHOLDER_BYTES),
    [base64.b64encode(_PLACEHOLDER_BYTES).decode()],
    [str(uuid.UUID(bytes=hashlib.md5(_PLACEHOLDER_BYTES, usedforsecurity=False).digest(), version=3))],
)
MAX_INDEXED_BYTES = 600
"""Keys and links are indexed, and a B-tree entry has a size limit."""

_is_plain_uuid = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}").fullmatch
_escaped_nul = re.compile(r"(\\\\)|\\u0000")
_check_json = msgspec.json.Decoder(float_hook=lambda text: fit(Decimal(text), ColumnType("numeric"))).decode


def decoder_for(column: ColumnType, schema: FieldSchema | None, modes: Modes, *, indexed: bool = False) -> Decoder:
    """A decoder may raise any of DECODING_ERRORS."""
    if column.array:
        return _array(decoder_for(replace(column, array=False), schema.items if schema else None, modes))
    if column.kind in INTEGER_BITS:
        return _integer(column.kind)
    decoder: Decoder
    match column.kind:
        case "text" | "varchar":
            decoder = _limited(_text, column.precision) if column.precision else _text
        case "bytea":
            decoder = _bytes("base64" if schema and schema.type == "bytes" else modes.binary)
        case "numeric":
            decoder = decimal_decoder(column, schema, modes)
            decoder = without_trailing_zeros(decoder) if indexed and not column.precision else decoder
        case "timestamp" | "timestamptz":
            return timestamp_decoder(column, schema, modes)
        case "time":
            return time_decoder(column, schema, modes)
        case "real":
            return _float(1.2e-38, 3.4028235e38)
        case "double precision":
            return _float(0, float("inf"))
        case "uuid":
            return _uuid
        case kind:
            return {"boolean": _boolean, "date": decode_date, "jsonb": _json}[kind]
    return _indexable(decoder) if indexed else decoder


DECODING_ERRORS = (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError, msgspec.DecodeError)


def _text(value: Any) -> str | Gap:
    if type(value) is not str:
        raise UnstorableError("it is not text")
    if value == PLACEHOLDER:
        return Gap.UNCHANGED
    return value.replace("\0", "\ufffd") if "\0" in value else value


def _limited(decoder: Decoder, characters: int) -> Decoder:
    def decode(value: Any) -> Any:
        text = decoder(value)
        if type(text) is str and len(text) > characters:
            raise UnstorableError(f"it is longer than {characters} characters")
        return text

    return decode


def _indexable(decoder: Decoder) -> Decoder:
    def decode(value: Any) -> Any:
        text = decoder(value)
        if type(text) is str and len(text.encode()) > MAX_INDEXED_BYTES:
            raise UnstorableError(f"it is longer than {MAX_INDEXED_BYTES} bytes, the limit for keys and links")
        return text

    return decode


@functools.lru_cache(1 << 15)  # A guid comes many times: as a key, and as a link.
def _uuid(value: Any) -> str:
    return value if _is_plain_uuid(value) else str(uuid.UUID(value))


def _integer(kind: str) -> Decoder:
    limit = 1 << INTEGER_BITS[kind] - 1

    def decode(value: Any) -> int:
        if type(value) is not int:
            raise UnstorableError("it is not a whole number")
        if not -limit <= value < limit:
            raise UnstorableError(f"it does not fit {kind}")
        return value

    return decode


def _float(smallest: float, largest: float) -> Decoder:
    def decode(value: Any) -> float | str:
        if type(value) is str and value.lower() in SPECIAL_NUMBERS:
            return SPECIAL_NUMBERS[value.lower()]
        if type(value) not in (int, float) or (value and not smallest <= abs(value) <= largest):
            raise UnstorableError("it is not a floating-point number in range")
        return float(value)

    return decode


def _boolean(value: Any) -> bool:
    # MySQL has no booleans: it sends TINYINT(1) as a number.
    if type(value) not in (bool, int) or value not in (0, 1):
        raise UnstorableError("it is not a boolean")
    return bool(value)


def _json(value: Any) -> str | Gap:
    if value == PLACEHOLDER:
        return Gap.UNCHANGED
    text = value if type(value) is str else msgspec.json.encode(value).decode()
    _check_json(text)
    return _escaped_nul.sub(lambda match: match[1] or "\\ufffd", text) if "\\u0000" in text else text


def _bytes(mode: str) -> Decoder:
    def decode(value: Any) -> str | Gap:
        if mode == "hex":
            data = bytes.fromhex(value)
        else:
            data = base64.b64decode(value, b"-_" if mode == "base64-url-safe" else None, validate=True)
        return Gap.UNCHANGED if data == _PLACEHOLDER_BYTES else "\\x" + data.hex()

    return decode


def _array(element: Decoder) -> Decoder:
    def quoted(value: Any) -> str:
        decoded = element(value)
        text = str(value if decoded is Gap.UNCHANGED else decoded)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    def decode(value: Any) -> str | Gap:
        if value in _ARRAY_PLACEHOLDERS:
            return Gap.UNCHANGED
        if type(value) is not list:
            raise UnstorableError("it is not an array")
        return "{" + ",".join("NULL" if item is None else quoted(item) for item in value) + "}"

    return decode
