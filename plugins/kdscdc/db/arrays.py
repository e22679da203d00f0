"""A column of Python values as one PostgreSQL array. psycopg would build it a value at a time, several times slower."""

import binascii
import re
import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import psycopg
from psycopg.adapt import Dumper

_BYTEA, _UUID = (psycopg.postgres.types[kind].oid for kind in ("bytea", "uuid"))
_HEADER = struct.Struct(">iiiii")
_NULL = (-1).to_bytes(4, signed=True)
_UUID_LENGTH = (16).to_bytes(4).hex()
_encode = msgspec.json.Encoder().encode
_escape = re.compile(r"\\(?:u....|.)")
_has_control_escape = re.compile(r"\\[bfnrtu]").search


class BinaryArray(bytes):
    """An array in PostgreSQL's binary form. The statement must name its type."""


Array = str | BinaryArray


class _AsItIs(Dumper):
    format = psycopg.pq.Format.BINARY

    def dump(self, obj: BinaryArray) -> bytes:
        return obj


psycopg.adapters.register_dumper(BinaryArray, _AsItIs)


def array_of(values: Sequence[Any]) -> Array:
    """The values are all bytes, all scalars, or all for a JSON column, with None among them."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, bytes):
        return _binary(_BYTEA, len(values), _with_lengths(values))
    if isinstance(first, dict | list | tuple | msgspec.Struct):
        values = [None if value is None else _encode(value).decode() for value in values]
    # An array's literal is spelled as JSON is, but for its brackets and its control characters.
    text = _encode(values).decode()[1:-1]
    if "\\" in text and _has_control_escape(text):
        text = _escape.sub(_unescaped_control, text)
    return f"{{{text}}}"


def uuid_array(values: Sequence[str | None]) -> BinaryArray:
    """PostgreSQL takes five times as long to read a uuid from text."""
    if None in values or not values:
        null = _NULL.hex()
        digits = "".join([null if value is None else _UUID_LENGTH + value for value in values])
    else:
        digits = _UUID_LENGTH + _UUID_LENGTH.join(values)  # type: ignore[arg-type]
    return _binary(_UUID, len(values), binascii.a2b_hex(digits.encode().translate(None, b"-")))


def _with_lengths(values: Sequence[Any]) -> bytes:
    if None not in values and len(lengths := set(map(len, values))) == 1:
        length = lengths.pop().to_bytes(4)
        return length + length.join(values)
    return b"".join([_NULL if value is None else len(value).to_bytes(4) + value for value in values])


def _binary(element_type: int, count: int, elements: bytes) -> BinaryArray:
    dimensions, may_have_nulls, lower_bound = 1, 1, 1
    return BinaryArray(_HEADER.pack(dimensions, may_have_nulls, element_type, count, lower_bound) + elements)


def _unescaped_control(escape: re.Match[str]) -> str:
    return escape[0] if escape[0] in ('\\"', "\\\\") else msgspec.json.decode(f'"{escape[0]}"', type=str)
